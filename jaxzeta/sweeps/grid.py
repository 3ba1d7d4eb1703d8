"""A sweep's grid: its cells, and the validation of the values that define them."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import NamedTuple, TypeVar

import numpy as np

from jaxzeta.sweeps.sources import ProbsInput, SourceSpec, make_probs_specs
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

Value = TypeVar("Value")

MAX_CELLS = 100_000
MAX_ZIPF_EXPONENT = 20
_DEFAULT_OUTCOMES = (4, 16, 32)
_DEFAULT_CONCENTRATIONS = (0.1, 1)


class Cell(NamedTuple):
    """One point of the grid."""

    source: SourceSpec
    prior: float
    k: int
    signed: bool
    n: int


def make_grid(
    *,
    n: ArrayInput,
    outcomes: ArrayInput | None,
    concentration: ArrayInput | None,
    zipf: ArrayInput | None,
    probs: ProbsInput | None,
    prior: ArrayInput,
    k: ArrayInput,
    signed: bool,
) -> list[Cell]:
    """Return all combinations of the arguments of `run_sweep`, with n increasing in each curve."""
    axes: tuple[Sequence[object], ...] = (
        _make_sources(outcomes, concentration, zipf, probs),
        validate_axis("prior", prior, validate_mass),
        validate_axis("k", k, validate_count),
        [bool(signed)],
        sorted(validate_axis("n", n, validate_count)),
    )
    _check_cell_count(math.prod(len(axis) for axis in axes))
    return list(itertools.starmap(Cell, itertools.product(*axes)))


def group_by_curve(cells: Iterable[Cell]) -> list[list[Cell]]:
    """Return the groups of cells that differ only in n, each sorted by n."""
    curves: dict[Cell, list[Cell]] = {}
    for cell in cells:
        curves.setdefault(cell._replace(n=0), []).append(cell)
    return [sorted(curve, key=lambda cell: cell.n) for curve in curves.values()]


def _make_sources(
    outcomes: ArrayInput | None,
    concentration: ArrayInput | None,
    zipf: ArrayInput | None,
    probs: ProbsInput | None,
) -> list[SourceSpec]:
    sources = [] if probs is None else make_probs_specs(probs)
    outcome_counts = validate_axis(
        "outcomes", _DEFAULT_OUTCOMES if outcomes is None else outcomes, validate_outcome_count
    )
    if sources and concentration is not None:
        raise ArgumentError("probs", "and concentration exclude each other: give one of them")
    if sources and zipf is None:
        lengths = sorted({source.outcome_count for source in sources})
        if outcomes is not None and sorted(outcome_counts) != lengths:
            raise ArgumentError(
                "outcomes", f"must be omitted, or be {lengths}, the length of probs"
            )
        return sources

    concentrations, exponents = [], []
    if zipf is not None:
        exponents = validate_axis("zipf", zipf, validate_zipf_exponent)
    if zipf is None or concentration is not None:
        concentration = _DEFAULT_CONCENTRATIONS if concentration is None else concentration
        concentrations = validate_axis("concentration", concentration, validate_mass)
    _check_cell_count(len(outcome_counts) * (len(concentrations) + len(exponents)))
    for count in outcome_counts:
        sources += [SourceSpec(count, concentration=value) for value in concentrations]
        sources += [SourceSpec(count, zipf_exponent=value) for value in exponents]
    return sources


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise ValueError(
            f"the grid has {cell_count:,} cells or more, and the limit is {MAX_CELLS:,}: "
            "split it into several sweeps"
        )


def validate_axis(
    name: str, values: ArrayInput, validate: Callable[[str, object], Value]
) -> list[Value]:
    """Return the distinct values of one axis, in their given order."""
    if isinstance(values, Sized) and np.iterable(values):  # Before a range becomes a list.
        _check_cell_count(len(values))
    items = np.ravel(np.array(values, object)).tolist()
    if not items:
        raise ArgumentError(name, "must have at least one value")
    return list(dict.fromkeys(validate(name, item) for item in items))


def validate_real(name: str, value: object, low: float, high: float) -> float:
    """Return a Python float from `low` to `high`."""
    if not arguments.is_python_number(value) or not low <= value <= high:
        raise ArgumentError(name, f"must be a number from {low:g} to {high:g}, not {value}")
    return float(value)


validate_count = functools.partial(arguments.validate_integer, low=1, high=limits.MAX_COUNT)
validate_outcome_count = functools.partial(
    arguments.validate_integer, low=2, high=limits.MAX_SAMPLED_OUTCOMES
)
validate_mass = functools.partial(
    validate_real, low=limits.SWEEP_MASS_RANGE[0], high=limits.SWEEP_MASS_RANGE[1]
)
validate_zipf_exponent = functools.partial(validate_real, low=0, high=MAX_ZIPF_EXPONENT)
