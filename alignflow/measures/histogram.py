"""Sparse histograms and the measures on them. Logarithms are natural."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from alignflow.errors import InputError
from alignflow.measures.alignment import alignment
from alignflow.measures.states import Numbers, rank_states

if TYPE_CHECKING:
    import pandas as pd

MAX_STATES = 1 << 24  # Of a histogram that is built rather than counted.

Names = str | Iterable[str]
System = Mapping[str, Sequence[str]]


def as_names(names: Names) -> tuple[str, ...]:
    """One name or several, as a tuple without repeats."""
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


class Histogram:
    """A count for each state of some variables.

    Only effective states, those with a count above 0, are held, so the volume may be of any size.
    Histograms are combined by the names of their variables and the spellings of their values.

    Attributes:
        system: the values of each variable.
        states: codes of shape (variables, effective states), in order.
        counts: one for each effective state.
    """

    def __init__(self, system: System, codes: NDArray[Any], counts: Any = None) -> None:
        """Add up the `counts`, 1 by default, of equal columns of `codes`."""
        self.system = {name: tuple(values) for name, values in system.items()}
        numbers, examples = rank_states(codes, self.shape, codes.shape[1])
        totals = np.bincount(numbers, counts, len(examples))
        if counts is not None and np.asarray(counts).dtype.kind in "iu":
            totals = totals.astype(np.int64)
        self.states: NDArray[Any] = codes.take(examples[totals > 0], axis=1)
        self.counts: NDArray[Any] = totals[totals > 0]

    @classmethod
    def cartesian(cls, system: System) -> Histogram:
        """A count of 1 for every state."""
        shape = [len(values) for values in system.values()]
        volume = _checked(math.prod(shape))
        return cls(system, np.indices(shape, np.uint16).reshape(len(shape), volume))

    @classmethod
    def from_array(cls, system: System, table: NDArray[Any]) -> Histogram:
        """Take a dense table of counts, with one axis for each variable."""
        return cls(system, np.argwhere(table).T, table[table != 0])

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, count: str | None = None) -> Histogram:
        """Count the rows of a pandas frame, or add up its column `count`. Cells become text."""
        counts = None if count is None else frame[count].to_numpy()
        if counts is not None and not (
            counts.dtype.kind in "iuf" and np.all(np.isfinite(counts) & (counts >= 0))
        ):
            raise InputError(f"The column {count} must hold counts: numbers, none below 0.")
        system, columns = {}, []
        for name, cells in frame.drop(columns=[] if count is None else count).items():
            spellings = cells.astype("string").fillna("")
            codes, values = spellings.factorize(sort=True)
            system[str(name)] = values.tolist()
            columns.append(codes)
        return cls(system, np.array(columns, np.int64).reshape(len(system), len(frame)), counts)

    def to_frame(self, count: str = "count") -> pd.DataFrame:
        """A pandas frame with a row for each effective state."""
        import pandas as pd

        if count in self.system:
            raise InputError(f"A variable is called {count}. Pass another name for the counts.")
        columns = zip(self.system.items(), self.states, strict=True)
        cells = {name: np.array(values, object)[codes] for (name, values), codes in columns}
        return pd.DataFrame(cells | {count: self.counts})

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.system)

    @property
    def shape(self) -> tuple[int, ...]:
        """The valencies."""
        return tuple(map(len, self.system.values()))

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> float:
        """The sum of the counts."""
        total: float = self.counts.sum().item()
        return total

    def __len__(self) -> int:
        """The number of effective states."""
        return len(self.counts)

    def items(self) -> Iterator[tuple[tuple[str, ...], float]]:
        """The effective states, spelled out, with their counts."""
        spellings = list(self.system.values())
        for state, count in zip(self.states.T.tolist(), self.counts.tolist(), strict=True):
            yield tuple(values[code] for values, code in zip(spellings, state, strict=True)), count

    def __repr__(self) -> str:
        return f"Histogram({', '.join(self.system)}; {len(self):,} states, size {self.size:,})"

    def reduce(self, variables: Names) -> Histogram:
        """Add up the states that agree on these variables."""
        system = self._subsystem(as_names(variables))
        return Histogram(system, self._coded(system), self.counts)

    def effective(self) -> Histogram:
        """A count of 1 for each effective state."""
        return Histogram(self.system, self.states)

    def resize(self, size: float) -> Histogram:
        """Scale the counts so that they add up to `size`."""
        if not len(self) or not 0 <= size < 1e300:
            raise InputError("Only a histogram with events can be resized, to between 0 and 1e300.")
        return Histogram(self.system, self.states, self.counts * (size / self.size))

    def independent(self) -> Histogram:
        """The histogram with the same size and margins in which no variable tells of another."""
        if not len(self):
            return self
        margins = [self.reduce(name).resize(1) for name in self.system]
        _checked(math.prod(map(len, margins)))
        return reduce(Histogram.__mul__, margins, self.reduce(()))

    def __add__(self, other: Histogram) -> Histogram:
        system = self._common(other)
        codes = np.hstack([self._coded(system), other._coded(system)])
        return Histogram(system, codes, np.concatenate([self.counts, other.counts]))

    def __mul__(self, other: Histogram) -> Histogram:
        """Join the states that agree on the shared variables, multiplying their counts."""
        system = _union(self.system, other.system)
        own = {name: system[name] for name in self.system}
        rest = {name: values for name, values in system.items() if name not in own}
        left, right = self._matches(other)
        codes = np.vstack([self._coded(own)[:, left], other._coded(rest)[:, right]])
        return Histogram(system, codes, self.counts[left] * other.counts[right].astype(float))

    def entropy(self) -> float:
        shares = self.counts / max(self.size, math.ulp(0))
        return abs(float(np.sum(shares * np.log(shares))))

    def alignment(self) -> float:
        """How far the variables are from independent: about size times mutual information."""
        margins = [np.bincount(codes, self.counts) for codes in self.states]
        return alignment(self.counts, margins)

    def label_entropy(self, label: Names) -> float:
        """The entropy of the label given the other variables; exactly 0 if they determine it."""
        slices = self._slices(label)
        sizes = np.bincount(slices, self.counts)[slices]
        return float(np.sum(self.counts * np.log(sizes / self.counts)) / (self.size or 1))

    def label_modal_size(self, label: Names) -> float:
        """The events that have the commonest label of their slice."""
        modes = np.zeros_like(self.counts)
        np.maximum.at(modes, self._slices(label), self.counts)
        total: float = modes.sum().item()
        return total

    def ambiguous(self, label: Names) -> Histogram:
        """The part of this histogram in which the other variables leave the label open."""
        slices = self._slices(label)
        mixed = np.bincount(slices)[slices] > 1
        return Histogram(self.system, self.states[:, mixed], self.counts[mixed])

    def relative_entropy(self, other: Histogram, size: float | None = None) -> float:
        """The entropy gained by mixing with `other`, resized to `size`, which may be any integer.

        That is (z + v) H(A + B) - z H(A) - v H(B), arranged so that no terms of size v cancel.
        """
        self._common(other)
        size = other.size if size is None else size
        if not (len(self) and len(other) and size):
            return 0.0
        left, right = self._matches(other)
        log_counts = np.log(other.counts[right] / other.size) + math.log(size)
        gain = _mixing(self.size, math.log(size)) - _mixing(self.counts[left], log_counts).sum()
        return max(float(gain), 0.0)

    def _subsystem(self, names: Sequence[str]) -> System:
        if unknown := [name for name in names if name not in self.system]:
            raise InputError(f"{unknown[0]} is not among the variables {', '.join(self.system)}.")
        return {name: self.system[name] for name in names}

    def _common(self, other: Histogram) -> System:
        if self.system.keys() != other.system.keys():
            raise InputError("The two histograms need the same variables. Reduce them first.")
        return _union(self.system, other.system)

    def _coded(self, system: System) -> NDArray[Any]:
        """The states of some variables, coded by a system that has all of their values."""
        widest = max(map(len, system.values()), default=0)
        codes = np.empty((len(system), len(self)), np.min_scalar_type(min(widest, 1 << 31)))
        rows = dict(zip(self.system, self.states, strict=True))
        for row, (name, values) in zip(codes, system.items(), strict=True):
            if values == self.system[name]:
                row[:] = rows[name]
            else:
                positions = {value: code for code, value in enumerate(values)}
                row[:] = np.array([positions[value] for value in self.system[name]])[rows[name]]
        return codes

    def _slices(self, label: Names) -> Numbers:
        """Number the effective states by what they hold apart from the label."""
        labels = self._subsystem(as_names(label))
        rows = [row for row, name in enumerate(self.system) if name not in labels]
        shape = self.shape
        return rank_states(self.states[rows], [shape[row] for row in rows], len(self))[0]

    def _matches(self, other: Histogram) -> tuple[Numbers, Numbers]:
        """Positions of all pairs of effective states that agree on the shared variables."""
        system = _union(self.system, other.system)
        shared = {name: system[name] for name in self.system if name in other.system}
        codes = np.hstack([self._coded(shared), other._coded(shared)])
        numbers, _ = rank_states(codes, [len(values) for values in shared.values()], codes.shape[1])
        ours, theirs = np.split(numbers, [len(self)])
        order = np.argsort(theirs, kind="stable")
        first = np.searchsorted(theirs[order], ours)
        runs = np.searchsorted(theirs[order], ours, side="right") - first
        if (pairs := int(runs.sum())) > max(len(self), len(other)):
            _checked(pairs)
        within = np.arange(pairs) - np.repeat(np.cumsum(runs) - runs, runs)
        return np.repeat(np.arange(len(self)), runs), order[np.repeat(first, runs) + within]


def _union(first: System, second: System) -> System:
    system = {**first, **second}
    for name in first.keys() & second.keys():
        if first[name] != second[name]:
            system[name] = tuple(dict.fromkeys([*first[name], *second[name]]))
    return system


def _checked(states: int) -> int:
    if states > MAX_STATES:
        raise InputError(
            f"The result would have more than {MAX_STATES:,} states. Use fewer variables."
        )
    return states


def _mixing(x: Any, log_y: Any) -> Any:
    """x ln(1 + y/x) + y ln(1 + x/y), for a y that may be too large for a float."""
    log_ratio = log_y - np.log(x)
    ratio = np.exp(np.clip(log_ratio, -700, 700))  # Beyond this the second term is flat.
    return x * (np.logaddexp(0, log_ratio) + ratio * np.log1p(1 / ratio))
