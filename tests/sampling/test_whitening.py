"""The whitening is a change of variables with the right Jacobian, whatever the pilot has found."""

import numpy as np
import pytest
from networks import network

import mbnma
from mbnma.sampling import elimination
from mbnma.sampling.pilot import approximation, pilot, refresh, refreshed
from mbnma.sampling.target import Target

CASES = [
    ("changes", "emax(t) ~ dose_emax(agent) + (1|arm) + ar1(t)"),
    ("changes", "bateman(t) ~ agent + (1|arm)"),
    ("absolute", "exponential(t) ~ treatment + (1|arm) + residual(ar1(visit)); rate ~ shared()"),
    ("means", "y ~ treatment + (1|arm)"),
    ("binomial", 'y ~ dose_emax(agent, max_effect="exchangeable") + (1|arm)'),
]


@pytest.fixture(params=[elimination.MOST_DEGREE, 2], ids=["sparse", "with a core"])
def most_degree(request, monkeypatch):
    monkeypatch.setattr(elimination, "MOST_DEGREE", request.param)


@pytest.mark.parametrize(("kind", "formula"), CASES)
@pytest.mark.parametrize("left_out", [None, "row", "arms"])
def test_density_and_inverse_match_the_map(most_degree, kind, formula, left_out):
    target = Target(mbnma.Model(formula, network(kind)).design, partial=True)
    if left_out:
        target.leave_out(
            **{left_out: target.row_arm == 1 if left_out == "arms" else np.arange(len(target.row_arm)) == 2}
        )
    pilot(target)
    point = np.random.default_rng(0).normal(0, 0.5, target.size)
    density, plain = target.whitened.evaluate(point, "log_density", "plain")
    up, down = (
        target.whitened.evaluate(point + step * np.eye(target.size), "plain")[0] for step in (1e-5, -1e-5)
    )
    log_jacobian = np.linalg.slogdet((up - down) / 2e-5)[1]
    assert density == pytest.approx(target.plain.evaluate(plain, "log_density")[0] + log_jacobian, abs=1e-4)
    np.testing.assert_allclose(target.standardise(plain[None])[0], point, atol=1e-7)
    values = target.coordinates.variables(mbnma.curves.namespace, plain)[0]
    np.testing.assert_allclose(target.coordinates.plain(values), plain, atol=1e-9)


def test_a_linear_normal_model_becomes_a_standard_normal(most_degree):
    target = Target(mbnma.Model("poly(t, 2) ~ treatment", network("changes")).design)
    pilot(target)
    point = np.random.default_rng(0).normal(size=target.size)
    np.testing.assert_allclose(target.whitened.gradient(point, "log_density")[1], -point, atol=1e-5)


def test_a_refreshed_arm_is_no_surer_than_its_draws():
    target = Target(mbnma.Model("poly(t, 2) ~ treatment + (1|arm)", network("changes")).design)
    pilot(target)
    standard = np.random.default_rng(0).normal(size=(1000, target.size))
    (plain,) = target.whitened.evaluate(standard, "plain")
    true, pull = approximation(target, plain)
    np.testing.assert_allclose(refreshed(target, plain).information, true)

    wide = plain.mean(0) + (plain - plain.mean(0)) * np.where(np.arange(target.size) < target.n_hyper, 1, 10)
    tempered = refreshed(target, wide)
    theta = target.plain.evaluate(wide, "theta")[0].reshape(-1, *target.shape).T
    for draws, weak, weak_pull, sure, sure_pull in zip(
        theta, tempered.information.T, tempered.pull.T, true.T, pull.T, strict=True
    ):
        assert np.linalg.eigvals(np.cov(draws, bias=True) @ weak).real.max() == pytest.approx(1.5)
        np.testing.assert_allclose(np.linalg.solve(weak, weak_pull), np.linalg.solve(sure, sure_pull))


def test_a_refresh_leaves_out_a_chain_in_a_far_lower_mode():
    target = Target(mbnma.Model("y ~ treatment + (1|arm)", network("means")).design)
    pilot(target)
    (plain,) = target.whitened.evaluate(np.random.default_rng(0).normal(size=(4, 200, target.size)), "plain")
    expected = refreshed(target, plain[1:]).centre
    plain[0] += 3
    refresh(target, plain)
    np.testing.assert_allclose(target.whitening.centre, expected)


def test_the_pilot_finds_the_highest_known_mode_of_a_rugged_posterior(shared_data):
    """Long runs have met modes with mean log densities of -1755 and -1736."""
    formula = 'exponential(t) ~ treatment; rate ~ treatment(effect="exchangeable")'
    fit = mbnma.fit(formula, shared_data / "time_goutsua_cfbcomb.csv", draws=100, rounds=1, seed=1)
    target = Target(fit.model.design)
    (density,) = target.plain.evaluate(target.coordinates.plain(fit.draws.variables), "log_density")
    assert (density.mean((1, 2)) > -1745).all()


def test_a_gradient_is_linear_in_the_number_of_studies():
    from mbnma.datasets.simulated import dose_time_network

    small, large = (
        Target(
            mbnma.Model("emax(t) ~ dose_emax(agent) + (1|arm) + ar1(t)", dose_time_network(n, 4, 6)).design
        )
        for n in (15, 150)
    )
    assert large.whitened.work < 13 * small.whitened.work
