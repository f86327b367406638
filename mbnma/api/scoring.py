"""Held-out prediction: a fit's ELPD, and the comparison of fits."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mbnma.api.base import FitBase
from mbnma.checks.compare import clustered_se, comparison
from mbnma.errors import MbnmaError, suggest
from mbnma.results.scores import DEFERRED, MOST_PARETO_K, SKIPPED, Scores
from mbnma.sampling.threads import available_cores

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData


class Scoring(FitBase):
    def scores(self, unit: str = "visit", everything: bool = False, *, most_work: float = np.inf) -> Scores:
        """Return each unit's held-out log density, and how it was found.

        Units that only the prior predicts are marked, and are scored only for `everything`. Refits that would
        take more than `most_work` operations (about 10^9 a second) are deferred to a call with no such limit.
        """
        known = self.known_scores.get(unit)
        unfinished = [SKIPPED] * everything + [DEFERRED] * (most_work == np.inf)
        if known is None or known.table["method"].isin(unfinished).any():
            from mbnma.checks.elpd import score

            cores = self.draws.settings.cores or available_cores()
            self.known_scores[unit] = score(self.posterior, unit, everything, cores, most_work)
        return self.known_scores[unit]

    def elpd(self, unit: str = "visit") -> "ELPDData":
        """Return the expected log predictive density, as ArviZ's result.

        Parameters
        ----------
        unit
            What is held out. A "visit" is one row, given all the others. An "arm" is held out whole, with its
            random effects integrated out, and a "study" likewise but for its baseline arm.

        Notes
        -----
        Points with a high Pareto k are repaired, and `pareto_k` is that of the estimate that was kept (0 after
        a refit). The standard error of visits is clustered by arm. See Vehtari, Gelman and Gabry (2017).
        """
        from arviz_stats.utils import ELPDDataLOO

        table = self.scores(unit, everything=True).table
        return ELPDDataLOO(
            elpd=float(table["elpd"].sum()),
            se=clustered_se(table["elpd"], table["cluster"]),
            p=float((table["lpd"] - table["elpd"]).sum()),
            n_samples=int(np.prod(self._posterior.shape)),
            n_data_points=len(table),
            scale="log",
            warning=not table["reliable"].all(),
            good_k=MOST_PARETO_K,
            elpd_i=table["elpd"].to_xarray(),
            pareto_k=table["pareto_k"].to_xarray(),
        )


def compare(fits: Mapping[str, Scoring], unit: str = "visit", unranked: Collection[str] = ()) -> pd.DataFrame:
    """Rank fits of the same outcomes by ELPD.

    Parameters
    ----------
    fits
        Fits by name.
    unit
        What is held out: see `Fit.elpd`.
    unranked
        Names of fits to show without a rank. A fit that has not converged has none either.

    Returns
    -------
    DataFrame
        `rank` (1 is best), `elpd`, its `se`, `elpd_diff` from the best and its `dse`, `p_loo`, `converged` and a
        `note`. Units that a ranked fit predicts from its prior alone are not counted: `attrs["left_out"]` lists them.
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(fit, Scoring) for fit in fits.values())):
        raise MbnmaError('compare takes fits by name, as in compare({"common": a, "random": b}).')
    if unknown := [name for name in unranked if name not in fits]:
        raise MbnmaError(
            f"unranked names {unknown[0]!r}, which is not among the fits. {suggest(unknown[0], fits)}"
        )
    converged = pd.Series({name: fit.converged for name, fit in fits.items()})
    table = comparison(
        {name: fit.scores(unit) for name, fit in fits.items()}, {*unranked, *converged.index[~converged]}
    )
    table.insert(len(table.columns) - 1, "converged", converged)
    left_out = table.attrs["left_out"]
    for name in table.index:
        notes = ["not converged"] * (not converged[name]) + [table.loc[name, "note"]]
        if left_out and name == table.index[0]:
            notes.append(f"units that rest on a prior ({len(left_out)}) are left out: see attrs['left_out']")
        table.loc[name, "note"] = "; ".join(filter(None, notes))
    return table
