"""Chosen treatments on a chosen baseline, taken through the mean function a few draws at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError, listed, suggest
from mbnma.model.design import Design, Layout
from mbnma.model.grid import at_times
from mbnma.model.mean import response, structure, study_levels
from mbnma.model.scales import INTERCEPT
from mbnma.model.terms import ModifierTerm, Points
from mbnma.results.baseline import Baseline, choose_baseline, how_to_give
from mbnma.results.choices import one_of, treatment_table
from mbnma.results.posterior import Posterior
from mbnma.results.table import sentences

Theta = dict[str, np.ndarray]  # curve parameters on their link scales, each [draw, study, treatment]
CHUNK = 2**17  # numbers in one working array, which then stays in the processor's cache
SETTINGS = ("baseline", "covariates", "new_study")


@dataclass(frozen=True, eq=False)
class Stratum:
    """Baseline studies in which the treatments have the same contrasts against the baseline arm, `base`."""

    studies: np.ndarray
    base: str
    layout: Layout


@dataclass(frozen=True, eq=False)
class Scenario:
    """`treatments` is a `treatment_table`. Without `uses_levels`, the answer is the same on any study level."""

    posterior: Posterior
    treatments: pd.DataFrame
    baseline: Baseline
    covariates: Mapping[str, object]
    new_study: bool
    uses_levels: bool

    @classmethod
    def of(
        cls, posterior: Posterior, treatments: pd.DataFrame, uses_levels: bool = True, **setting: Any
    ) -> "Scenario":
        """Check a question's `baseline`, `covariates` and `new_study`."""
        design = posterior.design
        if unknown := [name for name in setting if name not in SETTINGS]:
            raise MbnmaError(f"This answer has no option {unknown[0]!r}. {suggest(unknown[0], SETTINGS)}")
        new_study = setting.get("new_study", False)
        if not isinstance(new_study, bool | np.bool_):
            raise MbnmaError(f"new_study must be True or False, not {new_study!r}.")
        baseline = choose_baseline(posterior, setting.get("baseline"))
        only_contrasts = design.network.studies["contrast"].to_numpy()[baseline.studies]
        if uses_levels and not baseline.values and (only_contrasts.any() or not len(only_contrasts)):
            raise MbnmaError(
                "A study that gives only contrasts has no level to predict from. Name a study with arm means, or "
                f"give the outcome on {design.network.reference} as {how_to_give(design)}."
            )
        covariates = _covariates(design, setting.get("covariates"))
        return cls(posterior, treatments, baseline, covariates, bool(new_study), uses_levels)

    @property
    def design(self) -> Design:
        return self.posterior.design

    @property
    def own_covariates(self) -> bool:
        """Whether effects are those at the covariates of the named studies."""
        return self.baseline.named and not self.covariates

    @cached_property
    def strata(self) -> list[Stratum]:
        design, studies = self.design, self.baseline.studies
        if not len(studies) or not (self.uses_levels or self.baseline.named or design.unrelated):
            return [self._stratum(np.zeros(1, int), 0, -1)]
        base = design.network.arms["treatment_index"].to_numpy()[design.baseline]
        particular = bool(modifiers(design) or design.split)
        groups = defaultdict(list)
        for study in studies:
            apart = particular and (self.own_covariates or base[study] != 0)
            groups[base[study], study if apart else -1].append(study)
        return [self._stratum(np.array(members), *key) for key, members in groups.items()]

    def _stratum(self, studies: np.ndarray, base: int, study: int) -> Stratum:
        size, arm = len(self.treatments), self.design.network.treatments.iloc[[base]]
        name = arm["treatment"].iloc[0]
        # A baseline arm keeps its own study's covariates, which its level was measured at.
        where = np.r_[np.full(size, study if self.own_covariates else -1), study]
        table = pd.concat([self.treatments[arm.columns].astype(object), arm.astype(object)])
        points = Points.of(table, where, np.full(size + 1, name, object), self.covariates)
        return Stratum(
            studies, name, self.design.layout(points, np.arange(size), np.full(size, size), where[:-1])
        )

    @property
    def studies(self) -> np.ndarray:
        """The studies along the second axis of a `Theta`."""
        return np.concatenate([stratum.studies for stratum in self.strata])

    @cached_property
    def absolute(self) -> bool:
        """Whether a time course starts from an intercept. An average with studies of changes cannot."""
        absolute = self.design.network.studies["absolute"].to_numpy()[self.baseline.studies]
        return INTERCEPT in self.baseline.values or (INTERCEPT in self.design.parameters and absolute.all())

    @cached_property
    def _noise(self) -> list[Theta]:
        """Standardised random effects of a new study. A treatment's do not depend on what else is asked for."""
        random, size = self.design.random if self.new_study else (), np.prod(self.posterior.shape)

        def z(name: str, label: str) -> np.ndarray:
            seed = [self.posterior.seed, crc32(name.encode()), crc32(label.encode())]
            return np.random.default_rng(seed).standard_normal((size, 1, 1)) * np.sqrt(0.5)

        own = {name: np.concatenate([z(name, k) for k in self.treatments["label"]], -1) for name in random}
        against = {
            base: {name: own[name] - z(name, base) for name in random}
            for base in {s.base for s in self.strata}
        }
        return [against[stratum.base] for stratum in self.strata]

    def theta(self, draws: slice, linear: bool = False) -> Theta:
        """Return the curve parameters in some draws. For a `linear` answer, only their mean over studies."""
        design = self.design
        values = {name: x[draws] for name, x in self.posterior.values.items()}
        lifted = {name: x[:, None] for name, x in values.items()}
        size = len(next(iter(values.values())))
        parts = []
        for stratum, noise in zip(self.strata, self._noise, strict=True):
            levels = study_levels(numeric, design, values, stratum.studies)
            levels = {
                name: x.mean(-1)[..., None, None] if linear else x[..., None] for name, x in levels.items()
            }
            levels |= {name: x[draws, None, None] for name, x in self.baseline.values.items()}
            if not self.absolute:
                levels.pop(INTERCEPT, None)
            noise = {name: z[draws] for name, z in noise.items()}
            theta = structure(numeric, design, lifted, stratum.layout, noise, levels)
            shape = (size, 1 if linear else len(stratum.studies), len(self.treatments))
            parts.append({name: np.broadcast_to(x, shape) for name, x in theta.items()})
        if len(parts) == 1:
            return parts[0]
        joined = {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}
        weights = [len(stratum.studies) for stratum in self.strata]
        return (
            {name: np.average(x, 1, weights, keepdims=True) for name, x in joined.items()}
            if linear
            else joined
        )

    def map(
        self, function: Callable[[Theta], np.ndarray], width: int = 1, linear: bool = False
    ) -> np.ndarray:
        """Apply a function that needs `width` numbers for each curve, and returns [draw, ...], to all draws."""
        curves = len(self.treatments) * (len(self.strata) if linear else len(self.studies))
        size = int(np.prod(self.posterior.shape))
        outer, inner = max(1, CHUNK // curves), max(1, CHUNK // (curves * width))
        result = np.empty(0)
        for start in range(0, size, outer):
            theta = self.theta(slice(start, start + outer), linear)
            for k in range(0, min(outer, size - start), inner):
                part = function({name: x[k : k + inner] for name, x in theta.items()})
                result = result if len(result) else np.empty((size, *part.shape[1:]))
                result[start + k : start + k + len(part)] = part
        return result

    def parameters(self) -> Theta:
        """Return each curve parameter, [draw, treatment], averaged over the baseline on its link scale."""
        names = self.design.curve.names
        stacked = self.map(lambda theta: np.stack([theta[name][:, 0] for name in names], 1), linear=True)
        return dict(zip(names, stacked.swapaxes(0, 1), strict=True))

    @cached_property
    def follow_up(self) -> np.ndarray:
        """The time up to which trials inform each treatment's answer: its own follow-up and the baseline's."""
        rows, own = self.design.network.rows, self.treatments["follow_up"].to_numpy(float)
        if not self.uses_levels or not len(self.baseline.studies) or "time" not in rows:
            return own
        ends = (rows["time"] + rows.get("dt", 0))[rows["study_index"].isin(self.baseline.studies)]
        return np.minimum(own, ends.max())

    def extrapolated(self, time: np.ndarray) -> np.ndarray:
        """Mark, as [treatment, time], what lies beyond the doses, follow-up or covariates of the trials."""
        outside = self.treatments["outside"].to_numpy(bool)
        for term in modifiers(self.design):
            seen, asked = term.columns.values[:, term.column], term.columns.at(self.covariates)[term.column]
            slack = 1e-9 * np.ptp(seen)
            outside = outside | (not seen.min() - slack <= asked <= seen.max() + slack)
        return outside[:, None] | (time > self.follow_up[:, None] * (1 + 1e-9))

    @property
    def caption(self) -> str:
        """Say which baseline, covariates and random effects the answer is for."""
        columns = dict.fromkeys(term.columns.column for term in modifiers(self.design))
        parts = [f"{name} = {value}" for name, value in self.covariates.items()]
        if rest := [name for name in columns if name not in self.covariates]:
            whose = "the named studies" if self.own_covariates else "the average study"
            parts.append(f"{listed(rest)} as in {whose}")
        effects = "Effects are the network's means, not a study's own." if self.baseline.named else ""
        if self.new_study:
            effects = "Effects are those of a new study, so they include the variation between studies."
        shown = self.uses_levels or (self.own_covariates and columns)
        return sentences(
            f"Baseline: {self.baseline.words}." if shown else "",
            f"Covariates: {'; '.join(parts)}." if parts else "",
            effects if self.design.random else "",
        )


def modifiers(design: Design) -> list[ModifierTerm]:
    return [term for terms in design.terms.values() for term in terms if isinstance(term, ModifierTerm)]


def _covariates(design: Design, given: Any) -> dict[str, object]:
    if given is None:
        return {}
    if not isinstance(given, Mapping | pd.Series):
        raise MbnmaError(f'covariates must give values by name, such as {{"age": 60}}, not {given!r}.')
    known = dict.fromkeys(term.columns.column for term in modifiers(design))
    return {
        name if name in known else one_of("effect modifier in this model called", name, known): value
        for name, value in given.items()
    }


def is_linear(design: Design) -> bool:
    """Whether the curve is linear in all that differs between studies, so that levels can be averaged first."""
    pairs = zip(design.curve.parameters, design.spec.sides, strict=True)
    return design.curve.linear and not any(p.link == "log" and side.has_study_levels for p, side in pairs)


def curve_at(design: Design, time: np.ndarray) -> Callable[[Theta], np.ndarray]:
    """Return the function from curve parameters to the linear predictor, with a last axis of times."""
    grid = at_times(design.clock, np.zeros(1, int), time.ravel())
    grid = replace(grid, features=tuple(feature.reshape(time.shape) for feature in grid.features))

    def predictor(theta: Theta) -> np.ndarray:
        eta = response(numeric, design, {name: x[..., None] for name, x in theta.items()}, grid)
        return np.broadcast_to(eta, (*eta.shape[:-1], time.shape[-1]))

    return predictor


def need_consistency(design: Design, what: str) -> None:
    """Refuse an answer that would join the separate comparisons of an unrelated mean effects model."""
    if design.unrelated:
        raise MbnmaError(
            f"A ume() model does not assume consistency, so it has no {what}. effects() gives its direct "
            "comparisons; fit `treatment` or a dose curve for the rest."
        )


def predicted_treatments(posterior: Posterior, treatments: Any, baseline: Any) -> pd.DataFrame:
    """Return the treatments to predict. A ume() model can predict only those that the named studies all gave."""
    design = posterior.design
    table = treatment_table(design, treatments)
    if not design.unrelated:
        return table
    chosen, arms = choose_baseline(posterior, baseline), design.network.arms
    given = [set(arms["treatment"][arms["study_index"] == study]) for study in chosen.studies]
    shared = table["label"].isin(set.intersection(*given) if chosen.named else ())
    if not (shared.any() if treatments is None else shared.all()):
        need_consistency(design, "predictions, except of a study's own treatments with baseline= naming it")
    return table[shared]
