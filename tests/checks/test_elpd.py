"""Held-out densities against exact marginal likelihoods and against refitting without the unit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import mbnma
from mbnma.checks.held_out import HeldOut
from mbnma.checks.importance import bridge
from mbnma.checks.units import units_of
from mbnma.curves import namespace
from mbnma.model.mean import fitted_structure

STUDIES = ["PA", "PAB", "PB", "AB", "PA", "PB"]
TIMES = np.array([1.0, 2, 4, 8])
PRIORS = {"study": "Normal(0, 2)", "effect": "Normal(0, 2)"}
MODELS = {
    "common": ("", {}),
    "random": (" + (1|arm)", {"sd": "HalfNormal(0.3)"}),
    "ar1": (" + (1|arm) + ar1(t, per=2)", {"sd": "HalfNormal(0.3)"}),
}


def trials(shape, se, studies=STUDIES, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for number, treatments in enumerate(studies):
        level = rng.normal(-1, 0.2)
        for position, name in enumerate(treatments):
            size = level + {"P": 0, "A": -1, "B": -1.5, "C": -2}[name] + rng.normal(0, 0.1)
            spread = se * (1 + position / 10)
            errors = spread * np.linalg.cholesky(correlation(TIMES, 0.5)) @ rng.normal(size=4)
            rows += [
                (f"S{number}", name, t, size * shape(t) + e, spread)
                for t, e in zip(TIMES, errors, strict=True)
            ]
    return pd.DataFrame(rows, columns=["study", "treatment", "time", "y", "se"])


def network(table):
    return mbnma.Network(table, reference="P", absolute=False)


def correlation(time, rho):
    return rho ** (np.abs(time[:, None] - time) / 2)


def held_rows(table, unit):
    """Yield each unit's label, with its rows."""
    baseline = table.groupby("study")["treatment"].transform("first")
    arm = table["study"] + ": " + table["treatment"]
    labels = {"visit": arm + table["time"].map(" @ {:g}".format), "arm": arm, "study": table["study"]}[unit]
    for label in labels.unique():
        yield label, ((labels == label) & ((unit != "study") | (table["treatment"] != baseline))).to_numpy()


def exact_log_marginal(table, kind):
    """Return the log marginal likelihood of any subset of rows under linear(t), by quadrature over sd and rho."""
    t, y, se = (table[name].to_numpy() for name in ("time", "y", "se"))
    baseline = table.groupby("study")["treatment"].transform("first")
    effects = np.column_stack([(table["treatment"] == k) * 1.0 - (baseline == k) for k in "AB"])
    same_study = np.equal.outer(*[table["study"].to_numpy()] * 2)
    same_arm = same_study & np.equal.outer(*[table["treatment"].to_numpy()] * 2)
    active = (table["treatment"] != baseline).to_numpy()
    fixed = 4 * (same_study + effects @ effects.T) * np.outer(t, t)
    between = (same_study / 2 + same_arm / 2) * np.outer(active * t, active * t)
    sds = [0] if kind == "common" else np.arange(0.01, 1.2, 0.02)
    rhos = np.arange(0.025, 1, 0.05) if kind == "ar1" else [0.0]
    grid = [(sd, rho) for sd in sds for rho in rhos]
    covariances = np.array(
        [fixed + sd**2 * between + same_arm * np.outer(se, se) * correlation(t, rho) for sd, rho in grid]
    )
    log_prior = np.array([stats.halfnorm(scale=0.3).logpdf(sd) for sd in sds]).repeat(len(rhos))
    precisions = np.linalg.inv(covariances)
    pulls = precisions @ y
    full = log_prior - 0.5 * (pulls @ y + np.linalg.slogdet(covariances)[1])

    def held_out(rows):
        block, pull = precisions[:, rows][:, :, rows], pulls[:, rows]
        squares = (pull * np.linalg.solve(block, pull[..., None])[..., 0]).sum(1)
        conditional = 0.5 * (np.linalg.slogdet(block)[1] - squares - rows.sum() * np.log(2 * np.pi))
        return logsumexp(full) - logsumexp(full - conditional)

    return held_out


@pytest.mark.parametrize("kind", MODELS)
def test_every_unit_matches_the_exact_answer_for_a_linear_model(kind):
    table = trials(lambda t: t, se=0.3)
    terms, priors = MODELS[kind]
    fit = mbnma.fit("linear(t) ~ treatment" + terms, network(table), PRIORS | priors, seed=1)
    exact = exact_log_marginal(table, kind)
    for unit in ("visit", "arm", "study"):
        result = fit.elpd(unit)
        expected = pd.Series({label: exact(rows) for label, rows in held_rows(table, unit)})
        errors = result.elpd_i.to_series()[expected.index] - expected
        assert not result.warning and result.pareto_k.max() <= 0.7
        assert errors.abs().max() < (0.25 if unit == "visit" else 0.15) and errors.abs().mean() < 0.04

    # The last resort, which a model as easy as this never needs, gives the same answer.
    held_out = HeldOut(fit.posterior, units_of(fit.model.design, "study"), 2)
    held_out.estimate(1)
    assert held_out._refit(1).elpd == pytest.approx(expected["S1"], abs=0.1)


def refitted(table, rows, formula, priors, kind):
    """Fit without the rows, and average their density, given their arms' other rows, over the draws."""
    arm = table["study"] + table["treatment"]
    whole = ~arm.isin(arm[~rows]).to_numpy()
    # An arm that is held out whole stays, with no information, so that it is given a random effect.
    reduced = table.assign(se=np.where(whole, 1e4, table["se"]))[~rows | whole]
    if whole.any():
        reduced = reduced[~whole | ~arm.duplicated()]
    fit = mbnma.fit(formula, network(reduced), priors, draws=5000, seed=2)
    values, arms = fit.posterior.values, fit.network.arms
    theta = fitted_structure(namespace, fit.model.design, values)
    total = 0
    for name in arm[rows].unique():
        own, k = (arm == name).to_numpy(), np.flatnonzero(arms["study"] + arms["treatment"] == name)[0]
        t, y, se = table.loc[own, ["time", "y", "se"]].to_numpy().T
        residual = y - theta["emax"][:, [k]] * (1 - np.exp(-np.exp(theta["rate"][:, [k]]) * t))
        rho = values["rho"][:, :, None] if kind == "ar1" else np.zeros((1, 1, 1))
        covariance = np.outer(se, se) * correlation(t, rho)
        for sign, part in ((1, np.ones(len(t), bool)), (-1, ~rows[own])):
            block, r = covariance[:, part][:, :, part], residual[:, part]
            squares = (r * np.linalg.solve(block, r[..., None])[..., 0]).sum(1)
            total = total - sign * 0.5 * (squares + np.linalg.slogdet(2 * np.pi * block)[1])
    return logsumexp(total) - np.log(len(total))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("unit", ["visit", "arm", "study"])
def test_units_match_refitting_for_a_non_linear_model(kind, unit):
    table = trials(lambda t: 1 - np.exp(-t / 2), se=0.15)
    terms, priors = MODELS[kind]
    formula = "exponential(t) ~ treatment" + terms
    priors = PRIORS | priors | {"rate.study": "Normal(-0.7, 0.5)", "rate.effect": "Normal(0, 0.5)"}
    scores = mbnma.fit(formula, network(table), priors, seed=1).scores(unit).table
    label = {"visit": "S1: B @ 8", "arm": "S1: B", "study": "S1"}[unit]
    expected = refitted(table, dict(held_rows(table, unit))[label], formula, priors, kind)
    assert scores["reliable"].all()
    assert scores.loc[label, "elpd"] == pytest.approx(expected, abs=0.2)


def test_an_influential_outlier_is_repaired():
    table = trials(lambda t: t, se=0.3)
    table.loc[7, ["y", "se"]] = table.loc[7, "y"] + 2, 0.05
    fit = mbnma.fit("linear(t) ~ treatment + (1|arm)", network(table), PRIORS | MODELS["random"][1], seed=1)
    row = fit.scores().table.loc["S0: A @ 8"]
    assert row["method"] != "importance" and row["reliable"]
    assert row["elpd"] == pytest.approx(
        exact_log_marginal(table, "random")(np.arange(len(table)) == 7), abs=0.15
    )


def test_bridge_recovers_a_known_ratio_of_constants():
    rng = np.random.default_rng(0)

    def log_ratio(x):
        return stats.norm(0, 1).logpdf(x) + 3 - stats.norm(2, 3).logpdf(x)

    estimate = bridge(log_ratio(rng.normal(0, 1, 4000)), log_ratio(rng.normal(2, 3, 2000)))
    assert 0.01 < estimate.error < 0.05 and estimate.elpd == pytest.approx(3, abs=3 * estimate.error)


@pytest.fixture(scope="module")
def pair():
    table = trials(lambda t: t, se=0.3, studies=[*STUDIES, *STUDIES[:5], "PAC"])
    shuffled = table.sample(frac=1, random_state=1)
    return {
        "common": mbnma.fit("linear(t) ~ treatment", network(table), seed=1),
        "random": mbnma.fit("linear(t) ~ treatment + (1|arm)", network(table), seed=1),
        "shuffled": mbnma.fit("linear(t) ~ treatment + (1|arm)", network(shuffled), seed=1),
    }


def test_compare_pairs_by_label_and_clusters_by_arm(pair):
    table = mbnma.compare(pair)
    assert list(table["rank"]) == [1, 2, 3] and table.index[-1] == "common"
    assert table.loc["shuffled", "elpd"] == table.loc["random", "elpd"]
    difference = (pair["common"].elpd().elpd_i - pair["random"].elpd().elpd_i).to_series()
    by_arm = difference.groupby(lambda label: label.split(" @")[0]).sum()
    assert table.loc["common", "elpd_diff"] == pytest.approx(difference.sum())
    assert table.loc["common", "dse"] == pytest.approx(by_arm.std() * np.sqrt(len(by_arm)))


@pytest.mark.parametrize(("unit", "left_out"), [("visit", []), ("arm", ["S11: C"]), ("study", ["S11"])])
def test_compare_leaves_out_what_only_the_prior_predicts(pair, unit, left_out):
    table = mbnma.compare({name: pair[name] for name in ("common", "random")}, unit)
    assert table.attrs["left_out"] == left_out
    assert table.loc["random", "elpd"] == pytest.approx(
        pair["random"].scores(unit).table["elpd"].drop(left_out).sum()
    )


def test_compare_refuses_other_data_and_unknown_units(pair):
    other = trials(lambda t: t, se=0.3, studies=[*STUDIES, *STUDIES[:5], "PAC"], seed=1)
    with pytest.raises(mbnma.MbnmaError, match="same outcomes"):
        mbnma.compare({"a": pair["common"], "b": mbnma.fit("linear(t) ~ treatment", network(other), seed=1)})
    with pytest.raises(mbnma.MbnmaError, match="Did you mean 'arm'"):
        pair["common"].elpd("arms")


@pytest.mark.parametrize("seed", range(3))
def test_arms_prefer_the_true_dose_curve(seed):
    rng, rows = np.random.default_rng(seed), []
    for study in range(6):
        for dose in [0, *rng.choice([0.25, 0.5, 1, 2, 4, 8], 3, replace=False)]:
            top = -1 - 4 * dose / (0.5 + dose) + rng.normal(0, 0.1)
            rows += [(study, "A", dose, t, top * t / (2 + t) + rng.normal(0, 0.1), 0.1) for t in TIMES]
    net = mbnma.Network(
        pd.DataFrame(rows, columns=["study", "agent", "dose", "time", "y", "se"]), absolute=False
    )
    fits = {
        curve: mbnma.fit(f"emax(t) ~ {curve}(agent) + (1|arm); et50 ~ shared()", net, seed=1)
        for curve in ("dose_linear", "dose_emax")
    }
    wrong = mbnma.compare(fits, "arm").loc["dose_linear"]
    assert wrong["rank"] == 2 and wrong["elpd_diff"] < -3 * wrong["dse"]
