"""Calling a kernel: backend selection, compilation, and the transfer of host arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxzeta.backends.selection import get_backend, select_backend_name, use_backend
from jaxzeta.numerics.dtypes import AnyArray

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result", covariant=True)  # noqa: PLC0105

_MAX_COPIED_BYTES = 2**16


class CompiledFunction(Protocol[Result]):
    """A jitted function. For an `Array` parameter, it also takes NumPy data or a number."""

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        """Compile the function if necessary, and run it."""


def jit(
    *, static_argnames: Sequence[str] = (), donate_argnames: Sequence[str] = ()
) -> Callable[[Callable[Parameters, Result]], CompiledFunction[Result]]:
    """Return a decorator like `jax.jit`, whose function is traced with its device's backend.

    JAX may read a NumPy argument after the call returns, when the caller has already modified
    it. So small NumPy arguments are copied, and a call with large ones blocks until it is done.
    """

    def decorate(function: Callable[Parameters, Result]) -> CompiledFunction[Result]:
        @functools.cache
        def specialize(backend_name: str) -> CompiledFunction[Result]:
            return jax.jit(
                use_backend(backend_name)(function),
                static_argnames=static_argnames,
                donate_argnames=donate_argnames,
            )

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Result:
            leaves, structure = jax.tree.flatten((args, kwargs))
            compiled = specialize(select_backend_name(leaves))
            if not any(isinstance(x, np.ndarray) for x in leaves):
                return compiled(*args, **kwargs)
            can_block = not any(isinstance(x, jax.core.Tracer) for x in leaves)
            must_block = False
            for index, leaf in enumerate(leaves):
                if isinstance(leaf, np.ndarray):
                    if can_block and leaf.nbytes > _MAX_COPIED_BYTES:
                        must_block = True
                    else:
                        leaves[index] = leaf.copy()
            args, kwargs = jax.tree.unflatten(structure, leaves)
            result = compiled(*args, **kwargs)
            return jax.block_until_ready(result) if must_block else result

        return call

    return decorate


def convert_array(array: AnyArray, dtype: DTypeLike) -> AnyArray:
    """Return `array` with this dtype. A large NumPy array is also laid out for a fast transfer."""
    if isinstance(array, np.ndarray) and array.size >= 2**20:
        return get_backend().prepare_host_array(array, np.dtype(dtype))
    return array if array.dtype == dtype else array.astype(dtype)
