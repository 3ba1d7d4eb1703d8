"""Cases for SciPy sparse counts, beside NumPy on the stored entries."""

import functools

import numpy as np
from scipy import sparse

import jaxzeta as jz
from benchmarks.array_peers import gain
from benchmarks.harness import Case, Run, blocking, same_values


def make_counts(row_count, outcome_count, mean_entries):
    """Return a CSR array without an empty row."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(row_count), rng.geometric(1 / mean_entries, row_count))
    values, columns = rng.geometric(0.02, len(rows)), rng.integers(outcome_count, size=len(rows))
    return sparse.csr_array((values, (rows, columns)), (row_count, outcome_count))


def compute_zeta(counts, last, prior):
    n, count = np.add.reduceat(counts.data, counts.indptr[:-1]), counts[np.arange(len(last)), last]
    return abs(count * gain(np, 1, count + prior) / n - gain(np, 1, n + prior * counts.shape[1]))


def compute_unordered_zeta(counts, prior):
    starts, values = counts.indptr[:-1], counts.data
    n = np.add.reduceat(values, starts)
    whole = np.repeat(n * gain(np, 1, n + prior * counts.shape[1]), np.diff(counts.indptr))
    inside = values * np.log1p(1 / (values + (prior - 1)))
    return np.add.reduceat(values * abs(inside - whole), starts) / n / n


def compute_zeta_between(counts, earlier, prior):
    """Both arrays have the same stored entries, which jaxzeta has to find out."""
    starts, recent = counts.indptr[:-1], counts.data - earlier.data
    n, k = np.add.reduceat(counts.data, starts), np.add.reduceat(recent, starts)
    inside = np.add.reduceat(counts.data * np.log1p(recent / (earlier.data + prior)), starts)
    return abs(inside / n - gain(np, k, n + prior * counts.shape[1]))


def make_case(name, row_count=10**6, outcome_count=50_000, mean_entries=8):
    counts, prior = make_counts(row_count, outcome_count, mean_entries), 1 / outcome_count
    first, last = counts.indices[counts.indptr[:-1]], counts.indices[counts.indptr[1:] - 1]
    earlier = sparse.csr_array((counts.data // 2, counts.indices, counts.indptr), counts.shape)
    window = np.stack([first, last], 1)
    arguments, peer = {
        "zeta": ((last, prior), compute_zeta),
        "unordered_zeta": ((prior,), compute_unordered_zeta),
        "zeta_between": ((earlier, prior), compute_zeta_between),
        "window_zeta": ((window, prior), None),
        "cv_zeta": ((window, prior), None),
        "fit_prior": ((), None),
    }[name]
    return Case(
        f"{name} sparse rows={row_count} K={outcome_count} entries={mean_entries}",
        "row",
        {"host": Run(blocking(getattr(jz, name), counts, *arguments), row_count)},
        {"numpy": Run(functools.partial(peer, counts, *arguments), row_count)} if peer else {},
        peer and same_values,
    )


def list_cases():
    """Return functions that each make one case."""
    names = "zeta", "unordered_zeta", "zeta_between", "window_zeta", "cv_zeta", "fit_prior"
    return [functools.partial(make_case, name) for name in names]
