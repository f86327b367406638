"""Fitted outcomes, effects and hazards over time."""

from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.plots.marks import BLUE, COLOURS, GREY, band, key, limit_ratios, log_axis, looks, no_effect
from mbnma.plots.page import Plot, page, styled
from mbnma.plots.wording import against, capital, caption_for, effect_name, estimates, on_scale
from mbnma.results.answer import Answer
from mbnma.results.choices import numbers, one_of, treatment_table
from mbnma.results.effects import effect_draws
from mbnma.results.posterior import Posterior
from mbnma.results.predict import prediction_draws
from mbnma.results.survival import hazard_draws, hazard_ratio_draws, need_hazard
from mbnma.results.table import sentences

TOGETHER = 4  # curves whose bands can be told apart in one panel


def time_grid(design: Design, time: Any, points: int = 40, from_zero: bool = True) -> np.ndarray:
    """Return the times to draw: those given, or a grid up to one time, by default the longest follow-up."""
    clock = design.clock
    given = clock.seen[-1:] if time is None else np.unique(numbers("time", time))
    if len(given) > 1:
        return given
    if not (end := given[0]):
        raise MbnmaError("time is where the plot ends, and must be above 0.")
    start = 0 if from_zero else min(clock.seen[0] / 2, end / 40)  # a hazard can be infinite at 0
    knots = np.asarray(clock.curve.knots(clock.seen) if clock.curve.knots else [], float)
    # Steps of a hazard, and the start of each extrapolation, are drawn where they are.
    exact = np.r_[knots * (1 - 1e-6), knots * (1 + 1e-6), treatment_table(design)["follow_up"]]
    grid = np.r_[start + (end - start) * np.linspace(0, 1, points)[:-1] ** 1.5, end, exact]
    return np.unique(grid[(grid >= start) & (grid <= end)])


def curves(
    posterior: Posterior, time: Any, treatments: Any, versus: Any, by: str | None, prob: float, **setting: Any
) -> Plot:
    design = posterior.design
    if design.curve.axis == "none":
        raise MbnmaError(
            "This model has no time course. Draw plot.forest() or, with doses, plot.dose(); or fit a time curve "
            "such as emax(t)."
        )
    survival = design.curve.axis == "hazard"
    if versus is not None or (design.unrelated and setting.get("baseline") is None):
        times = time_grid(design, time, from_zero=not survival)
        answer = effect_draws(posterior, times, treatments, versus, **setting)
        name = effect_name(design, times)
        return _lines(design, answer, f"{name} {against(answer)}", name, by, prob, bool(answer.ratio))
    answer = prediction_draws(posterior, time_grid(design, time), treatments, **setting)
    if survival:
        return _lines(design, answer, "Fitted survival", "Survival", by, prob, False)
    outcome = capital(answer.caption.split(".")[0].removeprefix("The "))
    return _lines(design, answer, "Fitted time courses", outcome, by, prob, False)


def hazard(
    posterior: Posterior, time: Any, treatments: Any, by: str | None, prob: float, **setting: Any
) -> Plot:
    design = posterior.design
    need_hazard(design)
    answer = hazard_draws(posterior, time_grid(design, time, 60, False), treatments, **setting)
    return _lines(design, answer, "Fitted hazards", "Hazard per unit of time", by, prob, True)


def hazard_ratio(
    posterior: Posterior, time: Any, treatments: Any, versus: Any, by: str | None, prob: float, **setting: Any
) -> Plot:
    design = posterior.design
    need_hazard(design)
    draws: Any = effect_draws if design.unrelated else hazard_ratio_draws
    answer = draws(posterior, time_grid(design, time, 60, False), treatments, versus, **setting)
    return _lines(design, answer, f"Hazard ratio {against(answer)}", "Hazard ratio", by, prob, True)


@styled
def _lines(
    design: Design, answer: Answer, title: str, y: str, by: str | None, prob: float, log: bool
) -> Plot:
    table, reference = estimates(answer, prob), design.network.reference
    lines = {str(name): part for name, part in table.groupby("name", sort=False)}
    groups = _groups(table.drop_duplicates("name"), by, reference)
    figure = page(list(groups))
    if log:
        log_axis(figure, "y")
    usual = looks(design.network.treatments["treatment"], reference)
    fixed = len(usual) <= len(COLOURS) + 1 and lines.keys() <= usual.keys()
    lone = all(names == [name] for name, names in groups.items())
    behind = reference in lines and "" not in groups
    for axes, (group, names) in zip(figure.panels, groups.items(), strict=True):
        own = looks(names, reference, ordered=True) if group else usual if fixed else looks(names, reference)
        if behind and reference not in names:
            band(axes, lines[reference]["time"], lines[reference], GREY, reference, 0 if lone else 0.12)
        for name in names:
            colour = BLUE if lone and name != reference else own[name]["color"]
            band(axes, lines[name]["time"], lines[name], colour, name)
        if not lone:
            listed = names if not behind or reference in names else [reference, *names]
            if not group:  # in the order in which the lines end, which needs no colour to read
                listed = sorted(names, key=lambda name: -lines[name]["median"].iloc[-1])
            key(axes, {name: {"color": own[name]["color"]} for name in listed})
        if "versus" in table:
            no_effect(axes, log)
    first = figure.panels[0]
    first.set_xlim(0, table["time"].max())
    if log:
        limit_ratios(first, table, *[1.0] * ("versus" in table))
    elif design.curve.axis == "hazard":
        first.set_ylim(0, 1.02)
    grey = f"The grey line is {reference}." if behind and lone else ""
    return figure.relabel(
        title, "Time", on_scale(y, log), sentences(caption_for(answer.caption, table, prob), grey)
    )


def _groups(rows: pd.DataFrame, by: str | None, reference: str) -> dict[str, list[str]]:
    """Share the lines out among panels."""
    dosed = "agent" in rows and (rows["name"] == rows["treatment"]).all()
    if by is None:
        by = "none" if len(rows) <= TOGETHER else "agent" if dosed else "treatment"
    by = one_of("way to make panels called", by, ["none", "treatment", *["agent"] * bool(dosed)])
    if by == "none":
        return {"": list(rows["name"])}
    if by == "treatment":
        return {name: [name] for name in rows["name"]}
    active = rows[rows["name"] != reference] if len(rows) > 1 else rows
    return {
        str(agent): list(part.sort_values("dose", kind="stable")["name"])
        for agent, part in active.groupby("agent", sort=False)
    }
