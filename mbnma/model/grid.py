"""The times at which a response curve is evaluated, and the quadrature of a hazard over intervals."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from mbnma.curves.base import Curve, Features
from mbnma.data import Network

# Gauss-Legendre nodes in a panel, for panels whose ends are within these ratios. A wider one is divided.
NODES = ((1.13, 2), (1.6, 3), (2.1, 4), (4.0, 5))
WIDEST_SHARE = 1 / 12  # of the follow-up, for hazards that change on the scale of time itself


@dataclass(frozen=True, eq=False)
class Clock:
    """What a curve must remember of the trials' times, so that it is the same function in prediction."""

    curve: Curve
    seen: np.ndarray
    t0: float = 0.0
    fineness: int = 1  # the number of parts into which each panel of an integral is divided

    @classmethod
    def of(cls, curve: Curve, network: Network) -> "Clock":
        rows = network.rows
        if curve.axis != "hazard":
            return cls(curve, np.unique(rows["time"]) if curve.axis == "time" else np.zeros(1))
        seen = np.unique(rows["time"] + rows["dt"])
        return cls(curve, seen, curve.t0 or curve.floor * seen[0])

    def features(self, time: np.ndarray) -> Features:
        return self.curve.features(np.maximum(time, self.t0), self.seen)


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows at which to find the linear predictor. Each has one node, except that an integral has several."""

    size: int
    arm: np.ndarray  # of each node
    features: Features
    row: np.ndarray | None = None
    weight: np.ndarray | None = None  # adds up to 1 over a row


def at_times(clock: Clock, arm: np.ndarray, time: np.ndarray) -> Grid:
    """Return a grid for the curve's value (of a hazard, its log) in each arm at each matching time."""
    return Grid(len(arm), arm, clock.features(np.asarray(time, float)))


def over_intervals(clock: Clock, arm: np.ndarray, start: np.ndarray, width: np.ndarray) -> Grid:
    """Return a grid for the log of the mean hazard over each interval, by the curve's rule."""
    if clock.curve.at != "integral" or len(clock.curve.parameters) == 1:
        return at_times(clock, arm, start + width * (1 if clock.curve.at == "end" else 0.5))
    return integrals(clock, arm, start, width)


def integrals(clock: Clock, arm: np.ndarray, start: np.ndarray, width: np.ndarray) -> Grid:
    """Return a grid for the log of the exact mean hazard over each interval."""
    breaks = np.r_[clock.t0, clock.curve.knots(clock.seen) if clock.curve.knots else []]
    intervals, which = np.unique(np.column_stack([start, start + width]), axis=0, return_inverse=True)
    rules = [_rule(low, high, breaks, clock) for low, high in intervals]
    time, weight = np.concatenate([rules[k] for k in which], axis=1)
    row = np.repeat(np.arange(len(arm)), [rules[k].shape[1] for k in which])
    return Grid(len(arm), arm[row], clock.features(time), row, weight)


def _rule(low: float, high: float, breaks: np.ndarray, clock: Clock) -> np.ndarray:
    """Return nodes and weights for one interval: panels that are narrow in both time and log time."""
    edges = np.unique(np.r_[low, high, breaks[(breaks > low) & (breaks < high)]])
    parts = []
    for a, b in pairwise(edges):
        if b <= clock.t0:
            parts.append(np.array([[b], [b - a]]))
            continue
        in_logs = clock.t0 > 0
        cuts = np.geomspace(a, b, _pieces(np.log(b / a), np.log(NODES[-1][0])) + 1) if in_logs else [a, b]
        for left, right in pairwise(cuts):
            panels = np.linspace(left, right, _pieces(right - left, WIDEST_SHARE * clock.seen[-1]) + 1)
            for start, end in pairwise(panels):
                share = (end - start) / clock.seen[-1]
                parts += [
                    _panel(*part, in_logs, share)
                    for part in pairwise(np.linspace(start, end, clock.fineness + 1))
                ]
    return np.concatenate(parts, axis=1) / np.array([[1], [high - low]])


def _pieces(length: float, longest: float) -> int:
    return max(1, int(np.ceil(length / longest - 1e-9)))


def _panel(start: float, end: float, in_logs: bool, share: float) -> np.ndarray:
    least = 2 if share < WIDEST_SHARE / 4 else 3
    if not in_logs:
        x, weight = _legendre(least)
        return np.array([start + (end - start) * x, (end - start) * weight])
    x, weight = _legendre(max(least, next(n for ratio, n in NODES if end / start <= ratio + 1e-6)))
    time = start * (end / start) ** x
    return np.array([time, time * np.log(end / start) * weight])


@cache
def _legendre(n: int) -> tuple[np.ndarray, np.ndarray]:
    x, weight = np.polynomial.legendre.leggauss(n)
    return (x + 1) / 2, weight / 2


def data_grid(clock: Clock, network: Network) -> Grid:
    """Return the grid of a network's own rows."""
    rows = network.rows
    arm = rows["arm_index"].to_numpy()
    if clock.curve.axis == "hazard":
        return over_intervals(clock, arm, rows["time"].to_numpy(), rows["dt"].to_numpy())
    return at_times(clock, arm, rows["time"].to_numpy() if clock.curve.axis == "time" else np.zeros(len(arm)))
