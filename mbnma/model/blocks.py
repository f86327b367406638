"""The unknowns of a model: named vectors of coefficients, and the random variables that make them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mbnma.model.distributions import FAMILIES, POSITIVE, REAL, Prior

Kind = Literal["effect", "study", "sd", "rho", "cor", "noise"]


@dataclass(frozen=True, eq=False)
class Block:
    """A vector of coefficients: one term of one curve parameter, with an entry for each level.

    `centre` and `size` give each entry's typical value and natural unit, on the log scale where `log` is
    set. `linear` says that the arms' curve parameters are linear in it, given the blocks that are not.
    A block of the kind "noise" has a prior that belongs to the model, and that users cannot replace.
    """

    parameter: str
    term: str
    kind: Kind
    priors: tuple[Prior, ...]
    centre: np.ndarray
    size: np.ndarray
    levels: tuple[str, ...] = ("",)
    dim: str = ""
    domain: tuple[float, float] = REAL
    log: bool = False
    linear: bool = False
    pooled: bool = False

    @property
    def name(self) -> str:
        return block_name(self.parameter, self.term)

    @property
    def typical(self) -> np.ndarray:
        """Each entry's typical value, in its own units."""
        return np.exp(self.centre) if self.log else self.centre

    def label(self, index: int) -> str:
        return f"{self.name}[{self.levels[index]}]" if self.levels[index] else self.name


def block_name(parameter: str, term: str) -> str:
    return f"{parameter}.{term}" if parameter else term


def normal_block(
    parameter: str,
    term: str,
    kind: Kind,
    centre: Any,
    size: Any,
    spread: float,
    levels: Sequence[str] = ("",),
    log: bool = False,
    **rest: Any,
) -> Block:
    """Return a block whose default prior is normal, or log-normal, with an SD of `spread` sizes."""
    centres, sizes = (np.broadcast_to(np.asarray(x, float), len(levels)) for x in (centre, size))
    family = "LogNormal" if log else "Normal"
    priors = tuple(Prior(family, (c, spread * s)) for c, s in zip(centres, sizes, strict=True))
    rest.setdefault("linear", not log)
    rest.setdefault("domain", POSITIVE if log else REAL)
    return Block(parameter, term, kind, priors, centres, sizes, tuple(levels), log=log, **rest)


def sd_block(parameter: str, term: str, scale: float) -> Block:
    prior = Prior("HalfNormal", (scale,))
    return Block(parameter, term, "sd", (prior,), np.log([scale / 4]), np.ones(1), domain=POSITIVE, log=True)


@dataclass(frozen=True, eq=False)
class Variable:
    """The entries of a block that have one family of prior. Usually that is the whole block."""

    name: str
    block: Block
    positions: np.ndarray
    priors: tuple[Prior, ...]

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def family(self) -> str:
        return self.priors[0].family

    @property
    def support(self) -> tuple[float, float]:
        return self.priors[0].support

    @cached_property
    def arguments(self) -> dict[str, np.ndarray]:
        columns = np.array([prior.arguments for prior in self.priors], float).T
        return dict(zip(FAMILIES[self.family].arguments, columns, strict=True))

    def log_density(self, xp: Any, x: Any) -> Any:
        return FAMILIES[self.family].log_density(xp, x, *self.arguments.values())
