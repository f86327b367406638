"""Curves for an agent's effect over dose. Each is zero at dose 0."""

from typing import Any

import numpy as np

from mbnma.curves import shapes
from mbnma.curves.base import DOSE_CURVES, MOST_COEFFICIENTS, Curve, Features, Parameter, family
from mbnma.errors import FormulaError

MAX_EFFECT = Parameter("max_effect")
RATE = Parameter("rate", "log", spread=1.25, unit=-1)


@family(DOSE_CURVES)
def dose_linear() -> Curve:
    return shapes.straight("dose_linear", "dose")


@family(DOSE_CURVES)
def dose_loglinear(*, scale: float = 1) -> Curve:
    return shapes.logarithmic("dose_loglinear", "dose", scale)


@family(DOSE_CURVES)
def dose_emax(*, hill: bool = False) -> Curve:
    ed50 = Parameter("ed50", "log", spread=1.5, unit=1)
    return shapes.saturating("dose_emax", "dose", MAX_EFFECT, ed50, hill)


@family(DOSE_CURVES)
def dose_exponential() -> Curve:
    return shapes.approach("dose_exponential", "dose", MAX_EFFECT, RATE)


@family(DOSE_CURVES)
def dose_itp() -> Curve:
    return shapes.bounded_approach("dose_itp", "dose", MAX_EFFECT, RATE)


@family(DOSE_CURVES)
def dose_poly(degree: int = 2) -> Curve:
    return shapes.polynomial("dose_poly", "dose", degree)


@family(DOSE_CURVES)
def dose_fp(p1: float, p2: float | None = None, *, scale: float = 1) -> Curve:
    return shapes.fractional("dose_fp", "dose", p1, p2, scale)


@family(DOSE_CURVES)
def dose_spline(*, knots: int | list[float] = 1, degree: int = 3, natural: bool = True) -> Curve:
    return shapes.piecewise_polynomial("dose_spline", "dose", knots, degree, natural)


@family(DOSE_CURVES)
def dose_monotone() -> Curve:
    """Straight steps in one direction between an agent's doses, which reach `max_effect` at the highest.

    `step2`, `step3`, ... are the sizes of the later steps, relative to the step from 0 to the lowest dose.
    """
    most = MOST_COEFFICIENTS

    def features(dose: np.ndarray, seen: np.ndarray) -> Features:
        edges = np.union1d(seen, 0)
        if len(edges) - 1 > most:
            raise FormulaError(f"dose_monotone takes at most {most} doses of an agent. Try dose_spline.")
        climbed, exists = np.zeros((2, most, len(dose)))
        climbed[: len(edges) - 1] = np.clip((dose - edges[:-1, None]) / np.diff(edges)[:, None], 0, 1)
        exists[: len(edges) - 1] = 1
        return *climbed, *exists

    def function(xp: Any, *arguments: Any) -> Any:
        climbed, exists, (top, *steps) = arguments[:most], arguments[most : 2 * most], arguments[2 * most :]
        height, total = climbed[0], exists[0]
        for k, step in enumerate(steps, start=1):
            height, total = height + step * climbed[k], total + step * exists[k]
        return top * (height / total)

    steps = (Parameter(f"step{k}", "log", spread=1.5, needs=k) for k in range(2, most + 1))
    equation = "max_effect (steps climbed by d) / (all steps)"
    return Curve("dose_monotone", "dose", (MAX_EFFECT, *steps), function, equation, features)
