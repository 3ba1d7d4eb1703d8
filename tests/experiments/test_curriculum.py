import csv

import curriculum
import jax
import pytest
from curriculum import Config, Sampler


@pytest.fixture(autouse=True)
def standard_promotion():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def test_coin_flips_attract_the_variance_sampler_more_than_zeta(tmp_path, monkeypatch):
    candidates = {
        "uniform": [Sampler("ζ", uniform_share=1.0)],
        "p(1 − p)": [Sampler("p(1 − p)")],
        "ζ": [Sampler("ζ"), Sampler("ζ", uniform_share=0.3, prior=0.02)],
    }
    monkeypatch.setattr(curriculum, "CANDIDATES", candidates)
    monkeypatch.setattr(curriculum, "MIXES", {"small": Config((20, 40, 40), 400, 32)})
    curriculum.main(["--seeds", "3", "--tuning-seeds", "3", "--out", str(tmp_path)])
    with (tmp_path / "curriculum.csv").open(encoding="utf-8") as file:
        uniform, variance, zeta = csv.DictReader(file)

    shares = [float(uniform[kind]) for kind in curriculum.KINDS]
    assert shares == pytest.approx([0.2, 0.4, 0.4], abs=0.01)
    assert float(variance["coin-flip"]) > 0.6 > float(zeta["coin-flip"])
    assert float(zeta["prior"]) == 0.02
    assert float(zeta["learnable"]) > 0.25
    assert (tmp_path / "curriculum.png").read_bytes().startswith(b"\x89PNG")
