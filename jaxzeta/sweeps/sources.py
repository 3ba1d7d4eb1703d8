"""The sources of a sweep, as hashable values: a symmetric Dirichlet, a Zipf law or a fixed p."""

import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias, TypeGuard, cast

import numpy as np

from jaxzeta.expectation.sources import Categorical, Dirichlet, Source
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError

ProbsInput: TypeAlias = ArrayInput | Mapping[str, ArrayInput] | Sequence["ProbsInput"]
"""One probability vector, a mapping from names to vectors, or a sequence of either."""

_MAX_LABEL_ENTRIES = 4


@dataclasses.dataclass(frozen=True)
class SourceSpec:
    """A source. Exactly one of `concentration`, `zipf_exponent` and `probs` is set.

    `digest` replaces `probs` in comparisons, so hashing does not depend on the vector's length.
    """

    outcome_count: int
    concentration: float | None = None
    zipf_exponent: float | None = None
    digest: str | None = None
    probs: tuple[float, ...] | None = dataclasses.field(default=None, compare=False, repr=False)
    name: str | None = dataclasses.field(default=None, compare=False)

    def make_source(self) -> Source:
        """Return the distribution of p."""
        if self.probs is not None:
            return Categorical(np.array(self.probs))
        if self.zipf_exponent is not None:
            weights = np.arange(1.0, self.outcome_count + 1) ** -self.zipf_exponent
            return Categorical(weights / weights.sum())
        return Dirichlet(np.full(self.outcome_count, self.concentration))

    def format_label(self) -> str:
        """Return a short description. A name never starts it, so it is no spreadsheet formula."""
        if self.concentration is not None:
            return f"Dirichlet({self.concentration:.12g} × {self.outcome_count})"
        if self.probs is None:
            return f"Zipf({self.zipf_exponent:.12g}, K = {self.outcome_count})"
        if self.name is None and self.outcome_count <= _MAX_LABEL_ENTRIES:
            return f"p = ({', '.join(f'{p:g}' for p in self.probs)})"
        return f"p = {self.name or 'vector'} #{self.digest}"


def make_probs_spec(probs: ArrayInput, name: str | None = None) -> SourceSpec:
    """Return the source with this fixed p, after validating it."""
    suffix = "" if name is None else f" (in {name})"
    try:
        vector = np.asarray(Categorical(probs).probs)
    except ValueError as error:
        raise ArgumentError("probs", str(error).removeprefix("probs ") + suffix) from error
    if vector.ndim > 1 or np.count_nonzero(vector) < 2:
        raise ArgumentError("probs", f"must be a vector with at least two nonzero entries{suffix}")
    digest = hashlib.blake2b(vector.astype("<f8").tobytes(), digest_size=6).hexdigest()
    return SourceSpec(len(vector), digest=digest, probs=tuple(vector.tolist()), name=name)


def make_probs_specs(probs: ProbsInput) -> list[SourceSpec]:
    """Return a source for each vector in `probs`."""
    if isinstance(probs, Mapping):
        specs = [make_probs_spec(vector, str(name)) for name, vector in probs.items()]
    elif _is_collection(probs) and _is_collection(next(iter(probs), None)):
        specs = [spec for item in probs for spec in make_probs_specs(item)]
    else:
        specs = [make_probs_spec(cast(ArrayInput, probs))]
    if not specs:
        raise ArgumentError("probs", "must have at least one vector")
    return list(dict.fromkeys(specs))


def _is_collection(value: object) -> TypeGuard[Iterable[ProbsInput]]:
    return np.iterable(value) and not isinstance(value, str)
