"""The CPU backend: this package implements `backends.interface.Backend`."""

from jaxzeta.backends.cpu import grouping
from jaxzeta.backends.cpu.counts import sum_counts, sum_counts_and_take
from jaxzeta.backends.cpu.memory import choose_batch_start, materialize_array, prepare_host_array
from jaxzeta.backends.cpu.reductions import (
    compute_maximum,
    sum_arrays,
    sum_terms,
)
from jaxzeta.backends.cpu.sampling import (
    BATCH_ENTRY_COUNT,
    choose_batch_size,
    choose_outcome_axis,
    choose_tree_width,
    sample_with_rejection,
)
from jaxzeta.backends.cpu.special import compute_log, compute_normal_quantile
from jaxzeta.backends.cpu.tiling import map_rows
from jaxzeta.backends.cpu.windows import sum_bin_terms, sum_distinct_terms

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
