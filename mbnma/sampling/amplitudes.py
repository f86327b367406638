"""Redraw a curve's amplitudes from their exact distribution, given its rates and the hyperparameters.

Where the data fix only emax t / (et50 + t) at one or two times, the posterior is a thin curved ridge that no
linear map straightens. But given the rates, normal outcomes are linear in the amplitudes. So those are
standardised under the approximate likelihood, and drawn again under the true one. This also follows rho and
sigma, which the approximation holds fixed.
"""

from functools import cached_property
from typing import Any

import numpy as np

from mbnma.model.design import Design
from mbnma.model.likelihood import Normal
from mbnma.model.mean import Values, fitted_structure, response
from mbnma.sampling.conditional import Conditional, arm_likelihoods
from mbnma.sampling.elimination import Factor
from mbnma.sampling.linear import Linear
from mbnma.tape import namespace as xp
from mbnma.tape.recorder import Traced


def has_exact_amplitudes(design: Design) -> bool:
    """Whether the redrawing is possible, and would change anything."""
    likelihood, rates = design.likelihood, _rates(design)
    if not (isinstance(likelihood, Normal) and likelihood.link.name != "log" and design.curve.linear):
        return False
    varying = any(side.fixed is None for side in design.spec.sides if side.parameter in rates)
    return len(rates) < len(design.parameters) and (varying or bool({"rho", "sigma"} & design.blocks.keys()))


def _rates(design: Design) -> list[str]:
    return [parameter.name for parameter in design.curve.parameters if parameter.link == "log"]


class Amplitudes:
    """The latent coefficients at `positions`, which move no rate, given the rest of `latent`."""

    def __init__(
        self,
        design: Design,
        form: Linear,
        prior: tuple[np.ndarray, np.ndarray],
        latent: Traced,
        values: Values,
        left_out: tuple[Traced, Traced] | None,
    ) -> None:
        self.design, self.form, self.prior, self.latent = design, form, prior, latent
        self.values, self.left_out, self.n_arms = values, left_out, len(design.network.arms)
        self.is_amplitude = np.array([name not in _rates(design) for name in design.parameters])
        self.slots = self.is_amplitude.repeat(self.n_arms)
        self.positions = np.setdiff1d(np.arange(len(latent)), form.column[~self.slots[form.row]])

    @cached_property
    def _theta(self) -> dict[str, Any]:
        return fitted_structure(xp, self.design, self.values)

    @cached_property
    def _conditional(self) -> Conditional:
        form, (mean, precision) = self.form, self.prior
        free = np.isin(form.column, self.positions)
        held = xp.segment_dot(
            form.weight[~free], self.latent[form.column[~free]], form.row[~free], len(self.slots)
        )
        column = np.searchsorted(self.positions, form.column[free])
        own = Linear(form.row[free], column, form.weight[free], form.constant + held)[self.slots]
        return Conditional(own, self.n_arms, mean[self.positions], precision[self.positions])

    def approximate(self, information: Traced, pull: Traced) -> Factor:
        """Return their distribution under the approximate likelihood, with the given W and c."""
        names = self.design.parameters
        entry = np.arange(len(information)).reshape(len(names), len(names), -1)[self.is_amplitude]
        pull, arm = pull[self.slots], np.tile(np.arange(self.n_arms), len(entry))
        for k in np.flatnonzero(~self.is_amplitude):
            pull = pull - information[entry[:, k].ravel()] * self._theta[names[k]][arm]
        information = information[entry[:, self.is_amplitude].ravel()]
        return self._conditional.given(information, pull, self.latent.recorder, "approximate")

    @cached_property
    def exact(self) -> Factor:
        """Their distribution under the true likelihood."""
        design, likelihood = self.design, self.design.likelihood
        assert isinstance(likelihood, Normal)
        names = [name for name in design.parameters if name not in _rates(design)]

        def standardised(x: Any) -> Any:
            return likelihood.covariance.standardise(xp, x, self.values)[0]

        def slope(name: str) -> Any:
            unit = self._theta | {other: np.full(self.n_arms, float(other == name)) for other in names}
            return standardised(likelihood.mean(xp, response(xp, design, unit, design.grid)))

        marks = None if self.left_out is None else (self.left_out[0], standardised(self.left_out[1]))
        arm, outcome = design.network.rows["arm_index"].to_numpy(), standardised(likelihood.observed)
        matrix, pull = arm_likelihoods(xp, [slope(name) for name in names], outcome, arm, self.n_arms, marks)
        information = xp.concatenate([entry for row in matrix for entry in row])
        return self._conditional.given(information, xp.concatenate(pull), self.latent.recorder, "exact")

    def moved(self, latent: Traced, source: Factor, target: Factor) -> Traced:
        """Carry the amplitudes from one of the two distributions to the other."""
        result = xp.concatenate([latent])
        result.cells[self.positions] = target.draw(source.standardise(latent[self.positions])).cells
        return result
