"""How much reward do exploration bonuses earn in the grid worlds of Lopes et al. (2012)?

    python experiments/agents.py [--agent NAME] [--runs N] [--seed S] [--out DIR]

Prints each agent's total reward in three tasks, and writes DIR/agents.csv and DIR/agents.png.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from reporting import compute_mean_and_stderr, write_csv
from tabular import DISCOUNT, Agent, Pair, World, informed_rewards, simulate

import jaxzeta as jz

Results = dict[str, dict[str, np.ndarray]]
"""For each agent and task, the rewards `[runs, episodes]`."""

NOISY_STATES = 1, 3, 11, 13
PRIOR_MASS = 0.5


def no_bonus(_: Pair) -> float:
    """Nothing: the optimistic start does the exploring."""
    return 0.0


def r_max(pair: Pair) -> Array:
    """Reward 1 until the pair has 8 visits, or 12 in a state that is known to be noisy."""
    needed = jnp.where(jnp.isin(pair.state, jnp.array(NOISY_STATES)), 12, 8)
    return jnp.where(pair.visits < needed, 1 - pair.mean_reward, 0)


def beb(pair: Pair) -> Array:
    """The Bayesian exploration bonus: a count bonus that includes 2 pseudo-counts."""
    return 3 / (1 + pair.visits + 2)


def published_zeta(pair: Pair) -> Array:
    """The cross-validated ζ for k = 10. As in the replication, it lags by one visit."""
    counts, window = jnp.asarray(pair.counts).at[pair.latest[-1]].add(-1), pair.latest[-11:-1]
    zeta = jz.cv_zeta(counts, window, prior=0.01, margin=0.1)
    return jnp.where(counts.sum() > len(window), jnp.maximum(zeta, 0.001), 10)


def zeta_r_max(pair: Pair) -> Array:
    """Reward 1 while ζ is at least 2."""
    return jnp.where(published_zeta(pair) >= 2, 1 - pair.mean_reward, 0)


def zeta_eb(pair: Pair) -> Array:
    """1/(1 + 1/√ζ)."""
    return jz.exploration_bonus(published_zeta(pair), 1.0)


def zeta_bonus(scale: float) -> Callable[[Pair], Array]:
    """scale/(1 + 1/√ζ), with ζ for k = 1 averaged over which sample came last."""
    return lambda pair: jz.exploration_bonus(
        jz.unordered_zeta(pair.counts, PRIOR_MASS / len(pair.counts)), scale
    )


def count_bonus(scale: float) -> Callable[[Pair], Array]:
    """scale/(1 + n)."""
    return lambda pair: scale / (1 + pair.visits)


OURS = Agent(
    zeta_bonus(0.7), hopeful=True, optimism=17.0, prior_mass=PRIOR_MASS, forget=6.0, budget=0.11
)
AGENTS = {
    "r-max": Agent(r_max),
    "zeta-r-max": Agent(zeta_r_max),
    "beb": Agent(beb, hint=2.0, optimism=(1 + 3) / (1 - DISCOUNT)),
    "zeta-eb": Agent(zeta_eb, optimism=(1 + 1) / (1 - DISCOUNT)),
    "epsilon-greedy": Agent(no_bonus, epsilon=0.01),
    "zeta-forget": OURS,
    "zeta-only": OURS._replace(forget=None),
    "forget-only": OURS._replace(bonus=no_bonus),
    "count-forget": OURS._replace(bonus=count_bonus(0.7)),
    "zeta-forget-one-way": OURS._replace(two_way=False),
}

REPLICATION = {
    "r-max": {"stationary": 1345, "one-change": 1254, "path-change": 809},
    "zeta-r-max": {"stationary": 1025, "one-change": 968, "path-change": 698},
    "beb": {"stationary": 1840, "one-change": 1724, "path-change": 1214},
    "zeta-eb": {"stationary": 1678, "one-change": 1518, "path-change": 819},
    "epsilon-greedy": {"stationary": 1805, "one-change": 1603, "path-change": 765},
}
"""The means of the runs saved by Chartouny, Nadal and Khamassi."""

CURVES = {
    "zeta-forget": "#D55E00",
    "zeta-only": "#CC79A7",
    "beb": "#0072B2",
    "zeta-eb": "#009E73",
}
"""The agents whose learning curves are drawn, and their colours."""


def load_tasks() -> dict[str, World]:
    """The three tasks. The two changes come after step 900 of 3,000."""
    with np.load(Path(__file__).parent / "data" / "lopes_grid.npz") as data:
        world = World(data["transitions"], data["rewards"])
        return {
            "stationary": world,
            "one-change": world._replace(changes=data["after_one_change"]),
            "path-change": world._replace(changes=data["after_path_change"]),
        }


def total(rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard error of a run's total reward."""
    return compute_mean_and_stderr(rewards.sum(1))


def print_row(name: str, cells: Sequence[str]) -> None:
    """One line of the table."""
    print(f"{name:<20}" + "".join(f"{cell:>22}" for cell in cells), flush=True)


def cell(name: str, task: str, rewards: np.ndarray) -> str:
    """Mean ± standard error, and the replication's score where there is one."""
    published = f"({REPLICATION[name][task]:,})" if name in REPLICATION else ""
    mean, stderr = total(rewards)
    return f"{mean:,.0f} ± {stderr:2.0f} {published:>7}"


def summarize_results(results: Results) -> list[dict[str, str]]:
    """Return one row for each agent and task."""
    rows = []
    for name, by_task in results.items():
        for task, rewards in by_task.items():
            reward, stderr = (f"{x:.2f}" for x in total(rewards))
            rows.append({"agent": name, "task": task, "reward": reward, "stderr": stderr})
    return rows


def draw_totals(axes: Axes, task: str, rewards: dict[str, np.ndarray], informed: float) -> None:
    """Each agent's total with its 95% interval, beside the replication's."""
    for row, (name, runs) in enumerate(rewards.items()):
        mean, stderr = total(runs)
        colour = CURVES.get(name, "0.3")
        axes.errorbar(mean, row, xerr=1.96 * stderr, fmt="o", ms=3.5, capsize=3, color=colour)
    rows = {row: name for row, name in enumerate(rewards) if name in REPLICATION}
    if rows:
        scores = [REPLICATION[name][task] for name in rows.values()]
        axes.plot(scores, list(rows), "D", mfc="none", color="0.55", ms=6, label="replication")
    axes.axvline(informed, color="black", ls="--", lw=0.8, label="knows the world")
    axes.set_yticks(range(len(rewards)), list(rewards))
    axes.set(title=task, xlabel="total reward", ylim=(len(rewards) - 0.5, -0.5))
    axes.grid(color="0.92")


def draw_curves(axes: Axes, rewards: dict[str, np.ndarray], informed: np.ndarray) -> None:
    """Reward by episode with its 95% band: for the agents in `CURVES`, or else for all."""
    episodes = np.arange(1, len(informed) + 1)
    for name in [name for name in CURVES if name in rewards] or rewards:
        mean, stderr = compute_mean_and_stderr(rewards[name])
        colour = CURVES.get(name, "0.3")
        axes.plot(episodes, mean, color=colour, lw=1.2, label=name)
        band = mean - 1.96 * stderr, mean + 1.96 * stderr
        axes.fill_between(episodes, *band, color=colour, alpha=0.2, lw=0)
    axes.plot(episodes, informed, color="black", ls="--", lw=0.8)
    axes.set(xlabel="episode", xlim=(0, len(informed)))


def draw(results: Results, informed: dict[str, np.ndarray], path: Path) -> None:
    """A column for each task: totals above, learning curves below."""
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid = figure.subplots(2, len(informed), sharex="row", sharey="row", squeeze=False)
    for (above, below), task in zip(grid.T, informed, strict=True):
        rewards = {name: by_task[task] for name, by_task in results.items()}
        draw_totals(above, task, rewards, informed[task].sum())
        draw_curves(below, rewards, informed[task])
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].legend(loc="lower left", fontsize=8, framealpha=1)
    grid[1, 0].legend(loc="lower right", fontsize=8, frameon=False)
    grid[1, 0].set_ylabel("reward per episode")
    figure.savefig(path, dpi=160)


class Parser(argparse.ArgumentParser):
    """Reports a bad option in one line."""

    def error(self, message: str) -> NoReturn:
        """Exit without the usage text."""
        self.exit(2, f"{self.prog}: {message}\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The checked options. Creates the output folder, so that a bad one fails before the runs."""
    parser = Parser(prog="agents.py", description=__doc__.splitlines()[0])
    names = f"one of {', '.join(AGENTS)} (default: all)"
    parser.add_argument("--agent", choices=AGENTS, metavar="NAME", help=names)
    parser.add_argument("--runs", type=int, default=400, metavar="N", help="default: 400")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="default: 0")
    default = "results/agents"
    parser.add_argument(
        "--out", type=Path, default=default, metavar="DIR", help=f"default: {default}"
    )
    options = parser.parse_args(argv)
    if options.runs < 2:
        parser.error(f"--runs must be at least 2 to give a standard error, not {options.runs}")
    if not 0 <= options.seed < 2**32:
        parser.error(f"--seed must be from 0 to {2**32 - 1}, not {options.seed}")
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out cannot be {options.out}: {error.strerror}")
    return options


def main(argv: Sequence[str] | None = None) -> None:
    """Run the agents, printing each one's row as it finishes."""
    options, tasks = parse(argv), load_tasks()
    print(f"Total reward: mean ± standard error of {options.runs} runs (the replication's score)")
    print_row("agent", [f"{task}{'':8}" for task in tasks])
    results: Results = {}
    for name in [options.agent] if options.agent else AGENTS:
        results[name] = {
            task: simulate(AGENTS[name], world, runs=options.runs, seed=options.seed)
            for task, world in tasks.items()
        }
        print_row(name, [cell(name, task, rewards) for task, rewards in results[name].items()])
    informed = {task: informed_rewards(world) for task, world in tasks.items()}
    print_row("knows the world", [f"{rewards.sum():,.0f}{'':13}" for rewards in informed.values()])
    write_csv(summarize_results(results), options.out / "agents.csv")
    draw(results, informed, options.out / "agents.png")
    print(f"Wrote agents.csv and agents.png in {options.out}")


if __name__ == "__main__":
    main()
