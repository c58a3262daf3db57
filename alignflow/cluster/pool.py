"""A pool of workers: threads of this process, or the processes of a Dask cluster."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from alignflow.errors import InputError
from alignflow.options import check_whole

if TYPE_CHECKING:
    from alignflow.cluster.connection import Connection

Item = TypeVar("Item")
Result = TypeVar("Result")

# A worker process holds about 250 MB before it has read any data.
_LEAST_WORKER_MEMORY = 500_000_000
# Threads start at once and share memory, but many of them queue for the interpreter.
_PROCESS_BYTES, _PROCESS_WORKERS = 1 << 30, 4


class WorkerState:
    """As a task's argument, stands for its worker's own `make(*arguments)`, made on first use.

    Dask may lose, move or spill it at any time, so it must be a cache and nothing more.
    """

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.make = make
        self.arguments = arguments
        self.handles: dict[str, Any] = {}


class Cluster:
    """Runs functions on workers, which start when they are first needed.

    With `scheduler`, the workers are those of that Dask cluster. With `worker_memory` or
    `processes` they are the processes of a Dask cluster on this machine. Otherwise they are
    threads, which cost nothing to start, and a single one is the caller's own.

    Functions, items and results must be picklable. Any task may run more than once.
    """

    def __init__(
        self,
        workers: int | None = None,
        worker_memory: int | str | None = None,
        scheduler: str | None = None,
        processes: bool | None = None,
    ) -> None:
        check_whole("workers", workers, 1)
        if scheduler and (workers or worker_memory):
            raise InputError(
                "--workers and --worker-memory describe a cluster on this machine. "
                "Leave them out with --scheduler."
            )
        if worker_memory and processes is False:
            raise InputError("--worker-memory needs worker processes. Leave out --threads.")
        self._workers = workers
        self._worker_memory = None if worker_memory is None else _parse_memory(worker_memory)
        self._scheduler = scheduler
        self._processes = True if scheduler or worker_memory else processes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop unfinished work and stop the workers that were started here."""
        if threads := self.__dict__.pop("_threads", None):
            threads.shutdown(wait=False, cancel_futures=True)
        if connection := self.__dict__.pop("_connection", None):
            connection.close()

    def expect(self, nbytes: int) -> None:
        """Unless told otherwise, move to worker processes for data that repays starting them."""
        if self._processes is None and nbytes > _PROCESS_BYTES and self.workers >= _PROCESS_WORKERS:
            self._processes = True

    @property
    def in_process(self) -> bool:
        """Whether tasks run in this process, where nothing is pickled or copied."""
        return not self._processes

    @property
    def workers(self) -> int:
        """How many tasks can run at once."""
        if self._scheduler:
            return len(self._connection.slots)
        return self._workers or _cores()

    @property
    def memory(self) -> int:
        """The bytes of memory that each running task can count on."""
        if self._scheduler:
            return self._connection.memory
        if self._worker_memory:
            return self._worker_memory
        return _machine_memory() // self.workers

    def submit(
        self, function: Callable[..., Result], *arguments: Any, slot: int | None = None
    ) -> Future[Result]:
        """Start one task. Tasks given the same `slot` go to the same worker while it lives."""
        if not self.in_process:
            return self._connection.submit(function, self._resolve(arguments, slot), slot)
        arguments = self._resolve(arguments, slot)
        if self.workers > 1:
            return self._threads.submit(_call, function, arguments)
        future: Future[Result] = Future()
        future.set_result(_call(function, arguments))
        return future

    def keep(self, function: Callable[..., Any], *arguments: Any, slot: int | None = None) -> Any:
        """Start a task whose result stays on its worker, and is made again if that worker dies.

        Later tasks take the handle as an argument. The result is freed with the handle.
        """
        if self.in_process:
            return self.submit(function, *arguments, slot=slot)
        return self._connection.keep(function, self._resolve(arguments, slot), slot)

    def wait(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """Block until some of the futures are done, and return those."""
        while True:
            if not self.in_process:
                self._connection.refresh()
            if done := wait(futures, 1.0, FIRST_COMPLETED).done:
                return done

    def result(self, future: Future[Result]) -> Result:
        """Wait for a task. Raises its error, or `ClusterError` if the cluster failed it."""
        self.wait([future])
        return future.result() if self.in_process else self._connection.result(future)

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` in order, taking items only a little ahead of the consumer."""
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(self.submit(function, item))
                if len(running) >= 2 * self.workers - 1:
                    yield self.result(running.popleft())
            while running:
                yield self.result(running.popleft())
        finally:
            for future in running:
                future.cancel()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `function(item)` for every item, in order."""
        return list(self.stream(function, items))

    def sum(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Result:
        """Map over at least one item and `add` the results, on the workers as far as possible."""
        items = list(items)
        shares = [items[slot :: self.workers] for slot in range(min(self.workers, len(items)))]
        return reduce(add, self.stream(partial(_sum_share, function), shares))

    def _resolve(self, arguments: tuple[Any, ...], slot: int | None) -> tuple[Any, ...]:
        def handle(state: WorkerState) -> Any:
            assert slot is not None, "state belongs to a worker, so its tasks must name one"
            worker = "" if self.in_process else self._connection.worker(slot)
            if worker not in state.handles:
                if not self.in_process:  # Dask would remake a dead worker's on a living one.
                    for gone in state.handles.keys() - set(self._connection.slots):
                        del state.handles[gone]
                state.handles[worker] = self.keep(state.make, *state.arguments, slot=slot)
            return state.handles[worker]

        return tuple(handle(each) if isinstance(each, WorkerState) else each for each in arguments)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.workers, "alignflow")

    @cached_property
    def _connection(self) -> Connection:
        from alignflow.cluster.connection import Connection

        if self._scheduler:
            return Connection.to_scheduler(self._scheduler)
        return Connection.on_this_machine(self.workers, self.memory)


def add(left: Any, right: Any) -> Any:
    """Add two partial results: tuples and lists by position, mappings by key, the rest by `+`."""
    if isinstance(left, Mapping):
        return {**left, **{k: add(left[k], v) if k in left else v for k, v in right.items()}}
    if type(left) in (tuple, list):
        return type(left)(add(*pair) for pair in zip(left, right, strict=True))
    return left + right


def divide(items: int, ways: int) -> list[range]:
    """Cut `range(items)` into at most `ways` even runs, and at least one."""
    ways = max(min(ways, items), 1)
    return [range(items * way // ways, items * (way + 1) // ways) for way in range(ways)]


def _call(function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    """Threads start tasks in order, so any task that this one waits for is already running."""
    return function(*(each.result() if isinstance(each, Future) else each for each in arguments))


def _sum_share(function: Callable[[Item], Result], items: list[Item]) -> Result:
    return reduce(add, map(function, items))


@cache
def _cores() -> int:
    from dask.system import CPU_COUNT

    return CPU_COUNT


@cache
def _machine_memory() -> int:
    """The machine's memory, or the limit of the container that we run in."""
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def _parse_memory(size: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        parsed = parse_bytes(size)
    except (ValueError, OverflowError):
        raise InputError(f"--worker-memory {size} is not a size. Write it like 4GB.") from None
    if parsed < _LEAST_WORKER_MEMORY:
        raise InputError(f"--worker-memory {size} is too small. A worker needs at least 500MB.")
    return parsed
