"""The compiled programs of a sweep, each of which serves many cells on all local devices."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxzeta.backends.selection import select_backend_name, use_backend
from jaxzeta.expectation import blocks, draws, residual
from jaxzeta.expectation.sources import Source
from jaxzeta.expectation.standard_error import compute_draw_bound
from jaxzeta.expectation.windows import get_window_row_size
from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.sampling.streams import Stream
from jaxzeta.sweeps.checkpoint import derive_cell_seed
from jaxzeta.sweeps.grid import Cell

MAX_TASK_STEPS = 16
"""The most steps in one task: a fraction of a second on any device."""

_BY_DEVICE = PartitionSpec("devices")


class DirectModel(NamedTuple):
    """The traced arguments of the estimator that draws the counts of all K outcomes."""

    n: AnyArray
    source: Source
    prior: AnyArray
    k: AnyArray


class CellInputs(NamedTuple):
    """A cell's arguments to its program, and the bound on one of its draws."""

    seed: AnyArray
    model: DirectModel | residual.ResidualModel
    bound: AnyArray


class Task(NamedTuple):
    """The consecutive steps of one cell that one device computes. Padding has no steps."""

    inputs: CellInputs
    first_block_index: AnyArray
    step_count: AnyArray


class ProgramSpec(NamedTuple):
    """The static arguments of a program. `max_k` is the exact k for the residual estimator.

    The backend and `is_x64` are thread-local settings of the caller, which another thread traces.
    """

    layout: blocks.Layout
    max_k: int
    signed: bool
    backend_name: str
    is_x64: bool


def uses_residual(cell: Cell) -> bool:
    """Return whether the cell is simulated with the residual estimator, at O(k) a draw."""
    return residual.is_residual_preferred(cell.source.outcome_count, cell.k)


def get_row_size(cell: Cell) -> int:
    """Return the working size of one draw, in entries. It determines the block size."""
    return get_window_row_size(cell.k) if uses_residual(cell) else cell.source.outcome_count


def get_block_size(cell: Cell) -> int:
    """Return the number of draws in one of the cell's blocks."""
    return blocks.get_block_size(get_row_size(cell))


def group_by_program(cells: Sequence[Cell], max_draws: int) -> list[tuple[ProgramSpec, list[Cell]]]:
    """Return groups of cells whose inputs have the same shapes, each with its program's spec.

    The slowest program is first, so that its draws overlap the compilation of the others.
    """
    groups: dict[object, list[Cell]] = {}
    for cell in sorted(cells, key=get_row_size, reverse=True):
        is_dirichlet = cell.source.concentration is not None
        if uses_residual(cell):
            groups.setdefault((cell.k, is_dirichlet or cell.source, True), []).append(cell)
        else:
            groups.setdefault((cell.source.outcome_count, is_dirichlet, False), []).append(cell)
    return [(_make_spec(group, max_draws), group) for group in groups.values()]


def _make_spec(cells: Sequence[Cell], max_draws: int) -> ProgramSpec:
    row_size = get_row_size(cells[0])
    # A sweep computes whole blocks, which a layout for a single block would shrink.
    layout = blocks.choose_layout(row_size, max(max_draws, 2 * get_block_size(cells[0])))
    max_k = max(cell.k for cell in cells)
    return ProgramSpec(layout, max_k, cells[0].signed, select_backend_name(), jax.enable_x64.value)


def make_cell_inputs(cell: Cell, seed: int) -> CellInputs:
    """Return the cell's inputs, as NumPy arrays."""
    source = cell.source.make_source()
    if uses_residual(cell):
        model = residual.make_residual_model(cell.n, source, cell.prior, cell.k, cell.signed)
        # The label keeps these draws independent of any that the direct estimator has stored.
        return CellInputs(derive_cell_seed(seed, cell, "residual"), model, np.array(model.bound))
    return CellInputs(
        derive_cell_seed(seed, cell),
        DirectModel(
            np.array(cell.n, np.int32), source, np.array(cell.prior), np.array(cell.k, np.int32)
        ),
        np.array(compute_draw_bound(cell.n, source, cell.prior, cell.k)),
    )


def transfer_tasks(tasks: Sequence[Task]) -> Task:
    """Return the tasks, one for each local device, stacked and sharded along the first axis."""
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *tasks)
    return jax.device_put(stacked, NamedSharding(_make_local_mesh(), _BY_DEVICE))


def lower_program(spec: ProgramSpec, inputs: CellInputs) -> jax.stages.Lowered:
    """Trace and lower the program for inputs of these shapes.

    It maps the result of `transfer_tasks` to the mean and the squared deviations of each block,
    `[devices, MAX_TASK_STEPS * blocks_per_step, 2]`.
    """
    mesh = _make_local_mesh()
    task = Task(inputs, np.zeros((), np.int32), np.zeros((), np.int32))
    with jax.enable_x64(spec.is_x64), use_backend(spec.backend_name):
        return _make_program(spec, mesh).lower(transfer_tasks([task] * mesh.size))


def _make_local_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("devices",))


@functools.lru_cache(maxsize=64)
def _make_program(spec: ProgramSpec, mesh: Mesh) -> jax.stages.Wrapped:
    def run_sweep_task(tasks: Task) -> Array:
        return _compute_block_moments(jax.tree.map(lambda leaf: leaf[0], tasks), spec)[None]

    return jax.jit(
        jax.shard_map(
            run_sweep_task, mesh=mesh, in_specs=_BY_DEVICE, out_specs=_BY_DEVICE, check_vma=False
        )
    )


def _compute_block_moments(task: Task, spec: ProgramSpec) -> Array:
    block_size, blocks_per_step = spec.layout
    stream = Stream(task.inputs.seed[0], task.inputs.seed[1], jnp.uint32(0), jnp.uint32(0))
    draw = _make_draw_function(task.inputs.model, spec)
    first_indices = task.first_block_index + jnp.arange(blocks_per_step, dtype=jnp.int32)

    def compute_step(step: Array, moments: Array) -> Array:
        values = blocks.sample_blocks(
            draw, stream, first_indices + step * blocks_per_step, block_size
        )
        mean = values.mean(1)
        deviations = values - mean[:, None]
        # The mean of the deviations corrects the rounding error of the first mean.
        step_moments = jnp.stack([mean + deviations.mean(1), (deviations**2).sum(1)], axis=1)
        return lax.dynamic_update_index_in_dim(moments, step_moments, step, 0)

    # A traced step count costs one scalar transfer per step, and no step is ever padding.
    moments = jnp.zeros((MAX_TASK_STEPS, blocks_per_step, 2))
    return lax.fori_loop(jnp.int32(0), task.step_count, compute_step, moments).reshape(-1, 2)


def _make_draw_function(
    model: DirectModel | residual.ResidualModel, spec: ProgramSpec
) -> blocks.DrawFunction:
    if not isinstance(model, DirectModel):
        return lambda stream: residual.sample_residual_zeta(stream, model, spec.max_k, spec.signed)
    traced_model = draws.make_model(jnp.asarray(model.n), model.source, model.prior)
    return lambda stream: draws.sample_averaged_zeta(
        stream, traced_model, jnp.asarray(model.k), spec.max_k, spec.signed
    )
