"""The formula language: text, to a syntax tree with spans, to a frozen Spec."""

from mbnma.formula.spec import Effect, Errors, Modifier, Pooling, Side, Span, Spec
from mbnma.formula.statements import parse

__all__ = ["Effect", "Errors", "Modifier", "Pooling", "Side", "Span", "Spec", "parse"]
