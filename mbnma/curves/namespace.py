"""The array namespace that curves and models are written over, in its NumPy form.

The same names exist for PyTensor graphs and for the sampler's tape. Data run along the last axis, a scalar
has length 1 there, and NumPy arrays may carry leading axes of draws.
"""

from collections.abc import Sequence

import numpy as np
from numpy import abs, exp, expm1, log, log1p, sqrt, tanh
from scipy.special import expit as sigmoid
from scipy.special import exprel, gammaln, log_ndtr

__all__ = [
    "abs",
    "concatenate",
    "exp",
    "expm1",
    "exprel",
    "gammaln",
    "log",
    "log1mexp",
    "log1p",
    "log_ndtr",
    "segment_sum",
    "sigmoid",
    "softplus",
    "sqrt",
    "tanh",
    "total",
]


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + exp(x))."""
    return np.maximum(x, 0) + log1p(exp(-abs(x)))


def log1mexp(x: np.ndarray) -> np.ndarray:
    """log(1 - exp(x)), for negative x."""
    return log(-expm1(x))


def total(x: np.ndarray) -> np.ndarray:
    return x.sum(-1, keepdims=True)


def concatenate(parts: Sequence[np.ndarray]) -> np.ndarray:
    draws = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*draws, part.shape[-1])) for part in parts], axis=-1)


def segment_sum(x: np.ndarray, segment: np.ndarray, size: int) -> np.ndarray:
    """Add the values that share a segment number; the numbers must not fall."""
    sums = np.zeros((*x.shape[:-1], size))
    if len(segment):
        starts = np.flatnonzero(np.r_[True, segment[1:] != segment[:-1]])
        sums[..., segment[starts]] = np.add.reduceat(x, starts, axis=-1)
    return sums
