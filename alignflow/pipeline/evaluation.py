"""Judge a model by its leaves: how well they predict a label, and tell events from a shuffle."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import fsum, log
from typing import Any

import numpy as np

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.model import Decomposition, Fud, Model
from alignflow.model.routing import descend
from alignflow.pipeline.counting import View
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.summation import check_shuffles
from alignflow.reading import Reading
from alignflow.storage.files import Location
from alignflow.storage.history import History, Shard
from alignflow.storage.model_file import as_model

Leaf = tuple[int, ...]
"""The position of each node that an event reaches, each followed by its derived state there."""

TIES = ("smallest", "largest")
_UNSEEN = (1 << 32) - 1


@dataclass(frozen=True)
class Evaluation:
    """Each leaf predicts the commonest label of the labelling events in it.

    Attributes:
        events: those of the test.
        effective: test events whose leaf holds a labelling event. The rest count as wrong.
        matches: test events that have their leaf's label.
        label_entropy: of the labelling events, given their leaves.
        proxy: the `likelihood_proxy` of the labelling events.
    """

    events: int
    effective: int
    matches: int
    label_entropy: float
    proxy: float | None

    @property
    def accuracy(self) -> float:
        return self.matches / self.events

    def to_json(self) -> dict[str, Any]:
        return {"accuracy": self.accuracy, **asdict(self)}


def evaluate(
    model: Model | Location,
    data: Any,
    test: Any,
    reading: Reading | None = None,
    cluster: Cluster | None = None,
    *,
    test_labels: str | None = None,
    test_every: int = 1,
    ties: str = "smallest",
    shuffles: int = 1,
    seed: int = 0,
    **options: Any,
) -> Evaluation:
    """Label a model's leaves from `data`, and score them on `test`. `options` amend `reading`.

    The label is by default the model's own. Of labels that tie, a leaf takes the `smallest` or
    the `largest`.
    """
    if ties not in TIES:
        raise InputError(f"--ties is {ties!r}: give {' or '.join(TIES)}.")
    check_shuffles(shuffles)
    model = as_model(model)
    reading, cluster = Reading.of(reading, **options), cluster or Cluster(1)
    reading = replace(reading, label=reading.label or model.label)
    if (label := reading.label_column) is None:
        raise InputError("The model has no label. Add --label COLUMN, or --labels FILE.")
    if label in model.columns:
        raise InputError(f"The model reads {label!r}, so it cannot be tested on it.")
    if reading.labels and not test_labels:
        raise InputError("The test data needs its labels too. Add --test-labels FILE.")
    history = load_history(
        data, reading, cluster=cluster, fixed=model.encoding.select(model.columns)
    )
    history = history.select([*model.columns, label])
    reading = replace(reading, labels=test_labels, every=test_every, augment=0)
    held_out = load_history(test, reading, cluster=cluster, encoding=history.encoding)

    known, asked = (_label_counts(model, each, label, cluster) for each in (history, held_out))
    sign = 1 if ties == "largest" else -1
    modes = {leaf: max(row, key=lambda at: (row[at], sign * at)) for leaf, row in known.items()}
    entropy = fsum(_sized_entropy(row.values()) for row in known.values()) / history.events
    return Evaluation(
        events=held_out.events,
        effective=sum(sum(row.values()) for leaf, row in asked.items() if leaf in known),
        matches=sum(row.get(modes[leaf], 0) for leaf, row in asked.items() if leaf in known),
        label_entropy=entropy,
        proxy=likelihood_proxy(model, history, cluster, shuffles=shuffles, seed=seed),
    )


def likelihood_proxy(
    model: Model,
    history: History,
    cluster: Cluster | None = None,
    *,
    shuffles: int = 1,
    seed: int = 0,
) -> float | None:
    """How much the leaves tell real events from shuffled ones: their mutual information, sized.

    With one shuffle it lies between 0 and 2 ln 2 times the events. A history with a value that the
    model has not seen cannot be shuffled, and gives None.
    """
    if not model.decomposition:
        return 0.0
    history, cluster = history.select(model.columns), cluster or Cluster(1)
    if any(counts.sum() < history.events for counts in history.counts):
        return None
    shuffled = View.of(history, Fud(), model.columns).shuffled(shuffles, seed).history
    real, noise = (
        Counter({leaf: row[0] for leaf, row in _label_counts(model, each, None, cluster).items()})
        for each in (history, shuffled)
    )
    both, *apart = (_sized_entropy(sizes.values()) for sizes in (real + noise, real, noise))
    return both - sum(apart)


def _sized_entropy(counts: Iterable[int]) -> float:
    size = sum(counts := list(counts))
    return fsum(count * log(size / count) for count in counts)


def _label_counts(
    model: Model, history: History, label: str | None, cluster: Cluster
) -> dict[Leaf, dict[int, int]]:
    """The events in each leaf, by the code of their label; without a label, all under 0."""
    rows = history.encoding.rows
    return cluster.sum(partial(_count_shard, model.decomposition, rows, label), history.shards)


def _count_shard(
    tree: Decomposition, rows: Mapping[str, int], label: str | None, shard: Shard
) -> dict[Leaf, dict[int, int]]:
    codes = shard.read()
    # In a reduced tree an event may take several paths, so its last node does not name its leaf.
    leaves: list[Leaf] = [()]
    numbers = np.zeros(shard.events, np.int64)
    for position, visit in descend(tree, codes, rows):
        for events, states in ((visit.events, visit.states), (visit.undecided, _UNSEEN)):
            steps, inverse = np.unique(numbers[events] << 32 | states, return_inverse=True)
            numbers[events] = len(leaves) + inverse
            leaves += [(*leaves[step >> 32], position, step & _UNSEEN) for step in steps.tolist()]
    cells, sizes = np.unique_counts(numbers << 32 | (codes[rows[label]] if label else 0))
    counts: dict[Leaf, dict[int, int]] = {}
    for cell, size in zip(cells.tolist(), sizes.tolist(), strict=True):
        counts.setdefault(leaves[cell >> 32], {})[cell & _UNSEEN] = size
    return counts
