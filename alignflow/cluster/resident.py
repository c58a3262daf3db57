"""Slices that fit in one worker's memory. One task finds one fud."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster.pool import Cluster, Result, divide
from alignflow.cluster.search import Search
from alignflow.kernels.columns import Codes
from alignflow.kernels.gather import gather
from alignflow.model import Fud
from alignflow.model.routing import Indexes
from alignflow.search.decomposer import Finding, OpenSlice, Path
from alignflow.search.fud import find_fud
from alignflow.search.limits import Limits
from alignflow.search.slices import ResidentSlice, Slice
from alignflow.storage.history import Shard

CACHED_COPIES = 3
"""A branch keeps slices up to this many times the size of its own."""

_THREAD_SECONDS = 200e-6  # The least work that repays waking a thread.


@dataclass
class _Held:
    codes: Codes
    states: Indexes | None = None
    """Under the slice's own fud."""


class Branch:
    """One gathered slice on a worker, from which the slices below it are cut.

    Recent slices are kept, since cutting from a parent is far quicker than from the top.
    """

    def __init__(self, search: Search, path: Path, *pieces: Codes) -> None:
        self.search = search
        self._path = path
        self._top = _Held(join(pieces))
        self._recent: OrderedDict[Path, _Held] = OrderedDict()
        self._room = CACHED_COPIES * self._top.codes.nbytes
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Branch, (self.search, self._path, self._top.codes)

    def __sizeof__(self) -> int:
        return self._top.codes.nbytes + sum(held.codes.nbytes for held in [*self._recent.values()])

    def hold(self, wanted: OpenSlice) -> _Held:
        path, depth = wanted.path, len(wanted.path)
        with self._lock:
            while depth > len(self._path) and path[:depth] not in self._recent:
                depth -= 1
            held = self._recent.get(path[:depth], self._top)
            if held is not self._top:
                self._recent.move_to_end(path[:depth])
        for step in range(depth, len(path)):
            events = np.flatnonzero(self.states(held, wanted.fuds[step]) == path[step])
            held = _Held(gather(held.codes, np.arange(len(held.codes)), events))
            self._remember(path[: step + 1], held)
        return held

    def states(self, held: _Held, fud: Fud) -> Indexes:
        if held.states is None:
            held.states = self.search.states(fud, held.codes)
        return held.states

    def split(self, wanted: OpenSlice, fud: Fud) -> NDArray[np.int64]:
        held = self.hold(wanted)
        return self.search.split(fud, held.codes, self.states(held, fud))

    def slice(self, wanted: OpenSlice, threads: "Threads | None" = None) -> ResidentSlice:
        search = self.search
        codes, key = search.substrate(self.hold(wanted).codes), search.key(wanted.path)
        resident = _ThreadedSlice(
            codes, search.names, search.valencies, key, search.limits.shuffles, lift=search.lift
        )
        resident.threads = threads
        return resident

    def apply(
        self, wanted: OpenSlice, threads: "Threads | None", function: Callable[[Slice], Result]
    ) -> Result:
        return function(self.slice(wanted, threads))

    def _remember(self, path: Path, held: _Held) -> None:
        with self._lock:
            if self._recent.setdefault(path, held) is held:
                self._room -= held.codes.nbytes
            while self._room < 0:
                self._room += self._recent.popitem(last=False)[1].codes.nbytes


@dataclass
class Threads:
    """The threads of this process, of which `idle` have no slice to search."""

    cluster: Cluster
    idle: int = 0
    stopped: bool = False
    """Threads cannot be interrupted, so their searches look at this at every step."""


class _ThreadedSlice(ResidentSlice):
    """Shares the candidates of each step with the threads that are idle."""

    threads: Threads | None = None

    def share(self, work: Callable[[range], Result], items: int, cost: float) -> list[Result]:
        if self.threads and self.threads.stopped:
            raise CancelledError
        if not (self.threads and (spare := min(self.threads.idle, int(cost / _THREAD_SECONDS)))):
            return [work(range(items))]
        ours, *theirs = divide(items, 1 + spare)
        offers = [self.threads.cluster.submit(work, part) for part in theirs]
        results = [work(ours)]
        # Never wait for a thread that has not started: it may be waiting for us.
        for part, offer in zip(theirs, offers, strict=True):
            results.append(work(part) if offer.cancel() else offer.result())
        return results


def search_resident(branch: Branch, wanted: OpenSlice, threads: Threads | None) -> Finding | None:
    search = branch.search
    if (found := find_fud(branch.slice(wanted, threads), search.limits)) is None:
        return None
    fud = search.named(found)
    return search.finding(found, fud, branch.split(wanted, fud))


def load_kernels(limits: Limits) -> None:
    """Search a toy slice, which compiles any kernel of the search that is not yet on disk."""
    codes = np.tile(np.arange(4, dtype=np.uint8), (4, 16))
    find_fud(ResidentSlice(codes, "abcd", [4] * 4, 0, 1), limits)


def collect(search: Search, shards: Sequence[Shard], wanted: OpenSlice) -> Codes:
    return join(list(search.scan(shards, wanted)))


def join(pieces: Sequence[NDArray[Any]]) -> Codes:
    return np.ascontiguousarray(pieces[0]) if len(pieces) == 1 else np.concatenate(pieces, axis=1)
