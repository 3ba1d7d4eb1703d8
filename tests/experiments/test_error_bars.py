import csv

import error_bars
import pytest

import jaxzeta as jz


@pytest.mark.parametrize("source", [jz.Categorical([1 - 1e-8, 1e-8]), jz.Dirichlet([1e-3, 2])])
def test_the_enumeration_equals_the_exact_value_for_one_sample(source):
    cell = error_bars.Cell(100, source, 1e-6)
    assert error_bars.enumerate_expectation(cell, 1) == pytest.approx(
        jz.expected_zeta(*cell), 1e-6, 0
    )


def test_a_small_run_has_no_estimate_over_four_standard_errors_off(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(error_bars, "SUITES", error_bars.SUITES[:2])
    error_bars.main(["--cells", "30", "--draws", "2000", "--out", str(tmp_path)])
    with (tmp_path / "coverage.csv").open(encoding="utf-8") as file:
        distances = [abs(float(row["z_score"])) for row in csv.DictReader(file)]
    assert len(distances) == 60
    assert max(distances) < 4
    assert "| all | 60 |" in capsys.readouterr().out
