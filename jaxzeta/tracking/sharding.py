"""Running a tracker on a mesh of devices. Every device processes the whole batch, in order."""

from collections.abc import Callable
from typing import TypeVar

import jax
from jax import Array, lax
from jaxtyping import PyTree

Result = TypeVar("Result")


def call_replicated(function: Callable[[PyTree], Result], inputs: PyTree) -> Result:
    """Return `function(inputs)`, as if the arrays of `inputs` had no sharding in their types."""
    types = [jax.typeof(array) for array in jax.tree.leaves(inputs)]
    varying_axes = frozenset().union(*(x.manual_axis_type.varying for x in types))

    def mark_varying(array: Array) -> Array:
        """Under `shard_map`, the state that a loop carries has to vary like the batch."""
        axes = varying_axes - jax.typeof(array).manual_axis_type.varying
        return lax.pcast(array, tuple(axes), to="varying") if axes else array

    inputs = jax.tree.map(mark_varying, inputs)
    mesh = next((x.sharding.mesh for x in types if x.sharding.mesh.explicit_axes), None)
    if mesh is None:
        return function(inputs)
    with jax.sharding.use_abstract_mesh(mesh):
        inputs = jax.sharding.reshard(inputs, jax.P())
        return jax.sharding.auto_axes(function, out_sharding=jax.P())(inputs)
