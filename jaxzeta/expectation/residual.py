"""E[ζ] as an exact part plus a simulated residual, at a cost of O(k) for each draw.

With n · signed ζ = Σ_j v_j as in `window_terms`, the control variate is Σ_j (|v_j + μ| − μ), where
μ ≥ 0 is the mean of the other k − 1 slots' terms. Its expectation is a quadrature on the host, and
it holds the heavy tail of the rare outcomes.

For k = 1, or with `signed`, such a control variate would be ζ itself, and the simulation would
check nothing. There it includes only the outcomes whose earlier count is far below the average.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxzeta.backends import get_backend
from jaxzeta.expectation import windows
from jaxzeta.expectation.draws import make_row_statistics
from jaxzeta.expectation.exact import compute_term_expectation
from jaxzeta.expectation.outcome_classes import OutcomeClasses, group_outcomes
from jaxzeta.expectation.sources import Source
from jaxzeta.expectation.standard_error import BOUND_FACTOR
from jaxzeta.expectation.term_curves import TermCurves
from jaxzeta.expectation.window_terms import compute_window_term
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.sampling.streams import Stream

_MIN_OUTCOMES = 48
_MIN_OUTCOMES_FOR_SINGLE_SLOT = 4097
"""For k = 1 both estimators reach an error equally fast, so only very slow draws are avoided."""
_RARE_COUNT_FRACTION = 0.1


class ResidualModel(NamedTuple):
    """What `sample_residual_zeta` needs of one cell: a pytree of scalars and short NumPy vectors.

    Attributes:
        n: the number of samples in a data set.
        table: the source's outcomes.
        total_prior: the sum of the prior.
        offset: n μ, in the units of the draws.
        count_limit: the control variate includes the outcomes whose earlier count is below it.
        exact_part: n² times the control variate's expectation.
        bound: how far one rare event can move a draw, for `compute_standard_error`.
    """

    n: np.int32 | Array
    table: windows.OutcomeTable
    total_prior: float | Array
    offset: float | Array
    count_limit: float | Array
    exact_part: float | Array
    bound: float | Array


def is_residual_preferred(outcome_count: int, k: int) -> bool:
    """Return whether to use `sample_residual_zeta` in place of `sample_averaged_zeta`."""
    min_outcomes = _MIN_OUTCOMES if k > 1 else _MIN_OUTCOMES_FOR_SINGLE_SLOT
    return outcome_count >= min_outcomes and windows.is_window_first_faster(outcome_count, k)


@np.errstate(all="ignore")
def make_residual_model(
    n: int, source: Source, prior: float, k: int, signed: bool
) -> ResidualModel:
    """Compute the exact part on the host, for n ≥ 1, one valid source and a positive prior."""
    classes, sizes = group_outcomes(source, prior), np.full((1, 1), float(n))
    total_prior = float(classes.prior[0, 0] + classes.other_prior[0, 0])

    def compute_expectation(offset: float, count_limit: float = np.inf) -> float:
        return n**2 * compute_term_expectation(classes, sizes, k, offset / n**2, count_limit)[0]

    # A sign change moves the residual by about the sum of the terms, or by the row's term.
    window = min(k, n)
    bound = compute_expectation(0) + window**2 * n / (n + total_prior)
    if signed or k == 1:
        offset = np.inf if signed else 0
        count_limit = np.floor(_RARE_COUNT_FRACTION * (n - window) / classes.multiplicity.sum())
        bound += n**2 * _compute_largest_term(classes, n, window, count_limit)
    else:
        offset = max(compute_expectation(np.inf), 0) * (window - 1) / window
        count_limit = np.inf
    table = windows.make_outcome_table(
        source.with_parameter(classes.parameter[:, 0]),
        classes.prior[:, 0],
        classes.multiplicity[:, 0],
    )
    return ResidualModel(
        np.int32(n),
        table,
        total_prior,
        float(offset),
        float(count_limit),
        float(compute_expectation(offset, count_limit)),
        float(BOUND_FACTOR * bound),
    )


def sample_residual_zeta(
    stream: Stream, model: ResidualModel, k: int, signed: bool
) -> Float[Array, " rows"]:
    """Return an unbiased estimate of n² E[ζ] for each stream: the exact part plus a residual."""
    n, total_prior = jnp.asarray(model.n), cast_to_float(model.total_prior)
    slots = windows.sample_window_statistics(stream, model.table, n, k)
    row = make_row_statistics(n, k, total_prior)
    other_prior = total_prior - slots.prior
    terms = jnp.where(slots.recent > 0, compute_window_term(slots, row, other_prior), 0)
    backend = get_backend()
    terms = backend.materialize_array(row.count * terms)
    if signed or k == 1:
        simulated = jnp.where(slots.earlier < model.count_limit, 0, terms if signed else abs(terms))
        (residual,) = backend.sum_arrays(simulated, axis=0)
    else:
        # This equals |Σ v_j| − Σ (|v_j + μ| − μ), with no cancellation of large terms.
        clipped = jnp.maximum(terms, -model.offset)
        clipped_sum, excess = backend.sum_arrays(clipped, clipped - terms, axis=0)
        residual = -2 * jnp.minimum(clipped_sum, excess)
    return model.exact_part + residual


def _compute_largest_term(classes: OutcomeClasses, n: int, k: int, count_limit: float) -> float:
    """Return the largest |v_j| / n of an outcome that occurs once, just outside the exact part."""
    one = np.ones_like(classes.prior)
    curves = TermCurves(n * one, k * one, one, classes.prior, classes.other_prior)
    return abs(curves.evaluate(count_limit * one)).max()
