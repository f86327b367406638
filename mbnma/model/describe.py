"""A model in words: its equations, its priors and the choices that were made for it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mbnma.errors import listed
from mbnma.formula.spec import Effect, Modifier, Pooling, Side
from mbnma.model.blocks import block_name
from mbnma.model.density import BRANCH_WIDTH
from mbnma.model.design import Design
from mbnma.model.distributions import Prior
from mbnma.model.outcome import lag_unit
from mbnma.model.powers import event_time
from mbnma.model.scales import INTERCEPT

INDEX = {"treatment": "[treatment]", "agent": "[agent]", "class": "[class]", "shared": ""}


def equations(design: Design) -> list[str]:
    """Write the model from the outcome down to the random effects."""
    lines = [*_outcome(design), *_errors(design)]
    for parameter, side in zip(design.curve.parameters, design.spec.sides, strict=True):
        left = f"log {parameter.name}" if parameter.link == "log" else parameter.name
        lines += _side(design, side, left)
    for each in design.exchangeable:
        value, mean = (f"log {x}" if each.log else x for x in (each.name, f"{each.name}_mean"))
        lines.append(f"{value} ~ Normal({mean}, {each.name}_sd)")
    if design.random:
        lines.append(
            "gamma ~ Normal(0, sd): 0 in baseline arms, with correlation 1/2 between each study's other arms"
        )
    if len(design.correlated) > 1:
        lines.append(f"cor = the correlations between the gammas of {listed(design.correlated)}")
    if design.anchored:
        time = event_time(design.network)
        lines.append(f"sd and cor belong to the curve written with log(t / {time:.4g}) in place of log(t)")
    return lines


def _outcome(design: Design) -> Iterator[str]:
    network, curve, link = design.network, design.curve, design.likelihood.link.name
    mean = f"{INTERCEPT} + {curve.equation}" if INTERCEPT in design.blocks else curve.equation
    if network.likelihood == "survival":
        rule = {
            "integral": "the integral of h over the interval",
            "end": "h(t + dt) dt",
            "mid": "h(t + dt / 2) dt",
        }
        yield f"events ~ Binomial(at risk, 1 - exp(-H)), where H is {rule[curve.at]}"
        yield f"log h(t) = {mean}" + (
            f", held constant below t0 = {design.clock.t0:.4g}" if design.clock.t0 else ""
        )
    elif network.likelihood == "normal":
        yield "outcome ~ Normal(mean, se)"
        yield f"{ {'identity': 'mean', 'log': 'log mean', 'smd': 'mean / pooled SD'}[link] } = {mean}"
    elif network.likelihood == "poisson":
        yield from ("events ~ Poisson(rate exposure)", f"log rate = {mean}")
    else:
        offset = " + log(follow-up)" if design.likelihood.offset.any() else ""
        yield from ("events ~ Binomial(n, p)", f"{link} p = {mean}{offset}")


def _errors(design: Design) -> Iterator[str]:
    errors = design.spec.errors
    pattern = {"cs": "rho", "observed": "the observed correlation", "ar1": "rho^(visits apart)", None: ""}[
        errors.correlation
    ]
    if errors.correlation == "ar1" and errors.lag == "time":
        pattern = f"rho^(time apart / {lag_unit(errors, design.network):.4g})"
    if errors.on_residual:
        stationary = " / (1 - rho^2)" if errors.correlation == "ar1" else ""
        yield f"extra covariance of an arm's visits = sigma^2 {pattern}{stationary}"
        return
    if pattern:
        yield f"covariance of an arm's visits = se se {pattern}"
    if errors.residual:
        yield "extra variance of each visit = sigma^2"


def _side(design: Design, side: Side, left: str) -> Iterator[str]:
    name = side.parameter
    if not side.has_study_levels:
        yield f"{name} = {block_name(name, 'shared') if side.shared else f'{side.fixed:g}'}, in every arm"
        return
    terms = [_effect(effect) for effect in side.effects]
    terms += [_modifier(design, modifier) for modifier in side.modifiers if modifier.column is not None]
    if name in design.risk_centres:
        centre = design.risk_centres[name]
        terms.append(f"baseline_risk (reference's level {'-' if centre >= 0 else '+'} {abs(centre):.4g})")
    if design.split and name in design.split.parameters:
        terms.append(f"omega, for {design.split.second} in studies that also have {design.split.first}")
    contrast = f" + f_{name}(arm) - f_{name}(baseline arm)" if terms else ""
    yield f"{left} = {name}.study{contrast}{' + gamma' if side.random else ''}"
    if terms:
        yield f"f_{name} = {' + '.join(terms)}"


def _modifier(design: Design, modifier: Modifier) -> str:
    text = design.spec.text[slice(*modifier.span)]
    return f"beta[{modifier.by}] {text.partition(':')[2].strip()}" if modifier.by else f"beta {text}"


def _coefficient(name: str, how: Pooling, own: str) -> str:
    return f"{name}{INDEX.get(how, own)}" if isinstance(how, str) else f"{how:g}"


def _effect(effect: Effect) -> str:
    if effect.kind == "ume":
        return "effect[direct comparison]"
    own = INDEX["treatment" if effect.kind == "treatment" else "agent"]
    words = {"d": "dose"} | {name: _coefficient(name, how, own) for name, how in effect.pooling}
    equation = effect.curve.equation if effect.curve else "effect"
    text = re.sub(r"\w+", lambda word: words.get(word[0], word[0]), equation)
    return text if effect.only is None else f"{text} {{for {listed(effect.only)}}}"


def prior_table(design: Design) -> pd.Series:
    """Return each prior under a key that would replace it. A block whose entries agree has one row."""
    rows: dict[str, str] = {}
    for block in (block for block in design.blocks.values() if block.kind != "noise"):
        parts = [variable for variable in design.variables if variable.block is block]
        priors = {
            int(k): prior for part in parts for k, prior in zip(part.positions, part.priors, strict=True)
        }
        if block.kind == "cor":
            rows["cor"] = str(Prior("LKJ", (priors[len(priors) - 1].arguments[0],)))
        elif len(set(priors.values())) == 1:
            rows[block.name] = str(priors[0])
        else:
            rows |= {block.label(k): str(priors[k]) for k in sorted(priors)}
    return pd.Series(rows, name="prior", dtype=str)


def choices(design: Design) -> list[str]:
    """Say what was decided from the data that the formula does not show."""
    network, studies = design.network, design.network.studies
    notes = [f"Effects are against {network.reference}."]
    if design.curve.axis == "time":
        absolute = studies["absolute"].to_numpy()
        if np.ptp(absolute.astype(int)):
            notes.append(
                f"Absolute values, each with an intercept: {listed(studies['study'][absolute])}. The rest are changes."
            )
        else:
            notes.append(
                "Outcomes are absolute values: each study has an intercept."
                if absolute[0]
                else "Outcomes are changes from baseline."
            )
    if studies["contrast"].any():
        notes.append(
            f"Contrasts, which have no study level: {listed(studies['study'][studies['contrast']])}."
        )
    if design.curve.knots:
        knots = listed(f"{knot:.4g}" for knot in design.curve.knots(design.clock.seen))
        notes.append(f"The hazard's knots are at times {knots}.")
    if design.curve.ordered:
        first, second = design.curve.ordered
        notes.append(
            f"The prior keeps {first} above {second} in every arm, falling away beyond with SD {BRANCH_WIDTH} in logs."
        )
    return notes
