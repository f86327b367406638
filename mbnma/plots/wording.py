"""What a figure says about the answer that it draws."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mbnma.model.design import Design
from mbnma.results.answer import Answer
from mbnma.results.choices import treatment_table
from mbnma.results.effects import Measure, is_proportional
from mbnma.results.table import sentences

DASHED = "Dashed lines are extrapolated beyond the trials."
HOLLOW = "Hollow points are extrapolated beyond the trials."


def shown_time(design: Design, time: Any, parameter: Any, new_study: Any = False) -> Any:
    """Return the time asked for or, where an effect needs one, a time that half of the evidence reaches."""
    if time is not None or parameter is not None or design.curve.axis == "none":
        return time
    if design.curve.axis == "time":
        return float(np.quantile(treatment_table(design)["follow_up"], 0.5, method="lower"))
    rows = design.network.rows
    middle = float(np.quantile(rows["time"] + rows["dt"], 0.5, method="lower"))
    return None if is_proportional(design, new_study) else middle


def at_time(time: Any) -> str:
    return "" if time is None or np.isnan(time) else f" at time {time:g}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def effect_name(design: Design, time: Any, parameter: Any = None) -> str:
    """Name an effect on the scale on which it is drawn, which for the log of a ratio is the ratio."""
    measure = Measure.of(design, time, parameter)
    return capital(measure.ratio or measure.name)


def on_scale(name: str, log: bool) -> str:
    return f"{name} (log scale)" if log else name


def against(answer: Answer) -> str:
    comparators = answer.rows["versus"].unique()
    return f"against {comparators[0]}" if len(comparators) == 1 else "in each direct comparison"


def estimates(answer: Answer, prob: float) -> pd.DataFrame:
    """Return an answer's table as it is drawn: with ratios for their logs, and a `name` for each treatment."""
    table = pd.DataFrame(answer.table(prob))
    if answer.ratio:
        ratios = table[["ratio", "ratio_lower", "ratio_upper"]].clip(1e-100, 1e100)
        table[["median", "lower", "upper"]] = ratios.to_numpy()
    several = "versus" in table and table["versus"].nunique() > 1
    return table.assign(name=table["treatment"] + " vs " + table["versus"] if several else table["treatment"])


def setting_of(caption: str) -> str:
    """Return the part of a table's caption that gives the baseline and other assumptions."""
    starts = "Baseline:|Covariates:|Effects are|Risks above|Log hazard ratios|No hazard falls"
    found = re.search(rf"(?:{starts}).*?(?= Survival does not reach zero|$)", caption, re.DOTALL)
    return found.group() if found else ""


def caption_for(caption: str, table: pd.DataFrame, prob: float, far: str = DASHED) -> str:
    return sentences(
        f"Posterior medians with {100 * prob:g}% credible intervals.",
        far if table["extrapolated"].any() else "",
        setting_of(caption),
    )
