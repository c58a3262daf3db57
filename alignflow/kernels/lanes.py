"""Count and score every extension of a tuple at once.

Each event is a row of bits, with one *lane* for each value of each candidate variable. Events are
sorted by the parent tuple's state and each group's rows are added up lane-wise, which gives one
cell of every candidate's table. A two-valued variable needs only one lane, since its other count
is the rest of the group. Lanes come in words of 64 and words in tiles of 8, one vector wide.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Planes, Tuples, fill_states, starts_of, volumes
from alignflow.kernels.groups import LOOK_AHEAD, Groups, group
from alignflow.kernels.jit import NO, ZERO, inlined, kernel, routine
from alignflow.kernels.series import count_tables, observed_term
from alignflow.kernels.simd import (
    add_bits,
    aligned_zeros,
    load,
    look_up,
    prefetch,
    repeat,
    store,
    widen,
)

WORD, TILE_WORDS, TILE = 64, 8, 512
BLOCK_EVENTS = 2**15
"""Rows that stay in the cache while every parent counts them."""
_BYTE_ROWS = 255
"""Rows that byte counters can add up."""


class Lanes(NamedTuple):
    """Words of lanes."""

    variables: NDArray[np.int64]
    """(words, 64), or -1 for a lane that is not used."""
    values: NDArray[np.int64]
    """(words, 64)."""
    paired: NDArray[np.bool_]
    """(words): whether each lane also stands for the only other value of its variable."""


class Rows(NamedTuple):
    """The rows of bits of some events."""

    bits: NDArray[np.uint64]
    """(tiles, events, words)."""
    totals: NDArray[np.uint32]
    """(lanes): how many events have the bit set."""
    paired: NDArray[np.bool_]

    @classmethod
    def empty(cls, events: int) -> "Rows":
        bits = np.zeros((0, events, TILE_WORDS), np.uint64)
        return cls(bits, np.zeros(0, np.uint32), np.zeros(0, np.bool_))

    def extended(self, planes: Planes, lanes: Lanes) -> "Rows":
        """These rows with more words. They may share memory, so use only the result."""
        bits, totals, paired = self.bits, self.totals, np.concatenate((self.paired, lanes.paired))
        if (tiles := -(-len(paired) // TILE_WORDS)) > len(bits):
            bits = aligned_zeros((tiles, *bits.shape[1:]), np.uint64)
            totals = np.zeros(tiles * TILE, np.uint32)
            bits[: len(self.bits)], totals[: len(self.totals)] = self.bits, self.totals
        rows = Rows(bits, totals, paired)
        _pack(planes, lanes, rows, np.empty(1024, np.uint32), np.empty(1024, np.uint64))
        return rows


class Side(NamedTuple):
    """How the counts of the sample, or of the shuffle, are scored."""

    sign: int
    copies: int
    large: NDArray[np.int64]
    small: NDArray[np.uint32]
    """(group size, count): a paired lane's two terms. Row 0 holds the plain term of each count."""

    @staticmethod
    @lru_cache(maxsize=8)
    def both(copies: int) -> tuple["Side", "Side"]:
        sides = []
        sizes, counts = np.ogrid[: _BYTE_ROWS + 1, : _BYTE_ROWS + 1]
        for sign, scale, large in zip((1, -1), (1, copies), count_tables(copies)[0], strict=True):
            small = aligned_zeros((_BYTE_ROWS + 1, _BYTE_ROWS + 1), np.uint32)
            small[:] = large[counts] + large[np.maximum(sizes - counts, 0)]
            sides.append(Side(sign, scale, large, small))
        return sides[0], sides[1]


class Workspace(NamedTuple):
    """Scratch arrays for one thread."""

    groups: Groups
    spare: NDArray[np.uint64]
    tally: NDArray[np.uint8]
    counts: NDArray[np.uint32]
    rest: NDArray[np.uint32]
    pending: NDArray[np.uint32]

    @classmethod
    def of(cls, events: int) -> "Workspace":
        spare, tally = aligned_zeros((3 * TILE_WORDS,), np.uint64), aligned_zeros((TILE,), np.uint8)
        return cls(Groups.of(events), spare, tally, *aligned_zeros((3, TILE), np.uint32))


def count_extensions(
    planes: Planes, rows: Rows, parents: Tuples, wanted: NDArray[np.bool_]
) -> NDArray[np.uint32]:
    """The partial reduction: each parent state's count in every lane, then the state's own count.

    The shape is (the parents' volumes summed, lanes + 1). Words not wanted stay at zero.
    """
    sizes, words = volumes(parents, planes.valencies), wanted.shape[1]
    counts = np.zeros((sizes.sum(), words * WORD + 1), np.uint32)
    space, totals = Workspace.of(min(rows.bits.shape[1], BLOCK_EVENTS)), np.empty_like(rows.totals)
    starts = starts_of(sizes)
    for first in range(0, rows.bits.shape[1], BLOCK_EVENTS):
        _count_block(
            planes, rows._replace(totals=totals), first, parents, wanted, starts, space, counts
        )
    return counts


def score_extensions(
    counts: tuple[NDArray[np.uint32], NDArray[np.uint32]],
    parent_volumes: NDArray[np.int64],
    wanted: NDArray[np.bool_],
    paired: NDArray[np.bool_],
    copies: int,
) -> NDArray[np.int64]:
    """What `observe_extensions` gives, from the sample's and the shuffle's summed counts."""
    scores = np.zeros((len(wanted), wanted.shape[1] * WORD), np.int64)
    for side, side_counts in zip(Side.both(copies), counts, strict=True):
        add_scores(side_counts, starts_of(parent_volumes), wanted, paired, side, scores)
    return scores


@kernel
def observe_extensions(
    planes: Planes,
    rows: Rows,
    parents: Tuples,
    wanted: NDArray[np.bool_],
    side: Side,
    space: Workspace,
    scores: NDArray[np.int64],
) -> None:
    """Add one side's observed terms to `scores` (parents, lanes), for the `wanted` words."""
    for parent in range(len(parents)):
        count, has_bulk = group(planes, parents[parent], ZERO, space.groups)
        for tile in range(len(rows.bits)):
            words = _wanted_in(wanted[parent], tile)
            if words:
                _observe_tile(rows, tile, words, count, has_bulk, side, space, scores[parent])


@kernel
def _count_block(
    planes: Planes,
    rows: Rows,
    first: int,
    parents: Tuples,
    wanted: NDArray[np.bool_],
    starts: NDArray[np.int64],
    space: Workspace,
    counts: NDArray[np.uint32],
) -> None:
    """Add the block of events from `first` on to `counts`; `rows.totals` become the block's."""
    group(planes, parents[0][:0], first, space.groups)
    for tile in range(len(rows.bits)):
        _count_many(rows.bits[tile][first:], ZERO, space.groups.runs[0, 1], NO, space)
        for lane in range(0, TILE, 16):
            store(rows.totals, tile * TILE + lane, load(space.counts, lane))
    for parent in range(len(parents)):
        count = group(planes, parents[parent], first, space.groups)[0]
        for index in range(count):
            start, stop, state = space.groups.runs[index]
            counts[starts[parent] + state, -1] += stop - start
        for tile in range(len(rows.bits)):
            words = _wanted_in(wanted[parent], tile)
            _begin(rows, tile, space)
            for index in range(count if words else 0):
                start, stop, state = space.groups.runs[index]
                _count_many(rows.bits[tile][first:], start, stop, index == count - 1, space)
                row = counts[starts[parent] + state][tile * TILE :]
                for lane in range(0, TILE, 16):
                    if words >> (lane // WORD) & 1:
                        store(row, lane, load(row, lane) + load(space.counts, lane))


@kernel
def add_scores(
    counts: NDArray[np.uint32],
    starts: NDArray[np.int64],
    wanted: NDArray[np.bool_],
    paired: NDArray[np.bool_],
    side: Side,
    scores: NDArray[np.int64],
) -> None:
    for parent in range(len(wanted)):
        for state in range(starts[parent], starts[parent + 1]):
            size = np.int64(counts[state, -1])
            for word in range(wanted.shape[1]):
                if size > 1 and wanted[parent, word]:
                    lanes = counts[state][word * WORD :]
                    _score_word(lanes, size, paired[word], side, scores[parent][word * WORD :])  # type: ignore[arg-type]


@kernel
def _pack(
    planes: Planes, lanes: Lanes, rows: Rows, codes: NDArray[np.uint32], words: NDArray[np.uint64]
) -> None:
    """Write the rows' last words, a block of events at a time so as to stay in the cache."""
    events = rows.bits.shape[1]
    for start in range(0, events, len(words)):
        block = codes[: events - start]
        for word in range(len(lanes.paired)):
            place = len(rows.paired) - len(lanes.paired) + word
            for event in range(len(block)):
                words[event] = 0
            for lane in range(WORD):
                variable, value = lanes.variables[word, lane], np.uint32(lanes.values[word, lane])
                if variable < 0:
                    break
                if lane == 0 or variable != lanes.variables[word, lane - 1]:
                    fill_states(planes, lanes.variables[word][lane : lane + 1], start, block)
                total = np.uint64(0)
                for event in range(len(block)):
                    bit = np.uint64(block[event] == value)
                    words[event] |= bit << np.uint64(lane)
                    total += bit
                rows.totals[place * WORD + lane] += total
            for event in range(len(block)):
                rows.bits[place // TILE_WORDS, start + event, place % TILE_WORDS] = words[event]


@routine
def _observe_tile(
    rows: Rows,
    tile: int,
    words: int,
    count: int,
    has_bulk: bool,
    side: Side,
    space: Workspace,
    scores: NDArray[np.int64],
) -> None:
    bits, paired, scores = rows.bits[tile], rows.paired[tile * TILE_WORDS :], scores[tile * TILE :]
    runs, pending, tally, room = space.groups.runs, space.pending, space.tally, 2**32 - 1
    _begin(rows, tile, space)
    for index in range(count):
        start, stop = runs[index, 0], runs[index, 1]
        size = stop - start
        if size > _BYTE_ROWS:
            _count_many(bits, start, stop, has_bulk and index == count - 1, space)
            for word in range(TILE_WORDS):
                if words >> word & 1:
                    lanes = space.counts[word * WORD :]
                    _score_word(lanes, size, paired[word], side, scores[word * WORD :])
        elif size > 1 or has_bulk:
            _count_few(bits, space.groups.order, start, stop, space.spare, tally)
            # Small groups add up in 32 bits; no lane's term exceeds the whole group's.
            room -= side.large[size]
            if room < 0:
                _settle(pending, words, side.sign, scores)
                room = 2**32 - 1 - side.large[size]
            for word in range(TILE_WORDS):
                if words >> word & 1:
                    table = size * (_BYTE_ROWS + 1) if paired[word] else 0
                    for part in range(WORD // 16):
                        lane = word * WORD + 16 * part
                        counts = widen(tally, lane)
                        terms = look_up(side.small, table, counts, size)
                        store(pending, lane, load(pending, lane) + terms)
                        if has_bulk:
                            store(space.rest, lane, load(space.rest, lane) - counts)
    _settle(pending, words, side.sign, scores)


@inlined
def _begin(rows: Rows, tile: int, space: Workspace) -> None:
    for lane in range(0, TILE, 16):
        store(space.rest, lane, load(rows.totals, tile * TILE + lane))


@routine
def _wanted_in(wanted: NDArray[np.bool_], tile: int) -> int:
    """The tile's wanted words, as bits."""
    words, flags = 0, wanted[tile * TILE_WORDS : (tile + 1) * TILE_WORDS]
    for word in range(len(flags)):
        words |= int(flags[word]) << word
    return words


@routine
def _settle(pending: NDArray[np.uint32], words: int, sign: int, scores: NDArray[np.int64]) -> None:
    for word in range(TILE_WORDS):
        if words >> word & 1:
            source, target = pending[word * WORD :], scores[word * WORD :]
            for lane in range(WORD):
                target[lane] += sign * np.int64(source[lane])
                source[lane] = 0


@routine
def _score_word(
    counts: NDArray[np.uint32], size: int, paired: bool, side: Side, scores: NDArray[np.int64]
) -> None:
    table, copies = side.large, side.copies
    for lane in range(WORD):
        count = int(counts[lane])
        term = observed_term(table, copies, count)
        if paired:
            term += observed_term(table, copies, size - count)
        scores[lane] += side.sign * term


@routine
def _count_many(
    bits: NDArray[np.uint64], start: int, stop: int, is_rest: bool, space: Workspace
) -> None:
    """Add up any number of sorted rows into `space.counts`, and take them from `space.rest`."""
    counts, rest = space.counts, space.rest
    for lane in range(0, TILE, 16):
        store(counts, lane, load(rest, lane) if is_rest else repeat(np.uint32(0)))
    while start < stop and not is_rest:
        end = stop if stop - start <= _BYTE_ROWS else start + _BYTE_ROWS // 8 * 8
        _count_few(bits, space.groups.order, start, end, space.spare, space.tally)
        for lane in range(0, TILE, 16):
            store(counts, lane, load(counts, lane) + widen(space.tally, lane))
        start = end
    for lane in range(0, TILE, 16):
        store(rest, lane, load(rest, lane) - load(counts, lane))


@inlined
def _count_few(
    rows: NDArray[np.uint64],
    order: NDArray[np.uint32],
    start: int,
    stop: int,
    spare: NDArray[np.uint64],
    tally: NDArray[np.uint8],
) -> None:
    """Add up at most 255 sorted rows into the bytes of `tally`.

    Rows go through carry-save adders eight at a time (Harley and Seal's method), so that only
    one row in eight has to be widened from bits to bytes.
    """
    blank = repeat(np.uint8(0))
    counters = (blank, blank, blank, blank, blank, blank, blank, blank)
    if stop - start >= 8:
        ones = twos = fours = repeat(np.uint64(0))
        while stop - start >= 8:
            for ahead in range(8):
                prefetch(rows, order[np.uint64(start + LOOK_AHEAD + ahead)] * TILE_WORDS)
            low, ones, twos = _add_four(rows, order, start, ones, twos)
            high, ones, twos = _add_four(rows, order, start + 4, ones, twos)
            eights, fours = _carry_save(fours, low, high)
            store(spare, 0, eights)
            counters = add_bits(counters, spare, 0, 8)
            start += 8
        store(spare, 0, ones)
        store(spare, TILE_WORDS, twos)
        store(spare, 2 * TILE_WORDS, fours)
        for power in range(3):
            counters = add_bits(counters, spare, power * TILE_WORDS, 1 << power)
    for index in range(start, stop):
        counters = add_bits(counters, rows, order[np.uint64(index)] * TILE_WORDS, 1)
    for word in range(TILE_WORDS):
        store(tally, word * WORD, counters[word])


@inlined
def _add_four(
    rows: NDArray[np.uint64], order: NDArray[np.uint32], start: int, ones: Any, twos: Any
) -> tuple[Any, Any, Any]:
    events = order[np.uint64(start) :]
    low, ones = _carry_save(
        ones, load(rows, events[0] * TILE_WORDS), load(rows, events[1] * TILE_WORDS)
    )
    high, ones = _carry_save(
        ones, load(rows, events[2] * TILE_WORDS), load(rows, events[3] * TILE_WORDS)
    )
    fours, twos = _carry_save(twos, low, high)
    return fours, ones, twos


@inlined
def _carry_save(first: Any, second: Any, third: Any) -> tuple[Any, Any]:
    """Add three rows of bits; return the carries and the sums."""
    either = first ^ second
    return (first & second) | (either & third), either ^ third
