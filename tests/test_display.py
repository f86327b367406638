from xml.etree import ElementTree

import pytest
from networks import network, network_of, table

import mbnma
from mbnma.model.typeset import mathml


def test_fractions_powers_and_indices_are_typeset():
    tree = ElementTree.fromstring(mathml("mean = emax t^hill / (et50^-2 + t) + effect[agent]"))
    numerator, denominator = tree.find(".//mfrac")
    assert "".join(numerator.itertext()) == "emaxthill" and numerator.find(".//msup") is not None
    assert "".join(denominator.itertext()) == "et50\N{MINUS SIGN}2+t"
    assert list(tree.find(".//msub").itertext()) == ["effect", "agent"]


@pytest.mark.parametrize(
    "formula",
    ["bateman(t) ~ agent + (1|arm) + ar1(t)", "fp(t, -1, -1) ~ dose_loglinear(agent) + residual(cs())"],
)
def test_every_equation_is_well_formed(formula):
    model = mbnma.Model(formula, network("changes"))
    assert all(ElementTree.fromstring(mathml(line)).tag == "math" for line in model.equations)
    assert model._repr_html_().count("<math") == len(model.equations)


def test_labels_stay_text_and_failure_shows_in_a_notebook():
    data = table("means")
    data["treatment"] = data["treatment"].where(data["dose"] == 0, "<script>" + data["treatment"])
    fit = mbnma.fit("y ~ treatment", network_of(data, "means"), draws=20, rounds=1, seed=1)
    page = fit._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page + fit.model._repr_html_()
    assert "NOT CONVERGED" in page
