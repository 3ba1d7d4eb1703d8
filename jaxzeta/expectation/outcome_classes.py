"""The outcomes of a model on the host, grouped by parameter and prior, and sums over them."""

from typing import NamedTuple, Protocol

import jax
import numpy as np
from numpy.polynomial import chebyshev

from jaxzeta.expectation.count_distribution import CountDistribution
from jaxzeta.expectation.sources import Source, validate_source_and_prior
from jaxzeta.expectation.standard_error import compute_sums_of_others
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

_ROWS_PER_BATCH = 4096
_MAX_DIRECT_CLASSES = 26
_INTERPOLATION_NODES = chebyshev.chebpts2(13)
_INTERPOLATION_TOLERANCE = 1e-9


class OutcomeClasses(NamedTuple):
    """The possible outcomes, in classes of equal parameter and prior, sorted by prior.

    The arrays are `[classes, 1]`, in float64. They describe one outcome of the class, and `other_`
    is the sum over all the other outcomes, impossible ones included.
    """

    parameter: np.ndarray
    other_parameter: np.ndarray
    prior: np.ndarray
    other_prior: np.ndarray
    multiplicity: np.ndarray
    reinforcement: int

    @property
    def share(self) -> np.ndarray:
        """The probability that a sample is one given outcome of the class."""
        return self.parameter / (self.parameter + self.other_parameter)

    def select_rows(self, index: np.ndarray) -> "OutcomeClasses":
        """Return the classes at these indices."""
        return OutcomeClasses._make([*(field[index] for field in self[:-1]), self.reinforcement])

    def make_count_distribution(
        self, trials: np.ndarray, successes: np.ndarray | int = 0, failures: np.ndarray | int = 0
    ) -> CountDistribution:
        """Return the distribution of an outcome's count in `trials`, given some other samples."""
        own = self.parameter + self.reinforcement * successes
        others = self.other_parameter + self.reinforcement * failures
        return CountDistribution(trials, own, others, self.reinforcement)


def group_outcomes(source: Source, prior: np.ndarray | float) -> OutcomeClasses:
    """Return the classes of one valid source, whose parameter is a float64 vector."""
    parameter = np.asarray(source.parameter)
    priors = np.broadcast_to(np.asarray(prior, np.float64), parameter.shape)
    possible = np.flatnonzero(parameter)
    # Complex numbers sort by their real part and then by their imaginary part.
    keys = (priors + 1j * parameter)[possible]
    _, first, multiplicity = np.unique(keys, return_index=True, return_counts=True)
    columns = parameter, compute_sums_of_others(parameter), priors, compute_sums_of_others(priors)
    return OutcomeClasses._make(
        [*(x[possible[first], None] for x in columns), multiplicity[:, None], source.reinforcement]
    )


def validate_host_array(name: str, value: ArrayInput) -> np.ndarray:
    """Return `value` as a float64 NumPy array. It must not be traced."""
    array = arguments.validate_array(name, value)
    if isinstance(array, jax.core.Tracer):
        raise ArgumentError(
            name, "must not be traced: call exact functions outside jit and vmap, with a batch"
        )
    return np.asarray(array, np.float64)


def validate_sample_sizes(n: ArrayInput) -> np.ndarray:
    """Return `n` as a float64 NumPy array of whole numbers."""
    sizes = validate_host_array("n", n)
    for size in np.unique(sizes).tolist():
        arguments.validate_integer("n", size, 0, limits.MAX_COUNT)
    return sizes


class ModelFunction(Protocol):
    """A function of one model, vectorised over its other arguments."""

    def __call__(self, classes: OutcomeClasses, operands: list[np.ndarray], /) -> np.ndarray:
        """Return `[rows]` for operands `[rows, 1]`."""


def map_models(
    function: ModelFunction, source: Source, prior: ArrayInput, **operands: np.ndarray
) -> np.ndarray | float:
    """Validate a batch of sources and priors, and broadcast `function` over them and `operands`."""
    validate_source_and_prior(source, prior)
    parameters = validate_host_array("source", source.parameter)
    priors = np.atleast_1d(validate_host_array("prior", prior))
    if not np.all((priors >= 0) & (priors <= limits.MAX_PRIOR)):
        raise ArgumentError(
            "prior",
            f"must be from 0 to {limits.MAX_PRIOR:g}, "
            f"but runs from {priors.min()} to {priors.max()}",
        )
    shape = arguments.broadcast_batch_shapes(
        source=parameters.shape[:-1],
        prior=priors.shape[:-1],
        **{name: operand.shape for name, operand in operands.items()},
    )
    parameters, priors = np.broadcast_arrays(parameters, priors)
    model_shape = (1,) * (len(shape) + 1 - parameters.ndim) + parameters.shape[:-1]
    parameters, priors = (x.reshape(*model_shape, x.shape[-1]) for x in (parameters, priors))
    results = np.empty(shape)
    flat_indices = np.arange(results.size).reshape(shape)
    columns = [np.broadcast_to(x, shape).reshape(-1, 1) for x in operands.values()]
    for model in np.ndindex(model_shape):
        classes = group_outcomes(type(source)(parameters[model]), priors[model])
        region = tuple(
            i if size > 1 else slice(None) for i, size in zip(model, model_shape, strict=True)
        )
        indices = np.ravel(flat_indices[region])
        batch_size = max(1, _ROWS_PER_BATCH // len(classes.prior))
        for first in range(0, len(indices), batch_size):
            batch = indices[first : first + batch_size]
            with np.errstate(all="ignore"):  # Both branches of `np.where` are evaluated.
                results.flat[batch] = function(classes, [x[batch] for x in columns])
    return results[()]


class ClassFunction(Protocol):
    """A quantity of one outcome, which is smooth in its parameter, for several queries."""

    def __call__(self, queries: np.ndarray, outcomes: OutcomeClasses, /) -> np.ndarray:
        """Return `[rows]`, for the query indices `[rows]` and an outcome for each."""


def average_over_outcomes(
    function: ClassFunction, classes: OutcomeClasses, query_count: int
) -> np.ndarray:
    """Return Σ_j share_j · function(query, outcome j) for each query, `[query_count]`.

    Where many classes have one prior, the function is interpolated between their parameters.
    """
    _, starts, sizes = np.unique(classes.prior, return_index=True, return_counts=True)
    is_large = sizes > _MAX_DIRECT_CLASSES
    direct = classes.select_rows(np.flatnonzero(np.repeat(~is_large, sizes)))
    queries, index = np.indices((query_count, len(direct.prior))).reshape(2, -1)
    totals = np.zeros(query_count)
    if len(queries):
        weights = (direct.multiplicity * direct.share)[index, 0]
        totals += np.bincount(queries, weights * function(queries, direct.select_rows(index)))
    for start, size in zip(starts[is_large], sizes[is_large], strict=True):
        run = classes.select_rows(np.arange(start, start + size))
        totals += [_average_by_interpolation(function, run, query) for query in range(query_count)]
    return totals


def _average_by_interpolation(
    function: ClassFunction, classes: OutcomeClasses, query: int
) -> float:
    """Return the average over classes with one prior, by Chebyshev interpolation in log odds.

    A panel is halved until its last coefficients contribute less than the tolerance times the
    sum of all contributions, or until it has few enough classes to evaluate each.
    """
    log_odds = (np.log(classes.parameter) - np.log(classes.other_parameter))[:, 0]
    weights = (classes.multiplicity * classes.share)[:, 0]
    total_parameter = classes.parameter[0] + classes.other_parameter[0]

    def evaluate(points: np.ndarray) -> np.ndarray:
        outcomes = classes.select_rows(np.zeros(len(points), int))._replace(
            parameter=total_parameter * np.exp(-np.logaddexp(0, -points[:, None])),
            other_parameter=total_parameter * np.exp(-np.logaddexp(0, points[:, None])),
        )
        return function(np.full(len(points), query), outcomes)

    panels = [np.arange(len(weights))]
    contributions: list[float] = []
    while panels:
        is_direct = [
            len(panel) <= _MAX_DIRECT_CLASSES or np.ptp(log_odds[panel]) < 1e-12 for panel in panels
        ]
        points = [
            log_odds[panel]
            if direct
            else np.interp(_INTERPOLATION_NODES, [-1, 1], log_odds[panel[[0, -1]]])
            for panel, direct in zip(panels, is_direct, strict=True)
        ]
        values = np.split(evaluate(np.concatenate(points)), np.cumsum([len(x) for x in points]))
        estimates = [
            (weights[panel] @ value, 0.0)
            if direct
            else _integrate_interpolant(value, log_odds[panel], weights[panel])
            for panel, direct, value in zip(panels, is_direct, values, strict=False)
        ]
        scale = sum(map(abs, contributions)) + sum(abs(estimate) for estimate, _ in estimates)
        remaining = []
        for panel, (estimate, error) in zip(panels, estimates, strict=True):
            if error > _INTERPOLATION_TOLERANCE * scale:
                is_lower = log_odds[panel] <= log_odds[panel[[0, -1]]].mean()
                remaining += [panel[is_lower], panel[~is_lower]]
            else:
                contributions.append(estimate)
        panels = remaining
    return float(sum(contributions))


def _integrate_interpolant(
    values: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Return the weighted sum of the interpolant of `values` at sorted `points`, and its error."""
    coefficients = chebyshev.chebfit(_INTERPOLATION_NODES, values, len(values) - 1)
    interpolated = chebyshev.chebval(np.interp(points, points[[0, -1]], [-1, 1]), coefficients)
    return weights @ interpolated, weights.sum() * abs(coefficients[-3:]).sum()
