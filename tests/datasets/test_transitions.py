import collections
import datetime
import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxzeta as jz
from jaxzeta.datasets import log

RNG = np.random.default_rng(0)
STATES, ACTIONS, NEXT_STATES = (RNG.integers(size, size=300) for size in (6, 2, 7))
COLUMNS = {"s": STATES, "a": ACTIONS, "s2": NEXT_STATES}
NAMES = {"state": "s", "action": "a", "next_state": "s2"}
CLEAN_CSV = "t,s,a,s2\n10,007,up,b\n9,007,up,7\n8,b,up,007\n100,007,up,b\n11,7,#1,b\n"


@pytest.fixture(autouse=True)
def empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def score_csv(content, name="log.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return jz.score_transitions(name, **NAMES | {"order_by": "t", "k": 1} | options)


@pytest.mark.parametrize(("k", "prior"), [(10, None), (1, 0.5), (40, 2.0)])
def test_results_equal_a_dense_tracker(k, prior):
    tracker = jz.dense_tracker(7, 2, k=k, prior=prior)
    state, _ = tracker.update(tracker.init(), STATES, ACTIONS, NEXT_STATES)
    pairs = jz.score_transitions(pa.table(COLUMNS), **NAMES, k=k, prior=prior, threshold=1e-5)
    states, actions = pairs["s"].to_numpy(), pairs["a"].to_numpy()
    expected = tracker.lookup(state, states, actions)
    counts = np.asarray(tracker.counts(state))[states, actions]
    assert len(pairs) == 12
    np.testing.assert_array_equal(pairs["visits"], expected.visits)
    np.testing.assert_array_equal(pairs["distinct_successors"], (counts > 0).sum(-1))
    np.testing.assert_allclose(pairs["zeta"], expected.zeta, 1e-4, 1e-8)
    prior = prior or 1 / 7
    np.testing.assert_allclose(pairs["unordered_zeta"], jz.unordered_zeta(counts, prior), 1e-5)
    required = jz.estimate_required_samples(counts, prior, threshold=1e-5)
    np.testing.assert_allclose(pairs["required_samples"], required, atol=1)


@settings(max_examples=25)
@given(
    rows=st.lists(
        st.tuples(*[st.integers(0, high) for high in (2, 4, 9)]), min_size=1, max_size=60
    ),
    k=st.integers(1, 8),
    batch_row_count=st.integers(1, 20),
    prior=st.sampled_from([0.0, 0.01, 1.0]),
)
def test_any_batching_matches_the_definition(rows, k, batch_row_count, prior):
    histories = collections.defaultdict(list)
    for state, successor, _ in sorted(rows, key=lambda row: row[2]):
        histories[state].append(successor)
    table = pa.table(list(zip(*rows, strict=True)), names=["s", "s2", "t"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "_BATCH_ROW_COUNT", batch_row_count)
        pairs = jz.score_transitions(
            table, state="s", next_state="s2", order_by="t", k=k, prior=prior, outcomes=6
        )
    assert pairs["s"].to_pylist() == sorted(histories)
    for pair in pairs.to_pylist():
        history = histories[pair["s"]]
        counts = np.bincount(history, minlength=6)
        assert (pair["visits"], pair["distinct_successors"]) == (len(history), len(set(history)))
        expected = abs(reference.window_zeta(counts, history[-k:], prior))
        assert pair["zeta"] == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_pair_with_many_visits_is_accurate():
    successors = np.random.default_rng(1).choice(3, 400_000, p=[0.7, 0.2, 0.1])
    table = pa.table({"s": np.zeros_like(successors), "s2": successors})
    (pair,) = jz.score_transitions(table, state="s", next_state="s2").to_pylist()
    expected = reference.window_zeta(np.bincount(successors), successors[-10:], 1 / 3)
    assert pair["zeta"] == pytest.approx(abs(expected), rel=1e-4, abs=0)


def test_every_kind_of_table_gives_the_same_result():
    expected = jz.score_transitions(pa.table(COLUMNS), **NAMES)
    path = Path("s=5", "it's [1]*.parquet")
    path.parent.mkdir()
    pq.write_table(pa.table({"S": NEXT_STATES, **COLUMNS, "file_row_number": ACTIONS}), path)
    pq.write_table(pa.table(COLUMNS), "s=5/it's 1.parquet", row_group_size=50)
    frame = pd.DataFrame(COLUMNS).assign(extra=[object()] * 300, s2=NEXT_STATES * 1.0)
    for table in (path, "s=5/it's 1.parquet", frame, pl.DataFrame(COLUMNS)):
        assert jz.score_transitions(table, **NAMES) == expected


def test_keys_may_be_several_columns_text_or_vectors():
    expected = jz.score_transitions(pa.table(COLUMNS), **NAMES)["zeta"]
    split = {"x": STATES // 3, "y": STATES % 3, "x2": NEXT_STATES // 3, "y2": NEXT_STATES % 3}
    names = {"state": ["x", "y"], "next_state": ["x2", "y2"]}
    pairs = jz.score_transitions(pa.table(COLUMNS | split), **NAMES | names)
    assert pairs.column_names[:3] == ["x", "y", "a"]
    assert pairs["zeta"] == expected
    for encode in (lambda x: f"state {x}", lambda x: [x // 3, x % 3], lambda x: x * 10**12):
        frame = pd.DataFrame({name: list(map(encode, x.tolist())) for name, x in COLUMNS.items()})
        assert jz.score_transitions(frame, **NAMES)["zeta"] == expected
    categories = pd.DataFrame(COLUMNS).astype(str).astype("category")
    assert jz.score_transitions(categories, **NAMES)["zeta"] == expected


@pytest.mark.parametrize(
    ("states", "next_states"),
    [(["1", "2"], [2.0, 1.0]), (np.array([0.1, -0.0], np.float32), [0.0, 0.1])],
)
def test_columns_of_different_types_share_their_states(states, next_states):
    table = pa.table({"s": states, "a": [0, 0], "s2": next_states})
    assert jz.score_transitions(table, **NAMES) == jz.score_transitions(table, **NAMES, outcomes=2)


def test_column_names_are_not_sql():
    name = 'a.b" FROM log; --'
    pairs = jz.score_transitions(pa.table({name: [1], "*": [2]}), state=name, next_state="*")
    assert pairs[name].to_pylist() == [1]


def test_an_empty_log_has_no_pairs():
    for pairs in (score_csv("t,s,a,s2\n"), jz.score_transitions(pa.table(COLUMNS)[:0], **NAMES)):
        assert (len(pairs), pairs.column_names[:3]) == (0, ["s", "a", "visits"])


def test_csv_labels_stay_as_typed():
    pairs = score_csv(CLEAN_CSV)
    assert pairs["s"].to_pylist() == ["007", "7", "b"]
    assert pairs["zeta"][0].as_py() == pytest.approx(
        abs(reference.window_zeta([0, 1, 2], [2], 1 / 3)), rel=1e-5
    )
    assert score_csv('t,s,a,s2\n1,"NA",up,b\n')["s"].to_pylist() == ["NA"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV.replace(",", ";"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\n\n,,,\n"),
        CLEAN_CSV.replace(",7\n", ",7.0\n"),
        "\ufeff" + CLEAN_CSV,
        "Run 5\n\n" + CLEAN_CSV,
        "Run 5,,,\n,,,\n" + CLEAN_CSV,
        gzip.compress(CLEAN_CSV.encode(), mtime=0),
    ],
)
def test_saved_forms_give_the_clean_result(content):
    name = "log.csv.gz" if isinstance(content, bytes) else "log.csv"
    assert score_csv(content, name) == score_csv(CLEAN_CSV)


def test_invisible_differences_do_not_split_a_label():
    pairs = score_csv("t,s,a,s2\n1,caf\u00e9 1,up,b\n2,cafe\u0301\u00a01,up,b\n")
    assert pairs["s"].to_pylist() == ["caf\u00e9 1"]


def test_headers_match_in_any_case():
    pairs = score_csv(CLEAN_CSV.replace("t,s,a,s2", "T, S ,A,S2"))
    assert pairs.column_names[:2] == ["S", "A"]
    assert pairs["zeta"] == score_csv(CLEAN_CSV)["zeta"]


@pytest.mark.parametrize(
    "times",
    [
        ["-3", "9", "10"],
        ["0.5", "9", "1e1"],
        ["1700000000000000001", "1700000000000000002", "1700000000000000003"],
        ["1700000000.000000001", "1700000000.000000002", "1700000000.000000003"],
        ["2024-9-30", "2024-10-01 9:00", "2024-10-01T10:00:00"],
        ["2024-10-27 02:10:00+02:00", "2024-10-27 02:50:00+02:00", "2024-10-27 02:20:00+01:00"],
        [f"2024-01-01 00:00:00.00000000{digit}" for digit in "123"],
        ["9:00:00", "9:30:00", "10:00:00"],
        [datetime.date(2024, month, 1) for month in (1, 2, 10)],
        np.array([1, 2, 3], "timedelta64[ns]"),
    ],
)
def test_numbers_and_dates_order_by_value(times):
    table = pa.table({"t": times[::-1], "s": [0, 0, 0], "s2": [1, 0, 0]})
    pairs = jz.score_transitions(table, state="s", next_state="s2", order_by="t", k=1)
    expected = abs(reference.window_zeta([2, 1], [1], 0.5))
    assert pairs["zeta"][0].as_py() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN_CSV, {"state": "x"}, "state 'x' is not a column: the columns are 't', 's', 'a'"),
        (CLEAN_CSV, {"action": "s"}, "action selects column 's' a second time"),
        (CLEAN_CSV, {"outcomes": 2}, "outcomes is 2, but the log has 3 next states"),
        (CLEAN_CSV, {"state": ["s", "t"]}, "outcomes is required"),
        (CLEAN_CSV, {"k": 0}, "k must be"),
        (CLEAN_CSV, {"threshold": 0}, "threshold must be"),
        (CLEAN_CSV.replace(",a,", ",zeta,"), {"action": "zeta"}, "name of a result column"),
        (CLEAN_CSV.replace("t,", "s,"), {"order_by": None}, "'s' matches 2 columns"),
        (CLEAN_CSV.replace("8,b", "8,"), {}, "'s' has a missing value in row 3"),
        (CLEAN_CSV.replace("8,b", "8, NA"), {}, "'s' has a missing value in row 3"),
        (CLEAN_CSV.replace("8,b,up,007", "NA,NA,NA,NA"), {}, "missing value in row 3"),
        (CLEAN_CSV.replace("100,", "soon,"), {}, "'t' has 'soon' in row 4, expected a number"),
        (CLEAN_CSV.replace("100,", "1.000,"), {}, "may mean 1.0 or 1000"),
        (CLEAN_CSV.replace("10,", "01/02/2024,"), {}, "'01/02/2024' in row 1"),
        (CLEAN_CSV.replace("8,b,up,007", "8,b"), {}, "field"),
        (CLEAN_CSV * 2, {}, "row 6 of log.csv repeats the header"),
        (CLEAN_CSV.replace("b", "é").encode("latin-1"), {}, "utf-8"),
        ("", {}, "empty"),
    ],
)
def test_invalid_logs_raise_an_error_that_names_the_cause(content, options, message):
    with pytest.raises(ValueError, match=message):
        score_csv(content, **options)


@pytest.mark.parametrize("values", [[1, None], [1.0, np.nan], [[1.0, 2.0], [1.0, np.nan]]])
def test_a_missing_value_in_a_table_names_its_row(values):
    with pytest.raises(ValueError, match="'s2' has a missing value in row 2"):
        jz.score_transitions(pa.table({"s": [0, 1], "a": [0, 0], "s2": values}), **NAMES)


def test_a_url_is_refused_before_it_reaches_duckdb():
    with pytest.raises(ValueError, match="is a URL"):
        jz.score_transitions("made-up-scheme://log.csv", **NAMES)


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys, jaxzeta; sys.modules['duckdb'] = None; jaxzeta.score_transitions"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[logs]'" in result.stderr
