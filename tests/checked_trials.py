"""Small simulated networks for the tests of checks and of consistency."""

import numpy as np
import pandas as pd

import mbnma

EFFECTS = {"P": 0.0, "A": -1.0, "B": -1.5, "C": -2.0, "D": -0.5}
TRIANGLE = ["PA", "PB", "AB"] * 3
VISITS = np.array([1.0, 2, 4, 8])
FLAT = {"study": "Normal(0, 100)", "effect": "Normal(0, 100)"}
QUIET = {"seed": 1, "progressbar": False}


def arm_means(studies=TRIANGLE, seed=0, se=0.2, sd=0.0, conflict=0.0):
    """Each string is a study's arms. `conflict` is added to B in the studies of A against B."""
    rng, rows = np.random.default_rng(seed), []
    for number, names in enumerate(studies):
        level = rng.normal()
        for position, name in enumerate(names):
            mean = (
                level
                + EFFECTS[name]
                + conflict * (names == "AB" and name == "B")
                + rng.normal(0, sd / 2**0.5)
            )
            spread = se * (1 + position / 5)
            rows.append((f"S{number}", name, rng.normal(mean, spread), spread))
    return pd.DataFrame(rows, columns=["study", "treatment", "y", "se"])


def time_courses(studies=TRIANGLE, seed=0, **options):
    """The arm means as the slopes of straight lines, seen with correlated errors."""
    rng, table = np.random.default_rng(seed), arm_means(studies, seed, se=1e-9, **options)
    errors = rng.multivariate_normal(np.zeros(4), 0.09 * 0.6 ** np.abs(VISITS[:, None] - VISITS), len(table))
    table = table.merge(pd.DataFrame({"time": VISITS}), how="cross")
    return table.assign(y=table["y"] * table["time"] + errors.ravel(), se=0.3)


def counts(studies=TRIANGLE, seed=0):
    table = arm_means(studies, seed, se=1e-9)
    events = np.random.default_rng(seed).binomial(80, 1 / (1 + np.exp(1 - table.pop("y") / 2)))
    return table.drop(columns="se").assign(events=events, n=80)


def as_contrasts(table):
    """Restate arm means against each study's first arm, which keeps only its own SE."""
    first = table.groupby("study")[["y", "se"]].transform("first")
    later = table["study"].duplicated()
    return table.assign(
        y=(table["y"] - first["y"]).where(later),
        se=np.hypot(table["se"], first["se"]).where(later, table["se"]),
    )


def network(table, **keywords):
    return mbnma.Network(table, reference="P", **({"absolute": False} if "time" in table else {}), **keywords)


def fitted(formula, table, priors=None, link=None, **settings):
    return mbnma.fit(formula, network(table), priors, link, **QUIET, **settings)


def survival(seed=0):
    rng, rows = np.random.default_rng(seed), []
    for study, treatment in arm_means(["PA", "PB", "AB"])[["study", "treatment"]].to_numpy():
        at_risk = 200
        for time in range(0, 10, 2):
            events, censored = rng.binomial(at_risk, 0.2 * np.exp(EFFECTS[treatment] / 3)), 3
            rows.append((study, treatment, time, 2, at_risk, events, censored))
            at_risk -= events + censored
    columns = ["study", "treatment", "time", "dt", "at_risk", "events", "censored"]
    return mbnma.Network(pd.DataFrame(rows, columns=columns), reference="P")
