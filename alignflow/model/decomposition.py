"""A fud decomposition: a tree of fuds, each applied to the slice of events that reaches it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from alignflow.errors import InputError
from alignflow.model.fud import Fud
from alignflow.model.names import fud_and_layer

MAX_DEPTH = 10_000


@dataclass(frozen=True)
class Node:
    """A fud and its place in the tree.

    Attributes:
        parent: the parent's position in the decomposition; None for the root.
        state: the codes that the parent's derived variables have in this node's slice.
        events: the training events in the slice, if known.
        label_counts: for each derived state that occurred in training, by its row-major number,
            the events with each value of the label.
        evidence: figures from the search that justify the fud.
    """

    fud: Fud
    parent: int | None = None
    state: tuple[int, ...] = ()
    events: int | None = None
    label_counts: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    evidence: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "state", tuple(map(int, self.state)))

    @property
    def id(self) -> str:
        """The fud id. A hand-written fud, whose names hold none, counts as fud 1."""
        made = fud_and_layer(self.fud.derived[0])
        return made[0] if made else "1"


class Decomposition:
    """A sequence of nodes with the root first and every parent before its children.

    Attributes:
        children: for each node, the positions of its children.
        depths: for each node, its distance from the root.
    """

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes = tuple(nodes)
        self.children: list[list[int]] = [[] for _ in self.nodes]
        self.depths = [0] * len(self.nodes)
        for position, node in enumerate(self.nodes):
            self._check(position, node)
            if node.parent is not None:
                self.children[node.parent].append(position)
                self.depths[position] = self.depths[node.parent] + 1
        if max(self.depths, default=0) > MAX_DEPTH:
            raise InputError(f"the tree is more than {MAX_DEPTH:,} fuds deep")

    def _check(self, position: int, node: Node) -> None:
        if not node.fud:
            raise InputError(f"node {position} has no transforms")
        if node.parent is None:
            if position or node.state:
                raise InputError("the tree needs exactly one root, with an empty state")
            return
        if not 0 <= node.parent < position:
            raise InputError(f"node {position} does not come after its parent")
        shape = self.nodes[node.parent].fud.shape
        if len(node.state) != len(shape) or not all(
            0 <= code < valency for code, valency in zip(node.state, shape, strict=True)
        ):
            raise InputError(
                f"the state of node {position} is not a state of its parent's derived variables"
            )

    @cached_property
    def union(self) -> Fud:
        """The fud of every node's transforms."""
        return Fud(transform for node in self for transform in node.fud)

    @cached_property
    def numbered(self) -> bool:
        """Whether the fud ids are plain numbers, as they are in a model of one level."""
        return all(node.id.isdecimal() and len(node.id) < 19 for node in self)

    def path(self, position: int) -> list[int]:
        """The positions of the nodes from the root down to this one."""
        path = [position]
        while (parent := self[path[-1]].parent) is not None:
            path.append(parent)
        return path[::-1]

    def state_number(self, position: int) -> int:
        """A node's state as one number: row-major in the shape of its parent's fud."""
        node, number = self[position], 0
        for code, valency in zip(node.state, self[node.parent or 0].fud.shape, strict=False):
            number = number * valency + code
        return number

    def condition(self, position: int) -> dict[str, str]:
        """A node's state, spelled out: the value of each of its parent's derived variables."""
        node = self[position]
        if node.parent is None:
            return {}
        fud = self[node.parent].fud
        return {
            name: fud[name].values[code] for name, code in zip(fud.derived, node.state, strict=True)
        }

    def __getitem__(self, position: int) -> Node:
        return self.nodes[position]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"Decomposition({len(self)} fuds)"
