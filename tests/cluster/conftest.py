import os
import sys
from contextlib import ExitStack, contextmanager

import pytest
from distributed import Client

from servers import ROOT, free_port, listening, running, wait_for


@contextmanager
def dask_scheduler(folder):
    port = free_port()
    command = ["dask", "scheduler", "--host", "127.0.0.1", "--port", port]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "10"}
    with running(command, folder / "scheduler.log", lambda: listening(port), env) as process:
        yield f"tcp://127.0.0.1:{port}", process


@pytest.fixture
def bare_scheduler(tmp_path):
    """The address and process of a `dask scheduler` that has no workers."""
    with dask_scheduler(tmp_path) as started:
        yield started


class Workers:
    """Worker processes on one scheduler. Each is replaced as soon as it dies."""

    def __init__(self, address, client, folder):
        self.address, self.client, self.folder = address, client, folder
        self.count, self.running = 0, ExitStack()

    def scale(self, count):
        if count < self.count:
            self.running.close()
            self.count = 0
            wait_for(lambda: not self.client.nthreads())
        if count > self.count:
            script = ROOT / "tests/warm_worker.py"
            command = [sys.executable, script, self.address, count - self.count]
            env = {"TMPDIR": str(self.folder)}
            self.running.enter_context(running(command, self.folder / "log", env=env))
        self.count = count
        wait_for(lambda: len(self.client.nthreads()) == count)
        return self.address

    def pids(self):
        answers = self.client.run(os.getpid, on_error="ignore")
        return sorted(answers.values())


@pytest.fixture(scope="package")
def workers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with dask_scheduler(folder) as (address, _), Client(address, set_as_default=False) as client:
        pool = Workers(address, client, folder)
        with pool.running:
            yield pool
