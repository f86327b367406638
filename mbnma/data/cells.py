"""Read single cells and columns as labels, numbers and flags, as people type them."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

EMPTY = frozenset({"", "na", "nan", "<na>"})
NOT_REPORTED = EMPTY | {"n/a", "#n/a", "nr", "null", "none", ".", "-", "--"}
FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "0"], 0.0
)

_TYPED: dict[int, str | None] = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x00"))
_TYPED |= {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # Full-width letters and digits.
_MINUS = dict.fromkeys(map(ord, "\u2212\u2010\u2011\u2012\u2013\u2014"), "-")
_WHOLE = re.compile(r"(-?\d+)\.0+")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def label(cell: object) -> str:
    """Return a cell as text without stray spaces: "" if it is missing, and "4" for 4.0."""
    if isinstance(cell, str):
        if not cell.isascii() or "\x00" in cell:
            cell = unicodedata.normalize("NFC", cell.translate(_TYPED))
        return " ".join(cell.split())
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell + 0.0:.15g}"
    return " ".join(str(cell).split())


def distinct(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes and distinct cells, so that each cell is read once however often it occurs."""
    try:
        return pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # Cells that hold lists.
        return np.arange(len(column)), column


def labels(column: np.ndarray) -> np.ndarray:
    """Return a column as an object array of labels."""
    codes, cells = distinct(column)
    names = [label(cell) for cell in cells]
    return np.array([whole[1] if (whole := _WHOLE.fullmatch(n)) else n for n in names], dtype=object)[codes]


def natural(name: str) -> tuple[list[str | float], str]:
    """Sort key under which S2 comes before S10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], name


def in_order(names: Iterable[str]) -> list[str]:
    """Return the distinct labels in natural order."""
    return sorted(set(names), key=natural)


def encode(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's position among the distinct labels in natural order, and those labels."""
    codes, levels = pd.factorize(names)
    order = np.array(sorted(range(len(levels)), key=lambda i: natural(levels[i])), dtype=int)
    return np.argsort(order)[codes], levels[order]


def plain(cell: object) -> str:
    """Return a cell in the form in which numbers, flags and missing values are recognised."""
    return label(cell).translate(_MINUS).casefold()


def number(text: str, decimal: str) -> float | None:
    """Return the finite number that plain text spells under a decimal mark, or None."""
    if not _NUMBER[decimal].fullmatch(text):
        return None
    value = float(re.sub(rf"[^\de+\-{decimal}]", "", text).replace(",", "."))
    return value if np.isfinite(value) else None


def marks(columns: Iterable[np.ndarray]) -> dict[str, str]:
    """Return an example of each decimal mark in use, and under "?" of a number such as 1,234."""
    examples: dict[str, str] = {}
    for column in columns:
        if column.dtype != object:
            continue
        for cell in distinct(column)[1]:
            if isinstance(cell, str) and ("," in cell or ("." in cell and "." not in examples)):
                fits = [mark for mark in ".," if number(plain(cell), mark) is not None]
                if len(fits) == 1:
                    examples.setdefault(fits[0], cell)
                elif fits and ("?" not in examples or "," in cell):
                    examples["?"] = cell
    return examples


def numbers(
    column: np.ndarray, decimal: str, missing: frozenset[str] = NOT_REPORTED, percent: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column as floats, NaN where missing, and a mask of the cells that are not numbers."""
    if column.dtype != object:
        values = column.astype(float)
        return np.where(np.isinf(values), np.nan, values), np.isinf(values)

    def read(cell: object) -> float | None:
        if isinstance(cell, float) and np.isfinite(cell):
            return cell
        text = plain(cell)
        if text in missing:
            return np.nan
        if percent and text.endswith("%"):
            value = number(text[:-1].strip(), decimal)
            return None if value is None else value / 100
        return number(text, decimal if isinstance(cell, str) else ".")

    codes, cells = distinct(column)
    parsed = [read(cell) for cell in cells]
    return np.array(parsed, dtype=float)[codes], np.array([value is None for value in parsed])[codes]


def flags(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a yes-or-no column as 1, 0 or NaN, and a mask of the cells that are neither."""
    codes, cells = distinct(labels(column))
    texts = [plain(cell) for cell in cells]
    values = np.array([FLAGS.get(text, np.nan) for text in texts])
    return values[codes], (np.isnan(values) & [text not in NOT_REPORTED for text in texts])[codes]


def covariate(column: np.ndarray, decimal: str) -> np.ndarray:
    """Return a column of no role as floats if every cell allows it, else as labels with "" for missing."""
    found = marks([column])
    values, bad = numbers(
        column, "," if "," in found and "." not in found else "." if "." in found else decimal
    )
    if not bad.any():
        return values
    codes, names = distinct(labels(column))
    names = np.array(["" if plain(name) in EMPTY else name for name in names], dtype=object)
    if {plain(name) for name in names} <= {"true", "false", ""}:
        return flags(column)[0]
    return names[codes]
