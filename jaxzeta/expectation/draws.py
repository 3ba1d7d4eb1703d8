"""One simulated data set for each stream: its ζ, or a bounded estimate of E[ζ].

Arrays are `[K, rows]`, so that the long axis is the one that is vectorised.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxzeta.backends import get_backend
from jaxzeta.estimators import kernels
from jaxzeta.estimators.priors import PriorMass, compute_prior_mass
from jaxzeta.expectation import windows
from jaxzeta.expectation.control_variate import compute_control_variate
from jaxzeta.expectation.sources import Source, sample_weights, sanitize_source
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.numerics.terms import CountStatistics, compute_zeta_term, finalize_zeta
from jaxzeta.sampling.multinomial import sample_counts
from jaxzeta.sampling.streams import Stream
from jaxzeta.validation.distributions import sanitize_sample_size

CONTROL_COEFFICIENTS = (0, 0.5, 1)


class Model(NamedTuple):
    """n samples from a source, and the learner's prior, `[]` or `[K, 1]`.

    An invalid argument makes `mass.total` NaN.
    """

    n: Array
    source: Source
    prior: Array
    mass: PriorMass

    @property
    def scale(self) -> Array:
        """n². Estimates are scaled by it, because ζ² underflows float32."""
        return jnp.maximum(cast_to_float(self.n), 1) ** 2

    @property
    def parameter(self) -> Array:
        """The source's parameter, `[K, 1]`."""
        return jnp.asarray(self.source.parameter)[:, None]


def make_model(n: ArrayLike, source: Source, prior: ArrayLike) -> Model:
    """Return the model, with invalid arguments replaced so that every sampling loop ends."""
    n, prior = sanitize_sample_size(jnp.asarray(n)), cast_to_float(prior)
    source, is_valid = sanitize_source(source)
    mass = compute_prior_mass(prior, len(source.parameter))
    mass = mass._replace(total=jnp.where(is_valid & (n >= 0), mass.total, jnp.nan))
    return Model(jnp.maximum(n, 0), source, prior[:, None] if prior.ndim else prior, mass)


def make_row_statistics(n: Array, k: int | Array, total_prior: Array) -> CountStatistics:
    """Return the statistics of a data set whose window is the last min(k, n) samples."""
    recent = jnp.minimum(n, k)
    return CountStatistics(cast_to_float(n - recent), cast_to_float(recent), total_prior)


def sample_signed_zeta(stream: Stream, model: Model, k: int) -> Float[Array, " rows"]:
    """Return signed ζ of one data set for each stream."""
    row, outcome_count = make_row_statistics(model.n, k, model.mass.total), len(model.parameter)
    if windows.is_window_first_faster(outcome_count, k):
        prior = jnp.broadcast_to(model.prior.ravel(), outcome_count)
        table = windows.make_outcome_table(model.source, prior, jnp.ones(outcome_count, jnp.int32))
        slots = windows.sample_window_statistics(stream, table, model.n, k)
        return kernels.reduce_stacked_slots(slots, row, model.mass)
    weights, earlier = _sample_earlier_counts(stream, model, k)
    recent = cast_to_float(sample_counts(stream.fork(2), jnp.minimum(model.n, k), weights, k))
    outcomes = CountStatistics(earlier, recent, model.prior)
    return kernels.reduce_outcomes(outcomes, row, model.mass, axis=0)


def sample_averaged_zeta(
    stream: Stream, model: Model, k: int | Array, max_k: int, signed: bool
) -> Float[Array, " rows"]:
    """Return an unbiased estimate of n² E[ζ] for each stream, without the heavy tail of ζ.

    All samples but the last are drawn. The last is summed over, with its predictive probability,
    so an outcome counts even if no draw contains it. docs/expectation.md derives the weights.

    `k` may be traced, so that one program serves every k up to `max_k`.
    """
    row = make_row_statistics(model.n, k, model.mass.total)
    weights, earlier = _sample_earlier_counts(stream, model, k)

    def weigh_single_slot() -> Array:
        totals = kernels.sum_last_sample_terms(earlier + 1, model.prior, row, model.mass)
        return kernels.weigh_total(_predict_last_outcome(model, earlier), totals, signed)

    def weigh_last_slot() -> Array:
        drawn = _sample_partial_window(stream, model, weights, earlier, k, max_k)
        totals = _sum_terms_by_last_outcome(drawn, row, model.mass)
        return kernels.weigh_total(_weigh_last_outcome(model, drawn, row), totals, signed)

    if max_k == 1:
        terms = weigh_single_slot()
    else:
        terms = lax.cond(k == 1, weigh_single_slot, weigh_last_slot)
    (total,) = get_backend().sum_arrays(terms, axis=0)
    return _scale_estimates(total, model, row)


def sample_controlled_zeta(
    stream: Stream, model: Model, k: int, signed: bool
) -> Float[Array, "coefficients rows"]:
    """Return `sample_averaged_zeta` for k > 1, less several multiples of a control variate.

    All are unbiased. The best coefficient is 1 if signed ζ is mostly positive, and 0 if it takes
    both signs equally often.
    """
    row = make_row_statistics(model.n, k, model.mass.total)
    weights, earlier = _sample_earlier_counts(stream, model, k)
    drawn = _sample_partial_window(stream, model, weights, earlier, k, k)
    last_weights = get_backend().materialize_array(_weigh_last_outcome(model, drawn, row))
    terms = _sum_terms_by_last_outcome(drawn, row, model.mass)
    (total,) = get_backend().sum_arrays(kernels.weigh_total(last_weights, terms, signed), axis=0)
    other_prior = model.mass.exclude([model.prior])
    control = compute_control_variate(model.source, drawn, last_weights, row, other_prior)
    coefficients = jnp.array(CONTROL_COEFFICIENTS, total.dtype)[:, None]
    return _scale_estimates(total[None] - coefficients * control[None], model, row)


def _sample_earlier_counts(stream: Stream, model: Model, k: int | Array) -> tuple[Array, Array]:
    """Return weights proportional to p, and the counts of the samples before the window."""
    weights = sample_weights(model.source, stream.fork(0), model.parameter)
    counts = sample_counts(stream.fork(1), jnp.maximum(model.n - k, 0), weights)
    return weights, cast_to_float(counts)


def _sample_partial_window(
    stream: Stream, model: Model, weights: Array, earlier: Array, k: int | Array, max_k: int
) -> CountStatistics:
    """Return the statistics of all the samples but the last."""
    recent = sample_counts(stream.fork(2), jnp.clip(model.n - 1, 0, k - 1), weights, max_k - 1)
    return CountStatistics(earlier, cast_to_float(recent), model.prior)


def _predict_last_outcome(model: Model, counts: Array) -> Array:
    """Return the probability of each outcome, given the `counts` of the first n − 1 samples."""
    reinforcement = model.source.reinforcement
    total = model.parameter.sum() + reinforcement * cast_to_float(jnp.maximum(model.n - 1, 0))
    return (model.parameter + reinforcement * counts) * (1 / total)


def _weigh_last_outcome(model: Model, drawn: CountStatistics, row: CountStatistics) -> Array:
    """Return each last outcome c's probability, times k u_c / Σ_j r_j u_j with u_j = 1/n_j."""
    shares = drawn.recent / jnp.maximum(drawn.count, 1)
    (total_share,) = get_backend().sum_arrays(shares, axis=0)
    other_shares = jnp.maximum(total_share[None] - shares, 0)
    factor = row.recent / (drawn.recent + 1 + (drawn.count + 1) * other_shares)
    return _predict_last_outcome(model, drawn.count) * factor


def _sum_terms_by_last_outcome(
    drawn: CountStatistics, row: CountStatistics, mass: PriorMass
) -> Array:
    """Return n · signed ζ for each outcome of the last slot, which changes its own term only."""
    other_prior = mass.exclude([drawn.prior])
    terms = get_backend().materialize_array(compute_zeta_term(drawn, row, other_prior))
    # The term of an outcome with most of the samples may dwarf the rest, so it is not subtracted.
    is_dominant = 2 * drawn.count > row.count
    dominant, minor = get_backend().sum_arrays(
        jnp.where(is_dominant, terms, 0), jnp.where(is_dominant, 0, terms), axis=0
    )
    other_terms = minor[None] + jnp.where(is_dominant, 0, dominant[None] - terms)
    completed = drawn._replace(recent=drawn.recent + 1)
    return other_terms + compute_zeta_term(completed, row, other_prior)


def _scale_estimates(totals: Array, model: Model, row: CountStatistics) -> Array:
    """Return n² E[ζ] from estimates of n E[ζ], or +inf wherever a data set can have that ζ."""
    is_possible = model.parameter > 0
    can_be_first = (is_possible.sum() > 1) | (row.earlier == 0)
    is_infinite = (model.n == 0) | (can_be_first & (is_possible & (model.prior == 0)).any())
    estimates = finalize_zeta(totals, row) * model.scale
    return jnp.where(is_infinite & ~jnp.isnan(model.mass.total), jnp.inf, estimates)
