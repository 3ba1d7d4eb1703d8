"""Which GPUs a task of a job scheduler uses.

JAX's own detection gives a task the one GPU whose index is the task's index on its node. That
leaves GPUs idle if there are fewer tasks, and fails if each task sees only its own GPU.
"""

import importlib
import os
import re

SCHEDULERS = ("slurm", "ompi", "mpi4py")


def select_local_device_ids(scheduler: str) -> list[int] | None:
    """Return `local_device_ids` for `jax.distributed.initialize`.

    An empty list selects every visible GPU, and None leaves the choice to JAX.
    """
    if "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    task_index, task_count = _get_local_tasks(scheduler)
    if task_count == 1 or _has_own_gpus():
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    if visible is None or task_count is None:
        return None
    # With fewer visible GPUs than tasks, a launcher has already assigned them to this task.
    gpu_count = len(visible.split(","))
    return [] if gpu_count < task_count else list(range(task_index, gpu_count, task_count))


def _has_own_gpus() -> bool:
    """Return whether Slurm shows each task only the GPUs that it has bound to that task."""
    binding = os.environ.get("SLURM_GPU_BIND") or os.environ.get("SLURM_TRES_BIND", "")
    if binding.endswith("none"):
        return False
    is_per_task = "SLURM_GPUS_PER_TASK" in os.environ
    return (
        is_per_task or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "") or "per_task" in binding
    )


def _get_local_tasks(scheduler: str) -> tuple[int, int | None]:
    """Return this task's index on its node, and the node's number of tasks if it is known."""
    if scheduler == "mpi4py":
        mpi = importlib.import_module("mpi4py.MPI")
        node = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
        return node.Get_rank(), node.Get_size()
    if scheduler == "ompi":
        return (
            int(os.environ["OMPI_COMM_WORLD_LOCAL_RANK"]),
            int(os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"]),
        )
    # "2(x3),1" is three nodes with two tasks each, and then a node with one.
    layout = os.environ.get("SLURM_STEP_TASKS_PER_NODE") or os.environ.get("SLURM_TASKS_PER_NODE")
    counts_by_node = [
        int(count)
        for count, repeats in re.findall(r"(\d+)(?:\(x(\d+)\))?", layout or "")
        for _ in range(int(repeats or 1))
    ]
    task_count = dict(enumerate(counts_by_node)).get(int(os.environ.get("SLURM_NODEID", 0)))
    if os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_STEP_NUM_NODES"):
        task_count = 1
    return int(os.environ["SLURM_LOCALID"]), task_count
