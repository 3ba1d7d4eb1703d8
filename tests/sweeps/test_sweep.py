import errno
import json
import shutil
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.backends import get_backend
from jaxzeta.expectation import blocks
from jaxzeta.sweeps import programs

GRID = {"n": [10, 10**9], "outcomes": 3, "concentration": [0.5, 2], "k": 1, "draws": 60_000}


def sweep(**changes):
    return jz.run_sweep(**GRID | changes)


def assert_same(rows, expected):
    for row, other in zip(rows, expected, strict=True):
        for name in ("n", "draws", "mean", "stderr"):
            assert row[name] == pytest.approx(other[name], 1e-6, 0)


def test_rows_agree_with_the_exact_value():
    rows = sweep(draws=50_000)
    assert [(row["concentration"], row["n"], row["draws"]) for row in rows] == [
        (c, n, 60_000) for c in (0.5, 2) for n in GRID["n"]
    ]
    for row in rows:
        assert abs(row["mean"] - row["exact"]) < 4 * row["stderr"] < 0.01 * row["mean"]
        assert row["scaled_mean"] == pytest.approx(row["mean"] * row["n"] ** 2)


def test_the_error_bar_is_the_scatter_over_seeds():
    rows = [sweep(n=10**9, concentration=2, seed=seed)[0] for seed in [*range(39), 2**32]]
    assert len({row["mean"] for row in rows}) == 40
    assert np.std([row["mean"] for row in rows]) == pytest.approx(rows[0]["stderr"], 0.35, 0)


def test_a_cell_does_not_depend_on_the_others():
    assert_same(sweep(n=10**9, concentration=2.0), sweep()[-1:])


def test_a_cell_does_not_depend_on_the_windows_that_share_its_program():
    assert_same(sweep(k=[1, 3, 40])[:4], sweep(concentration=0.5) + sweep(concentration=0.5, k=3))


def test_many_blocks_at_once_give_the_same_numbers(monkeypatch):
    expected = sweep()
    monkeypatch.setattr(get_backend(), "BATCH_ENTRY_COUNT", 2 * 20_000 * 32)  # As on a GPU.
    assert blocks.choose_layout(3).blocks_per_step == 2
    assert_same(sweep(), expected)


def test_more_draws_or_cells_reuse_what_is_there_and_fewer_keep_it(tmp_path):
    sweep(n=10, draws=20_000, out=tmp_path)
    calls = []
    full = sweep(out=tmp_path, progress=lambda *call: calls.append(call))
    assert calls[0] == (40_000, 240_000)
    assert calls[-1] == (240_000, 240_000)
    assert_same(full, sweep())
    assert sweep(n=10, concentration=0.5, draws=10, out=tmp_path) == full[:1]
    assert sweep(draws=10, out=tmp_path) == full


def test_an_interrupted_sweep_ends_with_the_uninterrupted_result(tmp_path):
    def interrupt(done, total):
        if done:
            assert done < total
            raise KeyboardInterrupt

    layout = blocks.choose_layout(3)
    draws = layout.block_size * (layout.blocks_per_step * programs.MAX_TASK_STEPS + 1)
    with pytest.raises(KeyboardInterrupt):
        sweep(draws=draws, out=tmp_path, progress=interrupt)
    assert json.loads((tmp_path / "sweep.json").read_text())["cells"]
    assert_same(sweep(draws=draws, out=tmp_path), sweep(draws=draws))


def test_a_full_disk_leaves_the_last_state(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    sweep(draws=1, out=tmp_path)
    before = (tmp_path / "sweep.json").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*sweep\.json"):
        sweep(out=tmp_path, progress=lambda *_: patch.setattr("os.fsync", no_space))
    assert (tmp_path / "sweep.json").read_bytes() == before
    assert not list(tmp_path.glob("*.partial"))
    assert_same(sweep(out=tmp_path), sweep())


def test_a_directory_of_format_1_opens_and_carries_on(tmp_path):
    shutil.copy(Path(__file__).parent / "format-1.json", tmp_path / "sweep.json")
    calls, stored_rows = [], jz.load_sweep(tmp_path)
    rows = sweep(out=tmp_path, progress=lambda done, _: calls.append(done))
    assert calls[0] == 80_000
    for row, fresh, stored, first in zip(rows, sweep(), stored_rows, sweep(draws=1), strict=True):
        # The stored block takes the place of the first of three.
        expected = fresh["mean"] + (stored["mean"] - first["mean"]) / 3
        assert row["mean"] == pytest.approx(expected, 1e-6, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sweep.json", '{"format": 1, "seed": 7}', "seed 7, not 0"),
        ("sweep.json", '{"format": 3}', "has format 3"),
        ("sweep.json", "[1, 2", "not a sweep's state"),
        ("results.csv", "a,b", "no sweep made"),
    ],
)
def test_another_s_directory_is_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        sweep(out=tmp_path)
    assert (tmp_path / name).read_text() == content


def test_a_directory_in_use_is_refused(tmp_path):
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(ValueError, match="another sweep"):
        sweep(out=tmp_path)


def test_the_slope_and_its_error_are_those_of_least_squares():
    n = 10.0 ** np.arange(1, 10)
    mean = (3 - n**-0.1) / n**2
    fit = jz.fit_slope([{"n": x, "mean": y, "stderr": 0} for x, y in zip(n, mean, strict=True)])
    line, covariance = np.polyfit(np.log(n[4:]), np.log(mean[4:]), 1, cov=True)
    assert fit == pytest.approx((line[0], covariance[0, 0] ** 0.5, 1e5))
    assert jz.fit_slope([{"n": 10, "mean": 1, "stderr": 0}]) is None


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock_is_refused(tmp_path, monkeypatch, code):
    def fail(*_):
        raise OSError(code, "unsupported")

    monkeypatch.setattr("fcntl.flock", fail)
    for _ in range(2):
        with pytest.raises(OSError, match="does not support flock") as raised:
            sweep(out=tmp_path)
        assert raised.value.filename == str(tmp_path)


def test_rtol_stops_each_cell_at_its_own_draws_and_resumes_identically(tmp_path):
    def interrupt(completed, _):
        if completed > 100_000:
            raise KeyboardInterrupt

    arguments = {"rtol": 4e-4, "draws": None}
    rows = sweep(**arguments)
    assert len({row["draws"] for row in rows}) > 2
    for row in rows:
        assert 3.6e-4 < row["stderr"] / row["mean"] <= 4e-4
        assert abs(row["mean"] - row["exact"]) < 4 * row["stderr"]
    with pytest.raises(KeyboardInterrupt):
        sweep(**arguments, out=tmp_path, progress=interrupt)
    assert_same(sweep(**arguments, out=tmp_path), rows)
    assert_same(sweep(**arguments, out=tmp_path), rows)
    assert_same(sweep(**arguments, n=10, concentration=2), rows[2:3])
    assert_same(sweep(rtol=4e-4), sweep())  # `draws` is the cap.


def test_the_interval_covers_with_rtol():
    rows = sweep(n=range(5, 205), concentration=2, rtol=1.2e-3, draws=None)
    errors = np.array([(row["mean"] - row["exact"]) / row["stderr"] for row in rows])
    assert len({row["draws"] for row in rows}) > 1
    assert 0.9 <= np.mean(abs(errors) < 1.96) <= 0.99


def test_float32_draws_keep_their_rounding_error_under_x64(tmp_path):
    arguments = {"probs": [0.5, 0.5], "n": 1e9, "k": 1, "draws": 1}
    (stored,) = jz.run_sweep(**arguments, out=tmp_path)
    with jax.enable_x64():
        assert jz.run_sweep(**arguments, out=tmp_path) == [stored]
        (extended,) = jz.run_sweep(**arguments | {"draws": 40_000}, out=tmp_path)
    assert json.loads((tmp_path / "sweep.json").read_text())["cells"][0]["float"] == "float32"
    assert extended["draws"] == 40_000
    assert abs(extended["mean"] - extended["exact"]) < 4 * extended["stderr"]


def test_all_large_symmetric_sources_share_one_program_and_agree_with_the_exact_value(monkeypatch):
    specs, lower_program = [], programs.lower_program
    monkeypatch.setattr(
        programs, "lower_program", lambda spec, x: specs.append(spec) or lower_program(spec, x)
    )
    rows = sweep(outcomes=[64, 50_000], concentration=1, k=3, signed=True, draws=20_000)
    assert len(specs) == 1
    for row in rows:
        assert abs(row["mean"] - row["exact"]) < 4 * row["stderr"] < 0.3 * abs(row["exact"])


def test_a_zipf_source_equals_its_vector_and_has_exact_quantiles():
    probs = np.array([6, 3, 2]) / 11
    rows = sweep(n=10, concentration=None, zipf=1, probs={"named": probs}, quantiles=[0.9, 0.5])
    assert [row["source"][:9] for row in rows] == ["p = named", "Zipf(1, K"]
    source = jz.Categorical(probs)
    for row in rows:
        assert row["exact"] == pytest.approx(jz.expected_zeta(10, source))
        assert abs(row["mean"] - row["exact"]) < 4 * row["stderr"]
        assert [row["quantile_0.5"], row["scaled_quantile_0.9"] / 100] == pytest.approx(
            jz.compute_quantiles(10, source, levels=[0.5, 0.9])
        )


@pytest.mark.parametrize(
    "axes", [{"n": range(1, 10**9)}, {"n": range(1, 2000), "prior": range(1, 2000)}]
)
def test_a_grid_past_the_limit_is_refused(axes):
    with pytest.raises(ValueError, match="the limit is 100,000"):
        sweep(**axes)
