"""The expected log predictive density of each visit, arm or study, given all the other data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mbnma.checks.importance import importance, log_mean_exp
from mbnma.checks.scores import Scores
from mbnma.checks.units import Units, fingerprint, prior_only, units_of
from mbnma.model.mean import complete, fitted_predictor
from mbnma.results.posterior import Posterior
from mbnma.sampling.coordinates import Coordinates
from mbnma.tape import namespace as xp
from mbnma.tape.program import Program
from mbnma.tape.recorder import Recorder

MOST_ERROR = 0.25  # in one unit's log density
# Above this Pareto k the weights have no variance, and a quick repair is more exact. A visit that takes up more
# than this share of a parameter is influential too, even where the draws have missed its weights' tail.
EASY = 0.5
MOST_DRAWS = 8000


def score(posterior: Posterior, unit: str) -> Scores:
    """Score every unit. A visit is scored by Pareto-smoothed importance sampling where that is reliable."""
    design = posterior.design
    units = units_of(design, unit)
    lpd, estimates = [], []
    for log_likelihood in _log_likelihoods(posterior, units):
        lpd.append(log_mean_exp(log_likelihood))
        # An arm or study is too much of the data for the posterior's own draws, and has effects to integrate.
        estimates.append(importance(log_likelihood, "importance") if unit == "visit" else None)

    held_out, rows = None, []
    for k, estimate in enumerate(estimates):
        usable = estimate if estimate and estimate.within(MOST_ERROR) else None
        if usable is None or max(usable.pareto_k, lpd[k] - usable.elpd) > EASY:
            from mbnma.checks.held_out import HeldOut  # loads the sampler

            held_out = held_out or HeldOut(posterior, units)
            estimate = held_out.estimate(k, usable)
        assert estimate is not None
        rows.append((estimate.elpd, estimate.pareto_k, estimate.method, estimate.within(MOST_ERROR)))
    table = pd.DataFrame(rows, pd.Index(units.labels, name=unit), ["elpd", "pareto_k", "method", "reliable"])
    table = table.assign(lpd=lpd, prior_only=prior_only(design, units), cluster=units.cluster)
    return Scores(unit, table, fingerprint(design, units))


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
