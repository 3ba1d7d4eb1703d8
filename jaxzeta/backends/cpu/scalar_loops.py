"""Loops that process a batch one element at a time.

XLA compiles a loop to one native function if its body, nested loops included, accesses under
1,024 bytes and has no scatter or sort. Otherwise each operation is dispatched separately, which
is some 50 times slower. tests/tracking/test_backends.py checks that every loop here qualifies.
"""

from typing import Any, Protocol, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import PyTree

Carry = TypeVar("Carry")


class LoopBody(Protocol[Carry]):
    """One iteration of `run_loop`."""

    def __call__(self, index: Array, carry: Carry, /) -> Carry:
        """Return the next carry."""


class BatchFunction(Protocol):
    """A sequential pass over `batch`, whose row indices are relative to `base`."""

    def __call__(self, table: Any, base: Array, batch: Any, /) -> tuple[Any, Any]:
        """Return the new table, or None if it is only read, and the outputs for the batch."""


def load_element(array: Array, *index: Array) -> Array:
    """Return one element. An index that is out of range is clamped."""
    return lax.dynamic_slice(array, index, (1,) * array.ndim, allow_negative_indices=False).reshape(
        ()
    )


def store_element(array: Array, value: Array, *index: Array, where: Array | None = None) -> Array:
    """Return `array` with one element replaced, unless `where` is false."""
    if where is not None:
        value = lax.select(where, value, load_element(array, *index))
    return lax.dynamic_update_slice(
        array, value.reshape((1,) * array.ndim), index, allow_negative_indices=False
    )


def add_element(array: Array, increment: Array, *index: Array) -> tuple[Array, Array]:
    """Return `array` with one element incremented, and that element's new value."""
    array = store_element(
        array, load_element(array, *index) + increment.astype(array.dtype), *index
    )
    return array, load_element(array, *index)


def run_loop(count: Array | int, body: LoopBody[Carry], carry: Carry) -> Carry:
    """Run `body` for the int32 indices below `count`."""
    return lax.while_loop(
        lambda state: state[0] < count,
        lambda state: (state[0] + 1, body(*state)),
        (jnp.int32(0), carry),
    )[1]


def run_batch(
    function: BatchFunction, table: PyTree, batch: PyTree, *, is_read_only: bool = False
) -> tuple[PyTree, PyTree]:
    """Call `function`, which stays one scalar loop under `vmap`.

    The arrays of `table` have rows, and those of `batch` have transitions, on the first axis.
    `vmap` would turn loads and stores into gathers and scatters. Here it concatenates the tables
    and the batches, and `base` is the first row of each transition's table.
    """

    @jax.custom_batching.custom_vmap
    def call(*inputs: PyTree) -> tuple[PyTree, PyTree]:
        return function(*jax.tree.map(_replicate_array, inputs))

    @call.def_vmap
    def concatenate_batches(
        axis_size: int, is_batched: PyTree, table: PyTree, base: Array, batch: PyTree
    ) -> tuple[PyTree, PyTree]:
        def merge_axes(array: Array, has_axis: bool) -> Array:
            return lax.collapse(array if has_axis else lax.broadcast(array, (axis_size,)), 0, 2)

        base, batch = jax.tree.map(merge_axes, (base, batch), tuple(is_batched[1:]))
        if not is_read_only or any(jax.tree.leaves(is_batched[0])):
            table = jax.tree.map(merge_axes, table, is_batched[0])
            row_count = len(jax.tree.leaves(table)[0]) // axis_size
            first_row = jnp.arange(axis_size, dtype=jnp.int32) * row_count
            base += jnp.repeat(first_row, len(base) // axis_size)
        outputs = jax.tree.map(
            lambda array: array.reshape(axis_size, -1, *array.shape[1:]), call(table, base, batch)
        )
        return outputs, jax.tree.map(lambda _: True, outputs)

    first = jax.tree.leaves(batch)[0]
    return call(table, jnp.zeros_like(first, jnp.int32, shape=len(first)), batch)


def _replicate_array(array: Array) -> Array:
    """Gather a sharded array before a loop, in which XLA would gather it for each element."""
    mesh = jax.typeof(array).sharding.mesh
    if not mesh.are_all_axes_auto:
        return array
    return lax.with_sharding_constraint(array, jax.NamedSharding(mesh, jax.P()))
