"""Sort events into groups by their state of a tuple."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Planes, Tuples, fill_states
from alignflow.kernels.jit import ZERO, inlined, routine
from alignflow.kernels.simd import aligned_zeros, can_compress, find, store

MAX_PARENT_VOLUME = 2**15
LOOK_AHEAD = 32
"""Entries that may be read past the end of the order."""


class Groups(NamedTuple):
    states: NDArray[np.uint32]
    order: NDArray[np.uint32]
    """The events, group by group."""
    ends: NDArray[np.uint32]
    runs: NDArray[np.int64]
    """(groups, 3): where each group that has events starts and stops in `order`, and its state."""

    @classmethod
    def of(cls, events: int) -> "Groups":
        return cls(
            aligned_zeros((events,), np.uint32),
            np.zeros(events + LOOK_AHEAD, np.uint32),
            np.empty(MAX_PARENT_VOLUME, np.uint32),
            np.empty((min(events, MAX_PARENT_VOLUME) + 1, 3), np.int64),
        )


@routine
def group(planes: Planes, parent: Tuples, first: int, groups: Groups) -> tuple[int, bool]:
    """Group the events from `first` on, as many as fit, largest group last; return their number.

    Also return whether the largest is so large that it is best found by subtracting the others.
    """
    states = groups.states[: planes.given.shape[1] - first]
    volume = fill_states(planes, parent, first, states)
    if can_compress() and volume <= 16:
        _search_states(states, volume, groups)
    else:
        _counting_sort(states, volume, groups)
    runs, count, start, largest, most = groups.runs, 0, 0, 0, 0
    for state in range(volume):
        stop, run = ZERO + groups.ends[state], runs[np.uint64(count)]
        run[0], run[1], run[2] = start, stop, state
        if stop - start > most:
            largest, most = count, stop - start
        count, start = count + (stop > start), stop
    for field in range(3):
        runs[largest, field], runs[count - 1, field] = runs[count - 1, field], runs[largest, field]
    return count, most > 255 and most > 8 * count


@inlined
def _search_states(states: NDArray[np.uint32], volume: int, groups: Groups) -> None:
    """A vector pass for each of a few states."""
    order, filled = groups.order, 0
    for state in range(volume):
        for vector in range(len(states) // 16):
            events, count = find(states, 16 * vector, state)
            store(order, filled, events)
            filled += count
        for event in range(len(states) // 16 * 16, len(states)):
            order[np.uint64(filled)] = event
            filled += states[np.uint64(event)] == state
        groups.ends[state] = filled


@inlined
def _counting_sort(states: NDArray[np.uint32], volume: int, groups: Groups) -> None:
    """Each state gets several counters, used in turn, since one would be a chain of delays."""
    order, ends = groups.order, groups.ends
    shift = np.uint32(0)
    while shift < 3 and volume << (shift + 4) <= len(states) and volume << shift < 2048:
        shift += np.uint32(1)
    turn = np.uint32((1 << shift) - 1)
    for event in range(len(states)):
        states[event] = states[event] << shift | np.uint32(event) & turn
    for counter in range(volume << shift):
        ends[counter] = 0
    for event in range(len(states)):
        ends[states[event]] += 1
    before = np.uint32(0)
    for counter in range(volume << shift):
        ends[counter], before = before, np.uint32(before + ends[counter])
    for event in range(len(states)):
        place = ends[states[event]]
        ends[states[event]] = place + 1
        order[place] = event
    for state in range(volume if shift else 0):
        ends[state] = ends[np.uint64(state << shift | turn)]
