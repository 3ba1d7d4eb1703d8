"""ζ of a pair, from the histogram of its window and its visit count alone."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int32

from jaxzeta.backends.grouping import Histograms
from jaxzeta.estimators import kernels
from jaxzeta.estimators.priors import PriorMass
from jaxzeta.numerics.dtypes import cast_to_float
from jaxzeta.numerics.terms import CountStatistics, make_statistics


def compute_statistics(
    histograms: Histograms, visits: Int32[Array, " batch"], prior: Array, mass: PriorMass, k: int
) -> tuple[CountStatistics, CountStatistics]:
    """Return the statistics of each entry, `[entries, batch]`, and of each row, `[batch]`."""
    outcome, window_count, total_count = histograms
    entry_prior = prior.at[outcome].get(mode="clip") if prior.ndim else prior
    entries = CountStatistics(
        cast_to_float(total_count - window_count),
        cast_to_float(window_count),
        jnp.where(window_count > 0, entry_prior, 0),
    )
    rows = make_statistics(cast_to_float(visits), cast_to_float(jnp.minimum(visits, k)), mass.total)
    return entries, rows


def compute_zeta(
    entries: CountStatistics, rows: CountStatistics, mass: PriorMass
) -> Float[Array, " batch"]:
    """Return ζ of each row."""
    return jnp.abs(kernels.reduce_stacked_slots(entries, rows, mass))
