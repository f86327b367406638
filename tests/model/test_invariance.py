"""Row order, labels and units change nothing, and boundaries in the data leave the density finite."""

import networks
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import mbnma
from mbnma.curves import namespace as numeric
from mbnma.model.mean import complete, fitted_predictor
from mbnma.sampling.target import Target

HEADLINE = "emax(t) ~ dose_emax(agent) + center(age) + (1|arm)"


def profile(model, rename=str):
    """Return the log density at points set by label in the model's own natural units, less the first."""
    target = Target(model.design)
    coordinates, moves = target.coordinates, []
    for variable in coordinates.hyper + coordinates.latent:
        for k in variable.positions:
            rng = np.random.default_rng(list(rename(variable.block.label(k)).encode()))
            moves.append(
                rng.normal(0, 0.2, 4) * (variable.block.size[k] if variable in coordinates.latent else 1)
            )
    density = target.plain.evaluate(coordinates.start() + np.transpose(moves), "log_density")[0][:, 0]
    return density[1:] - density[0]


def model_of(formula, data, kind, **keywords):
    return mbnma.Model(formula, networks.network_of(data, kind), **keywords)


def fit(formula, network, **keywords):
    return mbnma.fit(formula, network, seed=1, cores=1, chains=2, progressbar=False, **keywords)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("mixed", f"{HEADLINE} + observed()"),
        ("changes", f"{HEADLINE} + ar1(t)"),
        ("contrasts", "y ~ ume() + (1|arm)"),
        ("survival", "hazard_weibull(t) ~ treatment + (1|arm)"),
    ],
)
def test_row_order_changes_nothing(kind, formula):
    data = networks.table(kind)
    shuffled = data.sample(frac=1, random_state=1).set_axis(np.random.default_rng(1).permutation(len(data)))
    expected = profile(model_of(formula, data, kind))
    np.testing.assert_allclose(profile(model_of(formula, shuffled, kind)), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "write", [list, lambda x: [f" {k} " for k in x], lambda x: pd.Categorical(x, [7, *set(x)])]
)
def test_labels_change_nothing(write):
    data = networks.table("binomial").query("study != 'S8'")[["study", "treatment", "events", "n"]]
    names = sorted(set(data["treatment"]))
    codes = dict(zip(names, [10, 2, 1, 33, 21, 3, 100, 5, 4, 20], strict=True))
    coded = data.assign(treatment=write(data["treatment"].map(codes).tolist()))
    named = mbnma.Model("y ~ treatment", data)
    numbered = mbnma.Model("y ~ treatment", mbnma.Network(coded, reference=codes["Placebo"]))
    labels = {f"y.effect[{code}]": f"y.effect[{name}]" for name, code in codes.items()}
    np.testing.assert_allclose(profile(numbered, lambda key: labels.get(key, key)), profile(named), rtol=1e-9)


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("mixed", f"{HEADLINE} + ar1(t) + residual()"),
        ("changes", 'bateman(t) ~ dose_emax(agent, ed50="exchangeable") + (1|arm) + residual(ar1(t))'),
        ("absolute", 'emax(t, hill=True) ~ dose_linear(agent, slope="exchangeable"); et50 ~ shared()'),
        ("changes", "itp(t) ~ dose_itp(agent) + baseline_risk(); rate ~ 0"),
        ("changes", "poly(t, 3) ~ dose_poly(agent, 2) + (1|arm)"),
        ("mixed", "spline(t, knots=1) ~ dose_spline(agent) + cs()"),
        ("contrasts", 'y ~ dose_exponential(agent, rate="shared") + (1|arm)'),
        ("means", "y ~ dose_monotone(agent) + baseline_risk()"),
        ("poisson", "y ~ treatment + (1|arm)"),
        ("survival", "hazard_gompertz(t) ~ dose_emax(agent) + (1|arm)"),
        ("survival", "hazard_fp(t, -1, 2) ~ treatment + (1|arm)"),
        ("survival", "hazard_spline(t) ~ agent + (1|arm)"),
        ("survival", "hazard_piecewise(t, knots=2) ~ agent"),
    ],
)
def test_units_change_nothing(kind, formula):
    data = networks.table(kind)
    factors = {"y": 1000, "se": 1000, "dose": 1000, "time": 7, "dt": 7, "exposure": 365, "age": 12}
    rescaled = data.assign(**{name: data[name] * k for name, k in factors.items() if name in data})
    models = [mbnma.Model(formula, mbnma.Network(d, absolute=kind == "absolute")) for d in (data, rescaled)]
    np.testing.assert_allclose(profile(models[1]), profile(models[0]), rtol=1e-5)


@pytest.mark.parametrize("curve", ["hazard_weibull(t)", "hazard_fp(t, 0, 0)", "hazard_fp(t, 1, 1)"])
def test_random_effects_on_log_time_do_not_depend_on_its_unit(curve):
    from mbnma.model.grid import at_times
    from mbnma.model.mean import random_effects, response

    def random_part_of_log_hazard(unit):
        data = networks.table("survival").eval(f"time = time * {unit}\ndt = dt * {unit}")
        design = mbnma.Model(f"{curve} ~ agent + (1|arm)", data).design
        values = complete(numeric, design, {name: b.typical * 1.3 for name, b in design.blocks.items()})
        gamma = random_effects(
            numeric, design, values, {p: np.array([k + 1.0]) for k, p in enumerate(design.random)}
        )
        return response(
            numeric, design, gamma, at_times(design.clock, np.zeros(3, int), np.r_[1, 5, 30] * unit)
        )

    np.testing.assert_allclose(random_part_of_log_hazard(30), random_part_of_log_hazard(1 / 12), rtol=1e-7)


def test_weibull_hazard_ratios_are_the_same_in_days_and_years():
    def log_ratio(unit):
        data = networks.table("survival").query("study in ['S1', 'S2', 'S3', 'S5']")
        data = data.assign(time=data["time"] * unit, dt=data["dt"] * unit)
        values = fit("hazard_weibull(t) ~ agent + (1|arm)", data, draws=2000).posterior.values
        ratio = values["b0.effect"] + values["b1.effect"] * np.log(6 * unit)
        return np.quantile(ratio, [0.05, 0.5, 0.95], axis=0)

    np.testing.assert_allclose(log_ratio(30), log_ratio(1 / 12), atol=0.03)


def expected_outcomes(model):
    design = model.design
    values = complete(numeric, design, {name: 0 * block.centre - 2 for name, block in design.blocks.items()})
    return design.likelihood.mean(numeric, fitted_predictor(numeric, design, values))


def test_exposure_and_follow_up_are_offsets():
    data = networks.table("poisson")
    once, twice = (mbnma.Model("y ~ agent", data.assign(exposure=data["exposure"] * k)) for k in (1, 2))
    np.testing.assert_allclose(expected_outcomes(twice), 2 * expected_outcomes(once))

    data = networks.table("binomial")
    model = mbnma.Model("y ~ 0", data.assign(time=data["study"].str[1:].astype(int)), link="cloglog")
    rows = model.network.rows
    np.testing.assert_allclose(expected_outcomes(model), rows["n"] * (1 - np.exp(-np.exp(-2) * rows["time"])))


@pytest.mark.parametrize("weeks", [[2, 4, 52], [1, 2, 4, 52]])
def test_ar1_does_not_depend_on_the_schedule(weeks):
    rows = [(1, arm, week, -1.0, 0.5) for arm in ("Placebo", "A") for week in weeks]
    data = pd.DataFrame(rows, columns=["study", "treatment", "time", "y", "se"])
    design = mbnma.Model("linear(t) ~ treatment + ar1(t, per=24)", mbnma.Network(data, absolute=False)).design
    root = design.likelihood.covariance.standardise(numeric, np.eye(len(rows)), {"rho": np.array([0.6])})[0]
    covariance = np.linalg.inv(root @ root.T)[-3:, -3:]
    near, far = 0.6 ** (2 / 24), 0.36
    by_hand = np.array([[1, near, near * far], [near, 1, far], [near * far, far, 1]])
    np.testing.assert_allclose(covariance, 0.25 * by_hand)


@pytest.mark.filterwarnings("ignore:.*NOT CONVERGED")
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_arms_with_no_events_or_all_events_are_fitted(link):
    data = networks.table("binomial")
    data.loc[[0, 4], "events"] = 0
    data.loc[3, "events"] = data.loc[3, "n"]
    result = fit("y ~ dose_emax(agent, hill=True) + (1|arm)", data, link=link, draws=50, rounds=1)
    assert np.isfinite(result.idata["log_likelihood"]["observed"]).all()


def test_time_zero_and_equal_bateman_rates_are_finite():
    model = mbnma.Model("bateman(t) ~ agent; onset + offset ~ shared()", networks.network("absolute"))
    target = Target(model.design)
    values = target.coordinates.variables(numeric, target.coordinates.start())[0]

    def at(gap):
        rates = {"onset.shared": np.array([0.1 + gap]), "offset.shared": np.array([0.1])}
        point = target.coordinates.plain(values | rates | {"amplitude.study": -np.ones(12)})
        return np.hstack(target.plain.gradient(point, "log_density"))

    np.testing.assert_allclose(at(0), at(1e-9), rtol=1e-4)


def test_baseline_risk_finds_no_relation_where_there_is_none():
    rng, size = np.random.default_rng(1), 150
    level = rng.normal(-0.5, 0.5, size)
    control, active = rng.binomial(20, expit(level)), rng.binomial(100, expit(level + 0.8))
    observed = [np.log((events + 0.5) / (n - events + 0.5)) for events, n in ((control, 20), (active, 100))]
    assert stats.linregress(observed[0], observed[1] - observed[0]).slope < -0.35

    arms = [("Placebo", control, 20), ("A", active, 100)]
    data = pd.concat(
        pd.DataFrame({"study": range(size), "treatment": t, "events": r, "n": n}) for t, r, n in arms
    )
    slope = fit("y ~ treatment + baseline_risk() + (1|arm)", data).summary().loc["y", "baseline_risk", ""]
    assert slope["lower"] < 0 < slope["upper"]
    assert abs(slope["median"]) < 0.25


def test_a_fixed_value_that_makes_the_data_impossible_is_refused():
    with pytest.raises(mbnma.FormulaError, match="impossible"):
        mbnma.Model("y ~ treatment(effect=3)", networks.network("binomial"), link="log")
