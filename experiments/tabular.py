"""One model-based agent for tabular worlds, with the exploration bonus left open.

The agent counts transitions with `jaxzeta.dense_tracker`, plans on the counts by value iteration,
and acts greedily. A whole run is one `scan`, and `simulate` vmaps it over runs.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

import jaxzeta as jz

DISCOUNT = 0.95
HISTORY = 11
"""How many of a pair's latest successors a bonus can read."""
_UNKNOWN_PAIR_REWARD = 3000.0
"""The reward for each unit of bonus above the threshold, in units of the largest reward seen. It
must outweigh the discount over a long chain, and the rewards that the agent gives up meanwhile."""
_RESERVED_STEPS_PER_PAIR = 25
"""A run with at most this many steps for each pair has no exploration budget."""
_REWARD_RATIO_EXPONENT = 0.4


class World(NamedTuple):
    """A tabular world, and how long an agent lives in it.

    Attributes:
        transitions: `[S, A, S]`, P(next state | state, action).
        rewards: `[S]`, paid on arrival; or `[S, A]`; or `[S, A, S]`.
        changes: `[W, S, A, S]` or None. Run i goes on in `changes[i % W]` after `change_step`.
        change_step: how many steps come before the change.
        episodes: the number of episodes in a run.
        episode_steps: the number of steps in an episode.
        start: the state in which every episode starts.
    """

    transitions: ArrayLike
    rewards: ArrayLike
    changes: ArrayLike | None = None
    change_step: int = 900
    episodes: int = 100
    episode_steps: int = 30
    start: int = 0


class Pair(NamedTuple):
    """What a bonus knows about the state-action pair that was just tried."""

    state: Array
    counts: Array  # [S]
    visits: Array
    latest: Array  # [HISTORY], its last successors, oldest first
    mean_reward: Array


class Agent(NamedTuple):
    """The settings that tell one agent from another.

    Attributes:
        bonus: maps a `Pair` to its bonus, which is added to its reward.
        hopeful: instead, the bonus is the probability with which the pair is assumed to lead to
            its state's best neighbour. An untried pair is then valued halfway between that
            neighbour and `optimism`. Values are in units of the largest absolute reward seen, so
            that the scale of the rewards has no effect.
        budget: if above 0, a hopeful agent also seeks out every pair whose bonus exceeds 1/m, where
            m is about `budget` times the run's steps for each pair. An untried pair's bonus is 1.
        two_way: a state's neighbours are the states that it was entered from, as well as those
            that it led to.
        optimism: the value of an untried pair; by default, that of a reward of 1 for ever.
        epsilon: the probability of a random action.
        k: the tracker's window.
        prior_mass: the tracker's prior, summed over the successors.
        forget: the tracker's threshold. A change also resets the state's other actions.
        hint: if above 0, the model is a draw from the posterior whose prior is this many times
            the true initial transitions. A pair's draw is renewed whenever it is tried.
        sweeps: sweeps of value iteration after each step, starting from the last values.
    """

    bonus: Callable[[Pair], ArrayLike]
    hopeful: bool = False
    two_way: bool = True
    optimism: float = 1 / (1 - DISCOUNT)
    epsilon: float = 0.0
    k: int = 6
    prior_mass: float = 0.5
    forget: float | None = None
    hint: float = 0.0
    sweeps: int = 4
    budget: float = 0.0


class _Model(NamedTuple):
    """What the agent has learnt, beside the tracker's counts."""

    tried: Array  # [S, A]
    transitions: Array  # [S, A, S]
    mean_reward: Array  # [S, A]
    bonus: Array  # [S, A]
    latest: Array  # [S, A, HISTORY], oldest first
    paid: Array  # [S, A, S], the reward of each transition seen
    observed_moves: Array  # [S, S]
    move_reward: Array  # [S, S], the last one paid for the move or, if none, for the arrival
    min_reward: Array  # the smallest positive reward seen
    max_reward: Array  # the largest absolute reward seen

    @classmethod
    def empty(cls, states: int, actions: int) -> "_Model":
        return cls(
            tried=jnp.zeros((states, actions), bool),
            transitions=jnp.zeros((states, actions, states)),
            mean_reward=jnp.zeros((states, actions)),
            bonus=jnp.zeros((states, actions)),
            latest=jnp.zeros((states, actions, HISTORY), jnp.int32),
            paid=jnp.zeros((states, actions, states)),
            observed_moves=jnp.zeros((states, states), bool),
            move_reward=jnp.zeros((states, states)),
            min_reward=jnp.full((), jnp.inf, float),
            max_reward=jnp.zeros(()),
        )


def simulate(agent: Agent, world: World, *, runs: int, seed: int = 0) -> np.ndarray:
    """The reward of every episode of every run, `[runs, episodes]`."""
    transitions, rewards, changes = _arrays(world)
    run = np.arange(runs)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), run)
    schedule = World(None, None, None, *world[3:])
    after = changes[run % len(changes)]
    return np.asarray(_runs(agent, schedule, keys, transitions, after, rewards))


def informed_rewards(world: World) -> np.ndarray:
    """The exact expected reward of each episode, for an agent that always knows the world."""
    before, rewards, changes = _arrays(world)
    initial = _best_policy(before, rewards)
    expected = np.zeros((len(changes), world.episodes))
    for episodes, after in zip(expected, changes, strict=True):
        final = _best_policy(after, rewards)
        for step in range(world.episodes * world.episode_steps):
            if step % world.episode_steps == 0:
                occupancy = np.arange(len(before)) == world.start
            moves, reward = initial if step < world.change_step else final
            episodes[step // world.episode_steps] += occupancy @ reward
            occupancy = occupancy @ moves
    return expected.mean(0)


def _best_policy(transitions: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The transitions `[S, S]` and mean rewards `[S]` under the best discounted policy."""
    reward = (transitions * rewards).sum(-1)
    q = np.zeros_like(reward)
    for _ in range(500):
        q = reward + DISCOUNT * transitions @ q.max(1)
    chosen = np.arange(len(q)), q.argmax(1)
    return transitions[chosen], reward[chosen]


def _arrays(world: World) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The checked transitions `[S, A, S]`, rewards `[S, A, S]` and changes `[W, S, A, S]`."""
    transitions, rewards = np.asarray(world.transitions, float), np.asarray(world.rewards, float)
    shape = transitions.shape
    if len(shape) != 3 or shape[0] != shape[2]:
        raise ValueError(f"transitions must have shape [S, A, S], not {shape}")
    changes = transitions[None] if world.changes is None else np.asarray(world.changes, float)
    if changes.shape[1:] != shape or not len(changes):
        raise ValueError(f"changes must be a stack of arrays of shape {shape}, not {changes.shape}")
    for name, array in ("transitions", transitions), ("changes", changes):
        if not ((array >= 0).all() and np.allclose(array.sum(-1), 1, atol=1e-4)):
            raise ValueError(f"{name} must hold probabilities that sum to 1 along the last axis")
    if rewards.shape not in (shape[:1], shape[:2], shape) or not np.isfinite(rewards).all():
        raise ValueError(f"rewards must be finite, of shape {shape[:1]}, {shape[:2]} or {shape}")
    if not 0 <= world.start < shape[0]:
        raise ValueError(f"start must be a state from 0 to {shape[0] - 1}, not {world.start}")
    if min(world.episodes, world.episode_steps) < 1:
        raise ValueError("episodes and episode_steps must be at least 1")
    rewards = rewards[..., None] if rewards.ndim == 2 else rewards
    return transitions, np.broadcast_to(rewards, shape), changes


@functools.partial(jax.jit, static_argnums=(0, 1))
def _runs(
    agent: Agent, schedule: World, keys: Array, before: Array, after: Array, rewards: Array
) -> Array:
    return jax.vmap(lambda key, after: _run(agent, schedule, key, before, after, rewards))(
        keys, after
    )


def _run(
    agent: Agent, schedule: World, key: Array, before: Array, after: Array, rewards: Array
) -> Array:
    states, actions, _ = before.shape
    key, model_key = jax.random.split(key)
    tracker = jz.dense_tracker(
        states, actions, k=agent.k, prior=agent.prior_mass / states, forget=agent.forget
    )

    def step(carry: tuple, drawn: tuple[Array, Array]) -> tuple[tuple, Array]:
        (state, table, model, q), (time, uniform) = carry, drawn
        state = jnp.where(time % schedule.episode_steps == 0, schedule.start, state)
        best = q[state] >= q[state].max() - 1e-5
        action = _choose((best | (uniform[0] < agent.epsilon)).astype(float), uniform[1])
        unchanged = time < schedule.change_step
        successor = _choose(
            jnp.where(unchanged, before[state, action], after[state, action]), uniform[2]
        )
        reward = rewards[state, action, successor]

        table, info = tracker.update(table, state, action, successor)
        if agent.forget is not None:
            every = jnp.arange(actions)
            table = tracker.reset(table, state, every, mask=info.changed & (every != action))
        counts = tracker.counts(table)[state].astype(float)
        estimate = counts[action] / counts[action].sum()
        if agent.hint:
            posterior = counts[action] + agent.hint * before[state, action]
            estimate = jz.sample_dirichlet(jax.random.fold_in(model_key, time), posterior)
        model = _learn(agent, model, counts, estimate, state, action, successor, reward)
        q = _plan_hopefully(agent, model, q, steps) if agent.hopeful else _plan(agent, model, q)
        return (successor, table, model, q), reward

    steps = schedule.episodes * schedule.episode_steps
    q = jnp.full((states, actions), agent.optimism, float)
    carry = jnp.int32(schedule.start), tracker.init(), _Model.empty(states, actions), q
    _, earned = lax.scan(step, carry, (jnp.arange(steps), jax.random.uniform(key, (steps, 3))))
    return earned.reshape(schedule.episodes, -1).sum(1)


def _choose(weights: Array, uniform: Array) -> Array:
    """An index with probability proportional to its weight, from a draw on [0, 1)."""
    cumulative = jnp.cumsum(weights)
    return jnp.argmax((cumulative > uniform * cumulative[-1]) & (weights > 0)).astype(jnp.int32)


def _learn(
    agent: Agent,
    model: _Model,
    state_counts: Array,
    estimate: Array,
    state: Array,
    action: Array,
    successor: Array,
    reward: Array,
) -> _Model:
    """The model after one transition, which `state_counts` and the pair's `estimate` include."""
    pair, counts = (state, action), state_counts[action]
    visits = counts.sum()
    paid = model.paid.at[state, action, successor].set(reward)
    mean_reward = counts @ paid[pair] / visits
    latest = jnp.append(model.latest[pair][1:], successor)
    bonus = agent.bonus(Pair(state, counts, visits, latest, mean_reward))
    is_replaced = ~model.observed_moves[:, successor] | (jnp.arange(len(counts)) == state)
    move_reward = jnp.where(is_replaced, reward, model.move_reward[:, successor])
    return _Model(
        tried=model.tried.at[state].set(state_counts.sum(1) > 0),
        transitions=model.transitions.at[pair].set(estimate),
        mean_reward=model.mean_reward.at[pair].set(mean_reward),
        bonus=model.bonus.at[pair].set(bonus),
        latest=model.latest.at[pair].set(latest),
        paid=paid,
        observed_moves=model.observed_moves.at[state, successor].set(True),
        move_reward=model.move_reward.at[:, successor].set(move_reward),
        min_reward=jnp.minimum(model.min_reward, jnp.where(reward > 0, reward, jnp.inf)),
        max_reward=jnp.maximum(model.max_reward, abs(reward)),
    )


def _plan(agent: Agent, model: _Model, q: Array) -> Array:
    """Return `q` after sweeps of value iteration, with the bonus added to the reward."""

    def sweep(_: int, q: Array) -> Array:
        q = model.mean_reward + model.transitions @ (DISCOUNT * q.max(1))
        return jnp.where(model.tried, q + model.bonus, agent.optimism)

    return lax.fori_loop(0, agent.sweeps, sweep, q)


def _plan_hopefully(agent: Agent, model: _Model, q: Array, step_count: int) -> Array:
    """Return `q` after sweeps of value iteration, as `Agent.hopeful` and `budget` describe."""
    reward_unit = jnp.where(model.max_reward > 0, model.max_reward, 1)
    mean_reward, move_reward = model.mean_reward / reward_unit, model.move_reward / reward_unit
    neighbours = model.observed_moves | (model.observed_moves.T & agent.two_way)
    budget = agent.budget * max(step_count / q.size - _RESERVED_STEPS_PER_PAIR, 0)
    # Once every state is visited, a reward far above the others lowers the budget.
    reward_ratio = jnp.minimum(model.min_reward / reward_unit, 1)
    all_visited = (model.observed_moves.any(0) | model.tried.any(1)).all()
    budget *= jnp.where(all_visited, reward_ratio**_REWARD_RATIO_EXPONENT, 1)
    excess_bonus = jnp.maximum(jnp.where(model.tried, model.bonus, 1) - 1 / budget, 0)

    def sweep(_: int, q: Array) -> Array:
        future = DISCOUNT * q.max(1)
        q = mean_reward + model.transitions @ future
        best = jnp.where(neighbours, move_reward + future[None], -jnp.inf).max(1)
        best = jnp.where(best > -jnp.inf, best, agent.optimism)[:, None]
        hoped = q + model.bonus * jnp.maximum(best - q, 0)
        q = jnp.where(model.tried, hoped, (best + agent.optimism) / 2)
        return q + _UNKNOWN_PAIR_REWARD * excess_bonus

    return lax.fori_loop(0, agent.sweeps, sweep, q)
