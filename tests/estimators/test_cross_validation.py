import jax
import numpy as np
import pytest
import reference

import jaxzeta as jz


def test_worked_example():
    values = jz.cv_zeta([7, 2, 1], [0, 2, 1], margin=np.array([0, 2]))
    np.testing.assert_allclose(values, [-0.32270936, -0.32270936 + 2 * 0.70312645], 1e-5)


@pytest.mark.parametrize(("outcomes", "k"), [(2, 1), (12, 10), (12, 60)])
def test_the_whole_range_is_within_the_contract(outcomes, k):
    rows = reference.random_rows(3, outcomes, k, 150)
    for value, counts, window, prior in zip(
        np.asarray(jz.cv_zeta(*rows), float), *rows, strict=True
    ):
        n, mass, weight = counts.sum(), prior.sum(dtype=float), counts + prior.astype(float) - 1
        if n <= k:
            assert value == np.inf
            continue
        truth, seen = reference.cv_zeta(counts, window, prior), counts > 0
        loss = (k * counts / n + reference.histogram(window, counts))[seen] @ np.log(
            weight.max() / weight[seen]
        )
        assert abs(value - truth) <= 1e-5 * abs(truth) + 1e-6 * (
            loss + k * (outcomes + k + mass) / (n + mass)
        ) / (n - k)


@pytest.mark.parametrize("counts", [[7, 2, 1, 0], [700, 200, 100, 0], [50, 0, 0, 0]])
def test_the_gradient_matches_finite_differences(counts):
    step = reference.mpmath.mpf(1e-6)
    truth = (
        reference.cv_zeta(counts, [0, 0], 1 + step, 0.5)
        - reference.cv_zeta(counts, [0, 0], 1 - step, 0.5)
    ) / 2e-6
    assert jax.grad(lambda a: jz.cv_zeta(counts, [0, 0], a, margin=0.5))(1.0) == pytest.approx(
        truth, 1e-3
    )


def test_a_lone_sample_without_a_prior_gives_infinity():
    assert jz.cv_zeta([5, 1], [0], [1, 0]) == np.inf
