"""Simulated networks with known answers. Every drug and study in them is invented."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data import Network
from mbnma.errors import MbnmaError


@dataclass(frozen=True)
class Simulated:
    """A simulated data set: the formula and true values that made it, and a function that returns it."""

    description: str
    formula: str
    truth: Mapping[str, float | str]
    network: Callable[[], Network]


def patient_covariance(times: Sequence[float], sd: float = 7.0) -> pd.DataFrame:
    """Return a covariance for changes from baseline that drift apart, with an SD of `sd` at the last time."""
    t = np.asarray(times, float) / max(times)
    matrix = 0.58 * np.minimum.outer(t, t) + 0.4 * np.outer(t, t) ** 0.7 + 0.02 * np.eye(len(t))
    return pd.DataFrame(sd**2 * matrix, times, times)


def _record(
    description: str,
    formula: str,
    truth: Mapping[str, Any],
    design: Callable[[], pd.DataFrame],
    seed: int,
    **options: Any,
) -> Simulated:
    def network() -> Network:
        from mbnma.workflow.simulation.scenario import simulate

        return simulate(formula, design(), truth, seed, **options)

    return Simulated(description, formula, MappingProxyType(dict(truth)), network)


def _each(key: str, values: Mapping[str, float]) -> dict[str, Any]:
    return {f"{key}[{level}]": value for level, value in values.items()}


def _dosed(study: str, n: int, times: Sequence[float] = (), **doses: Sequence[float]) -> pd.DataFrame:
    arms = [(study, agent, dose, n) for agent, given in doses.items() for dose in given]
    table = pd.DataFrame(arms, columns=["study", "agent", "dose", "n"])
    return table.merge(pd.DataFrame({"time": times}), how="cross") if times else table


def _arms(studies: Mapping[str, tuple[Any, ...]]) -> pd.DataFrame:
    arms = [(study, name, n) for study, (n, *names) in studies.items() for name in names]
    return pd.DataFrame(arms, columns=["study", "treatment", "n"])


def _weight_loss() -> pd.DataFrame:
    short, year = (2, 4, 8, 12, 16, 20, 26), (4, 8, 12, 20, 28, 40, 52)
    return pd.concat(
        [
            _dosed("ALDER-1", 70, short, Placebo=[0], Alvotide=[0.5, 1, 2, 4]),
            _dosed("ALDER-2", 300, year, Placebo=[0], Alvotide=[1, 4]),
            _dosed("BIRCH-1", 60, (*short, 36), Placebo=[0], Brenatide=[2.5, 5, 10, 20]),
            _dosed("BIRCH-2", 280, (*year, 68), Placebo=[0], Brenatide=[5, 20]),
            _dosed("BIRCH-3", 240, year, Alvotide=[4], Brenatide=[10, 20]),
            _dosed("CEDAR-1", 60, (*short, 36), Placebo=[0], Corlatide=[0.25, 0.5, 1.5, 3]),
            _dosed("CEDAR-2", 260, (*year, 68), Placebo=[0], Corlatide=[0.5, 3]),
            _dosed("CEDAR-3", 200, year, Placebo=[0], Alvotide=[2], Corlatide=[1.5]),
        ],
        ignore_index=True,
    )


def _response() -> pd.DataFrame:
    p, a, b, c, d, e = "Placebo", "Dalumab", "Elvimab", "Fenitinib", "Gorutinib", "Halotinib"
    compared = [(p, a), (p, a), (p, a, b), (p, b), (p, b), (p, c), (p, c), (p, c, d), (p, d), (p, d)]
    compared += [(p, e), (p, e), (p, a, e), (a, b), (a, c), (b, d), (c, e), (d, e)]
    sizes = [120, 210, 160, 90, 240, 150, 110, 200, 130, 260, 100, 180, 220, 250, 190, 170, 230, 140]
    ages = [44, 58, 51, 62, 47, 41, 60, 53, 45, 64, 56, 43, 49, 55, 52, 48, 59, 50]
    names = [f"HARBOUR-{k + 1}" for k in range(len(compared))]
    table = _arms({name: (n, *arms) for name, n, arms in zip(names, sizes, compared, strict=True)})
    classes = {p: p, a: "Antibody", b: "Antibody"} | dict.fromkeys((c, d, e), "Kinase inhibitor")
    return table.assign(
        agent_class=table["treatment"].map(classes),
        age=table["study"].map(dict(zip(names, ages, strict=True))),
    )


def _migraine() -> pd.DataFrame:
    doses = {"Ivotriptan": (12.5, 25, 50, 100, 200), "Jelutriptan": (1, 2.5, 5, 10, 20)}
    doses["Kesogepant"] = (10, 25, 50, 100, 200)
    studies: list[pd.DataFrame] = []
    for agent, given in doses.items():
        for n, chosen in ((140, given), (320, given[1:4:2]), (280, given[2::2]), (220, given[:3:2])):
            studies.append(_dosed(f"MEADOW-{len(studies) + 1}", n, (), Placebo=[0], **{agent: chosen}))
    studies.append(_dosed("MEADOW-13", 350, Placebo=[0], Ivotriptan=[100], Jelutriptan=[10]))
    studies.append(_dosed("MEADOW-14", 400, Ivotriptan=[50], Kesogepant=[50, 100]))
    return pd.concat(studies, ignore_index=True)


def _pain() -> pd.DataFrame:
    p, a, b, c = "Placebo", "Lumoxib", "Mavoprofen", "Nerradol"
    compared = [
        (150, p, a),
        (110, p, a, b),
        (180, p, b),
        (130, p, c),
        (160, p, b, c),
        (200, a, c),
        (140, p, a),
    ]
    arms = _arms({f"QUARRY-{k + 1}": study for k, study in enumerate(compared)})
    schedules = [(0, 1, 2, 4, 8, 12), (0, 1, 2, 6, 12, 24), (0, 0.5, 1, 2, 4, 6)]
    visits = [(study, t) for k, study in enumerate(arms["study"].unique()) for t in schedules[k % 3]]
    return arms.merge(pd.DataFrame(visits, columns=["study", "time"])).assign(sd=1.8)


def _inconsistent() -> pd.DataFrame:
    p, a, b, c, d = "Placebo", "Orvastat", "Pelistat", "Quenapril", "Rovapril"
    pairs = [(p, a), (p, b), (a, b), (p, c), (p, d), (c, d)] * 3
    arms = _arms({f"RIDGE-{k + 1}": (150 + 40 * (k % 5), *pair) for k, pair in enumerate(pairs)})
    return arms.assign(sd=8.0)


def _survival() -> pd.DataFrame:
    p, a, b, c = "Chemotherapy", "Sorvalimab", "Tevatinib", "Ulmarisib"
    compared = [(300, p, a), (240, p, a), (280, p, b), (220, p, b, c), (260, p, c), (250, a, b)]
    return _arms({f"SUMMIT-{k + 1}": study for k, study in enumerate(compared)})


_WEEKS = (2, 4, 8, 12, 16, 20, 26, 28, 36, 40, 52, 68)
_DIRECT = {"Orvastat vs Placebo": -3, "Pelistat vs Placebo": -5, "Pelistat vs Orvastat": 3.5}
_DIRECT |= {"Quenapril vs Placebo": -4, "Rovapril vs Placebo": -6, "Rovapril vs Quenapril": -2}

SIMULATED: dict[str, Simulated] = {
    "weight_loss": _record(
        "Percentage change in body weight by week: 8 studies of 3 agents at several doses (mg), one without "
        "placebo, with each arm's observed correlations. Lower is better.",
        "emax(t) ~ dose_emax(agent) + (1|arm)",
        {"emax.study": "Normal(-3.5, 0.6)", "et50.study": "Normal(2.5, 0.15)", "emax.sd": 0.8, "et50.sd": 0.1}
        | _each("emax.max_effect", {"Alvotide": -12, "Brenatide": -19, "Corlatide": -25})
        | _each("emax.ed50", {"Alvotide": 1.2, "Brenatide": 6, "Corlatide": 0.8})
        | _each("et50.max_effect", {"Alvotide": 0.4, "Brenatide": 0.6, "Corlatide": 0.8})
        | _each("et50.ed50", {"Alvotide": 1.2, "Brenatide": 6, "Corlatide": 0.8})
        | {"cor": 0},
        _weight_loss,
        1,
        covariance=patient_covariance(_WEEKS),
    ),
    "response": _record(
        "Responders among patients: 18 studies of 5 treatments in 2 classes, with loops. Treatments work less "
        "well in studies of greater mean age. Higher is better.",
        "y ~ treatment + center(age) + (1|arm)",
        {"study": "Normal(-1.2, 0.3)", "sd": 0.15, "center(age)": -0.04}
        | _each(
            "effect", {"Dalumab": 1.3, "Elvimab": 1.5, "Fenitinib": 0.6, "Gorutinib": 0.8, "Halotinib": 0.9}
        ),
        _response,
        1,
    ),
    "migraine": _record(
        "Patients free of pain at two hours: 14 studies of 3 agents, each at 5 doses (mg). Higher is better.",
        "y ~ dose_emax(agent) + (1|arm)",
        {"study": "Normal(-1.9, 0.25)", "sd": 0.12}
        | _each("max_effect", {"Ivotriptan": 2.0, "Jelutriptan": 2.4, "Kesogepant": 1.4})
        | _each("ed50", {"Ivotriptan": 35, "Jelutriptan": 4, "Kesogepant": 25}),
        _migraine,
        1,
    ),
    "pain": _record(
        "Pain scores from 0 to 10 by week, as absolute values from week 0: 7 studies of 3 treatments. Lower is "
        "better.",
        "emax(t) ~ treatment + ar1(t)",
        {
            "intercept": "Normal(6.5, 0.4)",
            "emax.study": "Normal(-1.6, 0.25)",
            "et50.study": "Normal(0.6, 0.15)",
        }
        | _each("emax.effect", {"Lumoxib": -1.4, "Mavoprofen": -0.9, "Nerradol": -1.8})
        | _each("et50.effect", {"Lumoxib": -0.5, "Mavoprofen": -0.7, "Nerradol": 0.2})
        | {"rho": 0.6},
        _pain,
        1,
    ),
    "inconsistent": _record(
        "Change in blood pressure (mmHg): 18 studies in two loops. In the loop of Placebo, Orvastat and Pelistat "
        "direct and indirect evidence differ by 5.5; the other loop is consistent. Lower is better.",
        "y ~ ume()",
        {"study": "Normal(-5, 1.5)"} | _each("effect", _DIRECT),
        _inconsistent,
        1,
    ),
    "survival": _record(
        "Deaths in 3-month intervals over 3 years: 6 studies of 4 treatments, with censoring. Hazards are not "
        "proportional: Sorvalimab's benefit grows with time and Tevatinib's fades.",
        "hazard_weibull(t) ~ treatment",
        {"b0.study": "Normal(-3.3, 0.15)", "b1.study": "Normal(0.2, 0.04)"}
        | _each("b0.effect", {"Sorvalimab": 0.35, "Tevatinib": -1.2, "Ulmarisib": -0.25})
        | _each("b1.effect", {"Sorvalimab": -0.4, "Tevatinib": 0.35, "Ulmarisib": 0}),
        _survival,
        1,
        times=range(3, 37, 3),
        dropout=0.008,
        reference="Chemotherapy",
    ),
}


def dose_time_network(studies: int = 10, agents: int = 3, visits: int = 8, seed: int = 1) -> Network:
    """Return a dose-time network of any size, made by ``emax(t) ~ dose_emax(agent) + (1|arm)``.

    Each study has placebo and three doses of one agent, seen over 52 weeks, with observed correlations. From its
    second study on, an agent is also compared with the next.
    """
    from mbnma.workflow.simulation.scenario import simulate

    if not (studies >= agents >= 1 and visits >= 2):
        raise MbnmaError("A dose-time network needs an agent, a study for each agent, and two visits.")
    rng = np.random.default_rng(seed)
    names = [f"Agent {k + 1}" for k in range(agents)]
    times = tuple(52 * np.linspace(0, 1, visits + 1)[1:] ** 1.5)
    tables = []
    for k in range(studies):
        turn, own = divmod(k, agents)
        doses = {names[(own + 1) % agents]: [2.0]} if turn else {}
        doses[names[own]] = [0.5, 2.0, 8.0] if turn % 2 else [0.25, 1.0, 4.0]
        n = visits + int(rng.integers(60, 300))
        tables.append(_dosed(f"Study {k + 1}", n, times, Placebo=[0], **doses))
    truth: dict[str, float | str] = {
        "emax.study": "Normal(-3.5, 0.6)",
        "emax.max_effect": "Uniform(-25, -10)",
        "et50.study": "Normal(2.5, 0.15)",
        "et50.max_effect": "Uniform(0.3, 0.8)",
        "ed50": "LogNormal(0, 0.3)",
    }
    truth |= {"emax.sd": 0.8, "et50.sd": 0.1, "cor": 0}
    design = pd.concat(tables, ignore_index=True)
    formula = SIMULATED["weight_loss"].formula
    return simulate(formula, design, truth, rng, covariance=patient_covariance(times))
