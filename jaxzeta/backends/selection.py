"""Selection of the backend for a computation."""

import contextlib
import contextvars
import os
from collections.abc import Iterable, Iterator

import jax

from jaxzeta.backends import cpu, gpu
from jaxzeta.backends.interface import Backend

_BACKENDS: dict[str, Backend] = {"cpu": cpu, "gpu": gpu}
_active_name: contextvars.ContextVar[str | None] = contextvars.ContextVar("backend", default=None)


def select_backend_name(arrays: Iterable[object] = ()) -> str:
    """Return "cpu" or "gpu" for a computation on `arrays`.

    The first of these decides: `use_backend`, the environment variable JAXZETA_BACKEND, the
    device that an array is committed to, and JAX's default device.
    """
    if name := _active_name.get() or os.environ.get("JAXZETA_BACKEND"):
        if name not in _BACKENDS:
            raise ValueError(f"JAXZETA_BACKEND must be cpu or gpu, not {name!r}")
        return name
    committed_devices = (
        next(iter(x.devices()))
        for x in arrays
        if isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer) and x.committed
    )
    device = next(committed_devices, None) or get_default_device()
    return "cpu" if device.platform == "cpu" else "gpu"


def get_backend() -> Backend:
    """Return the backend of the computation that is being traced."""
    return _BACKENDS[select_backend_name()]


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Select the backend "cpu" or "gpu" within the block, on any device."""
    token = _active_name.set(name)
    try:
        yield
    finally:
        _active_name.reset(token)


def get_default_device() -> jax.Device:
    """Return the device on which JAX creates new arrays."""
    device = jax.default_device.value
    return device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]
