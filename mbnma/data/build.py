"""Assemble the tables of a network from a source and its keywords."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data import arms as arming
from mbnma.data import groups, roles
from mbnma.data.cells import encode, labels
from mbnma.data.faults import Faults
from mbnma.data.outcomes import OVER_TIME, Outcome, absolute_rows, count_outcome, normal_outcome
from mbnma.data.read import Reading, Source, read_cells
from mbnma.data.sheet import Sheet, free_name, read_sheet
from mbnma.data.survival import survival_outcome
from mbnma.data.treatments import name_treatments
from mbnma.errors import DataError


@dataclass(frozen=True)
class Choices:
    """The keywords that say what a table means, beyond its roles."""

    reference: str | None
    absolute: bool | None
    likelihood: str | None
    longitudinal: bool | None
    contrasts: bool | None
    censoring: str
    ci_level: float

    def __post_init__(self) -> None:
        if self.censoring not in ("half", "end"):
            raise DataError(f"censoring= is 'half' or 'end', not {self.censoring!r}.")
        if not isinstance(self.ci_level, float) or not 0 < self.ci_level < 1:
            raise DataError(f"ci_level= is a probability such as 0.95, not {self.ci_level!r}.")
        for name, value in (("longitudinal", self.longitudinal), ("contrasts", self.contrasts)):
            if not isinstance(value, bool | np.bool_ | None):
                raise DataError(f"{name}= is True, False or None, not {value!r}.")


@dataclass(frozen=True)
class Tables:
    """Everything that a `Network` shows. `typed` holds each arm's labels as the user wrote them."""

    likelihood: str
    reference: str
    longitudinal: bool
    studies: pd.DataFrame
    treatments: pd.DataFrame
    arms: pd.DataFrame
    rows: pd.DataFrame
    covariates: pd.DataFrame
    table: pd.DataFrame
    table_arms: np.ndarray
    settings: dict[str, Any]
    notes: tuple[str, ...]
    typed: dict[str, np.ndarray]


def as_label(value: object) -> str | None:
    """Read a keyword's value as the cells of a label column are read."""
    if value is None:
        return None
    cell = np.empty(1, dtype=object)
    cell[0] = value
    return labels(cell)[0]


def require_design(bound: Mapping[str, str], columns: Mapping[str, Any], faults: Faults) -> bool:
    """Record a missing study or treatment role, and return whether both are there."""
    if "study" not in bound:
        faults.add(roles.missing_role("study", columns))
    if not (treated := bool(bound.keys() & {"treatment", "agent", "dose"})):
        faults.add(roles.missing_role("treatment", columns, " (or agent= with dose=)"))
    return treated and "study" in bound


def build(source: Source, given: Mapping[str, object], reading: Reading, choices: Choices) -> Tables:
    """Read and check a table, raising all its faults together."""
    known = (*roles.ROLES, "absolute")
    cells = read_cells(source, reading, roles.expected_names(known, given))
    faults = Faults("The table", cells.rows)
    bound = roles.bind(cells.columns, known, given, faults)
    designed = require_design(bound, cells.columns, faults)
    likelihood = roles.choose_likelihood(bound, given, choices.likelihood, cells.columns, faults)
    if not designed:
        faults.stop()
    needed = {*roles.DESIGN_ROLES, "time", "n", "absolute", *roles.OUTCOME_ROLES.get(likelihood or "", ())}
    sheet = read_sheet(cells, {r: c for r, c in bound.items() if r in needed}, reading.decimal, faults)

    sheet.require("study")
    named = name_treatments(sheet, choices.reference)
    if "time" in sheet:
        sheet.require("time")
        sheet.refuse("time", sheet["time"] < 0, "0 or more")
    else:
        arming.check_untimed(sheet, named["treatment"], unbound="time" in given)
    if likelihood is None:
        raise faults.error()
    arms = arming.find_arms(sheet, named, survival=likelihood == "survival")
    if likelihood == "normal":
        outcome = normal_outcome(sheet, arms, choices.ci_level, choices.contrasts)
    elif likelihood == "survival":
        outcome = survival_outcome(sheet, arms, choices.censoring)
    else:
        outcome = count_outcome(sheet, likelihood)
    sheet.refuse("n", outcome.used & (sheet.numbers("n") <= 0), "above 0")

    longitudinal = _is_longitudinal(sheet, likelihood, arms, outcome, choices.longitudinal)
    absolute = np.full(len(sheet), longitudinal)
    if longitudinal and likelihood == "normal":
        absolute = absolute_rows(sheet, outcome.used, choices.absolute)
    faults.stop()
    named["arm"] = arming.label_arms(sheet, named["treatment"], arms)[arms]
    faults.stop()
    arming.note_lone_studies(sheet, named["treatment"])
    return _assemble(sheet, named, outcome, absolute, likelihood, longitudinal, choices)


def _is_longitudinal(
    sheet: Sheet, likelihood: str, arms: np.ndarray, outcome: Outcome, asked: bool | None
) -> bool:
    if likelihood == "survival" or "time" not in sheet:
        if asked:
            sheet.faults.add("longitudinal=True needs a time column, and means or counts.")
        return False
    repeated = (np.bincount(arms, weights=outcome.used) > 1).any()
    if repeated and asked is not None and not asked:
        sheet.faults.add(
            "longitudinal=False needs one visit for each arm: use Network(...).at(time) or .last()."
        )
    contrasts = sheet.empty("y") & (likelihood == "normal")
    # Contrasts cannot form a time course, so their one time for each study is only the follow-up.
    spread = (
        likelihood == "normal" and not contrasts.any() and len(np.unique(sheet["time"][outcome.used])) > 1
    )
    longitudinal = bool(repeated or (spread if asked is None else asked))
    if longitudinal:
        studies = groups.group(sheet["study"])
        sheet.faults.at(
            contrasts & (groups.n_distinct(studies, sheet["time"]) == 1)[studies], f"y is empty. {OVER_TIME}"
        )
    return longitudinal


def _assemble(
    sheet: Sheet,
    named: dict[str, np.ndarray],
    outcome: Outcome,
    absolute: np.ndarray,
    likelihood: str,
    longitudinal: bool,
    choices: Choices,
) -> Tables:
    time = {"time": sheet["time"]} if "time" in sheet else {}
    study_index, study_names = encode(sheet["study"])
    treatment_index = encode(named["treatment"])[0]
    arm_rank = encode(named["arm"])[0]
    dose, n = named.get("dose", sheet.numbers("dose")), sheet.numbers("n")
    size = np.where(np.isnan(n), sheet.numbers("at_risk"), n)
    level = outcome.modelled["y" if likelihood == "normal" else "events"]
    merits = [outcome.information, size, sheet.numbers("exposure"), level, dose]

    def ordered() -> np.ndarray:
        return np.lexsort([*time.values(), arm_rank, treatment_index, study_index])

    order = ordered()
    reference, why = arming.choose_reference(
        choices.reference,
        study_index[order],
        named["treatment"][order],
        dose[order],
        [m[order] for m in merits],
    )
    treatment_index = np.where(named["treatment"] == reference, -1, treatment_index)
    treatment_index = np.unique(treatment_index, return_inverse=True)[1]
    order = ordered()
    arm_index = groups.group(study_index[order], arm_rank[order])
    heads = order[groups.firsts(arm_index)]

    nothing = np.full(len(sheet), None, dtype=object)
    described = {"treatment": named["treatment"], "agent": named.get("agent", nothing), "dose": dose}
    described["agent_class"] = named.get("agent_class", nothing)
    blank = sheet.empty("y") & (likelihood == "normal")
    arm_merits = [np.bincount(arm_index, weights=np.nan_to_num(merit[order])) for merit in merits]
    keys = {"study": sheet["study"], "arm": named["arm"], "treatment": named["treatment"]}
    arms = _take(keys | described, heads) | {
        "n": groups.largest(arm_index, size[order]),
        "study_index": study_index[heads],
        "treatment_index": treatment_index[heads],
        "baseline": arming.choose_baselines(
            study_index[heads], blank[heads], treatment_index[heads] == 0, arm_merits
        ),
    }
    studies = {
        "study": study_names,
        "absolute": groups.anywhere(study_index, absolute),
        "contrast": groups.anywhere(study_index, blank),
        "baseline_se": groups.largest(study_index, np.where(blank, outcome.stored.get("se", np.nan), np.nan)),
    }
    used = outcome.used[order]
    rows = _take(keys, order[used]) | {"arm_index": arm_index[used], "study_index": study_index[order[used]]}
    rows |= _take(time | outcome.modelled, order[used])

    stored = (
        keys
        | named
        | time
        | outcome.stored
        | ({"n": n} if "n" in sheet and "n" not in outcome.stored else {})
    )
    settings: dict[str, Any] = {role: role if role in stored else None for role in roles.ROLES}
    settings |= {"reference": reference, "likelihood": likelihood, "longitudinal": longitudinal}
    settings |= {"censoring": choices.censoring, "absolute": False, "contrasts": bool(blank.any())}
    if longitudinal and likelihood == "normal":
        stored["absolute"], settings["absolute"] = absolute, "absolute"
    others = {}
    for name, values in sheet.covariates.items():
        others[free_name(name, stored, sheet.covariates)] = values[order]
    return Tables(
        likelihood=likelihood,
        reference=reference,
        longitudinal=longitudinal,
        studies=pd.DataFrame(studies),
        treatments=pd.DataFrame(_take(described, groups.firsts(treatment_index))),
        arms=pd.DataFrame(arms),
        rows=pd.DataFrame(rows),
        covariates=pd.DataFrame(
            {k: by_arm(arm_index, v) for k, v in others.items()}, index=range(len(heads))
        ),
        table=pd.DataFrame(_take(stored, order) | others),
        table_arms=arm_index,
        settings=settings,
        notes=tuple(filter(None, [why, *sheet.faults.notes])),
        typed={role: sheet.labels(role)[heads] for role in ("treatment", "arm")},
    )


def _take(columns: Mapping[str, np.ndarray], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: values[rows] for name, values in columns.items()}


def by_arm(arms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average numbers over each arm's rows, and keep text where the arm's rows agree on it."""
    if values.dtype == object:
        given = np.flatnonzero(values != "")
        result = np.full(arms.max() + 1, None, dtype=object)
        result[arms[given]] = values[given]
        result[arms[given][values[given] != result[arms[given]]]] = None
        return result
    # Averaging the excess over the least value returns a constant exactly.
    least = groups.smallest(arms, values)
    excess = np.bincount(arms, weights=np.nan_to_num(values - least[arms]))
    return least + excess / np.maximum(np.bincount(arms, weights=~np.isnan(values)), 1)
