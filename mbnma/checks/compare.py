"""Rank fits by their held-out scores, pairing the units by label."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, listed
from mbnma.results.scores import DEFERRED, Scores


def clustered_se(terms: pd.Series, cluster: pd.Series) -> float:
    """Return the standard error of a sum whose terms are independent only between clusters."""
    sums = (terms - terms.mean()).groupby(cluster.loc[terms.index]).sum()
    return float(np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1))) if len(sums) > 1 else np.nan


def comparison(scores: Mapping[str, Scores], unranked: Collection[str] = ()) -> pd.DataFrame:
    """Return a row for each fit, the best first. `attrs["left_out"]` lists the units that are not counted.

    Those are the units that some ranked fit predicts from its prior alone. An unranked fit that can predict
    fewer has no total of its own, and its difference from the best is over the units that both predict.
    """
    (first_name, first), *_ = scores.items()
    for name, other in scores.items():
        if other.fingerprint != first.fingerprint or other.unit != first.unit:
            raise MbnmaError(
                f"{name!r} and {first_name!r} cannot be compared: they were not fitted to the same outcomes, with "
                "the same labels, intervals and (for the unit 'study') baseline arms. Fit both to one Network."
            )
    ranked = [name for name in scores if name not in unranked]
    deciding = ranked or list(scores)
    kept = ~pd.concat([scores[name].table["prior_only"] for name in deciding], axis=1).any(axis=1)
    if not kept.any():
        raise MbnmaError(
            f"Every {first.unit} is predicted from the prior alone by one of {listed(deciding)}, so there is nothing "
            "to compare them on. Use a smaller unit, or leave out the models with the most coefficients."
        )
    tables = {name: each.table.loc[kept.index[kept]] for name, each in scores.items()}
    best = tables[max(deciding, key=lambda name: tables[name]["elpd"].sum())]

    table = pd.DataFrame.from_dict(
        {name: _row(each, best, first.unit) for name, each in tables.items()}, orient="index"
    )
    table.insert(0, "rank", table.loc[ranked, "elpd"].rank(ascending=False, method="first").astype("Int64"))
    table = table.sort_values(["rank", "elpd_diff"], ascending=[True, False]).rename_axis("model")
    table.attrs = {"unit": first.unit, "left_out": list(kept.index[~kept])}
    return table


def _row(table: pd.DataFrame, best: pd.DataFrame, unit: str) -> dict[str, object]:
    own = table[~table["prior_only"]]
    whole, difference = len(own) == len(table), own["elpd"] - best["elpd"].loc[own.index]
    notes = [] if whole else [f"predicts {len(own)} of the {len(table)} units, and elpd_diff is over those"]
    deferred = own["method"] == DEFERRED
    if deferred.any():
        notes.append(f"rough ELPD, as {deferred.sum()} {unit}s await slow refits, which mbnma.compare makes")
    if unreliable := list(own.index[~own["reliable"] & ~deferred]):
        notes.append(f"uncertain score for the {unit} {listed(unreliable, 3)}")
    return {
        "elpd": own["elpd"].sum() if whole else np.nan,
        "se": clustered_se(own["elpd"], own["cluster"]) if whole else np.nan,
        "elpd_diff": difference.sum() if len(own) else np.nan,
        "dse": clustered_se(difference, own["cluster"]),
        "p_loo": (own["lpd"] - own["elpd"]).sum() if whole else np.nan,
        "note": "; ".join(notes),
    }
