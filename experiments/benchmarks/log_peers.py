"""`jaxzeta score` for a log, as pandas and Polars scripts: float64, and no checks of input.

    python log_peers.py pandas|polars LOG OUTPUT.parquet

Both draw the command's figure with its code, which does not import JAX.
"""

import sys
from pathlib import Path

import numpy as np

from jaxzeta.cli.score_plot import ZetaHistogram

WINDOW_LENGTH = 10


def score_with_pandas(path):
    """Group on packed integer keys, which is several times faster than on several columns."""
    import pandas as pd  # noqa: PLC0415

    log = pd.read_csv(path, engine="pyarrow") if path.suffix == ".csv" else pd.read_parquet(path)
    if not log["time"].is_monotonic_increasing:
        log = log.sort_values("time", ignore_index=True)
    codes, states = pd.factorize(np.concatenate([log["s"], log["s2"]]))
    action_codes, actions = pd.factorize(log["a"])
    pair_codes, pairs = pd.factorize(codes[: len(log)] * len(actions) + action_codes)
    is_recent = log.groupby(pair_codes, sort=False).cumcount(ascending=False) < WINDOW_LENGTH
    entry_codes, entries = pd.factorize(pair_codes * len(states) + codes[len(log) :])
    count, recent = np.bincount(entry_codes), np.bincount(entry_codes, is_recent)
    pair, visits, prior = entries // len(states), np.bincount(pair_codes), 1 / len(states)

    k = np.minimum(visits, WINDOW_LENGTH)
    inside = np.bincount(pair, count * np.log1p(recent / (count - recent + prior)))
    last = count * np.log1p(1 / (count - 1 + prior)) - (visits * np.log1p(1 / visits))[pair]
    columns = {
        "s": states[pairs // len(actions)],
        "a": actions[pairs % len(actions)],
        "visits": visits,
        "distinct_successors": np.bincount(pair),
        "zeta": np.abs(inside / visits - np.log1p(k / (visits - k + 1))),
        "unordered_zeta": np.bincount(pair, count * np.abs(last)) / visits**2,
    }
    return pd.DataFrame(columns, copy=False)


def score_with_polars(path):
    import polars as pl  # noqa: PLC0415

    log = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    if not log["time"].is_sorted():
        log = log.sort("time")
    prior = 1 / pl.concat([log["s"], log["s2"]]).n_unique()
    count, recent, visits = (pl.col(x).cast(pl.Float64) for x in ("count", "recent", "visits"))
    k = visits.clip(upper_bound=WINDOW_LENGTH)
    last = count * (1 / (count - 1 + prior)).log1p() - visits * (1 / visits).log1p()
    return (
        log.lazy()
        .with_columns(pair=pl.col("s") * (log["a"].max() + 1) + pl.col("a"))
        .with_columns(visits=pl.len().over("pair"), rank=pl.int_range(pl.len()).over("pair"))
        .with_columns(recent=pl.col("visits") - pl.col("rank") <= WINDOW_LENGTH)
        .group_by("pair", "s2")
        .agg(pl.first("s", "a", "visits"), pl.sum("recent"), count=pl.len())
        .with_columns(
            inside=count * (recent / (count - recent + prior)).log1p(), last=count * last.abs()
        )
        .group_by("pair")
        .agg(pl.first("s", "a", "visits"), pl.sum("inside", "last"), distinct_successors=pl.len())
        .select(
            "s",
            "a",
            "visits",
            "distinct_successors",
            zeta=(pl.col("inside") / visits - (k / (visits - k + 1)).log1p()).abs(),
            unordered_zeta=pl.col("last") / visits**2,
        )
        .collect()
    )


if __name__ == "__main__":
    library, log_path, table_path = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if library == "pandas":
        pairs = score_with_pandas(log_path)
        pairs.to_parquet(table_path, use_dictionary=False)
    else:
        pairs = score_with_polars(log_path)
        pairs.write_parquet(table_path, compression="snappy")
    histogram = ZetaHistogram()
    histogram.add_pairs(pairs["visits"].to_numpy(), pairs["zeta"].to_numpy())
    histogram.write_plot(table_path.with_suffix(".png"), library)
