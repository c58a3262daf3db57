"""Apply a model to rows: the slice that each one ends in, and what that or a read-out predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Encoding
from alignflow.encoding.cells import Cells, blank, to_arrow, to_texts
from alignflow.encoding.columns import unknown_column
from alignflow.errors import InputError
from alignflow.model import Model
from alignflow.model.routing import UNDECIDED, route
from alignflow.options import several
from alignflow.pipeline.ingest import as_history, load_history
from alignflow.pipeline.progress import Progress, Step, quiet
from alignflow.reading import Reading
from alignflow.storage.history import History, Shard, default_shard_events
from alignflow.storage.model_file import as_model
from alignflow.storage.readers import open_source

WHOLE = "all"
"""The slice of an event that no fud can place."""

_BATCH_EVENTS = 1 << 16


class Slices(NamedTuple):
    """Where some events end. Event i is in the slice `numbers[i]` of those described."""

    numbers: NDArray[np.intp]
    names: list[str]
    """`f3s17` is the slice of fud 3's derived state number 17."""
    label_counts: list[tuple[int, ...]]
    """Those of the training events, if they are known."""
    fell_short: NDArray[np.bool_]
    """Whether an unseen value or state stopped the event, which is then in the fud's own slice."""


@dataclass(frozen=True)
class Predictor:
    """Answers for codes under `encoding`, which has just the columns that the model needs."""

    model: Model
    probabilities: bool = False
    """Whether tables give every class's probability."""

    def __post_init__(self) -> None:
        if self.probabilities and not self.classes:
            raise InputError("This model predicts no classes. Leave out --probabilities.")

    @cached_property
    def encoding(self) -> Encoding:
        return self.model.encoding.select(self.model.predictors)

    def read(self, data: Any, reading: Reading, cluster: Cluster | None = None) -> History:
        size = min(default_shard_events(self.encoding), _BATCH_EVENTS)
        reading = replace(reading, blank_rows=True)
        return load_history(
            data, reading, cluster=cluster, encoding=self.encoding, shard_events=size
        )

    def slices(self, codes: Codes) -> Slices:
        tree = self.model.decomposition
        nodes, states = route(tree, codes, self.encoding.rows)
        ends, index = np.unique(nodes.astype(np.int64) << 32 | states + 1, return_inverse=True)
        found = [self.slice_at(end >> 32, end % (1 << 32) - 1) for end in ends.tolist()]
        names, counts, fell_short = map(list, zip(*found, strict=True))
        return Slices(index, names, counts, np.array(fell_short)[index])

    def respond(self, shard: Shard) -> NDArray[np.float64]:
        """Quantities (events,), or probabilities (events, classes). The model needs a label."""
        return np.concatenate([*map(self._responses, _batches(shard))])

    def tabulate(self, shard: Shard) -> pa.Table:
        return pa.concat_tables(map(self._table, _batches(shard)))

    def _responses(self, codes: Codes) -> NDArray[np.float64]:
        if readout := self.model.readout:
            return readout.respond(readout.scores(readout.codes(codes, self.encoding.rows)))
        slices = self.slices(codes)
        counts = np.array(slices.label_counts, np.float64)
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))[slices.numbers]

    def _table(self, codes: Codes) -> pa.Table:
        slices, figures = self.slices(codes), {}
        if self.classes:
            chances = self._responses(codes)
            prediction = self.classes.take(to_arrow(chances.argmax(axis=1)))
            figures["probability"] = to_arrow(chances.max(axis=1))
            values = self.model.encoding[str(self.model.label)].values
            for value, own in zip(values * self.probabilities, chances.T, strict=False):
                figures[f"probability_{value}"] = to_arrow(own)
        elif self.model.readout:
            prediction = to_arrow(self._responses(codes))
        else:
            prediction = pa.nulls(codes.shape[1], pa.string())
        names = to_texts(slices.names).take(to_arrow(slices.numbers))
        columns = {"prediction": prediction, "slice": names, **figures}
        columns["note"] = self._notes(codes, slices.fell_short)
        return pa.Table.from_arrays([*columns.values()], [*columns])

    def slice_at(self, position: int, state: int) -> tuple[str, tuple[int, ...], bool]:
        """The name, label counts and `fell_short` of an event that a route leaves here."""
        tree = self.model.decomposition
        if position == UNDECIDED:
            return WHOLE, (), False
        node = tree[position]
        counts = node.label_counts.get(state, ())
        if state != UNDECIDED and (any(counts) or not self.counted):
            return f"f{node.id}s{state}", counts, False
        if node.parent is None:
            return WHOLE, tuple(map(sum, zip(*node.label_counts.values(), strict=True))), True
        return *self.slice_at(node.parent, tree.state_number(position))[:2], True

    def _notes(self, codes: Codes, fell_short: NDArray[np.bool_]) -> pa.Array:
        """Name the columns that have an unseen value, or else say that the state is new."""
        unseen = np.greater_equal(codes, np.array(self.encoding.valencies, codes.dtype)[:, None])
        rows, events = np.flatnonzero(unseen.any(axis=1)), np.flatnonzero(unseen.any(axis=0))
        patterns, inverse = np.unique(unseen[np.ix_(rows, events)], axis=1, return_inverse=True)
        listed = (", ".join(self.encoding.names[row] for row in rows[each]) for each in patterns.T)
        notes = to_texts(["", "unseen state", *(f"unseen value in {names}" for names in listed)])
        index = fell_short.astype(np.int64)
        index[events] = 2 + inverse.ravel()
        return blank(notes.take(to_arrow(index)), to_arrow(index == 0))

    @cached_property
    def counted(self) -> bool:
        """Whether the tree has label counts."""
        tree = self.model.decomposition
        return bool(tree) and any(map(any, tree[0].label_counts.values()))

    @cached_property
    def classes(self) -> pa.Array | None:
        """The label's values, as numbers if they are such, when the model predicts one of them."""
        model = self.model
        if model.label is None or not (model.readout.classifies if model.readout else self.counted):
            return None
        label = model.encoding[model.label]
        if label.kind != "number" or not np.isfinite(numbers := label.quantities("number")).all():
            return to_texts(label.values)
        return to_arrow(numbers if any(numbers % 1) else numbers.astype(np.int64))


def predict(
    model: Any, data: Any, *, probabilities: bool = False, carry: Sequence[str] = (), **options: Any
) -> pa.Table:
    """Give one row for each row of `data`, in order: `prediction`, `slice` and more.

    Args:
        model: a model, or where to load one from.
        data: a path or URL, or a pandas, Polars, Arrow or NumPy table.
        probabilities: add each class's probability.
        carry: columns of the data to copy, as text.
        options: how to read the data, such as `delimiter=";"`.
    """
    predictor = Predictor(as_model(model), probabilities)
    carry = several(carry)
    with Cluster() as cluster:
        return pa.concat_tables(predictions(predictor, data, Reading.of(**options), cluster, carry))


def predictions(
    predictor: Predictor,
    data: Any,
    reading: Reading,
    cluster: Cluster,
    carry: Sequence[str] = (),
    progress: Progress = quiet,
) -> Iterator[pa.Table]:
    """Yield the predictions a shard at a time, so that the data need not fit in memory."""
    progress(Step("ingest"))
    copies = _copies(data, reading, [*dict.fromkeys(carry)]) if carry else None
    shards = predictor.read(data, reading, cluster).shards
    ahead: list[pa.Table] = []
    for done, table in enumerate(cluster.stream(predictor.tabulate, shards), 1):
        if copies:
            while sum(len(batch) for batch in ahead) < len(table):
                ahead.append(next(copies))
            copied = pa.concat_tables(ahead)
            ahead = [copied[len(table) :]]
            for position, name in enumerate(copied.column_names):
                title = f"input_{name}" if name in table.column_names else name
                table = table.add_column(position, title, copied[name][: len(table)])
        progress(Step("predict", done, len(shards)))
        yield table


def _copies(data: Any, reading: Reading, names: list[str]) -> Iterator[pa.Table]:
    """Some columns as text, in batches of any size."""
    if as_history(data):
        raise InputError("A history keeps no cells for --carry. Give the original data.")
    source = open_source(data, replace(reading, blank_rows=True), split=False)
    for name in sorted({*names} - {*source.columns}):
        raise InputError(f"{source.name}: {unknown_column(name, source.columns)}")

    def as_text(batch: pa.Table) -> pa.Table:
        cells = (Cells.of(name, batch[name]).spelled().to_arrow() for name in names)
        return pa.Table.from_arrays([each.cast(pa.string()) for each in cells], names)

    return (as_text(batch) for piece in source.pieces for batch in piece(names))


def _batches(shard: Shard) -> Iterator[Codes]:
    codes = shard.read()
    return (codes[:, at : at + _BATCH_EVENTS] for at in range(0, shard.events, _BATCH_EVENTS))
