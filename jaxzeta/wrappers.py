"""ζ for gymnax-style environments."""

import copy
import dataclasses
import functools
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, PyTree

from jaxzeta import backends
from jaxzeta.numerics.dtypes import AnyArray
from jaxzeta.tracking.interface import Tracker
from jaxzeta.validation.errors import ArgumentError


class Environment(Protocol):
    """One environment with gymnax's functional interface. Its `step` resets a finished episode."""

    def reset(self, key: Array, params: PyTree, /) -> tuple[PyTree, PyTree]:
        """Return `(obs, state)`."""

    def step(self, key: Array, state: PyTree, action: PyTree, params: PyTree, /) -> tuple:
        """Return `(obs, state, reward, *flags, info)`: `done`, or `terminated` and `truncated`."""


class Encoder(Protocol):
    """A function of one observation or one action."""

    def __call__(self, value: PyTree, /) -> PyTree:
        """Return the code that the tracker counts."""


class ParameterizedEncoder(Protocol):
    """A function of one observation and of parameters that may change between steps."""

    def __call__(self, obs: PyTree, encoder_params: PyTree, /) -> PyTree:
        """Return the code that the tracker counts."""


class WithZetaState(NamedTuple):
    """The state of a `WithZeta`. The class name and the fields are a stored format.

    Attributes:
        env_state: the states of the environments, stacked along the first axis.
        obs: their encoded observations.
        tracker: the state of the shared tracker.
    """

    env_state: PyTree
    obs: PyTree
    tracker: PyTree


@dataclasses.dataclass(frozen=True, eq=False)
class _Config:
    """The arguments of `WithZeta`, hashed by identity as a static argument of `jit`."""

    env: Any
    tracker: Tracker
    encode: Any
    encode_action: Encoder | None
    per_env_params: bool | None

    def __deepcopy__(self, memo: dict) -> Self:
        # Environments are stateless, and deepcopy recurses without end on gymnax's wrappers.
        return self


class WithZeta:
    """A batch of gymnax-style environments that share one tracker.

    It replaces a vectorising wrapper: `reset` and `step` take one key for each environment. Other
    attributes are those of `env`.

    Args:
        env: an environment whose `step` returns five or six values. It may be wrapped.
        tracker: from `dense_tracker` or `hashed_tracker`.
        encode: maps one observation to what the tracker counts. If `reset` and `step` are given
            `encoder_params`, it is called as `encode(obs, encoder_params)`.
        encode_action: maps one action to what the tracker counts.
        per_env_params: whether every leaf of `params` has a first axis over the environments. By
            default, a leaf has one if its rank is one more than in `env.default_params`.

    Examples:
        >>> import jaxzeta as jz
        >>> class Ring:
        ...     def reset(self, key, params):
        ...         return jnp.int32(0), jnp.int32(0)
        ...     def step(self, key, cell, action, params):
        ...         cell = (cell + action) % 5
        ...         return cell, cell, 0.0, False, {}
        >>> env = WithZeta(Ring(), jz.dense_tracker(num_states=5, num_actions=2))
        >>> keys = jax.random.split(jax.random.key(0), 3)
        >>> obs, state = env.reset(keys)
        >>> obs, state, reward, done, info = env.step(keys, state, jnp.array([1, 1, 0]))
        >>> print(info["visits"])
        [1 2 1]
    """

    def __init__(
        self,
        env: Environment,
        tracker: Tracker,
        encode: Encoder | ParameterizedEncoder | None = None,
        encode_action: Encoder | None = None,
        *,
        per_env_params: bool | None = None,
    ) -> None:
        self._config = _Config(env, tracker, encode, encode_action, per_env_params)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._config.env, name)

    @property
    def tracker(self) -> Tracker:
        """The tracker, whose state is `WithZetaState.tracker`."""
        return self._config.tracker

    def reset(
        self,
        key: AnyArray,
        params: PyTree = None,
        tracker_state: PyTree = None,
        *,
        encoder_params: PyTree = None,
    ) -> tuple[PyTree, WithZetaState]:
        """Start an episode in each environment.

        Args:
            key: one PRNG key for each environment.
            params: the parameters of the environments, shared or for each environment.
            tracker_state: the counts to continue from. By default the tracker starts empty.
            encoder_params: the second argument of `encode`, shared by all environments.

        Returns:
            The observations and the state.

        Raises:
            ArgumentError: if `key` is not a vector of keys, or `params` does not fit its length.

        Examples:
            >>> import types, jaxzeta as jz
            >>> inner = types.SimpleNamespace(reset=lambda key, start: (start, start))
            >>> env = WithZeta(inner, jz.dense_tracker(5, 2), per_env_params=True)
            >>> obs, state = env.reset(jax.random.split(jax.random.key(0)), jnp.array([3, 4]))
            >>> print(obs)
            [3 4]
        """
        _validate_keys(key)
        return _reset(self._config, key, params, tracker_state, encoder_params)

    def step(
        self,
        key: AnyArray,
        state: WithZetaState,
        action: PyTree,
        params: PyTree = None,
        *,
        encoder_params: PyTree = None,
    ) -> tuple:
        """Step every environment, and count the transitions.

        The successor of an episode's last step is `info["final_observation"]`. If that is missing,
        or an inner wrapper has transformed `obs` without it, the step is not counted, and its ζ and
        visits are 0. The first observation of the next episode is never counted as a successor.

        Args:
            key: one PRNG key for each environment.
            state: from `reset` or from the previous `step`.
            action: one action for each environment.
            params: the parameters of the environments, shared or for each environment.
            encoder_params: the second argument of `encode`. It applies to the observations that
                this call returns; the current ones were encoded by the previous call.

        Returns:
            The five or six values of `env.step`, batched, with a `WithZetaState` as the state. The
            reward is unchanged, and `info` also has "zeta", "visits" and "changed".

        Raises:
            ArgumentError: if `key` is not a vector of keys, or `params` does not fit its length.
            TypeError: if `env.step` returns neither five nor six values.

        Examples:
            >>> import types, jaxzeta as jz
            >>> inner = types.SimpleNamespace(
            ...     reset=lambda key, params: (0.0, 0.0),
            ...     step=lambda key, x, action, params: (x + 1, x + 1, 0.0, False, False, {}),
            ... )
            >>> env = WithZeta(inner, jz.hashed_tracker(64), encode=lambda x, width: x // width)
            >>> keys = jax.random.split(jax.random.key(0))
            >>> _, state = env.reset(keys, encoder_params=2.0)
            >>> _, state, *_ = env.step(keys, state, jnp.array([0, 0]), encoder_params=0.25)
            >>> print(state.obs)
            [4. 4.]
        """
        _validate_keys(key)
        return _step(self._config, key, state, action, params, encoder_params)

    def with_transition_gradients(self) -> Self:
        """Apply gymnax's method of this name to the environment, and keep all its wrappers.

        Returns:
            A copy whose observations and environment states are differentiable.

        Raises:
            ValueError: if the environment does not support transition gradients.

        Examples:
            >>> import gymnax, jaxzeta as jz  # doctest: +SKIP
            >>> pendulum, params = gymnax.make("Pendulum-v1")  # doctest: +SKIP
            >>> env = WithZeta(pendulum, jz.hashed_tracker(64))  # doctest: +SKIP
            >>> env.with_transition_gradients().transition_gradients_enabled  # doctest: +SKIP
            True
        """
        result = copy.copy(self)
        result._config = dataclasses.replace(self._config, env=_enable_gradients(self._config.env))
        return result


def _enable_gradients(env: Any) -> Environment:
    """Rebuild gymnax's wrappers, which forward this call and so return the bare environment."""
    if hasattr(type(env), "with_transition_gradients") or "_env" not in vars(env):
        return env.with_transition_gradients()
    wrapper = object.__new__(type(env))
    vars(wrapper).update(vars(env), _env=_enable_gradients(env._env))
    return wrapper


def _validate_keys(key: AnyArray) -> None:
    is_typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
    if key.ndim != (1 if is_typed else 2):
        raise ArgumentError(
            "key",
            "must hold one key for each environment, as from jax.random.split(key, num_envs), "
            f"but has shape {key.shape}",
        )


def _infer_params_axes(config: _Config, params: PyTree, env_count: int) -> PyTree:
    """Return the `in_axes` of `params`: 0 for a per-environment leaf, and None for a shared one."""
    leaves, structure = jax.tree.flatten_with_path(params)
    if config.per_env_params is not None:
        is_batched = dict.fromkeys((path for path, _ in leaves), config.per_env_params)
    else:
        defaults = dict(jax.tree.leaves_with_path(getattr(config.env, "default_params", None)))
        is_batched = {
            path: leaf.ndim == np.ndim(defaults[path]) + 1
            for path, leaf in leaves
            if path in defaults
        }
        could_be_stacked = all(leaf.shape[:1] == (env_count,) for _, leaf in leaves)
        if leaves and could_be_stacked and not is_batched:
            raise ArgumentError(
                "params",
                f"is ambiguous: every leaf has a first axis of {env_count}, the number of "
                "environments, and none is in env.default_params. Pass per_env_params to WithZeta",
            )
        is_stacked = could_be_stacked and all(is_batched.values())
        is_batched = {path: is_batched.get(path, is_stacked) for path, _ in leaves}
    for path, leaf in leaves:
        if is_batched[path] and leaf.shape[:1] != (env_count,):
            raise ArgumentError(
                f"params{jax.tree_util.keystr(path)}",
                f"has shape {leaf.shape}, but there are {env_count} environments. "
                "If they share it, pass per_env_params=False to WithZeta",
            )
    return jax.tree.unflatten(structure, [0 if is_batched[path] else None for path, _ in leaves])


def _encode_observations(config: _Config, obs: PyTree, encoder_params: PyTree) -> PyTree:
    if encoder_params is None:
        return obs if config.encode is None else jax.vmap(config.encode)(obs)
    if config.encode is None:
        raise ArgumentError("encoder_params", "was given, but WithZeta has no encode function")
    return jax.vmap(config.encode, (0, None))(obs, encoder_params)


@backends.jit(static_argnames=["config"])
def _reset(
    config: _Config, key: AnyArray, params: PyTree, tracker_state: PyTree, encoder_params: PyTree
) -> tuple[PyTree, WithZetaState]:
    params_axes = _infer_params_axes(config, params, len(key))
    obs, env_state = jax.vmap(config.env.reset, (0, params_axes))(key, params)
    tracker_state = config.tracker.init() if tracker_state is None else tracker_state
    code = _encode_observations(config, obs, encoder_params)
    return obs, WithZetaState(env_state, code, tracker_state)


class _StepResult(NamedTuple):
    """A batched result of `env.step`. `flags` is `(done,)` or `(terminated, truncated)`."""

    obs: PyTree
    env_state: PyTree
    reward: PyTree
    flags: tuple[Array, ...]
    info: dict[str, PyTree]

    @property
    def done(self) -> Bool[Array, " envs"]:
        return jnp.logical_or(self.flags[0].astype(bool), self.flags[-1].astype(bool)).ravel()


def _step_environments(
    config: _Config, inputs: tuple[AnyArray, PyTree, PyTree], params: PyTree, params_axes: PyTree
) -> _StepResult:
    """Step the environments on `inputs`, which is `(key, env_state, action)`."""
    values = jax.vmap(config.env.step, (0, 0, 0, params_axes))(*inputs, params)
    if len(values) not in (5, 6):
        raise TypeError(
            "env.step must return (obs, state, reward, done, info) or "
            f"(obs, state, reward, terminated, truncated, info), but returned {len(values)} values"
        )
    obs, env_state, reward, *flags, info = values
    return _StepResult(obs, env_state, reward, tuple(flags), info)


def _has_final_observation(result: _StepResult) -> bool:
    """Return whether `info["final_observation"]` has the structure, shapes and dtypes of `obs`."""
    final_types, obs_types = (
        jax.tree.flatten(jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree))
        for tree in (result.info.get("final_observation"), result.obs)
    )
    return final_types == obs_types


def _is_final_observation_consistent(result: _StepResult) -> Bool[Array, ""]:
    """Return whether `info["final_observation"]` equals `obs` wherever the episode continues."""

    def compare_leaves(final: Array, obs: Array) -> Array:
        is_close = jnp.isclose(final, obs, equal_nan=True).reshape(len(obs), -1)
        return jnp.all(result.done | is_close.all(1))

    matches = jax.tree.map(compare_leaves, result.info["final_observation"], result.obs)
    return jnp.all(jnp.array(jax.tree.leaves(matches)))


@backends.jit(static_argnames=["config"])
def _step(
    config: _Config,
    key: AnyArray,
    state: WithZetaState,
    action: PyTree,
    params: PyTree,
    encoder_params: PyTree,
) -> tuple:
    params_axes = _infer_params_axes(config, params, len(key))
    result = _step_environments(config, (key, state.env_state, action), params, params_axes)
    code = _encode_observations(config, result.obs, encoder_params)

    def probe_first_environment() -> Array:
        # All episodes ended at once, so no continuing one can be compared. Step a new one.
        inputs = jax.tree.map(lambda x: x[:1], (key, result.env_state, action))
        first_params = jax.tree.map(
            lambda x, axis: x if axis is None else x[:1], params, params_axes
        )
        probe = _step_environments(config, inputs, first_params, params_axes)
        return _is_final_observation_consistent(probe)

    successor, mask = code, ~result.done
    if _has_final_observation(result):
        final_code = _encode_observations(config, result.info["final_observation"], encoder_params)
        select_rows = jax.vmap(jnp.where)
        successor = jax.tree.map(
            lambda *leaves: select_rows(result.done, *leaves), final_code, code
        )
        mask |= lax.cond(
            result.done.all(),
            probe_first_environment,
            lambda: _is_final_observation_consistent(result),
        )

    action_code = action if config.encode_action is None else jax.vmap(config.encode_action)(action)
    update = functools.partial(
        config.tracker.update, state.tracker, state.obs, action_code, successor
    )
    if jnp.ndim(action_code) > 1:
        # The tracker reads further axes as either a vector action or several agents' transitions.
        batch_ndim = jax.eval_shape(update)[1].zeta.ndim
        mask = jnp.expand_dims(mask, range(1, batch_ndim))
    tracker_state, progress = update(mask=mask)
    state = WithZetaState(result.env_state, code, tracker_state)
    return result.obs, state, result.reward, *result.flags, {**result.info, **progress._asdict()}
