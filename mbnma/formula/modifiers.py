"""Terms that let treatment effects depend on a study's covariates."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

from mbnma.curves.base import count
from mbnma.errors import suggest
from mbnma.formula.arguments import apply, as_call, no_arguments
from mbnma.formula.spec import Modifier
from mbnma.formula.tree import Call, Fault, Name, Node, Product, Text, is_word, name_of

Arguments = tuple[tuple[str, float], ...]


def _no_options() -> Arguments:
    return ()


def _degree(degree: int = 2) -> Arguments:
    return (("degree", float(count("the degree", degree, 4))),)


# The only transforms that a formula can reach, each with the reader of its options.
TRANSFORMS: dict[str, Callable[..., Arguments]] = {
    "center": _no_options,
    "scale": _no_options,
    "log": _no_options,
    "sqrt": _no_options,
    "poly": _degree,
    "C": _no_options,
}
PREFIXES: dict[str, Literal["treatment", "agent", "agent_class"]] = {
    "treatment": "treatment",
    "agent": "agent",
    "agent_class": "agent_class",
    "class": "agent_class",
}


def read_modifier(node: Node) -> Modifier:
    """Read `baseline_risk()`, or a transform of a column with or without a prefix."""
    if isinstance(node, Product):
        return _prefixed(node)
    if name_of(node) == "baseline_risk":
        no_arguments(node)
        return Modifier(None, node.span)
    call = as_call(node, "age")
    match call.positional:
        case (Name(name=column) | Text(value=column), *options) if column.strip():
            arguments = apply(TRANSFORMS[call.name], replace(call, positional=tuple(options)))
            return Modifier(column, call.span, call.name, arguments)
    raise Fault(call.span, f'Expected one column\'s name, as in {call.name}(age) or {call.name}("mean age").')


def _prefixed(product: Product) -> Modifier:
    prefix, term, *rest = product.factors
    if is_word(term, *PREFIXES):
        prefix, term = term, prefix
    if rest or not is_word(prefix, *PREFIXES):
        raise Fault(
            product.span,
            "':' joins treatment, agent or agent_class to one effect modifier, as in agent:center(age).",
        )
    if is_word(term, "dose"):
        raise Fault(product.span, "For a slope in dose for each agent, write dose_linear(agent).")
    if name_of(term) == "baseline_risk":
        raise Fault(product.span, "baseline_risk() has one slope for all treatments. Remove the prefix.")
    if name_of(term) not in TRANSFORMS:
        advice = suggest(term.name, TRANSFORMS) if isinstance(term, Call) else column_advice(term)
        raise Fault(term.span, f"Expected an effect modifier after the prefix. {advice}")
    return replace(read_modifier(term), span=product.span, by=PREFIXES[name_of(prefix)])


def column_advice(node: Node) -> str:
    """Say how a bare column becomes an effect modifier."""
    column = f'"{node.value}"' if isinstance(node, Text) else name_of(node) or "age"
    return f"For a column that modifies effects, write center({column}), or C({column}) for categories."


def check_modifiers(modifiers: Sequence[Modifier]) -> None:
    """Refuse two modifiers of which one already holds the other."""
    for first, second in combinations(modifiers, 2):
        transforms = {first.transform, second.transform}
        nested = len(transforms) == 1 or "C" in transforms or transforms <= {"center", "scale", "poly"}
        if first.column == second.column and nested:
            what = "The baseline risk" if first.column is None else repr(first.column)
            raise Fault(second.span, f"{what} already modifies these effects in an earlier term. Keep one.")
