"""Does choosing tasks by ζ teach a learner more than uniform sampling or p(1 − p)?

    python experiments/curriculum.py [--seeds 20] [--tuning-seeds 5] [--out results/curriculum]

The learner is simulated. On a learnable task, each success raises the logit of the next one. An
impossible task always fails, and a coin-flip task succeeds half the time, whatever the practice.
"""

import argparse
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure
from reporting import compute_mean_and_stderr, write_csv

import jaxzeta as jz

KINDS = "learnable", "impossible", "coin-flip"
INITIAL_LOGIT_RANGE = -3.0, -1.0
LOGIT_GAIN = 0.1


class Config(NamedTuple):
    """The number of tasks of each kind, and the training schedule."""

    task_counts: tuple[int, int, int]
    round_count: int = 400
    batch_size: int = 256


class Sampler(NamedTuple):
    """How tasks are chosen.

    Attributes:
        signal: a task's priority: "ζ" for its bonus, or "p(1 − p)".
        uniform_share: the probability that a task is drawn uniformly, and not by priority.
        prior: the tracker's pseudo-count for success and for failure.
    """

    signal: str
    uniform_share: float = 0.0
    prior: float = 0.5


class Runs(NamedTuple):
    """For each seed and round: the mean success of the learnable tasks, and each kind's share."""

    success: np.ndarray
    shares: np.ndarray


MIXES = {"with coin flips": Config((200, 400, 400)), "without coin flips": Config((200, 800, 0))}
_TUNING_GRID = list(itertools.product((0.0, 0.1, 0.3, 0.6), (0.002, 0.02, 0.2, 0.5, 2.0, 5.0)))
CANDIDATES = {
    "uniform": [Sampler("ζ", uniform_share=1.0)],
    "p(1 − p)": [Sampler("p(1 − p)", *settings) for settings in _TUNING_GRID],
    "ζ, defaults": [Sampler("ζ")],
    "ζ": [Sampler("ζ", *settings) for settings in _TUNING_GRID],
}
COLORS = dict(zip(CANDIDATES, ("0.45", "#0072B2", "#E69F00", "#D55E00"), strict=True))


def compute_signal(signal: str, tracker: jz.Tracker, state: Any, tasks: Array) -> Array:
    """Return the priority of each task, which has been attempted at least once."""
    actions = jnp.zeros_like(tasks)
    if signal == "p(1 − p)":
        posterior = tracker.get_counts(state, tasks, actions) + tracker.prior
        return 4 * posterior.prod(-1) / posterior.sum(-1) ** 2
    return jz.exploration_bonus(tracker.lookup(state, tasks, actions).zeta, scale=1.0)


@functools.partial(jax.jit, static_argnames=("config", "signal"))
def _train(
    seed: Array, config: Config, signal: str, uniform_share: Array, prior: Array
) -> tuple[Array, Array]:
    kind = jnp.asarray(np.repeat(np.arange(len(KINDS)), config.task_counts))
    task_count, is_learnable = len(kind), kind == 0
    tracker = jz.dense_tracker(task_count, 1, num_outcomes=2, prior=prior)
    logit_key, run_key = jax.random.split(jax.random.key(seed))
    low, high = INITIAL_LOGIT_RANGE
    logits = jax.random.uniform(logit_key, (task_count,), minval=low, maxval=high)
    logits = jnp.select([is_learnable, kind == 1], [logits, -jnp.inf], 0.0)

    def run_round(carry: tuple, key: Array) -> tuple[tuple, tuple[Array, Array]]:
        state, priority, logits = carry
        task_key, outcome_key = jax.random.split(key)
        weights = (1 - uniform_share) * priority + uniform_share * priority.mean()
        tasks = jax.random.choice(task_key, task_count, (config.batch_size,), p=weights)
        success = jax.random.bernoulli(outcome_key, jax.nn.sigmoid(logits[tasks]))
        logits = logits.at[tasks].add(LOGIT_GAIN * (success & is_learnable[tasks]))
        state, _ = tracker.update(state, tasks, jnp.zeros_like(tasks), success)
        priority = priority.at[tasks].set(compute_signal(signal, tracker, state, tasks))
        shares = jax.nn.one_hot(kind[tasks], len(KINDS)).mean(0)
        return (state, priority, logits), (jax.nn.sigmoid(logits).mean(where=is_learnable), shares)

    start = tracker.init(), jnp.ones(task_count), logits
    return jax.lax.scan(run_round, start, jax.random.split(run_key, config.round_count))[1]


def simulate(sampler: Sampler, config: Config, seeds: range) -> Runs:
    """Train the learner once for each seed."""
    runs = [_train(seed, config, *sampler) for seed in seeds]
    return Runs(*(np.stack(arrays) for arrays in zip(*runs, strict=True)))


def tune_sampler(candidates: list[Sampler], config: Config, seeds: range) -> Sampler:
    """Return the candidate with the highest final success."""
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda x: simulate(x, config, seeds).success[:, -1].mean())


def summarize_runs(sampler: Sampler, runs: Runs) -> dict[str, float]:
    """Return the sampler's settings, its final success, and each kind's share of the attempts."""
    success, stderr = compute_mean_and_stderr(runs.success[:, -1])
    settings = {"uniform_share": sampler.uniform_share, "prior": sampler.prior}
    shares = dict(zip(KINDS, runs.shares.mean((0, 1)), strict=True))
    return settings | {"success": success, "stderr": stderr} | shares


def draw_curves(results: dict[str, dict[str, Runs]], path: Path) -> None:
    """Draw the mean success against the attempts, with a panel for each mix."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (mix, runs_by_name) in zip(panels, results.items(), strict=True):
        config = MIXES[mix]
        attempts = np.arange(1, config.round_count + 1) * config.batch_size / 1000
        for name, runs in runs_by_name.items():
            mean, stderr = compute_mean_and_stderr(runs.success)
            axes.plot(attempts, mean, color=COLORS[name], label=name)
            band = mean - stderr, mean + stderr
            axes.fill_between(attempts, *band, color=COLORS[name], alpha=0.2, linewidth=0)
        axes.set(title=mix, xlabel="attempts (thousands)")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("success on learnable tasks")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=150)


def main(argv: list[str] | None = None) -> None:
    """Tune and run each sampler on each mix, and write curriculum.csv and curriculum.png."""
    parser = argparse.ArgumentParser(description="Compare task samplers on a simulated learner.")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--tuning-seeds", type=int, default=5)
    parser.add_argument("--out", type=Path, default=Path("results/curriculum"))
    args = parser.parse_args(argv)
    if args.seeds < 2 or args.tuning_seeds < 1:
        parser.error("--seeds must be at least 2, and --tuning-seeds at least 1")

    args.out.mkdir(parents=True, exist_ok=True)
    tuning_seeds = range(args.seeds, args.seeds + args.tuning_seeds)
    results: dict[str, dict[str, Runs]] = {mix: {} for mix in MIXES}
    rows = []
    for (mix, config), (name, candidates) in itertools.product(MIXES.items(), CANDIDATES.items()):
        sampler = tune_sampler(candidates, config, tuning_seeds)
        results[mix][name] = runs = simulate(sampler, config, range(args.seeds))
        summary = summarize_runs(sampler, runs)
        print(f"{mix}, {name}:", *(f"{key}={value:.3g}" for key, value in summary.items()))
        rows.append({"mix": mix, "sampler": name} | summary)
    write_csv(rows, args.out / "curriculum.csv")
    draw_curves(results, args.out / "curriculum.png")


if __name__ == "__main__":
    main()
