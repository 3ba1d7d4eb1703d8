"""Cases for the O(k) estimator of sweeps, and for the exact functions."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from numba import prange
from scipy import stats

import jaxzeta as jz
from benchmarks import numba_peers
from benchmarks.harness import Case, Run, blocking
from benchmarks.numba_peers import compiled, gain
from jaxzeta.backends import jit
from jaxzeta.expectation import blocks, residual
from jaxzeta.sampling.streams import make_stream

RELATIVE_ERROR = 2e-4


@compiled
def sum_residuals(rngs, n, outcome_count, concentration, prior, k, offset, draws):
    """The sum of `residual.sample_residual_zeta`'s residuals, for a symmetric Dirichlet source."""
    totals, total_mass = np.zeros(len(rngs)), outcome_count * concentration
    row_term = n * gain(k, n + outcome_count * prior) / k
    for thread in prange(len(rngs)):
        rng, total = rngs[np.int64(thread)], 0.0
        slot_index, recent, weights = np.empty(k, np.int64), np.empty(k, np.int64), np.empty(k)
        for _ in range(thread * draws // len(rngs), (thread + 1) * draws // len(rngs)):
            # By symmetry only the partition of the window matters: one uniform for each slot.
            distinct = 0
            for slot in range(k):
                position = rng.random() * (total_mass + slot)
                if position < slot:
                    index = slot_index[int(position)]
                elif position < slot + distinct * concentration:
                    index = min(int((position - slot) / concentration), distinct - 1)
                else:
                    index, recent[distinct] = distinct, 0
                    distinct += 1
                slot_index[slot] = index
                recent[index] += 1
            remaining_weight = rng.standard_gamma((outcome_count - distinct) * concentration)
            for j in range(distinct):
                weights[j] = rng.standard_gamma(concentration + recent[j])
                remaining_weight += weights[j]
            remaining, clipped_sum, excess = n - k, 0.0, 0.0
            for j in range(distinct):
                earlier = rng.binomial(remaining, min(weights[j] / remaining_weight, 1.0))
                remaining, remaining_weight = remaining - earlier, remaining_weight - weights[j]
                count = earlier + recent[j]
                term = count * gain(recent[j], count + prior) - recent[j] * row_term
                clipped = max(n * term, -offset)
                clipped_sum, excess = clipped_sum + clipped, excess + clipped - n * term
            total -= 2 * min(clipped_sum, excess)
        totals[thread] = total
    return totals.sum()


@jit(static_argnames=("layout", "k"))
def accumulate_residuals(key, model, steps, *, layout, k):
    draw = functools.partial(residual.sample_residual_zeta, model=model, k=k, signed=False)
    return blocks.accumulate_moments(draw, make_stream(key), steps, layout, jnp.zeros(()))


def is_within_error(result, reference):
    return np.allclose(result, reference, 8 * RELATIVE_ERROR, 0)


def make_residual_case(outcome_count, k=10, n=10**6, zipf=False):
    """The time to a relative error of 0.02%, with the exact part. Numba gets ours, and its time."""
    weights, key = 1 / np.arange(1, outcome_count + 1), jax.random.key(0)
    source = jz.Categorical(weights / weights.sum()) if zipf else jz.Dirichlet(weights**0)
    make_model = functools.partial(residual.make_residual_model, n, source, 1.0, k, False)

    def estimate(draws):
        layout = blocks.choose_layout(k + 7, draws)
        steps = blocks.split_into_steps(draws, layout)
        return np.array(accumulate_residuals(key, make_model(), steps, layout=layout, k=k))

    draw_count, mean, squared_deviations = estimate(10**5)
    draws = max(10**4, math.ceil(squared_deviations / draw_count / (mean * RELATIVE_ERROR) ** 2))
    rngs = numba_peers.generators()

    def estimate_with_numba():
        model = make_model()
        total = sum_residuals(rngs, n, outcome_count, 1.0, 1.0, k, model.offset, draws)
        return np.array([model.exact_part + total / draws])

    return Case(
        f"residual estimator rows={draws} K={outcome_count} k={k} n={n:.0e} "
        + ("Zipf" if zipf else "symmetric"),
        "0.02% error",
        ours={"host": Run(lambda: estimate(draws)[1:2], 1)},
        peers={} if zipf else {"numba": Run(estimate_with_numba, 1)},
        agree=is_within_error,
    )


def enumerate_terms(n, outcome_count, k):
    """Each (window count, earlier count) of one outcome of a flat Dirichlet: its mass and term."""
    recent, earlier = np.ogrid[1 : k + 1, : n - k + 1]
    masses = stats.betabinom.pmf(recent, k, 1, outcome_count - 1) * stats.betabinom.pmf(
        earlier, n - k, 1 + recent, outcome_count - 1 + k - recent
    )
    row_term = recent / k * np.log1p(k / (n - k + outcome_count))
    terms = (earlier + recent) / n * np.log1p(recent / (earlier + 1)) - row_term
    return outcome_count * masses.ravel(), terms.ravel()


def make_exact_case(name, n=10**5, outcome_count=16):
    """An exact function, beside SciPy's sum over every count, whose cost grows with n."""
    source, levels = jz.Dirichlet(np.ones(outcome_count)), np.array([0.5, 0.9, 0.99])
    k, thresholds = 10 if name == "expected_zeta" else 1, np.array([10.0, 20, 100]) / n**2
    keywords = {
        "expected_zeta": {"k": k, "signed": True},
        "compute_tail_probability": {"threshold": thresholds},
        "compute_quantiles": {"levels": levels},
    }[name]

    def compute_with_scipy():
        masses, terms = enumerate_terms(n, outcome_count, k)
        if name == "expected_zeta":
            return np.array([masses @ terms])
        if name == "compute_tail_probability":
            return (abs(terms) > thresholds[:, None]) @ masses
        return np.quantile(abs(terms), levels, weights=masses, method="inverted_cdf")

    return Case(
        f"{name} K={outcome_count} k={k} n={n:.0e}",
        "call",
        ours={
            "host": Run(blocking(functools.partial(getattr(jz, name), **keywords), [n], source), 1)
        },
        peers={"scipy": Run(compute_with_scipy, 1)},
        agree=is_within_error,
    )


def list_cases():
    """Functions that each make one case."""
    for outcome_count in (64, 1000, 50_000):
        yield functools.partial(make_residual_case, outcome_count)
    yield functools.partial(make_residual_case, 50_000, zipf=True)
    for name in ("expected_zeta", "compute_tail_probability", "compute_quantiles"):
        yield functools.partial(make_exact_case, name)
