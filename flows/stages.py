"""The pipeline's stages as Prefect tasks, with retries, live progress and artifacts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar, cast
from uuid import UUID

import httpx
from prefect import get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE

from alignflow.cluster import Cluster
from alignflow.errors import ClusterError, StorageError
from alignflow.flows import artifacts
from alignflow.pipeline.job import Job
from alignflow.pipeline.progress import Note, Progress, Step, quiet
from alignflow.pipeline.result import Result
from alignflow.report.page import Report

Value = TypeVar("Value")

_TRANSIENT = (StorageError, ClusterError)
_LONGEST_DELAY = 3600
# The part of the progress bar that each stage fills.
_SPANS = {"ingest": (0, 10), "induce": (10, 90), "score": (90, 95), "publish": (95, 100)}
_listener: ContextVar[Progress] = ContextVar("listener", default=quiet)


@contextmanager
def listening(progress: Progress) -> Iterator[None]:
    """Hear the progress of the flows called inside. A callback cannot be a flow's parameter."""
    token = _listener.set(progress)
    try:
        yield
    finally:
        _listener.reset(token)


def tell(event: Step | Note) -> None:
    """Pass an event to whoever is `listening`."""
    _listener.get()(event)


class Stages:
    """Runs the tasks of one flow run. Its artifacts' keys start with `name`."""

    def __init__(self, name: str, cluster: Cluster, retries: int = 3, delay: float = 10) -> None:
        self.name, self.cluster = name, cluster
        self._delays = [min(delay * 2.0**n, _LONGEST_DELAY) for n in range(retries)]
        self._logger, self._listener = get_run_logger(), _listener.get()
        self._bar = cast(UUID, create_progress_artifact(0, key=artifacts.key(name, "progress")))
        self._updated = 0.0

    def run(self, name: str, work: Callable[[], Value]) -> Value:
        """Run a task, and again after each storage or cluster fault while retries remain."""
        delays = iter(self._delays)
        faults: list[Exception] = []

        @task(
            name=name,
            retries=len(self._delays),
            retry_delay_seconds=self._delays or None,
            retry_condition_fn=lambda *_: bool(faults and faults.pop()),
            # Work is resumed from our own checkpoints, which know when they are stale.
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def attempt() -> Value:
            try:
                return work()
            except _TRANSIENT as fault:
                faults.append(fault)
                self.cluster.close()  # It reconnects when it is next used.
                if (delay := next(delays, None)) is not None:
                    self.progress(Note(f"{fault} Trying again in {delay:g} s."))
                raise

        return attempt()

    def finish(self, job: Job) -> Result:
        """Take a job that has been ingested to its published run and report."""
        self.run("induce", job.induce)
        self.run("score", job.score)
        result = self.run("publish", job.publish)
        nodes = result.summation.to_json()["nodes"]
        columns = [
            {"fud": node["fud"], "columns": ", ".join(node.pop("columns"))} for node in nodes
        ]
        totals = f"alignment {result.alignment:,.1f} and density {result.density:,.1f}"
        artifacts.table(f"{self.name} summation", nodes, f"On the training events: {totals}")
        artifacts.table(f"{self.name} columns", columns, "The columns that each fud reads")
        if out := job.out:
            page = self.run("report", lambda: Report(out, job.history, cluster=self.cluster).save())
            artifacts.link(f"{self.name} report", page, "What the model found, as one web page")
        return result

    def progress(self, event: Step | Note) -> None:
        self._listener(event)
        if isinstance(event, Note):
            self._logger.info("%s", event.text)
        elif time.monotonic() - self._updated > 1 and event.stage in _SPANS:
            start, end = _SPANS[event.stage]
            share = min(event.done / event.total, 1) if event.total else 0
            self._show(start + (end - start) * share, f"{event.stage}: {event.done:,} done")

    def done(self, outcome: str) -> None:
        self._logger.info("%s", outcome)
        self._show(100, outcome)

    def _show(self, percent: float, description: str) -> None:
        with suppress(httpx.HTTPError):  # A server that is restarting must not stop the search.
            update_progress_artifact(self._bar, percent, description)
        self._updated = time.monotonic()
