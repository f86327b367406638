"""A fit against its data: predictive checks, fitted survival and deviance."""

from typing import Any

import numpy as np
import pandas as pd

from mbnma.checks.predictive import posterior_predictive
from mbnma.data.survival import survival_steps
from mbnma.errors import MbnmaError
from mbnma.plots.courses import time_grid
from mbnma.plots.marks import BLUE, GREY, RED, band, dots
from mbnma.plots.observed import (
    arm_names,
    arm_page,
    denominators,
    draw_steps,
    life_table_words,
    of_studies,
    outcome_name,
    study_page,
)
from mbnma.plots.page import SMALL, Plot, page, styled
from mbnma.plots.wording import DASHED
from mbnma.results.choices import one_of, treatment_table
from mbnma.results.hazards import Hazards
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.survival import need_hazard
from mbnma.results.table import sentences

MOST_ARMS = 36  # past which a study's arms share a panel
# The rows that a deviance plot names get their letters on different sides, in case they are neighbours.
LETTERS = {"a": (9, 9), "b": (-10, 10), "c": (16, 0), "d": (0, 17)}


@styled
def vpc(
    posterior: Posterior, studies: Any, random_effects: str, by: str | None, prob: float, seed: int | None
) -> Plot:
    network = posterior.design.network
    check = posterior_predictive(posterior, random_effects, 2000, prob, seed).table.reset_index(drop=True)
    scaled = check[["observed", "lower", "median", "upper"]].div(denominators(network), axis=0)
    table = of_studies(network, network.rows.assign(**scaled, outside=check["outside"].to_numpy()), studies)
    by = by or ("arm" if table["arm_index"].nunique() <= MOST_ARMS else "study")
    by = one_of("way to make panels called", by, ("arm", "study"))
    survival, name = (
        network.likelihood == "survival",
        outcome_name(network),
    )
    if survival or network.longitudinal:
        table = table.assign(time=table["time"] + table.get("dt", 0))
        figure, labels = _over_time(posterior, table, by), ("End of interval" if survival else "Time", name)
    else:
        (figure, columns), labels = arm_page(network, table), (name, "")
        for axes, part in zip(figure.panels, columns, strict=True):
            rows = np.arange(len(part))
            axes.hlines(rows, part["lower"], part["upper"], color=BLUE, alpha=0.3, linewidth=6)
            dots(axes, part["median"], rows, marker="|", markersize=6)
            _observations(axes, part["observed"], rows, part["outside"])
    effects = (
        "Arms keep their own random effects." if random_effects == "own" else "Random effects are drawn anew."
    )
    caption = sentences(
        f"Lines and bands are the median and {100 * prob:g}% interval of data simulated from the fit. Points are "
        f"observed; crosses mark those outside the interval ({table['outside'].sum()} of {len(table)}).",
        effects if posterior.design.random else "",
        "Arms are shifted apart in time." if by == "study" and labels[1] else "",
    )
    return figure.relabel("Visual predictive check", *labels, caption)


def _over_time(posterior: Posterior, table: pd.DataFrame, by: str) -> Plot:
    network = posterior.design.network
    # On common axes, the intervals of large trials would vanish.
    if by == "study":
        figure, arms = study_page(network, table, "")
    else:
        firsts = table.drop_duplicates("arm_index")
        names = [f"{study}: {arm}" for study, arm in zip(firsts["study"], arm_names(firsts), strict=True)]
        figure = page(names, share="")
        parts = (rows for _, rows in table.groupby("arm_index", sort=False))
        arms = [(axes, rows, {"color": BLUE}) for axes, rows in zip(figure.panels, parts, strict=True)]
    studies = table.groupby("study")
    first, count, end = studies["arm_index"].min(), studies["arm_index"].nunique(), studies["time"].max()
    for axes, rows, look in arms:
        study, arm, x = rows["study"].iloc[0], rows["arm_index"].iloc[0], rows["time"]
        if by == "arm" and len(rows) > 1:
            band(axes, x, rows.assign(extrapolated=False), BLUE, rows["arm"].iloc[0], 0.25)
        else:
            x = x + (by == "study") * 0.025 * end[study] * (arm - first[study] - (count[study] - 1) / 2)
            axes.vlines(x, rows["lower"], rows["upper"], color=look["color"], alpha=0.35, linewidth=3)
            axes.plot(x, rows["median"], "_-", color=look["color"], linewidth=0.6, markersize=3)
        _observations(axes, x, rows["observed"], rows["outside"], look if by == "study" else None)
    for axes in figure.panels:
        axes.update_datalim([(0, 0)], updatey=False)
    return figure


def _observations(axes: Any, x: Any, y: Any, outside: pd.Series, look: Any = None) -> None:
    x, y, out = np.asarray(x), np.asarray(y), outside.to_numpy(bool)
    inside = look or {"color": "black", "marker": "o"}
    dots(axes, x[~out], y[~out], colour=inside["color"], marker=inside["marker"], markersize=2.5)
    dots(axes, x[out], y[out], colour=look["color"] if look else RED, marker="x", markeredgewidth=1.3)


@styled
def survival(posterior: Posterior, time: Any, studies: Any, prob: float, **setting: Any) -> Plot:
    design = posterior.design
    need_hazard(design)
    if "baseline" in setting:
        raise MbnmaError(
            "Each panel has its own study's baseline. Choose studies=, or draw plot.curves(baseline=)."
        )
    table = of_studies(design.network, survival_steps(design.network), studies)
    figure, arms = study_page(design.network, table, "y")
    ends, extrapolated = table.groupby("study")["time"].max(), False
    for axes, rows, look in arms:
        study, treatment = rows[["study", "treatment"]].iloc[0]
        times = time_grid(design, ends[study] if time is None else time, 30)
        times = np.union1d(times, min(ends[study], times[-1]))
        hazards = Hazards.of(posterior, treatment_table(design, [treatment]), baseline=[study], **setting)
        fitted = interval_table(hazards.survival(times)[:, 0], prob)
        fitted["extrapolated"] = hazards.extrapolated(times)[0]
        extrapolated |= fitted["extrapolated"].any()
        band(axes, times, fitted, look["color"], treatment)
        draw_steps(axes, rows, look, 0.6)
        axes.set(xlim=(0, times[-1] * 1.02), ylim=(0, 1.02))
    caption = sentences(
        f"Smooth lines are posterior medians with {100 * prob:g}% credible intervals, on each study's own baseline.",
        "Effects are the network's, not the study's own random effects." if design.random else "",
        DASHED if extrapolated else "",
        life_table_words(design.network),
        hazards.caption.removeprefix(hazards.scenario.caption).strip(),
    )
    return figure.relabel("Fitted survival over Kaplan-Meier estimates", "Time", "Survival", caption)


@styled
def deviances(own: pd.DataFrame, other: pd.DataFrame, formulas: tuple[str, str]) -> Plot:
    """Draw one deviance table against another of the same rows."""
    same = set(own.index) == set(other.index) and np.allclose(
        own["observed"], other["observed"][own.index], atol=0
    )
    if not same:
        raise MbnmaError(
            "These fits are of different data, so their rows cannot be paired. Fit both to one network."
        )
    x, y = own["residual_deviance"], other["residual_deviance"][own.index]
    figure = page(size=(4, 4))
    axes, top = figure.panels[0], 1.08 * max(x.max(), y.max())
    axes.plot([0, top], [0, top], color="0.6", linewidth=0.7)
    dots(axes, x, y, alpha=0.6, markeredgewidth=0)
    axes.set(xlim=(0, top), ylim=(0, top))
    named = _name_rows(axes, own, x, y, (x - y).abs().loc[lambda gap: gap > 1])
    caption = sentences(
        "Each point is a row of the data. Those below the diagonal are fitted better by the model on the vertical "
        f"axis. Total residual deviance: {x.sum():.1f} (horizontal) and {y.sum():.1f} (vertical), on {len(x)} rows.",
        named and f"Largest differences: {named}.",
    )
    return figure.relabel("Residual deviance under two models", *formulas, caption)


@styled
def leverage(rows: pd.DataFrame) -> Plot:
    """Draw the leverage plot of a deviance table (Spiegelhalter et al. 2002)."""
    figure = page(size=(4.8, 3.3))
    axes, x, y = figure.panels[0], rows["sign"] * np.sqrt(rows["residual_deviance"]), rows["leverage"]
    for share in (1, 2, 3):
        along = np.sqrt(share) * np.linspace(-1, 1, 81)
        axes.plot(along, share - along**2, color="0.6", linewidth=0.7)
        axes.text(0, share, str(share), ha="center", va="bottom", size=SMALL, color=GREY)
    dots(axes, x, y, alpha=0.6, markeredgewidth=0)
    reach = 1.1 * max(x.abs().max(), 2)
    axes.set(xlim=(-reach, reach), ylim=(min(0, 1.1 * y.min()), max(3.4, 1.1 * y.max())))
    named = _name_rows(axes, rows, x, y, (x**2 + y).loc[lambda share: share > 3])
    caption = sentences(
        "Each point is a row of the data. Curves join rows that add 1, 2 and 3 to the DIC; those beyond 3 fit poorly "
        f"or are influential. Total residual deviance: {rows['residual_deviance'].sum():.1f} on {len(rows)} rows.",
        named and f"Largest: {named}.",
    )
    return figure.relabel(
        "Leverage and residual deviance", "Signed root of residual deviance", "Leverage", caption
    )


def _name_rows(axes: Any, rows: pd.DataFrame, x: pd.Series, y: pd.Series, size: pd.Series) -> str:
    """Letter the rows of greatest `size`, and return the key to the letters."""
    names = []
    for letter, label in zip(LETTERS, size.nlargest(len(LETTERS)).index, strict=False):
        study, arm, time = rows.loc[label, ["study", "arm", "time"]]
        leader = {"arrowstyle": "-", "color": RED, "linewidth": 0.5, "shrinkA": 0}
        look = {"size": SMALL, "color": RED, "ha": "center", "va": "center", "arrowprops": leader}
        axes.annotate(letter, (x[label], y[label]), LETTERS[letter], textcoords="offset points", **look)
        names.append(f"({letter}) {study}, {arm}" + ("" if pd.isna(time) else f", time {time:g}"))
    return "; ".join(names)
