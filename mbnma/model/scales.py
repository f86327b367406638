"""The natural size of each curve parameter, from the ranges of the data. Default priors are set in these."""

from dataclasses import dataclass

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.curves.base import Curve, Features, Parameter
from mbnma.data import Network
from mbnma.model.grid import Clock
from mbnma.model.likelihood import Likelihood
from mbnma.model.powers import coefficient_spreads, unit_free_basis

INTERCEPT = "intercept"
# The range of effects on a link scale, where outcomes have no units of their own.
RANGES = {"binomial": 4.0, "poisson": 4.0, "survival": 2.0}
MOST_SPREAD = 100.0  # any wider, and a log hazard can plunge so steeply that sampling fails
LOG_EFFECT = 0.6  # the natural size of an effect on a log rate or a log time


@dataclass(frozen=True)
class Scale:
    """On a parameter's link scale: its typical value, and the size and prior spread of a level and an effect."""

    centre: float
    size: float
    spread: float
    effect_size: float
    effect_spread: float
    heterogeneity: float  # the scale of the half-normal prior on its between-study SD


def parameter_scales(clock: Clock, network: Network, likelihood: Likelihood) -> dict[str, Scale]:
    """Return the scale of each curve parameter, and of the intercept."""
    curve, rows = clock.curve, network.rows
    eta, se = likelihood.crude()
    study = rows["study_index"].to_numpy()
    contrast = network.studies["contrast"].to_numpy()[study]
    absolute = network.studies["absolute"].to_numpy()[study] if curve.axis == "time" else ~contrast

    levels, moves = eta[absolute], eta[~absolute]
    if curve.axis == "time":
        # An absolute value has moved from where its study started.
        time = rows["time"].to_numpy()
        earliest = time == rows.groupby("study_index")["time"].transform("min").to_numpy()
        start = np.bincount(study, eta * earliest) / np.bincount(study, earliest)
        levels, moves = eta[absolute & earliest], eta - absolute * start[study]
    centre = float(levels.mean()) if len(levels) else 0.0
    level_range = float(np.ptp(levels)) if len(levels) else 0.0
    moved = max(np.abs(moves).max(initial=0), level_range * (curve.axis == "none"), 4 * np.median(se))
    span = RANGES.get(network.likelihood, moved)

    follow_up = float(rows.groupby("study_index")["time"].max().median()) if curve.axis == "time" else 1.0
    typical = {
        p.name: typical_log(p, follow_up or clock.seen[-1]) for p in curve.parameters if p.link == "log"
    }
    times = np.r_[clock.seen[0] / 2, clock.seen] if curve.axis == "hazard" else clock.seen
    features = clock.features(times)
    if curve.axis == "hazard":
        features = tuple(unit_free_basis(clock, network).T @ features)
    reach, needed = reaches(curve, features, typical), coefficient_spreads(clock, network)
    # A few studies' means span only two or three between-study SDs, whereas RANGES are generous.
    share = 1 / 4 if network.likelihood in RANGES else 1 / 2
    scales = {INTERCEPT: _identity(centre, max(span, level_range), 2.5, share)}
    for position, p in enumerate(curve.parameters):
        if p.link == "log":
            scales[p.name] = Scale(typical[p.name], 1.0, p.spread, LOG_EFFECT, 2.5, 0.5)
        else:
            level = centre if position == 0 and curve.axis != "time" else 0.0
            spread = max(p.spread, min(2.5 * needed[position] * reach[p.name], MOST_SPREAD))
            scales[p.name] = _identity(level, span / reach[p.name], spread, share)
    return scales


def _identity(centre: float, size: float, spread: float, share: float) -> Scale:
    return Scale(centre, size, spread, size, spread, size * share)


def typical_log(parameter: Parameter, usual: float) -> float:
    """Return the log of a log-link parameter's typical value, given the usual follow-up or dose."""
    return float(np.log(parameter.typical) + parameter.unit * np.log(usual))


def reaches(curve: Curve, features: Features, typical: dict[str, float]) -> dict[str, float]:
    """Return how far one unit of each identity-link parameter moves a curve, over the observed range."""
    base = {
        name: np.exp([typical[name]]) if name in typical else np.full(1, 1.0 - curve.linear)
        for name in curve.names
    }
    result = {}
    for name in set(curve.names) - set(typical):
        moved = curve(numeric, features, base | {name: base[name] + 1}) - curve(numeric, features, base)
        # A hazard's terms have no natural zero: a change of time unit shifts log t.
        result[name] = float((np.ptp(moved) if curve.axis == "hazard" else 0) or np.abs(moved).max() or 1.0)
    return result
