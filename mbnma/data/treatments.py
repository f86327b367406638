"""Give every row one treatment, with its agent, dose and class."""

import re

import numpy as np

from mbnma.data.cells import EMPTY, in_order, label
from mbnma.data.groups import conflicts, group, smallest
from mbnma.data.roles import missing_role
from mbnma.data.sheet import Sheet
from mbnma.errors import listed

PLACEBO = ("placebo", "plac", "pbo")


def _among(names: np.ndarray, wanted: set[str]) -> np.ndarray:
    return np.array([name.casefold() in wanted for name in names], dtype=bool)


def name_treatments(sheet: Sheet, reference: str | None) -> dict[str, np.ndarray]:
    """Return each row's `treatment`, and its `agent`, `dose` and `agent_class` where those are known."""
    if "dose" in sheet:
        named = _with_doses(sheet, reference)
    else:
        named = {role: sheet[role] for role in ("treatment", "agent") if role in sheet}
        for role in named:
            sheet.require(role)
        named.setdefault("treatment", sheet.labels("agent"))
    if "agent" in named and "treatment" in sheet:
        # An unreadable dose is reported already, and leaves it open whether the row is a control.
        known = np.where(np.isnan(named.get("dose", 0.0)), "", named["treatment"])
        _one_each(sheet, "treatment", known, "agent", named["agent"], "Give each its own label.")
    if "agent_class" in sheet:
        named["agent_class"] = _classes(sheet, named)
    return named


def _one_each(sheet: Sheet, owner: str, owners: np.ndarray, role: str, values: np.ndarray, fix: str) -> None:
    rows, first = conflicts(group(owners), values)
    sheet.faults.at(
        rows[owners[rows] != ""],
        lambda i: (
            f"{owner} {owners[i]!r} has {sheet.name(role)} {label(values[i])!r} here but "
            f"{label(values[first[i]])!r} in row {sheet.faults.rows[first[i]]}."
        ),
        fix,
    )


def _with_doses(sheet: Sheet, reference: str | None) -> dict[str, np.ndarray]:
    treatment, agent, dose = sheet.labels("treatment"), sheet.labels("agent"), sheet["dose"]
    active = dose > 0
    in_use = {name.casefold() for name in {*treatment[active], *agent[active]}}
    controls = {*PLACEBO, *(name.casefold() for name in {*treatment[dose == 0], *agent[dose == 0]})}
    controls = (controls | {(reference or "").casefold()}) - in_use - {""}
    zero = dose == 0
    if (blank := sheet.empty("dose")).any():
        zero |= blank & (_among(treatment, controls) | _among(agent, controls))
    sheet.require("dose", ~zero)
    sheet.refuse("dose", dose < 0, "0 or more")
    # Doses that differ only by rounding error, as after a change of units, are one dose.
    printed = np.array([f"{value:.12g}" for value in np.where(zero, 0.0, dose)], dtype=object)
    alike = group(printed)
    dose = smallest(alike, np.where(zero, 0.0, dose))[alike]
    for role in ("treatment", "agent"):
        if role in sheet:
            sheet.require(role, ~zero)

    if "treatment" in sheet:
        titrated = (
            "A dose is constant within an arm and a treatment. If this column is a titration, give the "
            "arm's assigned dose with dose=; if the labels are drugs, give their column with agent=."
        )
        known = np.where(np.isnan(dose), "", treatment)
        _one_each(sheet, "treatment", known, "dose", dose, titrated)
    if "agent" not in sheet:
        agent = np.full(len(sheet), _sole_agent(sheet, active), dtype=object)
    if "treatment" not in sheet:
        treatment = agent + " " + printed
    if zero.any():
        given = set(sheet.labels("treatment" if "treatment" in sheet else "agent")[zero]) - {""}
        name = _control_name(given, in_use, reference)
        if name.casefold() in in_use:
            sheet.refuse("dose", active & (_among(treatment, {"placebo"}) | _among(agent, {"placebo"})), "0")
        if given - {name}:
            sheet.faults.notes.append(f"The dose-0 arms ({listed(sorted(given))}) are one treatment, {name}.")
        treatment, agent = np.where(zero, name, treatment), np.where(zero, name, agent)
    return {"treatment": treatment, "agent": agent, "dose": dose}


def _control_name(given: set[str], in_use: set[str], reference: str | None) -> str:
    free = in_order(name for name in given if name.casefold() not in in_use)
    for wanted in ((reference or "").casefold(), *PLACEBO):
        for name in free:
            if name.casefold() == wanted:
                return name
    return free[0] if len(free) == 1 else "Placebo"


def _sole_agent(sheet: Sheet, active: np.ndarray) -> str:
    """Name the one drug of a table that has doses but no agents, if its labels show that there is one."""
    stems = {"Drug"}
    if "treatment" in sheet:
        stems = set()
        for name, dose in set(zip(sheet["treatment"][active], sheet["dose"][active], strict=True)):
            parts = re.match(r"(\D*?)[\s_-]*(\d+(?:\.\d+)?)", name)
            stems.add((parts[1] or "Drug") if parts and float(parts[2]) == dose else "")
    if len(stems) > 1 or "" in stems:
        meaning = " (the drug that each dose is of; dose=None ignores the doses)"
        sheet.faults.add(missing_role("agent", [*sheet.covariates, *sheet.columns.values()], meaning))
        return "Drug"
    name = stems.pop() if stems else "Drug"
    sheet.faults.notes.append(f"No column names the agent, so all doses are taken to be of one, {name}.")
    return name


def _classes(sheet: Sheet, named: dict[str, np.ndarray]) -> np.ndarray:
    owner = "agent" if "agent" in named else "treatment"
    owners = named[owner]
    given = np.where(_among(sheet["agent_class"], set(EMPTY)), "", sheet["agent_class"])
    zero = named["dose"] == 0 if "dose" in named else np.zeros(len(sheet), dtype=bool)
    stated = (given != "") & ~zero
    _one_each(sheet, owner, np.where(stated, owners, ""), "agent_class", given, "It can have only one.")
    classes = dict(zip(owners[stated], given[stated], strict=True))
    if unclassed := in_order(set(owners[~zero]) - classes.keys()):
        sheet.faults.notes.append(f"Each {owner} without a class is a class of its own: {listed(unclassed)}.")
    # Dose-0 rows often carry the class of their study's drug, which must not make placebo a member.
    if len(own := set(given[zero]) - {"", *classes.values()}) == 1:
        classes[owners[zero][0]] = own.pop()
    return np.array([classes.get(name, name) for name in owners], dtype=object)
