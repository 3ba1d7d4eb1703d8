import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.cli import report
from jaxzeta.sweeps.checkpoint import derive_cell_seed, deserialize_checkpoint, serialize_checkpoint

SAMPLES = Path(__file__).parent


def test_load_sweep_returns_the_rows_of_every_grid(tmp_path):
    grid = {"outcomes": 3, "concentration": 2, "k": 1, "draws": 1, "quantiles": 0.5}
    rows = [jz.run_sweep(n=n, **grid, out=tmp_path)[0] for n in (100, 10)]
    assert jz.load_sweep(tmp_path) == rows[::-1]


@pytest.mark.parametrize("name", ["format-1.json", "format-1-probs.json", "format-2.json"])
def test_a_stored_sweep_opens_whole_and_round_trips(tmp_path, name):
    shutil.copy(SAMPLES / name, tmp_path / "sweep.json")
    content = (tmp_path / "sweep.json").read_bytes()
    rows = jz.load_sweep(tmp_path)
    for row, record in zip(rows, json.loads(content)["cells"], strict=True):
        assert row["scaled_mean"] == record["mean"]
        for key in ("outcomes", "concentration", "prior", "k", "signed", "n", "draws"):
            assert row[key] == record[key]
        assert row["scaled_stderr"] ** 2 >= record["squares"] / record["draws"] ** 2
        if record.get("probs"):
            assert list(row["probs"]) == record["probs"]
    (tmp_path / "sweep.json").write_bytes(serialize_checkpoint(deserialize_checkpoint(content)))
    assert jz.load_sweep(tmp_path) == rows


def test_load_sweep_needs_no_device(tmp_path):
    shutil.copy(SAMPLES / "format-1.json", tmp_path / "sweep.json")
    code = f"import jaxzeta; assert jaxzeta.load_sweep({str(tmp_path)!r})[0]['exact'] > 0"
    environment = os.environ | {"JAX_PLATFORMS": "none"}
    assert subprocess.run([sys.executable, "-c", code], env=environment).returncode == 0


def test_cell_seeds_are_those_of_format_1():
    cells = [
        next(iter(deserialize_checkpoint((SAMPLES / name).read_bytes()).moments))
        for name in ("format-1.json", "format-1-probs.json")
    ]
    assert [derive_cell_seed(0, cell).tolist() for cell in cells] == [
        [4268183600, 1886728735],
        [2799823910, 1377725799],
    ]


def test_a_long_vector_is_stored_once_and_resumes_with_another_estimator(tmp_path):
    shutil.copy(SAMPLES / "format-1-probs.json", tmp_path / "sweep.json")
    probs = jz.load_sweep(tmp_path)[0]["probs"]
    rows = jz.run_sweep(probs=probs, n=[10, 1000], k=2, signed=True, draws=40_000, out=tmp_path)
    for row in rows:
        assert row["draws"] == 10_000 + 2 * 20_000
        assert abs(row["mean"] - row["exact"]) < 4 * row["stderr"]
    (key,) = json.loads((tmp_path / "sweep.json").read_text())["vectors"]
    text = report.format_csv(report.group_curves(rows)).decode()
    assert (text.count(key), text.count(str(probs[1]))) == (2, 0)
    assert (tmp_path / "sweep.json").read_text().count(str(probs[1])) == 1


@pytest.mark.parametrize("name", ["format-1.json", "format-2.json"])
@pytest.mark.parametrize(
    ("key", "value"),
    [("squares", -1), ("mean", np.nan), ("draws", 1), ("n", "10"), ("prior", None), ("signed", 2)],
)
def test_a_damaged_checkpoint_is_refused_with_the_cause(tmp_path, name, key, value):
    document = json.loads((SAMPLES / name).read_text())
    document["cells"][0][key] = value
    (tmp_path / "sweep.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=rf"sweep\.json is not a sweep's state \({key} must"):
        jz.load_sweep(tmp_path)
