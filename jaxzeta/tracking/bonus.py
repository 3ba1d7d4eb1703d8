"""From ζ to a reward."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxzeta import backends
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError


def exploration_bonus(zeta: ArrayInput, scale: ArrayInput) -> Float[Array, "..."]:
    """Return the paper's ζ-EB bonus, scale / (1 + 1/√ζ).

    Args:
        zeta: ζ, of any shape. It is not signed.
        scale: the bonus of an unseen pair. It broadcasts against `zeta`.

    Returns:
        The bonus: 0 at ζ = 0, `scale` at ζ = +inf, and NaN for a negative ζ in an array.

    Raises:
        ValueError: if a Python scalar is out of range, or the shapes do not broadcast.

    Examples:
        >>> print(exploration_bonus([0, 1, jnp.inf], scale=0.5))
        [0.   0.25 0.5 ]
    """
    if arguments.is_python_number(zeta) and not zeta >= 0:
        raise ArgumentError("zeta", f"must be at least 0, not {zeta}")
    return _compute_bonus(
        arguments.validate_reals("zeta", zeta), arguments.validate_finite("scale", scale)
    )


@backends.jit()
def _compute_bonus(zeta: Array, scale: Array) -> Array:
    arguments.broadcast_batch_shapes(zeta=zeta.shape, scale=scale.shape)
    zeta, scale = jnp.broadcast_arrays(cast_to_float(zeta), cast_to_float(scale))
    # The inner `where` keeps the gradient finite on masked transitions, whose ζ is 0.
    return jnp.where(zeta == 0, 0, scale / (1 + jax.lax.rsqrt(jnp.where(zeta == 0, 1, zeta))))
