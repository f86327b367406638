"""The syntax tree of a formula. Every node knows the span of text that it came from."""

from dataclasses import dataclass

from mbnma.formula.spec import Span


class Fault(Exception):
    """A mistake at a span, which `parse` turns into an error with a caret."""

    def __init__(self, span: Span, message: str) -> None:
        super().__init__(message)
        self.span, self.message = span, message


@dataclass(frozen=True)
class Name:
    span: Span
    name: str


@dataclass(frozen=True)
class Text:
    """Anything in quotes or backticks."""

    span: Span
    value: str


@dataclass(frozen=True)
class Number:
    span: Span
    value: float
    written: str


@dataclass(frozen=True)
class Items:
    span: Span
    items: tuple["Node", ...]


@dataclass(frozen=True)
class Keyword:
    span: Span
    key: Name
    value: "Node"


@dataclass(frozen=True)
class Call:
    span: Span
    name: str
    positional: tuple["Node", ...] = ()
    keywords: tuple[Keyword, ...] = ()

    @property
    def name_span(self) -> Span:
        return self.span[0], self.span[0] + len(self.name)


@dataclass(frozen=True)
class Product:
    """Factors joined by colons."""

    span: Span
    factors: tuple["Node", ...]


@dataclass(frozen=True)
class Group:
    """A term such as `(1|arm)`."""

    span: Span
    varying: tuple["Node", ...]
    correlated: bool
    unit: "Node"


Node = Name | Text | Number | Items | Call | Product | Group


@dataclass(frozen=True)
class Statement:
    left: tuple[Node, ...]
    right: tuple[Node, ...]


def name_of(node: Node) -> str:
    """Return the name of a word or call, and "" for any other node."""
    return node.name if isinstance(node, Name | Call) else ""


def is_word(node: Node, *words: str) -> bool:
    return isinstance(node, Name) and node.name in words


def span_of(nodes: tuple[Node, ...]) -> Span:
    return nodes[0].span[0], nodes[-1].span[1]
