"""The tracker for integer states."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxzeta.backends import get_backend
from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.tracking import counting
from jaxzeta.tracking.counting import Table
from jaxzeta.tracking.interface import Tracker
from jaxzeta.tracking.layout import Shape, flatten_batch
from jaxzeta.tracking.methods import build_tracker
from jaxzeta.validation import arguments, limits
from jaxzeta.validation.arguments import ArrayInput
from jaxzeta.validation.memory import check_device_memory


def dense_tracker(
    num_states: int,
    num_actions: int,
    *,
    num_outcomes: int | None = None,
    k: int = 10,
    prior: ArrayInput | None = None,
    forget: ArrayInput | None = None,
) -> Tracker:
    """Create a `Tracker` with a full table of counts `[S, A, K]`, for states numbered from 0.

    A transition with an index out of range is not counted, and gets ζ = NaN.

    Args:
        num_states: S.
        num_actions: A.
        num_outcomes: K, by default S. Set it if outcomes are not states, such as success and
            failure. `next_obs` is then the outcome: an integer below K, or a boolean.
        k: the length of the window.
        prior: pseudo-counts, a scalar or `[K]`; by default 1/K each. It may be traced.
        forget: if given, a pair whose window favours new dynamics by more than this log Bayes
            factor is marked `changed`, and keeps only its window. It may be traced.

    Returns:
        The tracker.

    Raises:
        TypeError: if a size is not a whole number, or `forget` is a boolean.
        ValueError: if an argument is out of range, or the table is too large.

    Examples:
        >>> tracker = dense_tracker(num_states=3, num_actions=2, k=1, prior=1.0)
        >>> state, info = tracker.update(tracker.init(), [0, 0], [1, 1], [2, 2])
        >>> print(info.visits, f"{info.zeta[1]:.3f}")
        [1 2] 0.182
    """
    state_count = arguments.validate_integer("num_states", num_states, 1, 10**30)
    action_count = arguments.validate_integer("num_actions", num_actions, 1, 10**30)
    outcome_count = arguments.validate_integer(
        "num_outcomes", state_count if num_outcomes is None else num_outcomes, 1, 10**30
    )
    k = arguments.validate_integer("k", k, 1, limits.MAX_TRACKED_WINDOW)
    entry_count = state_count * action_count * (outcome_count + 2 * k + 2)
    description = (
        f"a dense table for {state_count:,} states, {action_count:,} actions "
        f"and {outcome_count:,} outcomes"
    )
    advice = "use hashed_tracker"
    if entry_count > limits.MAX_COUNT:
        raise ValueError(
            f"{description} needs {entry_count:,} entries, "
            f"and the limit is {limits.MAX_COUNT:,}: {advice}"
        )
    check_device_memory(description, 4 * entry_count, advice)
    layout = _DenseLayout(state_count, action_count, outcome_count, k)
    return build_tracker(layout, outcome_count, prior, forget)


@dataclasses.dataclass(frozen=True)
class _DenseLayout:
    """A `Layout` whose row is obs × A + action, and whose column is the outcome."""

    state_count: int
    action_count: int
    outcome_count: int
    k: int

    @property
    def row_count(self) -> int:
        return self.state_count * self.action_count

    def init_state(self) -> Table:
        return counting.create_table(self.row_count, self.outcome_count, self.k)

    def validate_pairs(
        self, obs: ArrayInput, action: ArrayInput
    ) -> tuple[tuple[AnyArray, AnyArray], Shape]:
        pairs = arguments.validate_indices("obs", obs), arguments.validate_indices("action", action)
        return pairs, pairs[1].shape

    def validate_outcomes(self, next_obs: ArrayInput, batch_shape: Shape) -> AnyArray:
        if all(_is_boolean(x) for x in jax.tree.leaves(next_obs)):
            is_on_device = isinstance(next_obs, Array)
            next_obs = (jnp.asarray if is_on_device else np.asarray)(next_obs, np.int32)
        return arguments.validate_indices("next_obs", next_obs)

    def find_rows(
        self, state: Table, pairs: tuple[Array, Array], batch_shape: Shape
    ) -> tuple[Array, Array]:
        obs, action = flatten_batch("obs", pairs[0], batch_shape), pairs[1].ravel()
        is_valid = _is_in_range(obs, self.state_count) & _is_in_range(action, self.action_count)
        return jnp.where(is_valid, obs * self.action_count + action, self.row_count), is_valid

    def assign_cells(
        self,
        state: Table,
        pairs: tuple[Array, Array],
        outcomes: Array,
        batch_shape: Shape,
        mask: Array,
    ) -> tuple[Table, Array, Array, Array]:
        row, is_valid = self.find_rows(state, pairs, batch_shape)
        column = flatten_batch("next_obs", outcomes, batch_shape)
        is_valid &= _is_in_range(column, self.outcome_count)
        row = jnp.where(mask & is_valid, row, self.row_count)
        return state, row, jnp.where(is_valid, column, 0), is_valid

    def clear_rows(self, state: Table, row: Array) -> Table:
        row_size = self.outcome_count + 2 * self.k
        return get_backend().grouping.update_rows(
            counting.clear_rows, state, row, self.row_count, row_size
        )

    def get_table(self, state: Table) -> Table:
        return state

    def replace_table(self, state: Table, table: Table) -> Table:
        return table

    def get_all_counts(self, state: Table) -> Array:
        return jnp.reshape(state.counts, (self.state_count, self.action_count, self.outcome_count))


def _is_in_range(index: Array, size: int) -> Array:
    return (index >= 0) & (index < size)


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool) or getattr(value, "dtype", None) == np.bool_
