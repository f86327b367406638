"""Give every coefficient of a design its true value, under the keys that priors use."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from mbnma.checks.predictive import draw_prior
from mbnma.curves import namespace as numeric
from mbnma.data import Network
from mbnma.errors import PriorError, listed, suggest
from mbnma.formula.spec import Spec
from mbnma.model.blocks import Block, block_name
from mbnma.model.design import Design, build_design
from mbnma.model.mean import complete, structure
from mbnma.model.priors import keys_for
from mbnma.model.terms import Points

Truth = Mapping[str, float | str]


@dataclass(frozen=True, eq=False)
class World:
    """A design whose coefficients are all known. `given` is NaN where one is drawn from a distribution.

    `shifted` marks the studies that lack the reference, but whose level was given as the reference's.
    """

    design: Design
    given: Mapping[str, np.ndarray]
    shifted: Mapping[str, np.ndarray]

    def draw(self, rng: np.random.Generator) -> tuple[Design, dict[str, np.ndarray]]:
        """Return the design and one draw, as [1, level], of all that the mean function takes."""
        variables = {name: values[None].copy() for name, values in self.given.items()}
        for variable in self.design.variables:
            whole, at = variables[variable.block.name], variable.positions
            if np.isnan(whole[0, at]).any():
                whole[:, at] = np.where(np.isnan(whole[:, at]), draw_prior(variable, 1, rng), whole[:, at])
        values = complete(numeric, self.design, variables)
        design = _centred(self.design, values)
        if any(marks.any() for marks in self.shifted.values()):
            levels = _from_reference(design, values)
            for name, marks in self.shifted.items():
                block, has = design.blocks[name], design.study_index[name] >= 0
                values[name] = np.where(marks, levels[block.parameter][:, has], values[name])
        return design, values


def make_world(spec: Spec, network: Network, truth: Truth, link: str | None) -> World:
    """Match the truth's keys to the coefficients: each key must have one, and each coefficient a key."""
    if not isinstance(truth, Mapping):
        raise PriorError(
            f'truth must be a dict such as {{"study": -2.5, "effect[A]": -4}}, not {truth!r:.80}.'
        )
    # A prior on the study levels stops baseline_risk() from pooling them, which would hide their keys.
    risk = any(modifier.column is None for side in spec.sides for modifier in side.modifiers)
    free = {"study": "Normal(0, 1)"} if risk else {}
    design = build_design(spec, network, free, link)
    keys = {
        name: [_keys(block, k) for k in range(len(block.levels))] for name, block in design.blocks.items()
    }
    valid = dict.fromkeys(key for entries in keys.values() for entry in entries for key in entry)
    for key in truth:
        if key not in valid:
            raise PriorError(f"The truth's key {key!r} matches nothing in this model. {suggest(key, valid)}")
    chosen = {
        name: [next((key for key in entry if key in truth), "") for entry in entries]
        for name, entries in keys.items()
        if design.blocks[name].kind != "noise"
    }
    if missing := [key for name, found in chosen.items() for key in _missing(design.blocks[name], found)]:
        raise PriorError(
            f"The truth has no value for {listed(missing)}. Every coefficient needs one, and this design is for "
            f"{network.likelihood} outcomes with the reference {network.reference}."
        )
    if drawn := {key: value for key, value in truth.items() if isinstance(value, str)}:
        design = build_design(spec, network, free | drawn, link)

    given = {name: np.full(len(block.levels), np.nan) for name, block in design.blocks.items()}
    lacking = (network.arms["treatment"] != network.reference).to_numpy()[design.baseline]
    shifted = {}
    for name, found in chosen.items():
        block = design.blocks[name]
        given[name] = np.array([_number(key, truth[key], block) for key in found])
        if block.kind == "cor":
            given[name] = _vine(given[name], len(design.correlated))
        if block.term == "study" and not design.unrelated:
            blanket = np.array([not key.endswith("]") for key in found])
            shifted[name] = blanket & lacking[design.study_index[name] >= 0]
    return World(design, given, shifted)


def _keys(block: Block, index: int) -> list[str]:
    keys = keys_for(block, index)
    if block.kind == "cor":  # unlike a prior, a value can be given for one pair, under its key in the summary
        first, second = block.levels[index].split(", ")
        return [f"{first}.cor[{second}]", *keys]
    return keys


def _missing(block: Block, found: list[str]) -> list[str]:
    if not any(found):
        return ["cor" if block.kind == "cor" else block.name]
    return [_keys(block, k)[0] for k, key in enumerate(found) if not key]


def _number(key: str, value: object, block: Block) -> float:
    if isinstance(value, str):
        return np.nan
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise PriorError(
            f'The truth for {key!r} must be a number, or text such as "Normal(0, 1)", not {value!r:.80}.'
        )
    (low, high), value = (-1, 1) if block.kind == "cor" else block.domain, float(value)
    if not (low < value < high or (value == 0 and block.kind in ("sd", "rho"))):
        raise PriorError(
            f"The truth for {key!r} is {value:g}, but it is in its own units, between {low:.3g} and {high:.3g}."
        )
    # Powers of rho are taken through its logarithm.
    return max(value, np.finfo(float).tiny) if block.kind == "rho" and low == 0 else value


def _vine(correlations: np.ndarray, size: int) -> np.ndarray:
    """Return the C-vine's partial correlations, rescaled to (0, 1), that give these correlations."""
    if np.isnan(correlations).all():
        return correlations
    if np.isnan(correlations).any():
        raise PriorError("Give the correlations either all as numbers, or as one LKJ distribution.")
    pairs, matrix = np.triu_indices(size, 1), np.eye(size)
    matrix[pairs] = matrix[pairs[::-1]] = correlations
    if np.linalg.eigvalsh(matrix)[0] <= 0:
        raise PriorError(
            "The truth's correlations contradict each other: their matrix is not positive definite."
        )
    root = np.linalg.cholesky(matrix)
    left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    return (root[pairs[::-1]] / left[pairs[::-1]] + 1) / 2


def _centred(design: Design, values: Mapping[str, np.ndarray]) -> Design:
    """State effects under baseline_risk() at the reference's mean true level, since no outcome exists yet."""
    if not design.risk_centres:
        return design
    holds = (design.network.arms["treatment"] == design.network.reference).to_numpy()[design.baseline]
    centred = copy(design)
    vars(centred)["risk_centres"] = {
        name: float(values[block_name(name, "study")][0, holds].mean()) for name in design.risk_centres
    }
    return centred


def _from_reference(design: Design, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the parameters of each study's baseline arm, if the study's level is the reference's."""
    network, study = design.network, np.arange(len(design.baseline))
    table = pd.concat([network.arms.iloc[design.baseline], network.treatments.iloc[study * 0]])
    points = Points.of(table, np.tile(study, 2), np.full(len(table), network.reference, object))
    return structure(numeric, design, values, design.layout(points, study, study + len(study), study))
