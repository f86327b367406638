"""A finished tape, with the memory to play it in."""

import copy
import ctypes
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import numpy as np

from mbnma.tape import codes as c
from mbnma.tape import kernel
from mbnma.tape.recorder import REGION_BITS, VARYING, Instruction, Recorder

THREAD_WORK = 10**6  # operands: about a millisecond, which repays starting a thread
_play = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 4)(
    cast(int, kernel.play.address)
)


class Program:
    """Named outputs of a recorded function. One thread at a time may use it; `copy` gives another its own."""

    def __init__(self, recorder: Recorder, outputs: Mapping[str, Any]) -> None:
        wanted = {name: recorder.cells(value) for name, value in outputs.items()}
        self._starts = np.r_[0, np.cumsum(recorder.sizes)]
        self.size = len(recorder.input)
        self._outputs = {name: self._locate(cells) for name, cells in wanted.items()}
        self._settings = {name: self._locate(cells) for name, cells in recorder.settings.items()}
        self._cells = np.zeros(self._starts[-1])
        self._cells[: self._starts[1]] = np.concatenate([np.zeros(0), *recorder.constants])
        self._adjoints = np.zeros_like(self._cells)

        needed = self._needed(recorder.instructions)
        needed.sort(key=lambda step: step.out >> REGION_BITS)
        self._n_prepared = sum(step.out >> REGION_BITS < VARYING for step in needed)
        self._code, self._index = self._assemble(needed)
        self.work = sum(len(step.sources) for step in needed[self._n_prepared :])
        self.set()

    def set(self, **settings: np.ndarray) -> None:
        """Give settings new values."""
        for name, values in settings.items():
            self._cells[self._settings[name]] = np.ravel(values)
        header = self._header(np.zeros(0, np.int64))
        header[c.FIRST], header[c.LAST] = 0, self._n_prepared
        _play(0, None, None, None, header.ctypes.data)

    def copy(self) -> "Program":
        twin = copy.copy(self)
        twin._cells, twin._adjoints = self._cells.copy(), np.zeros_like(self._cells)
        return twin

    def evaluate(self, points: np.ndarray, *names: str, cores: int = 1) -> list[np.ndarray]:
        """Return the named outputs at points that run along the last axis. Much work is shared among `cores`."""
        points = np.ascontiguousarray(points, float)
        count = math.prod(points.shape[:-1])
        if (threads := min(cores, len(points), count, count * self.work // THREAD_WORK)) > 1:
            with ThreadPoolExecutor(threads) as pool:
                parts = pool.map(
                    lambda part: self.copy().evaluate(part, *names), np.array_split(points, threads)
                )
                return [np.concatenate(output) for output in zip(*parts, strict=True)]
        wanted = np.concatenate([self._outputs[name] for name in names])
        results = np.empty((*points.shape[:-1], len(wanted)))
        header = self._header(wanted)
        header[c.POINTS] = count
        _play(self.size, points.ctypes.data, None, results.ctypes.data, header.ctypes.data)
        return np.split(results, np.cumsum([len(self._outputs[name]) for name in names[:-1]], dtype=int), -1)

    def gradient(self, point: np.ndarray, name: str) -> tuple[float, np.ndarray]:
        """Return a scalar output and its gradient."""
        point = np.ascontiguousarray(point, float)
        value, gradient, header = np.empty(1), np.empty(self.size), self.gradient_header(name)
        _play(self.size, point.ctypes.data, gradient.ctypes.data, value.ctypes.data, header.ctypes.data)
        return value[0], gradient

    def gradient_header(self, name: str) -> np.ndarray:
        """Return what the kernel needs to differentiate an output. It points into this program's memory."""
        header = self._header(self._outputs[name])
        header[c.GRADIENT] = 1
        return header

    def _header(self, wanted: np.ndarray) -> np.ndarray:
        header = np.zeros(c.HEADER_SIZE, np.int64)
        header[c.CELLS], header[c.ADJOINTS] = self._cells.ctypes.data, self._adjoints.ctypes.data
        header[c.CODE], header[c.INDEX] = self._code.ctypes.data, self._index.ctypes.data
        header[c.FIRST], header[c.LAST] = self._n_prepared, len(self._code)
        header[c.INPUT], header[c.END] = self._starts[VARYING], self._starts[-1]
        header[c.POINTS], header[c.OUTPUT], header[c.N_OUTPUTS] = 1, wanted.ctypes.data, len(wanted)
        return header

    def _locate(self, cells: Any) -> Any:
        return self._starts[cells >> REGION_BITS] + (cells & ((1 << REGION_BITS) - 1))

    def _needed(self, instructions: list[Instruction]) -> list[Instruction]:
        live = np.zeros(len(self._cells), bool)
        live[np.concatenate(list(self._outputs.values()))] = True
        needed = []
        for step in reversed(instructions):
            out = self._locate(step.out)
            if live[out : out + step.n].any():
                live[self._locate(step.sources)] = True
                needed.append(step)
        return needed[::-1]

    def _assemble(self, instructions: list[Instruction]) -> tuple[np.ndarray, np.ndarray]:
        code, tables, used = [], [np.zeros(0, int)], 0
        for step in instructions:
            out = self._locate(step.out)
            if step.records is None:
                a, b = map(self._locate, step.operands)
            else:
                # Counts and segment numbers look like cells of the first region, and so stay as they are.
                table = self._locate(step.records)
                if step.code == c.DOT:
                    table[:, 0] += out
                a, b = used, len(table)
                tables.append(table.ravel())
                used += table.size
            code.append((step.code, out, a, b, step.n))
        return np.array(code, np.int64), np.concatenate(tables).astype(np.int32)
