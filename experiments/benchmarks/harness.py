"""Checking that the contestants of a case agree, and timing them."""

import dataclasses
import functools
import time
from collections.abc import Callable

import jax
import numpy as np


@dataclasses.dataclass
class Run:
    """One contestant: a call that returns when the work is done, and how much work that is."""

    call: Callable
    units: float


@dataclasses.dataclass
class Case:
    """A job. The first peer is the float64 reference. A limit is timed but not compared."""

    name: str
    unit: str
    ours: dict[str, Run]
    peers: dict[str, Run] = dataclasses.field(default_factory=dict)
    agree: Callable | None = None
    limit: Run | None = None
    memory: Callable[[], float] | None = None


def rows_within(entries, rows, width):
    """How many of the rows a slow peer gets: those that hold `entries`, and at least one."""
    return min(rows, max(1, entries // width))


def blocking(function, *arguments):
    return lambda: jax.block_until_ready(function(*arguments))


def make_queued_run(call, units, wait=jax.block_until_ready):
    """Return a run of an asynchronous call. A GPU gets five at once, to hide the launch latency."""
    call_count = 1 if jax.default_backend() == "cpu" else 5

    def run():
        for _ in range(call_count):
            result = call()
        wait(result)
        return result

    return Run(run, units * call_count)


def interfaces(function, arguments, units):
    """A function called bare and under `jit` on device arrays, and bare on NumPy arrays."""
    on_device = jax.tree.map(lambda x: jax.device_put(x) if np.ndim(x) else x, arguments)
    jitted = jax.jit(function)
    jax.block_until_ready(on_device)

    def memory():
        sizes = jitted.lower(*on_device).compile().memory_analysis()
        return sizes.temp_size_in_bytes + sizes.output_size_in_bytes

    ours = {
        name: make_queued_run(functools.partial(call, *on_device), units)
        for name, call in (("bare", function), ("jit", jitted))
    }
    if any(isinstance(x, np.ndarray) for x in jax.tree.leaves(arguments)):
        ours["host"] = Run(blocking(function, *arguments), units)
    return {"ours": ours, "memory": memory}


def to_numpy(result):
    """The first rows of any library's array, which are enough to compare."""
    result = result[:50_000]
    if hasattr(result, "cpu"):
        result = result.cpu()
    return np.asarray(result.get() if hasattr(result, "get") else result, float)


def same_values(result, reference):
    """Whether 19 values in 20 agree to 1%, on the rows that both have."""
    rows = min(len(result), len(reference))
    return np.isclose(result[:rows], reference[:rows], 1e-2, 1e-30).mean() >= 0.95


def same_law(result, reference):
    """Whether two samples are alike in the size of their entries and in their logs' spread."""
    if min(len(result), len(reference)) < 30:  # Too few rows to tell a difference from noise.
        return True
    for statistic in (lambda x: x, lambda x: np.abs(x - np.median(x))):
        samples = [
            statistic(np.log(np.abs(x.reshape(len(x), -1)) + 1e-25)).mean(1)
            for x in (result, reference)
        ]
        error = np.sqrt(sum(x.var() / len(x) for x in samples))
        if not abs(samples[0].mean() - samples[1].mean()) <= 6 * error + 0.02:
            return False
    return True


def _timed(run):
    start = time.perf_counter()
    result = run.call()
    return time.perf_counter() - start, result


def measure(case, seconds):
    """The best time of each contestant, over about `seconds` of calls for each, taken in turns."""
    runs = case.ours | case.peers | ({"limit": case.limit} if case.limit else {})
    first, reference, inaccurate = {}, None, []
    for name in sorted(runs, key=lambda name: name not in case.peers):
        first[name], result = _timed(runs[name])
        if case.agree and name != "limit":
            reference = to_numpy(result) if reference is None else reference
            if not case.agree(to_numpy(result), reference):
                inaccurate.append(name)
    if set(inaccurate) & set(case.ours):
        raise AssertionError(f"{case.name}: jaxzeta and {next(iter(case.peers))} disagree")

    best, spent = dict.fromkeys(runs, np.inf), dict.fromkeys(runs, 0.0)
    for turn in range(1, 4):
        for name, run in runs.items():
            while spent[name] < seconds * turn / 3:
                elapsed, _ = _timed(run)
                best[name], spent[name] = min(best[name], elapsed), spent[name] + elapsed
    nanoseconds = {name: 1e9 * best[name] / run.units for name, run in runs.items()}
    main = next(iter(case.ours))
    ratios = {name: nanoseconds[name] / nanoseconds[main] for name in runs if name not in case.ours}
    eligible = [name for name in case.peers if name not in inaccurate]
    return {
        "case": case.name,
        "unit": case.unit,
        "ns": {name: nanoseconds[name] for name in case.ours},
        "ratios": ratios,
        "inaccurate": inaccurate,
        "best_peer": min(eligible, key=ratios.get, default=None),
        "compile_s": max(first[main] - best[main], 0),
        "memory_mb": case.memory and case.memory() / 1e6,
    }
