"""Which columns go together: pair by pair, in groups, and with the label."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from scipy.special import entr

from alignflow.cluster import Cluster
from alignflow.encoding import Column, Encoding
from alignflow.learning.features import grouped
from alignflow.model import Fud, Model
from alignflow.pipeline.counting import View
from alignflow.pipeline.table import Table
from alignflow.pipeline.tuples import MAX_PAIRED_VALUES, Scored, pairwise_alignments
from alignflow.storage.history import History

_MOST_VALUES, _MOST_COLUMNS = 12, 1000
_MAPPED, _GROUPS, _TELLING = 40, 6, 8
_ALL_TRIPLES_COLUMNS = 120
_LEAST_STRENGTH, _KEPT_SHARE = 0.01, 0.95


class Pair(NamedTuple):
    first: str
    second: str
    strength: float


@dataclass(frozen=True)
class Associations:
    """A strength is a pair's content alignment over its columns' entropy: about 1 for a copy.

    Attributes:
        compared: how many columns were.
        names: those with the strongest ties, similar ones side by side.
        groups: the most aligned tuples that share no column, best first.
        telling: the label's strongest pairs.
    """

    compared: int
    names: list[str]
    strengths: NDArray[np.float64]
    groups: list[Scored]
    telling: list[Pair]

    @classmethod
    def of(cls, sample: History, model: Model, cluster: Cluster) -> Self | None:
        history = _coarse(sample, model)
        label, every = model.label, history.encoding.names
        names = [name for name in every if name != label]
        if len(names) < 2:
            return None
        strengths, telling = _strengths(history, cluster), []
        if label in every:  # It comes first.
            pairs = (Pair(label, *each) for each in zip(names, strengths[0, 1:], strict=True))
            telling = [pair for pair in pairs if pair.strength >= _LEAST_STRENGTH]
            telling.sort(key=lambda pair: -pair.strength)
            strengths = strengths[1:, 1:]
        order = _clustered(strengths)
        effort = int(len(names) <= _ALL_TRIPLES_COLUMNS)
        table = Table(history, cluster=cluster)
        groups = [_core(table, each) for each in table.groups(names, top=_GROUPS, effort=effort)]
        groups.sort(key=lambda group: -group.score)
        least = _LEAST_STRENGTH * history.events + 3 * np.sqrt(history.events)  # Beyond chance.
        return cls(
            len(names),
            [names[at] for at in order],
            strengths[np.ix_(order, order)],
            [group for group in groups if group.score >= least],
            telling[:_TELLING],
        )

    @property
    def strongest(self) -> Pair | None:
        first, second = divmod(int(self.strengths.argmax()), len(self.names))
        pair = Pair(self.names[first], self.names[second], self.strengths[first, second])
        return pair if pair.strength >= _LEAST_STRENGTH else None


def _coarse(sample: History, model: Model) -> History:
    """The columns that vary, each with few values: the label, the model's, and others that fit."""
    encoding, read, codes = sample.encoding, {*model.columns}, sample.read_all()
    columns: list[Column] = []
    rows, room = [], MAX_PAIRED_VALUES
    for name in sorted(encoding.names, key=lambda name: (name != model.label, name not in read)):
        row = encoding.index(name)
        counts = np.append(sample.counts[row], sample.events - sample.counts[row].sum())
        lookup = grouped(encoding[name], counts, _MOST_VALUES)
        occurring = np.unique(lookup[counts > 0])
        if 1 < len(occurring) <= room and len(columns) < _MOST_COLUMNS:
            room -= len(occurring)
            columns.append(Column(name, tuple(map(str, occurring))))
            rows.append(occurring.searchsorted(lookup).astype(np.uint8)[codes[row]])
    coarse = np.array(rows, np.uint8).reshape(len(rows), sample.events)
    return History.of(Encoding(tuple(columns)), coarse)


def _core(table: Table, group: Scored) -> Scored:
    """Drop the columns that only ride along."""
    names, whole = list(group.variables), table.content_alignment(group.variables)
    score = whole
    for name in group.variables:
        rest = [other for other in names if other != name]
        if len(rest) > 1 and (without := table.content_alignment(rest)) > _KEPT_SHARE * whole:
            names, score = rest, without
    return Scored(tuple(names), score)


def _strengths(history: History, cluster: Cluster) -> NDArray[np.float64]:
    view = View.of(history, Fud(), history.encoding.names)
    real, noise = (pairwise_alignments(each, cluster) for each in (view, view.shuffled(1, 0)))
    information = [history.events * entr(each / history.events).sum() for each in history.counts]
    return np.asarray((real - noise) / np.sqrt(np.outer(information, information))).clip(0, 1)


def _clustered(strengths: NDArray[np.float64]) -> list[int]:
    ties = np.sort(strengths, axis=1)[:, -3:].sum(axis=1)
    chosen = np.argsort(-ties, kind="stable")[:_MAPPED]
    distances = squareform(1 - np.sqrt(strengths[np.ix_(chosen, chosen)]), checks=False)
    return [*chosen[leaves_list(linkage(distances, "average", optimal_ordering=True))]]
