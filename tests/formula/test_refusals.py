import subprocess
import sys

import pytest

from mbnma import FormulaError
from mbnma.formula import parse
from mbnma.formula.syntax import MOST_CHARACTERS, MOST_NESTING

# The caret is expected under the part between « and ».
REFUSALS = [
    ("y ~ treatment (1«|»arm)", "with the plus"),
    ("y ~ treatment «agent»", "Expected '+'"),
    ("y ~ treatment + 1«|»arm", "(1|arm)"),
    ("y ~ treatment«)» + (1|arm)", "no opening"),
    ("y ~ treatment + «(»1|arm", "never closed"),
    ("y ~ dose_emax«(»agent; ed50 ~ 0)", "never closed"),
    ("y ~ dose_emax(agent, ed50=1, «ed50=2»)", "twice"),
    ("y ~ treatment «#» + (1|arm)", "cannot hold"),
    ("y ~ treatment «~» agent", "one '~'"),
    ("y «|» se(se) ~ treatment", "brms"),
    ("y ~ «0» + treatment", "Unlike brms"),
    ("y ~ «1» + treatment", "no intercept"),
    ("y ~ treatment «-» 1", "no intercept"),
    ("y ~ treatment «-1»", "no intercept"),
    ("y ~ treatment «*» age", "interaction"),
    ("y ~ treatment + «(1|study)»", "randomisation"),
    ("y ~ treatment + «(treatment|arm)»", "Only 1"),
    ("y ~ treatment + «(1|agent)»", "exchangeable"),
    ("emax(t) ~ treatment + «ar(time)»", "residual(ar1(visit))"),
    ("y ~ dose_emax(agent, hill=«TRUE»)", "Did you mean True?"),
    ("y ~ dose_emax(agent, ed50=«shared»)", 'write "shared"'),
    ("y ~ dose_emax(agent, ed50=«\u201c»shared\u201d)", "typographic"),
    ("y ~ dose_emax(agent, ed50=«'common'»)", "Did you mean 'shared'?"),
    ("y ~ dose_emax(agent, «ed5O»=2)", "Did you mean 'ed50'?"),
    ("y ~ dose_emax(agent, ed50=«0»)", "above 0"),
    ("y ~ dose_emax(agent, ed50=«True»)", "pooling"),
    ("y ~ dose_emax(agent, ed50=«1e999»)", "too large"),
    ("y ~ dose_emax(«dose»)", "role"),
    ("y ~ dose_emax(agent, only=«[]»)", "at least one"),
    ("y ~ «dose_emx»(agent)", "Did you mean 'dose_emax'?"),
    ("y ~ «dose_emax»", "dose_emax(agent)"),
    ("y ~ «emax(dose)»", "dose_emax(agent)"),
    ("y ~ «tretment»", "Did you mean 'treatment'?"),
    ("y ~ treatment + «age»", "term. For a column that modifies effects, write center(age)"),
    ("y ~ treatment + agent:«age»", "center(age)"),
    ("y ~ treatment + «center(log(age))»", "one column"),
    ("y ~ treatment + «agent:baseline_risk()»", "prefix"),
    ("y ~ treatment + center(age) + «agent:scale(age)»", "already"),
    ("y ~ 0 + «center(age)»", "needs an effect"),
    ("y ~ «(1|arm)»", "no treatment effect"),
    ("emax(t) ~ «ar1(t)»; emax ~ agent", "no treatment effect"),
    ("y ~ treatment + «treatment»", "both"),
    ("y ~ treatment + «agent»", "both"),
    ("y ~ treatment + «dose_linear(agent)»", "both"),
    ("y ~ dose_emax(agent) + «dose_linear(agent, only=['A'])»", "effects of A."),
    ("y ~ agent(only=['A', 'B']) + «agent(only=['B', 'C'])»", "effects of B."),
    ("y ~ ume() + «agent»", "every comparison"),
    ("y ~ agent + (1|arm) + «(1||arm)»", "already"),
    ("y ~ «shared()» + (1|arm)", "alone"),
    ("emax(t) ~ fixed(«-1»)", "et50 must be above 0"),
    ("emax(t) ~ agent; et50 ~ 0; «et50» ~ agent", "twice"),
    ("emax(t) ~ agent\n«ed50» ~ 0", "Did you mean 'et50'?"),
    ("emax(t) ~ agent; «hill» ~ 0", "hill=True"),
    ("emax(t, «hill=2») ~ agent", "hill ~ fixed(2)"),
    ("emax(t) ~ agent; et50 ~ 0 + «cs()»", "first statement"),
    ("emax(t) ~ agent + ar1(t) + «residual(cs())»", "one correlation"),
    ("emax(t) ~ agent + residual(cs()) + «residual()»", "one residual"),
    ("emax(t) ~ agent + «residual(observed())»", "Write residual()"),
    ("emax(t) ~ agent + «ar1(visit, per=2)»", "no per"),
    ("emax(t) ~ agent + «ar1(t, per=0)»", "above 0"),
    ("y ~ agent + «ar1(t)»", "time curve"),
    ("hazard_weibull(t) ~ agent + «residual()»", "hazards"),
    ("«weibull»(t) ~ agent", "Did you mean 'hazard_weibull'?"),
    ("«weight» ~ agent", "opens with y"),
    ("emax(«week») ~ agent", "role"),
    ("«fp(t)» ~ agent", "p1"),
    ("«poly(t, 2.5)» ~ agent", "whole number"),
    ("«spline(t, knots=[4, 2])» ~ agent", "rising"),
    ("y ~ «__import__»('os')", "no term"),
    ("y ~ agent + «np.log»(age)", "no term"),
]


@pytest.mark.parametrize(("marked", "advice"), REFUSALS)
def test_a_mistake_is_underlined_and_explained(marked, advice):
    with pytest.raises(FormulaError) as caught:
        parse(marked.replace("«", "").replace("»", ""))
    message, _, carets = str(caught.value).split("\n")
    line = marked.split("\n")[-1]
    start, end = line.index("«"), line.index("»") - 1
    assert advice in message
    assert carets == " " * (4 + start) + "^" * (end - start)


@pytest.mark.parametrize("text", ["", " \n", ";", "y", "y ~", "y ~ agent +", "y ~ agent; + (1|arm)", None, 3])
def test_an_unfinished_formula_is_refused(text):
    with pytest.raises(FormulaError):
        parse(text)


def test_limits():
    assert parse("y ~ agent".ljust(MOST_CHARACTERS)).curve.name == "y"
    with pytest.raises(FormulaError, match=f"at most {MOST_CHARACTERS} characters"):
        parse("y ~ agent" + " + agent" * 1_000_000)
    for opening in ("(", "[", "log("):
        with pytest.raises(FormulaError, match=f"at most {MOST_NESTING} deep"):
            parse("y ~ " + opening * 1000)


def test_parsing_loads_no_heavy_library():
    code = "import sys, mbnma.formula; mbnma.formula.parse('y ~ agent + log(x)'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "lark" in loaded.split()
    assert not {"pymc", "arviz", "numba", "matplotlib", "formulae"} & set(loaded.split())
