"""Run the notebooks as a class would, and hold their output to what a class should see."""

import json
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
WORKSHOP = sorted((EXAMPLES / "workshop").rglob("[1-9]*.ipynb"))
SWITCH = "  # for real trials: "
each_notebook = pytest.mark.parametrize("path", WORKSHOP, ids=lambda path: f"{path.parent.name}/{path.stem}")


def outputs(notebook, folder):
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def check(notebook, folder):
    shown = outputs(notebook, folder)
    assert [output.text for output in shown if output.get("name") == "stderr"] == []
    assert any("text/html" in output.get("data", {}) for output in shown)
    assert "<progress" not in json.dumps(shown)


@each_notebook
def test_a_notebook_is_stored_without_output_and_has_one_line_to_switch(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells)
    assert sum(cell.source.count(SWITCH) for cell in cells) == 1


@pytest.mark.examples
@each_notebook
def test_a_notebook_runs_offline(path, tmp_path, monkeypatch):
    monkeypatch.setenv("MBNMA_DATA", str(tmp_path))
    check(nbformat.read(path, 4), tmp_path)


@pytest.mark.slow
@each_notebook
def test_a_notebook_runs_on_the_real_trials(path, shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("MBNMA_DATA", str(shared_data / "upstream"))
    notebook = nbformat.read(path, 4)
    (cell,) = (cell for cell in notebook.cells if SWITCH in cell.source)
    simulated, real = cell.source.split(SWITCH)
    cell.source = f"{simulated.rpartition('(')[0]}({real})"
    check(notebook, tmp_path)


@pytest.mark.examples
def test_the_obesity_analysis_runs(shared_data, tmp_path, monkeypatch):
    monkeypatch.setenv("MBNMA_DATA", str(shared_data / "upstream"))
    shutil.copy(shared_data / "obesity_primary.csv", tmp_path)
    notebook = nbformat.read(EXAMPLES / "obesity.ipynb", 4)
    check(notebook, tmp_path)
    assert "primary results" in notebook.cells[-1].outputs[0].data["text/html"]


@pytest.mark.examples
def test_a_notebook_shows_one_bar_that_holds_labels_as_text_and_then_goes(tmp_path):
    start = "from mbnma.progress import progress\nbar = progress(True)\nbar.__enter__()('<b>', 0.5)"
    running, ended = (
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        for code in (start, start + "\nbar.__exit__(None, None, None);")
    )
    (bar,) = outputs(running, tmp_path)
    assert '<progress value="0.500">' in bar.data["text/html"] and "&lt;b&gt;" in bar.data["text/html"]
    assert [output.data for output in outputs(ended, tmp_path)] == [{}]
