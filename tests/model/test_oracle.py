"""The NumPy density, the sampler's tape and the PyMC graph against plain SciPy, in value and gradient."""

from functools import cache

import networks
import numpy as np
import oracle
import pytest
from oracle import Case, Oracle
from scipy import stats

from mbnma.curves import namespace as numeric
from mbnma.formula import parse
from mbnma.model import mean
from mbnma.model.density import log_prior
from mbnma.model.design import build_design
from mbnma.model.labels import vectors
from mbnma.model.mean import complete, fitted_predictor, fitted_structure
from mbnma.sampling.pilot import pilot
from mbnma.sampling.target import Target

RANDOM = "dose_linear(agent) + (1|arm)"
SDS = {"sd": "HalfNormal(0.05)"}
ERRORS = ["ar1(t)", "ar1(t, per=3)", "ar1(visit)", "cs()", "observed()"]
ERRORS += [f"{e} + residual()" for e in ERRORS] + [f"residual({e})" for e in ["", *ERRORS[:-1]]]
RIGHT_SIDES = [term for term in oracle.TERMS if "only=" not in term and "age)" not in term] + [
    'dose_emax(agent, only=["A", "C"]) + dose_linear(agent, only=["B"])',
    "agent + dose_linear(agent)",
    "ume() + (1|arm)",
    "0 + (1|arm)",
    "treatment + center(age)",
    "agent + agent:center(age)",
    "agent + class:center(age)",
    "treatment + baseline_risk() + (1|arm)",
]
HEADLINE = Case("mixed", "emax(t)", "dose_emax(agent) + (1|arm)", "ar1(t)")
CASES = [
    HEADLINE,
    *(Case("mixed", left, RANDOM) for left in oracle.CURVES if left != "y" and "hazard" not in left),
    *(Case("survival", left, RANDOM, priors=SDS) for left in oracle.CURVES if "hazard" in left),
    *(Case("binomial", "y", right) for right in RIGHT_SIDES),
    *(Case("mixed", "loglinear(t, scale=4)", "agent", errors) for errors in ERRORS),
    *(Case("binomial", "y", RANDOM, link=link) for link in ("probit", "cloglog", "log")),
    *(Case("means", "y", RANDOM, "residual()", link) for link in ("identity", "log", "smd")),
    *(Case("absolute", "emax(t)", RANDOM, "ar1(t)", link) for link in ("log", "smd")),
    *(Case("contrasts", "y", right) for right in ("treatment", "dose_emax(agent) + (1|arm)", "ume()")),
    Case("poisson", "y", RANDOM),
    Case("responders", "exponential(t)", RANDOM),
    Case("changes", "emax(t)", "treatment + (1||arm)"),
    Case("changes", "emax(t)", "agent + baseline_risk()", later={"et50": "shared()"}),
    Case("means", "y", "agent + baseline_risk()", priors={"study": "Normal(0, 10)"}),
    Case("changes", "emax(t)", RANDOM, later={"et50": "fixed(4)"}),
    Case("changes", "emax(t, hill=True)", RANDOM, later={"hill": "0 + (1|arm)"}, priors={"cor": "LKJ(0.7)"}),
    Case("changes", "bateman(t)", RANDOM, later={"onset": "agent + (1||arm)"}, priors="vague"),
    Case("survival", "hazard_weibull(t)", "treatment + (1|arm)", later={"b1": "0"}),
    Case(
        "means",
        "y",
        "dose_emax(agent) + (1|arm)",
        priors={
            "y.ed50[B]": "Gamma(2, 1)",
            "max_effect": "StudentT(4, 0, 2)",
            "max_effect[A]": "TruncatedNormal(1, 2, lower=0)",
            "study": "Uniform(0, 10)",
            "sd": "Exponential(2)",
        },
    ),
]


@cache
def distribution(prior):
    return oracle.DISTRIBUTIONS[prior.family](*prior.arguments)


class Subject:
    """A case's design, and a point away from any symmetry."""

    def __init__(self, case):
        self.case, network = case, networks.network(case.kind)
        self.design = build_design(parse(case.formula), network, case.priors, case.link)
        self.oracle = Oracle(case, network, self.design.clock.t0, self.design.risk_centres)
        self.target, rng = Target(self.design), np.random.default_rng(1)
        coordinates = self.target.coordinates
        sizes = [
            v.block.size[v.positions] * (0.7 if v.block.kind == "noise" else 0.03) for v in coordinates.latent
        ]
        self.unit = np.concatenate([np.full(coordinates.n_hyper, 0.5), *sizes])
        self.point = coordinates.start() + self.unit * rng.uniform(-1, 1, len(self.unit))
        self.direction = self.unit * rng.normal(size=len(self.unit))

    def variables(self, plain):
        return self.target.coordinates.variables(numeric, plain)

    def labelled(self, plain):
        design = self.design
        values = mean.complete(numeric, design, self.variables(plain)[0])
        point = {name: dict(zip(v.levels, values[name], strict=True)) for name, v in vectors(design).items()}
        gamma = mean.random_effects(numeric, design, values, mean.fitted_noise(numeric, design, values))
        return point | {f"{name}.gamma": dict(enumerate(x)) for name, x in gamma.items()}

    def expected(self, plain):
        """The oracle's density, carried over to the model's own variables."""
        point, priors = self.labelled(plain), {}
        for v in self.design.variables:
            if v.block.term not in ("z", "cor_vine", "baseline_error"):
                for k, prior in zip(v.positions, v.priors, strict=True):
                    priors[v.block.name, v.block.levels[k]] = distribution(prior)
        eta = 1 if self.case.priors == "vague" else 0.7 if "cor" in (self.case.priors or ()) else 2
        return self.oracle.log_posterior(point, priors, eta) + self.change_of_variables(point)

    def change_of_variables(self, point):
        total, random = 0.0, self.case.having("(1|arm)", "(1||arm)")
        for study, arms in self.oracle.studies.items():
            if random:
                total += np.linalg.slogdet(self.oracle.random_effects(point, study)[1])[1] / 2
            if random and len(arms) > 2:  # the sum of the z's cancels from every contrast
                z = np.array([[point[f"{name}.z"][f"{study}: {arm.arm}"] for arm in arms] for name in random])
                total += stats.norm.logpdf(z.sum(1) / np.sqrt(len(arms))).sum()
            if self.oracle.about[study]["contrast"]:  # the baseline's error, given the contrasts
                residual, covariance = self.oracle.contrasts(point, study)
                shared = np.full(len(residual), covariance[0, -1] / (1 if len(arms) > 2 else 2))
                weights = np.linalg.solve(covariance, shared)
                error = point["y.baseline_error"][study]
                total += stats.norm.logpdf(error, weights @ residual, np.sqrt(shared[0] - weights @ shared))
        names = self.case.having("(1|arm)")
        for pair, share in point.get("cor_vine", {}).items():
            later = len(names) - names.index(pair.split(", ")[0]) - 2
            total += np.log(2) + later / 2 * np.log(1 - (2 * share - 1) ** 2)
        return total

    def slope(self, function, step=1e-5):
        up, down = (function(self.point + sign * step * self.direction) for sign in (1, -1))
        return (up - down) / (2 * step)


def tolerance(case):
    return 1e-4 if case.kind == "survival" and "at=" not in case.left else 1e-9  # quadrature


@pytest.mark.parametrize("case", CASES, ids=str)
def test_numpy_and_tape_equal_scipy(case):
    subject = Subject(case)
    value, slope = subject.expected(subject.point), subject.slope(subject.expected)
    assert np.isfinite(value)

    def in_numpy(plain):
        design = subject.design
        values = complete(numeric, design, subject.variables(plain)[0])
        rows = design.likelihood.log_density(numeric, fitted_predictor(numeric, design, values), values)
        return rows.sum() + log_prior(numeric, design, values, fitted_structure(numeric, design, values))[0]

    def log_jacobian(plain):
        return subject.variables(plain)[1][0]

    assert in_numpy(subject.point) == pytest.approx(value, rel=tolerance(case))
    assert subject.slope(in_numpy) == pytest.approx(slope, rel=1e-5 + 10 * tolerance(case))
    taped, gradient = subject.target.plain.gradient(subject.point, "log_density")
    assert taped - log_jacobian(subject.point) == pytest.approx(in_numpy(subject.point), rel=1e-11)
    assert gradient @ subject.direction - subject.slope(log_jacobian) == pytest.approx(
        subject.slope(in_numpy), rel=1e-5
    )


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[] if c is HEADLINE else pytest.mark.slow) for c in CASES], ids=str
)
def test_pymc_equals_scipy(case):
    import pytensor
    from pymc.model.transform.conditioning import remove_value_transforms

    from mbnma.model.graph import pymc_model

    subject = Subject(case)
    model = remove_value_transforms(pymc_model(subject.design))
    inputs, log_density = model.value_vars, model.logp()
    mode = pytensor.compile.Mode("py", None)
    function = pytensor.function(inputs, [log_density, *pytensor.grad(log_density, inputs)], mode=mode)

    def flat(plain):
        variables = subject.variables(plain)[0]
        return np.concatenate([variables[x.name] for x in inputs])

    variables = subject.variables(subject.point)[0]
    value, *gradient = function(*(variables[x.name] if x.ndim else variables[x.name][0] for x in inputs))
    assert value == pytest.approx(subject.expected(subject.point), rel=1e-8 + tolerance(case))
    assert np.hstack(gradient) @ subject.slope(flat) == pytest.approx(
        subject.slope(subject.expected), rel=1e-5 + 10 * tolerance(case)
    )


@pytest.mark.parametrize("case", [HEADLINE, *CASES[-10:]], ids=str)
def test_whitened_density_is_plain_density_plus_log_jacobian(case):
    target = Subject(case).target
    pilot(target)
    point, steps = np.random.default_rng(2).normal(0, 0.5, target.size), 1e-5 * np.eye(target.size)
    density, plain = target.whitened.evaluate(point, "log_density", "plain")
    up, down = (target.whitened.evaluate(point + sign * steps, "plain")[0] for sign in (1, -1))
    log_jacobian = np.linalg.slogdet((up - down) / 2e-5)[1]
    assert density == pytest.approx(target.plain.evaluate(plain, "log_density")[0] + log_jacobian, abs=1e-4)
    up, down = (target.whitened.evaluate(point + sign * steps, "log_density")[0][:, 0] for sign in (1, -1))
    gradient = target.whitened.gradient(point, "log_density")[1]
    np.testing.assert_allclose(gradient, (up - down) / 2e-5, rtol=1e-4, atol=1e-4)


def test_sampler_jacobian_of_bounded_variables():
    subject = Subject(CASES[-1])

    def numerical_less_stated(plain):
        steps = 1e-6 * np.eye(len(plain))
        up, down = (np.hstack(list(subject.variables(plain + s * steps)[0].values())) for s in (1, -1))
        return np.linalg.slogdet((up - down) / 2e-6)[1] - subject.variables(plain)[1][0]

    moved = subject.point + subject.direction
    assert numerical_less_stated(subject.point) == pytest.approx(numerical_less_stated(moved), abs=1e-5)


@pytest.mark.parametrize("errors", ["", *ERRORS])
def test_held_out_densities_and_draws_follow_the_dense_covariance(errors):
    subject = Subject(Case("mixed", "loglinear(t, scale=4)", "agent", errors))
    design, point = subject.design, subject.labelled(subject.point)
    likelihood, size = design.likelihood, design.grid.size
    values = mean.complete(numeric, design, subject.variables(subject.point)[0])
    eta = mean.fitted_predictor(numeric, design, values)
    pointwise, total = likelihood.pointwise(numeric, eta, values), subject.oracle.log_likelihood(point)
    draws = likelihood.draw(np.random.default_rng(3), np.tile(eta, (4000, 1)), values)

    for arm in subject.oracle.studies["S1"] + subject.oracle.studies["S2"]:
        rows = subject.oracle.rows[arm.Index]
        centre, covariance = subject.oracle.normal(point, arm)
        joint = stats.multivariate_normal.logpdf(rows["y"], centre, covariance)
        whole = np.isin(np.arange(size), rows["position"]).astype(float)
        without = likelihood.log_density_without(numeric, eta, values, whole, np.zeros(size))
        assert without == pytest.approx(total - joint, rel=1e-10)
        for row in rows["position"]:
            rest = rows["position"] != row
            marginal = stats.multivariate_normal.logpdf(
                rows["y"][rest], centre[rest], covariance[rest][:, rest]
            )
            assert pointwise[row] == pytest.approx(joint - marginal, rel=1e-7)
            without = likelihood.log_density_without(numeric, eta, values, np.zeros(size), np.eye(size)[row])
            assert without == pytest.approx(total - joint + marginal, rel=1e-10)
        z = np.linalg.solve(np.linalg.cholesky(covariance), (draws[:, rows["position"]] - centre).T)
        np.testing.assert_allclose(z @ z.T / len(draws), np.eye(len(z)), atol=0.09)
