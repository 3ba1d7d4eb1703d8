"""Peers in Numba: parallel over rows, float64, with no checks of the input."""

import math

import numpy as np
from numba import get_num_threads, njit, prange, typed

compiled = njit(parallel=True, cache=True, fastmath=True, error_model="numpy")
inlined = njit(inline="always", fastmath=True, error_model="numpy")
ROWS_TO_A_TASK = 256


@inlined
def gain(recent, mass):
    """log(mass / (mass − recent)). The series is several times faster than `log1p`."""
    s = recent / (2 * mass - recent)
    if s > 0.05:
        return math.log(mass / (mass - recent))
    z = s * s
    return s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9)))))


@inlined
def total(counts, row):
    n = np.int64(0)
    for j in range(counts.shape[1]):
        n += counts[row, j]
    return n


@inlined
def mass_of(prior, row, j):
    """A prior is [rows or 1, K]."""
    return prior[np.int64(row) * (len(prior) > 1), j]


@inlined
def total_mass(prior, row, shared):
    return prior[row].sum() if len(prior) > 1 else shared


@compiled
def zeta(counts, last, prior):
    out = np.empty(len(counts), np.float32)
    shared = prior[0].sum()
    for row in prange(len(counts)):
        n, count = total(counts, row), counts[row, last[row]]
        inside = count * gain(1, count + mass_of(prior, row, last[row]))
        out[row] = abs(inside / n - gain(1, n + total_mass(prior, row, shared)))
    return out


@compiled
def window_zeta(counts, window, prior):
    rows, k = window.shape
    out = np.empty(rows, np.float32)
    shared = prior[0].sum()
    for task in prange(-(-rows // ROWS_TO_A_TASK)):
        recent = np.zeros(counts.shape[1], np.int32)
        for row in range(task * ROWS_TO_A_TASK, min(rows, (task + 1) * ROWS_TO_A_TASK)):
            n, inside = total(counts, row), 0.0
            for slot in range(k):
                recent[window[row, slot]] += 1
            for slot in range(min(k, counts.shape[1])):
                j = window[row, slot] if k < counts.shape[1] else slot
                inside += counts[row, j] * gain(recent[j], counts[row, j] + mass_of(prior, row, j))
                recent[j] = 0
            out[row] = abs(inside / n - gain(k, n + total_mass(prior, row, shared)))
    return out


@compiled
def zeta_between(counts, earlier, prior):
    out = np.empty(len(counts), np.float32)
    shared = prior[0].sum()
    for row in prange(len(counts)):
        n, inside = total(counts, row), 0.0
        for j in range(counts.shape[1]):
            count = counts[row, j]
            inside += count * gain(count - earlier[row, j], count + mass_of(prior, row, j))
        k = n - total(earlier, row)
        out[row] = abs(inside / n - gain(k, n + total_mass(prior, row, shared)))
    return out


@compiled
def unordered_zeta(counts, prior):
    out = np.empty(len(counts), np.float32)
    shared = prior[0].sum()
    for row in prange(len(counts)):
        n, weighted = total(counts, row), 0.0
        whole = n * gain(1, n + total_mass(prior, row, shared))
        for j in range(counts.shape[1]):
            count = counts[row, j]
            if count > 0:
                weighted += count * abs(count * gain(1, count + mass_of(prior, row, j)) - whole)
        out[row] = weighted / n / n
    return out


@compiled
def cv_zeta(counts, window, prior):
    rows, k = window.shape
    out = np.empty(rows, np.float32)
    shared = prior[0].sum()
    for task in prange(-(-rows // ROWS_TO_A_TASK)):
        recent = np.zeros(counts.shape[1], np.int32)
        for row in range(task * ROWS_TO_A_TASK, min(rows, (task + 1) * ROWS_TO_A_TASK)):
            n, mass = total(counts, row), total_mass(prior, row, shared)
            for slot in range(k):
                recent[window[row, slot]] += 1
            drop = -gain(k, n + mass - 1)
            for j in range(counts.shape[1]):
                count, earlier = counts[row, j], counts[row, j] - recent[j]
                if count > 0:
                    weight = count - 1 + mass_of(prior, row, j)
                    drop += (count / n - earlier / (n - k)) * math.log(weight)
                    if recent[j] > 0 and earlier > 0:
                        drop += earlier / (n - k) * gain(recent[j], weight)
                recent[j] = 0
            out[row] = drop
    return out


def generators():
    """One generator for each thread. Numba's own `np.random.binomial` takes time of order n."""
    return typed.List(np.random.default_rng(0).spawn(get_num_threads()))


@inlined
def fill_dirichlet(rng, concentration, out):
    mass = 0.0
    for j in range(len(out)):
        out[j] = rng.standard_gamma(concentration[j])
        mass += out[j]
    for j in range(len(out)):
        out[j] /= mass


@inlined
def fill_multinomial(rng, n, probs, out):
    rest = 1.0
    for j in range(len(out) - 1):
        out[j] = rng.binomial(n, min(probs[j] / rest, 1.0)) if n > 0 and rest > 0 else 0
        n, rest = n - out[j], rest - probs[j]
    out[-1] = n


@compiled
def dirichlet(rngs, concentration, rows):
    out = np.empty((rows, len(concentration)))
    for thread in prange(len(rngs)):
        rng = rngs[np.int64(thread)]
        for row in range(thread * rows // len(rngs), (thread + 1) * rows // len(rngs)):
            fill_dirichlet(rng, concentration, out[row])
    return out


@compiled
def multinomial(rngs, n, probs):
    out, rows = np.empty(probs.shape, np.int32), len(probs)
    for thread in prange(len(rngs)):
        rng = rngs[np.int64(thread)]
        for row in range(thread * rows // len(rngs), (thread + 1) * rows // len(rngs)):
            fill_multinomial(rng, n, probs[row], out[row])
    return out


@compiled
def sample_zeta(rngs, n, parameter, fixed, k, draws):
    out, outcomes = np.empty(draws, np.float32), len(parameter)
    for thread in prange(len(rngs)):
        rng, probs = rngs[np.int64(thread)], parameter.copy()
        earlier, recent = np.empty(outcomes, np.int64), np.empty(outcomes, np.int64)
        for row in range(thread * draws // len(rngs), (thread + 1) * draws // len(rngs)):
            if not fixed:
                fill_dirichlet(rng, parameter, probs)
            fill_multinomial(rng, n - k, probs, earlier)
            fill_multinomial(rng, k, probs, recent)
            inside = 0.0
            for j in range(outcomes):
                if recent[j] > 0:
                    inside += (earlier[j] + recent[j]) * gain(recent[j], earlier[j] + recent[j] + 1)
            out[row] = abs(inside / n - gain(k, n + outcomes))
    return out


@njit(fastmath=True, error_model="numpy")
def track(counts, recent, ring, visits, pairs, successors, prior):
    """One transition at a time, with the window's histogram kept up to date."""
    k, out = ring.shape[1], np.empty(len(pairs), np.float32)
    for i in range(len(pairs)):
        pair, outcome = pairs[i], successors[i]
        slot, n = visits[pair] % k, visits[pair] + 1
        if n > k:
            recent[pair, ring[pair, slot]] -= 1
        ring[pair, slot], visits[pair] = outcome, n
        counts[pair, outcome] += 1
        recent[pair, outcome] += 1
        inside = 0.0
        for j in ring[pair, : min(n, k)]:
            inside += (
                counts[pair, j] / recent[pair, j] * gain(recent[pair, j], counts[pair, j] + prior)
            )
        out[i] = abs(inside / n - gain(min(n, k), n + prior * counts.shape[1]))
    return out
