"""Cases for the Python interfaces of the commands: logs and sweeps."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import jaxzeta as jz
from benchmarks import log_peers, score_commands
from benchmarks.harness import Case, Run, same_values


def make_log_case(row_count):
    """Return `score_transitions` of a Parquet file. Every contestant gives its sorted ζ."""
    directory = tempfile.TemporaryDirectory()  # Deleted with the closure that refers to it.
    score_commands.write_log(Path(directory.name, "log.parquet"), row_count, row_count // 10)

    def make_run(score):
        return Run(
            lambda: np.sort(score(Path(directory.name, "log.parquet"))["zeta"])[::-1], row_count
        )

    ours = functools.partial(
        jz.score_transitions, state="s", action="a", next_state="s2", order_by="time"
    )
    peers = {"pandas": log_peers.score_with_pandas, "polars": log_peers.score_with_polars}
    return Case(
        f"score_transitions rows={row_count}",
        "transition",
        {"host": make_run(ours)},
        {name: make_run(score) for name, score in peers.items()},
        same_values,
    )


def make_sweep_case(name):
    """Return `run_sweep` with a tolerance and quantiles, or `load_sweep` of its 54 cells."""
    directory = tempfile.TemporaryDirectory()
    run_sweep = functools.partial(jz.run_sweep, rtol=0.01, quantiles=[0.5, 0.99])
    if name == "run_sweep":
        return Case("run_sweep rtol=0.01 with quantiles", "call", {"host": Run(run_sweep, 1)})
    run_sweep(out=directory.name)
    return Case("load_sweep", "call", {"host": Run(lambda: jz.load_sweep(directory.name), 1)})


def list_cases():
    """Return functions that each make one case."""
    return [
        *(functools.partial(make_log_case, row_count) for row_count in (10**4, 10**6)),
        *(functools.partial(make_sweep_case, name) for name in ("run_sweep", "load_sweep")),
    ]
