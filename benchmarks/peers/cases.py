"""What is fitted: a data file, its column roles, a formula and priors."""

import json
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import pandas as pd

POWERS = (-2, -1, -0.5, 0, 0.5, 1, 2, 3)


@dataclass(frozen=True)
class Case:
    group: str
    data: str
    network: dict[str, Any]
    formula: str
    priors: dict[str, str]
    link: str | None = None
    rows: str | None = None
    source: str = ""

    def table(self) -> pd.DataFrame:
        table = pd.read_csv(self.data)
        return table.query(self.rows) if self.rows else table


def read(reference: Path, data: Path) -> dict[str, Case]:
    """The cases of a reference folder, with full paths to their data."""
    listed = json.loads((reference / "cases.json").read_text())
    return {name: Case(**{**case, "data": str(data / case["data"])}) for name, case in listed.items()}


def power_choices(case: Case) -> list[Case]:
    """The case under each first- and second-order fractional polynomial."""
    choices = [*((p,) for p in POWERS), *combinations_with_replacement(POWERS, 2)]
    formula = 'hazard_fp(t, {}, at="end") ~ treatment'
    return [replace(case, formula=formula.format(", ".join(map(str, powers)))) for powers in choices]


def replicate(obesity: Case, number: int) -> Case:
    """A replicate of the simulation study, under the model and priors of an obesity case."""
    data = Path(obesity.data).with_name("simulation_replicates.csv")
    return replace(obesity, data=str(data), network={"reference": "soc"}, rows=f"replicate == {number}")
