"""The label entropy of every extension of one tuple, counted 64 events at a time.

Each value of each candidate but its first has a lane, which holds one bit for each event.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import inlined, kernel, routine


class Masks(NamedTuple):
    """Sets of events: one for each label (a run) within each state of a tuple (a slice)."""

    words: NDArray[np.int64]
    bits: NDArray[np.uint64]
    """The events that belong, within each of `words`."""
    runs: NDArray[np.int64]
    """Where in `words` each run starts, and where the last one ends."""
    slices: NDArray[np.int64]
    """Where in `runs` each slice starts, and where the last one ends."""


@kernel
def label_costs(
    lanes: NDArray[np.uint64],
    starts: NDArray[np.int64],
    masks: Masks,
    terms: NDArray[np.int64],
    costs: NDArray[np.int64],
) -> None:
    """Add size times label entropy to each candidate's cost. `terms` is n ln n in fixed point.

    `lanes` has the shape (words, lanes), and `starts` holds each candidate's first lane.
    """
    in_run, in_slice = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64)
    for index in range(len(masks.slices) - 1):
        first, stop = masks.slices[index], masks.slices[index + 1]
        if stop - first == 1:  # One label: no extension has anything left to explain.
            continue
        slice_size = 0
        in_slice[:] = 0
        for run in range(first, stop):
            size = 0
            in_run[:] = 0
            for entry in range(masks.runs[run], masks.runs[run + 1]):
                row, mask = lanes[masks.words[entry]], masks.bits[entry]
                size += _ones(mask)
                for lane in range(len(row)):
                    in_run[lane] += _ones(row[lane] & mask)
            _add_terms(in_run, size, starts, terms, np.int64(-1), costs)
            for lane in range(len(in_run)):
                in_slice[lane] += in_run[lane]
            slice_size += size
        _add_terms(in_slice, slice_size, starts, terms, np.int64(1), costs)


@routine
def _add_terms(
    counts: NDArray[np.int64],
    size: int,
    starts: NDArray[np.int64],
    terms: NDArray[np.int64],
    sign: np.int64,
    costs: NDArray[np.int64],
) -> None:
    for candidate in range(len(costs)):
        rest, total = size, 0
        for lane in range(starts[candidate], starts[candidate + 1]):
            count = counts[np.uint64(lane)]
            rest -= count
            total += terms[np.uint64(count)]
        costs[candidate] += sign * (total + terms[np.uint64(rest)])


@inlined
def _ones(word: Any) -> int:
    """The bits that are set. LLVM knows this idiom, and emits the one instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]
