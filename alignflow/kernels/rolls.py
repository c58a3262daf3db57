"""Rolls: merge the values of a partition's blocks greedily, and keep the densest state met.

The gain of merging two values is an observed part, kept for every pair and corrected after each
merge, less an independent part, which depends only on the pair's total counts. Gains are whole
units, so ties are exact; they go to the first axis, then to an empty value, then to the first pair.
Values that are empty on both sides are only counted: merging one gains nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import ONE, ZERO, inlined, kernel, routine
from alignflow.kernels.kinds import Integers
from alignflow.kernels.partitions import Tables, reduce_to_block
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
from alignflow.kernels.simd import aligned_zeros

_NONE = -(2**62)
_MEMO = 1024

# Rows of `_Roll.axes`.
_VOLUME, _WIDTH, _LIVE, _EMPTY, _PAIRS, _EPOCH, _GAIN, _ROW = range(8)
# Rows of `_Roll.values`; the first two are each side's count.
_ALIVE, _SINGLE, _BEST, _PARTNER, _GROUP, _NUMBER = range(2, 8)


class Rolled(NamedTuple):
    """The outcome of rolling some partitions."""

    densities: Floats
    """(partitions, 2): before rolling, and after (minus infinity if nothing could merge)."""
    valencies: Integers
    """(partitions, blocks): after rolling, or 0 for a block in which nothing merged."""
    starts: Integers
    """(partitions, blocks): where the block's part of `lookups` and of `tallies` starts."""
    lookups: NDArray[np.uint16]
    tallies: Integers
    """(3, values): as in `Tallies`."""


class _Roll(NamedTuple):
    """One roll's state. Live values are numbered from 0 on each axis, and keep their numbers."""

    axes: Integers
    """(axes, fields): values at first, those live at first and now, empty ones left, where its
    pairs start, the epoch of its memo, and its best gain and that gain's first value."""
    values: Integers
    """(axes, fields, values): counts, the values still alive, each one's independent term, a bound
    on its best gain, its partner in that (-1 if stale), and scratch for numbering."""
    marginals: Integers
    """(axes, 3, states): as in `Tallies`, before any merge."""
    states: Integers
    """(axes, cells): each cell's state, and later its live value."""
    fibres: Integers
    """(axes, cells): a copy of both sides' tables with that axis last."""
    pairs: Integers
    """The observed part of each pair's gain."""
    moments: Floats
    """(axes, sides, terms)."""
    weights: Floats
    """(axes, sides, terms): what multiplies count^s in a value's independent term."""
    memo: Integers
    """(axes, sides, slots, 2): a key of epoch and count, and that count's independent term."""
    merges: Integers
    """(steps, 3): axis, value kept, value merged into it (-1 for an empty one)."""
    spare: Floats
    row: Integers
    shrinks: Floats


def roll(
    scoring: Scoring, tables: Tables, owners: Integers, masks: Integers, volumes: Integers
) -> Rolled:
    """Roll each partition `masks[i]` of tuple `owners[i]`, whose blocks have `volumes[i]`."""
    axes, widest = masks.shape[1], int(volumes.max(initial=1))
    cells, ends = int(np.diff(tables.starts).max()), np.cumsum(volumes).reshape(volumes.shape)
    rolled = Rolled(
        np.empty((len(masks), 2)),
        np.zeros_like(masks),
        ends - volumes,
        np.zeros(volumes.sum(), np.uint16),
        np.zeros((3, volumes.sum()), np.int64),
    )
    state = _Roll(
        np.zeros((axes, 8), np.int64),
        np.empty((axes, 8, widest), np.int64),
        np.empty((axes, 3, widest), np.int64),
        np.empty((axes, cells), np.int64),
        np.empty((axes, 2 * cells), np.int64),
        np.empty((volumes**2).sum(axis=1).max(initial=0), np.int64),
        aligned_zeros((axes, 2, 2 * TERMS), np.float64),
        aligned_zeros((axes, 2, 2 * TERMS), np.float64),
        np.zeros((axes, 2, _MEMO, 2), np.int64),
        np.empty((axes * widest, 3), np.int64),
        aligned_zeros((2, 2 * TERMS), np.float64),
        np.empty((3, widest), np.int64),
        np.empty(axes),
    )
    _roll_all(scoring, tables, owners, masks, state, rolled)
    return rolled


@kernel
def _roll_all(
    scoring: Scoring,
    tables: Tables,
    owners: Integers,
    masks: Integers,
    state: _Roll,
    rolled: Rolled,
) -> None:
    for index in range(len(masks)):
        axes = masks.shape[1]
        while not masks[index, axes - 1]:
            axes -= 1
        content = _start(scoring, tables, owners[index], masks[index][:axes], state)
        steps = _descend(scoring, axes, content, state, rolled.densities[index])
        for axis in range(axes):
            start = rolled.starts[index, axis]
            rolled.valencies[index, axis] = _number(state, axis, steps, start, rolled)


@routine
def _start(scoring: Scoring, tables: Tables, owner: int, blocks: Integers, state: _Roll) -> float:
    """Set up a roll, and return the content of the partition."""
    content, live_cells, pairs = scoring.offset, 1, 0
    for axis in range(len(blocks)):
        marginal, values = state.marginals[axis], state.values[axis]
        volume = reduce_to_block(tables, owner, blocks[axis], state.states[axis], marginal)
        live = 0
        for value in range(volume):
            values[_NUMBER, value] = live
            if marginal[0, value] or marginal[1, value]:
                values[0, live], values[1, live] = marginal[0, value], marginal[1, value]
                values[_ALIVE, live] = live
                live += 1
        fields = state.axes[axis]
        fields[_VOLUME], fields[_WIDTH], fields[_LIVE] = volume, live, live
        fields[_EMPTY], fields[_PAIRS] = volume - live, pairs
        live_cells, pairs = live_cells * live, pairs + live * live
        for side in range(2):
            moments = state.moments[axis, side]
            entropy = fill_moments(scoring, side, values[side][:live], moments, state.spare[0])
            content += -entropy if side else entropy
    for side in range(2):
        _weigh(scoring.exact.weights, state, len(blocks), ZERO, side)
        content += (2 * side - 1) * real_sum(state.weights[0, side], state.moments[0, side])
    for pair in range(pairs):
        state.pairs[pair] = 0
    observed = _fill_fibres(scoring, tables, owner, len(blocks), live_cells, state)
    for axis in range(len(blocks)):
        if state.axes[axis, _VOLUME] > 2:
            count = live_cells // state.axes[axis, _WIDTH]
            for fibre in range(2 * count):
                _add_pairs(scoring, state, axis, fibre, int(fibre >= count), ONE)
            _rescan(scoring, state, len(blocks), axis)
    return content + observed / UNIT


@routine
def _fill_fibres(
    scoring: Scoring, tables: Tables, owner: int, axes: int, live_cells: int, state: _Roll
) -> int:
    """Copy the table once for each axis; return its observed term."""
    start, observed = tables.starts[owner], 0
    for axis in range(axes):
        fibres = state.fibres[axis]
        for cell in range(2 * live_cells):
            fibres[cell] = 0
    for cell in range(tables.starts[owner + 1] - start):
        sample, shuffle = tables.cells[0, start + cell], tables.cells[1, start + cell]
        if not sample | shuffle:
            continue
        observed += observed_term(scoring.observed[0], ONE, sample)
        observed -= observed_term(scoring.observed[1], scoring.copies, shuffle)
        for axis in range(axes):
            state.states[axis, cell] = state.values[axis, _NUMBER, state.states[axis, cell]]
        for last in range(axes):
            place = 0
            for axis in range(axes):
                if axis != last:
                    place = place * state.axes[axis, _WIDTH] + state.states[axis, cell]
            place = place * state.axes[last, _WIDTH] + state.states[last, cell]
            state.fibres[last, place], state.fibres[last, live_cells + place] = sample, shuffle
    return observed


@routine
def _descend(scoring: Scoring, axes: int, content: float, state: _Roll, densities: Floats) -> int:
    """Merge until every axis has two values; return the number of merges to the best state."""
    scale = 1.0
    for axis in range(axes):
        valency = state.axes[axis, _VOLUME]
        scale *= math.pow(valency, -1.0 / axes)
        state.shrinks[axis] = math.pow(valency / (valency - 1), 1.0 / axes)
    densities[0], densities[1] = content * scale, -math.inf
    steps = best_steps = 0
    while True:
        chosen, best, best_gain = -1, -math.inf, 0
        for axis in range(axes):
            fields = state.axes[axis]
            if fields[_LIVE] + fields[_EMPTY] > 2:
                gain = 0 if fields[_EMPTY] and fields[_GAIN] < 0 else fields[_GAIN]
                if (content + gain / UNIT) * state.shrinks[axis] > best:
                    chosen, best, best_gain = (
                        axis,
                        (content + gain / UNIT) * state.shrinks[axis],
                        gain,
                    )
        if chosen < 0:
            return best_steps
        fields, merge = state.axes[chosen], state.merges[steps]
        merge[0], merge[2] = chosen, -1
        if fields[_EMPTY] and best_gain == 0:
            fields[_EMPTY] -= 1
        else:
            merge[1], merge[2] = fields[_ROW], state.values[chosen, _PARTNER, fields[_ROW]]
            _merge(scoring, state, axes, chosen, merge[1], merge[2])
        content, scale, steps = content + best_gain / UNIT, scale * state.shrinks[chosen], steps + 1
        valency = fields[_LIVE] + fields[_EMPTY]
        state.shrinks[chosen] = math.pow(valency / (valency - 1), 1.0 / axes)
        if content * scale > densities[1]:
            densities[1], best_steps = content * scale, steps


@routine
def _merge(scoring: Scoring, state: _Roll, axes: int, axis: int, kept: int, gone: int) -> None:
    values, fields = state.values[axis], state.axes[axis]
    fields[_LIVE] -= 1
    for place in range(fields[_LIVE]):
        values[_ALIVE, place] = values[_ALIVE, place + (values[_ALIVE, place] >= gone)]
    for side in range(2):
        change = state.spare[1]
        for term in range(2 * TERMS):
            change[term] = 0.0
        for part in range(3):
            count = (part != 1) * values[side, kept] + (part != 0) * values[side, gone]
            power, sign = power_of(scoring.exact, count, state.spare[0]), 1.0 if part == 2 else -1.0
            for term in range(2 * TERMS):
                change[term] += sign * power[term]
        multiply(change, scoring.exact.units[side], change)
        moments = state.moments[axis, side]
        for term in range(2 * TERMS):
            moments[term] += change[term]
        values[side, kept] += values[side, gone]
    for other in range(axes):
        if state.axes[other, _LIVE] + state.axes[other, _EMPTY] > 2:
            if other == axis:
                _merge_along(scoring, state, axes, axis, kept, gone)
            else:
                _merge_across(scoring, state, axes, other, axis, kept, gone)
                _rescan(scoring, state, axes, other)


@routine
def _merge_along(
    scoring: Scoring, state: _Roll, axes: int, axis: int, kept: int, gone: int
) -> None:
    """Bring the merged axis's own copy and gains up to date. Only the kept value's gains change."""
    values, width = state.values[axis], state.axes[axis, _WIDTH]
    alive, row = values[_ALIVE][: state.axes[axis, _LIVE]], state.row[0]
    for place in range(len(alive)):
        row[place] = 0
    count = _span(state, ZERO, axes, axis)
    for side in range(2):
        table, copies, sign = scoring.observed[side], scoring.copies if side else 1, 1 - 2 * side
        for index in range(side * count, side * count + count):
            fibre = state.fibres[axis][index * width :]
            merged = fibre[kept] = fibre[kept] + fibre[gone]
            if merged:
                alone = observed_term(table, copies, merged)
                for place in range(len(alive)):
                    cell = fibre[np.uint64(alive[place])]
                    joined = observed_term(table, copies, merged + cell)
                    row[place] += sign * (joined - alone - observed_term(table, copies, cell))
    values[_SINGLE, kept] = _independent(scoring, state, axis, values[0, kept], values[1, kept])
    pairs = state.pairs[state.axes[axis, _PAIRS] :]
    for place in range(len(alive)):
        value = alive[place]
        if values[_PARTNER, value] == kept or values[_PARTNER, value] == gone:
            values[_PARTNER, value] = -1
        if value < kept:
            pairs[value * width + kept] = row[place]
            gain = _gain(scoring, state, axis, value, kept)
            if gain > values[_BEST, value]:
                values[_BEST, value], values[_PARTNER, value] = gain, kept
            elif gain == values[_BEST, value]:
                values[_PARTNER, value] = -1
        else:
            pairs[kept * width + value] = row[place]
    values[_BEST, kept], values[_PARTNER, kept] = -_NONE, -1
    _find_best(scoring, state, axis)


@routine
def _merge_across(
    scoring: Scoring, state: _Roll, axes: int, axis: int, merged: int, kept: int, gone: int
) -> None:
    """Add up the fibres of `axis` that a merge on another axis joins, correcting its pairs."""
    width, alive = state.axes[axis, _WIDTH], state.values[axis, _ALIVE][: state.axes[axis, _LIVE]]
    slabs, stride = _span(state, ZERO, merged, axis), _span(state, merged + 1, axes, axis)
    for slab in range(2 * slabs):
        side = int(slab >= slabs)
        for first in range(
            slab * state.axes[merged, _WIDTH] * stride,
            (slab * state.axes[merged, _WIDTH] + 1) * stride,
        ):
            into, out = first + kept * stride, first + gone * stride
            target, source = state.fibres[axis][into * width :], state.fibres[axis][out * width :]
            has_target = has_source = 0
            for place in range(len(alive)):
                has_target |= target[np.uint64(alive[place])]
                has_source |= source[np.uint64(alive[place])]
            if not has_source:
                continue
            if has_target:
                _add_pairs(scoring, state, axis, into, side, -ONE)
                _add_pairs(scoring, state, axis, out, side, -ONE)
            for place in range(len(alive)):
                value = np.uint64(alive[place])
                target[value], source[value] = target[value] + source[value], 0
            if has_target:
                _add_pairs(scoring, state, axis, into, side, ONE)


@inlined
def _span(state: _Roll, start: int, stop: int, skipped: int) -> int:
    """The product of the widths of a range of axes, but for one."""
    span = 1
    for axis in range(start, stop):
        span *= 1 if axis == skipped else state.axes[axis, _WIDTH]
    return span


@routine
def _add_pairs(scoring: Scoring, state: _Roll, axis: int, index: int, side: int, sign: int) -> None:
    """Add one fibre's share to the observed part of every pair's gain, or take it away."""
    width, alive = state.axes[axis, _WIDTH], state.values[axis, _ALIVE]
    fibre, filled = state.fibres[axis][index * width :], 0
    values, counts, terms = state.row[0], state.row[1], state.row[2]
    table, copies, sign = (
        scoring.observed[side],
        scoring.copies if side else 1,
        sign * (1 - 2 * side),
    )
    for place in range(state.axes[axis, _LIVE]):
        slot, count = np.uint64(filled), fibre[np.uint64(alive[place])]
        values[slot], counts[slot], terms[slot] = (
            alive[place],
            count,
            observed_term(table, copies, count),
        )
        filled += count > 0
    for first in range(filled - 1):
        pairs = state.pairs[state.axes[axis, _PAIRS] + values[first] * width :]
        count, term = counts[first], terms[first]
        for second in range(np.uint64(first + 1), np.uint64(filled)):
            joined = observed_term(table, copies, count + counts[second])
            pairs[np.uint64(values[second])] += sign * (joined - term - terms[second])


@routine
def _rescan(scoring: Scoring, state: _Roll, axes: int, axis: int) -> None:
    """Recompute an axis's independent parts, since another axis's marginal has changed."""
    state.axes[axis, _EPOCH] += 1
    for side in range(2):
        _weigh(scoring.exact.weights, state, axes, axis, side)
        multiply(state.weights[axis, side], scoring.exact.units[side], state.weights[axis, side])
    values = state.values[axis]
    for place in range(state.axes[axis, _LIVE]):
        value = values[_ALIVE, place]
        values[_SINGLE, value] = _independent(
            scoring, state, axis, values[0, value], values[1, value]
        )
        values[_BEST, value], values[_PARTNER, value] = -_NONE, -1
    _find_best(scoring, state, axis)


@routine
def _weigh(weights: Floats, state: _Roll, axes: int, axis: int, side: int) -> None:
    for other in range(axes):
        if other != axis:
            multiply(weights, state.moments[other, side], state.weights[axis, side])
            weights = state.weights[axis, side]


@routine
def _find_best(scoring: Scoring, state: _Roll, axis: int) -> None:
    """Find an axis's best pair, rescanning a stale row only while its bound might win."""
    values, fields = state.values[axis], state.axes[axis]
    alive, best, partner = values[_ALIVE][: fields[_LIVE]], values[_BEST], values[_PARTNER]
    top, top_value = _NONE, 0
    for place in range(len(alive)):
        value = np.uint64(alive[place])
        if partner[value] >= 0 and best[value] > top:
            top, top_value = best[value], alive[place]
    for place in range(len(alive)):
        value = np.uint64(alive[place])
        if partner[value] < 0 and best[value] >= top:
            most, other = _NONE, -1
            for later in range(place + 1, len(alive)):
                gain = _gain(scoring, state, axis, alive[place], alive[np.uint64(later)])
                if gain > most:
                    most, other = gain, alive[np.uint64(later)]
            best[value], partner[value] = most, other
            if most > top or (most == top and alive[place] < top_value):
                top, top_value = most, alive[place]
    fields[_GAIN], fields[_ROW] = top, top_value


@inlined
def _gain(scoring: Scoring, state: _Roll, axis: int, low: int, high: int) -> int:
    values, fields = state.values[np.uint64(axis)], state.axes[np.uint64(axis)]
    first, second = np.uint64(low), np.uint64(high)
    sample, shuffle = values[0, first] + values[0, second], values[1, first] + values[1, second]
    observed = state.pairs[np.uint64(fields[_PAIRS] + low * fields[_WIDTH] + high)]
    apart = values[_SINGLE, first] + values[_SINGLE, second]
    return int(observed + apart - _independent(scoring, state, axis, sample, shuffle))


@inlined
def _independent(scoring: Scoring, state: _Roll, axis: int, sample: int, shuffle: int) -> int:
    """The independent term of a value with these counts, less parts that no merge changes."""
    return _recall(scoring, state, axis, ZERO, sample) - _recall(scoring, state, axis, ONE, shuffle)


@inlined
def _recall(scoring: Scoring, state: _Roll, axis: int, side: int, count: int) -> int:
    slot = state.memo[np.uint64(axis), np.uint64(side), np.uint64(count & (_MEMO - 1))]
    key = state.axes[np.uint64(axis), _EPOCH] << 32 | count
    if slot[0] != key:
        power = power_of(scoring.exact, count, state.spare[0])
        term = count_log(scoring.count_logs, count) / (scoring.copies if side else 1)
        slot[0], slot[1] = (
            key,
            (term + real_sum(state.weights[np.uint64(axis), side], power)) * UNIT,
        )
    return int(slot[1])


@routine
def _number(state: _Roll, axis: int, steps: int, start: int, rolled: Rolled) -> int:
    """Write a block's lookup and tallies after `steps` merges; return its valency, if any merged.

    Empty values that were merged join the group with most events: the best guess for new data.
    """
    values, marginal, width = state.values[axis], state.marginals[axis], state.axes[axis, _WIDTH]
    groups, numbers, sizes = values[_GROUP], values[_BEST], values[_SINGLE]
    for value in range(width):
        groups[value], numbers[value], sizes[value] = value, -1, 0
    merges = empties = 0
    for step in range(steps):
        if state.merges[step, 0] == axis:
            merges += 1
            if state.merges[step, 2] < 0:
                empties += 1
            else:
                groups[state.merges[step, 2]] = state.merges[step, 1]
    if not merges:
        return 0
    for value in range(width):  # A value merges into a lower one, whose group is settled by now.
        groups[value] = groups[groups[value]]
    largest = 0
    for value in range(state.axes[axis, _VOLUME]):
        if marginal[0, value]:
            group = groups[values[_NUMBER, value]]
            sizes[group] += marginal[0, value]
            largest = group if sizes[group] > sizes[largest] else largest
    valency = 0
    for value in range(state.axes[axis, _VOLUME]):
        is_live = marginal[0, value] or marginal[1, value]
        number = valency
        if is_live or empties:
            group = groups[values[_NUMBER, value]] if is_live else largest
            empties -= not is_live
            number = numbers[group] = valency if numbers[group] < 0 else numbers[group]
        valency += number == valency
        rolled.lookups[start + value] = number
        for field in range(3):
            rolled.tallies[field, start + number] += marginal[field, value]
    return valency
