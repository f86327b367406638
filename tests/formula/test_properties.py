import random
import re

import pytest
from formula_strategies import formulas
from hypothesis import given, settings
from hypothesis import strategies as st

from mbnma import FormulaError
from mbnma.formula import parse

seeded = settings(max_examples=100, deadline=None, derandomize=True, database=None)
any_formula = st.sampled_from(["none", "time", "hazard"]).flatmap(
    lambda kind: formulas(kind, covariates=["mean age"], categories=["bias"])
)
PIECES = [*"()[]|~+:;,=\n'`-0t", "||", "[]", "[[1]]", "1e308", "-0", "True", "None", "only=", "agent", "eval"]


def parses_or_explains(text):
    try:
        spec = parse(text)
    except FormulaError as error:
        assert str(error).endswith("^") or not text.strip()
    else:
        assert tuple(side.parameter for side in spec.sides) == spec.curve.names


@pytest.mark.parametrize("kind", ["none", "time", "hazard"])
@seeded
@given(data=st.data())
def test_drawn_formulas_parse(kind, data):
    text = data.draw(formulas(kind, covariates=["mean age"], categories=["bias"]))
    spec = parse(text)
    assert spec.curve.axis == kind
    for effect in (effect for side in spec.sides for effect in side.effects):
        assert text[slice(*effect.span)].startswith(effect.kind)


@seeded
@given(any_formula, st.integers())
def test_damaged_formulas_raise_only_our_errors(text, seed):
    rng = random.Random(seed)
    tokens = re.findall(r'"\w*"|[\w.]+|\S|\n', text)
    for _ in range(40):
        damaged = list(tokens)
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randint(0, 2)] = rng.choices(PIECES + tokens, k=rng.randint(1, 2))
        parses_or_explains(" ".join(damaged))


@seeded
@given(st.sampled_from(["", "y ~ ", "y ~ agent + center("]), st.text(max_size=30))
def test_any_text_raises_only_our_errors(opening, text):
    parses_or_explains(opening + text)


@seeded
@given(any_formula, st.sampled_from([")", "]", " agent", " (1|arm)", " + 1|arm", " +", ",", "; agent"]))
def test_a_malformed_tail_is_never_dropped(text, tail):
    with pytest.raises(FormulaError):
        parse(text + tail)


@pytest.mark.parametrize(
    "pattern",
    ["{} ~ 0", "y ~ {}", "poly(t, {}) ~ 0", "y ~ agent + center({})", "y ~ dose_emax(agent, ed50={})"],
)
def test_no_formula_reaches_a_python_name(pattern, tmp_path):
    path = tmp_path / "made"
    with pytest.raises(FormulaError):
        parse(pattern.format(f"open('{path}', 'w')"))
    assert not path.exists()
