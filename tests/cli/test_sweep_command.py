import csv
import json
import os
import signal
import socket
import subprocess
import sys
import time

import jax
import matplotlib.image
import numpy as np
import pytest

import jaxzeta as jz
from jaxzeta.cli.app import run

GRID = ["--outcomes", "2", "--concentration", "1", "--k", "1", "--n", "100"]


def read_rows(directory):
    with (directory / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_it_prints_a_table_and_writes_a_csv_and_a_plot(tmp_path, capsys):
    arguments = [
        "sweep",
        "--n",
        "10,",
        "1e3, 1_000_000",
        "--probs",
        "0.7, 0.2, 0.1",
        "--draws",
        "2e4",
        "--k",
        "1,2",
        "--signed",
    ]
    assert run([*arguments, "--out", str(tmp_path / "a [b] c")]) == 0
    printed = capsys.readouterr().out
    assert "Running on" in printed
    assert "a [b] c" in printed
    assert "\x1b" not in printed
    rows = read_rows(tmp_path / "a [b] c")
    assert [(row["k"], row["n"]) for row in rows] == [
        (k, n) for k in "12" for n in ("10", "1000", "1000000")
    ]
    assert [float(row["limit"]) for row in rows[2:4]] == pytest.approx([1, 2])
    assert float(rows[2]["mean"]) == pytest.approx(float(rows[2]["exact"]), 1e-4, 0)
    assert abs(float(rows[3]["mean"]) - float(rows[3]["exact"])) < 4 * float(rows[3]["stderr"])
    assert matplotlib.image.imread(tmp_path / "a [b] c" / "scaling.png").std() > 0


@pytest.mark.parametrize(
    "option",
    [
        "--n 1e12",
        "--n 0",
        "--n 2.5",
        "--n ten",
        "--n 1,000",
        "--n 1e999999999",
        "--outcomes 1e9",
        "--outcomes 1",
        "--draws 0",
        "--draws 1e20",
        "--draws nan",
        "--probs 0.5,0.6",
        "--probs 1",
        "--probs 0.5,0.5 --concentration 1",
        "--concentration 0",
        "--prior -1",
        "--prior 0",
        "--k 0",
        "--seed -1",
        "--seed 1e30",
        "--seed 1 --seed 2",
        "--n 65,536",
        "--prior 0,5",
        "--rtol 1e-9",
        "--zipf -1",
        "--quantiles 95",
        "--quantiles 0.5 --k 2",
        "--bogus",
        "--rank x",
        "--detect cloud",
        "--coordinator nowhere --rank 0 --size 2",
        "--rank 2 --size 2 --coordinator 127.0.0.1:1",
    ],
)
def test_a_bad_option_gets_one_line_that_names_it(option, tmp_path, capsys):
    assert run(["sweep", "--out", str(tmp_path / "out"), *option.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert option.split()[0] in line
    assert not (tmp_path / "out").exists()


def test_repeated_options_and_probs_files_all_count(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("=a.npy", [[0.5], [0.25], [0.25]])
    (tmp_path / "b.txt").write_bytes(b'\xef\xbb\xbfp\r\n# note\r\n"0.6"\r\n\r\n0.3,\r\n1e-1')
    options = "--probs =a.npy --probs b.txt --probs 0.8,0.1,0.1 --n 100 --n 10 --k 1"
    assert run(["sweep", *options.split(), "--rtol", "1e-5", "--draws", "1", "--out", "d"]) == 0
    assert "6 of 6 cells reached --draws" in capsys.readouterr().out
    assert [(row["source"][:9], row["probs"], row["n"]) for row in read_rows(tmp_path / "d")] == [
        (label, probs, n)
        for label, probs in [
            ("p = =a.np", "0.5 0.25 0.25"),
            ("p = b.txt", "0.6 0.3 0.1"),
            ("p = (0.8,", "0.8 0.1 0.1"),
        ]
        for n in ("10", "100")
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", b"0,5\n0,5", "line 1, must be one number with a decimal point"),
        ("p.txt", b"0.5\nhalf", "line 2"),
        ("p.txt", b"p\nn/a\n0.5\n0.5", "line 2"),
        ("p.txt", b"0.5\n#DIV/0!\n0.5", "line 2"),
        ("p.txt", b'0.5\n""\n0.5', "line 2"),
        ("p.txt", b"3\n4", "sum to 7 (in p.txt)"),
        ("p.txt", b"", "no line with a number"),
        ("p.txt", "0.5".encode("utf-16"), "UTF-8"),
        ("p.npy", b"0.5", "not an .npy file"),
    ],
)
def test_an_invalid_probs_file_is_refused_with_the_cause(name, content, message, tmp_path, capsys):
    (tmp_path / name).write_bytes(content)
    assert run(["sweep", "--probs", str(tmp_path / name), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert all(part in line for part in ("--probs", name, message))


def test_a_users_content_is_never_overwritten(tmp_path, capsys):
    command, path = ["sweep", *GRID, "--out", str(tmp_path)], tmp_path / "results.csv"
    jz.run_sweep(outcomes=2, concentration=1, k=1, n=100, out=tmp_path)
    path.write_text("my,own")
    assert run(command) == 2
    assert path.read_text() == "my,own"
    path.unlink()
    assert run(command) == 0
    assert run([*command, "--n", "10"]) == 0
    edited = path.read_text().replace("\n", ",note\n")
    path.write_text(edited)
    assert run(command) == 2
    assert path.read_text() == edited
    assert f"{path} has content that no sweep made" in capsys.readouterr().err


def start(directory, *options, devices=1):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    environment.setdefault("JAX_COMPILATION_CACHE_DIR", str(directory.parent / "cache"))
    command = [sys.executable, "-m", "jaxzeta", "sweep", *GRID, "--out", directory, *options]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def start_pair(directories, *options):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    cluster = ["--coordinator", address, "--size", "2", "--rank"]
    return [
        start(directory, *options, *cluster, str(rank), devices=rank + 1)
        for rank, directory in enumerate(directories)
    ]


def finish(*processes):
    try:
        return [(*process.communicate(timeout=240), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def saved_draws(directory):
    path = directory / "sweep.json"
    return (
        max((cell["draws"] for cell in json.loads(path.read_text())["cells"]), default=0)
        if path.exists()
        else 0
    )


def stop_after_progress(processes, directory, number):
    """Signal the last process once more draws are saved."""
    before, deadline = saved_draws(directory), time.monotonic() + 120
    while (
        saved_draws(directory) == before
        and time.monotonic() < deadline
        and processes[0].poll() is None
    ):
        time.sleep(0.05)
    processes[-1].send_signal(number)
    results = finish(*processes)
    assert saved_draws(directory) > before
    return results


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="It compares with CPU processes.")
def test_any_mix_of_devices_processes_and_interruptions_gives_the_same_numbers(tmp_path):
    out, unused, endless = tmp_path / "out", tmp_path / "unused", ["--draws", "1e11"]
    endless += ["--n", "1e9"]
    ((_, error, status),) = stop_after_progress([start(out, *endless)], out, signal.SIGTERM)
    assert (error.splitlines()[-1], status) == ("jaxzeta: interrupted", 130)
    stop_after_progress([start(out, *endless, devices=3)], out, signal.SIGKILL)
    (_, _, status), _ = stop_after_progress(
        start_pair([out, unused], *endless), out, signal.SIGKILL
    )
    assert status != 0

    draws = saved_draws(out) + 100_000
    first, second = finish(*start_pair([out, unused], "--draws", str(draws)))
    assert (first[2], second[2]) == (0, 0)
    assert "3 CPU devices in 2 processes" in first[0]
    assert not unused.exists()
    (row,), (expected,) = (
        read_rows(out),
        jz.run_sweep(outcomes=2, concentration=1, k=1, n=100, draws=draws),
    )
    for name in ("draws", "mean", "stderr"):
        assert float(row[name]) == pytest.approx(expected[name], 1e-6, 0)


def test_all_processes_stop_if_the_first_refuses_the_directory(tmp_path):
    (tmp_path / "sweep.json").write_text('{"format": 1, "seed": 7}')
    first, second = finish(*start_pair([tmp_path, tmp_path]))
    assert "seed 7, not 0" in first[1]
    assert first[2] == 2
    assert second[2] != 0
