import csv
import re

import pytest
import scaling


@pytest.mark.parametrize(
    ("values", "expected"), [((1, 9.5, 10), 100), ((10, 12, 10), 1000), ((1, 5, 8), None)]
)
def test_the_onset_is_where_a_curve_stays_near_its_limit(values, expected):
    curve = [
        {"n": n, "k": 1, "scaled_exact": value, "limit": 10}
        for n, value in zip((10, 100, 1000), values, strict=True)
    ]
    assert scaling.onset(curve) == expected


def test_a_small_run_shows_the_limits_and_the_slopes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scaling, "SIZES", (10**3, 10**6, 10**9))
    monkeypatch.setattr(scaling, "VARIED", {"concentration": (0.1, 1.0), "k": (10,)})
    scaling.main(["--draws", "4000", "--out", str(tmp_path)])
    with (tmp_path / "scaling.csv").open(encoding="utf-8") as file:
        sparse, flat, window = (row for row in csv.DictReader(file) if int(row["n"]) == 10**9)

    # The signed limit is k (K − 1)/2. The sparse source is still 6% short of its 18.426.
    for row, expected in ((sparse, 17.327975), (flat, 10.844870), (window, 10 * 15 / 2)):
        assert abs(float(row["scaled_mean"]) - expected) < 4 * float(row["scaled_stderr"])
    slopes = dict(re.findall(r"E\|(\w+)\| has slope (\S+)", capsys.readouterr().out))
    assert float(slopes["zeta"]) == pytest.approx(-2, abs=0.05)
    assert float(slopes["cv_zeta"]) == pytest.approx(-1, abs=0.05)
    assert float(window["scaled_exact"]) == pytest.approx(10 * 15 / 2, 1e-5)
    for name in ("regimes.png", "distribution.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
