"""Figures of a simulation study."""

import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from mbnma.errors import MbnmaError

TITLES = {
    "bias": "Bias",
    "rmse": "RMSE",
    "mad": "Median absolute deviation",
    "coverage": "Coverage",
    "width": "Interval width",
    "failed": "Share failed",
}
MARKERS = "osD^vP<X>*"
LITERAL: Any = {"text.parse_math": False}  # users' names are text, whatever dollar signs they hold


@mpl.rc_context(LITERAL)
def performance(table: pd.DataFrame, selection: pd.DataFrame, prob: float) -> Figure:
    """Draw a row of panels for each target, and a last one for the criteria that select an analysis."""
    scenarios, targets = (list(table.index.unique(level)) for level in ("scenario", "target"))
    analyses = list(dict.fromkeys([*table.index.unique("analysis"), *selection.index.unique("analysis")]))
    criteria = list(selection.index.unique("criterion"))
    rows = len(targets) + bool(criteria)
    height = 0.75 + len(scenarios) * (0.2 + 0.1 * len(analyses))
    figure = Figure(figsize=(14, 0.9 + rows * height), layout="constrained")
    grid = figure.subplots(rows, len(TITLES), sharey=True, squeeze=False)
    marks = {}

    def panel(axes: Any, part: pd.DataFrame, column: str, title: str) -> None:
        for k, analysis in enumerate(analyses):
            own = part.reindex([(scenario, analysis) for scenario in scenarios])
            y = np.arange(len(scenarios)) + 0.7 * ((k + 0.5) / len(analyses) - 0.5)
            error = 1.96 * own[f"{column}_mcse"].fillna(0)
            marks[analysis] = axes.errorbar(
                own[column], y, xerr=error, fmt=MARKERS[k % len(MARKERS)], color=f"C{k}", markersize=4
            )
        if column in ("failed", "share"):
            axes.set_xlim(-0.05, 1.05)
        axes.set_title(title, fontsize="medium")
        axes.locator_params(axis="x", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)

    for row, target in zip(grid, targets, strict=False):
        row[0].set_ylabel(textwrap.fill(target, 22), fontweight="bold")
        for axes, (column, title) in zip(row, TITLES.items(), strict=True):
            panel(axes, table.xs(target, level="target"), column, title)
            if (ideal := {"bias": 0, "coverage": prob}.get(column)) is not None:
                axes.axvline(ideal, color="0.6", linewidth=0.8, zorder=0)
    if criteria:
        for axes, name in zip(grid[-1], criteria, strict=False):
            panel(axes, selection.xs(name, level="criterion"), "share", f"Share picked by {name.upper()}")
        for axes in grid[-1, len(criteria) :]:
            axes.remove()
    grid[0, 0].set_yticks(range(len(scenarios)), [textwrap.fill(name, 24) for name in scenarios])
    grid[0, 0].set_ylim(len(scenarios) - 0.5, -0.5)
    names = [textwrap.fill(name, 40) for name in marks]
    figure.legend(marks.values(), names, loc="outside upper center", ncols=min(len(marks), 6), frameon=False)
    figure.supxlabel("Bars are 95% Monte Carlo intervals.", fontsize="small")
    for axes in figure.axes:
        axes.get_yticklabels()  # ticks are made on first use, which must be under LITERAL
    return figure


@mpl.rc_context(LITERAL)
def ranks(estimates: pd.DataFrame) -> Figure:
    """Draw the ranks' distribution function less the uniform's, in Kolmogorov and Smirnov's 95% band."""
    groups = estimates.dropna(subset="rank").groupby(["scenario", "analysis", "target"], sort=False)["rank"]
    if not len(groups):
        raise MbnmaError("No fit gave an estimate, so there are no ranks to draw. See the study's failures.")
    columns = min(len(groups), 4)
    rows = -(-len(groups) // columns)
    figure = Figure(figsize=(1 + 2.8 * columns, 0.6 + 2 * rows), layout="constrained")
    several = [estimates[name].nunique() > 1 for name in ("scenario", "analysis")] + [True]
    for k, (names, values) in enumerate(groups, start=1):
        axes, x, n = figure.add_subplot(rows, columns, k), np.sort(values), len(values)
        band = stats.kstwo.ppf(0.95, n)
        gaps = np.column_stack([np.arange(n) / n - x, np.arange(1, n + 1) / n - x])
        axes.axhspan(-band, band, color="0.92")
        axes.plot(np.r_[0, np.repeat(x, 2), 1], np.r_[0, gaps.ravel(), 0], linewidth=1)
        title = ", ".join(name for name, shown in zip(names, several, strict=True) if shown)
        axes.set_title(textwrap.fill(title, 34), fontsize="small")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Share of posterior draws below the truth")
    figure.supylabel("Excess over uniform")
    return figure
