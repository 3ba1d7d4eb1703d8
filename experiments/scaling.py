"""Lemma 1 says E[ζ] = O(1/n²). With what constant, and from which n?

    python experiments/scaling.py [--draws 100000] [--seed 0] [--out results/scaling]

From one base case it varies K, the prior, the concentration and k in turn, and sets Monte Carlo
beside the exact value and the limit. It also measures how fast `cv_zeta` decays, and draws the
exact distribution of ζ.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from jax import Array
from matplotlib.axes import Axes

import jaxzeta as jz

SIZES = tuple(10**power for power in range(1, 10))
BASE = {"outcomes": 16, "concentration": 1.0, "prior": 1.0, "k": 1}
VARIED = {
    "outcomes": (4, 16, 64),
    "prior": (0.0625, 1.0, 16.0),
    "concentration": (0.03, 0.1, 0.3, 1.0),
    "k": (1, 10, 100),
}
SYMBOLS = {"outcomes": "K", "prior": "prior", "concentration": "concentration", "k": "k"}
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")
TOLERANCE = 0.1
QUANTILE_LEVELS = (0.5, 0.9, 0.99, 0.999)
DISTRIBUTION_CONCENTRATIONS = (1.0, 0.1)
TAIL_SIZE = 10**6

Curve = list[dict[str, Any]]
"""Rows as `jz.run_sweep` returns them, one for each n."""


def sweep(setting: str, value: float, draws: int, seed: int) -> Curve:
    """The base case with one setting changed. For k, ζ is signed: only that is known exactly."""
    settings = BASE | {setting: value}
    return jz.run_sweep(n=SIZES, **settings, signed=setting == "k", draws=draws, seed=seed)


def decay_curves(draws: int, seed: int) -> dict[str, Curve]:
    """E|cv_zeta| and E[ζ] in the base case, on the same data sets."""

    @jax.jit
    def sample(key: Array, n: Array) -> dict[str, Array]:
        probs_key, counts_key, last_key = jax.random.split(key, 3)
        concentration = jnp.full(BASE["outcomes"], BASE["concentration"])
        probs = jz.sample_dirichlet(probs_key, concentration, (draws,))
        last = jax.random.categorical(last_key, jnp.log(probs))
        counts = jz.sample_multinomial(counts_key, n - 1, probs).at[jnp.arange(draws), last].add(1)
        return {
            "cv_zeta": jnp.abs(jz.cv_zeta(counts, last[:, None], BASE["prior"])),
            "zeta": jz.zeta(counts, last, BASE["prior"]),
        }

    curves: dict[str, Curve] = {"cv_zeta": [], "zeta": []}
    for n in SIZES:
        for name, values in sample(jax.random.fold_in(jax.random.key(seed), n), n).items():
            values = np.asarray(values, float)
            stderr = values.std(ddof=1) / np.sqrt(draws)
            curves[name].append({"n": n, "mean": values.mean(), "stderr": stderr})
    return curves


def column(curve: Curve, name: str) -> np.ndarray:
    """One column as floats, with NaN where it has no value."""
    return np.array([row[name] for row in curve], float)


def onset(curve: Curve) -> int | None:
    """The first n from which the exact n² E[ζ] stays within 10% of its limit."""
    far = np.abs(column(curve, "scaled_exact") / column(curve, "limit") - 1) > TOLERANCE
    return next((row["n"] for index, row in enumerate(curve) if not far[index:].any()), None)


def deviations(curve: Curve) -> np.ndarray:
    """Monte Carlo minus the exact value, in standard errors."""
    return (column(curve, "mean") - column(curve, "exact")) / column(curve, "stderr")


def print_table(curves: dict[tuple[str, float], Curve], decay: dict[str, Curve]) -> None:
    """A Markdown row for each curve, then the agreement with the exact values, and the slopes."""
    print(f"| setting | n² E[ζ] at n = {SIZES[-1]:.0e} | exact | limit | within 10% from | slope |")
    print("| --- " * 6 + "|")
    for (setting, value), curve in curves.items():
        last, start = curve[-1], onset(curve)
        cells = (
            f"{SYMBOLS[setting]} = {value:g}" + (", signed" if last["signed"] else ""),
            f"{last['scaled_mean']:.3f} ± {last['scaled_stderr']:.3f}",
            f"{last['scaled_exact']:.3f}",
            f"{last['limit']:.3f}",
            "not reached" if start is None else f"{start:.0e}",
            f"{jz.fit_slope(curve).slope:.3f}",
        )
        print("|", " | ".join(cells), "|")
    worst = np.max(np.abs([deviations(curve) for curve in curves.values()]))
    print(f"\nMonte Carlo is within {worst:.1f} standard errors of every exact value.")
    for name, curve in decay.items():
        slope = jz.fit_slope(curve)
        print(
            f"E|{name}| has slope {slope.slope:.3f} ± {slope.stderr:.1g} from {slope.from_n:.0e}."
        )


def draw_regimes(axes: Axes, setting: str, curves: dict[float, Curve]) -> None:
    """n² E[ζ] for each value of one setting: Monte Carlo, the exact value and the limit."""
    for (value, curve), colour in zip(curves.items(), COLOURS, strict=False):
        mean, stderr = column(curve, "scaled_mean"), column(curve, "scaled_stderr")
        axes.errorbar(SIZES, mean, 2 * stderr, fmt="o", ms=4, color=colour, label=f"{value:g}")
        axes.plot(SIZES, column(curve, "scaled_exact"), color=colour, linewidth=1.2)
        axes.axhline(curve[0]["limit"], color=colour, linestyle=":", linewidth=1.2)
    axes.set_ylabel("n² E[signed ζ]" if setting == "k" else "n² E[ζ]")
    if setting != "concentration":
        axes.set_yscale("log")
        axes.set_ylim(bottom=axes.get_ylim()[0] / 2)
    axes.legend(title=SYMBOLS[setting], loc="lower right", ncols=len(curves), columnspacing=0.4)


def draw_gaps(axes: Axes, curves: dict[float, Curve]) -> None:
    """How far the exact value is from its limit, for each concentration."""
    for (value, curve), colour in zip(curves.items(), COLOURS, strict=False):
        gap = np.abs(1 - column(curve, "scaled_exact") / column(curve, "limit"))
        axes.plot(SIZES, gap, color=colour, label=f"{value:g}")
    axes.set(yscale="log", ylabel="relative gap to the limit (exact)", ylim=(1e-5, 1.5))
    axes.legend(title="concentration", loc="lower left")


def draw_decay(axes: Axes, decay: dict[str, Curve]) -> None:
    """E|cv_zeta| beside E[ζ]."""
    for (name, curve), colour in zip(decay.items(), COLOURS, strict=False):
        mean, stderr = column(curve, "mean"), column(curve, "stderr")
        label = f"{name}, slope {jz.fit_slope(curve).slope:.2f}".replace("-", "−")
        axes.errorbar(SIZES, mean, 2 * stderr, fmt="o--", ms=4, lw=0.8, color=colour, label=label)
    axes.set(yscale="log", ylabel="mean absolute value")
    axes.legend(loc="lower left")


def draw(curves: dict[tuple[str, float], Curve], decay: dict[str, Curve], path: Path) -> None:
    """A panel for each setting, one for the approach to the limit, and one for `cv_zeta`."""
    titles = {
        "outcomes": "a. More outcomes",
        "prior": "b. A stronger prior",
        "k": "c. A longer window",
        "concentration": "d. Sparser sources",
        "gaps": "e. The approach to the limit",
        "decay": "f. The cross-validated variant",
    }
    figure, grid = plt.subplots(2, 3, figsize=(12.6, 7), layout="constrained")
    panels = dict(zip(titles, grid.flat, strict=True))
    for name, axes in panels.items():
        axes.set_title(titles[name], loc="left")
        axes.set(xscale="log", xlabel="samples n")
        axes.spines[["top", "right"]].set_visible(False)
    by_setting = {
        setting: {value: curves[setting, value] for value in values}
        for setting, values in VARIED.items()
    }
    with plt.rc_context({"legend.frameon": False, "legend.handletextpad": 0.3}):
        for setting, family in by_setting.items():
            draw_regimes(panels[setting], setting, family)
        draw_gaps(panels["gaps"], by_setting["concentration"])
        draw_decay(panels["decay"], decay)
    key = "Points: Monte Carlo ± 2 standard errors.   Solid: exact.   Dotted: the limit."
    figure.supxlabel(key, fontsize=10)
    figure.savefig(path, dpi=150)
    plt.close(figure)


def make_source(concentration: float) -> jz.Dirichlet:
    """The base case's source, with this concentration."""
    return jz.Dirichlet(np.full(BASE["outcomes"], concentration))


def print_distribution_table() -> None:
    """A Markdown row for each concentration: the mean and quantiles of n²ζ, and one tail."""
    levels = " | ".join(f"{level:.1%}" for level in QUANTILE_LEVELS)
    print(f"\n| concentration | mean at n = {TAIL_SIZE:.0e} | {levels} | P(ζ > 100 E[ζ]) |")
    print("| --- " * (len(QUANTILE_LEVELS) + 3) + "|")
    for concentration in DISTRIBUTION_CONCENTRATIONS:
        arguments = TAIL_SIZE, make_source(concentration), BASE["prior"]
        mean = jz.expected_zeta(*arguments)
        values = (
            TAIL_SIZE**2 * np.r_[mean, jz.compute_quantiles(*arguments, levels=QUANTILE_LEVELS)]
        )
        tail = jz.compute_tail_probability(*arguments, threshold=100 * mean)
        print(f"| {concentration:g} | {' | '.join(f'{x:.1f}' for x in values)} | {tail:.1e} |")


def draw_quantiles(axes: Axes, concentration: float) -> None:
    """The exact mean, median and upper quantiles of n²ζ against n."""
    n, source = np.geomspace(SIZES[0], SIZES[-1], 33).round()[:, None], make_source(concentration)
    quantiles = n**2 * jz.compute_quantiles(n, source, BASE["prior"], levels=QUANTILE_LEVELS)
    for level, values, colour in zip(QUANTILE_LEVELS, quantiles.T, COLOURS, strict=True):
        axes.plot(n, values, color=colour, label="median" if level == 0.5 else f"{level:.1%}")
    axes.plot(n, n**2 * jz.expected_zeta(n, source, BASE["prior"]), "k--", label="mean")
    axes.set(xlabel="samples n", ylabel="n²ζ", ylim=(0.8, 1000))
    axes.legend(loc="lower right", frameon=False, ncols=3)


def draw_tails(axes: Axes) -> None:
    """The exact tail probability, beside the bound that Markov's inequality gives from E[ζ]."""
    multiples = np.geomspace(0.1, 10**4, 200)
    for concentration, colour in zip(DISTRIBUTION_CONCENTRATIONS, COLOURS, strict=False):
        arguments = TAIL_SIZE, make_source(concentration), BASE["prior"]
        thresholds = multiples * jz.expected_zeta(*arguments)
        tail = jz.compute_tail_probability(*arguments, threshold=thresholds)
        axes.plot(multiples, tail, color=colour, label=f"concentration {concentration:g}")
    axes.plot(multiples, np.minimum(1 / multiples, 1), "k--", label="Markov bound")
    axes.set(xlabel="threshold / E[ζ]", ylabel="P(ζ > threshold)")
    axes.legend(loc="lower left", frameon=False)


def draw_distribution(path: Path) -> None:
    """A panel of quantiles for each concentration, and one for the tails."""
    figure, panels = plt.subplots(1, 3, figsize=(12.6, 3.9), layout="constrained")
    titles = [f"Concentration {value:g}" for value in DISTRIBUTION_CONCENTRATIONS]
    for axes, letter, title in zip(panels, "abc", [*titles, f"n = {TAIL_SIZE:,}"], strict=True):
        axes.set_title(f"{letter}. {title}", loc="left")
        axes.set(xscale="log", yscale="log")
        axes.spines[["top", "right"]].set_visible(False)
    for axes, concentration in zip(panels, DISTRIBUTION_CONCENTRATIONS, strict=False):
        draw_quantiles(axes, concentration)
    draw_tails(panels[-1])
    figure.savefig(path, dpi=150)
    plt.close(figure)


def main(argv: list[str] | None = None) -> None:
    """Run the sweeps, print the tables and draw the figures."""
    parser = argparse.ArgumentParser(description="How E[ζ] scales with n.")
    parser.add_argument("--draws", type=int, default=100_000, help="data sets for each point")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/scaling"))
    args = parser.parse_args(argv)
    if args.draws < 2:
        parser.error("error bars need at least 2 draws")

    args.out.mkdir(parents=True, exist_ok=True)
    curves = {
        (setting, value): sweep(setting, value, args.draws, args.seed)
        for setting, values in VARIED.items()
        for value in values
    }
    decay = decay_curves(args.draws, args.seed)
    print_table(curves, decay)
    print_distribution_table()
    rows = [{"varied": setting} | row for (setting, _), curve in curves.items() for row in curve]
    with (args.out / "scaling.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    draw(curves, decay, args.out / "regimes.png")
    draw_distribution(args.out / "distribution.png")


if __name__ == "__main__":
    main()
