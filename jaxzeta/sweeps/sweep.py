"""The sweep: E[ζ] over a grid, beside its exact value and its limit."""

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jax

from jaxzeta.backends.selection import select_backend_name
from jaxzeta.expectation import blocks
from jaxzeta.sweeps import grid
from jaxzeta.sweeps.checkpoint import Checkpoint
from jaxzeta.sweeps.directory import read_checkpoint, write_checkpoint
from jaxzeta.sweeps.exact_values import compute_exact_values, find_incomplete_curves, has_quantiles
from jaxzeta.sweeps.grid import Cell
from jaxzeta.sweeps.moments import Moments, StoppingRule
from jaxzeta.sweeps.processes import check_equal_settings, open_shared_checkpoint
from jaxzeta.sweeps.programs import get_block_size, get_row_size
from jaxzeta.sweeps.rows import Row, make_rows
from jaxzeta.sweeps.scheduling import measure_cells, open_thread_pool
from jaxzeta.sweeps.sources import ProbsInput
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.version import VERSION

_DEFAULT_DRAWS, _DEFAULT_DRAWS_WITH_RTOL = 10**5, 10**8
_MIN_RTOL = {"float32": 2e-6, "float64": 2e-14}  # Twice the rounding error in a standard error.
_MIN_SAVE_INTERVAL_SECONDS = 1.0
_MAX_SAVE_TIME_FRACTION = 0.05


def run_sweep(
    *,
    n: ArrayInput = (10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9),
    outcomes: ArrayInput | None = None,
    concentration: ArrayInput | None = None,
    zipf: ArrayInput | None = None,
    probs: ProbsInput | None = None,
    prior: ArrayInput = 1.0,
    k: ArrayInput = (1, 10),
    draws: float | None = None,
    rtol: float | None = None,
    quantiles: ArrayInput | None = None,
    signed: bool = False,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> list[Row]:
    """Estimate E[ζ] for every combination of the arguments, on all of JAX's devices.

    A cell's result depends only on its own values, `draws`, `rtol` and `seed`.

    Args:
        n: the sample sizes. Like the arguments down to `k`, it takes one value or several.
        outcomes: K, by default 4, 16 and 32.
        concentration: of a symmetric Dirichlet source; 0.1 and 1 if no source is given.
        zipf: the exponent s of a fixed source with p_j ∝ j⁻ˢ, for j from 1 to K.
        probs: a fixed p, a sequence of them, or a mapping from names to them.
        prior: the learner's pseudo-count for each outcome.
        k: the length of the window.
        draws: the draws for each cell, rounded up to whole blocks; by default 10⁵. With `rtol`
            it is the cap, by default 10⁸.
        rtol: stop each cell when its standard error is at most this fraction of its mean.
        quantiles: levels at which to report the exact quantiles of ζ, for cells with k = 1.
        signed: keep the sign of ζ.
        seed: from 0 to 2⁶⁴ − 1.
        out: a directory to save to and resume from. Draws that it holds are kept and used.
        progress: called periodically with the completed and the total number of draws. With
            `rtol`, the total is an estimate.

    Returns:
        A row for each cell, ready for `pandas.DataFrame`. The page on sweeps lists the columns.

    Raises:
        ArgumentError: if an argument is out of range.
        ValueError: if the grid has over 100,000 cells, or `out` is in use, is damaged or holds
            a sweep with another seed.
        OSError: if `out` cannot be locked or written.

    Examples:
        >>> (row,) = run_sweep(n=1000, outcomes=16, concentration=1, k=1, draws=20_000)
        >>> print(f"{row['scaled_mean']:.1f} {row['scaled_exact']:.1f} {row['limit']:.1f}")
        10.4 10.4 10.8
    """
    cells = grid.make_grid(
        n=n,
        outcomes=outcomes,
        concentration=concentration,
        zipf=zipf,
        probs=probs,
        prior=prior,
        k=k,
        signed=signed,
    )
    rule = _validate_stopping_rule(cells, draws, rtol)
    levels = _validate_levels(cells, quantiles)
    seed = arguments.validate_integer("seed", seed, 0, limits.MAX_SEED)
    check_equal_settings(
        {
            "the jaxzeta version": VERSION,
            "seed": seed,
            "draws": rule.max_draws,
            "rtol": rule.rtol,
            "the float type": jax.numpy.result_type(float).name,
            "the backend": select_backend_name(),
            "the grid's digest": hashlib.sha256(repr(cells).encode()).hexdigest()[:12],
        }
    )
    directory = Path(out) if out is not None and jax.process_index() == 0 else None
    with open_shared_checkpoint(directory, seed) as checkpoint:
        save = (
            (lambda: None) if directory is None else lambda: write_checkpoint(directory, checkpoint)
        )
        try:
            _complete_cells(cells, checkpoint, rule, levels, save, progress)
        finally:
            save()
    return make_rows(cells, checkpoint, levels)


def load_sweep(output_directory: str | os.PathLike[str]) -> list[Row]:
    """Return every row that a sweep's directory holds, from all grids that were run in it.

    It uses no device and writes nothing, so it also works while the sweep is running.

    Args:
        output_directory: the `out` of `run_sweep` or of `jaxzeta sweep`.

    Returns:
        The rows of `run_sweep`, for every cell that has draws, with n increasing in each curve.

    Raises:
        FileNotFoundError: if the directory has no sweep.json.
        ValueError: if sweep.json is damaged, or has the format of a later release.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     for n in (1000, 10):
        ...         _ = run_sweep(n=n, outcomes=16, concentration=1, k=1, draws=1, out=directory)
        ...     print([row["n"] for row in load_sweep(directory)])
        [10, 1000]
    """
    checkpoint = read_checkpoint(Path(output_directory))
    cells = [cell for curve in grid.group_by_curve(checkpoint.moments) for cell in curve]
    exact_values = checkpoint.exact_values
    for curve in find_incomplete_curves(cells, (), exact_values):
        exact_values |= compute_exact_values(curve, ())
    levels = sorted({level for exact in exact_values.values() for level in exact.quantiles})
    return make_rows(cells, checkpoint, levels)


def _validate_stopping_rule(
    cells: Sequence[Cell], draws: float | None, rtol: float | None
) -> StoppingRule:
    if rtol is not None:
        rtol = grid.validate_real("rtol", rtol, _MIN_RTOL[jax.numpy.result_type(float).name], 1)
    if draws is None:
        draws = _DEFAULT_DRAWS if rtol is None else _DEFAULT_DRAWS_WITH_RTOL
    max_draws = blocks.get_max_draws(max(map(get_row_size, cells)))
    return StoppingRule(arguments.validate_integer("draws", draws, 1, max_draws), rtol)


def _validate_levels(cells: Sequence[Cell], quantiles: ArrayInput | None) -> list[float]:
    def validate_level(name: str, level: object) -> float:
        if not arguments.is_python_number(level) or not 0 < level < 1:
            raise ArgumentError(name, f"must be levels above 0 and below 1, not {level}")
        return float(level)

    if quantiles is None:
        return []
    if not any(map(has_quantiles, cells)):
        raise ArgumentError("quantiles", "needs a cell with k = 1 that is not signed")
    return sorted(grid.validate_axis("quantiles", quantiles, validate_level))


def _complete_cells(
    cells: Sequence[Cell],
    checkpoint: Checkpoint,
    rule: StoppingRule,
    levels: Sequence[float],
    save: Callable[[], None],
    progress: Callable[[int, int], object] | None,
) -> None:
    """Add the missing draws and exact values to `checkpoint`, and save it periodically."""
    counter = _DrawCounter(checkpoint.moments, rule, len(cells))
    counter.update(cells)
    if progress is not None:
        progress(*counter.get_totals())
    # Tracing and exact values both hold the GIL, so they share one thread, in that order.
    with (
        open_thread_pool(1) as executor,
        contextlib.closing(
            measure_cells(cells, checkpoint.moments, rule, checkpoint.seed, executor)
        ) as updates,
    ):
        next(updates)
        exact_curves = executor.map(
            functools.partial(compute_exact_values, levels=levels),
            find_incomplete_curves(cells, levels, checkpoint.exact_values),
        )
        next_save_time = time.monotonic() + _MIN_SAVE_INTERVAL_SECONDS
        for updated_cells in updates:
            counter.update(updated_cells)
            if progress is not None:
                progress(*counter.get_totals())
            if (start_time := time.monotonic()) > next_save_time:
                save()
                interval = (time.monotonic() - start_time) / _MAX_SAVE_TIME_FRACTION
                next_save_time = start_time + max(interval, _MIN_SAVE_INTERVAL_SECONDS)
        save()
        for exact_curve in exact_curves:
            for cell, exact in exact_curve.items():
                checkpoint.exact_values.setdefault(cell, exact).quantiles.update(exact.quantiles)


class _DrawCounter:
    """The completed and the expected total draws of a sweep, updated in constant time per cell."""

    def __init__(self, moments: dict[Cell, Moments], rule: StoppingRule, cell_count: int) -> None:
        self._moments, self._rule, self._cell_count = moments, rule, cell_count
        self._counts_by_cell: dict[Cell, tuple[int, int]] = {}
        self._completed_count = self._expected_count = 0

    def update(self, cells: Iterable[Cell]) -> None:
        for cell in filter(self._moments.__contains__, cells):
            moments = self._moments[cell]
            expected = self._rule.predict_draws(moments, get_block_size(cell))
            completed = min(moments.draw_count, expected)
            previous_completed, previous_expected = self._counts_by_cell.get(cell, (0, 0))
            self._counts_by_cell[cell] = completed, expected
            self._completed_count += completed - previous_completed
            self._expected_count += expected - previous_expected

    def get_totals(self) -> tuple[int, int]:
        """A cell with no draws is expected to need the mean of the other cells' draws."""
        if not self._counts_by_cell:
            return 0, self._rule.max_draws * self._cell_count
        started_count = len(self._counts_by_cell)
        return self._completed_count, self._expected_count * self._cell_count // started_count
