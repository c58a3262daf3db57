"""What every task of one induction knows, wherever its slice is held."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Codes
from alignflow.kernels.gather import gather
from alignflow.measures.shuffle import shuffle_key
from alignflow.model import Fud, Transform, induced_name
from alignflow.model.frames import Level
from alignflow.model.routing import Indexes, visit
from alignflow.search.decomposer import Finding, OpenSlice, Path, open_children
from alignflow.search.found import FoundFud
from alignflow.search.limits import Limits
from alignflow.search.slices import Events, Lift
from alignflow.storage.history import Shard


@dataclass(frozen=True, eq=False)
class Search:
    """Codes have a row for each of `names`, and then one for the label if the priority needs it."""

    names: tuple[str, ...]
    valencies: NDArray[np.int64]
    limits: Limits
    priority: str
    label_valency: int
    fud_id: int
    """The provisional id of every fud, which no column's name uses."""
    level: Level | None = None
    """Variables that are searched in place of the columns."""

    @property
    def lift(self) -> Lift | None:
        level = self.level
        return Lift(partial(level.apply, rows=self._rows), level.valencies) if level else None

    @property
    def searched_valencies(self) -> NDArray[np.int64]:
        return (self.level or self).valencies

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def key(self, path: Path) -> int:
        return shuffle_key(self.limits.seed, path, "search")

    def substrate(self, codes: Codes) -> Codes:
        return codes[: len(self.names)]

    def events(self, codes: Codes, salt: int) -> Events:
        """A block of a sample or of a shuffle, as the search sees it."""
        searched = self.level.apply(codes, self._rows) if self.level else self.substrate(codes)
        return Events(searched, self.searched_valencies, salt)

    def states(self, fud: Fud, codes: Codes) -> Indexes:
        return visit(fud, codes, self._rows, np.arange(codes.shape[1], dtype=np.uint32)).states

    def scan(self, shards: Iterable[Shard], wanted: OpenSlice) -> Iterator[Codes]:
        """Each shard's events that lie in the slice."""
        for shard in shards:
            codes = shard.read()
            events = np.arange(shard.events, dtype=np.uint32)
            for fud, state in zip(wanted.fuds, wanted.path, strict=True):
                events = events[visit(fud, codes, self._rows, events).states == state]
            yield gather(codes, np.arange(len(codes)), events) if wanted.path else codes

    def split(self, fud: Fud, codes: Codes, states: Indexes) -> NDArray[np.int64]:
        """The events by derived state and label."""
        if self.label_valency > 1:
            states = states * np.uint32(self.label_valency) + codes[-1]
        counts = np.bincount(states, minlength=fud.volume * self.label_valency)
        return counts.reshape(fud.volume, self.label_valency)

    def named(self, found: FoundFud) -> Fud:
        made = [induced_name(self.fud_id, each.layer, each.index) for each in found.transforms]
        substrate = (self.level or self).names
        name = (*substrate, *made).__getitem__
        transforms = [
            Transform.numbered(derived, map(name, each.underlying), each.table, each.valency)
            for derived, each in zip(made, found.transforms, strict=True)
        ]
        if self.level:
            read = {index for each in found.transforms for index in each.underlying}
            transforms += self.level.beneath(index for index in read if index < len(substrate))
        return Fud(transforms)

    def finding(self, found: FoundFud, fud: Fud, counts: NDArray[np.int64]) -> Finding:
        children = open_children(counts, self.priority, self.limits.max_fuds)
        return Finding(fud, children, found.evidence, found.candidates)
