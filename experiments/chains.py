"""Does the tabular agent solve chains, where a small reward nearby hides a large one far away?

    python experiments/chains.py [--agent NAME ...] [--runs 100] [--out results/chains]

Prints each agent's share of the reward of an agent that knows the world, and writes chains.csv.
"""

import argparse
from pathlib import Path

import numpy as np
from agents import AGENTS
from reporting import compute_mean_and_stderr, write_csv
from tabular import World, informed_rewards, simulate

STEP_COUNT = 5000
_LEFT, _RIGHT = 0, 1


def _make_continuing_world(transitions: np.ndarray, rewards: np.ndarray, start: int = 0) -> World:
    return World(transitions, rewards, episodes=1, episode_steps=STEP_COUNT, start=start)


def _make_walk(state_count: int, up: float, down: float) -> np.ndarray:
    """Return `[S, 2, S]`: left always moves down; right moves up, moves down or stays."""
    stay, states = np.eye(state_count), np.arange(state_count)
    lower, higher = stay[np.maximum(states - 1, 0)], stay[np.minimum(states + 1, state_count - 1)]
    return np.stack([lower, up * higher + down * lower + (1 - up - down) * stay], axis=1)


def make_river_swim(
    state_count: int = 6,
    up: float = 0.3,
    down: float = 0.1,
    end_stay: float = 0.3,
    rewards: tuple[float, float] = (5, 10_000),
) -> World:
    """Return RiverSwim, by default that of Strehl and Littman, starting in state 1.

    Staying at the left end pays `rewards[0]`. At the right end, moving right stays with probability
    `end_stay`, which pays `rewards[1]`, and otherwise moves down.
    """
    transitions = _make_walk(state_count, up, down)
    transitions[-1, _RIGHT, -2:] = 1 - end_stay, end_stay
    paid = np.zeros_like(transitions)
    paid[0, _LEFT, 0], paid[-1, _RIGHT, -1] = rewards
    return _make_continuing_world(transitions, paid, start=1)


def make_slippery_chain(
    state_count: int = 5, slip: float = 0.2, rewards: tuple[float, float] = (2, 10)
) -> World:
    """Return a chain whose actions return to the start or advance, and swap with chance `slip`.

    Returning pays `rewards[0]`, and advancing in the last state pays `rewards[1]`.
    """
    advance = _make_walk(state_count, up=1, down=0)[:, _RIGHT]
    moves = np.stack([np.eye(state_count)[np.zeros(state_count, int)], advance], axis=1)
    paid = np.zeros_like(moves)
    paid[:, :, 0], paid[-1, :, -1] = rewards
    return _make_continuing_world((1 - slip) * moves + slip * moves[:, ::-1], paid)


def make_corridor(
    state_count: int = 10, up: float = 0.8, rewards: tuple[float, float, float] = (0.1, 0, 1)
) -> World:
    """Return a corridor that pays `rewards` in its first, inner and last states."""
    first, inner, last = rewards
    paid = np.array([first, *[inner] * (state_count - 2), last])
    return World(_make_walk(state_count, up, 0), paid, episodes=STEP_COUNT // 25, episode_steps=25)


def make_double_loop(loop_length: int = 5, rewards: tuple[float, float] = (1, 2)) -> World:
    """Return two loops through state 0, which pay `rewards` on completion.

    Any action advances in the first loop. In the second, action 0 returns to state 0 unpaid.
    """
    state_count = 2 * loop_length - 1
    first_end, second_start = loop_length - 1, loop_length
    successors = np.stack([np.arange(1, state_count + 1) % state_count] * 2, axis=1)
    successors[0, 1], successors[first_end], successors[second_start:, 0] = second_start, 0, 0
    paid = np.zeros((state_count, 2))
    paid[first_end], paid[-1, 1] = rewards
    return _make_continuing_world(np.eye(state_count)[successors], paid)


WORLDS = {
    # The agent's parameters were tuned on these, among others.
    "RiverSwim": make_river_swim(),
    "river of 10": make_river_swim(10, up=0.35, down=0.05, end_stay=0.6, rewards=(0.01, 1)),
    "slippery chain of 5": make_slippery_chain(),
    "double loop of 9": make_double_loop(),
    "corridor of 8 with costs": make_corridor(8, up=0.6, rewards=(-1, -1, 0)),
    # These were held out.
    "river of 7": make_river_swim(7, up=0.4, down=0.15, end_stay=0.5, rewards=(2e-9, 1e-6)),
    "slippery chain of 7": make_slippery_chain(7, slip=0.15, rewards=(1e5, 2e6)),
    "double loop of 13": make_double_loop(7, rewards=(0.003, 0.01)),
    "corridor of 11": make_corridor(11, up=0.7, rewards=(30, 2, 400)),
}


def compute_informed_share(world: World, totals: np.ndarray) -> np.ndarray:
    """Return `totals` over the informed total, both measured from the worst total if below 0."""
    baseline = min(np.min(world.rewards), 0) * world.episodes * world.episode_steps
    return (totals - baseline) / (informed_rewards(world).sum() - baseline)


def main(argv: list[str] | None = None) -> None:
    """Run the agents in every world, and print each result as it finishes."""
    parser = argparse.ArgumentParser(description="Run tabular agents on chain-like MDPs.")
    parser.add_argument("--agent", choices=AGENTS, metavar="NAME", nargs="+", action="extend")
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("results/chains"))
    args = parser.parse_args(argv)
    if args.runs < 2:
        parser.error(f"--runs must be at least 2 to give a standard error, not {args.runs}")

    args.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in args.agent or ("zeta-forget", "count-forget"):
        for title, world in WORLDS.items():
            totals = simulate(AGENTS[name], world, runs=args.runs).sum(1, dtype=float)
            share, stderr = compute_mean_and_stderr(compute_informed_share(world, totals))
            reward = totals.mean()
            print(f"{name}, {title}: {reward:.4g}, {share:.1%} ± {stderr:.1%}", flush=True)
            rows.append(
                {"agent": name, "world": title, "reward": reward, "share": share, "stderr": stderr}
            )
    write_csv(rows, args.out / "chains.csv")


if __name__ == "__main__":
    main()
