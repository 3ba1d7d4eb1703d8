import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import reference

import jaxzeta as jz


def assert_within_contract(values, counts, recent, priors, relative=1e-5):
    for value, *row in zip(np.asarray(values, float), counts, recent, priors, strict=True):
        truth = float(reference.signed_zeta(*row))
        assert abs(value - truth) <= reference.tolerance(truth, *row, relative), row


@pytest.mark.parametrize(
    ("counts", "window", "prior", "expected"),
    [
        ([7, 2, 1], [0], 1, 0.013429267),
        ([7, 2, 1], [2], 1, -0.01072799),
        ([7, 2, 1], [2], 0.25, 0.063305322),
        ([7, 2, 1], [0, 2, 1], 1, -0.01848455),
        ([7, 2, 1, 0], [2], [1, 1, 1, 0], -0.01072799),
        ([1, 0, 0], [0], 1, 0.40546511),
        ([7e8, 2e8, 1e8], [2], 1, -2.5e-18),
        ([10**9, 0, 0, 0], [0], 1, 3e-18),
        ([10**9, 0], [0], [1e4, 1e-4], 1e-22),
    ],
)
def test_worked_examples(counts, window, prior, expected):
    assert jz.window_zeta(counts, window, prior, signed=True) == pytest.approx(expected, 3e-5, 0)


def test_a_dominant_prior_does_not_swallow_the_others():
    truth = reference.window_zeta([10, 0], [0], [1e4, 1e-4])
    assert jz.zeta([10, 0], 0, [1e4, 1e-4]) == pytest.approx(truth, 1e-5, 0)


@pytest.mark.parametrize(
    ("outcomes", "k", "x64"),
    [
        (2, 1, False),
        (25, 1, False),
        (4, 10, False),
        (4, 60, False),
        (30, 10, False),
        (30, 200, False),
        (5, 1, True),
        (30, 40, True),
    ],
)
def test_the_whole_range_is_within_the_contract(outcomes, k, x64):
    counts, windows, priors = reference.random_rows(k, outcomes, k, 200)
    recent = np.array([reference.histogram(*row) for row in zip(windows, counts, strict=True)])
    with jax.enable_x64(x64):
        by_window = jz.window_zeta(counts, windows, priors, signed=True)
        by_snapshot = jz.zeta_between(
            jnp.asarray(counts), jnp.asarray(counts - recent), priors, signed=True
        )
    assert by_window.dtype == (np.float64 if x64 else np.float32)
    for values in (by_window, by_snapshot):
        assert_within_contract(values, counts, recent, priors, 1e-13 if x64 else 1e-5)


@pytest.mark.parametrize(("outcomes", "signed"), [(6, False), (6, True), (13, False)])
def test_unordered_zeta_is_the_mean_over_the_last_outcome(outcomes, signed):
    counts, _, priors = reference.random_rows(1, outcomes, 1, 100)
    for value, row, prior in zip(
        jz.unordered_zeta(counts, priors, signed=signed), counts, priors, strict=True
    ):
        each = np.array([reference.window_zeta(row, [c], prior) for c in np.flatnonzero(row)])
        share = row[row > 0] / row.sum()
        bound = reference.tolerance(share @ abs(each), row, np.eye(outcomes)[0], prior)
        assert abs(float(value) - share @ (each if signed else abs(each))) <= bound


def test_the_jeffreys_prior_is_accurate_for_a_rare_outcome():
    counts = np.array([[10**9, rare] for rare in (2, 30, 1000, 10**5)])
    values = jz.zeta(counts, 1, 0.5, signed=True)
    assert_within_contract(values, counts, [[0, 1]] * 4, [0.5] * 4)


def test_where_rare_outcomes_cancel_the_error_follows_their_terms():
    counts, window = np.array([10**9, 1000, 3000]), [1, 2, 2, 2]
    terms = sum(r * (r + 1) / (n + 1) for r, n in ((1, 1000), (3, 3000))) / counts.sum()
    error = float(jz.window_zeta(counts, window, signed=True)) - reference.window_zeta(
        counts, window, 1
    )
    assert abs(error) <= 1e-6 * terms


@pytest.mark.parametrize("outcomes", [4096, 4099])
def test_long_rows_of_equal_counts_do_not_drift(outcomes):
    counts, window = np.full(outcomes, 2**31 // outcomes - 3), np.arange(40)
    recent = reference.histogram(window, counts)
    values = [
        jz.window_zeta(counts, window, 100, signed=True),
        jz.zeta_between(counts, counts - recent, 100, signed=True),
    ]
    assert_within_contract(values, [counts] * 2, [recent] * 2, [100] * 2)


def test_a_constant_prior_is_not_folded_into_the_window():
    value = jax.jit(lambda counts: jz.zeta(counts, 1, 1e-5, signed=True))(np.array([5, 1]))
    assert_within_contract([value], [[5, 1]], [[0, 1]], [1e-5])


def test_a_call_that_is_not_compiled_is_within_the_contract():
    counts, windows, priors = reference.random_rows(2, 5, 1, 50)
    with jax.disable_jit():
        values = jz.zeta(counts, windows[:, 0], priors, signed=True)
    assert_within_contract(values, counts, np.eye(5, dtype=int)[windows[:, 0]], priors)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "counts",
    [
        np.int32([2e9, 2e9]),
        np.int32([2e9] * 5),
        np.uint8([200, 200]),
        np.int16([30000, 30000]),
        np.uint32([4e9, 1e9]),
        np.float32([3e9, 1e9]),
        np.float16([2048, 2048, 1]),
    ],
    ids=str,
)
def test_totals_never_wrap(counts, on_device):
    value = jz.zeta(jnp.asarray(counts) if on_device else counts, 1, signed=True)
    assert_within_contract([value], [counts], [np.eye(len(counts))[1]], [1])


def test_host_int64_does_not_wrap():
    counts, earlier = np.array([2**32 + 5, 10**9]), np.array([2**32 + 4, 10**9])
    values = [jz.zeta(counts, 0, signed=True), jz.zeta_between(counts, earlier, signed=True)]
    assert_within_contract(values, [counts] * 2, [[1, 0]] * 2, [1, 1])


def test_snapshots_may_be_fractional_and_far_apart():
    counts = np.array([[1e4 + 0.3, 20.5, 0.25], [7e8, 2e8, 1e8]])
    earlier = np.array([[1e4 - 0.7, 20.5, 0.0], [35e7 + 2e4, 1e8, 5e7]])
    assert_within_contract(
        jz.zeta_between(counts, earlier, signed=True), counts, counts - earlier, [1, 1]
    )


@pytest.mark.parametrize("k", [1, 3, 6, 30])
def test_prior_gradients_match_the_derivative(k):
    counts, prior = np.array([70, 20, 10**4, 0, 0]), np.array([1, 0.5, 2, 3, 0])
    window = np.resize([0, 2, 1], k)
    recent = reference.histogram(window, counts)
    truth = [
        float(
            mpmath.diff(
                lambda x, j=j: reference.signed_zeta(
                    counts, recent, prior + x * np.eye(5, dtype=object)[j]
                ),
                0,
            )
        )
        for j in range(5)
    ]
    for function, second in ((jz.window_zeta, window), (jz.zeta_between, counts - recent)):
        gradient = jax.grad(lambda prior, f=function, x=second: f(counts, x, prior, signed=True))(
            prior
        )
        np.testing.assert_allclose(gradient, truth, 1e-4, 1e-6 * k / 1e8)


def test_the_gradient_of_a_scalar_prior_is_right_at_large_n():
    counts = np.array([7 * 10**8, 2 * 10**8, 10**8])

    def unordered(a):
        return sum(
            int(counts[c]) * abs(reference.signed_zeta(counts, np.eye(3)[c], a)) for c in range(3)
        )

    truth = float(mpmath.diff(unordered, 1)) / 1e9
    assert jax.grad(lambda a: jz.unordered_zeta(counts, a))(1.0) == pytest.approx(truth, 1e-4, 0)


def test_discounted_counts_have_gradients():
    earlier, recent = np.array([6.5, 1.25, 3.0]), np.array([1.0, 0.0, 0.5])
    truth = mpmath.diff(lambda g: reference.signed_zeta(g * earlier + recent, recent, 1), 0.9)
    gradient = jax.grad(
        lambda g: jz.zeta_between(
            g * jnp.float32(earlier) + jnp.float32(recent), g * jnp.float32(earlier), signed=True
        )
    )(0.9)
    assert gradient == pytest.approx(float(truth), 1e-4)


def test_infinite_rows_do_not_spoil_the_gradient_of_the_others():
    def total(prior, counts):
        zeta = jz.zeta(counts, np.zeros(len(counts), int), prior)
        return jnp.where(jnp.isfinite(zeta), zeta, 0).sum()

    prior, rows = np.array([0.0, 1.0]), np.array([[5, 2], [0, 0], [1, 3]])
    np.testing.assert_allclose(jax.grad(total)(prior, rows), jax.grad(total)(prior, rows[:1]), 1e-6)
