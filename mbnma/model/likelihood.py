"""How each kind of outcome depends on its linear predictor.

`values` holds the coefficients by name, of which a likelihood reads only `rho` and `sigma`. The `offset` is
the part of a row's predictor that comes from its exposure or follow-up; predictors passed in leave it out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from mbnma.curves import namespace as numeric
from mbnma.model.covariance import Covariance
from mbnma.model.distributions import LOG_ROOT_2PI

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Link:
    """A link, its inverse and, for probabilities, the logs of p and of 1 - p."""

    name: str
    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[Any, Any], Any]
    log_shares: Callable[[Any, Any], tuple[Any, Any]] | None = None


def _logit_shares(xp: Any, eta: Any) -> tuple[Any, Any]:
    log_total = xp.softplus(eta)
    return eta - log_total, -log_total


def _probit_shares(xp: Any, eta: Any) -> tuple[Any, Any]:
    return xp.log_ndtr(eta), xp.log_ndtr(-eta)


def _cloglog_shares(xp: Any, eta: Any) -> tuple[Any, Any]:
    log_survival = -xp.exp(eta)
    return xp.log(-xp.expm1(log_survival)), log_survival


LINKS = {
    link.name: link
    for link in (
        Link("identity", lambda mean: mean, lambda xp, eta: eta),
        Link("smd", lambda mean: mean, lambda xp, eta: eta),
        Link("log", np.log, lambda xp, eta: xp.exp(eta), lambda xp, eta: (eta, xp.log1mexp(eta))),
        Link("logit", special.logit, lambda xp, eta: xp.sigmoid(eta), _logit_shares),
        Link("probit", special.ndtri, lambda xp, eta: xp.exp(xp.log_ndtr(eta)), _probit_shares),
        Link(
            "cloglog",
            lambda p: np.log(-np.log1p(-p)),
            lambda xp, eta: -xp.expm1(-xp.exp(eta)),
            _cloglog_shares,
        ),
    )
}


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    """The expected outcome is `multiplier` (trials, or the SD that standardises) times the inverse link."""

    link: Link
    observed: np.ndarray
    multiplier: np.ndarray
    offset: np.ndarray

    def mean(self, xp: Any, eta: Any) -> Any:
        return self.multiplier * self.link.inverse(xp, eta + self.offset)

    def predictor(self, mean: np.ndarray) -> np.ndarray:
        """Invert `mean`."""
        return self.link.forward(mean / self.multiplier) - self.offset

    @abstractmethod
    def log_density(self, xp: Any, eta: Any, values: Values, observed: Any = None) -> Any:
        """Return a term for each row. An arm's terms add up to its joint log density."""

    def pointwise(self, xp: Any, eta: Any, values: Values) -> Any:
        """Return each row's log density given all the other rows."""
        return self.log_density(xp, eta, values)

    def log_density_without(self, xp: Any, eta: Any, values: Values, arms_out: Any, row_out: Any) -> Any:
        """Return the total log density less the rows of whole arms, or less one row, marked by ones."""
        return xp.total(self.log_density(xp, eta, values) * (1 - arms_out - row_out))

    @abstractmethod
    def draw(self, rng: np.random.Generator, eta: np.ndarray, values: Values) -> np.ndarray:
        """Simulate outcomes."""

    @abstractmethod
    def deviance(self, eta: np.ndarray, values: Values) -> np.ndarray:
        """Return each row's share of the residual deviance."""

    @abstractmethod
    def crude(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a rough estimate of each row's predictor from that row alone, and its SE."""

    def linearise(self, eta: np.ndarray, slopes: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return u and z such that moving eta by `slopes` b changes the log density like -|z - u b|^2 / 2."""
        step = 1e-4
        below, here, above = (self.log_density(numeric, eta + k * step, values) for k in (-1, 0, 1))
        root = np.sqrt(np.maximum((2 * here - below - above) / step**2, 1e-6))
        return slopes * root, (above - below) / (2 * step) / root


@dataclass(frozen=True, eq=False)
class Normal(Likelihood):
    covariance: Covariance

    def log_density(self, xp: Any, eta: Any, values: Values, observed: Any = None) -> Any:
        residual = (self.observed if observed is None else observed) - self.mean(xp, eta)
        return _standard_normal(*self.covariance.standardise(xp, residual, values))

    def pointwise(self, xp: Any, eta: Any, values: Values) -> Any:
        return _standard_normal(*self.covariance.conditional(xp, self.observed - self.mean(xp, eta), values))

    def log_density_without(self, xp: Any, eta: Any, values: Values, arms_out: Any, row_out: Any) -> Any:
        if self.covariance.errors.correlation is None:
            return super().log_density_without(xp, eta, values, arms_out, row_out)
        z = self.covariance.standardise(xp, self.observed - self.mean(xp, eta), values)[0]
        column = self.covariance.standardise(xp, row_out, values)[0]
        any_out = xp.total(row_out)
        precision = xp.total(column * column) + (1 - any_out)
        left_out = _standard_normal(xp.total(column * z) / xp.sqrt(precision), -0.5 * xp.log(precision))
        return xp.total(self.log_density(xp, eta, values) * (1 - arms_out)) - any_out * left_out

    def draw(self, rng: np.random.Generator, eta: np.ndarray, values: Values) -> np.ndarray:
        return self.mean(numeric, eta) + self.covariance.draw(rng, values, eta.shape)

    def deviance(self, eta: np.ndarray, values: Values) -> np.ndarray:
        return self.covariance.standardise(numeric, self.observed - self.mean(numeric, eta), values)[0] ** 2

    def crude(self) -> tuple[np.ndarray, np.ndarray]:
        unit = self.observed if self.link.name == "log" else self.multiplier
        return self.predictor(self.observed), self.covariance.se / unit

    def linearise(self, eta: np.ndarray, slopes: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        mean = self.mean(numeric, eta)
        slopes = slopes * (mean if self.link.name == "log" else self.multiplier)
        both = self.covariance.standardise(numeric, np.concatenate([slopes, [self.observed - mean]]), values)[
            0
        ]
        return both[:-1], both[-1]


@dataclass(frozen=True, eq=False)
class Binomial(Likelihood):
    """Events among `multiplier` trials, which may be fractional where patients are censored in an interval."""

    def log_density(self, xp: Any, eta: Any, values: Values, observed: Any = None) -> Any:
        assert self.link.log_shares is not None
        events, trials = self.observed if observed is None else observed, self.multiplier
        log_p, log_q = self.link.log_shares(xp, eta + self.offset)
        ways = special.gammaln(trials + 1) - xp.gammaln(events + 1) - xp.gammaln(trials - events + 1)
        return events * log_p + (trials - events) * log_q + ways

    def draw(self, rng: np.random.Generator, eta: np.ndarray, values: Values) -> np.ndarray:
        whole = np.floor(self.multiplier + rng.random(eta.shape)).astype(
            int
        )  # unbiased for fractional trials
        return rng.binomial(whole, np.minimum(self.link.inverse(numeric, eta + self.offset), 1)).astype(float)

    def deviance(self, eta: np.ndarray, values: Values) -> np.ndarray:
        assert self.link.log_shares is not None
        events, others = self.observed, self.multiplier - self.observed
        log_p, log_q = self.link.log_shares(numeric, eta + self.offset)
        best = special.xlogy(events, events / self.multiplier) + special.xlogy(
            others, others / self.multiplier
        )
        return 2 * (best - events * log_p - others * log_q)

    def crude(self) -> tuple[np.ndarray, np.ndarray]:
        p = (self.observed + 0.5) / (self.multiplier + 1)
        slope = (self.link.forward(p * (1 + 1e-7)) - self.link.forward(p)) / (1e-7 * p)
        return self.predictor(p * self.multiplier), slope * np.sqrt(p * (1 - p) / self.multiplier)

    def linearise(self, eta: np.ndarray, slopes: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        if self.link.name != "log":
            return super().linearise(eta, slopes, values)
        # An arm of all events has its mode at p = 1 and no curvature. One event fewer gives its mean and width.
        inside = replace(self, observed=np.minimum(self.observed, self.multiplier - 1))
        return Likelihood.linearise(inside, np.minimum(eta, -2e-4), slopes, values)


@dataclass(frozen=True, eq=False)
class Poisson(Likelihood):
    def log_density(self, xp: Any, eta: Any, values: Values, observed: Any = None) -> Any:
        events = self.observed if observed is None else observed
        return events * (eta + self.offset) - self.mean(xp, eta) - xp.gammaln(events + 1)

    def draw(self, rng: np.random.Generator, eta: np.ndarray, values: Values) -> np.ndarray:
        # A vague prior can draw a rate that is too large for an integer count.
        return rng.poisson(np.minimum(self.mean(numeric, eta), 1e18)).astype(float)

    def deviance(self, eta: np.ndarray, values: Values) -> np.ndarray:
        return 2 * special.kl_div(self.observed, self.mean(numeric, eta))

    def crude(self) -> tuple[np.ndarray, np.ndarray]:
        return self.predictor(self.observed + 0.5), (self.observed + 0.5) ** -0.5


def _standard_normal(z: Any, log_scale: Any) -> Any:
    return -0.5 * (z * z) - (log_scale + LOG_ROOT_2PI)
