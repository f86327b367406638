"""The results of a simulation study."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from mbnma.workflow.simulation import measures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CRITERIA = {"dic": -1.0, "elpd": 1.0}
STATUSES = ("converged", "not converged", "error")


@dataclass(frozen=True, eq=False, repr=False)
class SimulationStudy:
    """What `simulation_study` returns.

    Attributes
    ----------
    estimates : pandas.DataFrame
        For each scenario, replicate, analysis and target: the `truth`; the posterior's `mean`, `sd`, `lower`,
        `median` and `upper`; and `rank`, the share of draws below the truth. Where there is no estimate these
        are NaN, and `note` says why.
    fits : pandas.DataFrame
        For each scenario, replicate and analysis: its `status` ("converged", "not converged" or "error") and
        `note`, `seconds`, and the `dic` and `elpd` where those were asked for.
    """

    estimates: pd.DataFrame
    fits: pd.DataFrame
    candidates: tuple[str, ...]
    criteria: tuple[str, ...]
    prob: float

    @cached_property
    def table(self) -> pd.DataFrame:
        """`bias`, `rmse`, `mad`, `coverage`, `width` and `failed`, by scenario, analysis and target.

        Each has its Monte Carlo standard error, as `bias_mcse` and so on. `mad` is the median absolute deviation
        from the truth. `failed` is the share of `replicates` without an estimate, and the rest are `used`.
        """
        return measures.performance(self.estimates)

    @cached_property
    def failures(self) -> pd.DataFrame:
        """The numbers of fits with each status, and the commonest reason for a failure."""
        fits = self.fits.assign(**{name: self.fits["status"] == name for name in STATUSES})
        groups = fits.groupby(["scenario", "analysis"], sort=False)
        reason = groups["note"].agg(lambda notes: "".join(notes[notes != ""].mode()[:1]))
        return groups[list(STATUSES)].sum().assign(note=reason)

    @cached_property
    def selection(self) -> pd.DataFrame:
        """The `share` of replicates in which each criterion picks each analysis of the whole data."""
        fits = self.fits[self.fits["analysis"].isin(self.candidates)]
        return measures.selection(fits, {name: CRITERIA[name] for name in self.criteria})

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """A test that each target's ranks are uniform, with Bonferroni's `p_adjusted` over the whole table.

        They should be only where the truth is drawn from the priors of the analysis. See Talts, Betancourt,
        Simpson, Vehtari and Gelman (2018).
        """
        return measures.calibration(self.estimates)

    def plot(self) -> "Figure":
        """Draw each measure of each target, with 95% Monte Carlo intervals, and the selection shares."""
        from mbnma.plots.simulation import performance

        return performance(self.table, self.selection, self.prob)

    def plot_ranks(self) -> "Figure":
        """Draw how far the ranks are from uniform, within the band that uniform ranks keep to."""
        from mbnma.plots.simulation import ranks

        return ranks(self.estimates)

    def __repr__(self) -> str:
        failed = (self.fits["status"] != "converged").sum()
        shown = [self.table[["truth", "used", *measures.MEASURES]]]
        shown += [self.selection] * bool(self.criteria) + [self.failures.drop(columns="note")] * bool(failed)
        title = f"Simulation study: {len(self.fits)} fits, of which {failed} failed."
        return "\n\n".join([title, *(table.to_string(float_format="{:.3g}".format) for table in shown)])
