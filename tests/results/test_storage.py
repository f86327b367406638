import json
import pickle
import subprocess
import sys
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from networks import network, table

import mbnma
from mbnma.curves.base import DOSE_CURVES, RESPONSE_CURVES
from mbnma.data import arms, read
from mbnma.model import design, outcome, scales
from mbnma.model.design import Split

pytestmark = pytest.mark.filterwarnings("ignore::mbnma.ConvergenceWarning")
# Written by the first release from simulated trials, with the draws thinned. They must never be made anew.
VERSION_1 = Path(__file__).parent / "version1"
BRIEF = {"draws": 20, "chains": 2, "tune": 30, "rounds": 1, "seed": 1, "progressbar": False}


def same(a, b):
    pd.testing.assert_frame_equal(a, b, check_exact=True)


def reloaded(result, folder):
    result.save(folder / "saved.nc")
    return mbnma.load(folder / "saved.nc")


@pytest.fixture(scope="module")
def fit():
    made = mbnma.fit("y ~ dose_loglinear(agent)", network("binomial"), {"y.slope[A]": "Cauchy(0, 2)"}, seed=1)
    made.elpd()
    return made


@pytest.fixture(scope="module")
def saved(fit, tmp_path_factory):
    fit.save(path := tmp_path_factory.mktemp("storage") / "fit.nc")
    return path


@pytest.mark.parametrize(
    ("kind", "formula", "keywords"),
    [
        ("contrasts", 'y ~ treatment(effect="exchangeable") + (1|arm)', {"priors": "vague"}),
        ("binomial", "y ~ agent + baseline_risk() + C(region) + center(age)", {"link": "probit"}),
        ("poisson", "y ~ treatment", {"split": Split("Placebo", "B 4", ("y",))}),
        ("mixed", "spline(t, knots=1) ~ dose_loglinear(agent) + observed()", {}),
        ("survival", "hazard_weibull(t) ~ agent", {}),
    ],
)
def test_a_loaded_fit_is_the_fit_that_was_saved(kind, formula, keywords, tmp_path):
    fit = mbnma.Model(formula, network(kind), **keywords).fit(**BRIEF)
    loaded = reloaded(fit, tmp_path)
    same(loaded.summary(studies=True), fit.summary(studies=True))
    same(loaded.deviance(), fit.deviance())
    xr.testing.assert_identical(loaded.idata, fit.idata)
    for part in (lambda x: x, lambda x: x.model, lambda x: x.network):
        assert repr(part(loaded)) == repr(part(fit))
    for name in ("studies", "treatments", "arms", "rows", "covariates", "table"):
        same(getattr(loaded.network, name), getattr(fit.network, name))
    assert (loaded.draws.settings, loaded.draws.rounds) == (fit.draws.settings, fit.draws.rounds)


def test_loading_restores_every_attribute(tmp_path):
    fit = mbnma.fit("linear(t) ~ agent", mbnma.Network(table(), absolute=False), **BRIEF)
    loaded = reloaded(fit, tmp_path)
    assert vars(fit.model).keys() <= vars(loaded.model).keys()
    assert vars(fit.network).keys() == vars(loaded.network).keys()
    same(loaded.network.at(4).rows, fit.network.at(4).rows)


def test_scores_and_versions_survive_saving_again(fit, saved, tmp_path, monkeypatch):
    monkeypatch.setattr("mbnma.api.saving.installed_versions", lambda: {"mbnma": "99"})
    loaded = reloaded(pickle.loads(pickle.dumps(mbnma.load(saved))), tmp_path)
    same(loaded.known_scores["visit"].table, fit.scores().table)
    assert loaded.versions["mbnma"] == mbnma.__version__
    assert loaded.converged
    assert mbnma.compare({"a": fit, "b": loaded})["elpd_diff"].tolist() == [0, 0]


def test_arviz_opens_the_file(fit, saved):
    tree = az.from_netcdf(saved)
    for group in ("posterior", "sample_stats", "observed_data", "log_likelihood"):
        xr.testing.assert_equal(tree[group].to_dataset(), fit.idata[group].to_dataset())
    assert az.ess(tree)["y.slope"].values == pytest.approx(fit.summary()["ess_bulk"].to_numpy())


def test_answers_need_no_sampler(saved):
    code = (
        "import sys, mbnma; fit = mbnma.load(sys.argv[1]); fit.summary(), fit.elpd(), fit.dic(), fit.idata;"
        "print(sorted({'numba', 'nutpie', 'pymc', 'pytensor'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, saved], text=True).strip() == "[]"


def test_odd_labels_survive(tmp_path):
    data = table("means").drop(columns=["agent", "dose", "agent_class"])
    odd = {"A 10": "NA", "A 20": "a/b", "A 40": "µg 漢 🙂", "B 1": "None", "B 2": "007", "B 4": '<b>"[x]"'}
    data = data.replace({"treatment": odd, "study": {"S1": "nan", "S2": "../1"}, "region": {"west": "n/a."}})
    formula = 'y ~ treatment + center("mg/kg") + C(region)'
    fit = mbnma.fit(formula, data.rename(columns={"age": "mg/kg"}), **BRIEF)
    loaded = reloaded(fit, tmp_path)
    same(loaded.summary(studies=True), fit.summary(studies=True))
    assert set(odd.values()) <= set(az.from_netcdf(tmp_path / "saved.nc").posterior["treatment"].values)


def test_later_defaults_and_rules_do_not_change_a_file(fit, saved, monkeypatch):
    monkeypatch.setitem(scales.RANGES, "binomial", 9.0)
    assert mbnma.Model(fit.model.formula, fit.network).priors["y.study"] != fit.model.priors["y.study"]
    monkeypatch.setattr(arms, "choose_baselines", None)
    monkeypatch.setattr(read, "read_cells", None)
    monkeypatch.setattr("mbnma.api.model.identify", None)
    for loaded in (mbnma.load(saved), pickle.loads(pickle.dumps(mbnma.load(saved)))):
        assert [v.priors for v in loaded.model.design.variables] == [
            v.priors for v in fit.model.design.variables
        ]


def test_a_changed_meaning_is_refused(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(DOSE_CURVES, "dose_loglinear", DOSE_CURVES["dose_linear"])
        with pytest.raises(mbnma.MbnmaError, match="fitted curve now gives other values"):
            mbnma.load(saved)
        patch.setitem(DOSE_CURVES, "dose_loglinear", DOSE_CURVES["dose_emax"])
        with pytest.raises(mbnma.MbnmaError, match="cannot be"):
            mbnma.load(saved)
    monkeypatch.setattr(outcome, "lag_unit", lambda errors, network: 1.0)
    with pytest.raises(mbnma.MbnmaError, match="likelihood now gives other values"):
        mbnma.load(VERSION_1 / "fit.nc")


def test_coefficients_in_another_order_are_refused(saved, monkeypatch):
    block = design._study_block
    monkeypatch.setattr(design, "_study_block", lambda *given: block(*given[:-1], given[-1][::-1]))
    with pytest.raises(mbnma.MbnmaError, match="another order"):
        mbnma.load(saved)


def test_a_users_curve_must_be_as_it_was(tmp_path):
    def define(limit):
        @mbnma.curve("time")
        def capped(xp, t, top):
            return top * (t + limit - xp.abs(t - limit)) / 2

    define(100)
    try:
        fit = mbnma.fit("capped(t) ~ agent", network(), **BRIEF)
        same(reloaded(fit, tmp_path).summary(), fit.summary())
        define(200)  # the same at every visit, but not in a prediction
        with pytest.raises(mbnma.MbnmaError, match=r"curve capped now gives other values.*@mbnma\.curve"):
            mbnma.load(tmp_path / "saved.nc")
    finally:
        del RESPONSE_CURVES["capped"]
    with pytest.raises(mbnma.MbnmaError, match=r"(?s)capped.*@mbnma\.curve"):
        mbnma.load(tmp_path / "saved.nc")


def test_damaged_foreign_and_newer_files_are_refused(fit, saved, tmp_path):
    path, whole = tmp_path / "other.nc", saved.read_bytes()
    with pytest.raises(mbnma.MbnmaError, match="Cannot open"):
        mbnma.load(path)
    for content in (b"", b"study,y\n1,2\n", pickle.dumps(fit), whole[: len(whole) // 2], whole[:-1]):
        path.write_bytes(content)
        with pytest.raises(mbnma.MbnmaError, match="damaged"):
            mbnma.load(path)

    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file["posterior/y.study"][1, 500, 0] += 1e-9
    with pytest.raises(mbnma.MbnmaError, match="checksum"):
        mbnma.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["mbnma_format"] = 2
    with pytest.raises(mbnma.MbnmaError, match=r"version 2.*Upgrade"):
        mbnma.load(path)
    xr.Dataset({"x": ("i", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(mbnma.MbnmaError, match="not written by"):
        mbnma.load(path)


def test_a_flipped_bit_never_changes_an_answer(tmp_path):
    whole, rng = (VERSION_1 / "fit.nc").read_bytes(), np.random.default_rng(0)
    expected, refused = mbnma.load(VERSION_1 / "fit.nc").summary(), 0
    for position in rng.integers(len(whole), size=25):
        changed = bytearray(whole)
        changed[position] ^= 1 << rng.integers(8)
        (tmp_path / "flipped.nc").write_bytes(changed)
        try:
            same(mbnma.load(tmp_path / "flipped.nc").summary(), expected)
        except mbnma.MbnmaError:
            refused += 1
    assert refused


def test_a_failed_save_keeps_the_old_file(fit, tmp_path, monkeypatch):
    def fill_the_disk(tree, path, **options):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    with pytest.raises(mbnma.MbnmaError, match="Cannot write"):
        fit.save(tmp_path / "absent" / "fit.nc")
    (path := tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(mbnma.MbnmaError, match="No space"):
        fit.save(path)
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, b"old")]


def test_the_first_format_still_opens():
    expected = json.loads((VERSION_1 / "answers.json").read_text())
    ladder = mbnma.load(VERSION_1 / "ladder.nc")
    assert ladder.table["step"].tolist() == expected["steps"]
    assert ladder.table["dic"].tolist() == pytest.approx(expected["dic"])
    for name, fit in {"fit": mbnma.load(VERSION_1 / "fit.nc"), "best": ladder.best}.items():
        assert fit.versions["mbnma"] == "0.1.0"
        assert fit.model.priors.to_dict() == expected[name]["priors"]
        assert fit.summary()["median"].tolist() == pytest.approx(expected[name]["medians"])
        assert fit.dic()["mean_deviance"] == pytest.approx(expected[name]["mean_deviance"])
        assert fit.elpd().elpd == pytest.approx(expected[name]["elpd"])
