"""The posterior in whitened coordinates, in which it is close to a standard normal.

Near its fitted parameters theta, an arm's log likelihood is about c' theta - theta' W theta / 2. Given the
hyperparameters, theta = J x + k is linear in the latent coefficients x, so under that approximation x is
normal with precision Q = J' W J + the priors'. The sampler moves a standard normal w, and x is that normal's
mean plus Q^(-1/2) w, recomputed for every value of the hyperparameters. This removes the funnel between
random effects and their SDs, in large and small trials alike. The density is the true posterior with the
map's Jacobian: a poor approximation costs speed, never accuracy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mbnma.model.density import log_prior
from mbnma.model.design import Design
from mbnma.model.mean import complete, fitted_structure, response
from mbnma.sampling import linear
from mbnma.sampling.amplitudes import Amplitudes, has_exact_amplitudes
from mbnma.sampling.conditional import Conditional
from mbnma.sampling.coordinates import Coordinates
from mbnma.sampling.linear import Linear
from mbnma.tape import namespace as xp
from mbnma.tape.program import Program
from mbnma.tape.recorder import Recorder


@dataclass(frozen=True, eq=False)
class Whitening:
    """The arms' approximate likelihoods, and the hyperparameters' map from their own standard coordinates.

    `information` is W [parameter, parameter, arm] and `pull` is c [parameter, arm]. Standard coordinates u give
    the hyperparameters centre + root (u + skew (sqrt(1 + u^2) - 1)).
    """

    information: np.ndarray
    pull: np.ndarray
    centre: np.ndarray
    root: np.ndarray
    skew: np.ndarray


class Target:
    """Two programs over the hyperparameters followed by the latent coefficients.

    `plain` has the outputs `log_density` and `theta`. `whitened` takes standard coordinates, and has
    `log_density` and `plain`, the same point in the other's coordinates. A `partial` target can leave out
    the likelihood of some rows, and can take points back to standard coordinates.
    """

    def __init__(self, design: Design, partial: bool = False) -> None:
        self.design, self.coordinates, self.exact = design, Coordinates(design), has_exact_amplitudes(design)
        self.n_hyper = self.coordinates.n_hyper
        self.size = self.n_hyper + self.coordinates.n_latent
        self.shape = len(design.parameters), len(design.network.arms)
        self.row_arm = design.network.rows["arm_index"].to_numpy()
        # Rows marked by ones: those of whole arms, and a single row.
        self.left_out = np.zeros((2, design.grid.size)) if partial else None

        recorder = Recorder(self.size)
        self.plain = Program(recorder, self._density(recorder.input, self._marks(recorder)))
        self._record_whitened(Recorder(self.size))

    def _record_whitened(self, recorder: Recorder) -> None:
        (n_parameters, n_arms), marks = self.shape, self._marks(recorder)
        information = recorder.setting("information", n_parameters**2 * n_arms)
        pull = recorder.setting("pull", n_parameters * n_arms)
        hyper, log_jacobian = self._unwhiten_hyper(recorder)
        form, prior = self._jacobian(hyper), self.coordinates.latent_prior()

        def amplitudes(latent: Any) -> Amplitudes:
            values = complete(
                xp, self.design, self.coordinates.variables(xp, xp.concatenate([hyper, latent]))[0]
            )
            return Amplitudes(self.design, form, prior, latent, values, marks)

        given = recorder.input[self.n_hyper :]
        stage = amplitudes(given) if self.exact else None
        if stage and len(stage.positions) == len(given):  # no rate varies between arms
            first, stage = stage.exact, None
        else:
            first = Conditional(form, n_arms, *prior).given(information, pull, recorder, "joint")
        latent, log_jacobian, factors = first.draw(given), log_jacobian + first.log_jacobian(), [first]
        if stage:
            drawn = amplitudes(latent)
            factors += [drawn.approximate(information, pull), drawn.exact]
            latent = drawn.moved(latent, *factors[1:])
            log_jacobian = log_jacobian + factors[2].log_jacobian() - factors[1].log_jacobian()
        point = xp.concatenate([hyper, latent])
        outputs = {"log_density": self._density(point, marks)["log_density"] + log_jacobian, "plain": point}
        self._cores = [factor for factor in factors if len(factor.core)]
        self.whitened = Program(recorder, outputs | {factor.name: factor.core for factor in self._cores})

        if marks is not None:
            given = stage.moved(given, stage.exact, stage.approximate(information, pull)) if stage else given
            self._inverse = Program(recorder, {"standard": first.standardise(given)})

    def whiten(self, whitening: Whitening) -> None:
        """Choose the standard coordinates."""
        self.whitening, self._settings = whitening, dict(vars(whitening))
        self.whitened.set(**self._settings)
        for factor in self._cores:
            core = factor.core_settings(self.whitened.evaluate(np.zeros(self.size), factor.name)[0])
            self.whitened.set(**core)
            self._settings |= core

    def leave_out(self, arms: np.ndarray | float = 0, row: np.ndarray | float = 0) -> None:
        """Leave out the likelihood of whole arms, or of one row, each marked over the rows."""
        assert self.left_out is not None
        self.left_out[0], self.left_out[1] = arms, row
        for program in (self.plain, self.whitened, self._inverse):
            program.set(arms_out=self.left_out[0], row_out=self.left_out[1])

    def standardise(self, plain: np.ndarray) -> np.ndarray:
        """Take points [draw, coordinate] from plain to standard coordinates."""
        size, settings, skew = self.n_hyper, self._settings, self._settings["skew"]
        bent = np.linalg.solve(settings["root"], (plain[:, :size] - settings["centre"]).T).T + skew
        hyper = (bent - skew * np.sqrt(bent**2 + 1 - skew**2)) / (1 - skew**2)
        self._inverse.set(**settings)
        return np.c_[hyper, self._inverse.evaluate(np.c_[hyper, plain[:, size:]], "standard")[0]]

    def _marks(self, recorder: Recorder) -> tuple[Any, Any] | None:
        size = self.design.grid.size
        return (
            None
            if self.left_out is None
            else (recorder.setting("arms_out", size), recorder.setting("row_out", size))
        )

    def _density(self, point: Any, marks: tuple[Any, Any] | None) -> dict[str, Any]:
        design = self.design
        variables, log_jacobian = self.coordinates.variables(xp, point)
        values = complete(xp, design, variables)
        theta = fitted_structure(xp, design, values)
        eta = response(xp, design, theta, design.grid)
        if marks is None:
            log_likelihood = xp.total(design.likelihood.log_density(xp, eta, values))
        else:
            log_likelihood = design.likelihood.log_density_without(xp, eta, values, *marks)
        return {
            "log_density": log_likelihood + log_prior(xp, design, values, theta) + log_jacobian,
            "theta": xp.concatenate([theta[name] for name in design.parameters]),
        }

    def _unwhiten_hyper(self, recorder: Recorder) -> tuple[Any, Any]:
        size = self.n_hyper
        centre, skew = recorder.setting("centre", size), recorder.setting("skew", size)
        root, u = recorder.setting("root", size * size), recorder.input[:size]
        bend = xp.sqrt(1 + u * u)
        row, column = np.tril_indices(size)
        free = centre + xp.segment_dot(root[row * size + column], (u + skew * (bend - 1))[column], row, size)
        return free, xp.total(xp.log((1 + skew * (u / bend)) * root[:: size + 1]))

    def _jacobian(self, hyper: Any) -> Linear:
        """Return J and k, with a row for each slot: one parameter of one arm."""
        unknown = Linear.unknown(np.arange(self.coordinates.n_latent))
        variables = self.coordinates.constrain(xp, hyper)[0] | self.coordinates.split_latent(unknown)
        theta = fitted_structure(
            linear.namespace, self.design, complete(linear.namespace, self.design, variables)
        )
        return Linear.of(linear.concatenate([theta[name] for name in self.design.parameters])).merged()
