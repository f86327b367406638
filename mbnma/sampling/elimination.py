"""Draw from a normal distribution with a sparse precision matrix, as arithmetic on the tape.

Unknowns are eliminated in order of least degree, so arms and studies go first and the work stays linear in
their number. Unknowns that do not depend on each other are eliminated together, in one instruction.
"""

import heapq
from typing import Any

import numpy as np

from mbnma.sampling.linear import matches
from mbnma.tape import namespace as xp


class Elimination:
    """The pattern of the factor L D L' of a matrix with non-zero entries at (`first`, `second`)."""

    def __init__(self, size: int, first: np.ndarray, second: np.ndarray) -> None:
        self.size = size
        neighbours: list[set[int]] = [set() for _ in range(size)]
        for key in np.unique((first * size + second)[first != second]).tolist():
            neighbours[key // size].add(key % size)
            neighbours[key % size].add(key // size)

        self.rank, self.level = np.full(size, -1), np.zeros(size, int)
        queue = [(len(around), unknown) for unknown, around in enumerate(neighbours)]
        heapq.heapify(queue)
        done = 0
        while queue:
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

        # The entries below the diagonal. The right-hand side rides along as the row after the last.
        counts = np.array([len(around) + 1 for around in neighbours], int)
        self.column = np.repeat(np.arange(size), counts)
        self.row = np.array([other for around in neighbours for other in (*sorted(around), size)], int)
        self.rank = np.r_[self.rank, size]
        self.work = int((counts * (counts + 1) // 2).sum())

    def place(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return where entries are kept: the diagonal, then the rest. `first` must not precede `second`."""
        keys = self.column * (self.size + 1) + self.row
        return np.where(
            first == second, first, self.size + np.searchsorted(keys, second * (self.size + 1) + first)
        )

    def draw(self, entries: Any, standard: Any) -> tuple[Any, Any]:
        """Map standard normals to N(Q^-1 b, Q^-1), given Q and b by `place`. Also return the log Jacobian."""
        size, row, column = self.size, self.row, self.column
        # Eliminating a column subtracts the product of each pair of its entries from a later entry.
        left, right = matches(column, column)
        wanted = (self.rank[row[left]] >= self.rank[row[right]]) & (row[right] < size)
        left, right = left[wanted], right[wanted]
        target = self.place(row[left], row[right])
        level = self.level[np.r_[np.arange(size), column]]
        by_level = np.argsort(level[target], kind="stable")
        bounds = np.searchsorted(level[target][by_level], np.arange(self.level.max() + 2))

        entries, scaled = (
            xp.concatenate([entries]),
            xp.concatenate([entries[size:]]),
        )  # scaled: -entry / pivot
        for depth in range(self.level.max() + 1):
            here, updates = np.flatnonzero(level == depth), by_level[bounds[depth] : bounds[depth + 1]]
            products = entries[size + left[updates]], scaled[right[updates]]
            entries.cells[here] = _plus(
                entries[here], *products, np.searchsorted(here, target[updates])
            ).cells
            pivots, below = here[here < size], here[here >= size] - size
            inverse = (-1 / entries[pivots])[np.searchsorted(pivots, column[below])]
            scaled.cells[below] = xp.segment_dot(
                entries[size + below], inverse, np.arange(len(below)), len(below)
            ).cells

        root = xp.sqrt(entries[:size])
        x = xp.concatenate([standard / root, -np.ones(1)])
        for depth in range(self.level.max(), -1, -1):
            here, below = np.flatnonzero(self.level == depth), np.flatnonzero(level[size:] == depth)
            x.cells[here] = _plus(
                x[here], scaled[below], x[row[below]], np.searchsorted(here, column[below])
            ).cells
        return x[:size], -xp.total(xp.log(root))


def _plus(start: Any, left: Any, right: Any, segment: np.ndarray) -> Any:
    """Return `start` plus the products of `left` and `right` within segments."""
    size = len(start)
    left, right = xp.concatenate([start, left]), xp.concatenate([np.ones(size), right])
    return xp.segment_dot(left, right, np.r_[np.arange(size), segment], size)
