"""The study levels on which an answer is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, listed
from mbnma.model.design import Design
from mbnma.model.scales import INTERCEPT
from mbnma.results.choices import as_list, has_follow_up, numbers, one_of
from mbnma.results.posterior import Posterior

OUTCOME = "outcome"


@dataclass(frozen=True, eq=False)
class Baseline:
    """Studies to average over, and `values`, [draw] on the link scale, that replace the reference's levels.

    There are no studies if the values say everything, or if every study gives only contrasts.
    """

    studies: np.ndarray
    values: Mapping[str, np.ndarray]
    named: bool
    words: str


def choose_baseline(posterior: Posterior, given: Any = None) -> Baseline:
    """Read `baseline=`: nothing, one study or several, or the reference's curve parameters by name."""
    design = posterior.design
    network = design.network
    labels = network.studies["study"].to_numpy(object)
    if isinstance(given, pd.Series) and set(given.index) <= {*design.parameters, OUTCOME}:
        given = given.to_dict()
    if given is not None and not isinstance(given, Mapping):
        studies = _named(design, given)
        words = "study" if len(studies) == 1 else "the average, draw by draw, over studies"
        return Baseline(studies, {}, True, f"{words} {listed(labels[studies], 8)}")

    values = dict(_value(posterior, name, value) for name, value in (given or {}).items())
    if len(values) < len(given or {}):
        raise MbnmaError(f"Give the baseline's y or its {OUTCOME}, not both.")
    stated = ", ".join(_stated(design, name, value) for name, value in (given or {}).items())
    stated = stated and f"{network.reference} with {stated}"
    free = {side.parameter for side in design.spec.sides if side.has_study_levels}
    if values and free | ({INTERCEPT} & set(design.parameters)) <= values.keys():
        return Baseline(np.zeros(0, int), values, False, stated)

    with_levels = ~network.studies["contrast"].to_numpy()
    holding = with_levels & (network.arms["treatment"].to_numpy()[design.baseline] == network.reference)
    studies = np.flatnonzero(holding if holding.any() else with_levels)
    kind = f"of {network.reference}" if holding.any() else "with arm means"
    words = f"the average, draw by draw, over the {len(studies)} studies {kind}"
    if len(studies) == 1:
        words = f"{labels[studies[0]]}, the one study {kind}"
    return Baseline(studies, values, False, f"{stated}, and otherwise {words}" if stated else words)


def how_to_give(design: Design) -> str:
    """Return an example of a baseline given by value."""
    by_outcome = design.curve.axis == "none" and not has_follow_up(design)
    names = [OUTCOME] if by_outcome else design.curve.names
    return "baseline={" + ", ".join(f'"{name}": ...' for name in names) + "}"


def _named(design: Design, given: Any) -> np.ndarray:
    position = {label: k for k, label in enumerate(design.network.studies["study"])}
    try:
        studies = [position[one_of("study", name, position)] for name in as_list(given)]
    except MbnmaError as error:
        raise MbnmaError(f"{error} To give values, write {how_to_give(design)}.") from None
    if not studies:
        raise MbnmaError("baseline must name at least one study.")
    return np.unique(studies)


def _value(posterior: Posterior, name: Any, given: Any) -> tuple[str, np.ndarray]:
    design = posterior.design
    extra = {"none": [OUTCOME], "time": [INTERCEPT]}.get(design.curve.axis, [])
    name = one_of("baseline value", name, [*design.curve.names, *extra])
    values = numbers(f"The baseline's {name}", given, -np.inf)
    if name == OUTCOME and has_follow_up(design):
        raise MbnmaError(
            'The risk depends on the follow-up here. Give the log of the event rate, as baseline={"y": ...}.'
        )
    with np.errstate(all="ignore"):
        if name == OUTCOME:
            linked = design.likelihood.link.forward(values)
        else:
            logged = any(p.name == name and p.link == "log" for p in design.curve.parameters)
            linked = np.log(values) if logged else values
    probability = name == OUTCOME and design.network.likelihood == "binomial"
    if not np.isfinite(linked).all() or (probability and values.max() >= 1):
        allowed = "a probability between 0 and 1" if probability else "above 0"
        raise MbnmaError(f"The baseline's {name} must be {allowed}, not {given!r}.")
    if len(linked) != posterior.shape[0] * posterior.shape[1]:
        # Samples of one length get the same picks, so that joint draws of several parameters stay joint.
        linked = linked[
            np.random.default_rng(posterior.seed).integers(len(linked), size=np.prod(posterior.shape))
        ]
    return "y" if name == OUTCOME else name, linked


def _stated(design: Design, name: str, given: Any) -> str:
    link = design.likelihood.link.name
    scale = f" on the {link} scale" if name in ("y", INTERCEPT) and link != "identity" else ""
    values = numbers(name, given, -np.inf)
    return (
        f"{name} {values[0]:g}{scale}" if len(values) == 1 else f"{name} drawn from the values given{scale}"
    )
