"""The set-up logic, with a stand-in for Python that installs nothing and logs its calls."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = """#!/usr/bin/env bash
echo "$*" >> "$LOG"
case "$*" in
  "-m venv --clear "*) rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
  "-m pip install"*) exit "$PIP_STATUS" ;;
esac
"""


@pytest.fixture
def run_script(tmp_path):
    checkout, tools, log = tmp_path / "a checkout", tmp_path / "tools", tmp_path / "log"
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    shutil.copy(ROOT / "pyproject.toml", checkout)
    tools.mkdir()
    for name, text in (
        ("python3", PYTHON),
        ("nvidia-smi", '#!/bin/sh\n[ -n "$DRIVER" ] && echo "$DRIVER"'),
    ):
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)

    def run(pip_status=0, driver=""):
        log.write_text("")
        environment = {
            "PATH": f"{tools}:{os.environ['PATH']}",
            "LOG": str(log),
            "PIP_STATUS": str(pip_status),
            "DRIVER": driver,
        }
        subprocess.run(
            [checkout / "scripts" / "run", "sweep"],
            cwd=tmp_path,
            env=environment,
            check=not pip_status,
        )
        return log.read_text()

    return run


def test_an_interrupted_set_up_starts_afresh_and_a_finished_one_is_reused(run_script):
    assert "jaxzeta sweep" not in run_script(pip_status=130)
    assert "-m venv --clear" in run_script()
    assert run_script() == "-m jaxzeta sweep\n"


@pytest.mark.parametrize(
    ("driver", "target"),
    [("", ".[logs]"), ("550.54", ".[logs,cuda12]"), ("580.1", ".[logs,cuda13]")],
)
def test_the_driver_chooses_the_build_of_jax(run_script, driver, target):
    assert f"--editable {target}\n" in run_script(driver=driver)
