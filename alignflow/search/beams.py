"""The two beam searches: for tuples to partition, and for a layer's derived tuple."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.beam import Beam, Extensions, distinct_kinds, select
from alignflow.kernels.columns import Tuples
from alignflow.kernels.kinds import Integers
from alignflow.kernels.series import Floats
from alignflow.search.limits import Limits
from alignflow.search.slices import Slice
from alignflow.search.variables import Variables

_BATCH_CANDIDATES = 2**19
_TRIPLE_VARIABLES = 256


class Ranked(NamedTuple):
    """Tuples, best first, padded with -1."""

    tuples: Tuples
    scores: Floats


def affords_triples(source: Slice, variables: int, budget: float = 0) -> bool:
    """Whether to score every triple. `budget` allows more variables: it counts events sorted."""
    work = variables**2 // 2 * (source.size * (1 + source.copies) + 4 * variables)
    return variables <= _TRIPLE_VARIABLES or work <= budget


class Beams:
    """Both searches start from pairs, so each derived kind's pairs are scored once and kept."""

    def __init__(self, variables: Variables, limits: Limits) -> None:
        self._variables, self._limits = variables, limits
        self._pairs: list[Extensions] = []
        self._paired_kinds = variables.substrate
        self.candidates = 0
        """Extensions within the volume limit, counted as if each had to be scored on its own."""

    def tuples(self, keep: int, all_triples: bool = False) -> Ranked:
        """The tuples of highest content, over every variable.

        In the first layer, `all_triples` finds groups of three that no pair reveals.
        """
        variables, limit = self._variables, self._limits.max_tuple_volume
        if variables.layers:
            beam = self._beam(limit, False, variables.is_top)
            return _best(self._climb(beam, self._best_pairs(beam, self._derived_pairs())), keep)
        beam = self._beam(limit, False, ~variables.is_top)
        pairs = self._best_pairs(beam, score_pairs(variables, 0, limit))
        if all_triples and len(variables) > 2:
            return _best([pairs, *self._climb(beam, self._best_triples(beam))], keep)
        return _best(self._climb(beam, pairs), keep)

    def derived(self) -> Ranked:
        """The tuple of derived variables of highest density, if there is one."""
        beam = self._beam(self._limits.max_derived_volume, True, self._variables.is_top)
        return _best(self._climb(beam, self._best_pairs(beam, self._derived_pairs())), 1)

    def _beam(self, limit: int, derived: bool, is_start: NDArray[np.bool_]) -> Beam:
        variables = self._variables
        first = variables.substrate if derived else 0
        width = self._limits.beam_width
        return Beam(width, limit, derived, first, variables.kind_of, is_start, variables.lineage)

    def _climb(self, beam: Beam, start: Ranked) -> list[Ranked]:
        """Extend tuples of one length until none can grow; return every step's."""
        variables, steps = self._variables, [start]
        pool = np.sort(variables.valencies[beam.first_variable :])
        stops = np.full(beam.width, variables.kind_count)
        firsts = np.searchsorted(pool, beam.limit // variables.valencies[beam.is_start], "right")
        self.candidates += int(firsts.sum()) // (1 if variables.layers else 2)
        while len(parents := steps[-1].tuples):
            room = beam.limit // variables.valencies[parents].prod(axis=1)
            extensions = np.searchsorted(pool, room, "right")
            self.candidates += int(extensions.sum())
            if not len(parents := parents[extensions > 0]):
                break
            kinds, rows = distinct_kinds(parents, variables.kind_of)
            step = variables.extend(kinds, beam.first_variable, stops[: len(kinds)], beam.limit)
            steps.append(self._select(beam, parents, rows, step))
        return steps

    def _best_pairs(self, beam: Beam, blocks: Iterable[Extensions]) -> Ranked:
        parts = []
        for block in blocks:
            rows = self._variables.kind_of - block.parents[0, 0]
            singles = np.flatnonzero((rows >= 0) & (rows < len(block.parents)))
            parts.append(self._select(beam, singles.reshape(-1, 1), rows[singles], block))
        return _best(parts, beam.width)

    def _best_triples(self, beam: Beam) -> Ranked:
        parts = [Ranked(np.empty((0, 3), np.int64), np.empty(0))]
        founders = np.argsort(self._variables.kind_of)
        for block in score_triples(self._variables, beam.limit):
            pairs = np.sort(founders[block.parents])
            parts.append(self._select(beam, pairs, np.arange(len(pairs)), block))
        return _best(parts, beam.width)

    def _select(self, beam: Beam, tuples: Tuples, rows: Integers, step: Extensions) -> Ranked:
        variables = self._variables
        return Ranked(*select(variables.scoring, variables.kinds, beam, tuples, rows, step))

    def _derived_pairs(self) -> list[Extensions]:
        limit = max(self._limits.max_tuple_volume, self._limits.max_derived_volume)
        self._pairs.extend(score_pairs(self._variables, self._paired_kinds, limit))
        self._paired_kinds = self._variables.kind_count
        return self._pairs


def score_pairs(variables: Variables, first: int, limit: int) -> Iterator[Extensions]:
    """Pair each kind from `first` on with itself and every earlier one, in batches."""
    count = variables.kind_count
    batch = max(1, _BATCH_CANDIDATES // count)
    for start in range(first, count, batch):
        kinds = np.arange(start, min(start + batch, count))
        yield variables.extend(kinds.reshape(-1, 1), 0, kinds + 1, limit)


def score_triples(variables: Variables, limit: int) -> Iterator[Extensions]:
    """Extend every pair of substrate kinds by the kinds before both, in batches."""
    pairs = np.column_stack(np.triu_indices(variables.substrate - 1, 1)) + 1
    pairs = pairs[2 * variables.kinds.valencies[pairs].prod(axis=1) <= limit]
    batch = max(1, _BATCH_CANDIDATES // variables.substrate)
    for start in range(0, len(pairs), batch):
        kinds = pairs[start : start + batch]
        yield variables.extend(kinds, 0, kinds[:, 0].copy(), limit)


def _best(parts: list[Ranked], keep: int) -> Ranked:
    """Merge rankings. Ties go to the earlier part, and within it keep their order."""
    scores = np.concatenate([part.scores for part in parts])
    tuples = np.full((len(scores), max(part.tuples.shape[1] for part in parts)), -1)
    start = 0
    for some, _ in parts:
        tuples[start : start + len(some), : some.shape[1]] = some
        start += len(some)
    order = np.argsort(-scores, kind="stable")[:keep]
    return Ranked(tuples[order], scores[order])
