"""Predictions on the outcome's own scale."""

from typing import Any

import numpy as np
import pandas as pd

from mbnma.curves import namespace as numeric
from mbnma.model.design import Design
from mbnma.results.answer import Answer
from mbnma.results.choices import has_follow_up, no_time, numbers, row_labels, usual_times
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario, Theta, curve_at, is_linear, predicted_treatments
from mbnma.results.survival import survival_draws
from mbnma.results.table import sentences


def prediction_draws(
    posterior: Posterior, time: Any = None, treatments: Any = None, **setting: Any
) -> Answer:
    """Return each treatment's expected outcome, as [draw, treatment, time]. See `Fit.predict`."""
    design = posterior.design
    if design.curve.axis == "hazard":
        return survival_draws(posterior, time, treatments, **setting)
    times, link = _times(design, time), design.likelihood.link
    scenario = Scenario.of(
        posterior, predicted_treatments(posterior, treatments, setting.get("baseline")), **setting
    )
    curve, (unit, words) = curve_at(design, times), _scale(scenario)
    with np.errstate(divide="ignore"):
        offset = np.log(times) if has_follow_up(design) else None
    # Under a log link, a baseline that no trial had can give a risk above 1.
    capped = design.network.likelihood == "binomial" and link.name == "log"

    def outcome(theta: Theta) -> np.ndarray:
        eta = curve(theta) if offset is None else curve(theta) + offset
        return unit * link.inverse(numeric, np.minimum(eta, 0) if capped else eta).mean(1)

    draws = scenario.map(outcome, len(times), link.name in ("identity", "smd") and is_linear(design))
    caption = sentences(words, "Risks above 1 count as 1." if capped else "", scenario.caption)
    rows, columns = row_labels(scenario.treatments), pd.DataFrame({"time": times})
    return Answer(draws, rows, columns, scenario.extrapolated(times), caption)


def _times(design: Design, time: Any) -> np.ndarray:
    if design.curve.axis == "time":
        return usual_times(design) if time is None else numbers("time", time)
    return no_time(
        design, design.network.rows["time"].median() if time is None and has_follow_up(design) else time
    )


def _scale(scenario: Scenario) -> tuple[float, str]:
    """Return what multiplies the inverse link, and the sentence that says what the result is."""
    design = scenario.design
    if design.network.likelihood == "poisson":
        return 1.0, "The rate of events for each unit of exposure."
    if design.network.likelihood == "binomial":
        return 1.0, f"The probability of an event{' by `time`' if has_follow_up(design) else ''}."
    words = (
        "The mean change from time 0"
        if design.curve.axis == "time" and not scenario.absolute
        else "The mean outcome"
    )
    if design.likelihood.link.name != "smd":
        return 1.0, f"{words}."
    if scenario.baseline.named and len(scenario.studies) == 1:
        own = design.network.rows["study_index"].to_numpy() == scenario.studies[0]
        return design.likelihood.multiplier[own][0], f"{words}, on the named study's own scale."
    return 1.0, f"{words}, in pooled SDs."
