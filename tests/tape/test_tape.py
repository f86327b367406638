import numpy as np
import pytest

from mbnma.curves import namespace as numeric
from mbnma.tape import namespace as traced
from mbnma.tape.program import Program
from mbnma.tape.recorder import Recorder

ANYWHERE = np.r_[-60, -36, -34, -8, -1, -2e-3, -1e-4, -1e-12, 1e-9, 5e-4, 0.3, 2, 9, 40]
DOMAINS = {
    **dict.fromkeys(["exp", "expm1", "exprel", "abs", "tanh", "sigmoid", "softplus", "log_ndtr"], ANYWHERE),
    **dict.fromkeys(["log", "log1p", "sqrt"], np.r_[0.01, 0.3, 2, 40]),
    "log1mexp": -np.r_[0.01, 0.3, 2, 40],
}


def record(function, size):
    recorder = Recorder(size)
    values = function(traced, recorder.input)
    return Program(recorder, {"values": values, "total": traced.total(values)})


@pytest.mark.parametrize("name", DOMAINS)
def test_functions_and_slopes_match_scipy(name):
    x, direct = DOMAINS[name], getattr(numeric, name)
    program = record(lambda xp, x: getattr(xp, name)(x), len(x))
    np.testing.assert_allclose(program.evaluate(x, "values")[0], direct(x), rtol=1e-13, atol=2e-16)
    step = 1e-13 if name == "abs" else 1e-6
    slope = (direct(x + step) - direct(x - step)) / (2 * step)
    tolerance = 0.1 if name == "abs" else 1e-6
    np.testing.assert_allclose(program.gradient(x, "total")[1], slope, rtol=tolerance, atol=1e-8)


def test_exponential_is_exact_to_rounding_and_keeps_infinities():
    x = np.r_[np.random.default_rng(0).uniform(-700, 700, 2000), np.geomspace(1e-300, 1, 200)]
    for name in ("exp", "expm1"):
        program = record(lambda xp, x, name=name: getattr(xp, name)(x), len(x))
        np.testing.assert_allclose(program.evaluate(x, "values")[0], getattr(np, name)(x), rtol=1e-15)
    edges = record(lambda xp, x: xp.exp(x), 4).evaluate([np.nan, 800, np.inf, -np.inf], "values")[0]
    np.testing.assert_allclose(edges, [np.nan, np.inf, np.inf, 0], atol=1e-300)


@pytest.mark.parametrize("seed", range(10))
def test_random_array_programs_match_numpy(seed):
    rng = np.random.default_rng(seed)
    size, length = rng.integers(2, 9), rng.integers(1, 80)
    scattered, runs = rng.integers(size, size=length), np.sort(rng.integers(size, size=length))
    constant = rng.normal(size=length)

    def function(xp, x):
        a, b = x[..., scattered], x[..., runs]
        mixed = (constant * a - b / (2 + a * a)) * x[..., :1] + 3 / xp.exp(b) - (1 - a) ** 2
        sums = xp.segment_sum(mixed, runs, size + 1) + xp.segment_sum(a, runs, size + 1)
        return xp.concatenate(
            [xp.tanh(sums), np.ones(2), -x, xp.total(b * b), np.array([0, 2.0]) ** x[..., :1] ** 2]
        )

    program, points = record(function, size), rng.normal(size=(3, size))
    np.testing.assert_allclose(program.evaluate(points, "values")[0], function(numeric, points), atol=1e-12)
    steps = 1e-6 * np.eye(size)
    slope = (function(numeric, points[0] + steps) - function(numeric, points[0] - steps)).sum(-1) / 2e-6
    np.testing.assert_allclose(program.gradient(points[0], "total")[1], slope, rtol=1e-5, atol=1e-6)


def test_settings_change_a_program_but_not_its_copy():
    recorder = Recorder(2)
    scale = traced.exp(recorder.setting("scale", 2))
    program = Program(recorder, {"value": traced.total(scale * recorder.input)})
    twin = program.copy()
    program.set(scale=np.log([2, 3]))
    assert program.gradient([1, 1], "value")[1] == pytest.approx([2, 3])
    assert twin.gradient([1, 1], "value")[1] == pytest.approx([1, 1])


def test_cores_share_the_points_and_change_nothing(monkeypatch):
    monkeypatch.setattr("mbnma.tape.program.THREAD_WORK", 1)
    program, points = record(lambda xp, x: xp.exp(x), 4), np.random.default_rng(1).normal(size=(5, 3, 4))
    values, total = program.evaluate(points, "values", "total", cores=3)
    np.testing.assert_allclose(values, np.exp(points))
    np.testing.assert_array_equal(total, program.evaluate(points, "total")[0])
