"""Check survival counts in intervals, and read their censoring."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mbnma.data.cells import in_order
from mbnma.data.faults import counted
from mbnma.data.outcomes import Outcome
from mbnma.data.sheet import Sheet
from mbnma.errors import DataError, listed

if TYPE_CHECKING:
    from mbnma.data.network import Network

_SLACK = 1e-6
# Times printed to a few digits, such as thirds of a month, miss each other by this share of a width.
_ROUNDING = 0.02


def survival_outcome(sheet: Sheet, arms: np.ndarray, censoring: str) -> Outcome:
    """Check events among those at risk in each interval, and find the binomial denominators."""
    time, dt, events, at_risk = (sheet[role] for role in ("time", "dt", "events", "at_risk"))
    given, faults = sheet.numbers("censored"), sheet.faults
    for role in ("dt", "events", "at_risk"):
        sheet.require(role)
    sheet.refuse("dt", dt <= 0, "above 0")
    for role in ("events", "at_risk", "censored"):
        sheet.refuse(role, sheet.numbers(role) < 0, "0 or more")
    left = at_risk - events - np.nan_to_num(given)
    faults.at(
        left < -_SLACK,
        lambda i: (
            f"more events ({events[i]:g}){f' and censored ({given[i]:g})' if given[i] > 0 else ''} than "
            f"patients at risk ({at_risk[i]:g})."
        ),
    )

    order = np.lexsort([time, arms])
    joined = arms[order][1:] == arms[order][:-1]
    before, after = order[:-1][joined], order[1:][joined]
    previous = np.zeros(len(sheet), dtype=int)
    previous[after] = before
    gap = (time[after] - time[before] - dt[before]) / np.where(dt[before] > 0, dt[before], np.nan)
    faults.at(
        after[(gap < -_ROUNDING) & (time[after] > time[before])],
        lambda i: (
            f"the interval from {time[i]:g} overlaps that of row {faults.rows[previous[i]]}, which ends at "
            f"{(time + dt)[previous[i]]:g}. time is the start of an interval and dt its width."
        ),
    )
    faults.at(
        after[(at_risk[after] > left[before] + _SLACK) & (left[before] >= -_SLACK)],
        lambda i: (
            f"the number at risk rises: it is {at_risk[i]:g}, but only {left[previous[i]]:g} patients were "
            f"left after row {faults.rows[previous[i]]}."
        ),
    )
    lost = np.full(len(sheet), np.nan)
    lost[before] = np.where(gap <= _ROUNDING, np.maximum(left[before] - at_risk[after], 0), np.nan)
    censored = np.where(np.isnan(given), lost, given)

    used = at_risk != 0
    faults.at(~used & ~np.isin(arms, arms[used]), "nobody is ever at risk in this arm: remove it.")
    if not used.all():
        faults.notes.append(f"Set aside {counted((~used).sum(), 'interval')} with nobody at risk.")
    if gaps := int((gap > _ROUNDING).sum()):
        faults.notes.append(
            f"There is a gap after {counted(gaps, 'interval')}; nobody counts as lost in those."
        )
    _note_long_ends(sheet, before, np.isnan(censored) & (left > 0))

    censored = np.nan_to_num(censored)
    trials = sheet.numbers("trials")
    sheet.refuse("trials", (trials < events) | (trials > at_risk + _SLACK), "between events and at_risk")
    trials = at_risk if censoring == "end" else np.where(np.isnan(trials), at_risk - censored / 2, trials)
    stored = {
        role: sheet[role] for role in ("dt", "events", "at_risk", "censored", "trials") if role in sheet
    }
    modelled = {"dt": dt, "events": events, "at_risk": at_risk, "censored": censored, "trials": trials}
    return Outcome(stored, modelled, used, events)


def _note_long_ends(sheet: Sheet, inner: np.ndarray, unknown: np.ndarray) -> None:
    dt = sheet["dt"]
    if not len(inner):
        return
    usual = pd.Series(dt[inner]).groupby(sheet["study"][inner]).median()
    long = unknown & (dt > 1.5 * usual.reindex(sheet["study"]).to_numpy())
    long[inner] = False
    if long.any():
        sheet.faults.notes.append(
            f"The last interval is long (up to {dt[long].max():.3g}) and its censoring unknown in "
            f"{counted(long.sum(), 'arm')}, which biases the late hazard down; give a censored column or "
            f"remove those rows: {listed(in_order(sheet['study'][long]))}."
        )


def survival_steps(network: "Network") -> pd.DataFrame:
    """Return each arm's observed survival at the start of follow-up and at the end of each interval.

    Parameters
    ----------
    network : Network
        A network of survival data.

    Returns
    -------
    pandas.DataFrame
        Columns `study`, `arm`, `treatment`, `arm_index`, `time` and `survival`: the life-table estimate,
        which is the Kaplan-Meier curve as far as the intervals resolve it.
    """
    if network.likelihood != "survival":
        raise DataError(f"Survival steps need survival data, and these are {network.likelihood}.")
    rows = network.rows
    keys = ["study", "arm", "treatment", "arm_index"]
    starts = rows.drop_duplicates("arm_index")[[*keys, "time"]].assign(survival=1.0)
    surviving = (1 - (rows["events"] / rows["trials"]).fillna(0)).groupby(rows["arm_index"]).cumprod()
    ends = rows[keys].assign(time=rows["time"] + rows["dt"], survival=surviving)
    return pd.concat([starts, ends]).sort_values(["arm_index", "time"], ignore_index=True)
