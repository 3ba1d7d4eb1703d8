"""The backends are interchangeable, and each of their size classes gives the same result."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import jaxzeta as jz
from jaxzeta import backends
from jaxzeta.backends import cpu as cpu_backend
from jaxzeta.backends import selection
from jaxzeta.backends.interface import Window
from jaxzeta.validation import memory

KEY = jax.random.key(0)
SOURCE = jz.Dirichlet([0.3, 1, 2, 5, 0.1])
each_backend = pytest.mark.parametrize("backend_name", ["cpu", "gpu"])

SAMPLERS = {
    "dirichlet": lambda: jz.sample_dirichlet(KEY, SOURCE.concentration, 3000),
    "multinomial": lambda: jz.sample_multinomial(KEY, 200, [0.1, 0.25, 0.02, 0.43, 0.2], 3000),
    "sample_zeta": lambda: jz.sample_zeta(KEY, 200, SOURCE, draws=3000, k=2),
    "estimate_zeta": lambda: jz.estimate_zeta(KEY, 200, SOURCE, draws=30_000)[:2],
}


@pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)
def test_both_backends_give_the_same_samples_for_a_key(sample):
    with backends.use_backend("cpu"):
        expected = np.asarray(sample())
    with backends.use_backend("gpu"):
        actual = np.asarray(sample())
    # Rounding can flip a rare acceptance test.
    assert np.isclose(actual, expected, 1e-4, 0).mean() > 0.999


@each_backend
@pytest.mark.parametrize(
    ("bin_count", "k"),
    [
        (3, 4),
        (9, 3),
        (14, 10),
        (37, 32),
        (20, 40),
        (70, 37),
        (90, 70),
        (300, 7),
        (50, 511),
        (23, 256),
    ],
)
def test_sums_over_a_window_match_a_histogram(backend_name, bin_count, k):
    rng = np.random.default_rng(0)
    table = rng.integers(1, 9, (20, bin_count)).astype(np.float32)
    indices, start = rng.integers(bin_count, size=(20, k)), rng.integers(k + 1, size=20)
    start[:2], indices[1] = (1, 0), bin_count - 1  # Row 1 has the greatest possible multiplicity.
    counts = np.array(
        [np.bincount(x[i:], minlength=bin_count) for x, i in zip(indices, start, strict=True)]
    )
    unused_values = [*range(-2, bin_count + 2), -(2**31), 2**31 - 1]
    indices[np.arange(k) < start[:, None]] = rng.choice(unused_values, start.sum())
    indices[0, 0] = -(2**24) - 1  # Unused, and a NaN when the CPU backend reads it as a float.

    def compute_terms(multiplicity, entry, scale):
        return (multiplicity.astype(float) ** 2 * entry * scale,)

    @backends.jit()
    def compute_sums(window, table, scale):
        backend = backends.get_backend()
        total, entry = backend.sum_counts_and_take(
            table.astype(jnp.int32), window.start % bin_count
        )
        return (
            *backend.sum_bin_terms(compute_terms, window, [table], scale),
            *backend.sum_distinct_terms(compute_terms, window, [table], scale),
            total,
            entry,
        )

    with backends.use_backend(backend_name):
        actual = compute_sums(Window(indices, start), table, np.arange(20.0))
    weighted = (counts**2 * table).sum(1) * np.arange(20)
    expected = weighted, weighted, table.sum(1), table[np.arange(20), start % bin_count]
    np.testing.assert_array_equal(actual, expected)


@each_backend
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("length", [1, 7, 255, 2047, 2048, 2**16 - 1, 2**16])
def test_totals_are_exact_and_any_negative_count_is_found(backend_name, x64, length):
    counts = np.zeros((7, length), np.int32)
    counts[:4] = np.array([1, (2**31 - 1) // length, 2**31 - 1, -1])[:, None]
    counts[4:, -1] = 2**24 + 3, -1, -(2**31)
    totals = np.where(counts.min(1) < 0, np.nan, counts.sum(1, np.int64))
    with backends.use_backend(backend_name), jax.enable_x64(x64):
        actual = np.asarray(jax.jit(lambda x: backends.get_backend().sum_counts(x))(counts))
    is_exact = x64 | (totals < 2**31)
    np.testing.assert_array_equal(actual[is_exact], totals[is_exact].astype(actual.dtype))
    np.testing.assert_allclose(actual, totals, 1e-6)


@each_backend
def test_the_maximum_orders_floats_of_both_signs(backend_name):
    values = np.array([[-3, -1, -2], [-np.inf, -5, -7], [-1, 1e-30, 0], [2, np.inf, -9]], "f")
    with backends.use_backend(backend_name):
        actual = backends.get_backend().compute_maximum(jnp.asarray(values), -1)
    np.testing.assert_array_equal(actual, values.max(1, keepdims=True))


def test_the_cpus_float64_functions_match_scipy():
    levels = np.concatenate([np.logspace(-20, -0.4, 500), 1 - np.logspace(-15.9, -0.4, 500)])
    with jax.enable_x64():
        quantiles = cpu_backend.compute_normal_quantile(jnp.asarray(levels))
        logs = cpu_backend.compute_log(jnp.asarray([levels, 1 / levels]))
    np.testing.assert_allclose(quantiles, special.ndtri(levels), 2e-15)
    np.testing.assert_allclose(logs, np.log([levels, 1 / levels]), 2e-15)


def test_the_backend_follows_the_device_unless_it_is_overridden(monkeypatch):
    monkeypatch.delenv("JAXZETA_BACKEND", raising=False)
    cpu = jax.devices("cpu")[0]
    assert selection.select_backend_name() == jax.default_backend()
    assert selection.select_backend_name([jax.device_put(1, cpu)]) == "cpu"
    with jax.default_device(cpu):
        assert selection.select_backend_name() == "cpu"
        monkeypatch.setenv("JAXZETA_BACKEND", "gpu")
        assert selection.select_backend_name() == "gpu"
    monkeypatch.setenv("JAXZETA_BACKEND", "tpu")
    with pytest.raises(ValueError, match="JAXZETA_BACKEND must be cpu or gpu"):
        jz.zeta([1, 2], 0)


@pytest.mark.parametrize(
    "allocate",
    [lambda: jz.sample_dirichlet(KEY, [1, 1], 10**8), lambda: jz.dense_tracker(10**4, 2)],
    ids=["sample", "tracker"],
)
def test_memory_checks_use_the_memory_of_the_device(allocate, monkeypatch):
    class SmallDevice:
        device_kind = "small GPU"

        def memory_stats(self):
            return {"bytes_limit": 5 * 10**8}

    monkeypatch.setattr(memory, "get_default_device", SmallDevice)
    with pytest.raises(ValueError, match=r"needs 0\.8 GB, and the small GPU has 0\.5 GB"):
        allocate()
