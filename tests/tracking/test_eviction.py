import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxzeta as jz
from jaxzeta.tracking import fingerprints, hashing

BATCH_SIZE = 20
LEVEL_TRACKER = jz.hashed_tracker(1024)


@functools.partial(jax.jit, static_argnums=0)
def compute_scans(capacity, obs, mask, dropped):
    """The pseudo-random inputs of the model: each pair's probes and its eviction start."""
    scheme = hashing.create_scheme(capacity)
    key = fingerprints.compute_literal_fingerprints([0 * obs[:, None], obs[:, None]])
    probes = hashing.compute_probes(scheme, key, hashing.compute_seed(key, mask, dropped))
    return scheme.compute_probed_rows(probes.first, probes.pattern), probes.eviction_start


@pytest.mark.parametrize(("capacity", "candidate_count"), [(5, 3), (300, 8)])
@settings(max_examples=10)
@given(seed=st.integers(0, 1000), reset_rate=st.sampled_from([0, 0.05, 0.3]))
def test_eviction_follows_the_plain_model(capacity, candidate_count, seed, reset_rate):
    rng, zeros = np.random.default_rng(seed), np.zeros(BATCH_SIZE, int)
    tracker, model = jz.hashed_tracker(capacity), reference.HashTable(capacity, candidate_count)
    state = tracker.init()
    for _ in range(20 + capacity // 3):
        obs = (4 * capacity * rng.random(BATCH_SIZE) ** 2).astype(int)
        mask = rng.random(BATCH_SIZE) < rng.uniform(0, 1.5)
        if rng.random() < reset_rate:
            state = tracker.reset(state, obs, zeros, mask=mask)
            for pair in obs[mask]:
                model.visits[pair] = 0
            continue
        scans = compute_scans(capacity, obs, mask, state.dropped)
        expected = model.update(*(np.asarray(x)[mask].tolist() for x in (obs, *scans)))
        state, info = tracker.update(state, obs, zeros, obs, mask=mask)
        assert np.asarray(info.visits)[mask].tolist() == expected
        assert state.dropped == model.dropped
    visits = [model.visits[pair] for pair in model.pairs]
    assert state.table.visits.tolist() == visits
    assert state.table.counts[:, 0].tolist() == visits  # An evicted pair leaves no successor.
    pairs = np.arange(4 * capacity)
    expected = [model.visits[pair] for pair in pairs]
    assert tracker.lookup(state, pairs, 0 * pairs).visits.tolist() == expected


@functools.partial(jax.jit, static_argnums=0)
def scan_updates(tracker, state, steps):
    return jax.lax.scan(lambda state, obs: tracker.update(state, obs, 0 * obs, obs), state, steps)


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize("reset", [False, True])
def test_the_bonus_of_new_pairs_fades_in_a_full_table(batch_size, reset):
    tracker, state = LEVEL_TRACKER, LEVEL_TRACKER.init()
    for level in range(12):
        pairs = 100 * level + np.arange(100)
        state, _ = scan_updates(tracker, state, np.tile(pairs, 200).reshape(-1, batch_size))
        visits = tracker.lookup(state, pairs, 0 * pairs).visits
        assert visits.min() >= (200 if reset or batch_size == 100 else 170)
        if reset:
            state = tracker.reset(state, pairs, 0 * pairs)
    assert state.dropped == (0 if reset else 12 * 100 * 200 - state.table.visits.sum())


def test_frequent_pairs_outlive_a_stream_of_new_ones():
    tracker, frequent = jz.hashed_tracker(64), np.arange(7)
    steps = np.concatenate([np.tile(frequent, 8), np.arange(100, 1100)]).reshape(-1, 4)
    state, info = scan_updates(tracker, tracker.init(), steps)
    assert (info.visits > 0).all()
    assert (tracker.lookup(state, frequent, 0 * frequent).visits == 8).all()


def test_eviction_is_the_same_bare_and_under_scan_and_vmap():
    tracker, mask = jz.hashed_tracker(5), np.ones(BATCH_SIZE, bool)
    steps = np.random.default_rng(0).integers(40, size=(2, 2, 10, BATCH_SIZE))
    mapped = jax.jit(jax.vmap(jax.vmap(lambda x: scan_updates(tracker, tracker.init(), x)[0])))
    states = mapped(steps)
    for index in np.ndindex(2, 2):
        state = tracker.init()
        for obs in steps[index]:
            state, _ = tracker.update(state, obs, 0 * obs, obs, mask=mask)
        assert state.dropped > 0
        chex.assert_trees_all_equal(jax.tree.map(lambda x, i=index: x[i], states), state)


def test_dropped_stops_at_the_limit():
    tracker, obs = jz.hashed_tracker(5), np.arange(BATCH_SIZE)
    state, _ = tracker.update(tracker.init(), obs, obs, obs, mask=obs < 5)
    state = state._replace(table=state.table._replace(visits=jnp.full(5, 2**30 + 1, jnp.int32)))
    state, _ = tracker.update(state, obs, obs, obs, mask=obs >= 5)
    assert state.dropped == 2**31 - 1
