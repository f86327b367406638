"""The values written inside a call. They are literals: no name is ever looked up in Python."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import replace

from mbnma.errors import FormulaError, listed, suggest
from mbnma.formula.tree import Call, Fault, Items, Name, Node, Number, Text, is_word, name_of


def literal(node: Node) -> object:
    """Return a number, a string, True, False or a list of those."""
    match node:
        case Number() | Text():
            return node.value
        case Items():
            return [literal(item) for item in node.items]
        case Name(name="True" | "False"):
            return node.name == "True"
        case Name() if node.name.casefold() in ("true", "false", "t", "f"):
            raise Fault(node.span, f"Did you mean {node.name[0] in 'tT'}?")
        case Name():
            raise Fault(node.span, f'A formula cannot refer to variables. For text, write "{node.name}".')
    raise Fault(node.span, "Expected a number, text in quotes, True, False, or a list such as [4, 12].")


def as_call(node: Node, example: str = "") -> Call:
    """Insist on the brackets of a term."""
    if not isinstance(node, Call):
        raise Fault(node.span, f"{name_of(node)} needs brackets: write {name_of(node)}({example}).")
    return node


def no_arguments(node: Node) -> None:
    call = as_call(node)
    if call.positional or call.keywords:
        raise Fault(call.span, f"{call.name}() takes nothing in its brackets.")


def after_role(node: Node, *roles: str) -> Call:
    """Check that a call opens with one of some roles, and return it without that argument."""
    call = as_call(node, roles[0])
    if not call.positional or not is_word(call.positional[0], *roles):
        raise Fault(
            call.positional[0].span if call.positional else call.span,
            f"Write {call.name}({roles[0]}). Here {roles[0]} is a role, whatever its column is called.",
        )
    return replace(call, positional=call.positional[1:])


def check_keywords(call: Call, valid: Collection[str]) -> None:
    for keyword in call.keywords:
        if keyword.key.name not in valid:
            advice = suggest(keyword.key.name, valid) or "It takes none."
            raise Fault(keyword.key.span, f"{call.name} has no option {keyword.key.name!r}. {advice}")


def apply[T](function: Callable[..., T], call: Call) -> T:
    """Call one of the language's functions with the literal options of a call."""
    signature = inspect.signature(function)
    check_keywords(call, signature.parameters)
    positional = [literal(node) for node in call.positional]
    keywords = {keyword.key.name: literal(keyword.value) for keyword in call.keywords}
    try:
        signature.bind(*positional, **keywords)
    except TypeError as error:
        options = listed(
            f"{name}=" if option.kind is option.KEYWORD_ONLY else name
            for name, option in signature.parameters.items()
        )
        raise Fault(call.span, f"{call.name}: {error}. Its options are: {options or 'none'}.") from None
    try:
        return function(*positional, **keywords)
    except FormulaError as error:
        raise Fault(call.span, f"In {call.name}, {error}") from None
