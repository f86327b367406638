"""Read the cells of each role as labels or numbers."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from mbnma.data import cells
from mbnma.data.faults import Faults
from mbnma.data.read import Cells
from mbnma.data.roles import LABEL_ROLES
from mbnma.errors import listed

_FLAG_ROLES = {"absolute": "true or false", "event": "1 for an event or 0 for censored"}
_COUNT_ROLES = ("n", "events", "at_risk", "censored", "total_events")
_MEASURED_ROLES = ("y", "se", "sd", "lower", "upper")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class Sheet:
    """A table's columns by role, in its own row order.

    Labels are object arrays with "" for missing; everything else is float with NaN. `unread` marks
    cells that are already reported as unreadable, so that they are not reported again as empty.
    """

    values: dict[str, np.ndarray]
    columns: Mapping[str, str]
    covariates: dict[str, np.ndarray]
    unread: dict[str, np.ndarray]
    faults: Faults

    def __getitem__(self, role: str) -> np.ndarray:
        return self.values[role]

    def __contains__(self, role: str) -> bool:
        return role in self.values

    def __len__(self) -> int:
        return len(self.faults.rows)

    def numbers(self, role: str) -> np.ndarray:
        """Return a role's numbers, all missing if it has no column."""
        return self.values.get(role, np.full(len(self), np.nan))

    def labels(self, role: str) -> np.ndarray:
        """Return a role's labels, all empty if it has no column."""
        return self.values.get(role, np.full(len(self), "", dtype=object))

    def empty(self, role: str) -> np.ndarray:
        """Mark the rows that give nothing for a role."""
        if role in LABEL_ROLES:
            return self.labels(role) == ""
        return np.isnan(self.numbers(role)) & ~self.unread.get(role, np.False_)

    def name(self, role: str) -> str:
        """Name a role in a message, with its column if that is called something else."""
        column = self.columns.get(role, role)
        return role if column == role else f"{role} (column {column!r})"

    def require(self, role: str, where: np.ndarray | bool = True) -> None:
        """Record a fault wherever a role is empty."""
        hint = "Fill it in, or remove the row."
        if role in LABEL_ROLES:
            hint = (
                "Every row needs one. (pandas reads labels such as NA as empty unless keep_default_na=False.)"
            )
        self.faults.at(self.empty(role) & where, f"{self.name(role)} is empty.", hint)

    def refuse(self, role: str, where: np.ndarray, expected: str) -> None:
        """Record a fault wherever a role's number is not what is expected."""
        self.faults.at(where, lambda i: f"{self.name(role)} is {self[role][i]:.10g}, but must be {expected}.")


def read_sheet(table: Cells, bound: Mapping[str, str], decimal: str | None, faults: Faults) -> Sheet:
    """Read every column of a table according to its role."""
    raw = {role: table.columns[column] for role, column in bound.items()}
    sheet = Sheet({}, bound, {}, {}, faults)
    for role in LABEL_ROLES:
        if role in raw:
            names = cells.labels(raw[role])
            sheet.values[role] = names if role == "arm" else _one_spelling(names, role, faults)
    faults.studies = sheet.values.get("study")
    numeric = {role: raw[role] for role in raw if role not in LABEL_ROLES and role not in _FLAG_ROLES}
    mark = decimal or _decimal_mark(numeric, table.sep, faults)
    for role in raw.keys() - LABEL_ROLES:
        # An empty y marks the baseline of a contrast, so "not reported" must not pass for one.
        missing = cells.EMPTY if role == "y" else cells.NOT_REPORTED
        sheet.values[role], sheet.unread[role] = (
            cells.flags(raw[role])
            if role in _FLAG_ROLES
            else cells.numbers(raw[role], mark, missing, percent=role == "survival")
        )
    for role in filter(sheet.unread.__contains__, raw):
        _report_unread(sheet, role, raw[role])
        if decimal is None and role in _MEASURED_ROLES:
            _report_grouped(sheet, role, raw[role], mark)
    for column in filter(lambda column: column not in bound.values(), table.columns):
        sheet.covariates[column] = cells.covariate(table.columns[column], mark)
    return sheet


def _report_unread(sheet: Sheet, role: str, raw: np.ndarray) -> None:
    expected = _FLAG_ROLES.get(role, "a plain number")
    sheet.faults.at(
        sheet.unread[role], lambda i: f"{sheet.name(role)} is {cells.label(raw[i])[:60]!r}, not {expected}."
    )


def _grouped(column: np.ndarray) -> list[str]:
    """Return, for each cell, the mark in it that could set off either thousands or three decimals."""
    if column.dtype != object:
        return []
    found = (isinstance(cell, str) and _GROUPED.fullmatch(cells.plain(cell)) for cell in column)
    return [match[1] if match else "" for match in found]


def _report_grouped(sheet: Sheet, role: str, raw: np.ndarray, mark: str) -> None:
    """Refuse 1,234 among small numbers with decimal points: it may be a slip for 1.234."""
    size = np.abs(sheet[role])
    if raw.dtype == object and (size >= 1000).any() and np.nanmedian(size) < 100:
        sheet.faults.at(
            np.array([found not in ("", mark) for found in _grouped(raw)]),
            lambda i: (
                f"{sheet.name(role)} is {raw[i]!r}, which would be {sheet[role][i]:g} as the decimal mark "
                f"is {mark!r}. Correct it, or confirm with decimal={mark!r}."
            ),
        )


def _decimal_mark(columns: Mapping[str, np.ndarray], sep: str | None, faults: Faults) -> str:
    """Return the decimal mark that the numbers prove, refusing those that could be read two ways."""
    found = cells.marks(columns.values())
    if "." in found and "," in found:
        faults.add(
            f"Numbers have both decimal points ({found['.']!r}) and decimal commas ({found[',']!r}). "
            "Use one; decimal='.' lists the rows that have the other."
        )
        faults.stop()
    if "." in found or "," in found:
        return "." if "." in found else ","
    if "?" not in found or ("." in found["?"] and sep != ";"):
        return "."
    # Counts are whole, so 1,081 beside 39 sets off thousands.
    for role in filter(columns.__contains__, _COUNT_ROLES):
        if len(seen := set(_grouped(columns[role]))) == 2 and "" in seen:
            return "." if "," in seen else ","
    faults.add(f"{found['?']!r} could have thousands or decimals: give the decimal mark, decimal='.' or ','.")
    raise faults.error()


def _one_spelling(names: np.ndarray, role: str, faults: Faults) -> np.ndarray:
    """Give labels that differ only in letter case or a closing full stop their commonest spelling."""
    counts = Counter(names)
    keys = {name: name.casefold().rstrip(".") or name for name in counts}
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(keys[name], name)
    if len(chosen) == len(counts):
        return names
    changes = [f"{name!r} as {chosen[keys[name]]!r}" for name in sorted(counts) if name != chosen[keys[name]]]
    faults.notes.append(f"Spellings of one {role} are merged: read {listed(changes)}.")
    return np.array([chosen[keys[name]] for name in names], dtype=object)


def free_name(name: str, roles: Collection[str], others: Collection[str]) -> str:
    """Return a covariate's name, or a new one if a role goes by it."""
    if name in roles:
        while name in roles or name in others:
            name += "_column"
    return name
