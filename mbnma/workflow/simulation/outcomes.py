"""Draw the outcomes that a likelihood alone cannot: patients' repeated values, and shrinking risk sets."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data import Network
from mbnma.data.correlations import correlation_table
from mbnma.errors import DataError, listed
from mbnma.results.planning import interval_counts
from mbnma.workflow.simulation.template import read_table

MOST_PATIENT_VALUES = 10**8  # in one arm


@dataclass(frozen=True, eq=False)
class Patients:
    """The covariance of one patient's values, and the times of its rows where it is labelled."""

    matrix: np.ndarray
    times: np.ndarray | None

    @classmethod
    def read(cls, covariance: Any) -> "Patients":
        if isinstance(covariance, str | os.PathLike):
            covariance = read_table(covariance, {})
        times = None
        try:
            if isinstance(covariance, pd.DataFrame):
                if covariance.shape[1] == len(covariance) + 1:
                    covariance = covariance.set_index(covariance.columns[0])
                covariance = covariance.rename(index=float, columns=float).sort_index().sort_index(axis=1)
                times = covariance.columns.to_numpy(float)
                if not np.array_equal(times, covariance.index) or (np.diff(times) == 0).any():
                    raise DataError("The covariance's rows and columns must be labelled by the same times.")
            matrix = np.atleast_2d(np.asarray(covariance, float))
        except (TypeError, ValueError) as error:
            raise DataError(f"The covariance must hold numbers, and be labelled by times: {error}.") from None
        square = matrix.shape == (len(matrix), len(matrix)) and matrix.size and np.isfinite(matrix).all()
        if not square or not np.allclose(matrix, matrix.T, atol=0) or np.linalg.eigvalsh(matrix)[0] <= 0:
            raise DataError("The covariance must be a square, symmetric and positive definite matrix.")
        return cls(matrix, times)

    def roots(self, network: Network) -> list[np.ndarray]:
        """Return the Cholesky factor over each arm's visits."""
        rows = network.rows
        if network.likelihood != "normal" or network.studies["contrast"].any() or rows["n"].isna().any():
            raise DataError("covariance= draws patients for each arm's own mean, and needs n in every row.")
        time = rows["time"].to_numpy() if "time" in rows else np.zeros(len(rows))
        times = np.unique(time) if self.times is None else self.times
        if len(times) != len(self.matrix):
            raise DataError(
                f"The covariance has {len(self.matrix)} rows, and the design {len(times)} times. "
                "Give a DataFrame whose index and columns are the times."
            )
        position = np.abs(time[:, None] - times).argmin(1)
        if absent := sorted(set(time[~np.isclose(times[position], time, rtol=1e-9, atol=0)])):
            raise DataError(f"The covariance has no row for time {listed(f'{t:g}' for t in absent)}.")
        roots = []
        for (study, arm), at in rows.groupby(["study", "arm"], sort=False).indices.items():
            n = rows["n"].to_numpy()[at]
            if (n % 1).any() or n.min() <= len(at) or n.max() * len(at) > MOST_PATIENT_VALUES:
                raise DataError(
                    f"Study {study!r}, arm {arm!r}: to give correlations, n must be a whole number above that of "
                    f"its visits ({len(at)}), and at most {MOST_PATIENT_VALUES // len(at):,}."
                )
            roots.append((at[0], np.linalg.cholesky(self.matrix[np.ix_(position[at], position[at])])))
        return [root for _, root in sorted(roots, key=lambda pair: pair[0])]


def draw_patients(
    network: Network, roots: list[np.ndarray], mean: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, np.ndarray], pd.DataFrame | None]:
    """Draw each arm's patients, and reduce them to means, SDs, SEs and the correlations of the means.

    Where n falls from one visit to the next, the patients who have left are a random choice.
    """
    n = network.rows["n"].to_numpy()
    errors, squares, correlations = [], [], []
    for root, counts in zip(roots, np.split(n, np.cumsum([len(root) for root in roots])), strict=False):
        seen = np.arange(counts.max())[:, None] < counts
        values = rng.standard_normal(seen.shape) @ root.T * seen
        errors.append(values.sum(0) / counts)
        centred = (values - errors[-1]) * seen
        products = centred.T @ centred
        squares.append(np.diag(products))
        correlations.append(products / np.sqrt(np.outer(squares[-1], squares[-1])))
    sd = np.sqrt(np.concatenate(squares) / (n - 1))
    table = correlation_table(correlations, network.arms, network.rows) if network.longitudinal else None
    return {"y": mean + np.concatenate(errors), "sd": sd, "se": sd / np.sqrt(n)}, table


def draw_survival(
    network: Network, hazard: np.ndarray, dropout: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Follow each arm through its intervals, given their mean hazards.

    Patients leave at the rate `dropout`, and in the shares that the design's own censoring gives. They are at
    risk for half of the interval in which they leave, or for all of it under `censoring="end"`.
    """
    rows = network.rows
    arm, dt = rows["arm_index"].to_numpy(), rows["dt"].to_numpy()
    staying = (1 - rows["censored"] / rows["at_risk"]).to_numpy() * np.exp(-dropout * dt)
    exposed = 1.0 if network.settings["censoring"] == "end" else 0.5
    interval = np.arange(len(arm)) - np.searchsorted(arm, arm)
    alive = rows["at_risk"].to_numpy()[interval == 0].round().astype(int)
    at_risk, events, censored = np.zeros((3, len(arm)), int)
    for k in range(interval.max() + 1):
        now = np.flatnonzero(interval == k)
        at_risk[now] = alive[arm[now]]
        events[now], censored[now] = interval_counts(
            at_risk[now], hazard[now] * dt[now], staying[now].clip(0, 1), rng, exposed
        )
        alive[arm[now]] -= events[now] + censored[now]
    return {"at_risk": at_risk, "events": events, "censored": censored}
