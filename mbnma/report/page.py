"""Lay out a report as one HTML file that fetches nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from mbnma.model.typeset import mathml
from mbnma.report.parts import Equations, Markup, Notes, Part, Picture, Section, Sheet, Text

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_FORMATS = dict.fromkeys(["ess_bulk", "ess_tail"], ".0f") | {"r_hat": ".3f"}
_FORMATS |= dict.fromkeys(["sucra", "p_best", "mean_rank"], ".2f") | {"p": ".3f"}
_FORMATS |= dict.fromkeys(["elpd", "elpd_diff", "dse", "p_loo", "dic", "pd", "residual_deviance"], "z.1f")
_FORMATS |= dict.fromkeys(["arm_elpd", "arm_elpd_diff", "arm_dse", "mean_deviance"], "z.1f")
_FORMATS |= dict.fromkeys(["time", "dose", "follow-up", "patients", "n_data", "rank"], ",.7g")


def page(title: str, opening: Sequence[Part], sections: Sequence[Section]) -> str:
    """Return the whole document."""
    style = files("mbnma.report").joinpath("style.css").read_text(encoding="utf-8")
    links = "".join(f'<a href="#{_anchor(each)}">{each.title}</a>' for each in sections)
    body = "".join(
        f'<section id="{_anchor(each)}"><h2>{each.title}</h2>\n{_parts(each.parts)}</section>\n'
        for each in sections
    )
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">\n'
        f"<title>{escape(title)}</title>\n<style>\n{style}</style></head>\n"
        f"<body><header><h1>{escape(title)}</h1>\n{_parts(opening)}<nav>{links}</nav></header>\n"
        f"<main>{body}</main></body></html>\n"
    )


def _anchor(section: Section) -> str:
    return section.title.split()[0].lower()


def _parts(parts: Sequence[Part]) -> str:
    return "".join(f"{_part(part)}\n" for part in parts)


def _part(part: Part) -> str:
    match part:
        case Text(text, style):
            return f'<p class="{style}">{escape(text)}</p>'
        case Notes(notes):
            return f"<ul>{''.join(f'<li>{escape(note)}</li>' for note in notes)}</ul>" if notes else ""
        case Equations(lines):
            return "".join(f'<div class="equation">{mathml(line)}</div>' for line in lines)
        case Markup(html):
            return html
        case Picture(title, svg):
            source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
            return f'<figure><img alt="{escape(title)}" src="{source}"></figure>'
        case Sheet(title, table, shown, folded):
            body = f'<div class="scroll">{_table(table if shown is None else shown)}</div>'
            if caption := table.attrs.get("caption"):
                body += f'<p class="caption">{escape(caption.replace("`", ""))}</p>'
            if folded:
                return f"<details><summary>{escape(title)}</summary>{body}</details>"
            return f"<h3>{escape(title)}</h3>{body}"


def _table(table: pd.DataFrame) -> str:
    """Write a table's columns, leaving out those that are wholly empty."""
    heads, columns = [], []
    for name, column in table.items():
        numeric = column.dtype.kind in "fiu"
        whole = numeric and (column.dropna() % 1 == 0).all()
        cells = [_cell(value, _FORMATS.get(str(name), "z,.0f" if whole else None)) for value in column]
        if any(cells):
            kind = "number" if numeric else "long" if max(map(len, cells)) > 32 else "short"
            heads.append(f'<th class="{kind}">{escape(str(name))}</th>')
            columns.append([f'<td class="{kind}">{escape(cell)}</td>' for cell in cells])
    rows = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*columns, strict=True))
    return f"<table><thead><tr>{''.join(heads)}</tr></thead><tbody>\n{rows}</tbody></table>"


def _cell(value: Any, style: str | None) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, style) if style else number(value)
    return str(value)


def number(value: float) -> str:
    """Write a number to three significant figures, and a large one in full."""
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e7 else f"{value:z#.3g}" if value else "0"
