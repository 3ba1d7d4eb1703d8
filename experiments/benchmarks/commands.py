"""`jaxzeta sweep`, timed as whole processes: start-up and compilation included."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import jaxzeta as jz

# A child's peak memory starts from its parent's, so a small process runs in between.
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def process(*arguments, variables=None):
    """Return the seconds, and the peak resident memory in MB, of a Python process."""
    command = [sys.executable, "-c", WATCHER, sys.executable, *map(str, arguments)]
    paths = [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    start = time.perf_counter()
    peak = subprocess.run(
        command,
        check=True,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | (variables or {}),
    ).stdout
    return time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def record(name, seconds, megabytes, **more):
    return {"command": name, "seconds": seconds, "peak_mb": megabytes, **more}


def time_sweep(options, cache_directory):
    """Return the seconds and MB of a sweep into a new directory, with this compilation cache."""
    variables = {
        "JAX_COMPILATION_CACHE_DIR": str(cache_directory),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = ["-m", "jaxzeta", "sweep", *options.split(), "--out", output_directory]
        return process(*arguments, variables=variables)


def measure_start_up(cache_directory, options=""):
    for state in ("cold", "warm"):
        yield record(
            f"sweep, the default grid, {state} cache", *time_sweep(options, cache_directory)
        )


def measure_rate(cache_directory, draws):
    """The last record is the time of the extra draws alone, without the start-up."""
    cell = "--n 1e4 --outcomes 16 --concentration 1 --k 1"
    time_sweep(f"{cell} --draws {draws}", cache_directory)
    short, long = (time_sweep(f"{cell} --draws {x}", cache_directory) for x in (draws, 10 * draws))
    times = []
    for _ in range(3):
        start = time.perf_counter()
        estimate = jz.estimate_zeta(
            jax.random.key(0), 10**4, jz.Dirichlet(np.ones(16)), draws=draws
        )
        estimate.mean.block_until_ready()
        times.append(time.perf_counter() - start)
    yield record(f"sweep, one cell, {draws:.0e} draws", *short)
    for name, factor, seconds in (
        (f"sweep, one cell, {10 * draws:.0e} draws", 10, long[0]),
        ("the difference of those two", 9, long[0] - short[0]),
    ):
        ratio = factor * min(times) / seconds
        yield record(name, seconds, long[1], versus="estimate_zeta", ratio=ratio)


def measure_large_sources(cache_directory, rtol=3e-4):
    """Every case runs with a warm cache, so the comparison is of the draws."""
    cell = "--n 1e6 --k 10"
    dirichlet = f"{cell} --concentration 1 --rtol {rtol}"
    time_sweep(f"{cell} --concentration 1 --outcomes 64 --rtol 0.1", cache_directory)
    reference = time_sweep(f"{dirichlet} --outcomes 64", cache_directory)
    yield record(f"sweep --rtol {rtol:g}, k = 10, K = 64", *reference)
    for outcome_count in (1000, 50_000):
        seconds, megabytes = time_sweep(f"{dirichlet} --outcomes {outcome_count}", cache_directory)
        name = f"sweep --rtol {rtol:g}, k = 10, K = {outcome_count:,}"
        yield record(name, seconds, megabytes, versus="K = 64", ratio=reference[0] / seconds)


def measure_zipf(cache_directory, outcome_count=50_000):
    for k in (1, 10):
        options = f"--n 1e6 --k {k} --zipf 1 --outcomes {outcome_count}"
        name = f"sweep, one Zipf cell, k = {k}, K = {outcome_count:,}, cold cache"
        yield record(name, *time_sweep(options, cache_directory))


def measure():
    draws = 10**7 if jax.default_backend() == "cpu" else 10**9
    with tempfile.TemporaryDirectory() as cache_directory:
        yield from measure_start_up(cache_directory)
        yield from measure_rate(cache_directory, draws)
        yield from measure_large_sources(cache_directory)
        yield from measure_zipf(cache_directory)
