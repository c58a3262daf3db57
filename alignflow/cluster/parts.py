"""What a worker holds of a slice that is searched from afar.

Each is a cache that can be built from its arguments alone, and pickles as those. Every task
brings the log of what the search has done to the slice, so a lost worker costs only time.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster.resident import Branch, join
from alignflow.cluster.search import Search
from alignflow.cluster.spill import ScratchFile, Stored, store
from alignflow.kernels.columns import Codes, Tuples, value_counts
from alignflow.measures.shuffle import Shuffle
from alignflow.model import Fud
from alignflow.search.decomposer import OpenSlice
from alignflow.search.slices import Events, Slice


class Log(NamedTuple):
    """The calls of `derive` and `pack` since the slice was last reset, which `epoch` names."""

    epoch: int
    calls: tuple[methodcaller, ...] = ()


class _Follower:
    """Keeps some state up to date with a log."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments
        self._lock = threading.RLock()
        self._applied: tuple[int, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def _pending(self, log: Log) -> tuple[bool, Sequence[methodcaller]]:
        """Whether to start afresh, and the calls to make. Until `_reached`, the state is void."""
        epoch, done = self._applied or (None, 0)
        self._applied = None
        afresh = epoch != log.epoch or done > len(log.calls)
        return afresh, log.calls[0 if afresh else done :]

    def _reached(self, log: Log) -> None:
        self._applied = log.epoch, len(log.calls)


class Replica(_Follower):
    """A whole slice, which answers for some of each step's candidates."""

    def __init__(self, branch: Branch, wanted: OpenSlice, draw: int | None) -> None:
        super().__init__(branch, wanted, draw)
        self._slice: Slice | None = None

    def ask(self, log: Log, question: Callable[[Slice], Any]) -> Any:
        with self._lock:
            if self._slice is None:
                branch, wanted, draw = self._arguments
                self._slice = branch.slice(wanted)
                self._slice = self._slice if draw is None else self._slice.noise(draw)
            afresh, calls = self._pending(log)
            if afresh:
                self._slice.reset()
            for call in calls:
                call(self._slice)
            self._reached(log)
            return question(self._slice)


@dataclass(frozen=True)
class Layout:
    block_events: int
    spills: bool


class Part(_Follower):
    """One worker's share of a slice's sample or shuffle, in blocks. Its answers add up.

    `read` gives the share's codes, in pieces of any size. `number` is unique in the slice.
    """

    def __init__(
        self, search: Search, read: Callable[[], Iterable[Codes]], layout: Layout, number: int
    ) -> None:
        super().__init__(search, read, layout, number)
        self._search, self._read, self._layout, self._number = search, read, layout, number
        self._codes: list[Stored] | None = None
        self._events: list[Stored] = []
        self._scratch: ScratchFile | None = None

    def value_counts(self) -> NDArray[np.int64]:
        search = self._search
        return self._total(
            self._blocks, lambda codes: value_counts(search.substrate(codes), search.valencies)
        )

    def split(self, fud: Fud) -> NDArray[np.int64]:
        search = self._search
        return self._total(
            self._blocks, lambda codes: search.split(fud, codes, search.states(fud, codes))
        )

    def tables(self, log: Log, tuples: Tuples) -> NDArray[np.uint64]:
        return self._total(partial(self._prepared, log), lambda events: events.tables(tuples))

    def occupied(self, log: Log, tuples: Tuples) -> Any:
        return self._total(partial(self._prepared, log), lambda events: events.occupied(tuples))

    def count(self, log: Log, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.uint32]:
        return self._total(
            partial(self._prepared, log), lambda events: events.count(parents, wanted)
        )

    def _total(
        self, blocks: Callable[[], list[Stored]], answer: Callable[[Any], Any]
    ) -> NDArray[Any]:
        """The sum over the blocks, or 0 if the share holds no events."""
        with self._lock:
            return total(answer(block.load()) for block in blocks())

    def _blocks(self) -> list[Stored]:
        if self._codes is None:
            scratch = self._new_scratch()
            blocks = _reblock(self._read(), self._layout.block_events)
            self._codes = [store(codes, scratch) for codes in blocks]
        return self._codes

    def _prepared(self, log: Log) -> list[Stored]:
        afresh, calls = self._pending(log)
        if afresh:
            self._events, self._scratch = list(self._blocks()), self._new_scratch()

        def catch_up(salt: int, value: Any) -> Events:
            events: Events = self._search.events(value, salt) if afresh else value
            for call in calls:
                call(events)
            return events

        if afresh or calls:
            for index, block in enumerate(self._events):
                salt = self._number << 32 | index
                self._events[index] = block.update(partial(catch_up, salt), self._scratch)
        self._reached(log)
        return self._events

    def _new_scratch(self) -> ScratchFile | None:
        return ScratchFile() if self._layout.spills else None


def total(terms: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Add in place, but to a new array, so that no task's input is changed. No terms give 0."""
    result: Any = 0
    for term in terms:
        result += term
    return cast(NDArray[Any], result)


def read_shuffle(shuffle: Shuffle, blocks: range) -> Iterator[Codes]:
    return (shuffle.codes(block, block + 1) for block in blocks)


def _reblock(pieces: Iterable[Codes], events: int) -> Iterator[Codes]:
    """Blocks of exactly so many events, but for the last."""
    waiting: list[Codes] = []
    room = events
    for piece in pieces:
        while piece.shape[1]:
            waiting.append(piece[:, :room])
            piece, room = piece[:, room:], room - waiting[-1].shape[1]
            if not room:
                yield join(waiting)
                waiting, room = [], events
    if waiting:
        yield join(waiting)
