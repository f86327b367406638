import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mbnma
from mbnma import DataError, FormulaError, MbnmaError, PriorError, simulate
from mbnma.datasets.simulated import SIMULATED, dose_time_network, patient_covariance

EXACT = 1e-9
TRUTH = {"study": -1.0, "effect[A]": 0.5, "effect[B]": 0.8}
DOSES = pd.DataFrame(
    [(1, "Placebo", 0), (1, "A", 1), (1, "A", 4), (2, "A", 2), (2, "A", 8)],
    columns=["study", "agent", "dose"],
)
CURVE = "emax(t) ~ dose_emax(agent); et50 ~ 0"
CURVE_TRUTH = {"emax.study": -2, "max_effect": -10, "ed50": 2, "et50.study": np.log(6)}


def arms(studies=1, **columns):
    rows = [(study, name) for study in range(studies) for name in ("Placebo", "A", "B")]
    return pd.DataFrame(rows, columns=["study", "treatment"]).assign(**columns)


def curve(rows, doses):
    return (-2 - 10 * doses / (2 + doses)) * rows["time"] / (6 + rows["time"])


def test_a_level_is_the_references_even_in_a_study_without_it():
    table = simulate(CURVE, DOSES.assign(se=EXACT), CURVE_TRUTH, 1, times=[2, 12]).table
    np.testing.assert_allclose(table["y"], curve(table, table["dose"]), atol=1e-7)


def test_a_key_that_names_a_study_sets_its_baseline_arm():
    design = DOSES.assign(se=[EXACT] * 3 + [EXACT / 2, EXACT])
    table = simulate(CURVE, design, CURVE_TRUTH | {"emax.study[2]": -30}, 1, times=[6, 12]).table
    np.testing.assert_allclose(table.query("study == '2' and time == 6")["y"], [-15, -16.5], atol=1e-7)


def test_the_most_specific_key_wins_over_numbers_and_distributions():
    truth = {"study": 0, "effect": "Normal(50, 1)", "y.effect": 2, "effect[B]": 3}
    np.testing.assert_allclose(
        simulate("y ~ treatment", arms(se=EXACT), truth, 1).rows["y"], [0, 2, 3], atol=1e-7
    )


def test_a_distribution_draws_each_coefficient():
    rows = simulate("y ~ treatment", arms(3000, se=EXACT), TRUTH | {"study": "Normal(3, 2)"}, 1).rows
    assert stats.kstest(rows["y"][::3], stats.norm(3, 2).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("link", "columns", "expected"),
    [
        ("logit", {"n": 10**8}, lambda eta: 1e8 * special.expit(eta)),
        ("probit", {"n": 10**8}, lambda eta: 1e8 * stats.norm.cdf(eta)),
        ("log", {"n": 10**8}, lambda eta: 1e8 * np.exp(eta)),
        ("cloglog", {"n": 10**8, "time": 2}, lambda eta: 1e8 * (1 - np.exp(-2 * np.exp(eta)))),
        (None, {"n": 10, "exposure": 3e8}, lambda eta: 3e8 * np.exp(eta)),
        ("log", {"se": EXACT}, np.exp),
        ("smd", {"sd": 4, "n": 10**12}, lambda eta: 4 * eta),
    ],
)
def test_each_likelihood_has_its_mean(link, columns, expected):
    rows = simulate("y ~ treatment", arms(**columns), TRUTH, 1, link=link).rows
    np.testing.assert_allclose(
        rows.get("y", rows.get("events")), expected(np.array([-1, -0.5, -0.2])), rtol=1e-3
    )


def test_contrasts_share_their_baselines_error():
    design = arms(1500, y=[np.nan, 0, 0] * 1500, se=[0.6, 1, 1] * 1500)
    y = simulate("y ~ treatment", design, {"effect": 2}, 1).rows["y"].to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(y.mean(0), 2, atol=0.1)
    np.testing.assert_allclose(np.cov(y.T), [[1, 0.36], [0.36, 1]], atol=0.1)


def test_random_effects_have_their_sds_and_correlations():
    truth = {"study": 0, "effect": 0, "b1.sd": 1, "b2.sd": 2, "b3.sd": 0.5}
    truth |= {"b1.cor[b2]": 0.6, "b1.cor[b3]": -0.5, "b2.cor[b3]": 0.2}
    rows = simulate("poly(t, 3) ~ treatment + (1|arm)", arms(1500, se=EXACT), truth, 1, times=[1, 2, 3]).rows
    b = np.linalg.solve(np.vander([1, 2, 3], 4, True)[:, 1:], rows["y"].to_numpy().reshape(-1, 3).T).T
    effects = b.reshape(-1, 3, 3)[:, 1:].reshape(-1, 6)
    between = [[1, 0.6, -0.5], [0.6, 1, 0.2], [-0.5, 0.2, 1]]
    np.testing.assert_allclose(effects.std(0), [1, 2, 0.5] * 2, rtol=0.06)
    np.testing.assert_allclose(np.corrcoef(effects.T), np.kron([[1, 0.5], [0.5, 1]], between), atol=0.08)


@pytest.mark.parametrize("rho", [0, 0.7])
def test_errors_follow_the_formula(rho):
    truth, times = {"study": 0, "effect": 0, "rho": rho}, np.array([1, 2, 5])
    net = simulate("linear(t) ~ treatment + ar1(t, per=1)", arms(500, se=2), truth, 1, times=times)
    expected = 4 * rho ** np.abs(times[:, None] - times)
    np.testing.assert_allclose(np.cov(net.rows["y"].to_numpy().reshape(-1, 3).T), expected, atol=0.4)


def test_baseline_risk_is_centred_on_the_true_levels():
    truth = {"study[0]": 1, "study[1]": 2, "study[2]": 6, "effect": 5, "baseline_risk": 0.5}
    y = simulate("y ~ treatment + baseline_risk()", arms(3, se=EXACT), truth, 1).rows["y"].to_numpy()
    np.testing.assert_allclose(y[1::3] - y[::3], [4, 4.5, 6.5], atol=1e-7)


def test_time_zero_holds_the_intercept_or_is_set_aside():
    design = DOSES.assign(se=EXACT)
    absolute = simulate(CURVE, design, CURVE_TRUTH | {"intercept": 90}, 1, times=[0, 2, 12]).table
    np.testing.assert_allclose(absolute["y"], 90 + curve(absolute, absolute["dose"]), atol=1e-7)
    assert set(simulate(CURVE, design, CURVE_TRUTH, 1, times=[0, 2, 12]).rows["time"]) == {2, 12}


def test_patients_reduce_to_means_errors_and_correlations():
    covariance = patient_covariance([1, 2, 6])
    net = simulate("linear(t) ~ treatment + observed()", arms(250, n=30), TRUTH, 1, covariance=covariance)
    errors = net.rows["y"].to_numpy().reshape(-1, 3, 3) - np.outer([-1, -0.5, -0.2], [1, 2, 6])
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(30 * np.cov(errors.reshape(-1, 3).T), covariance, rtol=0.15)
    assert stats.kstest(29 * 30 * (net.rows["se"][2::3] / sd[2]) ** 2, stats.chi2(29).cdf).pvalue > 0.01
    np.testing.assert_allclose(np.mean(net.correlations, 0), covariance / np.outer(sd, sd), atol=0.02)


def test_patients_who_leave_weaken_the_correlation_of_means():
    design = arms().merge(pd.DataFrame({"time": [1, 2], "n": [40000, 10000]}), how="cross")
    net = simulate("linear(t) ~ treatment", design, TRUTH, 1, covariance=[[1, 0.8], [0.8, 1]])
    np.testing.assert_allclose(net.rows["se"][:2], [1 / 200, 1 / 100], rtol=0.03)
    assert net.correlations[0][0, 1] == pytest.approx(0.8 * np.sqrt(1 / 4), abs=0.02)


@pytest.mark.parametrize("dropout", [0, 0.03])
def test_risk_sets_shrink_along_the_survival_curve(dropout):
    truth = {"b0.study": np.log(1.5 / 10**1.5), "b1.study": 0.5, "effect": np.log(0.5)}
    formula = "hazard_weibull(t) ~ treatment; b1 ~ 0"
    rows = simulate(formula, arms(n=10**8), truth, 1, times=range(1, 16), dropout=dropout).rows
    power = np.where(rows["treatment"] == "Placebo", 1, 0.5)
    expected = (
        1e8 * stats.weibull_min(1.5, scale=10).sf(rows["time"]) ** power * np.exp(-dropout * rows["time"])
    )
    np.testing.assert_allclose(rows["at_risk"], expected, rtol=2e-3)
    left = (rows["at_risk"] - rows["events"] - rows["censored"]).to_numpy().reshape(3, -1)
    np.testing.assert_array_equal(left[:, :-1], rows["at_risk"].to_numpy().reshape(3, -1)[:, 1:])


def test_an_arm_can_die_out_and_a_falling_risk_set_is_not_censoring():
    design = arms(dt=1).merge(pd.DataFrame({"time": [0, 1, 2], "at_risk": [50, 20, 5]}), how="cross")
    rows = simulate("hazard_exponential(t) ~ treatment", design, {"study": 5, "effect": -40}, 1).rows
    assert list(rows["at_risk"]) == [50] * 7 and list(rows["events"]) == [50] + [0] * 6


def test_the_seed_decides_and_the_order_of_rows_does_not(tmp_path):
    design = arms(4, n=50).rename(columns={"study": "trial"})
    design.sample(frac=1, random_state=0).to_csv(tmp_path / "design.csv", index=False)
    first, again, other = (
        simulate("y ~ treatment", source, TRUTH, seed, study="trial").rows
        for source, seed in ((design, 1), (tmp_path / "design.csv", 1), (design, 2))
    )
    assert first.equals(again) and not first.equals(other) and "events" not in design


def test_a_scenario_survives_pickling():
    scenario = mbnma.Scenario(CURVE, DOSES.assign(n=20), CURVE_TRUTH, covariance=patient_covariance([2, 12]))
    assert pickle.loads(pickle.dumps(scenario)).simulate(3).rows.equals(scenario.simulate(3).rows)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"truth": CURVE_TRUTH | {"ed5O": 1}}, PriorError, "Did you mean 'ed50'"),
        ({"truth": {"study": 1, "ed50": 1}}, PriorError, "no value for emax.max_effect"),
        ({"truth": CURVE_TRUTH | {"ed50": -2}}, PriorError, "own units"),
        ({"truth": CURVE_TRUTH | {"ed50": None}}, PriorError, "must be a number"),
        ({"truth": [1, 2]}, PriorError, "must be a dict"),
        ({"design": DOSES}, DataError, "how large"),
        ({"times": [4, 2]}, DataError, "increasing"),
        ({"covariance": [[1, 2], [2, 1]]}, DataError, "positive definite"),
        ({"covariance": patient_covariance([2, 4])}, DataError, "no row for time 12"),
        ({"covariance": np.eye(2), "design": DOSES.assign(n=2)}, DataError, "above that of its visits"),
        ({"covariance": np.eye(2), "formula": "emax(t) ~ agent + ar1(t)"}, FormulaError, "already sets"),
        ({"dropout": 0.1}, DataError, "for survival"),
        ({"seed": -1}, MbnmaError, "seed must be"),
        ({"tims": [1]}, DataError, "no keyword tims"),
    ],
)
def test_refusals(change, error, words):
    call = {"formula": CURVE, "design": DOSES.assign(sd=1, n=9), "truth": CURVE_TRUTH, "times": [2, 12]}
    with pytest.raises(error, match=words):
        simulate(**call | change)


def test_a_probability_above_one_is_refused():
    with pytest.raises(PriorError, match="probability above 1 in study '0', arm 'B'"):
        simulate("y ~ treatment", arms(n=9), TRUTH | {"study": -0.6}, link="log")


@pytest.mark.parametrize("name", SIMULATED)
def test_each_data_set_is_fixed_and_its_model_recovers_the_truth(name):
    record = SIMULATED[name]
    net = record.network()
    assert record.network().table.equals(net.table)
    fit = mbnma.fit(record.formula, net, seed=1, chains=2)
    assert fit.converged
    for (parameter, term, level), row in fit.summary(prob=0.999).iterrows():
        keys = [f"{parameter}.{term}[{level}]", f"{term}[{level}]", f"{parameter}.{term}", term]
        assert row["lower"] < next(record.truth[key] for key in keys if key in record.truth) < row["upper"]
    assert len(simulate(record.formula, net, record.truth, 2).arms) == len(net.arms)


def test_a_dose_time_network_has_the_size_asked_for():
    net = dose_time_network(studies=7, agents=4, visits=5)
    assert (len(net.studies), net.arms["agent"].nunique(), net.rows["time"].nunique()) == (7, 5, 5)
