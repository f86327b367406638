import gc
import runpy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mbnma
from mbnma import Analysis, MbnmaError, Scenario, Target
from mbnma.workflow.simulation import measures

EXAMPLES = Path(__file__).parents[2] / "examples"
DESIGN = pd.DataFrame(
    {"study": [1, 1, 2, 2, 3, 3], "treatment": ["Placebo", "A"] * 2 + ["Placebo", "B"], "se": 1}
)
TRUTH = {"study": 0, "effect[A]": 9, "effect[B]": 5}
COMMON = Analysis("y ~ treatment", "vague")


def run(scenarios=None, analyses=COMMON, targets=None, replicates=3, **options):
    scenarios = scenarios or {"one": Scenario("y ~ treatment", DESIGN, TRUTH)}
    return mbnma.simulation_study(scenarios, analyses, targets, replicates, **{"chains": 2} | options)


class Counting(ThreadPoolExecutor):
    """Counts its jobs, and is interrupted at the one after `most`."""

    def __init__(self, most=np.inf):
        super().__init__(1)
        self.most, self.jobs = most, 0

    def submit(self, function, job):
        def counted():
            if self.jobs >= self.most:
                raise KeyboardInterrupt
            self.jobs += 1
            return function(job)

        return super().submit(counted)


def test_measures_and_their_errors_match_theory():
    n, rng = 20000, np.random.default_rng(0)
    x = 3 + 2 * rng.standard_normal(n)
    rows = pd.DataFrame({"truth": 3.0, "median": x, "lower": x - 2, "upper": x + 2}).reindex(
        range(n + n // 4)
    )
    row = measures.performance(rows.assign(scenario="s", analysis="a", target="t")).iloc[0]
    half, inside = stats.halfnorm(scale=2), 2 * stats.norm.cdf(1) - 1
    expected = {
        "bias": (0, 2),
        "rmse": (2, np.sqrt(2)),
        "mad": (half.median(), 0.5 / half.pdf(half.median())),
        "coverage": (inside, np.sqrt(inside * (1 - inside))),
    }
    for name, (value, sd) in expected.items():
        assert row[name] == pytest.approx(value, abs=3 * sd / np.sqrt(n))
        assert row[f"{name}_mcse"] == pytest.approx(sd / np.sqrt(n), rel=0.2)
    assert (row["used"], row["failed"], row["width"]) == (n, 0.2, pytest.approx(4))


def test_a_replicate_with_a_failed_candidate_is_undecided():
    fits = pd.DataFrame({"replicate": [1, 1, 2, 2], "analysis": list("abab"), "dic": [5, 3, 1, np.nan]})
    assert list(measures.selection(fits.assign(scenario="s"), {"dic": -1})["share"]) == [0, 0.5, 0.5]


def test_a_study_measures_selects_counts_failures_and_draws():
    analyses = {
        "$common{$": COMMON,
        "none": "y ~ 0",
        "part": Analysis("y ~ treatment", without=3),
        "unfit": Analysis("y ~ treatment", without=[1, 2, 3]),
    }
    scenarios = {"$one{$": Scenario("y ~ treatment", DESIGN, TRUTH)}
    study = run(
        scenarios, analyses, {"$A{$": "y.effect[A]", "A - B": Target("A", "B")}, select=("dic", "elpd")
    )
    table = study.table.loc["$one{$"]
    assert list(table["truth"]) == [9, 4] * 4 and list(table["used"]) == [3, 3, 0, 3, 3, 0, 0, 0]
    np.testing.assert_allclose(table.loc["$common{$", "width"], 3.92 * np.sqrt([1, 3]), rtol=0.06)
    assert table.loc[("none", "A - B"), "bias"] == -4
    assert list(study.failures["error"]) == [0, 0, 0, 3] and "3 failed" in repr(study)
    assert list(study.selection["share"]) == [1, 0, 0] * 2
    for figure, panels in ((study.plot(), 14), (study.plot_ranks(), 4)):
        figure.savefig(BytesIO(), dpi=30)
        assert len(figure.axes) == panels


def test_fits_that_do_not_converge_give_no_estimate():
    study = run(draws=20, rounds=1)
    assert list(study.failures["not converged"]) == [3] and "ESS" in study.failures["note"].iloc[0]
    assert (study.table["failed"] == 1).all() and study.table["bias"].isna().all()


def test_seeds_ignore_workers_order_and_other_scenarios():
    one, two = (Scenario("y ~ treatment", DESIGN, TRUTH) for _ in range(2))
    alone = run({"one": one}, {"c": COMMON}, replicates=2, cores=1).estimates
    among = run({"two": two, "one": one}, {"n": "y ~ 0", "c": COMMON}, cores=3).estimates
    same = among.query("scenario == 'one' and analysis == 'c' and replicate < 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, same)
    assert among["median"].dropna().is_unique


def test_an_interrupted_study_resumes_and_runs_damaged_replicates_again(tmp_path):
    with Counting(2) as executor, pytest.raises(KeyboardInterrupt):
        run(replicates=4, folder=tmp_path, executor=executor)
    first, *rest = sorted(tmp_path.iterdir())
    first.write_text(first.read_text().replace("9.0", "8.0"))
    with Counting() as executor:
        resumed = run(replicates=4, folder=tmp_path, executor=executor)
    assert executor.jobs == 4 - len(rest)
    pd.testing.assert_frame_equal(resumed.estimates, run(replicates=4).estimates)


def test_a_folder_never_serves_other_settings(tmp_path):
    changes = [
        {},
        {"seed": 2},
        {"draws": 900},
        {"prob": 0.9},
        {"analyses": Analysis("y ~ treatment")},
        {"targets": {"y.effect[A]": Target("B")}},
        {"scenarios": {"one": Scenario("y ~ treatment", DESIGN, TRUTH | {"study": 1})}},
        {"scenarios": {"one": Scenario("y ~ treatment", DESIGN.assign(se=2), TRUTH)}},
    ]
    with Counting() as executor:
        for change in changes * 2:
            run(replicates=1, folder=tmp_path, executor=executor, **change)
    assert executor.jobs == len(changes)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"targets": ["y.efect[A]"]}, r"Did you mean 'y.effect\[A\]'"),
        ({"targets": {"t": Target("C")}}, "no treatment 'C'"),
        ({"analyses": "y ~ dose_emax(agent)"}, "needs agent and dose"),
        ({"analyses": Analysis("y ~ treatment", {"sd": "HalfNormal(1)"})}, "matches nothing"),
        ({"analyses": Analysis("y ~ treatment", without=[9])}, "leaves out 9"),
        ({"analyses": [COMMON, "y ~ treatment"]}, "same name"),
        ({"scenarios": {"one": DESIGN}}, "mbnma.Scenario"),
        ({"select": "dic"}, "two analyses"),
        ({"replicates": 0}, "at least 1"),
        ({"draw": 10}, "Did you mean 'draws'"),
    ],
)
def test_mistakes_are_refused_before_any_fit(change, words):
    with pytest.raises(MbnmaError, match=words):
        run(**change, executor=object())


def test_ranks_are_uniform_only_under_the_true_priors():
    priors = {"study": "Normal(0, 1)", "effect": "Normal(0, 1)"}
    wrong = Analysis("y ~ treatment", priors | {"effect": "Normal(3, 0.5)"})
    scenario = {"s": Scenario("y ~ treatment", DESIGN.assign(n=20).drop(columns="se"), priors)}
    analyses = {"right": Analysis("y ~ treatment", priors), "wrong": wrong}
    p = run(scenario, analyses, ["y.effect[B]", "log_likelihood"], 25).calibration.loc["s", "p"]
    assert p["right"].min() > 0.01 and p["wrong"].max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dose-time", "binomial", "survival"])
def test_the_sampler_is_calibrated(name):
    table = runpy.run_path(EXAMPLES / "calibration_study.py")["calibrate"](name, replicates=40).calibration
    assert table["used"].min() >= 38 and table["p_adjusted"].min() > 0.01


@pytest.mark.slow
def test_memory_holds_no_draws():
    def peak(replicates):
        gc.collect()
        tracemalloc.start()
        run(replicates=replicates, cores=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    one_fit = 2 * 1000 * 5 * 8
    assert (peak(70) - peak(30)) / 40 < one_fit / 4


def test_the_dose_time_example_has_the_published_targets(shared_data):
    example = runpy.run_path(EXAMPLES / "dose_time_study.py")
    scenarios = example["scenarios"](shared_data)
    analyses = {"week 52": example["ANALYSES"]["week 52"]}
    table = run(scenarios, analyses, example["TARGETS"], 1, draws=20, rounds=1).table
    np.testing.assert_allclose(
        table["truth"].to_numpy().reshape(3, 4)[:, :2], [[7.371, 2.217]] * 3, atol=5e-4
    )


def test_the_survival_example_has_the_published_scales_and_shapes():
    example = runpy.run_path(EXAMPLES / "survival_study.py")
    analyses = {"Gompertz": example["ANALYSES"]["Gompertz"]}
    study = run({"Gompertz": example["scenario"]("Gompertz")}, analyses, example["TARGETS"], 1)
    table = example["in_published_units"](study)
    np.testing.assert_allclose(table["truth"], [*example["SCALE"], *example["SHAPE"]])
    assert (table["width"] > 0).all() and (table["rmse"] < table["width"]).all()
