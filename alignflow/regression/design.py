"""The design matrix: a table's columns as numbers, one shard at a time."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alignflow.encoding import Codes, Column, Encoding
from alignflow.encoding.cells import Cells
from alignflow.encoding.encode import encode_compact
from alignflow.encoding.spelling import MISSING, OTHER
from alignflow.errors import InputError
from alignflow.pipeline.rows import Rows
from alignflow.pipeline.staging import Staged, runs_of
from alignflow.regression.induced import InducedColumns

Floats = NDArray[np.float64]

MAX_COLUMNS = 2_000
_SHARD_CELLS = 1 << 22
_DAY = 86_400
_LARGEST_LOG = 300.0  # A wild extrapolation must still have a finite square.


class Shard(NamedTuple):
    rows: Staged
    first: int
    """The number of its first row in the whole data."""


@dataclass(frozen=True)
class Design:
    """Numbers come first, then a flag for each that has gaps, then levels, then induced columns.

    Attributes:
        encoding: the columns that are read, the label among them.
        means: of each column of numbers, to fill its gaps. Dates count days.
        modes: the commonest value of each, and of the target.
    """

    encoding: Encoding
    label: str
    log: bool
    means: Mapping[str, float]
    modes: Mapping[str, float]
    induced: InducedColumns | None = None

    @classmethod
    def fit(cls, rows: Rows, label: str, log: bool, leave_out: Collection[str]) -> Self:
        """Learn what fills gaps. Levels are those that the reader found in the same rows."""
        encoding = rows.encoding.select(n for n in rows.encoding.names if n not in leave_out)
        if encoding.pixels:
            raise InputError("A regression takes a table, not images.")
        if encoding[label].kind != "number":
            raise InputError(f"The label {label!r} must hold numbers, and be read as numbers.")
        numbers = [each.name for each in encoding.columns if each.kind in ("number", "date")]
        totals, tallies = np.zeros((2, len(numbers))), [Counter[float]() for _ in numbers]
        for sums, tops in rows.cluster.stream(partial(_summary, numbers, label, log), rows.batches):
            totals += sums
            for tally, top in zip(tallies, tops, strict=True):
                tally.update(top)
        means = dict(zip(numbers, totals[0] / np.maximum(totals[1], 1), strict=True))
        modes = [max(tally, key=tally.__getitem__, default=0.0) for tally in tallies]
        del means[label]
        return cls(encoding, label, log, means, dict(zip(numbers, modes, strict=True)))

    @cached_property
    def names(self) -> list[str]:
        return [
            *self.means,
            *(f"{name}_missing" for name in self._gappy),
            *(
                f"{each.name}_{level}"
                for each in self._nominal.columns
                for level in each.values[1:]
            ),
            *(self.induced.names if self.induced else ()),
        ]

    @property
    def references(self) -> dict[str, str]:
        """The level of each nominal column that has no indicator."""
        return {column.name: column.values[0] for column in self._nominal.columns}

    @property
    def origin(self) -> Floats:
        """A common value of each column and of the target. Sums are taken about it."""
        origin = np.zeros(len(self.names) + 1)
        origin[: len(self.means)] = [self.modes[name] for name in self.means]
        origin[-1] = self.modes[self.label]
        return origin

    def shards(self, rows: Rows) -> list[Shard]:
        """Cut the rows so that each part's matrix is small."""
        if len(self.names) > MAX_COLUMNS:
            widest = max(self._nominal.columns, key=lambda each: each.valency, default=None)
            raise InputError(
                f"The design has {len(self.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                f"Leave some out with --ignore{f', such as {widest.name!r}' if widest else ''}."
            )
        step = _SHARD_CELLS // (len(self.names) + 2)
        parts = [part for batch in rows.batches for [part] in runs_of([batch], step)]
        firsts = np.cumsum([0, *(part.events for part in parts)]).tolist()
        return [*map(Shard, parts, firsts)]

    def matrix(self, batch: pa.Table) -> Floats:
        """Shape (columns, rows). A level that training never met is like the reference."""
        matrix, filled = np.zeros((len(self.names), len(batch))), len(self.means)
        for row, (name, mean) in enumerate(self.means.items()):
            matrix[row] = numbers_of(batch, name)
            gaps = np.isnan(matrix[row])
            matrix[row, gaps] = mean
            if name in self._gappy:
                matrix[filled], filled = gaps, filled + 1
        for codes, valency in zip(self._levels(batch), self._nominal.valencies, strict=True):
            matrix[filled : filled + valency - 1] = codes == np.arange(1, valency)[:, None]
            filled += valency - 1
        if self.induced:
            self.induced.write(batch, matrix[filled:])
        return matrix

    def target(self, batch: pa.Table) -> Floats:
        """The label or its logarithm, with NaN where it is missing."""
        return _target(batch, self.label, self.log)

    def respond(self, target: Floats) -> Floats:
        """Go back from the target to the label's units."""
        return np.exp(target.clip(max=_LARGEST_LOG)) if self.log else target

    def unseen(self, batch: pa.Table) -> dict[str, int]:
        """Count each column's levels and gaps that training never met."""
        levels = zip(self._nominal.columns, self._levels(batch), strict=True)
        found = {column.name: codes == column.valency for column, codes in levels}
        found |= {n: np.isnan(numbers_of(batch, n)) for n in self.means if n not in self._gappy}
        return {name: int(flags.sum()) for name, flags in found.items()}

    @cached_property
    def _gappy(self) -> list[str]:
        return [name for name in self.means if {MISSING, OTHER} & {*self.encoding[name].values}]

    @cached_property
    def _nominal(self) -> Encoding:
        """Levels are sorted as text, and the first is the reference."""
        columns = (each for each in self.encoding.columns if each.name not in self.modes)
        return Encoding(tuple(Column(c.name, tuple(sorted(c.values)), c.kind) for c in columns))

    def _levels(self, batch: pa.Table) -> Codes:
        return encode_compact(self._nominal, [batch], len(batch))


def numbers_of(batch: pa.Table, name: str) -> Floats:
    cells = Cells.of(name, batch[name])
    numbers = cells.expand()
    if np.any(np.abs(numbers) > 1e100):
        raise InputError(f"Column {name!r} holds an infinite or vast number. Correct or blank it.")
    return np.asarray(numbers / _DAY if cells.kind == "date" else numbers)


def _target(batch: pa.Table, label: str, log: bool) -> Floats:
    values = numbers_of(batch, label)
    if log and np.any(values <= 0):
        raise InputError(
            f"--log needs a positive label, but {label!r} holds {np.nanmin(values):g}. "
            "Leave out --log, or those rows."
        )
    return np.log(values) if log else values


def _summary(
    names: Sequence[str], label: str, log: bool, rows: Staged
) -> tuple[Floats, list[dict[float, int]]]:
    """Each column's sum and count over the labelled rows, and its commonest value there."""
    batch = rows.load()
    target = _target(batch, label, log)
    sums, tops = np.zeros((2, len(names))), []
    for position, name in enumerate(names):
        numbers = target if name == label else numbers_of(batch, name)
        numbers = numbers[~np.isnan(numbers + target)]
        sums[:, position] = numbers.sum(), len(numbers)
        values, counts = np.unique(numbers, return_counts=True)
        tied = values[counts == counts.max(initial=0)]
        tops.append({tied[len(tied) // 2]: counts.max()} if len(tied) else {})
    return sums, tops
