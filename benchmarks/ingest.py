"""Time ingest against pyarrow reading the same file, in CPU seconds on one thread.

    python benchmarks/ingest.py                  generated tables of 2 million rows
    python benchmarks/ingest.py FILE...          your own CSV or Parquet files
    python benchmarks/ingest.py --memory --events 20000000 --only small.parquet

Each time is the best of three fresh processes, imports left out. With --memory, the table is
ingested on two worker processes of 1 GB instead, and the peak memory of each process is shown.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import fsspec  # noqa: F401  (so that importing it is not timed)
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from numcodecs import blosc

from alignflow.cluster import Cluster
from alignflow.pipeline.ingest import ingest

WORDS = pa.array(["red", "green", "blue", "amber", "violet", "grey", "white", "black"])
MAKERS = {
    "small": lambda random, rows: random.integers(0, 6, rows),
    "words": lambda random, rows: WORDS.take(random.integers(0, len(WORDS), rows)),
    "floats": lambda random, rows: random.normal(size=rows),
    "ids": lambda random, rows: pa.array(
        np.char.add("u", random.integers(0, 2**40, rows).astype(str))
    ),
}
TABLES = {
    "small": ["small"] * 60,
    "words": ["words"] * 60,
    "floats": ["floats"] * 20,
    "mixed": ["small"] * 24 + ["words"] * 24 + ["floats"] * 11 + ["ids"],
}
CASES = [f"{table}.{suffix}" for table in TABLES for suffix in ("csv", "parquet")]


def generate(path, events):
    random, writer = np.random.default_rng(0), None
    for start in range(0, events, 2**20):
        rows = min(2**20, events - start)
        kinds = enumerate(TABLES[path.stem])
        table = pa.table({f"c{n}": MAKERS[kind](random, rows) for n, kind in kinds})
        if path.suffix == ".csv":
            options = pyarrow.csv.WriteOptions(quoting_style="none")
            writer = writer or pyarrow.csv.CSVWriter(path, table.schema, write_options=options)
        else:
            writer = writer or pq.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def time_pyarrow(path):
    pa.set_cpu_count(1)
    pa.set_io_thread_count(1)
    started = time.process_time()
    pq.ParquetFile(path).read() if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
    return time.process_time() - started


def time_ingest(path):
    blosc.use_threads = False
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        ingest(path, Path(folder, "history"))
        return time.process_time() - started


def peak_megabytes(_=None):
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def measure_memory(path):
    with tempfile.TemporaryDirectory() as folder, Cluster(2, "1GB") as cluster:
        started = time.perf_counter()
        history = ingest(path, Path(folder, "history"), cluster=cluster)
        seconds = time.perf_counter() - started
        workers = [cluster.result(cluster.submit(peak_megabytes, slot=slot)) for slot in (0, 1)]
    peaks = f"client {peak_megabytes()}, workers {workers}"
    return f"{history.events:,} events in {seconds:.1f} s; peak MB: {peaks}"


def fresh(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def report(path, memory):
    if memory:
        result = fresh(measure_memory, path)
    else:
        theirs, ours = (
            min(fresh(timer, path) for _ in range(3)) for timer in (time_pyarrow, time_ingest)
        )
        result = f"pyarrow {theirs:7.3f} s   ingest {ours:7.3f} s   speed ratio {theirs / ours:.2f}"
    print(f"{path.name:16}{path.stat().st_size / 1e6:7.0f} MB   {result}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--only", action="append", choices=CASES)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    for path in options.files:
        report(path, options.memory)
    for case in [] if options.files else options.only or CASES:
        with tempfile.TemporaryDirectory() as folder:
            fresh(generate, Path(folder, case), options.events)
            report(Path(folder, case), options.memory)


if __name__ == "__main__":
    main()
