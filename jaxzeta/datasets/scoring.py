"""ζ from the non-zero counts of a log's pairs, at a cost that does not depend on K."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pyarrow as pa
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float

from jaxzeta.backends import jit
from jaxzeta.datasets.counting import PairCounts, convert_to_arrow, count_successors
from jaxzeta.datasets.log import SortedLog
from jaxzeta.estimators import kernels
from jaxzeta.estimators.priors import PriorMass
from jaxzeta.estimators.required_samples import extrapolate_sample_size, validate_threshold
from jaxzeta.numerics.dtypes import AnyArray, cast_to_float
from jaxzeta.numerics.terms import (
    compute_outside_term,
    compute_zeta_term,
    finalize_zeta,
    make_statistics,
)
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.errors import ArgumentError

RESULT_COLUMNS = ("visits", "distinct_successors", "zeta", "unordered_zeta", "required_samples")

_CHUNK_SIZE = 2**15
"""The kernels are called on vectors of this one length, so that each is compiled once."""


class Settings(NamedTuple):
    """The validated numeric arguments of `score_transitions`."""

    k: int
    prior: float | None
    outcomes: int | None
    threshold: float | None


def validate_settings(
    k: float, prior: float | None, outcomes: float | None, threshold: float | None
) -> Settings:
    """Return the settings, or raise `ArgumentError` or `TypeError`."""
    for name, value in (("prior", prior), ("threshold", threshold)):
        if value is not None and not arguments.is_python_number(value):
            raise TypeError(f"{name} must be one number, not {type(value).__name__}")
    if outcomes is not None:
        outcomes = arguments.validate_integer("outcomes", outcomes, 1, limits.MAX_COUNT)
    return Settings(
        arguments.validate_integer("k", k, 1, limits.MAX_COUNT),
        None if prior is None else float(arguments.validate_prior(prior, 1)),
        outcomes,
        None if threshold is None else float(validate_threshold(threshold)),
    )


def resolve_defaults(settings: Settings, log: SortedLog) -> tuple[int, float]:
    """Return K and the prior for this log."""
    outcome_count = settings.outcomes or max(log.label_count, 1)
    if outcome_count < log.label_count:
        raise ArgumentError(
            "outcomes", f"is {outcome_count:,}, but the log has {log.label_count:,} next states"
        )
    return outcome_count, 1 / outcome_count if settings.prior is None else settings.prior


def score_pairs(log: SortedLog, settings: Settings) -> Generator[pa.Table, None, None]:
    """Yield the result of `score_transitions` in consecutive parts, at least one."""
    outcome_count, prior = resolve_defaults(settings, log)
    for name in set(log.key_names) & set(RESULT_COLUMNS):
        raise ValueError(f"the key column {name!r} has the name of a result column: rename it")
    batches = count_successors(log, settings.k)
    with ThreadPoolExecutor(1) as executor:  # Counts the next batch while this one is scored.
        counting = executor.submit(next, batches, None)
        while (pairs := counting.result()) is not None:
            counting = executor.submit(next, batches, None)
            columns = _compute_columns(pairs, settings, outcome_count, prior)
            yield pa.Table.from_arrays(
                [*pairs.keys.columns, *map(convert_to_arrow, columns)],
                [*log.key_names, *RESULT_COLUMNS[: len(columns)]],
            )


def _compute_columns(
    pairs: PairCounts, settings: Settings, outcome_count: int, prior: float
) -> list[np.ndarray]:
    """Return the values of `RESULT_COLUMNS`; the last only if there is a threshold."""
    starts, distinct = pairs.offsets[:-1], np.diff(pairs.offsets)
    visits = np.add.reduceat(pairs.counts, starts)
    unseen = np.zeros(len(pairs.counts), np.int64)
    unseen[starts] = outcome_count - distinct
    entries = _split_into_chunks(pairs.counts, pairs.recent, unseen, np.repeat(visits, distinct))
    scalars = float(settings.k), prior, (outcome_count - 1) * prior
    terms = np.hstack([_compute_entry_terms(chunk, *scalars) for chunk in entries])
    sums = np.add.reduceat(terms[:, : len(unseen)], starts, axis=1, dtype=np.float64)
    zeta, unordered = np.abs(sums).astype(terms.dtype)
    columns = [visits, distinct, zeta, unordered]
    if settings.threshold is not None:
        chunks = _split_into_chunks(visits, unordered)
        sizes = np.hstack(
            [_extrapolate(x, outcome_count * prior, settings.threshold) for x in chunks]
        )
        columns.append(sizes[: len(visits)].astype(np.float64))
    return columns


def _split_into_chunks(*vectors: np.ndarray) -> Iterator[np.ndarray]:
    """Yield at least one float array `[len(vectors), _CHUNK_SIZE]`, the last padded with 0."""
    for start in range(0, max(len(vectors[0]), 1), _CHUNK_SIZE):
        chunk = np.zeros((len(vectors), _CHUNK_SIZE), jnp.result_type(float))
        for row, vector in zip(chunk, vectors, strict=True):
            values = vector[start : start + _CHUNK_SIZE]
            row[: len(values)] = values
        yield chunk


@jit()
def _compute_entry_terms(
    entries: Float[AnyArray, "4 entries"], k: ArrayLike, prior: ArrayLike, other_prior: ArrayLike
) -> Float[Array, "2 entries"]:
    """Return each entry's summand of its pair's signed ζ, and of its `unordered_zeta`.

    An entry is (n_j, r_j, unseen, n). One entry of each pair has the number of outcomes that the
    pair has not seen, and adds their term.
    """
    count, recent, unseen, n = cast_to_float(entries)
    k, prior, other_prior, zero = map(cast_to_float, (k, prior, other_prior, 0))
    mass = PriorMass(prior + other_prior, other_prior)
    row = make_statistics(n, jnp.minimum(n, k), mass.total)
    window_term = compute_zeta_term(make_statistics(count, recent, prior), row, other_prior)
    window_term += compute_outside_term(make_statistics(zero, zero, unseen * prior), row)
    last_row = make_statistics(n, jnp.minimum(n, 1), mass.total)
    last_total = kernels.sum_last_sample_terms(count, prior, last_row, mass)
    unordered_term = kernels.weigh_total(count / n, last_total, signed=False)
    return jnp.stack([finalize_zeta(window_term, row), finalize_zeta(unordered_term, last_row)])


@jit()
def _extrapolate(
    pairs: Float[AnyArray, "2 pairs"], prior_mass: ArrayLike, threshold: ArrayLike
) -> Float[Array, " pairs"]:
    visits, unordered = cast_to_float(pairs)
    return extrapolate_sample_size(visits, unordered, cast_to_float(prior_mass), threshold)
