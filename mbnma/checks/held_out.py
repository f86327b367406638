"""The density of a unit that importance sampling cannot reach from the posterior's own draws.

Without the unit, the posterior moves and widens. The whitening follows it: in standard coordinates the full
and the held-out posterior are both close to a standard normal, so the full one's draws, carried there, have
nearly even weights. Their mean is the ratio of the two marginal likelihoods, which is the held-out density
with the unit's own random effects integrated out. Where even that fails, the held-out posterior is sampled.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mbnma.checks.importance import Estimate, bridge, importance
from mbnma.checks.units import Units
from mbnma.errors import MbnmaError
from mbnma.results.posterior import Posterior
from mbnma.sampling.draws import Settings
from mbnma.sampling.pilot import approximation, hyper_map, pilot
from mbnma.sampling.sample import sample_target
from mbnma.sampling.target import Target, Whitening
from mbnma.sampling.threads import stop_if_cancelled

MOST_ERROR = 0.05
MANY_DRAWS, WHITENING_DRAWS = 4000, 20
# Numbers of draws to try in turn, and the error that each may leave. Most units stop at the first, so its errors
# add up, and are held lower.
ATTEMPTS = {100: MOST_ERROR / 2, 400: MOST_ERROR, 2000: MOST_ERROR}


class HeldOut:
    def __init__(self, posterior: Posterior, units: Units, cores: int) -> None:
        self.units, self.seed, self.cores = units, posterior.seed, cores
        self.target = Target(posterior.design, partial=True)
        self.plain = _thinned(self.target.coordinates.plain(posterior.values), MANY_DRAWS)
        self.anchors = _thinned(self.plain, WHITENING_DRAWS)
        self.whitening = self._suited(self.plain)
        self.points, self.density = self._carried(self.whitening)

    def estimate(self, unit: int, usable: Estimate | None = None) -> Estimate:
        """Try ever more costly ways until one is reliable, or only the quick ones if there is a `usable` one."""
        stop_if_cancelled()
        with np.errstate(all="ignore"):
            self._leave_out(unit)
            information, pull = approximation(self.target, self.anchors)
            self.target.whiten(replace(self.whitening, information=information, pull=pull))
            for size, error in ATTEMPTS.items():
                points, density = _thinned(self.points, size), _thinned(self.density, size)
                estimate = importance(density - self._log_density(points), "whitened")
                # Fewer draws need a lighter tail (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
                if estimate.within(error) and estimate.pareto_k <= 1 - 1 / np.log10(len(points)):
                    return estimate
            if usable:
                return usable

            # The hyperparameters may have moved too. The two pilots err alike, so their errors cancel.
            points, density = self._piloted
            self._leave_out(unit)
            pilot(self.target, self.plain.mean(0))
            estimate = importance(density - self._log_density(points), "whitened")
            if estimate.within(MOST_ERROR):
                return estimate
            with suppress(MbnmaError):  # a refit that cannot run leaves the unit marked as unreliable
                refitted = self._refit(unit)
                estimate = refitted if refitted.error <= 1 or not np.isfinite(estimate.elpd) else estimate
            return estimate

    def _refit(self, unit: int) -> Estimate:
        seed = int(np.random.SeedSequence([self.seed, unit]).generate_state(1)[0])
        settings = Settings(500, cores=self.cores, seed=seed, target_accept=0.9, rounds=3)
        draws = sample_target(self.target, settings, refit=True)
        plain = _thinned(
            self.target.coordinates.plain(draws.variables).reshape(-1, self.target.size), MANY_DRAWS
        )
        points, density = self._carried(self._suited(plain), plain)
        at_full = self.density - self._log_density(self.points)
        self.target.leave_out()
        self.target.whiten(self.whitening)
        estimate = bridge(at_full, self._log_density(points) - density)
        return estimate if draws.diagnostics.usable else replace(estimate, error=max(estimate.error, 1))

    @cached_property
    def _piloted(self) -> tuple[np.ndarray, np.ndarray]:
        self.target.leave_out()
        return self._carried(pilot(self.target, self.plain.mean(0)))

    def _suited(self, plain: np.ndarray) -> Whitening:
        return Whitening(
            *approximation(self.target, _thinned(plain, WHITENING_DRAWS)), *hyper_map(self.target, plain)
        )

    def _carried(
        self, whitening: Whitening, plain: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return draws in a whitening's standard coordinates, and their log density there."""
        self.target.whiten(whitening)
        points = self.target.standardise(self.plain if plain is None else plain)
        return points, self._log_density(points)

    def _leave_out(self, unit: int) -> None:
        self.target.leave_out(**{"row" if self.units.name == "visit" else "arms": self.units.of_row == unit})

    def _log_density(self, points: np.ndarray) -> np.ndarray:
        # A point at which the density cannot be evaluated lies outside the support.
        (density,) = self.target.whitened.evaluate(points, "log_density", cores=self.cores)
        return np.nan_to_num(density[:, 0], nan=-np.inf, neginf=-np.inf)


def _thinned(draws: np.ndarray, size: int) -> np.ndarray:
    return draws[:: max(1, len(draws) // size)]
