import hashlib
import shutil
import subprocess
import sys
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from published_networks import KEYWORDS

import mbnma
from mbnma.datasets.download import fetch
from mbnma.datasets.published import PUBLISHED
from mbnma.datasets.simulated import SIMULATED

CONTENT = b"study,treatment\n"
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()
CLEAN = {
    "obesity": "obesity",
    "osteopain": "time_osteopain",
    "alog_pcfb": "time_alog_pcfb",
    "triptans": "dose_triptans",
    "smoking": "nma_smoking",
    "nsclc": "survival_nsclc",
}


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A mirror on loopback, which every test starts with, so that none can reach the authors' host."""
    folder, requests = tmp_path / "site", []
    folder.mkdir()
    (folder / "trials.csv").write_bytes(CONTENT)

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("MBNMA_DATA", url + "/")
        monkeypatch.setenv("MBNMA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield SimpleNamespace(url=url, folder=folder, requests=requests, cache=tmp_path / "cache")
        server.shutdown()


def test_listing_gives_credit_and_downloads_nothing(site):
    table = mbnma.datasets.available()
    assert list(table.index) == [*SIMULATED, *CLEAN]
    assert (table.loc[list(CLEAN), ["credit", "licence", "source"]] != "").all(axis=None)
    assert len(mbnma.datasets.load("response").studies) == 18
    assert not site.requests
    with pytest.raises(mbnma.DataError, match="Did you mean 'obesity'"):
        mbnma.datasets.load("obesety")


def test_a_bare_import_reaches_the_data_sets_without_the_sampler():
    code = "import mbnma, sys; mbnma.datasets.available(); assert not {'pymc', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_file_is_downloaded_once_and_again_if_the_cache_is_damaged(site, monkeypatch):
    monkeypatch.delenv("MBNMA_DATA")
    path = fetch("trials.csv", CHECKSUM, site.url)
    assert fetch("trials.csv", CHECKSUM, site.url) == path and site.requests == ["/trials.csv"]
    path.write_text("damaged")
    assert fetch("trials.csv", CHECKSUM, site.url).read_bytes() == CONTENT


def test_a_wrong_or_missing_download_is_refused_and_not_kept(site):
    (site.folder / "smoking.rda").write_text("a login page")
    with pytest.raises(mbnma.DataError, match="fails its checksum"):
        mbnma.datasets.load("smoking")
    with pytest.raises(mbnma.DataError, match=r"(?s)404.*MBNMA_DATA"):
        mbnma.datasets.load("triptans")
    assert not list(site.cache.iterdir())


def test_a_folder_is_checked_and_never_changed(site, monkeypatch):
    monkeypatch.setenv("MBNMA_DATA", str(site.folder))
    assert fetch("trials.csv", CHECKSUM, site.url) == site.folder / "trials.csv"
    with pytest.raises(mbnma.DataError, match="fails its checksum"):
        fetch("trials.csv", "0" * 64, site.url)
    with pytest.raises(mbnma.DataError, match=r"absent\.csv.*MBNMA_DATA"):
        fetch("absent.csv", CHECKSUM, site.url)
    assert (site.folder / "trials.csv").read_bytes() == CONTENT and not site.requests


@pytest.mark.parametrize("name", CLEAN)
def test_published_networks_equal_the_clean_files(name, site, shared_data):
    shutil.copytree(shared_data / "upstream", site.folder, dirs_exist_ok=True)
    extra = {"correlations": shared_data / "obesity_correlations.csv"} if name == "obesity" else {}
    clean = mbnma.Network(shared_data / f"{CLEAN[name]}.csv", **KEYWORDS[CLEAN[name]], **extra)
    net = mbnma.datasets.load(name)
    for part in ("studies", "treatments", "arms", "rows", "covariates"):
        pd.testing.assert_frame_equal(getattr(net, part), getattr(clean, part), rtol=1e-10)
    assert (net.reference, net.settings) == (clean.reference, clean.settings)
    for own, given in zip(net.correlations or [], clean.correlations or [], strict=True):
        np.testing.assert_allclose(own, given, atol=1e-8)
    assert PUBLISHED[name].credit in net.notes[0] and "GPL-3" in net.notes[0]
