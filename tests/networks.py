"""Small seeded networks. Each has a four-arm study, studies without placebo and a repeated treatment.

`table(kind)` is the data, and `network(kind)` its Network. Agents A and B are of one class and C of another,
each with three doses. Studies have the covariates `age` and `region`.
"""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit

from mbnma import Network

KINDS = (
    "means",  # one mean for each arm
    "contrasts",  # the same, with four studies as differences from their first arm
    "binomial",
    "poisson",
    "changes",  # changes from baseline over time
    "absolute",  # absolute values over time
    "mixed",  # some studies of each
    "responders",  # binomial over time
    "survival",
)
PLACEBO = ("Placebo", 0)
STUDIES = {
    "S1": [PLACEBO, ("A", 10), ("A", 20), ("A", 40)],
    "S2": [PLACEBO, ("B", 1), ("B", 4)],
    "S3": [("A", 20), ("B", 4)],
    "S4": [PLACEBO, ("C", 5), ("C", 50)],
    "S5": [PLACEBO, ("A", 10)],
    "S6": [PLACEBO, ("B", 2)],
    "S7": [("A", 40), ("B", 1), ("C", 20)],
    "S8": [PLACEBO, ("C", 20), ("C", 20)],
    "S9": [PLACEBO, ("B", 2), ("C", 5)],
    "S10": [PLACEBO, ("A", 40)],
    "S11": [PLACEBO, ("C", 50)],
    "S12": [PLACEBO, ("B", 4)],
}
AGENTS = {"Placebo": (0, 1, "Placebo"), "A": (1.0, 15, "K1"), "B": (1.5, 2, "K1"), "C": (0.6, 10, "K2")}
SCHEDULES = ([2, 4, 8, 12, 24], [2, 4, 12, 52], [1, 4, 8, 16, 26])
CONTRAST_STUDIES = ("S1", "S3", "S5", "S7")


def table(kind="changes", seed=0):
    rng, arms = np.random.default_rng(seed), []
    for number, (study, given) in enumerate(STUDIES.items()):
        level, age = rng.normal(0, 0.3), rng.uniform(40, 70)
        for position, (agent, dose) in enumerate(given):
            top, ed50, agent_class = AGENTS[agent]
            effect = level + top * dose / (ed50 + dose) + rng.normal(0, 0.08)
            labels = {
                "study": study,
                "arm": f"arm{position}",
                "treatment": f"{agent} {dose}" if dose else agent,
                "agent": agent,
                "dose": dose,
                "agent_class": agent_class,
                "age": age + rng.normal(),
                "region": ("east", "north", "west")[number % 3],
            }
            arms.append(pd.DataFrame(labels | _outcomes(kind, rng, effect, number, position)))
    data = pd.concat(arms, ignore_index=True)
    if kind == "contrasts":
        first = data.groupby("study")[["y", "se"]].transform("first")
        chosen, later = data["study"].isin(CONTRAST_STUDIES), data["arm"] != "arm0"
        data.loc[chosen, "y"] = (data["y"] - first["y"]).where(later)
        data.loc[chosen & later, "se"] = np.hypot(data["se"], first["se"])
    return data


def _outcomes(kind, rng, effect, number, position):
    n = int(rng.integers(60, 200))
    if kind in ("means", "contrasts"):
        se = rng.uniform(0.8, 1.2) / np.sqrt(n)
        return {"y": [5 + effect + se * rng.normal()], "se": se, "n": n}
    if kind == "binomial":
        return {"events": [rng.binomial(n, expit(effect - 1.5))], "n": n}
    if kind == "poisson":
        return {"events": [rng.poisson(n * np.exp(effect - 1.5))], "exposure": float(n)}
    if kind == "survival":
        edges = np.array([0, 1, 3, 6, 12, 24.0]) * (1 + number % 2 / 2)
        at_risk, events, censored = [2 * n], [], []
        for hazard in np.diff((edges / 14) ** 0.8) * np.exp(-effect / 2):
            censored.append(rng.binomial(at_risk[-1], 0.04))
            events.append(rng.binomial(at_risk[-1] - censored[-1], -np.expm1(-hazard)))
            at_risk.append(at_risk[-1] - events[-1] - censored[-1])
        counts = {"events": events, "at_risk": at_risk[:-1], "censored": censored}
        return {"time": edges[:-1], "dt": np.diff(edges)} | counts

    absolute = kind in ("absolute", "responders") or (kind == "mixed" and number % 2 == 1)
    time = np.array([0] * absolute + SCHEDULES[number % 3], float)
    time = time[:-1] if position == 2 else time  # arms need not share their visits
    course = (1 + effect) * time / (5 + time)
    if kind == "responders":
        return {"time": time, "events": rng.binomial(n, expit(course - 2)), "n": n}
    se = rng.uniform(0.6, 1.0, len(time)) / np.sqrt(n)
    return {"time": time, "y": 10 * absolute - 2 * course + se * rng.normal(size=len(time)), "se": se, "n": n}


def correlations(data):
    """Return a table of correlations between the visits of each arm, which differ from arm to arm."""
    rows = []
    for (study, arm, treatment), visits in data.groupby(["study", "arm", "treatment"]):
        lasting = 0.1 + int(arm[-1]) / 10
        for first, second in combinations(sorted(visits["time"]), 2):
            value = lasting + (0.9 - lasting) * 0.8 ** (second - first)
            rows.append((study, arm, treatment, first, second, value))
    return pd.DataFrame(rows, columns=["study", "arm", "treatment", "time1", "time2", "correlation"])


def network_of(data, kind, **keywords):
    """Return the Network of a table of the given kind, which a test may have changed."""
    if kind in ("changes", "absolute", "mixed"):
        keywords = {"correlations": correlations(data), "absolute": kind == "absolute"} | keywords
    return Network(data, **keywords)


@cache
def network(kind="changes", seed=0):
    return network_of(table(kind, seed), kind)
