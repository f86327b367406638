"""The parts of a report, as values. Only `page` knows how they look."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

import pandas as pd

from mbnma.errors import MbnmaError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Text:
    """A paragraph. Its style is "plain", "formula", "alarm" or "omitted"."""

    text: str
    style: str = "plain"


@dataclass(frozen=True)
class Notes:
    notes: Sequence[str]


@dataclass(frozen=True)
class Equations:
    lines: Sequence[str]


@dataclass(frozen=True)
class Markup:
    """HTML in which the users' text is already escaped."""

    html: str


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table. Excel gets all of `table`, unrounded; the page shows `shown`, if that is given."""

    title: str
    table: pd.DataFrame
    shown: pd.DataFrame | None = None
    folded: bool = False


@dataclass(frozen=True)
class Picture:
    title: str
    svg: bytes


type Part = Text | Notes | Equations | Markup | Sheet | Picture


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def omitted(what: str, reason: object) -> Text:
    return Text(f"{what} left out. {reason}", "omitted")


def attempt(what: str, make: Callable[[], Iterable[Part]]) -> list[Part]:
    """Return some parts, or the reason that this model has none such."""
    try:
        return list(make())
    except MbnmaError as error:
        return [omitted(what, error)]


def picture(title: str, draw: Callable[[], "Figure"]) -> list[Part]:
    """Return a figure with its letters as outlines, so that it needs no font, or the reason for none."""

    def make() -> list[Part]:
        import matplotlib

        figure, file = draw(), BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "path", "svg.hashsalt": "mbnma"}):
            figure.savefig(file, format="svg", metadata={"Date": None})
        return [Picture(title, file.getvalue())]

    return attempt(f"Figure ({title}):", make)
