"""The worlds on which `ppo_comparison.py` compares bonuses, and their trackers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments.classic_control import mountain_car
from gymnax.environments.minatar.breakout import MinBreakout
from gymnax.environments.misc import rooms
from gymnax.wrappers import FlattenObservationWrapper
from jax import Array
from ppo import DeepSea

import jaxzeta as jz
from jaxzeta.wrappers import WithZeta

WINDOW = 10
WATCH = 4
SCREENS = 256
SCALES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


class SimHash(NamedTuple):
    """The length of the codes, and the capacity of the hashed tracker that counts them."""

    bit_count: int
    capacity: int


class World(NamedTuple):
    """An environment, and the settings of its comparison.

    Attributes:
        title: for tables and figures.
        env: a gymnax environment.
        inputs: the width of the networks' input.
        updates: the length of a run.
        params: `params(key, update)` gives one seed's parameters at that update.
        scored_from: the first update whose reward counts towards the score.
        scales: the scales of the bonus to tune over.
        simhash: if given, observations are float vectors that are counted through SimHash, and
            the score is the return per episode. Otherwise they are indices below `inputs`, the
            agent's cell first, and the score is the reward per 1,000 steps.
        seeds: the default number of reporting seeds.
        tuning_seeds: the default number of tuning seeds.
    """

    title: str
    env: Any
    inputs: int
    updates: int
    params: Callable[[Array, Array], Any]
    scored_from: int = 0
    scales: tuple[float, ...] = SCALES
    simhash: SimHash | None = None
    seeds: int = 20
    tuning_seeds: int = 10


def deep_sea(size: int = 16, updates: int = 100) -> World:
    """DeepSea, with an action map for each seed."""
    env = DeepSea(size)
    return World(
        f"DeepSea-{size}", env, env.num_states, updates, lambda key, _: env.draw_params(key)
    )


def changing_sea(size: int = 16, change: int = 100, updates: int = 300) -> World:
    """DeepSea, with its action map redrawn at update `change`. Only what follows is scored."""
    env = DeepSea(size)

    def params(key: Array, update: Array) -> Any:
        return env.draw_params(jax.random.fold_in(key, (update >= change).astype(int)))

    return World(f"Changing DeepSea-{size}", env, env.num_states, updates, params, change)


def noisy_tv(updates: int = 100) -> World:
    """FourRooms from one corner to the opposite one, in at most 100 steps, with a noisy TV."""
    env, params = NoisyTV(), rooms.EnvParams(max_steps_in_episode=100)
    return World("FourRooms with a noisy TV", env, env.cells + SCREENS, updates, lambda *_: params)


def make_mountain_car(updates: int = 300) -> World:
    """Return MountainCar, which pays −1 a step for at most 200 steps."""
    env = NormalizedMountainCar()
    return World(
        "MountainCar",
        env,
        inputs=2,
        updates=updates,
        params=lambda *_: env.default_params,
        scored_from=updates // 2,
        scales=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
        simhash=SimHash(bit_count=64, capacity=8192),
        tuning_seeds=5,
    )


def make_breakout(updates: int = 300) -> World:
    """Return MinAtar's Breakout, which pays 1 for each brick."""
    env = FlattenObservationWrapper(MinBreakout())
    return World(
        "MinAtar Breakout",
        env,
        inputs=400,
        updates=updates,
        params=lambda *_: env.default_params,
        scored_from=updates // 2,
        scales=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
        simhash=SimHash(bit_count=16, capacity=65536),
        seeds=12,
        tuning_seeds=4,
    )


class NormalizedMountainCar(mountain_car.MountainCar):
    """gymnax's MountainCar, with position and velocity mapped to [−1, 1] for the network."""

    def get_obs(self, state: mountain_car.EnvState, params: Any = None, key: Any = None) -> Array:
        """Return the normalised position and velocity."""
        return jnp.array([(state.position + 0.3) / 0.9, state.velocity / 0.07])


@struct.dataclass
class NoisyTVState(rooms.EnvState):
    """gymnax's state, and the screen on show, or −1."""

    screen: Array = -1


class NoisyTV(rooms.FourRooms):
    """FourRooms with a fifth action, which stays in place and shows a random screen for a step.

    The observation is the agent's cell and its view: the screen if one is on, or else the cell.
    """

    def __init__(self) -> None:
        super().__init__(goal_fixed=[11, 11], pos_fixed=[1, 1])
        self.cells = len(self.coords)
        self.cell_at = jnp.cumsum(self.env_map.ravel()).reshape(self.env_map.shape) - 1

    @property
    def num_actions(self) -> int:
        """Four moves and the TV. A move that slips is still one of the four moves."""
        return WATCH + 1

    def reset_env(self, key: Array, params: rooms.EnvParams) -> tuple[Array, NoisyTVState]:
        """Start in the corner, with the TV off."""
        state = NoisyTVState(pos=self.pos_fixed, goal=self.goal_fixed, time=0)
        return self.get_obs(state), state

    def step_env(
        self, key: Array, state: NoisyTVState, action: Array, params: rooms.EnvParams
    ) -> tuple:
        """Move as in FourRooms, or watch."""
        move_key, screen_key = jax.random.split(key)
        _, moved, *_ = super().step_env(move_key, state, action % WATCH, params)
        watching = action == WATCH
        state = state.replace(
            pos=jnp.where(watching, state.pos, moved.pos),
            time=moved.time,
            screen=jnp.where(watching, jax.random.randint(screen_key, (), 0, SCREENS), -1),
        )
        arrived = self.is_terminated(state, params)
        return self.get_obs(state), state, arrived.astype(float), arrived, {}

    def get_obs(self, state: rooms.EnvState, params: Any = None, key: Any = None) -> Array:
        """The cell and the view."""
        cell, screen = self.cell_at[state.pos[0], state.pos[1]], getattr(state, "screen", -1)
        return jnp.stack([cell, jnp.where(screen < 0, cell, self.cells + screen)])


class InfoWithSurprise(NamedTuple):
    """A tracker's `Info`, and −log of each successor's probability given the other samples."""

    zeta: Array
    visits: Array
    changed: Array
    surprise: Array


def make_tracker(world: World, successors: int | None, forget: Array | None) -> jz.Tracker:
    """A tracker that predicts the next view from the cell and the action.

    A screen is an outcome, but not a state: it has no effect on what follows, and as a state it
    would make 256 new pairs in every cell. Surprise needs the counts, so it is NaN where
    `successors` caps them.
    """
    if successors is None:
        tracker = jz.dense_tracker(world.inputs, world.env.num_actions, k=WINDOW, forget=forget)
    else:
        tracker = jz.hashed_tracker(1024, successors=successors, k=WINDOW, forget=forget)

    def update(state: Any, obs: Array, action: Array, next_obs: Array, *, mask: Array) -> tuple:
        cell, view = obs[:, 0], next_obs[:, -1]
        state, info = tracker.update(state, cell, action, view, mask=mask)
        if successors is not None:
            return state, InfoWithSurprise(*info, jnp.full_like(info.zeta, jnp.nan))
        others = jnp.maximum(tracker.counts(state)[cell, action, view] - 1, 0)
        total = tracker.lookup(state, cell, action).visits - 1
        probability = (others + tracker.prior) / (total + world.inputs * tracker.prior)
        return state, InfoWithSurprise(*info, -jnp.log(probability))

    return tracker._replace(update=update)


def wrap_environment(world: World, key: Array, successors: int | None, forget: Array) -> WithZeta:
    """Return the world's environment with its tracker. `key` seeds the SimHash projections."""
    if world.simhash is None:
        return WithZeta(world.env, make_tracker(world, successors, forget))
    encode = jz.make_simhash_encoder(key, (world.inputs,), bit_count=world.simhash.bit_count)
    return WithZeta(world.env, jz.hashed_tracker(world.simhash.capacity, k=WINDOW), encode)
