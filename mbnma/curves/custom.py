"""Curves that users define in Python."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from mbnma.curves import namespace
from mbnma.curves.base import DOSE_CURVES, RESPONSE_CURVES, Curve, Parameter
from mbnma.errors import FormulaError

UNITS = {"time": 1, "dose": 1, "rate": -1, "positive": 0}
Function = Callable[..., Any]
_defined: set[str] = set()


def curve(over: Literal["time", "dose"] = "time", **positive: str) -> Callable[[Function], Function]:
    """Add a function to the formula language, under its own name.

    Parameters
    ----------
    over
        "time" for the left side of a formula, or "dose" for the right side.
    **positive
        The parameters that take a log link, each as a "time" (or "dose"), a "rate", or a "positive" pure
        number. This sets the default prior. Other parameters take the identity link.

    Notes
    -----
    The function takes an array namespace, the time or dose, and then its parameters. It must be zero at 0,
    and may use arithmetic and the namespace's `exp`, `expm1`, `exprel`, `log`, `log1p`, `sqrt`, `abs`,
    `tanh`, `sigmoid` and `softplus`.

    Examples
    --------
    >>> @mbnma.curve("time", onset="rate")
    ... def plateau(xp, t, top, onset):
    ...     return top * xp.tanh(onset * t)
    >>> fit = mbnma.fit("plateau(t) ~ treatment", net)
    """
    if over not in ("time", "dose"):
        raise FormulaError('Write @mbnma.curve("time") or @mbnma.curve("dose") above the function.')

    def enter(function: Function) -> Function:
        name = function.__name__
        signature = list(inspect.signature(function).parameters)
        names = signature[2:]
        if name in RESPONSE_CURVES | DOSE_CURVES and name not in _defined:
            raise FormulaError(f"{name} is a built-in curve. Give the function another name.")
        if not names:
            raise FormulaError(f"{name} must take a namespace, the {over}, and at least one parameter.")
        for key, kind in positive.items():
            if key not in names or kind not in UNITS:
                raise FormulaError(f"{key}={kind!r} must mark one of {names} as one of {list(UNITS)}.")
        parameters = tuple(
            Parameter(key, "log", 1.25, UNITS[positive[key]]) if key in positive else Parameter(key)
            for key in names
        )
        equation = f"{name}({', '.join(signature[1:])})"
        made = Curve(name, over, parameters, function, equation, linear=_probe(function, parameters))
        for table in (RESPONSE_CURVES, DOSE_CURVES):
            table.pop(name, None)
        (RESPONSE_CURVES if over == "time" else DOSE_CURVES)[name] = lambda: made
        _defined.add(name)
        return function

    return enter


def _probe(function: Function, parameters: tuple[Parameter, ...]) -> bool:
    """Check that a curve starts at zero, and find whether it is linear in its identity-link parameters."""
    x = np.array([0, 0.3, 1, 2.5])
    first, second = np.random.default_rng(0).uniform(0.5, 1.5, (2, len(parameters), 1))
    second = np.where([[parameter.link == "log"] for parameter in parameters], first, second)
    with np.errstate(all="ignore"):
        a, b, between = (function(namespace, x, *values) for values in (first, second, (first + second) / 2))
    if not (np.isfinite(a).all() and abs(a[0]) < 1e-12):
        raise FormulaError(f"{function.__name__} must be finite, and zero at 0, but starts {a}.")
    return bool(np.allclose((a + b) / 2, between, rtol=1e-10, atol=1e-12))
