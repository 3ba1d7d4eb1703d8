"""Resumable sweeps of E[ζ] over a grid, on many devices and hosts."""

CHECKPOINT_NAME = "sweep.json"
CSV_NAME = "results.csv"
PLOT_NAME = "scaling.png"
