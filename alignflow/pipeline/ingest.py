"""The first stage: any data to a history."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Encoding
from alignflow.encoding.encode import encode_compact
from alignflow.errors import InputError
from alignflow.options import check_whole
from alignflow.pipeline.adapting import adapted
from alignflow.pipeline.fitting import Fitting
from alignflow.pipeline.progress import Progress, Step, quiet
from alignflow.pipeline.staging import Staged, drain, runs_of
from alignflow.reading import Reading
from alignflow.storage import files, zarr_history
from alignflow.storage.history import (
    History,
    MemoryShard,
    default_shard_events,
    flat_counts,
    split_counts,
)
from alignflow.storage.readers import Source, list_files, open_source
from alignflow.storage.readers.source import SplitInsideQuotes
from alignflow.storage.zarr_history import Draft, HistoryExists, ShardRecord

IN_MEMORY_BYTES = 96 << 20
"""Data up to about this size is read by the calling process, and needs no files."""

_PLAIN = Reading()


def ingest(
    data: Any,
    out: files.Location,
    reading: Reading = _PLAIN,
    *,
    cluster: Cluster | None = None,
    shard_events: int | None = None,
    overwrite: bool = False,
    progress: Progress = quiet,
) -> History:
    """Fit an encoding to some data, and store the encoded events at `out`."""
    if as_history(data):
        raise InputError("The data is a history already. Use it as it is, or ingest the original.")
    job = Ingest(data, reading, Encoding(()), True, cluster or Cluster(1), shard_events, progress)
    return job.store(job.open(), out, overwrite)


def load_history(
    data: Any,
    reading: Reading = _PLAIN,
    *,
    cluster: Cluster | None = None,
    encoding: Encoding | None = None,
    fixed: Encoding | None = None,
    scratch: files.Location | None = None,
    shard_events: int | None = None,
    progress: Progress = quiet,
) -> History:
    """Return any data as a history: a file, folder, glob, data frame, array or stored history.

    With `encoding`, the history has just those columns, and an unseen value gets the code
    `valency`. With `fixed`, it has those and the data's other columns, which are fitted.
    Small data stays in memory. Large data is stored at `scratch`, or in a temporary folder.
    """
    if history := as_history(data):
        return adapted(history, reading, encoding, fixed)
    given = encoding or fixed or Encoding(())
    job = Ingest(
        data, reading, given, encoding is None, cluster or Cluster(1), shard_events, progress
    )
    source = job.open()
    if job.is_small(source):
        return job.hold(source)
    if scratch is None:
        temporary = _TemporaryFolder()
        history = job.store(source, temporary.path, overwrite=False)
        for shard in history.shards:  # The folder lasts as long as any shard does.
            weakref.finalize(shard, id, temporary)
        return history
    try:
        return job.store(source, scratch, overwrite=True)
    except HistoryExists:  # Another process doing the same job finished first.
        return zarr_history.open_history(scratch)


class _TemporaryFolder:
    """Removed when nothing refers to it any more, or at exit."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="alignflow-")
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@dataclass(frozen=True)
class Ingest:
    data: Any
    reading: Reading
    given: Encoding
    fit_rest: bool
    cluster: Cluster
    shard_events: int | None
    progress: Progress

    def open(self) -> Source:
        check_whole("shard_events", self.shard_events, 1)
        return open_source(self.data, self.reading)

    def is_small(self, source: Source) -> bool:
        return source.nbytes <= IN_MEMORY_BYTES or (
            self.cluster.in_process and not files.is_location(self.data)
        )

    def hold(self, source: Source) -> History:
        encoding, batches = self._fit(source, None, self._local)
        runs = runs_of(batches, self.shard_events or default_shard_events(encoding))
        blocks = self._local.map(partial(_encode, encoding), runs)
        counts = np.sum([flat_counts(encoding, codes) for codes in blocks], axis=0)
        return History(encoding, tuple(map(MemoryShard, blocks)), split_counts(encoding, counts))

    def store(self, source: Source, out: files.Location, overwrite: bool) -> History:
        with zarr_history.drafting(out, overwrite) as draft:
            staging = None if self.is_small(source) else draft.path("staging")
            encoding, batches, writer = self.stage(source, staging)
            shards, counts = self._write(draft, encoding, batches, writer)
            if staging:
                files.remove(staging)
            return draft.commit(encoding, shards, counts)

    def stage(self, source: Source, folder: str | None) -> tuple[Encoding, list[Staged], Cluster]:
        """Read into `folder`, or into memory. Also return the workers that can load the batches."""
        reader = loader = self._local
        if folder:
            files.write_bytes(files.join(folder, "begun"), b"", durable=False)
            if self._workers_see(files.join(folder, "begun")):
                loader = self.cluster
                if files.is_location(self.data) and self._workers_see(list_files(self.data)[0].url):
                    reader = self.cluster
        return *self._fit(source, folder, reader), loader

    @property
    def _local(self) -> Cluster:
        return self.cluster if self.cluster.in_process else Cluster(1)

    def _workers_see(self, url: str) -> bool:
        return self.cluster.in_process or all(
            self.cluster.map(files.exists, [url] * self.cluster.workers)
        )

    def _advance(self, stage: str) -> Callable[[int, int], None]:
        return lambda done, total: self.progress(Step(stage, done, total))

    def _fit(
        self, source: Source, staging: str | None, cluster: Cluster
    ) -> tuple[Encoding, list[Staged]]:
        fitting = Fitting(source, self.reading, self.given, self.fit_rest)
        try:
            return fitting.run(staging, cluster, self._advance("ingest"))
        except SplitInsideQuotes:
            whole = open_source(self.data, self.reading, split=False)
            return replace(fitting, source=whole).run(staging, cluster, self._advance("ingest"))

    def _write(
        self, draft: Draft, encoding: Encoding, batches: list[Staged], cluster: Cluster
    ) -> tuple[list[ShardRecord], NDArray[np.int64]]:
        usual, events = default_shard_events(encoding), sum(batch.events for batch in batches)
        size = min(self.shard_events or usual, events)
        if size * len(encoding.columns) * encoding.dtype.itemsize > zarr_history.MAX_SHARD_BYTES:
            raise InputError(f"--shard-events {size} makes shards of over 1 GB. Try {usual}.")
        per_task = max(usual // size, 1)
        runs = [(n * per_task, run) for n, run in enumerate(runs_of(batches, per_task * size))]
        shards: list[ShardRecord] = []
        counts = np.zeros(sum(encoding.valencies), np.int64)
        for written, counted in drain(
            cluster, partial(_write_run, draft, encoding, size), runs, self._advance("encode")
        ):
            shards += written
            counts += counted
        return shards, counts


def _encode(encoding: Encoding, run: list[Staged]) -> Codes:
    return encode_compact(encoding, (batch.load() for batch in run), sum(b.events for b in run))


def _write_run(
    draft: Draft, encoding: Encoding, size: int, item: tuple[int, list[Staged]]
) -> tuple[list[ShardRecord], NDArray[np.int64]]:
    first, run = item
    codes = _encode(encoding, run)
    starts = enumerate(range(0, codes.shape[1], size), first)
    shards = [draft.write_shard(n, codes[:, start : start + size], size) for n, start in starts]
    return shards, flat_counts(encoding, codes)


def as_history(data: Any) -> History | None:
    if isinstance(data, History):
        return data
    stored = files.is_location(data) and zarr_history.is_history(data)
    return zarr_history.open_history(data) if stored else None
