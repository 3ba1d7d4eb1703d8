"""Cases for ζ of count vectors."""

import functools

import jax
import numpy as np

import jaxzeta as jz
from benchmarks import array_peers, cuda_peers, gpu_peers, jax_peers, numba_peers
from benchmarks.harness import (
    Case,
    Run,
    interfaces,
    make_queued_run,
    rows_within,
    same_values,
)

FUNCTIONS = ("zeta", "window_zeta", "zeta_between", "unordered_zeta", "cv_zeta")
_SLOW_PEER_ENTRIES = 2**23
"""NumPy gets at most this many entries. Its time for a row is at its best there."""


def data(rows, outcomes, k, n, concentration, xp=np):
    """Counts, windows and earlier counts, tiled from 2,000 independent rows."""
    rng = np.random.default_rng(0)
    probs = rng.dirichlet(np.full(outcomes, concentration), min(rows, 2000))
    window = np.array([rng.choice(outcomes, k, p=p) for p in probs])
    earlier = rng.multinomial(n - k, probs)
    row_indices = xp.asarray(rng.integers(len(probs), size=rows, dtype=np.int32))
    return (
        xp.asarray(x.astype(np.int32))[row_indices]
        for x in (earlier + array_peers.histogram(np, window, outcomes), window, earlier)
    )


def estimator(name, rows, outcomes, k=10, n=1000, concentration=1.0, prior="scalar", dtype="int32"):
    k = 1 if name in ("zeta", "unordered_zeta") else min(k, n - 1)
    on_cpu = jax.default_backend() == "cpu"
    counts, window, earlier = data(rows, outcomes, k, n, concentration, np if on_cpu else jax.numpy)
    counts, earlier = (x.astype(dtype, copy=False) for x in (counts, earlier))
    masses = np.ones((1, outcomes))
    if prior != "scalar":
        masses = np.random.default_rng(1).uniform(
            0.6, 2, (rows if prior == "per-row" else 1, outcomes)
        )
    ours = {"scalar": 1.0, "vector": masses[0], "per-row": masses}[prior]
    second = {"zeta_between": [earlier], "unordered_zeta": []}.get(name, [window])
    own_second = [window[:, 0].copy()] if name == "zeta" else second
    arrays = counts, *second, masses

    few = rows_within(_SLOW_PEER_ENTRIES, rows, max(outcomes, k))
    vectorised = getattr(array_peers, "window_zeta" if name == "zeta" else name)
    on_host = (np.asarray(x[:few]) for x in arrays)
    peers = {"numpy": Run(functools.partial(vectorised, np, *on_host), few)}
    if on_cpu:
        compiled = functools.partial(getattr(numba_peers, name), counts, *own_second, masses)
        peers["numba"] = Run(compiled, rows)
    on_device = jax.device_put(arrays)
    if name != "cv_zeta" and rows * k * k < 2**31:
        plain = {"zeta_between": jax_peers.between, "unordered_zeta": jax_peers.unordered}.get(
            name, jax_peers.of_window
        )
        peers["jax"] = make_queued_run(
            functools.partial(jax_peers.over_rows(plain), *on_device), rows
        )
    for label, library in gpu_peers.libraries().items() if rows * outcomes * k < 2**33 else ():
        function = library.wrap(functools.partial(vectorised, library.xp))
        call = functools.partial(function, *map(library.move, arrays))
        peers[label] = make_queued_run(call, rows, library.wait)
    if cuda_peers.is_available() and (prior, dtype) == ("scalar", "int32") and rows >= 1024:
        peers["cuda"] = cuda_peers.make_estimator_run(name, counts, (*own_second, counts)[0], k)
    read = on_device if prior == "per-row" else on_device[:-1]
    return Case(
        f"{name} rows={rows} K={outcomes} k={k} n={n:.0e} "
        f"concentration={concentration:g} {prior} prior {dtype}",
        "row",
        peers=peers,
        agree=same_values,
        limit=make_queued_run(functools.partial(jax_peers.bare_read, *read), rows),
        **interfaces(getattr(jz, name), (counts, *own_second, ours), rows),
    )


def make_required_samples_case(row_count, outcome_count, threshold=1e-9):
    counts, _, _ = data(row_count, outcome_count, 1, 1000, 1.0)
    prior = np.ones((1, outcome_count))

    def extrapolate(counts, mean_zeta):
        n = array_peers.totals(np, counts)
        product = n * (n + outcome_count) * mean_zeta / threshold
        return np.ceil(np.sqrt(product + outcome_count**2 / 4) - outcome_count / 2)

    few = counts[: rows_within(_SLOW_PEER_ENTRIES, row_count, outcome_count)]
    peers = {
        "numpy": Run(
            lambda: extrapolate(few, array_peers.unordered_zeta(np, few, prior)), len(few)
        ),
        "numba": Run(
            lambda: extrapolate(counts, numba_peers.unordered_zeta(counts, prior)), row_count
        ),
    }
    ours = functools.partial(jz.estimate_required_samples, threshold=threshold)
    name = f"estimate_required_samples rows={row_count} K={outcome_count}"
    return Case(
        name, "row", peers=peers, agree=same_values, **interfaces(ours, (counts,), row_count)
    )
