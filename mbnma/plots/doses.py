"""Effects by dose, and by dose and time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import BoundaryNorm
from matplotlib.ticker import MaxNLocator

from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.plots.courses import time_grid
from mbnma.plots.marks import BLUE, GREY, RED, band, dots, limit_ratios, log_axis, no_effect
from mbnma.plots.page import Plot, page, styled
from mbnma.plots.wording import (
    against,
    at_time,
    caption_for,
    effect_name,
    estimates,
    on_scale,
    setting_of,
    shown_time,
)
from mbnma.results.choices import as_list, one_number, one_of, treatment_table
from mbnma.results.effects import effect_draws
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import need_consistency
from mbnma.results.table import sentences

# Returns the posterior of a model with an effect for each treatment, if there is one, and words about it.
Overlay = Callable[[], tuple[Posterior | None, str]]


def _tried(design: Design, agents: Any) -> dict[str, pd.DataFrame]:
    """Return the treatments of each chosen agent, by default of all that were given at a dose."""
    need_consistency(design, "dose-response")
    treatments = design.network.treatments
    given = {
        str(agent): part for agent, part in treatments[treatments["dose"] > 0].groupby("agent", sort=False)
    }
    if not given:
        raise MbnmaError("This network has no doses. Name them with agent= and dose=, or draw plot.forest().")
    chosen = (
        list(given) if agents is None else [one_of("dosed agent", name, given) for name in as_list(agents)]
    )
    if not chosen:
        raise MbnmaError("Name at least one agent.")
    return {name: given[name] for name in chosen}


def _dose_grid(design: Design, agent: str, tried: pd.DataFrame, max_dose: Any, points: int) -> Any:
    """Return doses along an agent's curve, or None if the model gives it no curve."""
    highest = tried["dose"].max()
    end = highest if max_dose is None else one_number("max_dose", max_dose, 1e-300)
    # Just below any tried dose, so that the whole curve counts as followed for as long as the agent was.
    doses = np.unique(np.r_[end * np.linspace(0, 1, points) ** 2, min(highest, end)]) * (1 - 1e-9)
    effects = [effect for side in design.spec.sides for effect in side.effects]
    if not any(effect.kind == "dose" and agent in (effect.only or [agent]) for effect in effects):
        return None
    for grid in (doses, doses[1:]):  # dose 0 has no meaning beside an agent's own constant
        try:
            treatment_table(design, [(agent, grid)])
        except MbnmaError:
            continue
        return grid
    return None


@styled
def dose(
    posterior: Posterior,
    time: Any,
    agents: Any,
    versus: Any,
    parameter: str | None,
    max_dose: Any,
    overlay: Overlay,
    prob: float,
    **setting: Any,
) -> Plot:
    design = posterior.design
    tried = _tried(design, agents)
    time = shown_time(
        design, None if time is None else one_number("time", time), parameter, setting.get("new_study")
    )
    grids = {agent: _dose_grid(design, agent, part, max_dose, 40) for agent, part in tried.items()}
    answers = {
        agent: effect_draws(
            posterior,
            time,
            list(tried[agent]["treatment"]) if grid is None else [(agent, grid)],
            versus,
            parameter,
            **setting,
        )
        for agent, grid in grids.items()
    }
    tables = {agent: estimates(answer, prob) for agent, answer in answers.items()}
    first, curved = next(iter(answers.values())), any(grid is not None for grid in grids.values())
    comparator = first.rows["versus"][0]
    separate, words = overlay() if curved else (None, "")
    points = None
    if separate is not None and comparator not in set(separate.design.network.treatments["treatment"]):
        words = f"No treatment-level estimates are shown, as there are none against {comparator}."
    elif separate is not None:
        points = estimates(effect_draws(separate, time, None, comparator, parameter, **setting), prob)

    figure, ratio = page(list(tried), share="y"), bool(first.ratio)
    if ratio:
        log_axis(figure, "y")
    for axes, (agent, table) in zip(figure.panels, tables.items(), strict=True):
        no_effect(axes, ratio)
        if grids[agent] is None:
            _points(axes, table, BLUE)
        else:
            band(axes, table["dose"], table, BLUE, agent)
            if points is not None:
                _points(axes, points[(points["agent"] == agent) & (points["dose"] > 0)], RED)
        rug: Any = {"marker": 2, "markersize": 5, "linestyle": "", "transform": axes.get_xaxis_transform()}
        axes.plot(tried[agent]["dose"], np.zeros(len(tried[agent])), color=GREY, **rug)
        axes.set_xlim(0, 1.05 * table["dose"].max())
    drawn = pd.concat([*tables.values(), *([] if points is None else [points[points["agent"].isin(tried)]])])
    if ratio:
        limit_ratios(figure.panels[0], drawn, 1.0)
    name = effect_name(design, time, parameter)
    caption = sentences(
        caption_for(first.caption, drawn, prob, "Dashed lines and hollow points are extrapolated."),
        "Marks on the dose axis are the tried doses.",
        words if curved else "The model has no dose curve, so only those are estimated.",
    )
    return figure.relabel(
        f"Dose-response {against(first)}{at_time(time)}", "Dose", on_scale(name, ratio), caption
    )


def _points(axes: Any, table: pd.DataFrame, colour: str) -> None:
    same = table.groupby("dose")["dose"]  # treatments that share a dose stand side by side
    x = table["dose"] + 0.025 * table["dose"].max() * (same.cumcount() - (same.transform("size") - 1) / 2)
    axes.vlines(x, table["lower"], table["upper"], color=colour, linewidth=1)
    dots(axes, x, table["median"], table["extrapolated"], colour)


@styled
def surface(posterior: Posterior, time: Any, agents: Any, versus: Any, max_dose: Any, **setting: Any) -> Plot:
    design = posterior.design
    if design.curve.axis == "none":
        raise MbnmaError("A surface needs a time course as well as doses. Draw plot.dose() or plot.forest().")
    grids = {
        name: _dose_grid(design, name, part, max_dose, 16) for name, part in _tried(design, agents).items()
    }
    if not (grids := {agent: grid for agent, grid in grids.items() if grid is not None}):
        raise MbnmaError(
            "A surface needs a dose curve. Fit one such as dose_emax(agent), or draw plot.curves()."
        )
    times = time_grid(design, time, 16, design.curve.axis == "time")
    medians, marks = {}, {}
    for agent, grid in grids.items():
        answer = effect_draws(posterior, times, [(agent, grid)], versus, **setting)
        medians[agent], marks[agent] = np.median(answer.draws, 0), answer.extrapolated
    low, high = (bound([bound(z) for z in medians.values()]) for bound in (np.min, np.max))
    levels = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(low, high)

    figure, rows = page(list(grids), share="x"), design.network.rows
    seen = design.network.arms[["agent", "dose"]].iloc[rows["arm_index"]]
    seen = seen.assign(time=(rows["time"] + rows.get("dt", 0)).to_numpy()).drop_duplicates()
    norm = BoundaryNorm(levels, 256)
    for axes, (agent, grid) in zip(figure.panels, grids.items(), strict=True):
        filled = axes.contourf(times, grid, medians[agent], levels, cmap="viridis", norm=norm)
        if marks[agent].any():
            pale = [(1, 1, 1, 0.45)]
            axes.contourf(times, grid, marks[agent].astype(float), [0.01, 2], colors=pale, hatches=["////"])
        own = seen[
            (seen["agent"] == agent) & (seen["dose"] <= grid[-1] * 1.001) & (seen["time"] <= times[-1])
        ]
        dots(
            axes, own["time"], own["dose"], True, "black", markersize=2.5, markeredgewidth=0.5, clip_on=False
        )
        axes.set(xlim=(0, times[-1]), ylim=(0, grid[-1] * 1.03))
    name = effect_name(design, times)
    bar = figure.colorbar(filled, cax=figure.add_axes((0, 0, 1, 1)), label=name)
    if answer.ratio:
        bar.set_ticks(list(levels), labels=[f"{ratio:.3g}" for ratio in np.exp(levels)])
    caption = sentences(
        "Posterior medians. Dots are the doses and times that trials observed.",
        "Hatched areas are extrapolated beyond the trials." if any(x.any() for x in marks.values()) else "",
        setting_of(answer.caption),
    )
    return figure.relabel(f"{name} {against(answer)}, by dose and time", "Time", "Dose", caption)
