"""The posterior in whitened coordinates, in which it is close to a standard normal.

Near its fitted parameters theta, an arm's log likelihood is about c' theta - theta' W theta / 2. Given the
hyperparameters, theta = J x + k is linear in the latent coefficients x, so under that approximation x is
normal with precision Q = J' W J + the priors'. The sampler moves a standard normal w, and x is that normal's
mean plus Q^(-1/2) w, recomputed for every value of the hyperparameters. This removes the funnel between
random effects and their SDs, in large and small trials alike. The density is the true posterior with the
map's Jacobian: a poor approximation costs speed, never accuracy.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mbnma.model.density import log_prior
from mbnma.model.design import Design
from mbnma.model.mean import complete, fitted_structure, response
from mbnma.sampling import linear
from mbnma.sampling.coordinates import Coordinates
from mbnma.sampling.elimination import Elimination
from mbnma.sampling.linear import Linear, matches
from mbnma.tape import namespace as xp
from mbnma.tape.program import Program
from mbnma.tape.recorder import Recorder


@dataclass(frozen=True, eq=False)
class Whitening:
    """W [parameter, parameter, arm] and c [parameter, arm]; and the hyperparameters' map from their own
    standard coordinates u, which is centre + root (u + skew (sqrt(1 + u^2) - 1))."""

    information: np.ndarray
    pull: np.ndarray
    centre: np.ndarray
    root: np.ndarray
    skew: np.ndarray

    def settings(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Target:
    """Two programs over the hyperparameters followed by the latent coefficients.

    `whitened` takes standard coordinates, and has the outputs `log_density`, `plain` (the same point in the
    other program's coordinates) and `theta`. `plain` has `log_density` and `theta`. With `leave_out`, both take
    the settings `arms_out` and `row_out`, which mark rows whose likelihood is left out.
    """

    def __init__(self, design: Design, leave_out: bool = False) -> None:
        self.design, self.coordinates, self.leave_out = design, Coordinates(design), leave_out
        self.n_hyper = self.coordinates.n_hyper
        self.size = self.n_hyper + self.coordinates.n_latent
        self.shape = len(design.parameters), len(design.network.arms)

        recorder = Recorder(self.size)
        log_density, theta = self._density(
            recorder, recorder.input[: self.n_hyper], recorder.input[self.n_hyper :]
        )
        self.plain = Program(recorder, {"log_density": log_density, "theta": theta})

        recorder = Recorder(self.size)
        hyper, hyper_jacobian = self._unwhiten_hyper(recorder)
        latent, latent_jacobian = self._unwhiten_latent(recorder, hyper)
        log_density, theta = self._density(recorder, hyper, latent)
        outputs = {"plain": xp.concatenate([hyper, latent]), "theta": theta}
        self.whitened = Program(
            recorder, outputs | {"log_density": log_density + hyper_jacobian + latent_jacobian}
        )

    def variables(self, namespace: Any, plain: Any) -> dict[str, Any]:
        """Return the random variables' values at points in plain coordinates."""
        values = self.coordinates.constrain(namespace, plain[..., : self.n_hyper])[0]
        return values | self.coordinates.split_latent(plain[..., self.n_hyper :])

    def _density(self, recorder: Recorder, hyper: Any, latent: Any) -> tuple[Any, Any]:
        design = self.design
        variables, log_jacobian = self.coordinates.constrain(xp, hyper)
        values = complete(xp, design, variables | self.coordinates.split_latent(latent))
        theta = fitted_structure(xp, design, values)
        eta = response(xp, design, theta, design.grid)
        if self.leave_out:
            marks = [recorder.setting(name, design.grid.size) for name in ("arms_out", "row_out")]
            log_likelihood = design.likelihood.log_density_without(xp, eta, values, *marks)
        else:
            log_likelihood = xp.total(design.likelihood.log_density(xp, eta, values))
        total = log_likelihood + log_prior(xp, design, values, theta) + log_jacobian
        return total, xp.concatenate([theta[name] for name in design.parameters])

    def _unwhiten_hyper(self, recorder: Recorder) -> tuple[Any, Any]:
        size = self.n_hyper
        centre, skew = recorder.setting("centre", size), recorder.setting("skew", size)
        root, u = recorder.setting("root", size * size), recorder.input[:size]
        if not size:
            return u, np.zeros(1)
        bend = xp.sqrt(1 + u * u)
        row, column = np.tril_indices(size)
        free = centre + xp.segment_dot(root[row * size + column], (u + skew * (bend - 1))[column], row, size)
        return free, xp.total(xp.log((1 + skew * (u / bend)) * root[:: size + 1]))

    def _unwhiten_latent(self, recorder: Recorder, hyper: Any) -> tuple[Any, Any]:
        (n_parameters, n_arms), size = self.shape, self.coordinates.n_latent
        n_slots = n_parameters * n_arms  # a slot is one parameter of one arm
        information, pull = (
            recorder.setting("information", n_parameters * n_slots),
            recorder.setting("pull", n_slots),
        )
        if not size:
            return recorder.input[:0], np.zeros(1)
        variables = self.coordinates.constrain(xp, hyper)[0] | self.coordinates.split_latent(
            Linear.unknown(np.arange(size))
        )
        theta = fitted_structure(
            linear.namespace, self.design, complete(linear.namespace, self.design, variables)
        )
        form = Linear.of(linear.concatenate([theta[name] for name in self.design.parameters])).merged()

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
        elimination = Elimination(size, first[first < size], second[first < size])
        lower = elimination.rank[first] >= elimination.rank[second]
        mean, precision = self.coordinates.latent_prior()
        unknown = np.arange(size)
        entries = xp.segment_dot(
            xp.concatenate([weighted[right[lower]], precision, precision * mean]),
            xp.concatenate([form.weight[left[lower]], np.ones(2 * size)]),
            elimination.place(
                np.r_[first[lower], unknown, np.full(size, size)], np.r_[second[lower], unknown, unknown]
            ),
            size + len(elimination.row),
        )
        return elimination.draw(entries, recorder.input[self.n_hyper :])
