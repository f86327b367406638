"""Run a ladder's stages."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from math import inf
from secrets import randbelow
from typing import Any

from mbnma.api import Fit, as_network
from mbnma.data import Network
from mbnma.errors import MbnmaError, listed, suggest
from mbnma.model.priors import Priors
from mbnma.progress import progress
from mbnma.results.scores import UNITS
from mbnma.results.storage_file import Location
from mbnma.sampling.draws import Settings
from mbnma.workflow.execute import completed
from mbnma.workflow.ladder.building import UNSUITED, Builder
from mbnma.workflow.ladder.display import findings
from mbnma.workflow.ladder.folder import Folder
from mbnma.workflow.ladder.plan import Step, Steps, default_stages, omissions, own_steps
from mbnma.workflow.ladder.ranking import dose_unit, ladder_table, ranking
from mbnma.workflow.ladder.result import Ladder
from mbnma.workflow.ladder.running import Job, Outcome, rough_dic, run, step_seed

Found = Iterator[tuple[str, Outcome, str]]


def ladder(
    network: Any,
    steps: Steps = None,
    *,
    priors: Priors = None,
    link: str | None = None,
    unit: str = "visit",
    seed: int | None = None,
    executor: Executor | None = None,
    folder: Location | None = None,
    progressbar: bool = True,
    **settings: Any,
) -> Ladder:
    """Fit a sequence of models, and rank them by their expected log predictive density (ELPD).

    Parameters
    ----------
    network
        A `Network`, or a DataFrame or path that one can be made from.
    steps
        A list of formulas, or a dict of them by name. By default the steps suit the data: curves over time with
        common, random and correlated effects, then dose curves and `ume()` on the best of those.
    priors, link
        As for `Model`. Each step takes the prior keys that it has, and a key that no step has is an error.
    unit
        What ELPD holds out: "visit", "arm" or "study".
    seed
        The same one gives the same ladder, in any order of steps and on any workers.
    executor
        A `concurrent.futures` executor for the fits. By default they share this machine's cores.
    folder
        Where each step is kept as it finishes, so that the same call goes on where it was stopped.
    progressbar
        Whether to show progress, on standard error or in a notebook.
    **settings
        Those of `Model.fit`, such as `draws`.

    Examples
    --------
    >>> steps = mbnma.ladder("trials.csv", seed=1)
    >>> steps.best.effects(time=52)
    """
    known = [field.name for field in fields(Settings)]
    if unknown := [name for name in settings if name not in known]:
        raise MbnmaError(f"ladder has no setting {unknown[0]!r}. {suggest(unknown[0], known)}")
    asked = Settings(seed=seed, **settings)
    if unit not in UNITS:
        raise MbnmaError(f"ELPD has no unit {unit!r}. {suggest(unit, UNITS)}")
    if executor is not None and not hasattr(executor, "submit"):
        raise MbnmaError(f"executor must be a concurrent.futures executor, not {executor!r:.80}.")
    own = None if steps is None else own_steps(steps)
    builder = Builder(network := as_network(network), priors, link)
    builder.check_priors(own or _possible_steps(network))

    kept = None if folder is None else Folder(folder, network)
    seed = asked.seed
    if seed is None:
        seed = kept.seed(randbelow(2**31)) if kept else randbelow(2**31)
    runner = _Runner(builder, asked, seed, unit, executor, kept)
    outcomes: dict[str, Outcome] = {}
    expected = len(own or list(chain(*default_stages(network, lambda names: names[-1] if names else None))))
    share = 0.0  # which never falls, though a stage can prove longer than expected
    with progress(progressbar, log=True) as update:
        for stage in [own] if own else default_stages(network, partial(_leader, outcomes, unit)):
            expected = max(expected, len(outcomes) + len(stage))
            update(f"fitting {listed((step.name for step in stage), 3)}", share)
            for name, outcome, how in runner.outcomes(stage, outcomes):
                outcomes[name] = outcome
                update(f"{name}: {how}", share := max(share, len(outcomes) / expected))
            # Ties, and the reason for a failure, must not depend on which worker finished first.
            outcomes.update({step.name: outcomes.pop(step.name) for step in stage})
    return _finished(outcomes, unit, seed, priors, [] if own else omissions(network))


@dataclass(frozen=True, eq=False)
class _Runner:
    builder: Builder
    settings: Settings
    seed: int
    unit: str
    executor: Executor | None
    folder: Folder | None

    def outcomes(self, stage: Sequence[Step], known: Mapping[str, Outcome]) -> Found:
        """Yield each step's name and outcome as it is found, with a few words on how it went.

        The caller adds each to `known`, where the steps on trial find the model that they must beat.
        """
        plain = [step for step in stage if not step.on_trial]
        yield from self._run(plain, None)
        if on_trial := [step for step in stage if step.on_trial]:
            name = _leader(known, self.unit, [step.name for step in plain])
            best = known[name].fit if name else None
            yield from self._run(on_trial, rough_dic(best) if best else inf)

    def _run(self, stage: Sequence[Step], to_beat: float | None) -> Found:
        jobs = []
        for step in stage:
            try:
                job = self._job(step, len(stage), to_beat)
            except UNSUITED as error:
                yield step.name, Outcome(step.formula, error=error), "skipped"
                continue
            if job.finished:
                yield step.name, job.outcome, "found in the folder"
            else:
                jobs.append(job)
        with closing(completed(run, jobs, self.executor, self.settings.cores)) as results:
            for job, outcome in results:
                if self.folder:
                    self.folder.keep(job, outcome)
                how = "failed" if outcome.error else "converged" if outcome.converged else "not converged"
                yield job.name, outcome, f"{how} in {outcome.seconds:.1f} s"

    def _job(self, step: Step, company: int, to_beat: float | None) -> Job:
        model, notes = self.builder.model(step)
        # With no limit on cores each fit may use them all, so that a last slow step leaves none idle.
        cores = self.settings.cores and max(1, self.settings.cores // company)
        settings = replace(self.settings, seed=step_seed(self.seed, model.formula), cores=cores)
        units = (self.unit, dose_unit(model.design, self.unit) or self.unit)
        job = Job(step.name, model, settings, units, Outcome(model.formula, notes=notes), to_beat, company)
        return self.folder.resumed(job) if self.folder else job


def _leader(outcomes: Mapping[str, Outcome], unit: str, names: Sequence[str]) -> str | None:
    return next(iter(ranking({name: outcomes[name] for name in names}, unit)["rank"].dropna().index), None)


def _possible_steps(network: Network) -> Iterator[Step]:
    """Yield the default steps, for each step that might lead the first stage."""

    def favouring(name: str, names: Sequence[str]) -> str | None:
        return name if name in names else names[-1] if names else None

    yield from (first := next(default_stages(network, lambda names: None)))
    for step in first:
        _, *later = default_stages(network, partial(favouring, step.name))
        yield from chain(*later)


def _finished(
    outcomes: Mapping[str, Outcome], unit: str, seed: int, priors: Priors, notes: list[str]
) -> Ladder:
    fits: dict[str, Fit] = {name: each.fit for name, each in outcomes.items() if each.fit}
    if not fits:
        first = next(iter(outcomes.values()))
        assert first.error is not None
        first.error.args = (f"No step of the ladder can be fitted. For {first.formula}:\n{first.error}",)
        raise first.error
    if isinstance(priors, Mapping):
        used = {key for fit in fits.values() for key in fit.model.given_priors or ()}
        if unused := [key for key in priors if key not in used]:
            notes.append(f"None of the steps that were fitted uses the prior for {listed(unused)}.")
    table = ladder_table(outcomes, unit)
    return Ladder(
        table, {name: fits[name] for name in table["step"] if name in fits}, seed, (*findings(table), *notes)
    )
