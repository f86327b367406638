"""What a formula means, apart from any data."""

from dataclasses import dataclass
from typing import Literal

from mbnma.curves import Curve
from mbnma.errors import FormulaError

Span = tuple[int, int]
Pooling = Literal["treatment", "agent", "shared", "class", "exchangeable"] | float


@dataclass(frozen=True)
class Effect:
    """A term that gives treatments their effects.

    `pooling` names every coefficient: `effect` for `treatment` and `agent`, and the curve's parameters for a
    dose curve. A number fixes the coefficient, in its own units.
    """

    kind: Literal["treatment", "agent", "dose", "ume"]
    span: Span = (0, 0)
    pooling: tuple[tuple[str, Pooling], ...] = ()
    curve: Curve | None = None
    only: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Modifier:
    """An effect modifier: a transform of a covariate or, where `column` is None, the baseline risk."""

    column: str | None
    span: Span = (0, 0)
    transform: str = "center"
    arguments: tuple[tuple[str, float], ...] = ()
    by: Literal["treatment", "agent", "agent_class"] | None = None


@dataclass(frozen=True)
class Side:
    """The right side that applies to one curve parameter."""

    parameter: str
    effects: tuple[Effect, ...] = ()
    modifiers: tuple[Modifier, ...] = ()
    random: Literal["correlated", "independent"] | None = None
    shared: bool = False
    fixed: float | None = None

    @property
    def has_study_levels(self) -> bool:
        return not self.shared and self.fixed is None


@dataclass(frozen=True)
class Errors:
    """How an arm's errors are related. With `on_residual`, the correlation is that of the extra variance."""

    correlation: Literal["ar1", "cs", "observed"] | None = None
    lag: Literal["time", "visit"] = "time"
    per: float | None = None
    residual: bool = False
    on_residual: bool = False
    span: Span = (0, 0)


@dataclass(frozen=True)
class Spec:
    """A whole formula, with one side for each of the curve's parameters, in the curve's order."""

    text: str
    curve: Curve
    sides: tuple[Side, ...]
    errors: Errors = Errors()
    span: Span = (0, 0)  # of the curve

    def error(self, span: Span, message: str) -> FormulaError:
        return caret_error(self.text, span, message)


def caret_error(text: str, span: Span, message: str) -> FormulaError:
    """Return an error that underlines a span of a formula."""
    start, end = span
    line_start = text.rfind("\n", 0, start) + 1
    line = text[line_start:].split("\n", 1)[0].replace("\t", " ")
    column = start - line_start
    width = max(1, min(end - start, len(line) - column))
    return FormulaError(f"{message}\n    {line}\n    {' ' * column}{'^' * width}")
