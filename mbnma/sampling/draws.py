"""What is asked of the sampler, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mbnma.errors import MbnmaError
from mbnma.sampling.diagnostics import Diagnostics


@dataclass(frozen=True)
class Settings:
    """What the user asks of the sampler. A run that misses convergence is followed by others, up to `rounds`."""

    draws: int = 1000
    chains: int = 4
    cores: int | None = None
    seed: int | None = None
    tune: int = 200
    target_accept: float = 0.8
    rounds: int = 5

    def __post_init__(self) -> None:
        for name, least in {"draws": 10, "chains": 1, "cores": 1, "seed": 0, "tune": 20, "rounds": 1}.items():
            value = getattr(self, name)
            if value is None and name in ("cores", "seed"):
                continue
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
                raise MbnmaError(f"{name} must be a whole number, at least {least}, not {value!r}.")
            object.__setattr__(self, name, int(value))
        if not (isinstance(self.target_accept, float) and 0 < self.target_accept < 1):
            raise MbnmaError(f"target_accept must be between 0 and 1, not {self.target_accept!r}.")


@dataclass(frozen=True, eq=False)
class Draws:
    """The last run: each random variable as [chain, draw, level], and the sampler's statistics."""

    variables: Mapping[str, np.ndarray]
    statistics: Mapping[str, np.ndarray]
    diagnostics: Diagnostics
    settings: Settings  # with the seed that was used
    rounds: int
    fineness: int  # of the integrals of a hazard: see `Design.refined`


def thinned(draws: np.ndarray, size: int) -> np.ndarray:
    """Return evenly spaced draws: at least `size` of them, if there are so many."""
    return draws[:: max(1, len(draws) // size)]
