"""Kinds of variable: variables of one valency that group the events alike are scored only once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import mix
from alignflow.kernels.jit import kernel, routine
from alignflow.kernels.lanes import WORD, Lanes
from alignflow.kernels.series import (
    ROUGH_TERMS,
    TERMS,
    Floats,
    Scoring,
    fill_moments,
    power_of,
    times,
)
from alignflow.kernels.simd import aligned_zeros, load, repeat, store

Integers = NDArray[np.int64]


class Tallies(NamedTuple):
    """Each value's count in the sample, count in the shuffle and mark, for some variables."""

    values: Integers
    """(3, values)."""
    starts: Integers
    valencies: Integers


class Kinds(NamedTuple):
    """What scoring needs to know of each kind. Arrays may have room for more."""

    columns: Integers
    """The slice's index of a variable of the kind."""
    valencies: Integers
    lanes: Integers
    """(kinds, 2): its first lane and the one after its last."""
    gaps: Floats
    """Size times entropy, in the sample less in the shuffle."""
    moments: Floats
    """(kinds, sides, terms)."""
    rough: NDArray[np.float32]
    """(kinds / 16, sides x terms, 16): rough moments, with 16 kinds to a vector."""

    @classmethod
    def with_room(cls, kinds: int) -> "Kinds":
        vectors = -(-kinds // 16)
        return cls(
            np.zeros(16 * vectors, np.int64),
            np.zeros(16 * vectors, np.int64),
            np.zeros((16 * vectors, 2), np.int64),
            np.zeros(16 * vectors),
            aligned_zeros((16 * vectors, 2, 2 * TERMS), np.float64),
            aligned_zeros((vectors, 4 * ROUGH_TERMS, 16), np.float32),
        )

    def moved(self, room: int) -> "Kinds":
        """A copy with room for more."""
        larger = Kinds.with_room(room)
        for name in self._fields:
            getattr(larger, name)[: len(getattr(self, name))] = getattr(self, name)
        return larger


@kernel
def identify(tallies: Tallies, signatures: NDArray[np.uint64], occurring: Integers) -> None:
    """Write each variable's number of values that occur, and a signature of its kind."""
    for variable in range(len(tallies.starts)):
        start, valency = tallies.starts[variable], tallies.valencies[variable]
        signatures[variable], occurring[variable] = mix(-valency), 0
        for value in range(start, start + valency):
            if tallies.values[0, value] or tallies.values[1, value]:
                signatures[variable] += mix(tallies.values[2, value])
                occurring[variable] += 1


@kernel
def describe(
    scoring: Scoring,
    tallies: Tallies,
    paired: int,
    first: int,
    first_lane: int,
    kinds: Kinds,
    lanes: Lanes,
    least_valency: Integers,
) -> None:
    """Fill in new kinds from `first` on, their lanes, and the least valency in each word.

    The first `paired` of them have at most two values that occur.
    """
    spare, rough_spare = np.empty(2 * TERMS), np.empty(2 * ROUGH_TERMS, np.float32)
    lane = 0
    for index in range(len(tallies.starts)):
        kind, start, valency = first + index, tallies.starts[index], tallies.valencies[index]
        kinds.valencies[kind], kinds.gaps[kind] = valency, 0.0
        for side in range(2):
            counts = tallies.values[side][start : start + valency]
            entropy = fill_moments(scoring, side, counts, kinds.moments[kind, side], spare)
            kinds.gaps[kind] += -entropy if side else entropy
            _fill_rough(scoring, side, counts, kinds.rough[kind // 16], kind % 16, rough_spare)
        if index == paired:
            lane = -(-lane // WORD) * WORD
        kinds.lanes[kind, 0] = first_lane + lane
        for value in range(valency):
            if tallies.values[0, start + value] or tallies.values[1, start + value]:
                word, bit = lane // WORD, lane % WORD
                lanes.variables[word, bit], lanes.values[word, bit] = kinds.columns[kind], value
                lanes.paired[word] = index < paired
                if bit == 0:
                    least_valency[word] = valency
                lane += 1
                if index < paired:
                    break
        kinds.lanes[kind, 1] = first_lane + lane


@routine
def _fill_rough(
    scoring: Scoring,
    side: int,
    counts: Integers,
    vectors: NDArray[np.float32],
    place: int,
    spare: NDArray[np.float32],
) -> None:
    real = imaginary = repeat(np.float32(0))
    for value in range(len(counts)):
        power = power_of(scoring.rough, counts[value], spare)
        real, imaginary = real + load(power, 0), imaginary + load(power, ROUGH_TERMS)
    unit = scoring.rough.units[side]
    real, imaginary = times(real, imaginary, load(unit, 0), load(unit, ROUGH_TERMS))
    store(spare, 0, real)
    store(spare, ROUGH_TERMS, imaginary)
    for term in range(2 * ROUGH_TERMS):
        vectors[2 * ROUGH_TERMS * side + term, place] = spare[term]
