"""The statistics and the CSV output that the RL experiments share."""

import csv
from pathlib import Path
from typing import Any

import numpy as np


def compute_mean_and_stderr(values: np.ndarray, axis: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over the runs on `axis`, and its standard error."""
    return values.mean(axis), values.std(axis, ddof=1) / np.sqrt(values.shape[axis])


def write_csv(rows: list[dict[str, Any]], path: Path) -> None:
    """Write the rows under a header of their keys."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
