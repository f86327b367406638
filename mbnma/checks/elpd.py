"""The expected log predictive density of each visit, arm or study, given all the other data."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mbnma.checks.importance import Estimate, importance, log_mean_exp
from mbnma.checks.units import Units, fingerprint, prior_only, units_of
from mbnma.model.mean import complete, fitted_predictor
from mbnma.results.posterior import Posterior
from mbnma.results.scores import DEFERRED, SKIPPED, Scores
from mbnma.sampling.coordinates import Coordinates
from mbnma.tape import namespace as xp
from mbnma.tape.program import Program
from mbnma.tape.recorder import Recorder

if TYPE_CHECKING:
    from mbnma.checks.held_out import HeldOut

MOST_ERROR = 0.25  # in one unit's log density
# Above this Pareto k the weights have no variance, and a quick repair is more exact. A visit that takes up more
# than this share of a parameter is influential too, even where the draws have missed its weights' tail.
EASY = 0.5
MOST_DRAWS = 8000


def score(posterior: Posterior, unit: str, everything: bool, cores: int, most_work: float) -> Scores:
    """Score the units. A visit is scored by Pareto-smoothed importance sampling where that is reliable.

    Units that only the prior predicts are by far the most costly, and no comparison counts them. They are
    skipped unless `everything` is asked for. Refits that would take more than `most_work` are deferred.
    """
    design = posterior.design
    units = units_of(design, unit)
    blind = prior_only(design, units)

    @cache
    def held_out() -> "HeldOut":
        from mbnma.checks.held_out import HeldOut  # loads the sampler

        return HeldOut(posterior, units, cores)

    estimates, lpds = [], []
    for k, log_likelihood in enumerate(_log_likelihoods(posterior, units)):
        lpd = log_mean_exp(log_likelihood)
        if blind[k] and not everything:
            estimate = Estimate(np.nan, np.inf, np.nan, SKIPPED)
        elif unit != "visit":  # too much of the data for the posterior's own draws, with effects to integrate
            estimate = held_out().estimate(k)
        else:
            estimate = importance(log_likelihood, "importance")
            usable = estimate if estimate.within(MOST_ERROR) else None
            if not usable or max(estimate.pareto_k, lpd - estimate.elpd) > EASY:
                estimate = held_out().estimate(k, usable)
        estimates.append(estimate)
        lpds.append(lpd)
    if guesses := {k: each for k, each in enumerate(estimates) if each.method == DEFERRED}:
        for k, estimate in held_out().refitted(guesses, most_work):
            estimates[k] = estimate
    rows = [
        (x.elpd, x.pareto_k, x.method, x.within(MOST_ERROR), lpd)
        for x, lpd in zip(estimates, lpds, strict=True)
    ]
    table = pd.DataFrame(
        rows, pd.Index(units.labels, name=unit), ["elpd", "pareto_k", "method", "reliable", "lpd"]
    )
    return Scores(unit, table.assign(prior_only=blind, cluster=units.cluster), fingerprint(design, units))


def _log_likelihoods(posterior: Posterior, units: Units) -> Iterator[np.ndarray]:
    """Yield the draws of each unit's log density given the other rows."""
    design, coordinates = posterior.design, Coordinates(posterior.design)
    plain = coordinates.plain(posterior.values)
    plain = plain[:: -(-len(plain) // MOST_DRAWS)]
    recorder = Recorder(plain.shape[1])
    values = complete(xp, design, coordinates.variables(xp, recorder.input)[0])
    eta = fitted_predictor(xp, design, values)
    if units.name == "visit":
        terms = design.likelihood.pointwise(xp, eta, values)
    else:
        held = np.flatnonzero(units.of_row >= 0)
        terms = design.likelihood.log_density(xp, eta, values)[held]
        terms = xp.segment_sum(terms, units.of_row[held], len(units.labels))
    for draws in Program(recorder, {"terms": terms}).evaluate(plain, "terms")[0].T:
        yield np.ascontiguousarray(draws)
