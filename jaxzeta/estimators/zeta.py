"""ζ of count vectors: the public functions, each followed by its kernel."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxzeta import backends
from jaxzeta.estimators import kernels, rows
from jaxzeta.estimators.host_arrays import route_host_counts
from jaxzeta.estimators.priors import compute_prior_mass, take_prior
from jaxzeta.numerics.dtypes import cast_to_float, is_integer, subtract_exactly
from jaxzeta.numerics.terms import CountStatistics, finalize_zeta, make_statistics
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.validation.sparse import CountsInput

_jit = backends.jit(static_argnames=["signed"])


@route_host_counts
def zeta(
    counts: CountsInput, last: ArrayInput, prior: ArrayInput = 1.0, *, signed: bool = False
) -> Float[Array, "*batch"]:
    """Return the learning progress ζ: how much the last sample changed a Dirichlet model.

    ζ = |L⁺ − L⁻| / n, where L⁺ and L⁻ are the log-likelihoods of all n samples under the
    posterior mean with and without the last one (Lopes et al., NIPS 2012, Eq. 16).

    Args:
        counts: `[..., K]`, how often each outcome was seen, the last sample included.
        last: `[...]`, the outcome of the last sample.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        signed: whether to keep the sign of L⁺ − L⁻.

    Returns:
        `[...]`: +inf for an empty row, and NaN for a row with an invalid value (see `check`).

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a Python scalar is out of range.

    Examples:
        >>> print(f"{zeta([7, 2, 1], 0):.6f}")
        0.013429
    """
    counts = arguments.validate_counts(counts)
    if arguments.is_python_number(last):
        last = np.int32(arguments.validate_integer("last", last, 0, counts.shape[-1] - 1))
    last = arguments.validate_indices("last", last)
    prior = arguments.validate_row_prior(prior, counts, last=last.shape)
    if last.shape[:-1] == counts.shape[:-1] and math.prod(counts.shape[:-1]) > 1:
        raise ArgumentError(
            "last",
            f"has shape {last.shape}, which is ambiguous for counts {counts.shape}: give it shape "
            f"{counts.shape[:-1]} for one outcome a row, call window_zeta for windows, or pass "
            "counts[None] to pair every row with every outcome",
        )
    return _compute_zeta(counts, last, prior, signed=signed)


@_jit
def _compute_zeta(counts: Array, last: Array, prior: Array, *, signed: bool) -> Array:
    def kernel(counts: Array, window: Array, prior: Array) -> Array:
        outcome_count, last = counts.shape[-1], window[..., 0]
        last_prior, mass = take_prior(prior, last, outcome_count)
        n, count = backends.get_backend().sum_counts_and_take(counts, last)
        is_valid = (n == 0) | (last >= 0) & (last < outcome_count) & (count > 0)
        row = make_statistics(n, jnp.minimum(n, 1), mass.total)
        total = kernels.sum_last_sample_terms(cast_to_float(count), last_prior, row, mass)
        return _apply_sign(finalize_zeta(jnp.where(is_valid, total, jnp.nan), row), signed)

    return rows.map_rows(kernel, counts, last[..., None], cast_to_float(prior))


@route_host_counts
def window_zeta(
    counts: CountsInput, window: ArrayInput, prior: ArrayInput = 1.0, *, signed: bool = False
) -> Float[Array, "*batch"]:
    """Return ζ for the last k samples.

    Args:
        counts: `[..., K]`, how often each outcome was seen, the window included.
        window: `[..., k]`, the outcomes of the last k samples, oldest first. A row with n < k
            reads only the final n entries.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        signed: whether to keep the sign of ζ.

    Returns:
        `[...]`: +inf for an empty row, and NaN for a row with an invalid value (see `check`).

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a scalar `prior` is out of range.

    Examples:
        >>> print(f"{window_zeta([7, 2, 1], [0, 2, 1], signed=True):.6f}")
        -0.018485
    """
    counts = arguments.validate_counts(counts)
    window = arguments.validate_indices("window", window, min_ndim=1)
    prior = arguments.validate_row_prior(prior, counts, window=window.shape[:-1])
    return _compute_window_zeta(counts, window, prior, signed=signed)


@_jit
def _compute_window_zeta(counts: Array, window: Array, prior: Array, *, signed: bool) -> Array:
    if window.shape[-1] == 1:
        return _compute_zeta(counts, window[..., 0], prior, signed=signed)

    def kernel(counts: Array, window: Array, prior: Array) -> Array:
        mass = compute_prior_mass(prior, counts.shape[-1])
        samples, row = rows.read_window(window, counts, mass.total)
        return _apply_sign(kernels.reduce_window(samples, counts, prior, row, mass), signed)

    return rows.map_rows(kernel, counts, window, cast_to_float(prior))


@route_host_counts
def zeta_between(
    counts: CountsInput, earlier: CountsInput, prior: ArrayInput = 1.0, *, signed: bool = False
) -> Float[Array, "*batch"]:
    """Return ζ for the samples that came after a snapshot of the counts.

    Args:
        counts: `[..., K]`, the counts now. They may be fractional, as discounted counts are.
        earlier: `[..., K]`, the counts at the snapshot. The difference may vary by row.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        signed: whether to keep the sign of ζ.

    Returns:
        `[...]`: +inf for an empty row, and NaN for a row with an invalid value or with a count
        below its earlier one.

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a scalar `prior` is out of range.

    Examples:
        >>> print(f"{zeta_between([7, 2, 1], [6, 1, 0]):.6f}")
        0.018485
    """
    counts = arguments.validate_array("counts", counts, min_ndim=1)
    earlier = arguments.validate_array("earlier", earlier, min_ndim=1)
    if counts.shape[-1] != earlier.shape[-1]:
        raise ValueError(
            f"counts {counts.shape} and earlier {earlier.shape} must have as many outcomes"
        )
    prior = arguments.validate_row_prior(prior, counts, earlier=earlier.shape[:-1])
    rounded = arguments.validate_counts(counts), arguments.validate_counts(earlier)
    errors = list(map(arguments.compute_rounding_error, (counts, earlier), rounded))
    return _compute_zeta_between(*rounded, prior, errors[0] - errors[1], signed=signed)


@_jit
def _compute_zeta_between(
    counts: Array,
    earlier: Array,
    prior: Array,
    correction: Array,
    *,
    signed: bool,
) -> Array:
    """`correction` is the part of counts − earlier that was lost in rounding them to float32."""

    def kernel(counts: Array, earlier: Array, prior: Array, correction: Array) -> Array:
        recent = jnp.where(counts >= 0, subtract_exactly(counts, earlier) + correction, -1)
        mass = compute_prior_mass(prior, counts.shape[-1])
        if is_integer(counts) and is_integer(earlier):
            k = rows.sum_differences(counts, earlier)
        else:
            (k,) = backends.get_backend().sum_arrays(recent)
        row = CountStatistics(rows.sum_fractional_counts(earlier), k, mass.total)
        outcomes = CountStatistics(cast_to_float(earlier), recent, prior)
        return _apply_sign(kernels.reduce_outcomes(outcomes, row, mass), signed)

    return rows.map_rows(kernel, counts, earlier, cast_to_float(prior), cast_to_float(correction))


@route_host_counts
def unordered_zeta(
    counts: CountsInput, prior: ArrayInput = 1.0, *, signed: bool = False
) -> Float[Array, "*batch"]:
    """Return Σ_c (n_c / n) · zeta(counts, c): the mean ζ when the last sample is not known.

    Args:
        counts: `[..., K]`, how often each outcome was seen.
        prior: pseudo-counts, a scalar or an array that broadcasts against `counts`.
        signed: whether to average the signed ζ.

    Returns:
        `[...]`: +inf for an empty row, and NaN for a row with an invalid value (see `check`).

    Raises:
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast, or a scalar `prior` is out of range.

    Examples:
        >>> print(f"{unordered_zeta([7, 2, 1]):.6f}")
        0.010683
    """
    counts = arguments.validate_counts(counts)
    return _compute_unordered_zeta(
        counts, arguments.validate_row_prior(prior, counts), signed=signed
    )


@_jit
def _compute_unordered_zeta(counts: Array, prior: Array, *, signed: bool) -> Array:
    def kernel(counts: Array, prior: Array) -> Array:
        mass = compute_prior_mass(prior, counts.shape[-1])
        n = backends.get_backend().sum_counts(counts)
        row = make_statistics(n, jnp.minimum(n, 1), mass.total)
        return kernels.marginalize_last_outcome(cast_to_float(counts), prior, row, mass, signed)

    return rows.map_rows(kernel, counts, cast_to_float(prior))


def _apply_sign(signed_zeta: Array, signed: bool) -> Array:
    return signed_zeta if signed else jnp.abs(signed_zeta)
