"""A fitted model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from mbnma.api.answers import Answers
from mbnma.api.base import FitBase
from mbnma.api.checks import Checks
from mbnma.api.display import fit_html, fit_text
from mbnma.api.planning import Planning
from mbnma.api.plotting import Plotting
from mbnma.api.reporting import Reporting
from mbnma.api.saving import Saving
from mbnma.api.scoring import Scoring
from mbnma.api.survival import Survival
from mbnma.results.summary import summary

if TYPE_CHECKING:
    import xarray


class Fit(
    Answers,
    Checks,
    Planning,
    Plotting,
    Reporting,
    Saving,
    Scoring,
    Survival,
    FitBase,
):
    """A model with its posterior draws. `Model.fit` and `mbnma.fit` make one."""

    def summary(self, prob: float = 0.95, studies: bool = False) -> pd.DataFrame:
        """Return the coefficients, by (parameter, term, level), with equal-tailed intervals and diagnostics.

        Parameters
        ----------
        prob
            The probability within the interval.
        studies
            Whether to add the study levels and intercepts.
        """
        return summary(self.posterior, self.diagnostics, prob, studies)

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The posterior, sampler statistics, data and per-visit log likelihood, for ArviZ and PyMC."""
        from mbnma.results.datatree import datatree

        return datatree(self.posterior, self.draws.statistics)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model, self.draws, self.known_scores)

    def __repr__(self) -> str:
        return fit_text(self, summary(self._posterior, self.diagnostics))

    def _repr_html_(self) -> str:
        return fit_html(self, summary(self._posterior, self.diagnostics))
