"""Designs, draws and scores as plain data, and the proof that a rebuilt design is the one that was fitted."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib.metadata import version
from platform import python_version

import numpy as np

from mbnma.curves import namespace as numeric
from mbnma.data import Network
from mbnma.errors import MbnmaError, listed
from mbnma.formula import parse
from mbnma.model.blocks import Variable
from mbnma.model.design import Design, Split, build_design
from mbnma.model.distributions import Prior
from mbnma.model.mean import complete, fitted_predictor
from mbnma.model.priors import Priors
from mbnma.results.scores import Scores
from mbnma.results.storage_file import Record
from mbnma.results.storage_tables import restored_table, table_record
from mbnma.sampling.diagnostics import Diagnostics
from mbnma.sampling.draws import Draws, Settings

PACKAGES = ("mbnma", "nutpie", "numba", "numpy", "scipy", "pandas", "arviz", "pymc")
# Of the largest value: above the rounding of other machines, and far below Monte Carlo error.
TOLERANCE = 1e-6
_MEASURES = ("r_hat", "ess_bulk", "ess_tail")


@dataclass(frozen=True, eq=False)
class SavedDraws(Draws):
    """Draws from a file, with the versions of the software that made them."""

    versions: Mapping[str, str]


@cache
def installed_versions() -> Mapping[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": python_version()}


def design_record(design: Design, priors: Priors) -> Record:
    """Describe a design, with every default resolved. `priors` are those that the user gave."""
    return {
        "formula": design.spec.text,
        "link": design.likelihood.link.name,
        "given_priors": priors,
        "split": design.split and asdict(design.split),
        "t0": design.clock.t0,
        "fineness": design.clock.fineness,
        "risk_centres": design.risk_centres,
        "named_in_priors": sorted(design.named_in_priors),
        "coefficients": _coefficients(design),
        "variables": [
            [
                each.name,
                each.block.name,
                each.positions.tolist(),
                [[p.family, p.arguments] for p in each.priors],
            ]
            for each in design.variables
        ],
        "own_curves": _own_curves(design),
    }


def restored_design(record: Record, network: Network) -> Design:
    """Rebuild a design, with the recorded priors and decisions in place of today's defaults."""
    split = record["split"] and Split(
        **record["split"] | {"parameters": tuple(record["split"]["parameters"])}
    )
    try:
        design = build_design(
            parse(record["formula"]), network, record["given_priors"], record["link"], split
        )
    except MbnmaError as error:
        raise _changed(record, f"its formula cannot be built.\n{error}\n") from error
    if changed := set(_coefficients(design)) ^ set(record["coefficients"]):
        raise _changed(record, f"it now has other coefficients: {listed(sorted(changed), 4)}.")
    if _coefficients(design) != record["coefficients"]:
        raise _changed(record, "its coefficients are now in another order.")
    _require_same(record, record["own_curves"], _own_curves(design))

    variables = tuple(
        Variable(
            name, design.blocks[block], np.array(positions), tuple(Prior(f, tuple(a)) for f, a in priors)
        )
        for name, block, positions, priors in record["variables"]
    )
    design = replace(
        design,
        variables=variables,
        named_in_priors=frozenset(record["named_in_priors"]),
        clock=replace(design.clock, t0=record["t0"], fineness=record["fineness"]),
    )
    vars(design)["risk_centres"] = record["risk_centres"]  # a cached property
    return design


def draws_record(design: Design, draws: Draws, scores: Mapping[str, Scores]) -> Record:
    """Describe a run, but for its arrays of draws."""
    diagnostics = draws.diagnostics
    return {
        "settings": asdict(draws.settings),
        "rounds": draws.rounds,
        "statistics": {name: x.dtype.name for name, x in draws.statistics.items()},
        "keys": list(diagnostics.keys),
        "measures": {name: getattr(diagnostics, name).tolist() for name in _MEASURES},
        "divergences": [diagnostics.divergences, diagnostics.draws],
        "scores": {
            unit: {"table": table_record(each.table.reset_index()), "fingerprint": each.fingerprint}
            for unit, each in scores.items()
        },
        "witness": _witness(design, draws.variables),
    }


def restored_draws(record: Record, design: Design, arrays: Mapping[str, np.ndarray]) -> SavedDraws:
    """Return a fit's draws, once the design has shown that it gives them the meaning that they had."""
    in_posterior, in_statistics = record["posterior"], record["sample_stats"]
    variables = {name: np.atleast_3d(arrays[path]) for name, path in in_posterior.items()}
    _require_same(record["model"], record["witness"], _witness(design, variables))
    statistics = {
        name: arrays[path].astype(record["statistics"][name]) for name, path in in_statistics.items()
    }
    r_hat, bulk, tail = (np.array(record["measures"][name]) for name in _MEASURES)
    diagnostics = Diagnostics(
        [tuple(key) for key in record["keys"]], r_hat, bulk, tail, *record["divergences"]
    )
    settings = Settings(**record["settings"])
    return SavedDraws(
        variables,
        statistics,
        diagnostics,
        settings,
        record["rounds"],
        design.clock.fineness,
        record["versions"],
    )


def restored_scores(record: Record) -> dict[str, Scores]:
    return {
        unit: Scores(unit, restored_table(each["table"]).set_index(unit), each["fingerprint"])
        for unit, each in record["scores"].items()
    }


def _coefficients(design: Design) -> list[str]:
    return [block.label(k) for block in design.blocks.values() for k in range(len(block.levels))]


def _witness(design: Design, variables: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Evaluate the model at its first and last draws."""
    values = complete(numeric, design, {name: x[[0, -1], [0, -1]] for name, x in variables.items()})
    eta = fitted_predictor(numeric, design, values)
    density = design.likelihood.pointwise(numeric, eta, values)
    return {"the fitted curve": eta.ravel().tolist(), "the likelihood": density.ravel().tolist()}


def _own_curves(design: Design) -> dict[str, list[float]]:
    """Evaluate users' curves, also between and beyond the trials' times and doses, where predictions use them."""
    curves = [design.curve, *(e.curve for side in design.spec.sides for e in side.effects if e.curve)]
    found = {}
    for curve in (curve for curve in curves if not curve.function.__module__.startswith("mbnma.")):
        top = design.network.arms["dose"].max() if curve.axis == "dose" else design.clock.seen[-1]
        values = {p.name: np.array([top**p.unit * 0.9 ** (k + 1)]) for k, p in enumerate(curve.parameters)}
        with np.errstate(all="ignore"):
            at = curve(numeric, (top * np.geomspace(0.01, 10, 12),), values)
        found[f"the curve {curve.name}"] = np.arcsinh(
            at
        ).tolist()  # so that a far value cannot hide the others
    return found


def _require_same(model: Record, saved: Mapping[str, list[float]], now: Mapping[str, list[float]]) -> None:
    for name, values in saved.items():
        room = TOLERANCE * np.abs(values)[np.isfinite(values)].max(initial=0)
        if len(now.get(name, ())) != len(values) or not np.allclose(
            now[name], values, 0, room, equal_nan=True
        ):
            raise _changed(model, f"{name} now gives other values.")


def _changed(model: Record, problem: str) -> MbnmaError:
    advice = (
        "Define your own curves with @mbnma.curve, as they were when it was saved, before loading."
        if model["own_curves"]
        else "Load it with the version of mbnma that saved it, and report this as a fault."
    )
    return MbnmaError(f"The saved fit of {model['formula']} cannot be restored: {problem} {advice}")
