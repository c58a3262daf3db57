"""Run a decomposer's searches on a cluster, each slice in the way that suits its size."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import islice

import numpy as np

from alignflow.cluster.parts import Layout
from alignflow.cluster.pool import Cluster, Result, WorkerState, divide
from alignflow.cluster.remote import TASK_SECONDS, ShardedSlice, SharedSlice
from alignflow.cluster.resident import (
    CACHED_COPIES,
    Branch,
    Threads,
    collect,
    load_kernels,
    search_resident,
)
from alignflow.cluster.search import Search
from alignflow.kernels.lanes import TILE
from alignflow.search.decomposer import Decomposer, Finding, OpenSlice, Path
from alignflow.search.slices import Slice
from alignflow.storage.history import Shard

_IDLE_PROCESS_BYTES = 300_000_000
_BLOCK_BYTES = 32 << 20


class Induction:
    """Slices above `max_resident_events` stay sharded; by default, those too large to fit."""

    def __init__(
        self,
        cluster: Cluster,
        search: Search,
        shards: Sequence[Shard],
        max_resident_events: int | None = None,
    ) -> None:
        self._cluster, self._search, self._shards = cluster, search, shards
        # Threads pool their memory, so one slice may use it all while no other is searched.
        self._pooled = cluster.workers if cluster.in_process else 1
        memory = cluster.memory * self._pooled
        self._room = 0.6 * max(memory - _IDLE_PROCESS_BYTES, memory // 4)
        self._code_bytes, self._event_bytes, self._tiles = _footprint(search)
        self._sides = 1 + search.limits.shuffles + (search.limits.effort > 0)
        held = self._sides * self._event_bytes + (1 + CACHED_COPIES) * self._code_bytes
        self._fitting = int(self._room // held)
        self._most_resident = self._fitting if max_resident_events is None else max_resident_events
        self._branches: OrderedDict[Path, tuple[int, WorkerState]] = OrderedDict()
        self._threads = Threads(cluster) if cluster.in_process else None
        self._running: dict[Future[Finding | None], tuple[OpenSlice, int]] = {}

    def run(
        self,
        decomposer: Decomposer,
        known: Mapping[Path, Finding | None],
        on_searched: Callable[[OpenSlice, Finding | None], None],
    ) -> None:
        """Search until the decomposer is finished. Slices that are `known` are not searched."""
        if not self._cluster.in_process:  # Here, where the user can be told that it is compiling.
            load_kernels(self._search.limits)
        try:
            while not decomposer.finished:
                for wanted, finding in self._advance(decomposer.wanted(), known):
                    decomposer.record(wanted, finding)
                    on_searched(wanted, finding)
        finally:
            for future in self._running:
                future.cancel()
            if self._threads:
                self._threads.stopped = True

    def on_root(self, events: int, function: Callable[[Slice], Result]) -> Result:
        """Apply a picklable function to the slice of all the events, wherever that is held."""
        root, cluster = OpenSlice.root(events), self._cluster
        if remote := self._remote([root]):
            return function(remote)
        if self._threads:
            self._threads.idle = cluster.workers - 1
        arguments = self._branch(root), root, self._threads, function
        task: Future[Result] = cluster.submit(Branch.apply, *arguments, slot=0)
        return cluster.result(task)

    def _advance(
        self, wanted: Iterator[OpenSlice], known: Mapping[Path, Finding | None]
    ) -> list[tuple[OpenSlice, Finding | None]]:
        """Give the most urgent slices to the idle workers, and return the next results."""
        busy = {each.path: slot for each, slot in self._running.values()}
        idle = sorted({*range(self._cluster.workers)} - {*busy.values()})
        waiting = list(islice((each for each in wanted if each.path not in busy), len(idle)))
        if recalled := [(each, known[each.path]) for each in waiting if each.path in known]:
            return recalled
        if waiting and not busy and (remote := self._remote(waiting)):
            return [(waiting[0], remote.find())]
        if self._threads:
            self._threads.idle = (len(idle) - len(waiting)) // max(len(busy) + len(waiting), 1)
        for each, slot in zip(waiting, idle, strict=False):
            if self._running and not self._has_room(each):
                break
            task = self._cluster.submit(
                search_resident, self._branch(each), each, self._threads, slot=slot
            )
            self._running[task] = each, slot
        done = self._cluster.wait(self._running)
        return [(self._running.pop(task)[0], self._cluster.result(task)) for task in done]

    def _has_room(self, wanted: OpenSlice) -> bool:
        """Whether a slice can be searched beside those that are running."""
        pooled = wanted.events + sum(each.events for each, _ in self._running.values())
        crowded = self._cluster.in_process and pooled > self._fitting
        return wanted.events <= self._most_resident and not crowded

    def _remote(self, waiting: list[OpenSlice]) -> ShardedSlice | SharedSlice | None:
        """The most urgent slice, if all the workers should search it together."""
        cluster, search, wanted = self._cluster, self._search, waiting[0]
        if wanted.events > self._most_resident:
            held = wanted.events * self._sides * self._event_bytes * self._pooled / cluster.workers
            # A worker must have room to take over the part of one that dies.
            layout = Layout(max(_BLOCK_BYTES // self._event_bytes, 1), spills=2 * held > self._room)
            return ShardedSlice(cluster, search, wanted, self._shards, layout)
        rows = wanted.events * (1 + search.limits.shuffles) * search.limits.beam_width
        step_seconds = rows * (1 + self._tiles) * 2e-9
        few = 2 * len(waiting) <= cluster.workers
        if few and not cluster.in_process and step_seconds > 4 * TASK_SECONDS:
            return SharedSlice(cluster, search, wanted, self._branch(wanted))
        return None

    def _branch(self, wanted: OpenSlice) -> WorkerState:
        """The gathered slice that holds this one. If there is none, gather this one."""
        for path, (_, branch) in reversed(self._branches.items()):
            if wanted.path[: len(path)] == path:
                self._branches.move_to_end(path)
                return branch
        # Pieces are a second copy, which only scanning or moving them in parallel repays.
        whole = self._cluster.in_process and not wanted.path
        shares = divide(len(self._shards), 1 if whole else self._cluster.workers)
        pieces = [
            self._cluster.keep(
                collect, self._search, self._shards[share.start : share.stop], wanted
            )
            for share in shares
        ]
        branch = WorkerState(Branch, self._search, wanted.path, *pieces)
        self._branches[wanted.path] = wanted.events, branch
        while sum(events for events, _ in self._branches.values()) > self._most_resident:
            self._branches.popitem(last=False)
        return branch


def _footprint(search: Search) -> tuple[int, int, int]:
    """Bytes of an event's codes, what the search makes of it, and its tiles of lanes."""
    limits, valencies = search.limits, search.searched_valencies
    codes = len(search.valencies) * (2 if search.valencies.max() >= 256 else 1)
    lifted = len(valencies) + int(np.count_nonzero(valencies > 256)) if search.level else 0
    blocks = sum(range(2, limits.max_blocks + 1)) * limits.partitions_per_size
    # Most transforms repeat others. On five real data sets, at most 36% of these were computed.
    derived = int(0.4 * limits.max_layers * limits.tuples_per_layer * blocks)
    usable = valencies[2 * valencies <= limits.max_tuple_volume]
    lanes = int(np.where(usable == 2, 1, usable).sum()) + 4 * derived
    tiles = -(-lanes // TILE)
    # Derived codes and lanes are copied as they grow.
    return codes, codes + lifted + 2 * (derived + tiles * TILE // 8) + 8, tiles
