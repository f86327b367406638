"""The log prior density, over the array namespace."""

from typing import Any

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.model.design import Design
from mbnma.model.mean import Values, complete, fitted_predictor

BRANCH_WIDTH = 0.25


def branch_penalty(xp: Any, design: Design, theta: Values) -> Any:
    """Keep every arm off a curve's mirror solution.

    The prior is untouched on the right branch, and falls away like a normal density beyond it. A hard edge
    would make the sampler diverge wherever the data allow equal rates.
    """
    if design.curve.ordered is None:
        return np.zeros(1)
    larger, smaller = (theta[name] for name in design.curve.ordered)
    beyond = (smaller - larger + xp.abs(smaller - larger)) / (2 * BRANCH_WIDTH)
    return -0.5 * xp.total(beyond * beyond)


def check_fixed_values(design: Design) -> None:
    """Refuse numbers in a formula that leave the sampler no point to start from."""
    values = complete(numeric, design, {name: block.typical for name, block in design.blocks.items()})
    with np.errstate(all="ignore"):
        terms = design.likelihood.log_density(numeric, fitted_predictor(numeric, design, values), values)
    if (impossible := ~(np.abs(terms) < 1e100)).any():
        row = design.network.rows[impossible].iloc[0]
        raise design.spec.error(
            (0, len(design.spec.text)),
            f"With its other coefficients at typical values, this formula makes the outcome of {row['arm']} in study "
            f"{row['study']} impossible. Check the units of the numbers that it fixes, or estimate them.",
        )


def log_prior(xp: Any, design: Design, values: Values, theta: Values) -> Any:
    """Return the log density of all random variables, random effects included."""
    terms = [variable.log_density(xp, values[variable.name]) for variable in design.variables]
    return xp.total(xp.concatenate(terms)) + branch_penalty(xp, design, theta)
