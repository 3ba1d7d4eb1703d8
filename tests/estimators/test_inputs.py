"""Arguments as users pass them: reused buffers, mixed dtypes, and invalid neighbours."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

import jaxzeta as jz


def make_aligned_buffer(shape):
    memory = np.zeros(4 * np.prod(shape) + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start - 64].view(np.int32).reshape(shape)


@pytest.mark.parametrize("row_count", [64, 2**17])
def test_a_buffer_may_be_refilled_as_soon_as_the_call_returns(row_count):
    counts, results = make_aligned_buffer((row_count, 3)), []
    for value in range(1, 30):
        counts[:] = value
        results.append(jz.unordered_zeta(counts))
    for value, result in enumerate(results, 1):
        np.testing.assert_allclose(result, reference.window_zeta([value] * 3, [0], 1), 1e-4)


@pytest.mark.parametrize("neighbor", [4.0, 4.5, np.nan])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["bare", "jit"])
def test_host_floats_and_device_integers_are_subtracted_exactly(neighbor, transform):
    counts = np.array([[30_000_001, 20_000_001], [neighbor, 4]])
    earlier = jnp.array([[30_000_000, 20_000_001], [3, 4]])
    actual = transform(lambda earlier: jz.zeta_between(counts, earlier))(earlier)
    assert actual[0] == pytest.approx(2.6667e-16, 1e-4, 0)


def test_device_integers_and_device_floats_are_subtracted_exactly():
    actual = jz.zeta_between(jnp.array([30_000_001, 20_000_000]), jnp.array([3e7, 2e7]))
    assert actual == pytest.approx(2.6667e-16, 1e-4, 0)


ESTIMATORS = {
    "zeta": lambda counts, prior: jz.zeta(counts, 0, prior),
    "window": lambda counts, prior: jz.window_zeta(counts, [0, 1], prior),
    "between": lambda counts, prior: jz.zeta_between(counts, [6, 1, 0], prior),
    "unordered": jz.unordered_zeta,
    "cv": lambda counts, prior: jz.cv_zeta(counts, [0, 1], prior, margin=0.1),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_invalid_row_does_not_reach_the_gradient_of_a_shared_prior(name):
    counts = np.array([[7, 2, 1], [5, -1, 0], [np.nan, 1, 1], [np.inf, 1, 1]])
    gradient = jax.grad(lambda prior: ESTIMATORS[name](counts, prior)[0])(1.0)
    above, below = (float(ESTIMATORS[name](counts, prior)[0]) for prior in (1.01, 0.99))
    assert gradient == pytest.approx((above - below) / 0.02, 2e-3)
    assert name != "zeta" or gradient == pytest.approx(0.00673, 1e-3)


@pytest.mark.parametrize(
    ("last", "message"),
    [([[0], [1]], r"last has shape \(2, 1\), which is ambiguous"), ([0, 1, 2], r"last \(3,\)")],
)
def test_a_wrong_shape_of_last_is_refused_by_name(last, message):
    with pytest.raises(ValueError, match=message):
        jz.zeta([[7, 0, 1], [3, 4, 5]], last)


def test_check_finds_the_nan_of_a_broadcast_last():
    counts, last = [[7, 0, 1], [3, 4, 5]], [[0], [1], [2]]
    assert np.argwhere(np.isnan(jz.zeta(counts, last))).tolist() == [[1, 0]]
    with pytest.raises(jz.BadRowError, match=r"row \(1, 0\)"):
        jz.check(counts, last)


def test_a_large_host_array_is_streamed_with_the_same_result():
    rng = np.random.default_rng(0)
    counts, last = rng.integers(1, 99, (70_001, 64)), rng.integers(64, size=70_001)
    prior = rng.uniform(0.6, 2, 64)
    expected = jz.zeta(jnp.asarray(counts), last, prior, signed=True)
    np.testing.assert_allclose(jz.zeta(counts, last, prior, signed=True), expected, 1e-4, 1e-12)
    traced = jax.jit(lambda: jz.zeta(counts, last, prior=prior, signed=True))()
    np.testing.assert_allclose(traced, expected, 1e-4, 1e-12)
