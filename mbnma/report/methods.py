"""A methods paragraph, written from what was fitted."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mbnma.api import Fit
from mbnma.data.faults import counted
from mbnma.formula.spec import Effect, Modifier, Side
from mbnma.model.design import Design
from mbnma.model.outcome import lag_unit
from mbnma.sampling.diagnostics import LEAST_ESS, MOST_DIVERGENT, MOST_R_HAT

if TYPE_CHECKING:
    from mbnma.workflow.ladder import Ladder

_POOLING = {
    "shared": "shared by all",
    "class": "common within each class",
    "exchangeable": "exchangeable",
}


def methods(fit: Fit, ladder: "Ladder | None", prob: float, checks: list[str]) -> str:
    """Return the paragraph. `checks` names the tests of consistency that were run."""
    design, network = fit.model.design, fit.network
    dosed = any(effect.kind == "dose" for side in design.spec.sides for effect in side.effects)
    kind = "model-based " * (dosed or design.curve.axis == "time")
    sentences = [
        f"We did a Bayesian {kind}network meta-analysis of {counted(len(network.studies), 'study', 'studies')} "
        f"({len(network.arms)} arms) of {len(network.treatments)} treatments, with {network.reference} as the "
        "reference.",
        *_outcome(design),
        *_effects(design),
        *_errors(design),
        *_priors(fit),
        *_sampling(fit),
        *(_selection(ladder) if ladder else ()),
        *([f"Consistency was assessed by {_joined(checks)}."] if checks else ()),
        f"Estimates are posterior medians with {100 * prob:g}% equal-tailed credible intervals, unless marked.",
    ]
    return " ".join(sentences)


def _joined(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _outcome(design: Design) -> Iterator[str]:
    network, curve, link = design.network, design.curve, design.likelihood.link.name
    call = design.spec.text[slice(*design.spec.span)].strip()
    if network.likelihood == "survival":
        rule = {
            "integral": "the hazard integrated over the interval",
            "end": "the hazard at the interval's end",
            "mid": "the hazard at the interval's middle",
        }[curve.at]
        part = "the observed part" if network.settings["trials"] else "half"
        yield (
            f"Events in each interval were binomial, with a probability given by {rule}; censored patients counted "
            f"for {'all' if network.settings['censoring'] == 'end' else part} of their last interval."
        )
        yield f"The log hazard followed {call}, that is, {curve.equation}."
        return
    outcome = {
        "normal": "Means were normal with known standard errors",
        "binomial": "Numbers of events were binomial",
        "poisson": "Numbers of events were Poisson over person-time",
    }[network.likelihood]
    scale = "standardised by each study's pooled SD" if link == "smd" else f"with the {link} link"
    offset = network.likelihood == "binomial" and design.likelihood.offset.any()
    yield f"{outcome}, {scale}{' and the log of follow-up as an offset' * bool(offset)}."
    if contrasts := int(network.studies["contrast"].sum()):
        yield f"Contrasts with a baseline arm were the data in {counted(contrasts, 'study', 'studies')}."
    if curve.axis == "time":
        yield f"The mean over time followed {call}, that is, {curve.equation}."
        if absolute := int(network.studies["absolute"].sum()):
            yield f"An intercept was added in {counted(absolute, 'study', 'studies')} of absolute values."


def _effects(design: Design) -> Iterator[str]:
    sides = design.spec.sides
    if not design.network.studies["contrast"].all():
        free = [side.parameter for side in sides if side.has_study_levels]
        which = f" of {_joined(free)}" if free and design.curve.axis != "none" else ""
        if free:
            yield f"Each study had its own level{which}, so that treatments were compared within studies."
    alike: dict[str, list[str]] = {}
    for side, parameter in zip(sides, design.curve.parameters, strict=True):
        if side.has_study_levels:
            alike.setdefault(_side(design, side), []).append(
                "log " * (parameter.link == "log") + side.parameter
            )
        else:
            value = "estimated as one value" if side.shared else f"fixed at {side.fixed:g}"
            yield f"The parameter {side.parameter} was {value} for all arms."
    for words, names in alike.items():
        yield f"{'There' if design.curve.axis == 'none' else f'On {_joined(names)} there'} {words}."
    if design.random:
        which = "" if design.curve.axis == "none" else f" on {_joined(list(design.random))}"
        between = f", correlated between {_joined(list(design.correlated))}" if design.correlated[1:] else ""
        yield (
            f"Treatment effects{which} varied between studies as normal random effects{between}, with a "
            "correlation of 1/2 between the contrasts of a multi-arm study."
        )
    else:
        yield "There were no random effects between studies."


def _side(design: Design, side: Side) -> str:
    effects = _joined([_effect(effect) for effect in side.effects] or ["no treatment effect"])
    modifiers = [_modifier(design, modifier) for modifier in side.modifiers]
    return f"was {effects}" + (f", modified by {_joined(modifiers)}" if modifiers else "")


def _effect(effect: Effect) -> str:
    if effect.kind == "ume":
        return "an unrelated mean effect for each direct comparison, with no assumption of consistency"
    if effect.curve:
        words = f"a dose-response curve for each agent ({effect.curve.equation}, at dose d)"
    else:
        words = f"an effect for each {effect.kind}"
    pooled = [
        f"{name} {_POOLING[how]}" if isinstance(how, str) else f"{name} fixed at {how:g}"
        for name, how in effect.pooling
        if how not in ("agent", "treatment")
    ]
    words += f" among {_joined(list(effect.only))}" if effect.only else ""
    return words + (f", with {_joined(pooled)}" if pooled else "") + ", assuming consistency"


def _modifier(design: Design, modifier: Modifier) -> str:
    if modifier.column is None:
        return "the estimated baseline risk"
    return f"the study-level covariate {design.spec.text[slice(*modifier.span)]}"


def _errors(design: Design) -> Iterator[str]:
    errors = design.spec.errors
    if not (design.network.longitudinal or errors.residual):
        return
    pattern = {
        None: "independent",
        "cs": "equally correlated",
        "observed": "correlated as observed in the trials",
        "ar1": "first-order autoregressive in the number of visits between them",
    }[errors.correlation]
    if errors.correlation == "ar1" and errors.lag == "time":
        pattern = f"first-order autoregressive in time, with rho for a gap of {lag_unit(errors, design.network):.4g}"
    if errors.on_residual:
        yield f"Beyond the known standard errors, an arm's visits had residuals that were {pattern}."
        return
    if design.network.longitudinal:
        yield f"The errors of an arm's visits were {pattern}."
    if errors.residual:
        yield "An independent residual variance was added to the known one."


def _priors(fit: Fit) -> Iterator[str]:
    given = fit.model.given_priors
    if given == "vague":
        yield "Priors were vague, as listed in the table of priors."
        return
    own = [f"{key} ~ {prior}" for key, prior in given.items()] if isinstance(given, dict) else []
    start = f"We set the priors {_joined(own)}; any others" if own else "Priors"
    yield f"{start} were weakly informative defaults scaled to the data, as listed in the table of priors."


def _sampling(fit: Fit) -> Iterator[str]:
    chains, draws = fit.draws.statistics["diverging"].shape
    yield (
        f"The posterior was sampled by the No-U-Turn sampler in mbnma {fit.versions['mbnma']}, with "
        f"{counted(chains, 'chain')} of {draws} draws after warm-up."
    )
    yield (
        f"Convergence (R-hat at most {MOST_R_HAT}, bulk and tail effective sample sizes of at least {LEAST_ESS}, "
        f"and at most {MOST_DIVERGENT:.1%} of draws divergent) was {'reached' if fit.converged else 'NOT reached'}."
    )


def _selection(ladder: "Ladder") -> Iterator[str]:
    ranked = counted(int(ladder.table["rank"].notna().sum()), "ranked model")
    yield (
        f"This model had the highest expected log predictive density among {ranked}, by leave-one-{ladder.unit}-out "
        "cross-validation; its intervals do not allow for that choice."
    )
