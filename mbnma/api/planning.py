"""Planning a trial from a fit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mbnma.api.base import FitBase
from mbnma.results.planning import assurance


class Planning(FitBase):
    def assurance(
        self,
        arms: Mapping[Any, float],
        versus: Any = None,
        *,
        better: str | None = None,
        margin: float = 0.0,
        time: float | None = None,
        sd: float | None = None,
        dropout: float = 0.0,
        alpha: float = 0.025,
        prob: float = 0.95,
        baseline: Any = None,
        covariates: Mapping[str, object] | None = None,
    ) -> pd.DataFrame:
        """Return the probability that each arm of a planned trial beats its comparator by a margin.

        Each posterior draw gives one trial, with random effects and sampling error of its own, which is then
        analysed by itself: by a Wald test at its last visit, or for survival by the log-rank test.

        Parameters
        ----------
        arms
            The patients in each arm (for rates, its exposure), by label or by (agent, dose), tried or not.
        versus
            The arm to beat, by default the reference.
        better : {"lower", "higher"}
            The direction of benefit, on the scale of `effects`. For survival, a lower hazard is better.
        margin
            The benefit to exceed, on the scale of `effects`: for a ratio, a logarithm. A negative margin asks for
            non-inferiority.
        time
            The trial's duration.
        sd
            For means, the SD between patients. By default, the median of the arms seen nearest to `time`.
        dropout
            For survival, the rate of censoring for each unit of time.
        alpha
            The one-sided level of each test, with no allowance for there being several.
        prob, baseline, covariates
            As for `effects`.

        Returns
        -------
        DataFrame
            The true effect in the new trial, as for `effects`, and the chances that the margin is beaten by that
            effect (`p_true`), by the trial's estimate (`p_observed`) and by its confidence limit (`assurance`).
            `attrs["any"]` and `attrs["all"]` are the assurances that some arm succeeds, and that all do.

        References
        ----------
        O'Hagan, Stevens and Campbell (2005), Pharmaceutical Statistics 4:187.
        """
        setting = {"baseline": baseline, "covariates": covariates}
        return assurance(
            self.posterior, arms, versus, better, margin, time, sd, dropout, alpha, prob, **setting
        )
