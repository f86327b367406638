"""How well a fit predicts each held-out unit."""

from dataclasses import dataclass

import pandas as pd

UNITS = ("visit", "arm", "study")
MOST_PARETO_K = 0.7
SKIPPED = "skipped"  # the method of a unit that was not scored
DEFERRED = "deferred"  # that of a unit which awaits a refit, and has only a guess


@dataclass(frozen=True, eq=False)
class Scores:
    """One row of `table` for each unit, indexed by its label.

    Its columns are `elpd`, the log density of the unit given all the other data; `lpd`, the same given all
    the data; `pareto_k` and `method`, for the estimate that was kept; `reliable`; `prior_only`, which marks a
    unit that the other data say nothing about; and `cluster`, within which units are not independent.
    `fingerprint` is equal for fits of the same outcomes.
    """

    unit: str
    table: pd.DataFrame
    fingerprint: str
