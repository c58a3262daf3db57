"""The values that set some rows of a table apart from others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from alignflow.encoding import Column
from alignflow.kernels.columns import starts_of, value_counts
from alignflow.kernels.gather import gather
from alignflow.model.routing import Indexes
from alignflow.report import words
from alignflow.storage.history import History

Tally = NDArray[np.int64]
"""Figures that add up over rows, ending with the number of rows."""

_MOST_TRAITS, _MOST_VALUES, _CANDIDATES = 3, 4, 6
_LEAST_GAP = 0.15
_LEAST_SURPRISE = 12  # A log likelihood ratio. It is high because many tests are tried.


class Trait(NamedTuple):
    """A test of one column, with the share of the rows that pass it inside and outside."""

    column: str
    test: str
    inside: float
    outside: float


class _Test(NamedTuple):
    text: str
    codes: list[int]
    negated: bool
    length: int


class Traits:
    """Compares sets of a sample's rows on every column but the label."""

    def __init__(self, sample: History, label: str | None) -> None:
        self._codes = sample.read_all()
        self._columns = [column for column in sample.encoding.columns if column.name != label]
        self._rows = [sample.encoding.index(column.name) for column in self._columns]
        self._widths = [column.valency + 1 for column in self._columns]  # With an unseen value.
        self._starts = starts_of(self._widths)

    def tally(self, events: Indexes) -> Tally:
        counts = value_counts(gather(self._codes, self._rows, events), self._widths)
        return np.append(counts, len(events))

    def contrast(self, inside: Tally, outside: Tally) -> list[Trait]:
        """The few tests that the two sides pass most unequally, beyond what chance explains."""
        sizes = int(inside[-1]), int(outside[-1])
        if not all(sizes):
            return []
        shares = np.stack([inside[:-1] / sizes[0], outside[:-1] / sizes[1]])
        promise = np.add.reduceat(np.maximum(shares[0] - shares[1], 0), self._starts[:-1])
        found = [
            _best_test(self._columns[at], shares[:, slice(*self._starts[at : at + 2])])
            for at in np.argsort(-promise, kind="stable")[:_CANDIDATES]
            if promise[at] >= _LEAST_GAP
        ]
        found.sort(key=lambda trait: trait.outside - trait.inside)
        return [trait for trait in found if _is_clear(trait, *sizes)][:_MOST_TRAITS]


def _best_test(column: Column, shares: NDArray[np.float64]) -> Trait:
    """Of two tests that are about as good, take the plainer."""
    scored = []
    for text, codes, negated, length in _tests(column, shares[0] - shares[1]):
        passing = shares[:, codes].sum(axis=1).round(9)
        inside, outside = (1 - passing if negated else passing).tolist()
        scored.append((inside - outside - length / 100, Trait(column.name, text, inside, outside)))
    return max(scored)[1]


def _tests(column: Column, gaps: NDArray[np.float64]) -> Iterator[_Test]:
    """The best range of numbers, the best few values, and all but the worst few."""
    if column.edges:
        intervals = list(column.interval_codes)
        totals = np.append(0, gaps[intervals].cumsum())
        stop = int(np.argmax(totals - np.minimum.accumulate(totals)))
        first = int(np.argmin(totals[: stop + 1]))
        yield _Test(f"is {words.span(column, first, stop - 1)}", intervals[first:stop], False, 1)
        gaps[intervals] = 0
    for negated, gains in ((False, gaps), (True, -gaps)):
        best = np.argsort(-gains, kind="stable")[:_MOST_VALUES].tolist()
        if codes := sorted(code for code in best if gains[code] > max(gains[best[0]] / 20, 0)):
            listed = words.either([words.value(column, code) for code in codes])
            yield _Test(f"is {'not ' * negated}{listed}", codes, negated, len(codes) + negated)


def _is_clear(trait: Trait, inside: int, outside: int) -> bool:
    gap = trait.inside - trait.outside
    pooled = (trait.inside * inside + trait.outside * outside) / (inside + outside)
    shares = np.array([trait.inside, trait.outside])
    surprise = rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled)
    return gap >= _LEAST_GAP and bool(surprise @ (inside, outside) >= _LEAST_SURPRISE)
