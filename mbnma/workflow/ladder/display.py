"""Show a ladder in text and in HTML."""

from collections.abc import Iterator
from html import escape
from textwrap import fill, wrap
from typing import TYPE_CHECKING

import pandas as pd

from mbnma.errors import listed
from mbnma.workflow.ladder.ranking import WITHIN_NOISE, within_noise

if TYPE_CHECKING:
    from mbnma.workflow.ladder.result import Ladder

WIDTH = 100
_SHOWN = ["rank", "step", "elpd", "elpd_diff", "dse", "p_loo", "dic", "seconds"]


def findings(table: pd.DataFrame) -> Iterator[str]:
    """Say what a reader must know to interpret the table."""
    first = table.iloc[0]
    if pd.isna(first["rank"]):
        yield "No step has a rank, so there is no best model: see the notes on the steps."
    else:
        yield f"Best: {first['formula']}"
    if close := list(table["step"][within_noise(table)]):
        yield f"The leaders are within noise of each other: ELPD cannot tell the best from {_names(close, 4)}."
    if left_out := table.attrs["left_out"]:
        yield (
            f"Left out of ELPD, as some step predicts them from its prior alone ({len(left_out)}): "
            f"{_names(left_out, 6)}."
        )
    if (left_out := table.attrs["arms_left_out"]) and left_out != table.attrs["left_out"]:
        yield f"Left out of the dose steps' comparison by arm ({len(left_out)}): {_names(left_out, 6)}."


def as_text(ladder: "Ladder") -> str:
    """Describe a ladder for a terminal. Steps that have the same note share a footnote."""
    table = ladder.table
    remarks = ["; ".join(part for part in note.split("; ") if part != WITHIN_NOISE) for note in table["note"]]
    numbers = {note: k for k, note in enumerate(dict.fromkeys(filter(None, remarks)), start=1)}
    marks = [
        " ".join(["~"] * close + ([f"[{numbers[note]}]"] if note else []))
        for close, note in zip(within_noise(table), remarks, strict=True)
    ]
    lines = [_title(ladder), *_aligned(_cells(table.filter(_SHOWN)).assign(note=marks))]
    doses = table.dropna(subset="arm_elpd") if "arm_elpd" in table else table[:0]
    if len(doses) > 1 and not doses["arm_elpd"].equals(doses["elpd"]):
        doses = doses.sort_values("arm_elpd", ascending=False).filter(regex="^step$|^arm_")
        lines += ["", "The dose steps, predicting whole arms", *_aligned(_cells(doses))]
    footnotes = [f"~ {WITHIN_NOISE}"] * bool(within_noise(table).any())
    footnotes += [f"[{k}] {note}" for note, k in numbers.items()]
    for paragraphs in filter(None, (ladder.notes, footnotes)):
        lines += ["", *(fill(text, WIDTH, subsequent_indent="    ") for text in paragraphs)]
    return "\n".join(lines)


def as_html(ladder: "Ladder") -> str:
    """Describe a ladder for a notebook. The classes keep MathJax from reading labels as mathematics."""
    notes = "".join(f"<li>{escape(note)}</li>" for note in ladder.notes)
    table = _cells(ladder.table).to_html(index=False, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{_title(ladder)}</b>{table}<ul>{notes}</ul></div>'


def _title(ladder: "Ladder") -> str:
    return f"Ladder, ranked by the ELPD of each {ladder.unit} (seed {ladder.seed})"


def _names(names: list[str], most: int) -> str:
    return listed(map(repr, names), most)


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    def cell(value: object, column: str) -> str:
        style = (".3g" if column.endswith(".sd") else "z.1f") if isinstance(value, float) else ""
        return "" if pd.isna(value) else format(value, style)

    return pd.DataFrame({name: [cell(x, str(name)) for x in column] for name, column in table.items()})


def _aligned(cells: pd.DataFrame) -> Iterator[str]:
    """Lay out a table within the width, continuing long names on further lines."""
    rows = [dict(zip(cells, cells, strict=True)), *cells.to_dict("records")]
    widths = {name: max(len(row[name]) for row in rows) for name in cells}
    widths["step"] -= max(0, sum(widths.values()) + 2 * (len(widths) - 1) - WIDTH)
    for row in rows:
        first, *more = wrap(row["step"], max(widths["step"], 20), subsequent_indent="  ") or [""]
        for line in (row | {"step": first}, *({"step": part} for part in more)):
            yield "  ".join(
                (str.ljust if name in ("step", "note") else str.rjust)(line.get(name, ""), width)
                for name, width in widths.items()
            ).rstrip()
