import inspect
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest

import mbnma
from mbnma.cli import main
from mbnma.cli.arguments import read_request
from mbnma.cli.messages import in_options
from mbnma.cli.options import COLUMNS, OPTIONS
from mbnma.data import ROLES

TRIALS = """trial,drug,r,n
S1,Placebo,20,100
S1,=A1,35,100
S2,Placebo,25,120
S2,NA,30,110
S3,=A1,50,150
S3,NA,41,140
"""
ROLES_GIVEN = ["--study", "trial", "--treatment", "drug"]
FIT = ["fit", "trials.csv", "y ~ treatment", *ROLES_GIVEN, "--seed", "1"]
COMMAND = [sys.executable, "-m", "mbnma"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MBNMA_DATA", str(tmp_path))
    Path("trials.csv").write_text(TRIALS)


@pytest.fixture
def cli(capsys):
    def run(*words):
        code = main(words)
        return SimpleNamespace(code=code, **capsys.readouterr()._asdict())

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_every_keyword_of_a_network_is_an_option():
    assert set(ROLES) <= {option.name for option in COLUMNS}
    assert set(inspect.signature(mbnma.Network).parameters) - {"roles"} <= set(OPTIONS)


def test_a_fit_gives_the_numbers_of_python_unrounded(cli):
    network = mbnma.Network("trials.csv", study="trial", treatment="drug")
    fit = mbnma.fit("y ~ treatment", network, {"effect": "Normal(0, sigma=3)"}, "probit", seed=1)
    words = [*FIT, "--prior", "effect=Normal(0, sigma=3)", "--link", "probit"]
    done = cli(*words, "--format", "json", "--table", "effects", "--save", "fit.nc")
    answer = strict_json(done.out)
    assert done.code == 0 and answer["converged"] and "Converged" in done.err
    assert [(row["treatment"], row["median"], row["time"]) for row in answer["table"]] == [
        (name, median, None) for name, median in fit.effects()[["treatment", "median"]].to_numpy()
    ]
    pd.testing.assert_frame_equal(mbnma.load("fit.nc").summary(), fit.summary())

    done = cli(*words, "--format", "csv", "--quiet")
    table = pd.read_csv(io.StringIO(done.out), keep_default_na=False, converters={"mean": float})
    assert list(table["level"]) == ["'=A1", "NA"] and list(table["mean"]) == list(fit.summary()["mean"])
    assert done.err == ""


@pytest.mark.parametrize("table", ["summary", "predict", "league", "dic", "rank --better higher"])
def test_each_table_goes_to_a_file_of_its_suffix(cli, table):
    assert cli(*FIT, "--table", *table.split(), "-o", "out.json").out == ""
    rows = strict_json(Path("out.json").read_text())["table"]
    assert cli(*FIT, "--table", *table.split(), "-o", "out.xlsx").code == 0
    sheet = openpyxl.load_workbook("out.xlsx")["results"]
    assert sheet.max_row == len(rows) + 1 and all(cell.data_type != "f" for row in sheet for cell in row)


def test_a_run_that_has_not_converged_gives_results_and_its_own_code(cli):
    done = cli(*FIT, "--draws", "20", "--rounds", "1", "--quiet")
    assert done.code == 3 and "NOT CONVERGED" in done.out and done.err.count("NOT CONVERGED") == 1


def test_a_ladder_resumes_from_its_folder(cli):
    words = [
        "ladder",
        "trials.csv",
        *ROLES_GIVEN,
        "--step",
        "y ~ treatment",
        "--folder",
        "steps",
        "--format=json",
    ]
    first, second = cli(*words), cli(*words)
    assert first.code == 0 and strict_json(first.out)["best"] == "y ~ treatment"
    assert "found in the folder" in second.err and second.out == first.out


def test_options_win_over_a_file_whose_paths_are_its_own():
    Path("plans").mkdir()
    Path("plans/a.toml").write_text(
        'data = "../trials.csv"\nseed = 1\ndraws = 50\nreference = 4\nagent-class = "kind"\nfolder = "steps"\n'
        'output = "out.csv"\n[priors]\nsd = "HalfNormal(1)"\nemax.ed50 = "LogNormal(0, 1)"\n'
    )
    request = read_request(
        ["fit", "--seed", "2", "plans/a.toml", "--prior", "effect[a=b]=Normal(0, sigma=1)", "y ~ 0"]
    )
    assert request.settings == {
        "data": Path("plans/../trials.csv"),
        "output": Path("plans/out.csv"),
        "formula": "y ~ 0",
        "seed": 2,
        "draws": 50,
        "reference": "4",
        "agent_class": "kind",
        "priors": {
            "sd": "HalfNormal(1)",
            "emax.ed50": "LogNormal(0, 1)",
            "effect[a=b]": "Normal(0, sigma=1)",
        },
    }
    assert {"data", "output"}.isdisjoint(
        read_request(["check", "plans/a.toml", "--example", "pain"]).settings
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["fti"], "Did you mean 'fit'"),
        (["check"], "--example"),
        (["check", "absent.csv"], "no file"),
        (["check", "trials.csv"], "--study 'trial'"),
        (["check", "trials.csv", "--stduy", "trial"], "Did you mean '--study'"),
        (["check", "trials.csv", "--width", "2"], "--width needs --ipd or --km"),
        (["check", "--example", "obesity"], "MBNMA_DATA"),
        (["check", "absent.toml"], "Cannot read absent.toml"),
        (["check", "--config", "trials.csv"], "not TOML"),
        (["fit", "trials.csv"], "Give a formula"),
        (["fit", "--example", "pain", "y ~ treatment"], "--visit last"),
        (["report", "trials.csv", *ROLES_GIVEN, "-o", "report.pdf"], "ends in .html"),
        ([*FIT, "--seed", "one"], "--seed takes a whole number"),
        ([*FIT, "--seed"], "expected one argument"),
        ([*FIT, "--prior", "sd"], "sd=HalfNormal(1)"),
        ([*FIT, "--table", "rank"], "--better lower"),
        ([*FIT, "--table", "effects", "--versus", "Plcebo"], "Did you mean 'Placebo'"),
        ([*FIT, "--at", "3"], "--at has no effect"),
        ([*FIT, "-o", "./trials.csv"], "it is an input"),
        ([*FIT, "-o", "a.nc", "--save", "a.nc"], "also given for --output"),
        ([*FIT, "--save", "absent/fit.nc"], "Cannot write"),
        ([*FIT, "-o", "."], "folder"),
    ],
)
def test_bad_input_is_named_before_any_sampling(cli, words, said, monkeypatch):
    monkeypatch.setattr(mbnma.Model, "fit", lambda *_, **__: pytest.fail("sampled"))
    done = cli(*words)
    assert (done.code, done.out) == (2, "") and said in done.err
    assert os.listdir() == ["trials.csv"] and Path("trials.csv").read_text() == TRIALS


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("sead = 1", "Did you mean 'seed'"),
        ("seed = 1.5", "whole number"),
        ("[roles]\ny = 'a'", "top of the file"),
    ],
)
def test_a_fault_in_a_file_is_named(cli, text, said):
    Path("a.toml").write_text(text)
    done = cli("check", "trials.csv", "a.toml")
    assert done.code == 2 and said in done.err and "a.toml" in done.err


def test_messages_name_options_and_leave_formulas_alone():
    assert (
        in_options("give time=None, sep= or contrasts=False.") == "give --time none, --sep or --no-contrasts."
    )
    for kept in ('write hazard_fp(t, 1, at="end") or only=', 'Bad.\n    y ~ f(x, dose="a")\n        ^^^'):
        assert in_options(kept) == kept


def test_patients_and_curves_become_survival_networks(cli):
    arms = pd.DataFrame({"study": "S", "treatment": ["Placebo", "A"]})
    arms.merge(pd.DataFrame({"time": range(1, 21), "died": [1, 1, 0, 1] * 5}), how="cross").to_csv(
        "ipd.csv", index=False
    )
    arms.merge(pd.DataFrame({"time": [0, 4, 8, 12], "survival": [1, 0.8, 0.6, 0.5]}), how="cross").to_csv(
        "km.csv", index=False
    )
    arms.merge(pd.DataFrame({"time": [0, 6], "left": [100, 75]}), how="cross").to_csv("risk.csv", index=False)
    patients = strict_json(
        cli("check", "ipd.csv", "--ipd", "--event", "died", "--width", "5", "--format", "json").out
    )
    assert patients["rows"] == 8 and sum(row["events"] for row in patients["table"]) == 30
    curves = cli(
        "check", "km.csv", "--km", "risk.csv", "--at-risk", "left", "--breaks", "6,12", "--format", "json"
    )
    assert [row["at_risk"] for row in strict_json(curves.out)["table"] if row["time"] == 0] == [100, 100]


def test_help_and_check_load_no_sampler():
    code = f"""
import sys
from mbnma.cli import main
for words in (["--help"], ["fit", "--help"]):
    try:
        main(words)
    except SystemExit as stop:
        assert stop.code == 0 and "pandas" not in sys.modules
assert main(["check", "trials.csv", "y ~ treatment", "--format", "csv", *{ROLES_GIVEN}]) == 0
assert not {{"pymc", "pytensor", "nutpie", "numba", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "check", "trials.csv", *ROLES_GIVEN], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_a_ladder_and_leaves_no_worker():
    words = ["ladder", "--example", "weight_loss", "--draws", "20000", "--save", "steps.nc"]
    with subprocess.Popen(
        [*COMMAND, *words],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # which a background job ignores
    ) as process:
        try:
            next(line for line in process.stderr if "fitting" in line)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(2)  # for the workers to get going
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    assert os.listdir() == ["trials.csv"]
