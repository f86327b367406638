"""Divide a model's variables into latent coefficients and hyperparameters, and free the latter of their bounds."""

from typing import Any

import numpy as np
from scipy.special import logit

from mbnma.model.blocks import Variable
from mbnma.model.design import Design
from mbnma.model.distributions import REAL

LOCATIONS, SCALES = ("mu", "alpha"), ("sigma", "beta", "b", "s")


class Coordinates:
    """Latent coefficients enter the arms' parameters linearly and are unbounded. The rest are hyperparameters.

    A hyperparameter's coordinate is zero at its typical value, and 1 is a sizeable move.
    """

    def __init__(self, design: Design) -> None:
        self.latent = [v for v in design.variables if v.block.linear and v.support == REAL]
        self.hyper = [v for v in design.variables if v not in self.latent]
        self.n_latent, self.n_hyper = sum(map(len, self.latent)), sum(map(len, self.hyper))

    def split_latent(self, x: Any) -> dict[str, Any]:
        return dict(zip((variable.name for variable in self.latent), _pieces(self.latent, x), strict=True))

    def constrain(self, xp: Any, free: Any) -> tuple[dict[str, Any], Any]:
        """Return the hyperparameters' values, and the log Jacobian up to a constant."""
        values, log_slopes = {}, [np.zeros(1)]
        for variable, piece in zip(self.hyper, _pieces(self.hyper, free), strict=True):
            values[variable.name], log_slope = _constrain(xp, variable, piece)
            log_slopes.append(log_slope)
        return values, xp.total(xp.concatenate(log_slopes))

    def latent_start(self) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(_typical(variable) for variable in self.latent)])

    def latent_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and precision of a normal distribution that resembles each latent prior."""
        location, scale = (
            np.concatenate(
                [next(v.arguments[key] for key in keys if key in v.arguments) for v in self.latent]
            )
            for keys in (LOCATIONS, SCALES)
        )
        return location, scale**-2.0


def _pieces(variables: list[Variable], x: Any) -> list[Any]:
    ends = np.cumsum([len(variable) for variable in variables], dtype=int)
    return [x[..., end - len(variable) : end] for variable, end in zip(variables, ends, strict=True)]


def _typical(variable: Variable) -> np.ndarray:
    centre = variable.block.centre[variable.positions]
    return np.exp(centre) if variable.block.log else centre


def _constrain(xp: Any, variable: Variable, free: Any) -> tuple[Any, Any]:
    (low, high), typical = variable.support, _typical(variable)
    size = typical if variable.block.log else variable.block.size[variable.positions] / 4
    if (low, high) == REAL:
        return typical + size * free, np.zeros(1)
    if np.isfinite(low) and np.isfinite(high):
        share = (typical - low) / (high - low)
        free = free + logit(np.where((share > 0) & (share < 1), share, 0.5))
        return low + (high - low) * xp.sigmoid(free), free - 2 * xp.softplus(free)
    edge, side = (low, 1) if np.isfinite(low) else (high, -1)
    distance = side * np.where(side * (typical - edge) > 0, side * (typical - edge), size)
    return edge + distance * xp.exp(free), free
