"""Tables that say how they read."""

import textwrap
from html import escape

import pandas as pd


class Table(pd.DataFrame):
    """A DataFrame that shows `attrs["caption"]` when printed or displayed.

    Whatever pandas makes from it is a plain DataFrame, which the caption may no longer describe.
    """

    def shown(self) -> pd.DataFrame:
        """Return the cells as a reader should see them."""
        return pd.DataFrame(self)

    def __repr__(self) -> str:
        return "\n".join([repr(self.shown()), *textwrap.wrap(self.attrs.get("caption", ""), 100)])

    def _repr_html_(self) -> str | None:
        body = self.shown()._repr_html_()
        return body and f"{body}<p>{escape(self.attrs.get('caption', ''))}</p>"


def sentences(*parts: str) -> str:
    """Join the parts of a caption, leaving out empty ones."""
    return " ".join(part for part in parts if part)


def captioned(frame: pd.DataFrame, *caption: str) -> Table:
    """Return a frame that shows the given sentences below it."""
    table = Table(frame)
    table.attrs = {**frame.attrs, "caption": sentences(*caption)}
    return table
