import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import alignflow
from alignflow.errors import InputError, StorageError
from alignflow.flows.studies import ames, mushroom, run_study
from alignflow.flows.studies.downloads import DataSet
from alignflow.flows.studies.figures import StagedStudy
from alignflow.flows.studies.flow import _stage

CONTENT = b"a,b\n1,2\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A data set on a loopback server, and the file that the server sends."""
    (file := tmp_path / "site" / "tiny" / "tiny.csv").parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    monkeypatch.setenv("ALIGNFLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ALIGNFLOW_MIRROR", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        digests = {"tiny.csv": hashlib.sha256(CONTENT).hexdigest()}
        yield DataSet("tiny", digests, f"http://127.0.0.1:{server.server_port}/tiny/"), file
        server.shutdown()


def test_a_download_is_cached_and_a_damaged_copy_is_replaced(served):
    data, file = served
    (data.folder() / "tiny.csv").write_bytes(b"damaged")
    assert (data.folder() / "tiny.csv").read_bytes() == CONTENT
    file.unlink()
    assert (data.folder() / "tiny.csv").read_bytes() == CONTENT


def test_a_mirror_stands_in_for_the_source(served, monkeypatch):
    data, _ = served
    monkeypatch.setenv("ALIGNFLOW_MIRROR", data.url.removesuffix("tiny/"))
    assert (replace(data, url=f"{data.url}absent/").folder() / "tiny.csv").read_bytes() == CONTENT


def test_a_wrong_or_missing_file_is_refused_and_not_kept(served, tmp_path):
    data, file = served
    file.write_bytes(b"other")
    with pytest.raises(StorageError, match="not the published file"):
        data.folder()
    with pytest.raises(InputError, match="differs from the published file"):
        data.folder(tmp_path / "site")
    file.unlink()
    with pytest.raises(StorageError, match=r"404.*--data DIR"):
        data.folder()
    assert not list((tmp_path / "cache" / "tiny").iterdir())


def test_the_mushroom_rules_are_the_published_ones(shared):
    folder = shared / "data" / "mushroom"
    frame = mushroom.read(folder)
    assert frame.to_dict("list") == pd.read_csv(folder / "mushroom.csv", dtype=str).to_dict("list")
    ours = mushroom.with_rules(alignflow.Table.read(frame, as_is=True))
    theirs = alignflow.Table.read(frame, shared / "reference/models/MUSH_model_manual.json.gz")
    states = ours.fud.variables
    assert dict(ours.histogram(states).items()) == dict(theirs.histogram(states).items())


def check(figure):
    published, ours = figure["published"], figure["ours"]
    if figure["kind"] == "exact":
        decimals = len(str(published).partition(".")[2]) or 6
        assert ours == approx(published, abs=10**-decimals), figure
    elif figure["kind"] == "shuffle":
        assert ours == approx(published, rel=0.05, abs=50), figure


def test_the_ames_analysis(shared):
    sections = ames.STUDY.sections.values()
    figures = [figure for section in sections for figure in section(shared / "data" / "ames")]
    assert len(figures) > 20
    for figure in figures:
        check(vars(figure))


@pytest.mark.usefixtures("prefect_server")
def test_the_mushroom_study_as_a_flow(shared, tmp_path):
    figures = run_study("mushroom", str(tmp_path), str(shared / "data"))
    assert json.loads((tmp_path / "figures.json").read_text()) == figures
    for figure in figures:
        check(figure)
    ours = {figure["figure"]: figure["ours"] for figure in figures}
    assert ours["summed density"] > 30_000
    assert ours["fuds"] == len(alignflow.load(tmp_path / "run").decomposition)


def test_a_stage_replaces_only_what_a_study_wrote(tmp_path, monkeypatch):
    def stage(place):
        Path(place.out, "train.csv").write_text("ours")
        raise KeyboardInterrupt

    monkeypatch.setattr(ames, "STUDY", StagedStudy(ames.DATA, {"Cleaning": stage}))
    (file := tmp_path / "cleaning" / "train.csv").parent.mkdir()
    file.write_text("mine")
    with pytest.raises(InputError, match="no study wrote"):
        _stage.fn("ames", "", str(tmp_path), "Cleaning", overwrite=False)
    assert file.read_text() == "mine"
    for overwrite in (True, False):  # The second carries on after the first.
        with pytest.raises(KeyboardInterrupt):
            _stage.fn("ames", "", str(tmp_path), "Cleaning", overwrite)
