"""Many rows take other routes than a few do, and must give the same values."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxzeta as jz

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(40, 1000, (12, 27)).astype(np.int32)
WINDOWS = RNG.integers(0, 27, (12, 30)).astype(np.int32)
PRIORS = RNG.uniform(0.1, 2, (12, 27)).astype(np.float32)
COUNTS[3], COUNTS[5, 2], WINDOWS[7, 0], WINDOWS[8, 0] = 0, -1, 27, -1

ESTIMATORS = {
    "zeta": lambda counts, window, prior: jz.zeta(counts, window[..., 0], prior),
    "window": jz.window_zeta,
    "between": lambda counts, window, prior: jz.zeta_between(counts, counts // 2, prior),
    "unordered": lambda counts, window, prior: jz.unordered_zeta(counts, prior),
    "cv": lambda counts, window, prior: jz.cv_zeta(counts, window, prior, margin=0.1),
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def picks(*shape):
    return np.random.default_rng(1).integers(12, size=shape)


@each_estimator
def test_a_row_has_one_value_among_few_rows_or_many(estimator):
    expected, which = np.asarray(estimator(COUNTS, WINDOWS, PRIORS)), picks(7, 11_003)
    assert expected[3] == np.inf
    assert np.isnan(expected[5])
    actual = estimator(COUNTS[which], WINDOWS[which], PRIORS[which])
    np.testing.assert_allclose(actual, expected[which], 1e-4)


def test_a_long_window_out_of_range_spoils_only_its_row():
    bad = np.isnan(jz.window_zeta(COUNTS, WINDOWS, PRIORS))
    assert np.flatnonzero(bad).tolist() == [5, 7, 8]


def test_many_rows_work_under_grad_and_vmap():
    which = picks(4099) % 3

    def total(prior, rows):
        return jz.zeta(COUNTS[rows], WINDOWS[rows, 0], prior).sum()

    gradient = jax.grad(total)(PRIORS[which], which)
    np.testing.assert_allclose(gradient, jax.grad(total)(PRIORS[:3], np.arange(3))[which], 1e-4)
    each = jax.vmap(total, (0, None))(PRIORS[:2], which)
    np.testing.assert_allclose(each, [total(prior, which) for prior in PRIORS[:2]], 1e-4)


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_sharded_rows_stay_on_their_devices(kind):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(kind,))
    which, sharding = picks(8192), NamedSharding(mesh, PartitionSpec("rows"))
    actual = jz.window_zeta(*jax.device_put((COUNTS[which], WINDOWS[which]), sharding))
    assert actual.sharding.is_equivalent_to(sharding, 1)
    np.testing.assert_allclose(actual, np.asarray(jz.window_zeta(COUNTS, WINDOWS))[which], 1e-4)


@pytest.mark.parametrize("dtype", ["i2", ">i4", "i8", "f8"])
def test_large_host_arrays_of_any_type_and_order_work(dtype):
    which = picks(40_000)
    actual = jz.window_zeta(np.asfortranarray(COUNTS[which], dtype), WINDOWS[which].astype(int))
    np.testing.assert_allclose(actual, np.asarray(jz.window_zeta(COUNTS, WINDOWS))[which], 1e-4)


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_a_streamed_host_array_gives_every_row_at_any_address(offset):
    row_indices = picks(250_001)
    counts = np.empty(offset + 27 * len(row_indices), np.int32)[offset:].reshape(-1, 27)
    counts[:] = COUNTS[row_indices]
    expected = np.asarray(jz.zeta(COUNTS, WINDOWS[:, 0]))[row_indices]
    np.testing.assert_allclose(jz.zeta(counts, WINDOWS[row_indices, 0]), expected, 1e-4)


def test_a_large_host_array_does_not_wrap():
    counts = np.ones((2**19, 2), np.int64)
    counts[-1] = 2**32 + 5, 0
    assert jz.zeta(counts, 0)[-1] == pytest.approx(1 / (2**32 + 5) ** 2, 1e-4)
