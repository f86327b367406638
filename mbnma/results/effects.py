"""Contrasts between treatments, on the link scale."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, listed
from mbnma.model.design import Design
from mbnma.model.terms import UnrelatedTerm
from mbnma.results.answer import Answer
from mbnma.results.choices import no_time, numbers, one_of, one_treatment, row_labels, treatment_table
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario, curve_at, is_linear
from mbnma.results.table import sentences

DIFFERENCES = {
    "identity": "mean difference",
    "smd": "standardised mean difference",
    "probit": "probit difference",
}
RATIOS = {"logit": "odds ratio", "cloglog": "hazard ratio"}
LOG_RATIOS = {"normal": "ratio of means", "binomial": "risk ratio", "poisson": "rate ratio"}


@dataclass(frozen=True, eq=False)
class Measure:
    """What treatments are compared on: the curve at each `time`, or else one of its parameters."""

    time: np.ndarray
    parameter: str | None
    name: str  # of a difference
    ratio: str | None  # what the exponential of a difference is called

    @classmethod
    def of(cls, design: Design, time: Any = None, parameter: Any = None, new_study: Any = False) -> "Measure":
        curve, link = design.curve, design.likelihood.link.name
        ratio = LOG_RATIOS[design.network.likelihood] if link == "log" else RATIOS.get(link)
        name = f"log {ratio}" if ratio else DIFFERENCES[link]
        parameter = None if parameter is None else one_of("curve parameter", parameter, curve.names)
        if curve.axis == "none":
            return cls(no_time(design, time), "y", name, ratio)
        if time is not None and parameter is not None:
            raise MbnmaError(
                "A curve parameter is the same at all times. Give time= or parameter=, not both."
            )
        if time is not None:
            return cls(numbers("time", time), None, name, ratio)
        timeless = np.full(1, np.nan)
        if parameter in (None, "b0") and is_proportional(design, new_study):
            return cls(timeless, "b0", name, ratio)
        if parameter is None:
            cause = (
                "Hazards are not proportional here, so the hazard ratio"
                if curve.axis == "hazard"
                else "An effect"
            )
            raise MbnmaError(
                f"{cause} depends on the time. Give one, such as time={design.clock.seen[-1]:g}, or a "
                f"parameter= from {listed(curve.names)}."
            )
        if curve.parameters[curve.names.index(parameter)].link == "log":
            return cls(timeless, parameter, f"log ratio of {parameter}", f"ratio of {parameter}")
        return cls(timeless, parameter, f"difference in {parameter}", None)

    def scenario(self, posterior: Posterior, treatments: pd.DataFrame, **setting: Any) -> Scenario:
        design = posterior.design
        if self.parameter:
            return Scenario.of(posterior, treatments, self.parameter in design.risk_centres, **setting)
        return Scenario.of(
            posterior, treatments, bool(design.risk_centres) or not is_linear(design), **setting
        )

    def draws(self, scenario: Scenario) -> np.ndarray:
        """Return the measure, [draw, treatment, time], apart from a term that all treatments share."""
        if self.parameter:
            return np.repeat(scenario.parameters()[self.parameter][..., None], len(self.time), -1)
        curve = curve_at(scenario.design, self.time)
        return scenario.map(lambda theta: curve(theta).mean(1), len(self.time), is_linear(scenario.design))

    def columns(self, design: Design) -> pd.DataFrame:
        named = {"parameter": self.parameter} if self.parameter and design.curve.axis != "none" else {}
        return pd.DataFrame({"time": self.time, **named})


def is_proportional(design: Design, new_study: Any = False) -> bool:
    """Whether the model is of a hazard, and treatments act only on its constant, `b0`."""
    later = (side.effects or side.modifiers or (side.random and new_study) for side in design.spec.sides[1:])
    return design.curve.axis == "hazard" and design.curve.names[0] == "b0" and not any(later)


def effect_draws(
    posterior: Posterior,
    time: Any = None,
    treatments: Any = None,
    versus: Any = None,
    parameter: str | None = None,
    **setting: Any,
) -> Answer:
    """Return each treatment's effect against a comparator, as [draw, treatment, time]. See `Fit.effects`."""
    design = posterior.design
    measure = Measure.of(design, time, parameter, setting.get("new_study"))
    if design.unrelated:
        return _direct(posterior, measure, treatments, versus, setting)
    scenario = measure.scenario(posterior, with_comparator(design, treatments, versus), **setting)
    return contrast(scenario, measure, measure.draws(scenario))


def with_comparator(design: Design, treatments: Any, versus: Any) -> pd.DataFrame:
    """Return the chosen treatments, by default all but the comparator, and then the comparator."""
    table, comparator = treatment_table(design, treatments), one_treatment(design, versus)
    if treatments is None:
        table = table[table["label"] != comparator["label"][0]]
    return pd.concat([table.astype(object), comparator.astype(object)], ignore_index=True).astype(
        {"dose": float}
    )


def contrast(scenario: Scenario, measure: Measure, draws: np.ndarray) -> Answer:
    """Subtract a scenario's last treatment from the others."""
    table, marks = scenario.treatments, scenario.extrapolated(measure.time)
    return Answer(
        draws[:, :-1] - draws[:, -1:],
        row_labels(table[:-1], table["label"].iloc[-1]),
        measure.columns(scenario.design),
        marks[:-1] | marks[-1],
        sentences(f"The {measure.name}: `treatment` minus `versus`.", scenario.caption),
        measure.ratio,
    )


def _direct(posterior: Posterior, measure: Measure, treatments: Any, versus: Any, setting: Any) -> Answer:
    """Return the direct comparisons of a ume() model, each averaged over the studies that make it."""
    design = posterior.design
    arms = design.network.arms
    own, study = arms["treatment"].to_numpy(object), arms["study_index"].to_numpy()
    base = own[design.baseline][study]
    answers = []
    for comparator, treatment in _direct_pairs(design, treatments, versus):
        scenario = measure.scenario(posterior, treatment_table(design, [treatment, comparator]), **setting)
        if not scenario.baseline.named:
            if scenario.baseline.values and scenario.uses_levels:
                raise MbnmaError(
                    "A ume() model's comparisons share no baseline. Name studies, or leave it out."
                )
            making = (
                (own != base) & np.isin(own, [treatment, comparator]) & np.isin(base, [treatment, comparator])
            )
            words = "the average, draw by draw, over the studies that make each comparison"
            baseline = replace(scenario.baseline, studies=np.unique(study[making]), values={}, words=words)
            scenario = replace(scenario, baseline=baseline)
        answers.append(contrast(scenario, measure, measure.draws(scenario)))
    return replace(
        answers[0],
        draws=np.concatenate([answer.draws for answer in answers], 1),
        rows=pd.concat([answer.rows for answer in answers], ignore_index=True),
        extrapolated=np.concatenate([answer.extrapolated for answer in answers]),
        caption=sentences(answers[0].caption, "Each row rests on its own direct comparisons."),
    )


def _direct_pairs(design: Design, treatments: Any, versus: Any) -> list[tuple[str, str]]:
    """Return (comparator, treatment) pairs: all that were compared, unless either side is named."""
    term = next(term for terms in design.terms.values() for term in terms if isinstance(term, UnrelatedTerm))
    if treatments is None and versus is None:
        return list(term.pairs)
    comparator = one_treatment(design, versus)["label"][0]
    direct = [a if b == comparator else b for a, b in term.pairs if comparator in (a, b)]
    wanted = direct if treatments is None else list(treatment_table(design, treatments)["label"])
    if missing := [name for name in wanted if name not in direct]:
        raise MbnmaError(
            f"A ume() model has only the direct comparisons, which for {comparator} are with {listed(direct)}, "
            f"not {listed(missing)}. Fit `treatment` or a dose curve to compare any pair."
        )
    return [(comparator, name) for name in wanted]
