"""`jaxzeta score` for an array of counts."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import jaxzeta as jz
from jaxzeta.cli.arrays import StoredArray
from jaxzeta.cli.progress import progress_bar
from jaxzeta.cli.score_output import TABLE_SUFFIXES, check_output, open_npy
from jaxzeta.validation import arguments

_BATCH_BYTES = 2**26
_ROW_ALIGNMENT = 16
"""A batch that starts at a multiple of this row count is aligned, so JAX need not copy it."""


@dataclasses.dataclass
class _Summary:
    """Statistics of the finite results so far."""

    finite_count: int = 0
    total: float = 0.0
    maximum: float = -math.inf

    def add_batch(self, zeta: np.ndarray) -> None:
        finite = zeta if zeta.max() < np.inf else zeta[zeta < np.inf]
        self.finite_count += len(finite)
        self.total += float(finite.sum())
        self.maximum = max(self.maximum, float(finite.max(initial=-np.inf)))

    def describe(self, row_count: int) -> str:
        text = ""
        if self.finite_count:
            text += f": mean {self.total / self.finite_count:.6g}, largest {self.maximum:.6g}"
        if infinite_count := row_count - self.finite_count:
            text += f"; {infinite_count:,} are +inf (no samples, or none expected)"
        return text


def score_counts(
    path: Path,
    array_name: str | None,
    last_path: Path | None,
    last_array_name: str | None,
    priors: Sequence[float],
    signed: bool,
    output_path: Path,
) -> None:
    """Write ζ of each row of the counts in `path`, and print a summary."""
    counts = StoredArray(path, array_name, "--array")
    if last_path is None and last_array_name is not None:
        raise ValueError("--last-array needs --last, the file that holds it")
    windows = None if last_path is None else StoredArray(last_path, last_array_name, "--last-array")
    _check_shapes(counts, windows)
    prior = _validate_prior(priors, counts.shape[-1])
    check_output(output_path, [".npy", *TABLE_SUFFIXES], [path, last_path or path])

    batch_shape, row_count = counts.shape[:-1], math.prod(counts.shape[:-1])
    summary = _Summary()

    def score_batches() -> Iterator[tuple[int, np.ndarray]]:
        with progress_bar("rows") as report_progress:
            for start, zeta in _compute_batches(counts, windows, prior, signed):
                summary.add_batch(zeta)
                yield start, zeta
                report_progress(start + len(zeta), row_count)

    dtype = np.dtype(jnp.result_type(float))
    if output_path.suffix.lower() == ".npy":
        with open_npy(output_path, batch_shape, dtype) as file:
            file.writelines(zeta.data for _, zeta in score_batches())
    else:
        batches = score_batches() if row_count else [(0, np.zeros(0, dtype))]
        _write_indexed_table(batches, batch_shape, output_path)
    print(f"Wrote ζ of {row_count:,} rows to {output_path}{summary.describe(row_count)}.")


def _check_shapes(counts: StoredArray, windows: StoredArray | None) -> None:
    if not counts.shape or not counts.shape[-1]:
        raise ValueError(f"{counts.path} must have shape [..., K], not {counts.shape}")
    if windows is None:
        return
    if windows.is_sparse:
        raise ValueError(f"--last must be a dense array, but {windows.path} is sparse")
    if (batch_shape := counts.shape[:-1]) not in (windows.shape, windows.shape[:-1]):
        raise ValueError(
            f"--last must have shape {batch_shape}, one outcome for each row, not {windows.shape}"
        )


def _validate_prior(priors: Sequence[float], outcome_count: int) -> np.ndarray:
    if len(priors) not in (1, outcome_count):
        raise ValueError(f"--prior must be one number, or {outcome_count}, one for each outcome")
    return np.array([arguments.validate_prior(prior, 1) for prior in priors]).squeeze()


def _compute_batches(
    counts: StoredArray, windows: StoredArray | None, prior: np.ndarray, signed: bool
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of each batch's first row, and the batch's ζ."""
    batch_shape, row_count = counts.shape[:-1], math.prod(counts.shape[:-1])
    window_length = math.prod(windows.shape[len(batch_shape) :]) if windows else 1
    row_bytes = 8 * max(1 if counts.is_sparse else counts.shape[-1], window_length)
    batch_size = max(1, _BATCH_BYTES // row_bytes // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    for first_new_row in range(0, row_count, batch_size):
        stop = min(first_new_row + batch_size, row_count)
        start = max(stop - batch_size, 0)  # The last batch overlaps, to reuse the compiled shape.
        rows = counts.read_rows(batch_shape, start, stop)
        window = None if windows is None else windows.read_rows(batch_shape, start, stop)
        if window is None:
            zeta = np.asarray(jz.unordered_zeta(rows, prior, signed=signed))
        else:
            zeta = np.asarray(jz.window_zeta(rows, _convert_outcomes(window), prior, signed=signed))
        if np.isnan(zeta.max()):
            row = int(np.isnan(zeta).argmax())
            row_counts = rows[row] if isinstance(rows, np.ndarray) else rows[[row]].toarray()[0]
            reason = _diagnose_row(row_counts, None if window is None else window[row])
            index = tuple(map(int, np.unravel_index(start + row, batch_shape)))
            raise ValueError(f"{counts.path}: {jz.BadRowError(index, reason)}")
        yield first_new_row, zeta[first_new_row - start :]


def _is_index(values: np.ndarray) -> np.ndarray:
    """Return whether each float is an integer that int32 can hold."""
    return (values == np.floor(values)) & (np.abs(values) < np.float64(2**31))


def _convert_outcomes(window: np.ndarray) -> np.ndarray:
    """Convert floats, as `numpy.loadtxt` returns them, to integers; any other value to −1."""
    if window.dtype.kind != "f":
        return window
    return np.where(_is_index(window), window, -1).astype(np.int32)


def _diagnose_row(counts: np.ndarray, window: np.ndarray | None) -> str:
    """Return the reason why ζ of this row is NaN."""
    try:
        jz.check(counts)
        if window is not None:
            samples = window[max(len(window) - int(counts.sum(dtype=float)), 0) :]
            if samples.dtype.kind == "f" and not (is_index := _is_index(samples)).all():
                return f"--last has {samples[is_index.argmin()]!s}, expected an integer outcome"
            jz.check(counts, _convert_outcomes(window))
    except jz.BadRowError as error:
        return error.reason
    return "its counts are too large"


def _write_indexed_table(
    batches: Iterable[tuple[int, np.ndarray]], batch_shape: tuple[int, ...], path: Path
) -> None:
    """Write a CSV or Parquet file with the columns index_0, index_1, ... and zeta."""
    from jaxzeta.cli.score_tables import pa, write_tables  # noqa: PLC0415

    def make_table(start: int, zeta: np.ndarray) -> pa.Table:
        rows = np.arange(start, start + len(zeta))
        indices = np.unravel_index(rows, batch_shape) if batch_shape else ()
        return pa.table({f"index_{axis}": x for axis, x in enumerate(indices)} | {"zeta": zeta})

    write_tables((make_table(*batch) for batch in batches), path)
