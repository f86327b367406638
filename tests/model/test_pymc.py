"""PyMC and ArviZ accept the graph and the fit."""

import networks
import numpy as np
import pytest

import mbnma
from mbnma.curves import namespace as numeric

slow = pytest.mark.slow
MODELS = [
    ("changes", "emax(t) ~ dose_emax(agent) + (1|arm) + ar1(t)", None, None),
    ("survival", "hazard_weibull(t) ~ agent", None, None),
    pytest.param("binomial", "y ~ treatment + (1|arm)", None, None, marks=slow),
    pytest.param("binomial", "y ~ agent", "vague", "log", marks=slow),
    pytest.param("poisson", "y ~ dose_emax(agent)", "vague", None, marks=slow),
    pytest.param("contrasts", "y ~ agent", {"effect[A]": "Uniform(0, 9)"}, None, marks=slow),
    pytest.param("mixed", "emax(t) ~ agent + residual(); et50 ~ shared()", None, None, marks=slow),
    pytest.param("mixed", "linear(t) ~ agent + observed()", None, None, marks=slow),
    pytest.param("mixed", "linear(t) ~ agent + residual(ar1(visit))", None, None, marks=slow),
]


@pytest.fixture(autouse=True)
def uncompiled():
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "formula", "priors", "link"), MODELS)
def test_pymc_and_arviz_accept_the_model_and_the_fit(kind, formula, priors, link):
    import arviz as az
    import pymc as pm

    model = mbnma.Model(formula, networks.network(kind), priors, link)
    fit = model.fit(draws=50, chains=2, rounds=1, seed=1, progressbar=False)
    graph, idata, likelihood = model.pymc, fit.idata, model.design.likelihood
    assert np.isfinite(list(graph.point_logps().values())).all()
    assert {x.name for x in graph.unobserved_RVs} == set(idata["posterior"].data_vars)
    assert np.isfinite(az.summary(idata, round_to=6)["mean"]).all()
    assert az.loo(idata).n_data_points == len(likelihood.observed)

    if priors != "vague":
        prior = pm.sample_prior_predictive(5, model=graph, random_seed=1)
        assert prior["prior_predictive"]["observed"].shape == (1, 5, len(likelihood.observed))
    drawn = pm.sample_posterior_predictive(idata, model=graph, random_seed=1, progressbar=False)
    drawn = drawn["posterior_predictive"]["observed"]
    eta = fit.posterior.predictor()
    assert (
        abs(drawn.mean(["chain", "draw"]) - likelihood.mean(numeric, eta).mean(0))
        < drawn.std(["chain", "draw"])
    ).all()

    found = pm.compute_log_likelihood(idata, model=graph, extend_inferencedata=False, progressbar=False)
    expected = likelihood.log_density(numeric, eta, fit.posterior.values)
    expected = expected.sum(1) if model.design.spec.errors.correlation else expected
    np.testing.assert_allclose(found["observed"].to_numpy().reshape(expected.shape), expected, rtol=1e-6)


@slow
@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("binomial", "y ~ dose_loglinear(agent) + (1|arm)"),
        ("changes", "loglinear(t) ~ agent + (1|arm) + ar1(t)"),
        ("survival", "hazard_weibull(t) ~ agent"),
    ],
)
def test_pymcs_own_sampler_agrees(kind, formula):
    import pymc as pm
    import pytensor

    model = mbnma.Model(formula, networks.network(kind))
    ours = model.fit(seed=1, progressbar=False).idata["posterior"].dataset
    with pytensor.config.change_flags(mode="NUMBA"):
        theirs = pm.sample(
            1000, tune=500, chains=2, cores=1, model=model.pymc, random_seed=1, progressbar=False
        )
    theirs, over = theirs["posterior"].dataset, ["chain", "draw"]
    for name in ours.data_vars:
        assert (abs(ours[name].mean(over) - theirs[name].mean(over)) < 0.35 * ours[name].std(over)).all(), (
            name
        )


@slow
def test_a_trace_plot_accepts_the_fit():
    import arviz as az
    import matplotlib

    matplotlib.use("agg")
    fit = mbnma.fit("y ~ agent + (1|arm)", networks.network("binomial"), seed=1, progressbar=False)
    assert set(az.plot_trace(fit.idata, var_names=["y.effect", "y.sd"]).data) == {"y.effect", "y.sd"}


def test_a_slash_in_a_covariates_name_gives_pymc_the_names_of_the_fit():
    table = mbnma.datasets.load("response").table.rename(columns={"age": "LDL mg/dL"})
    fit = mbnma.fit('y ~ treatment + treatment:center("LDL mg/dL")', table, seed=1)
    assert {variable.name for variable in fit.model.pymc.free_RVs} == set(fit.idata.posterior.data_vars)
