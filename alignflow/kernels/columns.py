"""Columns of codes, the lookup tables that add to them, and dense tables of counts.

A column is one plane of bytes, or two (low, then high) if its variable has more than 256 values,
so that one compiled kernel serves every valency.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.kernels.jit import ZERO, inlined, kernel, routine

Codes = NDArray[np.uint8] | NDArray[np.uint16]
"""Shape (variables, events)."""

Tuples = NDArray[np.int64]
"""Shape (tuples, most variables): variable indexes, padded on the right with -1."""

MAX_VOLUME = 2**32 - 1
_CACHED_STATES = 4096


def pad(tuples: Sequence[Sequence[int]]) -> Tuples:
    padded = np.full((len(tuples), max(map(len, tuples), default=0)), -1, np.int64)
    for row, variables in zip(padded, tuples, strict=True):
        row[: len(variables)] = variables
    return padded


def volumes(tuples: Tuples, valencies: NDArray[np.int64]) -> NDArray[np.int64]:
    result: NDArray[np.int64] = np.where(tuples < 0, 1, valencies[tuples]).prod(axis=1)
    return result


def starts_of(lengths: ArrayLike) -> NDArray[np.int64]:
    """Where each of some runs starts when they lie end to end, and where the last one stops."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


class Transforms(NamedTuple):
    """Lookup tables, each row-major over its underlying variables, which may be earlier ones'."""

    underlying: Tuples
    starts: NDArray[np.int64]
    """Where each table starts in `lookups`."""
    lookups: NDArray[np.uint16]
    valencies: NDArray[np.int64]

    @classmethod
    def of(cls, transforms: Iterable[tuple[Sequence[int], ArrayLike, int]]) -> "Transforms":
        """Gather (underlying, lookup, valency) triples."""
        triples = list(transforms)
        lookups = [np.asarray(lookup, np.uint16).ravel() for _, lookup, _ in triples]
        return cls(
            pad([underlying for underlying, _, _ in triples]),
            starts_of([len(lookup) for lookup in lookups])[:-1],
            np.concatenate([np.empty(0, np.uint16), *lookups]),
            np.array([valency for _, _, valency in triples], np.int64),
        )


class Planes(NamedTuple):
    """What kernels see of `Columns`. Plane numbers run through `given` and on into `derived`."""

    given: NDArray[np.uint8]
    derived: NDArray[np.uint8]
    first: NDArray[np.int64]
    valencies: NDArray[np.int64]


class Columns:
    """Some events' codes, to which derived variables can be added. Codes must be below valency."""

    def __init__(self, codes: Codes, valencies: ArrayLike) -> None:
        valencies = np.array(valencies, np.int64)
        first = starts_of(1 + (valencies > 256))
        if codes.dtype == np.uint8 and first[-1] == len(codes):
            given = np.ascontiguousarray(codes, np.uint8).view()
        else:
            given = np.empty((first[-1], codes.shape[1]), np.uint8)
            given[first[:-1]] = codes
            given[first[:-1][valencies > 256] + 1] = codes[valencies > 256] >> 8
        given.flags.writeable = False  # Either kind of array then meets one compiled signature.
        self.events: int = codes.shape[1]
        self.planes = Planes(given, np.empty((0, self.events), np.uint8), first, valencies)

    def __len__(self) -> int:
        return len(self.valencies)

    @property
    def valencies(self) -> NDArray[np.int64]:
        return self.planes.valencies

    def derive(self, transforms: Transforms) -> None:
        """Append one variable for each transform."""
        given, derived, first, valencies = self.planes
        used = first[-1] - len(given)
        first = np.concatenate((first, first[-1] + np.cumsum(1 + (transforms.valencies > 256))))
        if (needed := first[-1] - len(given)) > len(derived):
            derived = np.empty((needed + 2 * used, self.events), np.uint8)
            derived[:used] = self.planes.derived[:used]
        self.planes = Planes(
            given, derived, first, np.concatenate((valencies, transforms.valencies))
        )
        _derive(self.planes, transforms, np.empty(self.events, np.uint32))

    def truncate(self, variables: int) -> None:
        """Forget the derived variables from index `variables` on."""
        given, derived, first, valencies = self.planes
        self.planes = Planes(given, derived, first[: variables + 1], valencies[:variables])

    def states(self, variables: Sequence[int]) -> NDArray[np.uint32]:
        """Each event's row-major state of a tuple whose volume is at most `MAX_VOLUME`."""
        states = np.empty(self.events, np.uint32)
        _states(self.planes, np.array(variables, np.int64), states)
        return states

    def codes(self, variable: int) -> NDArray[np.uint16]:
        return self.states([variable]).astype(np.uint16)

    def tables(self, tuples: Sequence[Sequence[int]]) -> list[NDArray[np.int64]]:
        """The dense table of counts of each tuple, with one axis for each variable."""
        shapes = [self.valencies[list(variables)] for variables in tuples]
        return [
            np.bincount(self.states(variables), minlength=shape.prod()).reshape(shape)
            for variables, shape in zip(tuples, shapes, strict=True)
        ]

    def marked_tables(self, tuples: Tuples, salt: int) -> NDArray[np.uint64]:
        """The tuples' tables end to end, shape (cells, 2): a count and a mark for each cell.

        A mark is the wrapping sum of a random number for each event, drawn from `salt` and the
        event's position. Marks add like counts, and equal marks mean the very same events.
        """
        starts = starts_of(volumes(tuples, self.valencies))
        cells = np.zeros((starts[-1], 2), np.uint64)
        states = np.empty(self.events, np.uint32)
        _mark(self.planes, tuples, starts, np.uint64(salt), states, cells)
        return cells


def value_counts(codes: Codes, valencies: ArrayLike) -> NDArray[np.int64]:
    """The count of every value of every variable, end to end (see `starts_of`)."""
    columns = Columns(codes, valencies)
    counts = np.zeros(columns.valencies.sum(), np.int64)
    _count_values(columns.planes, np.empty(columns.events, np.uint32), counts)
    return counts


@inlined
def mix(number: Any) -> np.uint64:
    """Scramble 64 bits (the SplitMix64 generator's output for state `number`)."""
    bits = (np.uint64(number) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@routine
def fill_states(
    planes: Planes, variables: Tuples, first_event: int, states: NDArray[np.uint32]
) -> int:
    """Write the tuple's state of the events from `first_event` on, and return its volume."""
    volume, given = 1, len(planes.given)
    for start in range(0, len(states) + 1, _CACHED_STATES):
        block, volume = states[start : start + _CACHED_STATES], 1
        for event in range(len(block)):
            block[event] = 0
        for position in range(len(variables) - 1, -1, -1):
            variable = variables[position]
            if variable < 0:
                continue
            weight = np.uint32(volume)
            for index in range(planes.first[variable], planes.first[variable + 1]):
                plane = planes.given[index] if index < given else planes.derived[index - given]
                codes = plane[first_event + start :]
                for event in range(len(block)):
                    block[event] += np.uint32(codes[event]) * weight
                weight = np.uint32(weight * 256)
            volume *= planes.valencies[variable]
    return volume


@kernel
def _states(planes: Planes, variables: Tuples, states: NDArray[np.uint32]) -> None:
    fill_states(planes, variables, ZERO, states)


@kernel
def _derive(planes: Planes, transforms: Transforms, states: NDArray[np.uint32]) -> None:
    count = len(transforms.valencies)
    for transform in range(count):
        fill_states(planes, transforms.underlying[transform], ZERO, states)
        lookup = transforms.lookups[transforms.starts[transform] :]
        variable = len(planes.valencies) - count + transform
        for byte in range(planes.first[variable + 1] - planes.first[variable]):
            plane = planes.derived[planes.first[variable] + byte - len(planes.given)]
            for event in range(len(states)):
                plane[event] = lookup[states[event]] >> (8 * byte)


@kernel
def _mark(
    planes: Planes,
    tuples: Tuples,
    starts: NDArray[np.int64],
    salt: np.uint64,
    states: NDArray[np.uint32],
    cells: NDArray[np.uint64],
) -> None:
    for index in range(len(tuples)):
        fill_states(planes, tuples[index], ZERO, states)
        table = cells[starts[index] :]
        for event in range(len(states)):
            table[states[event], 0] += np.uint64(1)
            table[states[event], 1] += mix(salt + np.uint64(event))


@kernel
def _count_values(planes: Planes, states: NDArray[np.uint32], counts: NDArray[np.int64]) -> None:
    start = 0
    variables = np.empty(1, np.int64)
    for variable in range(len(planes.valencies)):
        variables[0] = variable
        valency = fill_states(planes, variables, ZERO, states)
        if valency <= 8:  # A vectorised pass for each value beats a chain of increments.
            counts[start] = len(states)
            for value in range(1, valency):
                count = np.uint32(0)
                for event in range(len(states)):
                    count = np.uint32(count + np.uint32(states[event] == np.uint32(value)))
                counts[start + value] = count
                counts[start] -= count
        else:
            for event in range(len(states)):
                counts[np.uint64(start + states[event])] += 1
        start += valency
