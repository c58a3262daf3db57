"""Grow one tree of gradient boosting, best split first, with every output in each leaf.

A row of *sums* holds each output's gradient, then each output's curvature, then a count.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import kernel, routine
from alignflow.kernels.simd import prefetch
from alignflow.kernels.terms import Scores

MAX_CODES = 256
PENALTY = 1.0
"""Added to a leaf's curvature, which shrinks the leaves that have little."""
_SMOOTHING = 10.0  # The curvature that a category needs before its own gradient ranks it.
_AHEAD = 8  # Events between a prefetch and its use.

Sums = NDArray[np.float64]
Integers = NDArray[np.int64]


class Candidates(NamedTuple):
    """The variables that a tree may test."""

    rows: Integers
    """Their rows in the codes."""
    starts: Integers
    """Where each one's codes lie in a histogram."""
    ordered: NDArray[np.bool_]
    """Whether a variable's codes are in order, save the last, which is for a missing value."""


class Tree(NamedTuple):
    """Room for a tree of n leaves, laid out as in a forest."""

    variables: NDArray[np.int32]
    children: NDArray[np.int32]
    passes: NDArray[np.bool_]
    """(n - 1, MAX_CODES)"""
    sums: Sums
    """Those of each leaf."""

    @classmethod
    def blank(cls, leaves: int, outputs: int) -> "Tree":
        return cls(
            np.zeros(leaves - 1, np.int32),
            np.zeros((leaves - 1, 2), np.int32),
            np.zeros((leaves - 1, MAX_CODES), bool),
            np.zeros((leaves, 2 * outputs + 1)),
        )


@kernel
def grow(
    codes: NDArray[np.uint16],
    by_event: NDArray[np.uint8],
    events: Integers,
    derivatives: Scores,
    candidates: Candidates,
    least: int,
    least_gain: float,
    histograms: Sums,
    tree: Tree,
) -> int:
    """Fill `tree`, leaving `least` events in each leaf, and return the number of its splits.

    `by_event` is `codes` transposed, so that counting a scattered event reads one place in memory.
    `derivatives` has a row of sums for each event. `events` is reordered, and `histograms`, of
    shape (leaves, codes, sums), is scratch.
    """
    most = len(tree.sums)
    spans, spare = np.empty((most, 2), np.int64), np.empty(len(events), np.int64)
    gains, best = np.empty(most), np.empty(most, np.int64)
    passes = np.zeros((most, MAX_CODES), np.bool_)
    scratch = np.empty(MAX_CODES), np.empty(MAX_CODES, np.int64), np.empty(tree.sums.shape[1])
    spans[0, 0], spans[0, 1] = 0, len(events)
    _count(by_event, events, derivatives, candidates, histograms[0])
    chosen = 0
    for split in range(most):
        for leaf in range(chosen, split + 1, max(split - chosen, 1)):  # The two newest.
            _total(histograms[leaf, : candidates.starts[1]], tree.sums[leaf])
            gains[leaf], best[leaf] = _best_test(
                histograms[leaf], tree.sums[leaf], candidates, least, passes[leaf], scratch
            )
        for leaf in range(split + 1):
            chosen = leaf if gains[leaf] > gains[chosen] else chosen
        if split == most - 1 or gains[chosen] <= least_gain:
            break
        # The smaller child is the new leaf. It is counted, and its sibling is what remains.
        row, new, (start, stop) = candidates.rows[best[chosen]], split + 1, spans[chosen]
        middle = start + _partition(events[start:stop], codes[row], passes[chosen], spare)
        few_pass = stop - middle < middle - start
        spans[new, 0], spans[new, 1] = (middle, stop) if few_pass else (start, middle)
        spans[chosen, int(few_pass)] = middle
        _attach(tree, split, chosen, few_pass, row, passes[chosen])
        smaller = events[spans[new, 0] : spans[new, 1]]
        _count(by_event, smaller, derivatives, candidates, histograms[new])
        for code in range(candidates.starts[-1]):
            for each in range(histograms.shape[2]):
                histograms[chosen, code, each] -= histograms[new, code, each]
    return split


@routine
def _count(
    by_event: NDArray[np.uint8],
    events: Integers,
    derivatives: Scores,
    candidates: Candidates,
    histogram: Sums,
) -> None:
    width = histogram.shape[1]
    for code in range(candidates.starts[-1]):
        for each in range(width):
            histogram[code, each] = 0
    rows, starts = candidates.rows, candidates.starts
    for place, event in enumerate(events):
        later = events[min(place + _AHEAD, len(events) - 1)]
        prefetch(by_event, later * by_event.shape[1])
        prefetch(by_event, (later + 1) * by_event.shape[1] - 1)
        prefetch(derivatives, later * width)
        codes, own = by_event[event], derivatives[event]
        # Unsigned indexes spare the test for a negative one.
        if width == 3:  # One output's sums stay in registers.
            gradient, curvature, count = own[0], own[1], own[2]
            for candidate in range(len(rows)):
                at = np.uint64(starts[candidate] + codes[np.uint64(rows[candidate])])
                histogram[at, 0] += gradient
                histogram[at, 1] += curvature
                histogram[at, 2] += count
        else:
            for candidate in range(len(rows)):
                at = np.uint64(starts[candidate] + codes[np.uint64(rows[candidate])])
                for each in range(width):
                    histogram[at, each] += own[each]


@routine
def _total(histogram: Sums, total: Sums) -> None:
    for each in range(len(total)):
        total[each] = 0
        for code in range(len(histogram)):
            total[each] += histogram[code, each]


@routine
def _best_test(
    histogram: Sums,
    total: Sums,
    candidates: Candidates,
    least: int,
    passes: NDArray[np.bool_],
    scratch: tuple[Sums, Integers, Sums],
) -> tuple[float, int]:
    """Return the best test's gain and candidate. Every test is a cut in a ranking of codes."""
    keys, order, failing = scratch
    best_gain, best = 0.0, 0
    for candidate, ordered in enumerate(candidates.ordered):
        part = histogram[candidates.starts[candidate] : candidates.starts[candidate + 1]]
        has_missing = ordered and part[-1, -1] > 0
        for missing_first in range(1 + has_missing):
            _rank(part, total, ordered, keys)
            if missing_first:
                keys[len(part) - 1] = -1
            gain, cut, failed = _best_cut(part, total, keys, least, order, failing)
            if gain > best_gain:
                best_gain, best = gain, candidate
                for code in range(len(part)):
                    passes[code] = keys[code] > cut
                if ordered and not has_missing:
                    passes[len(part) - 1] = 2 * failed < total[-1]
    return best_gain, best


@routine
def _rank(part: Sums, total: Sums, ordered: bool, keys: Sums) -> None:
    """Key categories by their step in the one output in which they differ most."""
    outputs, widest = len(total) // 2, -1.0
    for code in range(len(part)):
        keys[code] = code
    for output in range(0 if ordered else outputs):
        mean, spread = total[output] / (total[outputs + output] + PENALTY), 0.0
        for code in range(len(part)):
            curvature = part[code, outputs + output]
            spread += (part[code, output] - mean * curvature) ** 2 / (curvature + _SMOOTHING)
        if spread > widest:
            widest = spread
            for code in range(len(part)):
                curvature = part[code, outputs + output]
                keys[code] = (part[code, output] - mean * curvature) / (curvature + _SMOOTHING)


@routine
def _best_cut(
    part: Sums, total: Sums, keys: Sums, least: int, order: Integers, failing: Sums
) -> tuple[float, float, float]:
    """Return the best cut's gain, its place among the keys, and the events below it."""
    present, outputs = 0, len(total) // 2
    for code in range(len(part)):  # An insertion sort, since most keys are in order already.
        if part[code, -1]:
            place = present
            while place and keys[order[place - 1]] > keys[code]:
                order[place] = order[place - 1]
                place -= 1
            order[place] = code
            present += 1
    whole, best = 1e-9, (0.0, 0.0, 0.0)
    for output in range(outputs):
        whole += total[output] ** 2 / (total[outputs + output] + PENALTY)
    for each in range(len(total)):
        failing[each] = 0
    for place in range(present - 1):
        low, high = order[place], order[place + 1]
        for each in range(len(total)):
            failing[each] += part[low, each]
        if least <= failing[-1] <= total[-1] - least and keys[low] < keys[high]:
            gain = -whole
            for output in range(outputs):
                gradient, curvature = failing[output], failing[outputs + output]
                gain += gradient**2 / (curvature + PENALTY)
                rest = total[outputs + output] - curvature
                gain += (total[output] - gradient) ** 2 / (rest + PENALTY)
            if gain > best[0]:
                best = gain, (keys[low] + keys[high]) / 2, failing[-1]
    return best


@routine
def _partition(
    events: Integers, column: NDArray[np.uint16], passes: NDArray[np.bool_], spare: Integers
) -> int:
    """Put the events that fail first, keeping the order on each side, and count them."""
    failed = passed = 0
    for event in events:
        events[failed] = spare[passed] = event
        passed += passes[column[event]]
        failed += not passes[column[event]]
    for each in range(passed):
        events[failed + each] = spare[each]
    return failed


@routine
def _attach(
    tree: Tree, split: int, leaf: int, new_passes: bool, variable: int, passes: NDArray[np.bool_]
) -> None:
    """Put a split in place of a leaf. Its children are that leaf and a new one."""
    for earlier in range(split):
        for side in range(2):
            if tree.children[earlier, side] == ~leaf:
                tree.children[earlier, side] = split
    tree.variables[split] = variable
    tree.children[split, int(new_passes)] = ~(split + 1)
    tree.children[split, 1 - new_passes] = ~leaf
    for code in range(MAX_CODES):
        tree.passes[split, code] = passes[code]
