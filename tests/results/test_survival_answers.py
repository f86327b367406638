"""Survival answers against the likelihood, closed forms and SciPy's quadrature."""

import networks
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from unsampled import Unsampled

import mbnma
from mbnma import MbnmaError
from mbnma.curves import namespace as numeric
from mbnma.results.survival import quantile_draws, survival_draws

SCALE = 8 / np.log(2) ** (1 / 0.7)  # of the Weibull with shape 0.7 and median 8


def model(formula, **given):
    return Unsampled(formula, networks.network("survival"), **given)


def noise_free(unit=1.0):
    start, parts = np.arange(0, 24, 2.0), []
    for treatment, ratio in (("Placebo", 1), ("A", 0.6)):
        alive = np.round(20_000 * stats.weibull_min.sf(np.r_[start, 24], 0.7, scale=SCALE) ** ratio)
        counts = {"time": start * unit, "dt": 2 * unit, "at_risk": alive[:-1], "events": -np.diff(alive)}
        parts.append(pd.DataFrame({"study": "S", "treatment": treatment} | counts))
    return mbnma.Network(pd.concat(parts))


def test_noise_free_counts_give_their_weibull_in_months_and_days():
    months, days = (
        mbnma.fit("hazard_weibull(t) ~ treatment", noise_free(unit), seed=1, progressbar=False)
        for unit in (1, 30.4)
    )
    assert_allclose(months.median_survival("Placebo")["median"], 8, rtol=0.02)
    assert_allclose(months.shape_scale("Placebo")["median"], [0.7, SCALE], rtol=0.02)
    assert_allclose(months.hazard_ratio([3, 20])["median"], 0.6, rtol=0.02)
    times, columns = np.array([1, 8, 24, 60]), ["lower", "median", "upper"]
    assert_allclose(days.survival(times * 30.4)[columns], months.survival(times)[columns], atol=1e-3)
    assert_allclose(days.restricted_mean()["mean"], months.restricted_mean()["mean"] * 30.4, rtol=1e-3)


@pytest.mark.parametrize(
    "left",
    [
        "hazard_exponential(t)",
        "hazard_weibull(t)",
        'hazard_weibull(t, at="end")',
        'hazard_fp(t, -2, 1, at="mid")',
        "hazard_fp(t, -0.5, 2)",
        "hazard_gompertz(t)",
        "hazard_piecewise(t, knots=[2, 7])",
        "hazard_spline(t, knots=2)",
    ],
)
def test_survival_multiplies_the_likelihoods_probabilities(left):
    fit = model(f"{left} ~ dose_linear(agent) + center(age)")
    likelihood, rows = fit.design.likelihood, fit.design.network.rows
    surviving = 1 - likelihood.mean(numeric, fit.posterior.predictor()) / likelihood.multiplier
    for (study, treatment), own in rows[rows["study"].isin(["S2", "S3"])].groupby(["study", "treatment"]):
        ends = (own["time"] + own["dt"]).to_numpy()
        draws = survival_draws(fit.posterior, ends, treatment, baseline=study).draws[:, 0]
        assert_allclose(draws, surviving[:, own.index].cumprod(1), atol=1e-10 if "at=" in left else 3e-5)

    grid = survival_draws(fit.posterior, [0, 5, 12, 90], baseline=["S1", "S2", "S3"]).draws
    each = [survival_draws(fit.posterior, 12, baseline=study).draws[..., 0] for study in ("S1", "S2", "S3")]
    assert_allclose(grid[..., 2], np.mean(each, 0), atol=1e-12 if "at=" in left else 1e-14)
    assert (grid[..., 0] == 1).all()


def test_gompertz_quantiles_and_plateaus():
    shape = np.repeat([0.05, -0.2], [15, 5])[:, None]
    fit = model("hazard_gompertz(t) ~ agent", b0__study=np.log(0.1), b1__study=shape)
    draws = quantile_draws(fit.posterior, [0.25, 0.5], "Placebo").draws[:, 0]
    assert_allclose(draws[0], stats.gompertz.ppf([0.25, 0.5], 0.1 / 0.05, scale=1 / 0.05), rtol=1e-3)
    assert np.isfinite(draws[-1]).tolist() == [True, False]
    table = fit.median_survival("Placebo")
    assert table.loc[0, ["never", "plateau", "upper"]].to_list() == [0.25, 0.25, np.inf]
    assert "does not reach zero" in fit.survival(12, "Placebo").attrs["caption"]
    assert "does not reach zero" not in fit.survival(12, "Placebo", background=0.01).attrs["caption"]
    assert_allclose(fit.shape_scale("Placebo")["median"], [0.05, 0.1])


def test_waning_background_and_discounting_match_quadrature():
    fit = model("hazard_gompertz(t) ~ agent; b1 ~ 0", b0__study=-2.5, b1__study=-0.03, b0__effect=-0.5)
    tail = {"waning": (10, 30), "background": {0: 0.001, 40: 0.02}}

    def hazard(t, effect):
        return max(
            np.exp(-2.5 - 0.03 * t + effect * np.interp(t, [10, 30], [1, 0])), 0.02 if t >= 40 else 0.001
        )

    def solve(effect):
        def slopes(t, y):
            return [-hazard(t, effect) * y[0], y[0] * 1.035 ** (-t / 12)]

        return integrate.solve_ivp(slopes, (0, 120), [1, 0], rtol=1e-9, atol=1e-12).y[:, -1]

    treated, control = solve(-0.5), solve(0)
    assert_allclose(fit.survival(120, "A 10", **tail)["mean"], treated[0], rtol=1e-3)
    gain = fit.restricted_mean(120, "A 10", versus="Placebo", discount=0.035, per=12, **tail)
    assert_allclose(gain["mean"], treated[1] - control[1], rtol=1e-4)
    assert gain["extrapolated"].all()
    assert_allclose(fit.hazard([5, 20, 99], "A 10", **tail)["mean"], [hazard(t, -0.5) for t in (5, 20, 99)])
    assert_allclose(
        fit.hazard_ratio([5, 20, 35], treatments="A 10", **tail)["mean"], np.exp([-0.5, -0.25, 0])
    )
    stopped = fit.hazard([30, 35], "Placebo", waning=30, waning_to="B 1")
    assert_allclose(stopped["mean"], np.exp([-2.5 - 0.9, -3 - 1.05]))


def test_one_hazard_ratio_needs_proportional_hazards():
    with pytest.raises(MbnmaError, match="not proportional"):
        model("hazard_weibull(t) ~ agent").effects()
    assert "ratio" not in model("hazard_weibull(t) ~ agent").effects(parameter="b0")
    fit = model("hazard_weibull(t) ~ agent; b1 ~ 0")
    assert_allclose(fit.effects()["mean"], fit.effects(time=7)["mean"])
    assert_allclose(fit.hazard_ratio()["mean"][0], np.exp(fit.value("b0.effect", "A")).mean())


def test_ranks_of_crossing_hazards_change_with_time_and_measure():
    fit = model("hazard_gompertz(t) ~ agent", b0__study=-3.0, b1__study=0.0, b0__effect=-1.0, b1__effect=0.1)
    pair = {"treatments": ["Placebo", "A 10"]}
    assert list(fit.rank([5, 15], "lower", **pair)["treatment"]) == ["A 10", "Placebo", "Placebo", "A 10"]
    for by, time in (("survival", 15), ("restricted_mean", 15), ("median", None)):
        assert fit.rank(time, "higher", by=by, **pair)["treatment"][0] == "A 10"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.restricted_mean(12, discount=0.035), "needs per="),
        (lambda fit: fit.restricted_mean(12, discount=3.5, per=12), "0.035"),
        (lambda fit: fit.survival(12, waning=(30, 10)), "start, end"),
        (lambda fit: fit.survival(12, background={65: 0.01}), "not by age"),
        (lambda fit: fit.survival(1e9), "data's unit"),
        (lambda fit: fit.survival_quantile(50), "between 0 and 1"),
        (lambda fit: fit.shape_scale(), "hazard_weibull"),
        (lambda fit: fit.half_life(), "time curve"),
        (lambda fit: fit.survival_draws(draws=21), "from 1 to"),
    ],
)
def test_a_bad_question_is_refused(call, words):
    with pytest.raises(MbnmaError, match=words):
        call(model("hazard_fp(t, 0.5) ~ agent"))


def test_exported_draws_are_joint(tmp_path):
    fit = model("hazard_gompertz(t) ~ agent")
    fit.export_draws(tmp_path / "draws.csv", time=[6, 12], baseline="S2", draws=5)
    curves = pd.read_csv(tmp_path / "draws.csv").set_index(["draw", "treatment"])
    b0, b1 = (
        fit.survival_draws("coefficients", baseline="S2")
        .set_index(["draw", "treatment"])
        .loc[curves.index]
        .T.values
    )
    assert len(curves) == 5 * 10
    assert_allclose(curves["12.0"], np.exp(-np.exp(b0) * np.expm1(12 * b1) / b1), rtol=1e-6)


def test_digitised_curves_give_their_hazard_ratio_and_cover_the_published_one(shared_data):
    files = (shared_data / f"survival_bonner_{name}.csv" for name in ("km", "at_risk"))
    network = mbnma.Network.from_km(*files, reference="Radiotherapy")
    formula = "hazard_piecewise(t, knots=3) ~ 0; b0 ~ treatment"
    ratio = mbnma.fit(formula, network, seed=1, progressbar=False).hazard_ratio()
    counts = network.rows.pivot(index="time", columns="arm_index")
    events, trials = (np.nan_to_num(counts[name].to_numpy(float)) for name in ("events", "trials"))
    control, treated = (events * trials[:, ::-1] / trials.sum(1, keepdims=True)).sum(0)
    assert_allclose(ratio["median"], [treated / control], atol=0.015)  # Mantel and Haenszel's estimate
    assert ratio["lower"][0] < 0.68 < ratio["upper"][0] < 1
