"""How close is `estimate_required_samples` to the exact n? Prints a Markdown table.

    python experiments/required_samples.py [--distributions 10] [--rows 200]

For each distribution p, the threshold is the exact E[ζ] at ten times the observed n. E[ζ]
decreases with n, so that multiple is the exact answer. A cell has the median of estimate / exact
over all rows of counts, followed by its 5th and 95th percentiles.
"""

import argparse
import itertools
from collections.abc import Sequence

import numpy as np

import jaxzeta as jz

SAMPLE_SIZES = (30, 300, 3000)
FACTOR = 10
SOURCES = {
    "Dirichlet(1), K = 32": lambda rng: rng.dirichlet(np.ones(32)),
    "Dirichlet(0.1), K = 32": lambda rng: rng.dirichlet(np.full(32, 0.1)),
    "Zipf(1), K = 32": lambda _: np.arange(1, 33) ** -1.0,
    "Zipf(1.5), K = 256": lambda _: np.arange(1, 257) ** -1.5,
}


def compute_ratios(
    rng: np.random.Generator, weights: np.ndarray, prior_name: str, n: int, row_count: int
) -> np.ndarray:
    """Return estimate / exact for `row_count` rows of n samples from one distribution."""
    probs, prior = weights / weights.sum(), 1 / len(weights) if prior_name == "1/K" else 1.0
    threshold = float(jz.expected_zeta(FACTOR * n, jz.Categorical(probs), prior))
    counts = rng.multinomial(n, probs, row_count)
    estimates = jz.estimate_required_samples(counts, prior, threshold=threshold)
    return np.asarray(estimates) / (FACTOR * n)


def main(arguments: Sequence[str] | None = None) -> None:
    """Print a row for each source and prior, with a column for each n."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--distributions", type=int, default=10, help="of each source")
    parser.add_argument("--rows", type=int, default=200, help="of counts for each distribution")
    options = parser.parse_args(arguments)
    rng = np.random.default_rng(0)
    print("| source | prior |", *(f"n = {n:,} |" for n in SAMPLE_SIZES))
    print("|" + " --- |" * (2 + len(SAMPLE_SIZES)))
    for (name, draw_weights), prior in itertools.product(SOURCES.items(), ("1", "1/K")):
        cells = []
        for n in SAMPLE_SIZES:
            ratios = [
                compute_ratios(rng, draw_weights(rng), prior, n, options.rows)
                for _ in range(options.distributions)
            ]
            median, low, high = np.percentile(ratios, [50, 5, 95])
            cells.append(f"{median:.2f} ({low:.2f} to {high:.2f}) |")
        print(f"| {name} | {prior} |", *cells)


if __name__ == "__main__":
    main()
