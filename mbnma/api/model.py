"""A formula joined to a network, ready to inspect and to fit."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from mbnma.api.display import model_html, model_text
from mbnma.api.fitted import Fit
from mbnma.data import Network
from mbnma.errors import MbnmaError, suggest
from mbnma.formula import parse
from mbnma.model.describe import choices, equations, prior_table
from mbnma.model.design import Split, build_design
from mbnma.model.identify import identify
from mbnma.model.priors import Priors
from mbnma.progress import progress
from mbnma.sampling.draws import Settings

if TYPE_CHECKING:
    import pymc

    from mbnma.checks.predictive import Predictive


def as_network(data: Any) -> Network:
    """Return a Network as it is, or read a DataFrame or a file with the default column names."""
    return data if isinstance(data, Network) else Network(data)


class Model:
    """A formula joined to a network. Printing it shows its equations and priors.

    Parameters
    ----------
    formula
        For example ``"emax(t) ~ dose_emax(agent) + (1|arm)"``.
    network
        A `Network`, or a DataFrame or path that one can be made from.
    priors
        ``"vague"``, or replacements for defaults by key, as in ``{"emax.ed50[A]": "LogNormal(0, 1)"}``.
    link
        The link function, where the likelihood has several.
    split
        A comparison whose direct evidence may disagree with the rest. `node_split` sets this.

    Raises
    ------
    IdentifiabilityError
        If contrasts within studies cannot determine a coefficient.
    """

    def __init__(
        self,
        formula: str,
        network: Any,
        priors: Priors = None,
        link: str | None = None,
        *,
        split: Split | None = None,
    ) -> None:
        spec = parse(formula)
        self.formula, self.network, self.link = formula, as_network(network), link
        self.given_priors = dict(priors) if isinstance(priors, Mapping) else priors
        self.design = build_design(spec, self.network, priors, link, split)
        identification = identify(self.design)
        self.prior_driven = identification.prior_driven
        self.notes = (*choices(self.design), *identification.notes)

    @property
    def equations(self) -> list[str]:
        """The model, from the outcome down to the random effects."""
        return equations(self.design)

    @property
    def priors(self) -> pd.Series:
        """Every prior, under a key that would replace it."""
        return prior_table(self.design)

    @cached_property
    def pymc(self) -> "pymc.Model":
        """The same model as a PyMC graph, whose variables are those of `Fit.idata`."""
        from mbnma.model.graph import pymc_model

        return pymc_model(self.design)

    def prior_predictive(
        self, draws: int = 2000, prob: float = 0.95, seed: int | None = None
    ) -> "Predictive":
        """Simulate the data from the priors alone. The result is like that of `Fit.predictive`."""
        from mbnma.checks.predictive import prior_predictive

        return prior_predictive(self.design, draws, prob, seed)

    def fit(self, draws: int = 1000, chains: int = 4, *, progressbar: bool = True, **settings: Any) -> Fit:
        """Sample the posterior.

        Parameters
        ----------
        draws, chains
            Draws to keep in each chain, and the number of chains.
        progressbar
            Whether to show progress, in a terminal or a notebook.
        **settings
            `seed`: the same one gives the same draws, on any number of `cores` (default: all). `tune` (200) and
            `target_accept` (0.8) are the first run's warm-up and acceptance rate. `rounds` (5) bounds the runs:
            one that misses convergence is followed by another, with a new whitening, smaller steps after
            divergences, and up to eight times `draws`. None starts that is expected to take a chain past 300
            gradients for each draw asked for. The fit holds the last run.
        """
        known = [field.name for field in fields(Settings)]
        if unknown := next((name for name in settings if name not in known), None):
            raise MbnmaError(f"fit has no setting {unknown!r}. {suggest(unknown, known)}")
        asked = Settings(draws, chains, **settings)
        from mbnma.sampling.sample import sample  # loads the sampler, which inspecting a model does not need

        with progress(progressbar) as update:

            def report(round_: int, share: float) -> None:
                update("sampling" if round_ == 1 else f"not yet converged: round {round_}", share)

            return Fit(self, sample(self.design, asked, report if progressbar else None))

    def refined(self, fineness: int) -> "Model":
        """Return this model with hazards integrated over finer panels, as a fit does where it needs them."""
        model = copy(self)
        model.design = self.design.refined(fineness)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Model, split=self.design.split), (
            self.formula,
            self.network,
            self.given_priors,
            self.link,
        )

    def __repr__(self) -> str:
        return model_text(self)

    def _repr_html_(self) -> str:
        return model_html(self)


def fit(formula: str, network: Any, priors: Priors = None, link: str | None = None, **settings: Any) -> Fit:
    """Build a `Model` and fit it. The settings are those of `Model.fit`.

    Examples
    --------
    >>> fit = mbnma.fit("emax(t) ~ dose_emax(agent) + (1|arm)", "trials.csv", seed=1)
    """
    return Model(formula, network, priors, link).fit(**settings)
