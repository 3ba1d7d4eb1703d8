import collections
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from scipy import stats

import jaxzeta as jz

KEY = jax.random.key(0)
PRIOR = np.array([0.3, 1.0, 2.0])
SOURCES = [jz.Categorical([0.6, 0.3, 0.1]), jz.Dirichlet([0.4, 1.0, 2.0])]


def enumerated(n, source, k):
    """The law of signed ζ, from every sequence of n outcomes."""
    law, urn = collections.Counter(), isinstance(source, jz.Dirichlet)
    for sequence in itertools.product(range(3), repeat=n):
        counts, chance = np.zeros(3, int), 1.0
        for outcome in sequence:
            weights = source.parameter + urn * counts
            chance *= weights[outcome] / weights.sum()
            counts[outcome] += 1
        law[round(reference.window_zeta(counts, sequence[-k:], PRIOR), 9)] += chance
    return np.array(list(law)), np.array(list(law.values()))


def assert_follows(draws, values, chances):
    nearest = abs(np.asarray(draws)[:, None] - values).argmin(1)
    np.testing.assert_allclose(draws, values[nearest], 1e-5, 1e-6)
    observed = np.bincount(nearest, minlength=len(values))
    assert stats.chisquare(observed, len(draws) * chances).pvalue > 1e-4


@pytest.mark.parametrize("source", SOURCES, ids=repr)
@pytest.mark.parametrize("k", [1, 3])
def test_tiny_data_sets_match_their_enumeration(source, k):
    for n in (1, 2, 5):
        values, chances = enumerated(n, source, k)
        draws = jz.sample_zeta(KEY, n, source, PRIOR, draws=100_000, k=k, signed=True)
        assert_follows(draws, values, chances)
        estimate = jz.estimate_zeta(KEY, n, source, PRIOR, draws=100_000, k=k)
        assert abs(estimate.mean - chances @ abs(values)) < 4 * estimate.stderr


@pytest.mark.parametrize("source", SOURCES, ids=repr)
def test_a_window_that_is_drawn_first_has_the_same_law(source):
    padded, prior = type(source)(np.pad(source.parameter, 4)), np.pad(PRIOR, 4)
    for n in (3, 6):
        draws = jz.sample_zeta(KEY, n, padded, prior, draws=100_000, k=5, signed=True)
        assert_follows(draws, *enumerated(n, source, 5))


@pytest.mark.parametrize(("n", "level"), [(30, 1), (10**6, 0.1), (2**31 - 1, 1)])
def test_intervals_cover_the_truth_95_times_in_100(n, level):
    source = jz.Dirichlet([level] * 16)
    estimates = coverage_runs(jax.random.split(KEY, 400), n, source)
    covered = abs(np.asarray(estimates.mean) - jz.expected_zeta(n, source)) < 1.96 * np.asarray(
        estimates.stderr
    )
    assert 0.915 < covered.mean() < 0.98


@jax.jit
def coverage_runs(keys, n, source):
    return jax.lax.map(lambda key: jz.estimate_zeta(key, n, source, draws=2000), keys)


@pytest.mark.parametrize("k", [10, 50])
def test_a_window_scales_the_signed_limit_by_k(k):
    source = jz.Categorical([0.6, 0.4, 0])
    estimate = jz.estimate_zeta(KEY, 10**9, source, PRIOR, draws=100_000, k=k, signed=True)
    assert 0 < estimate.stderr < 0.005 * estimate.mean
    assert abs(estimate.mean - k * (0.5 + PRIOR[2]) / 1e18) < 4 * estimate.stderr


def test_the_plain_mean_agrees_at_large_n():
    source = jz.Dirichlet([3, 3, 5])
    draws = np.asarray(jz.sample_zeta(KEY, 10**9, source, PRIOR, draws=100_000, signed=True), float)
    assert abs(draws.mean() - jz.expected_zeta(10**9, source, PRIOR, signed=True)) < 4 * stats.sem(
        draws
    )


def test_many_draws_reach_the_rounding_error_and_do_not_stall():
    source = jz.Categorical([0.5, 0.5])
    estimate = jz.estimate_zeta(KEY, 10**9, source, 0.3, draws=2**24 + 2**22 + 1)
    assert estimate.draws == 2**24 + 2**22 + 1
    assert estimate.stderr / estimate.mean == pytest.approx(1e-6, 0.1, 0)
    assert abs(estimate.mean - jz.expected_zeta(10**9, source, 0.3)) < 2 * estimate.stderr


def test_a_new_n_or_more_draws_trace_nothing():
    jz.estimate_zeta(KEY, 5, SOURCES[1], PRIOR, draws=100_000)
    with jax.no_tracing():
        estimate = jz.estimate_zeta(KEY, 10**7, jz.Dirichlet([1, 1, 1]), 2 * PRIOR, draws=100_001)
    assert estimate.draws == 100_001


def test_n_source_and_prior_can_be_vmapped_and_a_bad_one_gives_nan():
    chex.clear_trace_counter()
    estimate = jax.jit(
        jax.vmap(chex.assert_max_traces(lambda *a: jz.estimate_zeta(KEY, *a, draws=500), 1))
    )
    n, concentration, prior = (
        jnp.array([50, 0, -1, 50, 50, 5]),
        np.ones((6, 3)),
        jnp.array([1, 1, 1, 1, -1, 0.0]),
    )
    concentration[3, 0] = np.nan
    mean = np.asarray(estimate(n, jz.Dirichlet(concentration), prior).mean)
    assert mean[0] == pytest.approx(jz.expected_zeta(50, jz.Dirichlet([1, 1, 1])), 0.05)
    np.testing.assert_array_equal(mean[1:], [np.inf, np.nan, np.nan, np.nan, np.inf])
    assert estimate(n + 1, jz.Dirichlet(concentration), prior).mean[0] < mean[0] * 1.1


@pytest.mark.parametrize("k", [1, 3])
def test_x64_and_debug_nans_raise_nothing(k):
    with jax.enable_x64(), jax.debug_nans():
        estimate = jz.estimate_zeta(KEY, 100, SOURCES[1], draws=2000, k=k)
        draws = np.asarray(jz.sample_zeta(KEY, 100, SOURCES[1], draws=20_000, k=k))
    assert estimate.mean.dtype == draws.dtype == np.float64
    assert abs(float(estimate.mean) - draws.mean()) < 4 * np.hypot(
        float(estimate.stderr), stats.sem(draws)
    )


@pytest.mark.parametrize("function", [jz.sample_zeta, jz.estimate_zeta])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"draws": 0}, "draws must"),
        ({"draws": 1e15}, "draws must"),
        ({"k": 0}, "k must"),
        ({"n": 1e12}, "n must"),
        ({"n": [1, 2]}, "single number"),
        ({"source": [0.5, 0.5]}, "source must"),
        ({"prior": [1, 1]}, "prior must"),
    ],
)
def test_bad_arguments_raise_by_name(function, change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        function(KEY, **{"n": 10, "source": SOURCES[0], "draws": 10} | change)


def test_an_outcome_that_no_draw_contains_is_counted():
    estimate = jz.estimate_zeta(KEY, 100, jz.Categorical([1 - 1e-8, 1e-8]), 1e-6, draws=10**5)
    assert estimate.mean == pytest.approx(1.383e-9, 0.01, 0)
    assert abs(estimate.mean - 1.383e-9) < 2 * estimate.stderr < 1.383e-9


def test_the_error_bar_covers_a_source_that_is_rarely_random():
    estimate = jz.estimate_zeta(KEY, 1000, jz.Dirichlet([1e-8] * 4), 1e-8, draws=10**4)
    assert abs(estimate.mean - 6.59e-13) < 2 * estimate.stderr


def test_the_error_bar_covers_jumps_that_most_runs_do_not_draw():
    source = jz.Dirichlet([1] * 4)
    estimates = [
        jz.estimate_zeta(key, 10**6, source, 1e-3, draws=10**4) for key in jax.random.split(KEY, 40)
    ]
    expected = jz.expected_zeta(10**6, source, 1e-3)
    assert np.mean([abs(x.mean - expected) < 1.96 * x.stderr for x in estimates]) >= 0.95


def test_a_prior_of_zero_is_infinite_even_if_no_draw_shows_it():
    estimate = jz.estimate_zeta(KEY, 10**6, jz.Dirichlet([9] * 4), 0.0, draws=10**4)
    assert estimate.mean == estimate.stderr == np.inf


def test_a_window_longer_than_the_unrolled_comparisons_has_the_exact_mean():
    source = jz.Dirichlet([3] * 80)
    draws = np.asarray(jz.sample_zeta(KEY, 100, source, draws=20_000, k=37, signed=True), float)
    assert abs(draws.mean() - jz.expected_zeta(100, source, k=37, signed=True)) < 4 * stats.sem(
        draws
    )


def test_the_control_variate_removes_most_of_a_windows_variance():
    plain = np.asarray(jz.sample_zeta(KEY, 1000, SOURCES[0], PRIOR, draws=100_000, k=3), float)
    estimate = jz.estimate_zeta(KEY, 1000, SOURCES[0], PRIOR, draws=100_000, k=3)
    assert estimate.stderr < 0.5 * stats.sem(plain)
