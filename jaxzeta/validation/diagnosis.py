"""Finding the first invalid row of an estimator's arguments, and the reason."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import BadRowError


class _Violation(NamedTuple):
    """The entries that break a rule, and a message template with `value` and `outcome`."""

    mask: np.ndarray
    values: np.ndarray
    template: str


def check(counts: ArrayInput, last: ArrayInput | None = None, prior: ArrayInput = 1.0) -> None:
    """Raise `BadRowError` for the first row whose ζ would be NaN. Call it outside `jit`.

    Args:
        counts: `[..., K]`, as for `zeta`.
        last: `[...]` as for `zeta`, or `[..., k]` as for `window_zeta`. It is a window if it has
            as many axes as `counts`, and their batch shapes broadcast.
        prior: as for `zeta`.

    Raises:
        BadRowError: for the first invalid row. It is a `ValueError`.
        TypeError: if an argument has the wrong dtype.
        ValueError: if the shapes do not broadcast.

    Examples:
        >>> try:
        ...     check([[7, 2, 1], [4, 0, 0]], [0, 2])
        ... except BadRowError as error:
        ...     print(error)
        row 1: outcome 2 is the last sample, but its count is 0
    """
    counts = np.asarray(arguments.validate_array("counts", counts, min_ndim=1))
    prior = np.atleast_1d(arguments.validate_prior(prior, counts.shape[-1]))
    window = np.zeros(0, int)
    if last is not None:
        arguments.validate_indices("last", last)
        window = np.asarray(last)
        if not _is_window_shape(window.shape, counts.shape):
            window = window[..., None]
    batch_shape = arguments.broadcast_batch_shapes(
        counts=counts.shape[:-1], last=window.shape[:-1], prior=prior.shape[:-1]
    )
    arrays = (np.broadcast_to(x, (*batch_shape, x.shape[-1])) for x in (counts, window, prior))
    with np.errstate(invalid="ignore"):
        found = [
            (np.unravel_index(violation.mask.argmax(), violation.mask.shape), violation)
            for violation in _find_violations(*arrays)
            if violation.mask.any()
        ]
    if found:
        index, violation = min(found, key=lambda pair: pair[0][:-1])
        reason = violation.template.format(value=violation.values[index], outcome=index[-1])
        raise BadRowError(tuple(map(int, index[:-1])), reason)


def _is_window_shape(last_shape: tuple[int, ...], counts_shape: tuple[int, ...]) -> bool:
    return len(last_shape) == len(counts_shape) and all(
        a == b or 1 in (a, b) for a, b in zip(last_shape[:-1], counts_shape[:-1], strict=True)
    )


def _find_violations(
    counts: np.ndarray, window: np.ndarray, prior: np.ndarray
) -> Iterator[_Violation]:
    for name, values in (("count", counts), ("prior", prior)):
        subject = f"the {name} of outcome {{outcome}} is {{value}}"
        yield _Violation(~np.isfinite(values), values, f"{subject}, which is not finite")
        yield _Violation(values < 0, values, f"{subject}, which is negative")
    yield _Violation(
        counts != np.floor(counts),
        counts,
        "the count of outcome {outcome} is {value}; only zeta_between takes fractional counts",
    )

    outcome_count, k = counts.shape[-1], window.shape[-1]
    is_used = np.arange(k, 0, -1) <= counts.sum(-1, keepdims=True, dtype=float)
    in_range = (window >= 0) & (window < outcome_count)
    yield _Violation(
        is_used & ~in_range,
        window,
        f"outcome {{value}} is out of range: it must be from 0 to {outcome_count - 1}",
    )

    recent = np.zeros(counts.shape, np.int32)
    samples = np.nonzero(is_used & in_range)
    np.add.at(recent, (*samples[:-1], window[samples]), 1)
    problem = (
        "is the last sample, but" if k == 1 else "is in the window more often than it was counted:"
    )
    yield _Violation(
        recent > counts, counts, f"outcome {{outcome}} {problem} its count is {{value}}"
    )
