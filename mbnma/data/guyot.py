"""Reconstruct patients from a Kaplan-Meier curve and its numbers at risk.

The method is that of Guyot, Ades, Ouwens and Welton (2012), BMC Medical Research Methodology 12:9.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Stretch:
    """The patients who leave between two times, and the state of the reconstruction afterwards."""

    deaths: list[float]
    censored: list[float]
    at_risk: int
    survival: float


def repair_curve(time: np.ndarray, survival: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the closest curve that never rises, for points that are sorted by time."""
    from scipy.optimize import isotonic_regression

    return np.maximum(time, 0), np.clip(isotonic_regression(survival, increasing=False).x, 0, 1)


def _walk(
    time: np.ndarray, survival: np.ndarray, span: tuple[float, float], state: Stretch, lost: int
) -> Stretch:
    """Follow the curve over a span, with `lost` patients censored at even steps."""
    leaving = np.linspace(*span, lost + 2)[1:-1]
    # The margin keeps a tie between a censoring and a point the same in any unit of time.
    gone_by = np.searchsorted(leaving, time * (1 - 1e-9))
    at_risk, estimate, gone = state.at_risk, state.survival, 0
    deaths: list[float] = []
    for t, level, before in zip(time.tolist(), survival.tolist(), gone_by.tolist(), strict=True):
        step = min(before - gone, at_risk)
        at_risk, gone = at_risk - step, gone + step
        if at_risk and estimate > level and (died := int(at_risk * (1 - level / estimate) + 0.5 + 1e-9)):
            estimate *= 1 - died / at_risk
            at_risk -= died
            deaths += [t] * died
    step = min(lost - gone, at_risk)
    return Stretch(deaths, leaving[: gone + step].tolist(), at_risk - step, estimate)


def _reaching(
    walk: Callable[[int], Stretch], most: int, count: Callable[[Stretch], int], goal: float
) -> Stretch:
    """Return the walk whose count, which falls as more patients are censored, comes closest to a goal."""
    lost = bisect_left(range(most), True, key=lambda lost: count(walk(lost)) <= goal)
    # Rounding makes the fall uneven, so the neighbours get a chance.
    near = sorted(range(max(lost - 2, 0), min(lost + 2, most) + 1), key=lambda other: abs(other - lost))
    return min(map(walk, near), key=lambda stretch: abs(count(stretch) - goal))


def reconstruct(
    time: np.ndarray, survival: np.ndarray, marks: np.ndarray, at_risk: np.ndarray, total_events: float
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return one arm's times and event flags, and the largest miss of a published number at risk.

    The curve must be repaired, and `marks`, the times of the numbers `at_risk`, must start at 0.
    `total_events` may be NaN. Between two marks the number censored is the one that leads to the next
    number at risk. After the last it is the one that leads to `total_events`, or else follows the
    earlier rate of censoring.
    """
    end = max(time[-1], marks[-1])
    state = Stretch([], [], int(at_risk[0]), 1.0)
    deaths: list[float] = []
    censored: list[float] = []
    miss = 0
    # A number at risk counts those who leave at exactly that time.
    spans = np.searchsorted(marks * (1 - 1e-9), time, side="right") - 1
    for i, start in enumerate(marks):
        last = i == len(marks) - 1
        span = (start, end if last else marks[i + 1])
        walk = partial(_walk, time[spans == i], survival[spans == i], span, state)
        if not last:
            state = _reaching(walk, state.at_risk, lambda s: s.at_risk, at_risk[i + 1])
            miss = max(miss, abs(state.at_risk - int(at_risk[i + 1])))
        elif not np.isnan(total_events):
            state = _reaching(walk, state.at_risk, lambda s: len(s.deaths), total_events - len(deaths))
        else:
            rate = len(censored) / start if start else 0
            state = walk(min(int(rate * (end - start) + 0.5 + 1e-9), state.at_risk))
        deaths += state.deaths
        censored += state.censored
    times = np.array(deaths + censored + [end] * state.at_risk)
    return times, np.arange(len(times)) < len(deaths), miss
