"""The right side of a statement, as it applies to one curve parameter."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

from mbnma.curves import DOSE_CURVES, RESPONSE_CURVES, Parameter
from mbnma.errors import listed, suggest
from mbnma.formula import habits
from mbnma.formula.arguments import as_call, no_arguments
from mbnma.formula.correlation import ERROR_TERMS
from mbnma.formula.effects import check_effects, fixed_value, read_effect
from mbnma.formula.modifiers import TRANSFORMS, check_modifiers, column_advice, read_modifier
from mbnma.formula.spec import Effect, Modifier, Side
from mbnma.formula.tree import Call, Fault, Group, Name, Node, Number, Product, Text, name_of, span_of

EFFECT_TERMS = ("treatment", "agent", "ume")
CONSTANT_TERMS = ("shared", "fixed")
MODIFIER_TERMS = (*TRANSFORMS, "baseline_risk")


def read_sides(terms: Sequence[Node], parameters: Sequence[Parameter]) -> list[Side]:
    """Read a right side, less its error terms, for each of the parameters that it applies to."""
    for node in terms:
        if name_of(node) in CONSTANT_TERMS:
            if len(terms) > 1:
                raise Fault(
                    node.span,
                    f"{name_of(node)}() is one value for all studies and arms, so it must stand alone.",
                )
            return _constants(node, parameters)
    side = _varying(tuple(terms))
    return [replace(side, parameter=parameter.name) for parameter in parameters]


def _constants(node: Node, parameters: Sequence[Parameter]) -> list[Side]:
    if name_of(node) == "shared":
        no_arguments(node)
        return [Side(parameter.name, shared=True) for parameter in parameters]
    match as_call(node, "4"):
        case Call(positional=(Number() as value,), keywords=()):
            return [Side(parameter.name, fixed=fixed_value(value, parameter)) for parameter in parameters]
    raise Fault(node.span, "fixed takes one number, as in fixed(4).")


def _varying(terms: tuple[Node, ...]) -> Side:
    effects: list[Effect] = []
    modifiers: list[Modifier] = []
    groups: list[Group] = []
    zeros: list[Node] = []
    for node in terms:
        name = name_of(node)
        if isinstance(node, Group):
            if fault := habits.group_fault(node):
                raise Fault(node.span, fault)
            groups.append(node)
        elif habits.is_number(node, 0):
            zeros.append(node)
        elif name in EFFECT_TERMS or name in DOSE_CURVES:
            effects.append(read_effect(node))
        elif name in MODIFIER_TERMS or isinstance(node, Product):
            modifiers.append(read_modifier(node))
        else:
            raise _unknown(node)
    for repeated, what in ((groups[1:], "random effect"), (zeros[1:], "0")):
        if repeated:
            raise Fault(repeated[0].span, f"This side already has a {what}. Keep one.")
    if zeros and effects:
        raise Fault(zeros[0].span, habits.ZERO_WITH_EFFECTS)
    if modifiers and not effects:
        raise Fault(modifiers[0].span, "A modifier needs an effect to modify. Add a term such as treatment.")
    if not effects and not zeros:
        raise no_effects(terms)
    check_effects(effects)
    check_modifiers(modifiers)
    side = Side("", tuple(effects), tuple(modifiers))
    return replace(side, random="correlated" if groups[0].correlated else "independent") if groups else side


def no_effects(terms: tuple[Node, ...]) -> Fault:
    return Fault(
        span_of(terms), "This side names no treatment effect. Add one, such as treatment, or 0 for none."
    )


def _unknown(node: Node) -> Fault:
    name = name_of(node)
    if name in RESPONSE_CURVES:
        twin = f" Did you mean dose_{name}(agent)?" if f"dose_{name}" in DOSE_CURVES else ""
        return Fault(node.span, f"{name} belongs on the left side.{twin}")
    if habit := habits.term_fault(node):
        return Fault(node.span, habit)
    if isinstance(node, Number):
        return Fault(node.span, f"A number is not a term. To hold a parameter, write fixed({node.written}).")
    words = (*EFFECT_TERMS, *DOSE_CURVES, *CONSTANT_TERMS, *ERROR_TERMS, *MODIFIER_TERMS)
    if isinstance(node, Call):
        return Fault(node.name_span, f"There is no term {name!r}. {suggest(name, words, most=40)}")
    if isinstance(node, Name | Text):
        # A strict cutoff, or the column `age` would be taken for a misspelt `agent`.
        close = get_close_matches(name.casefold(), words, n=1, cutoff=0.78)
        advice = f"Did you mean {close[0]!r}? " if close else ""
        return Fault(node.span, f"This is not a term. {advice}{column_advice(node)}")
    return Fault(node.span, f"Expected a term: {listed(words, most=40)}.")
