"""Run a command and measure it, with every process that it waits for."""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Measured(NamedTuple):
    output: str
    cpu: float
    wall: float
    megabytes: float

    @property
    def json(self):
        return json.loads(self.output)


def measure(*command: object) -> Measured:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, status
        output.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        cpu = usage.ru_utime + usage.ru_stime
        return Measured(output.read(), cpu, wall, usage.ru_maxrss / 1000)


def alignflow(*arguments: object) -> Measured:
    return measure(sys.executable, "-m", "alignflow", *arguments)


def induce(*arguments: object, workers: int = 1) -> Measured:
    """The whole command, into a folder that is then thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        out = f"{folder}/run"
        return alignflow("induce", *arguments, "--workers", workers, "--out", out, "--json")
