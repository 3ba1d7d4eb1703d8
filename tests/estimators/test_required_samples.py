import jax
import numpy as np
import pytest

import jaxzeta as jz


@pytest.mark.parametrize("prior", [1.0, 0.25])
def test_the_exact_expectation_is_near_the_threshold_at_the_estimate(prior):
    probs = [0.4, 0.3, 0.2, 0.1]
    counts = np.random.default_rng(0).multinomial(2000, probs)
    for threshold in (1e-4, 1e-10):
        n = int(jz.estimate_required_samples(counts, prior, threshold=threshold))
        exact = jz.expected_zeta(n, jz.Categorical(probs), prior)
        assert exact / threshold == pytest.approx(1, rel=0.1)


def test_thresholds_broadcast_under_jit():
    counts, thresholds = np.array([[7, 2, 1], [40, 0, 9]]), np.array([[1e-4], [1e-6], [1e3]])
    prior, n = np.array([0.5, 1.0, 2.5]), counts.sum(-1)
    target = n * (n + 4) * np.asarray(jz.unordered_zeta(counts, prior)) / thresholds
    size = np.asarray(jax.jit(jz.estimate_required_samples)(counts, prior, threshold=thresholds))
    assert size.shape == (3, 2)
    assert np.all(((size - 1) * (size + 3) < target) & (target <= size * (size + 4)))


def test_a_prior_that_outweighs_the_data():
    probs = np.random.default_rng(0).dirichlet(np.ones(200))
    threshold = jz.expected_zeta(2000, jz.Categorical(probs))
    counts = np.random.default_rng(1).multinomial(20, probs)
    assert jz.estimate_required_samples(counts, threshold=threshold) == pytest.approx(2000, rel=0.2)


def test_empty_and_invalid_rows():
    counts = [[0, 0], [3, -1], [3, 1], [3, 1]]
    result = jz.estimate_required_samples(counts, threshold=[1e-3, 1e-3, 0, -1])
    np.testing.assert_array_equal(result, [np.inf, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("threshold", [0, -1.0, np.nan, np.inf, [0.1] * 3])
def test_an_invalid_threshold_is_named(threshold):
    with pytest.raises(ValueError, match="threshold"):
        jz.estimate_required_samples([[3, 1], [2, 2]], threshold=threshold)
