"""The exact E[ζ] and its limit, on the host in float64."""

import numpy as np

from jaxzeta.expectation import quadrature
from jaxzeta.expectation.outcome_classes import (
    OutcomeClasses,
    average_over_outcomes,
    map_models,
    validate_sample_sizes,
)
from jaxzeta.expectation.sources import Source
from jaxzeta.expectation.term_curves import TermCurves
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

_MIN_RELATIVE_MASS = 1e-18
"""Window counts that are this much less likely than the likeliest positive one are skipped."""


def expected_zeta(
    n: ArrayInput, source: Source, prior: ArrayInput = 1.0, *, k: int = 1, signed: bool = False
) -> np.ndarray | float:
    """Compute E[ζ] exactly, to a relative error of 10⁻⁶.

    It runs in NumPy on the host, so call it outside `jit` and `vmap`. `n` and the leading axes of
    `source` and `prior` broadcast together.

    Args:
        n: `[...]`, the number of samples in a data set, below 2³¹.
        source: a `Categorical` or a `Dirichlet`, with a parameter `[..., K]`.
        prior: the learner's pseudo-counts, a scalar, `[..., 1]` or `[..., K]`.
        k: the length of the window; above 1 only with `signed`. If n < k, it is all n samples.
        signed: whether to keep the sign of ζ.

    Returns:
        `[...]` in float64. It is +inf if n is 0 or a possible outcome has a prior of 0.

    Raises:
        ValueError: if an argument is traced or out of range, the shapes do not broadcast, or
            k > 1 without `signed`.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> from jaxzeta import Categorical
        >>> source = Categorical([0.7, 0.2, 0.1])
        >>> print(f"{expected_zeta(10, source) * 10**2:.6f}")
        1.128418
        >>> print(f"{expected_zeta(10**6, source, k=10, signed=True) * 10**12:.3f}")
        10.000
    """
    k = _validate_window_length(k, signed)

    def compute_for_model(classes: OutcomeClasses, operands: list[np.ndarray]) -> np.ndarray:
        (sizes,) = operands
        can_be_first = (sizes[:, 0] <= k) | classes.other_parameter.all()
        is_finite = (sizes[:, 0] > 0) & (classes.prior.all() | ~can_be_first)
        results = np.full(len(sizes), np.inf)
        if is_finite.any():
            compute = _compute_signed_expectation if signed else compute_term_expectation
            results[is_finite] = compute(classes, sizes[is_finite], k)
        return results

    return map_models(compute_for_model, source, prior, n=validate_sample_sizes(n))


def limit_constant(
    source: Source, prior: ArrayInput = 1.0, *, k: int = 1, signed: bool = False
) -> np.ndarray | float:
    """Compute the limit of n² E[ζ] as n grows.

    For k = 1 it is the mean of Σ |½ − a_c + p_c (A − ½)| over the outcomes with p_c > 0. The signed
    limit omits the absolute value, and is proportional to k. Call it outside `jit` and `vmap`.

    Args:
        source: a `Categorical` or a `Dirichlet`, with a parameter `[..., K]`.
        prior: the learner's pseudo-counts, a scalar, `[..., 1]` or `[..., K]`.
        k: the length of the window; above 1 only with `signed`.
        signed: whether to keep the sign of ζ.

    Returns:
        `[...]` in float64, or a float. It is +inf if a possible outcome has a prior of 0.

    Raises:
        ValueError: if an argument is traced or out of range, the shapes do not broadcast, or
            k > 1 without `signed`.
        TypeError: if an argument has the wrong type.

    Examples:
        >>> from jaxzeta import Categorical
        >>> round(limit_constant(Categorical([0.7, 0.2, 0.1])), 6)
        1.5
        >>> limit_constant(Categorical([[0.7, 0.2, 0.1], [0.5, 0.5, 0]]), k=10, signed=True)
        array([10., 15.])
    """
    k = _validate_window_length(k, signed)
    limit = map_models(lambda classes, _: k * _compute_limit(classes, signed), source, prior)
    return limit if np.ndim(limit) else float(limit)


def compute_term_expectation(
    classes: OutcomeClasses,
    sizes: np.ndarray,
    k: int,
    offset: float = 0,
    count_limit: float = np.inf,
) -> np.ndarray:
    """Return E[Σ_j |v_j|] / n for each n in `sizes`, `[rows, 1]`. For k = 1, that is E[ζ].

    With an `offset` μ ≥ 0, a term v = v_j / n counts as |v + μ| − μ, so +inf keeps its sign. An
    outcome is included only where its earlier count is below `count_limit`.
    """

    def compute_for_outcomes(queries: np.ndarray, outcomes: OutcomeClasses) -> np.ndarray:
        window = np.minimum(sizes[queries], k)
        masses = outcomes.make_count_distribution(window).compute_masses(k)[:, 1:]
        rows, columns = np.nonzero(masses > _MIN_RELATIVE_MASS * masses.max(1, keepdims=True))
        n, window, recent = sizes[queries[rows]], window[rows], columns[:, None] + 1.0
        selected = outcomes.select_rows(rows)
        curves = TermCurves(n, window, recent, selected.prior, selected.other_prior)
        distribution = selected.make_count_distribution(n - window, recent, window - recent)
        start, stop = quadrature.compute_support(distribution)
        roots = curves.find_sublevel_set(-offset, start, curves.find_minimum(start, stop), stop)

        def evaluate(index: np.ndarray, earlier: np.ndarray) -> np.ndarray:
            terms = curves.select_rows(index).evaluate(earlier)
            return np.where(earlier < count_limit, np.maximum(terms, -terms - 2 * offset), 0)

        breakpoints = np.hstack([*roots, np.full_like(start, count_limit)])
        means = quadrature.compute_count_expectation(distribution, evaluate, breakpoints)
        return np.bincount(rows, masses[rows, columns] / selected.share[:, 0] * means, len(queries))

    return average_over_outcomes(compute_for_outcomes, classes, len(sizes))


def _validate_window_length(k: int, signed: bool) -> int:
    k = arguments.validate_integer("k", k, 1, limits.MAX_COUNT)
    if k > 1 and not signed:
        raise ArgumentError(
            "k", f"must be 1 unless signed=True, not {k}: for E[|ζ|], use estimate_zeta"
        )
    return k


def _compute_signed_expectation(classes: OutcomeClasses, sizes: np.ndarray, k: int) -> np.ndarray:
    """Return E[signed ζ] for each n in `sizes`, as a sum over the samples of the window.

    Sample number s changes the model. That change is scored on the first s samples, which gives
    s times ζ for k = 1, and on the n − s later samples, through their predictive probabilities.
    """

    def compute_for_outcomes(queries: np.ndarray, outcomes: OutcomeClasses) -> np.ndarray:
        n = sizes[queries]
        rows, steps, weights = quadrature.compute_integer_rule(np.maximum(n - k, 0) + 1, n + 1)
        n, steps, selected = n[rows], steps[:, None], outcomes.select_rows(rows)

        def evaluate(index: np.ndarray, earlier: np.ndarray) -> np.ndarray:
            last, step = selected.select_rows(index), steps[index]
            one, fraction = np.ones_like(step), step / n[index]
            zeta = TermCurves(step, one, one, last.prior, last.other_prior).evaluate(earlier)
            return fraction * zeta + (n[index] - step) / n[index] * _score_later_sample(
                last, step, earlier
            )

        distribution = selected.make_count_distribution(steps - 1, successes=1)
        means = quadrature.compute_count_expectation(distribution, evaluate)
        return np.bincount(rows, weights * means)

    return average_over_outcomes(compute_for_outcomes, classes, len(sizes))


def _score_later_sample(last: OutcomeClasses, step: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Return the expected log(p / p′) of a later sample, after sample `step` was outcome `last`."""
    other_earlier, earlier_total_mass = step - 1 - earlier, step - 1 + last.prior + last.other_prior
    own_gain = np.log1p(
        (other_earlier + last.other_prior) / (earlier_total_mass + 1) / (earlier + last.prior)
    )
    urn = last.make_count_distribution(step, earlier + 1, other_earlier)
    other_loss = np.log1p(1 / earlier_total_mass)
    return (urn.own * own_gain - urn.others * other_loss) / (urn.own + urn.others)


def _compute_limit(classes: OutcomeClasses, signed: bool) -> np.ndarray:
    """Return the limit of n² E[ζ] for k = 1."""
    from scipy import special  # noqa: PLC0415  # A sweep starts its draws before it needs SciPy.

    own, others, prior, other_prior, multiplicity, _ = classes
    if others.all() and not prior.all():
        return np.array(np.inf)
    # An outcome's term is linear in its probability p: `intercept` at 0, and `other_prior` at 1.
    intercept, slope = 0.5 - prior, prior + other_prior - 0.5
    terms = (intercept * others + other_prior * own) / (own + others)
    if signed:
        return np.sum(multiplicity * terms)
    if classes.reinforcement and others.all():
        root = np.where(intercept < 0, -intercept / slope, 0)
        negative_part = intercept * special.betainc(own, others, root)
        negative_part += slope * classes.share * special.betainc(own + 1, others, root)
        terms = terms - 2 * negative_part
    return np.sum(multiplicity * abs(terms))
