"""How the rows of each study respond to the coefficients, once the study's own levels are projected out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.model.design import Design
from mbnma.model.mean import complete, response_slopes, structure
from mbnma.model.scales import INTERCEPT

# Singular values below these are rounding in the finite differences, whose relative error is about 1e-10.
LEVEL_TOLERANCE, RANK_TOLERANCE = 3e-9, 1e-6
STEP = 1e-5


@dataclass(frozen=True, eq=False)
class StudyJacobian:
    rows: slice
    levels: np.ndarray  # an orthonormal basis of what the study's levels can fit
    columns: np.ndarray  # the coefficients that it involves
    contrasts: np.ndarray  # [row, column], with unit columns over the network before the projection


def study_jacobians(
    design: Design, names: Sequence[str], seed: int, known: Collection[str] = ()
) -> list[StudyJacobian]:
    """Differentiate in the entries of the named vectors, at a random point where no effect is zero.

    The study levels of the parameters in `known` are held fixed.
    """
    point = _generic_point(design, np.random.default_rng(seed))
    theta = structure(numeric, design, complete(numeric, design, point), design.arms)
    sizes = np.array([design.scales[name].size for name in design.parameters])
    slopes = response_slopes(design, theta)[1]
    moves = _moves(design, point, names)  # [coefficient, parameter, arm]

    rows, studies = design.network.rows, design.network.studies
    arm = rows["arm_index"].to_numpy()
    gram = numeric.segment_sum(slopes[:, None] * slopes, arm, moves.shape[-1])
    norms = np.sqrt(np.abs(np.einsum("kpa,pqa,kqa->k", moves, gram, moves)))
    moves /= np.maximum(norms, 1e-4 * np.abs(slopes * sizes[:, None]).max())[:, None, None]

    sides = {
        side.parameter: side.has_study_levels and side.parameter not in known for side in design.spec.sides
    }
    absolute, contrast = studies["absolute"].to_numpy(), studies["contrast"].to_numpy()
    edges = np.searchsorted(rows["study_index"].to_numpy(), np.arange(len(studies) + 1))
    result = []
    for study, own in enumerate(map(slice, edges[:-1], edges[1:])):
        free = [
            absolute[study] if p == INTERCEPT else sides[p] and not contrast[study] for p in design.parameters
        ]
        basis, singular, _ = np.linalg.svd((slopes[:, own].T * sizes)[:, free], full_matrices=False)
        basis = basis[:, singular > LEVEL_TOLERANCE * singular.max(initial=0)]
        local = moves[:, :, arm[own][0] : arm[own][-1] + 1]
        columns = np.flatnonzero(local.any((1, 2)))
        matrix = np.einsum("kpr,pr->rk", local[columns][:, :, arm[own] - arm[own][0]], slopes[:, own])
        result.append(StudyJacobian(own, basis, columns, matrix - basis @ (basis.T @ matrix)))
    return result


def stacked(jacobians: Sequence[StudyJacobian], width: int) -> np.ndarray:
    """Return a square matrix with the singular values and right singular vectors of all studies' contrasts."""
    held = [np.zeros((width, width))]
    for study in jacobians:
        reduced = np.linalg.qr(study.contrasts, mode="r")
        held.append(np.zeros((len(reduced), width)))
        held[-1][:, study.columns] = reduced
    return np.linalg.qr(np.concatenate(held), mode="r")


def _generic_point(design: Design, rng: np.random.Generator) -> dict[str, np.ndarray]:
    point = {}
    for name, block in design.blocks.items():
        offset = rng.uniform(0.15, 0.5, len(block.levels)) * rng.choice([-1, 1], len(block.levels))
        value = block.centre + block.size * offset
        point[name] = np.exp(value) if block.log else value
    return point


def _moves(design: Design, point: dict[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """Return the change in each arm's parameters for one natural unit of each coefficient."""
    moves = [np.zeros((0, len(design.parameters), len(design.network.arms)))]
    for name in names:
        block = design.blocks[name]
        steps = np.multiply.outer([STEP, -STEP], np.diag(block.size))
        moved = point | {name: point[name] * np.exp(steps) if block.log else point[name] + steps}
        theta = structure(numeric, design, complete(numeric, design, moved), design.arms)
        shape = (2, len(block.levels), len(design.network.arms))
        up, down = np.stack([np.broadcast_to(theta[p], shape) for p in design.parameters], axis=2)
        moves.append((up - down) / (2 * STEP))
    return np.concatenate(moves)
