"""Deviance, leverage and DIC against SciPy, least squares and the reference answers."""

import json

import numpy as np
import pandas as pd
import pytest
from checked_trials import (
    FLAT,
    QUIET,
    VISITS,
    arm_means,
    as_contrasts,
    counts,
    fitted,
    network,
    survival,
    time_courses,
)
from scipy import special, stats

import mbnma

STUDIES = ["PA", "PAB", "PB", "ABC", "PC", "PA"]


def test_leverage_and_deviance_are_those_of_weighted_least_squares():
    table = arm_means(STUDIES)
    fit = fitted("y ~ treatment", table, FLAT, draws=4000)
    x = pd.get_dummies(table[["study", "treatment"]]).to_numpy(float) / table[["se"]].to_numpy()
    hat, z = x @ np.linalg.pinv(x), table["y"] / table["se"]
    rows = table.merge(fit.deviance(), on=["study", "treatment"])
    np.testing.assert_allclose(rows["leverage"], np.diag(hat), atol=0.06)
    np.testing.assert_allclose(rows["residual_deviance"], (z - hat @ z) ** 2 + np.diag(hat), atol=0.08)
    clear = np.abs(z - hat @ z) > 0.05
    assert (rows["sign"] == np.sign(z - hat @ z))[clear].all()
    dic = fit.dic()
    assert list(dic.index) == ["dic", "pd", "mean_deviance", "residual_deviance", "n_data"]
    assert dic["pd"] == pytest.approx(9, abs=0.25)
    assert dic["dic"] == pytest.approx(dic["mean_deviance"] + dic["pd"])
    assert dic["n_data"] == len(table)


@pytest.mark.parametrize("kind", ["logit", "probit", "cloglog", "poisson"])
def test_counts_agree_with_scipy_also_with_a_zero_cell(kind):
    table = counts(STUDIES)
    table.loc[1, "events"] = 0
    if kind == "poisson":
        fit = fitted("y ~ treatment", table.rename(columns={"n": "exposure"}))
        mean, density = 80 * np.exp(fit.posterior.predictor()), stats.poisson.logpmf
    else:
        fit = fitted("y ~ treatment", table, link=kind)
        inverse = {"logit": special.expit, "probit": special.ndtr, "cloglog": stats.gumbel_l.cdf}[kind]
        mean, density = (
            80 * inverse(fit.posterior.predictor()),
            lambda r, m: stats.binom.logpmf(r, 80, m / 80),
        )
    rows = fit.deviance()
    events = rows["observed"].to_numpy()
    deviance = -2 * density(events, mean).mean(0)
    np.testing.assert_allclose(rows["mean_deviance"], deviance)
    np.testing.assert_allclose(rows["residual_deviance"], deviance + 2 * density(events, events))
    np.testing.assert_allclose(rows["leverage"], deviance + 2 * density(events, mean.mean(0)), atol=1e-9)


LAGS = np.abs(VISITS[:, None] - VISITS)
COVARIANCES = {
    "ar1(t, per=1)": lambda rho, sigma: 0.09 * rho**LAGS,
    "cs()": lambda rho, sigma: 0.09 * np.where(LAGS > 0, rho, 1),
    "residual()": lambda rho, sigma: (0.09 + sigma**2) * np.eye(4),
    "observed() + residual()": lambda rho, sigma: 0.09 * 0.5**LAGS + sigma**2 * np.eye(4),
}


def with_correlations(table):
    pairs = table[["study", "treatment", "time"]]
    pairs = pairs.merge(pairs, on=["study", "treatment"], suffixes=("1", "2")).query("time1 < time2")
    return network(table, correlations=pairs.assign(correlation=0.5 ** (pairs["time2"] - pairs["time1"])))


@pytest.mark.filterwarnings("ignore::mbnma.ConvergenceWarning")
@pytest.mark.parametrize("errors", COVARIANCES)
def test_correlated_errors_have_the_multivariate_normal_deviance(errors):
    net = with_correlations(time_courses(STUDIES))
    fit = mbnma.fit(f"linear(t) ~ treatment + {errors}", net, draws=25, rounds=1, **QUIET)
    residuals = net.rows["y"].to_numpy() - fit.posterior.predictor()
    rho, sigma = (fit.posterior.values.get(name, np.zeros((100, 1)))[:, 0] for name in ("rho", "sigma"))

    def deviances(residual, *hyper):
        normal = stats.multivariate_normal(cov=COVARIANCES[errors](*hyper))
        joint = -2 * normal.logpdf(residual.reshape(-1, 4))
        return joint.sum(), (joint + 2 * normal.logpdf(np.zeros(4))).sum()

    mean, residual = np.mean([deviances(*each) for each in zip(residuals, rho, sigma, strict=True)], axis=0)
    effective = mean - deviances(residuals.mean(0), rho.mean(), sigma.mean())[0]
    np.testing.assert_allclose(fit.dic().iloc[:4], [mean + effective, effective, mean, residual])


@pytest.mark.parametrize("visit", [0, 3])
def test_an_outlier_shows_at_its_own_visit_under_observed_correlations(visit):
    table = time_courses(STUDIES)
    table.loc[4 + visit, "y"] += 4
    fit = mbnma.fit("linear(t) ~ treatment + observed() + residual()", with_correlations(table), **QUIET)
    assert fit.deviance()["residual_deviance"].idxmax() == f"S0: A @ {VISITS[visit]:g}"


def test_contrasts_have_their_published_likelihood():
    table = arm_means(STUDIES)
    published = as_contrasts(table)
    fit = fitted("y ~ treatment", published, "vague")
    effects = fit.idata["posterior"]["y.effect"].stack(sample=["chain", "draw"]).T.to_pandas().assign(P=0)
    deviance = 0
    for _, study in published.groupby("study"):
        base, rest = study.iloc[0], study.iloc[1:]
        covariance = np.diag(rest["se"] ** 2 - base["se"] ** 2) + base["se"] ** 2
        means = effects[rest["treatment"]].to_numpy() - effects[[base["treatment"]]].to_numpy()
        deviance -= 2 * stats.multivariate_normal(rest["y"], covariance).logpdf(means).mean()
    dic, by_arm = fit.dic(), fitted("y ~ treatment", table, FLAT).dic()
    assert dic["mean_deviance"] == pytest.approx(deviance)
    assert dic["n_data"] == len(table) - len(STUDIES)
    assert dic["pd"] == pytest.approx(3, abs=0.25)
    # Each study level fits one row exactly, and adds one to the deviance.
    assert dic["residual_deviance"] == pytest.approx(by_arm["residual_deviance"] - len(STUDIES), abs=0.5)


def test_survival_with_censoring_counts_its_parameters():
    fit = mbnma.fit("hazard_weibull(t) ~ treatment", survival(), **QUIET)
    assert fit.dic()["pd"] == pytest.approx(10, abs=0.7)
    assert (fit.deviance()["residual_deviance"] > 0).all()


def test_every_call_warns_of_a_failed_run_and_returns_its_own_table():
    fit = fitted("y ~ treatment", arm_means(), draws=10, rounds=1)
    with pytest.warns(mbnma.ConvergenceWarning) as warned:
        table = fit.deviance()
        table["leverage"] = 0.0
        assert fit.dic()["pd"] > 0
    assert len(warned) == 2


@pytest.mark.slow
@pytest.mark.parametrize("group", ["peers", "survival", "dose_time"])
def test_reference_cases(group, shared_data, shared_reference):
    answers = pd.read_csv(shared_reference / "posteriors.csv", dtype={"level": str}, keep_default_na=False)
    cases = json.loads((shared_reference / "cases.json").read_text())
    chosen = {name: case for name, case in cases.items() if case["group"] == group}
    assert chosen
    for name, case in chosen.items():
        roles = {k: shared_data / v if k == "correlations" else v for k, v in case["network"].items()}
        net = mbnma.Network(shared_data / case["data"], **roles)
        fit = mbnma.fit(case["formula"], net, case["priors"], case.get("link"), draws=2500, **QUIET)
        assert fit.converged, name
        summary, dic = fit.summary().sort_index(), fit.dic()
        for _, answer in answers[answers["case"] == name].iterrows():
            if answer["term"] in dic:
                assert dic[answer["term"]] == pytest.approx(float(answer["median"]), abs=2), name
                continue
            key, scale = tuple(answer[summary.index.names]), np.log if answer["term"] == "ed50" else np.array
            ours, theirs = (
                scale(row[["lower", "median", "upper"]].to_numpy(float)) for row in (summary.loc[key], answer)
            )
            rounding = 0.005 * ("two decimals" in case["source"])
            assert ours[1] == pytest.approx(theirs[1], abs=np.ptp(theirs) / 15 + rounding), (name, key)
            assert np.ptp(ours) == pytest.approx(np.ptp(theirs), abs=0.3 * np.ptp(theirs) + 2 * rounding), (
                name,
                key,
            )
