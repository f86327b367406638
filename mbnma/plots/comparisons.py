"""Treatments side by side: forest plots and ranks."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mbnma.plots import wording
from mbnma.plots.marks import BLUE, dots, log_axis, no_effect, row_page, side_column
from mbnma.plots.page import Plot, page, styled
from mbnma.results.choices import one_number, one_of
from mbnma.results.effects import Measure, effect_draws
from mbnma.results.posterior import Posterior
from mbnma.results.ranks import rank_probabilities, rank_table, ranked_draws
from mbnma.results.table import sentences

WILD = 6  # times the usual width, past which an interval is cut so that the others can be read
MOST_BARS = 16  # treatments, past which ranks read better as a heat map
RANKED = {
    "auc": "the area under the curve",
    "survival": "survival",
    "restricted_mean": "restricted mean survival",
    "median": "median survival",
}


@styled
def forest(
    posterior: Posterior,
    time: Any,
    treatments: Any,
    versus: Any,
    parameter: str | None,
    sort: bool,
    prob: float,
    **setting: Any,
) -> Plot:
    design = posterior.design
    time = wording.shown_time(design, time, parameter, setting.get("new_study"))
    answer = effect_draws(posterior, time, treatments, versus, parameter, **setting)
    table, times = wording.estimates(answer, prob), answer.columns["time"].to_list()
    parts = [table[k :: len(times)] for k in range(len(times))]
    if sort:
        parts = [part.iloc[np.argsort(parts[-1]["median"].to_numpy())] for part in parts]
    lone = len(times) == 1
    names = [""] if lone else [f"Time {each:g}" for each in times]
    figure = row_page(list(parts[0]["name"]), names, 3.4 if lone else 2.2)
    if answer.ratio:
        log_axis(figure, "x")
    ratio = bool(answer.ratio)
    low, high = _limits(table, ratio)
    for axes, part in zip(figure.panels, parts, strict=True):
        rows, ends = np.arange(len(part)), part[["lower", "upper"]].clip(low, high)
        no_effect(axes, ratio, "x")
        dashes: Any = ["--" if far else "-" for far in part["extrapolated"]]
        axes.hlines(rows, ends["lower"], ends["upper"], color=BLUE, linewidth=1.2, linestyles=dashes)
        dots(
            axes,
            part["median"].where(part["median"].between(low, high)),
            rows,
            part["extrapolated"],
            marker="s",
        )
        for end, arrow in (("lower", "<"), ("upper", ">")):
            beyond = (ends[end] != part[end]).to_numpy()
            dots(axes, ends[end][beyond], rows[beyond], marker=arrow)
        side_column(figure, axes, f"Median ({100 * prob:g}% CrI)", _cells(part, ratio))
    name = wording.effect_name(design, time, parameter)
    title = f"{name} {wording.against(answer)}{wording.at_time(times[0]) if lone else ''}"
    arrows = "Arrows mark intervals that go on." * bool(
        table["lower"].min() < low or table["upper"].max() > high
    )
    caption = sentences(wording.caption_for(answer.caption, table, prob, wording.HOLLOW), arrows)
    return figure.relabel(title, wording.on_scale(name, ratio), "", caption)


def _limits(table: pd.DataFrame, ratio: bool) -> tuple[float, float]:
    """Return the values at which intervals are cut. Only a wild one, as from a zero cell, reaches them."""
    ends = table[["lower", "upper"]].to_numpy()
    lower, upper = (np.log(ends) if ratio else ends).T
    if not (usual := np.median(upper - lower)):
        return -np.inf, np.inf
    tame = upper - lower <= WILD * usual
    limits = np.array([min(lower[tame].min(), 0) - 2 * usual, max(upper[tame].max(), 0) + 2 * usual])
    return tuple(np.exp(limits) if ratio else limits)


def _cells(table: pd.DataFrame, ratio: bool) -> list[str]:
    """Write each estimate with its interval, to as many decimals as the usual width of those calls for."""
    width = (table["upper"] - table["lower"]).median()
    decimals = int(np.clip(2 - np.log10(width) if width > 0 else 2, 2 * ratio, 12))

    def number(x: float) -> str:
        extreme = abs(x) >= 1e5 or (ratio and x < 0.01)
        return (f"{x:.2g}" if extreme else f"{x:z.{decimals}f}").replace("-", "\N{MINUS SIGN}")

    numbers = table[["median", "lower", "upper"]].map(number)
    return [f"{median} ({lower}, {upper})" for median, lower, upper in numbers.to_numpy()]


@styled
def ranks(
    posterior: Posterior, time: Any, better: str | None, cumulative: bool, kind: str | None, **options: Any
) -> Plot:
    design, by, parameter = posterior.design, options.get("by", "effect"), options.get("parameter")
    time = None if time is None else one_number("time", time)
    if by in ("effect", "survival"):
        time = wording.shown_time(design, time, parameter, options.get("new_study") or by == "survival")
    if by == "survival" and time is None:
        time = design.clock.seen[len(design.clock.seen) // 2]
    ranked = ranked_draws(posterior, time, better, **options)
    table = rank_table(ranked)
    shares = rank_probabilities(ranked, cumulative).loc[table["treatment"]].to_numpy()
    names = [name + " *" * far for name, far in zip(table["treatment"], table["extrapolated"], strict=True)]
    sucra = [f"{share:.0%}" for share in table["sucra"]]
    kind = kind or ("bars" if len(table) <= MOST_BARS else "heatmap")
    what = "Cumulative probability" if cumulative else "Probability"
    if one_of("kind of rank plot called", kind, ("bars", "heatmap")) == "bars":
        figure, y = _bars(shares, names, sucra, table["extrapolated"]), what
    else:
        figure, y = _heatmap(shares, names, sucra, what), ""
    when = wording.at_time(ranked.columns["time"][0])
    when = when.replace(" at ", " up to ") if by in ("auc", "restricted_mean") else when
    measure = RANKED.get(by) or (Measure.of(design, time, parameter).name).removeprefix("log ")
    caption = sentences(
        f"Rank 1 is the best, and {better} is better. Treatments are in order of SUCRA, the surface under the "
        "cumulative ranking curve.",
        "A star marks those that are extrapolated beyond the trials." if table["extrapolated"].any() else "",
        wording.setting_of(ranked.caption),
    )
    return figure.relabel(f"Ranks by {measure}{when}", "Rank", y, caption)


def _bars(shares: np.ndarray, names: list[str], sucra: list[str], far: pd.Series) -> Plot:
    size = len(names)
    figure = page(names, (1.7, 1.15), 3 if size in (5, 6, 9) else 4)
    for axes, own, area, pale in zip(figure.panels, shares, sucra, far, strict=True):
        axes.bar(np.arange(1, size + 1), own, 0.8, color=BLUE, alpha=0.45 if pale else 1)
        axes.text(
            0.5, 0.99, f"SUCRA {area}", transform=axes.transAxes, ha="center", va="top", size=8, color="0.3"
        )
    figure.panels[0].set(
        xlim=(0.4, size + 0.6), ylim=(0, 1.18), xticks=_rank_ticks(size, 6), yticks=[0, 0.5, 1]
    )
    return figure


def _heatmap(shares: np.ndarray, names: list[str], sucra: list[str], what: str) -> Plot:
    size = len(names)
    figure = row_page(names, width=float(np.clip(0.17 * size, 2.5, 6)))
    axes = figure.panels[0]
    cells = axes.pcolormesh(
        np.arange(size + 1) + 0.5, np.arange(size + 1) - 0.5, shares, cmap="Blues", vmin=0
    )
    axes.set(xticks=_rank_ticks(size, 8), xlim=(0.5, size + 0.5))
    side_column(figure, axes, "SUCRA", sucra)
    figure.colorbar(cells, cax=figure.add_axes((0, 0, 1, 1)), label=what)
    return figure


def _rank_ticks(size: int, most: int) -> list[int]:
    ticks = MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]).tick_values(0, size)
    if ticks[1] == 2:
        return list(range(1, size + 1, 2))
    return [1, *(int(tick) for tick in ticks if 1 < tick <= size)]
