"""Collect all faults of a table so that they are reported together, and state its limits."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mbnma.errors import DataError

MAX_BYTES = 100_000_000
MAX_ROWS = 500_000
MAX_COLUMNS = 1_000
MAX_ARMS = 100
MAX_VISITS = 500

_SHOWN_OF_A_KIND = 8


@dataclass
class Faults:
    """The faults found so far in one table, and the notes on what was decided for it."""

    table: str
    rows: np.ndarray
    studies: np.ndarray | None = None
    found: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, message: str) -> None:
        """Record a fault of the table as a whole."""
        self.found.append(message)

    def at(self, where: np.ndarray, message: str | Callable[[int], str], fix: str = "") -> None:
        """Record a fault at each row of a mask, or at each of some positions, and once what to do."""
        positions = np.flatnonzero(where) if where.dtype == bool else where
        for i in positions[:_SHOWN_OF_A_KIND]:
            study = f"study {self.studies[i]!r}, " if self.studies is not None and self.studies[i] else ""
            self.add(f"{study}row {self.rows[i]}: {message if isinstance(message, str) else message(i)}")
        if len(positions) > _SHOWN_OF_A_KIND:
            self.add(f"... and {len(positions) - _SHOWN_OF_A_KIND} more like the last.")
        if fix and len(positions):
            self.found[-1] += f"\n  {fix}"

    def error(self) -> DataError:
        """Return one error that lists everything found so far."""
        return DataError(f"{self.table} cannot be used:\n" + "\n".join(f"- {fault}" for fault in self.found))

    def stop(self) -> None:
        """Raise everything found so far, if there is anything."""
        if self.found:
            raise self.error()


def counted(number: float, noun: str, plural: str | None = None) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"
