"""The density of a unit that importance sampling cannot reach from the posterior's own draws.

Without the unit, the posterior moves and widens. The whitening follows it: in standard coordinates the full
and the held-out posterior are both close to a standard normal, so the full one's draws, carried there, have
nearly even weights. Their mean is the ratio of the two marginal likelihoods, which is the held-out density
with the unit's own random effects integrated out. Where even that fails, the held-out posterior is sampled.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from mbnma.checks.importance import Estimate, bridge, importance
from mbnma.checks.units import Units
from mbnma.errors import MbnmaError
from mbnma.results.posterior import Posterior
from mbnma.results.scores import DEFERRED
from mbnma.sampling.draws import Settings, thinned
from mbnma.sampling.pilot import approximation, hyper_map, pilot, refresh
from mbnma.sampling.sample import sample_target
from mbnma.sampling.target import Target, Whitening
from mbnma.sampling.threads import stop_if_cancelled

MOST_ERROR = 0.05
LEAST_GRADIENTS = 15_000  # in a refit
MANY_DRAWS, WHITENING_DRAWS = 4000, 20
# Numbers of draws to try in turn, and the error that each may leave. Most units stop at the first, so its errors
# add up, and are held lower.
ATTEMPTS = {100: MOST_ERROR / 2, 400: MOST_ERROR, 2000: MOST_ERROR}


class HeldOut:
    def __init__(self, posterior: Posterior, units: Units, cores: int) -> None:
        self.units, self.seed, self.cores = units, posterior.seed, cores
        self.work = 0.0  # of the refits so far, in operands of the tape
        self.target = Target(posterior.design, partial=True)
        self.plain = thinned(self.target.coordinates.plain(posterior.values), MANY_DRAWS)
        self.anchors = thinned(self.plain, WHITENING_DRAWS)
        self.whitening = self._suited(self.plain)
        self.points, self.density = self._carried(self.whitening)

    def estimate(self, unit: int, usable: Estimate | None = None) -> Estimate:
        """Try ever more costly ways short of a refit, or only the quick ones if there is a `usable` estimate."""
        stop_if_cancelled()
        with np.errstate(all="ignore"):
            self.target.whiten(self._without(unit))
            for size, error in ATTEMPTS.items():
                points, density = thinned(self.points, size), thinned(self.density, size)
                quick = importance(density - self._log_density(points), "whitened")
                # Fewer draws need a lighter tail (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
                if quick.within(error) and quick.pareto_k <= 1 - 1 / np.log10(len(points)):
                    return quick
            if usable:
                return usable

            # The hyperparameters may have moved too. The two pilots err alike, so their errors cancel.
            points, density = self._piloted
            self._leave_out(unit)
            pilot(self.target, self.plain.mean(0))
            piloted = importance(density - self._log_density(points), "whitened")
            if piloted.within(MOST_ERROR):
                return piloted
            guess = min(quick, piloted, key=lambda each: each.pareto_k)
            return replace(guess, error=max(guess.error, 1), method=DEFERRED)

    def refitted(self, guesses: Mapping[int, Estimate], most_work: float) -> Iterator[tuple[int, Estimate]]:
        """Yield each unit with its estimate by a refit, and stop once all would clearly take over `most_work`."""
        for done, (unit, guess) in enumerate(guesses.items()):
            each = self.work / done if done else LEAST_GRADIENTS * self.target.whitened.work
            if each * len(guesses) > most_work:
                return
            stop_if_cancelled()
            estimate = replace(guess, method="whitened")  # which stays unreliable if the refit is no better
            with suppress(MbnmaError), np.errstate(all="ignore"):
                found = self._refit(unit)
                estimate = found if found.error <= 1 or not np.isfinite(guess.elpd) else estimate
            yield unit, estimate

    def _refit(self, unit: int) -> Estimate:
        """Sample without the unit, and bridge to the full posterior in whichever coordinates overlap more."""
        seed = int(np.random.SeedSequence([self.seed, unit]).generate_state(1)[0])
        settings = Settings(500, cores=self.cores, seed=seed, target_accept=0.9, rounds=3)
        self.target.whiten(near := self._without(unit))
        refresh(self.target, self.plain[None])
        draws = sample_target(self.target, settings, refit=True)
        self.work += draws.rounds * draws.statistics["n_steps"].sum() * self.target.whitened.work
        plain = thinned(
            self.target.coordinates.plain(draws.variables).reshape(-1, self.target.size), MANY_DRAWS
        )
        found = []
        for whitening in (near, self._suited(plain)):
            self._leave_out(unit)
            points, density = self._carried(whitening, plain)
            at_full = self.density - self._log_density(self.points)
            self.target.leave_out()
            self.target.whiten(self.whitening)
            found.append(bridge(at_full, self._log_density(points) - density))
        estimate = min(found, key=lambda each: each.error)
        return estimate if draws.diagnostics.usable else replace(estimate, error=max(estimate.error, 1))

    def _without(self, unit: int) -> Whitening:
        """Leave out a unit, and return the full posterior's whitening less that unit's information."""
        self._leave_out(unit)
        information, pull = approximation(self.target, self.anchors)
        return replace(self.whitening, information=information, pull=pull)

    @cached_property
    def _piloted(self) -> tuple[np.ndarray, np.ndarray]:
        self.target.leave_out()
        return self._carried(pilot(self.target, self.plain.mean(0)))

    def _suited(self, plain: np.ndarray) -> Whitening:
        return Whitening(
            *approximation(self.target, thinned(plain, WHITENING_DRAWS)), *hyper_map(self.target, plain)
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
