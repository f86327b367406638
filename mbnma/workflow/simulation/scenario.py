"""A way of making trials: a formula, a design and the true coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.curves import namespace as numeric
from mbnma.data import Network
from mbnma.errors import DataError, PriorError
from mbnma.formula import parse
from mbnma.formula.spec import Errors
from mbnma.model.design import Design
from mbnma.model.mean import fitted_predictor
from mbnma.model.reported import reported
from mbnma.results.choices import one_number
from mbnma.sampling.diagnostics import key_label
from mbnma.sampling.draws import Settings
from mbnma.workflow.simulation.outcomes import Patients, draw_patients, draw_survival
from mbnma.workflow.simulation.template import template
from mbnma.workflow.simulation.truth import Truth, make_world

Seed = int | np.random.SeedSequence | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class Replicate:
    """One simulated network, with the model and the values, as [1, level], that made it."""

    network: Network
    design: Design
    values: Mapping[str, np.ndarray]


class Scenario:
    """A checked recipe for simulated networks. Its arguments are those of `simulate`, without the seed."""

    def __init__(
        self,
        formula: str,
        design: Any,
        truth: Truth,
        *,
        times: Any = None,
        covariance: Any = None,
        dropout: float = 0.0,
        link: str | None = None,
        **keywords: Any,
    ) -> None:
        spec = parse(formula)
        self.patients: Patients | None = None if covariance is None else Patients.read(covariance)
        self.template: Network = template(
            design,
            keywords,
            hazard=spec.curve.axis == "hazard",
            absolute=isinstance(truth, Mapping) and any(str(key).startswith("intercept") for key in truth),
            times=times,
            patient_times=self.patients.times if self.patients else None,
            patients=self.patients is not None,
        )
        if self.patients:
            if spec.errors.residual or spec.errors.correlation not in (None, "observed"):
                raise spec.error(spec.errors.span, "covariance= already sets the errors. Remove this term.")
            spec = replace(spec, errors=Errors())
        dropout = one_number("dropout", dropout)
        if dropout and self.template.likelihood != "survival":
            raise DataError("dropout= is for survival data. In other designs, let n fall between visits.")
        self.world = make_world(spec, self.template, truth, link)
        self.formula, self.truth, self.dropout, self.link = formula, dict(truth), dropout, link
        self._roots = self.patients.roots(self.template) if self.patients else None

        table, rows = self.template.table, self.template.rows
        keys = [name for name in ("study", "arm", "time") if name in rows]
        self._in_table = pd.MultiIndex.from_frame(table[keys]).get_indexer(
            pd.MultiIndex.from_frame(rows[keys])
        )

    @property
    def coefficients(self) -> list[str]:
        """The true model's rows in `Fit.summary`, as keys such as ``"emax.ed50[A]"``."""
        return [key_label(key) for key in reported(*self.world.draw(np.random.default_rng(0)))[0]]

    def simulate(self, seed: Seed = None) -> Network:
        """Return one simulated network."""
        return self.replicate(seed).network

    def replicate(self, seed: Seed = None) -> Replicate:
        """Return one simulated network, and the coefficients behind it."""
        if not isinstance(seed, np.random.SeedSequence | np.random.Generator):
            seed = Settings(seed=seed).seed
        rng, source = np.random.default_rng(seed), self.template
        design, values = self.world.draw(rng)
        with np.errstate(all="ignore"):
            eta = np.broadcast_to(fitted_predictor(numeric, design, values), (1, design.grid.size))
            mean = design.likelihood.mean(numeric, eta)[0]
        self._check(mean, design)

        table, correlations = source.table.drop(columns="trials", errors="ignore"), source.correlation_table
        if self._roots:
            columns, correlations = draw_patients(source, self._roots, mean, rng)
        elif source.likelihood == "survival":
            columns = draw_survival(source, np.exp(eta[0].clip(max=700)), self.dropout, rng)
        else:
            outcome = "y" if source.likelihood == "normal" else "events"
            columns = {outcome: design.likelihood.draw(rng, eta, values)[0]}
        for name, column in columns.items():
            whole = np.array(table[name], float) if name in table else np.full(len(table), np.nan)
            whole[self._in_table] = column
            table[name] = whole
        if source.likelihood == "survival":
            table = table[table["at_risk"] > 0]
        settings: dict[str, Any] = source.settings | {"trials": None} | {name: name for name in columns}
        return Replicate(Network(table, correlations=correlations, **settings), design, values)

    def _check(self, mean: np.ndarray, design: Design) -> None:
        binomial = self.template.likelihood == "binomial"
        if (wrong := ~np.isfinite(mean) | (binomial & (mean > design.likelihood.multiplier))).any():
            row = self.template.rows.iloc[wrong.argmax()]
            what = "a probability above 1" if binomial else "no finite outcome"
            raise PriorError(
                f"The truth gives {what} in study {row['study']!r}, arm {row['arm']!r}. Study levels and effects "
                "are on each parameter's link scale: for a rate or an et50, its logarithm."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        patients = self.patients
        covariance = patients and (
            patients.matrix
            if patients.times is None
            else pd.DataFrame(patients.matrix, patients.times, patients.times)
        )
        return _rebuilt, (self.formula, self.template, self.truth, covariance, self.dropout, self.link)

    def __repr__(self) -> str:
        size = f"{len(self.template.studies)} studies, {len(self.template.arms)} arms"
        return f"Scenario: {self.formula} ({self.template.likelihood}; {size})"


def _rebuilt(
    formula: str, design: Network, truth: Truth, covariance: Any, dropout: float, link: str | None
) -> Scenario:
    return Scenario(formula, design, truth, covariance=covariance, dropout=dropout, link=link)


def simulate(formula: str, design: Any, truth: Truth, seed: Seed = None, **options: Any) -> Network:
    """Simulate a network of trials from a formula and true values.

    Parameters
    ----------
    formula
        The true model.
    design
        A DataFrame or file like those that `Network` reads, without the outcome. Its columns choose the
        likelihood: `se`, or `sd` and `n`, for means; `n` alone for events among patients; `exposure` for
        rates; and `n` (or the first `at_risk`), `time` and `dt` for survival. Given a `Network`, new outcomes
        replace its own.
    truth
        A value for every coefficient, under the keys of priors: ``"sd"``, ``"emax.study"`` or
        ``"emax.slope[A]"``, of which the most specific wins. Text such as ``"Normal(-2, 0.5)"`` draws each
        coefficient that it covers. A study level is the reference's, even in a study that lacks it, except that
        a key which names a study sets its baseline arm, as `Fit.summary` reports it.
    seed
        The same one gives the same network.
    **options
        `times`: the visits of a design that has one row for each arm, or for survival the ends of its intervals.
        `covariance`: that of one patient's values, as a DataFrame or file labelled by times; each arm's `n`
        patients are then drawn and reduced to means, SEs and observed correlations. `dropout`: the rate of
        censoring, for survival. `link`, and the keywords of `Network`.

    Examples
    --------
    >>> design = pd.DataFrame({"study": [1, 1], "treatment": ["Placebo", "A"], "n": 200})
    >>> simulate("y ~ treatment", design, {"study": -1, "effect[A]": 0.5}, seed=1).likelihood
    'binomial'
    """
    return Scenario(formula, design, truth, **options).simulate(seed)
