"""Pick one visit for each arm of a time course."""

from numbers import Real

import numpy as np
import pandas as pd

from mbnma.data import groups
from mbnma.errors import DataError, listed


def rows_at(rows: pd.DataFrame, time: float) -> tuple[np.ndarray, list[str]]:
    """Mark the rows at a time, in studies that compare arms then, and say what that leaves out."""
    times, study = rows["time"].to_numpy(), rows["study_index"].to_numpy()
    if not isinstance(time, Real):
        raise DataError(f"at() takes one time as a number, not {time!r}.")
    seen = np.isclose(times, float(time), rtol=1e-9, atol=0)
    kept = seen & (np.bincount(study, weights=seen) > 1)[study]
    if not kept.any():
        visits = listed((f"{t:.10g}" for t in np.unique(times)), 40)
        raise DataError(f"No study has two arms with a visit at time {time:g}. The visits are at {visits}.")
    notes = [f"Only the visit at time {time:g} is used."]
    present = groups.anywhere(study, kept)[study]
    if not present.all():
        notes.append(
            f"Left out studies without two arms at that time: {listed(rows['study'][~present].unique())}."
        )
    arm = rows["arm_index"].to_numpy()
    if (lost := present & ~groups.anywhere(arm, kept)[arm]).any():
        names = (rows["arm"] + " in " + rows["study"])[lost].unique()
        notes.append(f"Left out arms without that visit: {listed(names)}.")
    return kept, notes


def last_rows(rows: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Mark each study's last visit that all its arms share, and say where that is not each arm's last."""
    times, study, arm = (rows[name].to_numpy() for name in ("time", "study_index", "arm_index"))
    visit = groups.group(study, times)
    shared = (np.bincount(visit)[visit] == groups.n_distinct(study, arm)[study]) & (times > 0)
    common = groups.largest(study, np.where(shared, times, np.nan))[study]
    own = groups.largest(arm, times)[arm]
    notes = ["Only each study's last visit is used."]
    if (early := own > common).any():
        names = listed(rows["study"][early].unique())
        notes.append(f"Arms end at different times, so the last visit that they share is used in: {names}.")
    if (apart := np.isnan(common)).any():
        names = listed(rows["study"][apart].unique())
        notes.append(f"Arms share no visit, so each arm's own last one is compared in: {names}.")
    return times == np.where(apart, own, common), notes
