"""A model's tree as segments: each fud splits one into a segment for each of its derived states."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from alignflow.model import Node
from alignflow.model.routing import Visit, descend
from alignflow.report.labels import Bands, Mix
from alignflow.report.traits import Trait, Traits

if TYPE_CHECKING:
    from alignflow.report.pictures import Portrait, Portraits
    from alignflow.report.subject import Subject

_ALL_LEAVES, _MOST_LEAVES = 2000, 24  # Listed in the whole tree, and under one fud.
_HANDFUL, _PROMINENT, _LEAST_SHARE = 10, 6, 0.02
_NESTED = 6  # Deeper branches start afresh, since browsers limit nesting and pages have a width.


@dataclass(eq=False)
class Segment:
    """Named as `predict` names slices. The size is `estimated` if only a sample was counted."""

    name: str
    size: int | None
    mix: Mix | None = None
    estimated: bool = False
    contrast: list[Trait] | Portrait | None = None
    split: Split | None = None


@dataclass
class Split:
    """A fud's segments, largest first. `unlisted` more are too small for the page."""

    position: int
    node: Node
    segments: list[Segment] = field(default_factory=list)
    unlisted: int = 0
    continued: bool = False

    @property
    def prominent(self) -> int:
        """How many segments to show at once. The rest are folded away."""
        least = _LEAST_SHARE * (self.node.events or 0)
        return sum((each.size or 0) >= least for each in self.segments[:_PROMINENT]) or _PROMINENT


class Stronghold(NamedTuple):
    """The segment that best gathers one band of the label."""

    band: int
    segment: Segment
    share: float
    within: list[Trait]
    """The first trait of each segment above it, from the top."""


class Segments:
    """The tree to show, and how it bears on the label.

    Attributes:
        leaves: how many segments are split no further, where that is known.
        continuations: the segments whose branches are shown apart.
    """

    def __init__(self, subject: Subject, contrasts: Traits | Portraits | None) -> None:
        self._subject, self._contrasts = subject, contrasts
        model, sample = subject.model, subject.sample
        self._tree = tree = model.decomposition
        self.bands = None
        if model.label and (counts := np.sum([*tree[0].label_counts.values()], axis=0)).any():
            self.bands = Bands.of(model.encoding[model.label], counts)
        self.leaves = self._agreeing = 0
        self._splits = [
            Split(at, node, continued=at > 0 and tree.depths[at] % _NESTED == 0)
            for at, node in enumerate(tree)
        ]
        waiting = {*range(len(tree))}
        for at, visit in descend(tree, sample.read_all(), sample.encoding.rows) if sample else ():
            self._fill(self._splits[at], visit)
            waiting.remove(at)
        for at in waiting:
            self._fill(self._splits[at], None)
        mix = self.bands.mix(tree[0].label_counts.values()) if self.bands else None
        self.root = Segment("all", subject.events, mix, split=self._splits[0])
        self.continuations = [
            each for each in self._listed() if each.split and each.split.continued
        ]

    @property
    def agreement(self) -> float:
        """The share of the rows that are in the commonest band of their final segment."""
        assert self.root.mix is not None
        return self._agreeing / int(self.root.mix.sum())

    def strongholds(self) -> Iterator[Stronghold]:
        mixed = [(each, each.mix) for each in self._listed() if each.mix is not None]
        if self.root.mix is None or not mixed:
            return
        mixes, usual = np.array([mix for _, mix in mixed]), self.root.mix / self.root.mix.sum()
        shares = mixes / np.maximum(mixes.sum(axis=1, keepdims=True), 1)
        # Purity counts for more than size, but a handful of rows can be pure by luck.
        merits = mixes**0.5 * (shares - usual) * mixes / (mixes + _HANDFUL)
        for band, best in enumerate(merits.argmax(axis=0)):
            if merits[best, band] > 0:
                segment = mixed[best][0]
                yield Stronghold(band, segment, shares[best, band], self._within(segment))

    def _within(self, segment: Segment) -> list[Trait]:
        holder = next(split for split in self._splits if segment in split.segments)
        entered = {each.split.position: each.contrast for each in self._listed() if each.split}
        above = (entered[at] for at in self._tree.path(holder.position)[1:])
        return [traits[0] for traits in above if isinstance(traits, list) and traits]

    def _listed(self) -> Iterator[Segment]:
        return (segment for split in self._splits for segment in split.segments)

    def _fill(self, split: Split, visit: Visit | None) -> None:
        tree, node, bands = self._tree, split.node, self.bands
        children = {tree.state_number(at): self._splits[at] for at in tree.children[split.position]}
        sizes, estimated = self._sizes(node, visit)
        mixes = {at: bands.mix([row]) for at, row in node.label_counts.items()} if bands else {}
        leaves = [state for state, _ in sizes.most_common() if state not in children]
        self.leaves += len(leaves)
        self._agreeing += sum(int(mixes[state].max()) for state in leaves if state in mixes)
        listed = leaves[: min(max(_ALL_LEAVES // len(tree), 2), _MOST_LEAVES)]
        split.unlisted = len(leaves) - len(listed)
        whole = self._contrasts.tally(visit.events) if self._contrasts and visit else None
        for state in (*children, *listed):
            child = children.get(state)
            size = child.node.events if child else sizes[state]
            name = f"f{node.id}s{state}"
            segment = Segment(name, size, mixes.get(state), estimated and not child, split=child)
            if self._contrasts and visit and whole is not None:
                inside = self._contrasts.tally(visit.events[visit.states == state])
                segment.contrast = self._contrasts.contrast(inside, whole - inside)
            split.segments.append(segment)
        split.segments.sort(key=lambda segment: -(segment.size or 0))

    @staticmethod
    def _sizes(node: Node, visit: Visit | None) -> tuple[Counter[int], bool]:
        """The rows in each derived state, and whether those are estimates."""
        labelled = Counter({state: sum(row) for state, row in node.label_counts.items()})
        if not visit or labelled.total() == node.events:
            return +labelled, False
        scale = (node.events or 0) / (len(visit.events) + len(visit.undecided))
        states, counts = np.unique(visit.states, return_counts=True)
        sizes = np.rint(counts * scale).astype(int).tolist()
        return Counter(dict(zip(states.tolist(), sizes, strict=True))), scale != 1
