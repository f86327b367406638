"""The plots of a fit. matplotlib is loaded when `fit.plot` is first used."""

from functools import cached_property
from typing import TYPE_CHECKING

from mbnma.api.base import FitBase

if TYPE_CHECKING:
    from mbnma.api.fit_plots import FitPlots


class Plotting(FitBase):
    @cached_property
    def plot(self) -> "FitPlots":
        """The fit's plots, such as ``fit.plot.forest()``. Each returns a matplotlib figure."""
        from mbnma.api.fit_plots import FitPlots

        return FitPlots(self)
