"""Read the treatments, times and numbers that a question names."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data.build import as_label
from mbnma.errors import MbnmaError, listed, suggest
from mbnma.model.design import Design


def as_list(given: Any) -> list[Any]:
    """Return one thing, or several, as a list."""
    several = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    return list(given) if several else [given]


def numbers(name: str, given: Any, low: float = 0.0) -> np.ndarray:
    """Check one number or several, each finite and at least `low`."""
    values = as_list(given.tolist() if isinstance(given, np.ndarray) else given)
    good = all(isinstance(x, Real) and not isinstance(x, bool) and not x < low and x < np.inf for x in values)
    if not values or not good or not np.isfinite(np.array(values, float)).all():
        least = f" of at least {low:g}" if low > -np.inf else ""
        raise MbnmaError(f"{name} must be a finite number{least}, not {given!r}.")
    return np.array(values, float)


def one_number(name: str, given: Any, low: float = 0.0) -> float:
    values = numbers(name, given, low)
    if len(values) > 1:
        raise MbnmaError(f"{name} must be one number here, not {given!r}.")
    return float(values[0])


def shares(name: str, given: Any) -> np.ndarray:
    """Check one number or several, each between 0 and 1."""
    values = numbers(name, given)
    if not ((values > 0) & (values < 1)).all():
        raise MbnmaError(f"{name} must be between 0 and 1, such as 0.5, not {given!r}.")
    return values


def one_of(what: str, given: Any, valid: Iterable[str]) -> str:
    """Return the valid name that was given, reading it as the table's own labels were read."""
    names = list(valid)
    if (name := as_label(given)) is None or name not in names:
        raise MbnmaError(f"There is no {what} {given!r}. {suggest(given, names)}")
    return name


def treatment_table(design: Design, given: Any = None) -> pd.DataFrame:
    """Return `treatment` (None for an untried dose), `agent`, `dose`, `agent_class` and `label` of each choice.

    A choice is a treatment's label, or (agent, dose) with one dose or several. The default is every treatment.
    Also returned are `follow_up`, the treatment's own or else its agent's, and whether the dose is `outside`
    those tried.
    """
    network = design.network
    rows = network.rows
    ends = rows.get("time", pd.Series(np.inf, rows.index)) + rows.get("dt", 0)
    # The baseline arm of a study of contrasts has no row, and so may have no time.
    last = ends.groupby(rows["treatment"]).max().to_dict()
    tried = {
        row["treatment"]: row
        | {"label": row["treatment"], "follow_up": last.get(row["treatment"], np.inf), "outside": False}
        for row in network.treatments.to_dict("records")
    }
    if given is None:
        return pd.DataFrame(tried.values())
    if isinstance(given, Mapping):
        given = list(given.items())
    dosed = network.treatments["dose"].notna().any()
    lone_pair = (
        isinstance(given, tuple) and dosed and len(given) == 2 and not isinstance(given[1], str | tuple)
    )
    lone_pair = lone_pair and as_label(given[0]) in set(network.treatments["agent"])
    chosen = []
    for choice in [given] if lone_pair else as_list(given):
        if not isinstance(choice, tuple | list):
            chosen.append(tried[one_of("treatment", choice, tried)])
        elif len(choice) == 2 and dosed:
            chosen += _doses(design, tried, *choice)
        else:
            raise MbnmaError(
                f"Name a treatment by its label or, in a network with doses, as (agent, dose), not {choice!r}."
            )
    if not chosen:
        raise MbnmaError("Name at least one treatment.")
    return pd.DataFrame(chosen).drop_duplicates("label", ignore_index=True)


def one_treatment(design: Design, given: Any) -> pd.DataFrame:
    """Return the row of a comparator, by default the reference."""
    table = treatment_table(design, design.network.reference if given is None else given)
    if len(table) > 1:
        raise MbnmaError(f"Name one comparator, not {listed(table['label'])}. league() compares every pair.")
    return table


def _doses(design: Design, tried: dict[str, Any], agent: Any, doses: Any) -> list[dict[str, Any]]:
    agent = one_of("agent", agent, dict.fromkeys(row["agent"] for row in tried.values()))
    own = [row for row in tried.values() if row["agent"] == agent]
    control = [row for row in tried.values() if row["dose"] == 0]
    seen = [row["dose"] for row in own + control]
    sides = design.spec.sides
    kinds = {effect.kind for side in sides for effect in side.effects if agent in (effect.only or [agent])}
    by_label = kinds & {"treatment", "ume"} or any(m.by == "treatment" for s in sides for m in s.modifiers)
    chosen = []
    for dose in numbers(f"The dose of {agent}", doses):
        same = control if dose == 0 else [row for row in own if abs(row["dose"] - dose) <= 1e-12 * dose]
        if len(same) == 1:
            chosen.append(same[0])
            continue
        if same and by_label:
            labels = listed(row["label"] for row in same)
            raise MbnmaError(
                f"Several treatments are {agent} at dose {dose:g}: {labels}. Name one by its label."
            )
        if by_label or not max(seen) or (dose == 0 and "agent" in kinds) or own == control:
            raise MbnmaError(
                f"No trial gave {agent} at dose {dose:g}, and this model has no dose curve for it. Choose from "
                f"{listed(row['label'] for row in own)}, or fit a dose curve such as dose_emax(agent)."
            )
        label = f"{agent} {dose:.12g}"
        chosen.append(
            own[0]
            | {"treatment": None, "dose": dose, "label": f"{label} (by dose)" if label in tried else label}
            | {"follow_up": max(row["follow_up"] for row in same or own)}
            | {"outside": not min(seen) <= dose <= max(seen)}
        )
    return chosen


def row_labels(table: pd.DataFrame, versus: Any = None) -> pd.DataFrame:
    """Return the columns by which results name the treatments of a `treatment_table`."""
    labels = pd.DataFrame({"treatment": table["label"].to_list()})
    if versus is not None:
        labels["versus"] = versus
    if table["dose"].notna().any():
        labels["agent"], labels["dose"] = table["agent"].to_list(), table["dose"].to_numpy()
    return labels


def no_time(design: Design, time: Any) -> np.ndarray:
    """Return the times of a model without a time course: NaN, unless the trials all end at the time given."""
    if time is None:
        return np.full(1, np.nan)
    times, rows = numbers("time", time), design.network.rows
    if not has_follow_up(design) and ("time" not in rows or set(times) != set(rows["time"])):
        raise MbnmaError(
            "This model has no time course. Leave out time=, or fit a time curve such as emax(t)."
        )
    return times


def has_follow_up(design: Design) -> bool:
    """Whether the model is of a constant hazard over each study's one follow-up time."""
    return (
        design.curve.axis == "none"
        and design.likelihood.link.name == "cloglog"
        and "time" in design.network.rows
    )


def usual_times(design: Design, most: int = 12) -> np.ndarray:
    """Return the times at which the trials were seen, thinned evenly if they are many."""
    seen = design.clock.seen
    return seen[np.unique(np.linspace(0, len(seen) - 1, most).round().astype(int))]
