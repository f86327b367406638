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
from scipy.linalg import solve_triangular

from mbnma.model.density import log_prior
from mbnma.model.design import Design
from mbnma.model.mean import complete, fitted_structure, response
from mbnma.sampling import linear
from mbnma.sampling.coordinates import Coordinates
from mbnma.sampling.elimination import Elimination, Factor
from mbnma.sampling.linear import Linear, matches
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
    `log_density` and `plain`, the same point in the other's coordinates. A target made with `partial` can
    leave out the likelihood of some rows, and can take points back to standard coordinates.
    """

    def __init__(self, design: Design, partial: bool = False) -> None:
        self.design, self.coordinates = design, Coordinates(design)
        self.n_hyper = self.coordinates.n_hyper
        self.size = self.n_hyper + self.coordinates.n_latent
        self.shape = len(design.parameters), len(design.network.arms)
        self.row_arm = design.network.rows["arm_index"].to_numpy()
        # Rows marked by ones: those of whole arms, and a single row.
        self.left_out = np.zeros((2, design.grid.size)) if partial else None

        recorder = Recorder(self.size)
        self.plain = Program(recorder, self._density(recorder, recorder.input))

        recorder = Recorder(self.size)
        hyper, hyper_jacobian = self._unwhiten_hyper(recorder)
        factor = self._conditional(recorder, hyper)
        point = xp.concatenate([hyper, factor.draw(recorder.input[self.n_hyper :])])
        log_density = self._density(recorder, point)["log_density"] + hyper_jacobian + factor.log_jacobian()
        self.whitened = Program(recorder, {"log_density": log_density, "plain": point, "core": factor.core})
        self._pattern = factor.pattern
        if partial:
            self._inverse = Program(
                recorder, {"standard": factor.standardise(recorder.input[self.n_hyper :])}
            )

    def whiten(self, whitening: Whitening) -> None:
        """Choose the standard coordinates."""
        self._settings = dict(vars(whitening))
        self.whitened.set(**self._settings)
        if len(self._pattern.core):
            core = self._pattern.core_settings(self.whitened.evaluate(np.zeros(self.size), "core")[0])
            self.whitened.set(**core)
            self._settings |= core

    def leave_out(self, arms: np.ndarray | float = 0, row: np.ndarray | float = 0) -> None:
        """Leave out the likelihood of whole arms, or of one row, each marked over the rows."""
        assert self.left_out is not None
        self.left_out[0], self.left_out[1] = arms, row
        for program in (self.plain, self.whitened):
            program.set(arms_out=self.left_out[0], row_out=self.left_out[1])

    def standardise(self, plain: np.ndarray) -> np.ndarray:
        """Take points [draw, coordinate] from plain to standard coordinates."""
        size, settings, core = self.n_hyper, self._settings, self._pattern.core
        skew = settings["skew"]
        bent = np.linalg.solve(settings["root"], (plain[:, :size] - settings["centre"]).T).T + skew
        hyper = (bent - skew * np.sqrt(bent**2 + 1 - skew**2)) / (1 - skew**2)
        self._inverse.set(**settings)
        (latent,) = self._inverse.evaluate(np.c_[hyper, plain[:, size:]], "standard")
        if len(core):
            root = np.zeros((len(core), len(core)))
            root[np.triu_indices(len(core))] = settings["core_root"]
            latent[:, core] = solve_triangular(root, latent[:, core].T).T
        return np.c_[hyper, latent]

    def _density(self, recorder: Recorder, point: Any) -> dict[str, Any]:
        design = self.design
        variables, log_jacobian = self.coordinates.variables(xp, point)
        values = complete(xp, design, variables)
        theta = fitted_structure(xp, design, values)
        eta = response(xp, design, theta, design.grid)
        if self.left_out is None:
            log_likelihood = xp.total(design.likelihood.log_density(xp, eta, values))
        else:
            marks = [recorder.setting(name, design.grid.size) for name in ("arms_out", "row_out")]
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

    def _conditional(self, recorder: Recorder, hyper: Any) -> Factor:
        """Return the approximate distribution of the latent coefficients, given the hyperparameters."""
        (n_parameters, n_arms), size, form = self.shape, self.coordinates.n_latent, self._jacobian(hyper)
        n_slots = n_parameters * n_arms
        information = recorder.setting("information", n_parameters * n_slots)
        pull = recorder.setting("pull", n_slots)

        # The columns of W J, followed by c - W k as one more column.
        slot, column = np.r_[form.row, np.arange(n_slots)], np.r_[form.column, np.full(n_slots, size)]
        entry, other = np.divmod(np.arange(len(slot) * n_parameters), n_parameters)
        own_slot = other * n_arms + slot[entry] % n_arms
        keys, position = np.unique(own_slot * (size + 1) + column[entry], return_inverse=True)
        weighted_slot, weighted_column = np.divmod(keys, size + 1)
        weighted = xp.segment_dot(
            xp.concatenate([information[other * n_slots + slot[entry]], pull]),
            xp.concatenate([xp.concatenate([form.weight, -form.constant])[entry], np.ones(n_slots)]),
            np.r_[position, np.flatnonzero(weighted_column == size)],
            len(keys),
        )

        left, right = matches(form.row, weighted_slot)
        first, second = weighted_column[right], form.column[left]
        pattern = Elimination(size, first[first < size], second[first < size])
        lower, unknown = pattern.rank[first] >= pattern.rank[second], np.arange(size)
        first, second = (
            np.r_[first[lower], unknown, np.full(size, size)],
            np.r_[second[lower], unknown, unknown],
        )
        mean, precision = self.coordinates.latent_prior()
        entries = xp.segment_dot(
            xp.concatenate([weighted[right[lower]], precision, precision * mean]),
            xp.concatenate([form.weight[left[lower]], np.ones(2 * size)]),
            pattern.place(first, second),
            size + len(pattern.row),
        )
        return Factor(pattern, entries, recorder)
