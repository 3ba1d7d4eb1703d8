"""Float64 functions without the branches and libm calls that XLA emits, which do not vectorise."""

import jax.numpy as jnp
from jax import Array

from jaxzeta.numerics import special

# Numerators and denominators of the normal quantile, from the highest power down
# (Wichura, Applied Statistics 37, 1988, algorithm AS 241).
_CENTER = (
    (
        2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987,
        13731.69376550946, 1971.5909503065513, 133.14166789178438, 3.3871328727963665,
    ),
    (
        5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597,
        5394.196021424751, 687.1870074920579, 42.31333070160091, 1.0,
    ),
)  # fmt: skip
_NEAR_TAIL = (
    (
        0.0007745450142783414, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
        3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835,
    ),
    (
        1.0507500716444169e-09, 0.0005475938084995345, 0.015198666563616457, 0.14810397642748008,
        0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0,
    ),
)  # fmt: skip
_FAR_TAIL = (
    (
        2.0103343992922881e-07, 2.7115555687434876e-05, 0.0012426609473880784, 0.026532189526576124,
        0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103,
    ),
    (
        2.0442631033899397e-15, 1.421511758316446e-07, 1.8463183175100548e-05,
        0.0007868691311456133, 0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0,
    ),
)  # fmt: skip


def compute_log(x: Array) -> Array:
    """Implement `Backend.compute_log`."""
    if x.dtype != jnp.float64:
        return jnp.log(x)
    t = special.divide(x - 1, x + 1)
    return 2 * t + special.compute_log_excess(t, x, jnp.float64(1))


def compute_normal_quantile(level: Array) -> Array:
    """Implement `Backend.compute_normal_quantile`."""
    if level.dtype != jnp.float64:
        return special.compute_normal_quantile(level)
    offset = level - 0.5
    radius = jnp.sqrt(-compute_log(jnp.where(offset < 0, level, 1 - level)))
    is_central = abs(offset) <= 0.425
    numerator, denominator = (
        jnp.where(
            is_central,
            special.evaluate_polynomial(center, 0.425**2 - offset * offset),
            jnp.where(
                radius <= 5,
                special.evaluate_polynomial(near_tail, radius - 1.6),
                special.evaluate_polynomial(far_tail, radius - 5),
            ),
        )
        for center, near_tail, far_tail in zip(_CENTER, _NEAR_TAIL, _FAR_TAIL, strict=True)
    )
    scale = jnp.where(is_central, offset, jnp.copysign(1.0, offset))
    return special.divide(scale * numerator, denominator)
