"""Curves that users define in Python."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from mbnma.curves.base import DOSE_CURVES, MOST_COEFFICIENTS, RESPONSE_CURVES, Curve, Parameter
from mbnma.curves.probe import probe
from mbnma.errors import FormulaError

UNITS = {"time": 1, "dose": 1, "rate": -1, "positive": 0}
# The words of formulas, of summary rows and of prior keys, which a curve or parameter would shadow.
RESERVED = frozenset(
    {"y", "t", "time", "visit", "dose", "agent", "agent_class", "class", "treatment", "arm", "study"}
    | {"ume", "shared", "fixed", "only", "ar1", "cs", "observed", "residual"}
    | {"center", "scale", "log", "sqrt", "poly", "C", "baseline_risk"}
    | {"effect", "intercept", "sd", "cor", "rho", "sigma"}
)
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
        if not inspect.isfunction(function):
            raise FormulaError(f"A curve must be a function written with def, not {function!r}.")
        name = function.__name__
        arguments = inspect.signature(function).parameters
        signature = list(arguments)
        names = signature[2:]
        _check_names(name, names)
        plain = all(each.kind <= each.POSITIONAL_OR_KEYWORD for each in arguments.values())
        if not plain or not 1 <= len(names) <= MOST_COEFFICIENTS:
            raise FormulaError(
                f"{name} must take a namespace, the {over}, and 1 to {MOST_COEFFICIENTS} parameters, "
                "with no * or ** among them."
            )
        for key, kind in positive.items():
            if key not in names or kind not in UNITS:
                raise FormulaError(f"{key}={kind!r} must mark one of {names} as one of {list(UNITS)}.")
        parameters = tuple(
            Parameter(key, "log", 1.25, UNITS[positive[key]]) if key in positive else Parameter(key)
            for key in names
        )
        equation = f"{name}({', '.join(signature[1:])})"
        made = Curve(name, over, parameters, function, equation, linear=probe(function, parameters))
        for table in (RESPONSE_CURVES, DOSE_CURVES):
            table.pop(name, None)
        (RESPONSE_CURVES if over == "time" else DOSE_CURVES)[name] = lambda: made
        _defined.add(name)
        return function

    return enter


def _check_names(name: str, parameters: list[str]) -> None:
    if not name.isidentifier():
        raise FormulaError("A curve takes its function's name, so define it with def, not lambda.")
    if name in RESPONSE_CURVES | DOSE_CURVES and name not in _defined:
        raise FormulaError(f"{name} is a built-in curve. Give the function another name.")
    if name in RESERVED:
        raise FormulaError(f"{name} has its own meaning in formulas or results. Rename the function.")
    for parameter in parameters:
        if parameter in RESERVED or parameter.endswith(("_sd", "_mean", "_z")):
            raise FormulaError(
                f"{parameter} has its own meaning in formulas or results. Rename this parameter of {name}."
            )
