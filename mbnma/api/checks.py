"""Checks of a fit against its data and its priors."""

from functools import cached_property

import pandas as pd

from mbnma.api.base import FitBase
from mbnma.checks.deviance import deviance_table, dic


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

    @cached_property
    def _deviance(self) -> pd.DataFrame:
        return deviance_table(self._posterior)
