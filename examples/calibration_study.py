"""Simulation-based calibration: draw the truth from the priors, fit, and see whether its ranks are uniform.

    python examples/calibration_study.py --folder replicates/

The priors are written out, because the defaults scale with the data and so cannot be drawn from beforehand.
"""

import argparse

import pandas as pd

import mbnma


def arms(studies, columns, **sizes):
    rows = [(k + 1, *arm) for k, study in enumerate(studies) for arm in study]
    return pd.DataFrame(rows, columns=["study", *columns]).assign(**sizes)


DOSES = [[("Placebo", 0), *((agent, d) for d in doses)] for agent in "AB" for doses in ([0.5, 2, 8], [1, 4])]
TREATMENTS = [[("Placebo",), *zip(names, strict=True)] for names in ("A", "A", "B", "AB", "C", "BC", "AC")]
MODELS = {
    "dose-time": (
        "emax(t) ~ dose_emax(agent) + (1|arm) + ar1(t); et50 ~ dose_loglinear(agent) + (1|arm)",
        arms(DOSES, ["agent", "dose"], se=0.4),
        {"times": [2, 6, 12, 26, 52]},
        {
            "emax.study": "Normal(-4, 1)",
            "et50.study": "Normal(2.3, 0.3)",
            "max_effect": "Normal(-12, 3)",
            "ed50": "LogNormal(0.3, 0.5)",
            "slope": "Normal(0, 0.2)",
            "emax.sd": "HalfNormal(0.7)",
            "et50.sd": "HalfNormal(0.15)",
            "cor": "LKJ(2)",
            "rho": "Beta(4, 3)",
        },
    ),
    "binomial": (
        "y ~ treatment + (1|arm)",
        arms(TREATMENTS, ["treatment"], n=80),
        {},
        {"study": "Normal(-1, 1)", "effect": "Normal(0, 1)", "sd": "HalfNormal(0.5)"},
    ),
    "survival": (
        "hazard_weibull(t) ~ treatment + (1|arm); b1 ~ treatment",
        arms(TREATMENTS, ["treatment"], n=120),
        {"times": range(4, 25, 4), "dropout": 0.01, "censoring": "end"},
        {
            "b0.study": "Normal(-3, 0.4)",
            "b1.study": "Normal(0.1, 0.15)",
            "b0.effect": "Normal(0, 0.4)",
            "b1.effect": "Normal(0, 0.15)",
            "sd": "HalfNormal(0.25)",
        },
    ),
}


def calibrate(name, **options):
    """Rank each coefficient, and the log likelihood, which also shows whether the data were used."""
    formula, design, keywords, priors = MODELS[name]
    scenario = mbnma.Scenario(formula, design, priors, **keywords)
    targets = [*scenario.coefficients, "log_likelihood"]
    analysis = mbnma.Analysis(formula, priors)
    return mbnma.simulation_study({name: scenario}, {"true model": analysis}, targets, chains=2, **options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--folder", help="keeps finished replicates, so that a run can resume")
    parser.add_argument("--cores", type=int)
    options = vars(parser.parse_args())
    for name in MODELS:
        study = calibrate(name, **options)
        table = study.calibration.join(study.table["coverage"])
        print(table.round(3).to_string(), study.failures.to_string(), "", sep="\n\n", flush=True)
