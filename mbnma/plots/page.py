"""The figure that every plot is drawn on: a grid of panels under a title and over a caption.

Its margins are worked out in inches from the text, as matplotlib's layout engines take seconds over 30 panels.
"""

import textwrap
from collections.abc import Sequence
from io import BytesIO
from typing import Any, Self

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from mbnma.errors import MbnmaError

SMALL, NORMAL, LARGE = 8, 9, 11  # points
LINE = 1.3 / 72  # inches of height for each point of font size
EDGE, NARROWEST = 0.15, 5.5  # inches
MOST_PANELS = 150
PANEL_SIZES = {1: (4.6, 3.1), 2: (3.0, 2.7), 9: (2.3, 1.9), MOST_PANELS: (1.7, 1.3)}  # for up to so many
STYLE: Any = {
    "text.parse_math": False,  # users' names are text, whatever dollar signs they hold
    "text.usetex": False,
    "font.size": NORMAL,
    "axes.titlesize": NORMAL,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.labelsize": NORMAL,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 6),
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "legend.fontsize": SMALL,
    "legend.title_fontsize": SMALL,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
    "hatch.linewidth": 0.5,
}
styled = mpl.rc_context(STYLE)


def inches(text: str, size: float = SMALL) -> float:
    """Return the width of a text."""
    font = FontProperties(size=size)
    return max(text_to_path.get_text_width_height_descent(x, font, False)[0] for x in text.split("\n")) / 72


def wrapped(text: str, width: float, size: float) -> str:
    """Break a text into lines of about a width in inches."""
    text = " ".join(text.split())
    return text and textwrap.fill(text, max(8, int(0.95 * len(text) * width / inches(text, size))))


def _height(text: str, size: float) -> float:
    return (text.count("\n") + 1) * size * LINE if text else 0.0


class Plot(Figure):
    """A matplotlib figure that pyplot does not know of, and that a notebook shows once.

    Attributes
    ----------
    panels : list of matplotlib.axes.Axes
        The panels, row by row.
    words : dict
        Its `title`, `x` and `y` labels, `caption` and `warning`.
    """

    panels: list[Axes]
    words: dict[str, str]
    _shape: tuple[int, float, float]  # the number of columns, and a panel's width and height
    _names: list[str]
    _notes: dict[str, Text]
    beside: float = 0.0  # inches kept free on the right of each panel

    @styled
    def relabel(
        self,
        title: str | None = None,
        x: str | None = None,
        y: str | None = None,
        caption: str | None = None,
        warning: str | None = None,
    ) -> Self:
        """Replace some of the figure's words, make room for them, and return the figure.

        Examples
        --------
        >>> fit.plot.curves().relabel(x="Week", y="Change in weight (%)", caption="")
        """
        given = {"title": title, "x": x, "y": y, "caption": caption, "warning": warning}
        self.words |= {name: str(text) for name, text in given.items() if text is not None}
        self._arrange()
        for text in self.findobj(Text):  # this also makes the ticks, which would else miss the style
            text.set_parse_math(False)
        return self

    def _arrange(self) -> None:
        (columns, width, height), panels, words = self._shape, self.panels, self.words
        rows = -(-len(panels) // columns)
        ticks = [_tick_room(axes) for axes in panels]
        inner = max((room for k, room in enumerate(ticks) if k % columns), default=0)
        beside = max(self.beside, *(_key_room(axes) for axes in panels)) + 0.12
        y = wrapped(words["y"], rows * height + 0.3, NORMAL)
        left = EDGE + _height(y, NORMAL) + max(ticks[::columns]) + 0.05
        step = width + beside + inner + 0.08
        used = left + columns * step - inner + 0.05
        bar = 0.95 * (len(self.axes) > len(panels))
        total = max(used + bar, NARROWEST)
        left += (total - used - bar) / 2

        sizes = {"title": LARGE, "warning": NORMAL, "caption": SMALL}
        # Bold type is wider than what `wrapped` measures.
        spans = {name: (total - 2 * EDGE) * (1 if name == "caption" else 0.88) for name in sizes}
        texts = {name: wrapped(words[name], spans[name], size) for name, size in sizes.items()}
        high = {name: _height(texts[name], size) for name, size in sizes.items()}
        names = [wrapped(name, width + 0.15, NORMAL) for name in self._names]
        head = max(_height(name, NORMAL) for name in names) + 0.06
        numbered = any(_numbered(axes.xaxis) for axes in panels[: max(0, len(panels) - columns)])
        drop = height + head + (0.3 if numbered else 0.14)
        x = wrapped(words["x"], width + 0.3, NORMAL)
        top = EDGE + high["title"] + high["warning"] + 0.08 + head
        foot = (0.3 if panels[0].axison else 0) + _height(x, NORMAL)
        tall = top + (rows - 1) * drop + height + foot + high["caption"] + 0.08 + EDGE

        self.set_size_inches(total, tall)
        for k, (axes, name) in enumerate(zip(panels, names, strict=True)):
            across, down = left + k % columns * step, top + k // columns * drop + height
            axes.set_position((across / total, 1 - down / tall, width / total, height / tall))
            axes.title.set_text(name)
            axes.set_xlabel(x if k >= len(panels) - columns else "")
        body = (rows - 1) * drop + height
        for axes in self.axes[len(panels) :]:
            axes.set_position(((total - bar) / total, 1 - (top + height) / tall, 0.13 / total, height / tall))
        if rows == 1:
            panels[0].set_ylabel(y)
        else:
            self.supylabel(y, x=EDGE / total, y=1 - (top + body / 2) / tall, size=NORMAL, ma="center")
        downs = {"title": EDGE, "warning": EDGE + high["title"] + 0.02, "caption": top + body + foot + 0.1}
        for name, down in downs.items():
            self._notes[name].set(text=texts[name], position=(EDGE / total, 1 - down / tall))

    def _repr_png_(self) -> bytes:
        # IPython shows figures only once pyplot has chosen a backend, and then prefers its own way to this one.
        file = BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()


def _numbered(axis: Any) -> bool:
    return axis.axes.axison and axis.majorTicks[0].label1.get_visible()


def _tick_room(axes: Axes) -> float:
    if not _numbered(axes.yaxis):
        return 0.0
    return 0.12 + max((inches(text.get_text()) for text in axes.get_yticklabels()), default=0)


def _key_room(axes: Axes) -> float:
    key = axes.get_legend()
    return 0.42 + max(inches(text.get_text()) for text in key.get_texts()) if key else 0.0


def page(
    names: Sequence[str] = ("",),
    size: tuple[float, float] | None = None,
    columns: int | None = None,
    share: str = "xy",
) -> Plot:
    """Return a figure with a panel for each name. Draw on it under `styled`, and end with `relabel`."""
    count = len(names)
    if count > MOST_PANELS:
        raise MbnmaError(
            f"This plot would have {count} panels, and {MOST_PANELS} is the most. Name fewer studies or treatments."
        )
    columns = min(count, columns or (2 if count == 4 else 3 if count <= 9 else 4 if count <= 20 else 5))
    size = size or next(usual for most, usual in PANEL_SIZES.items() if count <= most)
    figure = Plot(dpi=150)
    figure.set_layout_engine("none")
    figure.panels, figure._names, figure._shape = [], list(names), (columns, *size)
    figure.words = dict.fromkeys(("title", "x", "y", "caption", "warning"), "")
    figure._notes = {
        "title": figure.suptitle("", ha="left", va="top", size=LARGE, weight="bold"),
        "warning": figure.text(0, 0, "", va="top", color="#B03A00", weight="bold"),
        "caption": figure.text(0, 0, "", va="top", color="0.3", size=SMALL),
    }
    for k in range(count):
        shared: Any = {f"share{axis}": figure.panels[0] for axis in share if k}
        axes = figure.add_axes((0, 0, 1, 1), **shared)
        for axis, length in zip((axes.xaxis, axes.yaxis), size, strict=True):
            axis.set_major_locator(
                MaxNLocator(int(np.clip(2 + 1.6 * length, 4, 8)), steps=[1, 2, 5, 10], min_n_ticks=3)
            )
        axes.tick_params(
            length=2.5,
            width=0.7,
            labelbottom="x" not in share or k >= count - columns,
            labelleft="y" not in share or k % columns == 0,
        )
        figure.panels.append(axes)
    return figure
