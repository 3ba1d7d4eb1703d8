"""The operations that a backend implements. Backends differ only in speed and rounding."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jax import Array

from jaxzeta.backends.grouping import GroupingOperations


class Window(NamedTuple):
    """Indices `[..., k]`, of which each row uses those from position `start` `[...]` on.

    A used index that is out of range makes its row's result arbitrary.
    """

    indices: Array
    start: Array


class RowFunction(Protocol):
    """Maps scalars and arrays `[..., entries]` of one rank to floats `[...]`, row by row."""

    def __call__(self, *arrays: Any, **kwargs: Any) -> Array:
        """Return one value for each row."""


class TermFunction(Protocol):
    """An elementwise function whose results are summed along an axis."""

    def __call__(self, *arguments: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Return the terms, given one entry of each array and then the pytrees of row values."""


class AttemptFunction(Protocol):
    """One attempt of a rejection sampler, elementwise over scalars and two-dimensional arrays."""

    def __call__(self, attempt: int | Array, /, *arguments: Any, **kwargs: Any) -> Array:
        """Return the proposed floats, with NaN for those that are rejected."""


class Backend(Protocol):
    """The device-specific operations. The packages `cpu` and `gpu` implement them."""

    BATCH_ENTRY_COUNT: int
    """How many entries to sample in one batch."""

    @property
    def grouping(self) -> GroupingOperations:
        """The operations of the trackers."""

    def prepare_host_array(self, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Return `array` with this dtype, in the memory layout that transfers fastest."""

    def choose_batch_start(self, array: np.ndarray, starts: range) -> int:
        """Return the first of `starts` from which the rows of `array` transfer fastest."""

    def materialize_array(self, x: Array) -> Array:
        """Return the float array `x`, computed once and not again for each of its uses."""

    def map_rows(self, function: RowFunction, *arrays: Array) -> Array:
        """Return `function(*arrays)`. It need not be differentiable."""

    def sum_arrays(self, *arrays: Array, axis: int = -1) -> tuple[Array, ...]:
        """Return the sum of each broadcast array along axis 0 or −1; `any` for booleans."""

    def sum_counts(self, counts: Array) -> Array:
        """Return each row's total, rounded once to a float, or NaN if it holds an invalid count."""

    def sum_counts_and_take(self, counts: Array, index: Array) -> tuple[Array, Array]:
        """Return `sum_counts(counts)` and `counts[..., index]`, in one pass where that is faster.

        An index out of range gives an arbitrary value.
        """

    def sum_terms(
        self, function: TermFunction, arrays: Sequence[Array], *row_values: Any, axis: int = -1
    ) -> tuple[Array, ...]:
        """Return the sums of `function(*arrays, *row_values)` along axis 0 or −1.

        The arrays broadcast together. `row_values` are pytrees of arrays that lack that axis.
        """

    def sum_bin_terms(
        self, function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
    ) -> tuple[Array, ...]:
        """Return the sums of `function(multiplicity, *entries, *row_values)` over all K bins.

        The float `tables` broadcast against the first, which is `[..., K]`. For each bin,
        `multiplicity` is how often `window` holds it, and `entries` has each table's value.
        """

    def sum_distinct_terms(
        self, function: TermFunction, window: Window, tables: Sequence[Array], *row_values: Any
    ) -> tuple[Array, ...]:
        """Return `sum_bin_terms` at a cost of k terms, if the terms are 0 for multiplicity 0."""

    def compute_maximum(self, x: Array, axis: int) -> Array:
        """Return the maximum along axis 0 or −1, kept with length 1. Its derivative may be 0."""

    def choose_batch_size(self, row_count: int, row_size: int) -> int:
        """Return how many of `row_count` rows of `row_size` entries to sample together."""

    def choose_outcome_axis(self, outcome_count: int) -> int:
        """Return the axis, 0 or 1, along which to lay out outcomes that must end up last."""

    def choose_tree_width(self, row_count: int, outcome_count: int) -> int:
        """Return how many nodes of each row's multinomial tree to split together."""

    def compute_log(self, x: Array, /) -> Array:
        """Return the logarithm of positive, finite floats."""

    def compute_normal_quantile(self, level: Array) -> Array:
        """Return the standard normal's quantile, for levels in (0, 1)."""

    def sample_with_rejection(self, attempt: AttemptFunction, *arguments: Any) -> Array:
        """Return each entry's first value that is not NaN, of `attempt(i, *arguments)`, i ≥ 0."""
