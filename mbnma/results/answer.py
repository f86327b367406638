"""The draws of an answer with their labels, and the table that summarises them."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mbnma.results.posterior import interval_table
from mbnma.results.table import Table, captioned

FAR = 1e100  # stands for infinity, between which and a number no quantile can be interpolated


@dataclass(frozen=True, eq=False)
class Answer:
    """`draws` is [draw, row, column], joint over all three.

    `rows` labels the treatments, and `columns` the times (NaN where there is none), quantiles or parameters.
    `extrapolated` and each of `shares` are [row, column]. `ratio` names what exp(draws) is, if it is a ratio.
    A draw is infinite where a time or dose is never reached.
    """

    draws: np.ndarray
    rows: pd.DataFrame
    columns: pd.DataFrame
    extrapolated: np.ndarray
    caption: str
    ratio: str | None = None
    shares: dict[str, np.ndarray] = field(default_factory=dict)

    def labels(self) -> pd.DataFrame:
        """Return a row of labels for each column of `draws.reshape(len(draws), -1)`."""
        return self.rows.merge(self.columns, how="cross")

    def table(self, prob: float = 0.95) -> Table:
        """Summarise the draws, in a row for each treatment and time."""
        flat = self.draws.reshape(len(self.draws), -1)
        blocks = np.array_split(flat, 1 + flat.shape[1] // 500, axis=1)
        numbers = pd.concat([_summary(block, prob) for block in blocks], ignore_index=True)
        if self.ratio:
            with np.errstate(over="ignore"):
                ratios = np.exp(numbers[["median", "lower", "upper"]].to_numpy())
            numbers[["ratio", "ratio_lower", "ratio_upper"]] = ratios
        for name, marks in {**self.shares, "extrapolated": self.extrapolated}.items():
            numbers[name] = np.broadcast_to(marks, self.draws.shape[1:]).flatten()
        labels = self.labels()
        last = [name for name in ("agent", "dose") if name in labels and "treatment" in labels]
        return captioned(
            pd.concat([labels.drop(columns=last), numbers, labels[last]], axis=1),
            self.caption,
            f"`ratio` is the median {self.ratio}." if self.ratio else "",
            interval_words(prob),
        )


def interval_words(prob: float) -> str:
    return f"Intervals are {100 * prob:g}% and equal-tailed."


def _summary(draws: np.ndarray, prob: float) -> pd.DataFrame:
    endless = np.isposinf(draws).any(0)
    if not endless.any():
        return interval_table(draws, prob)
    table = interval_table(np.minimum(draws, FAR), prob)
    table = table.mask(table > np.sqrt(FAR), np.inf)
    table.loc[endless, "sd"] = np.nan
    return table


def first_crossing(x: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Return the first x at which `gap`, [..., x], is 0 or more, by interpolation; infinity if it never is."""
    reached = gap >= 0
    after = reached.argmax(-1)
    before = np.maximum(after - 1, 0)
    low, high = (np.take_along_axis(gap, k[..., None], -1)[..., 0] for k in (before, after))
    share = np.divide(-low, high - low, out=np.zeros_like(low), where=after > 0)
    return np.where(reached.any(-1), x[before] + share * (x[after] - x[before]), np.inf)


def reached(
    draws: np.ndarray, rows: pd.DataFrame, columns: pd.DataFrame, seen: np.ndarray, caption: str
) -> Answer:
    """Return an answer that is a time or a dose, where each row's trials go as far as `seen`."""
    beyond = (draws > seen[:, None]).mean(0)
    words = (
        "`never` is the share of draws that do not get there, which count as infinite, and `beyond` the share "
        "that do not within the trials' range; a row is extrapolated if its median is beyond."
    )
    shares = {"never": np.isinf(draws).mean(0), "beyond": beyond}
    return Answer(draws, rows, columns, beyond > 0.5, f"{caption} {words}", shares=shares)
