import jax
import numpy as np
import pytest
from scipy import optimize, special

import jaxzeta as jz

PRIOR = np.array([0.2, 1.0, 3.0, 0.05])


def draw(n, rows, prior=PRIOR):
    rng = np.random.default_rng(0)
    return rng.multinomial(n, rng.dirichlet(prior, rows))


def maximum_likelihood(counts, start):
    def score(log_prior):
        prior, psi = np.exp(log_prior), special.digamma
        whole = psi(prior.sum()) - psi(prior.sum() + counts.sum(1))
        return (psi(counts + prior) - psi(prior)).mean(0) + whole.mean()

    return np.exp(optimize.root(score, np.log(start), tol=1e-12).x)


@pytest.mark.parametrize("rows", [500, 5000])
@pytest.mark.parametrize("n", [20, 10**4, 10**7, 2**31 - 1])
def test_the_fit_is_the_maximum_and_near_the_truth(n, rows):
    counts = draw(n, rows)
    fit = jz.fit_prior(counts)
    assert fit.converged
    np.testing.assert_allclose(fit.prior, maximum_likelihood(counts, PRIOR), 2e-4)
    np.testing.assert_allclose(fit.prior, PRIOR, 8 / rows**0.5)


@pytest.mark.parametrize("level", [0.01, 300])
def test_very_sparse_and_very_dense_priors_are_found(level):
    counts = draw(10**5, 5000, np.full(4, level))
    fit = jz.fit_prior(counts)
    assert fit.converged
    np.testing.assert_allclose(fit.prior, maximum_likelihood(counts, np.full(4, level)), 2e-3)


def test_a_symmetric_fit_is_one_scalar():
    fit = jz.fit_prior(draw(50, 5000, np.full(4, 0.3)).reshape(50, 100, 4), symmetric=True)
    assert fit.converged
    assert fit.prior.shape == ()
    assert fit.prior == pytest.approx(0.3, 0.05)


def test_empty_rows_change_nothing_and_an_empty_column_gets_nearly_zero():
    counts = draw(20, 500)
    fit = jz.fit_prior(np.pad(counts, ((0, 100), (0, 1))))
    assert fit.converged
    np.testing.assert_allclose(fit.prior[:4], jz.fit_prior(counts).prior, 1e-4)
    assert 0 < fit.prior[4] < 1e-5


@pytest.mark.parametrize("row", [[5, 5], [5 * 10**6, 2 * 10**6], [0, 0], [1, 0]])
def test_rows_that_do_not_vary_have_no_maximum(row):
    fit = jz.fit_prior([row] * 50)
    assert not fit.converged
    assert np.isfinite(fit.prior).all()


def test_a_bad_count_gives_nan():
    fit = jz.fit_prior([[5, 5]] * 49 + [[-1, 2]])
    assert np.isnan(fit.prior).all()
    assert not fit.converged


def test_it_works_under_jit_and_vmap():
    counts = draw(20, 1000).reshape(2, 500, 4)
    fits = jax.jit(jax.vmap(jz.fit_prior))(counts)
    assert fits.prior.dtype == np.float32
    np.testing.assert_allclose(fits.prior[1], jz.fit_prior(counts[1]).prior, 1e-5)


@pytest.mark.parametrize("symmetric", [False, True])
def test_deterministic_rows_have_no_maximum_and_get_the_default_prior(symmetric):
    fit = jz.fit_prior(30 * np.eye(4, dtype=int)[np.arange(500) % 4], symmetric=symmetric)
    assert not fit.converged
    np.testing.assert_array_equal(fit.prior, 0.25)
