"""Routing of counts that an estimator cannot take whole: sparse ones, and large NumPy arrays."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.backends import get_backend
from jaxzeta.estimators.sparse import DenseEstimator, map_sparse_rows
from jaxzeta.validation.sparse import is_sparse

Parameters = ParamSpec("Parameters")

_BATCH_ENTRY_COUNT = 2**21
_ROW_NDIM = {"counts": 1, "earlier": 1, "window": 1, "prior": 1, "last": 0, "margin": 0}
"""The number of axes that each array argument has for a single row."""


def route_host_counts(estimator: Callable[Parameters, Array]) -> Callable[Parameters, Array]:
    """Make `estimator` accept sparse counts, and stream a large NumPy array in batches."""
    signature = inspect.signature(estimator)

    @functools.wraps(estimator)
    def call(*args: Any, **kwargs: Any) -> Array:
        values = *args, *kwargs.values()
        has_sparse = any(map(is_sparse, values))
        if not has_sparse and not any(map(_is_large, values)):
            return estimator(*args, **kwargs)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arrays = {name: x for name, x in bound.arguments.items() if name in _ROW_NDIM}
        options = {name: x for name, x in bound.arguments.items() if name not in _ROW_NDIM}
        if not has_sparse and not _can_stream(arrays):
            return estimator(*args, **kwargs)
        with jax.ensure_compile_time_eval():
            route = map_sparse_rows if has_sparse else _stream_rows
            return route(functools.partial(estimator, **options), **arrays)

    return call


def _is_large(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.size > 2 * _BATCH_ENTRY_COUNT


def _can_stream(arrays: dict[str, Any]) -> bool:
    """Return whether each argument is on the host, and is shared or has one entry for each row."""
    counts = arrays["counts"]
    if not all(isinstance(x, np.ndarray | int | float) for x in arrays.values()):
        return False
    return (
        np.ndim(counts) == 2
        and len(counts) > 1
        and all(
            np.shape(x)[: max(np.ndim(x) - _ROW_NDIM[name], 0)] in ((), counts.shape[:1])
            for name, x in arrays.items()
        )
    )


def _stream_rows(estimator: DenseEstimator, **arrays: Any) -> Array:
    """Apply `estimator` to batches of rows, whose converted copies stay in the cache."""
    batched = {name: x for name, x in arrays.items() if np.ndim(x) > _ROW_NDIM[name]}
    row_count = len(arrays["counts"])
    batch_size = max(1, _BATCH_ENTRY_COUNT // max(x[0].size for x in batched.values()))
    batch_size = min(batch_size // 128 * 128 or batch_size, row_count)
    result = np.empty(row_count, jnp.result_type(float))
    backend, stop = get_backend(), 0
    while stop < row_count:
        # Batches overlap, so that they have one shape and therefore one program.
        starts = range(stop, max(stop - batch_size // 8, 0) - 1, -1)
        start = min(backend.choose_batch_start(arrays["counts"], starts), row_count - batch_size)
        stop = start + batch_size
        result[start:stop] = estimator(
            **arrays | {name: x[start:stop] for name, x in batched.items()}
        )
    return jnp.asarray(result)
