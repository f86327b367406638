"""Divide a model's variables into latent coefficients and hyperparameters, freed of their bounds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from mbnma.model.blocks import Variable
from mbnma.model.design import Design
from mbnma.model.distributions import REAL

LOCATIONS, SCALES = ("mu", "alpha"), ("sigma", "beta", "b", "s")


class Coordinates:
    """Latent coefficients enter the arms' parameters linearly and are unbounded. The rest are hyperparameters.

    A point in plain coordinates holds the freed hyperparameters, and then the latent coefficients.
    """

    def __init__(self, design: Design) -> None:
        self.latent = [v for v in design.variables if v.block.linear and v.support == REAL]
        self.hyper = [v for v in design.variables if v not in self.latent]
        self.n_latent, self.n_hyper = sum(map(len, self.latent)), sum(map(len, self.hyper))
        self._bounds = [Bounds.of(variable) for variable in self.hyper]

    def variables(self, xp: Any, plain: Any) -> tuple[dict[str, Any], Any]:
        """Return the random variables at points, and the log Jacobian up to a constant."""
        values, log_jacobian = self.constrain(xp, plain[..., : self.n_hyper])
        return values | self.split_latent(plain[..., self.n_hyper :]), log_jacobian

    def plain(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Invert `variables`."""
        free = [bounds.free(values[v.name]) for v, bounds in zip(self.hyper, self._bounds, strict=True)]
        return np.concatenate(free + [values[variable.name] for variable in self.latent], axis=-1)

    def split_latent(self, x: Any) -> dict[str, Any]:
        return dict(zip((variable.name for variable in self.latent), _pieces(self.latent, x), strict=True))

    def constrain(self, xp: Any, free: Any) -> tuple[dict[str, Any], Any]:
        values, log_slopes = {}, [np.zeros(1)]
        for variable, bounds, piece in zip(self.hyper, self._bounds, _pieces(self.hyper, free), strict=True):
            values[variable.name], log_slope = bounds.constrain(xp, piece)
            log_slopes.append(log_slope)
        return values, xp.total(xp.concatenate(log_slopes))

    def start(self) -> np.ndarray:
        """Return the point at which everything has its typical value."""
        return np.concatenate([np.zeros(self.n_hyper), *(_typical(variable) for variable in self.latent)])

    def latent_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and precision of a normal distribution that resembles each latent prior."""
        arguments = [variable.arguments for variable in self.latent]
        location, scale = (
            np.concatenate(
                [np.zeros(0), *(each[next(key for key in keys if key in each)] for each in arguments)]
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


@dataclass(frozen=True, eq=False)
class Bounds:
    """The map origin + scale shape(free + shift), for which 0 gives a typical value and 1 is a sizeable move."""

    sides: int  # how many ends are bounded: the shape is then the identity, exp or the logistic function
    origin: Any
    scale: Any
    shift: Any = 0.0

    @classmethod
    def of(cls, variable: Variable) -> "Bounds":
        (low, high), typical = variable.support, _typical(variable)
        size = typical if variable.block.log else variable.block.size[variable.positions] / 4
        if (low, high) == REAL:
            return cls(0, typical, size)
        if np.isfinite(low) and np.isfinite(high):
            share = (typical - low) / (high - low)
            return cls(2, low, high - low, logit(np.where((share > 0) & (share < 1), share, 0.5)))
        edge, side = (low, 1) if np.isfinite(low) else (high, -1)
        return cls(1, edge, np.where(side * (typical - edge) > 0, typical - edge, side * size))

    def constrain(self, xp: Any, free: Any) -> tuple[Any, Any]:
        free = free + self.shift
        if self.sides == 2:
            return self.origin + self.scale * xp.sigmoid(free), free - 2 * xp.softplus(free)
        return self.origin + self.scale * (xp.exp(free) if self.sides else free), free * self.sides

    def free(self, value: np.ndarray) -> np.ndarray:
        shape = (value - self.origin) / self.scale
        return (logit(shape) if self.sides == 2 else np.log(shape) if self.sides else shape) - self.shift
