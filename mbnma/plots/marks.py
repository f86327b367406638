"""The colours, bands, rows and axes that plots have in common."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from mbnma.plots.page import SMALL, Plot, inches, page

# Okabe and Ito's colours, with a darker yellow and one more. Markers repeat what they say, for print in grey.
BLUE, RED, GREY = "#0072B2", "#D55E00", "#404040"
COLOURS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#857A00", "#882255")
MARKERS = "osD^vPX<>"
ROW_HEIGHT = 0.21  # inches
Look = dict[str, Any]


def looks(names: Iterable[str], reference: str | None = None, ordered: bool = False) -> dict[str, Look]:
    """Give each name a colour and a marker. The reference is grey, and `ordered` names run from light to dark."""
    others = [name for name in dict.fromkeys(names) if name != reference]
    colours: Sequence[Any] = COLOURS
    if ordered and len(others) > 1:
        colours = [tuple(x) for x in mpl.colormaps["viridis"](np.linspace(0.8, 0.1, len(others)))]
    chosen = {
        name: {"color": colours[k % len(colours)], "marker": MARKERS[k % len(MARKERS)]}
        for k, name in enumerate(others)
    }
    return chosen if reference is None else {reference: {"color": GREY, "marker": "o"}} | chosen


def key(axes: Axes, entries: dict[str, Look], **spacing: Any) -> None:
    """Put a legend on the right of a panel."""
    handles = [Line2D([], [], **look) for look in entries.values()]
    spacing = {"borderaxespad": 0, "handlelength": 1.7, "handletextpad": 0.5, "labelspacing": 0.3} | spacing
    legend = axes.legend(handles, ["-"] * len(handles), loc="upper left", bbox_to_anchor=(1.01, 1), **spacing)
    for text, name in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)  # afterwards, as a legend may drop names that start with an underscore


def band(axes: Axes, x: Any, table: pd.DataFrame, colour: Any, name: str, shade: float = 0.18) -> None:
    """Draw medians in their interval. Where `extrapolated`, the line is dashed and the band is pale."""
    x = np.asarray(x, float)
    lower, median, upper = (table[column].to_numpy(float) for column in ("lower", "median", "upper"))
    far = table["extrapolated"].to_numpy(bool)
    beyond = far | np.r_[far[1:], False] | np.r_[False, far[:-1]]  # with the neighbours, to leave no gap
    for shown, dashes, alpha in ((~far, "-", shade), (beyond, (0, (3, 2)), shade / 2.5)):
        if shown.any():
            axes.plot(x, np.where(shown, median, np.nan), color=colour, linestyle=dashes, label=name)
            if shade:
                axes.fill_between(x, lower, upper, where=shown, color=colour, alpha=alpha, linewidth=0)


def row_page(
    labels: Sequence[str], names: Sequence[str] = ("",), width: float = 3.4, share: str = "xy"
) -> Plot:
    """Return panels side by side, with a row for each label."""
    figure = page(names, (width, ROW_HEIGHT * max(len(labels), 3) + 0.1), len(names), share)
    name_rows(figure.panels[0], labels)
    for axes in figure.panels[1:]:
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    return figure


def name_rows(axes: Axes, labels: Sequence[str], rows: int | None = None) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim((rows or len(labels)) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def dots(axes: Axes, x: Any, y: Any, hollow: Any = False, colour: Any = BLUE, **look: Any) -> None:
    """Draw points, of which some may be hollow."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    hollow = np.broadcast_to(np.asarray(hollow, bool), x.shape)
    look = {"marker": "o", "markersize": 4.5, "linestyle": "", "zorder": 3, **look}
    for shown, face in ((~hollow, colour), (hollow, "white")):
        if shown.any():
            axes.plot(x[shown], y[shown], color=colour, markerfacecolor=face, **look)


def side_column(figure: Plot, axes: Axes, heading: str, cells: Sequence[str]) -> None:
    """Write a text on the right of each row."""
    figure.beside = max(figure.beside, 0.2 + max(inches(text) for text in [heading, *cells]))
    look: Any = {"xytext": (8, 0), "textcoords": "offset points", "size": SMALL, "annotation_clip": False}
    for row, cell in enumerate(cells):
        axes.annotate(cell, (1, row), xycoords=axes.get_yaxis_transform(), va="center", **look)
    axes.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", style="italic", **look)


def no_effect(axes: Axes, ratio: bool, axis: str = "y") -> None:
    """Mark the value that means no difference."""
    (axes.axhline if axis == "y" else axes.axvline)(float(ratio), color="0.6", linewidth=0.7, zorder=1)


class RoundRatios(LogLocator):
    """Ticks for a log axis, at a few round numbers however narrow or wide it is."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(np.log10(vmax / vmin))
        if decades < 0.75:
            return [x for x in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(vmin, vmax) if x > 0]
        subs = (1, 2, 5) if decades < 2.2 else (1, 3) if decades < 3 else (1,)
        return LogLocator(subs=subs, numticks=6).tick_values(vmin, vmax)


def log_axis(figure: Plot, which: str) -> None:
    """Make an axis of all panels logarithmic, with plain numbers."""
    for axes in figure.panels:
        axis = getattr(axes, f"{which}axis")
        if axis.get_scale() != "log":
            axes.set(**{f"{which}scale": "log"})
        axis.set_major_locator(RoundRatios())
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(NullLocator())


def limit_ratios(axes: Axes, table: pd.DataFrame, *shown: float) -> None:
    """Keep a log axis near the medians, which the tail of one band could else squeeze flat."""
    low = max(table["lower"].min(), table["median"].min() / 10, 1e-12)
    high = min(table["upper"].max(), table["median"].max() * 10, 1e12)
    axes.set_ylim(min([low, *shown]) / 1.1, max([high, low, *shown]) * 1.1)
