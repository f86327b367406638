"""The chance that a planned trial succeeds: one simulated trial, analysed by itself, for each posterior draw."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mbnma.errors import MbnmaError, listed
from mbnma.formula.spec import Errors
from mbnma.model.covariance import Covariance
from mbnma.model.design import Design
from mbnma.model.likelihood import Likelihood, Normal
from mbnma.results.answer import Answer
from mbnma.results.choices import has_follow_up, numbers, one_number, one_treatment, row_labels, shares
from mbnma.results.effects import Measure
from mbnma.results.hazards import Hazards
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario, Theta, curve_at, is_linear, need_consistency
from mbnma.results.table import Table, sentences

INTERVALS = 60  # into which a survival trial's follow-up is divided


@dataclass(frozen=True, eq=False)
class OneStudy(Scenario):
    """Each draw has the levels of one baseline study in turn, since a trial has its own and not their average."""

    def theta(self, draws: slice, linear: bool = False) -> Theta:
        theta = super().theta(draws)
        size, studies, _ = next(iter(theta.values())).shape
        position = np.arange(size)
        return {name: x[position, (position + draws.start) % studies, None] for name, x in theta.items()}


def assurance(
    posterior: Posterior,
    arms: Any,
    versus: Any,
    better: str | None,
    margin: float,
    time: float | None,
    sd: float | None,
    dropout: float,
    alpha: float,
    prob: float,
    **setting: Any,
) -> Table:
    """Return, for each planned arm, its chances against the comparator. See `Fit.assurance`."""
    design = posterior.design
    need_consistency(design, "predictions for a new trial")
    if better not in ("lower", "higher"):
        raise MbnmaError('Success needs the direction of benefit: give better="lower" or better="higher".')
    if time is None and (design.curve.axis != "none" or has_follow_up(design)):
        raise MbnmaError("Give the trial's duration as time=.")
    if time is not None and not one_number("time", time):
        raise MbnmaError("The trial's duration, time=, must be above 0.")
    kind = design.network.likelihood
    if (sd is not None and kind != "normal") or (one_number("dropout", dropout) and kind != "survival"):
        raise MbnmaError(f"sd= is for means and dropout= for survival, and this outcome is {kind}.")
    sign, margin = (1 if better == "higher" else -1), one_number("margin", margin, -np.inf)
    alpha = float(shares("alpha", one_number("alpha", alpha))[0])

    table, size = _planned(design, arms, versus)
    measure = Measure.of(design, time)
    levels = design.likelihood.link.name not in ("identity", "smd") or not is_linear(design)
    mean = Scenario.of(posterior, table, levels or bool(design.risk_centres), new_study=True, **setting)
    scenario = OneStudy(*(getattr(mean, field.name) for field in fields(mean)))
    rng = np.random.default_rng(posterior.seed)
    if kind == "survival":
        effect, z = _log_rank(scenario, size, measure.time[0], dropout, sign * margin, rng)
        words = "Each arm is compared by the log-rank test, and an effect is its average over the follow-up."
    else:
        likelihood, words = _likelihood(design, size, measure.time[0], sd)
        effect, z = _wald(scenario, likelihood, measure.time, sign * margin, rng)

    success = sign * z > special.ndtri(1 - alpha)
    chances = {"p_true": sign * effect > margin, "p_observed": sign * z > 0, "assurance": success}
    marks = scenario.extrapolated(measure.time)
    caption = sentences(
        f"The true {measure.name} in the planned trial: `treatment` minus `versus`; {better} is better.",
        f"A margin of {margin:g} is beaten by that effect with probability `p_true`, by the trial's estimate with "
        f"`p_observed`, and by its one-sided {100 * (1 - alpha):g}% confidence limit with `assurance`.",
        words,
        scenario.caption.replace("the average, draw by draw, over", "in turn, each of"),
    )
    result = Answer(
        effect[..., None],
        row_labels(table[:-1], table["label"].iloc[-1]).assign(n=size[:-1], n_versus=size[-1]),
        pd.DataFrame({"time": measure.time}),
        marks[:-1] | marks[-1],
        caption,
        measure.ratio,
        {name: hits.mean(0)[:, None] for name, hits in chances.items()},
    ).table(prob)
    for name in chances:  # the answer comes first, where a narrow screen still shows it
        result.insert(2, name, result.pop(name))
    result.attrs |= {"any": float(success.any(1).mean()), "all": float(success.all(1).mean())}
    return result


def _planned(design: Design, arms: Any, versus: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the planned treatments and their sizes, with the comparator last."""
    if not isinstance(arms, Mapping | pd.Series) or len(arms) < 2:
        raise MbnmaError('arms gives the sizes of two or more arms, as in {"Placebo": 150, ("A", 2.0): 300}.')
    table = pd.concat(
        [one_treatment(design, arm).astype(object) for arm, _ in arms.items()], ignore_index=True
    )
    size = numbers("Each arm's size", [n for _, n in arms.items()])
    if not size.all() or (design.network.likelihood != "poisson" and (size % 1).any()):
        raise MbnmaError(f"Each arm needs a whole number of patients above 0, not {listed(size)}.")
    if (twice := table["label"].duplicated()).any():
        raise MbnmaError(f"Two planned arms are both {table['label'][twice].iloc[0]}. Give it once.")
    comparator = one_treatment(design, versus)["label"][0]
    if comparator not in set(table["label"]):
        raise MbnmaError(
            f"The trial has no arm of {comparator}. Add one, or name its comparator with versus=."
        )
    order = np.argsort((table["label"] == comparator).to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True).astype({"dose": float}), size[order]


def _likelihood(design: Design, size: np.ndarray, time: float, sd: float | None) -> tuple[Likelihood, str]:
    """Return the likelihood of the planned arms' last visit, and a sentence on what it assumes."""
    own, ones = design.likelihood, np.ones(len(size))
    if design.network.likelihood == "poisson":
        return replace(own, multiplier=ones, offset=np.log(size)), "Sizes are exposures."
    if not isinstance(own, Normal):
        return replace(own, multiplier=size, offset=ones * (np.log(time) if has_follow_up(design) else 0)), ""
    sd, source = _usual_sd(design, time) if sd is None else (one_number("sd", sd), "")
    if not sd:
        raise MbnmaError("sd must be above 0.")
    # One visit has no correlation, but a residual() term's extra variance belongs to a new trial too.
    errors = own.covariance.errors
    errors = errors if errors.on_residual else Errors(residual=errors.residual)
    covariance = Covariance(errors, sd / np.sqrt(size), np.arange(len(size)), ones)
    unit = sd if own.link.name == "smd" else 1.0
    planned = replace(own, multiplier=unit * ones, offset=0 * ones, covariance=covariance)
    return planned, f"Patients have an SD of {sd:.3g}{source}."


def _usual_sd(design: Design, time: float) -> tuple[float, str]:
    rows = design.network.rows.dropna(subset="sd")
    if rows.empty:
        raise MbnmaError("The trials do not give the SD between patients. Give it as sd=.")
    if design.curve.axis != "time":
        return float(rows["sd"].median()), ", the median of the trials' arms"
    nearest = rows["time"].iloc[(rows["time"] - time).abs().argmin()]
    return float(rows["sd"][rows["time"] == nearest].median()), f", the arms' median at time {nearest:g}"


def _wald(
    scenario: Scenario, likelihood: Likelihood, time: np.ndarray, bound: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arm's true effect, and its estimate's standard score against `bound`, as [draw, arm]."""
    curve = curve_at(scenario.design, np.nan_to_num(time))
    eta = scenario.map(lambda theta: curve(theta)[:, 0, :, 0])
    observed = likelihood.draw(rng, eta, scenario.posterior.values)
    with np.errstate(invalid="ignore"):  # a mean below zero has no logarithm, and is no success
        estimate, se = replace(likelihood, observed=observed).crude()
    z = (estimate[:, :-1] - estimate[:, -1:] - bound) / np.hypot(se[..., :-1], se[..., -1:])
    return eta[:, :-1] - eta[:, -1:], z


def _log_rank(
    scenario: Scenario, size: np.ndarray, time: float, dropout: float, bound: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each arm's Mantel-Haenszel log hazard ratio, and its trial's score test of the ratio exp(`bound`)."""
    edges = np.linspace(0, time, INTERVALS + 1)
    survival = np.maximum(Hazards(scenario, len(size), None, None).survival(edges), np.finfo(float).tiny)
    hazard = np.maximum(-np.diff(np.log(survival)), 0)
    expected = size[:, None] * survival[..., :-1] * np.exp(-dropout * edges[:-1])
    weight = expected[:, :-1] * (expected[:, -1:] / (expected[:, :-1] + expected[:, -1:]))
    effect = np.log((weight * hazard[:, :-1]).sum(-1) / (weight * hazard[:, -1:]).sum(-1))

    at_risk = np.tile(size.astype(int), (len(hazard), 1))
    score, variance = np.zeros((2, *effect.shape))
    for k in range(INTERVALS):
        events, lost = interval_counts(at_risk, hazard[..., k], np.exp(-dropout * edges[1]), rng)
        exposure = at_risk - (events + lost) / 2
        own, both = exposure[:, :-1] * np.exp(bound), events[:, :-1] + events[:, -1:]
        share = own / np.maximum(own + exposure[:, -1:], np.finfo(float).tiny)
        score += events[:, :-1] - both * share
        variance += both * share * (1 - share)
        at_risk = at_risk - events - lost
    return effect, np.divide(score, np.sqrt(variance), out=np.zeros_like(score), where=variance > 0)


def interval_counts(
    at_risk: np.ndarray, hazard: np.ndarray, staying: Any, rng: np.random.Generator, exposed: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Draw an interval's events and censorings, given its cumulative hazard and the chance of not leaving.

    Those who leave are at risk for the share `exposed` of it.
    """
    stay = rng.binomial(at_risk, staying)
    before_leaving = rng.binomial(at_risk - stay, -np.expm1(-exposed * hazard))
    return before_leaving + rng.binomial(stay, -np.expm1(-hazard)), at_risk - stay - before_leaving
