"""How long a treatment takes, and what dose it needs, to reach an effect."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.model.terms import DoseTerm
from mbnma.results.answer import Answer, first_crossing, reached
from mbnma.results.choices import as_list, one_number, one_of, row_labels, shares
from mbnma.results.effects import Measure, contrast, with_comparator
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import (
    Scenario,
    Theta,
    curve_at,
    is_linear,
    need_consistency,
    predicted_treatments,
)
from mbnma.results.table import sentences

SEARCHED = 10  # times an agent's highest dose, within which a dose is sought


def _timed(design: Design) -> dict[str, int]:
    """Return the parameters of a time curve that are times (1) or rates (-1)."""
    if design.curve.axis != "time":
        raise MbnmaError("This answer needs a time curve, such as exponential(t) or emax(t).")
    return {p.name: p.unit for p in design.curve.parameters if p.link == "log" and abs(p.unit) == 1}


def half_life_draws(posterior: Posterior, treatments: Any = None, **setting: Any) -> Answer:
    """Return half-lives, as [draw, treatment, parameter]. See `Fit.half_life`."""
    design = posterior.design
    if not (timed := _timed(design)):
        raise MbnmaError(f"{design.curve.name}(t) has no rate, and so no half-life. Use time_to_effect(0.5).")
    scenario = Scenario.of(
        posterior, predicted_treatments(posterior, treatments, setting.get("baseline")), **setting
    )
    logs = scenario.parameters()
    draws = np.stack(
        [np.exp(unit * logs[name]) * (np.log(2) if unit < 0 else 1) for name, unit in timed.items()], -1
    )
    words = " and ".join(f"log(2) / {name}" if unit < 0 else name for name, unit in timed.items())
    return Answer(
        draws,
        row_labels(scenario.treatments),
        pd.DataFrame({"parameter": list(timed)}),
        scenario.extrapolated(np.median(draws, 0)),
        sentences(f"Half-lives of each treatment's own curve, averaged as logs: {words}.", scenario.caption),
    )


def time_to_effect_draws(
    posterior: Posterior,
    share: Any = 0.9,
    treatments: Any = None,
    versus: Any = None,
    within: float | None = None,
    **setting: Any,
) -> Answer:
    """Return the time to each share of the full effect, as [draw, treatment, share]. See `Fit.time_to_effect`."""
    design, wanted = posterior.design, shares("share", share)
    need_consistency(design, "time to an effect")
    last, endless = design.clock.seen[-1], bool(_timed(design)) and within is None
    end = 10 * last if endless else last if within is None else one_number("within", within, 1e-6 * last)
    times = np.r_[
        0, np.geomspace(min(end, last) / 200, end, 64), end * 2.0 ** np.r_[1:5, 20] if endless else []
    ]
    scenario = Measure.of(design, times).scenario(
        posterior, with_comparator(design, treatments, versus), **setting
    )
    curve = curve_at(design, times)

    def crossings(theta: Theta) -> np.ndarray:
        mean = curve(theta).mean(1)
        effect = mean[:, :-1] - mean[:, -1:]
        full = np.take_along_axis(effect, np.abs(effect).argmax(-1)[..., None], -1)
        done = np.divide(effect, full, out=np.zeros_like(effect), where=full != 0)
        return np.stack([first_crossing(times, done - part) for part in wanted], -1)

    table, seen, outside = scenario.treatments, scenario.follow_up, scenario.extrapolated(np.zeros(1))
    reach = "plateau or peak" if endless else f"largest size up to time {end:g}"
    answer = reached(
        scenario.map(crossings, len(times), is_linear(design)),
        row_labels(table[:-1], table["label"].iloc[-1]),
        pd.DataFrame({"share": wanted}),
        np.minimum(seen[:-1], seen[-1]),
        sentences(f"The time at which the effect first reaches `share` of its {reach}.", scenario.caption),
    )
    return replace(answer, extrapolated=answer.extrapolated | outside[:-1] | outside[-1])


def dose_draws(
    posterior: Posterior,
    target: float = 0.0,
    time: Any = None,
    agents: Any = None,
    versus: Any = None,
    parameter: str | None = None,
    max_dose: float | None = None,
    **setting: Any,
) -> Answer:
    """Return the lowest dose whose effect against `versus` is `target`, as [draw, agent, time]."""
    design, goal = posterior.design, one_number("target", target, -np.inf)
    need_consistency(design, "dose for an effect")
    measure = Measure.of(design, time, parameter, setting.get("new_study"))
    if setting.get("new_study"):
        raise MbnmaError("A dose is found on the mean dose curve. Leave out new_study=.")
    terms = [term for name, own in design.terms.items() if measure.parameter in (None, name) for term in own]
    seen = {
        agent: doses for term in terms if isinstance(term, DoseTerm) for agent, doses in term.seen.items()
    }
    if not seen:
        raise MbnmaError("This answer needs a dose curve, such as dose_emax(agent).")
    names = (
        list(seen)
        if agents is None
        else [one_of("agent with a dose curve called", a, seen) for a in as_list(agents)]
    )
    if not names:
        raise MbnmaError("Name at least one agent.")

    found, marks = [], []
    for agent in names:
        top = seen[agent][-1]
        limit = SEARCHED * top if max_dose is None else one_number("max_dose", max_dose, 1e-6 * top)
        doses = np.r_[0, np.geomspace(min(seen[agent][0], limit) / 100, limit, 96), seen[agent]]
        table = with_comparator(design, [(agent, np.unique(doses[doses <= limit]))], versus)
        scenario = measure.scenario(posterior, table, **setting)
        effects = contrast(scenario, measure, measure.draws(scenario))
        gap = np.moveaxis(effects.draws - goal, 1, -1)
        # The target lies one way from dose 0. A draw that is already past it there needs no drug.
        towards = np.where(np.median(gap[..., 0], 0) > 0, -1, 1)
        found.append(first_crossing(table["dose"].to_numpy()[:-1], gap * towards[:, None]))
        marks.append(effects.extrapolated[~table["outside"].to_numpy(bool)[:-1]][1:].all(0))

    comparator = table["label"].iloc[-1]
    aim = f"gives a {measure.name} of {goal:g} against" if goal else "matches"
    searched = f"{SEARCHED} times the agent's highest" if max_dose is None else f"{max_dose:g}"
    answer = reached(
        np.stack(found, 1),
        pd.DataFrame({"agent": names, "versus": comparator}),
        measure.columns(design),
        np.array([seen[agent][-1] for agent in names]),
        sentences(f"The lowest dose, up to {searched}, that {aim} {comparator}.", scenario.caption),
    )
    return replace(answer, extrapolated=answer.extrapolated | np.array(marks))
