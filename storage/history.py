"""Histories: encoded events in shards, held in memory or stored as a Zarr array."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np
import xxhash
from numpy.typing import NDArray

from alignflow.encoding import Codes, Encoding
from alignflow.encoding.counting import count_values
from alignflow.encoding.encode import translation

Counts = tuple[NDArray[np.int64], ...]
SHARD_BYTES = 16 << 20


class Shard(Protocol):
    """Consecutive events. Send a task its shard, not the history: it is all that it needs."""

    @property
    def events(self) -> int: ...

    @property
    def digest(self) -> str: ...

    def read(self) -> Codes:
        """Return the codes, which the caller must not change."""


@dataclass(frozen=True, eq=False)
class MemoryShard:
    codes: Codes

    @property
    def events(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def digest(self) -> str:
        return digest_of(self.codes.ravel().data)

    def read(self) -> Codes:
        return self.codes


@dataclass(frozen=True, eq=False)
class _View:
    """Some of a shard's variables, those with a lookup table under other codes."""

    shard: Shard
    variables: list[int]
    lookups: dict[int, NDArray[Any]]
    dtype: np.dtype[Any]

    @property
    def events(self) -> int:
        return self.shard.events

    @property
    def digest(self) -> str:
        return self.shard.digest

    def read(self) -> Codes:
        source = self.shard.read()
        codes: Codes = source[self.variables].astype(self.dtype, copy=False)
        for row, lookup in self.lookups.items():
            codes[row] = lookup[source[self.variables[row]]]
        return codes


@dataclass(frozen=True, eq=False)
class History:
    """A handle on encoded events. It is small unless the shards are in memory (`url` is None).

    `counts` gives, for each column, the events that have each value. Under an encoding fitted
    elsewhere, the events that they leave over have an unseen value.
    """

    encoding: Encoding
    shards: tuple[Shard, ...]
    counts: Counts
    url: str | None = None

    @classmethod
    def of(cls, encoding: Encoding, codes: Codes, shard_events: int | None = None) -> Self:
        """Hold codes in memory: as one shard, unless told otherwise."""
        step = shard_events or max(codes.shape[1], 1)
        blocks = (codes[:, start : start + step] for start in range(0, codes.shape[1], step))
        shards = tuple(MemoryShard(np.ascontiguousarray(part, encoding.dtype)) for part in blocks)
        return cls(encoding, shards, split_counts(encoding, flat_counts(encoding, codes)))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The events in each shard."""
        return tuple(shard.events for shard in self.shards)

    @property
    def events(self) -> int:
        return sum(self.sizes)

    @property
    def nbytes(self) -> int:
        """The memory that all the codes take."""
        return self.events * len(self.encoding.columns) * self.encoding.dtype.itemsize

    @cached_property
    def digest(self) -> str:
        """Identify the encoding and the shards' content, wherever they are kept."""
        content = [self.encoding.to_json(decisions=False), [shard.digest for shard in self.shards]]
        return digest_of(json.dumps(content).encode())

    def read(self, shard: int) -> Codes:
        """Return one shard's codes. Those of a stored shard are checked against the manifest."""
        return self.shards[shard].read()

    def read_all(self) -> Codes:
        return join_codes(self.encoding, [shard.read() for shard in self.shards])

    def select(self, names: Iterable[str]) -> Self:
        """Keep the named columns, in the order given. Nothing is read or copied yet."""
        return self.under(self.encoding.select(names))

    def under(self, encoding: Encoding) -> Self:
        """View these events under another encoding, matching values by spelling."""
        if encoding.columns == self.encoding.columns:
            return replace(self, encoding=encoding)
        variables = [self.encoding.index(name) for name in encoding.names]
        counts, lookups = [self.counts[variable] for variable in variables], {}
        for row, (variable, column) in enumerate(zip(variables, encoding.columns, strict=True)):
            if (lookup := translation(self.encoding.columns[variable], column)) is not None:
                lookups[row] = lookup.astype(encoding.dtype)
                totals = np.bincount(lookup[:-1], counts[row], column.valency)
                counts[row] = totals[: column.valency].astype(np.int64)
        shards = tuple(_View(shard, variables, lookups, encoding.dtype) for shard in self.shards)
        return replace(self, encoding=encoding, shards=shards, counts=tuple(counts))


def digest_of(content: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def default_shard_events(encoding: Encoding) -> int:
    """Return the largest power of two that keeps a shard within `SHARD_BYTES`."""
    fitting = SHARD_BYTES // (max(len(encoding.columns), 1) * encoding.dtype.itemsize)
    return 1 << (fitting.bit_length() - 1)


def join_codes(encoding: Encoding, blocks: Sequence[Codes]) -> Codes:
    if len(blocks) == 1:
        return blocks[0]
    empty = np.empty((len(encoding.columns), 0), encoding.dtype)
    return cast(Codes, np.concatenate([empty, *blocks], axis=1))


def flat_counts(encoding: Encoding, codes: Codes) -> NDArray[np.int64]:
    """Count every column's values end to end, in a form that adds across shards."""
    counts: list[int] = []
    highest = codes.max(axis=1, initial=0).tolist()
    for row, valency, high in zip(codes, encoding.valencies, highest, strict=True):
        if valency == 2 and high < 2:  # Images have many such columns, so spare them the calls.
            ones = int(np.count_nonzero(row))
            counts += (len(row) - ones, ones)
        else:
            counts += count_values(row, valency).tolist()
    return np.array(counts, np.int64)


def split_counts(encoding: Encoding, flat: NDArray[np.int64]) -> Counts:
    ends = np.cumsum(encoding.valencies).tolist()
    return tuple(flat[end - size : end] for end, size in zip(ends, encoding.valencies, strict=True))
