"""The steps that bring a job's latest version up to date with its data and settings."""

import json
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import metadata
from typing import Any, Self

import xxhash

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.compare import Comparison, store_comparison
from alignflow.pipeline.job import Job
from alignflow.pipeline.progress import Note, Progress
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.storage import files, zarr_history
from alignflow.storage.history import digest_of
from alignflow.storage.lease import Check, lease
from alignflow.storage.readers.listing import DataFile, list_files
from alignflow.storage.run import Run
from alignflow.storage.versions import Version, Versions

_READERS = 8
_SUMMARY = ("events", "fuds", "alignment", "density", "fingerprint")


class Rerun:
    """Call `check` and `ingest`, and stop if either says that nothing has changed.

    Otherwise call the rest of `job`'s stages, then `compare` and `commit`. Any step may be called
    again after it has failed. From `check` to the end of the block, other runs of the job wait.
    """

    job: Job
    _inputs: dict[str, Any]
    _number: int

    def __init__(
        self,
        data: str,
        out: str,
        settings: Settings,
        cluster: Cluster,
        progress: Progress,
        keep: int | None = None,
    ) -> None:
        self._data, self._settings, self._cluster = data, settings, cluster
        self._versions, self._progress, self._keep = Versions(out), progress, keep
        self._previous: Version | None = None
        self._made: Version | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def check(self) -> bool:
        """Whether the files, the settings or the release differ from the latest version's."""
        settings = self._settings
        _list(self._data)  # Data that is not there should leave no folder behind.
        self._check_turn()
        self._versions.settle(self._keep)
        self._previous = self._versions.newest()
        self._inputs = {
            "data": _data_digest(self._data, settings.reading.labels),
            "test": _data_digest(settings.test),
            "settings": settings.identity(),
            "release": metadata.version("alignflow"),
        }
        return not self._previous or self._previous.inputs != self._inputs

    def ingest(self) -> bool:
        """Whether the encoded events differ too. A file can be saved again and hold the same."""
        self._number = self._versions.begin(self._inputs | {"shards": self._settings.shard_events})
        run = self._versions.run(self._number)
        # The draft is ours, so a claim left in it is no conflict. Fitting checkpoints are reused.
        settings = replace(self._settings, overwrite=not Run(run).finished)
        self.job = Job(self._data, run, settings, self._cluster, self._progress)
        self._held.enter_context(self.job)
        try:
            changed = self._differs(self.job.ingest().digest)
        except InputError:
            self._versions.abandon(self._number)
            raise
        if not changed:
            self._versions.abandon(self._number)
        return changed

    def compare(self) -> Comparison | None:
        """Compare the new run with the previous version, and store that with it."""
        if not self._previous:
            return None
        old, new = map(self._versions.run, (self._previous.number, self._number))
        scratch = files.join(self._versions.scratch, "history")
        files.remove(scratch)
        try:
            return store_comparison(old, new, self._data, self._cluster, scratch)
        except InputError as error:  # A damaged old version must not hold back a sound new one.
            self._progress(Note(f"There is no comparison with the previous version. {error}"))
            return None

    def commit(self, result: Result) -> None:
        """Make the run a version and the latest."""
        self._check_turn()
        summary = {name: getattr(result, name) for name in _SUMMARY}
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self._made = self._made or Version(self._number, now, self._inputs, summary)
        self._versions.commit(self._made)
        self._versions.settle(self._keep)

    def outcome(self) -> dict[str, Any]:
        version = self._made or self._previous
        assert version, "a first run always makes a version"
        return {"status": "new" if self._made else "unchanged", **self._versions.describe(version)}

    @cached_property
    def _check_turn(self) -> Check:
        busy = Note("Waiting for another run of this job to end.")
        return self._held.enter_context(lease(self._versions.url, lambda: self._progress(busy)))

    def _differs(self, history_digest: str) -> bool:
        previous = self._previous
        if not previous or previous.inputs | {"data": self._inputs["data"]} != self._inputs:
            return True
        with suppress(InputError):  # A damaged version is replaced.
            record = Run(self._versions.run(previous.number)).record()
            return bool(record["job"]["data"] != history_digest)
        return True


def _data_digest(*sources: str | None) -> str:
    """Identify the content of some data without parsing it."""
    found = [file for source in sources if source for file in _list(source)]
    with Cluster(_READERS) as threads:
        digests = threads.map(_file_digest, [file.url for file in found])
    partitions = [file.partitions for file in found]
    return digest_of(json.dumps([digests, partitions]).encode())


def _list(data: str) -> list[DataFile]:
    history = zarr_history.is_history(data)  # Its manifest holds the digest of each shard.
    return list_files(files.join(data, zarr_history.MANIFEST) if history else data)


def _file_digest(url: str) -> str:
    if not files.is_local(url):
        system, path = files.locate(url)
        with files.storage_errors(url, "reach"):
            if tag := system.info(path).get("ETag"):  # The store's digest spares a download.
                return str(tag)
    digest = xxhash.xxh3_128()
    with files.open_file(url) as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
