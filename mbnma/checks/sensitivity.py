"""Which results lean on the priors, by power-scaling (Kallioinen, Paananen, Bürkner and Vehtari 2024)."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from mbnma.checks.deviance import RowDeviance, expected_predictor
from mbnma.curves import namespace as numeric
from mbnma.errors import MbnmaError
from mbnma.model.blocks import block_name
from mbnma.model.reported import reported
from mbnma.results.posterior import Posterior, batches

POWERS = (0.99, 1.01)


def log_priors(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return the draws of each log prior that users can set, up to a constant, under its key.

    A power of a density depends on what it is a density of. Each is taken on the scale where a power only
    widens or narrows it, and where a very wide one is flat.
    """
    terms: dict[str, np.ndarray] = {}
    variables = [variable for variable in posterior.design.variables if variable.block.kind != "noise"]
    for variable in variables:
        x, key = posterior.values[variable.name], variable.block.name
        if variable.block.kind == "cor":
            # LKJ is det^(eta - 1). The betas of the vine also hold its Jacobian, except for the last, which is eta.
            key, density = "cor", (variable.priors[-1].arguments[0] - 1) * np.log(x * (1 - x))
        else:
            density = variable.log_density(numeric, x) + (np.log(x) if variable.family == "LogNormal" else 0)
        terms[key] = terms.get(key, 0) + density.sum(-1)
    return terms


def log_likelihood(posterior: Posterior) -> np.ndarray:
    """Return the draws of the joint log likelihood, which under correlation is no sum of pointwise terms."""
    design, deviance = posterior.design, RowDeviance(posterior.design)
    parts = [deviance(expected_predictor(design, b), b)[1].sum(-1) for b in batches(design, posterior.values)]
    return -0.5 * np.concatenate(parts)


def power_sensitivity(draws: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """Return how fast each quantity, in [quantity, chain, draw], moves as a density is raised to a power."""
    if np.ptp(log_density) < 1e-9 or not len(draws):
        return np.zeros(len(draws))
    centred = (log_density - log_density.mean()).reshape(draws.shape[1:])
    try:
        lower, upper = (
            np.broadcast_to(np.exp(array_stats.power_scale_lw(centred, power, axis=(0, 1))), draws.shape)
            for power in POWERS
        )
    except ValueError as error:
        raise MbnmaError(f"These draws cannot be reweighted, as when a chain is stuck ({error}).") from error
    return array_stats.power_scale_sense(draws, lower, upper, *POWERS)


def sensitivity(
    posterior: Posterior, undetermined: Collection[str], threshold: float, studies: bool
) -> pd.DataFrame:
    """Return a row for each coefficient. `undetermined` names those that the data cannot fix under any prior."""
    if isinstance(threshold, bool) or not isinstance(threshold, int | float) or not threshold > 0:
        raise MbnmaError(f"threshold must be a number above 0, such as 0.05, not {threshold!r}.")
    design = posterior.design
    keys, values = reported(design, posterior.values, studies)
    names = [block_name(parameter, term) for parameter, term, _ in keys]
    labels = [f"{name}[{key[2]}]" if key[2] else name for name, key in zip(names, keys, strict=True)]
    # A few draws in the long tail of an ED50 would otherwise decide its distance.
    logged = {name for name, block in design.blocks.items() if block.log and block.kind == "effect"}
    logged |= {each.name for each in design.exchangeable if each.log}
    on_log = np.array([name in logged for name in names], bool)
    values[:, on_log] = np.log(values[:, on_log])
    draws = values.T.reshape(len(keys), *posterior.shape)

    terms = log_priors(posterior)
    prior = power_sensitivity(draws, np.sum(list(terms.values()), axis=0))
    likelihood = power_sensitivity(draws, log_likelihood(posterior))
    moved, unfixed = prior >= threshold, np.array([label in undetermined for label in labels], bool)
    driver = np.full(len(keys), "", object)
    by_key = [power_sensitivity(draws[moved], term) for term in terms.values()]
    driver[moved] = np.array(list(terms))[np.argmax(by_key, axis=0)]

    diagnosis = np.select(
        [unfixed, moved & (likelihood >= threshold), moved],
        ["not determined by the data", "prior and data both pull", "strong prior, weak data"],
        "",
    )
    table = pd.DataFrame(
        {
            "prior": prior,
            "likelihood": likelihood,
            "prior_driven": moved | unfixed,
            "diagnosis": diagnosis,
            "prior_key": driver,
        },
        pd.MultiIndex.from_tuples(keys, names=["parameter", "term", "level"]),
    )
    table.attrs["prior_driven"] = [labels[k] for k in np.flatnonzero(moved | unfixed)]
    return table
