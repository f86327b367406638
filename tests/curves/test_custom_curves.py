import numpy as np
import pytest

import mbnma
from mbnma.curves import DOSE_CURVES, RESPONSE_CURVES, custom
from mbnma.formula import correlation, modifiers, parse, sides


@pytest.fixture(autouse=True)
def forget_curves():
    yield
    for table in (RESPONSE_CURVES, DOSE_CURVES):
        table.pop("mine", None)


def define(function, over="time", name="mine", **positive):
    function.__name__ = name
    return mbnma.curve(over, **positive)(function)


def test_a_time_curve_joins_the_language():
    define(lambda xp, t, top, onset: top * xp.tanh(onset * t), onset="rate")
    spec = parse("mine(t) ~ treatment; onset ~ shared()")
    assert [(each.link, each.unit) for each in spec.curve.parameters] == [("identity", 0), ("log", -1)]
    assert spec.curve.linear
    assert spec.sides[1].shared


def test_a_dose_curve_is_pooled_and_may_be_defined_again():
    define(lambda xp, t, top: top * t)
    define(lambda xp, d, top, hill: top * xp.log1p(hill * d), "dose", hill="positive")
    assert parse("y ~ mine(agent, hill=2)").sides[0].effects[0].pooling == (("top", "agent"), ("hill", 2.0))
    with pytest.raises(mbnma.FormulaError, match="right side"):
        parse("mine(t) ~ treatment")


@pytest.mark.parametrize(
    "function",
    [lambda xp, t, a: xp.abs(a) * t, lambda xp, t, a: a * t + t, lambda xp, t, a, b: a * b * t],
)
def test_curves_that_only_look_linear(function):
    define(function)
    assert not parse("mine(t) ~ 0").curve.linear


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda xp, t, a: a * t, {"name": "emax"}, "built-in"),
        (lambda xp, t, a: a * t, {"name": "shared"}, "Rename the function"),
        (lambda xp, t, a: a * t, {"name": "<lambda>"}, "def"),
        (lambda xp, t, a: a * t, {"b": "rate"}, "must mark"),
        (lambda xp, t, sd: sd * t, {}, "Rename this parameter"),
        (lambda xp, t, only: only * t, {"over": "dose"}, "Rename this parameter"),
        (lambda xp, t, a, a_sd: a * a_sd * t, {}, "Rename this parameter"),
        (lambda xp, t: t, {}, "1 to 12 parameters"),
        (lambda xp, t, *a: a[0] * t, {}, "1 to 12 parameters"),
        (lambda xp, t, a: a * (1 + t), {}, "zero at 0"),
        (lambda xp, t, a: 0, {}, "for each time"),
        (lambda xp, t, a: xp.sqrt(a) * t, {}, "cannot be negative"),
        (lambda xp, t, a: np.tanh(a * t), {}, "in place of NumPy's"),
        (lambda xp, t, a: a * t if a > 0 else t, {}, "only arithmetic"),
        (lambda xp, t, a: xp.sin(a * t), {}, "only arithmetic"),
    ],
)
def test_unusable_curves_are_refused(function, options, message):
    with pytest.raises(mbnma.FormulaError, match=message):
        define(function, **options)
    assert "mine" not in RESPONSE_CURVES | DOSE_CURVES


def test_every_word_of_the_language_is_reserved():
    words = {*sides.EFFECT_TERMS, *sides.CONSTANT_TERMS, *sides.MODIFIER_TERMS}
    assert words | {*correlation.ERROR_TERMS, *modifiers.PREFIXES} <= custom.RESERVED
