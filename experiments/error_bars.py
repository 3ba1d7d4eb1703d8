"""Do the Monte Carlo error bars hold where ζ is dominated by rare events?

    python experiments/error_bars.py [--cells 150] [--draws 10000] [--seed 0] [--out DIRECTORY]

Each suite is a seeded random grid of hard cells: priors and concentrations from 10⁻⁸ up, and rare
outcomes. An estimate is compared with the exact value or with an enumeration of all the data sets.
A suite shares its shapes, so it compiles one program for each type of source.
"""

import argparse
import csv
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import special

import jaxzeta as jz
from jaxzeta.expectation import residual
from jaxzeta.expectation.standard_error import compute_standard_error
from jaxzeta.sampling.streams import make_stream

MAX_Z_SCORE = 4
Source = jz.Categorical | jz.Dirichlet


class Cell(NamedTuple):
    """The arguments of one estimate."""

    n: int
    source: Source
    prior: np.ndarray | float


class Suite(NamedTuple):
    """Cells with `possible_count` outcomes that can occur, and a way to estimate each."""

    name: str
    estimate: Callable[[jax.Array, Cell, "Suite", int], tuple[float, float]]
    possible_count: int
    k: int
    signed: bool
    max_n: int

    @property
    def is_enumerated(self) -> bool:
        """Whether the suite has no exact value."""
        return self.k > 1 and not self.signed


def estimate_by_averaging(
    key: jax.Array, cell: Cell, suite: Suite, draws: int
) -> tuple[float, float]:
    """Return the mean and the standard error from `estimate_zeta`."""
    estimate = jz.estimate_zeta(key, *cell, draws=draws, k=suite.k, signed=suite.signed)
    return float(estimate.mean), float(estimate.stderr)


def estimate_by_residual(
    key: jax.Array, cell: Cell, suite: Suite, draws: int
) -> tuple[float, float]:
    """Return the mean and the standard error from the estimator that sweeps use for a large K."""
    model = residual.make_residual_model(*cell, suite.k, suite.signed)
    values = np.asarray(sample_residuals(key, model, suite.k, suite.signed, draws))
    mean, variance = values.mean(dtype=float), values.var(dtype=float)
    stderr = compute_standard_error(mean, draws * variance, draws, model.bound, values.dtype)
    return mean / cell.n**2, stderr / cell.n**2


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def sample_residuals(
    key: jax.Array, model: residual.ResidualModel, k: int, signed: bool, draws: int
) -> jax.Array:
    """Return `draws` estimates of n² E[ζ]."""
    stream = make_stream(key)._replace(row=jax.numpy.arange(draws, dtype=np.uint32))
    return residual.sample_residual_zeta(stream, model, k, signed)


SUITES = (
    Suite("k = 1", estimate_by_averaging, 4, 1, False, 2**31 - 1),
    Suite("k = 4", estimate_by_averaging, 2, 4, False, 3000),
    Suite("k = 10, signed", estimate_by_averaging, 4, 10, True, 2**31 - 1),
    Suite("k = 300, signed", estimate_by_averaging, 4, 300, True, 10**6),
    Suite("residual, k = 4", estimate_by_residual, 2, 4, False, 3000),
    Suite("residual, k = 10, signed", estimate_by_residual, 64, 10, True, 2**31 - 1),
)


def sample_cell(rng: np.random.Generator, suite: Suite) -> Cell:
    """Return a cell whose parameters are uniform in their logarithms."""
    size = suite.possible_count
    if rng.random() < 0.5:
        weights = 10 ** rng.uniform(-rng.choice([1, 4, 10]), 0, size)
        source = jz.Categorical(weights / weights.sum())
    elif rng.random() < 0.5 and suite.estimate is estimate_by_averaging:
        source = jz.Dirichlet(np.full(size, 10 ** rng.uniform(-8, 2)))
    else:
        spread = rng.choice([0.1, 8])
        source = jz.Dirichlet(10 ** (rng.uniform(-8, 2 - spread) + rng.uniform(0, spread, size)))
    priors = 10 ** rng.uniform(rng.choice([-8, -1]), 3, size)
    n = int(np.exp(rng.uniform(0, np.log(suite.max_n))))
    if suite.estimate is estimate_by_residual:
        return Cell(n, source, float(priors[0]))
    return Cell(n, source, priors if rng.random() < 0.5 else np.full(size, priors[0]))


def enumerate_expectation(cell: Cell, k: int) -> float:
    """Return E[ζ] for two outcomes, from the definition, over every pair of counts."""
    k, priors = min(k, cell.n), np.broadcast_to(cell.prior, 2).astype(np.longdouble)
    pairs = np.array(list(itertools.product(range(cell.n - k + 1), range(k + 1))))
    earlier, recent = (
        np.c_[x, total - x] for x, total in zip(pairs.T, (cell.n - k, k), strict=True)
    )
    counts, parameter = earlier + recent, cell.source.parameter
    log_mass = special.gammaln([cell.n - k + 1, k + 1]).sum()
    log_mass -= (special.gammaln(earlier + 1) + special.gammaln(recent + 1)).sum(1)
    if isinstance(cell.source, jz.Categorical):
        log_mass += counts @ np.log(parameter)
    else:
        log_mass += special.betaln(*(parameter + counts).T) - special.betaln(*parameter)
    # p/p′ − 1, which keeps its digits where one outcome has nearly all the mass.
    mass = earlier + priors
    gain = (recent * mass[:, ::-1] - recent[:, ::-1] * mass) / mass / (cell.n + priors.sum())
    zeta = (counts * np.log1p(gain)).sum(1) / cell.n
    return float(np.exp(log_mass) @ abs(zeta))


def run_suite(suite: Suite, cell_count: int, draws: int, seed: int) -> list[dict[str, Any]]:
    """Return a row for each cell, with the estimate's distance from the true value."""
    rng, rows = np.random.default_rng([seed, SUITES.index(suite)]), []
    for _ in range(cell_count):
        cell = sample_cell(rng, suite)
        mean, stderr = suite.estimate(jax.random.key(rng.integers(2**31)), cell, suite, draws)
        if suite.is_enumerated:
            expected = enumerate_expectation(cell, suite.k)
        else:
            expected = float(jz.expected_zeta(*cell, k=suite.k, signed=suite.signed))
        rows.append(
            {
                "suite": suite.name,
                "n": cell.n,
                "source": type(cell.source).__name__,
                "parameter": cell.source.parameter.tolist(),
                "prior": np.asarray(cell.prior).tolist(),
                "expected": expected,
                "mean": mean,
                "stderr": stderr,
                "z_score": (mean - expected) / stderr,
            }
        )
    return rows


def format_summary(name: str, rows: list[dict[str, Any]]) -> str:
    """Return a Markdown table row that summarises `rows`."""
    distances = np.abs([row["z_score"] for row in rows])
    relative_error = np.median([row["stderr"] / abs(row["expected"]) for row in rows])
    return (
        f"| {name} | {len(rows)} | {np.mean(distances < 1.96):.1%} "
        f"| {np.sum(~(distances <= MAX_Z_SCORE))} | {distances.max():.1f} | {relative_error:.2%} |"
    )


def main(argv: list[str] | None = None) -> None:
    """Run the suites, print the table and write every cell to a CSV file."""
    parser = argparse.ArgumentParser(description="The coverage of Monte Carlo error bars.")
    parser.add_argument("--cells", type=int, default=150, help="cells in each suite")
    parser.add_argument("--draws", type=int, default=10_000, help="data sets for each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/error_bars"))
    args = parser.parse_args(argv)
    if args.cells < 1 or args.draws < 2:
        parser.error("--cells must be at least 1, and --draws at least 2")

    args.out.mkdir(parents=True, exist_ok=True)
    print("| suite | cells | within 1.96 | over 4 | largest | median relative standard error |")
    print("| --- " * 6 + "|")
    rows = []
    for suite in SUITES:
        rows += run_suite(suite, args.cells, args.draws, args.seed)
        print(format_summary(suite.name, rows[-args.cells :]), flush=True)
    print(format_summary("all", rows))
    with (args.out / "coverage.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
