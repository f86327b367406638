"""Bayesian model-based network meta-analysis of dose, time and survival."""

from importlib import import_module
from typing import Any

from mbnma.errors import (
    ConvergenceWarning,
    DataError,
    FormulaError,
    IdentifiabilityError,
    MbnmaError,
    PriorError,
)

# Each name is imported on first use, so that reading a table never waits for the sampler.
_EXPORTS = {
    "Network": "mbnma.data",
    "Model": "mbnma.api",
    "Fit": "mbnma.api",
    "fit": "mbnma.api",
    "compare": "mbnma.api.scoring",
    "curve": "mbnma.curves",
    "simulate": "mbnma.workflow.simulation.scenario",
    "Scenario": "mbnma.workflow.simulation.scenario",
    "Analysis": "mbnma.workflow.simulation.analysis",
    "Target": "mbnma.workflow.simulation.targets",
    "simulation_study": "mbnma.workflow.simulation.study",
    "ladder": "mbnma.workflow.ladder",
    "Ladder": "mbnma.workflow.ladder",
    "load": "mbnma.workflow.ladder",
    "write_tables": "mbnma.results.export",
    "consistency": "mbnma.workflow.consistency",
    "node_split": "mbnma.workflow.node_split",
}

__all__ = ["DataError", "FormulaError", "IdentifiabilityError", "MbnmaError", "PriorError"]
__all__ += ["ConvergenceWarning", "datasets", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("mbnma")
    if name == "datasets":
        return import_module("mbnma.datasets")
    if name not in _EXPORTS:
        raise AttributeError(f"module 'mbnma' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
