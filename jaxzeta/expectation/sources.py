"""Sources: the distribution of the true outcome probabilities p."""

from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float

from jaxzeta.numerics.dtypes import AnyArray, cast_to_float
from jaxzeta.sampling.gamma import sample_dirichlet_weights
from jaxzeta.sampling.streams import Stream
from jaxzeta.validation import arguments, distributions
from jaxzeta.validation.arguments import ArrayInput


class _Source:
    """A pytree of one array, `parameter`, which is proportional to the mean of p.

    Both sources are Pólya urns: after m_j samples of each outcome j, the next sample is j with
    probability proportional to `parameter[j] + reinforcement * m_j`.
    """

    parameter: AnyArray
    reinforcement: ClassVar[int]

    def tree_flatten(self) -> tuple[tuple[AnyArray], None]:
        return (self.parameter,), None

    @classmethod
    def tree_unflatten(cls, _: None, leaves: tuple[AnyArray]) -> Self:
        source = object.__new__(cls)  # JAX also rebuilds pytrees from leaves that are not arrays.
        (source.parameter,) = leaves
        return source

    def with_parameter(self, parameter: AnyArray) -> Self:
        """Return a source of the same type with this parameter, which is not validated."""
        return self.tree_unflatten(None, (parameter,))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parameter})"


@jax.tree_util.register_pytree_node_class
class Categorical(_Source):
    """A source with one fixed probability vector p.

    Args:
        probs: `[..., K]`, rows that sum to 1. Leading axes make a batch of sources.

    Raises:
        ValueError: if `probs` is a single vector that is not a probability vector.

    Examples:
        >>> Categorical([0.7, 0.2, 0.1])
        Categorical([0.7 0.2 0.1])
    """

    reinforcement = 0

    def __init__(self, probs: ArrayInput) -> None:
        self.parameter = _validate_parameter(probs, distributions.validate_probs)

    @property
    def probs(self) -> AnyArray:
        """The probability of each outcome."""
        return self.parameter


@jax.tree_util.register_pytree_node_class
class Dirichlet(_Source):
    """A source that draws a new p from a Dirichlet distribution for every data set.

    Args:
        concentration: `[..., K]`, each entry ≥ 0. Leading axes make a batch of sources.

    Raises:
        ValueError: if `concentration` is a single vector that is all 0 or out of range.

    Examples:
        >>> Dirichlet([1, 1, 2])
        Dirichlet([1. 1. 2.])
    """

    reinforcement = 1

    def __init__(self, concentration: ArrayInput) -> None:
        self.parameter = _validate_parameter(concentration, distributions.validate_concentration)

    @property
    def concentration(self) -> AnyArray:
        """The concentration of each outcome."""
        return self.parameter


Source = Categorical | Dirichlet


def _validate_parameter(value: ArrayInput, validate: Callable[[ArrayInput], AnyArray]) -> AnyArray:
    """Return the parameter, on the host unless it is traced. The exact functions need float64."""
    is_concrete = isinstance(value, Array) and not isinstance(value, jax.core.Tracer)
    parameter = validate(np.asarray(value) if is_concrete else value)
    if isinstance(parameter, np.ndarray) and np.asarray(value).dtype == np.float64:
        return np.array(value)
    return parameter


def validate_source_and_prior(source: Source, prior: ArrayInput) -> AnyArray | float:
    """Return the prior, after checking the type of `source` and that their lengths agree."""
    if not isinstance(source, Source):
        raise TypeError(f"source must be a Categorical or a Dirichlet, not {type(source).__name__}")
    return arguments.validate_prior(prior, source.parameter.shape[-1])


def sanitize_source(source: Source) -> tuple[Source, Bool[Array, ""]]:
    """Return a source that can be sampled, and whether `source` itself is valid."""
    parameter = cast_to_float(source.parameter)
    if isinstance(source, Categorical):
        is_valid = jnp.asarray(distributions.is_valid_probs(parameter))
    else:
        is_valid = jnp.asarray(distributions.is_valid_concentration(parameter))
    return source.with_parameter(jnp.where(is_valid, parameter, 1)), is_valid


def sample_weights(source: Source, stream: Stream, parameter: Array) -> Float[Array, "K _rows"]:
    """Return weights proportional to p, for a source of this type with `[K, rows or 1]` entries."""
    if isinstance(source, Categorical):
        return parameter
    return sample_dirichlet_weights(stream, parameter)
