"""What default priors must know of curves that are sums of powers of time, whose terms are nearly collinear."""

import numpy as np

from mbnma.data import Network
from mbnma.model.grid import Clock

HAZARDS = ("hazard_weibull", "hazard_gompertz", "hazard_fp")
POWER_CURVES = ("poly", "fp", *HAZARDS)


def event_time(network: Network) -> float:
    """Return the geometric mean of the events' times, near which the trials know a hazard best."""
    rows = network.rows
    return float(np.exp(np.average(np.log(rows["time"] + rows["dt"] / 2), weights=rows["events"] + 0.5)))


def unit_free_basis(clock: Clock, network: Network) -> np.ndarray:
    """Return the matrix M for which the columns X M are the hazard's terms X with log(t / event_time) for log t.

    A change of time unit shifts log t, and so mixes each such term into an earlier one. It only rescales X M.
    """
    curve = clock.curve
    if curve.name not in HAZARDS:
        return np.eye(len(curve.names))
    u = np.geomspace(0.25, 4, 9)
    raw, free = (np.column_stack(curve.features(t, clock.seen)) for t in (u * event_time(network), u))
    lengths = np.linalg.norm(raw, axis=0)
    matrix = np.linalg.lstsq(raw / lengths, free / np.linalg.norm(free, axis=0))[0]
    matrix = np.where(np.abs(matrix) > 1e-9, matrix, 0) / lengths[:, None]
    return matrix / np.diag(matrix)


def coefficient_spreads(clock: Clock, network: Network) -> np.ndarray:
    """Return the SD that each coefficient needs for the curve to take any shape of size 1 within a study.

    Large coefficients of opposite sign can make a modest curve, the more so in a short study. Other curves get 0.
    """
    curve, rows = clock.curve, network.rows
    if curve.name not in POWER_CURVES:
        return np.zeros(len(curve.names))
    ends = (rows["time"] + rows.get("dt", 0)).groupby(rows["study_index"])
    # A study with too few visits for its own levels would only widen the priors that it depends on.
    follow_up = ends.max()[ends.nunique() >= min(len(curve.names), ends.nunique().max())]
    last = max(follow_up.min() if curve.axis == "hazard" else follow_up.median(), 4 * clock.t0)
    columns = np.column_stack(clock.features(np.linspace(0, last or clock.seen[-1], 21)[1:]))
    sizes = np.sqrt(np.mean(columns**2, axis=0))
    return np.linalg.norm(np.linalg.pinv(columns / sizes), axis=1) * np.sqrt(len(columns)) / sizes
