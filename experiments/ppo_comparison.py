"""Does ζ make a better PPO bonus than a count? Five worlds, with every bonus tuned alike.

    python experiments/ppo_comparison.py [--world NAME ...] [--seeds N] [--scale X] [--out DIR]

Each bonus gets the scale that earns most reward on the tuning seeds, and is then run on others.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import ppo_worlds
from jax import Array
from matplotlib.axes import Axes
from ppo import Config, Progress, train
from ppo_worlds import WATCH, WINDOW, World
from reporting import compute_mean_and_stderr, write_csv

import jaxzeta as jz

FORGET = 8.0
FINAL_UPDATES = 10
UPDATES_PER_RETURN = 25
STEPS_PER_UPDATE = Config().envs * Config().steps

BONUSES: dict[str, Callable[[dict[str, Any]], Array]] = {
    "none": lambda info: jnp.zeros_like(info["zeta"]),
    "ζ": lambda info: jz.exploration_bonus(info["zeta"], 1.0),
    "1/√n": lambda info: 1 / jnp.sqrt(info["visits"].astype(float)),
    "1/(1 + n/√k)": lambda info: 1 / (1 + info["visits"].astype(float) / WINDOW**0.5),
    "surprise": lambda info: info.get("surprise", jnp.nan * info["zeta"]),
}
COLOURS = dict(zip(BONUSES, ("0.45", "#D55E00", "#0072B2", "#009E73", "#CC79A7"), strict=True))


class Agent(NamedTuple):
    """A bonus, and the settings of the tracker that feeds it."""

    bonus: str
    forgets: bool = False
    successors: int | None = None

    @property
    def label(self) -> str:
        """For tables and legends."""
        cap = f", {self.successors} successors" if self.successors else ""
        return self.bonus + cap + (", forgetting" if self.forgets else "")


class Result(NamedTuple):
    """An agent's runs: `tuning` is `[scales, seeds, updates]` and `runs` is `[seeds, updates]`."""

    agent: Agent
    scale: float
    scales: Sequence[float]
    tuning: Progress | None
    runs: Progress


PLAIN = [Agent(bonus) for bonus in ("none", "ζ", "1/√n", "1/(1 + n/√k)")]
COMPARISONS = {
    "deep-sea": (ppo_worlds.deep_sea, PLAIN),
    "noisy-tv": (ppo_worlds.noisy_tv, [*PLAIN, Agent("ζ", successors=16), Agent("surprise")]),
    "changing-sea": (
        ppo_worlds.changing_sea,
        [*PLAIN, *(agent._replace(forgets=True) for agent in PLAIN[1:])],
    ),
    "mountain-car": (ppo_worlds.make_mountain_car, PLAIN),
    "breakout": (ppo_worlds.make_breakout, PLAIN),
}


def trainer(world: World, successors: int | None) -> Callable[..., Progress]:
    """Training for a batch of seeds, compiled once for every bonus, scale and threshold."""

    def run(seed: Array, bonus_number: Array, scale: Array, forget: Array) -> Progress:
        world_key, key = jax.random.split(jax.random.key(seed))
        return train(
            key,
            ppo_worlds.wrap_environment(world, world_key, successors, forget),
            lambda update: world.params(world_key, update),
            lambda info: scale * jax.lax.switch(bonus_number, list(BONUSES.values()), info),
            world.inputs,
            Config(updates=world.updates),
        )

    def run_sequentially(
        seeds: Array, bonus_number: Array, scales: Array, forget: Array
    ) -> Progress:
        return jax.lax.map(lambda x: run(x[0], bonus_number, x[1], forget), (seeds, scales))

    # Under vmap, each iteration of a hash table's probing loop would copy its large index.
    return jax.jit(run_sequentially if world.simhash else jax.vmap(run, (0, None, 0, None)))


def compute_performance(world: World, reward: np.ndarray, episodes: np.ndarray) -> np.ndarray:
    """Return the world's measure of performance over the updates on the last axis."""
    if world.simhash:
        return reward.sum(-1) / episodes.sum(-1)
    return 1000 * reward.mean(-1) / STEPS_PER_UPDATE


def get_performance_label(world: World) -> str:
    """Return the unit of `compute_performance`."""
    return "return per episode" if world.simhash else "reward per 1,000 steps"


def score(world: World, runs: Progress) -> np.ndarray:
    """Each run's performance from update `world.scored_from`, without the bonus."""
    scored = np.s_[..., world.scored_from :]
    return compute_performance(world, runs.reward[scored], runs.episodes[scored])


def solved(runs: Progress) -> np.ndarray:
    """Whether a run's last episodes returned over 0.5 on average. Reaching the goal pays 1."""
    reward, episodes = (x[..., -FINAL_UPDATES:].sum(-1) for x in (runs.reward, runs.episodes))
    return reward > 0.5 * episodes


def watching(runs: Progress) -> np.ndarray:
    """The percentage of each run's steps spent watching the TV."""
    return 100 * runs.action_share[..., WATCH].mean(-1)


def compare(
    world: World,
    agents: Sequence[Agent],
    seeds: int,
    tuning_seeds: int,
    scales: Sequence[float],
) -> list[Result]:
    """Tune each agent's scale, and run it on seeds 0 to `seeds` − 1. Tuning uses the next seeds."""
    trainers = {cap: trainer(world, cap) for cap in {agent.successors for agent in agents}}

    def run(agent: Agent, seed: np.ndarray, scale: np.ndarray) -> Progress:
        """Runs in the shape of `seed` and `scale`, `seeds` at a time to reuse one program."""
        seed, scale = np.broadcast_arrays(seed, scale)
        batches = (np.resize(x, (-(-x.size // seeds), seeds)) for x in (seed, scale))
        number, forget = list(BONUSES).index(agent.bonus), FORGET if agent.forgets else np.inf
        parts = [
            trainers[agent.successors](some_seeds, number, some_scales, forget)
            for some_seeds, some_scales in zip(*batches, strict=True)
        ]
        return jax.tree.map(
            lambda *x: np.concatenate(x)[: seed.size].reshape(seed.shape + x[0].shape[1:]), *parts
        )

    results = []
    for agent in agents:
        scale, tuning = scales[0], None
        if agent.bonus == "none":
            scale = 0.0
        elif len(scales) > 1:
            tuning = run(agent, seeds + np.arange(tuning_seeds), np.array(scales)[:, None])
            scale = scales[score(world, tuning).mean(1).argmax()]
        runs = run(agent, np.arange(seeds), np.array(scale))
        results.append(Result(agent, scale, scales, tuning, runs))
    return results


def has_tv(world: World) -> bool:
    """Whether there is a TV to watch."""
    return isinstance(world.env, ppo_worlds.NoisyTV)


def summarise(world: World, result: Result) -> dict[str, Any]:
    """One row of the table."""
    reward, stderr = compute_mean_and_stderr(score(world, result.runs))
    tv, tv_stderr = (
        compute_mean_and_stderr(watching(result.runs)) if has_tv(world) else (None, None)
    )
    return {
        "world": world.title,
        "bonus": result.agent.label,
        "scale": result.scale,
        "reward": reward,
        "stderr": stderr,
        "solved": None if world.simhash else solved(result.runs).sum(),
        "seeds": len(result.runs.reward),
        "watching": tv,
        "watching_stderr": tv_stderr,
    }


def summarise_tuning(world: World, result: Result) -> list[dict[str, Any]]:
    """Return a row for each scale, with its score on the tuning seeds."""
    if result.tuning is None:
        return []
    means, errors = compute_mean_and_stderr(score(world, result.tuning), axis=1)
    names = {"world": world.title, "bonus": result.agent.label}
    return [
        names | {"scale": scale, "reward": mean, "stderr": error}
        for scale, mean, error in zip(result.scales, means, errors, strict=True)
    ]


def print_table(world: World, rows: list[dict[str, Any]]) -> None:
    """One world's results, in Markdown."""
    columns = {
        "bonus": "{bonus}",
        "scale": "{scale:g}",
        get_performance_label(world): "{reward:.1f} ± {stderr:.1f}",
    }
    if not world.simhash:
        columns["seeds solved"] = "{solved} of {seeds}"
    if has_tv(world):
        columns["steps watching"] = "{watching:.1f} ± {watching_stderr:.1f}%"
    lines = [columns, ["---"] * len(columns)]
    lines += [[cell.format(**row) for cell in columns.values()] for row in rows]
    print(
        f"\n{world.title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True
    )


def draw_band(axes: Axes, x: np.ndarray, values: np.ndarray, agent: Agent) -> None:
    """The mean of `[seeds, x]` values, with a band of one standard error."""
    mean, error = compute_mean_and_stderr(values)
    colour, style = COLOURS[agent.bonus], "--" if agent.forgets or agent.successors else "-"
    axes.plot(x, mean, style, color=colour, label=agent.label, linewidth=1.5)
    axes.fill_between(x, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)


def draw_learning(axes: Axes, world: World, results: list[Result]) -> None:
    """Reward against steps, at each agent's chosen scale."""
    # A return is averaged over enough updates to span whole episodes.
    block_size = UPDATES_PER_RETURN if world.simhash else 1
    blocks = np.arange(world.updates).reshape(-1, block_size)
    steps = (blocks[:, -1] + 1) * STEPS_PER_UPDATE / 1000
    for result in results:
        reward, episodes = result.runs.reward[:, blocks], result.runs.episodes[:, blocks]
        draw_band(axes, steps, compute_performance(world, reward, episodes), result.agent)
    if world.scored_from:
        axes.axvline(world.scored_from * STEPS_PER_UPDATE / 1000, color="black", linewidth=0.6)
    axes.set(title=world.title, xlabel="steps (thousands)", ylabel=get_performance_label(world))


def draw_tuning(axes: Axes, world: World, results: list[Result]) -> None:
    """The score against the scale or, where there is a TV, the time spent watching it."""
    for result in results:
        if result.tuning is not None:
            values = watching(result.tuning) if has_tv(world) else score(world, result.tuning)
            draw_band(axes, np.array(result.scales), values.T, result.agent)
    ylabel = "steps watching the TV (%)" if has_tv(world) else get_performance_label(world)
    axes.set(xscale="log", xlabel="scale of the bonus (tuning seeds)", ylabel=ylabel)


def draw(comparisons: list[tuple[World, list[Result]]], path: Path) -> None:
    """A column for each world: the learning curves, and below them the tuning, if any."""
    tuned = any(result.tuning is not None for _, results in comparisons for result in results)
    rows = [draw_learning, draw_tuning] if tuned else [draw_learning]
    size = 4.2 * len(comparisons), 1 + 3 * len(rows)
    figure, grid = plt.subplots(
        len(rows), len(comparisons), figsize=size, layout="constrained", squeeze=False
    )
    for panels, (world, results) in zip(grid.T, comparisons, strict=True):
        for axes, draw_panel in zip(panels, rows, strict=True):
            draw_panel(axes, world, results)
            axes.spines[["top", "right"]].set_visible(False)
        panels[-1].legend(
            *panels[0].get_legend_handles_labels(),
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
            ncols=2,
            frameon=False,
            fontsize=9,
        )
    figure.savefig(path, dpi=150)
    plt.close(figure)


def report(comparisons: list[tuple[World, list[Result]]], out: Path) -> None:
    """Write ppo.csv, ppo.png and, if scales were tuned, tuning.csv."""
    pairs = [(world, result) for world, results in comparisons for result in results]
    write_csv([summarise(*pair) for pair in pairs], out / "ppo.csv")
    if tuning_rows := [row for pair in pairs for row in summarise_tuning(*pair)]:
        write_csv(tuning_rows, out / "tuning.csv")
    draw(comparisons, out / "ppo.png")


def main(argv: list[str] | None = None) -> None:
    """Run the comparisons, print a table for each and draw the figure."""
    parser = argparse.ArgumentParser(description="Compare PPO's exploration bonuses.")
    parser.add_argument(
        "--world", choices=COMPARISONS, nargs="+", action="extend", help="by default, all"
    )
    parser.add_argument("--seeds", type=int, help="by default, the world's own number")
    parser.add_argument("--tuning-seeds", type=int, help="by default, the world's own number")
    parser.add_argument("--scale", type=float, help="one scale for every bonus, with no tuning")
    parser.add_argument("--out", type=Path, default=Path("results/ppo"))
    args = parser.parse_args(argv)
    if any(count is not None and count < 2 for count in (args.seeds, args.tuning_seeds)):
        parser.error("error bars need at least 2 seeds and 2 tuning seeds")

    args.out.mkdir(parents=True, exist_ok=True)
    comparisons = []
    for name in args.world or COMPARISONS:
        make_world, agents = COMPARISONS[name]
        world = make_world()
        scales = world.scales if args.scale is None else (args.scale,)
        seeds, tuning_seeds = args.seeds or world.seeds, args.tuning_seeds or world.tuning_seeds
        results = compare(world, agents, seeds, tuning_seeds, scales)
        print_table(world, [summarise(world, result) for result in results])
        comparisons.append((world, results))
    report(comparisons, args.out)


if __name__ == "__main__":
    main()
