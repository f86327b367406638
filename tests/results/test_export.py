import numpy as np
import openpyxl
import pandas as pd
import pytest

from mbnma import MbnmaError
from mbnma.results import export
from mbnma.results.export import write_tables
from mbnma.results.table import captioned

LABELS = ["=A1", "+1+1", "-2+3", "@SUM(A1)", " =A1", "#N/A", "-1.5 (-2, 1e-05)*", "007", "Größe"]
TABLE = pd.DataFrame({"=head": LABELS, "x": [-1 / 3, np.inf, np.nan, *range(6)], "far": True})


def test_labels_stay_text_in_a_workbook(tmp_path):
    tables = {"a/b": captioned(TABLE, "=caption"), "A:b": TABLE.set_index("=head")}
    book = openpyxl.load_workbook(*write_tables(tables, tmp_path / "out.xlsx"))
    assert book.sheetnames == ["a_b", "A_b_2", "captions"]
    for sheet in book.worksheets[:2]:
        assert [(cell.value, cell.data_type) for cell in sheet["A"]] == [(x, "s") for x in ["=head", *LABELS]]
        assert [cell.value for cell in sheet["B"][1:4]] == [-1 / 3, "inf", None]
    assert (book["captions"]["B2"].value, book["captions"]["B2"].data_type) == ("=caption", "s")


def test_formulas_are_disarmed_in_csv_and_numbers_kept(tmp_path):
    read = pd.read_csv(*write_tables({"t": TABLE}, tmp_path / "out.csv"), keep_default_na=False, dtype=str)
    assert list(read["'=head"]) == [f"'{label}" for label in LABELS[:5]] + LABELS[5:]
    assert float(read["x"][0]) == -1 / 3


def test_several_tables_get_a_file_each_inside_the_folder(tmp_path):
    tables = {"../up": TABLE, "b": TABLE}
    assert [file.name for file in write_tables(tables, tmp_path / "out.csv")] == ["out__up.csv", "out_b.csv"]
    assert sorted(write_tables(tables, tmp_path / "out")) == sorted((tmp_path / "out").iterdir())


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    (old := tmp_path / "out.xlsx").write_text("old")
    monkeypatch.setattr(export, "MOST_ROWS", 3)
    with pytest.raises(MbnmaError, match=r"Write a \.csv"):
        write_tables({"t": TABLE}, old)
    for path in ("out.xls", "missing/out.csv"):
        with pytest.raises(MbnmaError, match="Cannot write"):
            write_tables({"t": TABLE}, tmp_path / path)
    assert (old.read_text(), list(tmp_path.iterdir())) == ("old", [old])
