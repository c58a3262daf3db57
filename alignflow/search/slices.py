"""What the search asks of a slice, and a slice that answers from one worker's memory."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.kernels.columns import (
    Codes,
    Columns,
    Transforms,
    Tuples,
    starts_of,
    value_counts,
    volumes,
)
from alignflow.kernels.lanes import (
    WORD,
    Lanes,
    Rows,
    Side,
    Workspace,
    add_scores,
    count_extensions,
    observe_extensions,
)
from alignflow.kernels.refine import count_occupied
from alignflow.measures.shuffle import Shuffle, shuffle_key

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Result = TypeVar("Result")

_UNCACHED_EVENTS = 2**17  # Past this, sorting all events at once waits on memory at every row.
_BATCH_COUNTS = 2**22


class Slice(Protocol):
    """Some events and their shuffle. Answers are integers, whatever the events' order or place.

    Variables are numbered: the substrate, then those derived, in order.
    """

    size: int
    copies: int
    valencies: NDArray[np.int64]
    """Of the substrate."""
    counts: NDArray[np.int64]
    """The substrate's `value_counts`."""
    shuffle_counts: NDArray[np.int64]
    """The same in the shuffle: `copies` times as many, unless a model computes the substrate."""
    key: int
    """The shuffle's key, which also seeds the search's own random choices."""

    def derive(self, transforms: Transforms) -> None:
        """Append variables, on the sample and on the shuffle."""

    def pack(self, lanes: Lanes) -> None:
        """Append words of lanes."""

    def reset(self) -> None:
        """Forget every derived variable and lane."""

    def tables(self, tuples: Tuples) -> NDArray[np.uint64]:
        """The sample's and the shuffle's `Events.tables`, stacked."""

    def occupied(self, tuples: Tuples) -> Sequence["csr_array"]:
        """The sample's and the shuffle's `Events.occupied`."""

    def observe(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Each lane's observed term, sample less shuffle, under each parent: (parents, lanes).

        `wanted` (parents, words packed) says which words matter; the rest stay at zero.
        """

    def share(self, work: Callable[[range], Result], items: int, cost: float) -> list[Result]:
        """Run picklable `work` on consecutive ranges that cover `range(items)`, on any workers.

        `cost` estimates the seconds that one worker would need for all of it.
        """

    def noise(self, draw: int) -> "Slice":
        """A slice with the same shuffle whose sample is one more shuffle, keyed by `noise_key`."""


class Lift(NamedTuple):
    """Makes a substrate from the columns, event by event.

    It comes after shuffling, so that any dependence which it creates is in the shuffle too.
    """

    apply: Callable[[Codes], Codes]
    valencies: NDArray[np.int64]


def noise_key(key: int, draw: int) -> int:
    return shuffle_key(key, [draw], "noise")


class Events:
    """One block of a sample or of a shuffle. Its tables and counts add up over blocks.

    `salt` must differ between the blocks of a slice, sample and shuffle alike.
    """

    def __init__(self, codes: Codes, valencies: ArrayLike, salt: int) -> None:
        self.columns = Columns(codes, valencies)
        self.rows = Rows.empty(self.columns.events)
        self._substrate = len(self.columns)
        self._salt = shuffle_key(salt, [], "marks")
        self._spaces: dict[int, Workspace] = {}

    def derive(self, transforms: Transforms) -> None:
        self.columns.derive(transforms)

    def pack(self, lanes: Lanes) -> None:
        self.rows = self.rows.extended(self.columns.planes, lanes)

    def reset(self) -> None:
        self.columns.truncate(self._substrate)
        self.rows = Rows.empty(self.columns.events)

    def tables(self, tuples: Tuples) -> NDArray[np.uint64]:
        return self.columns.marked_tables(tuples, self._salt)

    def occupied(self, tuples: Tuples) -> "csr_array":
        """Sparse tables of counts, with a row for each tuple and a column for each state."""
        from scipy.sparse import csr_array  # The classic search does without this import.

        planes, events = self.columns.planes, self.columns.events
        sizes = volumes(tuples, planes.valencies)
        starts = np.zeros(len(tuples) + 1, np.int64)
        cells = np.empty((2, np.minimum(sizes, events).sum() + 1), np.int64)
        states, dense = np.empty(events, np.uint32), np.zeros(sizes.max(), np.uint32)
        count_occupied(planes, tuples, states, dense, starts, cells)
        found, counts = cells[:, : starts[-1]]
        return csr_array((counts, found, starts), shape=(len(tuples), len(dense)))

    def count(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.uint32]:
        """The partial reduction, which `score_extensions` scores once it is summed."""
        return count_extensions(self.columns.planes, self.rows, parents, wanted)

    def observe(
        self, parents: Tuples, wanted: NDArray[np.bool_], side: Side, scores: NDArray[np.int64]
    ) -> None:
        """Add the scores of a block that is a whole side."""
        if self.columns.events > _UNCACHED_EVENTS:
            self._observe_by_blocks(parents, wanted, side, scores)
            return
        if (thread := threading.get_ident()) not in self._spaces:
            self._spaces[thread] = Workspace.of(self.columns.events)
        space = self._spaces[thread]
        observe_extensions(self.columns.planes, self.rows, parents, wanted, side, space, scores)

    def _observe_by_blocks(
        self, parents: Tuples, wanted: NDArray[np.bool_], side: Side, scores: NDArray[np.int64]
    ) -> None:
        sizes = volumes(parents, self.columns.valencies)
        batch = max(1, _BATCH_COUNTS // (int(sizes.max()) * scores.shape[1]))
        for some in (slice(start, start + batch) for start in range(0, len(parents), batch)):
            counts, starts = self.count(parents[some], wanted[some]), starts_of(sizes[some])
            add_scores(counts, starts, wanted[some], self.rows.paired, side, scores[some])


class ResidentSlice:
    """A slice in one worker's memory. To spread its work over threads, override `share`.

    `shuffle` stands in for the drawn shuffle, for a caller that must fix it. With `lift`, the
    substrate is what that computes from the codes and from their shuffle.
    """

    def __init__(
        self,
        codes: Codes,
        names: Sequence[str],
        valencies: ArrayLike,
        key: int,
        copies: int,
        shuffle: Codes | None = None,
        *,
        lift: Lift | None = None,
    ) -> None:
        self.size: int = codes.shape[1]
        self.copies = copies
        self.valencies = np.array(valencies, np.int64)
        self.counts = value_counts(codes, valencies)
        self.shuffle_counts = self.counts * copies
        self.key = key
        self._shuffles = partial(Shuffle, names, self.valencies, self.counts)
        self._shuffle = self._draw(key, copies) if shuffle is None else shuffle
        self._lift = lift
        if lift:
            self.valencies, self._shuffle = lift.valencies, lift.apply(self._shuffle)
            self.shuffle_counts = value_counts(self._shuffle, self.valencies)
        self._fill(codes)

    def derive(self, transforms: Transforms) -> None:
        self._on_both(lambda side: side.derive(transforms), len(transforms.valencies))

    def pack(self, lanes: Lanes) -> None:
        self._on_both(lambda side: side.pack(lanes), len(lanes.paired) * WORD // 4)

    def reset(self) -> None:
        for side in self._sides:
            side.reset()

    def tables(self, tuples: Tuples) -> NDArray[np.uint64]:
        return np.stack(self._on_both(lambda side: side.tables(tuples), 2 * len(tuples)))

    def occupied(self, tuples: Tuples) -> list["csr_array"]:
        return self._on_both(lambda side: side.occupied(tuples), 4 * len(tuples))

    def observe(self, parents: Tuples, wanted: NDArray[np.bool_]) -> NDArray[np.int64]:
        scores = np.zeros((len(parents), wanted.shape[1] * WORD), np.int64)

        def observe(part: range) -> None:
            some = slice(part.start, part.stop)
            for events, side in zip(self._sides, Side.both(self.copies), strict=True):
                events.observe(parents[some], wanted[some], side, scores[some])

        self.share(observe, len(parents), self._cost(3 * len(parents)))
        return scores

    def share(self, work: Callable[[range], Result], items: int, cost: float) -> list[Result]:
        return [work(range(items))]

    def noise(self, draw: int) -> "ResidentSlice":
        noise = copy.copy(self)
        noise._fill(self._draw(noise_key(self.key, draw), 1))
        return noise

    def _draw(self, key: int, copies: int) -> Codes:
        return self._shuffles(key, copies).codes()

    def _fill(self, codes: Codes) -> None:
        if self._lift:
            codes = self._lift.apply(codes)
            self.counts = value_counts(codes, self.valencies)
        self._sides = Events(codes, self.valencies, 0), Events(self._shuffle, self.valencies, 1)

    def _cost(self, passes: int) -> float:
        return passes * self.size * (1 + self.copies) * 0.5e-9

    def _on_both(self, work: Callable[[Events], Result], passes: int) -> list[Result]:
        parts = self.share(
            lambda part: [work(self._sides[side]) for side in part], 2, self._cost(passes)
        )
        return [result for part in parts for result in part]
