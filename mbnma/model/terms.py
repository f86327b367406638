"""The terms of a right side, fitted to a network's labels, and how each applies to a set of arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from mbnma.curves.base import Curve, Features
from mbnma.errors import MbnmaError
from mbnma.formula.covariates import Columns

NO_LEVEL = ""


@dataclass(frozen=True, eq=False)
class Points:
    """Arms at which effects are wanted: the network's own, or others to predict.

    `labels` has the `treatment` (None for a dose that no trial gave), `agent` and `agent_class` of each, and
    `versus`, the baseline treatment that it is compared with. `study` is -1 for an arm outside the trials,
    whose covariates are then `covariates`, or else those of the average study.
    """

    labels: Mapping[str, np.ndarray]
    dose: np.ndarray
    study: np.ndarray
    covariates: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        study: np.ndarray,
        versus: np.ndarray,
        covariates: Mapping[str, object] | None = None,
    ) -> "Points":
        labels = {
            role: table[role].to_numpy(object, na_value=None)
            for role in ("treatment", "agent", "agent_class")
        }
        labels |= {"versus": versus, NO_LEVEL: np.full(len(table), NO_LEVEL, object)}
        return cls(labels, table["dose"].to_numpy(float), study, covariates or {})


@dataclass(frozen=True, eq=False)
class Source:
    """Where a term finds one coefficient: in a block, at the level named by the label `by`; or as a number."""

    name: str | float
    by: str = NO_LEVEL
    levels: Mapping[str, int] = field(default_factory=lambda: {NO_LEVEL: 0})

    def index(self, points: Points, active: np.ndarray) -> np.ndarray:
        # A level is absent only where the curve gives it no weight, as for an agent's missing steps.
        return np.array([self.levels.get(label, 0) for label in points.labels[self.by][active]], int)


@dataclass(frozen=True, eq=False)
class Bound:
    """A term at given points: it is `function(xp, *features, *coefficients)` at the `active` ones, else zero."""

    function: Callable[..., Any]
    active: np.ndarray
    features: Features
    coefficients: tuple[tuple[str | float, np.ndarray], ...]


class Term(Protocol):
    def bind(self, points: Points) -> Bound: ...


def _bound(
    function: Callable[..., Any], points: Points, active: np.ndarray, features: Features, *sources: Source
) -> Bound:
    return Bound(function, active, features, tuple((s.name, s.index(points, active)) for s in sources))


def _among(labels: np.ndarray, chosen: Any) -> np.ndarray:
    return np.array([label in chosen for label in labels], bool)


def _product(xp: Any, x: Any, coefficient: Any) -> Any:
    return coefficient * x


@dataclass(frozen=True, eq=False)
class LevelTerm:
    """One effect for each treatment, agent or class. `covered` holds the labels in `role` that have one."""

    role: str
    covered: frozenset[str]
    source: Source
    agents: frozenset[str] | None  # where `only=` limits the term

    def bind(self, points: Points) -> Bound:
        untried = _among(points.labels[self.role], {None})
        if (untried & (self.agents is None or _among(points.labels["agent"], self.agents))).any():
            raise MbnmaError(
                "This model has an effect for each treatment, so it says nothing of a dose that no trial gave. "
                "Fit a dose curve, such as dose_emax(agent)."
            )
        active = _among(points.labels[self.role], self.covered)
        return _bound(lambda xp, effect: effect, points, active, (), self.source)


@dataclass(frozen=True, eq=False)
class DoseTerm:
    """A dose curve for each of the agents whose tried doses are in `seen`."""

    curve: Curve
    seen: Mapping[str, np.ndarray]
    sources: tuple[Source, ...]

    def bind(self, points: Points) -> Bound:
        active = _among(points.labels["agent"], self.seen) & (points.dose > 0)
        agent, dose = points.labels["agent"][active], points.dose[active]
        by_agent = [self.curve.features(dose[agent == name], seen) for name, seen in self.seen.items()]
        back = np.argsort(np.concatenate([np.flatnonzero(agent == name) for name in self.seen]))
        features = tuple(np.concatenate(parts)[back] for parts in zip(*by_agent, strict=True))
        return _bound(self.curve.function, points, active, features, *self.sources)


@dataclass(frozen=True, eq=False)
class ModifierTerm:
    """One column of a study-level covariate, which acts on every arm but the reference."""

    columns: Columns
    column: int
    reference: str
    source: Source

    def bind(self, points: Points) -> Bound:
        active = (points.labels["treatment"] != self.reference) & (points.dose != 0)
        if self.source.by == "treatment" and _among(points.labels["treatment"][active], {None}).any():
            raise MbnmaError(
                "This model has a modifier for each treatment, so it says nothing of an untried dose."
            )
        values = np.r_[self.columns.values[:, self.column], self.columns.at(points.covariates)[self.column]]
        return _bound(_product, points, active, (values[points.study[active]],), self.source)


@dataclass(frozen=True, eq=False)
class UnrelatedTerm:
    """One effect for each pair of treatments that some study compares with its baseline arm."""

    name: str
    pairs: Sequence[tuple[str, str]]  # the effect is the second against the first

    def bind(self, points: Points) -> Bound:
        known = {pair: (k, 1.0) for k, pair in enumerate(self.pairs)}
        known |= {(second, first): (k, -1.0) for k, (first, second) in enumerate(self.pairs)}
        active = points.labels["treatment"] != points.labels["versus"]
        wanted = list(zip(points.labels["versus"][active], points.labels["treatment"][active], strict=True))
        if missing := [pair for pair in wanted if pair not in known]:
            raise MbnmaError(
                f"A ume() model has only the direct comparisons, and {missing[0][1]} against {missing[0][0]} is "
                "not among them. Fit `treatment` or a dose curve to compare any pair."
            )
        index, sign = np.array([known[pair] for pair in wanted]).reshape(-1, 2).T
        return Bound(_product, active, (sign,), ((self.name, index.astype(int)),))


@dataclass(frozen=True, eq=False)
class SplitTerm:
    """The disagreement of direct with indirect evidence: it is added to one treatment in the given studies."""

    name: str
    treatment: str
    studies: np.ndarray

    def bind(self, points: Points) -> Bound:
        active = (points.labels["treatment"] == self.treatment) & np.isin(points.study, self.studies)
        return _bound(lambda xp, omega: omega, points, active, (), Source(self.name))
