"""What a curve is, and the table of curves that formulas may name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mbnma.errors import FormulaError

Axis = Literal["none", "time", "dose", "hazard"]
Features = tuple[np.ndarray, ...]
MOST_COEFFICIENTS = 12


@dataclass(frozen=True)
class Parameter:
    """One parameter of a curve, with what its default prior needs to know.

    On the identity link, `spread` is the prior SD in multiples of the value that would span the outcome's
    range. On the log link it is the SD of the logarithm, about `typical` times the usual follow-up (or dose)
    to the power `unit`: 1 for a time, -1 for a rate and 0 for a pure number.
    """

    name: str
    link: Literal["identity", "log"] = "identity"
    spread: float = 2.5
    unit: int = 0
    typical: float = 1.0
    needs: int = 1  # an agent with fewer doses than this has no such coefficient


def _as_given(x: np.ndarray, seen: np.ndarray) -> Features:
    return (x,)


@dataclass(frozen=True)
class Curve:
    """A function of time or dose.

    `features(x, seen)` turns times or doses into constants, given the values `seen` in the trials (for a dose
    curve, those of one agent). `function(xp, *features, *parameters)` is then written over the array
    namespace `xp`, with parameters in their own units.
    """

    name: str
    axis: Axis
    parameters: tuple[Parameter, ...]
    function: Callable[..., Any]
    equation: str
    features: Callable[[np.ndarray, np.ndarray], Features] = _as_given
    linear: bool = True  # in its identity-link parameters, jointly
    ordered: tuple[str, str] | None = None  # the first must exceed the second, to exclude a mirror solution
    at: Literal["integral", "end", "mid"] = "integral"  # hazards: how an interval's hazard is found
    knots: Callable[[np.ndarray], np.ndarray] | None = None  # hazards: times at which it is not smooth
    floor: float = 0.0  # hazards: constant below this share of the shortest first interval
    t0: float | None = None  # hazards: the user's own time for that

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    def __call__(self, xp: Any, features: Sequence[np.ndarray], values: Mapping[str, Any]) -> Any:
        return self.function(xp, *features, *(values[name] for name in self.names))


# A family takes the options written in a formula, after `t` or `agent`, and returns a curve.
Family = Callable[..., Curve]
RESPONSE_CURVES: dict[str, Family] = {}
DOSE_CURVES: dict[str, Family] = {}


def family(table: dict[str, Family]) -> Callable[[Family], Family]:
    """Enter a family of curves in a table, under its function's name."""

    def enter(make: Family) -> Family:
        table[make.__name__] = make
        return make

    return enter


def basis_curve(
    name: str,
    axis: Axis,
    terms: Sequence[str],
    basis: Callable[[np.ndarray, np.ndarray], Features],
    names: Sequence[str] | None = None,
    spread: float = 10.0,
    **rest: Any,
) -> Curve:
    """Return the curve that is a weighted sum of fixed functions, written as `terms`."""
    first = 0 if axis == "hazard" else 1
    names = names or [f"b{k + first}" for k in range(len(terms))]

    def function(xp: Any, *arguments: Any) -> Any:
        columns, weights = arguments[: len(terms)], arguments[len(terms) :]
        products = [weight * column for weight, column in zip(weights, columns, strict=True)]
        return sum(products[1:], products[0])

    equation = " + ".join(f"{weight} {term}".strip() for weight, term in zip(names, terms, strict=True))
    parameters = tuple(Parameter(weight, spread=spread) for weight in names)
    return Curve(name, axis, parameters, function, equation, basis, **rest)


def number(name: str, value: object, low: float = -np.inf, high: float = np.inf) -> float:
    """Check an option that must be a number above `low` and at most `high`."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(value):
        raise FormulaError(f"{name} must be a number, not {value!r}.")
    if not low < value <= high:
        limit = f" and at most {high:g}" if high < np.inf else ""
        raise FormulaError(f"{name} must be above {low:g}{limit}, not {value:g}.")
    return float(value)


def count(name: str, value: object, most: int) -> int:
    """Check an option that must be a whole number from 1 to `most`."""
    checked = number(name, value, 0, most)
    if not checked.is_integer():
        raise FormulaError(f"{name} must be a whole number, not {checked:g}.")
    return int(checked)


def flag(name: str, value: object) -> bool:
    """Check an option that must be True or False."""
    if not isinstance(value, bool):
        raise FormulaError(f"{name} must be True or False, not {value!r}.")
    return value
