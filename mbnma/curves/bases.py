"""Fixed functions that time, dose and hazard curves are sums of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mbnma.curves.base import MOST_COEFFICIENTS, Features, count, number
from mbnma.errors import FormulaError


def checked_powers(first: object, second: object) -> tuple[float, ...]:
    return tuple(number("a power", power, -10, 10) for power in (first, second) if power is not None)


def power_columns(u: np.ndarray, powers: Sequence[float]) -> Features:
    """Fractional-polynomial terms: u^0 is log u, and a repeated power is multiplied by log u."""
    columns = [np.log(u) if power == 0 else u ** float(power) for power in powers]
    if len(set(powers)) < len(powers):
        columns[1] = columns[0] * np.log(u)
    return tuple(columns)


def power_terms(u: str, powers: Sequence[float]) -> list[str]:
    """Write out `power_columns`."""
    terms = [f"log({u})" if power == 0 else u if power == 1 else f"{u}^{power:g}" for power in powers]
    if len(set(powers)) < len(powers):
        terms[1] = f"{terms[0]} log({u})"
    return terms


@dataclass(frozen=True)
class Knots:
    """Interior knots: given, or a number of them at quantiles of the observed values."""

    size: int
    given: tuple[float, ...] | None

    @classmethod
    def read(cls, knots: object) -> "Knots":
        most = MOST_COEFFICIENTS - 3
        if not isinstance(knots, list | tuple):
            return cls(count("knots, when it is not a list,", knots, most), None)
        given = tuple(number("a knot", knot, 0) for knot in knots)
        if not 1 <= len(given) <= most or (np.diff(given) <= 0).any():
            raise FormulaError(f"knots must list 1 to {most} values in rising order, as in knots=[4, 12].")
        return cls(len(given), given)

    def __call__(self, seen: np.ndarray) -> np.ndarray:
        if self.given is None:
            return np.quantile(np.union1d(seen, 0), np.linspace(0, 1, self.size + 2)[1:-1])
        if self.given[-1] >= seen.max():
            raise FormulaError(
                f"The knot {self.given[-1]:g} is not below the largest observed value, {seen.max():g}. "
                "Move it inside the data, or give a number of knots, as in knots=1."
            )
        return np.array(self.given)

    def __str__(self) -> str:
        return ", ".join(f"{knot:g}" for knot in self.given) if self.given else f"{self.size} at quantiles"


def spline_columns(x: np.ndarray, nodes: np.ndarray, degree: int = 3, natural: bool = True) -> Features:
    """Spline terms that vanish at the first node and continue straight beyond the outer ones.

    A natural cubic or a linear spline has one term for each later node, equal to 1 there and 0 at the others,
    so that its coefficients are the curve's values at the nodes. Other splines use B-splines.
    """
    from scipy.interpolate import BSpline, make_interp_spline  # slow to import, and most models need none

    if natural and degree == 3:
        spline = make_interp_spline(nodes, np.eye(len(nodes))[:, 1:], bc_type="natural")
    else:
        padded = np.pad(nodes, degree, mode="edge")
        spline = BSpline(padded, np.eye(len(nodes) + degree - 1)[:, 1:], degree)
    inside = np.clip(x, nodes[0], nodes[-1])
    return tuple((spline(inside) + spline(inside, 1) * (x - inside)[:, None]).T)
