"""The GPU backend: this package implements `backends.interface.Backend`."""

from jax.numpy import log as compute_log

from jaxzeta.backends.gpu import grouping
from jaxzeta.backends.gpu.memory import choose_batch_start, materialize_array, prepare_host_array
from jaxzeta.backends.gpu.reductions import (
    compute_maximum,
    map_rows,
    sum_arrays,
    sum_bin_terms,
    sum_counts,
    sum_counts_and_take,
    sum_distinct_terms,
    sum_terms,
)
from jaxzeta.backends.gpu.sampling import (
    BATCH_ENTRY_COUNT,
    choose_batch_size,
    choose_outcome_axis,
    choose_tree_width,
    sample_with_rejection,
)
from jaxzeta.numerics.special import compute_normal_quantile

__all__ = [
    "BATCH_ENTRY_COUNT",
    "choose_batch_size",
    "choose_batch_start",
    "choose_outcome_axis",
    "choose_tree_width",
    "compute_log",
    "compute_maximum",
    "compute_normal_quantile",
    "grouping",
    "map_rows",
    "materialize_array",
    "prepare_host_array",
    "sample_with_rejection",
    "sum_arrays",
    "sum_bin_terms",
    "sum_counts",
    "sum_counts_and_take",
    "sum_distinct_terms",
    "sum_terms",
]
