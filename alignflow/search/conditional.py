"""The conditional tuple builder: a beam search for small tuples with low label entropy."""

import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Codes, starts_of
from alignflow.kernels.conditional import Grouping, label_terms
from alignflow.measures.states import rank_states

Tuple = tuple[int, ...]
Scores = NDArray[np.float64]
_DECIMALS = 10  # Scores that agree this far are tied, whatever their rounding errors.


def conditional_tuples(
    extend: Callable[[list[Tuple]], Sequence[Scores]], max_size: int, beam_width: int
) -> list[tuple[Tuple, float]]:
    """Every tuple of every beam with its label entropy, best first; of equals, the shortest.

    `extend` gives, for each of some tuples, its label entropy with each candidate added. That must
    be exactly 0 where the label is determined.
    """
    found: list[tuple[float, Tuple, float]] = []
    parents: list[Tuple] = [()]
    while parents and len(parents[0]) < max_size:
        beam = _best(parents, np.array(extend(parents)), beam_width)
        found += beam
        parents = [variables for _, variables, score in beam if score > 0]
    # The sort is stable, so a tuple precedes the longer ones that explain no more.
    return [(variables, score) for _, variables, score in sorted(found, key=itemgetter(0))]


def _best(parents: list[Tuple], scores: Scores, width: int) -> list[tuple[float, Tuple, float]]:
    ranks = scores.round(_DECIMALS)
    np.put_along_axis(ranks, np.array(parents, np.int64), np.inf, axis=1)
    # One parent's extensions are distinct and in tuple order, so only its best few can count.
    added = np.argsort(ranks, axis=1, kind="stable")[:, :width]
    ranks, scores = (np.take_along_axis(each, added, axis=1).ravel() for each in (ranks, scores))
    best: dict[Tuple, tuple[float, Tuple, float]] = {}
    cut = math.inf
    for place in np.argsort(ranks):
        if ranks[place] > cut or ranks[place] == math.inf:
            break
        variables = tuple(sorted([*parents[place // added.shape[1]], int(added.flat[place])]))
        best[variables] = ranks[place], variables, float(scores[place])
        if len(best) == width:
            cut = ranks[place]
    return sorted(best.values())[:width]


def entropy_terms(events: int) -> tuple[NDArray[np.int64], float]:
    """n ln n for each count up to `events`, in fixed point for exact sums; and its unit."""
    counts = np.arange(events + 1.0)
    terms = counts * np.log(np.maximum(counts, 1))
    unit = 2.0 ** (61 - math.ceil(math.log2(terms[-1] + 1)))
    return np.rint(terms * unit).astype(np.int64), unit


class LabelledEvents:
    """Candidates and a label, all in memory."""

    def __init__(self, codes: Codes, valencies: Sequence[int], label: NDArray[np.int64]) -> None:
        self._codes, self._valencies, self._label = codes, valencies, label
        self._rows: NDArray[Any] = np.ascontiguousarray(codes.T)
        self._lanes = starts_of(valencies).astype(np.uint32)
        self._terms, self._unit = entropy_terms(len(label))

    def extend(self, parent: Tuple) -> Scores:
        """The label entropy of the tuple with each candidate added."""
        totals, starts = np.zeros(self._lanes[-1], np.int64), self._lanes[:-1]
        label_terms(self._rows, starts, self._group(parent), self._terms, totals)
        return np.add.reduceat(totals, starts) / (self._unit * len(self._label))

    def _group(self, parent: Tuple) -> Grouping:
        columns = self._codes[list(parent)]
        valencies = [self._valencies[variable] for variable in parent]
        labels = int(self._label.max()) + 1
        runs, examples = rank_states(
            [*columns, self._label], [*valencies, labels], len(self._label)
        )
        states = columns[:, examples]
        changes = np.flatnonzero(np.any(states[:, 1:] != states[:, :-1], axis=0)) + 1
        # NumPy sorts narrow integers in linear time.
        order = np.argsort(runs.astype(np.min_scalar_type(len(examples))), kind="stable")
        slices = np.concatenate(([0], changes, [len(examples)]))
        return Grouping(order, starts_of(np.bincount(runs)), slices)
