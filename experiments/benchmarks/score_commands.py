"""`jaxzeta score`, timed as whole processes beside NumPy, pandas and Polars scripts."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks import estimator_cases
from benchmarks.commands import process, record
from benchmarks.harness import same_values

NUMPY_SCRIPT = """
import sys, numpy as np, array_peers as peers
counts, prior = np.load(sys.argv[2], "r"), np.ones((1, 25))
last = np.load(sys.argv[3], "r")[:, None] if sys.argv[3:] else None
out = np.empty(len(counts), np.float32)
for start in range(0, len(counts), 2048):  # Batches that stay in the cache.
    rows = slice(start, start + 2048)
    batch = np.asarray(counts[rows])
    if last is None:
        out[rows] = peers.unordered_zeta(np, batch, prior)
    else:
        out[rows] = peers.window_zeta(np, batch, np.asarray(last[rows]), prior)
np.save(sys.argv[1], out)
"""
LOG_PEERS = Path(__file__).with_name("log_peers.py")
LOG_OPTIONS = ["--state", "s", "--action", "a", "--next-state", "s2", "--order-by", "time"]
ACTION_COUNT = 4


def time_best(repeat_count, *arguments):
    return min(process(*arguments) for _ in range(repeat_count))


def measure_counts(directory, row_count=2 * 10**6, repeat_count=3):
    counts, window, _ = estimator_cases.data(row_count, 25, 1, 1000, 1.0)
    counts_path, last_path, output_path, peer_path = (
        directory / f"{name}.npy" for name in ("counts", "last", "zeta", "peer")
    )
    for copy_count in (1, 10):
        np.save(counts_path, np.tile(counts, (copy_count, 1)))
        np.save(last_path, np.tile(window[:, 0], copy_count))
        for last in ([], [last_path]):
            options = [*(["--last", *last] if last else []), "--out", output_path]
            result = time_best(repeat_count, "-m", "jaxzeta", "score", counts_path, *options)
            peer_seconds, _ = time_best(
                repeat_count, "-c", NUMPY_SCRIPT, peer_path, counts_path, *last
            )
            if not same_values(np.load(output_path), np.load(peer_path)):
                raise AssertionError("jaxzeta score and the NumPy script disagree")
            name = f"score{' --last' * bool(last)}, {copy_count * counts.nbytes / 1e9:g} GB, K=25"
            yield record(name, *result, versus="a NumPy script", ratio=peer_seconds / result[0])


def write_log(path, row_count, state_count, is_shuffled=False):
    """Write uniform states and actions, each pair with a geometric distribution of successors."""
    rng = np.random.default_rng(0)
    schema = pa.schema(dict.fromkeys(("time", "s", "a", "s2"), pa.int64()))
    times = rng.permutation(row_count) if is_shuffled else np.arange(row_count)
    writer_class = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pq.ParquetWriter
    with writer_class(path, schema) as writer:
        for time in np.array_split(times, -(-row_count // 10**6)):
            state, action = (rng.integers(n, size=len(time)) for n in (state_count, ACTION_COUNT))
            next_state = (state + 7 * action + rng.geometric(0.5, len(time))) % state_count
            writer.write_table(pa.table([time, state, action, next_state], schema=schema))


def time_log(path, repeat_count):
    output_path = path.with_name("pairs.parquet")
    command = "-m", "jaxzeta", "score", path, *LOG_OPTIONS, "--out", output_path
    return time_best(repeat_count, *command), output_path


def check_agreement(path, peer_path):
    pairs, peer_pairs = (
        pq.read_table(x).to_pandas().astype({"s": int, "a": int}).sort_values(["s", "a"])
        for x in (path, peer_path)
    )
    np.testing.assert_allclose(pairs, peer_pairs[pairs.columns], rtol=1e-3, atol=1e-6)


def measure_logs(directory, row_count=10**7, state_count=10**6, repeat_count=3):
    for name, suffix, is_shuffled in (
        ("Parquet", ".parquet", False),
        ("shuffled Parquet", ".parquet", True),
        ("CSV", ".csv", False),
    ):
        path, peer_path = directory / f"log{suffix}", directory / "peer.parquet"
        write_log(path, row_count, state_count, is_shuffled)
        result, output_path = time_log(path, repeat_count)
        for library in ("pandas", "Polars"):
            peer_seconds, _ = time_best(repeat_count, LOG_PEERS, library.lower(), path, peer_path)
            check_agreement(output_path, peer_path)
            yield record(
                f"score, {row_count:.0e} transitions, {state_count:.0e} states, {name}",
                *result,
                versus=f"a {library} script",
                ratio=peer_seconds / result[0],
            )


def measure_large_log(directory, row_count=10**8, state_count=10**6):
    """The peak memory of a log that DuckDB sorts on disk."""
    path = directory / "log.parquet"
    write_log(path, row_count, state_count, is_shuffled=True)
    name = f"score, {row_count:.0e} transitions, {state_count:.0e} states, shuffled Parquet"
    yield record(name, *time_log(path, 1)[0])


def measure():
    for measure_cases in (measure_counts, measure_logs, measure_large_log):
        with tempfile.TemporaryDirectory() as directory:
            yield from measure_cases(Path(directory))
