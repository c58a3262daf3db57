"""The vocabulary of reasons: conditions on the user's own columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from alignflow.encoding.spelling import spell
from alignflow.kernels.reasons import Flags

_MOST_LISTED = 3  # More levels than this are given by what they leave out, if that is shorter.


class Range(NamedTuple):
    """Numbers, or dates as seconds from 1970."""

    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = False
    high_closed: bool = False

    def holds(self, number: float) -> bool:
        return (self.low < number or (self.low_closed and self.low == number)) and (
            number < self.high or (self.high_closed and self.high == number)
        )

    def shared_with(self, other: "Range") -> float | None:
        """A number in both ranges, if there is one."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        tries = (low, high, (low + high) / 2, low + abs(low) + 1, high - abs(high) - 1, 0.0)
        return next((each for each in tries if self.holds(each) and other.holds(each)), None)

    def text(self, name: str, kind: str) -> str:
        low, high = spell(self.low, kind), spell(self.high, kind)
        above, below = ("=" * closed for closed in (self.low_closed, self.high_closed))
        if self.low == self.high:
            return f"{name} = {low}"
        if self.low == -math.inf:
            return f"{name} is not missing" if high == "inf" else f"{name} <{below} {high}"
        if self.high == math.inf:
            return f"{name} >{above} {low}"
        return f"{low} <{above} {name} <{below} {high}"


@dataclass(frozen=True)
class Condition:
    """An attribute lies in one of `ranges`, or is one of `levels`.

    Attributes:
        excluded: all the levels that are not allowed, if they can be listed.
        other: whether a level that the model does not list, or text among numbers, is allowed.
        missing: whether a missing value is allowed.
        unseen: whether a value that training never met is allowed.
        kind: what the ranges hold, `number` or `date`.
    """

    attribute: str
    ranges: Sequence[Range] = ()
    levels: Sequence[str] = ()
    excluded: Sequence[str] = ()
    other: bool = False
    missing: bool = False
    unseen: bool = False
    kind: str = "number"

    @cached_property
    def text(self) -> str:
        name = self.attribute
        parts = [each.text(name, self.kind) for each in self.ranges]
        if self.other and not (self.levels or self.excluded):
            parts.append(f"not a {self.kind}" if parts else f"{name} is not a {self.kind}")
        elif self.other or 0 < len(self.excluded) < len(self.levels) > _MOST_LISTED:
            parts.append(_membership(name, self.excluded, "!=", "not in"))
        elif self.levels:
            parts.append(_membership(name, self.levels, "=", "in"))
        if self.missing:
            parts.append("missing" if parts else f"{name} is missing")
        if self.unseen:
            parts.append("unseen" if parts else f"{name} has a value unseen in training")
        return " or ".join(parts)

    def __str__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        """`low` and `high` enclose all the ranges, and are None where there is no bound."""
        record: dict[str, Any] = {"attribute": self.attribute, "text": self.text}
        if self.ranges:
            first, last = self.ranges[0], self.ranges[-1]
            record |= self._ends(first._replace(high=last.high, high_closed=last.high_closed))
        if len(self.ranges) > 1:
            record["ranges"] = [*map(self._ends, self.ranges)]
        if self.levels or self.excluded:
            record |= {"levels": [*self.levels], "excluded": [*self.excluded], "other": self.other}
        return record | {"missing": self.missing} | ({"unseen": True} if self.unseen else {})

    def _ends(self, span: Range) -> dict[str, Any]:
        low, high = (
            None if math.isinf(end) else spell(end, "date") if self.kind == "date" else end
            for end in span[:2]
        )
        return span._asdict() | {"low": low, "high": high}


def _membership(name: str, levels: Sequence[str], one: str, many: str) -> str:
    if len(levels) == 1:
        return f"{name} {one} {levels[0]}"
    return f"{name} {many} {{{', '.join(levels)}}}" if levels else f"{name} is not missing"


@dataclass(frozen=True)
class Scale:
    """An attribute's cells: the sets of its values that a model cannot tell apart.

    They are the `ranges` in rising order, then the `levels`, and then a cell each for any other
    level, for a missing value and for one that training never met, where the attribute has those.

    Attributes:
        ordered: whether a shorter reason keeps the attribute's ranges in one piece.
        unseen: only a row that has such a value is ever allowed its cell.
    """

    name: str
    ranges: Sequence[Range] = ()
    levels: Sequence[str] = ()
    other: bool = False
    missing: bool = False
    kind: str = "number"
    ordered: bool = True
    unseen: bool = False

    def __len__(self) -> int:
        return len(self.ranges) + len(self.levels) + self.other + self.missing + self.unseen

    @property
    def domain(self) -> Flags:
        """The cells that the attribute ranges over when it is free."""
        return np.arange(len(self)) < len(self) - self.unseen

    def condition(self, allowed: Flags) -> Condition | None:
        """Put a set of cells into words. There are none for a free attribute."""
        flags, count = allowed.tobytes(), len(self.ranges)
        if 0 not in flags[: len(flags) - self.unseen]:
            return None
        ranges, start = [], flags.find(1, 0, count)
        while start >= 0:
            stop = (flags[:count] + b"\0").find(0, start)
            first, last = self.ranges[start], self.ranges[stop - 1]
            ranges.append(Range(first.low, last.high, first.low_closed, last.high_closed))
            start = flags.find(1, stop, count)
        named = [*zip(self.levels, flags[count:], strict=False)]
        other = self.other and bool(flags[count + len(named)])
        return Condition(
            self.name,
            tuple(ranges),
            tuple(level for level, flag in named if flag),
            tuple(level for level, flag in named if not flag and other == self.other),
            other,
            self.missing and bool(flags[-1 - self.unseen]),
            self.unseen and bool(flags[-1]),
            self.kind,
        )

    def examples(self, condition: Condition | None = None) -> dict[int, float | str | None]:
        """The cells that meet a condition, each with a value that does. None stands for missing."""
        given = condition or Condition(self.name, [Range()], self.levels, (), True, True)
        found: dict[int, float | str | None] = {
            cell: number
            for cell, own in enumerate(self.ranges)
            for span in given.ranges
            if (number := own.shared_with(span)) is not None
        }
        for cell, level in enumerate(self.levels, len(self.ranges)):
            if level in given.levels or (given.other and level not in given.excluded):
                found[cell] = level
        unlisted = [level for level in given.levels if level not in self.levels]
        if self.other and (given.other or unlisted):
            found[len(self.ranges) + len(self.levels)] = unlisted[0] if unlisted else "(any other)"
        if self.missing and given.missing:
            found[len(self) - 1 - self.unseen] = None
        if self.unseen and given.unseen:
            found[len(self) - 1] = "(unseen)"
        return found
