"""Simulate one replicate and analyse it in every way. This is what a worker does."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from time import perf_counter

import numpy as np

from mbnma.api import Fit, Model
from mbnma.errors import MbnmaError
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.storage_file import Record
from mbnma.sampling.draws import Settings
from mbnma.workflow.simulation.analysis import Analysis
from mbnma.workflow.simulation.folder import digest
from mbnma.workflow.simulation.scenario import Replicate, Scenario
from mbnma.workflow.simulation.targets import Target, measure

# What unlucky data can cause. The sampler raises RuntimeError when it finds nowhere to start.
FAILURES = (MbnmaError, np.linalg.LinAlgError, ArithmeticError, RuntimeError)
FIT_COLUMNS = ("analysis", "status", "note", "seconds", "dic", "elpd")
ESTIMATE_COLUMNS = ("analysis", "target", "truth", "mean", "sd", "lower", "median", "upper", "rank", "note")


@dataclass(frozen=True, eq=False)
class Plan:
    """All that the replicates of one scenario share."""

    name: str
    scenario: Scenario
    analyses: Mapping[str, Analysis]
    targets: Mapping[str, Target | str]
    criteria: tuple[str, ...]
    prob: float
    settings: Settings

    def seed(self, *labels: object) -> int:
        """Return a seed that depends on neither the order of the work nor where it runs."""
        return int(digest([self.settings.seed, self.name, *labels])[:15], 16)

    def replicate(self, number: int) -> Replicate:
        return self.scenario.replicate(self.seed(number))


def true_posterior(replicate: Replicate) -> Posterior:
    """Return the true values as a posterior of one draw, of which any question can be asked."""
    return Posterior(replicate.design, {name: x[None] for name, x in replicate.values.items()}, 0)


def run(job: tuple[Plan, int]) -> Record:
    """Return the rows of one replicate, as plain data: no draws leave the worker."""
    plan, number = job
    fits, estimates = [], []
    try:
        replicate = plan.replicate(number)
    except FAILURES as error:
        note = f"The simulation failed: {error}"
        return {
            "fits": [[name, "error", note, 0.0, np.nan, np.nan] for name in plan.analyses],
            "estimates": [[a, t, *[np.nan] * 7, note] for a in plan.analyses for t in plan.targets],
        }
    truth = true_posterior(replicate)
    for name, analysis in plan.analyses.items():
        started, fit, scores = perf_counter(), None, dict.fromkeys(("dic", "elpd"), np.nan)
        try:
            model = Model(analysis.formula, analysis.data(replicate.network), analysis.priors, analysis.link)
            fit = model.fit(progressbar=False, **asdict(replace(plan.settings, seed=plan.seed(number, name))))
            status, note = ("converged", "") if fit.converged else ("not converged", repr(fit.diagnostics))
        except FAILURES as error:
            status, note = "error", str(error)
        usable = fit if status == "converged" else None
        estimates += [
            [name, label, *_estimate(target, truth, usable, note, plan.prob)]
            for label, target in plan.targets.items()
        ]
        if usable and analysis.whole:
            try:
                scores |= {criterion: _score(usable, criterion) for criterion in plan.criteria}
            except FAILURES as error:
                note = f"The fit cannot be scored: {error}"
        fits.append([name, status, note, perf_counter() - started, *scores.values()])
    return {"fits": fits, "estimates": estimates}


def _score(fit: Fit, criterion: str) -> float:
    return float(fit.dic()["dic"] if criterion == "dic" else fit.scores().table["elpd"].sum())


def _estimate(
    target: Target | str, truth: Posterior, fit: Fit | None, note: str, prob: float
) -> list[object]:
    if fit is not None:
        try:
            value, draws = measure(target, truth, fit.posterior)
            rank = (draws < value).mean() + (draws == value).mean() / 2
            return [value, *interval_table(draws[:, None], prob).iloc[0].tolist(), float(rank), ""]
        except MbnmaError as error:
            note = str(error)
    try:
        return [measure(target, truth)[0], *[np.nan] * 6, note]
    except MbnmaError:  # a target that only another scenario has
        return [*[np.nan] * 7, note]
