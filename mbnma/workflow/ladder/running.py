"""Fit and score one step. This is what a worker does."""

import hashlib
from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from mbnma.api import Fit, Model
from mbnma.checks.deviance import deviance_table, dic
from mbnma.errors import MbnmaError
from mbnma.results.posterior import Posterior
from mbnma.sampling.draws import Settings

FIRST_ROUNDS, LONGER_ROUNDS = 2, 2
LENGTHENING, CAUTIOUS_ACCEPT = 3, 0.98
TRIAL_DRAWS = 100
# Gradients for each draw, where a posterior that the data determine well takes 7 to 15.
MOST_STEPS, MOST_STEPS_BEHIND = 60, 20
# Operations in refits, at about 10^9 a second: for one step, and to be shared among the steps of a stage.
MOST_REFIT_WORK, MOST_STAGE_REFIT_WORK = 4e10, 4e11
FAR_BEHIND = 20  # in DIC, which is about 10 in ELPD
CHEAP_WORK = 5000  # gradients times rows, for each draw: up to this, a run takes about a second
LABOURED = "as the sampler labours on this model: mbnma.fit gives it longer"


@dataclass(frozen=True, eq=False)
class Outcome:
    """A step's fit, and any error that stood in the way of fitting or of scoring it."""

    formula: str
    fit: Fit | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    dic: float = np.nan
    error: MbnmaError | None = None

    @property
    def converged(self) -> bool:
        return self.fit is not None and self.fit.converged


@dataclass(frozen=True, eq=False)
class Job:
    """A model to fit, unless `outcome` has its fit already, and the units to score it on."""

    name: str
    model: Model
    settings: Settings
    units: tuple[str, ...]
    outcome: Outcome
    to_beat: float | None = None  # for a step on trial, the DIC of the best so far
    company: int = 1  # the number of steps that are run together

    @property
    def finished(self) -> bool:
        fit = self.outcome.fit
        return fit is not None and (not fit.converged or fit.known_scores.keys() >= set(self.units))


def step_seed(seed: int, formula: str) -> int:
    """Return a seed that depends on neither the order of the steps nor where they run."""
    return int.from_bytes(hashlib.sha256(f"{seed} {formula}".encode()).digest()[:4]) // 2


def run(job: Job) -> Outcome:
    """Fit a step and, if it converges, score it."""
    started, outcome = perf_counter(), job.outcome
    try:
        fit = outcome.fit
        if fit is None:
            fit, notes = _fitted(job)
            outcome = replace(outcome, fit=fit, notes=outcome.notes + notes)
        if fit.converged:
            for unit in job.units:
                fit.scores(unit, most_work=min(MOST_REFIT_WORK, MOST_STAGE_REFIT_WORK / job.company))
            if fit.network.likelihood == "survival":
                outcome = replace(outcome, dic=float(fit.dic()["dic"]))
    except (MbnmaError, np.linalg.LinAlgError) as error:
        outcome = replace(outcome, error=MbnmaError(str(error)))
    return replace(outcome, seconds=outcome.seconds + perf_counter() - started)


def _fitted(job: Job) -> tuple[Fit, tuple[str, ...]]:
    """Fit a step, and run it again three times as long if need be.

    The effort is bounded by counts of the sampler's work and never by the clock, so that a seed repeats it.
    """

    def fit(**changes: Any) -> Fit:
        return job.model.fit(progressbar=False, **asdict(job.settings) | changes)

    asked = job.settings
    if job.to_beat is not None:
        trial = fit(draws=TRIAL_DRAWS, chains=2, rounds=1)
        if _is_laboured(trial):
            return trial, (f"stopped after a short trial, {LABOURED}",)
        if (gap := rough_dic(trial) - job.to_beat) > FAR_BEHIND:
            reason = f"as it is slow and about {gap:.0f} behind the best in DIC: mbnma.fit gives it longer"
            if _is_laboured(trial, MOST_STEPS_BEHIND):
                return trial, (f"stopped after a short trial, {reason}",)
            once = fit(rounds=1)
            return once, () if once.converged else (f"not run again, {reason}",)
    first = fit(rounds=min(asked.rounds, FIRST_ROUNDS))
    if first.converged:
        return first, ()
    if _is_laboured(first) and not first.diagnostics.usable:
        return first, (f"not run again, {LABOURED}",)
    from mbnma.sampling.sample import sample  # loads the sampler, which opening a saved ladder does not need

    hopeless = _is_laboured(first) or first.diagnostics.stuck
    longer = replace(
        asked,
        draws=LENGTHENING * asked.draws,
        tune=2 * asked.tune,
        target_accept=max(asked.target_accept, CAUTIOUS_ACCEPT if first.diagnostics.divergent else 0.9),
        rounds=min(asked.rounds, 1 if hopeless else LONGER_ROUNDS),
    )
    draws = sample(first.model.design, longer, earlier=first.draws)
    return Fit(job.model, draws), ("run again, three times as long",)


def rough_dic(fit: Fit) -> float:
    """Return the DIC of a run that need not have converged. It rations effort, and never ranks a step."""
    return float(dic(deviance_table(Posterior(fit.model.design, fit.draws.variables, 0)))["dic"])


def _is_laboured(fit: Fit, most: float | None = None) -> bool:
    steps = fit.draws.statistics["n_steps"].mean()
    return bool(steps > (most or MOST_STEPS) and steps * len(fit.network.rows) > CHEAP_WORK)
