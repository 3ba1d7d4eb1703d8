"""Results as Markdown tables, and as a chart."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

HEADERS = {
    "case": [
        "case",
        "time",
        "under `jit`",
        "from NumPy",
        "speed-up over each peer",
        "bare read",
        "compile",
        "memory",
    ],
    "command": ["command", "time", "peak memory", "speed-up"],
}


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    installed = {
        package.name.lower(): package.version for package in importlib.metadata.distributions()
    }
    wanted = [
        name
        for name in sorted(installed)
        if re.fullmatch("jaxzeta|jax|jaxlib|numpy|numba|torch|cupy.*", name)
    ]
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": os.cpu_count(),
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in wanted},
    }


def _digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def _time(nanoseconds):
    if nanoseconds is None:
        return ""
    size, unit = next(
        pair
        for pair in ((1e6, "ms"), (1e3, "µs"), (1, "ns"))
        if nanoseconds >= 2 * pair[0] or pair[0] == 1
    )
    return f"{_digits(nanoseconds / size)} {unit}"


def _line(cells):
    return f"| {' | '.join(cells)} |"


def header(result):
    names = HEADERS["case" if "case" in result else "command"]
    return f"\n{_line(names)}\n{_line(['---'] * len(names))}"


def row(result):
    if "command" in result:
        versus = f"{_digits(result['ratio'])}× {result['versus']}" if "ratio" in result else ""
        return _line(
            [result["command"], f"{result['seconds']:.1f} s", f"{result['peak_mb']:.0f} MB", versus]
        )
    ratios, times = dict(result["ratios"]), result["ns"]
    limit = ratios.pop("limit", None)
    peers = []
    for name, ratio in ratios.items():
        text = f"{name} {_digits(ratio)}×{'†' * (name in result['inaccurate'])}"
        peers.append(f"**{text}**" if name == result["best_peer"] and ratio < 1 else text)
    return _line(
        [
            result["case"],
            f"{_time(next(iter(times.values())))} / {result['unit']}",
            _time(times.get("jit")),
            _time(times.get("host")),
            ", ".join(peers),
            "" if limit is None else f"{limit:.0%}",
            f"{result['compile_s']:.1f} s",
            "" if result["memory_mb"] is None else f"{result['memory_mb']:.0f} MB",
        ]
    )


def chart(results, hardware, path):
    """Each case's speed-up over its best peer, by function."""
    compared = [result for result in results if result.get("best_peer")]
    names = list(dict.fromkeys(result["case"].split()[0] for result in compared))
    figure = Figure(figsize=(7.5, 1.4 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    for suite, marker, colour, offset, label in (
        ("headline", "D", "#D55E00", -0.15, "headline sizes"),
        ("grid", "o", "#0072B2", 0.15, "random shapes"),
    ):
        points = [
            (result["ratios"][result["best_peer"]], names.index(result["case"].split()[0]) + offset)
            for result in compared
            if result["suite"] == suite
        ]
        axes.plot(
            *np.reshape(points, (-1, 2)).T, marker, color=colour, ms=4.5, alpha=0.8, label=label
        )
    axes.axvline(1, color="0.2", lw=1)
    axes.axvline(2, color="0.6", lw=1, ls="--")
    axes.set(
        xscale="log",
        xlabel="speed-up over the best peer (below 1, the peer wins)",
        yticks=range(len(names)),
        yticklabels=names,
        ylim=(len(names) - 0.4, -0.6),
    )
    axes.set_title(
        f"{hardware['cpu']}, {hardware['cores']} cores; "
        f"JAX {hardware['versions']['jax']} on {hardware['device']}",
        size=10,
    )
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(axis="y", color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=150)
