"""Cases for the trackers and for fitting the prior."""

import collections
import functools
import math

import jax
import numpy as np
from scipy import special, stats

import jaxzeta as jz
from benchmarks import array_peers, numba_peers
from benchmarks.harness import Case, Run, interfaces, same_values

ACTIONS = 4


def python_tracker(pairs, successors, k, outcomes):
    """A dict and a deque for each pair."""
    table, prior, results = {}, 1 / outcomes, []
    for pair, outcome in zip(pairs, successors, strict=True):
        if pair not in table:
            table[pair] = collections.defaultdict(int), collections.deque(maxlen=k), [0]
        counts, window, visits = table[pair]
        counts[outcome] += 1
        window.append(outcome)
        n = visits[0] = visits[0] + 1
        inside = 0.0
        for j in set(window):
            recent = window.count(j)
            inside += counts[j] * math.log1p(recent / (counts[j] - recent + prior))
        results.append(abs(inside / n - math.log1p(len(window) / (n - len(window) + 1))))
    return results


def make_stream(states, shape, actions=ACTIONS, outcomes=None):
    """Random pairs with three successors each, or with any of `outcomes`."""
    rng = np.random.default_rng(0)
    obs, action = (rng.integers(size, size=shape, dtype=np.int32) for size in (states, actions))
    if outcomes:
        return obs, action, rng.integers(outcomes, size=shape, dtype=np.int32)
    return obs, action, (obs + rng.integers(3, size=shape, dtype=np.int32)) % states


def make_scan_run(ours, stream):
    """Updates inside `scan`. The table persists from call to call."""
    stream, state = jax.device_put(stream), [ours.init()]

    @functools.partial(jax.jit, donate_argnums=0)
    def scan(state, stream):
        return jax.lax.scan(lambda state, step: ours.update(state, *step), state, stream)

    def run_scan():
        state[0], info = scan(state[0], stream)
        return jax.block_until_ready(info.zeta.ravel())

    return Run(run_scan, stream[0].size)


def make_peers(stream, states, actions, k, outcomes, is_dense):
    obs, action, successor = stream
    pairs, successors = (obs * actions + action).ravel(), successor.ravel()
    python = functools.partial(python_tracker, pairs.tolist(), successors.tolist(), k, outcomes)
    peers = {"python": Run(python, obs.size)}
    if is_dense:
        rows = states * actions
        shapes = (rows, outcomes), (rows, outcomes), (rows, k), rows
        tables = [np.zeros(shape, np.int32) for shape in shapes]
        numba = functools.partial(numba_peers.track, *tables, pairs, successors, 1 / outcomes)
        peers["numba"] = Run(numba, obs.size)
    return peers


def tracker(
    kind, states, k=10, batch=1024, steps=300, forget=None, actions=ACTIONS, successors=None
):
    stream = make_stream(states, (steps, batch), actions, successors)
    if kind == "dense":
        ours, outcomes = jz.dense_tracker(states, actions, k=k, forget=forget), states
    else:
        ours, outcomes = jz.hashed_tracker(2 * states * actions, k=k, forget=forget), 16
    peers = make_peers(stream, states, actions, k, outcomes, kind == "dense")
    name = f"{kind}_tracker.update in scan, batch={batch} S={states} k={k} forget={forget}"
    name += f" successors={successors}" if successors else ""
    return Case(name, "transition", {"jit": make_scan_run(ours, stream)}, peers, same_values)


def make_task_case(tasks=10**6, k=10, batch=1024, steps=300):
    """Success and failure of many tasks."""
    stream = make_stream(tasks, (steps, batch), actions=1, outcomes=2)
    ours = {"jit": make_scan_run(jz.dense_tracker(tasks, 1, num_outcomes=2, k=k), stream)}
    name = f"dense_tracker.update in scan, batch={batch} tasks={tasks} num_outcomes=2"
    return Case(name, "transition", ours, make_peers(stream, tasks, 1, k, 2, True), same_values)


def make_eviction_case(capacity=2**14, load=2.0, batch=1024, steps=300):
    """A table that is offered `load` pairs a row. The limit is the same table, half full."""
    full, half_full = (
        make_scan_run(
            jz.hashed_tracker(capacity), make_stream(int(x * capacity / ACTIONS), (steps, batch))
        )
        for x in (load, 0.5)
    )
    name = f"hashed_tracker.update in scan, batch={batch} capacity={capacity} load={load:g}"
    return Case(name, "transition", {"jit": full}, limit=half_full)


def make_donation_case(states=2250, batch=1024, steps=100):
    """Bare calls that donate the state, as in a Gymnasium loop."""
    ours, stream = jz.dense_tracker(states, ACTIONS), make_stream(states, (steps, batch))

    def make_run(convert_array):
        batches, state = (
            [tuple(map(convert_array, x)) for x in zip(*stream, strict=True)],
            [ours.init()],
        )

        def run_loop():
            results = []
            for transitions in batches:
                state[0], info = ours.update(state[0], *transitions, donate_state=True)
                results.append(info.zeta)
            return np.concatenate(results)

        return Run(run_loop, steps * batch)

    return Case(
        f"dense_tracker.update with donate_state, batch={batch} S={states}",
        "transition",
        {"bare": make_run(jax.device_put), "host": make_run(np.asarray)},
        make_peers(stream, states, ACTIONS, 10, states, True),
        same_values,
    )


def make_get_counts_case(kind, states=100, batch=10**5):
    """The counts of random pairs, beside NumPy's indexing or a dict of rows."""
    obs, action, successor = make_stream(states, batch)
    is_dense = kind == "dense"
    ours = (
        jz.dense_tracker(states, ACTIONS) if is_dense else jz.hashed_tracker(2 * states * ACTIONS)
    )
    state, _ = ours.update(ours.init(), obs, action, successor)
    table = np.asarray(ours.get_counts(state, *np.indices((states, ACTIONS))))
    table = table.reshape(states * ACTIONS, -1)
    rows = {pair: row for row, pair in enumerate(np.ndindex(states, ACTIONS))}
    pairs = list(zip(obs.tolist(), action.tolist(), strict=True))

    def take_rows():
        return table.take(obs * ACTIONS + action if is_dense else [rows[x] for x in pairs], 0)

    return Case(
        f"{kind}_tracker.get_counts, batch={batch} S={states}",
        "pair",
        peers={"numpy": Run(take_rows, batch)},
        agree=same_values,
        **interfaces(functools.partial(ours.get_counts, state), (obs, action), batch),
    )


def list_feature_cases():
    """The cases of the trackers' options, as functions that make them."""
    for kind in ("dense", "hashed"):
        yield functools.partial(tracker, kind, 500, actions=6)
        for batch in (10**4, 10**5):
            yield functools.partial(make_get_counts_case, kind, batch=batch)
    for successors in (None, 100):
        yield functools.partial(tracker, "dense", 100, k=60, successors=successors)
    yield make_task_case
    yield make_donation_case
    for load in (2, 1000):
        yield functools.partial(make_eviction_case, load=load)


def minka(counts, tolerance=1e-7):
    """Minka's fixed point, on the distinct counts of each column and their frequencies."""

    def distinct(values):
        frequency = np.bincount(values)
        return np.flatnonzero(frequency), frequency[frequency > 0]

    outcomes = counts.shape[1]
    cell, weight = distinct((counts * outcomes + np.arange(outcomes, dtype=counts.dtype)).ravel())
    value, column = np.divmod(cell, outcomes)
    size, size_weight = distinct(array_peers.totals(np, counts))
    prior = np.bincount(column, weight * value)
    prior *= outcomes / prior.sum()
    while True:
        own = np.bincount(
            column,
            weight * (special.digamma(value + prior[column]) - special.digamma(prior)[column]),
        )
        step = own / (
            size_weight @ (special.digamma(size + prior.sum()) - special.digamma(prior.sum()))
        )
        prior *= step
        if abs(step - 1).max() < tolerance:
            return prior


def fit_prior(rows, outcomes, n):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(n, rng.dirichlet(rng.gamma(2, 0.5, outcomes), rows)).astype(np.int32)

    def log_likelihood(prior):
        return stats.dirichlet_multinomial.logpmf(counts, prior, n).mean()

    return Case(
        f"fit_prior rows={rows} K={outcomes} n={n:.0e}",
        "row",
        peers={"numpy": Run(functools.partial(minka, counts), rows)},
        agree=lambda prior, reference: log_likelihood(prior) > log_likelihood(reference) - 1e-6,
        **interfaces(lambda counts: jz.fit_prior(counts).prior, (counts,), rows),
    )
