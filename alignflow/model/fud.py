"""Transforms, which are lookup tables, and fuds, which are layered networks of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding.spelling import value_order
from alignflow.errors import InputError
from alignflow.model.names import name_order
from alignflow.reading import MAX_VALUES

MAX_TABLE = 1 << 24  # Cells of one lookup table or one dense table of counts.


def entry_type(valency: int) -> np.dtype[Any]:
    return np.dtype("u1" if valency <= 256 else "<u2")


@dataclass(frozen=True, eq=False)
class Transform:
    """A lookup table that defines the variable `name` from the `underlying` ones.

    `table` has one axis for each underlying variable and holds positions in `values`.
    """

    name: str
    underlying: tuple[str, ...]
    table: NDArray[Any]
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        if not 1 <= self.valency <= MAX_VALUES:
            raise InputError(f"{self.name} must have between 1 and {MAX_VALUES:,} values")
        if len(set(self.values)) != self.valency:
            raise InputError(f"{self.name} lists a value twice")
        if not 0 < self.table.ndim == len(self.underlying) == len(set(self.underlying)):
            raise InputError(f"{self.name} needs one axis for each of its distinct inputs")
        dtype = entry_type(self.valency)
        table = np.ascontiguousarray(self.table, dtype)
        # Kernels index by these entries unchecked.
        wrapped = self.table.dtype != dtype and not np.array_equal(table, self.table)
        if wrapped or not table.size or table.max() >= self.valency:
            raise InputError(f"the table of {self.name} points outside its values")
        object.__setattr__(self, "table", table)

    @classmethod
    def numbered(
        cls, name: str, underlying: Iterable[str], table: NDArray[Any], valency: int
    ) -> Transform:
        """A transform with the values 0, 1, 2, ..., as induced variables have."""
        return cls(name, tuple(underlying), table, tuple(map(str, range(valency))))

    @classmethod
    def from_rule(
        cls, name: str, system: Mapping[str, Sequence[str]], rule: Callable[..., object]
    ) -> Transform:
        """Tabulate a function of one value, as text, of each variable in `system`.

        Its results are spelled as text, with False and True as 0 and 1.
        """
        shape = [len(values) for values in system.values()]
        if math.prod(shape) > MAX_TABLE:
            raise InputError(
                f"{name} would need a table of more than {MAX_TABLE:,} rows. "
                "Build it from several rules with fewer inputs each."
            )
        results = (rule(*state) for state in product(*system.values()))
        cells = [str(int(each) if isinstance(each, bool | np.bool_) else each) for each in results]
        codes = {value: code for code, value in enumerate(sorted(set(cells), key=value_order))}
        table = np.reshape([codes[cell] for cell in cells], shape)
        return cls(name, tuple(system), table, tuple(codes))

    @property
    def valency(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Transform)
            and (self.name, self.underlying, self.values)
            == (other.name, other.underlying, other.values)
            and np.array_equal(self.table, other.table)
        )

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Transform({self.name} of {', '.join(self.underlying)}; {self.valency} values)"


class Fud:
    """A functional definition set: transforms with no variable defined twice and no loop.

    Iterating gives the transforms in an order of evaluation: by layer, then by name.

    Attributes:
        underlying: the inputs, in name order.
        derived: the outputs, which no transform reads, in name order.
        layers: 0 for an input, otherwise one more than the highest layer that is read.
    """

    def __init__(self, transforms: Iterable[Transform] = ()) -> None:
        defined: dict[str, Transform] = {}
        for transform in transforms:
            if defined.setdefault(transform.name, transform) != transform:
                raise InputError(f"{transform.name} has two different definitions")
        self.layers = _layers(defined)
        order = sorted(self.layers, key=lambda name: (self.layers[name], name_order(name)))
        read = {name for transform in defined.values() for name in transform.underlying}
        self._transforms = {name: defined[name] for name in order if name in defined}
        self.underlying = tuple(name for name in order if name not in defined)
        self.derived = tuple(sorted(defined.keys() - read, key=name_order))
        self.valencies = _valencies(defined)

    @property
    def defined(self) -> tuple[str, ...]:
        """The outputs and the hidden variables beneath them, in order of evaluation."""
        return tuple(self._transforms)

    @property
    def variables(self) -> tuple[str, ...]:
        return self.underlying + self.defined

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The valencies of the derived variables. Derived states are numbered row-major in it."""
        return tuple(self.valencies[name] for name in self.derived)

    @property
    def volume(self) -> int:
        """The number of derived states."""
        return math.prod(self.shape)

    @property
    def mean_valency(self) -> float:
        """The geometric mean of the derived variables' valencies."""
        return math.exp(math.log(self.volume) / max(len(self.derived), 1))

    @property
    def overlaps(self) -> bool:
        """Whether any two derived variables depend on a variable in common."""
        separate = sum(len(self.dependents([name]).variables) for name in self.derived)
        return separate > len(self.variables)

    def dependents(self, variables: Iterable[str]) -> Fud:
        """The smaller fud that defines these variables and all that they depend on."""
        needed: dict[str, Transform] = {}
        waiting = list(variables)
        while waiting:
            name = waiting.pop()
            if name in self._transforms and name not in needed:
                needed[name] = self[name]
                waiting.extend(needed[name].underlying)
        return Fud(needed.values())

    def underlying_of(self, variables: Iterable[str]) -> tuple[str, ...]:
        """The inputs beneath these variables. One that is not defined here stands for itself."""
        names = set(variables)
        found = {*self.dependents(names).underlying, *(names - self._transforms.keys())}
        return tuple(sorted(found, key=name_order))

    def __getitem__(self, name: str) -> Transform:
        return self._transforms[name]

    def __contains__(self, name: object) -> bool:
        return name in self._transforms

    def __iter__(self) -> Iterator[Transform]:
        return iter(self._transforms.values())

    def __len__(self) -> int:
        return len(self._transforms)

    def __or__(self, other: Fud) -> Fud:
        return Fud([*self, *other])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fud) and self._transforms == other._transforms

    def __hash__(self) -> int:
        return hash(self.defined)

    def __repr__(self) -> str:
        return (
            f"Fud({len(self.underlying)} underlying, {len(self)} defined, "
            f"{len(self.derived)} derived)"
        )


def _layers(defined: dict[str, Transform]) -> dict[str, int]:
    graph = {name: transform.underlying for name, transform in defined.items()}
    layers: dict[str, int] = {}
    try:
        for name in TopologicalSorter(graph).static_order():
            layers[name] = 1 + max(map(layers.__getitem__, graph[name])) if name in graph else 0
    except CycleError as error:
        raise InputError(f"{error.args[1][0]} depends on itself") from None
    return layers


def _valencies(defined: dict[str, Transform]) -> dict[str, int]:
    valencies = {name: transform.valency for name, transform in defined.items()}
    for transform in defined.values():
        for name, length in zip(transform.underlying, transform.table.shape, strict=True):
            if valencies.setdefault(name, length) != length:
                raise InputError(
                    f"{transform.name} expects {length} values of {name}, "
                    f"which has {valencies[name]}"
                )
    return valencies
