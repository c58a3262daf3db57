"""Direct reasons, shorter ones and the check, for any model that has been put as a circuit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from alignflow.cluster import Cluster
from alignflow.encoding.columns import unknown_column
from alignflow.errors import InputError
from alignflow.kernels import reasons as kernels
from alignflow.kernels.reasons import Flags, Floats, Indexes, Search, Work
from alignflow.reading import Reading
from alignflow.reasons.circuit import Builder
from alignflow.reasons.conditions import Condition, Scale
from alignflow.reasons.goal import Goal, Outputs

_BLOCK_ENTRIES = 1 << 22  # Rows are taken a block at a time, with about this many values in all.
_SAME, _PLAIN = Goal(), Reading()


@dataclass(frozen=True)
class Reason:
    """Every row that meets the `conditions` gets the `prediction`, or one inside `bound`.

    Attributes:
        literals: for boosted trees, the same as tests that hold (+) or fail (-), counted from 1.
        route: for a decomposition's direct reason, each fud on the way with its derived state.
    """

    prediction: Any
    conditions: tuple[Condition, ...]
    bound: tuple[float, float] | None = None
    literals: tuple[int, ...] | None = None
    route: tuple[Mapping[str, Any], ...] | None = None

    def __str__(self) -> str:
        texts = (f"({c.text})" if " or " in c.text else c.text for c in self.conditions)
        return " and ".join(texts) or "always"

    def to_json(self) -> dict[str, Any]:
        record = vars(self) | {"conditions": [each.to_json() for each in self.conditions]}
        return {key: value for key, value in record.items() if value is not None}


@dataclass(frozen=True)
class Verdict:
    """Whether some conditions are a reason. `bound` encloses the predictions that they allow."""

    status: Literal["proved", "refuted", "unknown"]
    bound: tuple[float, float] | None
    counterexample: Mapping[str, Any] | None = None
    prediction: Any = None
    """That of the counterexample."""


class Explainer(ABC):
    """Finds reasons for rows given as `cells`, which `encode` makes: shape (rows, attributes)."""

    def __init__(self, scales: Sequence[Scale], builder: Builder, outputs: Outputs) -> None:
        self.scales, self.outputs = scales, outputs
        self._circuit, self._leaves = builder.finish()
        self._starts = self._circuit.starts[: len(scales) + 1]
        self._domain = np.concatenate([np.empty(0, bool), *(scale.domain for scale in scales)])
        self._positions = {scale.name: position for position, scale in enumerate(scales)}
        self.block_rows = max(_BLOCK_ENTRIES // (len(self._circuit.inputs) + len(self._domain)), 1)

    @abstractmethod
    def open(
        self, data: Any, reading: Reading, cluster: Cluster
    ) -> AbstractContextManager[Sequence[Any]]:
        """Read any data as shards, each with its number of `events`."""

    @abstractmethod
    def cells(self, shard: Any) -> Indexes: ...

    def encode(self, data: Any, reading: Reading = _PLAIN) -> Indexes:
        """The cell that each row has in each attribute."""
        with self.open(data, reading, Cluster(1)) as shards:
            return np.concatenate([*map(self.cells, shards)])

    def predict(self, cells: Indexes) -> list[Any]:
        return self.outputs.predictions(self._bound(cells, self._leaves))

    def direct(self, cells: Indexes) -> list[Reason]:
        """The conditions under which a row takes the same way through the model."""
        reasons: list[Reason] = []
        for block in self._blocks(cells):
            pinned = self._pinned(block)
            scores, values = self._run(pinned, self._leaves)
            boxes = pinned | self._domain
            kernels.keep_values(self._circuit, values, boxes)
            found = self.outputs.predictions(scores), self._conditions(boxes), values
            reasons += [
                Reason(prediction, conditions, **self._trace(own))
                for prediction, conditions, own in zip(*found, strict=True)
            ]
        return reasons

    def shorter(
        self,
        cells: Indexes,
        goal: Goal = _SAME,
        *,
        without: Collection[str] = (),
        tries: int = 1,
        seed: int = 0,
    ) -> list[Reason | None]:
        """Reasons in which no condition can be dropped or widened, as far as the bound can tell.

        A row gets None if the bound proves nothing `without` those attributes. Each of the `tries`
        after the first searches in another order, and the fewest conditions win.
        """
        if tries < 1 or seed < 0:
            raise InputError("--tries must be at least 1, and --seed at least 0.")
        search = Search(
            self._domain,
            np.array([len(scale.ranges) * scale.ordered for scale in self.scales], np.int32),
            np.array([scale.name in without for scale in self.scales], bool),
            np.ones(len(self.scales)),
            np.zeros(len(self.scales)),
        )
        handicaps = np.random.default_rng(seed).lognormal(0, 0.5, (tries - 1, len(self.scales)))
        searches = [search, *(search._replace(handicaps=each) for each in handicaps)]
        reasons: list[Reason | None] = []
        for block in self._blocks(cells):
            attempts = zip(*map(partial(self._shorten, block, goal), searches), strict=True)
            reasons += [
                min(filter(None, each), key=lambda reason: len(reason.conditions), default=None)
                for each in attempts
            ]
        return reasons

    def check(
        self,
        row: Indexes,
        conditions: Sequence[Condition],
        goal: Goal = _SAME,
        *,
        samples: int = 20_000,
        seed: int = 0,
    ) -> Verdict:
        """Say whether conditions that are true of one row of cells guarantee the goal.

        Where the bound fails, all rows that they allow are tried, or else `samples` of them.
        """
        examples = self._examples(row, conditions)
        choices = [np.array([*each], np.int32) for each in examples]
        box = np.zeros((1, len(self._domain)), bool)
        for start, cells in zip(self._starts, choices, strict=False):
            box[0, start + cells] = True
        [(_, _, margins, floors)] = self._goals(row[None], goal)
        lows = self._run(box, margins)[0]
        [bound] = self.outputs.bounds(lows)
        if np.all(lows >= floors):
            return Verdict("proved", bound)
        sizes = [*map(len, choices)]
        complete = math.prod(sizes) <= samples
        if complete:
            strides = np.cumprod([1, *sizes[:-1]])
            picks = np.arange(math.prod(sizes))[:, None] // strides % sizes
        else:
            picks = np.random.default_rng(seed).integers(0, sizes, (samples, len(sizes)), np.int32)
        rows = np.column_stack([cells[pick] for cells, pick in zip(choices, picks.T, strict=True)])
        for block in self._blocks(rows):
            if len(failing := block[np.any(self._bound(block, margins) < floors, axis=1)]):
                values = map(dict.get, examples, failing[0].tolist())
                found = dict(zip(self._positions, values, strict=True))
                return Verdict("refuted", bound, found, self.predict(failing[:1])[0])
        return Verdict("proved" if complete else "unknown", bound)

    def _trace(self, values: Indexes) -> dict[str, Any]:
        """The further fields of a direct reason, from the values that the row gave the circuit."""
        return {}

    def _literals(self, box: Flags) -> tuple[int, ...] | None:
        return None

    def _examples(self, row: Indexes, conditions: Sequence[Condition]) -> list[dict[int, Any]]:
        """For each attribute, the cells that the conditions allow, with a value in each."""
        examples = [scale.examples() for scale in self.scales]
        given: set[str] = set()
        for condition in conditions:
            if (position := self._positions.get(condition.attribute)) is None:
                raise unknown_column(condition.attribute, [*self._positions])
            if condition.attribute in given:
                raise InputError(f"Give one condition on {condition.attribute!r}, not several.")
            given.add(condition.attribute)
            examples[position] = self.scales[position].examples(condition)
            if row[position] not in examples[position]:
                raise InputError(f"{condition} is not true of the row, so it is no reason for it.")
        return examples

    def _goals(self, cells: Indexes, goal: Goal) -> Iterator[tuple[Any, Floats, Floats, Floats]]:
        """Group rows by their margins. Yield the rows, their scores, the margins and the floors."""
        scores = self._bound(cells, self._leaves)
        leaders = self.outputs.leaders(scores)
        for leader in np.unique(leaders).tolist():
            rows = np.flatnonzero(leaders == leader)
            margins = self.outputs.margins(self._leaves, leader)
            own = self._bound(cells[rows], margins)
            yield rows, scores[rows], margins, self.outputs.floors(scores[rows], own, goal)

    def _shorten(self, cells: Indexes, goal: Goal, search: Search) -> list[Reason | None]:
        reasons: list[Reason | None] = [None] * len(cells)
        for rows, scores, margins, floors in self._goals(cells, goal):
            boxes, lows = np.zeros((len(rows), len(self._domain)), bool), np.empty_like(floors)
            work = Work.of(self._circuit, margins)
            kernels.shorten(self._circuit, work, search, cells[rows], floors, boxes, lows)
            predictions, bounds = self.outputs.predictions(scores), self.outputs.bounds(lows)
            literals = map(self._literals, boxes)
            found = map(Reason, predictions, self._conditions(boxes), bounds, literals)
            for row, reason, holds in zip(rows, found, np.all(lows >= floors, 1), strict=True):
                reasons[row] = reason if holds else None
        return reasons

    def _conditions(self, boxes: Flags) -> list[tuple[Condition, ...]]:
        """Rows share most of their conditions, so each distinct one is put into words once."""
        columns: list[Any] = [[None] * len(boxes)]
        for scale, (start, stop) in zip(self.scales, pairwise(self._starts), strict=True):
            keys = boxes[:, start:stop].copy().view(f"V{stop - start}").ravel().tolist()
            words = {key: scale.condition(np.frombuffer(key, bool)) for key in set(keys)}
            columns.append(map(words.get, keys))
        return [tuple(filter(None, row)) for row in zip(*columns, strict=True)]

    def _blocks(self, cells: Indexes) -> list[Indexes]:
        sizes = np.diff(self._starts)
        if cells.shape[1:] != sizes.shape or np.any((cells < 0) | (cells >= sizes)):
            raise InputError("These are not this model's cells. Make them with `encode`.")
        cells, step = np.ascontiguousarray(cells, np.int32), self.block_rows
        return [cells[start : start + step] for start in range(0, len(cells), step)]

    def _pinned(self, cells: Indexes) -> Flags:
        boxes = np.zeros((len(cells), len(self._domain)), bool)
        np.put_along_axis(boxes, cells + self._starts[:-1], True, axis=1)
        return boxes

    def _bound(self, cells: Indexes, margins: Floats) -> Floats:
        parts = [self._run(self._pinned(block), margins)[0] for block in self._blocks(cells)]
        return np.concatenate([margins[:0], *parts])

    def _run(self, boxes: Flags, margins: Floats) -> tuple[Floats, Indexes]:
        lows = np.empty((len(boxes), margins.shape[1]))
        values = np.empty((len(boxes), len(self._circuit.inputs)), np.int32)
        kernels.bound_boxes(self._circuit, Work.of(self._circuit, margins), boxes, lows, values)
        return lows, values
