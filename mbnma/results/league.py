"""Every treatment against every other."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError
from mbnma.results.answer import interval_words
from mbnma.results.choices import treatment_table
from mbnma.results.effects import Measure
from mbnma.results.posterior import Posterior, interval_table
from mbnma.results.scenario import need_consistency
from mbnma.results.table import Table, sentences


class League(Table):
    """A square of posterior medians, shown with their intervals.

    `lower`, `upper` and `extrapolated` are squares with the same labels, and `shown()` has the cells as text.
    """

    _metadata: ClassVar[list[str]] = [*Table._metadata, "_squares"]
    _squares: dict[str, pd.DataFrame]

    @property
    def lower(self) -> pd.DataFrame:
        return self._squares["lower"]

    @property
    def upper(self) -> pd.DataFrame:
        return self._squares["upper"]

    @property
    def extrapolated(self) -> pd.DataFrame:
        return self._squares["extrapolated"]

    def shown(self) -> pd.DataFrame:
        plain = pd.DataFrame(self)
        if not plain.equals(self._squares["median"]):
            return plain  # changed in place, so the intervals no longer belong to it
        parts = [square.to_numpy().ravel() for square in (plain, self.lower, self.upper, self.extrapolated)]
        text = [
            f"{m:.3g} ({a:.3g}, {b:.3g}){'*' if far else ''}" for m, a, b, far in zip(*parts, strict=True)
        ]
        cells = np.array(text, object).reshape(plain.shape)
        np.fill_diagonal(cells, "")
        return pd.DataFrame(cells, plain.index, plain.columns)


def league(
    posterior: Posterior,
    time: Any = None,
    treatments: Any = None,
    parameter: str | None = None,
    ratio: bool | None = None,
    prob: float = 0.95,
    **setting: Any,
) -> League:
    """Return the row's treatment against the column's. See `Fit.league`."""
    design = posterior.design
    need_consistency(design, "league table")
    measure = Measure.of(design, time, parameter, setting.get("new_study"))
    if len(measure.time) > 1:
        raise MbnmaError("A league table is for one time. effects() takes several.")
    if ratio and not measure.ratio:
        raise MbnmaError(f"A {measure.name} is not the log of a ratio. Leave out ratio=.")
    scenario = measure.scenario(posterior, treatment_table(design, treatments), **setting)
    draws, names = measure.draws(scenario)[..., 0], scenario.treatments["label"].to_list()

    cells = np.zeros((3, len(names), len(names)))
    for k in range(1, len(names)):
        row = interval_table(draws[:, [k]] - draws[:, :k], prob)[["lower", "median", "upper"]].to_numpy().T
        cells[:, k, :k], cells[:, :k, k] = row, 0 - row[::-1]
    as_ratio = bool(measure.ratio) if ratio is None else ratio
    far = scenario.extrapolated(measure.time)
    squares = [*(np.exp(cells) if as_ratio else cells), far | far.T]
    labels = pd.Index(names, name="treatment"), pd.Index(names, name="versus")
    keys = ("lower", "median", "upper", "extrapolated")
    frames = {key: pd.DataFrame(square, *labels) for key, square in zip(keys, squares, strict=True)}

    table = League(frames["median"].copy())
    table._squares = frames
    when = "" if np.isnan(measure.time[0]) else f" at time {measure.time[0]:g}"
    table.attrs["caption"] = sentences(
        f"The median {measure.ratio if as_ratio else measure.name}{when}: the row's treatment",
        "over the column's." if as_ratio else "minus the column's.",
        scenario.caption,
        interval_words(prob),
        "* marks extrapolation." if far.any() else "",
    )
    return table
