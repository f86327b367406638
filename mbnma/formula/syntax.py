"""The grammar, which turns the whole of a text into a syntax tree."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from mbnma.formula import habits
from mbnma.formula.spec import Span
from mbnma.formula.tree import (
    Call,
    Fault,
    Group,
    Items,
    Keyword,
    Name,
    Node,
    Number,
    Product,
    Statement,
    Text,
    span_of,
)

MOST_CHARACTERS = 5000
MOST_NESTING = 8

GRAMMAR = r"""
start: statement (_BREAK statement)*
statement: sum _TILDE sum
sum: term (_PLUS term)*
?term: factor | factor (":" factor)+ -> product
?factor: value | OPEN sum BAR term CLOSE -> group
?value: NAME -> name
      | NUMBER -> number
      | TEXT -> text
      | NAME OPEN (argument ("," argument)* ","?)? CLOSE -> call
      | OPEN_LIST (value ("," value)* ","?)? CLOSE_LIST -> items
?argument: value | NAME "=" value -> keyword

NAME: /[^\W\d][\w.]*/
NUMBER: /-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
TEXT: /"[^"\n]*"|'[^'\n]*'|`[^`\n]*`/
BAR: /\|\|?/
OPEN: "("
CLOSE: ")"
OPEN_LIST: "["
CLOSE_LIST: "]"
_PLUS: "+"
_TILDE: "~"
_BREAK: /[;\n]/
%ignore /[^\S\n]+/
"""


class _Layout(PostLex):
    """Pair the brackets, and keep only the line breaks that end a statement."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        waiting, previous = None, None
        for token in stream:
            if token.type == "_BREAK":
                runs_on = token == "\n" and (opened or previous in ("_PLUS", "_TILDE"))
                if previous and not runs_on and waiting != ";":
                    waiting = token
                continue
            if waiting is not None and (waiting == ";" or token.type not in ("_PLUS", "_TILDE")):
                if opened:
                    break
                yield waiting
            waiting, previous = None, token.type
            if token.type in ("OPEN", "OPEN_LIST"):
                opened.append(token)
                if len(opened) > MOST_NESTING:
                    raise Fault(_span(token), f"Brackets may nest at most {MOST_NESTING} deep.")
            elif token.type in ("CLOSE", "CLOSE_LIST"):
                pair = opened.pop() + token if opened else ""
                if pair not in ("()", "[]"):
                    raise Fault(_span(token), f"This '{token}' has no opening partner. Check the brackets.")
            yield token
        if opened:
            raise Fault(_span(opened[-1]), f"This '{opened[-1]}' is never closed. Add its closing partner.")


def _span(first: Token, last: Token | None = None) -> Span:
    return first.start_pos or 0, (last or first).end_pos or 0


class _Nodes(Transformer):
    def start(self, parts: list[Any]) -> tuple[Any, ...]:
        return tuple(parts)

    sum = start

    def statement(self, parts: list[Any]) -> Statement:
        return Statement(*parts)

    def product(self, parts: list[Node]) -> Product:
        return Product(span_of(tuple(parts)), tuple(parts))

    def group(self, parts: list[Any]) -> Group:
        opening, varying, bar, unit, closing = parts
        return Group(_span(opening, closing), varying, bar == "|", unit)

    def name(self, parts: list[Token]) -> Name:
        return Name(_span(parts[0]), str(parts[0]))

    def text(self, parts: list[Token]) -> Text:
        return Text(_span(parts[0]), parts[0][1:-1])

    def number(self, parts: list[Token]) -> Number:
        if not math.isfinite(value := float(parts[0])):
            raise Fault(_span(parts[0]), "This number is too large to hold. Check its exponent.")
        return Number(_span(parts[0]), value, str(parts[0]))

    def items(self, parts: list[Any]) -> Items:
        return Items(_span(parts[0], parts[-1]), tuple(parts[1:-1]))

    def keyword(self, parts: list[Any]) -> Keyword:
        key = self.name(parts)
        return Keyword((key.span[0], parts[1].span[1]), key, parts[1])

    def call(self, parts: list[Any]) -> Call:
        positional: list[Node] = []
        keywords: dict[str, Keyword] = {}
        for part in parts[2:-1]:
            if isinstance(part, Keyword):
                if keywords.setdefault(part.key.name, part) is not part:
                    raise Fault(part.span, f"{part.key.name} is given twice. Keep one.")
            elif keywords:
                raise Fault(part.span, "A value without a name must come before those with names.")
            else:
                positional.append(part)
        return Call(_span(parts[0], parts[-1]), str(parts[0]), tuple(positional), tuple(keywords.values()))


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", lexer="basic", postlex=_Layout(), transformer=_Nodes())


def read(text: str) -> tuple[Statement, ...]:
    """Return the statements of a formula."""
    try:
        statements: Any = _parser().parse(text)
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise Fault((at, at + 1), habits.stray_character(text[at])) from None
    except UnexpectedToken as error:
        end = len(text.rstrip())
        span = (end, end + 1) if error.token.type == "$END" else _span(error.token)
        raise Fault(span, _unexpected(error, text[: span[0]])) from None
    return tuple(statements)


def _unexpected(error: UnexpectedToken, before: str) -> str:
    token, accepted = error.token, error.accepts
    if token.type == "BAR":
        return habits.OUTCOME_BAR if "~" not in before else habits.BARE_BAR
    if token.type == "NUMBER" and token.startswith("-") and "_PLUS" in accepted:
        return habits.stray_character("-")
    if "_TILDE" in accepted:
        return "Expected '~' here. A statement has two sides, as in emax(t) ~ treatment."
    if "$END" in accepted:
        if token.type == "_TILDE":
            return "A statement has one '~'. Part statements with ';' or a new line."
        return "Expected '+' between terms, or ';' before another statement."
    if "BAR" in accepted:
        return "Expected '|' here. Brackets surround only a random effect, as in (1|arm)."
    if "NAME" in accepted:
        return "Expected a term or a value here, as in emax(t) ~ dose_emax(agent, hill=True) + (1|arm)."
    return "Expected ',' or a closing bracket here. Put a name that has spaces or signs in quotes."
