import numpy as np
import pytest
import reference
from scipy import sparse

import jaxzeta as jz

RNG = np.random.default_rng(0)
PROBS = RNG.dirichlet(np.full(40, 0.02), 12)
WINDOWS = np.array([RNG.choice(40, 3, p=p) for p in PROBS])
EARLIER = RNG.multinomial(50, PROBS).astype(float)
COUNTS = EARLIER + [np.bincount(window, minlength=40) for window in WINDOWS]
PRIOR = RNG.uniform(0.1, 2, 40)
COUNTS[0] = EARLIER[0] = 0
COUNTS[1, 0], WINDOWS[2, 2], WINDOWS[3, 2] = -1, 40, COUNTS[3].argmin()
EARLIER[4, COUNTS[4].argmin()] = 1

ESTIMATORS = {
    "zeta": lambda convert: jz.zeta(convert(COUNTS), WINDOWS[:, 2], PRIOR),
    "window": lambda convert: jz.window_zeta(convert(COUNTS), WINDOWS, 0.5, signed=True),
    "between": lambda convert: jz.zeta_between(convert(COUNTS), convert(EARLIER), PRIOR),
    "unordered": lambda convert: jz.unordered_zeta(convert(COUNTS), PRIOR),
    "cv": lambda convert: jz.cv_zeta(convert(COUNTS), WINDOWS, PRIOR, margin=np.arange(12.0)),
}


@pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)
def test_sparse_counts_give_the_dense_result(estimator):
    expected = np.asarray(estimator(np.asarray))
    assert expected[0] == np.inf
    assert np.isnan(expected[1])
    assert np.isfinite(expected[5:]).all()
    for convert in (sparse.csr_array, sparse.coo_matrix):
        np.testing.assert_allclose(estimator(convert), expected, 1e-4)


@pytest.mark.parametrize("prior", [0.3, np.full(5, 2.0)], ids=["scalar", "vector"])
def test_an_equal_prior_works_for_every_row_length_up_to_a_full_row(prior):
    counts = np.tri(5, dtype=int) * [3, 1, 40, 7, 2]
    expected = [
        sum(
            x * reference.window_zeta(row, [j], np.broadcast_to(prior, 5))
            for j, x in enumerate(row)
            if x
        )
        / row.sum()
        for row in counts
    ]
    actual = jz.unordered_zeta(sparse.csr_array(counts), prior, signed=True)
    np.testing.assert_allclose(actual, expected, 1e-5)


def test_a_matrix_too_large_to_densify_works_and_is_not_modified():
    counts = sparse.csr_array(([1, 2, 4], [7, 7, 3], [0, 3] + [3] * 10**4), (10**4 + 1, 10**7))
    actual = np.asarray(jz.zeta(counts, 7, 1e-7))
    assert actual[0] == pytest.approx(
        abs(reference.window_zeta([3, 4, 0], [0], [1e-7, 1e-7, 1 - 2e-7])), 1e-5
    )
    assert np.isposinf(actual[1:]).all()
    assert counts.data.tolist() == [1, 2, 4]


def test_a_sparse_fit_is_the_dense_fit():
    counts = RNG.multinomial(30, RNG.dirichlet([0.2, 1.0, 3.0, 0.05], 500))
    fit = jz.fit_prior(sparse.csr_array(counts))
    assert fit.converged
    assert fit.prior.dtype == np.float32
    np.testing.assert_allclose(fit.prior, jz.fit_prior(counts).prior, 1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jz.zeta(x, [0, 1]), "last must have one entry for each of 12 rows"),
        (lambda x: jz.unordered_zeta(x, np.ones((12, 40))), "prior must be a scalar or a vector"),
        (lambda x: jz.zeta_between(x, x[:3]), "earlier must have the shape of counts"),
    ],
)
def test_bad_arguments_raise_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call(sparse.csr_array(COUNTS))
