"""The units that can be held out, and those of them that the other data say nothing about."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, suggest
from mbnma.model.design import Design
from mbnma.model.jacobian import RANK_TOLERANCE, stacked, study_jacobians
from mbnma.model.labels import row_labels
from mbnma.results.scores import UNITS


@dataclass(frozen=True, eq=False)
class Units:
    """`of_row` gives each row's unit, or -1 for a row that is never held out."""

    name: str
    labels: list[str]
    cluster: list[str]
    of_row: np.ndarray


def units_of(design: Design, name: str) -> Units:
    """Divide the rows into visits, arms, or studies less their baseline arms."""
    if name not in UNITS:
        raise MbnmaError(f"There is no unit {name!r}. {suggest(name, UNITS)}")
    rows = design.network.rows
    arm_labels = (rows["study"] + ": " + rows["arm"]).to_numpy()
    if name == "visit":
        return Units(name, row_labels(design), list(arm_labels), np.arange(len(rows)))
    held = np.ones(len(rows), bool) if name == "arm" else ~np.isin(rows["arm_index"], design.baseline)
    _, first, position = np.unique(rows[f"{name}_index"][held], return_index=True, return_inverse=True)
    of_row = np.full(len(rows), -1)
    of_row[held] = position
    labels = list((arm_labels if name == "arm" else rows["study"].to_numpy())[held][first])
    return Units(name, labels, labels, of_row)


def fingerprint(design: Design, units: Units) -> str:
    """Return a digest of the outcomes that are scored, which does not depend on the order of the rows."""
    columns = ["study", "arm", "time", "dt", "y", "se", "events", "trials", "exposure"]
    columns += ["n"] * (design.network.likelihood == "binomial")
    table = design.network.rows.filter(columns).assign(held=units.of_row >= 0)
    numbers = table.select_dtypes(float).columns
    table[numbers] = table[numbers].astype(
        np.float32
    )  # the same file, read by another parser, may differ in a last bit
    return hashlib.sha256(
        np.sort(pd.util.hash_pandas_object(table, index=False).to_numpy()).tobytes()
    ).hexdigest()


def prior_only(design: Design, units: Units) -> np.ndarray:
    """Mark the units without which some coefficient or study level is no longer determined.

    Such a unit has a leverage of exactly 1, in some direction, at any generic value of the coefficients.
    """
    blocks = [block for block in design.blocks.values() if block.kind == "effect"]
    studies = study_jacobians(design, [block.name for block in blocks], seed=0)
    _, singular, vectors = np.linalg.svd(stacked(studies, sum(len(block.levels) for block in blocks)))
    inverse_root = (vectors[singular > RANK_TOLERANCE] / singular[singular > RANK_TOLERANCE, None]).T

    leverage = np.zeros(len(units.labels))
    for study in studies:
        basis = np.c_[study.levels, study.contrasts @ inverse_root[study.columns]]
        of_row = units.of_row[study.rows]
        if units.name == "visit":
            leverage[of_row] = (basis**2).sum(1)
            continue
        for unit in np.unique(of_row[of_row >= 0]):
            leverage[unit] = np.linalg.eigvalsh(basis[of_row == unit] @ basis[of_row == unit].T)[-1]
    return leverage > 1 - 1e-9
