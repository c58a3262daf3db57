"""The two beam searches: for tuples to partition, and for a layer's derived tuple."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from alignflow.kernels.beam import Beam, Extensions, distinct_kinds, select
from alignflow.kernels.columns import Tuples
from alignflow.kernels.series import Floats
from alignflow.search.limits import Limits
from alignflow.search.variables import Variables

_BATCH_CANDIDATES = 2**19


class Ranked(NamedTuple):
    """Tuples, best first, padded with -1."""

    tuples: Tuples
    scores: Floats


class Beams:
    """Both searches start from pairs, so each derived kind's pairs are scored once and kept."""

    def __init__(self, variables: Variables, limits: Limits) -> None:
        self._variables, self._limits = variables, limits
        self._pairs: list[Extensions] = []
        self._paired_kinds = variables.substrate

    def tuples(self) -> Ranked:
        """The tuples of highest content, over every variable."""
        variables, limits = self._variables, self._limits
        if variables.layers:
            beam = self._beam(limits.max_tuple_volume, False, variables.is_top)
            pairs: Iterable[Extensions] = self._derived_pairs()
        else:
            beam = self._beam(limits.max_tuple_volume, False, ~variables.is_top)
            pairs = self._score_pairs(0, beam.limit)
        return self._search(beam, pairs, limits.tuples_per_layer)

    def derived(self) -> Ranked:
        """The tuple of derived variables of highest density, if there is one."""
        beam = self._beam(self._limits.max_derived_volume, True, self._variables.is_top)
        return self._search(beam, self._derived_pairs(), 1)

    def _beam(self, limit: int, derived: bool, is_start: np.ndarray) -> Beam:
        variables = self._variables
        first = variables.substrate if derived else 0
        width = self._limits.beam_width
        return Beam(width, limit, derived, first, variables.kind_of, is_start, variables.lineage)

    def _search(self, beam: Beam, pairs: Iterable[Extensions], keep: int) -> Ranked:
        variables = self._variables
        steps = [_best([self._select_pairs(beam, block) for block in pairs], beam.width)]
        room = beam.limit // variables.valencies[beam.first_variable :].min()
        stops = np.full(beam.width, variables.kind_count)
        while len(parents := steps[-1].tuples):
            parents = parents[variables.valencies[parents].prod(axis=1) <= room]
            if not len(parents):
                break
            kinds, rows = distinct_kinds(parents, variables.kind_of)
            step = variables.extend(kinds, beam.first_variable, stops[: len(kinds)], beam.limit)
            steps.append(
                Ranked(*select(variables.scoring, variables.kinds, beam, parents, rows, step))
            )
        return _best(steps, keep)

    def _select_pairs(self, beam: Beam, block: Extensions) -> Ranked:
        variables = self._variables
        rows = variables.kind_of - block.parents[0, 0]
        singles = np.flatnonzero((rows >= 0) & (rows < len(block.parents)))
        found = select(
            variables.scoring, variables.kinds, beam, singles.reshape(-1, 1), rows[singles], block
        )
        return Ranked(*found)

    def _derived_pairs(self) -> list[Extensions]:
        limit = max(self._limits.max_tuple_volume, self._limits.max_derived_volume)
        self._pairs.extend(self._score_pairs(self._paired_kinds, limit))
        self._paired_kinds = self._variables.kind_count
        return self._pairs

    def _score_pairs(self, first: int, limit: int) -> Iterator[Extensions]:
        """Pair each kind from `first` on with itself and every earlier one, in batches."""
        count = self._variables.kind_count
        batch = max(1, _BATCH_CANDIDATES // count)
        for start in range(first, count, batch):
            kinds = np.arange(start, min(start + batch, count))
            yield self._variables.extend(kinds.reshape(-1, 1), 0, kinds + 1, limit)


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
