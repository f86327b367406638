"""Sort rows into arms, and choose the reference and each study's baseline arm."""

from collections import defaultdict

import numpy as np

from mbnma.data import groups
from mbnma.data.cells import encode, in_order
from mbnma.data.faults import MAX_ARMS, MAX_VISITS
from mbnma.data.roles import lookalikes, missing_role
from mbnma.data.sheet import Sheet
from mbnma.data.treatments import PLACEBO
from mbnma.errors import DataError, listed, suggest

_MEASURES = ("y", "se", "events", "n", "exposure", "at_risk", "time")


def check_untimed(sheet: Sheet, treatment: np.ndarray, unbound: bool) -> None:
    """Refuse repeated visits whose time column was not found, as they would pass for extra arms."""
    pairs = groups.group(sheet.labels("study"), treatment, sheet.labels("arm"))
    repeated = np.bincount(pairs) > 1
    if unbound or not repeated.any():
        return
    clocks = lookalikes("time", sheet.covariates)
    varying = any((groups.n_distinct(pairs, sheet.covariates[name]) > 1).any() for name in clocks)
    if varying or (repeated.mean() > 0.5 and repeated.sum() > 2):
        meaning = ", yet treatments repeat within studies (if each row is an arm of its own, give time=None)"
        sheet.faults.add(missing_role("time", sheet.covariates, meaning))


def find_arms(sheet: Sheet, named: dict[str, np.ndarray], survival: bool) -> np.ndarray:
    """Number the arms, giving each row the number of its own."""
    study, treatment, faults = sheet["study"], named["treatment"], sheet.faults
    studies, time = groups.group(study), sheet.numbers("time")
    one_visit = not survival and (groups.n_distinct(studies, time) == 1).all()
    # Dose-0 arms under different labels are one treatment, but stay separate arms.
    source = sheet.labels("treatment" if "treatment" in sheet else "agent")
    arms = groups.group(studies, treatment, source, sheet.labels("agent"), sheet.labels("arm"))
    if one_visit:
        arms = groups.group(arms, np.where(sheet.empty("arm"), np.arange(len(sheet)), -1))
    again, first = groups.repeats(arms, time)
    faults.at(
        again & ~(np.isnan(time) & ("time" in sheet)),
        lambda i: (
            f"{treatment[i]!r}{f' at time {time[i]:g}' if 'time' in sheet else ''} is already in row "
            f"{faults.rows[first[i]]}."
        ),
        "Remove the repeat or, if these are two arms, tell them apart with arm=.",
    )
    if not one_visit:
        _check_titration(sheet, named, studies, arms)
    heads = groups.firsts(arms)
    faults.at(
        groups.firsts(studies)[np.bincount(studies[heads]) > MAX_ARMS],
        f"the study has more than the limit of {MAX_ARMS} arms.",
    )
    faults.at(
        heads[np.bincount(arms) > MAX_VISITS], f"the arm has more than the limit of {MAX_VISITS} visits."
    )
    return arms


def _check_titration(
    sheet: Sheet, named: dict[str, np.ndarray], studies: np.ndarray, arms: np.ndarray
) -> None:
    """Refuse one arm that a changing dose or treatment would split into several, one after another."""
    if "arm" in sheet:
        families = groups.group(studies, sheet["arm"])
    elif "dose" in sheet and "treatment" not in sheet:
        families = groups.group(studies, named["agent"])
    else:
        return
    time, heads = sheet["time"], groups.firsts(arms)
    start, end = groups.smallest(arms, time), groups.largest(arms, time)
    family = families[heads]
    follows = start > groups.smallest(family, end)[family]
    if "arm" not in sheet:
        # A dose that is only measured late is an arm of its own if the whole study is measured so.
        follows &= start > groups.smallest(studies, time)[studies[heads]]
    role = "dose" if "dose" in sheet else "treatment"
    sheet.faults.at(
        heads[follows],
        lambda i: (
            f"{sheet.name(role)} changes over time within an arm, to {named['treatment'][i]!r}, as in a "
            f"titration. Give the arm's assigned {role} with {role}=, or tell separate arms apart with arm=."
        ),
    )


def label_arms(sheet: Sheet, treatment: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """Label each arm by its treatment, and where a study repeats that, by the arm column or its data."""
    heads = groups.firsts(arms)
    names, given = treatment[heads], sheet.labels("arm")[heads]
    pairs = groups.group(sheet["study"][heads], names)
    twins = defaultdict(list)
    for arm in np.flatnonzero(np.bincount(pairs)[pairs] > 1):
        twins[pairs[arm]].append(arm)
    if not twins:
        return names
    measures = [np.nan_to_num(sheet[role]) for role in _MEASURES if role in sheet]
    order = np.lexsort([*measures, arms])
    blocks = np.split(np.column_stack(measures)[order], groups.firsts(arms[order])[1:])
    copies = []
    for members in twins.values():
        name, own = names[members[0]], list(given[members])
        data = {arm: tuple(blocks[arm].ravel()) for arm in members}
        if len(set(data.values())) < len(members):
            copies.append(f"{name} in {sheet['study'][heads[members[0]]]}")
        if "" in own or len(set(own)) < len(own):
            members.sort(key=data.__getitem__)
            own = [str(i + 1) for i in range(len(members))]
        names[members] = [tag if tag.startswith(f"{name} (") else f"{name} ({tag})" for tag in own]
    if copies:
        sheet.faults.notes.append(
            "Arms with identical data are counted separately, so check that they are not copies: "
            f"{listed(sorted(copies))}."
        )
    sheet.faults.at(
        heads[groups.repeats(sheet["study"][heads], names)[0]],
        "two arms get the same label: rename a treatment.",
    )
    return names


def _level(values: np.ndarray) -> np.ndarray:
    """Round off the last digits, so that rounding error from a change of units cannot break a tie."""
    values = np.nan_to_num(values)
    return np.round(values / (np.abs(values).max() or 1.0), 12)


def choose_reference(
    asked: str | None, study: np.ndarray, treatment: np.ndarray, dose: np.ndarray, merits: list[np.ndarray]
) -> tuple[str, str | None]:
    """Return the reference and a note on how it was chosen. The arrays have an entry for each arm."""
    codes, names = encode(treatment)
    by_folded = {name.casefold(): name for name in names}
    if asked is not None:
        if asked.casefold() not in by_folded:
            raise DataError(f"reference={asked!r} is not one of the treatments. {suggest(asked, names, 30)}")
        return by_folded[asked.casefold()], None
    if (dose == 0).any():
        return treatment[dose == 0][0], f"The reference is {treatment[dose == 0][0]}, which has dose 0."
    for name in filter(by_folded.__contains__, PLACEBO):
        return by_folded[name], f"The reference is {by_folded[name]}, by its name."
    members = defaultdict(set)
    for label, code in zip(study, codes, strict=True):
        members[label].add(code)
    neighbours: list[set[int]] = [set() for _ in names]
    for together in members.values():
        for code in together:
            neighbours[code] |= together
    keys = [np.array([len(n) for n in neighbours]), groups.n_distinct(codes, study)]
    keys += [_level(np.bincount(codes, weights=np.nan_to_num(merit))) for merit in merits]
    best = names[np.lexsort([-key for key in reversed(keys)])[0]]
    return best, f"The reference is {best}, the best-connected treatment; reference= chooses another."


def choose_baselines(
    study: np.ndarray, forced: np.ndarray, reference: np.ndarray, merits: list[np.ndarray]
) -> np.ndarray:
    """Mark one arm of each study: a forced one, else the reference, else by the first merit that differs."""
    keys = [forced.astype(float), reference.astype(float), *map(_level, merits)]
    order = np.lexsort([*(-key for key in reversed(keys)), study])
    baseline = np.zeros(len(study), dtype=bool)
    baseline[order[groups.firsts(study[order])]] = True
    return baseline


def note_lone_studies(sheet: Sheet, treatment: np.ndarray) -> None:
    """Say which studies compare nothing."""
    studies = groups.group(sheet["study"])
    lone = sheet["study"][groups.firsts(studies)[groups.n_distinct(studies, treatment) == 1]]
    if len(lone):
        sheet.faults.notes.append(
            "Studies of a single treatment are kept, but say nothing about relative effects: "
            f"{listed(in_order(lone))}."
        )
