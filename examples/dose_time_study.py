"""The simulation study of dose-time model-based network meta-analysis, by Strathe and colleagues.

    python examples/dose_time_study.py DESIGN_FOLDER --folder replicates/

DESIGN_FOLDER holds the authors' design, which is not distributed here: simulation_design.csv (study, agent, dose
and n for each arm) and simulation_patient_covariance.csv (a time column, and a column for each week).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import mbnma

MODEL = "exponential(t) ~ dose_emax(agent) + (1|arm){}; rate ~ dose_loglinear(agent) + (1|arm)"
WEEKS = [2, 4, 8, 12, 16, 20, 28, 36, 44, 52]
PHASE_2 = [1, 5, 8]

TRUTH = {"emax.study": -2.5, "rate.study": -2, "emax.sd": 0.5, "rate.sd": 0.2, "cor": 0.25}
for agent, effect, log_ed50, slope in [("A", -10, -2, -0.2), ("B", -15, -1.5, -0.4), ("C", -20, -0.75, -0.8)]:
    TRUTH |= {f"max_effect[{agent}]": effect, f"ed50[{agent}]": np.exp(log_ed50), f"slope[{agent}]": slope}

ANALYSES = {
    "independent": MODEL.format(""),
    "AR-1": MODEL.format(" + ar1(t)"),
    "observed": MODEL.format(" + observed()"),
    "time only": mbnma.Analysis("exponential(t) ~ treatment + (1|arm)", without=PHASE_2),
    "week 52": mbnma.Analysis("y ~ treatment + (1|arm)", without=PHASE_2, at=52),
}
TARGETS = {
    "A 1 - C 2, emax": mbnma.Target(("A", 1), ("C", 2), parameter="emax"),
    "B 3 - C 2, emax": mbnma.Target(("B", 3), ("C", 2), parameter="emax"),
    "A 1 - C 2, week 52": mbnma.Target(("A", 1), ("C", 2), time=52),
    "B 3 - C 2, week 52": mbnma.Target(("B", 3), ("C", 2), time=52),
}


def scenarios(source):
    everything = pd.read_csv(source / "simulation_design.csv").merge(
        pd.DataFrame({"time": WEEKS}), how="cross"
    )
    cut = everything.query("study != 8 or time <= 28")
    designs = {
        "1 everything": everything,
        "2 study 8 cut": cut,
        "3 phase 2 of C only": cut.query("study < 9"),
    }
    covariance = source / "simulation_patient_covariance.csv"
    return {
        name: mbnma.Scenario(MODEL.format(""), design, TRUTH, covariance=covariance)
        for name, design in designs.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("design_folder", type=Path)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--folder", help="keeps finished replicates, so that a run can resume")
    parser.add_argument("--cores", type=int)
    options = vars(parser.parse_args())
    source = options.pop("design_folder")
    study = mbnma.simulation_study(scenarios(source), ANALYSES, TARGETS, chains=2, **options)
    print(study.table.round(3).to_string(), study.failures.to_string(), sep="\n\n")
