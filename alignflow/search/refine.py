"""Improve a fud's last lookup tables by local search.

Rolls fit each table to its own tuple. Here each derived variable's table is refitted to the
derived tuple that was chosen in the end, and may take one more input from within the fud.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from alignflow.kernels.columns import Transforms, pad, starts_of
from alignflow.kernels.kinds import Integers
from alignflow.kernels.refine import Climb, climb
from alignflow.kernels.series import TERMS, Scoring
from alignflow.search.found import FoundFud, FoundTransform
from alignflow.search.limits import Limits
from alignflow.search.slices import Slice

_MAX_CELLS = 2**20
_PASSES = 3
_ROW_PRICE = 0.5
"""The content that each new row of a table must earn, so that chance alone adds no input."""


def refine(source: Slice, found: FoundFud, limits: Limits) -> FoundFud:
    refiner = _Refiner(source, found, limits.max_block_volume)
    rise = sum(refiner.refit(place) for _ in range(_PASSES) for place in range(len(found.derived)))
    mean_valency = np.prod([each.valency for each in refiner.outputs]) ** (1 / len(found.derived))
    layer = 1 + max(each.layer for each in found.transforms)
    outputs = [
        each._replace(layer=layer, index=index) for index, each in enumerate(refiner.outputs, 1)
    ]
    first = len(source.valencies) + len(refiner.hidden)
    return replace(
        found,
        transforms=refiner.hidden + outputs,
        derived=tuple(range(first, first + len(outputs))),
        density=float(found.density + rise / mean_valency),
    )


class _Refiner:
    """Holds the fud with its outputs last, since any hidden variable may become their input."""

    def __init__(self, source: Slice, found: FoundFud, max_rows: int) -> None:
        self._source, self._max_rows = source, max_rows
        self._scoring = Scoring.of(source.size, source.copies)
        first = len(source.valencies)
        order = [
            index
            for index in range(first, first + len(found.transforms))
            if index not in found.derived
        ]
        moved = {old: first + new for new, old in enumerate(order)}
        transforms = [
            each._replace(underlying=tuple(moved.get(index, index) for index in each.underlying))
            for each in (found.transforms[old - first] for old in (*order, *found.derived))
        ]
        self.hidden, self.outputs = transforms[: len(order)], transforms[len(order) :]
        self._inputs = sorted({index for each in transforms for index in each.underlying})
        self._valencies = source.valencies.tolist()
        source.reset()
        self._columns = self._derive(transforms)[len(order) :]
        self._marginals = np.zeros(
            (len(self.outputs), 2, max(each.valency for each in self.outputs)), np.int64
        )
        self._count(list(range(len(self.outputs))))

    def refit(self, place: int) -> float:
        """Refit one output; return the rise in content."""
        output = self.outputs[place]
        others = self._columns[:place] + self._columns[place + 1 :]
        columns = math.prod(self._valencies[other] for other in others)
        max_rows = min(self._max_rows, _MAX_CELLS // columns)
        if output.table.size > max_rows:
            return 0.0
        options = [output.underlying] + [
            (*output.underlying, added)
            for added in self._inputs
            if added not in output.underlying
            and output.table.size * self._valencies[added] <= max_rows
        ]
        most_cells = 2 * min(max_rows * columns, self._source.size * self._source.copies)
        work = Climb(
            np.delete(self._marginals, place, axis=0),
            np.empty((4, 2 * TERMS)),
            np.empty((2, output.valency, columns), np.int64),
            np.empty((2, output.valency), np.int64),
            np.empty(2 * max_rows + 1, np.int64),
            np.empty((most_cells, 2), np.int64),
        )
        tables = self._occupied([[*inputs, *others] for inputs in options], most_cells)
        best_worth = best_rise = 0.0
        for inputs, table in zip(options, tables, strict=True):
            shape = [self._valencies[each] for each in inputs]
            lookup = (
                output.table.ravel().repeat(math.prod(shape) // output.table.size).astype(np.int64)
            )
            work.joint[:] = work.totals[:] = 0
            rise = climb(self._scoring, *table, lookup, work)
            if (worth := rise - _ROW_PRICE * (len(lookup) - output.table.size)) > best_worth:
                self.outputs[place] = output._replace(
                    underlying=inputs, table=lookup.astype(np.uint16).reshape(shape)
                )
                best_worth, best_rise = worth, rise
        if best_rise:
            (self._columns[place],) = self._derive([self.outputs[place]])
            self._count([place])
        return best_rise

    def _occupied(
        self, tuples: list[list[int]], most_cells: int
    ) -> Iterator[tuple[Integers, Integers, int]]:
        """Each tuple's states and counts, and how many of them, at the front, are the sample's."""
        batch = max(1, _MAX_CELLS // most_cells)
        for start in range(0, len(tuples), batch):
            sample, shuffle = self._source.occupied(pad(tuples[start : start + batch]))
            for row in range(sample.shape[0]):
                ours, theirs = (slice(*side.indptr[row : row + 2]) for side in (sample, shuffle))
                states = np.concatenate(
                    (sample.indices[ours], shuffle.indices[theirs]), dtype=np.int64
                )
                counts = np.concatenate((sample.data[ours], shuffle.data[theirs]), dtype=np.int64)
                yield states, counts, int(ours.stop - ours.start)

    def _derive(self, transforms: list[FoundTransform]) -> list[int]:
        self._source.derive(Transforms.of(each[:3] for each in transforms))
        self._valencies += [each.valency for each in transforms]
        return list(range(len(self._valencies) - len(transforms), len(self._valencies)))

    def _count(self, places: list[int]) -> None:
        counts = self._source.tables(pad([[self._columns[place]] for place in places]))[:, :, 0]
        starts = starts_of([self.outputs[place].valency for place in places])
        for place, start, stop in zip(places, starts, starts[1:], strict=False):
            self._marginals[place, :, : stop - start] = counts[:, start:stop]
