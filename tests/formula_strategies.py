"""Hypothesis strategies that draw formulas which parse. Whether they suit a network is another matter."""

from hypothesis import strategies as st

from mbnma.formula import parse

LEFT_SIDES = {
    "none": ["y"],
    "time": [
        "emax(t)", "emax(time, hill=True)", "exponential(t)", "bateman(t)", "linear(t)", "loglinear(t)",
        "loglinear(t, scale=4)", "itp(t)", "poly(t, 2)", "poly(t, 3)", "fp(t, 0.5)", "fp(t, -1, 0)",
        "fp(t, 1, 1, scale=2)", "spline(t)", "spline(t, knots=[3])", "spline(t, knots=2, degree=1)",
        "spline(t, natural=False)",
    ],
    "hazard": [
        "hazard_exponential(t)", "hazard_weibull(t)", 'hazard_weibull(t, at="end")', "hazard_gompertz(t)",
        'hazard_gompertz(t, at="mid")', "hazard_fp(t, -1)", "hazard_fp(t, 0, 0)", "hazard_fp(t, -2, 1, t0=1)",
        "hazard_piecewise(t, knots=[3])", "hazard_piecewise(t, knots=2)", "hazard_spline(t)",
        "hazard_spline(t, knots=[3])",
    ],
}  # fmt: skip

# Each curve's options, and the coefficients that may be pooled.
DOSE_TERMS = [
    ("dose_linear", [], ["slope"]),
    ("dose_loglinear", [], ["slope"]),
    ("dose_loglinear", ["scale=1e1"], ["slope"]),
    ("dose_emax", [], ["max_effect", "ed50", "hill"]),
    ("dose_emax", ["hill=True"], ["max_effect", "ed50"]),
    ("dose_exponential", [], ["max_effect", "rate"]),
    ("dose_itp", [], ["max_effect", "rate"]),
    ("dose_poly", ["2"], ["b1", "b2"]),
    ("dose_fp", ["0", "0.5"], ["b1", "b2"]),
    ("dose_spline", ["knots=1"], ["b1", "b2"]),
    ("dose_monotone", [], ["max_effect", "step2"]),
]
CORRELATIONS = ["ar1(t)", "ar1(time, per=4)", "ar1(visit)", "cs()", "observed()"]
ERRORS = {
    "none": ["residual()"],
    "time": [
        *CORRELATIONS,
        *(f"{term} + residual()" for term in CORRELATIONS),
        *(f"residual({term})" for term in ["", *CORRELATIONS[:-1]]),
    ],
    "hazard": [],
}
POOLINGS = ['"agent"', '"shared"', '"class"', '"exchangeable"', "0.5", "2"]


def rarely(draw):
    return draw(st.integers(0, 3)) == 3


def effect_term(draw, choices, only=()):
    name, options, coefficients = draw(st.sampled_from(choices))
    arguments = ["agent", *options] if name.startswith("dose_") else []
    arguments += [f"{each}={draw(st.sampled_from(POOLINGS))}" for each in coefficients if rarely(draw)]
    if only:
        arguments.append(f"only={list(only)!r}")
    return f"{name}({', '.join(arguments)})" if arguments else name


def effect_terms(draw, agents):
    plain = [("treatment", [], ["effect"]), ("agent", [], ["effect"])]
    shape = draw(st.sampled_from(["plain", "plain", "dose", "dose", "dose", "step", "split", "ume"]))
    if shape == "ume":
        return ["ume()"]
    if shape == "step":
        return ["agent", effect_term(draw, DOSE_TERMS)]
    if shape == "split" and len(agents) > 1:
        cut = draw(st.integers(1, len(agents) - 1))
        return [effect_term(draw, DOSE_TERMS + plain, only) for only in (agents[:cut], agents[cut:])]
    return [effect_term(draw, plain if shape == "plain" else DOSE_TERMS)]


def right_side(draw, agents, covariates, categories):
    shape = draw(st.sampled_from(["effects"] * 7 + ["0", "shared()", "fixed(0.5)"]))
    if shape in ("shared()", "fixed(0.5)"):
        return [shape]
    terms = ["0"]
    if shape == "effects":
        terms = effect_terms(draw, agents)
        numeric = ["center({})", "scale({})", "log({})", "sqrt({})", "poly({}, 2)"]
        for column in dict.fromkeys([*covariates, *categories]):
            if rarely(draw):
                prefix = draw(st.sampled_from(["", "", "agent:", "treatment:", "agent_class:", "class:"]))
                transform = "C({})" if column in categories else draw(st.sampled_from(numeric))
                terms.append(prefix + transform.format(f"`{column}`"))
        if rarely(draw):
            terms.append("baseline_risk()")
    return terms + draw(st.sampled_from([[], ["(1|arm)"], ["(1||arm)"]]))


@st.composite
def formulas(draw, kind="time", errors=True, agents=("A", "B"), covariates=(), categories=()):
    """Draw a formula whose left side is of a kind: "none" (for `y`), "time" or "hazard".

    `errors` allows correlation and residual terms. `agents` are the labels that `only=` shares out.
    `covariates` names numeric columns, and `categories` categorical ones.
    """
    context = [str(agent) for agent in agents], covariates, categories
    left = draw(st.sampled_from(LEFT_SIDES[kind]))
    terms = right_side(draw, *context)
    if errors and ERRORS[kind] and draw(st.booleans()):
        terms.append(draw(st.sampled_from(ERRORS[kind])))
    statements = [f"{left} ~ {' + '.join(draw(st.permutations(terms)))}"]
    own = [name for name in parse(f"{left} ~ 0").curve.names if kind != "none" and rarely(draw)]
    for names in [" + ".join(own)] if own and draw(st.booleans()) else own:
        statements.append(f"{names} ~ {' + '.join(right_side(draw, *context))}")
    return draw(st.sampled_from(["; ", "\n"])).join(statements)
