"""The simulation study of survival network meta-analysis, by Prajapati, Stamey and Seaman (2019).

    python examples/survival_study.py --folder replicates/

The paper gives the sizes and the Gompertz values. The layout and the other two scenarios' values are ours.
"""

import argparse
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

import mbnma

TREATMENTS = "ABCDE"
# One two-arm study for each of the ten pairs.
DESIGN = pd.DataFrame(
    [(k + 1, name, 300) for k, pair in enumerate(combinations(TREATMENTS, 2)) for name in pair],
    columns=["study", "treatment", "n"],
)
SCALE, SHAPE = np.array([75, 75.067, 75.133, 75.2, 75.267]), np.array([10, 10.1, 10.2, 10.3, 10.4])
WEIBULL_SCALE, WEIBULL_SHAPE = np.linspace(20, 20.4, 5), np.linspace(1.5, 1.54, 5)
COEFFICIENTS = {
    "Gompertz": {"b0": -np.log(SCALE), "b1": 1 / SHAPE},  # h = exp(t / shape) / scale
    "exponential": {"b0": -np.log(WEIBULL_SCALE)},  # h = 1 / scale
    "Weibull": {  # S = exp(-(t / scale)^shape)
        "b0": np.log(WEIBULL_SHAPE) - WEIBULL_SHAPE * np.log(WEIBULL_SCALE),
        "b1": WEIBULL_SHAPE - 1,
    },
}
ANALYSES = {name: f"hazard_{name.lower()}(t) ~ treatment" for name in COEFFICIENTS}
TARGETS = {
    f"{b} of {t}": mbnma.Target(t, parameter=b, absolute=True) for b in ("b0", "b1") for t in TREATMENTS
}


def scenario(name):
    truth = {}
    for b, values in COEFFICIENTS[name].items():
        truth[f"{b}.study"] = values[0]
        truth |= {f"{b}.effect[{t}]": v - values[0] for t, v in zip(TREATMENTS[1:], values[1:], strict=True)}
    return mbnma.Scenario(ANALYSES[name], DESIGN, truth, times=range(1, 31), reference="A")


def in_published_units(study):
    """Measure the Gompertz model's scale and shape. Medians and limits pass through a monotone function."""
    rows = study.estimates.query("scenario == analysis == 'Gompertz'").copy()
    scale = rows["target"].str.startswith("b0")
    for column, source in (("truth", "truth"), ("median", "median"), ("lower", "upper"), ("upper", "lower")):
        given = study.estimates[source][rows.index]
        rows[column] = np.where(scale, np.exp(-given), 1 / given)
    rows["target"] = rows["target"].str.replace("b0", "scale").str.replace("b1", "shape")
    return replace(study, estimates=rows).table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--folder", help="keeps finished replicates, so that a run can resume")
    parser.add_argument("--cores", type=int)
    options = vars(parser.parse_args())
    options |= {"select": ("dic", "elpd"), "chains": 2}
    for name in COEFFICIENTS:
        published = name == "Gompertz"
        study = mbnma.simulation_study(
            {name: scenario(name)}, ANALYSES, TARGETS if published else None, **options
        )
        own = in_published_units(study) if published else study.table.query("scenario == analysis")
        for table in (own, study.selection, study.failures):
            print(table.round(3).to_string(), end="\n\n", flush=True)
