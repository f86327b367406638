"""Count patient-level survival times in intervals."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data import groups, roles
from mbnma.data.build import as_label, by_arm, require_design
from mbnma.data.faults import MAX_VISITS, Faults, counted
from mbnma.data.read import READING, Reading, Source, read_cells
from mbnma.data.sheet import Sheet, free_name, read_sheet
from mbnma.data.treatments import name_treatments
from mbnma.errors import DataError, listed

_INTERVAL_ROLES = ("time", "dt", "events", "at_risk", "censored", "trials")
# Times this close to a break are on it, whatever rounding error their unit brings.
_MARGIN = 1 + 1e-9

type Arm = tuple[dict[str, Any], np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Intervals:
    """A table of interval counts, the keywords that read it, and notes on how it was made."""

    table: pd.DataFrame
    keywords: dict[str, Any]
    notes: list[str]


def split_keywords(
    keywords: Mapping[str, Any], own: Collection[str]
) -> tuple[dict[str, Any], Reading, dict[str, Any]]:
    """Sort keywords into roles, ways of reading, and those that go on to the network."""
    passed = ("reference", "censoring")
    roles.check_keywords(keywords, (*own, *READING, *passed, "width", "breaks"))

    def pick(names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in keywords.items() if name in names}

    return pick(own), Reading(**pick(READING)), pick(passed)


def read_timed(
    source: Source,
    reading: Reading,
    given: Mapping[str, Any],
    needed: Sequence[str],
    title: str,
    optional: Sequence[str] = (),
    design: Sequence[str] | None = None,
) -> Sheet:
    """Read a table of times within arms. `design` fixes which design roles it must have."""
    known = (*(design or roles.DESIGN_ROLES), "time", *needed, *optional)
    given = {role: column for role, column in given.items() if role in known}
    cells = read_cells(source, reading, roles.expected_names(known, given))
    faults = Faults(title, cells.rows)
    bound = roles.bind(cells.columns, known, given, faults)
    if design is None:
        require_design(bound, cells.columns, faults)
    for role in (*(design or ()), "time", *needed):
        if role not in bound:
            faults.add(roles.missing_role(role, cells.columns))
    faults.stop()
    sheet = read_sheet(cells, bound, reading.decimal, faults)
    for role in ("study", "time", *needed):
        sheet.require(role)
    return sheet


def check_design(sheet: Sheet, passed: Mapping[str, Any]) -> None:
    """Find faults of treatments now, while the rows are still the user's own and not intervals."""
    name_treatments(sheet, as_label(passed.get("reference")))


def arm_rows(sheet: Sheet) -> list[tuple[dict[str, Any], np.ndarray]]:
    """Return each arm's design and covariates, with the positions of its rows."""
    design = [role for role in roles.DESIGN_ROLES if role in sheet]
    arms = groups.group(*(sheet[role] for role in design))
    heads = groups.firsts(arms)
    columns = {role: sheet[role][heads] for role in design}
    for name, values in sheet.covariates.items():
        taken = {*design, *_INTERVAL_ROLES}
        columns[free_name(name, taken, sheet.covariates)] = by_arm(arms, values)
    order = np.argsort(arms, kind="stable")
    members = np.split(order, groups.firsts(arms[order])[1:])
    return [({name: values[i] for name, values in columns.items()}, rows) for i, rows in enumerate(members)]


def ipd_intervals(
    source: Source, width: float | None, breaks: Sequence[float] | None, keywords: Mapping[str, Any]
) -> Intervals:
    """Count a table with a row for each patient."""
    given, reading, passed = split_keywords(keywords, (*roles.DESIGN_ROLES, "time", "event"))
    sheet = read_timed(source, reading, given, ["event"], "The table of patients")
    sheet.refuse("time", sheet["time"] < 0, "0 or more")
    check_design(sheet, passed)
    sheet.faults.stop()
    arms = [(about, sheet["time"][rows], sheet["event"][rows] == 1) for about, rows in arm_rows(sheet)]
    return count_intervals(sheet, arms, width, breaks, passed)


def count_intervals(
    sheet: Sheet,
    arms: list[Arm],
    width: float | None,
    breaks: Sequence[float] | None,
    passed: Mapping[str, Any],
) -> Intervals:
    """Count each arm's times and event flags in intervals that the arms of a study share."""
    chosen = _checked_breaks(width, breaks, max(time.max() for _, time, _ in arms))
    studies: dict[str, list[Arm]] = {}
    for arm in arms:
        studies.setdefault(arm[0]["study"], []).append(arm)
    records = []
    for study, members in studies.items():
        time, event = (np.concatenate([arm[i] for arm in members]) for i in (1, 2))
        if not (end := time.max()):
            raise DataError(f"Every time in study {study!r} is 0, so it has no follow-up.")
        inner = _default_breaks(time, event) if chosen is None else chosen
        edges = np.concatenate([[0], inner[(inner > 0) & (inner * _MARGIN < end)], [end]])
        for about, *patients in members:
            records += [
                about | dict(zip(_INTERVAL_ROLES, row, strict=True)) for row in _count(edges, *patients)
            ]
    table = pd.DataFrame(records)
    events = counted(sum(event.sum() for *_, event in arms), "event")
    how = "; width= or breaks= chooses others" if chosen is None else ""
    total = counted(sum(len(time) for _, time, _ in arms), "patient")
    note = f"{total} with {events} are counted in {counted(len(table), 'interval')}{how}."
    bound = {
        role: role if role in sheet.values.keys() & roles.DESIGN_ROLES or role in _INTERVAL_ROLES else None
        for role in roles.ROLES
    }
    return Intervals(table, {**bound, "absolute": False, **passed}, [note, *sheet.faults.notes])


def _checked_breaks(width: float | None, breaks: Sequence[float] | None, end: float) -> np.ndarray | None:
    if width is None and breaks is None:
        return None
    if width is not None and breaks is not None:
        raise DataError("Give width= or breaks=, not both.")
    try:
        values = np.asarray(breaks if width is None else width, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if width is not None:
        if values.ndim or not end / MAX_VISITS <= values < np.inf or values <= 0:
            least = f"{end / MAX_VISITS:.3g}"
            raise DataError(
                f"width= is one number, at least {least} for {MAX_VISITS} intervals, not {width!r}."
            )
        return values * np.arange(1, end / values + 1)
    if (
        values.ndim != 1
        or not (values >= 0).all()
        or (np.diff(values) <= 0).any()
        or len(values) > MAX_VISITS
    ):
        shown = listed(values.ravel()) if values.ndim else repr(breaks)
        raise DataError(
            f"breaks= is a list of up to {MAX_VISITS} rising times, such as [3, 6, 12], not {shown}."
        )
    return values


def _default_breaks(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Space breaks half by events and half by time, so that early changes and the tail are both resolved.

    Breaks fall on observed times, so that times recorded in whole months are not cut in between.
    """
    count = int(np.clip(1.5 * np.sqrt(event.sum()), 6, 30))
    seen = np.unique(time)
    share = np.searchsorted(np.sort(time[event]), seen, side="right") / max(event.sum(), 1)
    progress = share + seen / seen[-1]
    return np.unique(seen[np.searchsorted(progress * _MARGIN, progress[-1] * np.arange(1, count) / count)])


def _count(edges: np.ndarray, time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """Return a row of `_INTERVAL_ROLES` for each interval (start, end] that has patients at risk."""
    order = np.argsort(time)
    time, event = time[order], event[order]
    start, dt = edges[:-1], np.diff(edges)
    index = np.searchsorted(edges[1:-1] * _MARGIN, time)
    missed = np.where(event, 0, np.clip(1 - (time - start[index]) / dt[index], 0, 1))
    events, censored, unobserved = (np.bincount(index, w, len(dt)) for w in (event, ~event, missed))
    at_risk = np.cumsum((events + censored)[::-1])[::-1]
    trials = np.maximum(at_risk - unobserved, events)
    return np.column_stack([start, dt, events, at_risk, censored, trials])[at_risk > 0]
