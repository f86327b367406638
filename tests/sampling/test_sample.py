import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from networks import network

import mbnma
from mbnma.sampling.diagnostics import Diagnostics
from mbnma.sampling.nuts import run_chains

HEADLINE = "emax(t) ~ dose_emax(agent) + (1|arm)"


def test_posterior_matches_the_conjugate_answer():
    table = pd.DataFrame(
        {"study": [1, 1, 2, 2], "treatment": list("PAPA"), "y": [0.1, 1, 0.4, 2], "se": [0.3, 0.4, 0.5, 0.2]}
    )
    priors = {"study": "Normal(0, 1)", "effect": "Normal(0.5, 0.7)"}
    fit = mbnma.fit("y ~ treatment", mbnma.Network(table, reference="P"), priors, draws=4000, seed=1)
    x = np.array([[0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1]]) / table[["se"]].to_numpy()
    covariance = np.linalg.inv(x.T @ x + np.diag([0.7**-2, 1, 1]))
    mean = covariance @ (x.T @ (table["y"] / table["se"]) + [0.5 / 0.7**2, 0, 0])
    summary = fit.summary(studies=True)
    np.testing.assert_allclose(summary["mean"], mean, atol=0.01)
    np.testing.assert_allclose(summary["sd"], np.sqrt(np.diag(covariance)), rtol=0.03)


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    model = mbnma.Model("y ~ treatment + (1|arm)", network("binomial"))
    one, two, other = (
        model.fit(seed=seed, cores=cores).summary() for seed, cores in [(1, 1), (1, 2), (2, 2)]
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert not one.equals(other)
    unseeded = model.fit()
    assert unseeded.summary().equals(model.fit(seed=unseeded.draws.settings.seed).summary())


def test_a_short_run_goes_on_and_a_failed_one_says_so():
    model = mbnma.Model("y ~ treatment", network("means"))
    extended = model.fit(draws=50, seed=1)
    assert extended.converged and extended.draws.rounds > 1 and extended.idata.posterior.sizes["draw"] <= 400
    failed = model.fit(draws=50, seed=1, rounds=1)
    assert (
        not failed.converged
        and "ESS is below 400" in repr(failed.diagnostics)
        and "NOT CONVERGED" in repr(failed)
    )
    with pytest.warns(mbnma.ConvergenceWarning):
        failed.summary()


@pytest.mark.parametrize(
    ("change", "converged"),
    [
        ({}, True),
        ({"r_hat": [1.0101]}, False),
        ({"r_hat": [np.nan]}, False),
        ({"ess_bulk": [399]}, False),
        ({"ess_tail": [399]}, False),
        ({"divergences": 5}, False),
    ],
)
def test_the_standard_of_convergence(change, converged):
    measures = {"r_hat": [1.01], "ess_bulk": [400], "ess_tail": [400], "divergences": 4} | change
    measures = {name: np.array(value) for name, value in measures.items()}
    assert Diagnostics([("y", "sd", "")], draws=4000, **measures).converged == converged


@pytest.mark.parametrize(
    "setting",
    [{"draws": 0}, {"chains": 1.5}, {"seed": -1}, {"target_accept": 1.0}, {"seeds": 1}, {"draws": 10**9}],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(mbnma.MbnmaError):
        mbnma.fit("y ~ treatment", network("means"), **setting)


def test_fitting_loads_no_compiler_but_the_one_kernel():
    code = (
        "import sys, mbnma, numba.core.event as event\n"
        "from mbnma.datasets.simulated import dose_time_network as trials\n"
        "mbnma.fit('linear(t) ~ agent', trials(6, 2, 4), draws=200)\n"
        "with event.install_recorder('numba:compile') as compilations:\n"
        f"    mbnma.fit({HEADLINE!r}, trials(8, 2, 5), {{'sd': 'Exponential(1)'}}, draws=100, rounds=1)\n"
        "assert not compilations.buffer and 'pytensor' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 6))])
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("obesity", HEADLINE),
        ("time_alog_pcfb", HEADLINE),
        ("dose_triptans", "y ~ dose_emax(agent) + (1|arm)"),
    ],
)
def test_defaults_converge_on_published_trials(shared_data, name, formula, seed):
    assert mbnma.fit(formula, shared_data / f"{name}.csv", seed=seed).converged


def test_chains_that_stay_apart_are_not_run_until_they_agree(monkeypatch):
    def apart(*arguments):
        points, statistics = run_chains(*arguments)
        points[0] += 50
        return points, statistics

    monkeypatch.setattr("mbnma.sampling.sample.run_chains", apart)
    fit = mbnma.fit("y ~ treatment", network("binomial"), seed=1, draws=100)
    assert fit.diagnostics.stuck and not fit.converged
    assert fit.draws.rounds == 2
