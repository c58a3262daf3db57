"""Slices whose search runs here while every step is answered by tasks on the workers."""

import copy
import itertools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster.parts import Layout, Log, Part, Replica, read_shuffle, total
from alignflow.cluster.pool import Cluster, Result, WorkerState, divide
from alignflow.cluster.resident import Branch
from alignflow.cluster.search import Search
from alignflow.kernels.columns import Transforms, Tuples, volumes
from alignflow.kernels.lanes import WORD, Lanes, score_extensions
from alignflow.measures.shuffle import Shuffle
from alignflow.model import Fud
from alignflow.search.decomposer import Finding, OpenSlice
from alignflow.search.fud import find_fud
from alignflow.search.slices import noise_key
from alignflow.storage.history import Shard

TASK_SECONDS = 0.03
"""The least work that repays a round trip to a worker process."""

_BATCH_BYTES = 16 << 20
_epochs = itertools.count()


class RemoteSlice(ABC):
    """Logs what the search does to the slice, for the workers to replay."""

    counts: NDArray[np.int64]
    shuffle_counts: NDArray[np.int64]
    _log: Log
    _all_valencies: NDArray[np.int64]
    _paired: NDArray[np.bool_]

    def __init__(self, cluster: Cluster, search: Search, wanted: OpenSlice) -> None:
        self.size = wanted.events
        self.copies = search.limits.shuffles
        self.valencies = search.searched_valencies
        self.key = search.key(wanted.path)
        self._cluster, self._search, self._wanted = cluster, search, wanted
        self.reset()

    def find(self) -> Finding | None:
        if (found := find_fud(self, self._search.limits)) is None:
            return None
        fud = self._search.named(found)
        return self._search.finding(found, fud, self._split(fud))

    def derive(self, transforms: Transforms) -> None:
        self._log = Log(self._log.epoch, (*self._log.calls, methodcaller("derive", transforms)))
        self._all_valencies = np.concatenate((self._all_valencies, transforms.valencies))

    def pack(self, lanes: Lanes) -> None:
        self._log = Log(self._log.epoch, (*self._log.calls, methodcaller("pack", lanes)))
        self._paired = np.concatenate((self._paired, lanes.paired))

    def reset(self) -> None:
        self._log = Log(next(_epochs))
        self._all_valencies = self.valencies
        self._paired = np.zeros(0, np.bool_)

    def share(self, work: Callable[[range], Result], items: int, cost: float) -> list[Result]:
        parts = divide(items, min(self._cluster.workers, int(cost / TASK_SECONDS)))
        return self._cluster.map(work, parts) if len(parts) > 1 else [work(parts[0])]

    def noise(self, draw: int) -> Self:
        noise = copy.copy(self)
        noise.reset()
        noise._become_noise(draw)
        noise._count_level()
        return noise

    def _count_level(self) -> None:
        """Shuffling keeps the counts of the columns, but not those of a level above them."""
        if self._search.level:
            singles = np.arange(len(self.valencies)).reshape(-1, 1)
            self.counts, self.shuffle_counts = self.tables(singles)[:, :, 0].astype(np.int64)

    @abstractmethod
    def tables(self, tuples: Tuples) -> NDArray[np.uint64]: ...

    @abstractmethod
    def occupied(self, tuples: Tuples) -> Sequence[Any]: ...

    @abstractmethod
    def observe(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.int64]: ...

    @abstractmethod
    def _split(self, fud: Fud) -> NDArray[np.int64]: ...

    @abstractmethod
    def _become_noise(self, draw: int) -> None: ...


class SharedSlice(RemoteSlice):
    """Across candidates: every worker holds the whole slice and takes some of each step."""

    def __init__(
        self, cluster: Cluster, search: Search, wanted: OpenSlice, branch: WorkerState
    ) -> None:
        super().__init__(cluster, search, wanted)
        self._branch = branch
        self._replica = WorkerState(Replica, branch, wanted, None)
        question = attrgetter("counts", "shuffle_counts")
        self.counts, self.shuffle_counts = self._ask([question] * cluster.workers)[0]

    def tables(self, tuples: Tuples) -> NDArray[np.uint64]:
        parts = divide(len(tuples), self._cluster.workers)
        return np.concatenate(self._ask(methodcaller("tables", tuples[part]) for part in parts), 1)

    def occupied(self, tuples: Tuples) -> Sequence[Any]:
        sides: Sequence[Any] = self._ask([methodcaller("occupied", tuples)])[0]
        return sides

    def observe(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
        parts = divide(len(parents), self._cluster.workers)
        questions = (methodcaller("observe", parents[part], wanted[part]) for part in parts)
        return np.concatenate(self._ask(questions))

    def _split(self, fud: Fud) -> NDArray[np.int64]:
        task = self._cluster.submit(Branch.split, self._branch, self._wanted, fud, slot=0)
        counts: NDArray[np.int64] = self._cluster.result(task)
        return counts

    def _become_noise(self, draw: int) -> None:
        self._replica = WorkerState(Replica, self._branch, self._wanted, draw)

    def _ask(self, questions: Iterable[Callable[[Any], Any]]) -> list[Any]:
        tasks = [
            self._cluster.submit(Replica.ask, self._replica, self._log, question, slot=slot)
            for slot, question in enumerate(questions)
        ]
        return [self._cluster.result(task) for task in tasks]


class ShardedSlice(RemoteSlice):
    """Across events: every worker counts its own part, and counts are summed before scoring.

    The sums are made on the workers, in batches of candidates that take turns to land on each.
    """

    def __init__(
        self,
        cluster: Cluster,
        search: Search,
        wanted: OpenSlice,
        shards: Sequence[Shard],
        layout: Layout,
    ) -> None:
        super().__init__(cluster, search, wanted)
        self._layout = layout
        self._slots = range(cluster.workers)
        # Dealt in turn, since a slice of a sorted file lies in neighbouring shards.
        shares = (shards[slot :: len(self._slots)] for slot in self._slots)
        self._sample = self._parts(0, (partial(search.scan, share, wanted) for share in shares))
        self.counts = self._column_counts = self._sum_sample(methodcaller("value_counts"))
        self.shuffle_counts = self.counts * self.copies
        self._shuffle = self._shuffled(1, self.key, self.copies)
        self._count_level()

    def tables(self, tuples: Tuples) -> NDArray[np.uint64]:
        sizes = 16 * volumes(tuples, self._all_valencies)
        steps = (
            (methodcaller("tables", self._log, tuples[batch]), np.stack)
            for batch in self._batches(sizes)
        )
        return np.concatenate(list(self._reduce(steps)), axis=1)

    def occupied(self, tuples: Tuples) -> Sequence[Any]:
        return list(next(self._reduce([(methodcaller("occupied", self._log, tuples), tuple)])))

    def observe(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
        states = volumes(parents, self._all_valencies)
        steps = (
            (
                methodcaller("count", self._log, parents[batch], wanted[batch]),
                partial(
                    score_extensions,
                    parent_volumes=states[batch],
                    wanted=wanted[batch],
                    paired=self._paired,
                    copies=self.copies,
                ),
            )
            for batch in self._batches(4 * states * (wanted.shape[1] * WORD + 1))
        )
        return np.concatenate(list(self._reduce(steps)))

    def _split(self, fud: Fud) -> NDArray[np.int64]:
        return self._sum_sample(methodcaller("split", fud))

    def _become_noise(self, draw: int) -> None:
        self._sample = self._shuffled(0, noise_key(self.key, draw), 1)

    def _parts(self, side: int, readers: Iterable[Callable[[], Any]]) -> list[WorkerState]:
        return [
            WorkerState(Part, self._search, read, self._layout, 2 * slot + side)
            for slot, read in enumerate(readers)
        ]

    def _shuffled(self, side: int, key: int, copies: int) -> list[WorkerState]:
        search = self._search
        shuffle = Shuffle(search.names, search.valencies, self._column_counts, key, copies)
        shares = (range(slot, shuffle.blocks, len(self._slots)) for slot in self._slots)
        return self._parts(side, (partial(read_shuffle, shuffle, share) for share in shares))

    def _sum_sample(self, question: methodcaller) -> NDArray[np.int64]:
        tasks = [self._cluster.submit(question, self._sample[s], slot=s) for s in self._slots]
        return total(map(self._cluster.result, tasks))

    def _batches(self, sizes: NDArray[np.int64]) -> Iterator[slice]:
        """Runs of candidates whose counts, from both sides of every worker, fit on one."""
        budget = min(self._cluster.memory // (32 * len(self._slots)), _BATCH_BYTES)
        start, held = 0, 0
        for index, size in enumerate(sizes.tolist()):
            if held and held + size > budget:
                yield slice(start, index)
                start, held = index, 0
            held += size
        yield slice(start, None)

    def _reduce(self, steps: Iterable[tuple[methodcaller, Callable[..., Any]]]) -> Iterator[Any]:
        """For each step, put its question to all parts and `finish` the two sides' sums."""
        cluster, running = self._cluster, deque[Future[Any]]()
        for turn, (question, finish) in enumerate(steps):
            answers = [
                cluster.keep(
                    _ask_both, question, self._sample[slot], self._shuffle[slot], slot=slot
                )
                for slot in self._slots
            ]
            running.append(cluster.submit(_sum_both, finish, *answers, slot=turn))
            if len(running) > 1:
                yield cluster.result(running.popleft())
        yield from map(cluster.result, running)


def _ask_both(question: methodcaller, sample: Part, shuffle: Part) -> tuple[Any, Any]:
    return question(sample), question(shuffle)


def _sum_both(finish: Callable[..., Result], *answers: tuple[Any, Any]) -> Result:
    return finish(tuple(map(total, zip(*answers, strict=True))))
