"""The figure of a scored log: ζ against visits, with a 1/n² line."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from jaxzeta.cli.score_output import SIGNATURE
from jaxzeta.files import write_atomically

_BINS_PER_DECADE = 32
_VISIT_DECADES, _ZETA_DECADES = (0, 12), (-30, 3)


class ZetaHistogram:
    """The number of pairs in each logarithmic bin of (visits, ζ). Its size is constant."""

    def __init__(self) -> None:
        shape = [(high - low) * _BINS_PER_DECADE for low, high in (_VISIT_DECADES, _ZETA_DECADES)]
        self._pair_counts = np.zeros(shape, np.int64)

    def add_pairs(self, visits: np.ndarray, zeta: np.ndarray) -> None:
        """Count the pairs whose ζ is positive and finite."""
        is_drawn = (zeta > 0) & (zeta < np.inf)
        bins = [
            np.rint((np.log10(x[is_drawn], dtype=np.float32) - low) * _BINS_PER_DECADE).astype(int)
            for x, (low, _) in ((visits, _VISIT_DECADES), (zeta, _ZETA_DECADES))
        ]
        flat_bins = np.ravel_multi_index(tuple(bins), self._pair_counts.shape, mode="clip")
        np.add.at(self._pair_counts.ravel(), flat_bins, 1)

    def write_plot(self, path: Path, title: str) -> None:
        """Save a PNG with a point for each occupied bin."""
        figure = Figure(figsize=(6.4, 4.4))
        axes = figure.add_axes((0.15, 0.12, 0.76, 0.8))
        axes.set(xlabel="visits n", ylabel="ζ", title=title)
        axes.spines[["top", "right"]].set_visible(False)
        visit_bins, zeta_bins = self._pair_counts.nonzero()
        if len(visit_bins):
            log_visits = visit_bins / _BINS_PER_DECADE + _VISIT_DECADES[0]
            log_zeta = zeta_bins / _BINS_PER_DECADE + _ZETA_DECADES[0]
            pair_counts = self._pair_counts[visit_bins, zeta_bins]
            norm = LogNorm(1, max(pair_counts.max(), 10))
            points = axes.scatter(10**log_visits, 10**log_zeta, 9, pair_counts, norm=norm, lw=0)
            colorbar = figure.colorbar(points, label="pairs", fraction=0.08, format="%g")
            # The line passes through the median of n² ζ in the upper half of the visit bins.
            is_upper = log_visits >= np.median(log_visits)
            height = np.median((log_zeta + 2 * log_visits)[is_upper])
            ends = np.array([log_visits.min() - 0.1, log_visits.max() + 0.1])
            axes.plot(10**ends, 10 ** (height - 2 * ends), ":", color="0.3", label="∝ 1/n²")
            axes.legend(frameon=False, loc="upper right")
            axes.set(
                xscale="log",
                yscale="log",
                xlim=10 ** np.array([ends[0], max(ends[1], ends[0] + 1.2)]),
            )
            # The default labels load Matplotlib's TeX parser, which takes longer than the rest.
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter("{x:g}")
            for each in (axes, colorbar.ax):
                each.minorticks_off()
        with write_atomically(path) as file:
            figure.savefig(file, format="png", dpi=150, metadata={"Software": SIGNATURE})
