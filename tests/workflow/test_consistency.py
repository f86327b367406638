"""The consistency table on planted conflicts, and against multinma's unrelated mean effects."""

import pandas as pd
import pytest
from checked_trials import FLAT, QUIET, TRIANGLE, arm_means, network, time_courses
from scipy import stats

import mbnma


def check(table, formula="y ~ treatment", priors=None, **options):
    return mbnma.consistency(formula, network(table), priors, **(QUIET | {"unit": None} | options))


def dose_ranging(doses):
    rows = [(k, "A", dose, -3 * dose / (0.5 + dose), 0.1) for k, arms in enumerate(doses) for dose in arms]
    return pd.DataFrame(rows, columns=["study", "agent", "dose", "y", "se"])


def test_a_conflict_inflates_the_sd_of_the_model_that_assumes_consistency():
    result = check(arm_means(TRIANGLE * 2, conflict=2), "y ~ treatment + (1|arm)")
    assert list(result.table["formula"]) == ["y ~ ume() + (1|arm)", "y ~ treatment + (1|arm)"]
    assert result.table.loc["ume", "y.sd_upper"] < result.table.loc["treatment", "y.sd_lower"]
    assert result.table.loc["ume", "dic"] == result.fits["ume"].dic()["dic"]


def test_a_wrong_dose_curve_shows_in_the_last_row_and_priors_go_where_they_apply():
    table = dose_ranging([(0, 1, 4), (0, 2), (1, 2), (0, 4), (2, 4), (0, 1)])
    priors = {"slope": "Normal(0, 7)", "effect": "Normal(0, 9)"}
    result = mbnma.consistency("y ~ dose_linear(agent)", table, priors, **QUIET)
    assert list(result.table.index) == list(result.fits) == ["ume", "treatment", "dose"]
    assert result.table.loc["dose", "dic"] > result.table.loc["treatment", "dic"] + 50
    assert result.table.loc["dose", "elpd_diff"] < -25
    assert result.fits["dose"].model.priors["y.slope"] == "Normal(0, 7)"
    assert result.fits["ume"].model.priors["y.effect"] == "Normal(0, 9)"
    with pytest.raises(mbnma.PriorError, match="slop"):
        mbnma.consistency("y ~ dose_linear(agent)", table, {"slop": "Normal(0, 1)"})


def test_a_model_that_the_trials_cannot_determine_keeps_its_row_and_reason():
    result = mbnma.consistency("y ~ dose_linear(agent)", dose_ranging([(0, 1), (2, 4)] * 2), **QUIET)
    assert list(result.fits) == ["ume", "dose"]
    assert "cannot determine" in result.table.loc["treatment", "note"]
    assert "cannot determine" in repr(result)


def test_the_other_terms_are_kept():
    result = check(time_courses(), "poly(t, 2) ~ treatment + ar1(visit); b2 ~ 0")
    assert result.table.loc["ume", "formula"] == "poly(t, 2) ~ ume() + ar1(visit); b2 ~ 0"


def test_a_network_without_loops_is_said_to_test_nothing():
    assert "no test" in check(arm_means(["PA", "PB", "PAB"])).table.loc["ume", "note"]


def test_a_failed_run_is_announced_and_has_no_elpd():
    with pytest.warns(mbnma.ConvergenceWarning):
        table = check(arm_means(), unit="visit", draws=10, rounds=1).table
    assert table["elpd"].isna().all() and not table["converged"].any()


@pytest.mark.parametrize("replicates", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_conflicts_are_found_and_false_alarms_are_as_rare_as_chance(replicates):
    def flagged(conflict, count):
        tables = (check(arm_means(TRIANGLE * 2, seed, conflict=conflict)).table for seed in range(count))
        return sum(table.loc["treatment", "dic"] - table.loc["ume", "dic"] > 3 for table in tables)

    false, found = flagged(0, replicates), flagged(1.2, replicates // 4)
    print(f"false alarms {false}/{replicates}, found {found}/{replicates // 4}")
    # One loop frees one coefficient, which gains a chi-square and costs 2.
    assert stats.binomtest(int(false), replicates, stats.chi2.sf(3 + 2, 1)).pvalue > 0.01
    assert found >= 0.9 * (replicates // 4)


@pytest.mark.parametrize(
    ("data", "reference", "formula", "priors"),
    [
        ("smoking", "No intervention", "y ~ treatment + (1|arm)", {"sd": "HalfNormal(5)"}),
        ("thrombolytics", "SK", "y ~ treatment", {}),
    ],
)
def test_multinmas_unrelated_mean_effects(data, reference, formula, priors, shared_data, shared_reference):
    net = mbnma.Network(
        shared_data / f"nma_{data}.csv", study="studyn", treatment="trtc", reference=reference
    )
    result = mbnma.consistency(formula, net, FLAT | priors, unit=None, **QUIET)
    answers = pd.read_csv(shared_reference / "consistency.csv").fillna({"level": ""})
    *coefficients, deviance = answers[answers["case"].str.startswith(f"{data}_ume")].itertuples()
    assert result.table.loc["ume", "residual_deviance"] == pytest.approx(deviance.mean, abs=1.5)
    summary = result.fits["ume"].summary().droplevel(["parameter", "term"])
    assert list(summary.index) == [answer.level.replace(" vs. ", " vs ") for answer in coefficients]
    for answer, row in zip(coefficients, summary.itertuples(), strict=True):
        assert row.mean == pytest.approx(answer.mean, abs=0.15 * answer.sd + 0.005)
        assert row.sd == pytest.approx(answer.sd, abs=0.12 * answer.sd + 0.005)
