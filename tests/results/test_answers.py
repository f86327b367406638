"""Effects, predictions, league tables and ranks, against the likelihood's own mean and closed forms."""

import pickle

import networks
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from unsampled import Unsampled

import mbnma
from mbnma import MbnmaError
from mbnma.curves import namespace as numeric
from mbnma.results import scenario
from mbnma.results.effects import effect_draws
from mbnma.results.predict import prediction_draws
from mbnma.results.ranks import rank_bounds, rank_shares, ranked_draws
from mbnma.results.targets import dose_draws, half_life_draws, time_to_effect_draws

HOLDING = [study for study, arms in networks.STUDIES.items() if networks.PLACEBO in arms]
RIGHT_SIDES = [
    "treatment + (1|arm)",
    "ume()",
    'treatment(effect="class")',
    'treatment(effect="exchangeable")',
    'dose_emax(agent, ed50="exchangeable", hill=True)',
    'dose_emax(agent, only=["A", "C"]) + dose_linear(agent, only=["B"])',
    "dose_spline(agent) + agent:center(age) + C(region)",
    "dose_monotone(agent)",
    "agent + dose_linear(agent) + baseline_risk() + center(age)",
]
MODELS = [
    *(("mixed", f"emax(t) ~ {right}", None) for right in RIGHT_SIDES),
    *(
        ("mixed", f"{left} ~ agent", None)
        for left in ("bateman(t)", "itp(t)", "spline(t, knots=2)", "fp(t, 0, 1)")
    ),
    ("changes", "emax(t, hill=True) ~ agent; et50 ~ fixed(4)", None),
    ("absolute", "exponential(t) ~ agent; rate ~ shared()", "log"),
    ("responders", "emax(t) ~ dose_linear(agent)", None),
    *(("binomial", "y ~ treatment", link) for link in ("logit", "probit", "cloglog", "log")),
    *(("means", "y ~ agent + baseline_risk()", link) for link in ("identity", "log", "smd")),
    ("poisson", "y ~ dose_emax(agent)", None),
    ("contrasts", "y ~ treatment", None),
]


def model(formula, kind="changes", **rest):
    return Unsampled(formula, networks.network(kind), **rest)


def check_predictions(fit):
    design = fit.design
    rows, likelihood = design.network.rows, design.likelihood
    expected = likelihood.mean(numeric, fit.posterior.predictor())
    if size := {"binomial": "n", "poisson": "exposure"}.get(design.network.likelihood):
        expected = expected / rows[size].to_numpy()
    for study in ("S1", "S2", "S3", "S7", "S8"):
        own = rows[rows["study"] == study]
        if design.network.studies["contrast"][own["study_index"].iloc[0]]:
            continue
        names, times = list(own["treatment"].unique()), sorted(set(own["time"])) if "time" in own else None
        draws = prediction_draws(fit.posterior, times, names, baseline=study).draws
        when = own["time"].map(times.index) if times else 0
        assert_allclose(draws[:, own["treatment"].map(names.index), when], expected[:, own.index], atol=1e-10)


@pytest.mark.parametrize(("kind", "formula", "link"), MODELS)
def test_a_prediction_is_the_likelihoods_mean_draw_by_draw(kind, formula, link):
    check_predictions(model(formula, kind, link=link))


def test_an_active_reference_predicts_alike():
    network = networks.network_of(networks.table("changes"), "changes", reference="B 4")
    fit = Unsampled("emax(t) ~ dose_emax(agent) + center(age)", network)
    check_predictions(fit)
    assert set(fit.effects(12)["versus"]) == {"B 4"}
    assert list(fit.effects(12, treatments=[("A", 0)])["treatment"]) == ["Placebo"]


def test_follow_up_scales_the_hazard_under_cloglog():
    data = networks.table("binomial")
    data["time"] = data["study"].str[1:].astype(float)
    fit = Unsampled("y ~ treatment", mbnma.Network(data), link="cloglog")
    check_predictions(fit)
    risk = prediction_draws(fit.posterior, [0, 1, 2], baseline="S2").draws
    assert_allclose(1 - risk[..., 2], (1 - risk[..., 1]) ** 2)
    assert not risk[..., 0].any()


def test_the_default_averages_over_the_studies_of_the_reference():
    fit = model("emax(t) ~ dose_emax(agent); et50 ~ agent")
    top, half = (np.array([fit.value(f"{name}.study", s) for s in HOLDING]) for name in ("emax", "et50"))
    gain = fit.value("emax.max_effect", "A") * 15 / (fit.value("emax.ed50", "A") + 15)
    treated = (top + gain) * 12 / (np.exp(half + fit.value("et50.effect", "A")) + 12)
    expected = (treated - top * 12 / (np.exp(half) + 12)).mean(0)
    table = fit.effects(12, treatments=[("A", 15)], prob=0.8)
    assert list(table)[:8] == ["treatment", "versus", "time", "mean", "sd", "lower", "median", "upper"]
    assert_allclose(
        table.loc[0, ["lower", "median", "upper"]].to_list(), np.quantile(expected, [0.1, 0.5, 0.9])
    )
    assert_allclose(fit.predict(12, ("A", 15))["mean"], treated.mean())
    assert_allclose(fit.effects(parameter="emax", treatments=("A", 15))["mean"], gain.mean())
    assert "10 studies of Placebo" in table.attrs["caption"]


@pytest.mark.parametrize("left", ["spline(t, knots=2)", "itp(t)", "emax(t)"])
def test_an_answer_does_not_depend_on_what_else_is_asked_or_on_chunks(left, monkeypatch):
    posterior = model(f"{left} ~ dose_spline(agent) + (1|arm)").posterior
    grid = prediction_draws(posterior, [0, 5, 12, 80], ["Placebo", ("B", [1, 3, 9])], new_study=True).draws
    monkeypatch.setattr(scenario, "CHUNK", 70)
    assert_allclose(prediction_draws(posterior, 12, ("B", 3), new_study=True).draws[:, 0, 0], grid[:, 2, 2])


@pytest.mark.parametrize(
    "formula", ["poly(t, 2) ~ agent", "emax(t) ~ agent + baseline_risk(); et50 ~ shared()"]
)
@pytest.mark.parametrize("baseline", [None, ["S1", "S2", "S3"]])
def test_shortcuts_for_linear_curves_equal_the_average_over_studies(formula, baseline):
    posterior = model(formula).posterior
    each = np.mean([prediction_draws(posterior, 9, baseline=s).draws for s in baseline or HOLDING], 0)
    assert_allclose(prediction_draws(posterior, 9, baseline=baseline).draws, each)
    assert_allclose(
        effect_draws(posterior, 9, baseline=baseline).draws, each[:, 1:] - each[:, :1], atol=1e-12
    )


def test_given_baselines_and_covariates():
    fit = model("y ~ treatment + center(age) + baseline_risk()", "binomial")
    arms = fit.design.network.arms
    ages = (fit.design.network.covariates["age"] * arms["n"]).groupby(arms["study"]).sum()
    centre = (ages / arms.groupby("study")["n"].sum()).mean()
    effect = fit.value("y.effect", "A 10") + fit.value("y.center(age)") * (60 - centre)
    effect += fit.value("y.baseline_risk") * (logit(0.2) - fit.design.risk_centres["y"])
    for baseline in ({"outcome": 0.2}, {"y": logit(0.2)}):
        draws = prediction_draws(
            fit.posterior, None, ["Placebo", "A 10"], baseline=baseline, covariates={"age": 60}
        ).draws
        assert_allclose(draws[:, 0], 0.2)
        assert_allclose(draws[:, 1, 0], expit(logit(0.2) + effect))
    assert fit.effects(covariates={"age": 99})["extrapolated"].all()
    assert not fit.effects(covariates={"age": 60})["extrapolated"].any()

    curve = model("emax(t) ~ agent").predict(4, "Placebo", {"emax": -3, "et50": 8, "intercept": 10})
    assert_allclose(curve["mean"], 9)


def test_a_mixed_baseline_predicts_changes_and_an_absolute_one_does_not():
    mixed, absolute = (model("emax(t) ~ agent", kind).predict(0) for kind in ("mixed", "absolute"))
    assert not mixed["mean"].any() and "change" in mixed.attrs["caption"]
    assert (absolute["mean"] > 5).all()


def test_contrasts_give_effects_but_need_a_baseline_to_predict():
    data = networks.table("contrasts").query("study in @networks.CONTRAST_STUDIES")
    fit = Unsampled("y ~ agent", mbnma.Network(data))
    assert_allclose(fit.effects(treatments="A 10")["mean"], fit.value("y.effect", "A").mean())
    assert_allclose(fit.predict(None, "A 10", {"outcome": 5})["mean"], 5 + fit.value("y.effect", "A").mean())
    for baseline in (None, "S1"):
        with pytest.raises(MbnmaError, match="only contrasts"):
            fit.predict(baseline=baseline)


def test_every_contrast_of_a_new_study_has_the_between_study_sd():
    fit = model("y ~ treatment + (1|arm)", "means", draws=4000, y__sd=0.3, y__effect=0.0)
    for versus in ("Placebo", "B 2"):
        assert_allclose(fit.effects(versus=versus, new_study=True)["sd"], 0.3, rtol=0.05)


def test_extrapolation_is_marked_by_dose_and_own_follow_up():
    fit = model("emax(t) ~ dose_emax(agent)")
    table = fit.effects([26, 52], treatments=["A 20", "A 10", ("A", [5, 41])])
    assert table["extrapolated"].to_list() == [False, True, False, False, False, False, True, True]
    assert fit.predict([24, 26], "A 10", "S1")["extrapolated"].to_list() == [False, True]


def test_the_draws_of_effects_are_those_that_the_table_summarises():
    fit = model("emax(t) ~ treatment")
    versus = fit.design.network.treatments["treatment"].iloc[-1]
    table = fit.effects([4, 12], versus).pivot(index="treatment", columns="time", values="mean")
    assert_allclose(fit.effect_draws([4, 12], versus).groupby("treatment")[[4, 12]].mean(), table)
    assert fit.effect_draws(parameter="emax", draws=5)["all times"].shape == (5 * len(table),)


def test_a_league_table_is_antisymmetric_and_says_how_it_reads():
    fit = model("y ~ treatment", "binomial")
    logs, ratios, effects = (
        fit.league(ratio=False),
        fit.league(),
        fit.effects(versus="B 2").set_index("treatment"),
    )
    assert_allclose(logs, -logs.T)
    assert_allclose(logs.lower, -logs.upper.T)
    assert_allclose(logs.loc[effects.index, "B 2"], effects["median"])
    assert_allclose(ratios.upper.loc[effects.index, "B 2"], effects["ratio_upper"])
    assert "odds ratio: the row's treatment over the column's" in ratios.attrs["caption"]
    assert repr(pickle.loads(pickle.dumps(ratios))) == repr(ratios)
    assert type(ratios.round(2)) is pd.DataFrame


def test_captions_are_shown_and_stay_text():
    data = networks.table("changes").replace({"study": {"S1": "<b>S1"}})
    table = Unsampled("emax(t) ~ agent", mbnma.Network(data)).predict(4, baseline="<b>S1")
    assert "study <b>S1" in repr(table)
    assert "study &lt;b&gt;S1" in table._repr_html_()


def test_ranks_follow_the_direction_of_benefit():
    fit = model("y ~ treatment", "means", y__effect=-np.arange(1.0, 10))
    lower, higher = fit.rank(better="lower"), fit.rank(better="higher")
    assert list(lower["treatment"]) == list(higher["treatment"])[::-1]
    assert higher.loc[0, ["treatment", "mean_rank", "sucra", "p_best"]].to_list() == ["Placebo", 1, 1, 1]
    assert fit.rank_probabilities(better="lower").loc["Placebo", 10] == 1


def test_tied_treatments_share_their_ranks():
    draws = np.random.default_rng(1).integers(4, size=(200, 6)).astype(float)
    first, last = rank_bounds(np.where(draws == 3, np.inf, draws))
    assert (first == stats.rankdata(draws, "min", axis=1)).all()
    assert (last == stats.rankdata(draws, "max", axis=1)).all()
    shares = rank_shares(first, last)
    assert_allclose([shares.sum(0), shares.sum(1)], 1)
    assert_allclose(shares @ np.arange(1, 7), stats.rankdata(draws, axis=1).mean(0))


def test_sucra_is_the_area_under_the_cumulative_ranks():
    fit = model("emax(t) ~ agent")
    table = fit.rank([4, 12], "lower").set_index(["time", "treatment"])
    cumulative = fit.rank_probabilities([4, 12], "lower", cumulative=True).loc[table.index]
    assert_allclose(table["sucra"], cumulative.iloc[:, :-1].mean(axis=1))
    assert_allclose(table["p_best"], cumulative[1])


def test_areas_half_lives_and_times_match_closed_forms():
    fit = model("exponential(t) ~ agent; rate ~ shared()")
    rate, posterior = fit.value("rate.shared"), fit.posterior
    areas = ranked_draws(posterior, 30, "lower", ["Placebo", "A 10"], by="auc").draws[..., 0]
    assert_allclose(
        areas[:, 1] - areas[:, 0], fit.value("emax.effect", "A") * (30 + np.expm1(-30 * rate) / rate)
    )
    assert_allclose(half_life_draws(posterior).draws[:, 3, 0], np.log(2) / rate)
    assert_allclose(time_to_effect_draws(posterior, 0.9).draws[:, 0, 0], np.log(10) / rate, rtol=0.005)
    fit = model("emax(t) ~ agent; et50 ~ shared()")
    times = time_to_effect_draws(fit.posterior, [0.5, 0.9]).draws[:, 0]
    assert_allclose(times, np.outer(fit.value("et50.shared"), [1, 9]), rtol=0.005)
    assert_allclose(model("linear(t) ~ agent").time_to_effect(0.25, within=40)["mean"], 10)


def test_doses_that_never_reach_a_target_are_counted():
    top = np.linspace(-3, -0.15, 20)[:, None]
    fit = model("y ~ dose_emax(agent)", "means", y__max_effect=top, y__ed50=[10.0, 2, 10])
    doses = dose_draws(fit.posterior, -1, agents="A").draws[:, 0]
    exact = np.where(top < -1, 10 / (-top - 1), np.inf)
    assert_allclose(doses, np.where(exact <= 400, exact, np.inf), rtol=0.005)
    row = fit.dose_for(-1, agents="A").iloc[0]
    assert (row["never"], row["upper"], row["beyond"]) == (0.3, np.inf, (exact > 40).mean())
    assert_allclose(row["median"], np.median(exact), rtol=0.005)
    assert_allclose(fit.dose_for(match=("B", 3), agents="A")["mean"], 15, rtol=0.005)


def test_a_ume_model_gives_only_its_direct_comparisons():
    fit = model("y ~ ume()", "contrasts")
    table = fit.effects()
    assert list(table["treatment"] + " vs " + table["versus"]) == list(fit.design.blocks["y.effect"].levels)
    assert_allclose(table["mean"], fit.posterior.values["y.effect"].mean(0))
    assert_allclose(fit.effects(versus="A 10", treatments="Placebo")["mean"], -table["mean"][0])
    for call in (
        fit.league,
        fit.predict,
        lambda: fit.rank(better="lower"),
        lambda: fit.effects(None, "A 10", treatments="C 5"),
    ):
        with pytest.raises(MbnmaError, match=r"ume\(\)"):
            call()

    posterior = model("emax(t) ~ ume()").posterior
    within = prediction_draws(posterior, 8, ["A 20", "B 4"], baseline="S3").draws
    assert_allclose(effect_draws(posterior, 8, "B 4", "A 20").draws[:, 0], within[:, 1] - within[:, 0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.rank(12), "direction of benefit"),
        (lambda fit: fit.rank(12, "best"), "direction of benefit"),
        (lambda fit: fit.effects(), "depends on the time"),
        (lambda fit: fit.effects(12, parameter="emax"), "not both"),
        (lambda fit: fit.effects(-1), "at least 0"),
        (lambda fit: fit.effects("12"), "finite number"),
        (lambda fit: fit.effects(12, "placebo"), "Did you mean 'Placebo'"),
        (lambda fit: fit.effects(parameter="emx"), "Did you mean 'emax'"),
        (lambda fit: fit.effects(12, treatments=[("A", 15)]), "no dose curve"),
        (lambda fit: fit.effects(12, covariates={"age": 60}), "no effect modifier"),
        (lambda fit: fit.effects(12, prob=95), "between 0 and 1"),
        (lambda fit: fit.predict(12, baseline=0.2), "To give values"),
        (lambda fit: fit.predict(12, baseline={"et50": -1}), "above 0"),
        (lambda fit: fit.predict(12, covariate={}), "Did you mean 'covariates'"),
        (lambda fit: fit.league([4, 12]), "one time"),
        (lambda fit: fit.league(12, ratio=True), "not the log of a ratio"),
        (lambda fit: fit.dose_for(-1, time=12), "needs a dose curve"),
        (lambda fit: fit.survival(12), "survival data"),
    ],
)
def test_a_bad_question_is_refused(call, words):
    with pytest.raises(MbnmaError, match=words):
        call(model("emax(t) ~ treatment"))


def test_a_real_fit_answers_as_its_summary_does_also_after_saving(tmp_path):
    fit = mbnma.fit("spline(t) ~ agent", networks.network("changes"), seed=1, progressbar=False)
    effect = fit.effects(parameter="b1", treatments="A 10").iloc[0]
    assert_allclose(effect["upper"], fit.summary().loc[("b1", "effect", "A"), "upper"])
    fit.save(tmp_path / "fit.nc")
    assert_allclose(
        mbnma.load(tmp_path / "fit.nc").predict(12)["mean"], fit.predict([1, 12, 70])["mean"][1::3]
    )
