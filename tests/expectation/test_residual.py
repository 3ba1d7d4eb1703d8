import jax
import numpy as np
import pytest
from error_bars import Cell, Suite, estimate_by_residual
from scipy import stats

import jaxzeta as jz
from jaxzeta.expectation import residual

KEY, DRAWS = jax.random.key(0), 20_000


def estimate(n, source, prior, k, signed=False):
    suite = Suite("", estimate_by_residual, len(source.parameter), k, signed, n)
    return estimate_by_residual(KEY, Cell(n, source, prior), suite, DRAWS)


def sample_plain_zeta(n, source, prior, k):
    """ζ from the definition, on data sets drawn with NumPy."""
    rng, probs = np.random.default_rng(0), source.parameter
    if isinstance(source, jz.Dirichlet):
        probs = rng.dirichlet(probs, DRAWS)
    earlier, recent = (rng.multinomial(size, probs, DRAWS) for size in (max(n - k, 0), min(n, k)))
    models = [x / x.sum(1, keepdims=True) for x in (earlier + recent + prior, earlier + prior)]
    return abs(((earlier + recent) * np.log(models[0] / models[1])).sum(1) / n)


@pytest.mark.parametrize(("n", "prior"), [(3, 1.0), (200, 0.55), (5000, 1.0), (100, 1e6)])
@pytest.mark.parametrize(
    "source",
    [jz.Dirichlet([0.3] * 50), jz.Categorical([0, 0.5, *[0.02] * 20, *[0.001] * 100])],
    ids=["symmetric", "classes"],
)
def test_the_estimate_agrees_with_the_definition(source, n, prior):
    mean, stderr = estimate(n, source, prior, k=6)
    plain = sample_plain_zeta(n, source, prior, k=6)
    assert stderr < 0.01 * mean
    assert abs(mean - plain.mean()) < 4 * np.hypot(stderr, stats.sem(plain))


@pytest.mark.parametrize(("k", "signed"), [(1, False), (6, True)])
def test_cells_with_an_exact_value_are_still_simulated(k, signed):
    source = jz.Dirichlet([0.3] * 50_000)
    mean, stderr = estimate(10**8, source, 1.0, k, signed)
    assert 1e-3 * mean < stderr < 0.03 * mean
    assert abs(mean - jz.expected_zeta(10**8, source, k=k, signed=signed)) < 4 * stderr


def test_the_error_bar_is_positive_where_no_draw_changes_sign():
    source = jz.Dirichlet([0.1] * 1000)
    mean, stderr = estimate(10**6, source, 1e-3, k=6)
    assert 1 / DRAWS < stderr / mean < 10 / DRAWS
    assert abs(mean - jz.expected_zeta(10**6, source, 1e-3, k=6, signed=True)) < 4 * stderr


def test_the_model_of_a_symmetric_source_does_not_grow_with_the_outcomes():
    model = residual.make_residual_model(10**6, jz.Dirichlet(np.ones(50_000)), 1.0, 10, False)
    assert max(np.size(leaf) for leaf in jax.tree.leaves(model)) <= 2
