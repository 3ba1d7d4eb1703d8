"""The scaling figure. A panel has E[ζ] against n above n² E[ζ], with a column for each k.

Margins are fixed and labels are plain Unicode: Matplotlib's layout engine and its maths parser
would take longer than the drawing.
"""

import io
import math
from typing import Any, NamedTuple, TypeVar

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullLocator

from jaxzeta.cli.report import Curve

Item = TypeVar("Item")

# Okabe and Ito's palette. With the markers, it limits a panel to ten distinguishable curves.
_COLORS = ("#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73", "#CC79A7", "#000000")
_MARKERS = "os^Dv"
_MAX_PANEL_LABELS, _MAX_PANEL_WINDOWS, _MAX_PANELS = 10, 4, 12
_COLUMN_INCHES, _PANEL_HEIGHT_INCHES, _CHARACTER_INCHES = 3.3, 5.8, 0.075
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "text.parse_math": False,  # A file name may contain dollar signs.
}


class _Panel(NamedTuple):
    """The curves that share a legend, by label and k."""

    labels: list[str]
    windows: list[int]
    curves: dict[tuple[str, int], Curve]


def render_plot(curves: list[Curve]) -> bytes:
    """Return the figure as a PNG."""
    content = io.BytesIO()
    with mpl.rc_context(_STYLE):
        canvas = FigureCanvasAgg(make_figure(curves))
        canvas.print_png(content, pil_kwargs={"compress_level": 3})
    return content.getvalue()


def make_figure(curves: list[Curve]) -> Figure:
    """Return the figure, in which each panel has its own legend."""
    all_panels = _split_into_panels(curves)
    panels = all_panels[:_MAX_PANELS]
    label_length = max(20, *(len(label) for panel in panels for label in panel.labels))
    legend_inches = 0.7 + _CHARACTER_INCHES * label_length
    panel_inches = _COLUMN_INCHES * len(panels[0].windows) + legend_inches + 0.2
    column_count = math.isqrt(len(panels))
    row_count = -(-len(panels) // column_count)
    size = (panel_inches * column_count, _PANEL_HEIGHT_INCHES * row_count)
    figure = Figure(figsize=size, dpi=150)
    subfigures = figure.subfigures(row_count, column_count, squeeze=False)
    for subfigure, panel in zip(subfigures.flat, panels, strict=False):
        _draw_panel(subfigure, panel, 0.8 / panel_inches, 1 - legend_inches / panel_inches)
    if len(all_panels) > len(panels):
        shown_count = sum(len(panel.curves) for panel in panels)
        note = f"{shown_count} of {len(curves)} curves are shown; results.csv has all."
        figure.suptitle(note, y=1, fontweight="bold")
    return figure


def _split_into_panels(curves: list[Curve]) -> list[_Panel]:
    has_several_priors = len({curve[0]["prior"] for curve in curves}) > 1
    curves_by_label: dict[str, dict[int, Curve]] = {}
    for curve in curves:
        label = curve[0]["source"] + f", prior {curve[0]['prior']:.12g}" * has_several_priors
        curves_by_label.setdefault(label, {})[curve[0]["k"]] = curve
    all_windows = list(dict.fromkeys(curve[0]["k"] for curve in curves))
    return [
        _Panel(labels, windows, {(x, k): curves_by_label[x][k] for x in labels for k in windows})
        for labels in _split_list(list(curves_by_label), _MAX_PANEL_LABELS)
        for windows in _split_list(all_windows, _MAX_PANEL_WINDOWS)
    ]


def _split_list(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _draw_panel(subfigure: SubFigure, panel: _Panel, left: float, right: float) -> None:
    margins = {"left": left, "right": right, "bottom": 0.09, "top": 0.93}
    upper_row, lower_row = subfigure.subplots(
        2,
        len(panel.windows),
        squeeze=False,
        gridspec_kw=margins | {"hspace": 0.15, "wspace": 0.25},
    )
    styles: dict[str, Any] = {
        label: {"color": _COLORS[i % len(_COLORS)], "marker": _MARKERS[i % len(_MARKERS)], "ls": ""}
        for i, label in enumerate(panel.labels)
    }
    for upper, lower, k in zip(upper_row, lower_row, panel.windows, strict=True):
        for label in panel.labels:
            _draw_curve(upper, lower, panel.curves[label, k], styles[label])
        _draw_reference_slope(upper, [panel.curves[label, k] for label in panel.labels])
        upper.set_title(f"window k = {k}", y=1)
        _format_axes(upper, lower)
    rows = [curve[0] for curve in panel.curves.values()]
    zeta = "E[signed ζ]" if rows[0]["signed"] else "E[ζ]"
    upper_row[0].set_ylabel(zeta)
    lower_row[0].set_ylabel(f"n² {zeta}")

    handles = [Line2D([], [], ms=4, label=label, **style) for label, style in styles.items()]
    line_styles = {"slope −2": ":"}
    if any(row["exact"] is not None for row in rows):
        line_styles = {"exact": "-", "limit": "--"} | line_styles
    handles += [Line2D([], [], color="0.3", ls=ls, lw=1, label=x) for x, ls in line_styles.items()]
    has_one_prior = len({row["prior"] for row in rows}) == 1
    subfigure.legend(
        handles=handles,
        loc="upper left",
        bbox_to_anchor=(right + 0.01, 0.95),
        title=f"prior {rows[0]['prior']:g}; " * has_one_prior + "95% error bars",
        alignment="left",
    )


def _draw_curve(upper: Axes, lower: Axes, curve: Curve, style: dict[str, Any]) -> None:
    n, mean, stderr, exact = (
        np.array([row[name] for row in curve], float)
        for name in ("n", "scaled_mean", "scaled_stderr", "scaled_exact")
    )
    upper.plot(n, np.where(mean > 0, mean / n**2, np.nan), ms=3, **style)
    lower.errorbar(n, mean, 1.96 * stderr, ms=3.5, lw=0.8, capsize=2, **style)
    if curve[0]["exact"] is not None:
        lower.plot(n, exact, color=style["color"], lw=1)
        lower.axhline(curve[0]["limit"], color=style["color"], ls="--", lw=0.7)


def _draw_reference_slope(axes: Axes, curves: list[Curve]) -> None:
    ends = np.array([curves[0][0]["n"], curves[0][-1]["n"]], float)
    height = 8 * max(abs(row["scaled_mean"]) for curve in curves for row in curve) or 1
    axes.plot(ends, height / ends**2, color="0.3", ls=":", lw=1)


def _format_axes(upper: Axes, lower: Axes) -> None:
    upper.set(xscale="log", yscale="log")
    lower.set(xscale="log", xlabel="samples n")
    for axis in (upper.xaxis, upper.yaxis, lower.xaxis):
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,), numticks=6))
        axis.set_major_formatter(_format_tick)
        axis.set_minor_locator(NullLocator())
    low, high = lower.dataLim.intervaly
    if 0 < 8 * low < high:
        lower.set_yscale("log")
        lower.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1e3 * low else (1,)))
        lower.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        lower.yaxis.set_minor_locator(NullLocator())


def _format_tick(value: float, _position: float) -> str:
    mantissa, _, exponent = f"{value:.3e}".partition("e")
    factor = "" if float(mantissa) == 1 else f"{float(mantissa):g}×"
    return f"{factor}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
