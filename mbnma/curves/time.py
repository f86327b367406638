"""Curves for the outcome over time. Each is zero at time 0."""

from typing import Any

from mbnma.curves import shapes
from mbnma.curves.base import RESPONSE_CURVES, Curve, Parameter, family

EMAX = Parameter("emax")
RATE = Parameter("rate", "log", spread=1.25, unit=-1, typical=3)


@family(RESPONSE_CURVES)
def y() -> Curve:
    return Curve("y", "none", (Parameter("y"),), lambda xp, y: y, "y", lambda x, seen: ())


@family(RESPONSE_CURVES)
def emax(*, hill: bool = False) -> Curve:
    et50 = Parameter("et50", "log", spread=1.25, unit=1, typical=0.25)
    return shapes.saturating("emax", "time", EMAX, et50, hill)


@family(RESPONSE_CURVES)
def exponential() -> Curve:
    return shapes.approach("exponential", "time", EMAX, RATE)


@family(RESPONSE_CURVES)
def bateman() -> Curve:
    def function(xp: Any, t: Any, amplitude: Any, onset: Any, offset: Any) -> Any:
        # (exp(-offset t) - exp(-onset t)) / (onset - offset), in a form that is finite where the rates meet.
        gap = xp.abs(onset - offset)
        slower = (onset + offset - gap) / 2
        return amplitude * onset * (t * xp.exp(slower * -t) * xp.exprel(gap * -t))

    parameters = (
        Parameter("amplitude"),
        Parameter("onset", "log", spread=1.25, unit=-1, typical=3),
        Parameter("offset", "log", spread=1.25, unit=-1, typical=0.2),
    )
    equation = "amplitude onset / (onset - offset) (exp(-offset t) - exp(-onset t))"
    return Curve("bateman", "time", parameters, function, equation, ordered=("onset", "offset"))


@family(RESPONSE_CURVES)
def linear() -> Curve:
    return shapes.straight("linear", "time")


@family(RESPONSE_CURVES)
def loglinear(*, scale: float = 1) -> Curve:
    return shapes.logarithmic("loglinear", "time", scale)


@family(RESPONSE_CURVES)
def itp() -> Curve:
    return shapes.bounded_approach("itp", "time", EMAX, RATE)


@family(RESPONSE_CURVES)
def poly(degree: int = 2) -> Curve:
    return shapes.polynomial("poly", "time", degree)


@family(RESPONSE_CURVES)
def fp(p1: float, p2: float | None = None, *, scale: float = 1) -> Curve:
    return shapes.fractional("fp", "time", p1, p2, scale)


@family(RESPONSE_CURVES)
def spline(*, knots: int | list[float] = 1, degree: int = 3, natural: bool = True) -> Curve:
    return shapes.piecewise_polynomial("spline", "time", knots, degree, natural)
