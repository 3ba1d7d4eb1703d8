"""Handwritten CUDA kernels, compiled and launched through CuPy."""

import functools
import importlib.util
import time
from pathlib import Path

import jax
import numpy as np

from benchmarks.harness import Run, make_queued_run

_BLOCK_THREADS = 128


def is_available():
    return jax.default_backend() == "gpu" and importlib.util.find_spec("cupy") is not None


def _compile_kernel(file_name, name, **constants):
    import cupy  # noqa: PLC0415

    header = "".join(f"#define {key} {value}\n" for key, value in constants.items())
    source = (Path(__file__).parent / "cuda" / file_name).read_text()
    return cupy.RawModule(code=header + source).get_function(name)


def make_estimator_run(name, counts, second, k):
    """Return the fastest of the kernel's variants, which differ in their threads for each row."""
    import cupy  # noqa: PLC0415

    row_count, outcome_count = len(counts) // _BLOCK_THREADS * _BLOCK_THREADS, counts.shape[1]
    arguments = *map(cupy.from_dlpack, (counts, second)), cupy.empty(row_count, cupy.float32)

    def launch(kernel, lane_count):
        kernel((row_count * lane_count // _BLOCK_THREADS,), (_BLOCK_THREADS,), arguments)
        return arguments[-1]

    def make_run(lane_count):
        constants = {"K": outcome_count, "WINDOW": k, "BLOCK": _BLOCK_THREADS, "LANES": lane_count}
        call = functools.partial(launch, _compile_kernel("rows.cu", name, **constants), lane_count)
        return make_queued_run(call, row_count, lambda _: cupy.cuda.Device().synchronize())

    def measure_seconds(run):
        run.call()
        start_time = time.perf_counter()
        run.call()
        return time.perf_counter() - start_time

    lane_counts = [x for x in (1, 4, 8, 32) if outcome_count / 64 <= x <= outcome_count]
    return min(map(make_run, lane_counts or [32]), key=measure_seconds)


def make_estimate_run(n, outcome_count, concentration, draws):
    """Return a run whose result is the estimate of E[ζ] for k = 1."""
    import cupy  # noqa: PLC0415

    kernel = _compile_kernel("monte_carlo.cu", "estimate", K=outcome_count)
    values = cupy.empty(draws // _BLOCK_THREADS * _BLOCK_THREADS, cupy.float32)
    arguments = np.int32(n), np.float32(concentration), np.uint32(1), values

    def estimate():
        kernel((len(values) // _BLOCK_THREADS,), (_BLOCK_THREADS,), arguments)
        return values.reshape(-1, _BLOCK_THREADS).mean(1).mean(dtype=float).get()[None] / n**2

    return Run(estimate, len(values))
