"""Curves for the log hazard over time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mbnma.curves.base import RESPONSE_CURVES, Curve, Features, basis_curve, family, number
from mbnma.curves.bases import Knots, checked_powers, power_columns, power_terms, spline_columns
from mbnma.errors import FormulaError

# Shares of the shortest first interval below which the hazard is held constant. A logarithm needs only a
# finite integral. A negative power grows so fast that the first moments, which no count resolves, would
# otherwise decide its coefficient.
LOG_FLOOR, NEGATIVE_POWER_FLOOR = 1 / 200, 1 / 2


def _hazard(
    name: str,
    terms: Sequence[str],
    basis: Callable[[np.ndarray, np.ndarray], Features],
    at: object,
    t0: object = None,
    **rest: Any,
) -> Curve:
    if at not in ("integral", "end", "mid"):
        raise FormulaError(f'at must be "integral", "end" or "mid", not {at!r}.')
    start = None if t0 is None else number("t0", t0, 0)
    return basis_curve(
        name,
        "hazard",
        ["", *terms],
        lambda t, seen: (np.ones_like(t), *basis(t, seen)),
        at=at,
        t0=start,
        **rest,
    )


def _powers(name: str, powers: Sequence[float], at: object, t0: object = None) -> Curve:
    lowest = min(powers, default=1)
    smooth = lowest >= 1 and len(set(powers)) == len(powers)
    floor = NEGATIVE_POWER_FLOOR if lowest < 0 else 0.0 if smooth else LOG_FLOOR
    return _hazard(
        name, power_terms("t", powers), lambda t, seen: power_columns(t, powers), at, t0, floor=floor
    )


@family(RESPONSE_CURVES)
def hazard_exponential(*, at: str = "integral") -> Curve:
    return _powers("hazard_exponential", (), at)


@family(RESPONSE_CURVES)
def hazard_weibull(*, at: str = "integral", t0: float | None = None) -> Curve:
    return _powers("hazard_weibull", (0,), at, t0)


@family(RESPONSE_CURVES)
def hazard_gompertz(*, at: str = "integral") -> Curve:
    return _powers("hazard_gompertz", (1,), at)


@family(RESPONSE_CURVES)
def hazard_fp(p1: float, p2: float | None = None, *, at: str = "integral", t0: float | None = None) -> Curve:
    return _powers("hazard_fp", checked_powers(p1, p2), at, t0)


@family(RESPONSE_CURVES)
def hazard_piecewise(*, knots: int | list[float] = 1, at: str = "integral") -> Curve:
    """`b0` is the log hazard up to the first knot, and each later coefficient a piece's log ratio to it."""
    inner = Knots.read(knots)

    def basis(t: np.ndarray, seen: np.ndarray) -> Features:
        piece = np.searchsorted(inner(seen), t)
        return tuple((piece == k + 1).astype(float) for k in range(inner.size))

    terms = [f"[t in piece {k + 2}]" for k in range(inner.size)]
    return _hazard("hazard_piecewise", terms, basis, at, knots=inner)


@family(RESPONSE_CURVES)
def hazard_spline(*, knots: int | list[float] = 1, at: str = "integral", t0: float | None = None) -> Curve:
    """`b0` is the log hazard at the lower boundary, and the others are log ratios at later nodes."""
    inner = Knots.read(knots)

    def nodes(seen: np.ndarray) -> np.ndarray:
        knots = inner(seen)
        return np.r_[min(seen.min(), knots[0]) / 2, knots, seen.max()]

    def basis(t: np.ndarray, seen: np.ndarray) -> Features:
        return spline_columns(np.log(t), np.log(nodes(seen)))

    terms = [f"s{k + 1}(log t)" for k in range(inner.size + 1)]
    return _hazard("hazard_spline", terms, basis, at, t0, knots=nodes, floor=LOG_FLOOR)
