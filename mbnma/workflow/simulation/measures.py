"""How well analyses did, with Monte Carlo errors as in Morris, White and Crowther (2019)."""

import numpy as np
import pandas as pd
from scipy import stats

MEASURES = ("bias", "rmse", "mad", "coverage", "width")
UNDECIDED = "(undecided)"


def share(hits: pd.Series) -> tuple[float, float]:
    """Return a proportion and its binomial standard error."""
    p = float(hits.mean())
    return p, float(np.sqrt(p * (1 - p) / len(hits))) if len(hits) > 1 else np.nan


def performance(estimates: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each scenario, analysis and target. The estimate is the posterior median."""
    groups = estimates.groupby(["scenario", "analysis", "target"], sort=False)
    return pd.DataFrame([_measures(group) for _, group in groups], groups.size().index)


def _measures(group: pd.DataFrame) -> dict[str, float]:
    used = group.dropna(subset="median")
    error, width, n = used["median"] - used["truth"], used["upper"] - used["lower"], len(used)
    rmse = float(np.sqrt((error**2).mean()))
    # The order statistics one binomial standard error either side of the median bound it as well.
    reach = 0.5 / np.sqrt(n) if n > 1 else 0
    below, mad, above = error.abs().quantile([0.5 - reach, 0.5, 0.5 + reach])
    pairs = {
        "bias": (error.mean(), error.sem()),
        "rmse": (rmse, (error**2).sem() / (2 * rmse) if rmse else 0.0),
        "mad": (mad, (above - below) / 2 if n > 1 else np.nan),
        "coverage": share(used["truth"].between(used["lower"], used["upper"])),
        "width": (width.mean(), width.sem()),
        "failed": share(group["median"].isna()),
    }
    row = {"truth": group["truth"].mean(), "replicates": len(group), "used": n}
    for name, (value, mcse) in pairs.items():
        row |= {name: value, f"{name}_mcse": mcse}
    return row


def selection(fits: pd.DataFrame, criteria: dict[str, float]) -> pd.DataFrame:
    """Return how often each candidate is best. `criteria` has 1 for those where higher is better, else -1.

    A replicate in which any candidate has no score is undecided, since that one might have won.
    """
    rows = []
    for scenario, group in fits.groupby("scenario", sort=False):
        for criterion, sign in criteria.items():
            scores = sign * group.pivot(index="replicate", columns="analysis", values=criterion)
            best = scores.fillna(0).idxmax(axis=1).where(scores.notna().all(axis=1), UNDECIDED)
            names = [*group["analysis"].unique(), UNDECIDED]
            rows += [(scenario, criterion, name, *share(best == name)) for name in names]
    keys = ["scenario", "criterion", "analysis"]
    return pd.DataFrame(rows, columns=[*keys, "share", "share_mcse"]).set_index(keys)


def calibration(estimates: pd.DataFrame) -> pd.DataFrame:
    """Test whether the truth's rank among the posterior draws is uniform, by Kolmogorov and Smirnov's test."""
    groups = estimates.dropna(subset="rank").groupby(["scenario", "analysis", "target"], sort=False)["rank"]
    rows = [(len(ranks), *stats.kstest(ranks, "uniform")) for _, ranks in groups]
    table = pd.DataFrame(rows, groups.size().index, ["used", "distance", "p"])
    return table.assign(p_adjusted=(table["p"] * len(table)).clip(upper=1))
