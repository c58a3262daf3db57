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
            values, counts = np.sort(cells.entries), cells.weights
        else:
            order = np.argsort(cells.entries)
            order = order[cells.weights[order] > 0]
            values, counts = cells.entries[order], cells.weights[order]
        if within is None:
            chosen: slice | Counts = slice(values.searchsorted(np.nan))
        else:
            starts = values.searchsorted(within[:, 0], "left")
            stops = values.searchsorted(within[:, 1], "right")
            chosen = np.concatenate([np.arange(*ends) for ends in zip(starts, stops, strict=True)])
        values = values[chosen] + 0.0  # Adding zero merges -0.0 with 0.0.
        whole = np.array_equal(values, np.rint(values))
        return cls(values, values, counts[chosen], limit, whole)._merged()

    def __add__(self, other: Self) -> "NumberTally":
        shift = max(self.shift, other.shift)
        return self._joined(other, np.ones(len(self.lows), bool), shift)._merged()

    def refined(self, finer: Self, bins: Counts) -> "NumberTally":
        """Replace some bins by a finer count of their numbers. The result cannot be added to."""
        kept = np.ones(len(self.lows), bool)
        kept[bins] = False
        return self._joined(finer, kept, self.shift)

    def bins_at(self, ranks: Counts) -> Counts:
        """Find the bins of the numbers at some ranks, counted from 1."""
        return np.cumsum(self.counts).searchsorted(ranks)

    def _joined(self, other: Self, kept: NDArray[np.bool_], shift: int) -> "NumberTally":
        lows = np.concatenate([self.lows[kept], other.lows])
        order = np.argsort(lows, kind="stable")
        highs = np.concatenate([self.highs[kept], other.highs])[order]
        counts = np.concatenate([self.counts[kept], other.counts])[order]
        return NumberTally(
            lows[order], highs, counts, self.limit, self.whole and other.whole, shift
        )

    def _merged(self) -> "NumberTally":
        """Join neighbours that belong in one bin, with bins as fine as the limit allows."""
        if not len(self.lows):
            return self
        bits = self.lows.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        shift = self.shift
        if np.count_nonzero(changes >> np.uint64(shift)) >= self.limit:
            shift = int(np.partition(changes, -self.limit)[-self.limit]).bit_length()
        starts = np.concatenate([[0], 1 + np.flatnonzero(changes >= np.uint64(1 << shift))])
        highs = np.maximum.reduceat(self.highs, starts)
        counts = np.add.reduceat(self.counts, starts)
        return NumberTally(self.lows[starts], highs, counts, self.limit, self.whole, shift)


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
