"""The variables of one search: the effective substrate, then those derived layer by layer."""

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.beam import Extensions, plan, screen
from alignflow.kernels.columns import Transforms, Tuples, starts_of, volumes
from alignflow.kernels.kinds import Integers, Kinds, Tallies, describe, identify
from alignflow.kernels.lanes import WORD, Lanes
from alignflow.kernels.partitions import Tables
from alignflow.kernels.series import Scoring
from alignflow.search.slices import Slice


def occurring_values(source: Slice) -> Integers:
    """How many values of each substrate variable have events."""
    return np.add.reduceat(source.counts > 0, starts_of(source.valencies)[:-1], dtype=np.int64)


def effective_substrate(source: Slice, max_volume: int) -> Integers:
    """The substrate variables that vary in the slice and are small enough to pair."""
    return np.flatnonzero((occurring_values(source) > 1) & (2 * source.valencies <= max_volume))


class Variables:
    """Numbers the variables, and has the slice compute only those that the search reads.

    Derived variables that group the events alike are of one kind, and are counted only once.
    """

    def __init__(self, source: Slice, substrate: Integers) -> None:
        source.reset()
        self.slice = source
        self.scoring = Scoring.of(source.size, source.copies)
        self.substrate = len(substrate)
        self.valencies = source.valencies[substrate]
        self.columns = substrate
        """The slice's index of each variable, or -1 if it has not been computed."""
        self.is_top = np.zeros(self.substrate, np.bool_)
        self.lineage = np.zeros((self.substrate + 1, 0), np.uint64)
        self.layers: list[tuple[int, Transforms]] = []
        """Each layer's first variable, and its transforms."""
        self.kinds, self.kind_count = Kinds.with_room(self.substrate + 256), 0
        self.kind_of = np.empty(self.substrate, np.int64)
        self._least_valency = np.empty(0, np.int64)
        self._kind_by_signature: dict[int, int] = {}
        self._computed = len(source.valencies)

        values = np.stack((source.counts, source.shuffle_counts, source.counts))
        # Where both sides have the same marginals, screening does half the work.
        is_even = np.array_equal(source.counts * source.copies, source.shuffle_counts)
        self._even_kinds = self.substrate if is_even else 0
        tallies = Tallies(values, starts_of(source.valencies)[substrate], self.valencies)
        everyone = np.arange(self.substrate)
        self._add_kinds(everyone, tallies, _identify(tallies)[1])

    def __len__(self) -> int:
        return len(self.valencies)

    def add_layer(self, transforms: Transforms, tallies: Tallies) -> None:
        first, count = len(self), len(transforms.valencies)
        self.layers.append((first, transforms))
        self.valencies = np.concatenate((self.valencies, transforms.valencies))
        self.columns = np.concatenate((self.columns, np.full(count, -1)))
        self.kind_of = np.concatenate((self.kind_of, np.full(count, -1)))
        self.is_top = np.concatenate((self.is_top, np.ones(count, np.bool_)))
        self.is_top[transforms.underlying[transforms.underlying >= 0]] = False
        self._trace_lineage(first, transforms.underlying)

        signatures, occurring = _identify(tallies)
        known, keys = self._kind_by_signature, signatures.tolist()
        if len(new := self._founders(keys)):
            self._compute(first + new)
            founding = Tallies(tallies.values, tallies.starts[new], tallies.valencies[new])
            self._add_kinds(first + new, founding, occurring[new])
            known.update(
                zip(signatures[new].tolist(), self.kind_of[first + new].tolist(), strict=True)
            )
        self.kind_of[first:] = [known[key] for key in keys]

    def extend(self, parents: Tuples, first: int, stops: Integers, limit: int) -> Extensions:
        """Score the extensions of tuples of kinds by the kinds from `first` up to their `stops`."""
        shape = len(parents), int(stops.max()) - first
        step = Extensions(parents, first, stops, np.empty(shape, np.int64), np.empty(shape))
        columns = np.empty_like(parents)
        wanted = np.zeros((len(parents), len(self._least_valency)), np.bool_)
        plan(self.kinds, self._least_valency, step, limit, columns, wanted)
        lane_scores = self.slice.observe(columns, wanted)
        screen(self.scoring, self.kinds, self._even_kinds, lane_scores, limit, step)
        return step

    def tables(self, tuples: Tuples) -> Tables:
        self._compute(np.unique(tuples[tuples >= 0]))
        sample, shuffle = self.slice.tables(self._as_columns(tuples)).view(np.int64)
        cells = np.stack((sample[:, 0], shuffle[:, 0], sample[:, 1] + shuffle[:, 1]))
        shapes = np.where(tuples < 0, 0, self.valencies[tuples])
        return Tables(shapes, starts_of(volumes(tuples, self.valencies)), cells)

    def _founders(self, signatures: list[int]) -> Integers:
        """The first of each new kind."""
        first: dict[int, int] = {}
        for index, signature in enumerate(signatures):
            if signature not in self._kind_by_signature:
                first.setdefault(signature, index)
        return np.array(list(first.values()), np.int64)

    def _as_columns(self, tuples: Tuples) -> Tuples:
        return np.where(tuples < 0, -1, self.columns[tuples])

    def _compute(self, variables: Integers) -> None:
        """Have the slice derive these. Their inputs were in a table, so it has those already."""
        missing = variables[self.columns[variables] < 0]
        for first, (underlying, starts, lookups, valencies) in self.layers:
            some = missing[(first <= missing) & (missing < first + len(valencies))] - first
            if len(some):
                inputs = self._as_columns(underlying[some])
                self.slice.derive(Transforms(inputs, starts[some], lookups, valencies[some]))
                self.columns[first + some] = self._computed + np.arange(len(some))
                self._computed += len(some)

    def _add_kinds(self, founders: Integers, tallies: Tallies, occurring: Integers) -> None:
        # In order of valency, a volume limit rules out whole words of lanes.
        is_paired = occurring <= 2
        order = np.lexsort((tallies.valencies, ~is_paired))
        first, self.kind_count = self.kind_count, self.kind_count + len(founders)
        if self.kind_count > len(self.kinds.columns):
            self.kinds = self.kinds.moved(2 * self.kind_count - self.substrate)
        self.kind_of[founders[order]] = np.arange(first, self.kind_count)
        self.kinds.columns[first : self.kind_count] = self.columns[founders[order]]

        paired = int(is_paired.sum())
        words = -(-paired // WORD) - (-int(occurring[~is_paired].sum()) // WORD)
        unused = np.full((words, WORD), -1)
        lanes, least = (
            Lanes(unused, unused.copy(), np.empty(words, np.bool_)),
            np.empty(words, np.int64),
        )
        ordered = Tallies(tallies.values, tallies.starts[order], tallies.valencies[order])
        first_lane = WORD * len(self._least_valency)
        describe(self.scoring, ordered, paired, first, first_lane, self.kinds, lanes, least)
        self._least_valency = np.concatenate((self._least_valency, least))
        self.slice.pack(lanes)

    def _trace_lineage(self, first: int, underlying: Tuples) -> None:
        # The last row stays empty, for the padding of `underlying` to point at.
        lineage = np.zeros((len(self) + 1, -(-len(self) // 64)), np.uint64)
        lineage[:first, : self.lineage.shape[1]] = self.lineage[:first]
        lineage[first:-1] = np.bitwise_or.reduce(lineage[underlying.T])
        new = np.arange(first, len(self))
        lineage[new, new // 64] |= np.uint64(1) << (new % 64).astype(np.uint64)
        self.lineage = lineage


def _identify(tallies: Tallies) -> tuple[NDArray[np.uint64], Integers]:
    signatures, occurring = np.empty(len(tallies.starts), np.uint64), np.empty_like(tallies.starts)
    identify(tallies, signatures, occurring)
    return signatures, occurring
