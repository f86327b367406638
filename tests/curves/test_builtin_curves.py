import numpy as np
import pytest
from formula_strategies import DOSE_TERMS, LEFT_SIDES
from numpy import exp, log
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline

from mbnma import FormulaError
from mbnma.curves import namespace
from mbnma.formula import parse

SEEN = np.array([1, 2, 4, 8, 12.5])
X = np.array([0.5, 1, 3, 4, 12.5, 20])
DOSE_CALLS = [f"{name}({', '.join(['agent', *options])})" for name, options, _ in DOSE_TERMS]


def named(text):
    if text.startswith("dose_"):
        return parse(f"y ~ {text}").sides[0].effects[0].curve
    return parse(f"{text} ~ 0").curve


def value(text, values, x=X, seen=SEEN):
    curve = named(text)
    return curve(namespace, curve.features(x, seen), dict(zip(curve.names, values, strict=False)))


def natural(nodes, heights, x):
    spline, inside = CubicSpline(nodes, heights, bc_type="natural"), np.clip(x, nodes[0], nodes[-1])
    return spline(inside) + spline(inside, 1) * (x - inside)


SHAPES = [
    ("emax({})", [-3, 2], -3 * X / (2 + X)),
    ("emax({}, hill=True)", [-3, 2, 1.7], -3 * X**1.7 / (2**1.7 + X**1.7)),
    ("exponential({})", [-3, 0.2], -3 * (1 - exp(-0.2 * X))),
    ("itp({})", [-3, 0.2], -3 * (1 - exp(-0.2 * X)) / (1 - exp(-0.2 * 12.5))),
    ("linear({})", [2], 2 * X),
    ("loglinear({})", [2], 2 * log(1 + X)),
    ("loglinear({}, scale=4)", [2], 2 * log(1 + X / 4)),
    ("poly({}, 3)", [2, -1, 0.1], 2 * X - X**2 + 0.1 * X**3),
    ("fp({}, -1, 0)", [2, 3], 2 * (1 / (1 + X) - 1) + 3 * log(1 + X)),
    ("fp({}, 2, 2)", [2, 3], 2 * ((1 + X) ** 2 - 1) + 3 * (1 + X) ** 2 * log(1 + X)),
    ("spline({}, knots=[2, 5])", [1, 3, 2], natural([0, 2, 5, 12.5], [0, 1, 3, 2], X)),
    ("spline({})", [1, 3], natural([0, 3, 12.5], [0, 1, 3], X)),
    ("spline({}, knots=[2.5], degree=1)", [5, 4], np.where(X < 2.5, 2 * X, 5.25 - X / 10)),
]


@pytest.mark.parametrize(("text", "values", "expected"), SHAPES, ids=[shape[0] for shape in SHAPES])
def test_time_and_dose_curves_match_their_equations(text, values, expected):
    assert_allclose(value(text.format("t"), values), expected)
    assert_allclose(value("dose_" + text.format("agent"), values), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hazard_exponential(t)", np.full(6, -2)),
        ("hazard_weibull(t)", -2 + 0.3 * log(X)),
        ("hazard_gompertz(t)", -2 + 0.3 * X),
        ("hazard_fp(t, -2, 0.5)", -2 + 0.3 / X**2 + 0.1 * X**0.5),
        ("hazard_fp(t, 0, 0)", -2 + 0.3 * log(X) + 0.1 * log(X) ** 2),
        ("hazard_piecewise(t, knots=[1, 4])", [-2, -2, -1.7, -1.7, -1.9, -1.9]),
        ("hazard_spline(t, knots=[4])", -2 + natural(log([0.5, 4, 12.5]), [0, 0.3, 0.1], log(X))),
    ],
)
def test_log_hazards_match_their_equations(text, expected):
    assert_allclose(value(text, [-2, 0.3, 0.1]), expected)


def test_the_weibull_hazard_is_scipys():
    law = stats.weibull_min(0.7, scale=9)
    assert_allclose(value("hazard_weibull(t)", [log(0.7 / 9**0.7), -0.3]), law.logpdf(X) - law.logsf(X))


def test_bateman_on_both_branches_and_where_they_meet():
    expected = 2 * 0.9 / 0.8 * (exp(-0.1 * X) - exp(-0.9 * X))
    assert_allclose(value("bateman(t)", [2, 0.9, 0.1]), expected)
    assert_allclose(value("bateman(t)", [18, 0.1, 0.9]), expected)
    for gap in (0, 1e-12):
        assert_allclose(value("bateman(t)", [2, 0.3 + gap, 0.3]), 0.6 * X * exp(-0.3 * X))


def test_monotone_steps_ignore_doses_that_an_agent_lacks():
    found = value("dose_monotone(agent)", [8, 2, 1, *[99] * 9], seen=np.array([0, 1, 2, 4.0]))
    assert_allclose(found, np.interp(X, [0, 1, 2, 4], [0, 2, 6, 8]))


@pytest.mark.parametrize("text", LEFT_SIDES["time"] + DOSE_CALLS)
def test_curves_start_at_zero_and_stay_finite(text):
    for size in (1e-6, 1, 1e6):
        found = value(text, [size] * 12, np.array([0, 1e-9, 1e4]))
        assert found[0] == pytest.approx(0, abs=1e-12 * size)
        assert np.isfinite(found).all()


@pytest.mark.parametrize("text", LEFT_SIDES["time"] + LEFT_SIDES["hazard"] + DOSE_CALLS)
def test_a_point_is_the_same_alone_in_a_grid_as_an_integer_and_among_draws(text):
    draws = np.random.default_rng(1).uniform(0.2, 2, (12, 3, 1))
    alone = value(text, draws[:, 1], np.array([3]))
    assert_allclose(value(text, draws)[1, 2], alone)


def test_a_knot_beyond_the_data_is_refused():
    with pytest.raises(FormulaError, match="knot 30"):
        value("spline(t, knots=[30])", [1, 1])


def test_the_namespace():
    x = np.array([-800, -1, 0, 800.0])
    assert_allclose(namespace.softplus(x), np.logaddexp(0, x))
    assert_allclose(namespace.log1mexp(np.array([-1e-20, -1])), stats.expon.logcdf([1e-20, 1]))
    assert namespace.segment_sum(x, np.array([0, 0, 2, 2]), 4).tolist() == [-801, 0, 800, 0]
    assert namespace.concatenate([np.ones((2, 1)), np.zeros(2)]).tolist() == [[1, 0, 0]] * 2
