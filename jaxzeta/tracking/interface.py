"""The type of a tracker."""

from typing import NamedTuple, Protocol

from jax import Array
from jaxtyping import Int32, PyTree

from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.tracking.counting import Info
from jaxzeta.validation.arguments import ArrayInput


class InitFunction(Protocol):
    """The type of `Tracker.init`."""

    def __call__(self) -> PyTree:
        """Return an empty state."""


class UpdateFunction(Protocol):
    """The type of `Tracker.update`."""

    def __call__(
        self,
        state: PyTree,
        obs: PyTree,
        action: ArrayInput,
        next_obs: PyTree,
        *,
        mask: ArrayInput | None = None,
        donate_state: bool = False,
    ) -> tuple[PyTree, Info]:
        """Count a batch of transitions."""


class LookupFunction(Protocol):
    """The type of `Tracker.lookup`."""

    def __call__(self, state: PyTree, obs: PyTree, action: ArrayInput) -> Info:
        """Return the `Info` of a batch of pairs."""


class ResetFunction(Protocol):
    """The type of `Tracker.reset`."""

    def __call__(
        self, state: PyTree, obs: PyTree, action: ArrayInput, *, mask: ArrayInput | None = None
    ) -> PyTree:
        """Return a state in which a batch of pairs is unseen."""


class CountsFunction(Protocol):
    """The type of `Tracker.counts`."""

    def __call__(self, state: PyTree, pairs: tuple[PyTree, ArrayInput] | None = None) -> Array:
        """Return the counts of all pairs, or of the given ones."""


class Tracker(NamedTuple):
    """A tuple of pure functions that keep ζ up to date for every state-action pair.

    `dense_tracker` and `hashed_tracker` create one. `TrackerMethods` documents each function.
    A tracker holds no counts, and can be pickled.

    Attributes:
        init: returns an empty state, which is a pytree of arrays.
        update: counts a batch of transitions, and returns the new state and their `Info`.
        lookup: returns the `Info` of a batch of pairs.
        reset: returns a state in which a batch of pairs is unseen.
        counts: returns the `[S, A, K]` counts of a dense tracker.
        prior: the prior in use, to pass to the estimators.

    Examples:
        >>> import jaxzeta as jz
        >>> tracker = jz.dense_tracker(num_states=4, num_actions=2)
        >>> state, info = tracker.update(tracker.init(), obs=0, action=1, next_obs=3)
        >>> print(info.visits, tracker.prior)
        1 0.25
    """

    init: InitFunction
    update: UpdateFunction
    lookup: LookupFunction
    reset: ResetFunction
    counts: CountsFunction
    prior: AnyArray | float

    def get_counts(self, state: PyTree, obs: PyTree, action: ArrayInput) -> Int32[Array, "... K"]:
        """Return how often each outcome has followed each pair.

        A hashed tracker's columns are a pair's successors, in order of first occurrence.

        Args:
            state: the tracker's state.
            obs: the observations, as for `update`.
            action: the actions, as for `update`.

        Returns:
            Counts `[*batch, K]`, which are 0 for a pair that is unseen or out of range.

        Raises:
            TypeError: if an argument has the wrong dtype.
            ValueError: if the shapes do not agree, or `state` has another tracker's sizes.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.hashed_tracker(capacity=64, successors=3)
            >>> state, _ = tracker.update(tracker.init(), [7, 7, 7], [0, 0, 0], [90, 40, 90])
            >>> print(tracker.get_counts(state, 7, 0))
            [2 1 0]
        """
        return self.counts(state, (obs, action))
