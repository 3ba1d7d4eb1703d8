"""Compile each public function for an H100 without one, and check the compiled programs.

It needs JAX's CUDA build. It prints each program's kernels, threads, loops, scratch memory and
compile time, and exits with status 1 if one exceeds its budget. Autotuning is skipped.
"""

import argparse
import functools
import math
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import ShapeDtypeStruct
from jax.experimental import topologies

import jaxzeta as jz

ROW_COUNT = 2**20
OUTCOME_COUNTS = (2, 4, 7, 8, 16, 25, 32, 100, 256)
LAUNCH_PATTERN = re.compile(r"grid: \[(.*?)\]\s+threads: \[(.*?)\]")


class Measurements(NamedTuple):
    """The properties of a compiled program, or upper bounds on them."""

    kernels: float = math.inf
    threads_per_row: float = math.inf
    loops: float = math.inf
    conditionals: float = math.inf
    scratch_bytes_per_row: float = math.inf
    compile_seconds: float = math.inf


class Program(NamedTuple):
    """A function, abstract arguments whose first may be donated, and the budget."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    budget: Measurements = Measurements()
    row_count: int = ROW_COUNT
    donates_state: bool = False


def make_rows(*shape: int, dtype: str = "int32") -> ShapeDtypeStruct:
    """Return an abstract array `[ROW_COUNT, *shape]`."""
    return ShapeDtypeStruct((ROW_COUNT, *shape), dtype)


def list_estimators() -> Iterator[Program]:
    """Yield each estimator at each K, with a traced scalar prior."""
    for outcome_count in OUTCOME_COUNTS:
        counts, prior = make_rows(outcome_count), ShapeDtypeStruct((), "float32")
        budget = Measurements(
            threads_per_row=8 if outcome_count <= 32 else math.inf, loops=0, compile_seconds=5
        )
        # A `[rows, K]` intermediate takes 4K bytes a row.
        streaming_budget = budget._replace(scratch_bytes_per_row=4 * outcome_count - 1)
        for function, arguments, limits in (
            (jz.zeta, [make_rows()], streaming_budget),
            (jz.unordered_zeta, [], streaming_budget),
            (jz.window_zeta, [make_rows(10)], budget),
            (jz.zeta_between, [counts], budget),
            (jz.cv_zeta, [make_rows(10)], budget),
        ):
            name = f"{function.__name__}, K = {outcome_count}"
            yield Program(name, function, (counts, *arguments, prior), limits)


def list_trackers() -> Iterator[Program]:
    """Yield each tracker's update at several batch sizes, and its other methods."""
    for kind, tracker, budget in (
        ("dense", jz.dense_tracker(500, 6), Measurements(kernels=20, loops=0)),
        ("hashed", jz.hashed_tracker(2**16), Measurements(loops=1)),
    ):
        state = jax.eval_shape(tracker.init)
        for size in (100, 1024, 3000, 4096):
            arguments = state, *[ShapeDtypeStruct((size,), "int32")] * 3
            yield Program(
                f"{kind} update, batch {size}", tracker.update, arguments, budget, size, True
            )
        for name in ("lookup", "get_counts", "reset"):
            method = getattr(tracker, name)
            yield Program(
                f"{kind} {name}",
                method,
                arguments[:3],
                row_count=size,
                donates_state=name == "reset",
            )


def list_other_functions() -> Iterator[Program]:
    """Yield the samplers, Monte Carlo, and the remaining functions that compile."""
    key, n = jax.eval_shape(jax.random.key, 0), ShapeDtypeStruct((), "int32")
    source, probs = jz.Dirichlet([1] * 16), make_rows(16, dtype="float32")
    yield Program("sample_dirichlet", jz.sample_dirichlet, (key, probs))
    yield Program("sample_multinomial", jz.sample_multinomial, (key, n, probs))
    for function in (jz.sample_zeta, jz.estimate_zeta):
        for k in (1, 10):
            bound = functools.partial(function, draws=10**7, k=k)
            yield Program(f"{function.__name__}, k = {k}", bound, (key, n, source), row_count=10**7)
    yield Program("fit_prior", jz.fit_prior, (make_rows(25),))
    required_samples = functools.partial(jz.estimate_required_samples, threshold=1e-6)
    yield Program("estimate_required_samples", required_samples, (make_rows(25),))
    yield Program("exploration_bonus", jz.exploration_bonus, (make_rows(dtype="float32"),) * 2)


def measure_program(program: Program, device: jax.Device) -> Measurements:
    """Compile the program for `device`. Threads are those of the kernel that has the most."""
    sharding = jax.sharding.SingleDeviceSharding(device)
    arguments = jax.tree.map(
        lambda x: ShapeDtypeStruct(
            x.shape, jax.dtypes.canonicalize_dtype(x.dtype, True), sharding=sharding
        ),
        program.arguments,
    )
    jitted = jax.jit(program.function, donate_argnums=(0,) if program.donates_state else ())
    with tempfile.TemporaryDirectory() as dump_directory:
        start_time = time.perf_counter()
        compiled = jitted.lower(*arguments).compile({"xla_dump_to": dump_directory})
        compile_seconds = time.perf_counter() - start_time
        thunks = next(Path(dump_directory).glob("*thunk_sequence.txt")).read_text()
    thread_counts = [
        math.prod(map(int, f"{grid},{block}".split(",")))
        for grid, block in LAUNCH_PATTERN.findall(thunks)
    ]
    return Measurements(
        len(thread_counts),
        max(thread_counts) / program.row_count,
        compiled.as_text().count(" while("),
        compiled.as_text().count(" conditional("),
        compiled.memory_analysis().temp_size_in_bytes / program.row_count,
        compile_seconds,
    )


def main() -> int:
    """Print a table, and return 1 if any program exceeds its budget."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="which programs to compile")
    options = parser.parse_args()
    os.environ |= {"JAXZETA_BACKEND": "gpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    target = (Path(__file__).parent / "data" / "h100.txtpb").read_text()
    topology = topologies.get_topology_desc("h100", "cuda", target_config=target, topology="1x1x1")

    print("| program |", " | ".join(Measurements._fields).replace("_", " "), "|")
    print("| --- " * (len(Measurements._fields) + 1) + "|")
    failure_count = 0
    for program in (*list_estimators(), *list_trackers(), *list_other_functions()):
        if re.search(options.only, program.name):
            pairs = list(
                zip(measure_program(program, topology.devices[0]), program.budget, strict=True)
            )
            cells = [
                f"{value:.3g}" + f" (over {limit})" * (value > limit) for value, limit in pairs
            ]
            failure_count += any(value > limit for value, limit in pairs)
            print(f"| {program.name} |", " | ".join(cells), "|", flush=True)
    print(f"\n{failure_count} programs exceed their budget.")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
