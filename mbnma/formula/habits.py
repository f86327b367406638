"""Explanations for what users bring from brms, lme4 and R."""

from mbnma.formula.tree import Group, Node, Number, is_word, name_of

BARE_BAR = "A '|' stands only in a random effect: write + (1|arm), with the plus and brackets."
OUTCOME_BAR = (
    "The left side takes no '|'. Standard errors and sample sizes come from the network's columns, "
    "so write y ~ treatment where brms has y | se(se) ~ treatment."
)
INTERCEPT = (
    "There is no intercept to add or remove: every study always has its own free level. "
    "Write treatment for treatment effects, 0 for none, or shared() for one value in all studies and arms."
)
ZERO_WITH_EFFECTS = (
    "0 means no treatment effect, so it cannot stand beside one. Unlike brms, no intercept needs removing: "
    "every study has its own level, and the reference's effect is zero. Leave out the 0."
)
STUDY_LEVELS = (
    "Every study already has its own free level. Those levels are never pooled, since that would break "
    "randomisation. For treatment effects that vary between studies, write (1|arm)."
)
_AR = "Write ar1(t), or residual(ar1(visit)) for the model that brms fits with ar() and se(sigma = TRUE)."
_CATEGORY = "Write C(column) for a categorical effect modifier."
_TIME = "Time belongs in the curve on the left side, as in linear(t) ~ treatment."
_CLASS = 'Classes pool the effects of a term: write treatment(effect="class") or effect="exchangeable".'
TERMS = {
    "study": STUDY_LEVELS,
    "arm": "For treatment effects that vary between studies, write (1|arm).",
    "dose": "Dose enters through a curve, as in dose_linear(agent) or dose_emax(agent).",
    "t": _TIME,
    "time": _TIME,
    "class": _CLASS,
    "agent_class": _CLASS,
    "ar": _AR,
    "arma": _AR,
    "cosy": "Write cs() for one correlation between all of an arm's visits.",
    "fcor": "Write observed(), and give the correlations to the Network.",
    "factor": _CATEGORY,
    "as.factor": _CATEGORY,
    "offset": "Exposure and follow-up come from the network's columns, so no offset is written.",
}


def stray_character(character: str) -> str:
    """Say why a character has no place in a formula."""
    if character in "\"'`":
        return "This quotation mark is never closed. Close it on the same line."
    if character in "\u2018\u2019\u201c\u201d":
        return 'This is a typographic quotation mark. Type a straight one: ".'
    if character in "\u2212\u2013\u2014":
        return "This is a typographic dash. Type a plain minus sign: -."
    if character == "-":
        return f"Terms cannot be subtracted, and a minus sign must touch its number. {INTERCEPT}"
    if character in "*/^":
        return (
            f"A formula has no '{character}'. Write an interaction as treatment + treatment:center(age), "
            "a number as a decimal, and a column whose name has signs in quotes."
        )
    return f"A formula cannot hold {character!r} here. Remove it, or put the name that holds it in quotes."


def group_fault(group: Group) -> str | None:
    """Say what is wrong with a group term, or return None for `(1|arm)` and `(1||arm)`."""
    if is_word(group.unit, "study", "studyID", "trial"):
        return STUDY_LEVELS
    if not is_word(group.unit, "arm"):
        return (
            "Random effects are written (1|arm), where arm is a role, whatever its column is called. "
            'To pool agents or treatments, use a keyword, as in treatment(effect="exchangeable").'
        )
    if len(group.varying) > 1 or not is_number(group.varying[0], 1):
        return "Only 1 can stand before the bar: (1|arm) lets this parameter's treatment effects vary."
    return None


def term_fault(node: Node) -> str | None:
    """Explain a term that belongs to another package's language."""
    return INTERCEPT if is_number(node, 1) or is_number(node, -1) else TERMS.get(name_of(node))


def is_number(node: Node, value: float) -> bool:
    return isinstance(node, Number) and node.value == value
