"""Whether a run has converged, by the measures of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri

from mbnma.curves import namespace as numeric
from mbnma.errors import listed
from mbnma.model.design import Design
from mbnma.model.mean import complete
from mbnma.model.reported import Key, reported

MOST_R_HAT, LEAST_ESS, MOST_DIVERGENT = 1.01, 400, 1 / 1000
STUCK_R_HAT = 1.4  # one of four chains that keeps wholly apart gives 1.5


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """R-hat and effective sample sizes for each row of the summary, and the divergences."""

    keys: Sequence[Key]
    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray
    divergences: int
    draws: int

    @property
    def divergent(self) -> bool:
        return self.divergences > MOST_DIVERGENT * self.draws

    @property
    def problems(self) -> list[str]:
        """Say each way in which the run has missed the standard. A measure that is NaN has missed it."""
        found = [f"{self.divergences} of {self.draws} draws diverged"] if self.divergent else []
        for name, values, passes, worst in (
            (f"R-hat is above {MOST_R_HAT}", self.r_hat, self.r_hat <= MOST_R_HAT, -self.r_hat),
            (f"bulk ESS is below {LEAST_ESS}", self.ess_bulk, self.ess_bulk >= LEAST_ESS, self.ess_bulk),
            (f"tail ESS is below {LEAST_ESS}", self.ess_tail, self.ess_tail >= LEAST_ESS, self.ess_tail),
        ):
            if rows := [
                f"{key_label(self.keys[k])} ({values[k]:.4g})" for k in np.argsort(worst) if not passes[k]
            ]:
                found.append(f"{name} for {listed(rows, 3)}")
        return found

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def usable(self) -> bool:
        """Whether the draws are good enough for one average, though perhaps not for intervals."""
        return bool(
            (self.r_hat <= 1.05).all()
            and (self.ess_bulk >= 100).all()
            and self.divergences <= self.draws / 100
        )

    @property
    def stuck(self) -> bool:
        """Whether some chains never reached the others."""
        return bool((self.r_hat > STUCK_R_HAT).any())

    def __repr__(self) -> str:
        if problems := self.problems:
            return f"NOT CONVERGED, so do not rely on these results: {'; '.join(problems)}."
        return (
            f"Converged: R-hat at most {self.r_hat.max():.3f}, ESS at least {self.ess_bulk.min():.0f} (bulk) and "
            f"{self.ess_tail.min():.0f} (tail), {self.divergences} of {self.draws} draws divergent."
        )


def key_label(key: Key) -> str:
    parameter, term, level = key
    return ".".join(filter(None, [parameter, term])) + (f"[{level}]" if level else "")


def diagnose(design: Design, variables: Mapping[str, np.ndarray], diverging: np.ndarray) -> Diagnostics:
    """Measure draws [chain, draw, level]. The study levels count too, since predictions rest on them."""
    keys, draws = reported(design, complete(numeric, design, variables), studies=True)
    return Diagnostics(keys, *measures(np.moveaxis(draws, -1, 0)), int(diverging.sum()), diverging.size)


def measures(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ArviZ's R-hat, bulk ESS and tail ESS of draws [row, chain, draw].

    Its own ranking would take longer than sampling a small model, so it is handed the normal scores.
    """
    draws, half = np.ascontiguousarray(draws), draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    with np.errstate(all="ignore"):
        scores = _normal_scores(split)
        folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
        r_hat = np.maximum(*(array_stats.rhat(z, method="identity") for z in (scores, folded)))
        r_hat = r_hat if draws.shape[1] > 1 else r_hat * np.nan  # the halves of one chain share their start
        tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
        return r_hat, array_stats.ess(scores, method="identity"), tail


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    """Replace each row's draws by the normal quantiles of their ranks. Tied draws share their mean rank."""
    size = draws[0].size
    by_half_rank = ndtri((np.arange(2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores = np.empty((len(draws), size))
    for row, values in zip(scores, draws.reshape(scores.shape), strict=True):
        order = values.argsort()
        edges = np.flatnonzero(np.diff(values[order], prepend=np.nan, append=np.nan) != 0)
        row[order] = by_half_rank[edges[:-1] + edges[1:] + 1].repeat(np.diff(edges))
    return np.where(np.isnan(draws), np.nan, scores.reshape(draws.shape))
