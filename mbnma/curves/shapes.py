"""Shapes that start at zero, and serve over time and over dose alike."""

from typing import Any

import numpy as np

from mbnma.curves.base import Axis, Curve, Features, Parameter, basis_curve, count, flag, number
from mbnma.curves.bases import Knots, checked_powers, power_columns, power_terms, spline_columns

HILL = Parameter("hill", "log", spread=0.5)


def symbol(axis: Axis) -> str:
    return "d" if axis == "dose" else "t"


def saturating(name: str, axis: Axis, top: Parameter, half: Parameter, hill: object) -> Curve:
    x = symbol(axis)
    if not flag("hill", hill):
        equation = f"{top.name} {x} / ({half.name} + {x})"
        return Curve(name, axis, (top, half), lambda xp, x, top, half: top * (x / (half + x)), equation)

    def features(x: np.ndarray, seen: np.ndarray) -> Features:
        return (x > 0).astype(float), np.log(np.where(x > 0, x, 1))

    def function(xp: Any, positive: Any, log_x: Any, top: Any, half: Any, hill: Any) -> Any:
        # As a logistic in log x, neither the value nor the gradient overflows, and x = 0 is masked.
        return top * (positive * xp.sigmoid(hill * (log_x - xp.log(half))))

    equation = f"{top.name} {x}^hill / ({half.name}^hill + {x}^hill)"
    return Curve(name, axis, (top, half, HILL), function, equation, features)


def approach(name: str, axis: Axis, top: Parameter, rate: Parameter) -> Curve:
    equation = f"{top.name} (1 - exp(-rate {symbol(axis)}))"
    return Curve(name, axis, (top, rate), lambda xp, x, top, rate: -top * xp.expm1(rate * -x), equation)


def bounded_approach(name: str, axis: Axis, top: Parameter, rate: Parameter) -> Curve:
    """The exponential approach, scaled to reach `top` at the largest observed value."""

    def function(xp: Any, x: Any, last: Any, top: Any, rate: Any) -> Any:
        return top * (xp.expm1(rate * -x) / xp.expm1(rate * -last))

    x = symbol(axis)
    equation = f"{top.name} (1 - exp(-rate {x})) / (1 - exp(-rate max({x})))"
    return Curve(
        name, axis, (top, rate), function, equation, lambda x, seen: (x, np.full(x.shape, float(seen.max())))
    )


def straight(name: str, axis: Axis) -> Curve:
    return basis_curve(name, axis, [symbol(axis)], lambda x, seen: (x,), ["slope"], spread=2.5)


def logarithmic(name: str, axis: Axis, scale: object) -> Curve:
    unit = number("scale", scale, 0)
    terms = [f"log{_shifted(axis, unit)}"]
    return basis_curve(name, axis, terms, lambda x, seen: (np.log1p(x / unit),), ["slope"], spread=2.5)


def polynomial(name: str, axis: Axis, degree: object) -> Curve:
    powers = range(1, count("the degree", degree, 6) + 1)
    terms = power_terms(symbol(axis), powers)
    return basis_curve(name, axis, terms, lambda x, seen: power_columns(x, powers))


def fractional(name: str, axis: Axis, first: object, second: object, scale: object) -> Curve:
    unit, powers = number("scale", scale, 0), checked_powers(first, second)
    at_zero = power_columns(np.ones(1), powers)

    def basis(x: np.ndarray, seen: np.ndarray) -> Features:
        return tuple(a - b for a, b in zip(power_columns(1 + x / unit, powers), at_zero, strict=True))

    terms = power_terms(_shifted(axis, unit), powers)
    terms = [f"({term} - 1)" if start[0] else term for term, start in zip(terms, at_zero, strict=True)]
    return basis_curve(name, axis, terms, basis)


def piecewise_polynomial(name: str, axis: Axis, knots: object, degree: object, natural: object) -> Curve:
    inner, order = Knots.read(knots), count("the degree", degree, 3)
    straight_ends = flag("natural", natural) and order == 3

    def basis(x: np.ndarray, seen: np.ndarray) -> Features:
        return spline_columns(x, np.r_[0, inner(seen), seen.max()], order, straight_ends)

    terms = [f"s{k + 1}({symbol(axis)})" for k in range(inner.size + (1 if straight_ends else order))]
    return basis_curve(name, axis, terms, basis, spread=2.5)


def _shifted(axis: Axis, unit: float) -> str:
    return f"(1 + {symbol(axis)}{'' if unit == 1 else f' / {unit:g}'})"
