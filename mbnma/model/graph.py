"""The model as a PyMC graph, built by the same functions that the sampler records."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mbnma.model.blocks import Variable
from mbnma.model.density import branch_penalty
from mbnma.model.design import Design
from mbnma.model.distributions import REAL
from mbnma.model.labels import ROW, row_labels, tree_name, vectors
from mbnma.model.likelihood import Binomial, Normal, Poisson
from mbnma.model.mean import complete, fitted_structure, response

OBSERVED, ERRORS = "observed", ("rho", "sigma")


def _exprel(x: Any) -> Any:
    small = pt.abs(x) < 1e-4
    safe = pt.switch(small, 1.0, x)
    return pt.switch(small, 1 + x * (1 / 2 + x * (1 / 6 + x / 24)), pt.expm1(safe) / safe)


def _concatenate(parts: Sequence[Any]) -> Any:
    return pt.concatenate([pt.as_tensor(part) for part in parts], axis=-1)


SAME_NAMES = (
    "abs",
    "exp",
    "expm1",
    "gammaln",
    "log",
    "log1p",
    "log1mexp",
    "sigmoid",
    "softplus",
    "sqrt",
    "tanh",
)
namespace = SimpleNamespace(
    **{name: getattr(pt, name) for name in SAME_NAMES},
    exprel=_exprel,
    log_ndtr=lambda x: pm.logcdf(pm.Normal.dist(), x),
    concatenate=_concatenate,
    total=lambda x: pt.sum(x, axis=-1, keepdims=True),
    segment_sum=lambda x, segment, size: pt.zeros(size)[segment].inc(x),
)


def pymc_model(design: Design) -> pm.Model:
    """Return the model, with the names and dimensions that a fit's posterior has."""
    named = vectors(design)
    coords = {vector.dim: vector.levels for vector in named.values() if vector.dim} | {
        ROW: row_labels(design)
    }
    with pm.Model(coords=coords) as model:
        variables = {}
        for variable in design.variables:
            made = _prior(design, variable, named[variable.name].dim)
            variables[variable.name] = pt.specify_shape(pt.atleast_1d(made), len(variable))
        values = complete(namespace, design, variables)
        for name, vector in named.items():
            if name not in variables:
                pm.Deterministic(
                    tree_name(name), values[name] if vector.dim else values[name][0], dims=vector.dim or None
                )

        theta = fitted_structure(namespace, design, values)
        if design.curve.ordered:
            pm.Potential("branch", branch_penalty(namespace, design, theta)[0])
        _observe(design, response(namespace, design, theta, design.grid), values)
    return model


def _prior(design: Design, variable: Variable, dim: str) -> Any:
    """Add a random variable, with a starting value of ours where PyMC's, the prior's mean, is impossible."""
    block, family = variable.block, getattr(pm, variable.family)
    arguments = {key: value if dim else value[0] for key, value in variable.arguments.items()}
    # PyMC takes an open end of a truncated normal as None.
    arguments = {key: value for key, value in arguments.items() if np.isfinite(value).all()}
    overflows = variable.family == "LogNormal" and block.log and variable.arguments["sigma"].max() > 3
    risks = isinstance(design.likelihood, Binomial) and design.likelihood.link.name == "log"
    past_one = risks and block.kind == "study" and variable.support == REAL
    if not (overflows or past_one):
        return family(tree_name(variable.name), **arguments, dims=dim or None)
    # An `initval` would be simpler, but PyMC cannot transform such a model, as compute_log_likelihood must.
    typical = block.typical[variable.positions]
    return pm.CustomDist(
        tree_name(variable.name),
        dist=lambda size: family.dist(**arguments, size=size),
        support_point=lambda rv, size: pt.full_like(rv, typical if dim else typical[0]),
        default_transform=pm.distributions.transforms.log if overflows else None,
        dims=dim or None,
    )


def _observe(design: Design, eta: Any, values: dict[str, Any]) -> None:
    """Add the outcome: as one of PyMC's own distributions, wherever one fits."""
    likelihood = design.likelihood
    data: dict[str, Any] = {"observed": likelihood.observed, "dims": ROW}
    whole = not (likelihood.observed % 1).any() and not (likelihood.multiplier % 1).any()
    if isinstance(likelihood, Normal) and design.spec.errors.correlation is None:
        variance = likelihood.covariance.se**2 + values.get("sigma", 0) ** 2
        pm.Normal(OBSERVED, likelihood.mean(namespace, eta), pt.sqrt(variance), **data)
    elif isinstance(likelihood, Poisson) and whole:
        pm.Poisson(OBSERVED, likelihood.mean(namespace, eta), **data)
    elif isinstance(likelihood, Binomial) and likelihood.link.name == "logit" and whole:
        pm.Binomial(OBSERVED, likelihood.multiplier.astype(int), logit_p=eta, **data)
    else:
        _observe_custom(design, eta, {name: values[name] for name in ERRORS if name in values}, data)


def _observe_custom(design: Design, eta: Any, errors: dict[str, Any], data: dict[str, Any]) -> None:
    """Correlated rows make one joint density. Counts keep a term for each row, exact where p nears 0 or 1."""
    likelihood, joint = design.likelihood, design.spec.errors.correlation is not None

    def log_density(observed: Any, eta: Any, *rest: Any) -> Any:
        observed = pt.specify_shape(observed, design.grid.size)
        terms = likelihood.log_density(namespace, eta, dict(zip(errors, rest, strict=True)), observed)
        terms = pt.switch(pt.isnan(terms), -np.inf, terms)  # a log link can ask for a probability above 1
        return terms.sum(-1) if joint else terms

    def draw(eta: np.ndarray, *rest: np.ndarray, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        eta = eta if size is None else np.broadcast_to(eta, (*size, *eta.shape[-1:] * joint))
        return likelihood.draw(rng, eta, dict(zip(errors, rest, strict=True)))

    signature = ",".join(["(n)", *["(k)"] * len(errors)]) + "->(n)" if joint else None
    pm.CustomDist(OBSERVED, eta, *errors.values(), logp=log_density, random=draw, signature=signature, **data)
