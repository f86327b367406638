"""Estimate a ratio of normalising constants from draws, and say how far the estimate can be trusted."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit

from mbnma.results.scores import MOST_PARETO_K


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
    if np.isnan(log_ratio).any() or not np.isfinite(np.median(log_ratio)):
        return Estimate(np.nan, np.inf, np.inf, method)
    log_ratio = np.minimum(log_ratio, np.median(log_ratio) + 500)
    if log_ratio.mean() - log_ratio.min() < 0.01:  # weights as even as this have no tail to fit
        return Estimate(float(-log_mean_exp(-log_ratio)), 0.0, 0.0, method)
    with np.errstate(all="ignore"):
        log_weights, k = array_stats.psislw(log_ratio)
    weights = np.exp(log_weights)
    elpd = log_mean_exp(log_weights + log_ratio) + np.log(len(weights))
    error = np.sqrt(max((weights**2).sum() - 1 / len(weights), 0))
    return Estimate(float(elpd), float(error), float(np.nan_to_num(k, nan=np.inf)), method)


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
