import networks
import numpy as np
import oracle
import pytest

import mbnma
from mbnma.curves import namespace as numeric
from mbnma.model.distributions import FAMILIES, read_prior

FORMULA = "emax(t) ~ dose_emax(agent) + (1|arm) + ar1(t)"
EXAMPLES = [
    "Normal(1, 2)", "StudentT(3, 1, 2)", "Cauchy(-1, 2)", "Laplace(1, 2)", "Logistic(1, 2)", "Uniform(-1, 3)",
    "TruncatedNormal(1, 2, -1, 3)", "TruncatedNormal(-40, 1, lower=0)", "TruncatedNormal(1, 2, upper=3)",
    "HalfNormal(2)", "HalfStudentT(3, 2)", "HalfCauchy(2)", "LogNormal(1, 2)", "Exponential(2)", "Gamma(3, 2)",
    "InverseGamma(3, 2)", "Beta(2, 3)",
]  # fmt: skip


def model(priors, formula=FORMULA):
    return mbnma.Model(formula, networks.network("changes"), priors)


def test_every_family_has_an_example():
    assert {text.partition("(")[0] for text in EXAMPLES} == set(FAMILIES)


@pytest.mark.parametrize("text", EXAMPLES)
def test_a_family_equals_scipy(text):
    prior, x = read_prior("key", text), np.array([0.05, 0.4, 0.9])
    expected = oracle.DISTRIBUTIONS[prior.family](*prior.arguments).logpdf(x)
    np.testing.assert_allclose(FAMILIES[prior.family].log_density(numeric, x, *prior.arguments), expected)


@pytest.mark.slow
@pytest.mark.parametrize("text", EXAMPLES)
def test_a_family_means_the_same_in_pymc(text):
    import pymc as pm

    prior, graph = read_prior("key", text), model({"effect": text}, "linear(t) ~ agent").pymc
    expected = oracle.DISTRIBUTIONS[prior.family](*prior.arguments).logpdf(0.4)
    found = pm.logp(graph["slope.effect"], np.full(3, 0.4)).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_the_most_specific_key_wins():
    given = {"emax.ed50[A]": "Gamma(2, 1)", "ed50": "HalfNormal(3)", "emax.ed50": "LogNormal(0, 1)"}
    priors = model(given).priors
    assert priors["emax.ed50[A]"] == "Gamma(2, 1)"
    assert priors["emax.ed50[B]"] == priors["emax.ed50[C]"] == "LogNormal(0, 1)"
    assert priors["et50.ed50"] == "HalfNormal(3)"


def test_printed_priors_can_be_given_back():
    formula = 'emax(t) ~ dose_emax(agent, ed50="exchangeable") + center(age) + (1|arm) + cs() + residual()'
    printed = model(None, formula).priors
    assert model(dict(printed), formula).priors.equals(printed)


def test_vague_priors_are_the_methods_own():
    priors = model("vague").priors
    assert priors["emax.max_effect"] == priors["et50.study"] == "Normal(0, 100)"
    assert list(priors[["emax.ed50", "emax.sd", "cor", "rho"]]) == [
        "LogNormal(0, 100)",
        "HalfNormal(5)",
        "LKJ(1)",
        "Uniform(0, 1)",
    ]


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"ed5O": "HalfNormal(1)"}, "Did you mean 'ed50'"),
        ({"emax": "Normal(0, 1)"}, "matches nothing"),
        ({"emax.ed50[D]": "HalfNormal(1)"}, "matches nothing"),
        ({"sigma": "HalfNormal(1)"}, "matches nothing"),
        ({"z": "Normal(0, 1)"}, "matches nothing"),
        ({1: "Normal(0, 1)"}, "matches nothing"),
        ({"sd": "Normal(0, 1)"}, "cannot take"),
        ({"rho": "Uniform(-1, 0)"}, "cannot take"),
        ({"sd": "halfnormal(1)"}, "Did you mean 'HalfNormal'"),
        ({"sd": "HalfNormal(0, 1)"}, r"HalfNormal\(sigma\)"),
        ({"sd": "HalfNormal(-1)"}, "above 0"),
        ({"sd": "HalfNormal(1e999)"}, "finite"),
        ({"sd": "Uniform(2, 1)"}, "lower below upper"),
        ({"sd": "LKJ(1)"}, "for it alone"),
        ({"cor": "Uniform(-1, 1)"}, "LKJ"),
        ({"sd": "HalfNormal(print(1))"}, "plain numbers"),
        ({"sd": 1}, "must be text"),
        ("flat", "vague"),
        (np.ones(2), "vague"),
    ],
)
def test_a_bad_prior_is_refused(priors, message):
    with pytest.raises(mbnma.PriorError, match=message):
        model(priors)


def test_the_printed_model_shows_pooling_priors_and_choices():
    formula = 'emax(t) ~ dose_emax(agent, ed50="shared") + (1|arm) + ar1(t); et50 ~ fixed(4)'
    text = repr(mbnma.Model(formula, networks.network("mixed")))
    for line in (
        "f_emax = max_effect[agent] dose / (ed50 + dose)",
        "et50 = 4, in every arm",
        "rho^(time apart / 4)",
        "emax.sd ~ HalfNormal(",
        "each with an intercept: S2, S4",
    ):
        assert line in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("obesity", "emax(t) ~ dose_loglinear(agent) + (1|arm)"),
        ("time_hyalarthritis", "poly(t, 2) ~ treatment"),
        ("dose_psoriasis75", "y ~ treatment + (1|arm)"),
        ("dose_gout", "y ~ dose_loglinear(agent) + (1|arm)"),
        ("survival_melanoma", "hazard_fp(t, 0, 0.5) ~ treatment"),
    ],
)
def test_defaults_leave_the_effects_to_the_data(shared_data, name, formula):
    default, vague = (
        mbnma.fit(formula, shared_data / f"{name}.csv", priors, seed=1, progressbar=False).summary()
        for priors in (None, "vague")
    )
    assert ((default["median"] - vague["median"]).abs() < 0.4 * vague["sd"]).all()
