"""Predictive draws against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from checked_trials import FLAT, arm_means, as_contrasts, counts, fitted, network, survival, time_courses
from scipy import integrate, stats

import mbnma
from mbnma.checks.predictive import draw_prior
from mbnma.curves import namespace
from mbnma.model.distributions import FAMILIES
from mbnma.model.mean import fitted_structure

PRIORS = {"study": "Normal(1, 2)", "effect": "Normal(0, 1)"}
ARGUMENTS = {"mu": 0.4, "nu": 3, "lower": 0.2, "upper": 2.5, "alpha": 2.5}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_drawn_from_its_own_density(family):
    arguments = ", ".join(str(ARGUMENTS.get(name, 1.7)) for name in FAMILIES[family].arguments)
    model = mbnma.Model("y ~ treatment", network(arm_means()), {"effect": f"{family}({arguments})"})
    variable = next(v for v in model.design.variables if v.name == "y.effect")
    draws = draw_prior(variable, 10000, np.random.default_rng(0))
    for share in (0.1, 0.5, 0.9):
        mass = integrate.quad(
            lambda x: np.exp(variable.log_density(namespace, np.full(2, x))[0]),
            variable.support[0],
            np.quantile(draws, share),
        )[0]
        assert mass == pytest.approx(share, abs=0.012)


def test_the_prior_predictive_has_the_variance_of_every_part():
    table = arm_means(["PA", "PAB", "PB"], se=0.5)
    model = mbnma.Model("y ~ treatment + (1|arm)", network(table), PRIORS | {"sd": "HalfNormal(1.5)"})
    rows = table.merge(model.prior_predictive(40000, seed=1).table, on=["study", "treatment"])
    variance = 4 + rows["se"] ** 2 + (rows["treatment"] != "P") * (1 + 1.5**2)
    np.testing.assert_allclose(rows["sd"] ** 2, variance, rtol=0.04)
    np.testing.assert_allclose(rows["mean"], 1, atol=0.05)


def test_new_random_effects_add_their_variance_outside_baseline_arms():
    table = arm_means(sd=1.0, se=0.05)
    fit = fitted("y ~ treatment + (1|arm)", table, FLAT, draws=2000)
    own, new = (fit.predictive(kind, draws=8000).table for kind in ("own", "new"))
    baseline = fit.network.arms["baseline"].to_numpy()
    np.testing.assert_allclose(own["sd"], 2**0.5 * fit.network.rows["se"], rtol=0.06)
    np.testing.assert_allclose(new["sd"][baseline], own["sd"][baseline], rtol=0.06)
    between = np.sqrt((fit.posterior.values["y.sd"] ** 2).mean())
    assert new["sd"][~baseline].between(between, 1.3 * between).all()


def test_repeated_contrasts_share_a_fresh_baseline_error():
    fit = fitted("y ~ treatment", as_contrasts(arm_means(["PAB"], se=1.0)), "vague", draws=4000)
    outcomes = fit.predictive(draws=16000).outcomes.reshape(-1, 2)
    sampling = np.diag([1.2**2, 1.4**2]) + 1
    np.testing.assert_allclose(np.cov(outcomes.T), 2 * sampling, rtol=0.08)


def test_simulated_errors_are_correlated_as_the_model_says():
    fit = fitted("linear(t) ~ treatment + ar1(t, per=1)", time_courses(), {"rho": "Uniform(0.69, 0.71)"})
    check = fit.predictive(draws=10**6)
    errors = check.outcomes.reshape(-1, len(check.table)) - fit.posterior.predictor()
    visits = check.table["time"].unique()
    expected = 0.09 * 0.7 ** np.abs(visits[:, None] - visits)
    np.testing.assert_allclose(np.cov(errors.reshape(-1, 4).T), expected, atol=0.003)


def test_an_outlier_lies_outside_and_counts_have_mid_p_values():
    table = counts(["PA"] * 8)
    table.loc[0, "events"], table.loc[1, "events"] = 2, 60
    fit = fitted("y ~ treatment", table)
    rows = fit.predictive(draws=4000).table
    assert rows["outside"].iloc[:2].all()
    p, events = 1 / (1 + np.exp(-fit.posterior.predictor())), rows["observed"].to_numpy()
    mid = (stats.binom.cdf(events, 80, p) - stats.binom.pmf(events, 80, p) / 2).mean(0)
    np.testing.assert_allclose(rows["p"], mid, atol=0.03)
    pd.testing.assert_frame_equal(rows, fit.predictive(draws=4000).table)


def test_survival_is_simulated_as_events_in_each_interval():
    fit = mbnma.fit("hazard_weibull(t) ~ treatment", survival(), seed=1)
    np.testing.assert_allclose(fit.predictive().table["mean"], fit.deviance()["fitted"], rtol=0.04)
    vague = mbnma.Model("hazard_gompertz(t) ~ treatment", survival(), "vague").prior_predictive(seed=1)
    assert vague.table["upper"].between(0, 200).all()


def test_a_bateman_prior_keeps_its_rates_in_order():
    same = {"onset.study": "Normal(0, 2)", "offset.study": "Normal(0, 2)"}
    model = mbnma.Model("bateman(t) ~ 0", network(time_courses(["PA"])), same)
    theta = fitted_structure(namespace, model.design, model.prior_predictive(seed=1).source.values)
    gap = (theta["onset"] - theta["offset"])[:, 0]
    assert gap.min() > -1
    assert gap.mean() == pytest.approx(stats.halfnorm(0, 8**0.5).mean(), abs=0.35)


def test_arviz_draws_both_checks():
    az = pytest.importorskip("arviz")
    fit = fitted("y ~ treatment", counts())
    posterior, prior = fit.predictive(draws=100).idata, fit.model.prior_predictive(100, seed=1).idata
    assert posterior["posterior_predictive"]["observed"].sizes == {"chain": 4, "draw": 25, "row": 18}
    assert set(prior.children) == {"prior", "prior_predictive", "observed_data"}
    assert az.plot_ppc_rootogram(posterior, backend="none").viz.children
    assert az.plot_ppc_dist(prior, group="prior_predictive", kind="ecdf", backend="none").viz.children


@pytest.mark.parametrize("wrong", [{"random_effects": "fresh"}, {"draws": 0}, {"prob": 95}, {"seed": "a"}])
def test_wrong_arguments_are_named(wrong):
    with pytest.raises(mbnma.MbnmaError, match=next(iter(wrong))):
        fitted("y ~ treatment", arm_means()).predictive(**wrong)
