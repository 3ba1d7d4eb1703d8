import functools
import pickle
import re
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxzeta as jz
from jaxzeta.backends import use_backend

STATES, ACTIONS, BATCH = 5, 2, 24


def make(kind, **options):
    if kind == "dense":
        return jz.dense_tracker(STATES, ACTIONS, **options)
    return jz.hashed_tracker(STATES * ACTIONS, successors=STATES, **options)


each_kind = pytest.mark.parametrize("kind", ["dense", "hashed"])


def stream(seed, length):
    """Transitions whose dynamics change half way."""
    rng = np.random.default_rng(seed)
    obs, action = rng.integers(STATES, size=length), rng.integers(ACTIONS, size=length)
    noise = rng.integers(STATES, size=length) * (rng.random(length) < 0.15 * obs)
    return np.stack([obs, action, (noise + (np.arange(length) > length // 2)) % STATES])


def in_pieces(tracker, transitions, seed):
    """Feed pieces of random length, each scattered among masked rubbish."""
    rng, state, start = np.random.default_rng(seed), tracker.init(), 0
    while start < transitions.shape[1]:
        piece = transitions[:, start : start + rng.integers(BATCH + 1)]
        mask = rng.permutation(BATCH) < piece.shape[1]
        batch = rng.integers(-1, STATES + 1, (3, BATCH))
        batch[:, mask] = piece
        state, info = tracker.update(state, *batch.reshape(3, 4, 6), mask=mask.reshape(4, 6))
        zeta, visits, changed = (np.ravel(x) for x in info)
        assert not zeta[~mask].any()
        assert not changed[~mask].any()
        yield piece, state, (zeta[mask], visits[mask], changed[mask])
        start += piece.shape[1]


@pytest.mark.parametrize(
    ("kind", "k", "prior", "forget"),
    [
        ("dense", 1, 1.0, None),
        ("dense", 4, None, 2.0),
        ("dense", 3, [9, 0.1, 0.5, 1, 2], 1.0),
        ("dense", 40, None, None),
        ("dense", 150, None, 2.0),
        ("hashed", 4, None, 2.0),
    ],
)
def test_it_follows_the_plain_model(kind, k, prior, forget):
    tracker = make(kind, k=k, prior=prior, forget=forget)
    model, alarms = reference.Tracker(STATES, k, tracker.prior, forget), 0
    for piece, state, (zeta, visits, changed) in in_pieces(tracker, stream(k, max(600, 25 * k)), 0):
        expected = np.reshape(model.update([((s, a), t) for s, a, t in piece.T]), (-1, 3)).T
        np.testing.assert_allclose(zeta, expected[0], 2e-5, 2e-7)
        np.testing.assert_array_equal([visits, changed], expected[1:])
        alarms += changed.sum()
        last = state
    assert (alarms > 0) == (forget is not None)
    pairs = list(np.ndindex(STATES, ACTIONS))
    np.testing.assert_allclose(
        tracker.lookup(last, *np.transpose(pairs)).zeta, list(map(model.zeta, pairs)), 2e-5, 2e-7
    )
    if kind == "dense":
        np.testing.assert_array_equal(
            tracker.counts(last).reshape(-1, STATES), [model.counts[pair] for pair in pairs]
        )


@pytest.mark.parametrize(
    "tracker",
    [make("dense", k=3), jz.hashed_tracker(STATES * ACTIONS, successors=3, k=3)],
    ids=["dense", "hashed with overflowing successors"],
)
@settings(max_examples=15)
@given(seed=st.integers(0, 1000))
def test_cutting_a_stream_changes_neither_results_nor_state(tracker, seed):
    transitions = stream(seed, 120)
    whole, info = tracker.update(tracker.init(), *transitions)
    _, states, infos = zip(*in_pieces(tracker, transitions, seed), strict=True)
    chex.assert_trees_all_equal(states[-1], whole)
    np.testing.assert_allclose(np.concatenate([piece[0] for piece in infos]), info.zeta, 1e-5)


def test_a_batch_of_one_pair_is_all_counted_in_order():
    tracker, successors = make("dense"), np.random.default_rng(0).integers(STATES, size=4096)
    state, info = tracker.update(tracker.init(), 0, np.ones(4096, int), successors)
    counts = np.bincount(successors)
    np.testing.assert_array_equal(info.visits, np.arange(1, 4097))
    np.testing.assert_array_equal(tracker.counts(state)[0, 1], counts)
    truth = abs(reference.window_zeta(counts, successors[-10:], tracker.prior))
    assert tracker.lookup(state, 0, 1).zeta == pytest.approx(truth, 1e-4)


def test_an_index_out_of_range_is_not_counted():
    tracker = make("dense")
    state, info = tracker.update(
        tracker.init(),
        [-1, STATES, 2**32, 0, 0, 0, 0],
        [0, 0, 0, -1, ACTIONS, 0, 0],
        [0, 0, 0, 0, 0, -1, STATES],
    )
    assert np.isnan(info.zeta).all()
    chex.assert_trees_all_equal(state, tracker.init())
    assert np.isnan(tracker.lookup(state, -1, 0).zeta)


def test_counts_stop_at_the_limit():
    tracker, limit = make("dense", k=2), 2**31 - 1
    state, _ = tracker.update(tracker.init(), 0, [0, 0], 0)
    state = state._replace(
        counts=state.counts.at[0, 0].add(limit - 4),
        visits=state.visits.at[0].add(limit - 4),
        running=state.running.at[0].set(jnp.array([limit - 2, limit - 3])),
    )
    state, info = tracker.update(state, 0, [0] * 5, [0, 0, 1, 0, 1])
    assert info.visits.tolist() == [limit - 1] + [limit] * 4
    assert tracker.counts(state)[0, 0].tolist() == [limit, 0, 0, 0, 0]
    np.testing.assert_allclose(
        info.zeta, reference.window_zeta([limit, 0, 0, 0, 0], [0, 0], 0.2), 1e-4
    )


@each_kind
def test_reset_pairs_start_afresh_and_the_others_stay(kind):
    tracker, transitions = make(kind, k=3), stream(0, 120)
    state, first = tracker.update(tracker.init(), *transitions)
    cleared = tracker.reset(state, *transitions[:2], mask=transitions[0] > 1)
    info, before = (tracker.lookup(x, *transitions[:2]) for x in (cleared, state))
    np.testing.assert_array_equal(info.zeta, np.where(transitions[0] > 1, np.inf, before.zeta))
    _, again = tracker.update(cleared, *transitions)
    np.testing.assert_array_equal(again.zeta[transitions[0] > 1], first.zeta[transitions[0] > 1])


@each_kind
def test_an_empty_batch_changes_nothing(kind):
    tracker, nothing = make(kind, forget=8), np.zeros(0, int)
    state, info = tracker.update(tracker.init(), nothing, nothing, nothing)
    assert info.zeta.shape == tracker.lookup(state, nothing, nothing).zeta.shape == (0,)
    chex.assert_trees_all_equal(tracker.reset(state, nothing, nothing), tracker.init())


def run(tracker, steps):
    return jax.lax.scan(lambda state, step: tracker.update(state, *step), tracker.init(), steps)[1]


@each_kind
def test_seeds_prior_and_forget_can_be_vmapped_around_a_scan(kind):
    steps = np.stack([stream(seed, 400).reshape(3, 50, 8).swapaxes(0, 1) for seed in range(2)])
    options = np.array([[0.2, 1.0], [1.0, 3.0]], np.float32)

    def infos(steps, options):
        return run(make(kind, k=3, prior=options[0], forget=options[1]), steps)

    together = jax.jit(jax.vmap(infos))(steps, options)
    assert together.changed.any()
    alone = jax.jit(infos)(steps[1], options[1])
    for mapped, single in zip(together, alone, strict=True):
        np.testing.assert_allclose(mapped[1], single, 1e-5)


@each_kind
def test_a_fresh_state_can_be_donated_and_is_never_donated_by_us(kind):
    tracker, transitions = make(kind, k=3), stream(0, 120)
    state = tracker.init()
    expected, _ = tracker.update(state, *transitions)
    donated, _ = jax.jit(tracker.update, donate_argnums=0)(state, *transitions)
    chex.assert_trees_all_equal(donated, expected)


@pytest.mark.parametrize(
    "tracker",
    [jz.dense_tracker(777, 1, forget=8), jz.hashed_tracker(777, forget=8)],
    ids=["dense", "hashed"],
)
def test_a_scan_never_copies_the_table(tracker):
    def scan(state, steps):
        return jax.lax.scan(lambda state, step: tracker.update(state, *step), state, steps)

    # A backend avoids the copies of its own device's compiler.
    with use_backend("cpu" if jax.default_backend() == "cpu" else "gpu"):
        lowered = jax.jit(scan, donate_argnums=0).lower(tracker.init(), np.zeros((5, 3, 64), int))
    compiled = lowered.compile()
    assert not re.findall(r"\[(?:777|13209)[,\]]\S* copy\(", compiled.as_text())


@each_kind
@pytest.mark.parametrize("x64", [False, True])
def test_a_state_saved_by_the_first_release_carries_on(kind, x64):
    tracker, transitions = make(kind, k=3), stream(0, 240)
    with (
        jax.enable_x64(x64),
        jax.debug_nans(),
        np.load(Path(__file__).parent / f"{kind}-0.1.0.npz") as saved,
    ):
        loaded = jax.tree.unflatten(jax.tree.structure(tracker.init()), saved.values())
        state, _ = tracker.update(loaded, *transitions[:, 120:])
        chex.assert_trees_all_equal(state, tracker.update(tracker.init(), *transitions)[0])


def load_pickle(kind, template):
    return pickle.loads((Path(__file__).parent / f"{kind}-0.1.0.pickle").read_bytes())


def load_orbax(kind, template):
    checkpointer = pytest.importorskip("orbax.checkpoint").StandardCheckpointer()
    return checkpointer.restore(Path(__file__).parent / f"{kind}-0.1.0.orbax", template)


@each_kind
@pytest.mark.parametrize("load_state", [load_pickle, load_orbax])
def test_a_pickle_or_checkpoint_of_the_first_release_carries_on(kind, load_state):
    tracker, transitions = make(kind, k=3), stream(0, 240)
    state, _ = tracker.update(load_state(kind, tracker.init()), *transitions[:, 120:])
    expected, _ = tracker.update(tracker.init(), *transitions[:, :120])
    chex.assert_trees_all_equal(state, tracker.update(expected, *transitions[:, 120:])[0])


@each_kind
def test_a_tracker_is_a_tuple_of_six_that_can_be_pickled(kind):
    tracker, transitions = make(kind, k=3), stream(0, 120)
    init, update, _, _, _, prior = pickle.loads(pickle.dumps(tracker))
    assert prior == tracker.prior
    assert tracker in {tracker}
    expected = tracker.update(tracker.init(), *transitions)
    chex.assert_trees_all_equal(update(init(), *transitions), expected)


@each_kind
def test_donate_state_updates_the_table_in_place(kind):
    tracker, transitions = make(kind, k=3), stream(0, 120)
    state = tracker.init()
    expected = tracker.update(state, *transitions)
    chex.assert_trees_all_equal(tracker.update(state, *transitions, donate_state=True), expected)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(state))


@each_kind
def test_get_counts_returns_each_pair_s_counts(kind):
    tracker, (obs, action, next_obs) = make(kind, k=3), stream(0, 120)
    state, _ = tracker.update(tracker.init(), obs, action, next_obs)
    expected = np.zeros((STATES + 1, ACTIONS, STATES), int)  # The last state is unseen.
    np.add.at(expected, (obs, action, next_obs), 1)
    counts = tracker.get_counts(state, *np.indices((STATES + 1, ACTIONS)))
    order_columns = np.sort if kind == "hashed" else np.asarray
    np.testing.assert_array_equal(order_columns(counts), order_columns(expected))


def test_a_million_tasks_with_two_outcomes():
    tracker, task = jz.dense_tracker(10**6, 1, num_outcomes=2), np.array([999_999, 5, 999_999])
    state, info = tracker.update(
        tracker.init(), task, 0 * task, [True, False, True], donate_state=True
    )
    assert tracker.get_counts(state, task, 0 * task).tolist() == [[0, 2], [1, 0], [0, 2]]
    assert info.zeta[2] == pytest.approx(reference.window_zeta([0, 2], [1, 1], 0.5), 1e-5)
    _, info = tracker.update(state, task, 0 * task, [0, 1, 2], donate_state=True)
    assert np.isnan(info.zeta).tolist() == [False, False, True]


@each_kind
def test_a_numpy_buffer_may_be_refilled_after_each_call(kind):
    tracker, memory = make(kind, k=3), np.zeros(120 + 16, np.int32)
    buffer = memory[-memory.ctypes.data % 64 // 4 :][:120]  # JAX reads aligned memory in place.
    state, zeros = tracker.init(), np.zeros(120, np.int32)
    for step in range(20 * STATES):
        buffer[:] = step % STATES
        state, _ = tracker.update(state, buffer, zeros, buffer)
    buffer[:] = np.arange(120) % STATES
    assert (tracker.lookup(state, buffer, zeros).visits == 20 * 120).all()


@each_kind
@pytest.mark.parametrize("axis_type", [jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto])
def test_a_sharded_batch_gives_the_unsharded_result(kind, axis_type):
    tracker, transitions = make(kind, k=3), stream(0, 120)
    mesh = jax.make_mesh((jax.device_count(),), ("envs",), (axis_type,))
    sharded = jax.device_put(tuple(transitions), jax.NamedSharding(mesh, jax.P("envs")))
    state, info = tracker.update(tracker.init(), *sharded)
    expected_state, expected_info = tracker.update(tracker.init(), *transitions)
    chex.assert_trees_all_equal(jax.device_get(state), jax.device_get(expected_state))
    np.testing.assert_allclose(info.zeta, expected_info.zeta, 1e-5)


@each_kind
def test_shard_map_gives_each_device_its_own_state(kind):
    tracker, steps = make(kind, k=3), np.stack([stream(i, 120) for i in range(jax.device_count())])
    mesh = jax.make_mesh((len(steps),), ("runs",), (jax.sharding.AxisType.Auto,))

    @jax.shard_map(mesh=mesh, in_specs=jax.P("runs"), out_specs=jax.P("runs"))
    def compute_visits(steps):
        return tracker.update(tracker.init(), *steps[0])[1].visits[None]

    expected = [tracker.update(tracker.init(), *x)[1].visits for x in steps]
    np.testing.assert_array_equal(jax.jit(compute_visits)(steps), expected)


def test_zeta_is_differentiable_in_the_prior():
    def compute_zeta(prior):
        tracker = make("dense", prior=prior)
        return tracker.update(tracker.init(), 0, [0] * 3, [1, 2, 1])[1].zeta[-1]

    above, below = (reference.window_zeta([0, 2, 1, 0, 0], [1, 2, 1], x) for x in (0.501, 0.499))
    assert jax.grad(compute_zeta)(0.5) == pytest.approx((above - below) / 0.002, 1e-3)


@functools.cache
def alarms(kind):
    tracker = (
        jz.dense_tracker(256, 1, forget=8) if kind == "dense" else jz.hashed_tracker(128, forget=8)
    )
    pairs = jnp.arange(100)
    return jax.jit(
        lambda successors: (
            run(
                tracker, (jnp.broadcast_to(pairs, successors.shape), 0 * successors, successors)
            ).changed
        )
    )


@each_kind
@pytest.mark.parametrize("probs", [[1], [0.9, 0.1], [0.25] * 4, [1 / 256] * 256], ids=len)
def test_forgetting_leaves_steady_pairs_alone(kind, probs):
    successors = np.random.default_rng(0).choice(len(probs), (1000, 100), p=probs)
    assert alarms(kind)(successors).sum() <= 10


@each_kind
@pytest.mark.parametrize("noise", [0, 0.1])
def test_forgetting_notices_a_change_within_about_a_window(kind, noise):
    successors = (np.random.default_rng(0).random((1000, 100)) < noise) + 2 * (
        np.arange(1000)[:, None] >= 500
    )
    delay = np.asarray(alarms(kind)(successors))[500:].argmax(0) + 1
    assert delay.min() >= 2
    assert delay.max() <= 12


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jz.dense_tracker(10**6, 4), "use hashed_tracker"),
        (lambda: jz.dense_tracker(0, 4), "num_states must"),
        (lambda: make("dense", num_outcomes=0), "num_outcomes must"),
        (lambda: make("hashed", action_ndim=1).lookup(None, 0, 0), "action_ndim is 1"),
        (lambda: make("dense", k=0), "k must"),
        (lambda: make("dense", prior=-1), "prior must"),
        (lambda: make("dense", forget=True), "forget must"),
        (lambda: make("hashed", forget=-1), "forget must"),
        (lambda: make("hashed", prior=[1] * STATES), "must be a scalar"),
        (lambda: jz.hashed_tracker(10**9), "capacity"),
        (lambda: make("hashed").counts(None), "use dense_tracker"),
        (lambda: make("dense").lookup(make("dense", k=2).init(), 0, 0), "does not fit"),
        (lambda: make("dense").lookup(make("hashed").init(), 0, 0), "does not fit"),
        (lambda: make("dense").lookup(make("dense").init(), [0.5], [0]), "obs must hold integers"),
        (lambda: make("dense").lookup(make("dense").init(), [0, 1], 0), "action's shape"),
        (lambda: make("dense").reset(make("dense").init(), [0], [0], mask=[1]), "mask must"),
        (lambda: make("hashed").lookup(make("hashed").init(), [[0, 1]], [0, 1]), "action's shape"),
        (lambda: make("hashed").lookup(make("hashed").init(), [0], [0.5]), "action must hold"),
        (lambda: make("hashed").lookup(make("hashed").init(), [2**32], [0]), "beyond 32 bits"),
    ],
)
def test_bad_arguments_raise_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_bonus_is_the_paper_s():
    zeta = np.array([1e-18, 0.01, 4])
    np.testing.assert_allclose(jz.exploration_bonus(zeta, 3), 3 / (1 + 1 / np.sqrt(zeta)), 1e-6)
    assert jax.grad(jz.exploration_bonus)(0.0, 1.0) == 0
