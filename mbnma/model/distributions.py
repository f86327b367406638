"""Prior distributions as plain data, under PyMC's names, with log densities over the array namespace."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mbnma.errors import PriorError, suggest

LOG_2, LOG_ROOT_2PI = np.log(2), np.log(2 * np.pi) / 2
REAL, POSITIVE, UNIT = (-np.inf, np.inf), (0.0, np.inf), (0.0, 1.0)
LONGEST_TEXT = 200


@dataclass(frozen=True)
class Family:
    arguments: tuple[str, ...]
    log_density: Callable[..., Any]
    support: tuple[float, float] = REAL  # narrowed by arguments called `lower` and `upper`


def _normal(xp: Any, x: Any, mu: Any, sigma: Any) -> Any:
    z = (x - mu) / sigma
    return -0.5 * (z * z) - (np.log(sigma) + LOG_ROOT_2PI)


def _student(xp: Any, x: Any, nu: Any, mu: Any, sigma: Any) -> Any:
    z = (x - mu) / sigma
    return -(nu + 1) / 2 * xp.log1p(z * z / nu) - (special.betaln(nu / 2, 0.5) + np.log(sigma * np.sqrt(nu)))


def _truncated(xp: Any, x: Any, mu: Any, sigma: Any, lower: Any, upper: Any) -> Any:
    low, high = (lower - mu) / sigma, (upper - mu) / sigma
    low, high = np.where(
        low > 0, [-high, -low], [low, high]
    )  # the mirror image keeps a far tail's mass exact
    log_mass = special.log_ndtr(high) + np.log1p(-np.exp(special.log_ndtr(low) - special.log_ndtr(high)))
    return _normal(xp, x, mu, sigma) - log_mass


def _gamma(xp: Any, x: Any, alpha: Any, beta: Any) -> Any:
    return (alpha - 1) * xp.log(x) - beta * x + (alpha * np.log(beta) - special.gammaln(alpha))


def _beta(xp: Any, x: Any, alpha: Any, beta: Any) -> Any:
    return (alpha - 1) * xp.log(x) + (beta - 1) * xp.log1p(-x) - special.betaln(alpha, beta)


def _logistic(xp: Any, x: Any, mu: Any, s: Any) -> Any:
    return (x - mu) / s - 2 * xp.softplus((x - mu) / s) - np.log(s)


FAMILIES = {
    "Normal": Family(("mu", "sigma"), _normal),
    "StudentT": Family(("nu", "mu", "sigma"), _student),
    "Cauchy": Family(("alpha", "beta"), lambda xp, x, alpha, beta: _student(xp, x, 1, alpha, beta)),
    "Laplace": Family(("mu", "b"), lambda xp, x, mu, b: -xp.abs(x - mu) / b - np.log(2 * b)),
    "Logistic": Family(("mu", "s"), _logistic),
    "TruncatedNormal": Family(("mu", "sigma", "lower", "upper"), _truncated),
    "Uniform": Family(("lower", "upper"), lambda xp, x, lower, upper: 0 * x - np.log(upper - lower)),
    "HalfNormal": Family(("sigma",), lambda xp, x, sigma: _normal(xp, x, 0, sigma) + LOG_2, POSITIVE),
    "HalfStudentT": Family(("nu", "sigma"), lambda xp, x, nu, s: _student(xp, x, nu, 0, s) + LOG_2, POSITIVE),
    "HalfCauchy": Family(("beta",), lambda xp, x, beta: _student(xp, x, 1, 0, beta) + LOG_2, POSITIVE),
    "LogNormal": Family(("mu", "sigma"), lambda xp, x, *a: _normal(xp, xp.log(x), *a) - xp.log(x), POSITIVE),
    "Exponential": Family(("lam",), lambda xp, x, lam: np.log(lam) - lam * x, POSITIVE),
    "Gamma": Family(("alpha", "beta"), _gamma, POSITIVE),
    "InverseGamma": Family(
        ("alpha", "beta"), lambda xp, x, *a: _gamma(xp, 1 / x, *a) - 2 * xp.log(x), POSITIVE
    ),
    "Beta": Family(("alpha", "beta"), _beta, UNIT),
}
OPEN_ENDS = {"lower": -np.inf, "upper": np.inf}


@dataclass(frozen=True)
class Prior:
    """A family and its arguments. "LKJ" is the one family that is not in `FAMILIES`."""

    family: str
    arguments: tuple[float, ...]

    @property
    def support(self) -> tuple[float, float]:
        family = FAMILIES[self.family]
        named = dict(zip(family.arguments, self.arguments, strict=True))
        return named.get("lower", family.support[0]), named.get("upper", family.support[1])

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{value:.4g}' for value in self.arguments)})"


def read_prior(key: str, text: object) -> Prior:
    """Read text such as "Normal(0, 10)". It is parsed, never run."""
    form = (
        f'The prior for {key!r} must be text such as "Normal(0, 10)", with plain numbers, not {text!r:.80}.'
    )
    if not isinstance(text, str) or len(text) > LONGEST_TEXT:
        raise PriorError(form)
    try:
        call = ast.parse(text.strip().replace("\N{MINUS SIGN}", "-"), mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise PriorError(form)
        given = [float(ast.literal_eval(argument)) for argument in call.args]
        named = [(str(word.arg), float(ast.literal_eval(word.value))) for word in call.keywords]
    except (SyntaxError, ValueError, TypeError, OverflowError):
        raise PriorError(form) from None

    family = call.func.id
    if family != "LKJ" and family not in FAMILIES:
        choice = suggest(family, [*FAMILIES, "LKJ"], most=20)
        raise PriorError(f"The prior for {key!r} names an unknown distribution, {family!r}. {choice}")
    names = ("eta",) if family == "LKJ" else FAMILIES[family].arguments
    values = dict([*zip(names, given, strict=False), *named])
    repeated = len(values) != len(given) + len(named)
    values = OPEN_ENDS | values if family == "TruncatedNormal" else values
    if repeated or set(values) != set(names):
        raise PriorError(f"The prior for {key!r} must be written {family}({', '.join(names)}), not {text!r}.")
    _check_values(f"The prior for {key!r}, {text},", family, values)
    return Prior(family, tuple(values[name] for name in names))


def _check_values(subject: str, family: str, values: Mapping[str, float]) -> None:
    for name, value in values.items():
        is_location = name in ("mu", *OPEN_ENDS) or (family, name) == ("Cauchy", "alpha")
        if not np.isfinite(value) and (family != "TruncatedNormal" or name not in OPEN_ENDS):
            raise PriorError(f"{subject} needs a finite {name}.")
        if not is_location and value <= 0:
            raise PriorError(f"{subject} needs {name} above 0.")
    if values.get("lower", -np.inf) >= values.get("upper", np.inf):
        raise PriorError(f"{subject} needs lower below upper.")
