import csv
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import jaxzeta as jz
from jaxzeta.cli.app import run

LABELS = ["007", "=1+1", "+a", "-b", "@c", "-1", "-2.5e-3", "a,b"]
COMMAND = "score log.csv --state =s --action a --next-state s2 --order-by t"


@pytest.fixture(autouse=True)
def log_in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {"=s": LABELS * 3, "a": "up", "s2": sorted(LABELS * 3), "t": range(24, 0, -1)}
    pd.DataFrame(columns).to_csv("log.csv", index=False)


def run_score(options):
    return run(f"{COMMAND} {options}".split())


def read_files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_parquet_output_equals_the_function_and_is_replaced_by_a_rerun(capsys):
    assert run_score("--out pairs.parquet") == 0
    assert run_score("--out pairs.parquet --k 2 --outcomes 1,000 --prior 1 --threshold 1e-3") == 0
    names = {"state": "=s", "action": "a", "next_state": "s2", "order_by": "t"}
    expected = jz.score_transitions("log.csv", **names, k=2, outcomes=1000, prior=1, threshold=1e-3)
    assert pq.read_table("pairs.parquet") == expected
    assert Path("pairs.png").read_bytes().startswith(b"\x89PNG")
    summary = capsys.readouterr().out
    assert "24 transitions of 8 pairs" in summary
    assert f"about {sum(expected['required_samples'].to_pylist()) - 24:,.0f} more" in summary


def test_csv_output_has_no_formulas_and_keeps_the_users_edits(capsys):
    assert run_score("--out pairs.csv") == run_score("--out pairs.csv") == 0
    labels = [row[0] for row in csv.reader(Path("pairs.csv").read_text().splitlines())]
    assert labels == ["'=s", "'+a", "-1", "-2.5e-3", "'-b", "007", "'=1+1", "'@c", "a,b"]
    pd.read_csv("pairs.csv").assign(note="mine").to_csv("pairs.csv", index=False)
    before = read_files()
    assert run_score("--out pairs.csv") == 2
    assert "pairs.csv exists and is not a result" in capsys.readouterr().err
    assert read_files() == before


def test_a_parquet_result_with_an_added_column_is_kept():
    assert run_score("--out pairs.parquet") == 0
    pairs = pq.read_table("pairs.parquet")
    pq.write_table(pairs.append_column("note", pairs["a"]), "pairs.parquet")
    assert run_score("--out pairs.parquet") == 2


def test_a_log_with_only_a_header():
    Path("log.csv").write_text("=s,a,s2,t\n")
    assert run_score("--out pairs.csv") == 0
    assert len(Path("pairs.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out log.csv", "--out is the input"),
        ("--out mine.parquet", "mine.parquet exists and is not a result"),
        ("--out figure.csv", "figure.png exists and is not a result"),
        ("--out pairs.npy", "--out must end in .csv or .parquet"),
        ("--out nowhere/pairs.csv", "No such file"),
        ("--out pairs.csv --order-by x", "--order-by 'x' is not a column: the columns are '=s'"),
        ("--out pairs.csv --k 0", "--k must be"),
        ("--out pairs.csv --prior 1,2", "--prior must be one number"),
        ("--out pairs.csv --signed", "--signed applies only to an array of counts"),
    ],
)
def test_invalid_input_gets_one_line_and_changes_no_file(options, message, capsys):
    pd.DataFrame({"zeta": [1.0]}).to_parquet("mine.parquet")
    Path("figure.png").write_bytes(b"\x89PNG of the user")
    before = read_files()
    assert run_score(options) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert read_files() == before
