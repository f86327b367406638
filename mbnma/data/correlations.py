"""Match a table of within-arm correlations to the arms and visits of a network."""

from collections import defaultdict

import numpy as np
import pandas as pd

from mbnma.data import roles
from mbnma.data.build import Tables
from mbnma.data.faults import Faults, counted
from mbnma.data.read import Reading, Source, read_cells
from mbnma.data.sheet import Sheet, read_sheet
from mbnma.errors import DataError, listed, suggest

_NEEDED = ("study", "treatment", "time1", "time2", "correlation")
_ROLES = (*_NEEDED, "arm")


def read_correlations(source: Source, reading: Reading, tables: Tables) -> tuple[list[np.ndarray], list[str]]:
    """Return each arm's correlation matrix over its rows, and notes."""
    if not tables.longitudinal:
        raise DataError("correlations= describes repeated visits, and these data have none.")
    cells = read_cells(source, reading, _ROLES)
    faults = Faults("The table of correlations", cells.rows)
    bound = roles.bind(cells.columns, _ROLES, {}, faults)
    if absent := [role for role in _NEEDED if role not in bound]:
        faults.add(f"It lacks the columns {listed(absent)}; it has {listed(cells.columns)}.")
    faults.stop()
    sheet = read_sheet(cells, bound, reading.decimal, faults)
    arm = _match_arms(sheet, tables)
    value = sheet["correlation"]
    # A baseline of zeros is set aside and has no variance, so its correlations may be anything or empty.
    unused = ((sheet["time1"] == 0) | (sheet["time2"] == 0)) & (arm >= 0)
    visits = _visits(tables.rows)
    unused &= np.array([times[0] > 0 for times in visits])[arm]
    for role in ("time1", "time2", "correlation"):
        sheet.require(role, ~unused)
    sheet.refuse("correlation", np.abs(value) > 1 + 1e-9, "between -1 and 1")
    faults.stop()

    members = defaultdict(list)
    for row in np.flatnonzero(~unused):
        members[arm[row]].append(row)
    names = zip(tables.arms["study"], tables.arms["arm"], strict=True)
    matrices = [
        _matrix(sheet, np.array(members[i], dtype=int), visits[i], f"study {study!r}, arm {name!r}")
        for i, (study, name) in enumerate(names)
    ]
    faults.stop()
    if unused.any():
        faults.notes.append(
            f"Set aside {counted(unused.sum(), 'correlation')} with a time 0 that is not modelled."
        )
    return matrices, faults.notes


def _visits(rows: pd.DataFrame) -> list[np.ndarray]:
    return np.split(rows["time"].to_numpy(), np.flatnonzero(np.diff(rows["arm_index"])) + 1)


def _match_arms(sheet: Sheet, tables: Tables) -> np.ndarray:
    """Return each row's arm, by the network's labels or those that the user typed; -1 if there is none."""
    known: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    columns = [tables.arms[role] for role in ("study", "treatment", "arm")]
    for i, (study, treatment, arm, typed, tag) in enumerate(
        zip(*columns, *tables.typed.values(), strict=True)
    ):
        for name in {treatment, typed} - {""}:
            for own in {"", arm, tag}:
                known[study.casefold(), name.casefold(), own].add(i)

    def find(study: str, treatment: str, arm: str) -> set[int]:
        key = study.casefold(), treatment.casefold()
        every = known.get((*key, ""), set())
        return every if len(every) == 1 else known.get((*key, arm), set())

    keys = list(zip(sheet["study"], sheet["treatment"], sheet.labels("arm"), strict=True))
    first = {key: i for i, key in reversed(list(enumerate(keys)))}
    found = {key: find(*key) for key in first}

    def explain(i: int) -> str:
        study, treatment, _ = keys[i]
        arms = tables.arms[tables.arms["study"].str.casefold() == study.casefold()]
        if arms.empty:
            return f"the data have no such study. {suggest(study, tables.studies['study'])}"
        if find(study, treatment, ""):
            return f"the study has several arms of {treatment!r}: an arm column must name one of them."
        return f"the study has no treatment {treatment!r}. {suggest(treatment, arms['treatment'])}"

    sheet.faults.at(np.array(sorted(first[key] for key in found if len(found[key]) != 1), dtype=int), explain)
    return np.array([min(found[key], default=-1) for key in keys])


def _matrix(sheet: Sheet, rows: np.ndarray, times: np.ndarray, where: str) -> np.ndarray:
    faults, value = sheet.faults, sheet["correlation"]
    pair = np.array([sheet["time1"][rows], sheet["time2"][rows]])
    index = np.searchsorted((times[1:] + times[:-1]) / 2, pair)
    visited = np.isclose(times[index], pair, rtol=1e-6, atol=0).all(axis=0)
    faults.at(
        rows[~visited],
        lambda i: (
            f"times {sheet['time1'][i]:g} and {sheet['time2'][i]:g} are not both visits of "
            f"{sheet['treatment'][i]!r}, which has {listed(f'{t:g}' for t in times)}."
        ),
    )
    rows, (early, late) = rows[visited], np.sort(index[:, visited], axis=0)
    matrix = np.full((len(times), len(times)), np.nan)
    matrix[early, late] = matrix[late, early] = value[rows]
    np.fill_diagonal(matrix, 1.0)
    faults.at(
        rows[np.abs(matrix[early, late] - value[rows]) > 1e-6],
        "the correlation conflicts with another row, or is not 1 for a visit with itself.",
    )
    if absent := [f"{times[a]:g} and {times[b]:g}" for a, b in np.argwhere(np.triu(np.isnan(matrix)))[:5]]:
        total = counted(np.isnan(matrix).sum() // 2, "pair")
        faults.add(f"{where}: no correlation for {total} of visits, such as {listed(absent)}.")
    elif (least := np.linalg.eigvalsh(matrix)[0]) < 1e-10:
        faults.add(
            f"{where}: the correlations are not positive definite (smallest eigenvalue {least:.2g}), so no "
            "patients could have produced them. Check for slips and heavy rounding."
        )
    return matrix


def correlation_table(matrices: list[np.ndarray], arms: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the matrices as a tidy table, with the diagonal of an arm that has one visit."""
    parts = []
    for i, (matrix, times) in enumerate(zip(matrices, _visits(rows), strict=True)):
        early, late = np.triu_indices(len(times), k=int(len(times) > 1))
        parts.append([np.full(len(early), i), times[early], times[late], matrix[early, late]])
    arm, time1, time2, correlation = np.concatenate(parts, axis=1)
    keys = arms[["study", "treatment", "arm"]].iloc[arm.astype(int)].reset_index(drop=True)
    return keys.assign(time1=time1, time2=time2, correlation=correlation)
