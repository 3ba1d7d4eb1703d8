import itertools
import os
import subprocess
import sys
import time
import warnings

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from jaxzeta.cli import compilation_cache, plot
from jaxzeta.cli.progress import progress_bar
from jaxzeta.cli.report_files import check_reports_replaceable


def test_sixty_curves_all_have_a_visible_legend_entry():
    def make_row(index, n):
        row = {"source": f"source {index}", "prior": 1, "k": 1, "signed": False, "exact": None}
        return row | {"n": n, "scaled_mean": index + 1, "scaled_stderr": 0.1, "scaled_exact": None}

    figure = plot.make_figure([[make_row(i, n) for n in (10, 100)] for i in range(60)])
    renderer = FigureCanvasAgg(figure).get_renderer()
    labels = set()
    for subfigure in figure.subfigs:
        (legend,) = subfigure.legends
        assert all(
            subfigure.bbox.contains(*x) for x in legend.get_window_extent(renderer).corners()
        )
        styles = [(line.get_color(), line.get_marker()) for line in legend.legend_handles]
        assert len(set(styles)) == len(styles)
        labels |= {text.get_text() for text in legend.get_texts()}
    assert labels >= {f"source {i}" for i in range(60)}


def test_the_reports_of_format_1_are_replaceable_until_they_are_edited(tmp_path):
    header = (
        "outcomes,concentration,probs,prior,k,signed,n,draws,mean,stderr,exact,"
        "scaled_mean,scaled_stderr,scaled_exact,limit,slope,slope_stderr"
    )
    (tmp_path / "results.csv").write_text(f"{header}\n{','.join('1' * 17)}\n")
    Figure(figsize=(1, 5.8)).savefig(tmp_path / "scaling.png", dpi=200)
    check_reports_replaceable(tmp_path)
    Figure(figsize=(1, 1)).savefig(tmp_path / "scaling.png")
    with pytest.raises(ValueError, match=r"scaling\.png has content"):
        check_reports_replaceable(tmp_path)
    (tmp_path / "results.csv").write_text(f"{header},note\n")
    with pytest.raises(ValueError, match=r"results\.csv has content"):
        check_reports_replaceable(tmp_path)


def test_piped_progress_shows_the_time_left(monkeypatch, capsys):
    with progress_bar("draws") as update:
        clock = itertools.count(time.monotonic() + 1, 20)
        monkeypatch.setattr("jaxzeta.cli.progress.time.monotonic", lambda: next(clock))
        for completed in (400, 410, 500):
            update(completed, 1040)
    assert capsys.readouterr().err.endswith("500 of 1,040 draws (48%), 0:02:00 left\n")


@pytest.mark.parametrize(
    ("variables", "directory", "expected"),
    [
        ({}, "cache", "cache"),
        ({}, "file/cache", ""),
        ({"JAX_COMPILATION_CACHE_DIR": "own"}, "cache", "own"),
        ({"JAX_ENABLE_COMPILATION_CACHE": "False"}, "cache", ""),
    ],
)
def test_the_cache_honours_user_settings(variables, directory, expected, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", dict(variables))
    monkeypatch.setattr(compilation_cache, "get_cache_directory", lambda: tmp_path / directory)
    with warnings.catch_warnings():
        compilation_cache.enable_compilation_cache()
    actual = os.environ.get("JAX_COMPILATION_CACHE_DIR", "")
    assert actual.removeprefix(f"{tmp_path}{os.sep}") == expected
    assert (tmp_path / "cache").exists() == (expected == "cache")


def test_the_command_line_imports_no_large_package_at_start_up():
    code = (
        "import sys, jaxzeta.cli.app; assert not {'jax', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "statement",
    [
        "stop()",
        "gc.callbacks.append(lambda phase, _: phase == 'start' and stop()); gc.collect()",
        "import slow; assert slow.is_loaded",
    ],
)
def test_sigterm_ends_the_command_cleanly(statement, tmp_path):
    stop = "import os, signal; stop = lambda: os.kill(os.getpid(), signal.SIGTERM)\n"
    (tmp_path / "slow.py").write_text(f"{stop}stop(); is_loaded = True; print('loaded')")
    code = (
        f"{stop}import gc, sys, time; from jaxzeta.cli import app; sys.path.append(sys.argv[1])\n"
        f"def run(_):\n try:\n  {statement}; time.sleep(60)\n finally:\n  stop(); print('saved')\n"
        "app.run = run; app.main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (130, "jaxzeta: interrupted\n")
    assert result.stdout == "loaded\n" * ("slow" in statement) + "saved\n"
