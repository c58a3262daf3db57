"""Labelled events in memory, from any data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Column, Encoding
from alignflow.encoding.cells import Cells
from alignflow.encoding.images import IMAGES, Images, images_of
from alignflow.encoding.spelling import MISSING, OTHER
from alignflow.errors import InputError
from alignflow.learning.features import in_intervals
from alignflow.learning.recipe import Recipe
from alignflow.learning.target import Target
from alignflow.pipeline.ingest import as_history, load_history
from alignflow.pipeline.progress import Note, Progress, quiet
from alignflow.pipeline.rows import open_rows
from alignflow.pipeline.settings import Settings
from alignflow.reading import Reading
from alignflow.storage.history import History
from alignflow.storage.readers import open_source

MAX_CLASSES = 1000
MAX_EVENTS, MAX_CELLS = 2_000_000, 1 << 27
"""The most rows to learn from, and rows times columns and classes. Larger data is sampled."""
BLANKS = (MISSING, "")
"""How a missing label is spelled: in a tidied column, and in one taken as it is."""
_FEW_NUMBERS = 20
_WIDEST = 1e30  # Terms have single precision.

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Examples:
    """The `codes` of the predicting columns and the label, which is the last of `encoding`."""

    encoding: Encoding
    codes: Codes
    target: Target
    images: Images | None = None
    """The bytes beneath the codes, if the columns are just the pixels of images."""

    @property
    def label(self) -> Column:
        return self.encoding.columns[-1]

    @property
    def predictors(self) -> Encoding:
        return replace(self.encoding, columns=self.encoding.columns[:-1])

    @classmethod
    def of(
        cls,
        history: History,
        label: Column,
        labels: NDArray[Any],
        target: Target,
        chosen: Mask,
        source: tuple[Any, Reading],
    ) -> Self:
        """Join the `chosen` events of a history to their labels. It was read from `source`."""
        own = history.encoding
        columns = [in_intervals(column) for column in own.columns if column.name != label.name]
        if not columns:
            raise InputError(f"There is no column to predict {label.name!r} from.")
        predictors, encoding = (replace(own, columns=(*columns, *last)) for last in ([], [label]))
        blocks = (shard.read().T for shard in history.under(predictors).shards)
        codes = np.empty((len(encoding.columns), len(target)), encoding.dtype)
        codes[:-1], codes[-1] = _among(blocks, chosen).T, labels
        return cls(encoding, codes, target, _images(predictors, codes[:-1], chosen, *source))


def load_examples(
    data: Any, settings: Settings, recipe: Recipe, cluster: Cluster, progress: Progress
) -> Examples:
    """Read data that holds its label, and decide whether that is a class or a quantity."""
    reading = replace(settings.reading, keep=(*settings.reading.keep, *settings.var))
    if as_history(data):
        reading = replace(reading, buckets=Reading.buckets)
    if (name := reading.label_column) is None:
        raise InputError("Training needs a label. Add --label COLUMN, or --labels FILE.")
    history = load_history(data, reading, cluster=cluster, progress=progress)
    if recipe.task == "classify" and history.encoding[name].edges:
        reading = replace(reading, types=(*reading.types, f"{name}=category"))
        history = load_history(data, reading, cluster=cluster, progress=progress)
    history = history.select([*settings.var, name]) if settings.var else history
    for line in history.encoding.report():
        progress(Note(line))
    label, (labels,) = history.encoding[name], history.select([name]).read_all()
    task = recipe.task or ("regress" if recipe.log or _is_quantity(label, reading) else "classify")
    if task == "regress":
        quantities = _quantities(data, reading, label, labels)
        chosen = choose(np.isfinite(quantities), history, 1, recipe.seed, progress)
        labels, target = labels[chosen], quantity_target(quantities[chosen], recipe.log)
        what = "a quantity. Add --task classify if its values are classes"
    else:
        known = np.array([value not in BLANKS for value in label.values])[labels]
        chosen = choose(known, history, min(label.valency, MAX_CLASSES), recipe.seed, progress)
        present, labels = np.unique(labels[chosen], return_inverse=True)
        label = replace(label, values=tuple(label.values[code] for code in present))
        target = class_target(labels, label)
        remedy = ". Add --task regress if it is a quantity" * (label.kind == "number")
        named = f" ({', '.join(label.values)})" if label.valency <= 10 else ""
        what = f"one of {label.valency:,} classes{named}{remedy}"
    if recipe.task is None:
        progress(Note(f"Predicting {name} as {what}."))
    return Examples.of(history, label, labels, target, chosen, (data, reading))


def choose(
    labelled: Mask, history: History, outputs: int, seed: int, progress: Progress = quiet
) -> Mask:
    """The events to learn from: those with a label, or as many of them as fit."""
    events, width = np.flatnonzero(labelled), len(history.encoding.columns) + outputs
    most = min(MAX_CELLS // width, MAX_EVENTS)
    if len(events) < 2:
        raise InputError(f"Training needs two rows with a label, and there are {len(events)}.")
    if len(events) < len(labelled):
        progress(Note(f"Rows left out for want of a label: {len(labelled) - len(events):,}."))
    if len(events) <= most:
        return labelled
    progress(Note(f"Learning from {most:,} of {len(events):,} rows, drawn at random."))
    chosen = np.zeros_like(labelled)
    chosen[np.random.default_rng(seed).choice(events, most, replace=False)] = True
    return chosen


def class_target(labels: NDArray[Any], label: Column) -> Target:
    if label.valency == 1:
        raise InputError(f"Every row has one class, {label.values[0]!r}. Training needs two.")
    if label.valency > MAX_CLASSES:
        raise InputError(
            f"The label {label.name!r} has {label.valency:,} classes, and the limit is "
            f"{MAX_CLASSES:,}. Check that it is the right column, or join rare classes."
        )
    return Target.of_classes(labels, label.valency)


def quantity_target(quantities: NDArray[np.float64], log: bool) -> Target:
    if log and quantities.min() <= 0:
        raise InputError(f"--log needs a label above 0, and one is {quantities.min():g}.")
    if not (log or np.ptp(quantities) == 0 or 1 / _WIDEST < np.ptp(quantities) < _WIDEST):
        raise InputError(
            f"The label's range must be from {1 / _WIDEST:g} to {_WIDEST:g}. Rescale it."
        )
    return Target.of_quantities(quantities, log)


def read_quantities(data: Any, reading: Reading, name: str) -> NDArray[np.float64]:
    """A column's own numbers, which a history does not keep, with NaN for any that is missing."""
    with open_rows(data, reading, encoding=Encoding((Column(name, (), "number"),))) as rows:
        return np.concatenate([Cells.of(name, each.load()[name]).expand() for each in rows.batches])


def _is_quantity(label: Column, reading: Reading) -> bool:
    if label.edges or label.kind != "number":
        return bool(label.edges)
    numbers = label.quantities("number")
    numbers = numbers[np.isfinite(numbers)]
    many = len(numbers) > _FEW_NUMBERS and reading.labels is None
    return len(numbers) > 2 and (many or any(numbers % 1))


def _quantities(
    data: Any, reading: Reading, label: Column, labels: NDArray[Any]
) -> NDArray[np.float64]:
    if label.kind == "date":
        raise InputError(
            f"{label.name!r} holds dates. Predict a number, such as days from a start."
        )
    if label.edges:
        return read_quantities(data, reading, label.name)
    numbers = label.quantities("number")
    for value, number in zip(label.values, numbers, strict=True):
        if np.isnan(number) and value not in (*BLANKS, OTHER):
            raise InputError(f"Regression needs numbers, but {label.name!r} holds {value!r}.")
    return np.asarray(numbers[labels])


def _among(blocks: Iterable[NDArray[Any]], chosen: Mask) -> NDArray[Any]:
    """The chosen rows of consecutive blocks, holding only one whole block at a time."""
    parts, start = [], 0
    for block in blocks:
        own = chosen[start : (start := start + len(block))]
        parts.append(block if own.all() else block[own])
    return np.concatenate(parts)


def _images(
    encoding: Encoding, codes: Codes, chosen: Mask, data: Any, reading: Reading
) -> Images | None:
    pixels = encoding.pixels
    if not pixels or pixels.cells or not pixels.shape:
        return None
    if encoding.names != pixels.names(pixels.shape):
        return None
    if as_history(data):  # Only the values are left, so each stands for the middle of its range.
        shades = ((np.arange(pixels.values) + 0.5) * pixels.levels / pixels.values).astype(np.uint8)
        shades[0] = 0
        return shades[codes.T].reshape(-1, *pixels.shape)
    pieces = open_source(data, reading).pieces
    return _among((images_of(batch) for piece in pieces for batch in piece([IMAGES])), chosen)
