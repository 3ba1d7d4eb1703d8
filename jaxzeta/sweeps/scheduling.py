"""The distribution of the cells' blocks over all devices of all processes.

Every process plans the same tasks, runs its share, and merges all results in block order. Worker
threads trace, compile and launch the programs, so the devices run while the host merges.
"""

import collections
import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jax.stages import Compiled

from jaxzeta.expectation.blocks import Layout
from jaxzeta.sweeps import programs
from jaxzeta.sweeps.grid import Cell
from jaxzeta.sweeps.moments import Moments, StoppingRule
from jaxzeta.sweeps.processes import gather_arrays
from jaxzeta.sweeps.programs import CellInputs, ProgramSpec, Task

_MAX_PENDING_DISPATCHES = 3
_MAX_PENDING_PROGRAMS = 8
_MAX_CACHED_INPUTS = 64


class Assignment(NamedTuple):
    """The blocks of one cell that one device computes in one dispatch."""

    cell: Cell
    first_block_index: int
    step_count: int


@contextlib.contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield an executor. On exit, queued calls are cancelled and running ones are not awaited."""
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def measure_cells(
    cells: Sequence[Cell],
    moments: dict[Cell, Moments],
    rule: StoppingRule,
    seed: int,
    tracer: Executor,
) -> Generator[list[Cell], None, None]:
    """Update `moments` until every cell is complete, and yield the cells of each update.

    The first value is an empty list, yielded once the first programs are queued on `tracer`.
    """
    get_inputs = functools.lru_cache(_MAX_CACHED_INPUTS)(
        functools.partial(programs.make_cell_inputs, seed=seed)
    )
    incomplete_cells = [
        cell
        for cell in cells
        if not rule.is_complete(moments.get(cell, Moments()), programs.get_block_size(cell))
    ]
    groups = programs.group_by_program(incomplete_cells, rule.max_draws)
    with open_thread_pool(os.cpu_count() or 1) as compiler, open_thread_pool(1) as launcher:

        def start_compilation(spec: ProgramSpec, group: list[Cell]) -> Future[Compiled]:
            return compiler.submit(programs.lower_program(spec, get_inputs(group[0])).compile)

        traces = (tracer.submit(start_compilation, *group) for group in groups)
        pending = collections.deque(itertools.islice(traces, _MAX_PENDING_PROGRAMS))
        yield []
        for spec, group in groups:
            launch = functools.partial(launcher.submit, pending.popleft().result().result())
            pending.extend(itertools.islice(traces, 1))
            yield from _run_program(launch, _Queue(group, moments, rule, spec.layout), get_inputs)


class _Queue:
    """The incomplete cells of one program, and the next block that each has to be assigned."""

    def __init__(
        self, cells: list[Cell], moments: dict[Cell, Moments], rule: StoppingRule, layout: Layout
    ) -> None:
        self._moments, self._rule, self._layout = moments, rule, layout
        self._next_block_index = {
            cell: moments.get(cell, Moments()).count_blocks(layout.block_size) for cell in cells
        }
        self._ready_cells = collections.OrderedDict.fromkeys(cells)

    def assign(self, device_count: int) -> list[Assignment]:
        """Return at most one assignment for each device, all with the same number of steps."""
        assignments: list[Assignment] = []
        step_count = 0
        while self._ready_cells and len(assignments) < device_count:
            cell = next(iter(self._ready_cells))
            unassigned_steps = self._count_unassigned_steps(cell)
            if unassigned_steps <= 0:
                del self._ready_cells[cell]
                continue
            step_count = step_count or min(
                max(unassigned_steps // device_count, 1), programs.MAX_TASK_STEPS
            )
            assignments.append(Assignment(cell, self._next_block_index[cell], step_count))
            self._next_block_index[cell] += step_count * self._layout.blocks_per_step
        return assignments

    def merge(self, assignment: Assignment, blocks: np.ndarray, bound: float) -> None:
        """Merge the blocks of an assignment in order, and discard those past the cell's end."""
        cell, block_size = assignment.cell, self._layout.block_size
        blocks = blocks[: assignment.step_count * self._layout.blocks_per_step]
        moments = self._moments.get(cell, Moments())
        while len(blocks) and not self._rule.is_complete(moments, block_size):
            block_count = self._rule.count_blocks_to_check(moments, block_size)
            moments = moments.merge_blocks(blocks[:block_count], block_size, bound)
            blocks = blocks[block_count:]
        self._moments[cell] = moments
        self._ready_cells.setdefault(cell)  # With rtol, it may need more draws than predicted.

    def _count_unassigned_steps(self, cell: Cell) -> int:
        block_size, blocks_per_step = self._layout
        moments = self._moments.get(cell, Moments())
        missing_draws = self._rule.predict_draws(moments, block_size) - moments.draw_count
        end_index = moments.count_blocks(block_size) + -(-missing_draws // block_size)
        return -((self._next_block_index[cell] - end_index) // blocks_per_step)


def _run_program(
    launch: Callable[[Task], Future[jax.Array]],
    queue: _Queue,
    get_inputs: Callable[[Cell], CellInputs],
) -> Iterator[list[Cell]]:
    device_counts = [len(jax.local_devices(rank)) for rank in range(jax.process_count())]
    first_slot = sum(device_counts[: jax.process_index()])
    local_slots = range(first_slot, first_slot + jax.local_device_count())

    def make_local_tasks(assignments: list[Assignment]) -> Task:
        padding = assignments[0]._replace(step_count=0)
        local = [assignments[slot] if slot < len(assignments) else padding for slot in local_slots]
        return programs.transfer_tasks(
            [
                Task(get_inputs(cell), np.array(first, np.int32), np.array(step_count, np.int32))
                for cell, first, step_count in local
            ]
        )

    def gather_results(local_results: np.ndarray) -> list[np.ndarray]:
        padded = np.resize(local_results, (max(device_counts), *local_results.shape[1:]))
        by_process = zip(gather_arrays(padded), device_counts, strict=True)
        return [blocks for results, count in by_process for blocks in results[:count]]

    pending: collections.deque[tuple[list[Assignment], Future[jax.Array]]] = collections.deque()
    while True:
        while len(pending) < _MAX_PENDING_DISPATCHES and (
            assignments := queue.assign(jax.device_count())
        ):
            pending.append((assignments, launch(make_local_tasks(assignments))))
        if not pending:
            return
        assignments, future = pending.popleft()
        results = gather_results(np.asarray(future.result()))
        for assignment, blocks in zip(assignments, results, strict=False):
            queue.merge(assignment, blocks, float(get_inputs(assignment.cell).bound))
        yield [assignment.cell for assignment in assignments]
