"""A finished ladder, and the loading of saved results."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from mbnma.api import Fit
from mbnma.api.loading import load_fits
from mbnma.api.saving import save_fits
from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.results.storage_file import Location, damage_reported
from mbnma.results.storage_tables import restored_table, table_record
from mbnma.workflow.ladder import display

if TYPE_CHECKING:
    from mbnma.plots.ladder import LadderPlots


@dataclass(frozen=True, eq=False, repr=False)
class Ladder:
    """Models of one network, ranked by ELPD. `mbnma.ladder` makes one.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each step, the best first: `step`, `formula`, `rank`, `elpd`, `se`, `elpd_diff`, `dse`, `p_loo`,
        `converged`, `seconds`, `note`, and the median of each between-study SD, such as `emax.sd`. Survival steps
        have `dic`. Dose steps are also compared among themselves, in `arm_elpd`, `arm_elpd_diff` and `arm_dse`.
    fits : dict
        The fit of each step that was not skipped, by name, in the table's order.
    seed : int
        The seed that repeats the ladder.
    notes : tuple of str
        What a reader must know to interpret the table.
    """

    table: pd.DataFrame
    fits: dict[str, Fit]
    seed: int
    notes: tuple[str, ...]

    @property
    def best_step(self) -> str | None:
        """The name of the step with rank 1, or None if no step has a rank."""
        return next(iter(self.table["step"][self.table["rank"] == 1]), None)

    @property
    def best(self) -> Fit:
        """The fit with rank 1. It has converged, and is never a `ume()` model."""
        if self.best_step is None:
            raise MbnmaError(
                "No step has a rank, so there is no best model. Read the notes in .table, and try more draws, "
                "simpler steps or firmer priors. The fits are in .fits."
            )
        return self.fits[self.best_step]

    @property
    def network(self) -> Network:
        return next(iter(self.fits.values())).network

    @property
    def unit(self) -> str:
        """What ELPD holds out."""
        return self.table.attrs["unit"]

    @property
    def left_out(self) -> list[str]:
        """The units that are not counted, as some ranked step predicts them from its prior alone."""
        return self.table.attrs["left_out"]

    @property
    def plot(self) -> "LadderPlots":
        """The ladder's plot: ``plot.elpd()``, or ``plot()``, returns a matplotlib figure of its ELPD differences."""
        from mbnma.plots.ladder import LadderPlots

        return LadderPlots(self.table)

    def save(self, path: Location) -> None:
        """Write the table and all the fits as one netCDF file, in which ArviZ finds the best fit."""
        record = {"table": table_record(self.table), "attrs": self.table.attrs, "steps": list(self.fits)}
        save_fits(
            path, list(self.fits.values()), {"ladder": record | {"seed": self.seed, "notes": self.notes}}
        )

    def report(self, path: Location, **options: Any) -> Path:
        """Write one self-contained HTML file on the ladder and its best fit. The options are those of `Fit.report`."""
        from mbnma.report.document import write_report

        return write_report(self, path, options)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def load(path: Location) -> Fit | Ladder:
    """Read what `Fit.save` or `Ladder.save` wrote. Nothing in the file is run, and nothing is sampled.

    Raises
    ------
    MbnmaError
        If the file is damaged, foreign or of a newer format, or needs a curve of your own that is not defined
        as it was.
    """
    fits, record = load_fits(path)
    with damage_reported(path):
        if (saved := record.get("ladder")) is None:
            return fits[0]
        table = restored_table(saved["table"])
        table.attrs = saved["attrs"]
        return Ladder(
            table, dict(zip(saved["steps"], fits, strict=True)), saved["seed"], tuple(saved["notes"])
        )
