"""A label cut down to a few bands, each of which can have a colour."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Column
from alignflow.learning.features import grouped
from alignflow.report import words

_DISTINCT = "#4269d0 #efb118 #ff725c #6cc5b0 #3ca951 #ff8ab7 #a463f2 #97bbf5 #9c6b4e #17607d"
_RISING = "#f6d98a #a5cf8f #4fb0a5 #2f78b0 #2b3588"
_GREY = "#b4b9c2"

Mix = NDArray[np.int64]
"""The rows in each band."""


@dataclass(frozen=True)
class Bands:
    """The commonest classes, or ranges of about equal count, and then a band for any others."""

    label: str
    names: list[str]
    colours: list[str]
    members: list[list[int]]
    ranges: int
    """How many of the bands are ranges of numbers."""

    @classmethod
    def of(cls, column: Column, counts: NDArray[np.int64]) -> Self:
        colours = (_RISING if column.edges else _DISTINCT).split()
        if column.edges:
            groups = grouped(column, counts, len(colours) + 1)[: len(column.edges) + 1]
            runs = [np.flatnonzero(groups == group).tolist() for group in np.unique(groups)]
            names = [words.span(column, run[0], run[-1]) for run in runs]
            members = [[column.interval_codes[at] for at in run] for run in runs]
        else:
            commonest = sorted(np.argsort(-counts, kind="stable")[: len(colours)].tolist())
            names = [words.value(column, code) for code in commonest]
            members = [[code] for code in commonest]
        colours, ranges = colours[: len(names)], len(names) if column.edges else 0
        if rest := sorted({*range(column.valency)}.difference(*members)):
            names.append(words.value(column, rest[0]) if len(rest) == 1 else "all others")
            colours.append(_GREY)
            members.append(rest)
        return cls(column.name, names, colours, members, ranges)

    def mix(self, counts: Iterable[Sequence[int]]) -> Mix:
        """Add up some rows of label counts."""
        total = np.zeros(sum(map(len, self.members)), np.int64)
        for row in counts:
            total += row
        return np.array([total[codes].sum() for codes in self.members])

    def typical(self, mix: Mix) -> str:
        """The range that holds the median, or else the commonest band."""
        if (rising := mix[: self.ranges].cumsum()).any():
            return f"median {self.names[rising.searchsorted(rising[-1] / 2)]}"
        return f"{self.names[mix.argmax()]} ({words.percent(mix.max() / mix.sum())})"

    def gradient(self, mix: Mix) -> str:
        """The CSS colour stops of a stacked bar."""
        ends = 100 * mix.cumsum() / mix.sum()
        parts = zip(self.colours, ends, mix, strict=True)
        return ",".join(f"{colour} 0 {end:.1f}%" for colour, end, rows in parts if rows)
