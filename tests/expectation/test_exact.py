import jax
import numpy as np
import pytest
import reference
from scipy import integrate, stats

import jaxzeta as jz


@pytest.mark.parametrize(
    ("source", "scaled", "limit"),
    [
        (jz.Categorical([0.7, 0.2, 0.1]), [1.128418, 1.518430, 1.500791, 1.500025], 1.5),
        (jz.Dirichlet([1] * 16), [3.909539, 10.424447, 10.843897, 10.844870], 10.844871),
        (jz.Dirichlet([0.1] * 16), [4.824674, 13.877912, 16.234681, 17.327975], 18.426294),
    ],
)
def test_known_values(source, scaled, limit):
    n = np.array([10, 1e3, 1e6, 1e9])
    np.testing.assert_allclose(n**2 * jz.expected_zeta(n, source), scaled, 1e-6)
    assert jz.limit_constant(source) == pytest.approx(limit, 1e-6)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("n", [1, 2, 13, 400])
@pytest.mark.parametrize(
    ("source", "prior"),
    [
        (jz.Categorical([0.98, 0.02, 0]), [0.51, 0.6, 2]),
        (jz.Categorical([1, 0]), [1, 3]),
        (jz.Dirichlet([0.01, 3, 0]), [1e-5, 0.52, 0]),
        (jz.Dirichlet([500, 2000]), [1e3, 0.1]),
    ],
)
def test_it_equals_the_sum_over_every_count(source, prior, n, signed):
    weights, m, truth = source.parameter, np.arange(n), 0
    for c in np.flatnonzero(weights):
        share, rest = weights[c] / weights.sum(), weights.sum() - weights[c]
        fixed = isinstance(source, jz.Categorical)
        law = stats.binom(n - 1, share) if fixed else stats.betabinom(n - 1, weights[c] + 1, rest)
        lumped = [prior[c], sum(prior) - prior[c]]
        zeta = np.array([reference.window_zeta([i + 1, n - 1 - i], [0], lumped) for i in m])
        truth += share * law.pmf(m) @ (zeta if signed else abs(zeta))
    assert jz.expected_zeta(n, source, prior, signed=signed) == pytest.approx(truth, 1e-7, 0)


def test_an_outcome_seen_about_twice_in_a_billion_is_exact():
    n, p, m = 2 * 10**9, 1e-9, np.arange(40)
    rare = [abs(reference.window_zeta([i + 1, n - 1 - i], [0], 1)) for i in m]
    common = [abs(reference.window_zeta([i, n - i], [1], 1)) for i in m]
    truth = stats.binom(n - 1, p).pmf(m) @ (p * np.array(rare) + (1 - p) * np.array(common))
    assert jz.expected_zeta(n, jz.Categorical([p, 1 - p])) == pytest.approx(truth, 1e-7, 0)


def test_the_limits_are_the_integral_and_the_count_of_outcomes():
    concentration, prior = [2, 1.5, 0], np.array([0.2, 3, 0.7])
    truth = sum(
        integrate.quad(
            lambda p, c=c: (
                abs(0.5 - prior[c] + p * (prior.sum() - 0.5))
                * stats.beta.pdf(p, concentration[c], 3.5 - concentration[c])
            ),
            0,
            1,
        )[0]
        for c in (0, 1)
    )
    source = jz.Dirichlet(concentration)
    assert jz.limit_constant(source, prior) == pytest.approx(truth, 1e-7)
    assert jz.limit_constant(source, prior, signed=True) == pytest.approx(0.5 + 0.7)


def test_no_samples_or_no_prior_gives_infinity():
    source = jz.Categorical([0.5, 0.5])
    assert (
        jz.expected_zeta(0, source)
        == jz.expected_zeta(10**6, source, 0)
        == jz.limit_constant(source, [1, 0])
        == np.inf
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jz.Categorical([0.7, 0.2]), "sum to 0.9"),
        (lambda: jz.Dirichlet([1, -1]), "concentration must be"),
        (lambda: jz.expected_zeta([10, 1e12], jz.Dirichlet([1, 1])), "n must be"),
        (lambda: jz.expected_zeta(10, jz.Dirichlet([1, 1]), [1, np.nan]), "prior must be"),
        (lambda: jz.limit_constant(jz.Dirichlet([[1, 1], [1, -1]])), "concentration must be"),
        (lambda: jz.expected_zeta([1, 2, 3], jz.Dirichlet(np.ones((2, 2)))), "do not broadcast"),
        (lambda: jz.expected_zeta(10, jz.Dirichlet([1, 1]), k=2), "k must be 1 unless signed"),
        (lambda: jz.limit_constant(jz.Dirichlet([1, 1]), k=0, signed=True), "k must be"),
        (lambda: jax.vmap(jz.limit_constant)(jz.Dirichlet(np.ones((2, 2)))), "must not be traced"),
    ],
)
def test_bad_arguments_raise_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def compute_signed_expectation(n, source, prior, k):
    """E[signed ζ] from the definition, over each outcome's earlier count and window count."""
    k, weights, total_prior = min(k, n), source.parameter, sum(prior)
    earlier, recent = np.ogrid[: n - k + 1, : k + 1]
    expected = 0
    for c in np.flatnonzero(weights):
        own, others = weights[c], weights.sum() - weights[c]
        if isinstance(source, jz.Categorical):
            mass = stats.binom.pmf(recent, k, own) * stats.binom.pmf(earlier, n - k, own)
        else:
            mass = stats.betabinom.pmf(recent, k, own, others)
            mass = mass * stats.betabinom.pmf(earlier, n - k, own + recent, others + k - recent)
        log_ratio = np.log1p(recent / (earlier + prior[c])) - np.log1p(k / (n - k + total_prior))
        expected += np.sum(mass * (earlier + recent) * log_ratio) / n
    return expected


@pytest.mark.parametrize(("n", "k"), [(1, 3), (5, 3), (40, 13), (300, 299), (500, 100)])
@pytest.mark.parametrize(
    ("source", "prior"),
    [
        (jz.Categorical([0.98, 0.02, 0]), [0.51, 1e-6, 2]),
        (jz.Dirichlet([0.01, 3, 0.5]), [1e-5, 0.52, 30]),
    ],
)
def test_the_signed_value_for_any_k_equals_the_enumeration(source, prior, n, k):
    expected = compute_signed_expectation(n, source, prior, k)
    assert jz.expected_zeta(n, source, prior, k=k, signed=True) == pytest.approx(expected, 1e-7, 0)


@pytest.mark.parametrize("k", [2, 1000])
@pytest.mark.parametrize("source", [jz.Categorical([0.6, 0.4, 0]), jz.Dirichlet([3, 5, 0])])
def test_the_signed_value_tends_to_k_times_the_limit(source, k):
    n, prior, expected = 2**31 - 1, [0.3, 1, 2], k * (0.5 + 2)
    assert jz.limit_constant(source, prior, k=k, signed=True) == pytest.approx(expected)
    assert n**2 * jz.expected_zeta(n, source, prior, k=k, signed=True) == pytest.approx(expected)


@pytest.mark.parametrize("prior", [1e-20, 1e20])
def test_extreme_priors_keep_their_digits(prior):
    expected = reference.window_zeta([1000, 0], [0], prior)
    assert jz.expected_zeta(1000, jz.Categorical([1, 0]), prior) == pytest.approx(expected, 1e-9, 0)


def test_sizes_sources_and_priors_broadcast():
    n = np.array([0, 7, 10**6])[:, None, None]
    concentrations, priors = np.array([[1, 2, 0], [0.1, 0.1, 5]]), np.array([0.5, 2, 0, 3])
    batch = jz.Dirichlet(concentrations[:, None]), priors[:, None]
    values, limits = jz.expected_zeta(n, *batch), jz.limit_constant(*batch)
    assert (values.shape, limits.shape) == ((3, 2, 4), (2, 4))
    for i, j, m in np.ndindex(values.shape):
        model = jz.Dirichlet(concentrations[j]), priors[m]
        assert values[i, j, m] == pytest.approx(jz.expected_zeta(n[i, 0, 0], *model), 1e-12, 0)
        assert limits[j, m] == pytest.approx(jz.limit_constant(*model))
    assert jz.expected_zeta(np.zeros((0, 2)), jz.Dirichlet([1, 1])).shape == (0, 2)


@pytest.mark.parametrize("source_type", [jz.Categorical, jz.Dirichlet])
def test_interpolation_over_outcomes_agrees_with_the_direct_sum(source_type):
    weights, n = 1 / np.arange(1, 301), [30, 10**4, 10**9]
    source = source_type(weights / weights.sum())
    distinct_priors = 1 + np.arange(300) * 1e-14  # Only outcomes with one prior are interpolated.
    np.testing.assert_allclose(
        jz.expected_zeta(n, source), jz.expected_zeta(n, source, distinct_priors), 1e-7
    )
