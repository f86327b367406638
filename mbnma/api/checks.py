"""Checks of a fit against its data and its priors."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from mbnma.api.base import FitBase
from mbnma.checks.deviance import deviance_table, dic

if TYPE_CHECKING:
    from mbnma.checks.predictive import Predictive


class Checks(FitBase):
    def deviance(self) -> pd.DataFrame:
        """Return how closely the model follows each row of the data.

        Returns
        -------
        DataFrame
            `study`, `arm`, `treatment` and `time` (NaN where there is none); `observed` and its posterior mean,
            `fitted`; the posterior mean `residual_deviance`, about 1 in a row that fits; `leverage`, the row's
            share of `pd`; `sign`, that of observed less fitted; and `mean_deviance`, its share of
            -2 log likelihood.

        Notes
        -----
        Correlated rows are made independent first, so their shares add up to the joint deviance of their arm,
        or of their study of contrasts. See Spiegelhalter, Best, Carlin and van der Linde (2002).
        """
        _ = self.posterior  # warns on every call if the fit has not converged
        return self._deviance.copy()

    def dic(self) -> pd.Series:
        """Return `dic`, `pd`, `mean_deviance`, `residual_deviance` and `n_data`.

        `dic` is `mean_deviance` plus `pd`, whose plug-in is the posterior mean of the fitted values, and of
        `rho` and `sigma`. A model that fits has a `residual_deviance` near `n_data`, the number of rows.
        """
        _ = self.posterior
        return dic(self._deviance)

    def predictive(
        self, random_effects: str = "own", draws: int = 2000, prob: float = 0.95, seed: int | None = None
    ) -> "Predictive":
        """Simulate the data again from the posterior.

        Parameters
        ----------
        random_effects : {"own", "new"}
            Whether each arm keeps its estimated `(1|arm)` effect, or draws a new one. New ones test the mean
            effects and their spread, and so a dose curve. Studies keep their levels in both.
        draws
            How many of the posterior's draws to use, at most.
        prob
            The probability within the intervals.
        seed
            By default, the fit's own.

        Returns
        -------
        Predictive
            Its `table` has a row for each row of the data, and its `idata` serves ``az.plot_ppc_*``.
        """
        from mbnma.checks.predictive import posterior_predictive

        return posterior_predictive(self.posterior, random_effects, draws, prob, seed)

    def sensitivity(self, threshold: float = 0.05, studies: bool = False) -> pd.DataFrame:
        """Find the coefficients that lean on the priors, by power-scaling through ArviZ, without refitting.

        Parameters
        ----------
        threshold
            The sensitivity from which a coefficient counts as moved.
        studies
            Whether to add the study levels and intercepts.

        Returns
        -------
        DataFrame
            With the index of `summary`: the sensitivity to the `prior` and to the `likelihood`, whether the
            coefficient is `prior_driven`, a `diagnosis`, and the `prior_key` of the prior that moves it most.
            ``attrs["prior_driven"]`` lists them by name.

        Notes
        -----
        Only priors that users can set are scaled, not the distributions of random or exchangeable effects.
        See Kallioinen, Paananen, Bürkner and Vehtari (2024), Statistics and Computing 34:57.
        """
        from mbnma.checks.sensitivity import sensitivity

        return sensitivity(self.posterior, self.model.prior_driven, threshold, studies)

    @cached_property
    def _deviance(self) -> pd.DataFrame:
        return deviance_table(self._posterior)
