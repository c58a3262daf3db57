"""Time, memory and traffic on a generated table with planted groups, on two workers of 1 GB.

    python benchmarks/scaling.py FOLDER [--events 20000000] [--only CASE ...]

FOLDER takes the table and its history, 0.1 kB an event, and keeps them for the next run. The
workers' scratch files take up to 0.5 kB an event in the temporary folder.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import alignflow

CLASSIC = "256,2,256,5,12,3,64,1,5,1,5"
WORKERS = ["--workers", "2", "--worker-memory", "1GB"]
JOB = ["--classic", CLASSIC, *WORKERS]
SHARDED = ["--max-resident-events", "0"]
COLUMNS = 60
GROUPS = [("c03", "c17", "c41"), ("c08", "c29", "c55"), ("c12", "c33", "c50")]


def planted_rows(events: int, random: np.random.Generator) -> pa.Table:
    """Independent columns of 2 to 6 values, but for groups that are noisy copies of one cause."""
    columns = {
        f"c{index:02}": random.integers(2 + index % 5, size=events, dtype=np.int8)
        for index in range(COLUMNS)
    }
    for group, noise in zip(GROUPS, (0.2, 0.25, 0.3), strict=True):
        cause, *others = random.integers(3, size=(1 + len(group), events), dtype=np.int8)
        for name, other in zip(group, others, strict=True):
            columns[name] = np.where(random.random(events) < noise, other, cause)
    return pa.table(columns)


def table(folder: Path, events: int) -> Path:
    path, random, step = folder / f"{events}.parquet", np.random.default_rng(0), 250_000
    if not path.exists():
        draft = path.with_suffix(".partial")
        with pq.ParquetWriter(draft, planted_rows(1, random).schema) as writer:
            for start in range(0, events, step):
                writer.write_table(planted_rows(min(step, events - start), random))
        draft.rename(path)
    return path


def history(folder: Path, events: int) -> Path:
    if not (path := folder / f"{events}.history").exists():
        run("ingest", table(folder, events), "--out", path, *WORKERS)
    return path


def run(*arguments: object) -> dict:
    """Run a command, watching the memory and CPU time of it and of its workers."""
    command = [sys.executable, "-m", "alignflow", *map(str, arguments), "--json"]
    start, memory, cpu, workers = time.perf_counter(), Counter(), {}, set()
    client = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    while client.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for process in (client, *client.children()):
                memory[process.pid] = max(memory[process.pid], process.memory_info().rss)
                cpu[process.pid] = sum(process.cpu_times()[:2])
                if "--multiprocessing-fork" in process.cmdline():
                    workers.add(process.pid)
        time.sleep(0.05)
    output, errors = client.communicate()
    if client.returncode:
        sys.exit(errors)
    result, wall = json.loads(output), time.perf_counter() - start
    print(
        f"{arguments[0]} {Path(str(arguments[1])).name} {' '.join(map(str, arguments[4:]))}\n"
        f"  {wall:.1f} s, {sum(cpu.values()):.1f} s of CPU; "
        f"stages {result.get('seconds')}\n"
        f"  peak MB: client {memory[client.pid] / 1e6:.0f}, workers "
        f"{[round(memory[pid] / 1e6) for pid in workers]} (more than two means one was killed)",
        flush=True,
    )
    return result | {"wall": wall, "cpu": sum(cpu.values())}


def induce(data: Path, folder: Path, *options: str) -> dict:
    return run("induce", data, "--out", folder / "run", "--overwrite", *options)


def compare(what: str, first: dict, second: dict) -> None:
    wall = first["seconds"]["induce"] / second["seconds"]["induce"]
    print(f"{what}: {wall:.2f} times the search's time, {first['cpu'] / second['cpu']:.2f} of CPU")


def whole(folder: Path, events: int) -> None:
    """From the raw table to the model, with residency left to the product."""
    tree = alignflow.load(induce(table(folder, events), folder, *JOB)["run"]).decomposition
    for group in GROUPS:
        fuds = [node.id for node in tree if set(group) <= set(node.fud.underlying)]
        print(f"  planted group {group} is read whole by fuds {fuds}")


def growth(folder: Path, events: int) -> None:
    large, small = (
        induce(history(folder, n), folder, *JOB, *SHARDED) for n in (events, events // 10)
    )
    compare("Ten times the events", large, small)


def overhead(folder: Path, events: int) -> None:
    """The resident search gets the memory that it needs."""
    data = history(folder, events // 10)
    sharded = induce(data, folder, *JOB, *SHARDED)
    resident = induce(data, folder, *JOB[:-1], "8GB", "--max-resident-events", str(events))
    assert sharded["fingerprint"] == resident["fingerprint"]
    compare("Sharded against resident", sharded, resident)


def traffic(folder: Path, events: int) -> None:
    """Tasks and bytes for each step of the root's sharded search."""
    from distributed import Client, LocalCluster, get_task_stream

    from alignflow.cluster.remote import ShardedSlice

    for size, workers in ((events // 100, 2), (events // 10, 2), (events // 10, 4)):
        data, local = (
            history(folder, size),
            {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        )
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, **local) as cluster,
            Client(cluster) as client,
            get_task_stream(client) as stream,
            mock.patch.object(
                ShardedSlice, "_reduce", autospec=True, side_effect=ShardedSlice._reduce
            ) as steps,
        ):
            options = {"classic": CLASSIC, "max_fuds": 1, "max_resident_events": 0}
            alignflow.induce(data, scheduler=cluster.scheduler_address, **options)
            moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        tasks = [task for task in stream.data if "_both" in task["key"]]
        returned = sum(task["nbytes"] for task in tasks if "sum_both" in task["key"])
        count = steps.call_count
        print(
            f"{size:,} events on {workers} workers: {count} steps, each of "
            f"{len(tasks) / count:.1f} tasks and {sum(moved.values()) / count / 1e6:.2f} MB sent "
            f"by workers, of which {returned / count / 1e6:.2f} MB to the client"
        )


if __name__ == "__main__":
    cases = {case.__name__: case for case in (whole, growth, overhead, traffic)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        cases[name](given.folder, given.events)
