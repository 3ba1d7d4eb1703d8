"""The running moments of a cell's draws, and the rule that decides when a cell is complete."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxzeta.expectation.standard_error import compute_standard_error

_MIN_RTOL_DRAWS = 1_000
_CHECK_SIGNIFICANT_BITS = 4


class Moments(NamedTuple):
    """A summary of a cell's draws, each of which is an unbiased estimate of n² E[ζ].

    Attributes:
        draw_count: the number of draws.
        mean: their mean.
        squared_deviations: the sum of their squared deviations from `mean`.
        bound: the bound on one draw, from which the standard error covers unseen events.
        dtype: the narrowest float type of any draw, which determines the rounding error.
    """

    draw_count: int = 0
    mean: float = 0.0
    squared_deviations: float = 0.0
    bound: float = 0.0
    dtype: str = "float64"

    def merge_blocks(
        self, blocks: Float[np.ndarray, "blocks 2"], block_size: int, bound: float
    ) -> "Moments":
        """Return the moments with further blocks, each a mean and its squared deviations."""
        means, squared_deviations = blocks.astype(np.float64).T
        added_count = block_size * len(blocks)
        draw_count = self.draw_count + added_count
        mean = self.mean + (means.mean() - self.mean) * added_count / draw_count
        between_blocks = self.draw_count * (self.mean - mean) ** 2
        between_blocks += block_size * np.sum((means - mean) ** 2)
        return Moments(
            draw_count,
            float(mean),
            float(self.squared_deviations + squared_deviations.sum() + between_blocks),
            max(self.bound, bound),
            "float32" if "float32" in (self.dtype, blocks.dtype.name) else "float64",
        )

    def compute_standard_error(self) -> float:
        """Return the standard error of `mean`."""
        return float(
            compute_standard_error(
                self.mean,
                self.squared_deviations,
                float(self.draw_count),
                self.bound,
                np.dtype(self.dtype),
            )
        )

    def count_blocks(self, block_size: int) -> int:
        """Return the index of the next block. Draws stored in smaller blocks are rounded up."""
        return -(-self.draw_count // block_size)


class StoppingRule(NamedTuple):
    """A cell is complete at `max_draws`, or at the first check at which it meets `rtol`.

    Checks are at the block counts with at most four significant bits (1 to 16, 18, 20, …, 32,
    36, …), so the result does not depend on devices, scheduling or interruptions.
    """

    max_draws: int
    rtol: float | None

    def is_complete(self, moments: Moments, block_size: int) -> bool:
        """Return whether a cell with these moments needs no more draws."""
        if moments.draw_count >= self.max_draws:
            return True
        block_count = moments.count_blocks(block_size)
        return (
            self.rtol is not None
            and moments.draw_count >= _MIN_RTOL_DRAWS
            and block_count == _find_next_check(block_count - 1)
            and moments.compute_standard_error() <= self.rtol * abs(moments.mean)
        )

    def count_blocks_to_check(self, moments: Moments, block_size: int) -> int:
        """Return how many more blocks must be merged before `is_complete` can become true."""
        remaining_count = -((moments.draw_count - self.max_draws) // block_size)
        if self.rtol is None:
            return remaining_count
        block_count = moments.count_blocks(block_size)
        return min(remaining_count, _find_next_check(block_count) - block_count)

    def predict_draws(self, moments: Moments, block_size: int) -> int:
        """Return the draws at which a cell is expected to be complete. It affects no result."""
        if self.rtol is None:
            return self.max_draws
        predicted = float(moments.draw_count)
        if not self.is_complete(moments, block_size):
            next_check = predicted + block_size * self.count_blocks_to_check(moments, block_size)
            if moments.mean:
                # The bound's share of the error falls faster, so only the variance is extrapolated.
                variance = moments.squared_deviations / moments.draw_count
                predicted = variance / (self.rtol * moments.mean) ** 2
            predicted = max(predicted, next_check, _MIN_RTOL_DRAWS)
        return math.ceil(min(predicted, self.max_draws))


def _find_next_check(block_count: int) -> int:
    """Return the smallest block count above `block_count` at which `rtol` is checked."""
    spacing = 1 << max(0, block_count.bit_length() - _CHECK_SIGNIFICANT_BITS)
    return (block_count // spacing + 1) * spacing
