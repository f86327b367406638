"""What every part of a Fit can rely on."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING

from mbnma.data import Network
from mbnma.errors import ConvergenceWarning
from mbnma.results.posterior import Posterior
from mbnma.results.scores import Scores
from mbnma.sampling.diagnostics import Diagnostics
from mbnma.sampling.draws import Draws

if TYPE_CHECKING:
    from mbnma.api.model import Model


class FitBase:
    def __init__(
        self, model: "Model", draws: Draws, known_scores: Mapping[str, Scores] | None = None
    ) -> None:
        if draws.fineness != model.design.clock.fineness:
            model = model.refined(draws.fineness)
        self.model, self.draws = model, draws
        self.known_scores = dict(known_scores or {})  # held-out scores by unit, which can take refits to find
        self._posterior = Posterior(model.design, draws.variables, draws.settings.seed or 0)

    @property
    def network(self) -> Network:
        """The trials that were fitted."""
        return self.model.network

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample sizes and divergences. Printed, it says why a fit has not converged."""
        return self.draws.diagnostics

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01, each ESS at least 400, and at most 1 draw in 1000 divergent."""
        return self.diagnostics.converged

    @property
    def posterior(self) -> Posterior:
        """The design and its draws. Every answer starts here, so none comes from a failed run unannounced."""
        if not self.converged:
            warnings.warn(f"{self.model.formula}: {self.diagnostics}", ConvergenceWarning, stacklevel=3)
        return self._posterior
