"""Write tables for spreadsheets, and lay out joint draws for an economic model."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mbnma.errors import MbnmaError, listed
from mbnma.results.answer import Answer
from mbnma.results.storage_file import Location, as_path, replacing
from mbnma.results.table import Table, captioned

MOST_ROWS, MOST_COLUMNS = 1_048_575, 16_384  # of an Excel sheet, below its header
CAPTIONS = "captions"
# What a spreadsheet would run. A number, alone or with its interval, is no formula.
_NUMBER = r"-?(?:inf|[\d.]+(?:e[+-]?\d+)?)"
_FORMULA = re.compile(rf"(?!{_NUMBER}(?: \({_NUMBER}, {_NUMBER}\)\*?)?\Z)\s*[=+\-@]")


def draws_table(answer: Answer, draws: int | None = None) -> Table:
    """Return a row for each draw and treatment, and a column for each time. `draws` keeps that many, evenly."""
    total, treatments, _ = answer.draws.shape
    if draws is not None and (isinstance(draws, bool) or draws not in range(1, total + 1)):
        raise MbnmaError(f"draws must be a whole number from 1 to the fit's {total}, not {draws!r}.")
    kept = np.linspace(0, total, int(draws or total), endpoint=False).astype(int)
    labels = answer.rows.drop(columns=["agent", "dose"], errors="ignore").iloc[
        np.tile(np.arange(treatments), len(kept))
    ]
    labels = labels.reset_index(drop=True)
    labels.insert(0, "draw", np.repeat(kept + 1, treatments))
    heads = answer.columns.iloc[:, 0]
    values = pd.DataFrame(
        answer.draws[kept].reshape(len(labels), -1),
        columns=heads.astype(object).fillna("all times").to_list(),
    )
    marks = np.broadcast_to(answer.extrapolated, answer.draws.shape[1:])
    far = [
        f"{name} from {heads[row].min():g}" if heads.name == "time" and heads.notna().all() else name
        for name, row in zip(answer.rows["treatment"], marks, strict=True)
        if row.any()
    ]
    return captioned(
        pd.concat([labels, values], axis=1),
        answer.caption,
        f"Each {heads.name} has a column. Rows with the same `draw` belong together.",
        f"Extrapolated: {listed(far, len(far))}." if far else "",
    )


def write_tables(tables: Mapping[str, pd.DataFrame], path: Location) -> list[Path]:
    """Write tables so that no label becomes a formula, and no file is ever left half written.

    Parameters
    ----------
    tables
        Tables by name. An index is written unless it only numbers the rows.
    path
        An .xlsx file gets a sheet for each table, and one of captions. A .csv file takes a lone table; several go
        beside it, as `stem_name.csv`. A path without a suffix is a folder, for `name.csv`. CSV cannot mark a cell
        as text, so there an apostrophe goes before text that begins like a formula.

    Returns
    -------
    list of Path
        The files written.
    """
    target = as_path(path)
    suffix = "" if target.is_dir() else target.suffix.lower()
    if suffix not in (".csv", ".xlsx", ""):
        raise MbnmaError(f"Cannot write {target}: name a .csv or .xlsx file, or a folder.")
    if not tables:
        raise MbnmaError("There is no table to write.")
    notes = [(name, table.attrs["caption"]) for name, table in tables.items() if table.attrs.get("caption")]
    named = [(name, _flat(table)) for name, table in tables.items()]
    if notes and (suffix == ".xlsx" or len(named) > 1 or not suffix):
        named.append((CAPTIONS, pd.DataFrame(notes, columns=["table", "caption"])))
    flat = dict(zip(_safe_names([name for name, _ in named]), (table for _, table in named), strict=True))

    if suffix == ".xlsx":
        with replacing(target) as file:
            _workbook(flat, file)
        return [target]
    files = [target.with_stem(f"{target.stem}_{name}") if suffix else target / f"{name}.csv" for name in flat]
    files = [target] if suffix and len(flat) == 1 else files
    if not suffix:
        try:
            target.mkdir(exist_ok=True)
        except OSError as error:
            raise MbnmaError(f"Cannot make the folder {target}: {error.strerror}.") from error
    with ExitStack() as stack:  # no file is replaced until all are written
        for table, file in zip(flat.values(), files, strict=True):
            _csv(table, stack.enter_context(replacing(file)))
    return files


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    shown = table.shown() if isinstance(table, Table) else table
    numbered = shown.index.names == [None] and pd.api.types.is_integer_dtype(shown.index)
    flat = shown.set_axis(
        [" ".join(map(str, head)).strip() if isinstance(head, tuple) else head for head in shown.columns],
        axis=1,
    )
    return flat.reset_index(drop=numbered, allow_duplicates=True)


def _safe_names(names: list[str]) -> list[str]:
    """Return distinct names that every file system and Excel accept."""
    safe: dict[str, str] = {}
    for name in names:
        stem = candidate = re.sub(r"[^\w -]+", "_", str(name))[:31].strip() or "table"
        suffixes = count(2)
        while candidate.casefold() in safe:
            candidate = f"{stem[:26]}_{next(suffixes)}"
        safe[candidate.casefold()] = candidate
    return list(safe.values())


def _csv(table: pd.DataFrame, file: Path) -> None:
    def text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    guarded = table.apply(lambda column: column if column.dtype.kind in "fiub" else column.map(text))
    # The byte-order mark is what makes Excel read UTF-8.
    guarded.rename(columns=text).to_csv(file, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _workbook(tables: Mapping[str, pd.DataFrame], file: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    for name, table in tables.items():
        if len(table) > MOST_ROWS or table.shape[1] > MOST_COLUMNS:
            raise MbnmaError(
                f"{name} has {len(table)} rows and {table.shape[1]} columns, and an Excel sheet holds "
                f"{MOST_ROWS} and {MOST_COLUMNS}. Write a .csv file, or fewer draws."
            )

    def cell(sheet: Any, value: Any) -> Any:
        if isinstance(value, int | np.integer | np.bool_) or (
            isinstance(value, float) and abs(value) < np.inf
        ):
            return value.item() if isinstance(value, np.generic) else value
        if pd.isna(value) is True:
            return None
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    book = Workbook(write_only=True)
    for name, table in tables.items():
        sheet = book.create_sheet(name)
        for row in (table.columns, *table.itertuples(index=False, name=None)):
            sheet.append([cell(sheet, value) for value in row])
    book.save(file)
