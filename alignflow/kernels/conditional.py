"""The label entropy of every extension of one tuple.

With T(n) = n ln n, size times label entropy is the sum of T over the tuple's states less its sum
over the states of tuple and label together. Each value of each candidate has a counter, its lane.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Codes
from alignflow.kernels.jit import kernel, routine


class Grouping(NamedTuple):
    """Events sorted into slices, one for each state of a tuple, and within those by label."""

    order: NDArray[np.int64]
    runs: NDArray[np.int64]
    """Where in `order` each run of one label starts, and where the last one ends."""
    slices: NDArray[np.int64]
    """Where in `runs` each slice starts, and where the last one ends."""


@kernel
def label_terms(
    rows: Codes,
    lanes: NDArray[np.uint32],
    grouping: Grouping,
    terms: NDArray[np.int64],
    totals: NDArray[np.int64],
) -> None:
    """Add each lane's share of size times label entropy to `totals`.

    `rows` has shape (events, candidates), `lanes` holds each candidate's first lane, and `terms`
    is T in fixed point, so that sums are exact.
    """
    order, runs, slices = grouping
    in_run, in_slice = np.zeros(len(totals), np.uint32), np.zeros(len(totals), np.uint32)
    for index in range(len(slices) - 1):
        first, stop = slices[index], slices[index + 1]
        if stop - first == 1:  # One label: no extension has anything left to explain.
            continue
        for run in range(first, stop):
            events = order[runs[run] : runs[run + 1]]
            for event in events:
                row = rows[event]
                for candidate in range(len(lanes)):
                    in_run[np.uint64(lanes[candidate]) + row[candidate]] += 1
            _drain(rows, lanes, events, in_run, in_slice, terms, totals)
        _drain(rows, lanes, order[runs[first] : runs[stop]], in_slice, in_run[:0], terms, totals)


@routine
def _drain(
    rows: Codes,
    lanes: NDArray[np.uint32],
    events: NDArray[np.int64],
    counts: NDArray[np.uint32],
    above: NDArray[np.uint32],
    terms: NDArray[np.int64],
    totals: NDArray[np.int64],
) -> None:
    """Score and clear a run's counts, adding them to those `above`; or, with none, a slice's."""
    is_run = len(above) > 0
    sign = -1 if is_run else 1
    if 2 * len(events) * len(lanes) >= len(counts):
        for lane in range(len(counts)):
            totals[lane] += sign * terms[counts[lane]]
        for lane in range(len(above)):
            above[lane] += counts[lane]
        for lane in range(len(counts)):
            counts[lane] = 0
        return
    for event in events:  # So few events that most lanes are empty.
        row = rows[event]
        for candidate in range(len(lanes)):
            used = np.uint64(lanes[candidate]) + row[candidate]
            totals[used] += sign * terms[counts[used]]
            if is_run:
                above[used] += counts[used]
            counts[used] = 0
