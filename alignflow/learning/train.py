"""Training as one call, from any data to a run directory."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.kernels.jit import on_compile
from alignflow.learning.examples import BLANKS, Examples, load_examples, read_quantities
from alignflow.learning.fit import fit
from alignflow.learning.recipe import BUCKETS, Recipe
from alignflow.learning.target import Figures, figures_of
from alignflow.model import Model
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.job import COMPILING
from alignflow.pipeline.plan import held_out_reading
from alignflow.pipeline.predict import Predictor
from alignflow.pipeline.progress import Note, Progress, quiet
from alignflow.pipeline.publish import result_files, run_record
from alignflow.pipeline.result import Result
from alignflow.pipeline.settings import Settings
from alignflow.reading import Reading
from alignflow.storage import files, model_file
from alignflow.storage.history import History, digest_of
from alignflow.storage.run import Run

_FOR_INDUCE_ONLY = ("priority", "classic", "region_model", "region_fuds", "offsets", "centred")


@dataclass(frozen=True)
class Training:
    """A trained model and how well it does: `accuracy` and `log_loss`, or `rmse` and `mae`.

    Attributes:
        events: those that it learned from.
        validation: from the cross-validation that chose its settings, which flatters it a little.
        test: on held-out events, if there were any.
    """

    model: Model
    events: int
    validation: Figures | None
    test: Figures | None
    run: str | None
    seconds: Mapping[str, float]

    def to_json(self) -> dict[str, Any]:
        own = {entry.name: getattr(self, entry.name) for entry in fields(self)[1:]}
        task = "classify" if self.model.readout and self.model.readout.classifies else "regress"
        return {
            "label": self.model.label,
            "task": task,
            "fingerprint": self.model.fingerprint,
        } | own

    def _repr_html_(self) -> str:
        from alignflow.report.page import Report

        return Report(self)._repr_html_()


def train(
    data: Any,
    out: files.Location | None = None,
    *,
    test_labels: str | None = None,
    cluster: Cluster | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> Training:
    """Train a model that predicts a label from the other columns and their induced slices.

    Args:
        data: a path or URL, or a pandas, Polars, Arrow or NumPy table.
        out: a run directory to write.
        test_labels: the labels of `test`, if the data's come from a file of their own.
        cluster: open workers to use, in place of the cluster options.
        progress: called with each `Step` and `Note`; `print` will do.
        options: the long options of `alignflow train`, with underscores: `label="price"`,
            `log=True`, `method="tree"`, `test=held_out` and so on.
    """
    recipe, settings = _gather(options)
    if settings.test is not None and (settings.reading.labels is None) != (test_labels is None):
        raise InputError("With --test, give both --labels and --test-labels, or neither.")
    run, start = None if out is None else Run(out), time.perf_counter()
    compiling = on_compile(cache(lambda: progress(COMPILING)))
    with compiling, nullcontext(cluster) if cluster else settings.cluster() as workers:
        examples = load_examples(data, settings, recipe, workers, progress)
        held_out = _held_out(examples, settings, test_labels, workers)
        job = _identity(examples, recipe)
        seconds = {"ingest": round(time.perf_counter() - start, 4)}
        if run and not settings.overwrite and run.holds(job):
            progress(Note("This run is already finished; its model is unchanged."))
            model = model_file.loads(run.read(model_file.MODEL_FILE), run.url)
            scored, validation = None, run.record()["training"]["validation"]
        else:
            scored, validation = fit(examples, recipe, workers, progress)
            model = scored.model
        seconds["train"] = round(time.perf_counter() - start - seconds["ingest"], 4)
        test = _score(model, *held_out, workers) if held_out else None
    place = files.redact(run.url) if run else None
    training = Training(model, len(examples.target), validation, test, place, seconds)
    if run and scored:
        result = Result(scored, None, place, tuple(model.encoding.report()), seconds, 0)
        record = run_record(job, data, settings, result) | {"training": training.to_json()}
        run.write(record, result_files(result), settings.overwrite)
    return training


def _gather(options: Mapping[str, Any]) -> tuple[Recipe, Settings]:
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(given.keys() & _FOR_INDUCE_ONLY):
        raise InputError(f"The option {name!r} is for induce. Training does not take it.")
    own = {entry.name: given.pop(entry.name) for entry in fields(Recipe) if entry.name in given}
    settings = Settings.of(**{"reading": Reading(buckets=BUCKETS), **given})
    return Recipe(**{"limits": settings.limits, **own}), settings


def _identity(examples: Examples, recipe: Recipe) -> dict[str, Any]:
    """All that decides the model. The order of the rows is part of it."""
    target, grey = examples.target, [] if examples.images is None else [examples.images]
    digests = [digest_of(each.ravel().data) for each in (examples.codes, target.values, *grey)]
    content = digests, target.centre, target.scale, examples.encoding.to_json(decisions=False)
    identity = {"data": digest_of(repr(content).encode()), "label": examples.label.name}
    task = "classify" if target.classifies else "regress"
    return identity | asdict(replace(recipe, task=task)) | {"release": version("alignflow")}


def _held_out(
    examples: Examples, settings: Settings, labels: str | None, cluster: Cluster
) -> tuple[History, NDArray[np.float64]] | None:
    """The test events and their labels, NaN where missing. They are read first, to fail early."""
    if (data := settings.test) is None:
        return None
    label, reading = examples.label, held_out_reading(settings)
    reading = replace(reading, label=label.name, labels=labels)
    history = load_history(data, reading, cluster=cluster, encoding=examples.predictors)
    if examples.target.classifies:
        wanted = Encoding(
            (replace(label, values=(*label.values, BLANKS[label.kind == "spelling"])),)
        )
        (codes,) = load_history(data, reading, cluster=cluster, encoding=wanted).read_all()
        truth = np.where(codes == label.valency, np.nan, codes)
    else:
        truth = read_quantities(data, reading, label.name)
    if not np.isfinite(truth).any():
        raise InputError(f"No row of the test data has a value for {label.name!r}.")
    return history, truth


def _score(model: Model, history: History, truth: NDArray[np.float64], cluster: Cluster) -> Figures:
    predictor = Predictor(model)
    shards = history.under(predictor.encoding).shards
    responses = np.concatenate(cluster.map(predictor.respond, shards))
    return figures_of(responses[np.isfinite(truth)], truth[np.isfinite(truth)])
