"""The gain of merging each pair of values of a table's axes, kept up to date as values merge.

A gain is an observed part, stored for every pair and corrected after each merge, less an
independent part, which depends only on the pair's total counts. Gains are whole units, so ties
are exact; they go to the first pair. Values that are empty on both sides are only counted.
"""

from typing import NamedTuple

import numpy as np

from alignflow.kernels.jit import ONE, ZERO, inlined, routine
from alignflow.kernels.kinds import Integers
from alignflow.kernels.series import (
    TERMS,
    UNIT,
    Floats,
    Scoring,
    count_log,
    fill_moments,
    multiply,
    observed_term,
    power_of,
    real_sum,
)
from alignflow.kernels.simd import aligned_zeros, load, store

# Columns of `Merges.axes`.
WIDTH, LIVE, EMPTY, GAIN, KEPT, GONE, _PAIRS, _EPOCH = range(8)
# Rows of `Merges.values`, after each side's count.
_ALIVE, _SINGLE, _BEST, _PARTNER = range(2, 6)
_UNKNOWN = 2**62
_MEMO = 1024


class Merges(NamedTuple):
    """Values that have events are numbered from 0 on each axis, and keep their numbers."""

    axes: Integers
    """(axes, fields): values with events at first and now, empty values, the best gain and its
    pair, where the axis's pairs start, and the epoch of its memo."""
    values: Integers
    """(axes, fields, values): counts, the values still alive, each one's independent term, a bound
    on its best gain with a later value, and its partner in that, or -1 if the bound is stale."""
    fibres: Integers
    """(axes, cells): the sample's table, then the shuffle's, with that axis last."""
    pairs: Integers
    """The observed part of each pair's gain."""
    moments: Floats
    """(axes, sides, terms)."""
    weights: Floats
    """(axes, sides, terms): what multiplies count^s in a value's independent term."""
    memo: Integers
    """(axes, sides, slots, 2): a key of epoch and count, and that count's independent term."""
    spare: Floats
    lists: Integers

    @classmethod
    def with_room(cls, axes: int, width: int, cells: int, pairs: int) -> "Merges":
        moments, weights, spare = aligned_zeros((3, max(axes, 2), 2, 2 * TERMS), np.float64)
        return cls(
            np.zeros((axes, 8), np.int64),
            np.empty((axes, 6, width), np.int64),
            np.empty((axes, 2 * cells), np.int64),
            np.empty(pairs, np.int64),
            moments,
            weights,
            np.zeros((axes, 2, _MEMO, 2), np.int64),
            spare.reshape(-1, 2 * TERMS),
            np.empty((4, width + 1), np.int64),
        )


@routine
def begin(scoring: Scoring, state: Merges, axes: int) -> float:
    """Start from each axis's width, empties, counts and fibres; return the independent terms'
    share of the content."""
    content, pairs = 0.0, 0
    for axis in range(axes):
        fields, values = state.axes[axis], state.values[axis]
        width = fields[LIVE] = fields[WIDTH]
        fields[_PAIRS], pairs = pairs, pairs + width * width
        for value in range(width):
            values[_ALIVE, value] = value
        for side in range(2):
            moments = state.moments[axis, side]
            entropy = fill_moments(scoring, side, values[side][:width], moments, state.spare[0])
            content += -entropy if side else entropy
    for pair in range(pairs):
        state.pairs[pair] = 0
    for side in range(2):
        _weigh(scoring.exact.weights, state, axes, ZERO, side)
        content += (2 * side - 1) * real_sum(state.weights[0, side], state.moments[0, side])
    for axis in range(axes):
        if is_open(state, axis):
            count, width = _span(state, ZERO, axes, axis), state.axes[axis, WIDTH]
            for index in range(2 * count):
                fibre = state.fibres[axis][index * width :]
                _join(scoring, state, axis, int(index >= count), fibre, fibre, True)
            _rescan(scoring, state, axes, axis)
    return content


@inlined
def is_open(state: Merges, axis: int) -> bool:
    """Whether an axis has more than two values. One that has not is no longer kept up to date."""
    return bool(state.axes[axis, LIVE] + state.axes[axis, EMPTY] > 2)


@routine
def merge_best(scoring: Scoring, state: Merges, axes: int, axis: int) -> None:
    """Merge an axis's best pair."""
    values, fields = state.values[axis], state.axes[axis]
    kept, gone, alive = fields[KEPT], fields[GONE], values[_ALIVE]
    fields[LIVE] -= 1
    for place in range(fields[LIVE]):
        alive[place] = alive[place + 1] if alive[place] >= gone else alive[place]
    for side in range(2):
        change, moments = state.spare[3], state.moments[axis, side]
        first = power_of(scoring.exact, values[side, kept], state.spare[0])
        second = power_of(scoring.exact, values[side, gone], state.spare[1])
        values[side, kept] += values[side, gone]
        joined = power_of(scoring.exact, values[side, kept], state.spare[2])
        for term in range(0, 2 * TERMS, 8):
            store(change, term, load(joined, term) - (load(first, term) + load(second, term)))
        multiply(change, scoring.exact.units[side], change)
        for term in range(0, 2 * TERMS, 8):
            store(moments, term, load(moments, term) + load(change, term))
    for other in range(axes):
        if other == axis and is_open(state, other):
            _merge_along(scoring, state, axes, axis, kept, gone)
        elif is_open(state, other):
            _merge_across(scoring, state, axes, other, axis, kept, gone)
            _rescan(scoring, state, axes, other)


@routine
def _merge_along(
    scoring: Scoring, state: Merges, axes: int, axis: int, kept: int, gone: int
) -> None:
    """Bring the merged axis up to date. Only the kept value's gains change."""
    values, width = state.values[axis], state.axes[axis, WIDTH]
    alive, row = values[_ALIVE][: state.axes[axis, LIVE]], state.lists[0]
    for place in range(len(alive)):
        row[place] = 0
    count, apart = _span(state, ZERO, axes, axis), 0
    for side in range(2):
        table, copies, sign = scoring.observed[side], scoring.copies if side else 1, 1 - 2 * side
        for index in range(side * count, side * count + count):
            fibre = state.fibres[axis][index * width :]
            merged = fibre[kept] = fibre[kept] + fibre[gone]
            if merged:
                apart += sign * observed_term(table, copies, merged)
                for place in range(len(alive)):
                    cell = fibre[np.uint64(alive[place])]
                    joined = observed_term(table, copies, merged + cell)
                    row[place] += sign * (joined - observed_term(table, copies, cell))
    samples, shuffles, singles = values[0], values[1], values[_SINGLE]
    best, partner, pairs = values[_BEST], values[_PARTNER], state.pairs[state.axes[axis, _PAIRS] :]
    singles[kept] = _independent(scoring, state, axis, samples[kept], shuffles[kept])
    for place in range(len(alive)):
        value, observed = alive[place], row[place] - apart
        slot = np.uint64(value)
        partner[slot] = -1 if (partner[slot] == kept) | (partner[slot] == gone) else partner[slot]
        if value < kept:
            pairs[np.uint64(value * width + kept)] = observed
            sample, shuffle = samples[slot] + samples[kept], shuffles[slot] + shuffles[kept]
            gain = observed + singles[slot] + singles[kept]
            gain -= _independent(scoring, state, axis, sample, shuffle)
            if gain >= best[slot]:
                best[slot], partner[slot] = gain, kept if gain > best[slot] else -1
        else:
            pairs[np.uint64(kept * width + value)] = observed
    best[kept], partner[kept] = _UNKNOWN, -1
    _find_best(scoring, state, axis)


@routine
def _merge_across(
    scoring: Scoring, state: Merges, axes: int, axis: int, merged: int, kept: int, gone: int
) -> None:
    """Join the fibres of `axis` that a merge on another axis makes one."""
    width, fibres = state.axes[axis, WIDTH], state.fibres[axis]
    slabs, stride = _span(state, ZERO, merged, axis), _span(state, merged + 1, axes, axis)
    for slab in range(2 * slabs):
        first = slab * state.axes[merged, WIDTH] * stride
        for index in range(first, first + stride):
            target, source = (
                fibres[(index + kept * stride) * width :],
                fibres[(index + gone * stride) * width :],
            )
            _join(scoring, state, axis, int(slab >= slabs), target, source, False)


@inlined
def _join(
    scoring: Scoring,
    state: Merges,
    axis: int,
    side: int,
    target: Integers,
    source: Integers,
    is_new: bool,
) -> None:
    """Move one fibre into another and correct every pair's gain; or add a new fibre's gains."""
    alive, width = state.values[axis, _ALIVE], state.axes[axis, WIDTH]
    table, copies, sign = scoring.observed[side], scoring.copies if side else 1, 1 - 2 * side
    values, sums, parts, terms = state.lists[0], state.lists[1], state.lists[2], state.lists[3]
    filled = has_target = has_source = 0
    for place in range(state.axes[axis, LIVE]):
        value, slot = np.uint64(alive[place]), np.uint64(filled)
        part = 0 if is_new else source[value]
        has_target, has_source = has_target | target[value], has_source | part
        values[slot], sums[slot], parts[slot] = value, target[value] + part, part
        filled += sums[slot] > 0
        if not is_new:
            target[value], source[value] = sums[slot], 0
    if not (is_new or (has_target and has_source)):
        return
    for high in range(filled):
        terms[high] = _change(table, copies, sums[high], parts[high], is_new)
    for low in range(filled - 1):
        pairs = state.pairs[state.axes[axis, _PAIRS] + values[low] * width :]
        count, part, term = sums[low], parts[low], terms[low]
        for later in range(np.uint64(low + 1), np.uint64(filled)):
            joined = _change(table, copies, count + sums[later], part + parts[later], is_new)
            pairs[np.uint64(values[later])] += sign * (joined - term - terms[later])


@inlined
def _change(table: Integers, copies: int, count: int, part: int, is_new: bool) -> int:
    """How much the observed term rises when a cell is made from `part` and the rest."""
    term = observed_term(table, copies, count)
    if is_new:
        return term
    return term - observed_term(table, copies, part) - observed_term(table, copies, count - part)


@inlined
def _span(state: Merges, start: int, stop: int, skipped: int) -> int:
    """The product of the widths of a range of axes, but for one."""
    span = 1
    for axis in range(start, stop):
        span *= 1 if axis == skipped else state.axes[axis, WIDTH]
    return span


@routine
def _rescan(scoring: Scoring, state: Merges, axes: int, axis: int) -> None:
    """Recompute an axis's independent parts, since another axis's marginal has changed."""
    state.axes[axis, _EPOCH] += 1
    for side in range(2):
        _weigh(scoring.exact.weights, state, axes, axis, side)
        multiply(state.weights[axis, side], scoring.exact.units[side], state.weights[axis, side])
    values = state.values[axis]
    for place in range(state.axes[axis, LIVE]):
        value = np.uint64(values[_ALIVE, place])
        values[_SINGLE, value] = _independent(
            scoring, state, axis, values[0, value], values[1, value]
        )
        values[_BEST, value], values[_PARTNER, value] = _UNKNOWN, -1
    _find_best(scoring, state, axis)


@inlined
def _weigh(weights: Floats, state: Merges, axes: int, axis: int, side: int) -> None:
    for other in range(axes):
        if other != axis:
            multiply(weights, state.moments[other, side], state.weights[axis, side])
            weights = state.weights[axis, side]


@routine
def _find_best(scoring: Scoring, state: Merges, axis: int) -> None:
    """Find an axis's best pair, scanning a stale value's gains only if its bound might win."""
    values, fields = state.values[axis], state.axes[axis]
    alive, best, partner = values[_ALIVE][: fields[LIVE]], values[_BEST], values[_PARTNER]
    samples, shuffles, singles = values[0], values[1], values[_SINGLE]
    top, kept = -_UNKNOWN, 0
    for place in range(len(alive)):
        value = np.uint64(alive[place])
        known = best[value] if partner[value] >= 0 else -_UNKNOWN
        top, kept = (known, alive[place]) if known > top else (top, kept)
    for place in range(len(alive) - 1):
        value = np.uint64(alive[place])
        if partner[value] >= 0 or best[value] < top or (best[value] == top and alive[place] > kept):
            continue
        pairs = state.pairs[fields[_PAIRS] + alive[place] * fields[WIDTH] :]
        sample, shuffle, most, gone = samples[value], shuffles[value], -_UNKNOWN, -1
        for later in range(np.uint64(place + 1), np.uint64(len(alive))):
            other = np.uint64(alive[later])
            joined = _independent(
                scoring, state, axis, sample + samples[other], shuffle + shuffles[other]
            )
            gain = pairs[other] + singles[other] - joined
            most, gone = (gain, alive[later]) if gain > most else (most, gone)
        best[value], partner[value] = most + singles[value], gone
        if best[value] > top or (best[value] == top and alive[place] < kept):
            top, kept = best[value], alive[place]
    fields[GAIN], fields[KEPT], fields[GONE] = top, kept, partner[kept]


@inlined
def _independent(scoring: Scoring, state: Merges, axis: int, sample: int, shuffle: int) -> int:
    """The independent term of a value with these counts, less parts that no merge changes."""
    return _recall(scoring, state, axis, ZERO, sample) - _recall(scoring, state, axis, ONE, shuffle)


@inlined
def _recall(scoring: Scoring, state: Merges, axis: int, side: int, count: int) -> int:
    row, slot = np.uint64(axis), np.uint64(count & (_MEMO - 1))
    memo, key = state.memo[row, side], state.axes[row, _EPOCH] << 32 | count
    if memo[slot, 0] != key:
        term = count_log(scoring.count_logs, count) * (1 / scoring.copies if side else 1.0)
        term += real_sum(state.weights[row, side], power_of(scoring.exact, count, state.spare[0]))
        memo[slot, 0], memo[slot, 1] = key, term * UNIT
    return int(memo[slot, 1])
