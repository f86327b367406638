"""The model as a PyMC graph, built by the same functions that the sampler records."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from mbnma.model.density import branch_penalty
from mbnma.model.design import Design
from mbnma.model.labels import ROW, row_labels, vectors
from mbnma.model.mean import complete, fitted_structure, response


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
            dim = named[variable.name].dim
            arguments = {key: value if dim else value[0] for key, value in variable.arguments.items()}
            # PyMC takes an open end of a truncated normal as None.
            arguments = {key: value for key, value in arguments.items() if np.isfinite(value).all()}
            made = getattr(pm, variable.family)(variable.name, **arguments, dims=dim or None)
            variables[variable.name] = pt.specify_shape(pt.atleast_1d(made), len(variable))
        values = complete(namespace, design, variables)
        for name, vector in named.items():
            if name not in variables:
                pm.Deterministic(
                    name, values[name] if vector.dim else values[name][0], dims=vector.dim or None
                )

        theta = fitted_structure(namespace, design, values)
        if design.curve.ordered:
            pm.Potential("branch", branch_penalty(namespace, design, theta)[0])
        errors = {name: values[name] for name in ("rho", "sigma") if name in values}
        _observe(design, response(namespace, design, theta, design.grid), errors)
    return model


def _observe(design: Design, eta: Any, errors: dict[str, Any]) -> None:
    likelihood = design.likelihood

    def log_density(observed: Any, eta: Any, *rest: Any) -> Any:
        observed = pt.specify_shape(observed, design.grid.size)
        return likelihood.log_density(namespace, eta, dict(zip(errors, rest, strict=True)), observed).sum(-1)

    def draw(eta: np.ndarray, *rest: np.ndarray, rng: np.random.Generator, size: Any = None) -> np.ndarray:
        eta = np.broadcast_to(eta, (*size, eta.shape[-1])) if size else eta
        return likelihood.draw(rng, eta, dict(zip(errors, rest, strict=True)))

    pm.CustomDist(
        "observed",
        eta,
        *errors.values(),
        logp=log_density,
        random=draw,
        signature=",".join(["(n)", *["(k)"] * len(errors)]) + "->(n)",
        observed=likelihood.observed,
        dims=ROW,
    )
