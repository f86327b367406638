"""Check where results are to go, and write them there."""

import json
import math
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import pandas as pd

from mbnma.cli.arguments import Request
from mbnma.cli.options import OPTIONS, flag
from mbnma.errors import MbnmaError

_SUFFIXES = {".csv": "csv", ".json": "json", ".xlsx": "xlsx"}


@dataclass(frozen=True, eq=False)
class Result:
    """What a command gives: text for people, and for programs a table with facts about it."""

    text: str
    table: pd.DataFrame
    facts: Mapping[str, Any]


def check_targets(request: Request) -> None:
    """Refuse, before any long work, a file that cannot be written or that would replace an input."""
    taken = dict.fromkeys(request.pick("data", "km", "correlations").values(), "an input")
    taken |= {request.config: "an input"} if request.config else {}
    taken |= dict.fromkeys(request.pick("folder").values(), "the --folder")
    for name, path in request.pick("output", "save", "report", "excel").items():
        try:
            for other, what in taken.items():
                if path.resolve() == other.resolve() or (
                    path.exists() and other.exists() and path.samefile(other)
                ):
                    raise MbnmaError(f"Cannot write {path}: it is {what}. Choose another name.")
            if path.exists() and not path.is_file():
                raise MbnmaError(f"Cannot write {path}: it is a folder or a device. Name a file.")
            if path.exists() and not os.access(path, os.W_OK):
                raise MbnmaError(f"Cannot write {path}: it is read-only. Choose another name.")
            TemporaryFile(dir=path.resolve().parent).close()
        except (OSError, RuntimeError) as error:
            reason = getattr(error, "strerror", error)
            raise MbnmaError(f"Cannot write {path}: {reason}. Choose another place.") from error
        taken[path] = f"also given for {flag(name)}"
    if "format" in request.settings and Path(request.get("output", "")).suffix.lower() == ".xlsx":
        request.refuse([OPTIONS["format"]], "on an .xlsx file")


def write(result: Result, request: Request) -> None:
    """Write a result in the format asked for, to a file or to standard output."""
    path: Path | None = request.get("output")
    by_suffix = _SUFFIXES.get(path.suffix.lower()) if path else None
    form = request.get("format", by_suffix) if by_suffix != "xlsx" else by_suffix
    if path and form == by_suffix and form in ("csv", "xlsx"):
        from mbnma.results.export import write_tables

        write_tables({"results": result.table}, path)
        return
    text = _csv(result.table) if form == "csv" else _json(result) if form == "json" else f"{result.text}\n"
    if path:
        from mbnma.results.storage_file import replacing

        with replacing(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    else:
        _print(text, "utf-8" if form == "csv" else None)


def _csv(table: pd.DataFrame) -> str:
    from mbnma.results.export import write_tables

    with TemporaryDirectory() as folder:
        (file,) = write_tables({"results": table}, Path(folder) / "results.csv")
        return file.read_text(encoding="utf-8-sig")


def _json(result: Result) -> str:
    def plain(value: Any) -> Any:
        return None if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)) else value

    rows = [{name: plain(value) for name, value in row.items()} for row in result.table.to_dict("records")]
    return json.dumps({**result.facts, "table": rows}, indent=2, allow_nan=False) + "\n"


def _print(text: str, encoding: str | None) -> None:
    if sys.stdout is None:
        raise BrokenPipeError
    try:
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
        print(text, end="", flush=True)
    except OSError as error:
        # Python flushes once more as it exits, and would report the same failure with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise
        raise MbnmaError(f"Cannot write the results: {error.strerror}.") from error
