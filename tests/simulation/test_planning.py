import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import mbnma
from mbnma import MbnmaError

Z = stats.norm.ppf(0.975)
PAIR = pd.DataFrame({"study": 1, "treatment": ["Placebo", "A"]})
ARMS = {"Placebo": 100, "A": 200}


def fitted(formula, design, truth, priors=None, link=None, **options):
    network = mbnma.simulate(formula, design, truth, 1, link=link, **options)
    return mbnma.fit(formula, network, priors, link, seed=1, chains=2, draws=4000)


@pytest.fixture(scope="module")
def means():
    design = PAIR.assign(sd=6, n=150)
    return fitted(
        "y ~ treatment + (1|arm)",
        design,
        {"study": 0, "effect": -3, "sd": 0},
        {"sd": "Uniform(0.799, 0.801)"},
    )


@pytest.mark.parametrize("margin", [0, 1, -1])
def test_means_match_the_normal_closed_form(means, margin):
    row = means.assurance(ARMS, better="lower", margin=margin).iloc[0]
    effect = means.effects().iloc[0]
    gain, spread, se = -effect["mean"] - margin, np.hypot(effect["sd"], 0.8), 6 * np.sqrt(1 / 100 + 1 / 200)
    expected = stats.norm.cdf(
        [gain / spread, gain / np.hypot(spread, se), (gain - Z * se) / np.hypot(spread, se)]
    )
    np.testing.assert_allclose(row[["p_true", "p_observed", "assurance"]].astype(float), expected, atol=0.02)


def test_swapping_the_arms_and_the_direction_gives_the_same_chance(means):
    forward = means.assurance(ARMS, better="lower", margin=1)
    backward = means.assurance(ARMS, versus="A", better="higher", margin=1)
    assert backward["assurance"][0] == pytest.approx(forward["assurance"][0], abs=0.02)
    assert (backward["n"][0], backward.attrs["any"]) == (100, backward["assurance"][0])


def test_known_effects_give_the_textbook_power():
    p = special.expit([-1, -0.4])
    events = 100 * (1 - np.exp(-0.05 * 20)), 200 * (1 - np.exp(-0.05 * 20 * np.exp(-0.3)))
    cases = [
        (
            "y ~ treatment",
            {"n": 10**7},
            -1,
            0.6,
            {},
            1 / (100 * p[0] * (1 - p[0])) + 1 / (200 * p[1] * (1 - p[1])),
        ),
        ("y ~ treatment", {"exposure": 1e7}, 0, 0.3, {}, 1 / 100 + 1 / (200 * np.exp(0.3))),
        (
            "hazard_exponential(t) ~ treatment",
            {"n": 10**7},
            np.log(0.05),
            -0.3,
            {"time": 20},
            sum(1 / np.array(events)),
        ),
    ]
    for formula, size, level, effect, when, variance in cases:
        times = {"times": [10, 20]} if when else {}
        fit = fitted(formula, PAIR.assign(**size), {"study": level, "effect": effect}, **times)
        better = "higher" if effect > 0 else "lower"
        row = fit.assurance(ARMS, better=better, **when).iloc[0]
        assert row["median"] == pytest.approx(effect, abs=0.005)
        assert row["assurance"] == pytest.approx(
            stats.norm.cdf(abs(effect) / np.sqrt(variance) - Z), abs=0.03
        )
        at_margin = fit.assurance(ARMS, better=better, margin=abs(effect), **when)["assurance"][0]
        assert at_margin == pytest.approx(0.025, abs=0.01)


def test_untried_doses_and_durations_follow_the_curve():
    design = pd.DataFrame({"study": 1, "agent": "A", "dose": [0, 1, 4], "se": 1e-3})
    truth = {"emax.study": -1, "et50.study": np.log(6), "max_effect": -10, "ed50": 2}
    fit = fitted("emax(t) ~ dose_emax(agent); et50 ~ 0", design, truth, times=[2, 6, 12])
    arms = {("A", 0): 50, ("A", 2): 50, ("A", 8): 50}
    table = fit.assurance(arms, better="lower", time=6, sd=8)
    np.testing.assert_allclose(table["assurance"], stats.norm.cdf(np.array([2.5, 4]) / 1.6 - Z), atol=0.02)
    assert list(table["extrapolated"]) == [False, True]
    assert table.attrs["all"] < table["assurance"].min() < table["assurance"].max() < table.attrs["any"]
    for options, words in (({"sd": 8}, "duration"), ({"time": 6}, "Give it as sd=")):
        with pytest.raises(MbnmaError, match=words):
            fit.assurance(arms, better="lower", **options)


@pytest.mark.parametrize(
    ("term", "variance"), [("residual()", 1), ("residual(ar1(visit))", 1 / (1 - 0.6**2))]
)
def test_extra_variance_belongs_to_the_new_trial_too(term, variance):
    known = {"study": 0, "effect": 1, "sigma": 1} | ({"rho": 0.6} if "ar1" in term else {})
    priors = {key: f"Uniform({value - 1e-3}, {value + 1e-3})" for key, value in known.items()}
    fit = fitted(
        f"linear(t) ~ treatment + {term}", PAIR.assign(se=1), known, priors, times=[1, 2], absolute=False
    )
    chance = fit.assurance(ARMS, better="higher", time=1, sd=1e-3)["p_observed"][0]
    assert chance == pytest.approx(stats.norm.cdf(1 / np.sqrt(2 * variance)), abs=0.015)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"better": None}, "direction of benefit"),
        ({"arms": ["A", "Placebo"]}, "sizes of two or more arms"),
        ({"arms": {"A": 10, "Placebo": 0}}, "above 0"),
        ({"arms": {"Z": 10, "Placebo": 10}}, "no treatment 'Z'"),
        ({"time": 5}, "no time course"),
        ({"dropout": 0.1}, "for survival"),
        ({"alpha": 5}, "between 0 and 1"),
    ],
)
def test_refusals(means, change, words):
    with pytest.raises(MbnmaError, match=words):
        means.assurance(**{"arms": ARMS, "better": "lower"} | change)
