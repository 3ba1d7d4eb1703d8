"""Which cases are run. Each is made only when its turn comes, as its data may be large."""

from functools import partial

import jax
import numpy as np

from benchmarks import expectation_cases, sparse_cases, table_cases
from benchmarks import sampling_cases as sampling
from benchmarks import tracker_cases as tracking
from benchmarks.call_cases import small_calls
from benchmarks.encoder_cases import make_encoder_case
from benchmarks.estimator_cases import (
    FUNCTIONS,
    estimator,
    make_required_samples_case,
)


def headline():
    """The sizes that the kernels were tuned on."""
    on_cpu = jax.default_backend() == "cpu"
    rows = 10**6 if on_cpu else 10**7
    for name in FUNCTIONS:
        for outcomes in (4, 25, 256):
            yield partial(estimator, name, rows if on_cpu else 2**27 // outcomes, outcomes)
    for concentration in (0.1, 1, 5):
        yield partial(sampling.dirichlet, rows, 16, concentration)
    for n in (10, 10**4, 10**9):
        yield partial(sampling.multinomial, rows, 16, n)
    for k in (1, 10):
        yield partial(sampling.sample_zeta, rows, 16, k)
    yield partial(sampling.estimate_zeta, None, 16)
    yield partial(sampling.estimate_rate, rows if on_cpu else 10**8)
    for kind, states in (("dense", 100), ("dense", 2250), ("hashed", 100), ("hashed", 50_000)):
        yield partial(tracking.tracker, kind, states)
    yield partial(tracking.tracker, "dense", 100, forget=8)
    for n in (50, 1000):
        yield partial(tracking.fit_prior, 10**5, 25, n)


def list_feature_cases():
    """Functions and inputs that the headline cases do not cover."""
    yield from sparse_cases.list_cases()
    yield partial(make_required_samples_case, 10**6, 25)
    yield partial(make_encoder_case, 4096, (10, 10, 4))
    yield partial(make_encoder_case, 256, (84, 84))
    yield from tracking.list_feature_cases()
    yield from expectation_cases.list_cases()
    yield from table_cases.list_cases()


def grid(seed, count):
    """Shapes drawn at random from the whole range. A third are run with x64 on."""
    rng = np.random.default_rng(seed)
    kinds = [
        *FUNCTIONS,
        "dirichlet",
        "multinomial",
        "sample_zeta",
        "estimate_zeta",
        "tracker",
        "fit_prior",
    ]

    def spread(low, high):
        return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))

    for number in range(count):
        kind, outcomes, k, n = (
            kinds[number % len(kinds)],
            spread(2, 4096),
            spread(1, 1000),
            10 ** int(rng.integers(1, 10)),
        )
        concentration = float(rng.choice([0.01, 0.1, 1, 10, 100]))
        most = (10**8 if kind in FUNCTIONS else 2 * 10**7) // max(outcomes, k)
        rows = (
            spread(1, 10**4) if rng.random() < 0.15 else spread(10**4, np.clip(most, 10**4, 10**7))
        )
        options = {"k": k, "n": n, "concentration": concentration}
        if kind in FUNCTIONS:
            case = partial(
                estimator,
                kind,
                rows,
                outcomes,
                prior=str(rng.choice(["scalar", "vector", "per-row"])),
                dtype="float32" if n < 2**24 and rng.random() < 1 / 3 else "int32",
                **options,
            )
        elif kind == "dirichlet":
            case = partial(sampling.dirichlet, rows, outcomes, concentration)
        elif kind == "multinomial":
            case = partial(sampling.multinomial, rows, outcomes, n, concentration)
        elif kind == "tracker":
            batch = spread(16, 16384)
            case = partial(
                tracking.tracker,
                str(rng.choice(["dense", "hashed"])),
                min(outcomes + 1, 2000),
                k,
                batch,
                max(1, 10**6 // (batch * max(k, 10))),
            )
        elif kind == "fit_prior":
            case = partial(
                tracking.fit_prior, min(max(rows, 1000), 10**6), min(outcomes, 500), min(n, 10**4)
            )
        else:
            case = partial(
                getattr(sampling, kind), rows, outcomes, fixed=rng.random() < 0.5, **options
            )
        yield case, rng.random() < 1 / 3


def cases(suite, seed, count):
    """(a function that makes the case, whether x64 is on)."""
    if suite == "grid":
        return grid(seed, count)
    list_cases = {"headline": headline, "features": list_feature_cases, "calls": small_calls}[suite]
    return ((case, False) for case in list_cases())
