"""Check means, contrasts and counts, and decide which studies report absolute values."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mbnma.data import groups
from mbnma.data.cells import in_order
from mbnma.data.faults import counted
from mbnma.data.sheet import Sheet
from mbnma.errors import listed

# A study is "far from zero" if its nearest value is further off than this many of its own ranges.
_FAR = 0.9


@dataclass(frozen=True)
class Outcome:
    """Columns in the sheet's row order: as stored in the tidy table, and as the likelihood reads them."""

    stored: dict[str, np.ndarray]
    modelled: dict[str, np.ndarray]
    used: np.ndarray
    information: np.ndarray


def _studies(sheet: Sheet, mask: np.ndarray) -> str:
    return listed(in_order(sheet["study"][mask]))


def count_outcome(sheet: Sheet, likelihood: str) -> Outcome:
    """Check events out of patients, or over person-time."""
    size = "n" if likelihood == "binomial" else "exposure"
    events, total = sheet["events"], sheet[size]
    sheet.require("events")
    sheet.require(size)
    sheet.refuse(
        "events", (events < 0) | (np.abs(events - np.round(events)) > 1e-6), "a whole number, 0 or more"
    )
    information = events + 0.5
    if likelihood == "binomial":
        sheet.refuse("n", np.abs(total - np.round(total)) > 1e-6, "a whole number")
        sheet.faults.at(
            events > total, lambda i: f"more events ({events[i]:g}) than patients ({total[i]:g})."
        )
        information = information * (total - events + 0.5) / (np.abs(total) + 1)
        total = np.round(total)
    else:
        sheet.refuse("exposure", total <= 0, "above 0")
    columns = {"events": np.round(events), size: total}
    return Outcome(columns, columns, np.ones(len(sheet), dtype=bool), information)


def normal_outcome(sheet: Sheet, arms: np.ndarray, ci_level: float, contrasts: bool | None) -> Outcome:
    """Check means or contrasts, and find each one's standard error."""
    y, studies, faults = sheet["y"], groups.group(sheet["study"]), sheet.faults
    start = sheet.numbers("time") == 0
    zeros = start & (y == 0) & ~groups.anywhere(studies, start & (np.abs(y) > 0))[studies]
    if zeros.any():
        faults.notes.append(
            f"Set aside {counted(zeros.sum(), 'time-0 row')} of zeros: {_studies(sheet, zeros)}."
        )
        faults.at(
            zeros & ~groups.anywhere(arms, ~zeros)[arms], "the arm has no visit after time 0: remove it."
        )
    base = _contrast_baselines(sheet, studies)
    contrast = groups.anywhere(studies, base)[studies]
    used = ~zeros & ~sheet.empty("y")
    se = _standard_errors(sheet, used, contrast & ~base, ci_level)
    if base.any():
        _check_contrasts(sheet, studies, base, se)
        if contrasts is None:
            _check_lost_means(sheet, studies, contrast, se)
        elif not contrasts:
            sheet.require("y", base)
    n, sd = sheet.numbers("n"), sheet.numbers("sd")
    stored = {"y": y, "se": se} | ({"sd": sd} if "sd" in sheet else {})
    with np.errstate(all="ignore"):
        sd = np.where(np.isnan(sd) & ~contrast, se * np.sqrt(n), sd)
        information = np.where(used, 1 / se**2, 0)
    return Outcome(stored, {"y": y, "se": se, "sd": sd, "n": n}, used, information)


def _contrast_baselines(sheet: Sheet, studies: np.ndarray) -> np.ndarray:
    """Mark the baseline arms of contrast studies; any other empty y is a fault."""
    blank = sheet.empty("y")
    if not blank.any():
        return blank
    over_time = (groups.n_distinct(studies, sheet.numbers("time")) > 1)[studies]
    sole = ((np.bincount(studies, weights=blank) == 1) & (np.bincount(studies) > 1))[studies]
    name = sheet.name("y")
    sheet.faults.at(blank & over_time, f"{name} is empty. Remove a visit that was not reported. {OVER_TIME}")
    sheet.faults.at(
        blank & ~over_time & ~sole,
        f"{name} is empty. Only a study of contrasts leaves it empty, in exactly one of two or more arms.",
    )
    return blank & ~over_time & sole


OVER_TIME = (
    "Contrasts over time cannot be fitted, because a time curve needs each arm's own values: "
    "give arm means, or one visit with time=None."
)


def _check_contrasts(sheet: Sheet, studies: np.ndarray, base: np.ndarray, se: np.ndarray) -> None:
    multi = (np.bincount(studies) > 2)[studies]
    sheet.faults.at(
        base & multi & np.isnan(se),
        "the baseline arm of a study with several contrasts needs the se of its own mean, which sets "
        "their covariance.",
    )
    sheet.faults.at(base & ((se < 0) | (multi & (se == 0))), "the se of a baseline arm must be above 0.")
    least = groups.smallest(studies, np.where(base, np.nan, se))[studies]
    sheet.faults.at(
        base & np.where(multi, se >= least, se > least),
        lambda i: (
            f"y is empty, which marks the baseline of contrasts, but its se ({se[i]:g}) is not below theirs "
            f"({least[i]:g}). Give the se of this arm's own mean or, if the study reports arm means, its y."
        ),
    )
    sheet.faults.notes.append(f"Read as contrasts against the arm whose y is empty: {_studies(sheet, base)}.")


def _check_lost_means(sheet: Sheet, studies: np.ndarray, contrast: np.ndarray, se: np.ndarray) -> None:
    """Refuse a supposed contrast that looks like an arm's mean, as when the other arm's was left out."""
    y = sheet["y"]
    means = np.where(contrast, np.nan, y)
    widest = np.fmax.reduce(groups.largest(studies, means) - groups.smallest(studies, means))
    nearer_means = np.abs(y - np.clip(y, np.fmin.reduce(means), np.fmax.reduce(means))) < np.abs(y) / 2
    sheet.faults.at(
        contrast & nearer_means & (np.abs(y) > 2 * widest + 3 * se),
        lambda i: (
            f"another arm's y is empty, so {y[i]:g} would be a contrast, but it looks like an arm's mean."
        ),
        "Fill in the other arm or remove it; or confirm with contrasts=True.",
    )


def _standard_errors(sheet: Sheet, used: np.ndarray, difference: np.ndarray, ci_level: float) -> np.ndarray:
    se, sd, n = (sheet.numbers(role) for role in ("se", "sd", "n"))
    lower, upper = sheet.numbers("lower"), sheet.numbers("upper")
    sheet.refuse("se", used & (se <= 0), "above 0")
    sheet.refuse("sd", used & (sd <= 0), "above 0")
    from_sd = np.isnan(se) & ~np.isnan(sd) & (n > 0) & ~difference
    se = np.where(from_sd, sd / np.sqrt(np.where(from_sd, n, 1)), se)
    from_interval = np.isnan(se) & used & ~np.isnan(upper - lower)
    if from_interval.any():
        _check_intervals(sheet, from_interval)
        se = np.where(from_interval, (upper - lower) / (2 * NormalDist().inv_cdf((1 + ci_level) / 2)), se)
        rows = counted(from_interval.sum(), "row")
        sheet.faults.notes.append(f"The se of {rows} comes from a {100 * ci_level:g}% confidence interval.")
    if from_sd.any() and "se" in sheet:
        sheet.faults.notes.append(f"The se of {counted(from_sd.sum(), 'row')} comes from sd and n.")
    unread = np.any(list(sheet.unread.values()), axis=0)
    sheet.faults.at(
        used & np.isnan(se) & ~unread,
        "there is no standard error. Give se, or lower and upper, or for an arm's mean sd and n. "
        "(The baseline arm of contrasts has an empty y.)",
    )
    return se


def _check_intervals(sheet: Sheet, rows: np.ndarray) -> None:
    y, lower, upper = values = np.array([sheet["y"], sheet["lower"], sheet["upper"]])
    # Rounding can move y off the centre by one unit of the last printed digit.
    unit = np.zeros(len(sheet))
    for digits in range(6, -1, -1):
        unit[(np.abs(values - np.round(values, digits)) < 1e-9).all(axis=0)] = 10.0**-digits
    outside = (upper <= lower) | (y < lower) | (y > upper)
    skewed = np.abs((lower + upper) / 2 - y) > unit + 0.025 * (upper - lower)
    sheet.faults.at(
        rows & (outside | skewed),
        lambda i: (
            f"y ({y[i]:g}) is not at the centre of its interval ({lower[i]:g} to {upper[i]:g}). "
            "Check the three numbers; a ratio and its limits must be given as logarithms."
        ),
    )


def absolute_rows(sheet: Sheet, used: np.ndarray, absolute: bool | None) -> np.ndarray:
    """Mark the rows of studies that report absolute values over time, rather than changes from baseline."""
    studies, faults = groups.group(sheet["study"]), sheet.faults
    start = sheet["time"] == 0
    measured = groups.anywhere(studies, start & used)[studies]
    said = np.where(
        groups.anywhere(studies, start)[studies], measured, np.nan if absolute is None else absolute
    )
    if "absolute" in sheet:
        most, least = (
            pick(studies, sheet["absolute"])[studies] for pick in (groups.largest, groups.smallest)
        )
        heads = groups.firsts(studies)
        faults.at(
            heads[(most > least)[heads]], f"{sheet.name('absolute')} must be the same throughout a study."
        )
        faults.at(
            heads[(measured & (most == 0))[heads]],
            f"{sheet.name('absolute')} is false, but the study's time-0 values are not zero as changes are.",
        )
        said = np.where(np.isnan(most), said, most)
    unsaid = np.isnan(said)
    how = "Give absolute=True or absolute=False for them, or name a column that says so for each study."
    if unsaid.any() and (said == 1).any():
        faults.add(
            f"Some studies report absolute values ({_studies(sheet, said == 1)}), and these have no time-0 "
            f"row to show whether they do: {_studies(sheet, unsaid)}. {how}"
        )
    elif unsaid.all() and _far_from_zero(studies, sheet["y"]):
        faults.add(
            "Every study stays far from zero compared with its own range, so these may be absolute values "
            f"rather than changes from baseline. {how}"
        )
    result = said == 1
    if result.all():
        faults.notes.append("All studies report absolute values, and each gets an intercept.")
    elif result.any():
        faults.notes.append(
            f"These studies report absolute values and get an intercept: {_studies(sheet, result)}. "
            "The others report changes from baseline."
        )
    else:
        faults.notes.append("All studies report changes from baseline.")
    return result


def _far_from_zero(studies: np.ndarray, y: np.ndarray) -> bool:
    low, high = groups.smallest(studies, y), groups.largest(studies, y)
    return bool((np.maximum(low, -high) > _FAR * (high - low)).all())
