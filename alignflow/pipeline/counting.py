"""Counts over a history and the variables that a fud adds to it, summed shard by shard."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.cluster.pool import add
from alignflow.encoding import Codes, Encoding
from alignflow.errors import InputError
from alignflow.kernels.columns import Columns
from alignflow.kernels.lanes import WORD, Lanes, Rows, count_extensions
from alignflow.measures.histogram import Histogram, System
from alignflow.measures.shuffle import Shuffle, shuffle_key
from alignflow.model import Fud
from alignflow.model.routing import Program
from alignflow.storage.history import History, Shard

Result = TypeVar("Result")

MAX_CARTESIAN = 1 << 28
_BLOCK_CELLS = 1 << 25
_BLOCK_EVENTS = 1 << 20


@dataclass(frozen=True)
class View:
    """Some variables of a history under a fud: only what they depend on is read or derived."""

    history: History
    program: Program
    system: System
    rows: dict[str, int]

    @classmethod
    def of(cls, history: History, fud: Fud, variables: Iterable[str]) -> View:
        names = list(dict.fromkeys(variables))
        fud = fud.dependents(names)
        history = history.select(fud.underlying_of(names))
        encoding = history.encoding
        return cls(
            history,
            Program.over(fud, encoding.names, encoding.valencies),
            {name: (fud[name] if name in fud else encoding[name]).values for name in names},
            {name: row for row, name in enumerate(encoding.names + fud.defined)},
        )

    def shuffled(self, copies: int, seed: int) -> View:
        """The same variables, derived from shuffled columns."""
        return replace(self, history=_shuffled(self.history, copies, seed))

    def cartesian(self) -> View:
        """The same variables, derived from every state of the columns, once each."""
        return replace(self, history=_cartesian(self.history.encoding))

    def histograms(self, tuples: Sequence[Sequence[str]], cluster: Cluster) -> list[Histogram]:
        return self.sum(partial(Block.histograms, tuples=tuples), cluster)

    def sum(self, count: Callable[[Block], Result], cluster: Cluster) -> Result:
        """Add up a picklable function of each block of events."""
        hollow = replace(self, history=replace(self.history, shards=()))  # Tasks need just theirs.
        return cluster.sum(partial(hollow._sum_shard, count), self.history.shards)

    def codes(self) -> Codes:
        """The variables of all the events, gathered here."""
        codes: NDArray[Any] = np.hstack([block.codes([*self.system]) for block in self.blocks()])
        return codes

    def blocks(self, shards: Iterable[Shard] | None = None) -> Iterator[Block]:
        step = max(_BLOCK_CELLS // max(len(self.rows), 1), 1)
        for shard in self.history.shards if shards is None else shards:
            codes = shard.read()
            for start in range(0, codes.shape[1], step):
                columns = self.program.apply(codes[:, start : start + step])
                yield Block(columns, self.system, self.rows)

    def _sum_shard(self, count: Callable[[Block], Result], shard: Shard) -> Result:
        return reduce(add, map(count, self.blocks([shard])))


@dataclass(frozen=True)
class Block:
    """Some consecutive events of a view."""

    columns: Columns
    system: System
    rows: dict[str, int]

    def codes(self, variables: Sequence[str]) -> Codes:
        narrow = all(len(self.system[name]) <= 256 for name in variables)
        codes: Codes = np.empty((len(variables), self.columns.events), "u1" if narrow else "u2")
        for row, name in zip(codes, variables, strict=True):
            row[:] = self.columns.states([self.rows[name]])
        return codes

    def histogram(self, variables: Sequence[str]) -> Histogram:
        system = {name: self.system[name] for name in variables}
        if 0 < len(system) < 32 and math.prod(map(len, system.values())) <= self.columns.events:
            [table] = self.columns.tables([[self.rows[name] for name in variables]])
            return Histogram.from_array(system, table)
        return Histogram(system, self.codes(variables))

    def histograms(self, tuples: Sequence[Sequence[str]]) -> list[Histogram]:
        return [self.histogram(variables) for variables in tuples]

    def pair_counts(self) -> NDArray[np.uint32]:
        """The events with each pair of values, the variables' values lying end to end."""
        variables = np.array([self.rows[name] for name in self.system])
        valencies = self.columns.valencies[variables]
        total = valencies.sum()
        owners, values = np.full((2, -(-total // WORD), WORD), -1)
        owners.flat[:total] = np.repeat(variables, valencies)
        values.flat[:total] = np.concatenate([np.arange(valency) for valency in valencies])
        lanes = Lanes(owners, values, np.zeros(len(owners), np.bool_))
        rows = Rows.empty(self.columns.events).extended(self.columns.planes, lanes)
        wanted = np.ones((len(variables), len(owners)), np.bool_)
        return count_extensions(self.columns.planes, rows, variables[:, None], wanted)[:, :total]


@dataclass(frozen=True)
class _MadeShard:
    """Events that any worker can make."""

    events: int
    digest: str
    make: Callable[[], Codes]

    def read(self) -> Codes:
        return self.make()


def _shuffled(history: History, copies: int, seed: int) -> History:
    """`copies` shuffles of a history, end to end, made only as they are read."""
    encoding, key = history.encoding, shuffle_key(seed, [], "analysis")
    counts = np.concatenate(history.counts)
    shuffle = Shuffle(encoding.names, encoding.valencies, counts, key, copies)
    starts = range(0, history.events, shuffle.block_events)
    sizes = [min(shuffle.block_events, history.events - start) for start in starts] * copies
    shards = (
        _MadeShard(size, f"shuffle {key} {block}", partial(shuffle.codes, block, block + 1))
        for block, size in enumerate(sizes)
    )
    return History(encoding, tuple(shards), tuple(copies * each for each in history.counts))


def _cartesian(encoding: Encoding) -> History:
    """The history that holds every state once."""
    shape = encoding.valencies
    if (volume := math.prod(shape)) > MAX_CARTESIAN:
        raise InputError(
            f"The {len(shape)} columns beneath these variables have more than {MAX_CARTESIAN:,} "
            "states, too many to list. Compare with a shuffle instead."
        )
    spans = (range(volume)[at : at + _BLOCK_EVENTS] for at in range(0, volume, _BLOCK_EVENTS))
    shards = (_MadeShard(len(span), str(span), partial(_states, encoding, span)) for span in spans)
    return History(encoding, tuple(shards), tuple(np.full(each, volume // each) for each in shape))


def _states(encoding: Encoding, span: range) -> Codes:
    codes = np.empty((len(encoding.columns), len(span)), encoding.dtype)
    numbers = np.arange(span.start, span.stop, dtype=np.uint32)
    for row, valency in zip(codes, encoding.valencies, strict=True):
        numbers, row[:] = np.divmod(numbers, valency)
    return codes
