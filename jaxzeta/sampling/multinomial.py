"""Multinomial counts, by splitting n down a binary tree of the outcomes."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int32

from jaxzeta.backends import get_backend
from jaxzeta.sampling.binomial import sample_binomial
from jaxzeta.sampling.streams import Stream
from jaxzeta.validation import limits


def sample_counts(
    stream: Stream,
    n: Int32[Array, "..."],
    weights: Float[Array, "K #rows"],
    max_trials: int = limits.MAX_COUNT,
) -> Int32[Array, "K _"]:
    """Return counts `[K, rows]` for streams `[rows]`, totals n ≤ `max_trials`, and weights.

    The tree is a heap: node i has the children 2i and 2i + 1, and outcome j is node K + j. A
    step splits `width` consecutive nodes. The first steps include nodes whose own count is not
    known yet, and later steps repeat those, so that one loop body serves the whole tree.
    """
    outcome_count, row_count = len(weights), len(stream.row)
    # Under shard_map, the initial carry must vary with everything that the loop reads.
    n = n + sum(jnp.zeros_like(x, jnp.int32) for x in (*stream, weights[0]))
    if outcome_count == 1:
        return n[None]
    width = max(
        1, min(get_backend().choose_tree_width(row_count, outcome_count), outcome_count // 2)
    )
    starts = [1]
    while starts[-1] + width < outcome_count:
        starts.append(min(2 * starts[-1], starts[-1] + width, outcome_count - width))
    masses = _sum_subtrees(weights)

    def split_nodes(counts: Array, start: Array) -> tuple[Array, None]:
        total = lax.dynamic_slice_in_dim(counts, start, width)
        children = lax.dynamic_slice_in_dim(masses, 2 * start, 2 * width)
        left, right = jnp.unstack(children.reshape(width, 2, -1), axis=1)
        # The smaller side is sampled, since 1 − p would round a rare outcome's probability away.
        share = jnp.minimum(left, right) / jnp.maximum(left + right, jnp.finfo(left.dtype).tiny)
        smaller = sample_binomial(stream.split_columns(width, start), total, share, max_trials)
        left_count = jnp.where(left <= right, smaller, total - smaller)
        pairs = jnp.stack([left_count, total - left_count], 1).reshape(2 * width, row_count)
        return lax.dynamic_update_slice_in_dim(counts, pairs, 2 * start, 0), None

    counts = jnp.broadcast_to(n, (2 * outcome_count, row_count))
    counts, _ = lax.scan(split_nodes, counts, jnp.array(starts, jnp.int32))
    return counts[outcome_count:]


def _sum_subtrees(weights: Array) -> Array:
    """Return the heap of sums over `weights`. Nodes 0 and 1 are never read."""
    heap, end = jnp.concatenate([weights, weights]), len(weights)
    while end > 2:
        start = (end + 1) // 2
        sums = heap[2 * start : 2 * end : 2] + heap[2 * start + 1 : 2 * end : 2]
        heap, end = heap.at[start:end].set(sums), start
    return heap
