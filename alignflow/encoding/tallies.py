"""Counts of a column's values that add across batches and stay within a size limit.

A tally that outgrows its limit loses detail, but knows what it has lost. A further pass over
the data then counts just the values that matter, so the result is exact however rows are split.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from alignflow.encoding.cells import Cells, Numbers, to_arrow, to_numpy, to_texts

Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class NumberTally:
    """Sorted, disjoint bins, each with the least and greatest of the numbers that it counts.

    Numbers share a bin if their bits agree except for the last `shift`.
    """

    lows: Numbers
    highs: Numbers
    counts: Counts
    limit: int
    whole: bool
    shift: int = 0

    @classmethod
    def of(cls, cells: Cells, limit: int, within: Numbers | None = None) -> "NumberTally":
        """Count the numbers, or only those `within` some sorted (low, high) ranges."""
        if cells.index is None:
            values, totals = np.sort(cells.entries), None
        else:
            order = np.argsort(cells.entries)
            order = order[cells.weights[order] > 0]
            values, totals = cells.entries[order], cells.weights[order]
        if within is None:
            chosen: slice | Counts = slice(values.searchsorted(np.nan))
        else:
            starts = values.searchsorted(within[:, 0], "left")
            stops = values.searchsorted(within[:, 1], "right")
            chosen = np.concatenate([np.arange(*ends) for ends in zip(starts, stops, strict=True)])
        values = values[chosen]
        values += 0.0  # This makes -0.0 the same as 0.0.
        whole = all(np.array_equal(part, np.rint(part)) for part in (values[:16], values))
        bounds, shift = _bin_bounds(values, limit, 0)
        counts = np.diff(bounds) if totals is None else _sums(totals[chosen], bounds)
        return cls(values[bounds[:-1]], values[bounds[1:] - 1], counts, limit, whole, shift)

    def __add__(self, other: Self) -> "NumberTally":
        both = self._joined(other, slice(None))
        bounds, shift = _bin_bounds(both.lows, self.limit, max(self.shift, other.shift))
        highs = np.maximum.accumulate(both.highs)[bounds[1:] - 1]
        counts = _sums(both.counts, bounds)
        return NumberTally(both.lows[bounds[:-1]], highs, counts, self.limit, both.whole, shift)

    def refined(self, finer: Self, bins: Counts) -> "NumberTally":
        """Replace some bins by a finer count of their numbers. The result cannot be added to."""
        kept = np.ones(len(self.lows), bool)
        kept[bins] = False
        return self._joined(finer, kept)

    def bins_at(self, ranks: Counts) -> Counts:
        """Find the bins of the numbers at some ranks, counted from 1."""
        return np.cumsum(self.counts).searchsorted(ranks)

    def _joined(self, other: Self, kept: NDArray[np.bool_] | slice) -> "NumberTally":
        lows = np.concatenate([self.lows[kept], other.lows])
        order = np.argsort(lows, kind="stable")
        highs = np.concatenate([self.highs[kept], other.highs])[order]
        counts = np.concatenate([self.counts[kept], other.counts])[order]
        return NumberTally(
            lows[order], highs, counts, self.limit, self.whole and other.whole, self.shift
        )


@dataclass(frozen=True, eq=False)
class TextTally:
    """Counts that are each short by at most `shortfall`, which is under events / limit.

    This is the frequent-items summary of Misra and Gries. It is exact up to `limit` values.
    """

    counts: dict[str, int]
    limit: int
    shortfall: int = 0

    @classmethod
    def of(cls, cells: Cells, limit: int, among: list[str] | None = None) -> "TextTally":
        """Count the texts, or only those `among` some."""
        if among is None:
            encoded = cells.entries.dictionary_encode()
            texts, index = encoded.dictionary, encoded.indices
        else:
            texts = to_texts(among)
            index = pc.index_in(cells.entries, texts)
        totals = np.bincount(to_numpy(index, len(texts)), cells.weights, len(texts) + 1)
        counts = totals[:-1].astype(np.int64)
        cut = _cut(counts, limit)
        kept = texts.filter(to_arrow(counts > cut)).to_pylist()
        return cls(dict(zip(kept, (counts[counts > cut] - cut).tolist(), strict=True)), limit, cut)

    def __add__(self, other: Self) -> "TextTally":
        counts = Counter(self.counts)
        counts.update(other.counts)
        cut = _cut(np.fromiter(counts.values(), np.int64), self.limit)
        kept = {text: count - cut for text, count in counts.items() if count > cut}
        return TextTally(kept, self.limit, self.shortfall + other.shortfall + cut)


def _cut(counts: Counts, limit: int) -> int:
    """Return how much to take from every count so that at most `limit` stay positive."""
    return int(np.partition(counts, -limit - 1)[-limit - 1]) if len(counts) > limit else 0


def _sums(counts: Counts, bounds: Counts) -> Counts:
    return np.diff(np.cumsum(counts)[bounds[1:] - 1], prepend=0)


def _bin_bounds(values: Numbers, limit: int, shift: int) -> tuple[Counts, int]:
    """Cut sorted numbers into bins, raising `shift` as far as the limit demands."""
    bits = values.view(np.uint64)
    changes = bits[1:] ^ bits[:-1]
    if np.count_nonzero(cuts := changes >= np.uint64(1 << shift)) >= limit:
        shift = int(np.partition(changes, -limit)[-limit]).bit_length()
        cuts = changes >= np.uint64(1 << shift)
    inner = 1 + np.flatnonzero(cuts)
    return (np.concatenate([[0], inner, [len(values)]]) if len(values) else np.zeros(1, int)), shift
