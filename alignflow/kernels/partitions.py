"""The densest partitions of a tuple's variables into blocks.

Every partition of a tuple has the same observed term and volume, so only the independent term
ranks them. The rough moments of every subset are computed once, each from a table one variable
larger; a partition then costs one product a block. Close calls are settled by the exact series.
A block is a mask over the tuple's positions.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import inlined, kernel, routine, view
from alignflow.kernels.kinds import Integers
from alignflow.kernels.series import (
    ROUGH_ERROR,
    ROUGH_TERMS,
    TERMS,
    UNIT,
    Floats,
    Scoring,
    count_log,
    fill_moments,
    multiply,
    power_of,
    times,
)
from alignflow.kernels.simd import aligned_zeros, load, repeat, store, total

_SPARE_SURVIVORS = 3
_ROW = 4 * ROUGH_TERMS
"""Rough moments of both sides."""


class Tables(NamedTuple):
    """Some tuples' tables, end to end."""

    shapes: Integers
    """(tuples, most variables): valencies, padded with 0."""
    starts: Integers
    cells: Integers
    """(3, cells): count in the sample, count in the shuffle, and mark."""


class _Subsets(NamedTuple):
    """For each mask of one tuple."""

    volumes: Integers
    gaps: Floats
    """Size times entropy, in the sample less in the shuffle, up to a constant."""
    moments: NDArray[np.float32]


class _Scratch(NamedTuple):
    marginals: NDArray[np.uint64]
    """(subset size, cells): the sample's count in the low half and the shuffle's in the high."""
    products: NDArray[np.float32]
    stack: Integers
    stack_gaps: Floats
    power: NDArray[np.float32]
    states: Integers
    counts: Integers
    exact: Floats


def best_partitions(
    scoring: Scoring, tables: Tables, max_blocks: int, max_block_volume: int, keep: int
) -> Integers:
    """Masks, shape (tuples, max_blocks - 1, keep, max_blocks), with zeros where there are fewer."""
    count, length = tables.shapes.shape
    volume = int(np.diff(tables.starts).max())
    subsets = _Subsets(
        np.empty(1 << length, np.int64),
        np.empty(1 << length),
        aligned_zeros((1 << length, _ROW), np.float32),
    )
    scratch = _Scratch(
        np.empty((length + 1, volume), np.uint64),
        aligned_zeros((max_blocks, _ROW), np.float32),
        np.empty((max_blocks, 2), np.int64),
        np.empty(max_blocks),
        np.empty(2 * ROUGH_TERMS, np.float32),
        np.empty(volume, np.int64),
        np.empty((3, volume), np.int64),
        aligned_zeros((4, 2 * TERMS), np.float64),
    )
    masks = np.zeros((count, max_blocks - 1, keep + _SPARE_SURVIVORS, max_blocks), np.int64)
    scores = np.full(masks.shape[:3], -math.inf)
    _best_partitions(scoring, tables, max_block_volume, subsets, scratch, masks, scores)
    return np.ascontiguousarray(masks[:, :, :keep])


@kernel
def _best_partitions(
    scoring: Scoring,
    tables: Tables,
    max_block_volume: int,
    subsets: _Subsets,
    scratch: _Scratch,
    masks: Integers,
    scores: Floats,
) -> None:
    margin = 2 * ROUGH_ERROR * math.sqrt(scoring.size)
    for index in range(len(tables.shapes)):
        shape = _shape_of(tables, index)
        _measure_subsets(scoring, tables, index, max_block_volume, subsets, scratch)
        _screen(
            scoring, len(shape), max_block_volume, subsets, scratch, masks[index], scores[index]
        )
        for size in range(masks.shape[1]):
            ranked, ranks = masks[index, size], scores[index, size]
            close = len(ranks) - _SPARE_SURVIVORS
            floor = ranks[close - 1] - margin
            while close < len(ranks) and ranks[close] > floor:
                close += 1
            for survivor in range(close if close > 1 else 0):
                if ranked[survivor, 0]:
                    score = _exact_score(scoring, tables, index, ranked[survivor], scratch)
                    _rank(ranked, ranks, survivor, score)


@view
def _shape_of(tables: Tables, index: int) -> Integers:
    shape, length = tables.shapes[index], tables.shapes.shape[1]
    while shape[length - 1] == 0:
        length -= 1
    return shape[:length]  # type: ignore[no-any-return]


@routine
def _measure_subsets(
    scoring: Scoring, tables: Tables, index: int, limit: int, subsets: _Subsets, scratch: _Scratch
) -> None:
    shape, start = _shape_of(tables, index), tables.starts[index]
    whole, size = (1 << len(shape)) - 1, len(shape)
    subsets.volumes[whole] = tables.starts[index + 1] - start
    for cell in range(subsets.volumes[whole]):
        sample, shuffle = tables.cells[0, start + cell], tables.cells[1, start + cell]
        scratch.marginals[size, cell] = sample | shuffle << 32
    # Counting down, a mask with its lowest gap filled is the latest mask of its size.
    for mask in range(whole - 1, 0, -1):
        gap, outer = 0, 1
        while mask >> gap & 1:
            outer *= shape[gap]
            gap += 1
        size += gap - 1
        volume = subsets.volumes[mask] = subsets.volumes[mask | 1 << gap] // shape[gap]
        table = scratch.marginals[size][:volume]
        _sum_axis(scratch.marginals[size + 1], outer, shape[gap], table)
        if volume <= limit:
            subsets.gaps[mask] = _rough_moments(
                scoring, table, scratch.power, subsets.moments[mask]
            )


@inlined
def _sum_axis(
    source: NDArray[np.uint64], outer: int, valency: int, target: NDArray[np.uint64]
) -> None:
    inner = len(target) // outer
    for slab in range(outer):
        sums, first = target[slab * inner :], source[slab * valency * inner :]
        for value in range(1, valency):
            before, other = first if value == 1 else sums, first[value * inner :]
            for cell in range(inner):
                sums[cell] = before[cell] + other[cell]


@inlined
def _rough_moments(
    scoring: Scoring,
    table: NDArray[np.uint64],
    spare: NDArray[np.float32],
    row: NDArray[np.float32],
) -> float:
    """Write a marginal's rough moments and return its gap."""
    series, logs = scoring.rough, scoring.count_logs
    real = imaginary = other_real = other_imaginary = repeat(np.float32(0))
    sample_logs = shuffle_logs = 0.0
    for cell in range(len(table)):
        sample, shuffle = np.int64(np.uint32(table[cell])), np.int64(table[cell] >> np.uint64(32))
        power = power_of(series, sample, spare)  # type: ignore[arg-type]
        real, imaginary = real + load(power, 0), imaginary + load(power, ROUGH_TERMS)
        sample_logs += count_log(logs, sample)  # type: ignore[arg-type]
        power = power_of(series, shuffle, spare)  # type: ignore[arg-type]
        other_real, other_imaginary = (
            other_real + load(power, 0),
            other_imaginary + load(power, ROUGH_TERMS),
        )
        shuffle_logs += count_log(logs, shuffle)  # type: ignore[arg-type]
    _store(row, _times((real, imaginary, other_real, other_imaginary), series.units))
    return shuffle_logs / scoring.copies - sample_logs


@routine
def _screen(
    scoring: Scoring,
    length: int,
    limit: int,
    subsets: _Subsets,
    scratch: _Scratch,
    masks: Integers,
    scores: Floats,
) -> None:
    """Walk every partition, depth first; each block holds the lowest position not yet placed."""
    volumes, gaps, moments = subsets
    real, imaginary = load(scoring.rough.weights, 0), load(scoring.rough.weights, ROUGH_TERMS)
    zero = repeat(np.float32(0))
    product, gap = (zero - real, zero - imaginary, real, imaginary), 0.0
    depth, left, last = 0, (1 << length) - 1, scores.shape[1] - 1
    choice = left & (left - 1)
    while choice or depth:
        if not choice:
            depth -= 1
            left, choice = scratch.stack[depth, 0], scratch.stack[depth, 1]
            product, gap = _load(scratch.products[depth]), scratch.stack_gaps[depth]
            continue
        others = left & (left - 1)
        choice = (choice - 1) & others
        rest = np.uint64(others ^ choice)
        block = np.uint64(left) ^ rest
        if volumes[block] > limit:
            continue
        grown = _times(product, moments[block])
        if volumes[rest] <= limit:
            closing = _load(moments[rest])
            terms = (grown[0] * closing[0] - grown[1] * closing[1]) + (
                grown[2] * closing[2] - grown[3] * closing[3]
            )
            score = gap + gaps[block] + gaps[rest] + total(terms)
            if score > scores[np.uint64(depth), np.uint64(last)]:
                _record(scratch.stack, depth, left, np.int64(rest), masks[depth, last])  # type: ignore[arg-type]
                _rank(masks[depth], scores[depth], last, score)
        if depth + 1 < len(scores) and rest & (rest - np.uint64(1)):
            scratch.stack[depth, 0], scratch.stack[depth, 1] = left, choice
            scratch.stack_gaps[depth] = gap
            _store(scratch.products[depth], product)
            product, gap, depth, left = grown, gap + gaps[block], depth + 1, int(np.int64(rest))
            choice = left & (left - 1)


@inlined
def _record(stack: Integers, depth: int, left: int, rest: int, blocks: Integers) -> None:
    blocks[depth + 1], blocks[depth] = rest, left ^ rest
    for level in range(depth - 1, -1, -1):
        blocks[level], left = stack[level, 0] ^ left, stack[level, 0]


@routine
def _rank(masks: Integers, scores: Floats, place: int, score: float) -> None:
    """Give the partition at `place` its score, and move it above all that score less."""
    while place and scores[place - 1] < score:
        scores[place] = scores[place - 1]
        for block in range(masks.shape[1]):
            masks[place, block], masks[place - 1, block] = (
                masks[place - 1, block],
                masks[place, block],
            )
        place -= 1
    scores[place] = score


@routine
def _exact_score(
    scoring: Scoring, tables: Tables, index: int, blocks: Integers, scratch: _Scratch
) -> float:
    moments, spare, score = scratch.exact[2], scratch.exact[3], 0.0
    for block in range(len(blocks)):
        if blocks[block]:
            volume = reduce_to_block(tables, index, blocks[block], scratch.states, scratch.counts)
            for side in range(2):
                entropy = fill_moments(scoring, side, scratch.counts[side][:volume], moments, spare)
                score += -entropy if side else entropy
                multiply(
                    scratch.exact[side] if block else scoring.exact.weights,
                    moments,
                    scratch.exact[side],
                )
    for term in range(TERMS):
        score += scratch.exact[1, term] - scratch.exact[0, term]
    return float(math.floor(score * UNIT + 0.5))


@routine
def reduce_to_block(
    tables: Tables, index: int, mask: int, states: Integers, counts: Integers
) -> int:
    """Write each cell's state of a block, and the block's table; return its volume."""
    shape = _shape_of(tables, index)
    cells, volume, states[0] = 1, 1, 0
    for position in range(len(shape) - 1, -1, -1):
        stride = volume if mask >> position & 1 else 0
        for value in range(1, shape[position]):
            later = states[value * cells :]
            for cell in range(cells):
                later[cell] = states[cell] + value * stride
        cells *= shape[position]
        volume *= shape[position] if stride else 1
    for field in range(3):
        sums, table = counts[field], tables.cells[field][tables.starts[index] :]
        for state in range(volume):
            sums[state] = 0
        for cell in range(cells):
            sums[np.uint64(states[cell])] += table[cell]
    return volume


@inlined
def _load(row: NDArray[np.float32]) -> tuple[Any, Any, Any, Any]:
    return (
        load(row, 0),
        load(row, ROUGH_TERMS),
        load(row, 2 * ROUGH_TERMS),
        load(row, 3 * ROUGH_TERMS),
    )


@inlined
def _store(row: NDArray[np.float32], moments: tuple[Any, Any, Any, Any]) -> None:
    for part in range(4):
        store(row, part * ROUGH_TERMS, moments[part])


@inlined
def _times(
    moments: tuple[Any, Any, Any, Any], row: NDArray[np.float32]
) -> tuple[Any, Any, Any, Any]:
    sample = times(moments[0], moments[1], load(row, 0), load(row, ROUGH_TERMS))
    shuffle = times(moments[2], moments[3], load(row, 2 * ROUGH_TERMS), load(row, 3 * ROUGH_TERMS))
    return sample[0], sample[1], shuffle[0], shuffle[1]
