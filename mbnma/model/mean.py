"""The one mean function, over the array namespace: it serves fitting, prediction, checks and simulation.

For curve parameter p in arm j of study i, on the link scale,

    theta_ijp = mu_ip + f_p(arm j) - f_p(baseline arm of i) + gamma_ijp.

`values` maps block names to vectors, with any number of leading axes of draws under NumPy.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.model.blocks import block_name
from mbnma.model.design import VINE, Design, Layout
from mbnma.model.grid import Grid
from mbnma.model.scales import INTERCEPT
from mbnma.model.terms import Bound

Values = Mapping[str, Any]


def pick(xp: Any, x: Any, index: np.ndarray) -> Any:
    """Index the last axis, where -1 gives zero."""
    return xp.concatenate([x, np.zeros(1)])[..., index] if (index < 0).any() else x[..., index]


def complete(xp: Any, design: Design, variables: Values) -> dict[str, Any]:
    """Add to the random variables all that is defined by them: whole blocks, exchangeable values and `cor`."""
    values = dict(variables)
    for name in design.blocks.keys() - values.keys():
        parts = [variable for variable in design.variables if variable.block.name == name]
        order = np.argsort(np.concatenate([part.positions for part in parts]))
        values[name] = xp.concatenate([values[part.name] for part in parts])[..., order]
    for each in design.exchangeable:
        mean, offset = (
            values[f"{each.name}_mean"][..., each.group],
            values[f"{each.name}_z"] * values[f"{each.name}_sd"],
        )
        values[each.name] = mean * xp.exp(offset) if each.log else mean + offset
    if VINE in values:
        root = _correlation_root(xp, design, values)
        pairs = combinations(root, 2)
        values["cor"] = xp.concatenate([sum(a * b for a, b in zip(*pair, strict=False)) for pair in pairs])
    return values


def _correlation_root(xp: Any, design: Design, values: Values) -> list[list[Any]]:
    """Return the rows of the Cholesky factor of the random effects' correlations, from the C-vine."""
    size = len(design.correlated)
    position = {pair: k for k, pair in enumerate(combinations(range(size), 2))}
    rows = []
    for row in range(size):
        entries, left = [], np.ones(1)
        for column in range(row):
            share = values[VINE][..., [position[column, row]]]
            entries.append((2 * share - 1) * left)
            left = 2 * xp.sqrt(share * (1 - share)) * left
        rows.append([*entries, left])
    return rows


def fitted_noise(xp: Any, design: Design, values: Values) -> dict[str, Any]:
    """Return the standardised random effect of each of the network's arms against its baseline arm."""
    own, base, weight = design.noise_index
    zs = {name: values[block_name(name, "z")] for name in design.random}
    return {name: (pick(xp, z, own) - pick(xp, z, base)) * weight for name, z in zs.items()}


def random_effects(xp: Any, design: Design, values: Values, noise: Values) -> dict[str, Any]:
    """Give standardised random effects, independent between parameters, their SDs and correlations.

    The correlation matrix is factored as U U' with U UPPER triangular. An amplitude comes before its rates,
    so its own z then moves no rate, and the sampler can draw it exactly given them.
    """
    effects = {name: noise[name] * values[block_name(name, "sd")] for name in design.random}
    position = {pair: k for k, pair in enumerate(combinations(design.correlated, 2))}
    root: dict[str, dict[str, Any]] = {}
    for name in reversed(design.correlated):
        row: dict[str, Any] = {}
        for later, other in root.items():
            explained = sum(entry * other[key] for key, entry in row.items())
            row[later] = (values["cor"][..., [position[name, later]]] - explained) / other[later]
        root[name] = row | {name: xp.sqrt(np.ones(1) - sum(entry * entry for entry in row.values()))}
        sd = values[block_name(name, "sd")]
        effects[name] = sum(noise[other] * (entry * sd) for other, entry in root[name].items())
    for (earlier, later), share in design.anchored.items():
        effects[earlier] = effects[earlier] + effects[later] * share
    return effects


def study_levels(xp: Any, design: Design, values: Values, study: np.ndarray) -> dict[str, Any]:
    """Return each curve parameter, on its link scale, in the baseline arms of the given studies."""
    levels = {}
    for parameter, side in zip(design.curve.parameters, design.spec.sides, strict=True):
        name = side.parameter
        if side.has_study_levels:
            blocks = [
                b
                for b in (block_name(name, "study"), block_name(name, "baseline_error"))
                if b in design.study_index
            ]
            levels[name] = sum(pick(xp, values[block], design.study_index[block][study]) for block in blocks)
        else:
            value = values[block_name(name, "shared")] if side.shared else np.array([side.fixed])
            levels[name] = (xp.log(value) if parameter.link == "log" else value)[..., np.zeros_like(study)]
    if INTERCEPT in design.blocks:
        levels[INTERCEPT] = pick(xp, values[INTERCEPT], design.study_index[INTERCEPT][study])
    return levels


def contrasts(xp: Any, design: Design, values: Values, layout: Layout, levels: Values) -> dict[str, Any]:
    """Return each arm's mean effect against its baseline arm, for the parameters that have effects."""
    result = {}
    for name, bound in layout.bound.items():
        if bound:
            effect = sum(_term(xp, term, values) for term in bound)
            result[name] = pick(xp, effect, layout.own) - pick(xp, effect, layout.base)
    for name, centre in design.risk_centres.items():
        slope, mean_effect = values[block_name(name, "baseline_risk")], result.get(name, 0)
        risk = levels[name] - centre
        result[name] = mean_effect + risk * (slope * np.maximum(layout.treated, 0))
        if (layout.treated < 0).any():
            # The reference in a study that lacks it: its level is the one that would give the baseline's.
            result[name] = result[name] + (risk + mean_effect) * (
                slope / (1 + slope) * np.minimum(layout.treated, 0)
            )
    return result


def _term(xp: Any, term: Bound, values: Values) -> Any:
    coefficients = [
        values[name][..., index] if isinstance(name, str) else np.full(len(index), name)
        for name, index in term.coefficients
    ]
    at_active = term.function(xp, *term.features, *coefficients)
    return pick(xp, at_active, np.where(term.active, np.cumsum(term.active) - 1, -1))


def structure(
    xp: Any,
    design: Design,
    values: Values,
    layout: Layout,
    noise: Values | None = None,
    levels: Values | None = None,
) -> dict[str, Any]:
    """Return each arm's curve parameters on their link scales.

    Without `noise` the arms have the mean effects. `levels` replaces the study levels.
    """
    levels = study_levels(xp, design, values, layout.study) if levels is None else levels
    parts = [contrasts(xp, design, values, layout, levels)]
    if noise:
        parts.append(random_effects(xp, design, values, noise))
    return {
        name: sum((part[name] for part in parts if name in part), level) for name, level in levels.items()
    }


def fitted_structure(xp: Any, design: Design, values: Values) -> dict[str, Any]:
    """Return the curve parameters of the network's own arms, with their own random effects."""
    return structure(xp, design, values, design.arms, fitted_noise(xp, design, values))


def response(xp: Any, design: Design, theta: Values, grid: Grid) -> Any:
    """Return the linear predictor at a grid's rows, given the arms' curve parameters."""
    natural = {
        p.name: (xp.exp(theta[p.name]) if p.link == "log" else theta[p.name])[..., grid.arm]
        for p in design.curve.parameters
    }
    eta = design.curve(xp, grid.features, natural)
    if INTERCEPT in theta:
        eta = eta + theta[INTERCEPT][..., grid.arm]
    if grid.row is not None:
        eta = xp.log(xp.segment_sum(xp.exp(eta) * grid.weight, grid.row, grid.size))
    return eta


def fitted_predictor(xp: Any, design: Design, values: Values) -> Any:
    """Return the linear predictor at the network's own rows."""
    return response(xp, design, fitted_structure(xp, design, values), design.grid)


def response_slopes(design: Design, theta: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictor at the network's rows and, along a new first axis, its slope in each parameter."""
    names = design.parameters
    stacked = np.stack(np.broadcast_arrays(*(theta[name] for name in names)))
    steps = 1e-5 * np.array([design.scales[name].size for name in names])
    moves = np.concatenate([np.zeros((1, len(names))), np.diag(steps), -np.diag(steps)])
    lift = (slice(None),) + (None,) * (stacked.ndim - 1)
    moved = {name: stacked[k] + moves[:, k][lift] for k, name in enumerate(names)}
    eta = response(numeric, design, moved, design.grid)
    return eta[0], (eta[1 : len(names) + 1] - eta[len(names) + 1 :]) / (2 * steps[lift])
