import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from alignflow.errors import StorageError
from alignflow.storage import files
from alignflow.storage import lease as leases
from alignflow.storage.lease import lease

from servers import running


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path)


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(leases, "BEAT_SECONDS", 0.05)


def test_holders_take_turns(folder, monkeypatch):
    monkeypatch.setattr(leases, "_MISSED_BEATS", 1000)
    events = []

    def hold(_):
        with lease(folder, lambda: None) as check:
            events.append("in")
            time.sleep(0.02)
            check()
            events.append("out")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(hold, range(8)))
    assert events == ["in", "out"] * 8


def test_a_living_holder_is_waited_for_and_a_killed_one_is_not(folder, tmp_path):
    holding, waited = tmp_path / "holding", []
    script = f"""
import time
from alignflow.storage import lease
lease.BEAT_SECONDS = 0.01
with lease.lease({folder!r}, print):
    open({str(holding)!r}, "w")
    time.sleep(600)
"""

    def take():
        with lease(folder, lambda: waited.append(True)):
            return "taken"

    with ThreadPoolExecutor(1) as threads:
        with running([sys.executable, "-c", script], tmp_path / "log", holding.exists):
            taken = threads.submit(take)
            with pytest.raises(TimeoutError):
                taken.result(timeout=1)
        assert (taken.result(timeout=60), waited) == ("taken", [True])


def test_a_holder_that_was_taken_over_finds_out(bucket):
    with lease(bucket, lambda: None) as check:
        files.write_bytes(f"{bucket}/.lease/2", b"")
        with pytest.raises(StorageError, match="another took over"):
            check()
