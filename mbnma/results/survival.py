"""Answers from a model of the hazard, each as [draw, treatment, time]. `mbnma.api.survival` describes them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.curves.hazard import hazard_gompertz, hazard_weibull
from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.results.answer import Answer, first_crossing, reached
from mbnma.results.choices import numbers, one_number, row_labels, shares, usual_times
from mbnma.results.effects import is_proportional, with_comparator
from mbnma.results.hazards import LOG_LIMIT, ROUGH, Hazards, nodes
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario, is_linear, predicted_treatments
from mbnma.results.table import sentences

SEARCHED = 10  # follow-ups, within which a quantile is sought
PLATEAU_TIME, PLATEAU_LEVEL = 100, 0.01  # in follow-ups, and as a share of patients


def need_hazard(design: Design) -> None:
    if design.curve.axis != "hazard":
        raise MbnmaError("This answer needs a model of survival data, such as hazard_weibull(t) ~ treatment.")


def _hazards(
    posterior: Posterior,
    treatments: Any,
    setting: dict[str, Any],
    versus: Any = None,
    uses_levels: bool = True,
) -> Hazards:
    design = posterior.design
    need_hazard(design)
    table = predicted_treatments(posterior, treatments, setting.get("baseline"))
    if versus is not None:
        others = with_comparator(design, treatments, versus)
        table = others[others["label"].isin([*table["label"], others["label"].iloc[-1]])]
    return Hazards.of(posterior, table, uses_levels, **setting)


def _times(design: Design, time: Any) -> np.ndarray:
    return usual_times(design) if time is None else numbers("time", time)


def _answer(hazards: Hazards, draws: np.ndarray, time: np.ndarray, words: str) -> Answer:
    rows, columns = row_labels(hazards.scenario.treatments[: hazards.size]), pd.DataFrame({"time": time})
    return Answer(draws, rows, columns, hazards.extrapolated(time), sentences(words, hazards.caption))


def _against_last(answer: Answer) -> Answer:
    rows = answer.rows[:-1].copy()
    rows.insert(1, "versus", answer.rows["treatment"].iloc[-1])
    marks = answer.extrapolated[:-1] | answer.extrapolated[-1]
    shares = {name: np.maximum(share[:-1], share[-1]) for name, share in answer.shares.items()}
    return replace(
        answer,
        draws=answer.draws[:, :-1] - answer.draws[:, -1:],
        rows=rows,
        extrapolated=marks,
        shares=shares,
    )


def _with_plateau(hazards: Hazards, answer: Answer) -> Answer:
    far = PLATEAU_TIME * hazards.design.clock.seen[-1:]
    share = (hazards.survival(far, growth=ROUGH) > PLATEAU_LEVEL).mean(0)
    words = (
        f"Survival does not reach zero in up to {100 * share.max():.3g}% of a treatment's draws: `plateau` is the "
        f"share with over {PLATEAU_LEVEL:.0%} alive at {PLATEAU_TIME} times the follow-up. Use restricted means, "
        "and background= for a floor of mortality."
    )
    caption = sentences(answer.caption, words if share.any() else "")
    return replace(answer, caption=caption, shares={**answer.shares, "plateau": share})


def hazard_draws(posterior: Posterior, time: Any = None, treatments: Any = None, **setting: Any) -> Answer:
    hazards, times = _hazards(posterior, treatments, setting), _times(posterior.design, time)
    log_hazard = hazards.log_hazard(times)
    draws = hazards.scenario.map(
        lambda theta: np.exp(np.minimum(log_hazard(theta), LOG_LIMIT)).mean(1), len(times)
    )
    return _answer(hazards, draws, times, "The hazard, in events for each patient and unit of time.")


def hazard_ratio_draws(
    posterior: Posterior, time: Any = None, treatments: Any = None, versus: Any = None, **setting: Any
) -> Answer:
    design = posterior.design
    comparator = design.network.reference if versus is None else versus
    uses_levels = bool(design.risk_centres) or not is_linear(design)
    hazards, times = _hazards(posterior, treatments, setting, comparator, uses_levels), _times(design, time)
    constant = time is None and hazards.waning is None and hazards.background is None
    constant = constant and is_proportional(design, setting.get("new_study"))
    log_hazard = hazards.log_hazard(times[:1] if constant else times)
    draws = hazards.scenario.map(lambda theta: log_hazard(theta).mean(1), len(times))
    words = "The hazard ratio: below 1, `treatment` has fewer events than `versus`."
    logs = _against_last(_answer(hazards, draws, np.full(1, np.nan) if constant else times, words))
    return replace(logs, draws=np.exp(np.minimum(logs.draws, LOG_LIMIT)))


def survival_draws(posterior: Posterior, time: Any = None, treatments: Any = None, **setting: Any) -> Answer:
    hazards, times = _hazards(posterior, treatments, setting), _times(posterior.design, time)
    answer = _answer(hazards, hazards.survival(times), times, "The probability of surviving to each time.")
    return _with_plateau(hazards, answer)


def quantile_draws(
    posterior: Posterior, quantile: Any = 0.5, treatments: Any = None, **setting: Any
) -> Answer:
    hazards, wanted = _hazards(posterior, treatments, setting), shares("quantile", quantile)
    limit = SEARCHED * posterior.design.clock.seen[-1]
    times = np.r_[hazards.edges(limit), limit]

    def crossings(survival: np.ndarray) -> np.ndarray:
        cumulative = -np.log(np.maximum(survival, 1e-300))
        return np.stack([first_crossing(times, cumulative + np.log1p(-share)) for share in wanted], -1)

    scenario = hazards.scenario
    answer = reached(
        hazards.survival(times, crossings),
        row_labels(scenario.treatments[: hazards.size]),
        pd.DataFrame({"quantile": wanted}),
        scenario.follow_up[: hazards.size],
        sentences(
            f"The time by which the share `quantile` of patients has had the event, sought up to {limit:g}.",
            hazards.caption,
        ),
    )
    marks = answer.extrapolated | hazards.extrapolated(np.zeros(1))
    return _with_plateau(hazards, replace(answer, extrapolated=marks))


def restricted_mean_draws(
    posterior: Posterior,
    time: Any = None,
    treatments: Any = None,
    versus: Any = None,
    discount: float = 0.0,
    per: float | None = None,
    **setting: Any,
) -> Answer:
    hazards = _hazards(posterior, treatments, setting, versus)
    horizons = posterior.design.clock.seen[-1:] if time is None else numbers("time", time)
    yearly = one_number("discount", discount)
    if yearly >= 1:
        raise MbnmaError(f"discount is a share, such as 0.035 for 3.5%, not {discount!r}.")
    if yearly and (per is None or not one_number("per", per)):
        raise MbnmaError("discount needs per=, a year in the data's unit of time: per=12 for months.")
    rate = np.log1p(yearly) / per if yearly and per else 0.0

    cells = [np.r_[hazards.edges(horizon), horizon] for horizon in horizons]
    rules = [nodes(edges[:-1], edges[1:]) for edges in cells]
    times = np.unique(np.concatenate([node for node, _ in rules]))
    weights = np.zeros((len(times), len(horizons)))
    for k, (node, weight) in enumerate(rules):
        np.add.at(weights[:, k], np.searchsorted(times, node), np.tile(weight, 2) * np.exp(-rate * node))

    words = "The mean time alive up to `time`"
    words += f", discounted by {100 * yearly:g}% for each {per:g} units of time" if yearly else ""
    words += "." if versus is None else ": `treatment` minus `versus`."
    answer = _answer(hazards, hazards.survival(times, lambda survival: survival @ weights), horizons, words)
    answer = _with_plateau(hazards, answer)
    return answer if versus is None else _against_last(answer)


def coefficient_draws(posterior: Posterior, treatments: Any = None, **setting: Any) -> Answer:
    """Return the coefficients of each treatment's log hazard, as [draw, treatment, coefficient]."""
    design = posterior.design
    need_hazard(design)
    scenario = Scenario.of(
        posterior, predicted_treatments(posterior, treatments, setting.get("baseline")), **setting
    )
    held = f", constant before time {design.clock.t0:g}" if design.clock.t0 else ""
    return Answer(
        np.stack(list(scenario.parameters().values()), -1),
        row_labels(scenario.treatments),
        pd.DataFrame({"parameter": design.curve.names}),
        scenario.extrapolated(np.zeros(1)),
        sentences(f"The log hazard is {design.curve.equation}{held}.", scenario.caption),
    )


def shape_scale_draws(posterior: Posterior, treatments: Any = None, **setting: Any) -> Answer:
    answer, equation = coefficient_draws(posterior, treatments, **setting), posterior.design.curve.equation
    if equation not in (hazard_weibull().equation, hazard_gompertz().equation):
        raise MbnmaError("Shape and scale belong to hazard_weibull(t) and hazard_gompertz(t). See summary().")
    b0, b1 = np.moveaxis(answer.draws, -1, 0)
    if equation == hazard_gompertz().equation:
        shape, scale = b1, np.exp(b0)
        words = "Gompertz: h(t) = scale exp(shape t). `improper` is the share of draws with a negative shape,"
        words += " in which survival does not reach zero."
    else:
        shape = b1 + 1
        positive = np.maximum(shape, 1e-9)
        scale = np.exp(np.minimum((np.log(positive) - b0) / positive, LOG_LIMIT)) * (shape > 0)
        words = (
            "Weibull: S(t) = exp(-(t / scale)^shape). `improper` is the share of draws with a negative shape,"
        )
        words += " which are no Weibull distribution and count as scale 0."
    return replace(
        answer,
        draws=np.stack([shape, scale], -1),
        columns=pd.DataFrame({"parameter": ["shape", "scale"]}),
        caption=sentences(words, answer.caption),
        shares={"improper": (shape <= 0).mean(0)[:, None]},
    )
