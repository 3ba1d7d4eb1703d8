"""What differs between the trackers: how pairs map to rows, and outcomes to columns."""

import math
from typing import Protocol, TypeAlias

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int32, PyTree, Shaped

from jaxzeta.tracking.counting import Table
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

Shape: TypeAlias = tuple[int, ...]


class Layout(Protocol):
    """A tracker's sizes and its indexing. It is hashable, and a static argument of `jit`.

    The `validate` methods run on the host and the others are traced. Their vectors have one
    entry for each transition, in row-major order.
    """

    def init_state(self) -> PyTree:
        """Return an empty state."""

    def validate_pairs(self, obs: PyTree, action: ArrayInput) -> tuple[PyTree, Shape]:
        """Return the pairs as a pytree of arrays, and the shape of the batch."""

    def validate_outcomes(self, next_obs: PyTree, batch_shape: Shape) -> PyTree:
        """Return `next_obs` as a pytree of arrays."""

    def find_rows(
        self, state: PyTree, pairs: PyTree, batch_shape: Shape
    ) -> tuple[Int32[Array, " batch"], Bool[Array, " batch"]]:
        """Return each pair's row (the row count if it has none), and whether the pair is valid."""

    def assign_cells(
        self, state: PyTree, pairs: PyTree, outcomes: PyTree, batch_shape: Shape, mask: Array
    ) -> tuple[PyTree, Int32[Array, " batch"], Int32[Array, " batch"], Bool[Array, " batch"]]:
        """Allocate cells. Return the state, and each transition's row, column and validity."""

    def clear_rows(self, state: PyTree, row: Int32[Array, " batch"]) -> PyTree:
        """Return a state in which these rows are empty."""

    def get_table(self, state: PyTree) -> Table:
        """Return the table that `state` holds."""

    def replace_table(self, state: PyTree, table: Table) -> PyTree:
        """Return `state` with another table."""

    def get_all_counts(self, state: PyTree) -> Int32[Array, "S A K"]:
        """Return the counts of every pair."""


def flatten_batch(name: str, array: Array, batch_shape: Shape) -> Shaped[Array, " batch"]:
    """Broadcast the argument `name` to `batch_shape`, and return it as a vector."""
    shapes = {name: array.shape, "action": batch_shape}
    if arguments.broadcast_batch_shapes(**shapes) != batch_shape:
        raise ArgumentError(
            name, f"has shape {array.shape}, but the batch is action's shape, {batch_shape}"
        )
    return jnp.broadcast_to(array, batch_shape).reshape(math.prod(batch_shape))
