"""The functions of a tracker, written once for every `Layout`."""

import dataclasses

import numpy as np
from jax import Array
from jaxtyping import PyTree

from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.tracking import programs
from jaxzeta.tracking.counting import Info
from jaxzeta.tracking.interface import Tracker
from jaxzeta.tracking.layout import Layout
from jaxzeta.validation import arguments
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.errors import ArgumentError


@dataclasses.dataclass(frozen=True, eq=False)
class TrackerMethods:
    """The functions that a `Tracker` holds. Call them on the tracker, as in the examples."""

    _layout: Layout
    _prior: AnyArray | float
    _forget: AnyArray | float | None

    def init(self) -> PyTree:
        """Return a state in which every pair is unseen.

        Returns:
            A pytree of arrays, in a format that later releases also load.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.dense_tracker(num_states=3, num_actions=2)
            >>> print(tracker.lookup(tracker.init(), obs=0, action=0).zeta)
            inf
        """
        return self._layout.init_state()

    def update(
        self,
        state: PyTree,
        obs: PyTree,
        action: ArrayInput,
        next_obs: PyTree,
        *,
        mask: ArrayInput | None = None,
        donate_state: bool = False,
    ) -> tuple[PyTree, Info]:
        """Count a batch of transitions, in row-major order.

        Each transition gets the ζ of its pair just after it is counted.

        Args:
            state: the tracker's state.
            obs: integers that broadcast to the batch for a dense tracker; a pytree of arrays
                `[*batch, ...]` for a hashed one.
            action: integers `[*batch]`, which set the shape of the batch. With a hashed
                tracker's `action_ndim`, that many trailing axes belong to one action.
            next_obs: the outcomes, in the same form as `obs`.
            mask: booleans that broadcast to the batch. Where false, the transition is not
                counted and gets ζ = 0.
            donate_state: whether a call outside `jit` updates the table in place, instead of
                copying it. The arrays of `state` are then deleted.

        Returns:
            The new state, and an `Info` of arrays `[*batch]`.

        Raises:
            TypeError: if an argument has the wrong dtype.
            ValueError: if the shapes do not agree, an observation is ambiguous or too wide for
                32 bits, or `state` has another tracker's sizes.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.dense_tracker(num_states=3, num_actions=2)
            >>> state = tracker.init()
            >>> state, info = tracker.update(state, [0, 0], [1, 1], [2, 1], donate_state=True)
            >>> print(info.visits)
            [1 2]
        """
        layout = self._layout
        pairs, batch_shape = layout.validate_pairs(obs, action)
        outcomes = layout.validate_outcomes(next_obs, batch_shape)
        inputs = state, pairs, outcomes, _validate_mask(mask), self._prior, self._forget
        update = programs.update_in_place if donate_state else programs.update_copy
        return update(layout, batch_shape, *inputs)

    def lookup(self, state: PyTree, obs: PyTree, action: ArrayInput) -> Info:
        """Return the current ζ and visit count of a batch of pairs.

        Args:
            state: the tracker's state.
            obs: the observations, as for `update`.
            action: the actions, as for `update`.

        Returns:
            An `Info` of arrays `[*batch]`. An unseen pair has ζ = +inf, and `changed` is false.

        Raises:
            TypeError: if an argument has the wrong dtype.
            ValueError: if the shapes do not agree, or `state` has another tracker's sizes.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.dense_tracker(num_states=3, num_actions=2)
            >>> state, _ = tracker.update(tracker.init(), obs=0, action=1, next_obs=2)
            >>> print(tracker.lookup(state, obs=0, action=[0, 1]).visits)
            [0 1]
        """
        pairs, batch_shape = self._layout.validate_pairs(obs, action)
        return programs.look_up_pairs(self._layout, batch_shape, state, pairs, self._prior)

    def reset(
        self, state: PyTree, obs: PyTree, action: ArrayInput, *, mask: ArrayInput | None = None
    ) -> PyTree:
        """Return a state in which a batch of pairs is unseen.

        Args:
            state: the tracker's state.
            obs: the observations, as for `update`.
            action: the actions, as for `update`.
            mask: booleans that broadcast to the batch. Where false, the pair is kept.

        Returns:
            The new state. A hashed tracker can give the emptied rows to other pairs.

        Raises:
            TypeError: if an argument has the wrong dtype.
            ValueError: if the shapes do not agree, or `state` has another tracker's sizes.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.dense_tracker(num_states=3, num_actions=2)
            >>> state, _ = tracker.update(tracker.init(), obs=0, action=[0, 1], next_obs=2)
            >>> state = tracker.reset(state, obs=0, action=1)
            >>> print(tracker.lookup(state, obs=0, action=[0, 1]).visits)
            [1 0]
        """
        pairs, batch_shape = self._layout.validate_pairs(obs, action)
        return programs.reset_pairs(self._layout, batch_shape, state, pairs, _validate_mask(mask))

    def counts(self, state: PyTree, pairs: tuple[PyTree, ArrayInput] | None = None) -> Array:
        """Return the whole table of counts of a dense tracker.

        Args:
            state: the tracker's state.
            pairs: `(obs, action)`, to select pairs as `Tracker.get_counts` does.

        Returns:
            Counts `[S, A, K]`, or `[*batch, K]` for `pairs`.

        Raises:
            TypeError: for a hashed tracker without `pairs`.

        Examples:
            >>> import jaxzeta as jz
            >>> tracker = jz.dense_tracker(num_states=3, num_actions=2)
            >>> state, _ = tracker.update(tracker.init(), obs=0, action=1, next_obs=2)
            >>> print(tracker.counts(state)[0, 1])
            [0 0 1]
        """
        if pairs is None:
            return self._layout.get_all_counts(state)
        arrays, batch_shape = self._layout.validate_pairs(*pairs)
        return programs.gather_counts(self._layout, batch_shape, state, arrays)


def build_tracker(
    layout: Layout, outcome_count: int, prior: ArrayInput | None, forget: ArrayInput | None
) -> Tracker:
    """Validate `prior` and `forget`, and return the tracker for `layout`."""
    prior = arguments.validate_prior(1 / outcome_count if prior is None else prior, outcome_count)
    if np.shape(prior) not in ((), (outcome_count,)):
        raise ArgumentError(
            "prior", f"must be a scalar or have shape ({outcome_count},), not {np.shape(prior)}"
        )
    if forget is not None and isinstance(prior, float) and prior == 0:
        raise ArgumentError("prior", "must be above 0 with forget, or no outcome could be new")
    if isinstance(prior, np.ndarray):
        prior = prior.copy()  # The caller may modify its array while the tracker is in use.
    methods = TrackerMethods(layout, prior, _validate_forget(forget))
    return Tracker(
        methods.init, methods.update, methods.lookup, methods.reset, methods.counts, prior
    )


def _validate_forget(forget: ArrayInput | None) -> AnyArray | float | None:
    if forget is None:
        return None
    if isinstance(forget, bool):
        raise TypeError("forget must be None or a threshold such as 8.0, not a boolean")
    if arguments.is_python_number(forget):
        if not forget >= 0:
            raise ArgumentError("forget", f"must be None or at least 0, not {forget}")
        return float(forget)
    threshold = arguments.validate_reals("forget", forget)
    if threshold.ndim:
        raise ArgumentError("forget", f"must be a single number, but has shape {threshold.shape}")
    return threshold.copy() if isinstance(threshold, np.ndarray) else threshold


def _validate_mask(mask: ArrayInput | None) -> AnyArray | None:
    if mask is None:
        return None
    array = mask if isinstance(mask, Array) else np.asarray(mask)
    if array.dtype != bool:
        raise TypeError(f"mask must hold booleans, not {array.dtype}")
    return array
