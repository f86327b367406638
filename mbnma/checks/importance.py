"""Estimate a ratio of normalising constants from draws, and say how far the estimate can be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from mbnma.results.scores import MOST_PARETO_K

LEAST_TAIL = 5


@dataclass(frozen=True)
class Estimate:
    """A unit's held-out log density, which is log(Z with the unit / Z without it)."""

    elpd: float
    error: float  # its Monte Carlo SD
    pareto_k: float
    method: str

    def within(self, error: float) -> bool:
        return self.pareto_k <= MOST_PARETO_K and self.error <= error


def log_mean_exp(x: np.ndarray) -> np.ndarray:
    top = x.max(-1)
    return top + np.log(np.exp(x - top[..., None]).mean(-1))


def importance(log_ratio: np.ndarray, method: str) -> Estimate:
    """Use Pareto-smoothed weights, given log(full density / held-out density) at draws of the full posterior."""
    if not np.isfinite(log_ratio.min()):
        return Estimate(np.nan, np.inf, np.inf, method)
    least = log_ratio.min()
    log_ratio = np.minimum(log_ratio, least + 500)  # so that no weight is zero
    if log_ratio.mean() - least < 0.01:  # weights as even as this have no tail to fit
        return Estimate(float(-log_mean_exp(-log_ratio)), 0.0, 0.0, method)
    raw = np.exp(least - log_ratio)
    with np.errstate(all="ignore"):
        weights, k = pareto_smoothed(raw)
    total, size = weights.sum(), len(raw)
    moved = weights != raw
    elpd = least + np.log((size - moved.sum() + (weights[moved] / raw[moved]).sum()) / total)
    error = np.sqrt(max(weights @ weights / total**2 - 1 / size, 0))
    return Estimate(float(elpd), float(error), k, method)


def pareto_smoothed(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Replace the largest weights by the quantiles of a generalised Pareto distribution, and return its shape.

    This is the method of Vehtari, Simpson, Gelman, Yao and Gabry (2024), and equals ArviZ's `psislw`. That takes
    a millisecond a call, which over a network's visits is longer than the sampling. With x the tail's excesses,
    shape(b) = mean log(1 + b x) maximises the likelihood for each b = shape / scale, and b is averaged over
    a grid, weighted by that likelihood (Zhang and Stephens 2009).
    """
    size = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    top = np.argpartition(weights, -size - 1)[-size - 1 :]
    top = top[np.argsort(weights[top])]
    excess = weights[top[1:]] - weights[top[0]]
    if size < LEAST_TAIL or not (quartile := excess[int(size / 4 + 0.5) - 1]) > 0:
        return weights, np.inf
    points = 30 + int(np.sqrt(size))
    grid = (np.sqrt(points / np.arange(0.5, points)) - 1) / (3 * quartile) - 1 / excess[-1]
    shapes = np.log1p(np.outer(grid, excess)).mean(1)
    profile = size * (np.log(grid / shapes) - shapes)
    b = np.average(grid, weights=np.exp(profile - profile.max()))
    shape = np.log1p(b * excess).mean()
    k = (size * shape + 5) / (size + 10)  # shrunk towards 1/2, as by ten more draws
    if not np.isfinite(k):
        return weights, np.inf
    quantiles = shape / b * np.expm1(-k * np.log1p(-np.arange(0.5, size) / size)) / k
    smoothed = weights.copy()
    smoothed[top[1:]] = np.minimum(weights[top[0]] + quantiles, weights[top[-1]])
    return smoothed, float(k)


def bridge(at_full: np.ndarray, at_held_out: np.ndarray) -> Estimate:
    """Use the same log ratio at draws of both posteriors (Bennett 1976; Meng and Wong 1996).

    The terms are bounded, so there is no tail to diagnose, and the error follows from the overlap.
    """
    at_full, at_held_out = np.nan_to_num(at_full, nan=np.inf), np.nan_to_num(at_held_out, nan=-np.inf)
    ratios = np.clip(np.r_[at_full, at_held_out], -1e12, 1e12)
    shift = np.log(len(at_full) / len(at_held_out))
    elpd = brentq(
        lambda c: expit(ratios + shift - c).sum() - len(at_full),
        ratios.min() - 50,
        ratios.max() + 50,
        maxiter=500,
    )
    share = expit(ratios + shift - elpd)
    variance = 1 / max((share * (1 - share)).sum(), 1e-300) - 1 / len(at_full) - 1 / len(at_held_out)
    return Estimate(float(elpd), float(np.sqrt(max(variance, 0))), 0.0, "refit")
