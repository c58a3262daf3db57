"""What a report is about: a model, what its run recorded, and its rows if they can be had."""

import json
import os
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from alignflow.cluster import Cluster
from alignflow.encoding import Codes
from alignflow.errors import AlignflowError
from alignflow.learning.train import Training
from alignflow.model import Model
from alignflow.pipeline.ingest import as_history, load_history
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.pipeline.summation import summation
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.history import History, Shard, join_codes
from alignflow.storage.model_file import load_model
from alignflow.storage.run import SUMMATION, TEST_SUMMATION, Run
from alignflow.storage.versions import resolve

Source = files.Location | Model | Result | Training

_SAMPLE_EVENTS, _SAMPLE_CELLS = 200_000, 1 << 26
_PARSING = {entry.name for entry in fields(Reading)} - {"label", "labels", "ignore", "keep"}


@dataclass(frozen=True)
class Subject:
    """Each part but the model may be absent.

    Attributes:
        record: a run's manifest, or as much of one as is known.
        scores: the summation tree on the training events, as it is stored; `test` likewise.
        events: the rows that the model's counts are of.
        sample: those rows, or a random part of very many.
        other_rows: whether they differ from the ones that the model was fitted to.
        unreadable: why the run's data could not be read.
    """

    model: Model
    run: str | None = None
    record: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] | None = None
    test: dict[str, Any] | None = None
    events: int | None = None
    sample: History | None = None
    other_rows: bool = False
    unreadable: str | None = None

    @classmethod
    def of(cls, source: Source, data: Any, labels: str | None, cluster: Cluster) -> Self:
        """Data that is asked for must be readable. A run's own data may have gone."""
        subject = cls._recorded(source)
        if data is None and isinstance(source, Result):
            data = source.history
        if data is not None:
            return subject._with_rows(data, labels, cluster)
        if not (inputs := subject.record.get("input")):
            return subject
        if not (os.path.isabs(inputs["data"]) or "://" in inputs["data"]):
            return replace(subject, unreadable="It was given in memory, not as a file.")
        try:
            return subject._with_rows(inputs["data"], labels or inputs.get("labels"), cluster)
        except AlignflowError as error:
            return replace(subject, unreadable=str(error))

    @classmethod
    def _recorded(cls, source: Source) -> Self:
        if isinstance(source, Model):
            tree = source.decomposition
            return cls(source, events=tree[0].events if tree else None)
        if isinstance(source, Result):
            scores = source.summation.to_json()
            test = source.test.to_json() if source.test else None
            return cls(source.model, source.run, source.to_json(), scores, test, source.events)
        if isinstance(source, Training):
            trained = {"training": source.to_json()}
            return cls(source.model, source.run, trained, events=source.events)
        model = load_model(source)
        if not (files.may_be_folder(source) and (run := Run(resolve(source))).finished):
            return cls._recorded(model)
        if f"{SUMMATION}.json" not in (record := run.record())["files"]:  # As `regress` writes.
            return replace(cls._recorded(model), run=run.url)
        training, test = (
            json.loads(run.read(name)) if name in record["files"] else None
            for name in (f"{SUMMATION}.json", f"{TEST_SUMMATION}.json")
        )
        return cls(model, run.url, record, training, test, record["events"])

    def _with_rows(self, data: Any, labels: str | None, cluster: Cluster) -> Self:
        history = self._read(data, labels, cluster)
        model = counted = summation(self.model, history, cluster, shuffles=1).model
        labelled = model.label in history.encoding.names
        same = self.events in (None, history.events) and all(
            old.events in (None, new.events)
            and (not labelled or old.label_counts in ({}, new.label_counts))
            for old, new in zip(self.model.decomposition, counted.decomposition, strict=True)
        )
        if same and model.label and not labelled:
            model = self.model
        sample = _sample(history, cluster)
        return replace(self, model=model, events=history.events, sample=sample, other_rows=not same)

    def _read(self, data: Any, labels: str | None, cluster: Cluster) -> History:
        """Read data as the run did. Labels that were kept apart from it may be left out."""
        encoding, label = self.model.encoding, self.model.label
        if stored := as_history(data):
            reading, labelled = Reading(), label in stored.encoding.names
        else:
            inputs = self.record.get("input")
            labelled = bool(labels) or not (inputs.get("labels") if inputs else encoding.pixels)
            recorded = self.record.get("settings", {})
            given = {name: recorded.get(name) for name in _PARSING}
            reading = Settings.of(**given, label=label if labelled else None, labels=labels).reading
        encoding = encoding.select(name for name in encoding.names if labelled or name != label)
        return load_history(data, reading, cluster=cluster, encoding=encoding)


def _sample(history: History, cluster: Cluster) -> History:
    encoding = history.encoding
    most = min(_SAMPLE_EVENTS, _SAMPLE_CELLS // max(len(encoding.columns), 1))
    thin = partial(_thinned, most / max(history.events, 1))
    return History.of(encoding, join_codes(encoding, cluster.map(thin, history.shards)))


def _thinned(share: float, shard: Shard) -> Codes:
    if share >= 1:
        return shard.read()
    return shard.read().compress(np.random.default_rng(0).random(shard.events) < share, axis=1)
