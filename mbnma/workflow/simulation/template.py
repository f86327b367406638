"""Read a design, which is a table of trials without outcomes, as a Network that holds placeholders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data import Network, roles
from mbnma.data.cells import label, number
from mbnma.data.faults import Faults
from mbnma.data.read import READING, Reading, read_cells
from mbnma.errors import DataError, listed


def read_table(source: Any, keywords: Mapping[str, Any]) -> pd.DataFrame:
    """Return a DataFrame's or a file's cells, indexed by the row numbers that its owner sees."""
    reading = Reading(**{name: keywords[name] for name in READING if name in keywords})
    cells = read_cells(source, reading, roles.expected_names(roles.ROLES, {}))
    return pd.DataFrame(cells.columns, index=cells.rows)


def template(
    design: Any,
    keywords: Mapping[str, Any],
    *,
    hazard: bool,
    absolute: bool,
    times: Any,
    patient_times: np.ndarray | None,
    patients: bool,
) -> Network:
    """Return the design as a checked Network.

    `hazard` and `absolute` say what the formula and the truth expect, and `patients` that standard errors will
    come from simulated patients, whose visits are `patient_times` unless the design has its own.
    """
    if isinstance(design, Network):
        if keywords or times is not None:
            raise DataError(
                f"A Network is a whole design, so it takes no {listed([*keywords] or ['times'])}. Pass its table."
            )
        return design
    table, keywords = read_table(design, keywords), dict(keywords)
    for outcome in ("y", "events"):
        if keywords.get(outcome) not in table:
            keywords.pop(outcome, None)
    faults = Faults("The design", table.index.to_numpy())
    bound = roles.bind(
        list(table), roles.ROLES, {k: v for k, v in keywords.items() if k in roles.ROLES}, faults
    )
    faults.stop()
    for outcome in ("y", "events"):
        if outcome in bound and not any(map(label, table[bound[outcome]])):
            table = table.drop(columns=bound.pop(outcome))

    def fill(role: str, values: Any) -> None:
        table[role], bound[role] = values, role

    if times is not None and "time" in bound:
        raise DataError("The design has a time column, and times= is given too. Remove one of them.")
    if "time" not in bound and (visits := patient_times if times is None else times) is not None:
        visits, arms = _visits(visits, hazard), len(table)
        if (
            "arm" not in bound
            and table.duplicated([bound[r] for r in roles.DESIGN_ROLES if r in bound]).any()
        ):
            fill("arm", np.arange(arms) + 1)
        table = table.iloc[np.repeat(np.arange(arms), len(visits))].copy()
        widths = np.diff(visits, prepend=0)
        fill("time", np.tile(np.r_[0, visits[:-1]] if hazard else visits, arms))
        if hazard:
            fill("dt", np.tile(widths, arms))

    likelihood = keywords["likelihood"] = keywords.get("likelihood") or _likelihood(bound, hazard, patients)
    if likelihood == "normal" and patients and "se" not in bound:
        fill("se", 1.0)
    if likelihood == "normal" and "y" not in bound:
        stated = keywords.setdefault("absolute", absolute) if "absolute" not in table else None
        starts = [number(label(t), ".") == 0 for t in table[bound["time"]]] if "time" in bound else False
        fill("y", np.where(starts, float(stated is not False), 1.0))
    if likelihood == "survival" and "at_risk" not in bound and "n" in bound:
        fill("at_risk", table[bound["n"]])
    if likelihood != "normal" and "events" not in bound:
        fill("events", 0.0)
        if likelihood == "survival" and "censored" not in bound:
            fill(
                "censored", 0.0
            )  # else a falling at_risk, which is mostly deaths, would be read as censoring
    keywords.update(bound)
    return Network(table, **keywords)


def _visits(times: Any, hazard: bool) -> np.ndarray:
    try:
        visits = np.atleast_1d(np.asarray(times, float))
    except (TypeError, ValueError):
        visits = np.zeros(0)
    visits = visits[1:] if hazard and visits.ndim == 1 and len(visits) and visits[0] == 0 else visits
    if visits.ndim != 1 or not len(visits) or not np.isfinite(visits).all() or (np.diff(visits) <= 0).any():
        raise DataError(f"times= is a list of increasing numbers, such as [4, 12, 26], not {times!r:.80}.")
    return visits


def _likelihood(bound: Mapping[str, str], hazard: bool, patients: bool) -> str:
    if hazard:
        return "survival"
    normal = patients or bool(bound.keys() & {"y", "se", "sd"})
    if normal and "exposure" in bound:
        raise DataError("The design fits both means and rates. Give likelihood='normal' or 'poisson'.")
    if not normal and not bound.keys() & {"exposure", "n"}:
        raise DataError(
            "The design does not say how large its arms are. Give se, or sd and n, for means; n alone for "
            "events among patients; or exposure for rates."
        )
    return "normal" if normal else "poisson" if "exposure" in bound else "binomial"
