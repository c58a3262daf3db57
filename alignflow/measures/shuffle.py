"""Shuffles: copies of some events in which every column is permuted on its own."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.kernels.columns import Codes, starts_of
from alignflow.kernels.shuffle import MAX_BLOCK_EVENTS, shuffle_blocks


def shuffle_key(seed: int, path: Sequence[int], purpose: str) -> int:
    """The key of a slice's shuffle. `path` is the derived state taken at each fud above it."""
    return _hash(f"{purpose}:{int(seed)}:{[int(state) for state in path]}")


class Shuffle:
    """A uniform shuffle that depends only on value counts, so it never moves any data.

    It is cut into `blocks` blocks, copy after copy, and any worker can make any of them.
    `counts` is as `value_counts` gives it. A column's draws depend on its name, not its place.
    """

    def __init__(
        self,
        names: Sequence[str],
        valencies: ArrayLike,
        counts: ArrayLike,
        key: int,
        copies: int,
        block_events: int = MAX_BLOCK_EVENTS,
    ) -> None:
        self._starts = starts_of(valencies)
        self._counts = np.array(counts, np.int64)
        self._keys = np.array([_hash(name) for name in names], np.uint64) ^ np.uint64(key)
        self._dtype = np.uint8 if np.max(valencies, initial=0) <= 256 else np.uint16
        self._copy_events = int(self._counts[: self._starts[1]].sum()) if len(names) else 0
        self._copy_blocks = max(1, -(-self._copy_events // block_events))
        self.block_events = block_events
        self.blocks = copies * self._copy_blocks

    def codes(self, start: int = 0, stop: int | None = None) -> Codes:
        """The blocks from `start` up to `stop`, end to end; by default all."""
        wanted = np.arange(start, self.blocks if stop is None else min(stop, self.blocks))
        copies, blocks = np.divmod(wanted, self._copy_blocks)
        events = np.minimum(self.block_events, self._copy_events - blocks * self.block_events)
        codes: NDArray[Any] = np.empty((len(self._keys), events.sum()), self._dtype)
        shuffle_blocks(
            self._counts, self._starts, self._keys, self.block_events, copies, blocks, codes
        )
        return codes


@lru_cache(maxsize=2**16)
def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
