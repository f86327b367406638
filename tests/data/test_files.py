import json

import pandas as pd
import pytest
import rdata

from mbnma import Network

FORMS = {
    "plain": lambda t: t.to_csv(index=False),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(index=False, decimal=","),
    "byte-order mark": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "upper case": lambda t: t.rename(columns=str.upper).rename(columns={"AGE": "age"}).to_csv(index=False),
    "spaces": lambda t: t.to_csv(index=False).replace(",", " , "),
    "empty rows": lambda t: t.to_csv(index=False).replace("\n", "\n,,,,,,,\n\n"),
    "empty columns": lambda t: t.to_csv(index=False).replace("\n", ",,\n"),
    "title": lambda t: "Weight; by study, and time\n\n" + t.to_csv(index=False),
    "typographic minus": lambda t: t.to_csv(index=False).replace("-", "\u2212"),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "trials.csv").write_bytes(text.encode(encoding))
        return tmp_path / "trials.csv"

    return save


@pytest.mark.parametrize("form", FORMS)
def test_text_files_as_people_save_them(visits, saved, same, form):
    same(Network(visits), Network(saved(FORMS[form](visits))))


def test_treatments_called_na_and_none_stay(counts, saved):
    net = Network(saved(counts.replace({"A": "NA", "B": "None"}).to_csv(index=False)))
    assert set(net.treatments.treatment) == {"NA", "None", "C"}


def test_thousands_and_decimals(counts, saved, same, refusal):
    same(Network(counts), Network(saved(counts.to_csv(index=False).replace("1088", '"1,088"'))))
    same(Network(counts), Network(saved(counts.to_csv(index=False, sep=";").replace("1088", "1.088"))))
    path = saved("study;treatment;y;se\n1;A;1,250;1,125\n1;B;2,500;1,375\n")
    assert "decimal=" in refusal(path)
    assert list(Network(path, decimal=",").rows.y) == [1.25, 2.5]
    assert list(Network(path, decimal=".").rows.y) == [1250, 2500]
    assert "both decimal points" in refusal(saved("study;treatment;y;se\n1;A;1,5;1.5\n"))
    assert "would be 1250" in refusal(saved("study;treatment;y;se\n1;A;1,250;1.5\n1;B;1.2;1\n1;C;1.3;1\n"))


def test_unreadable_files_name_their_cause(counts, saved, tmp_path, refusal):
    text = counts.replace({"A": "\xc4"}).to_csv(index=False)
    assert "encoding=" in refusal(saved(text, "cp1252"))
    assert "\xc4" in set(Network(saved(text, "cp1252"), encoding="cp1252").treatments.treatment)
    assert "row 3: has 5 cells" in refusal(saved(text.replace("1,B", "1,B, high")))
    assert "both called 'n'" in refusal(saved(text.replace("events", "n")))
    assert "empty" in refusal(saved(""))
    assert "no rows" in refusal(saved("study,treatment,y,se\n"))
    assert "no file" in refusal(tmp_path / "absent.csv")
    assert "DataFrame" in refusal([1, 2])
    for name in ("trials.xlsx", "trials.rds", "trials.rda"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        assert "cannot be read" in refusal(tmp_path / name)


def test_excel(visits, counts, tmp_path, same, refusal):
    path = tmp_path / "trials.xlsx"
    with pd.ExcelWriter(path) as book:
        counts.to_excel(book, sheet_name="Response", index=False)
        visits.to_excel(book, sheet_name="Weight", index=False, startrow=2, startcol=1)
        book.sheets["Weight"]["A1"] = "Extraction"
    assert "Response, Weight" in refusal(path)
    assert "Did you mean 'Weight'" in refusal(path, sheet="Wieght")
    same(Network(counts), Network(path, sheet=0))
    same(Network(visits), Network(path, sheet="Weight"))
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Extracted twice"]}).to_excel(book, sheet_name="Read me")
        counts.to_excel(book, sheet_name="Response", index=False)
    same(Network(counts), Network(path))


def test_r_files(counts, tmp_path, same):
    frame = counts.astype({"treatment": "category"})
    rdata.write_rds(tmp_path / "trials.rds", frame)
    rdata.write_rda(tmp_path / "trials.rda", {"trials": frame})
    for name in ("trials.rds", "trials.rda"):
        same(Network(counts), Network(tmp_path / name))


def test_published_trials_read_alike_from_file_and_frame(shared_data, shared_reference, rebuilds):
    cases = json.loads((shared_reference / "cases.json").read_text()).values()
    for name, keywords in {(case["data"], json.dumps(case["network"])) for case in cases}:
        keywords = json.loads(keywords)
        if "correlations" in keywords:
            keywords["correlations"] = shared_data / keywords["correlations"]
        net = rebuilds(Network(shared_data / name, **keywords))
        pd.testing.assert_frame_equal(net.rows, Network(pd.read_csv(shared_data / name), **keywords).rows)


def test_obesity_as_published(shared_data, refusal):
    path = shared_data / "obesity_as_published.csv"
    message = refusal(path)
    for cause in ("y='mean'", "time='week'", "agent='compound'", "titration"):
        assert cause in message
    roles = {"study": "author", "y": "mean", "time": "week", "agent": "compound"}
    assert "titration" in refusal(path, **roles)
    clean = Network(shared_data / "obesity.csv")
    for source in (path, shared_data / "upstream" / "datDoseTime.rds"):
        net = Network(source, dose="mdose", **roles)
        pd.testing.assert_frame_equal(net.rows, clean.rows)
        pd.testing.assert_frame_equal(net.arms, clean.arms)


def test_absolute_scores_without_their_baseline_rows_are_noticed(shared_data, refusal):
    assert "far from zero" in refusal(pd.read_csv(shared_data / "time_osteopain.csv").query("time > 0"))
    assert not Network(shared_data / "time_alog_pcfb.csv").studies.absolute.any()
