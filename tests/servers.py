"""Real servers for the tests: on loopback, and stopped with all their children."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PATH = os.pathsep.join(
    [str(Path(sys.executable).parent), str(ROOT / ".tools/bin"), os.environ["PATH"]]
)


def program(name):
    """The path of a program, skipping the test where it is not installed."""
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is absent: run `make tools`")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    """A port below the range that the kernel hands out, so it stays free until it is used."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, seconds=180, pause=0.05):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return result


@contextmanager
def running(command, log, ready=lambda: True, env=None, **options):
    """Run a command in the background, from when it is ready until the block ends."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            [program(str(command[0])), *map(str, command[1:])],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )

    def started():
        assert process.poll() is None, f"{command[0]} stopped:\n{log.read_text()}"
        return ready()

    try:
        wait_for(started)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def minio_settings(client_env, home):
    """The environment of an S3 server that takes a client's credentials and fetches no updates."""
    return {
        "HOME": str(home),
        "MINIO_ROOT_USER": client_env["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": client_env["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
