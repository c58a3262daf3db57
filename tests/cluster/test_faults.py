"""Killed processes cost only time; broken stores and clusters give a clear error."""

import json
import os
import random
import resource
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import s3fs
from distributed import Client
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.cluster import Cluster, connection, induction, spill
from alignflow.errors import AlignflowError, ClusterError, StorageError
from alignflow.pipeline.ingest import ingest
from alignflow.pipeline.progress import Step
from alignflow.reading import Reading

from servers import running, wait_for


@pytest.fixture(scope="module")
def expected():
    return alignflow.induce(segmented_table(), classic=CLASSIC, workers=1).fingerprint


@pytest.fixture
def history(tmp_path):
    ingest(segmented_table(), tmp_path / "history", Reading(), shard_events=250)
    return tmp_path / "history"


def test_twenty_killed_workers_change_nothing(workers, history, expected):
    address, chance, kills = workers.scale(3), random.Random(0), []

    def kill():
        while len(kills) < 20:
            time.sleep(chance.uniform(0.05, 0.5))
            if pids := workers.pids():
                with suppress(ProcessLookupError):
                    os.kill(pid := chance.choice(pids), signal.SIGKILL)
                    kills.append(pid)

    killer = threading.Thread(target=kill)
    with Cluster(scheduler=address) as cluster:
        killer.start()
        try:
            while killer.is_alive():
                found = alignflow.induce(
                    history, cluster=cluster, classic=CLASSIC, max_resident_events=600
                )
                assert found.fingerprint == expected
        finally:
            killer.join()
    assert len(kills) == 20


def test_losing_every_worker_at_once_costs_only_time(workers, history, expected):
    def kill_all(event):
        if event == Step("induce", 1, 4):
            for pid in workers.pids():
                os.kill(pid, signal.SIGKILL)

    options = {"classic": CLASSIC, "scheduler": workers.scale(3), "progress": kill_all}
    assert alignflow.induce(history, **options).fingerprint == expected


def test_a_killed_client_carries_on_from_its_finished_fuds(
    workers, history, expected, tmp_path, monkeypatch
):
    run = tmp_path / "run"
    command = [sys.executable, "-m", "alignflow", "induce", history, "--out", run]
    command += ["--classic", CLASSIC, "--max-resident-events", 0, "--scheduler", workers.scale(3)]

    def checkpoints():
        return list(run.glob(".unfinished/*/*.json"))

    with running(command, tmp_path / "log", lambda: len(checkpoints()) >= 2):
        pass
    finished = {tuple(json.loads(file.read_text())["path"]) for file in checkpoints()}
    assert not (run / "run.json").exists()

    searched, search = [], induction.search_resident

    def spy(branch, wanted, threads):
        searched.append(wanted.path)
        return search(branch, wanted, threads)

    monkeypatch.setattr(induction, "search_resident", spy)
    assert alignflow.induce(history, run, classic=CLASSIC, workers=1).fingerprint == expected
    assert len(searched) == 4 - len(finished)
    assert finished.isdisjoint(searched)


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("max_resident_events", [None, 0], ids=["resident", "sharded"])
@pytest.mark.parametrize("damage", [os.remove, lambda file: os.truncate(file, 20), flip_a_byte])
def test_a_damaged_shard_is_named(workers, history, damage, max_resident_events):
    shard = sorted(file for file in history.rglob("[0-9]*") if file.is_file())[-2]
    damage(shard)
    with pytest.raises(AlignflowError, match=str(history)):
        alignflow.induce(
            history,
            classic=CLASSIC,
            scheduler=workers.scale(3),
            max_resident_events=max_resident_events,
        )


@contextmanager
def room_for(size):
    """Writes past `size` fail with an OSError, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [100, 2000])
def test_a_run_that_cannot_be_written_says_so_and_carries_on_later(tmp_path, expected, size):
    table = segmented_table()
    with pytest.raises(StorageError, match="Cannot write"), room_for(size):
        alignflow.induce(table, tmp_path, classic=CLASSIC, workers=1)
    assert not (tmp_path / "run.json").exists()
    assert alignflow.induce(table, tmp_path, classic=CLASSIC, workers=1).fingerprint == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_a_full_scratch_disk_says_so(monkeypatch):
    real = induction.Layout
    monkeypatch.setattr(induction, "Layout", lambda events, spills: real(events, True))
    full = SimpleNamespace(
        TemporaryFile=partial(open, "/dev/full", "r+b"), gettempdir=lambda: "/dev"
    )
    monkeypatch.setattr(spill, "tempfile", full)
    with pytest.raises(StorageError, match="the disk is full"):
        alignflow.induce(segmented_table(), classic=CLASSIC, max_resident_events=0)


def test_separate_workers_on_s3_and_then_a_lost_scheduler(
    bare_scheduler, bucket, expected, tmp_path, monkeypatch
):
    address, scheduler = bare_scheduler
    (ours := tmp_path / "client").mkdir()
    pq.write_table(segmented_table(), ours / "table.parquet")
    store = s3fs.S3FileSystem(use_listings_cache=False)
    store.put(str(ours / "table.parquet"), f"{bucket}/table.parquet")
    hidden = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", ours, "--setenv", "TMPDIR", ours]
    worker = [sys.executable, "-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny"]
    worker += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    monkeypatch.chdir(ours)
    monkeypatch.setattr("tempfile.tempdir", str(ours))
    monkeypatch.setattr(connection, "_CONNECT_SECONDS", 1)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(running([*hidden, *worker], tmp_path / "log"))
        with Client(address, set_as_default=False) as client:
            wait_for(lambda: len(client.nthreads()) == 2)
        cluster = stack.enter_context(Cluster(scheduler=address))
        options = {"cluster": cluster, "classic": CLASSIC, "max_resident_events": 600}
        stored = f"{bucket}/history"
        ingest(f"{bucket}/table.parquet", stored, Reading(), cluster=cluster, shard_events=400)

        assert alignflow.induce(stored, f"{bucket}/run", **options).fingerprint == expected
        assert alignflow.load(f"{bucket}/run").fingerprint == expected
        written = b"".join(map(store.cat_file, store.find(bucket)))
        assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in written
        assert alignflow.induce("table.parquet", "run", **options).fingerprint == expected

        def kill_scheduler(event):
            if event == Step("induce", 1, 4):
                scheduler.kill()

        with pytest.raises(ClusterError, match="was lost"):
            alignflow.induce(stored, progress=kill_scheduler, **options)
