"""The main job, in four stages: ingest, induce, score, publish."""

import json
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from os import PathLike
from typing import Any, Self

import numba
import numpy as np

from alignflow.cluster import Cluster
from alignflow.cluster.induction import Induction
from alignflow.cluster.search import Search
from alignflow.encoding import Encoding
from alignflow.errors import AlignflowError, InputError
from alignflow.kernels.columns import value_counts
from alignflow.kernels.jit import on_compile
from alignflow.model import Decomposition, Model
from alignflow.model.frames import Level
from alignflow.model.fud import MAX_TABLE
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.levels import centred_root, framed, reading_for
from alignflow.pipeline.progress import Note, Progress, Step, quiet
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.pipeline.summation import Summation, summation
from alignflow.reading import Reading
from alignflow.search.decomposer import Decomposer, Finding, OpenSlice, free_fud_id
from alignflow.search.limits import Limits
from alignflow.storage import files, model_file
from alignflow.storage.history import History
from alignflow.storage.run import SUMMATION, TEST_SUMMATION, Run
from alignflow.storage.zarr_history import is_history

# Below this, threads finish before worker processes have repaid their start.
_PROCESS_BYTES = 1 << 30
_PROCESS_WORKERS = 4
# A slice this small that has no fud is searched again sooner than its checkpoint is written.
_CHECKPOINT_EVENTS = 1000
_TRAINING_ONLY = ("label", "labels", "every", "augment", "ignore", "keep", "types")


class Job:
    """Call the stages in order. Any may be called again after it has failed.

    Without `out` nothing is stored, so nothing can be resumed.
    """

    _history: History
    _level: Level | None
    _limits: Limits
    _identity: dict[str, Any]
    _model: Model
    _summation: Summation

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
        self._names: tuple[str, ...] = ()
        self._test_history: History | None = None
        self._test: Summation | None = None
        self._notes: dict[str, None] = {}
        self._seconds: dict[str, float] = {}
        self._candidates = 0
        self._announce_compiling = cache(
            lambda: progress(
                Note("Compiling for this machine. This happens once; allow 30 seconds.")
            )
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Remove the stored copy of a large input. Checkpoints stay."""
        if self._run:
            with suppress(AlignflowError):
                self._run.drop_scratch()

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
        settings = self._settings
        label = settings.reading.label_column
        with self._stage("ingest"):
            if not self._cluster.in_process:  # Workers cannot say that they are compiling.
                value_counts(np.zeros((1, 1), np.uint8), [1])
            reading = replace(settings.reading, keep=(*settings.reading.keep, *settings.var))
            if lower := settings.lower:
                reading = reading_for(lower, reading)
            history = self._load(self._data, "history", reading)
            for name in settings.var:
                history.encoding.index(name)
            wanted = {*(settings.var or history.encoding.names), label}
            history = history.select(name for name in history.encoding.names if name in wanted)
            self._history = history
            self._names = tuple(name for name in history.encoding.names if name != label)
            substrate = history.encoding.select(self._names)
            self._level = framed(lower, substrate, settings.offsets) if lower else None
            valencies = (self._level or substrate).valencies
            self._limits = settings.choose_limits(history.events, valencies)
            if settings.test is not None:
                self._test_history = self._load(
                    settings.test, "test", self._test_reading(), substrate
                )
            self._identity = {
                "data": history.digest,
                "test_data": self._test_history and self._test_history.digest,
                "label": label,
                "priority": settings.priority,
                **settings.image_identity(),
                **asdict(self._limits),
                "release": version("alignflow"),
            }
        for decision in history.encoding.decisions:
            self._note(str(decision))
        limits = (f"--{name.replace('_', '-')} {n}" for name, n in asdict(self._limits).items())
        self._progress(Note(f"Limits: {' '.join(limits)}"))
        return history

    def induce(self) -> Model:
        """Search, carrying on from any checkpoints."""
        run, history = self._run, self._history
        with self._stage("induce"):
            if run and not self._settings.overwrite and run.holds(self._identity):
                self._progress(Note("This run is already finished; its model is unchanged."))
                self._model = model_file.loads(run.read(model_file.MODEL_FILE), run.url)
                self._candidates = run.record()["candidates"]
            else:
                label = self._settings.reading.label_column
                self._model = Model(history.encoding, self._search(), asdict(self._limits), label)
        if not self._model.decomposition:
            self._note(f"The model is empty: {self._why_empty()}.")
        return self._model

    def score(self) -> Summation:
        """Score the model, with fresh shuffles, on the training data and any held-out data."""
        with self._stage("score"):
            model, cluster, seed = self._model, self._cluster, self._limits.seed
            self._summation = summation(model, self._history, cluster, seed=seed)
            if self._test_history:
                self._test = summation(model, self._test_history, cluster, seed=seed)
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
        )
        with self._stage("publish"):
            if run:
                run.publish(self._record(result), _files(result), self._settings.overwrite)
        return result

    def _run_stages(self) -> Result:
        self.ingest()
        self.induce()
        self.score()
        return self.publish()

    def _load(
        self, data: Any, name: str, reading: Reading, encoding: Encoding | None = None
    ) -> History:
        return load_history(
            data,
            reading,
            cluster=self._cluster,
            encoding=encoding,
            scratch=files.join(self._run.scratch, name) if self._run else None,
            shard_events=self._settings.shard_events,
            progress=self._progress,
        )

    def _test_reading(self) -> Reading:
        """Held-out data is parsed as the training data is, but neither sampled nor labelled."""
        test = self._settings.test
        if isinstance(test, History) or (isinstance(test, str | PathLike) and is_history(test)):
            return Reading()
        unused = {name: getattr(Reading, name) for name in _TRAINING_ONLY}
        return replace(self._settings.reading, **unused)

    def _search(self) -> Decomposition:
        search, history = self._plan()
        checkpoints = self._run and self._run.claim(self._identity, self._settings.overwrite)
        if len(search.names) < 2 or history.events < 2:
            return Decomposition()
        known = dict(checkpoints.load()) if checkpoints else {}
        if known:
            self._progress(Note(f"Carrying on: {len(known):,} slices are already searched."))
        if history.nbytes > _PROCESS_BYTES and self._cluster.workers >= _PROCESS_WORKERS:
            self._cluster.prefer_processes()
        most, first_id = self._limits.max_fuds, search.fud_id
        if self._settings.centred:  # Its root is given, and comes on top of the fuds asked for.
            known[()] = centred_root(history, search.fud_id)
            most, first_id = most and most + 1, first_id - 1
        decomposer = Decomposer(history.events, most, first_id)

        def searched(wanted: OpenSlice, finding: Finding | None) -> None:
            worth_saving = finding or wanted.events >= _CHECKPOINT_EVENTS
            if checkpoints and worth_saving and wanted.path not in known:
                checkpoints.save(wanted.path, finding)
            self._progress(Step("induce", decomposer.searched, most or None))

        resident = self._settings.max_resident_events
        Induction(self._cluster, search, history.shards, resident).run(decomposer, known, searched)
        self._candidates = decomposer.candidates
        return decomposer.tree

    def _plan(self) -> tuple[Search, History]:
        """The search, and the history with just the rows that it needs."""
        encoding, limits, priority = self._history.encoding, self._limits, self._settings.priority
        label = self._settings.reading.label_column if priority != "size" else None
        label_valency = encoding[label].valency if label else 1
        if label_valency * limits.max_derived_volume > MAX_TABLE:
            raise InputError(
                f"The label {label!r} has {label_valency:,} values, too many for "
                f"--priority {priority}. Leave out --as-is, or use --priority size."
            )
        if self._history.events * limits.shuffles >= 1 << 32:
            raise InputError(
                f"{self._history.events:,} events times {limits.shuffles} shuffles is more than "
                "can be counted (4.29 billion). Lower --shuffles, or sample with --every."
            )
        valencies = np.array(encoding.select(self._names).valencies, np.int64)
        fud_id = free_fud_id(encoding.names)
        search = Search(
            self._names, valencies, limits, priority, label_valency, fud_id, self._level
        )
        return search, self._history.select([*self._names, label] if label else self._names)

    def _why_empty(self) -> str:
        history = self._history
        if history.events < 2:
            return "the data has fewer than two rows"
        counts = history.select(self._names).counts
        varying = [len(each) for each in counts if np.count_nonzero(each) > 1]
        if len(varying) < 2:
            return "fewer than two of the columns searched have more than one value"
        if (least := int(np.prod(sorted(varying)[:2]))) > self._limits.max_tuple_volume:
            return f"no two columns fit in a tuple unless --max-tuple-volume is at least {least:,}"
        return "the search found no dependence between the columns"

    def _record(self, result: Result) -> dict[str, Any]:
        def place(data: Any) -> str:
            named = isinstance(data, str | PathLike)
            return files.redact(files.absolute(data)) if named else type(data).__name__

        test = self._settings.test
        return {
            "job": self._identity,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "input": {"data": place(self._data), "test": None if test is None else place(test)},
            "settings": self._settings.identity(),
            "versions": {
                "python": platform.python_version(),
                "numpy": np.__version__,
                "numba": numba.__version__,
            },
            **result.to_json(),
        }

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes[text] = None
            self._progress(Note(text))

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self._progress(Step(name))
        start = time.perf_counter()
        with on_compile(self._announce_compiling):
            yield
        self._seconds[name] = round(time.perf_counter() - start, 4)


def _files(result: Result) -> dict[str, bytes]:
    import pyarrow as pa
    import pyarrow.parquet

    contents = {model_file.MODEL_FILE: model_file.dumps(result.model)}
    scores = (SUMMATION, "training", result.summation), (TEST_SUMMATION, "held-out", result.test)
    for name, scored_on, scored in scores:
        if scored:
            tree = {"scored_on": scored_on, **scored.to_json()}
            contents[f"{name}.json"] = json.dumps(tree, indent=2).encode()
            pyarrow.parquet.write_table(scored.to_arrow(), table := pa.BufferOutputStream())
            contents[f"{name}.parquet"] = table.getvalue().to_pybytes()
    return contents
