import contextlib
import itertools
import json

import pytest

from alignflow.errors import InputError, StorageError
from alignflow.storage import files
from alignflow.storage.versions import Version, Versions, resolve


@pytest.fixture(params=["disk", "s3"])
def versions(request, tmp_path):
    return Versions(request.getfixturevalue("bucket") if request.param == "s3" else tmp_path)


def add(versions, data, keep=None):
    """What a run does, with the data itself for a model."""
    versions.settle(keep)
    if (newest := versions.newest()) and newest.inputs == {"data": data}:
        return
    number = versions.begin({"data": data})
    files.write_bytes(files.join(versions.scratch, "history"), b"")
    files.write_bytes(files.join(versions.run(number), "model"), data.encode())
    versions.commit(Version(number, "2027-01-01T00:00:00+00:00", {"data": data}, {}))
    versions.settle(keep)


def latest_model(versions):
    return files.read_bytes(files.join(resolve(versions.url), "model")).decode()


def test_versions_accumulate_until_a_number_to_keep_is_given(versions):
    assert resolve(versions.url) == versions.url
    for data in "abc":
        add(versions, data)
    assert [version.number for version in versions.all()] == [1, 2, 3]
    add(versions, "d", keep=2)
    assert files.list_names(files.join(versions.url, "versions")) == ["000003", "000004"]
    assert files.list_names(versions.url) == ["latest.json", "versions"]
    assert latest_model(versions) == "d"


def test_a_draft_is_kept_only_for_the_same_inputs(versions):
    add(versions, "a")
    checkpoint = files.join(versions.run(versions.begin({"data": "b"})), "checkpoint")
    files.write_bytes(checkpoint, b"")
    versions.settle(keep=1)
    assert (len(versions.all()), latest_model(versions)) == (1, "a")
    assert versions.begin({"data": "b"}) == 2
    assert files.exists(checkpoint)
    assert versions.begin({"data": "c"}) == 2
    assert not files.exists(checkpoint)


def test_a_version_is_committed_once(versions):
    add(versions, "a")
    with pytest.raises(StorageError, match="Another run"):
        versions.commit(Version(1, "", {"data": "b"}, {}))
    assert versions.get(1).inputs == {"data": "a"}


def test_latest_is_whole_wherever_a_run_dies_and_the_next_run_completes(tmp_path, monkeypatch):
    def mortal(function, writes):
        def call(*arguments):
            if not next(writes):
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    for allowed in itertools.count():
        versions, finished = Versions(tmp_path / str(allowed)), False
        add(versions, "a")
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            writes = itertools.count(allowed, -1)
            for name in ("write_bytes", "create_bytes", "remove"):
                patch.setattr(files, name, mortal(getattr(files, name), writes))
            add(versions, "b", keep=1)
            finished = True
        assert latest_model(versions) in "ab"
        add(versions, "b", keep=1)
        assert latest_model(versions) == "b"
        assert files.list_names(files.join(versions.url, "versions")) == ["000002"]
        assert not files.exists(versions.scratch)
        if finished:
            break
    assert allowed > 5


def test_a_lost_pointer_costs_no_version(tmp_path):
    versions = Versions(tmp_path)
    add(versions, "a")
    (tmp_path / "latest.json").unlink()
    add(versions, "b")
    assert [version.inputs["data"] for version in versions.all()] == ["a", "b"]


@pytest.mark.parametrize("name", ["draft/notes.txt", "versions/000001/notes.txt", "latest.json"])
def test_files_that_no_job_wrote_are_left_alone(tmp_path, name):
    files.write_bytes(tmp_path / name, b"{}")
    with pytest.raises(InputError, match=r"no job wrote|not written by a job"):
        add(Versions(tmp_path), "a")
    assert (tmp_path / name).read_bytes() == b"{}"


def test_a_newer_format_is_refused(tmp_path):
    add(Versions(tmp_path), "a")
    pointer = tmp_path / "latest.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        resolve(tmp_path)
