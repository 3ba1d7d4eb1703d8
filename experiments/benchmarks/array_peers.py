"""Peers in vectorised NumPy, or in CuPy or PyTorch with `xp`: float64, and no checks of input."""

import numpy as np


def take(xp, rows, index):
    if hasattr(xp, "take_along_dim"):
        return xp.take_along_dim(rows, index.long(), 1)
    return xp.take_along_axis(rows, index, 1)


def totals(xp, counts):
    """Row sums. For short rows, NumPy's `einsum` is several times faster than its `sum`."""
    return np.einsum("ij->i", counts) if xp is np else counts.sum(1)


def make_range(xp, length, like):
    return xp.arange(length, device=like.device) if hasattr(xp, "compile") else xp.arange(length)


def gain(xp, recent, mass):
    return xp.log1p(recent / (mass - recent))


def window_zeta(xp, counts, window, prior):
    """Each slot gives 1/r of its outcome's term. `prior` is `[rows or 1, K]`."""
    k, outcomes = window.shape[1], counts.shape[1]
    if k * k > 4 * outcomes and k > 1 and xp is np:
        return zeta_between(xp, counts, counts - histogram(np, window, outcomes), prior)
    seen, n = take(xp, counts, window), totals(xp, counts)
    recent = (window[:, :, None] == window[:, None]).sum(2) if k > 1 else 1
    mass = seen + take(xp, prior, window)
    inside = totals(xp, seen * gain(xp, recent, mass) / recent)
    return abs(inside / n - gain(xp, k, n + totals(xp, prior)))


def histogram(xp, window, outcomes):
    if xp is not np:  # A compiler fuses this comparison into its consumer.
        return (window[:, :, None] == make_range(xp, outcomes, window)).sum(1)
    cells = window + outcomes * np.arange(len(window))[:, None]
    return np.bincount(cells.ravel(), minlength=outcomes * len(window)).reshape(-1, outcomes)


def zeta_between(xp, counts, earlier, prior):
    n, recent = totals(xp, counts), counts - earlier
    inside = totals(xp, counts * xp.log1p(recent / (earlier + prior)))
    return abs(inside / n - gain(xp, totals(xp, recent), n + totals(xp, prior)))


def unordered_zeta(xp, counts, prior):
    n = totals(xp, counts)
    whole = n * gain(xp, 1, n + totals(xp, prior))
    inside = counts * xp.log1p(1 / ((counts - 1).clip(0) + prior))
    return totals(xp, counts * abs(inside - whole[:, None])) / n / n


def cv_zeta(xp, counts, window, prior):
    def loss(counts):
        n = totals(xp, counts)
        return (
            xp.log(n + totals(xp, prior) - 1)
            - totals(xp, counts * xp.log((counts - 1).clip(0) + prior)) / n
        )

    return loss(counts - histogram(xp, window, counts.shape[1])) - loss(counts)


def sample_zeta(rng, n, parameter, fixed, k, draws):
    probs = parameter if fixed else rng.dirichlet(parameter, draws)
    earlier = rng.multinomial(n - k, probs, draws)
    prior = np.ones((1, len(parameter)))
    if k > 1:
        return zeta_between(np, earlier + rng.multinomial(k, probs, draws), earlier, prior)
    last = (rng.random((draws, 1)) > np.cumsum(probs, -1)[..., :-1]).sum(1)
    earlier[np.arange(draws), last] += 1
    return window_zeta(np, earlier, last[:, None], prior)
