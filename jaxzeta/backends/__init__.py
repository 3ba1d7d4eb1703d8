"""How arrays are reduced, batched, grouped and retried on each kind of device."""

from jaxzeta.backends.dispatch import convert_array, jit
from jaxzeta.backends.selection import get_backend, use_backend

__all__ = ["convert_array", "get_backend", "jit", "use_backend"]
