"""An induced variable in the terms of the columns beneath it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Column, Encoding
from alignflow.encoding.spelling import spell_intervals
from alignflow.model.fud import Fud
from alignflow.model.routing import Program

_MOST_RULES = 40
_MOST_STATES = 1 << 20


@dataclass(frozen=True)
class Rule:
    """`variable` has `value` when each variable in `conditions` has one of the values listed.

    Neighbouring buckets are joined into one range.
    """

    variable: str
    value: str
    conditions: Mapping[str, tuple[str, ...]]

    def __str__(self) -> str:
        tests = " and ".join(_test(*condition) for condition in self.conditions.items())
        return f"{self.variable} = {self.value} " + (f"if {tests}" if tests else "always")


def _test(name: str, values: tuple[str, ...]) -> str:
    if len(values) > 1:
        return f"{name} in {{{', '.join(values)}}}"
    is_range = values[0].startswith("(") and ", " in values[0]
    return f"{name} {'in' if is_range else '='} {values[0]}"


@dataclass(frozen=True)
class Description:
    """Which columns a variable reads, and rules of which exactly one gives each row's value.

    Where rules over the columns alone would be too many to read, they test the variables one
    layer down, whose own rules follow.
    """

    variable: str
    columns: tuple[str, ...]
    rules: tuple[Rule, ...]

    def __str__(self) -> str:
        heading = f"{self.variable} reads {', '.join(self.columns)}"
        return "\n  ".join([heading, *map(str, self.rules)])


def describe(variable: str, fud: Fud, encoding: Encoding) -> Description:
    rules: list[Rule] = []
    names = [variable] if variable in fud else []
    for name in names:
        axes, found = _flattened(fud.dependents([name])) or (
            fud[name].underlying,
            list(_boxes(fud[name].table, range(fud[name].table.ndim))),
        )
        for code, box in sorted(found, key=lambda rule: rule[0]):
            conditions = {
                axes[axis]: _spelled(axes[axis], box[axis], fud, encoding) for axis in sorted(box)
            }
            rules.append(Rule(name, fud[name].values[code], conditions))
            names += [each for each in conditions if each in fud and each not in names]
    return Description(variable, fud.underlying_of([variable]), tuple(rules))


_Box = tuple[int, dict[int, list[int]]]


def _flattened(fud: Fud) -> tuple[tuple[str, ...], list[_Box]] | None:
    """The rules of a fud's one output over its inputs, if they are few."""
    shape = [fud.valencies[name] for name in fud.underlying]
    if math.prod(shape) > _MOST_STATES:
        return None
    cartesian = np.indices(shape, np.uint16).reshape(len(shape), -1)
    table = Program.of(fud).states(cartesian).reshape(shape)
    found = list(islice(_boxes(table, range(len(shape))), _MOST_RULES + 1))
    return (fud.underlying, found) if len(found) <= _MOST_RULES else None


def _boxes(table: NDArray[Any], axes: Sequence[int]) -> Iterator[_Box]:
    """Cut a table into boxes of one value each: (value, the codes along each axis that matters)."""
    if table.min() == table.max():
        yield int(table.flat[0]), {}
        return
    # Values with equal slabs go together. Cutting where that leaves fewest groups keeps rules few.
    groupings = [_equal_slabs(table, axis) for axis in range(table.ndim)]
    cut = min((len(groups), axis) for axis, groups in enumerate(groupings) if len(groups) > 1)[1]
    for codes in groupings[cut]:
        for value, box in _boxes(table.take(codes[0], cut), [*axes[:cut], *axes[cut + 1 :]]):
            yield value, {axes[cut]: codes, **box}


def _equal_slabs(table: NDArray[Any], axis: int) -> list[list[int]]:
    groups: dict[bytes, list[int]] = {}
    for code, slab in enumerate(np.moveaxis(table, axis, 0)):
        groups.setdefault(slab.tobytes(), []).append(code)
    return list(groups.values())


def _spelled(name: str, codes: list[int], fud: Fud, encoding: Encoding) -> tuple[str, ...]:
    if name in fud:
        return tuple(fud[name].values[code] for code in codes)
    return _joined(encoding[name], [encoding[name].values[code] for code in codes])


def _joined(column: Column, values: list[str]) -> tuple[str, ...]:
    intervals = spell_intervals(column.edges, column.kind) if column.edges else ()
    ranges: list[str] = []
    for before, interval in zip((None, *intervals), intervals, strict=False):
        if interval in values and before in values:
            ranges[-1] = f"{ranges[-1].partition(', ')[0]}, {interval.partition(', ')[2]}"
        elif interval in values:
            ranges.append(interval)
    return *ranges, *(value for value in values if value not in intervals)
