"""How closely a fit follows each row of its data: residual deviance, leverage and DIC."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mbnma.curves import namespace as numeric
from mbnma.model.design import Design
from mbnma.model.distributions import LOG_ROOT_2PI
from mbnma.model.labels import ROW, row_labels
from mbnma.model.likelihood import Binomial, Normal
from mbnma.model.mean import fitted_predictor
from mbnma.model.outcome import baseline_se
from mbnma.results.posterior import Posterior, batches

Values = Mapping[str, np.ndarray]
BASELINE_ERROR = "y.baseline_error"


def row_table(design: Design) -> pd.DataFrame:
    """Return each row's study, arm, treatment, time and outcome, under the labels that ArviZ shows."""
    table = design.network.rows.reindex(columns=["study", "arm", "treatment", "time"])
    return table.assign(observed=design.likelihood.observed).set_axis(pd.Index(row_labels(design), name=ROW))


def expected_predictor(design: Design, values: Values) -> np.ndarray:
    """Return the rows' predictor as [draw, row], without the sampling error that a study's contrasts share."""
    cleared = {name: 0 * x if name == BASELINE_ERROR else x for name, x in values.items()}
    shape = len(next(iter(values.values()))), design.grid.size
    return np.broadcast_to(fitted_predictor(numeric, design, cleared), shape)


@dataclass(frozen=True, eq=False)
class RowDeviance:
    """The published likelihood, row by row: that of contrasts has the baseline arm's error integrated out."""

    design: Design

    def __call__(self, eta: np.ndarray, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share of the residual deviance, and of -2 log likelihood."""
        likelihood = self.design.likelihood
        if not isinstance(likelihood, Normal):
            residual = likelihood.deviance(eta, values)
            return residual, residual + self._saturated
        errors = likelihood.observed - likelihood.mean(numeric, eta)
        z, log_scale = likelihood.covariance.standardise(numeric, errors, values)
        log_scale = np.broadcast_to(log_scale, z.shape).copy()
        for rows, inverse_root, half_log_determinant in self._contrasts:
            z[..., rows] = errors[..., rows] @ inverse_root
            log_scale[..., rows] = half_log_determinant / len(rows)
        if self._axes is not None:
            z, log_scale = z @ self._axes.T, log_scale @ (self._axes**2).T
        return z * z, z * z + 2 * (log_scale + LOG_ROOT_2PI)

    @cached_property
    def _saturated(self) -> np.ndarray:
        """The -2 log likelihood of counts that are fitted exactly."""
        likelihood = self.design.likelihood
        eta = likelihood.crude()[0]
        return -2 * likelihood.log_density(numeric, eta, {}) - likelihood.deviance(eta, {})

    @cached_property
    def _contrasts(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """Each contrast study's covariance, by a symmetric root so that the order of its arms does not matter."""
        network, parts = self.design.network, []
        study, se = network.rows["study_index"].to_numpy(), network.rows["se"].to_numpy(float)
        for index, shared in enumerate(baseline_se(network) ** 2):
            if network.studies["contrast"].iloc[index]:
                rows = np.flatnonzero(study == index)
                variance, axes = np.linalg.eigh(np.diag(se[rows] ** 2 - shared) + shared)
                parts.append((rows, axes / np.sqrt(variance) @ axes.T, np.log(variance).sum() / 2))
        return parts

    @cached_property
    def _axes(self) -> csr_array | None:
        """With `observed() + residual()` the scores lie along principal axes. This turns them back to visits."""
        likelihood, errors = self.design.likelihood, self.design.spec.errors
        if not (isinstance(likelihood, Normal) and errors.correlation == "observed" and errors.residual):
            return None
        axes = likelihood.covariance.standardise(
            numeric, np.eye(self.design.grid.size), {"sigma": np.zeros(1)}
        )[0]
        return csr_array(axes / np.linalg.norm(axes, axis=0))


def deviance_table(posterior: Posterior) -> pd.DataFrame:
    """Return each row's posterior mean fit and deviances, and its leverage (Spiegelhalter et al. 2002)."""
    design, values = posterior.design, posterior.values
    likelihood, deviance = design.likelihood, RowDeviance(design)
    sums = np.zeros((3, design.grid.size))
    for batch in batches(design, values):
        eta = expected_predictor(design, batch)
        sums += [x.sum(0) for x in (likelihood.mean(numeric, eta), *deviance(eta, batch))]
    fitted, residual, total = sums / np.prod(posterior.shape)

    inside = fitted
    if not isinstance(
        likelihood, Normal
    ):  # a mean that rounds to no events, or to all, has no finite predictor
        most = likelihood.multiplier * (1 - 1e-15) if isinstance(likelihood, Binomial) else np.inf
        inside = np.clip(fitted, 1e-300, most)
    at_means: Values = {name: values[name].mean(0) for name in ("rho", "sigma") if name in values}
    return row_table(design).assign(
        fitted=fitted,
        residual_deviance=residual,
        leverage=total - deviance(likelihood.predictor(inside), at_means)[1],
        sign=np.where(likelihood.observed < fitted, -1, 1),
        mean_deviance=total,
    )


def dic(rows: pd.DataFrame) -> pd.Series:
    """Add up a deviance table."""
    sums = rows[["leverage", "mean_deviance", "residual_deviance"]].sum(skipna=False)
    effective, mean, residual = sums
    return pd.Series(
        {
            "dic": mean + effective,
            "pd": effective,
            "mean_deviance": mean,
            "residual_deviance": residual,
            "n_data": len(rows),
        }
    )
