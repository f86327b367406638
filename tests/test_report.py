import base64
import os
import re
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest

import mbnma
from mbnma.api.base import ConvergenceWarning
from mbnma.cli import main
from mbnma.report import document
from mbnma.report.methods import methods

LABELS = ["<b>", "=A1", "$x$"]
SECTIONS = ["Network", "Model", "Priors", "Diagnostics", "Ladder", "Consistency", "Effects", "Ranks", "Plots"]
SECTIONS += ["Methods", "Versions and seed"]
FORMULA = "y ~ treatment"


class Page(HTMLParser):
    """The text under each heading, the cells, and the tags of a report."""

    def __init__(self, html):
        super().__init__()
        self.sections, self.tags, self.cells, self.links = {"top": ""}, [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        if text.strip() and self.lasttag == "h2":
            self.sections[text] = ""
        else:
            self.sections[next(reversed(self.sections))] += f" {text}"
        if self.lasttag == "td":
            self.cells.append(text)


def reported(result, folder, **options):
    return Page(result.report(folder / "report.html", **options).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def network():
    a, b, c = LABELS
    arms = [(1, a, 20), (1, b, 35), (2, a, 25), (2, c, 30), (3, b, 40), (3, c, 31)]
    table = pd.DataFrame(arms, columns=["study", "treatment", "events"]).assign(n=100)
    return mbnma.Network(table.replace({"study": {1: "<script>alert(1)</script>"}}), reference=a)


@pytest.fixture(scope="module")
def fit(network):
    return mbnma.fit(FORMULA, network, {"effect[=A1]": "Normal(0, 2)"}, seed=4321)


@pytest.fixture(scope="module")
def full(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return folder, reported(fit, folder, better="higher", title="<b> & $x$", excel=folder / "tables.xlsx")


def test_a_report_has_every_section_and_the_fits_own_numbers(fit, full):
    _, page = full
    assert list(page.sections)[1:] == SECTIONS
    assert all(f"{ratio:#.3g}" in page.sections["Effects"] for ratio in fit.effects()["ratio"])
    assert re.search(r"p_best\s+=A1", page.sections["Ranks"]) and "4321" in page.sections["Versions and seed"]
    assert "One model was fitted" in page.sections["Ladder"] and "of 3 tests" in page.sections["Consistency"]
    for words in ("3 studies", "logit", "no random effects", "effect[=A1] ~ Normal(0, 2)", "node-splitting"):
        assert words in page.sections["Methods"]


def test_labels_stay_text_and_nothing_is_fetched(fit, full):
    folder, page = full
    assert set(LABELS) <= set(page.cells) and not {"b", "script"} & set(page.tags)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    figures = [base64.b64decode(link.partition(",")[2]) for link in page.links if "svg" in link[:20]]
    assert len(figures) >= 5 and all(ElementTree.fromstring(svg).tag.endswith("svg") for svg in figures)
    book = openpyxl.load_workbook(folder / "tables.xlsx")
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)
    effects = pd.read_excel(folder / "tables.xlsx", "Relative effects")
    assert list(effects["treatment"]) == list(fit.effects()["treatment"])
    assert list(effects["median"]) == pytest.approx(list(fit.effects()["median"]), rel=1e-14)


def test_failure_to_converge_comes_first_and_ranks_are_not_guessed(network, tmp_path):
    with pytest.warns(ConvergenceWarning) as caught:
        page = reported(mbnma.fit(FORMULA, network, draws=20, rounds=1, seed=1), tmp_path)
    assert sum(each.category is ConvergenceWarning for each in caught) == 1
    assert "NOT CONVERGED" in page.sections["top"] and "NOT reached" in page.sections["Methods"]
    assert "direction of benefit" in page.sections["Ranks"] and "sucra" not in page.sections["Ranks"]
    assert "node-splitting" not in page.sections["Methods"]


def test_a_saved_ladder_is_reported_from_the_command_line(network, tmp_path):
    mbnma.ladder(network, {"<b>": FORMULA, "loose": "y ~ ume()"}, seed=77).save(
        saved := tmp_path / "steps.nc"
    )
    words = ["report", str(saved), "-o", str(tmp_path / "report.html"), "--no-consistency"]
    assert main([*words, "--seed", "1"]) == 2 and main(words) == 0
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "loose" in page.sections["Ladder"] and "best step: <b>" in page.sections["top"]
    assert "77" in page.sections["Versions and seed"] and "leave-one-visit-out" in page.sections["Methods"]


def test_a_ladder_without_a_best_step_says_so(network, tmp_path):
    page = reported(mbnma.ladder(network, ["y ~ ume()"], seed=1), tmp_path)
    assert "NO BEST MODEL" in page.sections["top"] and "left out" in page.sections["Effects"]


def test_crossing_hazards_are_ranked_by_time_alive(tmp_path):
    fit = mbnma.fit("hazard_weibull(t) ~ treatment", mbnma.datasets.load("survival"), seed=1)
    page = reported(fit, tmp_path, better="lower", consistency=False, excel=tmp_path / "tables.xlsx")
    longest_first = fit.restricted_mean(36).sort_values("mean", ascending=False)["treatment"]
    assert list(pd.read_excel(tmp_path / "tables.xlsx", "Ranking")["treatment"]) == list(longest_first)
    assert "not proportional" in page.sections["Effects"] and "left out" not in page.sections["Plots"]
    assert "hazard_weibull(t)" in page.sections["Methods"]


@pytest.mark.parametrize(
    ("name", "formula", "phrases"),
    [
        (
            "pain",
            "emax(t) ~ treatment + ar1(visit); et50 ~ shared()",
            ["intercept", "number of visits", "et50 was"],
        ),
        (
            "migraine",
            'y ~ dose_emax(agent, ed50="exchangeable") + (1|arm)',
            ["ed50 exchangeable", "normal random"],
        ),
        ("response", "y ~ ume()", ["no assumption of consistency"]),
        ("response", "y ~ treatment + center(age)", ["modified by the study-level covariate center(age)"]),
    ],
)
def test_the_methods_follow_the_model(name, formula, phrases):
    fit = mbnma.fit(formula, mbnma.datasets.load(name), draws=10, tune=20, chains=2, rounds=1, seed=1)
    text = methods(fit, None, 0.9, [])
    assert all(phrase in text for phrase in [*phrases, "2 chains of 10 draws", "90%"])


@pytest.mark.parametrize(
    "options",
    [{"better": "up"}, {"versus": "B"}, {"time": 3}, {"prob": 95}, {"excel": "a.csv"}, {"beter": "lower"}],
)
def test_a_bad_question_is_refused(fit, tmp_path, options):
    with pytest.raises(mbnma.MbnmaError):
        fit.report(tmp_path / "report.html", **options)
    assert not os.listdir(tmp_path)


def test_an_interrupted_report_leaves_the_old_one(fit, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(document, "_sections", interrupt)
    (path := tmp_path / "report.html").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fit.report(path)
    assert os.listdir(tmp_path) == ["report.html"] and path.read_text() == "old"


def test_a_browser_draws_every_figure_with_one_request(full, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    folder, page = full
    requests = []
    # The report runs no script, so a frame around it does the measuring.
    (folder / "frame.html").write_text(
        """<link rel="icon" href="data:,"><iframe src="report.html" width="1000" onload="
        const page = this.contentDocument, drawn = [...page.images].filter(image => image.naturalWidth > 0);
        const spills = page.documentElement.scrollWidth > 1000, bold = page.querySelectorAll('b').length;
        document.title = [drawn.length, spills, bold, page.querySelector('math').clientHeight > 0].join(' ')
        "></iframe>"""
    )

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={tmp_path}"]
    flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/frame.html"
        done = subprocess.run([chromium, *flags, address], capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert f"<title>{page.tags.count('img')} false 0 true</title>" in done.stdout
    assert requests == ["/frame.html", "/report.html"]
