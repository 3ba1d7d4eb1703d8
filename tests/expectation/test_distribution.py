import numpy as np
import pytest
import reference
from scipy import stats

import jaxzeta as jz

MODELS = [
    (jz.Categorical([0.7, 0.2, 0.1]), [1, 1, 1]),
    (jz.Categorical([0.9, 0.1, 0]), [0.51, 0.55, 0]),
    (jz.Dirichlet([0.3, 0.1]), [0.52, 1e-4]),
    (jz.Dirichlet([1, 2, 3]), [0, 40, 0.2]),
]


def enumerate_distribution(n, source, prior):
    """The sorted values of ζ and their probabilities, over each last outcome and its count."""
    weights, earlier, values, masses = source.parameter, np.arange(n), [], []
    for c in np.flatnonzero(weights):
        share, others = weights[c] / weights.sum(), weights.sum() - weights[c]
        if isinstance(source, jz.Categorical):
            masses.append(share * stats.binom.pmf(earlier, n - 1, share))
        else:
            masses.append(share * stats.betabinom.pmf(earlier, n - 1, weights[c] + 1, others))
        lumped = [prior[c], sum(prior) - prior[c]]
        values += [abs(reference.window_zeta([m + 1, n - 1 - m], [0], lumped)) for m in earlier]
    order = np.argsort(values)
    return np.array(values)[order], np.concatenate(masses)[order]


@pytest.mark.parametrize("n", [1, 2, 10, 300])
@pytest.mark.parametrize(("source", "prior"), MODELS)
def test_tails_and_quantiles_equal_the_enumeration(source, prior, n):
    values, masses = enumerate_distribution(n, source, prior)
    thresholds = np.r_[-1, 0, values[:: 1 + n // 20] * (1 + 1e-7), np.inf]
    np.testing.assert_allclose(
        jz.compute_tail_probability(n, source, prior, threshold=thresholds),
        (values > thresholds[:, None]) @ masses,
        1e-7,
        1e-14,
    )
    levels = np.array([0, 0.0013, 0.27, 0.503, 0.991, 1 - 1.1e-7])
    expected = np.r_[values[np.searchsorted(np.cumsum(masses), levels)], values[-1]]
    quantiles = jz.compute_quantiles(n, source, prior, levels=[*levels, 1])
    np.testing.assert_allclose(quantiles, expected, 1e-9)


def test_a_level_that_an_atom_reaches_exactly_gives_that_atom():
    expected = min(abs(reference.window_zeta(counts, [0], 1)) for counts in ([1, 1], [2, 0]))
    median = jz.compute_quantiles(2, jz.Categorical([0.5, 0.5]), levels=0.5)
    assert median == pytest.approx(expected)


def test_a_large_n_has_the_limiting_distribution():
    # n² ζ tends to |A − 1/2 − 1/(2p)|, and the last outcome's p has the distribution Beta(2, 15).
    n, source, thresholds = 10**9, jz.Dirichlet([1] * 16), np.array([0.5, 10, 1000])
    tail = jz.compute_tail_probability(n, source, threshold=thresholds / n**2)
    p = stats.beta(2, 15)
    expected = p.cdf(0.5 / (15.5 + thresholds)) + p.sf(0.5 / np.maximum(15.5 - thresholds, 0.5))
    np.testing.assert_allclose(tail, expected, 1e-5)
    quantiles = jz.compute_quantiles(n, source, levels=1 - expected)
    np.testing.assert_allclose(quantiles * n**2, thresholds, 1e-5)


def test_interpolation_over_outcomes_agrees_with_the_direct_sum():
    weights, n = 1 / np.arange(1, 501), np.array([[1e4], [1e9]])
    source, thresholds = jz.Categorical(weights / weights.sum()), np.array([3, 300, 1000]) / n**2
    distinct_priors = 1 + np.arange(500) * 1e-14  # Only outcomes with one prior are interpolated.
    np.testing.assert_allclose(
        jz.compute_tail_probability(n, source, threshold=thresholds),
        jz.compute_tail_probability(n, source, distinct_priors, threshold=thresholds),
        1e-6,
    )


def test_arguments_broadcast_and_no_samples_give_infinity():
    sources = jz.Categorical([[0.5, 0.5], [1, 0]])
    quantiles = jz.compute_quantiles([[0], [9]], sources, levels=0.5)
    np.testing.assert_array_equal(quantiles[0], np.inf)
    assert quantiles[1, 1] == pytest.approx(reference.window_zeta([9, 0], [0], 1))
    assert jz.compute_tail_probability(0, sources, threshold=1e30).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (jz.compute_quantiles, {"levels": [0.5, 95]}, "levels must be from 0 to 1, not 95"),
        (jz.compute_quantiles, {"levels": [0.1, 0.2, 0.3]}, "do not broadcast"),
        (jz.compute_tail_probability, {"threshold": np.nan}, "threshold must not be NaN"),
    ],
)
def test_bad_arguments_raise_by_name(function, keywords, message):
    with pytest.raises(ValueError, match=message):
        function([10, 100], jz.Dirichlet([1, 1]), **keywords)
