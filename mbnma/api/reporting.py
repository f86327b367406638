"""Write a fit's report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mbnma.api.base import FitBase
from mbnma.results.storage_file import Location

if TYPE_CHECKING:
    from mbnma.api.fitted import Fit


class Reporting(FitBase):
    def report(self, path: Location, **options: Any) -> Path:
        """Write one self-contained HTML file: network, model, priors, checks, effects, ranks, plots and methods.

        Parameters
        ----------
        path
            For example ``"report.html"``. A file that is there is replaced only once the new one is complete.
        **options
            `better` ("lower" or "higher") is the direction of benefit in effects, and so for survival in the
            hazard; without it there are no ranks. `time`, `versus` and `prob` are as for `effects`, and `time`
            is by default the median study's follow-up. `consistency=False` saves the fits of the looser models
            and node splits; `node_split=True` splits even a network of over 20 direct comparisons.
            `excel` names an .xlsx file for the tables, unrounded. There are also `title` and
            `progressbar`.

        Returns
        -------
        Path
            The HTML file.

        Examples
        --------
        >>> fit.report("report.html", time=52, better="lower", excel="tables.xlsx")
        """
        from mbnma.report.document import write_report

        return write_report(cast("Fit", self), path, options)
