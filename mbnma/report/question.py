"""What a report is asked, and the time at which it compares treatments if it is given none."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mbnma.api import Fit
from mbnma.data import Network
from mbnma.errors import MbnmaError
from mbnma.model.design import Design
from mbnma.results.choices import numbers, one_of, shares
from mbnma.results.effects import is_proportional
from mbnma.results.storage_file import Location, as_path
from mbnma.workflow.ladder import Ladder


@dataclass(frozen=True)
class Question:
    """The arguments of `Fit.report`."""

    path: Location | None = None
    time: Any = None
    versus: Any = None
    better: str | None = None
    prob: float = 0.95
    title: str | None = None
    consistency: bool = True
    node_split: bool | None = None
    excel: Location | None = None
    progressbar: bool = True

    def check(self, network: Network) -> None:
        """Refuse what can be seen to be wrong before anything is fitted."""
        if self.better not in (None, "lower", "higher"):
            raise MbnmaError(f"better= is 'lower' or 'higher', not {self.better!r:.80}.")
        shares("prob=", self.prob)
        if self.time is not None:
            numbers("A time", self.time)
            if "time" not in network.rows:
                raise MbnmaError("These data have no times, so treatments cannot be compared at one.")
        if self.versus is not None and not isinstance(self.versus, tuple):
            one_of("treatment", self.versus, network.treatments["treatment"])
        for given, suffixes in ((self.path, (".html", ".htm")), (self.excel, (".xlsx",))):
            if given is not None and as_path(given).suffix.lower() not in suffixes:
                raise MbnmaError(f"Cannot write {given}: name a file that ends in {suffixes[0]}.")
            if given is not None and not as_path(given).parent.is_dir():
                raise MbnmaError(f"Cannot write {given}: there is no such folder. Choose another place.")

    def times(self, design: Design) -> list[float] | None:
        """Return the times that were asked for, or else the usual one; None if effects need none."""
        if self.time is not None:
            return numbers("A time", self.time).tolist()
        usual = usual_time(design)
        return None if usual is None else [usual]


def fit_and_ladder(result: Fit | Ladder) -> tuple[Fit | None, Ladder | None]:
    """Return the fit that answers, which for a ladder is its best if it has one, and the ladder."""
    return (result, None) if isinstance(result, Fit) else (result.best if result.best_step else None, result)


def follow_up(network: Network) -> np.ndarray:
    """Return the last time of each study."""
    rows = network.rows
    ends = rows["time"] + rows.get("dt", 0)
    return ends.groupby(rows["study"]).max().reindex(network.studies["study"]).to_numpy()


def usual_time(design: Design) -> float | None:
    """Return the follow-up of the median study, or None where effects are the same at all times."""
    if design.curve.axis == "none" or is_proportional(design):
        return None
    return float(np.quantile(follow_up(design.network), 0.5, method="higher"))
