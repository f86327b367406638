from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mbnma import DataError, FormulaError
from mbnma.formula import parse
from mbnma.formula.covariates import covariate_columns

AGES = [40, 60, 50, 50, 30, 40, 70, 80]
MEANS = np.array([55, 50, 35, 75.0])  # the first is weighted 1 to 3, and the third lacks an n


def columns(term, cells=AGES, name="age"):
    network = SimpleNamespace(
        covariates=pd.DataFrame({name: cells}),
        arms=pd.DataFrame({"n": [10, 30, 7, 11, np.nan, 9, 5, 5], "study_index": np.repeat(range(4), 2)}),
        studies=pd.DataFrame({"study": ["S1", "S2", "S3", "S4"]}),
    )
    spec = parse(f"y ~ treatment + {term}")
    return covariate_columns(spec, spec.sides[0].modifiers[0], network)


@pytest.mark.parametrize(
    ("transform", "f"),
    [("center", lambda x: x), ("scale", lambda x: x / MEANS.std()), ("log", np.log), ("sqrt", np.sqrt)],
)
def test_transforms_are_centred_and_remembered(transform, f):
    built = columns(f"{transform}(age)")
    assert built.names == (f"{transform}(age)",)
    assert_allclose(built.values[:, 0], f(MEANS) - f(MEANS).mean())
    assert_allclose(built.at({"age": 90}), [f(90) - f(MEANS).mean()])
    assert built.at({"weight": 90}).tolist() == [0]


def test_a_polynomial_keeps_its_basis():
    built = columns("poly(age, 2)")
    assert built.names == ("poly(age, 2)[1]", "poly(age, 2)[2]")
    assert_allclose(built.values.T @ built.values, np.eye(2), atol=1e-12)
    assert_allclose(built.at({"age": 90}), 90.0 ** np.array([2, 1, 0]) @ np.polyfit(MEANS, built.values, 2))
    assert_allclose(built.at({"age": 50}), built.values[1])


def test_categories():
    built = columns("C(bias)", ["Low risk", "Low risk ", "High", "High", "?", "?", "High", "High"], "bias")
    assert built.names == ("C(bias)[High]", "C(bias)[Low risk]")
    assert_allclose(built.values, np.array([[0, 1], [1, 0], [0, 0], [1, 0]]) - [0.5, 0.25])
    assert_allclose(built.at({"bias": "?"}), [-0.5, -0.25])
    with pytest.raises(DataError, match="Did you mean 'Low risk'"):
        built.at({"bias": "low risk"})


def test_the_order_of_categories():
    codes = np.repeat([10.0, 2, 1, 2], 2)
    assert columns("C(age)", codes).names == ("C(age)[2]", "C(age)[10]")
    assert_allclose(columns("C(age)", codes).at({"age": 10}), [-0.5, 0.75])
    assert columns("C(age)", pd.Categorical(codes, [7, 10, 2, 1])).names == ("C(age)[2]", "C(age)[10]")


def test_a_columns_name_is_never_read_as_code():
    name = "print(1) + mean age"
    assert_allclose(columns(f"center(`{name}`)", name=name).values[:, 0], MEANS - MEANS.mean())


@pytest.mark.parametrize(
    ("term", "cells", "error", "message"),
    [
        ("center(Age)", AGES, FormulaError, "Did you mean 'age'"),
        ("center(age)", [None, *AGES[1:-1], None], DataError, "studies S1, S4, .* missing"),
        ("center(age)", pd.array([*AGES[:-1], None], "Int64"), DataError, "study S4, .* missing"),
        ("center(age)", ["old", *AGES[1:]], DataError, "study S1, .* not a number"),
        ("center(age)", [0.1] * 8, FormulaError, "same in every study"),
        ("log(age)", [*AGES[:-2], 0, 0], DataError, "study S4, .* above 0"),
        ("poly(age, 2)", [1] * 4 + [2] * 4, FormulaError, "only 2 values"),
        ("C(age)", list("aabbabaa"), DataError, "study S3, .* differs"),
        ("C(age)", ["a"] * 8, FormulaError, "same in every study"),
    ],
)
def test_unusable_columns_are_refused(term, cells, error, message):
    with pytest.raises(error, match=message):
        columns(term, cells)


@pytest.mark.parametrize("value", [0, "old", None, np.nan, np.inf, [40, 50]])
def test_unusable_new_values_are_refused(value):
    with pytest.raises(DataError, match="must be a number above 0"):
        columns("log(age)").at({"age": value})
