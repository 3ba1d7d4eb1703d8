import collections
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.tracking import fingerprints
from jaxzeta.tracking.observations import validate_observations


def visits(obs):
    tracker = jz.hashed_tracker(16)
    return tracker.update(tracker.init(), obs, [0, 0], obs)[1].visits.tolist()


@pytest.mark.parametrize(
    ("obs", "same"),
    [
        (np.array([0.0, -0.0]), True),
        (np.array([[1, 2], [2, 1]]), False),
        (np.array([[0, 1], [1, 0]], bool), False),
        ({"x": np.array([1, 2]), "y": np.array([2, 1])}, False),
        (np.array([1.0, np.nextafter(np.float32(1), 2)]), False),
        ((np.zeros((2, 3, 3), np.uint8), np.ones(2, np.float16)), True),
    ],
)
def test_observations_are_one_key_if_their_values_are_equal(obs, same):
    assert visits(obs) == [1, 1 + same]


def test_x64_tells_wide_values_apart():
    with jax.enable_x64():
        assert visits(np.array([5, 2**32 + 5])) == visits(np.array([1, 1 + 1e-12])) == [1, 1]


def test_regular_observations_collide_no_more_than_random_ones():
    grid = np.array(list(itertools.product(range(64), repeat=3)), np.float32)
    batch = fingerprints.flatten_observations([jnp.asarray(grid)], (len(grid),))
    lanes = np.array(fingerprints.compute_canonical_fingerprints(batch))
    assert len(np.unique(lanes, axis=1).T) == len(grid)
    for lane in lanes:  # 2¹⁸ keys in 32 bits should collide 8 times.
        assert len(grid) - len(np.unique(lane)) < 25


@pytest.mark.parametrize("capacity", [1, 30, 64])
def test_a_full_table_keeps_the_first_pairs_and_counts_the_loss(capacity):
    tracker, obs = jz.hashed_tracker(capacity), np.tile(np.arange(100), 2)
    state, info = tracker.update(tracker.init(), obs, 0 * obs, obs)
    np.testing.assert_array_equal(np.isinf(info.zeta), obs >= capacity)
    np.testing.assert_array_equal(tracker.lookup(state, obs, 0 * obs).visits, 2 * (obs < capacity))
    assert state.dropped == 2 * (100 - capacity)


def test_a_table_that_is_four_fifths_full_drops_nothing():
    tracker, obs = jz.hashed_tracker(25_000), np.arange(20_000)
    state, info = tracker.update(tracker.init(), obs, obs % 3, obs)
    assert state.dropped == 0
    assert (info.visits == 1).all()


def test_overflowing_successors_are_spread_over_the_columns():
    tracker, zeros = jz.hashed_tracker(4, successors=4), np.zeros(400, int)
    state, _ = tracker.update(tracker.init(), zeros, zeros, np.arange(400))
    counts = tracker.get_counts(state, 0, 0)
    assert counts.sum() == 400
    assert counts.min() > 70
    state, _ = tracker.update(state, zeros, zeros, np.arange(400)[::-1])
    np.testing.assert_array_equal(tracker.get_counts(state, 0, 0), 2 * counts)


@pytest.mark.parametrize("successor_count", [22, 40])
def test_a_change_is_detected_after_the_successors_overflow(successor_count):
    tracker, pairs = jz.hashed_tracker(64, forget=8), np.tile(np.arange(50), (2000, 1))
    successors = np.random.default_rng(0).integers(successor_count, size=pairs.shape)
    successors[-12:] = 99
    _, info = tracker.update(tracker.init(), pairs, 0 * pairs, successors)
    assert info.changed[-12:].any(0).all()
    assert info.changed[:-12].sum() <= 10


def test_equal_values_in_another_form_are_the_same_pair_and_successor():
    tracker = jz.hashed_tracker(16)
    state, _ = tracker.update(tracker.init(), [2, -1], 0, [2, -1])
    state, _ = tracker.update(state, (2.0, -1.0), 0, [2.0, -1.0])
    assert tracker.get_counts(state, [2.0, -1.0], 0)[0] == 2


def compute_keys(obs):
    """The canonical and the literal fingerprint of one observation."""
    arrays = jax.tree.map(jnp.asarray, validate_observations("obs", obs, ()))
    batch = fingerprints.flatten_observations([arrays], ())
    canonical = fingerprints.compute_canonical_fingerprints(batch)
    literal = fingerprints.compute_literal_fingerprints(batch.leaves)
    return np.ravel(canonical).tolist(), np.ravel(literal).tolist()


@pytest.mark.parametrize(
    ("first_obs", "second_obs"),
    [
        ([2.0, 1.5], (2.0, 1.5)),
        ((2, 1.0), np.array([2, 1], np.uint8)),
        (collections.OrderedDict(x=1, y=(2, 3)), {"y": [2, 3], "x": 1.0}),
    ],
)
def test_equal_values_have_one_canonical_fingerprint(first_obs, second_obs):
    assert compute_keys(first_obs)[0] == compute_keys(second_obs)[0]


def test_no_literal_fingerprint_is_the_canonical_one_of_another_observation():
    observations = [((x, y), (z, 0.0)) for x, y, z in itertools.product([0, 1], repeat=3)]
    canonical, literal = zip(*map(compute_keys, observations), strict=True)
    for index, key in enumerate(literal):
        assert key not in canonical[:index] + canonical[index + 1 :]


@pytest.mark.parametrize(
    ("obs", "message"),
    [
        (1.7e9 + np.arange(2), "float32 cannot tell apart"),
        (np.array([1.7e9 + 1, 0]), "float32 cannot tell apart"),
        (np.array([1, 1 + 1e-12]), "float32 cannot tell apart"),
        (np.array([1e300, 1]), "float32 cannot tell apart"),
        (collections.OrderedDict(y=[1, 1], x=[2, 2]), "unsorted keys"),
        ([np.array([1, 1]), np.array([2, 2])], "stack them"),
    ],
)
def test_ambiguous_observations_are_refused(obs, message):
    with pytest.raises(jz.ArgumentError, match=f"^obs .*{message}"):
        visits(obs)


def test_float64_observations_may_be_rounded_where_that_merges_none():
    assert visits(np.array([0.1, 0.2])) == [1, 1]
    assert visits(np.array([0.1 + 0.2, 0.3])) == [1, 2]


def test_donation_still_validates_wide_integers():
    tracker, boards = jz.hashed_tracker(128), np.uint64(1) << np.arange(64, dtype=np.uint64)
    zeros = np.zeros(64, int)
    with pytest.raises(ValueError, match="beyond 32 bits"):
        tracker.update(tracker.init(), boards, zeros, boards, donate_state=True)
    words = boards.view(np.uint32).reshape(64, 2)
    _, info = tracker.update(tracker.init(), words, zeros, words, donate_state=True)
    assert (info.visits == 1).all()


def test_a_vector_action_is_one_transition():
    tracker, obs = jz.hashed_tracker(16, action_ndim=1), np.ones((3, 2), int)
    _, info = tracker.update(tracker.init(), obs, [[0, 1], [1, 0], [0, 1]], obs)
    assert info.visits.tolist() == [1, 1, 2]


def test_floats_and_tuples_stored_by_the_first_release_are_still_found():
    """The sample holds two updates, by release 0.1.0, of the four pairs below."""
    tracker = jz.hashed_tracker(8, successors=2, k=2)
    with np.load(Path(__file__).parent / "hashed-floats-0.1.0.npz") as saved:
        state = jax.tree.unflatten(jax.tree.structure(tracker.init()), saved.values())
    for obs in ([2.0, 1.5], (4, 3), {"x": 5.0, "y": (6, 7)}, np.arange(100.0)):
        assert tracker.get_counts(state, obs, 1).tolist() == [2, 0]
    state, _ = tracker.update(state, obs, 1, obs)
    assert tracker.get_counts(state, obs, 1).tolist() == [3, 0]
