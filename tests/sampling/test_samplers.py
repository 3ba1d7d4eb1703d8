import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import Mesh, PartitionSpec
from scipy import stats

import jaxzeta as jz
from jaxzeta.backends import get_backend

KEY = jax.random.key(0)
DRAWS = 100_000


@pytest.mark.parametrize(
    "concentration",
    [[1, 1, 1], [0.1, 0.5, 0.2], [2, 30, 0.7], [1e6, 3e6, 2e6], [1] * 8, [0.3, 5] * 4],
)
def test_dirichlet_marginals_fit_the_beta(concentration):
    draws = np.asarray(jz.sample_dirichlet(KEY, concentration, DRAWS), float)
    np.testing.assert_allclose(draws.sum(1), 1, 1e-6)
    for own, values in zip(concentration, draws.T, strict=True):
        assert stats.kstest(values, stats.beta(own, sum(concentration) - own).cdf).pvalue > 1e-4


@pytest.mark.parametrize("level", [1e-4, 1e-36])
def test_a_tiny_concentration_gives_each_corner_equally(level):
    draws = np.asarray(jz.sample_dirichlet(KEY, [level] * 3, DRAWS))
    assert np.isfinite(draws).all()
    assert (draws.max(1) > 0.99).mean() > 0.995
    assert stats.chisquare(np.bincount(draws.argmax(1))).pvalue > 1e-4


def test_a_concentration_of_zero_gives_exactly_zero():
    draws = jz.sample_dirichlet(KEY, [1, 0, 2], DRAWS)
    assert not draws[:, 1].any()
    assert draws[:, 0].mean() == pytest.approx(1 / 3, abs=0.003)


def test_the_multinomial_fits_its_enumeration():
    probs = [0.1, 0.25, 0.05, 0.4, 0.2]
    counts = np.asarray(jz.sample_multinomial(KEY, 3, probs, DRAWS))
    support = [x for x in itertools.product(range(4), repeat=5) if sum(x) == 3]
    observed = [(counts == x).all(1).sum() for x in support]
    assert stats.chisquare(observed, DRAWS * stats.multinomial(3, probs).pmf(support)).pvalue > 1e-4


@pytest.mark.parametrize(("outcomes", "rows"), [(7, 50_000), (37, 2_000), (1000, 300)])
def test_counts_scatter_as_pearson_says(outcomes, rows):
    probs = np.random.default_rng(0).dirichlet(np.full(outcomes, 5))
    counts = np.asarray(jz.sample_multinomial(KEY, 10**7, probs, rows))
    pearson = ((counts - 1e7 * probs) ** 2 / (1e7 * probs)).sum(1)
    assert stats.kstest(pearson, stats.chi2(outcomes - 1).cdf).pvalue > 1e-4


@pytest.mark.parametrize("rare", [0, 1])
def test_a_rare_outcome_keeps_its_mean_in_either_place(rare):
    counts = jz.sample_multinomial(KEY, 10**9, np.roll([1e-8, 1 - 1e-8], rare), 200_000)
    assert np.mean(np.asarray(counts[:, rare])) == pytest.approx(10, abs=0.03)


@settings(max_examples=60)
@given(
    st.integers(0, 2**31 - 1),
    st.lists(st.sampled_from([0, 1e-12, 1e-7, 0.01, 1, 3]), min_size=5, max_size=5).filter(any),
)
def test_rows_sum_to_n_and_skip_impossible_outcomes(n, weights):
    counts = np.asarray(jz.sample_multinomial(KEY, n, np.divide(weights, sum(weights)), 50))
    assert counts.min() >= 0
    assert (counts.sum(1, dtype=int) == n).all()
    assert not counts[:, np.equal(weights, 0)].any()


def test_bad_rows_are_marked_and_harm_no_others():
    good = np.tile([0.2, 0.3, 0.5], (6, 1))
    bad = good.copy()
    bad[:3, 0] = np.nan, -0.2, np.inf
    draws = jz.sample_dirichlet(KEY, bad)
    assert np.isnan(draws[:3]).all()
    np.testing.assert_array_equal(draws[3:], jz.sample_dirichlet(KEY, good)[3:])
    counts = jz.sample_multinomial(KEY, np.array([100, 100, 100, -1, 100, 100]), bad)
    assert (counts[:4] == -1).all()
    np.testing.assert_array_equal(counts[4:], jz.sample_multinomial(KEY, np.full(6, 100), good)[4:])


def test_shapes_broadcast_and_may_be_empty():
    counts = jz.sample_multinomial(KEY, [[0], [1], [9]], [[1, 0], [0, 1]], (4, 3, 2))
    np.testing.assert_array_equal(counts[3], np.multiply.outer([0, 1, 9], np.eye(2)))
    assert jz.sample_multinomial(KEY, 5, [1]).tolist() == [5]
    assert jz.sample_dirichlet(KEY, np.ones((0, 3))).shape == (0, 3)


def test_the_size_of_a_batch_does_not_change_the_draws(monkeypatch):
    probs, n = np.random.default_rng(0).dirichlet(np.ones(9), 101), np.arange(101) * 50
    whole = jz.sample_multinomial(KEY, n, probs)
    monkeypatch.setattr(get_backend(), "choose_batch_size", lambda *_: 26)
    monkeypatch.setattr(get_backend(), "choose_tree_width", lambda *_: 1)
    in_parts = jz.sample_multinomial(KEY, n[None], probs)  # A new shape, so it is traced again.
    np.testing.assert_array_equal(in_parts[0], whole)


SAMPLERS = {
    "dirichlet": lambda key: jz.sample_dirichlet(key, [0.5, 2, 1], 40),
    "multinomial": lambda key: jz.sample_multinomial(key, 100, [0.05, 0.45, 0.5], 40),
    "sample_zeta": lambda key: jz.sample_zeta(key, 100, jz.Dirichlet([1, 2, 3]), draws=40),
    "estimate_zeta": lambda key: (
        jz.estimate_zeta(key, 100, jz.Categorical([0.2, 0.8]), draws=40, k=2).mean
    ),
}


@pytest.mark.parametrize("sample", SAMPLERS.values(), ids=SAMPLERS)
def test_vmap_and_shard_map_equal_the_separate_calls(sample):
    keys = jax.random.split(KEY, 4)
    separate = np.array([sample(key) for key in keys])
    assert not np.array_equal(separate[0], separate[1])
    np.testing.assert_allclose(jax.vmap(sample)(keys), separate, 1e-4)
    spec, mesh = PartitionSpec("keys"), Mesh(np.array(jax.devices()[:4]), ("keys",))
    sharded = jax.shard_map(
        lambda keys: jax.lax.map(sample, keys), mesh=mesh, in_specs=spec, out_specs=spec
    )
    np.testing.assert_allclose(jax.jit(sharded)(keys), separate, 1e-4)


@pytest.mark.parametrize(
    "key", [jax.random.PRNGKey(3), jax.random.key(3, impl="rbg")], ids=["raw", "rbg"]
)
def test_any_kind_of_key_works(key):
    assert (
        stats.kstest(
            np.asarray(jz.sample_dirichlet(key, [2, 3], 5000))[:, 0], stats.beta(2, 3).cdf
        ).pvalue
        > 1e-4
    )


def test_x64_draws_fit_too():
    with jax.enable_x64(), jax.debug_nans():
        draws = jz.sample_dirichlet(KEY, [0.5, 3], 20_000)
        counts = np.asarray(jz.sample_multinomial(KEY, 99, draws))
    assert draws.dtype == np.float64
    assert stats.kstest(np.asarray(draws)[:, 0], stats.beta(0.5, 3).cdf).pvalue > 1e-4
    law = stats.betabinom(99, 0.5, 3)
    assert counts[:, 0].mean() == pytest.approx(law.mean(), abs=4 * law.std() / 20_000**0.5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jz.sample_dirichlet(0, [1, 1]), TypeError, "key must be a PRNG key"),
        (lambda: jz.sample_dirichlet(jax.random.split(KEY), [1, 1]), ValueError, "single key"),
        (lambda: jz.sample_dirichlet(KEY, 1.0), ValueError, "one entry for each outcome"),
        (lambda: jz.sample_dirichlet(KEY, [0, 0]), ValueError, "not all 0"),
        (lambda: jz.sample_dirichlet(KEY, jnp.ones((3, 2)), 2), ValueError, "do not broadcast"),
        (lambda: jz.sample_dirichlet(KEY, jnp.ones((3, 2)), 1), ValueError, "smaller than"),
        (lambda: jz.sample_dirichlet(KEY, np.ones(10**5), 10**9), ValueError, "fewer rows"),
        (lambda: jz.sample_multinomial(KEY, 5, [0.5, 0.6]), ValueError, "sum to 1.1"),
        (lambda: jz.sample_multinomial(KEY, 2**31, [0.5, 0.5]), ValueError, "n must be"),
        (lambda: jz.sample_multinomial(KEY, [2**32 + 5], [0.5, 0.5]), ValueError, "n must be"),
        (lambda: jz.sample_multinomial(KEY, 2.5, [0.5, 0.5]), ValueError, "whole number"),
    ],
)
def test_bad_arguments_raise_by_name(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_the_sum_of_probs_may_be_as_inexact_as_their_dtype(dtype):
    probs = jax.nn.softmax(jax.random.normal(KEY, (2000, 5), dtype)).at[0].multiply(1.1)
    totals = np.asarray(jz.sample_multinomial(KEY, 100, probs)).sum(1)
    assert totals.tolist() == [-5] + [100] * 1999
    assert all(
        jz.Categorical(row).probs.sum() == pytest.approx(1) for row in np.asarray(probs)[1:50]
    )
