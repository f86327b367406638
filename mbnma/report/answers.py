"""The sections that compare the treatments."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from mbnma.api import Fit
from mbnma.report.parts import Part, Sheet, Text, attempt, omitted, picture
from mbnma.report.question import Question
from mbnma.results.effects import is_proportional

MOST_IN_LEAGUE = 8  # treatments whose league table fits the page; a larger one is folded away
_OPPOSITE = {"lower": "higher", "higher": "lower"}


def effect_parts(fit: Fit, question: Question) -> Iterator[Part]:
    design, prob = fit.model.design, question.prob
    times = question.times(design)
    last = times[-1] if times else None
    if times and question.time is None:
        yield Text(f"Treatments are compared at time {last:g}, the follow-up of the median study.")
    if _hazards_cross(fit):
        yield Text("Hazards are not proportional here, so a hazard ratio holds only at its own time.")
    yield _estimates("Relative effects", fit.effects(times, question.versus, prob=prob))
    yield from picture("Forest plot", lambda: fit.plot.forest(time=last, versus=question.versus, prob=prob))

    def league() -> Iterator[Part]:
        table = fit.league(last, prob=prob)
        shown = table.shown().reset_index(allow_duplicates=True)
        yield Sheet("League table", table, shown, folded=len(table) > MOST_IN_LEAGUE)

    yield from attempt("The league table is", league)
    if design.curve.axis == "hazard":
        yield from attempt("Survival is", lambda: _survival(fit, question))
    else:
        yield from attempt(
            "Predictions are", lambda: [_estimates("Predicted outcomes", fit.predict(times, prob=prob))]
        )


def _survival(fit: Fit, question: Question) -> Iterator[Part]:
    prob, horizon = question.prob, question.times(fit.model.design)
    yield _estimates("Restricted mean survival", fit.restricted_mean(horizon, prob=prob))
    yield _estimates("Median survival", fit.median_survival(prob=prob))
    yield _estimates("Survival", fit.survival(question.time, prob=prob), folded=True)


def _estimates(title: str, table: pd.DataFrame, folded: bool = False) -> Sheet:
    """Show a table without the columns that repeat a label or mark nothing."""
    idle = [
        name
        for name in ("extrapolated", "never", "beyond", "plateau")
        if name in table and not table[name].any()
    ]
    return Sheet(title, table, table.drop(columns=["agent", "dose", *idle], errors="ignore"), folded)


def _hazards_cross(fit: Fit) -> bool:
    return fit.model.design.curve.axis == "hazard" and not is_proportional(fit.model.design)


def rank_parts(fit: Fit, question: Question) -> list[Part]:
    if question.better is None:
        reason = (
            "They need the direction of benefit, which the data do not give: ask for the report with "
            'better="lower" or "higher" (on the command line, --better).'
        )
        return [omitted("Ranks are", reason)]
    times = question.times(fit.model.design)
    asked: dict[str, Any] = {"time": times and times[-1], "better": question.better}
    said: list[Part] = []
    if fit.model.design.curve.axis == "hazard":
        said.append(Text(f"A {question.better} hazard of the event is better."))
    if _hazards_cross(fit):  # where the hazard at one time says little of the whole
        asked |= {"by": "restricted_mean", "better": _OPPOSITE[question.better]}

    def ranks() -> Iterator[Part]:
        yield from said
        yield _estimates("Ranking", fit.rank(**asked, prob=question.prob))
        yield from picture("Probability of each rank", lambda: fit.plot.ranks(**asked))

    return attempt("Ranks are", ranks)


def plot_parts(fit: Fit, question: Question) -> Iterator[Part]:
    design, prob = fit.model.design, question.prob
    times = question.times(design)
    yield from picture("The data", lambda: fit.network.plot.data())
    if design.curve.axis == "time":
        yield from picture("Time course", lambda: fit.plot.curves(prob=prob))
    if design.curve.axis == "hazard":
        yield from picture("Survival", lambda: fit.plot.survival(prob=prob))
        yield from picture("Hazard ratios", lambda: fit.plot.hazard_ratio(versus=question.versus, prob=prob))
    if any(effect.kind == "dose" for side in design.spec.sides for effect in side.effects):
        last, overlay = (
            times[-1] if times else None,
            question.consistency and fit.converged,
        )  # which takes a fit
        yield from picture(
            "Dose-response", lambda: fit.plot.dose(last, overlay=overlay, versus=question.versus, prob=prob)
        )
