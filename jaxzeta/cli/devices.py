"""The devices of a sweep: one for each CPU core, and those of other processes when requested."""

import ipaddress
import os
import re
import socket
import sys

import jax
import psutil

from jaxzeta.backends.selection import select_backend_name
from jaxzeta.cli.compilation_cache import get_cache_directory
from jaxzeta.cli.schedulers import SCHEDULERS, select_local_device_ids

_HEARTBEAT_TIMEOUT_SECONDS = 30
_BIND_VARIABLE = "JAX_COORDINATOR_BIND_ADDRESS"


def configure_cpu_devices() -> None:
    """Make each core a CPU device, unless the user has set the device count.

    Cores that compute separate blocks are faster than cores that share each small kernel.
    """
    has_flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not has_flag and jax.config.values["jax_num_cpu_devices"] < 0:
        core_count = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else psutil.cpu_count()
        )
        jax.config.update("jax_num_cpu_devices", core_count)


def join_cluster(
    coordinator: str | None, rank: int | None, size: int | None, scheduler: str | None
) -> None:
    """Connect to the other processes, unless every argument is None."""
    if (coordinator, rank, size, scheduler) == (None,) * 4:
        return
    _validate_cluster_options(coordinator, rank, size, scheduler)
    bind_address = os.environ.get(_BIND_VARIABLE) or coordinator
    if coordinator is not None and _BIND_VARIABLE not in os.environ and not rank:
        _warn_if_loopback(coordinator)
    jax.config.update("jax_enable_preemption_service", False)  # It would intercept SIGTERM.
    if jax.config.values["jax_compilation_cache_dir"] == str(get_cache_directory()):
        # Processes share GPU autotuning, and wait indefinitely for one that has a cache hit.
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(
            coordinator,
            size,
            rank,
            local_device_ids=None if scheduler is None else select_local_device_ids(scheduler),
            cluster_detection_method=scheduler or "deactivate",
            coordinator_bind_address=bind_address,
            heartbeat_timeout_seconds=_HEARTBEAT_TIMEOUT_SECONDS,
        )
    except (ValueError, KeyError, ImportError) as error:
        if scheduler is None:
            raise
        raise ValueError(f"--detect {scheduler} found no such job: {error}") from error
    except RuntimeError as error:
        raise ValueError(
            f"cannot connect through --coordinator {coordinator or f'of {scheduler}'}; "
            f"{_BIND_VARIABLE} sets the address on which rank 0 listens: {error}"
        ) from error


def _validate_cluster_options(
    coordinator: str | None, rank: int | None, size: int | None, scheduler: str | None
) -> None:
    options = {"--coordinator": coordinator, "--rank": rank, "--size": size}
    missing = [name for name, value in options.items() if value is None]
    if scheduler is None and missing:
        raise ValueError(f"{' and '.join(missing)} must be given too, or --detect")
    if scheduler not in (None, *SCHEDULERS):
        raise ValueError(f"--detect must be one of {', '.join(SCHEDULERS)}, not {scheduler!r}")
    if coordinator is not None and not (
        re.fullmatch(r".+:\d{1,5}", coordinator) and 0 < int(coordinator.rpartition(":")[2]) < 2**16
    ):
        raise ValueError(f"--coordinator must be HOST:PORT, not {coordinator!r}")
    if rank is not None and size is not None and rank >= size:
        raise ValueError(f"--rank must be below --size, from 0 to {size - 1}, not {rank}")


def _warn_if_loopback(coordinator: str) -> None:
    """Debian and Ubuntu map a host's own name to 127.0.1.1, which no other host can reach.

    It is no error, because processes on a single host can use that address.
    """
    host, _, port = coordinator.rpartition(":")
    host = host.strip("[]")
    try:
        addresses = {str(entry[4][0]) for entry in socket.getaddrinfo(host, None)}
    except OSError as error:
        raise ValueError(f"--coordinator {coordinator} cannot be resolved: {error}") from error
    is_loopback = all(ipaddress.ip_address(address).is_loopback for address in addresses)
    if is_loopback and host not in {"localhost", *addresses}:
        print(
            f"jaxzeta: {host} resolves to {min(addresses)} here, so other hosts cannot connect. "
            f"For several hosts, set {_BIND_VARIABLE}=ADDRESS:{port} on rank 0, "
            "with an address that they can reach.",
            file=sys.stderr,
        )


def describe_devices() -> str:
    """Return the number and kind of the devices, and the backend."""
    count, first = jax.device_count(), jax.devices()[0]
    kind = "CPU" if first.platform == "cpu" else first.device_kind
    processes = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    backend = select_backend_name().upper()
    return f"{count} {kind} device{'s' * (count > 1)}{processes} with the {backend} backend"
