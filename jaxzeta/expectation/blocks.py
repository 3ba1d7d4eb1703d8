"""Monte Carlo draws in numbered blocks, whose values do not depend on how they are scheduled."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int32

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.sampling.streams import Stream
from jaxzeta.validation import limits

DrawFunction: TypeAlias = Callable[[Stream], Array]
"""Maps streams `[rows]` to floats `[..., rows]`. Leading axes hold separate estimators."""

_BLOCK_SIZES = (20_000, 10_000, 5_000, 2_000, 1_000, 500, 200, 100, 50, 20, 10, 5)
_MAX_BLOCK_ENTRIES = 640_000
_MIN_STEP_DRAWS = 64
_SHORT_RUN_BLOCKS, _SHORT_RUN_BLOCKS_PER_STEP = 128, 8


class Layout(NamedTuple):
    """The draws in a block, and the number of blocks that are computed together."""

    block_size: int
    blocks_per_step: int


def get_block_size(row_size: int) -> int:
    """Return the draws in a block, for draws of `row_size` entries. Stored sweeps depend on it."""
    return next((size for size in _BLOCK_SIZES if size * row_size <= _MAX_BLOCK_ENTRIES), 2)


def get_max_draws(row_size: int) -> int:
    """Return the largest accepted `draws`: block indices are 32-bit integers."""
    return min(limits.MAX_DRAWS, get_block_size(row_size) * 10**9)


def choose_layout(row_size: int, draws: int | None = None) -> Layout:
    """Return the backend's layout for `draws` draws, or for any number if it is None.

    Layouts come in a few sizes, so that a new `draws` rarely needs a new program.
    """
    block_size = get_block_size(row_size)
    blocks_per_step = max(1, get_backend().BATCH_ENTRY_COUNT // (block_size * max(row_size, 32)))
    if draws is None or draws > _SHORT_RUN_BLOCKS * block_size:
        return Layout(block_size, blocks_per_step)
    if draws > block_size:
        return Layout(block_size, min(blocks_per_step, _SHORT_RUN_BLOCKS_PER_STEP))
    granularity = max(_MIN_STEP_DRAWS, 2 ** draws.bit_length() // 32)  # Pads by at most 1/16.
    return Layout(min(block_size, -(-draws // granularity) * granularity), 1)


def sample_blocks(
    draw: DrawFunction, stream: Stream, block_indices: Int32[Array, " blocks"], block_size: int
) -> Float[Array, "... blocks block_size"]:
    """Return the draws of the given blocks. The seeds of `stream` are scalars or `[blocks]`."""
    block_count, blocks = len(block_indices), stream.fork(block_indices)
    seed0, seed1 = (
        seed[0] if block_count == 1 else jnp.repeat(seed, block_size)
        for seed in (blocks.seed0, blocks.seed1)
    )
    row = jnp.tile(jnp.arange(block_size, dtype=jnp.uint32), block_count)
    values = draw(Stream(seed0, seed1, row, stream.column))
    return get_backend().materialize_array(values).reshape(*values.shape[:-1], -1, block_size)


class Steps(NamedTuple):
    """A number of draws as two int32 values, since it may exceed 2³¹."""

    step_count: np.int32 | Array
    last_step_draws: np.int32 | Array


def split_into_steps(draws: int, layout: Layout) -> Steps:
    """Return the steps that make `draws` draws."""
    full_steps, remainder = divmod(draws - 1, layout.block_size * layout.blocks_per_step)
    return Steps(np.int32(full_steps + 1), np.int32(remainder + 1))


def accumulate_moments(
    draw: DrawFunction, stream: Stream, steps: Steps, layout: Layout, zero: Float[Array, "..."]
) -> tuple[Float[Array, ""], Float[Array, "..."], Float[Array, "..."]]:
    """Return the number of draws, their mean and their sum of squared deviations.

    `zero` is a float 0 for each estimator. Under `shard_map`, it varies with every array that
    `draw` closes over.
    """
    step_draws = layout.block_size * layout.blocks_per_step
    block_offsets = jnp.arange(layout.blocks_per_step, dtype=jnp.int32)

    def add_step(step: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        center, sums, compensation = carry
        block_indices = step * layout.blocks_per_step + block_offsets
        values = sample_blocks(draw, stream, block_indices, layout.block_size)
        values = values.reshape(*values.shape[:-2], step_draws)
        active_count = jnp.where(step < steps.step_count - 1, step_draws, steps.last_step_draws)
        active_mask = lax.broadcasted_iota(jnp.int32, values.shape, values.ndim - 1) < active_count
        # Kahan summation of the deviations from the first step's mean: a float32 sum would stall.
        center = jnp.where(step == 0, jnp.where(jnp.isinf(values), 0, values).mean(-1), center)
        deviations = jnp.where(active_mask, values - center[..., None], 0)
        addend = jnp.stack([deviations.sum(-1), (deviations**2).sum(-1)]) - compensation
        total = sums + addend
        return center, total, jnp.where(jnp.isinf(total), 0, (total - sums) - addend)

    zero += jnp.zeros_like(stream.seed0, zero.dtype)
    sums = jnp.stack([zero, zero])
    center, (total, squares), _ = lax.fori_loop(
        jnp.int32(0), steps.step_count, add_step, (zero, sums, sums)
    )
    draws = cast_to_float(steps.step_count - 1) * step_draws + cast_to_float(steps.last_step_draws)
    return draws, center + total / draws, jnp.maximum(squares - total * (total / draws), 0)
