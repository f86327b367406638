from dataclasses import replace

import pytest

from mbnma.formula import Errors, Modifier, Side, parse


def only_effect(term):
    (effect,) = parse(f"y ~ {term}").sides[0].effects
    return effect


def test_the_first_right_side_applies_to_every_parameter():
    emax, et50 = parse("emax(t) ~ dose_emax(agent) + (1|arm)").sides
    assert (emax.parameter, emax.random, emax.effects[0].curve.name) == ("emax", "correlated", "dose_emax")
    assert et50 == replace(emax, parameter="et50")


def test_later_statements_replace_it():
    amplitude, onset, offset = parse("bateman(t) ~ treatment + (1|arm); offset + onset ~ 0 + (1||arm)").sides
    assert amplitude.effects[0].kind == "treatment"
    assert (onset, offset) == (Side("onset", random="independent"), Side("offset", random="independent"))


@pytest.mark.parametrize("first", ["0 + ar1(t)", "ar1(t)", "shared() + ar1(t)"])
def test_the_first_statement_may_hold_only_the_errors(first):
    spec = parse(f"emax(t) ~ {first}; emax ~ agent; et50 ~ fixed(4)")
    assert spec.errors.correlation == "ar1"
    assert spec.sides[1] == Side("et50", fixed=4.0)


def test_only_the_time_curves_hill_is_shared():
    emax, _, hill = parse("emax(t, hill=True) ~ dose_emax(agent, hill=True)").sides
    assert hill == Side("hill", shared=True)
    assert dict(emax.effects[0].pooling)["hill"] == "agent"
    assert parse("emax(t, hill=True) ~ treatment; hill ~ agent").sides[2].effects[0].kind == "agent"


@pytest.mark.parametrize(
    ("term", "pooling"),
    [
        ("treatment", {"effect": "treatment"}),
        ("treatment(effect='agent')", {"effect": "agent"}),
        ("agent", {"effect": "agent"}),
        ('agent(effect="class")', {"effect": "class"}),
        ("dose_linear(agent, slope=-1e-3)", {"slope": -0.001}),
        ('dose_emax(agent, ed50="exchangeable")', {"max_effect": "agent", "ed50": "exchangeable"}),
        ("dose_emax(agent, hill=False)", {"max_effect": "agent", "ed50": "agent"}),
        ("dose_emax(agent, hill=1)", {"max_effect": "agent", "ed50": "agent", "hill": 1.0}),
        ('dose_emax(agent, hill="shared")', {"max_effect": "agent", "ed50": "agent", "hill": "shared"}),
        ('dose_fp(agent, -1, 0, scale=5, b2="shared",)', {"b1": "agent", "b2": "shared"}),
        ("ume()", {}),
    ],
)
def test_pooling_lists_every_coefficient(term, pooling):
    found = only_effect(term).pooling
    assert found == tuple(pooling.items())
    assert all(type(value) in (str, float) for _, value in found)


def test_labels_are_strings():
    assert only_effect("agent(only=[1, 2.0, 2.5, 100, ' A;B ', 1])").only == ("1", "2", "2.5", "100", "A;B")
    assert only_effect('dose_linear(agent, only="AB")').only == ("AB",)


@pytest.mark.parametrize(
    "terms",
    [
        "agent + dose_linear(agent)",
        'dose_emax(agent, only=["A"]) + dose_linear(agent, only=["B"])',
        'dose_emax(agent, only=["A"]) + dose_emax(agent, ed50=4, only=["B"])',
        'dose_emax(agent, only=["A"]) + treatment(only=["B"])',
    ],
)
def test_effects_that_may_stand_together(terms):
    assert len(parse(f"y ~ {terms}").sides[0].effects) == 2


@pytest.mark.parametrize(
    ("terms", "errors"),
    [
        ("ar1(time, per=4)", Errors("ar1", per=4.0)),
        ("ar1(visit)", Errors("ar1", "visit")),
        ("cs() + residual()", Errors("cs", residual=True)),
        ("residual() + observed()", Errors("observed", residual=True)),
        ("residual()", Errors(residual=True)),
        ("residual(ar1(visit))", Errors("ar1", "visit", residual=True, on_residual=True)),
        ("residual(cs())", Errors("cs", residual=True, on_residual=True)),
    ],
)
def test_error_terms(terms, errors):
    assert replace(parse(f"emax(t) ~ treatment + {terms}").errors, span=(0, 0)) == errors


@pytest.mark.parametrize(
    ("term", "modifier"),
    [
        ("center(mean.age)", Modifier("mean.age")),
        ("agent:log(`mean âge`)", Modifier("mean âge", transform="log", by="agent")),
        ('C("risk (%)"):class', Modifier("risk (%)", transform="C", by="agent_class")),
        ("poly(age, degree=3)", Modifier("age", transform="poly", arguments=(("degree", 3.0),))),
        ("baseline_risk()", Modifier(None)),
    ],
)
def test_modifiers(term, modifier):
    assert parse(f"y ~ agent + {term}").sides[0].modifiers == (replace(modifier, span=(12, 12 + len(term))),)


@pytest.mark.parametrize(
    "text",
    [
        "emax(t)~treatment+(1|arm);et50~0;",
        "\r\n emax( time )\u00a0~\ttreatment +\r\n (1 | arm)\r\n\r\n et50 ~ 0\r\n",
        "emax(\nt\n) ~\n treatment\n + (1|arm);\n et50 ~ 0",
    ],
)
def test_layout_does_not_matter(text):
    emax, et50 = parse(text).sides
    assert (emax.effects[0].kind, emax.random, et50) == ("treatment", "correlated", Side("et50"))
