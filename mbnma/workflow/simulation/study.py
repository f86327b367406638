"""Run a simulation study: scenarios by analyses by replicates."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import FormulaError, MbnmaError, PriorError, listed, suggest
from mbnma.formula import parse
from mbnma.model.design import build_design
from mbnma.progress import progress
from mbnma.results.choices import as_list, one_of, shares
from mbnma.results.storage import design_record, installed_versions
from mbnma.results.storage_file import Location, Record, digest
from mbnma.results.storage_tables import network_record
from mbnma.sampling.draws import Settings
from mbnma.workflow.execute import completed
from mbnma.workflow.simulation.analysis import Analysis
from mbnma.workflow.simulation.folder import Folder
from mbnma.workflow.simulation.result import CRITERIA, SimulationStudy
from mbnma.workflow.simulation.running import ESTIMATE_COLUMNS, FIT_COLUMNS, Plan, run, true_posterior
from mbnma.workflow.simulation.scenario import Replicate, Scenario
from mbnma.workflow.simulation.targets import Target, true_value

TRIES = 20  # for a first replicate, where the truth is drawn and some draws give no valid data


def simulation_study(
    scenarios: Scenario | Mapping[str, Scenario],
    analyses: str | Sequence[str | Analysis] | Mapping[str, str | Analysis],
    targets: Sequence[str] | Mapping[str, Target | str] | None = None,
    replicates: int = 100,
    *,
    select: str | Sequence[str] = (),
    prob: float = 0.95,
    seed: int = 1,
    folder: Location | None = None,
    executor: Executor | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **settings: Any,
) -> SimulationStudy:
    """Simulate each scenario many times, and measure how well each analysis recovers the truth.

    Parameters
    ----------
    scenarios
        A `Scenario`, or several by name.
    analyses
        Formulas or `Analysis` records, in a list or by name.
    targets
        What to estimate, by name: each a `Target`, a coefficient such as ``"emax.ed50[A]"``, or
        ``"log_likelihood"``. By default, the true model's coefficients.
    replicates
        How many networks to simulate for each scenario. All analyses see the same ones.
    select
        ``"dic"``, ``"elpd"`` (by visit) or both: the criteria that choose among the analyses of the whole data.
    prob
        The probability within the intervals.
    seed
        A replicate depends only on this, its number and its scenario's name.
    folder
        Keeps each finished replicate. A later call uses those of the same settings, and runs the rest.
    executor, cores
        A `concurrent.futures` executor; or how many of this machine's cores to use, by default all.
    **settings
        Those of `Model.fit`, such as `draws` and `chains`.

    Returns
    -------
    SimulationStudy
        A fit that fails or does not converge gives no estimate, and is counted in `table` and `failures`.
    """
    known = [field.name for field in fields(Settings)]
    if unknown := next((name for name in settings if name not in known), None):
        raise MbnmaError(f"simulation_study has no setting {unknown!r}. {suggest(unknown, known)}")
    if isinstance(replicates, bool) or not isinstance(replicates, int | np.integer) or replicates < 1:
        raise MbnmaError(f"replicates must be a whole number, at least 1, not {replicates!r}.")
    if seed is None:
        raise MbnmaError("A simulation study needs a seed, such as seed=1.")
    sampling = replace(Settings(seed=seed, cores=cores, **settings), cores=1)
    criteria = tuple(dict.fromkeys(one_of("criterion", name, CRITERIA) for name in as_list(select)))
    prob = float(shares("prob", prob)[0])
    chosen = {
        name: each if isinstance(each, Analysis) else Analysis(each)
        for name, each in _named("analyses", analyses, (Analysis, str)).items()
    }
    candidates = tuple(name for name, analysis in chosen.items() if analysis.whole)
    if criteria and len(candidates) < 2:
        raise MbnmaError("select= needs at least two analyses of the whole data to choose between.")

    plans, firsts = [], []
    for name, scenario in _named("scenarios", scenarios, (Scenario,)).items():
        plan = Plan(name, scenario, chosen, {}, criteria, prob, sampling)
        firsts.append(_first(plan))
        wanted = scenario.coefficients if targets is None else targets
        plans.append(replace(plan, targets=_named("targets", wanted, (Target, str))))
    _check_targets(plans, firsts)
    stamps = dict(zip(plans, _stamps(plans, firsts), strict=True))

    kept = None if folder is None else Folder(folder)
    jobs = [(plan, number) for number in range(1, replicates + 1) for plan in plans]
    records = {job: record for job in jobs if kept and (record := kept.read(stamps[job[0]], job[1]))}
    waiting = [job for job in jobs if job not in records]
    with progress(progressbar) as update, closing(completed(run, waiting, executor, cores)) as finished:
        update("simulating", len(records) / len(jobs))
        for (plan, number), record in finished:
            records[plan, number] = record
            if kept:
                kept.keep(stamps[plan], number, record)
            update(f"{len(records)} of {len(jobs)} replicates", len(records) / len(jobs))

    def table(part: str, columns: Sequence[str]) -> pd.DataFrame:
        rows = _rows(records, plans, replicates, part)
        return pd.DataFrame(rows, columns=["scenario", "replicate", *columns])

    fits = table("fits", FIT_COLUMNS).drop(columns=[name for name in CRITERIA if name not in criteria])
    return SimulationStudy(table("estimates", ESTIMATE_COLUMNS), fits, candidates, criteria, prob)


def _rows(
    records: Mapping[tuple[Plan, int], Record], plans: list[Plan], replicates: int, part: str
) -> Iterator[list[Any]]:
    for plan in plans:
        for number in range(1, replicates + 1):
            yield from ([plan.name, number, *row] for row in records[plan, number][part])


def _named(what: str, given: Any, kinds: tuple[type, ...]) -> dict[str, Any]:
    """Return things by name. In a list, text names itself, and a scenario or analysis has its formula's name."""
    if isinstance(given, Mapping):
        pairs = [(str(name), each) for name, each in given.items()]
    else:
        pairs = [(str(getattr(each, "formula", each)), each) for each in as_list(given)]
    if not pairs or not all(isinstance(each, kinds) for _, each in pairs):
        expected = " or ".join("text" if kind is str else f"mbnma.{kind.__name__}" for kind in kinds)
        raise MbnmaError(f"{what} takes one or more by name, each {expected}, not {given!r:.80}.")
    if len(dict(pairs)) < len(pairs):
        raise MbnmaError(f"Two {what} have the same name. Give a dict with a name for each.")
    return dict(pairs)


def _first(plan: Plan) -> Replicate:
    for number in range(1, TRIES):
        try:
            return plan.replicate(number)
        except MbnmaError:
            continue
    return plan.replicate(TRIES)


def _check_targets(plans: list[Plan], firsts: list[Replicate]) -> None:
    """Refuse a target that has a true value in no scenario."""
    errors: dict[str, list[MbnmaError]] = {}
    for plan, first in zip(plans, firsts, strict=True):
        for name, target in plan.targets.items():
            try:
                true_value(target, true_posterior(first))
            except MbnmaError as error:
                errors.setdefault(name, []).append(error)
    for name, found in errors.items():
        if len(found) == len(plans):
            raise MbnmaError(f"The target {name!r} has no true value. {found[0]}")


def _stamps(plans: list[Plan], firsts: list[Replicate]) -> list[str]:
    """Return a digest of each plan, and refuse an analysis that is wrongly written for every scenario.

    The designs of the first replicate bring in the default priors and users' own curves.
    """
    studies = {study for first in firsts for study in first.network.studies["study"]}
    designs: list[list[Any]] = [[] for _ in plans]
    for name, analysis in plans[0].analyses.items():
        if unknown := [study for study in analysis.without if study not in studies]:
            raise MbnmaError(f"The analysis {name!r} leaves out {listed(unknown)}, which no scenario has.")
        for found, first in zip(designs, firsts, strict=True):
            try:
                data = analysis.data(first.network)
                design = build_design(parse(analysis.formula), data, analysis.priors, analysis.link)
                found.append(design_record(design, None))
            except MbnmaError as error:
                found.append(error)
        if all(isinstance(found[-1], FormulaError | PriorError) for found in designs):
            raise designs[0][-1]
    return [
        digest(
            [
                plan.name,
                _scenario_record(plan.scenario),
                design_record(first.design, None),
                first.network.rows.to_dict("list"),
                [[name, asdict(analysis)] for name, analysis in plan.analyses.items()],
                found,
                [[name, repr(target)] for name, target in plan.targets.items()],
                [plan.criteria, plan.prob, asdict(plan.settings), installed_versions()],
            ]
        )
        for plan, first, found in zip(plans, firsts, designs, strict=True)
    ]


def _scenario_record(scenario: Scenario) -> list[Any]:
    patients = scenario.patients and scenario.patients.matrix.tolist()
    return [network_record(scenario.template), scenario.truth, patients, scenario.dropout]
