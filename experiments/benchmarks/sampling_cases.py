"""Cases for the samplers and for Monte Carlo. Every peer draws p and then all the counts."""

import functools

import jax
import numpy as np

import jaxzeta as jz
from benchmarks import array_peers, cuda_peers, gpu_peers, jax_peers, numba_peers
from benchmarks.harness import Case, Run, blocking, interfaces, rows_within, same_law, same_values


def _slow_rows(rows, outcomes):
    """`jax.random` is so slow on a CPU that it gets a part of the rows."""
    return rows if jax.default_backend() != "cpu" else rows_within(2**18, rows, outcomes)


def _host_rows(rows, outcomes):
    """More rows than this do not change the time for each in NumPy or Numba."""
    return rows_within(2**22, rows, outcomes)


def dirichlet(rows, outcomes, concentration):
    vector, key, few = (
        np.full(outcomes, float(concentration)),
        jax.random.key(0),
        _slow_rows(rows, outcomes),
    )
    some = _host_rows(rows, outcomes)
    peers = {
        "numpy": Run(
            functools.partial(np.random.default_rng(0).dirichlet, vector, some), some * outcomes
        ),
        "numba": Run(
            functools.partial(numba_peers.dirichlet, numba_peers.generators(), vector, some),
            some * outcomes,
        ),
        "jax": Run(
            blocking(jax_peers.dirichlet, key, jax.device_put(vector), (few,)), few * outcomes
        ),
    }
    ours = interfaces(
        functools.partial(jz.sample_dirichlet, shape=rows), (key, vector), rows * outcomes
    )
    return Case(
        f"sample_dirichlet rows={rows} K={outcomes} concentration={concentration:g}",
        "entry",
        peers=peers,
        agree=same_law,
        **ours,
    )


def multinomial(rows, outcomes, n, concentration=1.0):
    rng, key, few = np.random.default_rng(0), jax.random.key(0), _slow_rows(rows, outcomes)
    some = rng.dirichlet(np.full(outcomes, concentration), _host_rows(rows, outcomes))
    probs = np.resize(some, (rows, outcomes))
    peers = {
        "numpy": Run(functools.partial(rng.multinomial, n, some), some.size),
        "numba": Run(
            functools.partial(numba_peers.multinomial, numba_peers.generators(), n, some),
            some.size,
        ),
        "jax": Run(
            blocking(jax_peers.multinomial, key, n, jax.device_put(probs[:few])), few * outcomes
        ),
    }
    ours = interfaces(jz.sample_multinomial, (key, n, probs), probs.size)
    return Case(
        f"sample_multinomial rows={rows} K={outcomes} n={n:.0e} concentration={concentration:g}",
        "entry",
        peers=peers,
        agree=same_law,
        **ours,
    )


def _source(outcomes, concentration, fixed):
    vector = np.full(outcomes, float(concentration))
    if fixed:
        return jz.Categorical(np.random.default_rng(0).dirichlet(vector))
    return jz.Dirichlet(vector)


def _zeta_peers(n, source, k, draws):
    vector, fixed = source.parameter, isinstance(source, jz.Categorical)
    some = _host_rows(draws, len(vector))
    # Plain JAX stores k² comparisons for each draw.
    few = rows_within(2**28, _slow_rows(draws, len(vector)), k * k)
    peers = {
        "numpy": Run(
            functools.partial(
                array_peers.sample_zeta, np.random.default_rng(0), n, vector, fixed, k, some
            ),
            some,
        ),
        "numba": Run(
            functools.partial(
                numba_peers.sample_zeta, numba_peers.generators(), n, vector, fixed, k, some
            ),
            some,
        ),
        "jax": Run(
            blocking(
                jax_peers.sample_zeta, jax.random.key(0), n, jax.device_put(vector), fixed, k, few
            ),
            few,
        ),
    }
    for label, library in gpu_peers.libraries().items():
        peers[label] = Run(
            functools.partial(library.sample_zeta, n, vector, fixed, k, draws), draws
        )
    return peers


def _name(function, draws, source, k, n, concentration):
    return (
        f"{function} rows={draws} K={len(source.parameter)} k={k} n={n:.0e} "
        f"concentration={concentration:g} {type(source).__name__}"
    )


def sample_zeta(rows, outcomes, k=1, n=10**4, concentration=1.0, fixed=False):
    source, k = _source(outcomes, concentration, fixed), min(k, n)
    ours = interfaces(
        functools.partial(jz.sample_zeta, draws=rows, k=k), (jax.random.key(0), n, source), rows
    )
    return Case(
        _name("sample_zeta", rows, source, k, n, concentration),
        "draw",
        peers=_zeta_peers(n, source, k, rows),
        agree=same_law,
        **ours,
    )


def estimate_zeta(rows, outcomes, k=1, n=10**4, concentration=1.0, fixed=False):
    """The time to a standard error of 0.1%: each side's time for a draw, times the draws needed."""
    source, k, key = _source(outcomes, concentration, fixed), min(k, n), jax.random.key(0)
    estimate = jz.estimate_zeta(key, n, source, draws=10**4, k=k)
    plain = np.asarray(jz.sample_zeta(key, n, source, draws=10**6 if k == 1 else 10**5, k=k), float)
    mean = float(estimate.mean)
    own_need = max(1e4 * (float(estimate.stderr) / mean / 1e-3) ** 2, 1)
    peers = _zeta_peers(n, source, k, min(rows or 10**7, 10**7))
    for run in peers.values():
        run.units /= max((plain.std() / mean / 1e-3) ** 2, 1)
    rows = rows or int(own_need)

    def function(*arguments):
        return jz.estimate_zeta(*arguments, draws=rows, k=k).mean[None]

    def agree(result, reference):  # A peer's mean is too noisy to compare; its law is not.
        return (
            abs(result[0] - mean) < 0.1 * mean if len(result) == 1 else same_law(result, reference)
        )

    return Case(
        _name("estimate_zeta", rows, source, k, n, concentration),
        "0.1% error",
        peers=peers,
        agree=agree,
        **interfaces(function, (key, n, source), rows / own_need),
    )


def estimate_rate(rows):
    def estimate(*arguments):
        return jz.estimate_zeta(*arguments, draws=rows).mean[None]

    ours = interfaces(estimate, (jax.random.key(0), 10**4, jz.Dirichlet(np.ones(16))), rows)
    peers = (
        {"cuda": cuda_peers.make_estimate_run(10**4, 16, 1, rows)}
        if cuda_peers.is_available()
        else {}
    )
    name = f"estimate_zeta rows={rows} K=16 k=1 n=1e+04, draw by draw"
    return Case(name, "draw", peers=peers, agree=same_values, **ours)
