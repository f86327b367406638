"""The comparison of a ladder's steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, NullLocator

from mbnma.errors import MbnmaError
from mbnma.plots.marks import BLUE, dots, no_effect, row_page, side_column
from mbnma.plots.page import SMALL, Plot, styled
from mbnma.results.choices import one_number
from mbnma.results.table import sentences

LINEAR = 10  # differences in ELPD up to which a compressed axis is linear


@dataclass(frozen=True, eq=False, repr=False)
class LadderPlots:
    """The plots of `ladder.plot`. Calling it draws `elpd`."""

    table: pd.DataFrame

    def elpd(self, top: int | None = 30) -> Plot:
        """Draw each step's difference in ELPD from the best, with one and two standard errors.

        Parameters
        ----------
        top
            How many steps to show, from the best. None shows all.
        """
        return _differences(self.table, len(self.table) if top is None else int(one_number("top", top, 1)))

    __call__ = elpd

    def __repr__(self) -> str:
        return "Plots of a ladder: elpd()."


@styled
def _differences(whole: pd.DataFrame, top: int) -> Plot:
    if whole["elpd_diff"].isna().all():
        raise MbnmaError("No step has an ELPD, so there is nothing to draw. Read the notes in .table.")
    table, unit = whole.head(top), whole.attrs["unit"]
    panels = {f"Holding out one {unit}": ""}
    if "arm_elpd_diff" in table and table["arm_elpd_diff"].count() > 1 and unit != "arm":
        panels["Dose steps, holding out one arm"] = "arm_"
    figure = row_page(list(table["step"]), list(panels), 3.2 if len(panels) == 1 else 2.5, "y")
    rows, unranked, compressed = np.arange(len(table)), table["rank"].isna().to_numpy(), False
    for axes, prefix in zip(figure.panels, panels.values(), strict=True):
        diff, se = (table[prefix + name].to_numpy(float) for name in ("elpd_diff", "dse"))
        if np.nanmax(np.abs(diff), initial=0) > 50 * LINEAR:
            compressed = True
            axes.set_xscale("symlog", linthresh=LINEAR)
            axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: _signed(x, 0)))
            axes.xaxis.set_minor_locator(NullLocator())
        no_effect(axes, False, "x")
        known = np.isfinite(diff + se)
        for multiple, width in ((2, 0.8), (1, 2.2)):
            ends = (diff - multiple * se)[known], (diff + multiple * se)[known]
            axes.hlines(rows[known], *ends, color=BLUE, linewidth=width)
        dots(axes, diff, rows, unranked)
        cells = [
            f"{_signed(d, 1)} ({s:.1f})" if np.isfinite(d) else "" for d, s in zip(diff, se, strict=True)
        ]
        side_column(figure, axes, "Difference (SE)", cells)
    first = figure.panels[0]
    look: Any = {"transform": first.get_yaxis_transform(), "va": "center", "size": SMALL, "color": "0.4"}
    for row in np.flatnonzero(table["elpd_diff"].isna()).tolist():
        first.text(
            0.02, row, table["note"].iloc[row].split(":")[0].split(",")[0][:40], style="italic", **look
        )
    caption = sentences(
        "Higher is better. Thick and thin bars are one and two standard errors of the difference.",
        "Hollow points have no rank." if (unranked & table["elpd_diff"].notna()).any() else "",
        f"A wide axis is logarithmic beyond \N{PLUS-MINUS SIGN}{LINEAR}." if compressed else "",
        f"The first {top} of {len(whole)} steps are shown." if top < len(whole) else "",
    )
    return figure.relabel(
        "Predictive fit of the ladder's steps", "ELPD difference from the best", "", caption
    )


def _signed(x: float, decimals: int) -> str:
    return f"{x:z.{decimals}f}".replace("-", "\N{MINUS SIGN}")
