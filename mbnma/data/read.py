"""Turn a DataFrame or a file into a table of raw cells, indexed by the row numbers that its owner sees."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mbnma.data.cells import label
from mbnma.data.faults import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, Faults
from mbnma.errors import DataError, listed, suggest

type Source = pd.DataFrame | str | os.PathLike[str]

_SEPARATORS = (",", ";", "\t", "|", " ")
_TITLE_ROWS = 30
_LONGEST_HEADER = 4_000
READING = ("sheet", "sep", "decimal", "encoding")


@dataclass(frozen=True)
class Reading:
    """The keywords that settle how a file is read."""

    sheet: str | int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    sheet_keyword: str = "sheet"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal= is '.' or ',', not {self.decimal!r}.")
        if self.sep is not None and (
            not isinstance(self.sep, str) or len(self.sep) != 1 or self.sep in '"\r\n'
        ):
            raise DataError(f"sep= is the one character between cells, such as ';', not {self.sep!r}.")


@dataclass(frozen=True)
class Cells:
    """Named columns of raw cells. `sep` is the separator, where they came from a text file."""

    columns: dict[str, np.ndarray]
    rows: np.ndarray
    sep: str | None = None


def name_key(name: object) -> str:
    """Reduce a column's name to what matters in matching it: not its case, spaces or punctuation."""
    return re.sub(r"[\s_.\-]", "", label(name).casefold())


def read_cells(source: Source, reading: Reading, expected: Iterable[str]) -> Cells:
    """Read a table. The header of a file is the row that holds most of the `expected` names."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise DataError(f"Expected a pandas DataFrame or the path of a file, not a {type(source).__name__}.")
    keys = {name_key(name) for name in expected}
    try:
        path = Path(source).expanduser()
        if not path.is_file():
            raise DataError(f"There is no file at {str(path)[:300]!r}.")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path.name} is larger than the limit of {MAX_BYTES // 10**6} MB.")
        match path.suffix.lower():
            case ".xlsx" | ".xlsm":
                return _from_excel(path, reading, keys)
            case ".rds" | ".rda" | ".rdata":
                return _from_r(path, reading)
            case ".xls" | ".xlsb" | ".ods" | ".numbers":
                raise DataError(f"{path.suffix} files are not read: save {path.name} as .xlsx or .csv.")
        return _from_text(path, reading, keys)
    except (OSError, csv.Error) as error:
        raise DataError(f"{os.fspath(source)[:300]} cannot be read: {error}.") from error


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(f"The table has more than the limit of {MAX_ROWS:,} rows.")
    if columns > MAX_COLUMNS:
        raise DataError(f"The table has more than the limit of {MAX_COLUMNS:,} columns.")


def _from_frame(frame: pd.DataFrame) -> Cells:
    _check_size(*frame.shape)
    names, arrays = list(frame.columns), [_array(column) for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in names:
            names.append(name)
            arrays.append(_array(frame.index.get_level_values(level)))
    # An index that repeats, as after concat, cannot tell the user which row is meant.
    usable = frame.index.nlevels == 1 and frame.index.is_unique
    rows = frame.index.to_numpy() if usable else np.arange(len(frame))
    filled = np.zeros(len(frame), dtype=bool)
    for array in arrays:
        if not filled.all():
            filled |= [bool(label(cell)) for cell in array] if array.dtype == object else ~np.isnan(array)
    return _named(names, [array[filled] for array in arrays], rows[filled])


def _array(column: pd.Series | pd.Index) -> np.ndarray:
    if column.dtype.kind == "f":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column.to_numpy()
    return column.to_numpy(dtype=object)


def _named(
    names: Sequence[Any], arrays: Sequence[np.ndarray], rows: np.ndarray, sep: str | None = None
) -> Cells:
    if not len(rows):
        raise DataError("The table has no rows of data.")
    columns: dict[str, np.ndarray] = {}
    for position, (raw, array) in enumerate(zip(names, arrays, strict=True), start=1):
        name = label(raw)
        if not name and not any(map(label, array)):
            continue
        name = name or f"column_{position}"
        if name in columns:
            raise DataError(f"Two columns are both called {name!r}: rename or remove one.")
        columns[name] = array
    return Cells(columns, rows, sep)


def _header(grid: Sequence[Sequence[Any]], keys: Collection[str]) -> tuple[tuple[int, int], int]:
    """Return the score and position of the row that looks most like a header."""
    best, position = (0, 0), 0
    for i, row in enumerate(grid[:_TITLE_ROWS]):
        names = {name_key(cell) for cell in row[:MAX_COLUMNS]} - {""}
        if len(names) > 1 and (score := (len(names.intersection(keys)), len(names))) > best:
            best, position = score, i
    return best, position


def _filled(rows: Iterable[Sequence[Any]]) -> tuple[list[int], list[Sequence[Any]]]:
    """Return the rows that are not empty and their numbers, stopping soon after the limit."""
    numbered = ((i, row) for i, row in enumerate(rows, start=1) if any(map(label, row)))
    kept = []
    for pair in numbered:
        kept.append(pair)
        _check_size(len(kept) - _TITLE_ROWS, len(pair[1]))
    return [i for i, _ in kept], [row for _, row in kept]


def _from_grid(rows: Iterable[Sequence[Any]], keys: Collection[str], sep: str | None = None) -> Cells:
    numbers, grid = _filled(rows)
    if not grid:
        raise DataError("The table is empty.")
    _, top = _header(grid, keys)
    header, body = list(grid[top]), grid[top + 1 :]
    _check_size(len(body), len(header))
    faults = Faults("The table", np.array(numbers[top + 1 :]))
    named = max(i for i, name in enumerate(header, start=1) if label(name))
    if sep:
        # A cell too many or too few shifts its neighbours into the wrong columns.
        faults.at(
            np.array([len(row) < named or any(map(label, row[named:])) for row in body], dtype=bool),
            lambda i: (
                f"has {len(body[i])} cells separated by {sep!r} where the header has {named} "
                f"({sep.join(body[i])[:60]!r}). Quote cells that hold the separator, remove lines that "
                "are not data, or give sep=."
            ),
        )
        faults.stop()
    cells = np.full((len(body), named), None, dtype=object)
    for i, row in enumerate(body):
        cells[i, : len(row)] = row[:named]
    return _named(header[:named], list(cells.T), faults.rows, sep)


def _from_text(path: Path, reading: Reading, keys: Collection[str]) -> Cells:
    try:
        text = path.read_text(encoding=reading.encoding)
    except (UnicodeError, LookupError, TypeError) as error:
        raise DataError(
            f"{path.name} is not text in the encoding {reading.encoding!r} ({error}). Save it as CSV UTF-8, "
            "or give encoding=, such as 'cp1252' or 'utf-16'."
        ) from error

    def split(lines: Iterable[str], sep: str) -> Iterable[list[str]]:
        return csv.reader(lines, delimiter=sep, skipinitialspace=True)

    top = [line[:_LONGEST_HEADER] for line in islice(filter(str.strip, io.StringIO(text)), _TITLE_ROWS)]
    sep = reading.sep or max(_SEPARATORS, key=lambda sep: _header(list(split(top, sep)), keys)[0][0])
    return _from_grid(split(io.StringIO(text), sep), keys, sep)


def _chosen[T](tables: dict[str, T], reading: Reading, path: Path) -> T:
    names, sheet = list(tables), reading.sheet
    if not names:
        raise DataError(f"{path.name} holds no table.")
    if sheet is None and len(names) > 1:
        raise DataError(
            f"{path.name} holds several tables ({listed(names)}): choose one with {reading.sheet_keyword}=."
        )
    if str(sheet) in tables:
        return tables[str(sheet)]
    if sheet is None or (isinstance(sheet, int) and 0 <= sheet < len(names)):
        return tables[names[sheet or 0]]
    raise DataError(f"{path.name} has no sheet {sheet!r}. {suggest(sheet, names)}")


def _from_excel(path: Path, reading: Reading, keys: Collection[str]) -> Cells:
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_BYTES:
                raise DataError(f"{path.name} unpacks to more than the limit of {MAX_BYTES // 10**6} MB.")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for page in book.worksheets:
                page.reset_dimensions()  # Stored sizes are often wrong, and would cut rows off.
            pages = book.worksheets
            if reading.sheet is None:
                # A sheet of remarks beside the only sheet of data leaves nothing to choose.
                found = [p for p in pages if _header(list(islice(p.values, _TITLE_ROWS)), keys)[0][0] > 1]
                pages = found or pages
            return _from_grid(_chosen({page.title: page for page in pages}, reading, path).values, keys)
    except DataError:
        raise
    except Exception as error:  # A damaged workbook can fail anywhere in the zip and XML readers.
        raise DataError(f"{path.name} cannot be read as an Excel workbook: {error}.") from error


def _from_r(path: Path, reading: Reading) -> Cells:
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):
            read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
            content = read(path)
    except Exception as error:  # The parser has no error class of its own.
        raise DataError(f"{path.name} cannot be read as an R data file: {error}.") from error
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}
    return _from_frame(_chosen(frames, reading, path))
