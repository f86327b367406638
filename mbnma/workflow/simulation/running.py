"""Simulate one replicate and analyse it in every way. This is what a worker does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from time import perf_counter

import numpy as np

from mbnma.api import Fit, Model
from mbnma.checks.compare import comparison
from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.storage_file import Record, digest
from mbnma.sampling.draws import Settings
from mbnma.workflow.simulation.analysis import Analysis
from mbnma.workflow.simulation.scenario import Replicate, Scenario
from mbnma.workflow.simulation.targets import (
    LOG_LIKELIHOOD,
    Target,
    target_draws,
    true_log_likelihood,
    true_value,
)

# What unlucky data can cause. The sampler raises RuntimeError when it finds nowhere to start.
FAILURES = (MbnmaError, np.linalg.LinAlgError, ArithmeticError, RuntimeError)
FIT_COLUMNS = ("analysis", "status", "note", "seconds", "dic", "elpd")
ESTIMATE_COLUMNS = ("analysis", "target", "truth", "mean", "sd", "lower", "median", "upper", "rank", "note")
NO_ESTIMATE = (np.nan,) * 6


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
    try:
        replicate = plan.replicate(number)
    except FAILURES as error:
        note = f"The simulation failed: {error}"
        return {
            "fits": [[name, "error", note, 0.0, np.nan, np.nan] for name in plan.analyses],
            "estimates": [[a, t, np.nan, *NO_ESTIMATE, note] for a in plan.analyses for t in plan.targets],
        }
    truth, values = true_posterior(replicate), {}
    for label, target in plan.targets.items():
        with suppress(MbnmaError):  # a target that only another scenario has
            values[label] = true_value(target, truth)

    fits, estimates, scores = {}, [], {}
    for name, analysis in plan.analyses.items():
        started, dic = perf_counter(), np.nan
        fit, status, note = _fit(
            analysis, replicate.network, replace(plan.settings, seed=plan.seed(number, name))
        )
        for label, target in plan.targets.items():
            if fit and label in values:
                row = _estimate(target, values[label], truth, fit.posterior, plan.prob)
            else:
                row = [values.get(label, np.nan), *NO_ESTIMATE, note or "This scenario has no such target."]
            estimates.append([name, label, *row])
        try:
            if fit and analysis.whole and "dic" in plan.criteria:
                dic = float(fit.dic()["dic"])
            if fit and analysis.whole and "elpd" in plan.criteria:
                scores[name] = fit.scores()
        except FAILURES as error:
            note = f"The fit cannot be scored: {error}"
        fits[name] = [name, status, note, perf_counter() - started, dic]
    elpd: dict[str, float] = {}
    with suppress(MbnmaError):  # with no visit to compare them on, the replicate is undecided
        elpd = comparison(scores)["elpd"].to_dict() if scores else {}
    return {"fits": [[*row, elpd.get(name, np.nan)] for name, row in fits.items()], "estimates": estimates}


def _fit(analysis: Analysis, network: Network, settings: Settings) -> tuple[Fit | None, str, str]:
    """Return the fit if it converged, its status, and otherwise the reason."""
    try:
        model = Model(analysis.formula, analysis.data(network), analysis.priors, analysis.link)
        fit = model.fit(progressbar=False, **asdict(settings))
    except FAILURES as error:
        return None, "error", str(error)
    return (fit, "converged", "") if fit.converged else (None, "not converged", repr(fit.diagnostics))


def _estimate(
    target: Target | str, value: float, truth: Posterior, fit: Posterior, prob: float
) -> list[object]:
    try:
        value = true_log_likelihood(truth, fit.design) if target == LOG_LIKELIHOOD else value
        draws = target_draws(target, truth, fit)
    except MbnmaError as error:
        return [value, *NO_ESTIMATE, str(error)]
    rank = (draws < value).mean() + (draws == value).mean() / 2
    return [value, *interval_table(draws[:, None], prob).iloc[0].tolist(), float(rank), ""]
