"""Which slices are searched, and in what order their fuds join the tree.

A slice's fud depends only on the slice, so slices may be searched ahead and in any order. They
are committed strictly by priority, which makes the tree the same however the work was divided.
"""

import bisect
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.model import Decomposition, Fud, Node
from alignflow.model.names import fud_and_layer

Path = tuple[int, ...]
"""The derived state taken at each fud above a slice."""


class Child(NamedTuple):
    """A derived state whose slice is worth searching."""

    state: int
    events: int
    priority: float


@dataclass(frozen=True)
class Finding:
    """A slice's fud, which has a provisional id, and the slices that it opens."""

    fud: Fud
    children: list[Child]
    evidence: Mapping[str, float] = field(default_factory=dict)
    candidates: int = 0
    """The tuples that the search scored."""


@dataclass(frozen=True, order=True)
class OpenSlice:
    """Slices sort by urgency: priority, then size, then path. None precedes its parent."""

    rank: tuple[float, int]
    path: Path
    events: int = field(compare=False)
    fuds: tuple[Fud, ...] = field(compare=False)
    """The fud at each step of the path."""

    @classmethod
    def root(cls, events: int) -> "OpenSlice":
        return cls((-math.inf, -events), (), events, ())


def open_children(counts: NDArray[np.int64], priority: str, most: int) -> list[Child]:
    """The `most` urgent slices (0 for all), given the events by derived state and label."""
    states = np.flatnonzero(counts.sum(axis=1) > 1)
    counts = counts[states]
    values = sizes = counts.sum(axis=1)
    if priority == "label-entropy":
        values = np.array([_total_entropy(row[row > 0].tolist()) for row in counts])
    elif priority == "label-modal":
        values = sizes - counts.max(axis=1)
    best = np.lexsort((-sizes, -values))[: most or None]
    best = best[values[best] > 0]
    return list(map(Child, states[best].tolist(), sizes[best].tolist(), values[best].tolist()))


def _total_entropy(counts: list[int]) -> float:
    """An exact sum, so that slices with the same counts in another order tie."""
    size = sum(counts)
    return math.fsum(count * math.log(size / count) for count in counts)


class Decomposer:
    """Grows a tree from the findings that it is given.

    `max_fuds` counts the slices searched, with or without success; 0 is no limit. Fud ids start
    at `first_id`.
    """

    def __init__(self, events: int, max_fuds: int, first_id: int = 1) -> None:
        self.searched = 0
        self.candidates = 0
        self._max_fuds = max_fuds
        self._first_id = first_id
        self._open = [OpenSlice.root(events)]
        self._ahead: dict[Path, Finding | None] = {}
        self._nodes: list[Node] = []
        self._positions: dict[Path, int] = {}

    @property
    def finished(self) -> bool:
        return not self._open

    @property
    def tree(self) -> Decomposition:
        return Decomposition(self._nodes)

    def wanted(self) -> Iterator[OpenSlice]:
        """The slices without a finding that can still earn a place, most urgent first."""
        return (candidate for candidate in self._open if candidate.path not in self._ahead)

    def record(self, searched: OpenSlice, finding: Finding | None) -> None:
        """Take a search's result, and commit every slice whose turn has now come."""
        self._ahead[searched.path] = finding
        if finding:
            fuds = (*searched.fuds, finding.fud)
            for state, events, priority in finding.children:
                # No priority rises down the tree, save by rounding.
                rank = max(-priority, searched.rank[0]), -events
                bisect.insort(self._open, OpenSlice(rank, (*searched.path, state), events, fuds))
        if self._max_fuds:
            del self._open[self._max_fuds - self.searched :]
        while self._open and self._open[0].path in self._ahead:
            self._commit(self._open.pop(0))

    def _commit(self, searched: OpenSlice) -> None:
        self.searched += 1
        if finding := self._ahead.pop(searched.path):
            self.candidates += finding.candidates
            fud = _renumbered(finding.fud, self._first_id + len(self._nodes))
            node = Node(fud, events=searched.events, evidence=finding.evidence)
            if searched.path:
                state = np.unravel_index(searched.path[-1], searched.fuds[-1].shape)
                parent = self._positions[searched.path[:-1]]
                node = replace(node, parent=parent, state=tuple(map(int, state)))
            self._positions[searched.path] = len(self._nodes)
            self._nodes.append(node)


def free_fud_id(names: tuple[str, ...]) -> int:
    """The first fud id above any that these columns, made by an earlier model, already use."""
    ids = (made[0] for made in map(fud_and_layer, names) if made)
    return 1 + max((int(id_) for id_ in ids if id_.isdecimal() and len(id_) < 19), default=0)


def _renumbered(fud: Fud, fud_id: int) -> Fud:
    """Rename the fud's own variables. Those of a level beneath it keep their names."""
    own = fud.derived[0].partition(",")[0] + ","
    names = {n: f"<<{fud_id},{n.removeprefix(own)}" for n in fud.defined if n.startswith(own)}
    return Fud(
        replace(t, name=names[t.name], underlying=tuple(names.get(u, u) for u in t.underlying))
        if t.name in names
        else t
        for t in fud
    )
