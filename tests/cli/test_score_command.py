import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse

from jaxzeta.cli import score_counts
from jaxzeta.cli.app import run

RNG = np.random.default_rng(0)
COUNTS, LAST = RNG.integers(2, 200, (10, 5, 3)), RNG.integers(3, size=(10, 5))
EACH = np.array(
    [[reference.window_zeta(row, [c], 0.5) for c in range(3)] for row in COUNTS.reshape(-1, 3)]
).reshape(COUNTS.shape)


@pytest.fixture(autouse=True)
def small_batches_in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(score_counts, "_BATCH_BYTES", 1)
    np.save("counts.npy", COUNTS)
    np.save("last.npy", LAST)


def scored(*arguments):
    assert run(["score", *arguments, "--prior", "0.5", "--out", "zeta.npy"]) == 0
    return np.load("zeta.npy")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-10, strict=False)
    assert actual.shape == np.shape(expected)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u1", ">u8", "<f2", ">f8", "longdouble"])
def test_any_ordinary_array_works(dtype, order):
    np.save("counts.npy", COUNTS.astype(dtype, order))
    np.save("last.npy", LAST.astype(dtype, order))
    assert_close(
        scored("counts.npy", "--last", "last.npy"),
        abs(np.take_along_axis(EACH, LAST[..., None], -1)[..., 0]),
    )


def test_without_last_it_averages_over_the_order(capsys):
    expected = (COUNTS * EACH).sum(-1) / COUNTS.sum(-1)
    assert_close(scored("counts.npy", "--signed"), expected)
    assert f"50 rows to zeta.npy: mean {expected.mean():.4g}"[:-5] in capsys.readouterr().out


def test_an_npz_needs_a_name_only_if_it_holds_several():
    np.savez_compressed("one.npz", COUNTS)
    np.savez("two.npz", visits=COUNTS, recent=np.stack([LAST, LAST], -1))
    assert_close(scored("one.npz"), scored("counts.npy"))
    both = scored("two.npz", "--array", "visits", "--last", "two.npz", "--last-array", "recent")
    assert both[0, 0] == pytest.approx(
        abs(reference.window_zeta(COUNTS[0, 0], [LAST[0, 0]] * 2, 0.5)), 1e-5
    )


@pytest.mark.parametrize(("name", "read"), [("z.csv", pd.read_csv), ("z.parquet", pd.read_parquet)])
def test_the_extension_selects_the_output_format(name, read):
    expected = scored("counts.npy")
    for _ in range(2):
        assert run(["score", "counts.npy", "--prior", "0.5", "--out", name]) == 0
    table = read(name)
    assert len(table) == expected.size
    assert_close(table["zeta"].to_numpy(), expected[table["index_0"], table["index_1"]])


@pytest.mark.parametrize("matrix_class", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_file_gives_the_dense_result(matrix_class):
    counts = np.insert(COUNTS.reshape(-1, 3), [1, 3], 0, axis=1)
    np.save("counts.npy", counts)
    np.save("last.npy", np.array([0, 2, 3])[LAST.ravel()])
    sparse.save_npz("sparse.npz", matrix_class(counts))
    for options in ([], ["--last", "last.npy"]):
        assert_close(scored("sparse.npz", *options), scored("counts.npy", *options))


@pytest.mark.parametrize(("counts", "expected"), [([0, 0], np.inf), (np.zeros((0, 2)), [])])
def test_one_row_or_none(counts, expected):
    np.save("counts.npy", counts)
    assert_close(scored("counts.npy"), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npy", "missing.npy: No such file"),
        ("cut.npy", "truncated"),
        ("cut.npz", "truncated"),
        ("empty.npy", "truncated"),
        ("objects.npy", "pickle is never loaded"),
        ("pickle.npy", "pickle is never loaded"),
        ("two.npz", "arrays a, b: name one with --array"),
        ("negative.npy", "row (8, 4): the count of outcome 1 is -3"),
        ("counts.npy --last far.npy", "row (0, 0): outcome 7 is out of range"),
        ("counts.npy --last cut.npy", "truncated"),
        ("last.npy --last counts.npy", "--last must have shape (10,)"),
        ("counts.npy --prior -1", "--prior"),
        ("counts.npy --prior 1,1", "--prior"),
        ("counts.npy --out ./counts.npy", "--out is the input"),
        ("counts.npy --last last.npy --out link.npy", "--out is the input"),
        ("counts.npy --out nowhere/zeta.npy", "nowhere/zeta.npy: No such file"),
        ("counts.npy --out .", "not a regular file"),
        ("counts.npy --out table.csv", "table.csv exists and is not a result"),
        ("counts.npy --out mine.npy", "mine.npy exists and is not a result"),
        ("counts.npy --out locked.npy", "locked.npy is read-only"),
        ("counts.npy --out zeta.txt", "--out must end in .npy or .csv or .parquet"),
        ("sparse.npz", "row 1: the count of outcome 1 is -3"),
        ("twice.npy", "several numpy.save calls"),
        ("counts.npy --last fractional.npy", f"row (1, 2): --last has {LAST[1, 2]}.5, expected"),
        ("counts.npy --prior 0,5", "0.5"),
        ("counts.npy --k 3", "--k applies only to a log"),
        ("table.csv", "name its columns with --state and --next-state"),
    ],
)
def test_a_fault_gets_one_line_and_changes_no_file(arguments, message, capsys):
    np.savez("two.npz", a=COUNTS, b=COUNTS)
    np.save("objects.npy", np.array([{}]))
    np.save("far.npy", 0 * LAST + 7)
    np.save("negative.npy", np.where(np.arange(150).reshape(COUNTS.shape) == 133, -3, COUNTS))
    contents = {
        "cut.npy": Path("counts.npy").read_bytes()[:-9],
        "cut.npz": Path("two.npz").read_bytes()[:-99],
        "empty.npy": b"",
        "pickle.npy": pickle.dumps(COUNTS),
        "twice.npy": Path("counts.npy").read_bytes() * 2,
        "table.csv": b"name,zeta\nmine,1\n",
    }
    scored("counts.npy")
    np.save("mine.npy", np.load("zeta.npy"))
    np.save("fractional.npy", LAST + 0.5 * (np.arange(50).reshape(LAST.shape) == 7))
    sparse.save_npz("sparse.npz", sparse.csr_array([[1, 2], [0, -3]]))
    contents["locked.npy"] = Path("zeta.npy").read_bytes()
    for name, content in contents.items():
        Path(name).write_bytes(content)
    Path("locked.npy").chmod(0o444)
    Path("link.npy").symlink_to("last.npy")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    assert run(["score", "--out", "zeta.npy", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
