"""The main job, in four stages: ingest, induce, score, publish."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache, partial
from typing import Any, Self

from alignflow.cluster import Cluster
from alignflow.cluster.induction import Induction
from alignflow.encoding import Encoding
from alignflow.errors import AlignflowError
from alignflow.kernels.jit import on_compile
from alignflow.model import Decomposition, Model
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.levels import centred_root
from alignflow.pipeline.plan import Plan
from alignflow.pipeline.progress import Note, Progress, Step, quiet
from alignflow.pipeline.publish import result_files, run_record
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.pipeline.summation import Summation, summation
from alignflow.reading import Reading
from alignflow.search.decomposer import Decomposer, Finding, OpenSlice
from alignflow.storage import files, model_file
from alignflow.storage.history import History
from alignflow.storage.run import Checkpoints, Run

COMPILING = Note("Compiling this step for this machine, once. Allow up to 30 seconds.")
# A slice this small that has no fud is searched again sooner than its checkpoint is written.
_CHECKPOINT_EVENTS = 1000


class Job:
    """Call the stages in order. Any may be called again after it has failed.

    Without `out` nothing is stored, so nothing can be resumed.
    """

    _plan: Plan
    _model: Model
    _summation: Summation
    _test: Summation | None

    def __init__(
        self,
        data: Any,
        out: files.Location | None,
        settings: Settings,
        cluster: Cluster,
        progress: Progress = quiet,
    ) -> None:
        self._data, self._settings, self._cluster = data, settings, cluster
        self._progress = progress
        self._run = None if out is None else Run(out)
        self._notes: list[str] = []
        self._seconds: dict[str, float] = {}
        self._candidates = 0
        self._announce_compiling = cache(lambda: progress(COMPILING))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Remove the stored copy of a large input. Checkpoints stay."""
        if self._run:
            with suppress(AlignflowError):
                self._run.drop_scratch()

    @property
    def out(self) -> str | None:
        return self._run.url if self._run else None

    @property
    def history(self) -> History:
        """The training data, once ingested. A stored copy lasts until the job is left."""
        return self._plan.history

    def run(self) -> Result:
        """All four stages."""
        unfinished = self._run and not self._run.finished
        with self:
            try:
                return self._run_stages()
            except AlignflowError:
                if not (unfinished and self._run and self._run.finished):
                    raise
            # Another run finished first and cleared the folder under us. It may be our equal.
            return self._run_stages()

    def ingest(self) -> History:
        """Encode the data and any held-out data, and settle the limits."""
        with self._stage("ingest"):
            self._plan = plan = Plan.of(self._data, self._settings, self._load)
        self._notes = plan.history.encoding.report()
        limits = (f"--{name.replace('_', '-')} {n}" for name, n in asdict(plan.limits).items())
        for text in (*self._notes, f"Limits: {' '.join(limits)}"):
            self._progress(Note(text))
        return plan.history

    def induce(self) -> Model:
        """Search, carrying on from any checkpoints."""
        run, plan, settings = self._run, self._plan, self._settings
        with self._stage("induce"):
            if run and not settings.overwrite and run.holds(plan.identity):
                self._progress(Note("This run is already finished; its model is unchanged."))
                self._model = model_file.loads(run.read(model_file.MODEL_FILE), run.url)
                self._candidates = run.record()["candidates"]
            else:
                tree = self._search(run.claim(plan.identity, settings.overwrite) if run else None)
                label = settings.reading.label_column
                self._model = Model(plan.history.encoding, tree, asdict(plan.limits), label)
        if not self._model.decomposition:
            self._notes.append(f"The model is empty: {plan.why_empty()}.")
            self._progress(Note(self._notes[-1]))
        return self._model

    def score(self) -> Summation:
        """Score the model, with fresh shuffles, on the training data and any held-out data."""
        with self._stage("score"):
            plan = self._plan
            score = partial(summation, self._model, cluster=self._cluster, seed=plan.limits.seed)
            self._summation = score(plan.history)
            self._test = score(plan.test) if plan.test else None
        return self._summation

    def publish(self) -> Result:
        """Write the run directory, if there is one."""
        run = self._run
        result = Result(
            self._summation,
            self._test,
            files.redact(run.url) if run else None,
            tuple(self._notes),
            self._seconds,
            self._candidates,
            None if self.history.url else self.history,
        )
        with self._stage("publish"):
            if run:
                run.publish(
                    run_record(self._plan.identity, self._data, self._settings, result),
                    result_files(result),
                    self._settings.overwrite,
                )
        return result

    def _run_stages(self) -> Result:
        self.ingest()
        self.induce()
        self.score()
        return self.publish()

    def _load(self, data: Any, reading: Reading, encoding: Encoding | None = None) -> History:
        return load_history(
            data,
            reading,
            cluster=self._cluster,
            encoding=encoding,
            scratch=self._run.new_scratch() if self._run else None,
            shard_events=self._settings.shard_events,
            progress=self._progress,
        )

    def _search(self, checkpoints: Checkpoints | None) -> Decomposition:
        cluster, search, history = self._cluster, self._plan.search, self._plan.searched_history
        if len(search.names) < 2 or history.events < 2:
            return Decomposition()
        known = dict(checkpoints.load()) if checkpoints else {}
        if known:
            self._progress(Note(f"Carrying on: {len(known):,} slices are already searched."))
        most, first_id = search.limits.max_fuds, search.fud_id
        if self._settings.centred:  # Its root is given, and comes on top of the fuds asked for.
            known[()] = centred_root(history, search.fud_id)
            most, first_id = most and most + 1, first_id - 1
        decomposer = Decomposer(history.events, most, first_id)

        def searched(wanted: OpenSlice, finding: Finding | None) -> None:
            worth_saving = finding or wanted.events >= _CHECKPOINT_EVENTS
            if checkpoints and worth_saving and wanted.path not in known:
                checkpoints.save(wanted.path, finding)
            self._progress(Step("induce", decomposer.searched, most or None))

        cluster.expect(history.nbytes)
        induction = Induction(cluster, search, history.shards, self._settings.max_resident_events)
        induction.run(decomposer, known, searched)
        self._candidates = decomposer.candidates
        return decomposer.tree

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self._progress(Step(name))
        start = time.perf_counter()
        with on_compile(self._announce_compiling):
            yield
        self._seconds[name] = round(time.perf_counter() - start, 4)
