import copy
import pickle
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.wrappers import WithZeta, WithZetaState

KEYS = jax.random.split(jax.random.key(0), 8)


@pytest.fixture
def gymnax():
    """Yield gymnax, with the implicit promotion that it relies on."""
    pytest.importorskip("gymnax.wrappers")
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield pytest.importorskip("gymnax")


class CounterParams(NamedTuple):
    length: int = 3
    increments: np.ndarray = np.ones(8, np.int32)  # Shared, although there are 8 environments.


class Counter:
    """Counts from 0 to `params.length`, which ends the episode."""

    num_actions = 1
    default_params = CounterParams()

    def __init__(self, flag_count=2, has_final_observation=True, transform=lambda obs: obs):
        self.flag_count, self.has_final_observation = flag_count, has_final_observation
        self.transform = transform  # Applies to obs, but not to info["final_observation"].

    def reset(self, key, params):
        return self.transform(jnp.int32(0)), jnp.int32(0)

    def step(self, key, state, action, params):
        final = state + params.increments[action]
        done = final >= params.length
        state = jnp.where(done, 0, final)
        info = {"final_observation": final} if self.has_final_observation else {}
        flags = (False, done)[-self.flag_count :]
        return self.transform(state), state, 1.0, *flags, info


def list_transitions(env, state):
    origins, _, successors = np.nonzero(env.tracker.counts(state.tracker))
    return list(zip(origins.tolist(), successors.tolist(), strict=True))


def rollout(env, params, state, steps=40):
    def step(state, key):
        action = jax.random.randint(key, (8,), 0, env.num_actions)
        obs, state, *rest = env.step(jax.random.split(key, 8), state, action, params)
        return state, (action, obs, *rest)

    return jax.lax.scan(step, state, jax.random.split(jax.random.key(1), steps))


def cell(obs):
    return (13 * obs[0] + obs[1]).astype(int)


def test_the_true_successor_is_counted_at_the_end_of_an_episode(gymnax):
    inner, params = gymnax.make("FourRooms-misc")
    params, tracker = params.replace(max_steps_in_episode=7), jz.dense_tracker(169, 4)
    env = WithZeta(inner, tracker, encode=cell)
    first, state = env.reset(KEYS, params)
    state, (action, obs, reward, _, truncated, info) = rollout(env, params, state)
    assert truncated.any()

    counts = np.asarray(tracker.counts(state.tracker))
    origin, _, successor = np.nonzero(counts)
    assert set(abs(successor - origin)) <= {0, 1, 13}
    before = np.concatenate([first[None], obs[:-1]])
    _, expected = tracker.update(
        tracker.init(), cell(before.T).T, action, cell(info["final_observation"].T).T
    )
    np.testing.assert_allclose(info["zeta"], expected.zeta, 1e-5)
    assert set(np.unique(reward)) <= {0, 1}

    _, carried = env.reset(KEYS, params, state.tracker)
    np.testing.assert_array_equal(tracker.counts(carried.tracker), counts)


def test_logging_goes_inside_and_the_five_value_adapter_on_either_side(gymnax):
    inner, params = gymnax.make("CartPole-v1")
    logged, adapt = gymnax.wrappers.LogWrapper(inner), gymnax.wrappers.LegacyStepAPIWrapper

    def wrap(env):
        return WithZeta(env, jz.hashed_tracker(1024), encode=lambda obs: jnp.floor(4 * obs))

    env = adapt(wrap(logged))
    state, (*_, done, info) = rollout(env, params, env.reset(KEYS, params)[1])
    assert done.any()
    assert info["returned_episode_returns"].max() > 0
    assert np.isfinite(info["zeta"]).all()
    assert info["visits"].max() > 1

    env = copy.deepcopy(wrap(adapt(logged)))
    _, (*_, inner_info) = rollout(env, params, env.reset(KEYS, params)[1])
    np.testing.assert_array_equal(inner_info["visits"], info["visits"])
    _, carried = env.reset(KEYS, params, tracker_state=state.tracker)
    np.testing.assert_array_equal(carried.tracker.table.counts, state.tracker.table.counts)


def test_continuous_actions_are_encoded_and_one_key_is_refused(gymnax):
    inner, params = gymnax.make("Pendulum-v1")
    env = WithZeta(
        inner,
        jz.hashed_tracker(64),
        encode=lambda obs: 0 * obs,
        encode_action=lambda a: (a[0] > 0).astype(int),
    )
    *_, info = env.step(KEYS, env.reset(KEYS, params)[1], jnp.linspace(-1, 1, 8)[:, None], params)
    assert info["visits"].tolist() == [1, 2, 3, 4] * 2
    with pytest.raises(ValueError, match="one key for each environment"):
        env.reset(KEYS[0], params)


def test_transition_gradients_keep_every_wrapper(gymnax):
    inner, params = gymnax.make("Pendulum-v1")
    original = WithZeta(
        gymnax.wrappers.LogWrapper(inner), jz.hashed_tracker(64), encode_action=lambda torque: 0
    )
    env = original.with_transition_gradients()
    _, state = env.reset(KEYS, params)

    def sum_velocities(torques):
        obs, *_, info = env.step(KEYS, state, torques, params)
        assert {"zeta", "returned_episode"} <= info.keys()
        return obs[:, 2].sum()

    expected = 3 * params.dt / (params.m * params.l**2)
    np.testing.assert_allclose(jax.grad(sum_velocities)(jnp.zeros((8, 1))), expected, 1e-5)
    assert not original.transition_gradients_enabled


@pytest.mark.parametrize("flag_count", [1, 2])
@pytest.mark.parametrize("has_final_observation", [True, False])
def test_a_reset_is_never_counted_as_a_transition(flag_count, has_final_observation):
    env = WithZeta(Counter(flag_count, has_final_observation), jz.dense_tracker(4, 1))
    params = CounterParams()
    state, (_, _, _, *flags, info) = rollout(env, params, env.reset(KEYS, params)[1], steps=6)
    assert len(flags) == flag_count
    assert list_transitions(env, state) == [(0, 1), (1, 2), (2, 3)][: 2 + has_final_observation]
    assert np.isfinite(info["zeta"]).all()
    np.testing.assert_array_equal(info["zeta"] > 0, ~flags[-1] | has_final_observation)


@pytest.mark.parametrize("length", [3, np.arange(8, dtype=np.int32) % 2 + 2])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_an_untransformed_final_observation_is_not_counted(length, shape):
    inner = Counter(transform=lambda obs: jnp.full(shape, 4, jnp.int32))
    env, params = WithZeta(inner, jz.dense_tracker(5, 1), encode=jnp.max), CounterParams(length)
    state, _ = rollout(env, params, env.reset(KEYS, params)[1], steps=6)
    assert list_transitions(env, state) == [(4, 4)]


def test_params_may_differ_between_environments():
    env, lengths = WithZeta(Counter(), jz.dense_tracker(9, 1)), np.arange(1, 9, dtype=np.int32)
    mixed = CounterParams(lengths)
    for params in mixed, jax.vmap(CounterParams)(lengths):
        _, (*_, done, _) = rollout(env, params, env.reset(KEYS, params)[1], steps=8)
        np.testing.assert_array_equal(done.argmax(0) + 1, lengths)
    with pytest.raises(jz.ArgumentError, match=r"params.length has shape \(3,\).* 8 environments"):
        env.reset(KEYS, CounterParams(lengths[:3]))


def test_ambiguous_params_need_per_env_params():
    inner, tracker = Counter(), jz.dense_tracker(9, 1)
    inner.default_params = None
    params = jax.vmap(CounterParams)(np.arange(1, 9, dtype=np.int32))
    with pytest.raises(jz.ArgumentError, match="per_env_params"):
        WithZeta(inner, tracker).reset(KEYS, params)
    env = WithZeta(inner, tracker, per_env_params=True)
    *_, done, _ = env.step(KEYS, env.reset(KEYS, params)[1], np.zeros(8, np.int32), params)
    assert done.tolist() == [True] + [False] * 7


def test_encoder_params_take_effect_on_every_step():
    env = WithZeta(Counter(), jz.dense_tracker(9, 1), encode=lambda obs, offset: obs + offset)
    params, action = CounterParams(), np.zeros(8, np.int32)
    _, state = env.reset(KEYS, params, encoder_params=0)
    for offset in 0, 5:
        _, state, *_ = env.step(KEYS, state, action, params, encoder_params=offset)
    assert list_transitions(env, state) == [(0, 1), (1, 7)]
    with pytest.raises(jz.ArgumentError, match="encoder_params"):
        WithZeta(Counter(), env.tracker).reset(KEYS, params, encoder_params=0)


def test_a_step_with_four_values_is_refused():
    inner = Counter()
    inner.step = lambda key, state, action, params: (state, state, 0.0, {})
    env = WithZeta(inner, jz.dense_tracker(4, 1))
    with pytest.raises(TypeError, match="returned 4 values"):
        env.step(KEYS, env.reset(KEYS)[1], np.zeros(8, np.int32))


def test_a_state_pickled_by_0_1_0_loads_and_continues():
    state = pickle.loads((Path(__file__).parent / "wrapper-state-0.1.0.pickle").read_bytes())
    assert isinstance(state, WithZetaState)
    assert state._fields == ("env_state", "obs", "tracker")
    assert state.obs.tolist() == state.env_state["time"].tolist() == [0, 1, 2, 3]
    assert state.tracker.table.visits.tolist() == [13, 13, 9, 16, 9, 12, 8, 16, 11, 13]

    inner = Counter()
    inner.step = lambda key, state, action, params: (state["time"], state, 0.0, False, {})
    env = WithZeta(inner, jz.hashed_tracker(10, successors=5, k=3))
    action = np.zeros(4, np.int32)
    stored_visits = env.tracker.lookup(state.tracker, state.obs, action).visits
    *_, info = env.step(KEYS[:4], state, action)
    assert stored_visits.min() >= 8
    np.testing.assert_array_equal(info["visits"], stored_visits + 1)


@pytest.mark.parametrize(("action_ndim", "batch_shape"), [(1, (8,)), (0, (8, 2))])
def test_a_second_action_axis_is_a_vector_action_or_a_batch_axis(action_ndim, batch_shape):
    inner = Counter(transform=lambda obs: jnp.stack([obs, obs]))
    inner.step = lambda key, state, action, params: (action, state, 0.0, action[0] == 1, {})
    env = WithZeta(inner, jz.hashed_tracker(64, action_ndim=action_ndim))
    action = np.repeat(np.int32([[0, 0], [1, 1]]), 4, axis=0)
    *_, info = env.step(KEYS, env.reset(KEYS)[1], action)
    assert info["visits"].shape == batch_shape
    counted = info["visits"][:4].ravel().tolist()
    assert counted == list(range(1, len(counted) + 1))
    assert not info["visits"][4:].any()
