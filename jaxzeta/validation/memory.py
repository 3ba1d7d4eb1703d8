"""Refusing an array that cannot fit in memory, before the process is killed for it."""

import psutil

from jaxzeta.backends.selection import get_default_device

_MAX_UNCHECKED_BYTES = 2**28


def check_device_memory(description: str, byte_count: int, advice: str) -> None:
    """Raise `ValueError` if JAX's default device cannot hold `byte_count` bytes."""
    if byte_count <= _MAX_UNCHECKED_BYTES:
        return
    device = get_default_device()
    if statistics := device.memory_stats():
        _check_capacity(
            description, byte_count, f"the {device.device_kind}", statistics["bytes_limit"], advice
        )
    else:
        check_host_memory(description, byte_count, advice)


def check_host_memory(description: str, byte_count: int, advice: str) -> None:
    """Raise `ValueError` if the host cannot hold `byte_count` bytes."""
    _check_capacity(description, byte_count, "this machine", psutil.virtual_memory().total, advice)


def _check_capacity(
    description: str, byte_count: int, owner: str, capacity: int, advice: str
) -> None:
    if byte_count > capacity:
        raise ValueError(
            f"{description} needs {byte_count / 1e9:,.1f} GB, "
            f"and {owner} has {capacity / 1e9:,.1f} GB: {advice}"
        )
