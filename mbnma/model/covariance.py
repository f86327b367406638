"""The errors of normal outcomes within an arm, in time that is linear in its visits where the form allows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.formula.spec import Errors


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of rows that are sorted by arm and time. `lag` is each row's distance from the one before."""

    errors: Errors
    se: np.ndarray
    arm: np.ndarray
    lag: np.ndarray
    correlations: Sequence[np.ndarray] | None = None

    @cached_property
    def visit(self) -> np.ndarray:
        return np.arange(len(self.arm)) - np.searchsorted(self.arm, self.arm)

    @cached_property
    def visits(self) -> np.ndarray:
        """The number of visits in each row's arm."""
        return np.bincount(self.arm)[self.arm]

    @property
    def rho_range(self) -> tuple[float, float]:
        if self.errors.correlation == "cs":
            return -1 / max(self.visits.max() - 1, 1), 1.0
        return (0.0 if self.errors.lag == "time" else -1.0), 1.0

    def standardise(self, xp: Any, residual: Any, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Map residuals linearly to independent standard normals.

        Also return a log scale for each row, which adds up over an arm to half its log determinant.
        """
        extra = values["sigma"] * values["sigma"] if self.errors.residual else None
        if self.errors.correlation == "observed":
            row, column, weight, variance = self._rotation
            residual = xp.segment_sum(residual[..., column] * weight, row, len(self.se))
            return _scaled(xp, residual, variance if extra is None else variance + extra)
        if self.errors.correlation is None:
            return _scaled(xp, residual, self.se**2 if extra is None else self.se**2 + extra)
        if self.errors.correlation == "ar1" and extra is None:
            carried, fresh = self._decay(xp, values["rho"])
            scale, lag = 1 / xp.sqrt(fresh), self._lags[1]
            z = residual / self.se
            z = z * scale[..., lag] - z[..., np.arange(len(lag)) - 1] * (carried * scale)[..., lag]
            return z, (0.5 * xp.log(fresh))[..., lag] + np.log(self.se)
        return self._filtered(xp, residual, values["rho"], extra)

    def conditional(self, xp: Any, residual: Any, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return each residual's standard score, and its log SD, given the other rows of its arm."""
        z, log_scale = self.standardise(xp, residual, values)
        if self.errors.correlation is None:
            return z, log_scale
        precision: Any = 0.0
        pull: Any = 0.0
        for owner, column in self._columns(xp, values):
            precision = precision + xp.segment_sum(column * column, owner, len(owner))
            pull = pull + xp.segment_sum(column * z, owner, len(owner))
        return pull / xp.sqrt(precision), -0.5 * xp.log(precision)

    def draw(
        self, rng: np.random.Generator, values: Mapping[str, np.ndarray], shape: tuple[int, ...]
    ) -> np.ndarray:
        """Draw errors of the given shape, whose last axis is the rows."""
        z = rng.standard_normal(shape)
        if self.errors.correlation is None:
            return z * np.exp(self.standardise(numeric, z, values)[1])
        errors = np.empty(shape)
        for arm in np.unique(self.arm):
            rows = self.arm == arm
            correlations = self.correlations and [self.correlations[arm]]
            alone = Covariance(self.errors, self.se[rows], self.arm[rows] * 0, self.lag[rows], correlations)
            lifted = {name: values[name][..., None, :] for name in ("rho", "sigma") if name in values}
            transposed = alone.standardise(numeric, np.eye(rows.sum()), lifted)[0]
            errors[..., rows] = (z[..., None, rows] @ np.linalg.inv(transposed))[..., 0, :]
        return errors

    def _columns(self, xp: Any, values: Mapping[str, Any]) -> Iterator[tuple[np.ndarray, Any]]:
        """Yield the standardising matrix's columns, several at once, with the row that owns each entry."""
        banded = self.errors.correlation == "ar1" and not self.errors.residual
        reach = 2 if banded else self.visits.max()
        first = np.arange(len(self.arm)) - self.visit
        for k in range(reach):
            owner = first + np.minimum(k + np.maximum(self.visit - k, 0) // reach * reach, self.visits - 1)
            yield owner, self.standardise(xp, (self.visit % reach == k).astype(float), values)[0]

    @cached_property
    def _lags(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct lags, and each row's position among them; a first visit comes after the last."""
        lags = np.unique(self.lag[self.visit > 0])
        return lags, np.where(self.visit > 0, np.searchsorted(lags, self.lag), len(lags))

    def _decay(self, xp: Any, rho: Any) -> tuple[Any, Any]:
        """For each of `_lags`, the correlation with the visit before and the share of variance that is new."""
        lags = self._lags[0]
        if self.errors.lag == "visit":
            carried, fresh = rho * np.ones(len(lags)), (1 - rho * rho) * np.ones(len(lags))
        else:
            exponent = xp.log(rho) * lags
            carried, fresh = xp.exp(exponent), -xp.expm1(2 * exponent)
        return xp.concatenate([carried, np.zeros(1)]), xp.concatenate([fresh, np.ones(1)])

    def _filtered(self, xp: Any, residual: Any, rho: Any, extra: Any) -> tuple[Any, Any]:
        """Kalman-filter a correlated state that is seen with independent noise, in all arms at once.

        With `cs` the state never changes. Its "variance" may then be negative, and the algebra still holds.
        """
        # By visit, and longest arm first, so that the arms still running at any visit come first.
        order = np.lexsort((self.arm, -self.visits, self.visit))
        unit = np.ones(len(order)) if self.errors.on_residual else self.se
        autoregressive = self.errors.correlation == "ar1"
        if self.errors.on_residual:
            state, noise = (extra / (1 - rho * rho) if autoregressive else extra), self.se[order] ** 2
        else:
            state, noise = (
                np.ones(1),
                (np.zeros(len(order)) if extra is None else extra / self.se[order] ** 2),
            )
        if autoregressive:
            carried, fresh = self._decay(xp, rho)
            lag = self._lags[1][order]
            kept, carried, fresh = (carried * carried)[..., lag], carried[..., lag], (fresh * state)[..., lag]
        else:
            state, noise = rho * state, noise + (1 - rho) * state

        seen = (residual / unit)[..., order]
        counts = np.bincount(self.visit)
        mean: Any = 0.0
        variance, surprises, variances = state, [], []
        for start, count, following in zip(np.cumsum(counts) - counts, counts, [*counts[1:], 0], strict=True):
            now, then = slice(start, start + count), slice(start + count, start + count + following)
            surprises.append(seen[..., now] - mean)
            variances.append(variance + noise[..., now])
            if following:
                gain = variance / variances[-1]
                mean = (mean + gain * surprises[-1])[..., :following]
                variance = (gain * noise[..., now])[..., :following]
                if autoregressive:
                    mean, variance = carried[..., then] * mean, kept[..., then] * variance + fresh[..., then]
        z, log_scale = _scaled(xp, xp.concatenate(surprises), xp.concatenate(variances))
        back = np.argsort(order)
        return z[..., back], log_scale[..., back] + np.log(unit)

    @cached_property
    def _rotation(self) -> tuple[np.ndarray, ...]:
        """A sparse matrix (row, column, weight) that makes the rows independent, and their variances then."""
        assert self.correlations is not None
        parts = []
        for arm in np.unique(self.arm):
            rows = np.flatnonzero(self.arm == arm)
            covariance = self.correlations[arm] * np.outer(self.se[rows], self.se[rows])
            if self.errors.residual:  # only a rotation leaves the extra variance independent
                variance, vectors = np.linalg.eigh(covariance)
                matrix = vectors.T
            else:
                root = np.linalg.cholesky(covariance)
                variance, matrix = np.diag(root) ** 2, np.tril(np.linalg.inv(root / np.diag(root)))
            row, column = np.nonzero(matrix)
            parts.append((rows[row], rows[column], matrix[row, column], variance))
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))


def _scaled(xp: Any, residual: Any, variance: Any) -> tuple[Any, Any]:
    return residual / xp.sqrt(variance), 0.5 * xp.log(variance)
