import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxzeta as jz
from jaxzeta.sampling import binomial

DRAWS = 200_000


@pytest.mark.parametrize(
    ("n", "p"),
    [
        (1, 0.3),
        (7, 0.5),
        (19, 0.5),
        (20, 0.5),
        (21, 0.49),
        (100, 0.0999),
        (100, 0.1),
        (1000, 0.97),
        (10**4, 0.3),
        (10**8, 0.3),
        (10**8, 1e-6),
        (10**9, 1e-9),
        (2**31 - 1, 0.5),
        (2**31 - 1, 5e-9),
    ],
)
def test_counts_fit_the_binomial(n, p):
    counts = np.asarray(jz.sample_multinomial(jax.random.key(n % 1000), n, [p, 1 - p], DRAWS))
    assert (counts.sum(1, dtype=int) == n).all()
    law, first = stats.binom(n, p), counts[:, 0]
    edges = np.unique(law.ppf([1e-4, 1e-3, *np.linspace(0.02, 0.98, 49), 1 - 1e-3, 1 - 1e-4]))
    edges = edges[law.sf(edges) > 2e-5]
    observed = np.bincount(np.searchsorted(edges, first), minlength=len(edges) + 1)
    assert stats.chisquare(observed, DRAWS * np.diff([0, *law.cdf(edges), 1])).pvalue > 1e-4
    assert first.mean() == pytest.approx(law.mean(), abs=4 * law.std() / DRAWS**0.5)
    assert first.var() == pytest.approx(law.var(), 0.02)
    assert (first % 2).mean() == pytest.approx((1 - (1 - 2 * p) ** n) / 2, abs=2 / DRAWS**0.5)


def test_the_hat_covers_the_mass_and_the_mass_is_right():
    rng = np.random.default_rng(0)
    mean = 10 * (1 + 10 ** rng.uniform(-3, 7, (400, 1)))
    n = np.ceil(np.minimum(2 * mean * (1 + 10 ** rng.uniform(-3, 4, mean.shape)), 2**31))
    with jax.enable_x64():
        step, hat = binomial.propose_btrs_step(
            jnp.linspace(1e-4, 1 - 1e-4, 2000)[None], jnp.asarray(n), jnp.asarray(mean)
        )
        mass = binomial.compute_scaled_mass(step - mean % 1, jnp.asarray(n), jnp.asarray(mean))
    count, law = np.floor(mean) + np.asarray(step), stats.binom(n, mean / n)
    truth, possible = law.pmf(count) * law.std() * (2 * np.pi) ** 0.5, (count >= 0) & (count <= n)
    assert (truth <= np.asarray(hat)).all()
    np.testing.assert_allclose(np.asarray(mass)[possible], truth[possible], 1e-6, 2e-7)
