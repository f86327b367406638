"""What a simulation study estimates. The truth and the estimate come from the same function."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError, suggest
from mbnma.model.design import Design
from mbnma.model.reported import reported
from mbnma.results.choices import one_number, one_of, one_treatment
from mbnma.results.effects import effect_draws
from mbnma.results.posterior import Posterior
from mbnma.results.scenario import Scenario as Setting
from mbnma.sampling.diagnostics import key_label

LOG_LIKELIHOOD = "log_likelihood"


@dataclass(frozen=True)
class Target:
    """An effect to estimate in a simulation study, named as for `Fit.effects`.

    An analysis with no time course offers its one contrast, whatever the `parameter` or `time`.

    Parameters
    ----------
    treatment, versus
        Each a label or (agent, dose). `versus` defaults to the reference.
    parameter, time
        The curve parameter, or the time, on which they are compared.
    absolute
        Whether to take the treatment's own `parameter` instead, on its link scale, averaged over the studies
        of the reference.
    """

    treatment: Any
    versus: Any = None
    parameter: str | None = None
    time: float | None = None
    absolute: bool = False

    def __post_init__(self) -> None:
        if self.time is not None:
            one_number("time", self.time)
        if self.absolute and (self.versus is not None or self.time is not None):
            raise MbnmaError("An absolute target is one treatment's parameter, so it has no versus or time.")


def true_value(target: Target | str, truth: Posterior) -> float:
    """Return a target's value in the truth. The log likelihood has none until it meets a fit's data."""
    return np.nan if target == LOG_LIKELIHOOD else float(target_draws(target, truth, truth)[0])


def target_draws(target: Target | str, truth: Posterior, fit: Posterior) -> np.ndarray:
    """Return a target's draws in a fit, against the reference of the truth."""
    reference = truth.design.network.reference
    if isinstance(target, Target):
        return _effect(target, fit, reference)
    if target == LOG_LIKELIHOOD:
        return fit.design.likelihood.log_density(numeric, fit.predictor(), fit.values).sum(-1)
    if fit.design.network.reference != reference:
        raise MbnmaError(f"This analysis's coefficients are not against {reference}. Use a Target.")
    return _coefficient(target, fit)


def true_log_likelihood(truth: Posterior, fitted: Design) -> float:
    """Return the log likelihood of a fit's data at the true values."""
    true = truth.design
    arms = [design.network.arms[["study", "arm", "baseline"]] for design in (true, fitted)]
    same = true.spec.text == fitted.spec.text and true.blocks.keys() == fitted.blocks.keys()
    if not (same and arms[0].equals(arms[1])):
        raise MbnmaError(f"{LOG_LIKELIHOOD} needs the scenario's own formula, studies and baseline arms.")
    return float(target_draws(LOG_LIKELIHOOD, truth, Posterior(fitted, truth.variables, 0))[0])


def _effect(target: Target, posterior: Posterior, reference: str) -> np.ndarray:
    design = posterior.design
    own = one_treatment(design, target.treatment)
    timeless = design.curve.axis == "none"
    if target.absolute:
        name = one_of("curve parameter", target.parameter or "y", design.curve.names)
        return Setting.of(posterior, own).parameters()[name][:, 0]
    time, parameter = (None, None) if timeless else (target.time, target.parameter)
    versus = reference if target.versus is None else target.versus
    return effect_draws(posterior, time, [target.treatment], versus, parameter).draws[:, 0, 0]


def _coefficient(key: str, posterior: Posterior) -> np.ndarray:
    keys, draws = reported(posterior.design, posterior.values, studies=True)
    labels = [key_label(each) for each in keys]
    if key not in labels:
        raise MbnmaError(f"{posterior.design.spec.text} has no coefficient {key!r}. {suggest(key, labels)}")
    return draws[:, labels.index(key)]
