"""Simulate the network's own rows from the prior or the posterior, to set beside what was observed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import truncnorm

from mbnma.checks.deviance import BASELINE_ERROR, row_table
from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError, listed, suggest
from mbnma.model.blocks import Variable, block_name
from mbnma.model.design import Design
from mbnma.model.labels import ROW
from mbnma.model.likelihood import Normal
from mbnma.model.mean import fitted_predictor
from mbnma.results.posterior import Posterior, batches, interval_table
from mbnma.sampling.draws import Settings

if TYPE_CHECKING:
    import xarray

RANDOM_EFFECTS = ("own", "new")
LARGEST = 1e100  # vague priors can give outcomes whose squares would overflow
Rng = np.random.Generator
# Each takes a generator and its family's arguments, which have the shape of the result.
SAMPLERS: dict[str, Callable[..., np.ndarray]] = {
    "Normal": Rng.normal,
    "Laplace": Rng.laplace,
    "Logistic": Rng.logistic,
    "Uniform": Rng.uniform,
    "LogNormal": Rng.lognormal,
    "Beta": Rng.beta,
    "StudentT": lambda rng, nu, mu, sigma: mu + sigma * rng.standard_t(nu),
    "Cauchy": lambda rng, alpha, beta: alpha + beta * rng.standard_cauchy(beta.shape),
    "HalfNormal": lambda rng, sigma: np.abs(rng.normal(0, sigma)),
    "HalfStudentT": lambda rng, nu, sigma: sigma * np.abs(rng.standard_t(nu)),
    "HalfCauchy": lambda rng, beta: beta * np.abs(rng.standard_cauchy(beta.shape)),
    "Exponential": lambda rng, lam: rng.exponential(1 / lam),
    "Gamma": lambda rng, alpha, beta: rng.gamma(alpha) / beta,
    "InverseGamma": lambda rng, alpha, beta: beta / rng.gamma(alpha),
    "TruncatedNormal": lambda rng, mu, sigma, lower, upper: truncnorm.ppf(
        rng.random(mu.shape), (lower - mu) / sigma, (upper - mu) / sigma, mu, sigma
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """Simulated outcomes for each row of the data, in the data's own units: means, or counts of events.

    Attributes
    ----------
    table : pandas.DataFrame
        For each row its `study`, `arm`, `treatment`, `time` and `observed` outcome; the `mean`, `sd`, `lower`,
        `median` and `upper` of the simulations; `p`, the share of them below the observed outcome, ties counting
        half; and whether that outcome is `outside` the interval.
    outcomes : numpy.ndarray
        The simulations, as [chain, draw, row].
    group : {"prior", "posterior"}
        Where the coefficients came from.
    """

    table: pd.DataFrame
    outcomes: np.ndarray
    group: str
    source: Posterior
    prob: float

    @cached_property
    def idata(self) -> "xarray.DataTree":
        """The coefficients, simulations and data, in the groups that `az.plot_ppc_dist` and its kin read."""
        import xarray as xr

        from mbnma.results.datatree import SAMPLE, datatree

        tree = datatree(self.source, {}, log_likelihood=False)
        coefficients, observed = tree["posterior"].to_dataset(), tree["observed_data"].to_dataset()
        coords = {dim: coefficients[dim] for dim in SAMPLE} | {ROW: observed[ROW]}
        simulated = xr.Dataset({"observed": ((*SAMPLE, ROW), self.outcomes)}, coords)
        counts = not isinstance(self.source.design.likelihood, Normal)
        if counts and (observed["observed"] % 1 == 0).all() and np.isfinite(self.outcomes).all():
            observed, simulated = observed.astype(int), simulated.astype(int)  # how ArviZ knows counts
        return xr.DataTree.from_dict(
            {self.group: coefficients, f"{self.group}_predictive": simulated, "observed_data": observed}
        )

    def __repr__(self) -> str:
        outside = f"{self.table['outside'].sum()} of {len(self.table)} rows"
        lines = [
            f"{self.group.title()} predictive check: {outside} lie outside their {self.prob * 100:g}% interval."
        ]
        if lost := self.table.attrs["overflowed"]:
            lines.append(f"The table leaves out {lost} draws that are too extreme to compute.")
        return "\n".join([*lines, repr(self.table[["observed", "lower", "median", "upper", "p"]])])


def posterior_predictive(
    posterior: Posterior, random_effects: str, draws: int, prob: float, seed: int | None
) -> Predictive:
    """Simulate from evenly spaced draws, with the arms' own random effects or with new ones."""
    if random_effects not in RANDOM_EFFECTS:
        raise MbnmaError(
            f"random_effects cannot be {random_effects!r}. {suggest(random_effects, RANDOM_EFFECTS)}"
        )
    settings = Settings(draws, seed=posterior.seed if seed is None else seed)
    thinned = replace(posterior, variables=_thinned(posterior.variables, settings.draws))
    # The error that a study's contrasts share is sampling error, which a repeated trial never keeps.
    fresh = {BASELINE_ERROR}
    if random_effects == "new":
        fresh |= {block_name(name, "z") for name in posterior.design.random}
    rng = np.random.default_rng(settings.seed)
    size = int(np.prod(thinned.shape))
    redrawn = {v.name: draw_prior(v, size, rng) for v in posterior.design.variables if v.name in fresh}
    return _simulate(thinned, thinned.values | redrawn, "posterior", prob, rng)


def prior_predictive(design: Design, draws: int, prob: float, seed: int | None) -> Predictive:
    """Simulate from the priors."""
    settings = Settings(draws, seed=seed)
    rng = np.random.default_rng(settings.seed)
    with np.errstate(all="ignore"):
        if design.curve.ordered:
            variables = _ordered_prior(design, settings)
        else:
            variables = {v.name: draw_prior(v, settings.draws, rng)[None] for v in design.variables}
        prior = Posterior(design, variables, settings.seed or 0)
        return _simulate(prior, prior.values, "prior", prob, rng)


def draw_prior(variable: Variable, size: int, rng: Rng) -> np.ndarray:
    """Return independent draws of a variable from its prior, as [draw, level]."""
    arguments = (np.broadcast_to(x, (size, len(variable))) for x in variable.arguments.values())
    return SAMPLERS[variable.family](rng, *arguments)


def _ordered_prior(design: Design, settings: Settings) -> Mapping[str, np.ndarray]:
    """Sample a prior that keeps two rates in order in every arm, which ties its variables together."""
    from mbnma.sampling.pilot import pilot
    from mbnma.sampling.sample import sample_target
    from mbnma.sampling.target import Target

    target = Target(design, partial=True)
    target.leave_out(arms=1)
    pilot(target)
    length = max(500, -(-settings.draws // settings.chains))
    run = sample_target(target, replace(settings, draws=length, target_accept=0.9, rounds=3), refit=True)
    if not run.diagnostics.usable:
        raise MbnmaError(
            f"The priors of {design.curve.name}(t) are too wide to draw from while its rates stay in order. "
            f"Narrow those on {listed(design.curve.ordered or ())}, or use the defaults."
        )
    return _thinned(run.variables, settings.draws)


def _thinned(variables: Mapping[str, np.ndarray], draws: int) -> dict[str, np.ndarray]:
    chains, length, _ = next(iter(variables.values())).shape
    kept = np.linspace(0, length - 1, min(length, -(-draws // chains))).round().astype(int)
    return {name: x[:, kept] for name, x in variables.items()}


def _simulate(
    source: Posterior, values: Mapping[str, np.ndarray], group: str, prob: float, rng: Rng
) -> Predictive:
    design, parts = source.design, []
    for batch in batches(design, values):
        shape = len(next(iter(batch.values()))), design.grid.size
        eta = np.broadcast_to(fitted_predictor(numeric, design, batch), shape)
        drawn = design.likelihood.draw(rng, np.where(np.isnan(eta), 0, eta), batch)
        parts.append(np.where(np.isnan(eta), np.nan, drawn.clip(-LARGEST, LARGEST)))
    outcomes = np.concatenate(parts)
    usable = outcomes[~np.isnan(outcomes).any(1)]
    if len(usable) < 2:
        raise MbnmaError("These priors are so wide that the outcomes cannot be computed. Narrow them.")

    table, observed = row_table(design), design.likelihood.observed
    table = table.join(interval_table(usable, prob).set_axis(table.index))
    table["p"] = (usable < observed).mean(0) + (usable == observed).mean(0) / 2
    table["outside"] = ~table["observed"].between(table["lower"], table["upper"])
    table.attrs["overflowed"] = len(outcomes) - len(usable)
    return Predictive(table, outcomes.reshape(*source.shape, -1), group, source, prob)
