"""The compiled programs behind `TrackerMethods`, whose arguments are already validated."""

import functools
from typing import Any, Protocol, TypeVar

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import PyTree

from jaxzeta import backends
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.tracking import counting
from jaxzeta.tracking.counting import Info
from jaxzeta.tracking.layout import Layout, Shape, flatten_batch
from jaxzeta.tracking.sharding import call_replicated
from jaxzeta.validation.errors import ArgumentError

Result_co = TypeVar("Result_co", covariant=True)


class Program(Protocol[Result_co]):
    """A function of a layout, a batch's shape, a state and further pytrees of arrays."""

    def __call__(
        self, layout: Layout, batch_shape: Shape, state: PyTree, *args: Any, **kwargs: Any
    ) -> Result_co:
        """Run the program."""


def _compile_program(
    function: Program[Result_co], *, donate_state: bool = False
) -> Program[Result_co]:
    """Return `function` compiled, after a check of the state, for inputs of any sharding."""

    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__"))
    def run_program(layout: Layout, batch_shape: Shape, state: PyTree, *arrays: Any) -> Result_co:
        try:
            chex.assert_trees_all_equal_shapes_and_dtypes(state, jax.eval_shape(layout.init_state))
        except AssertionError as error:
            raise ArgumentError("state", f"does not fit this tracker's sizes: {error}") from None
        return call_replicated(lambda x: function(layout, batch_shape, *x), (state, *arrays))

    return backends.jit(
        static_argnames=["layout", "batch_shape"], donate_argnames=["state"] if donate_state else []
    )(run_program)


def _update_state(
    layout: Layout,
    batch_shape: Shape,
    state: PyTree,
    pairs: PyTree,
    outcomes: PyTree,
    mask: Array | None,
    prior: Array | float,
    forget: Array | float | None,
) -> tuple[PyTree, Info]:
    mask = _flatten_mask(mask, batch_shape)
    if 0 in batch_shape:
        return state, _create_empty_info(batch_shape)
    state, row, column, is_valid = layout.assign_cells(state, pairs, outcomes, batch_shape, mask)
    table, info = counting.record_samples(
        layout.get_table(state), row, column, cast_to_float(prior), forget
    )
    return layout.replace_table(state, table), _reshape_info(info, batch_shape, is_valid, mask)


update_copy = _compile_program(_update_state)
update_in_place = _compile_program(_update_state, donate_state=True)


@_compile_program
def look_up_pairs(
    layout: Layout, batch_shape: Shape, state: PyTree, pairs: PyTree, prior: Array | float
) -> Info:
    """Return the pairs' `Info`."""
    if 0 in batch_shape:
        return _create_empty_info(batch_shape)
    row, is_valid = layout.find_rows(state, pairs, batch_shape)
    info = counting.look_up_rows(layout.get_table(state), row, cast_to_float(prior))
    return _reshape_info(info, batch_shape, is_valid, True)


@_compile_program
def reset_pairs(
    layout: Layout, batch_shape: Shape, state: PyTree, pairs: PyTree, mask: Array | None
) -> PyTree:
    """Return a state in which the unmasked pairs are unseen."""
    mask = _flatten_mask(mask, batch_shape)
    if 0 in batch_shape:
        return state
    row, _ = layout.find_rows(state, pairs, batch_shape)
    return layout.clear_rows(state, jnp.where(mask, row, len(layout.get_table(state).visits)))


@_compile_program
def gather_counts(layout: Layout, batch_shape: Shape, state: PyTree, pairs: PyTree) -> Array:
    """Return the pairs' counts, `[*batch, K]`."""
    counts = layout.get_table(state).counts
    if 0 in batch_shape:
        return jnp.zeros((*batch_shape, counts.shape[1]), jnp.int32)
    row, _ = layout.find_rows(state, pairs, batch_shape)
    return counts.at[row.reshape(batch_shape)].get(mode="fill", fill_value=0)


def _flatten_mask(mask: Array | None, batch_shape: Shape) -> Array:
    return flatten_batch("mask", jnp.asarray(True) if mask is None else mask, batch_shape)


def _create_empty_info(batch_shape: Shape) -> Info:
    return Info(*(jnp.zeros(batch_shape, dtype) for dtype in (float, jnp.int32, bool)))


def _reshape_info(info: Info, batch_shape: Shape, is_valid: Array, mask: Array | bool) -> Info:
    """Return `info` in the batch's shape, with ζ = 0 where masked, and else NaN where invalid."""
    zeta = jnp.where(mask, jnp.where(is_valid, info.zeta, jnp.nan), 0)
    return Info(*(x.reshape(batch_shape) for x in info._replace(zeta=zeta)))
