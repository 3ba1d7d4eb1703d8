import os
import socket
import subprocess
import sys

import jax
import pytest

from jaxzeta.cli import devices
from jaxzeta.cli.schedulers import select_local_device_ids
from jaxzeta.sweeps import processes

SLURM = {"SLURM_NTASKS": "5", "SLURM_STEP_TASKS_PER_NODE": "2(x2),1", "SLURM_LOCALID": "1"}


@pytest.fixture(autouse=True)
def clear_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "OMPI_", "JAX_COORDINATOR")) or "DEVICE" in name:
            monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("scheduler", "variables", "expected"),
    [
        ("slurm", SLURM | {"SLURM_NODEID": "2", "SLURM_LOCALID": "0"}, []),
        ("slurm", SLURM | {"SLURM_GPUS_PER_TASK": "2", "CUDA_VISIBLE_DEVICES": "0,1"}, []),
        ("slurm", SLURM | {"CUDA_VISIBLE_DEVICES": "3"}, []),
        ("slurm", SLURM | {"CUDA_VISIBLE_DEVICES": "4,5,6,7"}, [1, 3]),
        ("slurm", SLURM, None),
        ("slurm", SLURM | {"SLURM_NODEID": "2", "JAX_LOCAL_DEVICE_IDS": "0"}, None),
        ("ompi", {"OMPI_COMM_WORLD_LOCAL_RANK": "0", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, []),
    ],
)
def test_a_task_uses_its_share_of_the_visible_gpus(scheduler, variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert select_local_device_ids(scheduler) == expected


def test_jax_does_not_restrict_the_gpus_of_a_single_task():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    variables = dict.fromkeys(["SLURM_JOB_ID", "SLURM_PROCID", "SLURM_LOCALID"], "0") | {
        "SLURM_NTASKS": "1",
        "SLURM_STEP_NUM_NODES": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "JAX_COORDINATOR_PORT": port,
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
    }
    code = (
        "import jax; from jaxzeta.cli.devices import join_cluster;"
        "join_cluster(None, None, None, 'slurm');"
        "assert jax.config.values['jax_cuda_visible_devices'] == 'all'"
    )
    command = [sys.executable, "-c", code]
    assert subprocess.run(command, env=os.environ | variables, timeout=240).returncode == 0


def test_the_bind_address_is_the_coordinator_unless_the_variable_is_set(monkeypatch, capsys):
    def fail_to_bind(*_, coordinator_bind_address, **__):
        raise RuntimeError(f"cannot bind {coordinator_bind_address}")

    monkeypatch.setattr(jax.distributed, "initialize", fail_to_bind)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.1.1", 0))])
    with pytest.raises(ValueError, match=r"JAX_COORDINATOR_BIND_ADDRESS.* bind node:5"):
        devices.join_cluster("node:5", 0, 2, None)
    assert "node resolves to 127.0.1.1" in capsys.readouterr().err
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", "127.0.0.2:5")
    with pytest.raises(ValueError, match=r"bind 127\.0\.0\.2:5"):
        devices.join_cluster("node:5", 0, 2, None)
    assert not capsys.readouterr().err


def test_processes_with_different_settings_name_the_difference(monkeypatch):
    monkeypatch.setattr(processes, "_gather_bytes", lambda own: [own, b'{"seed": 1}'])
    with pytest.raises(ValueError, match=r"seed must be equal .* got 1 on process 1, expected 0"):
        processes.check_equal_settings({"seed": 0})
