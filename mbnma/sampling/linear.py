"""Vectors that are linear in the latent coefficients.

Running the mean function on these gives its sparse Jacobian, with entries that still depend on the other
coefficients, so that the whitening needs no description of the model of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from mbnma.tape import namespace as traced


def matches(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of all pairs of equal keys."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, side="right") - first
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(first, counts) + within]


@dataclass(frozen=True, eq=False)
class Linear:
    """Entry i is constant[i] plus the sum of weight[k] x[column[k]] over the k where row[k] is i."""

    row: np.ndarray
    column: np.ndarray
    weight: Any
    constant: Any

    __array_ufunc__ = None

    @classmethod
    def unknown(cls, columns: np.ndarray) -> "Linear":
        return cls(np.arange(len(columns)), columns, np.ones(len(columns)), np.zeros(len(columns)))

    @classmethod
    def of(cls, x: Any) -> "Linear":
        return x if isinstance(x, Linear) else cls(np.zeros(0, int), np.zeros(0, int), np.zeros(0), x)

    def __getitem__(self, key: Any) -> "Linear":
        wanted = np.arange(len(self.constant))[key]
        row, entry = matches(wanted, self.row)
        return Linear(row, self.column[entry], self.weight[entry], self.constant[wanted])

    def __add__(self, other: Any) -> "Linear":
        other = Linear.of(other)
        weight = traced.concatenate([self.weight, other.weight])
        row, column = np.r_[self.row, other.row], np.r_[self.column, other.column]
        return Linear(row, column, weight, self.constant + other.constant)

    def __mul__(self, other: Any) -> "Linear":
        if isinstance(other, Linear):
            raise TypeError("A product of two latent coefficients is not linear.")
        other = np.atleast_1d(other) if np.isscalar(other) else other
        factor = other[self.row if len(other) > 1 else self.row * 0]
        kept = factor != 0 if isinstance(factor, np.ndarray) else slice(None)
        return Linear(
            self.row[kept], self.column[kept], self.weight[kept] * factor[kept], self.constant * other
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Linear":
        return self * -1.0

    def __sub__(self, other: Any) -> "Linear":
        return self + -other

    def __rsub__(self, other: Any) -> "Linear":
        return -self + other

    def __truediv__(self, other: Any) -> "Linear":
        return self * (1 / other)

    def merged(self) -> "Linear":
        """Add up the entries that share a row and a column, and drop those that cancel."""
        width = self.column.max(initial=0) + 1
        keys, position = np.unique(self.row * width + self.column, return_inverse=True)
        weight = traced.segment_dot(self.weight, np.ones(len(position)), position, len(keys))
        kept = weight != 0 if isinstance(weight, np.ndarray) else slice(None)
        return Linear((keys // width)[kept], (keys % width)[kept], weight[kept], self.constant)


def concatenate(parts: Sequence[Any]) -> Any:
    if not any(isinstance(part, Linear) for part in parts):
        return traced.concatenate(parts)
    forms = [Linear.of(part) for part in parts]
    starts = np.cumsum([0] + [len(form.constant) for form in forms])
    return Linear(
        np.concatenate([form.row + start for form, start in zip(forms, starts, strict=False)]),
        np.concatenate([form.column for form in forms]),
        traced.concatenate([form.weight for form in forms]),
        traced.concatenate([form.constant for form in forms]),
    )


namespace = SimpleNamespace(**vars(traced) | {"concatenate": concatenate})
