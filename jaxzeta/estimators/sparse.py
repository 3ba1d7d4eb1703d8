"""The estimators for sparse counts, at a cost in the stored entries.

Outcomes with a count of 0 affect ζ only through their total prior. So each row is compressed to
its stored entries and one column for all the others, and then goes to the dense estimator.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.numerics.dtypes import is_integer
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.sparse import CountsInput, validate_sparse_counts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH_ENTRY_COUNT = 2**18


class DenseEstimator(Protocol):
    """An estimator that takes its arrays by name."""

    def __call__(self, **arrays: ArrayInput) -> Array:
        """Return one value for each row."""


class _Batch(NamedTuple):
    """Row indices `[rows]`, and their positions in the CSR data `[rows, width]`, or −1."""

    rows: np.ndarray
    positions: np.ndarray


def map_sparse_rows(
    estimator: DenseEstimator,
    counts: CountsInput,
    prior: ArrayInput,
    *,
    earlier: "CountsInput | None" = None,
    **row_arguments: ArrayInput,
) -> Array:
    """Return `estimator` of each row. `row_arguments` may be `last`, `window` and `margin`."""
    pattern = validate_sparse_counts("counts", counts)
    values = {"counts": pattern.data}
    if earlier is not None:
        pattern = _merge_matrices(pattern, validate_sparse_counts("earlier", earlier))
        values = {"counts": pattern.data.real, "earlier": pattern.data.imag}
    entries = {name: _read_entries(x[: pattern.nnz]) for name, x in values.items()}
    read_priors = _make_prior_reader(_validate_shared_prior(prior, pattern.shape[1]), pattern)
    by_row = {name: _compress_argument(name, x, pattern) for name, x in row_arguments.items()}
    max_length = by_row["window"].shape[1] if "window" in by_row else 1

    result = np.empty(pattern.shape[0], jnp.result_type(float))
    for batch in _make_batches(pattern, max_length):
        arrays = {name: x.take(batch.positions) for name, x in entries.items()}
        arrays |= {name: x[batch.rows] for name, x in by_row.items()}
        result[batch.rows] = estimator(**arrays, prior=read_priors(batch))
    return jnp.asarray(result)


def _make_prior_reader(priors: np.ndarray, pattern: "csr_array") -> Callable[[_Batch], np.ndarray]:
    """Return a function that gives a batch's priors, with all the remaining mass in column 0."""
    if np.all(priors == priors[0]):  # A column of padding then stands for one outcome.

        def read_shared_priors(batch: _Batch) -> np.ndarray:
            column_count = batch.positions.shape[1] - 1
            return priors[0] * np.r_[len(priors) - column_count, np.ones(column_count)]

        return read_shared_priors

    stored = np.append(priors[pattern.indices], 0)
    stored_mass = np.add.reduceat(stored, pattern.indptr[:-1]) * (np.diff(pattern.indptr) > 0)
    total = priors.sum() if np.all(priors >= 0) else np.nan
    stored = stored.astype(jnp.result_type(float))

    def read_row_priors(batch: _Batch) -> np.ndarray:
        row_priors = stored.take(batch.positions)
        row_priors[:, 0] = np.maximum(total - stored_mass[batch.rows], 0)
        return row_priors

    return read_row_priors


def _merge_matrices(counts: "csr_array", earlier: "csr_array") -> "csr_array":
    """Return counts + i · earlier, which stores both values wherever either is not 0."""
    if earlier.shape != counts.shape:
        raise ArgumentError(
            "earlier", f"must have the shape of counts, {counts.shape}, not {earlier.shape}"
        )
    with np.errstate(invalid="ignore"):
        return counts + earlier * np.complex128(1j)


def _read_entries(values: np.ndarray) -> np.ndarray:
    """Return the stored values, as integers if they are whole, and then a 0."""
    narrowed = arguments.validate_counts(values) if values.size else values
    values = np.asarray(narrowed) if is_integer(narrowed) else values
    return np.append(values, values.dtype.type(0))


def _validate_shared_prior(prior: ArrayInput, outcome_count: int) -> np.ndarray:
    if isinstance(prior, jax.core.Tracer):
        raise TypeError("prior must not be traced with sparse counts, which are read on the host")
    if np.ndim(prior := arguments.validate_prior(prior, outcome_count)) > 1:
        raise ArgumentError(
            "prior", f"must be a scalar or a vector with sparse counts, not {np.shape(prior)}"
        )
    return np.broadcast_to(np.asarray(prior, float), outcome_count)


def _compress_argument(name: str, value: ArrayInput, pattern: "csr_array") -> np.ndarray:
    """Broadcast an argument to the rows, and convert outcomes to columns of the compressed rows."""
    row_count, outcome_count = pattern.shape
    if name == "margin":
        array = np.asarray(arguments.validate_finite(name, value))
    else:
        array = np.asarray(arguments.validate_indices(name, value, min_ndim=int(name == "window")))
    split = array.ndim - (name == "window")
    if array.shape[:split] not in ((), (1,), (row_count,)):
        raise ArgumentError(
            name, f"must have one entry for each of {row_count} rows, not {array.shape}"
        )
    array = np.broadcast_to(array, (row_count, *array.shape[split:]))
    if name == "margin" or not array.size:
        return array
    # Column 0 has a count of 0, so an outcome that is absent or out of range makes its row NaN.
    positions = np.arange(1, pattern.nnz + 1, dtype=pattern.indptr.dtype)
    table = type(pattern)((positions, pattern.indices, pattern.indptr), pattern.shape)
    rows = np.repeat(np.arange(row_count), array.size // row_count)
    found = table[rows, array.clip(0, outcome_count - 1).ravel()] - pattern.indptr[rows]
    found = np.maximum(found, 0).astype(np.int32).reshape(array.shape)
    return np.where((array >= 0) & (array < outcome_count), found, 0)


def _make_batches(pattern: "csr_array", min_row_size: int) -> Iterator[_Batch]:
    """Yield rows of similar length in arrays of few shapes, since each shape is compiled once."""
    offsets = pattern.indptr
    lengths, min_length, width = np.diff(offsets), 0, 4
    while min_length <= lengths.max(initial=-1):
        rows = np.flatnonzero((lengths >= min_length) & (lengths < width))
        max_rows = max(1, _BATCH_ENTRY_COUNT // max(width, min_row_size))
        batch_size = min(max_rows, 16 ** -(-len(rows).bit_length() // 4))
        columns = np.arange(min(width, pattern.shape[1] + 1), dtype=offsets.dtype)[:, None]
        for start in range(0, len(rows), batch_size):
            batch = rows.take(np.arange(start, start + batch_size), mode="clip")
            # NumPy is several times faster with the long axis last.
            positions = (offsets[batch] + columns) * (columns <= lengths[batch]) - 1
            positions[0] = -1
            yield _Batch(batch, positions.T.astype(np.intp, order="C"))
        min_length, width = width, width * (2 if len(lengths) > _BATCH_ENTRY_COUNT else 4)
