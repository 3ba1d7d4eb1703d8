"""Recognising and validating SciPy sparse counts, without importing SciPy for dense ones."""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from jaxzeta.validation import arguments
from jaxzeta.validation.errors import ArgumentError

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

CountsInput: TypeAlias = "arguments.ArrayInput | sparray | spmatrix"
"""Counts: any `ArrayInput`, or a two-dimensional SciPy sparse array or matrix."""


def is_sparse(value: object) -> bool:
    """Return whether `value` is a SciPy sparse array or matrix."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def validate_sparse_counts(name: str, value: Any) -> "csr_array":
    """Return counts `[rows, K]` in canonical CSR format. `value` is not modified."""
    from scipy.sparse import csr_array  # noqa: PLC0415 - Only sparse input needs it.

    if not is_sparse(value):
        value = arguments.validate_array(name, value)
    if value.ndim != 2 or value.shape[1] == 0:
        raise ArgumentError(
            name, f"must have shape [rows, K] with sparse counts, not {value.shape}"
        )
    matrix = csr_array(value)
    arguments.validate_array(name, matrix.data)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix
