"""Check and repair digitised Kaplan-Meier curves, and pair them with their numbers at risk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mbnma.data import guyot
from mbnma.data.cells import label
from mbnma.data.faults import MAX_ROWS, MAX_VISITS, counted
from mbnma.data.patients import (
    Arm,
    Intervals,
    arm_rows,
    check_design,
    count_intervals,
    read_timed,
    split_keywords,
)
from mbnma.data.read import Source
from mbnma.data.roles import DESIGN_ROLES
from mbnma.data.sheet import Sheet
from mbnma.errors import listed

# A point further off than this share of an axis is a mistake, not digitising noise.
_NOISE = 0.05


def km_intervals(
    curves: Source,
    at_risk: Source,
    width: float | None,
    breaks: Sequence[float] | None,
    keywords: Mapping[str, Any],
) -> Intervals:
    """Reconstruct every arm's patients, and count them in intervals."""
    given, reading, passed = split_keywords(
        keywords, (*DESIGN_ROLES, "time", "survival", "at_risk_column", "total_events", "at_risk_sheet")
    )
    if "at_risk_column" in given:
        given["at_risk"] = given.pop("at_risk_column")
    points = read_timed(curves, reading, given, ["survival"], "The table of curves")
    check_design(points, passed)
    keys = [role for role in ("study", "treatment", "arm") if role in points]
    if "treatment" not in points:
        keys += [role for role in ("agent", "dose") if role in points]
    reading = replace(reading, sheet=given.get("at_risk_sheet"), sheet_keyword="at_risk_sheet")
    risks = read_timed(
        at_risk, reading, given, ["at_risk"], "The table of numbers at risk", ["total_events"], keys
    )
    points.faults.stop()
    _check_numbers(risks)

    def key(about: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(label(about[role]).casefold() for role in keys)

    numbers: dict[tuple[str, ...], np.ndarray] = {}
    extras = {}
    for about, rows in arm_rows(risks):
        rows = np.concatenate([numbers.get(key(about), rows[:0]), rows])
        numbers[key(about)], extras[key(about)] = rows[np.argsort(risks["time"][rows])], about
        _check_arm(risks, numbers[key(about)])
    risks.faults.stop()

    arms: list[Arm] = []
    for about, rows in arm_rows(points):
        name = " ".join(label(about[role]) for role in keys[1:]) + f" in {about['study']}"
        if (own := numbers.pop(key(about), None)) is None:
            points.faults.at(
                rows[:1], f"the curve of {name} has no numbers at risk of its own: check the labels."
            )
        elif curve := _repaired(points, rows, name):
            arms.append((extras[key(about)] | about, *_patients(points, risks, curve, own, name)))
    for rows in numbers.values():
        points.faults.add(
            f"No curve has the labels of row {risks.faults.rows[rows[0]]} of the numbers "
            f"at risk ({listed(risks[role][rows[0]] for role in keys)})."
        )
    points.faults.stop()
    points.faults.notes.insert(
        0, "The patients are reconstructed from Kaplan-Meier curves by Guyot's method."
    )
    return count_intervals(points, arms, width, breaks, passed)


def _check_numbers(risks: Sheet) -> None:
    for role in ("at_risk", "total_events"):
        values = risks.numbers(role)
        risks.refuse(role, (values < 0) | (values % 1 > 0), "a whole number, 0 or more")
    if np.nansum(risks["at_risk"][risks["time"] == 0]) > MAX_ROWS:
        risks.faults.add(f"It has more than the limit of {MAX_ROWS:,} patients.")
    risks.faults.stop()


def _check_arm(risks: Sheet, rows: np.ndarray) -> None:
    time, at_risk, faults = risks["time"][rows], risks["at_risk"][rows], risks.faults
    if time[0] != 0 or at_risk[0] == 0:
        faults.at(rows[:1], "an arm's numbers at risk must start at time 0, with its number of patients.")
    if len(rows) > MAX_VISITS:
        faults.at(rows[:1], f"the arm has more than the limit of {MAX_VISITS} numbers at risk.")
    faults.at(rows[1:][np.diff(time) == 0], "the arm already has a number at risk at this time.")
    faults.at(
        rows[1:][np.diff(at_risk) > 0], lambda i: f"the number at risk rises, to {risks['at_risk'][i]:g}."
    )
    totals = risks.numbers("total_events")[rows]
    if len(given := set(totals[~np.isnan(totals)])) > 1 or max(given, default=0) > at_risk[0]:
        faults.at(rows[:1], "total_events must be one number for the arm, at most its number of patients.")


def _repaired(points: Sheet, rows: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """Return an arm's curve without its digitising noise, or record what is more than noise."""
    rows = rows[np.lexsort([-points["survival"][rows], points["time"][rows]])]
    raw_time, raw = points["time"][rows], points["survival"][rows]
    if percent := np.median(raw) > 1 + _NOISE or raw[0] > 2:
        raw = raw / 100
    time, survival = guyot.repair_curve(raw_time, raw)
    faults, before = points.faults, len(points.faults.found)
    if raw[-1] - raw[0] > _NOISE:
        faults.at(rows[:1], f"the curve of {name} rises. Give survival, not the share with an event.")
        return None
    faults.at(
        rows[np.abs(survival - raw) > _NOISE],
        lambda i: (
            f"survival {points['survival'][i]:g} at time {points['time'][i]:g} is too far from a "
            "falling curve between 1 and 0 to be digitising noise."
        ),
    )
    faults.at(rows[raw_time < -_NOISE * time[-1]], "the time is too far below 0 to be digitising noise.")
    if time[-1] == 0:
        faults.at(rows[:1], f"the curve of {name} has no point after time 0.")
    counts = {
        "negative time": (raw_time < 0).sum(),
        "upward step": (np.diff(raw) > 0).sum(),
        "out-of-range value": ((raw < 0) | (raw > 1)).sum(),
    }
    if repairs := [counted(count, noun) for noun, count in counts.items() if count]:
        faults.notes.append(f"Repaired digitising noise in {name}: {listed(repairs)}.")
    if percent:
        faults.notes.append("Survival above 1 is read as a percentage.")
    return (time, survival) if len(faults.found) == before else None


def _patients(
    points: Sheet, risks: Sheet, curve: tuple[np.ndarray, np.ndarray], rows: np.ndarray, name: str
) -> tuple[np.ndarray, np.ndarray]:
    marks, at_risk, end = risks["time"][rows], risks["at_risk"][rows], curve[0][-1]
    if (beyond := (marks > (1 + _NOISE) * end) & (at_risk > 0)).any():
        points.faults.add(
            f"The curve of {name} ends at {end:g}, but patients are still at risk at {marks[beyond][-1]:g}. "
            "Digitise it to its end, and give both tables in one unit of time."
        )
    surviving = at_risk[0] * np.interp(marks[-1], *curve)
    if end > 5 * marks[-1] and at_risk[-1] < surviving / 2:
        points.faults.add(
            f"Most patients of {name} would be censored by time {marks[-1]:g}, though its curve runs to "
            f"{end:g}. Give both tables in one unit of time."
        )
    # The curve shows where follow-up ended better than a later count of nobody does.
    keep = np.concatenate([[True], at_risk[:-1] > 0]) & ((marks <= end) | (at_risk > 0))
    total = np.fmax.reduce(risks.numbers("total_events")[rows])
    time, event, miss = guyot.reconstruct(*curve, marks[keep], at_risk[keep], total)
    if miss > 2 + 2 * _NOISE * at_risk[0]:
        points.faults.add(
            f"The curve of {name} falls too fast for its numbers at risk, by {miss} patients. "
            "Check that they belong together, and use one unit of time."
        )
    elif miss:
        points.faults.notes.append(f"In {name} the numbers at risk are met to within {miss}.")
    if abs(event.sum() - total) > 0:
        points.faults.notes.append(
            f"In {name} the curve gives {event.sum()} of the {total:g} events reported."
        )
    return time, event
