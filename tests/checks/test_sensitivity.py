"""Power-scaling against ArviZ's own summary, and against the densities that it should scale."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from arviz_stats import psense
from checked_trials import FLAT, QUIET, arm_means, as_contrasts, fitted, time_courses
from scipy import stats

import mbnma
from mbnma.checks.sensitivity import log_priors, power_sensitivity


def test_a_prior_against_the_data_is_named_with_its_key():
    fit = fitted("y ~ treatment", arm_means(), FLAT | {"effect[A]": "Normal(0, 0.2)"})
    table = fit.sensitivity()
    row = table.loc["y", "effect", "A"]
    assert (row["diagnosis"], row["prior_key"]) == ("prior and data both pull", "y.effect")
    assert "y.effect[A]" in table.attrs["prior_driven"]
    assert table.index.equals(fit.summary().index)

    tree = fit.idata.copy()
    effect = tree["posterior"]["y.effect"]
    tree["log_prior"] = xr.Dataset({"effect": -0.5 * (effect / np.array([0.2, 100])) ** 2})
    for group in ("prior", "likelihood"):
        np.testing.assert_allclose(table[group], psense(tree, "y.effect", group=group)["y.effect"], rtol=0.01)


@pytest.mark.parametrize("form", [as_contrasts, lambda table: table])
def test_vague_priors_drive_nothing_though_random_effects_shrink(form):
    table = form(arm_means(["PA", "PB", "PAB"] * 5, sd=0.3))
    assert not fitted("y ~ treatment + (1|arm)", table, "vague").sensitivity()["prior_driven"].any()


def test_contrasts_are_as_sensitive_as_the_arms_behind_them():
    table, effect = arm_means(["PA"], se=1.0), {"effect": "Normal(0, 1)"}
    by_arm = fitted("y ~ treatment", table, FLAT | effect, draws=4000).sensitivity()
    by_contrast = fitted("y ~ treatment", as_contrasts(table), effect, draws=4000).sensitivity()
    np.testing.assert_allclose(
        by_contrast.iloc[0, :2].astype(float), by_arm.iloc[0, :2].astype(float), rtol=0.2
    )


@pytest.mark.filterwarnings("ignore::mbnma.ConvergenceWarning")
def test_no_jacobian_is_scaled_with_a_prior():
    priors = {"cor": "LKJ(3)", "shared": "LogNormal(1, 2)"}
    formula = "poly(t, 3) ~ treatment + (1|arm)"
    posterior = fitted(formula, time_courses(), {"cor": priors["cor"]}, draws=10, rounds=1).posterior
    a, b, c = posterior.values["cor"].T
    terms = log_priors(posterior)
    assert np.ptp(terms["cor"] - 2 * np.log(1 + 2 * a * b * c - a * a - b * b - c * c)) < 1e-8
    assert not any(key.endswith(".z") for key in terms)

    formula = "emax(t) ~ treatment; et50 ~ shared()"
    posterior = fitted(formula, time_courses(), {"shared": priors["shared"]}, draws=10, rounds=1).posterior
    expected = stats.norm(1, 2).logpdf(np.log(posterior.values["et50.shared"][:, 0]))
    np.testing.assert_allclose(log_priors(posterior)["et50.shared"], expected)


def test_what_the_data_cannot_determine_is_named_under_a_flat_prior_too():
    table = arm_means(["PA"] * 3).assign(agent="A", dose=[0, 10] * 3).drop(columns="treatment")
    fit = mbnma.fit("y ~ dose_emax(agent)", table, {"ed50[A]": "Uniform(1, 20)"}, **QUIET)
    assert fit.sensitivity().loc[("y", "ed50", "A"), "diagnosis"] == "not determined by the data"


def test_priors_that_are_all_flat_move_nothing():
    fit = fitted("y ~ treatment", as_contrasts(arm_means()), {"effect": "Uniform(-20, 20)"})
    assert (fit.sensitivity()["prior"] == 0).all()
    with pytest.raises(mbnma.MbnmaError, match="threshold"):
        fit.sensitivity(threshold=pd.NA)


def test_a_stuck_chain_gets_our_error():
    draws = np.random.default_rng(0).normal(size=(1, 4, 200))
    draws[0, 0] = 9
    with pytest.raises(mbnma.MbnmaError, match="stuck"):
        power_sensitivity(draws, -(draws**2).ravel())
