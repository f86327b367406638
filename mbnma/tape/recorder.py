"""Record array arithmetic as instructions.

A traced vector is a list of cell addresses, so indexing and joining cost nothing when a tape is played.
Cells lie in three regions: constants; settings, with all that follows from them alone; and everything that
depends on the input. Only the last is recomputed for each point.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mbnma.tape import codes as c

CONSTANT, SETTING, VARYING = range(3)
REGION_BITS = 40


@dataclass(frozen=True)
class Instruction:
    code: int
    out: int
    n: int
    sources: np.ndarray  # every cell that is read
    operands: tuple[int, int] = (0, 0)
    records: np.ndarray | None = None


class Recorder:
    """A tape that is being written."""

    def __init__(self, n_inputs: int) -> None:
        self.sizes = [0, 0, 0]
        self.constants: list[np.ndarray] = []
        self.settings: dict[str, np.ndarray] = {}
        self.instructions: list[Instruction] = []
        self._known: dict[tuple[Any, ...], np.ndarray] = {}
        self.input = Traced(self, self._allocate(VARYING, n_inputs))

    def setting(self, name: str, size: int) -> "Traced":
        """Return a vector whose values can be changed after recording, and that has no gradient."""
        if name not in self.settings:
            self.settings[name] = self._allocate(SETTING, size)
        return Traced(self, self.settings[name])

    def cells(self, x: Any, size: int | None = None) -> np.ndarray:
        """Return the addresses of a traced or constant vector, broadcast to `size`."""
        values = x.cells if isinstance(x, Traced) else np.atleast_1d(np.asarray(x, float))
        if size is not None and len(values) != size:
            values = np.broadcast_to(values, size)
        if isinstance(x, Traced):
            return values
        if len(values) > 1 and size is None:  # equal constants then have one address, and ones are recognised
            distinct, position = np.unique(values, return_inverse=True)
            return np.where(values == 1, self.cells(1.0), self.cells(distinct, len(distinct))[position])
        key = ("constant", values.tobytes())
        if key not in self._known:
            self.constants.append(values)
            self._known[key] = self._allocate(CONSTANT, len(values))
        return self._known[key]

    def binary(self, code: int, x: Any, y: Any) -> "Traced":
        lengths = {len(z) if isinstance(z, Traced) else np.size(z) for z in (x, y)}
        size = max(lengths) if min(lengths) else 0
        a, b = self.cells(x, size), self.cells(y, size)
        if code == c.MULTIPLY and any(_scattered(cells) for cells in (a, b)):
            return self.dot(a, b, np.arange(size), size)
        return self._elementwise(code, a, b, size)

    def unary(self, code: int, x: "Traced") -> "Traced":
        return self._elementwise(code, x.cells, x.cells, len(x))

    def dot(self, a: np.ndarray, b: np.ndarray, segment: np.ndarray, size: int) -> "Traced":
        """Add the products of cells `a` and `b` within segments."""
        order = np.argsort(segment, kind="stable")
        # Taking the segments in turn keeps one addition from waiting for the one before.
        turn = np.arange(len(order)) - np.searchsorted(segment[order], segment[order])
        later, earlier = np.maximum(a, b), np.minimum(a, b)
        both_vary = earlier >> REGION_BITS == VARYING
        records = np.column_stack([segment, later, earlier])[order[np.lexsort((turn, ~both_vary[order]))]]
        records = np.r_[[[0, both_vary.sum(), 0]], records]
        return Traced(self, self._emit(c.DOT, size, np.concatenate([a, b]), records=records))

    def sparse_dot(self, a: np.ndarray, b: np.ndarray, segment: np.ndarray, size: int) -> "Traced":
        """As `dot`, but with the least work at each point, and a result that is not consecutive.

        Products that do not depend on the input are added once, and a lone product with 1 is its other factor.
        """
        one, result = self.cells(1.0), self.cells(0.0).repeat(size)
        for region in (SETTING, VARYING):
            chosen = np.maximum(np.maximum(a, b) >> REGION_BITS, SETTING) == region
            begun = np.intersect1d(segment[chosen], segment[~chosen]) if region == VARYING else segment[:0]
            left, right = np.r_[a[chosen], result[begun]], np.r_[b[chosen], one.repeat(len(begun))]
            targets, position, counts = np.unique(
                np.r_[segment[chosen], begun], return_inverse=True, return_counts=True
            )
            lone = (counts[position] == 1) & ((left == one) | (right == one))
            result[targets[position[lone]]] = np.where(left == one, right, left)[lone]
            summed, position = np.unique(targets[position[~lone]], return_inverse=True)
            result[summed] = self.dot(left[~lone], right[~lone], position, len(summed)).cells
        return Traced(self, result)

    def segment_sum(self, x: "Traced", segment: np.ndarray, size: int) -> "Traced":
        counts = np.bincount(segment, minlength=size)
        if not len(x) or not _consecutive(x.cells):
            return self.dot(x.cells, self.cells(1.0).repeat(len(x)), segment, size)
        firsts = x.cells[np.minimum(np.cumsum(counts) - counts, len(x) - 1)]
        return Traced(self, self._emit(c.SUM, size, x.cells, records=np.column_stack([firsts, counts])))

    def _elementwise(self, code: int, a: np.ndarray, b: np.ndarray, size: int) -> "Traced":
        if not size:
            return Traced(self, a)
        a, b = self._aligned(a), self._aligned(b)
        return Traced(self, self._emit(code, size, np.concatenate([a, b]), operands=(a[0], b[0])))

    def _aligned(self, cells: np.ndarray) -> np.ndarray:
        """Return consecutive cells that hold the same values."""
        if _consecutive(cells):
            return cells
        if _scattered(cells):
            return self._emit(c.GATHER, len(cells), cells, records=cells[:, None])
        starts = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
        records = np.column_stack([cells[starts], np.diff(starts, append=len(cells))])
        return self._emit(c.REPEAT, len(cells), cells, records=records)

    def _emit(self, code: int, size: int, sources: np.ndarray, **fields: Any) -> np.ndarray:
        records = fields.get("records")
        key = (code, size, fields["operands"] if records is None else records.tobytes())
        if key not in self._known:
            region = max(SETTING, int(sources.max(initial=0)) >> REGION_BITS)
            cells = self._known[key] = self._allocate(region, size, spare=size if code >= c.EXP else 0)
            if size:
                self.instructions.append(Instruction(code, int(cells[0]), size, sources, **fields))
        return self._known[key]

    def _allocate(self, region: int, size: int, spare: int = 0) -> np.ndarray:
        start = (region << REGION_BITS) + self.sizes[region]
        self.sizes[region] += size + spare
        return np.arange(start, start + size)


def _consecutive(cells: np.ndarray) -> bool:
    return len(cells) < 2 or bool(cells[-1] - cells[0] == len(cells) - 1 and (cells[1:] > cells[:-1]).all())


def _scattered(cells: np.ndarray) -> bool:
    """Whether cells are neither consecutive nor in long runs of one address."""
    return not _consecutive(cells) and 4 * (int(np.count_nonzero(cells[1:] != cells[:-1])) + 1) > len(cells)


class Traced:
    """A vector whose arithmetic is recorded."""

    __array_ufunc__ = None  # NumPy then leaves `array * traced` to this class

    def __init__(self, recorder: Recorder, cells: np.ndarray) -> None:
        self.recorder, self.cells = recorder, cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, key: Any) -> "Traced":
        return Traced(self.recorder, self.cells[key])

    def _is_neutral(self, other: Any, neutral: int) -> bool:
        return (
            not isinstance(other, Traced)
            and np.size(other) in (1, len(self))
            and bool(np.all(other == neutral))
        )

    def _apply(self, code: int, other: Any, neutral: int) -> Any:
        if not isinstance(other, Traced | np.ndarray | np.number | int | float):
            return NotImplemented
        return self if self._is_neutral(other, neutral) else self.recorder.binary(code, self, other)

    def __add__(self, other: Any) -> Any:
        return self._apply(c.ADD, other, 0)

    def __sub__(self, other: Any) -> Any:
        return self._apply(c.SUBTRACT, other, 0)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, np.ndarray) and self._is_neutral(other, 0):
            return np.zeros(len(self))
        return self._apply(c.MULTIPLY, other, 1)

    def __truediv__(self, other: Any) -> Any:
        return self._apply(c.DIVIDE, other, 1) if isinstance(other, Traced) else self * (1 / other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Traced":
        return self.recorder.binary(c.SUBTRACT, other, self)

    def __rtruediv__(self, other: Any) -> "Traced":
        return self.recorder.binary(c.DIVIDE, other, self)

    def __neg__(self) -> "Traced":
        return self * -1.0

    def __pow__(self, power: Any) -> Any:
        if isinstance(power, int | float) and power in range(-16, 17):  # these allow a negative base
            if power < 0:
                return 1 / self**-power
            return np.ones(len(self)) if power == 0 else self * self ** (power - 1)
        # A base such as rate * t is exactly 0 at time 0, where the logarithm would spoil the gradient.
        return self.recorder.unary(c.EXP, power * self.recorder.unary(c.LOG, self + 1e-300))

    def __rpow__(self, base: Any) -> Any:
        # 0 to a positive power is 0, with no slope: a user's Hill curve meets this at time or dose 0.
        nonzero = np.asarray(base) != 0
        return self.recorder.unary(c.EXP, self * np.log(np.where(nonzero, base, np.e))) * nonzero
