import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jaxzeta.backends import get_backend
from jaxzeta.sampling import streams


def test_threefry_gives_jax_s_own_bits():
    key = jax.random.key(12345, impl="threefry2x32")
    first, second = streams.hash_threefry(
        *jax.random.key_data(key), jnp.zeros(1000, jnp.uint32), jnp.arange(1000, dtype=jnp.uint32)
    )
    with jax.threefry_partitionable(True):
        np.testing.assert_array_equal(first ^ second, jax.random.bits(key, (1000,), jnp.uint32))


def grid(rows, columns):
    return (
        streams.make_stream(jax.random.key(0))
        ._replace(row=jnp.arange(rows, dtype=jnp.uint32))
        .split_columns(columns)
    )


def test_rows_columns_attempts_and_forks_are_independent():
    stream = grid(20_000, 2)
    series = np.concatenate(
        [*stream.sample_uniforms(0), *stream.sample_uniforms(1), *stream.fork(0).sample_uniforms()]
    )
    assert stats.kstest(series.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 4 / 20_000**0.5


def test_each_entry_gets_its_first_accepted_attempt():
    def attempt(number, stream, chance):
        value, test = stream.sample_uniforms(number)
        return jnp.where(test < chance, value, jnp.nan)

    stream, chance = grid(45, 3), jnp.array([[0.3], [0.9], [1.0]])
    attempts = np.array([attempt(number, stream, chance) for number in range(60)])
    first = np.take_along_axis(attempts, np.isfinite(attempts).argmax(0)[None], 0)[0]
    np.testing.assert_allclose(
        get_backend().sample_with_rejection(attempt, stream, chance), first, 2e-7
    )
