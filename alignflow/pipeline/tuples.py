"""Searches for tuples among a view's variables, in memory where they fit and otherwise by shard."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from alignflow.cluster import Cluster
from alignflow.cluster.induction import Induction
from alignflow.cluster.search import Search
from alignflow.errors import InputError
from alignflow.kernels.columns import starts_of
from alignflow.measures.states import rank_states
from alignflow.model.names import name_order
from alignflow.options import check_whole
from alignflow.pipeline.counting import Block, View
from alignflow.search.conditional import LabelledEvents, Scores, Tuple, conditional_tuples
from alignflow.search.limits import Limits
from alignflow.search.tuples import aligned_tuples

MAX_PAIRED_VALUES = 1 << 13
MAX_BEAM_WIDTH = 1000
_PASS_STATES = 1 << 22  # Effective states that one pass over the shards may hold.


class Scored(NamedTuple):
    variables: tuple[str, ...]
    score: float


def pairwise_alignments(view: View, cluster: Cluster) -> NDArray[np.float64]:
    starts = starts_of([len(values) for values in view.system.values()])
    if starts[-1] > MAX_PAIRED_VALUES:
        raise InputError(
            f"These variables have {starts[-1]:,} values in all, and the limit for a matrix of "
            f"pairs is {MAX_PAIRED_VALUES:,}. Choose fewer, or let them be bucketed."
        )
    pairs = view.sum(Block.pair_counts, cluster)
    singles = pairs.diagonal().astype(float)
    matrix = np.zeros((len(view.system),) * 2)
    for row in range(len(matrix) - 1):
        own, later = slice(*starts[row : row + 2]), slice(starts[row + 1], None)
        independent = np.outer(singles[own], singles[later]) / view.history.events
        terms = (gammaln(1.0 + pairs[own, later]) - gammaln(1 + independent)).sum(axis=0)
        matrix[row, row + 1 :] = np.add.reduceat(terms, starts[row + 1 : -1] - later.start)
    return matrix + matrix.T


def aligned(
    view: View,
    cluster: Cluster,
    top: int,
    limits: Mapping[str, int | None],
    max_resident_events: int | None,
) -> list[Scored]:
    """The aligned tuple builder, which is the first step of induction."""
    history, names = view.history, list(view.rows)
    check_whole("top", top, 1, MAX_BEAM_WIDTH)
    valencies = [len(values) for values in view.system.values()]
    wanted = {"beam_width": max(top, 10), "shuffles": 1, "effort": 1, **limits}
    chosen = Limits.choose(history.events, valencies, **wanted)
    search = Search(history.encoding.names, view.program.valencies, chosen, "size", 1, 1)
    candidates = [view.rows[name] for name in view.system]
    build = partial(
        aligned_tuples,
        limits=chosen,
        count=top,
        transforms=view.program.transforms,
        candidates=candidates,
    )
    induction = Induction(cluster, search, history.shards, max_resident_events)
    return [
        Scored(tuple(sorted((names[row] for row in rows), key=name_order)), float(score))
        for rows, score in induction.on_root(history.events, build)
    ]


@dataclass(frozen=True)
class Conditional:
    """The conditional tuple builder over `candidates`, which are in name order."""

    view: View
    candidates: Sequence[str]
    labels: Sequence[str]

    def run(
        self, cluster: Cluster, max_size: int, width: int, top: int, max_resident_events: int | None
    ) -> list[Scored]:
        check_whole("max_size", max_size, 1)
        check_whole("beam_width", width, 1, MAX_BEAM_WIDTH)
        check_whole("top", top, 1)
        extend: Callable[[list[Tuple]], Sequence[Scores]]
        if _fits_here(self.view, cluster, max_resident_events):
            extend = partial(cluster.map, self._gather().extend)
        else:
            extend = partial(self._extend_by_shard, cluster)
        found = conditional_tuples(extend, max_size, width)[:top]
        return [Scored(tuple(self.candidates[at] for at in each), score) for each, score in found]

    def _gather(self) -> LabelledEvents:
        codes = self.view.codes()
        valencies, first = [*map(len, self.view.system.values())], len(self.candidates)
        label, _ = rank_states(codes[first:], valencies[first:], codes.shape[1])
        return LabelledEvents(codes[:first], valencies[:first], label)

    def _extend_by_shard(self, cluster: Cluster, parents: list[Tuple]) -> list[Scores]:
        every = range(len(self.candidates))
        extensions = [[tuple(sorted({*parent, added})) for added in every] for parent in parents]
        scores = {}
        for batch in self._batches(sorted({each for row in extensions for each in row})):
            histograms = self.view.histograms(list(batch.values()), cluster)
            for each, histogram in zip(batch, histograms, strict=True):
                scores[each] = histogram.label_entropy(self.labels)
        return [np.array([scores[each] for each in row]) for row in extensions]

    def _batches(self, tuples: list[Tuple]) -> Iterator[dict[Tuple, list[str]]]:
        """As many tuples at a time, named and with the label, as one pass can count."""
        batch: dict[Tuple, list[str]] = {}
        states = 0
        for each in tuples:
            batch[each] = [*(self.candidates[at] for at in each), *self.labels]
            volume = math.prod(len(self.view.system[name]) for name in batch[each])
            states += min(volume, self.view.history.events)
            if states > _PASS_STATES or each is tuples[-1]:
                yield batch
                batch, states = {}, 0


def _fits_here(view: View, cluster: Cluster, max_resident_events: int | None) -> bool:
    events = view.history.events
    if max_resident_events is None:
        max_resident_events = cluster.memory // (2 * (4 * len(view.system) + 64))
    return cluster.in_process and events <= max_resident_events
