"""Batches kept between the passes of an ingest, so that the data is parsed only once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Self, TypeVar

import pyarrow as pa

from alignflow.cluster import Cluster
from alignflow.encoding.survey import Plan, Survey, survey
from alignflow.errors import AlignflowError, InputError, StorageError
from alignflow.storage import files
from alignflow.storage.readers import Piece, Source

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Staged:
    """Consecutive rows of a compact batch, which is in memory or in a file."""

    batch: pa.Table | str
    events: int
    start: int = 0

    def load(self) -> pa.Table:
        if not isinstance(self.batch, str):
            return self.batch.slice(self.start, self.events)
        with files.storage_errors(self.batch, "read"):
            if files.is_local(self.batch):
                file = pa.memory_map(self.batch)
            elif files.exists(self.batch):
                file = pa.BufferReader(files.read_bytes(self.batch))
            else:
                raise StorageError(f"{files.redact(self.batch)} was removed during the ingest.")
            with file:
                return pa.ipc.open_stream(file).read_all().slice(self.start, self.events)

    def part(self, start: int, events: int) -> Self:
        return type(self)(self.batch, events, self.start + start)


def stage(
    source: Source,
    columns: Sequence[str],
    plan: Plan,
    folder: str | None,
    cluster: Cluster,
    advance: Callable[[int, int], None],
) -> tuple[list[Staged], Survey | None]:
    """Read and survey every piece. Batches go to files in `folder`, or else stay in memory."""
    batches: list[Staged] = []
    total = None
    task = partial(_stage_piece, source.name, columns, plan, folder)
    for staged, found in drain(cluster, task, list(enumerate(source.pieces)), advance):
        batches += staged
        total = _add(source.name, total, found)
    return batches, total


def drain(
    cluster: Cluster,
    task: Callable[[Item], Result],
    items: Sequence[Item],
    advance: Callable[[int, int], None],
) -> Iterator[Result]:
    """Yield results in order. Raise the first fault only when no task is still writing files."""
    faults: list[AlignflowError] = []
    outcomes = cluster.stream(partial(_attempt, task), takewhile(lambda _: not faults, items))
    for done, outcome in enumerate(outcomes, 1):
        if isinstance(outcome, AlignflowError):
            faults.append(outcome)
        elif not faults:
            advance(done, len(items))
            yield outcome
    if faults:
        raise faults[0]


def runs_of(batches: Sequence[Staged], events: int) -> Iterator[list[Staged]]:
    """Regroup the rows into runs of `events`. Only the last may be shorter."""
    run: list[Staged] = []
    room = events
    for batch in batches:
        start = 0
        while taken := min(room, batch.events - start):
            run.append(batch.part(start, taken))
            start, room = start + taken, room - taken
            if not room:
                yield run
                run, room = [], events
    if run:
        yield run


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put the data's name before a message about one of its columns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _attempt(task: Callable[[Item], Result], item: Item) -> Result | AlignflowError:
    try:
        return task(item)
    except AlignflowError as error:
        return error


def _stage_piece(
    name: str, columns: Sequence[str], plan: Plan, folder: str | None, item: tuple[int, Piece]
) -> tuple[list[Staged], Survey | None]:
    number, piece = item
    batches: list[Staged] = []
    total = None
    for batch in filter(len, piece(columns)):
        with naming(name):
            compact, found = survey(plan, batch)
        total = _add(name, total, found)
        if folder:
            compact = _spill(compact, files.join(folder, f"{number}-{len(batches)}.arrow"))
        batches.append(Staged(compact, found.events))
    return batches, total


def _spill(batch: pa.Table, url: str) -> str:
    with files.create_file(url) as file, pa.ipc.new_stream(file, batch.schema) as writer:
        writer.write_table(batch)
    return url


def _add(name: str, left: Survey | None, right: Survey | None) -> Survey | None:
    with naming(name):
        return left + right if left and right else left or right
