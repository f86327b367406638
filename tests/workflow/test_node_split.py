"""Node-splitting against Bucher's closed form, planted conflicts and multinma's published results."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from checked_trials import FLAT, QUIET, TRIANGLE, arm_means, as_contrasts, network, survival, time_courses
from scipy import stats

import mbnma


def split(table, formula="y ~ treatment", priors=FLAT, **options):
    return mbnma.node_split(formula, network(table), priors, **(QUIET | options))


def pairs(table):
    return list(zip(table["treatment"], table["versus"], strict=True))


def pooled(table, names):
    """Return the inverse-variance mean, and its variance, of the studies of one comparison."""
    studies = table.groupby("study").filter(lambda study: "".join(study["treatment"]) == names)
    contrasts = as_contrasts(studies).dropna()
    weight = contrasts["se"] ** -2
    return np.average(contrasts["y"], weights=weight), 1 / weight.sum()


@pytest.mark.parametrize("form", [as_contrasts, lambda table: table])
def test_a_triangle_gives_buchers_answer(form):
    table = arm_means(conflict=0.4)
    result = split(form(table), priors={"effect": FLAT["effect"]}, draws=3000)
    assert pairs(result) == [("A", "P"), ("B", "P"), ("B", "A")]
    (direct, v_direct), (a, v_a), (b, v_b) = (pooled(table, names) for names in ("AB", "PA", "PB"))
    difference, sd = direct - (b - a), np.sqrt(v_direct + v_a + v_b)
    row = result.iloc[2]
    columns = ["direct", "direct_sd", "indirect", "indirect_sd", "difference", "difference_upper"]
    expected = [direct, v_direct**0.5, b - a, (v_a + v_b) ** 0.5, difference, difference + 1.96 * sd]
    np.testing.assert_allclose(row[columns].astype(float), expected, atol=0.025)
    np.testing.assert_allclose(result["p"], 2 * stats.norm.sf(abs(difference) / sd), atol=0.03)
    assert row["network"] == pytest.approx(
        np.average([direct, b - a], weights=[v_a + v_b, v_direct]), abs=0.015
    )
    assert (row["studies"], row["via"], row["converged"]) == (3, "network", True)


@pytest.mark.parametrize("studies", [["PA", "PB"], ["PAB"], ["PAB", "PAB", "PC"]])
def test_a_network_without_an_independent_loop_says_so(studies):
    with pytest.raises(mbnma.MbnmaError, match="No comparison has both"):
        split(arm_means(studies))


def test_a_multi_arm_study_is_direct_evidence_for_all_its_pairs():
    assert pairs(split(arm_means(["PAB", "PA", "PB", "BC"]))) == [("B", "A")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ ume()"}, "no indirect evidence"),
        ({"formula": "y ~ 0", "priors": None}, "no treatment effects"),
        ({"comparisons": [("C", "P")]}, "no study compares them"),
        ({"comparisons": [("C", "B")]}, "no evidence joins them"),
        ({"comparisons": [("a", "P")]}, "Did you mean 'A'"),
        ({"comparisons": "AB"}, "must be pairs"),
        ({"comparisons": [("A", "B"), ("C",)]}, "must be pairs"),
        ({"parameters": "emax"}, "no curve parameter"),
        ({"priors": {"emax.omega": "Normal(0, 1)"}}, "matches nothing"),
        ({"seed": -1}, "seed must be"),
        ({"drows": 100}, "Did you mean 'draws'"),
    ],
)
def test_refusals_name_their_cause(options, message):
    with pytest.raises(mbnma.MbnmaError, match=message):
        split(arm_means([*TRIANGLE, "BC"]), **options)


def test_a_row_depends_on_neither_the_others_nor_the_workers():
    table = arm_means()
    alone = split(table.sample(frac=1, random_state=0), comparisons=("B", "A"), cores=1)
    pd.testing.assert_frame_equal(alone, split(table, cores=2).iloc[2:].reset_index(drop=True))
    reverse = split(table, comparisons=[("A", "B")])
    np.testing.assert_allclose(reverse[["direct", "indirect"]], -alone[["direct", "indirect"]], atol=0.02)


@pytest.mark.slow
def test_processes_give_the_rows_that_threads_give():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pd.testing.assert_frame_equal(split(arm_means(), executor=pool), split(arm_means()))


def test_the_difference_takes_its_own_prior_or_an_even_one_on_effects():
    def difference(**priors):
        return split(arm_means(conflict=-2), priors=priors, comparisons=("B", "A")).iloc[0]

    assert difference(omega="Normal(0, 0.001)")["difference_sd"] < 0.002
    assert difference(effect="Normal(0, 0.001)")["difference_sd"] < 0.002
    assert difference(effect="Normal(-1, 0.001)")["difference"] < -2


def test_a_conflict_is_found_in_the_parameter_that_has_it():
    result = split(
        time_courses(conflict=0.5), "poly(t, 2) ~ treatment + ar1(t)", None, comparisons=("B", "A")
    )
    assert list(result["parameter"]) == ["b1", "b2"]
    assert list(result["p"] < 0.01) == [True, False]


@pytest.mark.filterwarnings("ignore::mbnma.ConvergenceWarning")
def test_a_pooled_shape_can_be_split_beside_a_treatment_that_is_seen_once():
    table = time_courses([*TRIANGLE, "PC"]).query("study != 'S9' or time == 8")
    formula = 'emax(t) ~ treatment; et50 ~ treatment(effect="exchangeable")'
    result = split(table, formula, None, comparisons=("B", "A"), draws=10, rounds=1)
    assert list(result["parameter"]) == ["emax", "et50"]


def test_survival_splits_the_parameters_that_have_effects():
    result = mbnma.node_split(
        "hazard_weibull(t) ~ treatment; b1 ~ 0", survival(), comparisons=("B", "A"), **QUIET
    )
    assert list(result["parameter"]) == ["b0"]
    assert result["direct_lower"][0] < -0.5 / 3 < result["direct_upper"][0]


def test_a_dose_curve_is_indirect_evidence_where_it_has_doses_to_spare():
    arms = [("A", 1, -1.0), ("A", 2, -2.0), ("A", 4, -2.5), ("B", 1, -1.0)]
    rows = [(k, agent, d, y * (d > 0), 0.1) for k, (agent, dose, y) in enumerate(arms) for d in (0, dose)]
    table = pd.DataFrame(rows, columns=["study", "agent", "dose", "y", "se"])
    result = mbnma.node_split("y ~ dose_linear(agent)", table, "vague", **QUIET)
    assert list(result["via"]) == ["model"] * 3
    np.testing.assert_allclose(result.loc[2, ["direct", "indirect"]].astype(float), [-2.5, -4], atol=0.03)
    with pytest.raises(mbnma.MbnmaError, match="No comparison has both"):
        mbnma.node_split("y ~ treatment", table, **QUIET)


def test_rows_that_repeat_a_test_are_marked():
    table = pd.DataFrame({"study": 1, "agent": "A", "dose": [0, 1, 2], "y": [0, -1, -1.5], "se": 0.1})
    result = mbnma.node_split("y ~ dose_linear(agent)", table, **QUIET)
    assert list(result["repeated"]) == [False, False, True]
    assert result["p"][1] == result["p"][2]


def test_a_failed_run_is_marked_and_announced():
    with pytest.warns(mbnma.ConvergenceWarning, match="B against A"):
        assert not split(arm_means(), draws=10, rounds=1)["converged"].any()


@pytest.mark.parametrize(
    ("replicates", "sd"),
    [(12, 0), *(pytest.param(200, sd, marks=pytest.mark.slow) for sd in (0, 0.2))],
)
def test_conflicts_are_found_and_false_alarms_are_as_rare_as_chance(replicates, sd):
    def flagged(conflict, count):
        formula = "y ~ treatment" + " + (1|arm)" * (sd > 0)
        tables = (arm_means(TRIANGLE * 2, seed, sd=sd, conflict=conflict) for seed in range(count))
        return sum(split(table, formula, None, comparisons=("B", "A"))["p"][0] < 0.05 for table in tables)

    false, found = flagged(0, replicates), flagged(1.2, replicates // 4)
    print(f"false alarms {false}/{replicates}, found {found}/{replicates // 4}")
    assert stats.binomtest(int(false), replicates, 0.05).pvalue > 0.01
    assert found >= 0.9 * (replicates // 4)


@pytest.mark.parametrize(
    ("case", "reference"),
    [("smoking_nodesplit_random", "No intervention"), ("thrombolytics_nodesplit_fixed", "SK")],
)
def test_multinmas_published_splits(case, reference, shared_data, shared_reference):
    data, _, effects = case.split("_")
    net = mbnma.Network(
        shared_data / f"nma_{data}.csv", study="studyn", treatment="trtc", reference=reference
    )
    formula, priors = (" + (1|arm)", {"sd": "HalfNormal(5)"}) if effects == "random" else ("", {})
    result = mbnma.node_split(f"y ~ treatment{formula}", net, FLAT | priors, **QUIET)
    result.index = result["treatment"] + " vs. " + result["versus"]
    published = pd.read_csv(shared_reference / "consistency.csv").query("case == @case")
    assert list(result.index) == list(published["level"].unique())

    columns = {"d_net": "network", "d_dir": "direct", "d_ind": "indirect", "omega": "difference", "tau": "sd"}
    for answer in published.itertuples():
        row = result.loc[answer.level]
        if answer.parameter == "p_value_upper_bound":
            assert row["p"] < answer.mean
        elif answer.parameter == "p_value":
            assert row["p"] == pytest.approx(answer.mean, abs=0.07)
        elif answer.parameter == "totresdev":
            assert row["residual_deviance"] == pytest.approx(answer.mean, abs=1.5)
        else:
            name = columns[answer.parameter]
            assert row[name] == pytest.approx(answer.mean, abs=0.15 * answer.sd + 0.005)
            assert name == "sd" or row[f"{name}_sd"] == pytest.approx(answer.sd, abs=0.1 * answer.sd + 0.005)
