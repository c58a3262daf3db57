"""Score a model: at each node, its slice's derived alignment less that of a fresh shuffle.

The history is read once, for counts that add across shards. Shuffles need only those counts.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.kernels.columns import value_counts
from alignflow.measures.alignment import table_alignment
from alignflow.measures.shuffle import Shuffle, shuffle_key
from alignflow.model import Decomposition, Model
from alignflow.model.fud import MAX_TABLE
from alignflow.model.routing import Program, descend
from alignflow.options import check_whole
from alignflow.pipeline.ingest import load_history
from alignflow.reading import Reading
from alignflow.storage.files import Location
from alignflow.storage.history import History, Shard
from alignflow.storage.model_file import as_model

if TYPE_CHECKING:
    import pyarrow as pa

MAX_SHUFFLES = 1000
_TASK_CELLS = 1 << 25  # Codes that one task shuffles and derives: some 30 MB and 30 ms.

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class NodeScore:
    """One node of a summation tree.

    Attributes:
        fud: its fud id; `parent` is its parent's.
        state: the values of the parent's derived variables in its slice.
        columns: those that its fud reads.
        events: those that reach it.
        unseen: those of them that stop here, unscored, with a value that the model has not seen.
        density: the alignment over the mean valency of its derived variables.
    """

    fud: int | str
    parent: int | str | None
    state: str
    columns: tuple[str, ...]
    events: int
    unseen: int
    alignment: float
    density: float


@dataclass(frozen=True)
class Summation:
    """A summation tree, with `nodes` in the order of the model's.

    `model` is the scored model, with its nodes' events and label counts taken from this history.
    """

    model: Model
    nodes: tuple[NodeScore, ...]
    events: int
    shuffles: int
    seed: int

    @property
    def alignment(self) -> float:
        return sum((node.alignment for node in self.nodes), 0.0)

    @property
    def density(self) -> float:
        return sum((node.density for node in self.nodes), 0.0)

    @property
    def unseen(self) -> int:
        return sum(node.unseen for node in self.nodes)

    def to_json(self) -> dict[str, Any]:
        totals = ("alignment", "density", "events", "unseen", "shuffles", "seed")
        nodes = [asdict(node) for node in self.nodes]
        return {name: getattr(self, name) for name in totals} | {"nodes": nodes}

    def to_arrow(self) -> pa.Table:
        import pyarrow as pa
        import pyarrow.json as pa_json

        numbered = all(isinstance(node.fud, int) for node in self.nodes)
        ids = pa.int64() if numbered else pa.string()
        types = {"fud": ids, "parent": ids, "state": pa.string(), "columns": pa.list_(pa.string())}
        types |= dict.fromkeys(("events", "unseen"), pa.int64())
        types |= dict.fromkeys(("alignment", "density"), pa.float64())
        # Given Python objects, Arrow would import pandas, which takes longer than a small job.
        lines = "".join(f"{json.dumps(vars(node))}\n" for node in self.nodes).encode() or b"\n"
        return pa_json.read_json(
            pa.BufferReader(lines),
            pa_json.ReadOptions(use_threads=False, block_size=len(lines)),
            pa_json.ParseOptions(explicit_schema=pa.schema(types)),
        )


class _Tally(NamedTuple):
    """What one node's slice adds up to."""

    unseen: int
    values: Counts
    """The `value_counts` of the fud's underlying variables."""
    derived: Counts
    labels: dict[int, int]
    """Events by derived state times (the label's valency + 1) plus label."""


class _Piece(NamedTuple):
    """Some blocks of one node's shuffle."""

    position: int
    program: Program
    volume: int
    shuffle: Shuffle
    blocks: range


def score(
    model: Model | Location,
    data: Any,
    reading: Reading | None = None,
    cluster: Cluster | None = None,
    *,
    shuffles: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Summation:
    """Score a model on a file, a stored history or a data frame. `options` amend `reading`."""
    model = as_model(model)
    reading, encoding = Reading.of(reading, **options), model.encoding.select(model.columns)
    history = load_history(data, reading, cluster=cluster, encoding=encoding)
    return summation(model, history, cluster, shuffles=shuffles, seed=seed)


def summation(
    model: Model,
    history: History,
    cluster: Cluster | None = None,
    *,
    shuffles: int | None = None,
    seed: int = 0,
) -> Summation:
    """Score a model on a history that has its encoding.

    `shuffles` defaults to as many as the model's search used. Whatever the seed, they are not the
    search's own.
    """
    tree, cluster = model.decomposition, cluster or Cluster(1)
    shuffles = model.limits.get("shuffles", 1) if shuffles is None else shuffles
    check_shuffles(shuffles)
    tallies = _tally(model, history, cluster)
    scores = [0.0] * len(tree)
    tables = chain.from_iterable(cluster.stream(_shuffle, _tasks(tree, tallies, shuffles, seed)))
    for position, parts in groupby(tables, key=lambda part: part[0]):
        shape = tree[position].fud.shape
        sample, shuffled = (
            tallies[position].derived,
            reduce(np.add, (table for _, table in parts)) / shuffles,
        )
        scores[position] = table_alignment(sample, shape) - table_alignment(shuffled, shape)
    counted = _with_counts(model, tallies)
    nodes = (_node_score(counted, at, tallies.get(at), each) for at, each in enumerate(scores))
    return Summation(counted, tuple(nodes), history.events, shuffles, seed)


def check_shuffles(shuffles: int) -> None:
    check_whole("shuffles", shuffles, 1, MAX_SHUFFLES)


def _tally(model: Model, history: History, cluster: Cluster) -> Mapping[int, _Tally]:
    """Count the slice of every node that an event reaches, in one pass."""
    for node in model.decomposition:
        if node.fud.volume > MAX_TABLE:
            raise InputError(
                f"Fud {node.id} has more than {MAX_TABLE:,} derived states, too many to score."
            )
    label = model.label if model.label and model.label in history.encoding else None
    for name in (*model.columns, *([label] if label else ())):
        if history.encoding[name].values != model.encoding[name].values:
            raise InputError(f"Column {name!r} is not encoded as the model encodes it.")
    if not (model.decomposition and history.shards):
        return {}
    rows = history.encoding.rows
    labels = (rows[label], model.encoding[label].valency + 1) if label else None
    found = cluster.sum(partial(_tally_shard, model.decomposition, rows, labels), history.shards)
    return {position: _Tally(*found[position]) for position in sorted(found)}


def _tally_shard(
    tree: Decomposition, rows: Mapping[str, int], label: tuple[int, int] | None, shard: Shard
) -> dict[int, tuple[int, Counts, Counts, dict[int, int]]]:
    codes, tallies = shard.read(), {}
    for position, visit in descend(tree, codes, rows):
        fud, labels = tree[position].fud, {}
        if label:
            cells = visit.states.astype(np.int64) * label[1] + codes[label[0]][visit.events]
            found, counts = np.unique(cells, return_counts=True)
            labels = dict(zip(found.tolist(), counts.tolist(), strict=True))
        values = value_counts(visit.underlying, Program.of(fud).valencies)
        derived = np.bincount(visit.states, minlength=fud.volume)
        tallies[position] = len(visit.undecided), values, derived, labels
    return tallies


def _tasks(
    tree: Decomposition, tallies: Mapping[int, _Tally], copies: int, seed: int
) -> Iterator[list[_Piece]]:
    """Cut large shuffles up and batch small ones, so that all tasks are of about one size."""
    task: list[_Piece] = []
    cells = 0
    for position, found in tallies.items():
        fud, events = tree[position].fud, int(found.derived.sum())
        if not events or len(fud.derived) < 2:
            continue
        program = Program.of(fud)
        key = shuffle_key(seed, [*map(tree.state_number, tree.path(position)[1:])], "summation")
        shuffle = Shuffle(fud.underlying, program.valencies, found.values, key, copies)
        block_cells = min(events, shuffle.block_events) * len(fud.variables)
        step = max(_TASK_CELLS // block_cells, 1)
        for start in range(0, shuffle.blocks, step):
            blocks = range(start, min(start + step, shuffle.blocks))
            task.append(_Piece(position, program, fud.volume, shuffle, blocks))
            cells += len(blocks) * block_cells + 8 * fud.volume
            if 2 * cells > _TASK_CELLS:
                yield task
                task, cells = [], 0
    if task:
        yield task


def _shuffle(task: Sequence[_Piece]) -> list[tuple[int, Counts]]:
    tables = []
    for position, program, volume, shuffle, blocks in task:
        states = program.states(shuffle.codes(blocks.start, blocks.stop))
        tables.append((position, np.bincount(states, minlength=volume)))
    return tables


def _with_counts(model: Model, tallies: Mapping[int, _Tally]) -> Model:
    width = model.encoding[model.label].valency + 1 if model.label else 1
    nodes = []
    for position, node in enumerate(model.decomposition):
        events, rows = 0, dict[int, list[int]]()
        if found := tallies.get(position):
            events = int(found.derived.sum()) + found.unseen
            for cell in sorted(found.labels):
                rows.setdefault(cell // width, [0] * width)[cell % width] = found.labels[cell]
        labels = {state: tuple(row[:-1]) for state, row in rows.items()}  # Less unseen labels.
        nodes.append(replace(node, events=events, label_counts=labels))
    return replace(model, decomposition=Decomposition(nodes))


def _node_score(model: Model, position: int, found: _Tally | None, alignment: float) -> NodeScore:
    tree = model.decomposition
    node, name = tree[position], int if tree.numbered else str
    return NodeScore(
        fud=name(node.id),
        parent=None if node.parent is None else name(tree[node.parent].id),
        state=" ".join(tree.condition(position).values()),
        columns=node.fud.underlying,
        events=node.events or 0,
        unseen=found.unseen if found else 0,
        alignment=alignment,
        density=alignment / node.fud.mean_valency,
    )
