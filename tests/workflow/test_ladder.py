import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import arviz as az
import numpy as np
import pandas as pd
import pytest
from networks import network, table
from published_networks import KEYWORDS, published_network

import mbnma
from mbnma.formula import parse
from mbnma.workflow.ladder import folder, running
from mbnma.workflow.ladder.building import Builder
from mbnma.workflow.ladder.plan import Step, default_stages

QUIET = {"seed": 1, "progressbar": False}
BRIEF = {"draws": 10, "chains": 1, "tune": 20, "rounds": 1, "progressbar": False}
TWO = {"log": "y ~ dose_loglinear(agent)", "agent": "y ~ agent"}


def same(a, b):
    pd.testing.assert_frame_equal(a.table.drop(columns="seconds"), b.table.drop(columns="seconds"))


def plan(net, *leaders):
    def leader(names):
        return next((name for name in reversed(leaders) if name in names), None)

    return [{step.name: step.formula for step in stage} for stage in default_stages(net, leader)]


@pytest.fixture(scope="module")
def steps():
    return mbnma.ladder(network("means"), **QUIET)


@pytest.fixture
def fitted(monkeypatch):
    """The names of the steps that are sampled."""
    names, real = [], running._fitted
    monkeypatch.setattr(running, "_fitted", lambda job: names.append(job.name) or real(job))
    return names


def test_the_stages_over_time_build_on_the_best():
    first, doses, observed = plan(network(), "emax random ar1", "emax random ar1 dose_emax/loglinear")
    sides = ("treatment", "treatment + (1|arm)", "treatment + (1|arm) + ar1(t)")
    curves = ("exponential", "emax", "bateman")
    assert list(first.values()) == [f"{curve}(t) ~ {side}" for curve in curves for side in sides]
    mixed = "emax(t) ~ dose_emax(agent) + (1|arm) + {}; et50 ~ dose_loglinear(agent) + (1|arm)"
    assert list(doses.values()) == [
        *(f"emax(t) ~ dose_{name}(agent) + (1|arm) + ar1(t)" for name in ("linear", "loglinear", "emax")),
        mixed.format("ar1(t)"),
        "emax(t) ~ ume() + (1|arm) + ar1(t)",
    ]
    assert list(observed.values()) == [mixed.format("observed()")]
    assert not any("ar1" in formula for formula in plan(network("responders"))[0].values())


def test_the_survival_stages_have_every_power_once():
    first, random, doses = plan(network("survival"), "fp(-1, 2) common")
    assert len(set(first.values())) == 1 + 2 * 44
    assert len({match for name in first for match in re.findall(r"fp\(.*\)", name)}) == 44
    assert first["weibull fp(0) PH common"] == "hazard_weibull(t) ~ treatment; b1 ~ 0"
    assert not any(re.search(r"hazard_fp\(t, [01]\)", formula) for formula in first.values())
    assert [[bool(side.random) for side in parse(formula).sides] for formula in random.values()] == [
        [True, False, False],
        [True, True, True],
    ]
    assert len(doses) == 5
    one_trial = mbnma.Network(table("survival").query("study == 'S5'"))
    assert [len(stage) for stage in plan(one_trial, "exponential common")] == [89, 1]


@pytest.mark.parametrize("kind", ["means", "changes", "survival"])
def test_every_later_formula_parses_and_is_new(kind):
    for leader in plan(network(kind))[0]:
        formulas = [formula for stage in plan(network(kind), leader) for formula in stage.values()]
        assert len(set(formulas)) == len(formulas)
        assert all(parse(formula) for formula in formulas[-7:])


def test_the_table_is_that_of_compare(steps):
    found = steps.table.set_index("step")
    ume = found.index[found["formula"].str.contains("ume")]
    expected = mbnma.compare(steps.fits, unranked=list(ume))
    columns = ["rank", "elpd", "se", "elpd_diff", "dse", "p_loo", "converged"]
    pd.testing.assert_frame_equal(found[columns], expected[columns], check_names=False)
    assert steps.left_out == expected.attrs["left_out"]
    assert len(ume) == 1
    assert found.loc[ume, "rank"].isna().all()
    assert steps.best is steps.fits[found.index[0]]
    assert "dose_emax" in steps.best.model.formula or "dose_loglinear" in steps.best.model.formula
    assert found.loc["random", "y.sd"] == steps.fits["random"].summary().loc[("y", "sd", ""), "median"]
    assert found["arm_elpd"].notna().tolist() == found["formula"].str.contains("dose_").tolist()


def test_the_print_names_noise_and_what_was_left_out():
    data = table("means").query("study != 'S11'")  # which leaves one arm of C 50
    formulas = {"a": "y ~ treatment", "b": "y ~ treatment + (1|arm)", "none": "y ~ 0"}
    found = mbnma.ladder(data, formulas, **QUIET)
    assert found.table["note"].str.contains("within noise").tolist() == [False, True, False]
    assert "S4: C 50" in found.left_out
    assert "leaders are within noise" in repr(found)
    assert "S4: C 50" in repr(found)
    assert max(map(len, repr(found).splitlines())) <= 100


def test_a_saved_ladder_is_whole(steps, tmp_path):
    steps.save(tmp_path / "ladder.nc")
    loaded = mbnma.load(tmp_path / "ladder.nc")
    pd.testing.assert_frame_equal(loaded.table, steps.table, check_exact=True)
    assert (repr(loaded), loaded.table.attrs) == (repr(steps), steps.table.attrs)
    assert {name: repr(fit) for name, fit in loaded.fits.items()} == {
        k: repr(v) for k, v in steps.fits.items()
    }
    assert az.from_netcdf(tmp_path / "ladder.nc").posterior.equals(steps.best.idata.posterior)


def test_order_names_and_workers_change_nothing():
    first = mbnma.ladder(network("binomial"), TWO, **QUIET)
    with ThreadPoolExecutor(1) as executor:
        same(
            first, mbnma.ladder(network("binomial"), dict(reversed(TWO.items())), executor=executor, **QUIET)
        )
    alone = mbnma.ladder(table("binomial"), [TWO["agent"]], cores=1, **QUIET)
    pd.testing.assert_frame_equal(alone.best.summary(), first.fits["agent"].summary())


@pytest.mark.slow
def test_processes_give_the_same_ladder():
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        apart = mbnma.ladder(network("binomial"), TWO, executor=executor, **QUIET)
    same(apart, mbnma.ladder(network("binomial"), TWO, **QUIET))


def test_names_stay_text_and_long_ones_wrap():
    name = "<script>[red]x[/red] " + "long " * 30
    found = mbnma.ladder(network("binomial"), {name: TWO["agent"]}, seed=1, **BRIEF)
    assert "<script>" not in found._repr_html_()
    assert "&lt;script&gt;" in found._repr_html_()
    assert max(map(len, repr(found).splitlines())) <= 100


def test_a_step_that_fails_is_run_longer_and_stays_unranked():
    found = mbnma.ladder(network("binomial"), TWO, seed=1, **BRIEF)
    assert found.table["rank"].isna().all()
    assert found.table["note"].str.contains("not converged: .*ESS.*three times as long").all()
    assert found.fits["log"].diagnostics.draws == 3 * BRIEF["draws"]
    assert found.best_step is None
    with pytest.raises(mbnma.MbnmaError, match="No step has a rank"):
        _ = found.best


def test_a_fit_that_cannot_be_scored_is_kept(monkeypatch):
    def refuse(*arguments):
        raise mbnma.MbnmaError("no refit")

    monkeypatch.setattr("mbnma.checks.elpd.score", refuse)
    found = mbnma.ladder(network("binomial"), [TWO["agent"]], **QUIET)
    assert found.fits[TWO["agent"]].converged
    assert found.best_step is None
    assert found.table["note"].item() == "unranked, as its ELPD could not be found: no refit"


def test_slow_refits_are_noted_and_left_to_compare(monkeypatch):
    monkeypatch.setattr("mbnma.checks.held_out.ATTEMPTS", {100: 0})
    monkeypatch.setattr("mbnma.checks.held_out.MOST_ERROR", 0)
    monkeypatch.setattr(running, "MOST_REFIT_WORK", 1)
    net = mbnma.Network(table("binomial").query("study in ['S1', 'S2', 'S3', 'S4']"))
    found = mbnma.ladder(net, {"agent": "y ~ agent"}, unit="arm", **QUIET)
    assert "refit" not in set(found.best.known_scores["arm"].table["method"])
    assert "await slow refits" in found.table["note"].item()
    exact = mbnma.compare(found.fits, "arm").iloc[0]
    assert "await" not in exact["note"] and "deferred" not in set(found.best.scores("arm").table["method"])
    assert exact["elpd"] == pytest.approx(found.table["elpd"].item(), abs=1)


def test_a_laboured_step_is_not_given_longer(monkeypatch):
    monkeypatch.setattr(running, "MOST_STEPS", 0)
    monkeypatch.setattr(running, "CHEAP_WORK", 0)
    model = mbnma.Model(TWO["agent"], network("binomial"))
    job = running.Job("", model, running.Settings(10, seed=1, rounds=1), (), running.Outcome(""))
    assert running.run(job).notes[0].startswith("not run again")
    trial = running.run(replace(job, to_beat=np.inf))
    assert trial.notes[0].startswith("stopped after a short trial")
    assert not trial.converged


def test_a_step_on_trial_gets_less_effort_only_if_it_is_far_behind(monkeypatch):
    model = mbnma.Model(TWO["agent"], network("binomial"))
    own = model.fit(seed=1).dic()["dic"]
    job = running.Job("", model, running.Settings(10, seed=1, rounds=1), (), running.Outcome(""))
    assert running.run(replace(job, to_beat=own - 5)).notes == ("run again, three times as long",)
    assert "not run again, as it is slow and about" in running.run(replace(job, to_beat=own - 50)).notes[0]
    assert running.run(replace(job, settings=running.Settings(seed=1), to_beat=own - 50)).converged
    monkeypatch.setattr(running, "MOST_STEPS_BEHIND", 1)
    monkeypatch.setattr(running, "CHEAP_WORK", 0)
    assert running.run(replace(job, to_beat=own - 50)).notes[0].startswith("stopped after a short trial")


def test_undetermined_shapes_become_exchangeable():
    data = table()
    data = data[(data["treatment"] != "B 2") | ((data["time"] == 4) & (data["study"] == "S6"))]
    builder = Builder(mbnma.Network(data, absolute=False), {"effect_sd": "HalfNormal(1)"}, None)
    model, (note,) = builder.model(Step("", "emax(t) ~ treatment"))
    assert model.formula == 'emax(t) ~ treatment; et50 ~ treatment(effect="exchangeable")'
    assert note.startswith("et50.effect made exchangeable")
    assert model.priors["et50.effect_sd"] == "HalfNormal(1)"
    *_, ume = list(default_stages(builder.network, lambda names: "emax common"))[1]
    assert builder.model(ume)[0].formula == 'emax(t) ~ ume(); et50 ~ treatment(effect="exchangeable")'


def test_a_split_network_is_joined_by_doses_or_refused():
    data = table("means").query("study in ['S1', 'S2', 'S5', 'S12']")
    apart = data.query("study == 'S1' and dose > 10").assign(
        study="X", dose=[25, 35], treatment=["A 25", "A 35"]
    )
    data = pd.concat([data, apart])
    found = mbnma.ladder(data, **QUIET)
    skipped = found.table.set_index("step").loc[["common", "random"]]
    assert skipped["note"].str.contains("^skipped: .*2 parts").all()
    assert "dose_" in found.best.model.formula
    assert found.best.converged
    with pytest.raises(mbnma.IdentifiabilityError, match=r"(?s)No step .*2 parts"):
        mbnma.ladder(data.drop(columns=["agent", "dose"]), **QUIET)


def test_a_single_trial_has_a_best_model_but_no_elpd():
    found = mbnma.ladder(table("binomial").query("study == 'S5'"), ["y ~ treatment", "y ~ ume()"], **QUIET)
    assert found.best_step == "y ~ treatment"
    assert found.table["elpd"].isna().all()
    assert "no ELPD" in repr(found)


def test_dose_steps_over_time_are_also_compared_by_arm():
    data = table().query("study in ['S1', 'S5', 'S10']")
    formulas = [f"emax(t) ~ {name}(agent); et50 ~ shared()" for name in ("dose_linear", "dose_loglinear")]
    found = mbnma.ladder(mbnma.Network(data, absolute=False), formulas, **QUIET)
    by_arm = mbnma.compare(found.fits, unit="arm")
    assert found.table.set_index("step")["arm_elpd_diff"].to_dict() == by_arm["elpd_diff"].to_dict()
    assert "predicting whole arms" in repr(found)


def test_survival_steps_have_dic():
    data = table("survival").query("study in ['S5', 'S10']")
    found = mbnma.ladder(data, ["hazard_exponential(t) ~ agent"], unit="arm", **QUIET)
    assert found.table["dic"].item() == found.best.dic()["dic"]
    assert found.best.known_scores.keys() == {"arm"}


def test_each_step_takes_its_own_priors():
    priors = {"slope": "Normal(0, 3)", "effect": "Normal(0, 4)"}
    fits = mbnma.ladder(network("binomial"), TWO, priors=priors, seed=1, **BRIEF).fits
    assert fits["log"].model.priors["y.slope"] == "Normal(0, 3)"
    assert fits["agent"].model.priors["y.effect"] == "Normal(0, 4)"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"priors": {"ed5O": "LogNormal(0, 1)"}}, "any step. Did you mean 'ed50'"),
        ({"priors": {"ed50": "Normal(0, 1)"}}, "allows values"),
        ({"priors": "vage"}, "vague"),
        ({"steps": ["y ~ agent", "y ~ agnet"]}, "agnet"),
        ({"steps": "y ~ agent"}, "list of formulas"),
        ({"steps": []}, "list of formulas"),
        ({"unit": "arms"}, "Did you mean 'arm'"),
        ({"link": "identity"}, "no link 'identity'"),
        ({"drawz": 10}, "Did you mean 'draws'"),
        ({"seed": -1}, "seed must be"),
        ({"executor": 4}, "executor must be"),
        ({"folder": __file__}, "ladder's folder"),
    ],
)
def test_bad_arguments_are_refused_before_any_fit(keywords, message, fitted):
    with pytest.raises(mbnma.MbnmaError, match=message):
        mbnma.ladder(network("binomial"), progressbar=False, **keywords)
    assert not fitted


def test_a_folder_resumes_with_no_seed(tmp_path, fitted):
    def climb(steps=TWO, **keywords):
        fitted.clear()
        return mbnma.ladder(network("binomial"), steps, folder=tmp_path, progressbar=False, **keywords)

    climb({"log": TWO["log"]})
    (file,) = tmp_path.glob("*.nc")
    whole = climb(cores=1)
    assert fitted == ["agent"]
    same(whole, mbnma.ladder(network("binomial"), TWO, seed=whole.seed, progressbar=False))
    pd.testing.assert_frame_equal(climb().table, whole.table)
    assert not fitted
    file.write_bytes(file.read_bytes()[:5000])
    same(climb(), whole)
    assert fitted == ["log"]


def test_a_folder_never_serves_another_question(tmp_path, fitted, monkeypatch):
    data = table("binomial")
    usual = {"network": data, "steps": ["y ~ agent + center(age)"], "seed": 1, "folder": tmp_path} | BRIEF
    changes = [
        {},
        {"network": data.assign(events=data["events"] + (np.arange(len(data)) == 3))},
        {"network": data.assign(age=data["age"][::-1].to_numpy())},
        {"steps": ["y ~ agent + scale(age)"]},
        {"priors": {"study": "Normal(0, 7)"}},
        {"link": "probit"},
        {"seed": 2},
        {"target_accept": 0.9},
    ]
    for number, change in enumerate(changes, start=1):
        mbnma.ladder(**usual | change)
        assert len(fitted) == number, change
    mbnma.ladder(**usual | {"network": data[::-1]})
    assert len(fitted) == len(changes)
    monkeypatch.setattr(folder, "installed_versions", lambda: {"mbnma": "99"})
    mbnma.ladder(**usual)
    assert len(fitted) == len(changes) + 1


@pytest.mark.slow
def test_a_killed_ladder_goes_on(tmp_path, fitted):
    table("means").to_csv(data := tmp_path / "trials.csv", index=False)
    code = "import sys, mbnma; mbnma.ladder(sys.argv[1], folder=sys.argv[2])"
    with subprocess.Popen([sys.executable, "-c", code, data, tmp_path], stderr=subprocess.PIPE) as child:
        next(line for line in child.stderr if b"dose_" in line)
        child.kill()
    resumed = mbnma.ladder(data, folder=tmp_path, progressbar=False)
    assert fitted
    assert not {"common", "random"} & set(fitted)
    same(resumed, mbnma.ladder(data, seed=resumed.seed, progressbar=False))


@pytest.mark.slow
def test_the_obesity_ladder_converges(shared_data):
    net = mbnma.Network(shared_data / "obesity.csv", correlations=shared_data / "obesity_correlations.csv")
    found = mbnma.ladder(net, **QUIET).table
    assert len(found) == 15
    assert found["converged"][~found["step"].str.startswith("bateman")].all()
    assert found["note"][~found["converged"]].str.startswith("not converged: ").all()
    assert not found["note"].str.contains("uncertain").any()


@pytest.mark.slow
@pytest.mark.parametrize("name", KEYWORDS)
def test_every_published_network_has_a_converged_best_model(name, shared_data):
    found = mbnma.ladder(published_network(shared_data, name), **QUIET)
    assert found.best.converged
    assert np.isfinite(found.table["elpd"][0])
    assert max(map(len, repr(found).splitlines())) <= 100
