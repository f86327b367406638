"""The table of fit and heterogeneity, from unrelated mean effects through treatment effects to a dose curve."""

import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mbnma.api.fitted import Fit
from mbnma.api.model import Model, as_network
from mbnma.api.scoring import compare
from mbnma.checks.deviance import deviance_table, dic
from mbnma.data import Network
from mbnma.errors import ConvergenceWarning, FormulaError, IdentifiabilityError, MbnmaError, suggest
from mbnma.formula import parse
from mbnma.formula.spec import Spec
from mbnma.model.blocks import block_name
from mbnma.model.design import build_design
from mbnma.model.priors import Priors, valid_keys
from mbnma.model.rewrite import side_text, with_sides
from mbnma.progress import progress
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.scores import UNITS
from mbnma.sampling.draws import Settings
from mbnma.workflow.execute import completed

LOOSER = {"ume": "ume()", "treatment": "treatment"}
FIT = ["residual_deviance", "n_data", "pd", "dic"]
ELPD = ["elpd", "se", "elpd_diff", "dse"]


@dataclass(frozen=True, eq=False, repr=False)
class Consistency:
    """Fits that assume ever more, and how well each follows the data.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each model: "ume", "treatment" and then, if it differs, the given one, as "dose" where it has a
        dose curve and "given" otherwise. The columns are the `formula`; `residual_deviance`, `n_data`, `pd` and
        `dic`; `elpd`, `se`, `elpd_diff` and `dse` as in `compare`; each between-study SD's median, as `y.sd`, with
        `_lower` and `_upper`; `converged`; and a `note`.
    fits : dict
        The fits under the same names. A model that the trials cannot determine has only its note.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["formula", "note"]).dropna(axis=1, how="all")
        lines = [
            f"{name}: {row['formula']}" + (f" ({row['note']})" if row["note"] else "")
            for name, row in self.table.iterrows()
        ]
        return "\n".join([shown.to_string(float_format="{:.4g}".format), *lines])


def consistency(
    formula: str,
    network: Any,
    priors: Priors = None,
    link: str | None = None,
    *,
    unit: str | None = "visit",
    prob: float = 0.95,
    seed: int | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **settings: Any,
) -> Consistency:
    """Fit a formula beside its versions with `treatment` effects and with unrelated mean effects.

    A worse fit or a larger between-study SD, from one row to the next, speaks against what that row adds:
    consistency, and then the dose curve.

    Parameters
    ----------
    formula, network, priors, link
        As for `Model`. The versions keep the formula's curve, modifiers, random effects and errors. Each prior
        applies to the models that have its coefficient.
    unit
        What ELPD holds out: see `Fit.elpd`. None leaves ELPD out, which saves its time.
    prob
        The probability within the SDs' intervals.
    seed, progressbar, **settings
        As for `Model.fit`.
    executor, cores
        Where the fits run. By default, on threads, one for each core.

    Examples
    --------
    >>> check = mbnma.consistency("y ~ dose_emax(agent) + (1|arm)", "trials.csv", seed=1)
    >>> check.fits["treatment"].plot.deviance(versus=check.fits["ume"])
    """
    if unit is not None and unit not in UNITS:
        raise MbnmaError(f"There is no unit {unit!r}. {suggest(unit, UNITS)}")
    interval_table(np.zeros((2, 1)), prob)  # refuses a wrong prob before any fit is spent
    Settings(seed=seed, cores=cores)
    models, rows = _models(parse(formula), as_network(network), priors, link)

    run, done = partial(_run, unit, {"seed": seed, "cores": cores, **settings}), {}
    with progress(progressbar) as update:
        update("checking consistency", 0)
        for (name, _), (fit, measures) in completed(run, models.items(), executor, cores):
            done[name] = fit
            rows[name] |= measures | _spreads(fit, prob)
            update("checking consistency", len(done) / len(models))
    fits = {name: done[name] for name in models}

    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"))
    if unit is not None:
        table = _with_elpd(table, fits, unit)
    table["converged"] = [name in fits and fits[name].converged for name in table.index]
    spreads = [name for name in table if ".sd" in name]
    table = table.reindex(columns=["formula", *FIT, *ELPD, *spreads, "converged", "note"])
    for fit in (fit for fit in fits.values() if not fit.converged):
        warnings.warn(f"{fit.model.formula}: {fit.diagnostics}", ConvergenceWarning, stacklevel=2)
    return Consistency(table, fits)


def _versions(spec: Spec, term: str) -> Iterator[tuple[str, str]]:
    """Yield the formula with `term` for every parameter's effects, and then for the first's alone, with a note."""
    sides = {}
    for side in (side for side in spec.sides if side.effects):
        rest = side_text(spec, replace(side, effects=())).removeprefix("0").removeprefix(" + ")
        sides[side.parameter] = f"{term} + {rest}" if rest else term
    yield with_sides(spec, sides), ""
    if len(sides) > 1:
        first = next(iter(sides))
        yield with_sides(spec, {first: sides[first]}), f"the trials allow {term} on {first} alone"


def _models(
    spec: Spec, network: Network, priors: Priors, link: str | None
) -> tuple[dict[str, Model], dict[str, dict[str, Any]]]:
    """Return the models that can be fitted, and the start of every model's row."""
    if not any(side.effects for side in spec.sides):
        raise MbnmaError("This formula has no treatment effects, so it has no consistency to check.")
    given = with_sides(spec, {})
    steps = {name: list(_versions(spec, term)) for name, term in LOOSER.items()}
    own = next((name for name, versions in steps.items() if versions[0][0] == given), None)
    own = own or ("dose" if any(e.kind == "dose" for side in spec.sides for e in side.effects) else "given")
    steps[own] = [(spec.text, "")]

    keys = {spec.text: set(valid_keys(build_design(spec, network, link=link).blocks.values()))}
    for text in {text for versions in steps.values() for text, _ in versions} - {spec.text}:
        with suppress(FormulaError):
            keys[text] = set(valid_keys(build_design(parse(text), network, link=link).blocks.values()))
    anywhere = set().union(*keys.values())

    models: dict[str, Model] = {}
    rows: dict[str, dict[str, Any]] = {}
    for name, versions in steps.items():
        for text, note in versions:
            if text == given and name != own:
                continue
            # A key that no model has stays in, for Model to refuse.
            elsewhere = anywhere - keys.get(text, set())
            kept = (
                {k: v for k, v in priors.items() if k not in elsewhere}
                if isinstance(priors, Mapping)
                else priors
            )
            try:
                models[name] = Model(text, network, kept, link)
            except (FormulaError, IdentifiabilityError) as error:
                if name == own:
                    raise
                rows.setdefault(name, {"formula": text, "note": f"not fitted: {str(error).splitlines()[0]}"})
            else:
                rows[name] = {"formula": text, "note": note}
                break
    if "ume" in models and "treatment" in models and _effects(models["ume"]) == _effects(models["treatment"]):
        rows["ume"]["note"] = "comparisons with baseline arms form no loop, so this is no test of consistency"
    return models, rows


def _effects(model: Model) -> int:
    """Count the effects on the first parameter that has any."""
    first = next(side.parameter for side in model.design.spec.sides if side.effects)
    return len(model.design.blocks[block_name(first, "effect")].levels)


def _run(unit: str | None, settings: dict[str, Any], job: tuple[str, Model]) -> tuple[Fit, dict[str, float]]:
    fit = job[1].fit(progressbar=False, **settings)
    if unit is not None and fit.converged:
        fit.scores(unit)
    return fit, dict(dic(deviance_table(_posterior(fit)))[FIT])


def _posterior(fit: Fit) -> Posterior:
    """Return the draws without a warning: one is given for the whole table."""
    return Posterior(fit.model.design, fit.draws.variables, 0)


def _spreads(fit: Fit, prob: float) -> dict[str, float]:
    row: dict[str, float] = {}
    for name in (block_name(parameter, "sd") for parameter in fit.model.design.random):
        interval = interval_table(_posterior(fit).values[name], prob).iloc[0]
        row |= {
            name: interval["median"],
            f"{name}_lower": interval["lower"],
            f"{name}_upper": interval["upper"],
        }
    return row


def _with_elpd(table: pd.DataFrame, fits: dict[str, Fit], unit: str) -> pd.DataFrame:
    """Add the ELPD of the fits that have converged, over the units that those with consistency can predict."""
    scored = {name: fit for name, fit in fits.items() if fit.converged}
    notes = {name: "not converged" for name in fits if name not in scored}
    try:
        if scored:
            ranked = compare(scored, unit, unranked=scored.keys() & {"ume"})
            table, notes = table.join(ranked[ELPD]), notes | dict(ranked["note"])
            table.attrs = ranked.attrs
    except MbnmaError as error:
        notes |= dict.fromkeys(scored, f"no ELPD: {error}")
    return table.assign(
        note=["; ".join(filter(None, [own, notes.get(name)])) for name, own in table["note"].items()]
    )
