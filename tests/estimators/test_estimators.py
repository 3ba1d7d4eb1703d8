import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxzeta as jz

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(40, 1000, (8, 6)).astype(np.int32)
WINDOWS = RNG.integers(0, 6, (8, 30)).astype(np.int32)
PRIOR = RNG.uniform(0.1, 2, 6).astype(np.float32)

ESTIMATORS = {
    "zeta": lambda counts, window, prior: jz.zeta(counts, window[..., 0], prior),
    "short window": lambda counts, window, prior: jz.window_zeta(counts, window[..., :3], prior),
    "window above K": lambda counts, window, prior: jz.window_zeta(counts, window[..., :7], prior),
    "long window": jz.window_zeta,
    "between": lambda counts, window, prior: jz.zeta_between(
        counts, counts - window[..., :6], prior
    ),
    "unordered": lambda counts, window, prior: jz.unordered_zeta(counts, prior),
    "cv": lambda counts, window, prior: jz.cv_zeta(counts, window[..., :3], prior),
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, 2e-4)


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True, with_device=True, without_device=True)
    def test_each_way_of_calling_gives_the_definition(self):
        truth = [
            abs(reference.window_zeta(*row, PRIOR))
            for row in zip(COUNTS, WINDOWS[:, :3], strict=True)
        ]
        assert_same(self.variant(jz.window_zeta)(COUNTS, WINDOWS[:, :3], PRIOR), truth)


@each_estimator
def test_vmap_and_scan_give_the_batched_result(estimator):
    expected = estimator(COUNTS, WINDOWS, PRIOR)
    assert_same(jax.vmap(estimator, (0, 0, None))(COUNTS, WINDOWS, PRIOR), expected)
    assert_same(jax.lax.map(lambda row: estimator(*row, PRIOR), (COUNTS, WINDOWS)), expected)


@each_estimator
@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_sharded_rows_give_the_unsharded_result(estimator, kind):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), axis_types=(kind,))
    sharded = jax.device_put((COUNTS, WINDOWS), NamedSharding(mesh, PartitionSpec("rows")))
    expected = estimator(COUNTS, WINDOWS, PRIOR)
    assert_same(estimator(*sharded, PRIOR), expected)
    with jax.set_mesh(mesh):
        assert_same(estimator(*sharded, PRIOR), expected)


@each_estimator
def test_leading_shapes_broadcast_and_may_be_empty(estimator):
    priors = np.stack([PRIOR, 2 * PRIOR])[:, None]
    assert_same(estimator(COUNTS, WINDOWS, priors)[0], estimator(COUNTS, WINDOWS, PRIOR))
    one_row = estimator(COUNTS[0], WINDOWS, np.full((8, 1), 2.0))
    assert_same(one_row, estimator(np.tile(COUNTS[0], (8, 1)), WINDOWS, 2))
    assert estimator(COUNTS[:0], WINDOWS[:0], PRIOR).shape == (0,)


@each_estimator
def test_a_bad_value_spoils_only_its_row(estimator):
    counts, priors = COUNTS.astype(np.float32), np.tile(PRIOR, (8, 1))
    counts[[0, 1, 2], [1, 5, 3]] = -1, np.nan, np.inf
    priors[[3, 4, 5], [4, 0, 2]] = -1e-3, np.nan, np.inf
    values = estimator(counts, WINDOWS, priors)
    assert np.isnan(values[:6]).all()
    assert_same(values[6:], estimator(COUNTS, WINDOWS, PRIOR)[6:])


@each_estimator
def test_padding_changes_neither_value_nor_gradient(estimator):
    counts, prior = COUNTS * np.int32([1, 1, 1, 1, 1, 0]), PRIOR * np.float32([1, 1, 1, 1, 1, 0])
    windows = WINDOWS % 5 * np.resize(np.int32([1, 1, 1, 1, 1, 0]), 30)
    with jax.debug_nans():
        value, gradient = jax.value_and_grad(lambda a: estimator(counts, windows, a).sum())(prior)
    if estimator is ESTIMATORS["between"]:
        windows = windows[:, :5]
    plain = jax.value_and_grad(lambda a: estimator(counts[:, :5], windows, a).sum())(prior[:5])
    assert_same(value, plain[0])
    np.testing.assert_allclose(gradient[:5], plain[1], 1e-3, 1e-9)
    assert np.isfinite(gradient[5])


@each_estimator
def test_new_values_trace_nothing(estimator):
    estimator(COUNTS, WINDOWS, 1.0)
    with jax.no_tracing():
        assert np.isfinite(estimator(COUNTS + 1, WINDOWS[::-1], 0.5)).all()


@pytest.mark.parametrize("k", [1, 2, 5, 30])
def test_windows_that_do_not_fit_the_counts_give_nan(k):
    counts = np.tile([50, 50, 0], (5, 1))
    windows = np.zeros((5, k), np.int64)
    windows[:4, 0] = -1, 3, 2**32, 2
    assert np.isnan(jz.window_zeta(counts, windows)).tolist() == [True] * 4 + [False]
    assert np.isnan(jz.window_zeta([100, 1, 0], [1] * (k + 1)))


@pytest.mark.parametrize("k", [3, 5, 30])
def test_a_short_row_reads_only_the_end_of_its_window(k):
    window = [*np.resize([-7, 99, 0], k - 2), 0, 2]
    assert jz.window_zeta([1, 0, 1, 0], window) == pytest.approx(
        abs(reference.window_zeta([1, 0, 1, 0], [0, 2], 1)), 1e-5
    )


def test_nothing_known_or_nothing_expected_gives_infinity():
    counts, prior = np.array([[0, 0], [3, 1], [0, 1]]), np.array([[1, 1], [1, 0], [0, 0]])
    for values in (
        jz.zeta(counts, [7, 1, 1], prior, signed=True),
        jz.unordered_zeta(counts, prior, signed=True),
        jz.zeta_between(counts, counts * [1, 0], prior),
    ):
        assert np.isposinf(values).all()


def test_only_snapshots_may_be_fractional_and_they_must_not_shrink():
    assert np.isnan(
        [
            jz.zeta([1.5, 2], 0),
            jz.unordered_zeta([1.5, 2]),
            jz.zeta_between(jnp.array([3, 2]), [4, 0]),
            jz.zeta_between([3, 2], [-1, 0]),
        ]
    ).all()
    assert jz.zeta_between([3, 2], [3, 2]) == 0


def test_a_row_does_not_depend_on_its_neighbours():
    many = jz.zeta(np.tile(COUNTS[0], (2**15 + 1, 1)), np.zeros(2**15 + 1, int))
    np.testing.assert_allclose(many, jz.zeta(COUNTS[0], 0), 2e-6)


@settings(max_examples=40)
@given(
    st.lists(st.integers(3, 10**8), min_size=5, max_size=5),
    st.permutations(range(5)),
    st.lists(st.integers(0, 4), min_size=3, max_size=3),
)
def test_renaming_outcomes_and_reordering_the_window_change_nothing(counts, order, window):
    renamed = np.argsort(order)[window][::-1]
    first, second = jz.window_zeta(counts, window), jz.window_zeta(np.array(counts)[order], renamed)
    assert abs(first - second) <= 2 * reference.tolerance(
        float(first), counts, np.bincount(window, minlength=5), 1
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jz.zeta(5, 0), ValueError, "counts must have a last axis"),
        (lambda: jz.zeta([[1, 2], [3]], 0), ValueError, "rows of one length"),
        (lambda: jz.zeta(np.zeros((3, 0)), 0), ValueError, "counts must not be empty"),
        (lambda: jz.zeta(["1", "2"], 0), TypeError, "counts must hold real numbers"),
        (lambda: jz.zeta([True, False], 0), TypeError, "not bool"),
        (lambda: jz.zeta([1, 2], 2), ValueError, "last must be a whole number from 0 to 1"),
        (lambda: jz.zeta([1, 2], [0.0]), TypeError, "last must hold integers"),
        (lambda: jz.zeta([1, 2], 0, -1), ValueError, "prior must be from 0"),
        (lambda: jz.zeta([1, 2], 0, float("nan")), ValueError, "prior must be from 0"),
        (lambda: jz.zeta([1, 2], 0, [1, 1, 1]), ValueError, "each of the 2 outcomes"),
        (lambda: jz.zeta(COUNTS, [0, 1]), ValueError, "do not broadcast"),
        (lambda: jz.window_zeta([1, 2], 0), ValueError, "window must have a last axis"),
        (lambda: jz.zeta_between([1, 2], [1]), ValueError, "as many outcomes"),
        (lambda: jz.cv_zeta([1, 2], [1], margin=np.inf), ValueError, "margin must be finite"),
    ],
)
def test_bad_arguments_raise_by_name(call, error, message):
    with pytest.raises(error, match=message):
        call()
