"""Communication between the processes of a sweep, which may have different numbers of devices."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxzeta.sweeps.checkpoint import Checkpoint, deserialize_checkpoint, serialize_checkpoint
from jaxzeta.sweeps.directory import open_directory


def gather_arrays(array: np.ndarray) -> np.ndarray:
    """Return every process's `array`, stacked in order of rank. Shapes and dtypes must be equal.

    JAX's `process_allgather` requires equal device counts, so this uses one device per process.
    """
    if jax.process_count() == 1:
        return array[None]
    devices = [jax.local_devices(rank)[0] for rank in range(jax.process_count())]
    mesh = Mesh(np.array(devices), ("processes",))
    # As bytes, because JAX would narrow 64-bit values.
    local_bytes = np.frombuffer(array.tobytes(), np.uint8)[None]
    sharded = jax.make_array_from_callback(
        (mesh.size, array.nbytes),
        NamedSharding(mesh, PartitionSpec("processes")),
        lambda _: local_bytes,
    )
    replicated = jax.jit(_identity, out_shardings=NamedSharding(mesh, PartitionSpec()))(sharded)
    return np.asarray(replicated).view(array.dtype).reshape(mesh.size, *array.shape)


def _identity(array: jax.Array) -> jax.Array:
    return array


def _gather_bytes(content: bytes) -> list[bytes]:
    lengths = gather_arrays(np.array(len(content)))
    padded = gather_arrays(np.frombuffer(content.ljust(lengths.max() + 1), np.uint8))
    return [row[:length].tobytes() for row, length in zip(padded, lengths, strict=True)]


def check_equal_settings(settings: Mapping[str, object]) -> None:
    """Raise `ValueError` on every process unless all have the same `settings`."""
    expected, *others = map(json.loads, _gather_bytes(json.dumps(settings).encode()))
    for rank, actual in enumerate(others, 1):
        for name, value in expected.items():
            if actual.get(name) != value:
                raise ValueError(
                    f"{name} must be equal on all processes; "
                    f"got {actual.get(name)} on process {rank}, expected {value}"
                )


@contextlib.contextmanager
def open_shared_checkpoint(directory: Path | None, seed: int) -> Iterator[Checkpoint]:
    """Yield process 0's checkpoint on every process. `directory` is None on the others."""
    with contextlib.ExitStack() as stack:
        checkpoint = Checkpoint(seed)
        try:
            if directory is not None:
                checkpoint = stack.enter_context(open_directory(directory, seed))
        except (ValueError, OSError):
            _gather_bytes(b"")  # Otherwise the other processes would wait indefinitely.
            raise
        if jax.process_count() > 1:
            content = _gather_bytes(serialize_checkpoint(checkpoint))[0]
            if not content:
                raise ValueError("process 0 could not open the sweep's directory: see its message")
            checkpoint = deserialize_checkpoint(content)
        yield checkpoint
