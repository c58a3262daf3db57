"""Data with its raw numbers, for what a history's buckets cannot serve."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

from alignflow.cluster import Cluster
from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.pipeline.ingest import Ingest, as_history
from alignflow.pipeline.progress import Progress, quiet
from alignflow.pipeline.staging import Staged
from alignflow.reading import Reading
from alignflow.storage.readers import open_source


@dataclass(frozen=True)
class Rows:
    """Batches whose cells have been read as numbers, dates or tidy texts, but not encoded.

    Attributes:
        name: what messages call the data.
        cluster: workers that can load the batches.
    """

    name: str
    encoding: Encoding
    batches: Sequence[Staged]
    cluster: Cluster

    @property
    def events(self) -> int:
        return sum(batch.events for batch in self.batches)


@contextmanager
def open_rows(
    data: Any,
    reading: Reading,
    *,
    cluster: Cluster | None = None,
    encoding: Encoding | None = None,
    progress: Progress = quiet,
) -> Iterator[Rows]:
    """Read data as `load_history` does. Large data waits in a temporary folder."""
    _refuse_history(data)
    given, workers = encoding or Encoding(()), cluster or Cluster(1)
    job = Ingest(data, reading, given, encoding is None, workers, None, progress)
    source = job.open()
    with TemporaryDirectory(prefix="alignflow-") as folder:
        yield Rows(source.name, *job.stage(source, None if job.is_small(source) else folder))


def raw_columns(data: Any, reading: Reading) -> tuple[str, ...]:
    _refuse_history(data)
    return open_source(data, reading).columns


def _refuse_history(data: Any) -> None:
    if as_history(data):
        raise InputError(
            "This needs raw numbers, which a history has lost. Give the original data."
        )
