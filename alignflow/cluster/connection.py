"""The connection to a Dask cluster, which fails with a message rather than waiting for ever."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import dask.config
from distributed import Client, KilledWorker, LocalCluster, Security, rpc
from distributed.system import MEMORY_LIMIT

from alignflow.errors import ClusterError

Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 60
_LOCAL_CONFIG = {
    # Tasks bound their own memory, so a worker that dies was seldom killed by its task.
    "distributed.scheduler.allowed-failures": 10,
    # A paused worker would never resume: what it holds is a cache that Dask cannot spill.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
}


class Connection:
    """A Dask client, with the workers' threads numbered as slots."""

    def __init__(self, client: Client, resources: ExitStack) -> None:
        self._client = client
        self._resources = resources
        # Events that were never stored can reach the workers only inside tasks.
        resources.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
        )
        self._scheduler = cast(Any, client.scheduler)
        self._address = self._scheduler.address
        self._last_worker_seen = time.monotonic()
        self.slots: list[str] = []
        self.memory = 0
        try:
            while not self._check():
                time.sleep(0.1)
        except BaseException:
            self.close()
            raise

    @classmethod
    def to_scheduler(cls, address: str) -> Connection:
        resources = ExitStack()
        try:
            # A client would wait for ever at a port that is open but silent, like a dashboard's.
            with ThreadPoolExecutor(1) as own_loop:
                own_loop.submit(asyncio.run, _greet(address)).result()
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address}. Check the address and that it is running."
            ) from error
        resources.callback(client.close)
        return cls(client, resources)

    @classmethod
    def on_this_machine(cls, workers: int, memory: int) -> Connection:
        with ExitStack() as resources:
            resources.enter_context(dask.config.set(_LOCAL_CONFIG))
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            resources.callback(cluster.close)
            client = Client(cluster, set_as_default=False)
            resources.callback(client.close)
            return cls(client, resources.pop_all())

    def close(self) -> None:
        self._resources.close()

    def submit(
        self, function: Callable[..., Result], arguments: tuple[Any, ...], slot: int | None
    ) -> Future[Result]:
        executor = self._client.get_executor(**self._placement(slot))
        future: Future[Result] = executor.submit(function, *arguments)
        return future

    def keep(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], slot: int | None
    ) -> Any:
        return self._client.submit(function, *arguments, **self._placement(slot))

    def worker(self, slot: int) -> str:
        """The address of a slot's worker. If that one is dead, Dask chooses another."""
        return self.slots[slot % len(self.slots)]

    def refresh(self) -> None:
        """Notice lost and new workers, at most once a second."""
        if time.monotonic() - self._last_worker_seen > 1:
            self._check()

    def result(self, future: Future[Result]) -> Result:
        try:
            return future.result()
        except KilledWorker as error:
            raise ClusterError(
                "One task ended several workers in turn, most likely by running out of memory. "
                "Give the workers more, or lower --max-resident-events."
            ) from error
        except CancelledError as error:
            raise self._lost() from error

    def _check(self) -> bool:
        """Refresh the list of workers and say whether there are any."""
        try:
            identity = self._client.sync(
                self._scheduler.identity, n_workers=-1, callback_timeout=6 * _CONNECT_SECONDS
            )
            self._client.run_on_scheduler(_wake_stranded_tasks)
        except (OSError, RuntimeError) as error:  # The latter from a client that has given up.
            raise self._lost() from error
        if workers := identity["workers"]:
            self._last_worker_seen = time.monotonic()
            self._seat([name for name in sorted(workers) for _ in range(workers[name]["nthreads"])])
            self.memory = min(
                (worker["memory_limit"] or MEMORY_LIMIT) // worker["nthreads"]
                for worker in workers.values()
            )
        elif time.monotonic() - self._last_worker_seen > _NO_WORKER_SECONDS:
            raise ClusterError(
                f"The Dask scheduler at {self._address} has had no workers for "
                f"{_NO_WORKER_SECONDS} seconds. Start some with `dask worker`."
            )
        return bool(workers)

    def _placement(self, slot: int | None) -> dict[str, Any]:
        if slot is None:
            return {"pure": False}
        return {"pure": False, "workers": [self.worker(slot)], "allow_other_workers": True}

    def _seat(self, threads: list[str]) -> None:
        """Workers keep their slots, and so their caches. A newcomer takes over a dead one's."""
        living, seated = set(threads), set(self.slots)
        newcomers = [name for name in threads if name not in seated]
        for slot, name in enumerate(self.slots):
            if newcomers and name not in living:
                self.slots[slot] = newcomers.pop()
        self.slots += newcomers

    def _lost(self) -> ClusterError:
        return ClusterError(
            f"The connection to the Dask scheduler at {self._address} was lost. "
            "Once it is back, the same command carries on."
        )


async def _greet(address: str) -> None:
    arguments = Security().get_connection_args("client")
    async with asyncio.timeout(_CONNECT_SECONDS), rpc(address, connection_args=arguments) as peer:
        await peer.identity()


def _wake_stranded_tasks(dask_scheduler: Any) -> None:
    """Once all workers have died, Dask keeps tasks waiting even for one that they only prefer."""
    stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
    dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "alignflow-wake")
