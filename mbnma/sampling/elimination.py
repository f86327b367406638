"""A normal distribution with a sparse precision matrix, as arithmetic on the tape.

Unknowns are eliminated in order of least degree, so arms and studies go first and the work stays linear in
their number. Unknowns that do not depend on each other are eliminated together, in one instruction.

A large network leaves a core of effects that all depend on each other, whose factor would cost the cube of
their number at every point. Such a network also pins down the hyperparameters, so the core is factored once,
by LAPACK, and only its mean follows the hyperparameters, by one Newton step.
"""

import heapq
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf

from mbnma.sampling.linear import matches
from mbnma.tape import namespace as xp
from mbnma.tape.recorder import Recorder, Traced

MOST_DEGREE = 32


class Elimination:
    """The pattern of the factor L D L' of a matrix with non-zero entries at (`first`, `second`)."""

    def __init__(self, size: int, first: np.ndarray, second: np.ndarray) -> None:
        self.size = size
        neighbours: list[set[int]] = [set() for _ in range(size)]
        for key in np.unique((first * size + second)[first != second]).tolist():
            neighbours[key // size].add(key % size)
            neighbours[key % size].add(key // size)

        self.rank, self.level = np.full(size + 1, -1), np.zeros(size, int)
        queue = [(len(around), unknown) for unknown, around in enumerate(neighbours)]
        heapq.heapify(queue)
        done = 0
        while queue and queue[0][0] <= MOST_DEGREE:
            degree, unknown = heapq.heappop(queue)
            around = neighbours[unknown]
            if self.rank[unknown] >= 0 or degree != len(around):
                continue
            self.rank[unknown], done = done, done + 1
            for other in around:
                neighbours[other] |= around
                neighbours[other] -= {other, unknown}
                heapq.heappush(queue, (len(neighbours[other]), other))
            self.level[list(around)] = np.maximum(self.level[list(around)], self.level[unknown] + 1)

        self.core = np.flatnonzero(self.rank[:size] < 0)
        self.depth = self.level[self.rank[:size] >= 0].max(initial=-1) + 1
        self.level[self.core] = self.depth
        self.rank[self.rank < 0] = np.arange(done, size + 1)
        for unknown in self.core.tolist():
            neighbours[unknown] = {other for other in neighbours[unknown] if other > unknown}
        # The entries below the diagonal. The right-hand side rides along as the row after the last.
        self.column = np.repeat(np.arange(size), [len(around) + 1 for around in neighbours])
        self.row = np.array([other for around in neighbours for other in (*sorted(around), size)], int)

    def place(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return where entries are kept: the diagonal, then the rest. `first` must not precede `second`."""
        below = np.searchsorted(self.column * (self.size + 1) + self.row, second * (self.size + 1) + first)
        return np.where(first == second, first, self.size + below)

    def core_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the places of the core's entries, and their rows and columns within the core."""
        row, column = np.r_[np.arange(self.size), self.row], np.r_[np.arange(self.size), self.column]
        places = np.flatnonzero(self.level[column] == self.depth)
        return places, np.searchsorted(self.core, row[places]), np.searchsorted(self.core, column[places])


class Factor:
    """N(Q^-1 b, Q^-1), given the entries of Q and b in an elimination's places."""

    def __init__(self, pattern: Elimination, entries: Any, recorder: Recorder, name: str) -> None:
        self.name = name
        self.pattern, size, row, column = pattern, pattern.size, pattern.row, pattern.column
        # Eliminating a column subtracts the product of each pair of its entries from a later entry.
        outside = np.flatnonzero(pattern.level[column] < pattern.depth)
        left, right = (outside[side] for side in matches(column[outside], column[outside]))
        wanted = (pattern.rank[row[left]] >= pattern.rank[row[right]]) & (row[right] < size)
        left, right = left[wanted], right[wanted]
        target = pattern.place(row[left], row[right])
        level = pattern.level[np.r_[np.arange(size), column]]
        by_level = np.argsort(level[target], kind="stable")
        bounds = np.searchsorted(level[target][by_level], np.arange(pattern.depth + 2))

        # Both are filled in level by level. `scaled` is minus each entry over its column's pivot.
        entries, self.scaled = (Traced(recorder, recorder.cells(x).copy()) for x in (entries, entries[size:]))
        for depth in range(pattern.depth + 1):
            here, updates = np.flatnonzero(level == depth), by_level[bounds[depth] : bounds[depth + 1]]
            segment = np.searchsorted(here, target[updates])
            summed = _plus(entries[here], entries[size + left[updates]], self.scaled[right[updates]], segment)
            entries.cells[here] = summed.cells
            if depth < pattern.depth:
                pivots, below = here[here < size], here[here >= size] - size
                inverse = (-1 / entries[pivots])[np.searchsorted(pivots, column[below])]
                self.scaled.cells[below] = _times(entries[size + below], inverse).cells

        self.eliminated = np.flatnonzero(pattern.level < pattern.depth)
        self.root = xp.sqrt(entries[self.eliminated])
        self.core = entries[pattern.core_entries()[0]]
        n_core = len(pattern.core)
        self.core_mean = recorder.setting(f"{name} mean", n_core)
        self.core_root = recorder.setting(f"{name} root", n_core * (n_core + 1) // 2)
        self.core_inverse = recorder.setting(f"{name} inverse", n_core * (n_core + 1) // 2)

    def core_settings(self, entries: np.ndarray) -> dict[str, np.ndarray]:
        """Factor the core, given the values of `core` at the centre."""
        size, (_, row, column) = len(self.pattern.core), self.pattern.core_entries()
        matrix = np.zeros((size + 1, size))
        matrix[row, column] = entries
        inverse, failed = dpotrf(matrix[:size].T)
        inverse = inverse * (
            np.nan if failed else 1
        )  # as on the tape, where the pilot then takes a shorter step
        root, upper = solve_triangular(inverse, np.eye(size), check_finite=False), np.triu_indices(size)
        parts = {"mean": root @ (root.T @ matrix[size]), "root": root[upper], "inverse": inverse[upper]}
        return {f"{self.name} {part}": values for part, values in parts.items()}

    def log_jacobian(self) -> Any:
        row, column = np.triu_indices(len(self.pattern.core))
        return xp.total(xp.log(self.core_root[row == column])) - xp.total(xp.log(self.root))

    def draw(self, standard: Any) -> Any:
        """Map standard normals to the distribution."""
        pattern = self.pattern
        x = xp.concatenate([standard, -np.ones(1)])
        x.cells[self.eliminated] = (standard[self.eliminated] / self.root).cells
        row, column = np.triu_indices(len(pattern.core))
        shifted = standard[pattern.core] + self._core_shift()
        x.cells[pattern.core] = _plus(self.core_mean, self.core_root, shifted[column], row).cells
        for depth in reversed(range(pattern.depth)):
            here = np.flatnonzero(pattern.level == depth)
            below = np.flatnonzero(pattern.level[pattern.column] == depth)
            segment = np.searchsorted(here, pattern.column[below])
            x.cells[here] = _plus(x[here], self.scaled[below], x[pattern.row[below]], segment).cells
        return x[: pattern.size]

    def standardise(self, x: Any) -> Any:
        """Invert `draw`."""
        pattern = self.pattern
        below = np.flatnonzero(pattern.level[pattern.column] < pattern.depth)
        later = xp.concatenate([-x, np.ones(1)])[pattern.row[below]]
        standard = _plus(x, self.scaled[below], later, pattern.column[below])
        standard.cells[self.eliminated] = (standard[self.eliminated] * self.root).cells
        row, column = np.triu_indices(len(pattern.core))
        offset = (x[pattern.core] - self.core_mean)[column]
        standard.cells[pattern.core] = _plus(-self._core_shift(), self.core_inverse, offset, row).cells
        return standard

    def _core_shift(self) -> Any:
        """Return R' (b - Q m) over the core, where R R' is its frozen covariance and m its frozen mean."""
        size, (_, row, column) = len(self.pattern.core), self.pattern.core_entries()
        mirrored = np.flatnonzero((row != column) & (row < size))
        minus_mean = xp.concatenate([-self.core_mean, np.ones(1)])
        entries = xp.concatenate([self.core, self.core[mirrored]])
        residual = xp.segment_dot(
            entries, minus_mean[np.r_[row, column[mirrored]]], np.r_[column, row[mirrored]], size
        )
        row, column = np.triu_indices(size)
        return xp.segment_dot(self.core_root, residual[row], column, size)


def _times(left: Any, right: Any) -> Any:
    return xp.segment_dot(left, right, np.arange(len(left)), len(left))


def _plus(start: Any, left: Any, right: Any, segment: np.ndarray) -> Any:
    """Return `start` plus the products of `left` and `right` within segments."""
    size = len(start)
    left, right = xp.concatenate([start, left]), xp.concatenate([np.ones(size), right])
    return xp.segment_dot(left, right, np.r_[np.arange(size), segment], size)
