"""The nullable fud and the reduced decomposition of a tree."""

from collections.abc import Iterator, Sequence

import numpy as np

from alignflow.errors import InputError
from alignflow.model.decomposition import Decomposition, Node
from alignflow.model.fud import MAX_TABLE, Fud, Transform
from alignflow.model.names import fud_and_layer, induced_name, name_order

_IN, _OUT = 0, 1
_GATE_VALUES = ("in", "out")


def nullable_fud(tree: Decomposition, level: int = 1) -> Fud:
    """One ordinary fud that has the same classes as the tree.

    Its outputs `<<f,n>,i>` are those of each fud f, or `null` for events that do not reach f.
    Beneath them, `<<f,s>,j>` says whether an event meets the condition of child j of f, and
    `<<f,c>,j>` whether it also reaches f. Levels above 1 write s2, c2, n2 and so on, so that a
    model built on a nullable fud can be converted in turn.
    """
    s, c, n = (letter + (str(level) if level > 1 else "") for letter in "scn")
    for name in tree.union.defined:
        made = fud_and_layer(name)
        if made is None or made[1] in (s, c, n):
            raise InputError(
                f"a nullable fud needs induced names like <<1,2>,3>, with a layer other than "
                f"{s}, {c} and {n}, but the model defines {name}"
            )
    transforms = list(tree.union)
    gates: dict[int, str] = {}
    for position, node in enumerate(tree):
        gate = gates.get(position)
        transforms += _nullables(node, n, gate)
        siblings = sorted(
            tree.children[position], key=lambda at: (tree[at].state, name_order(tree[at].id))
        )
        for j, child in enumerate(siblings, start=1):
            meets = _equals(induced_name(node.id, s, j), node.fud, tree[child].state)
            transforms.append(meets)
            if gate:
                transforms.append(_both(induced_name(node.id, c, j), gate, meets.name))
            gates[child] = transforms[-1].name
    return Fud(transforms)


def _equals(name: str, fud: Fud, state: tuple[int, ...]) -> Transform:
    if fud.volume > MAX_TABLE:
        raise InputError(f"{name} would need a table of more than {MAX_TABLE:,} rows")
    table = np.full(fud.shape, _OUT, np.uint8)
    table[state] = _IN
    return Transform(name, fud.derived, table, _GATE_VALUES)


def _both(name: str, first: str, second: str) -> Transform:
    return Transform(name, (first, second), np.array([[_IN, _OUT], [_OUT, _OUT]]), _GATE_VALUES)


def _nullables(node: Node, letter: str, gate: str | None) -> Iterator[Transform]:
    for i, variable in enumerate(node.fud.derived, start=1):
        name, values = induced_name(node.id, letter, i), node.fud[variable].values
        copy = np.arange(len(values))
        if gate is None:
            yield Transform(name, (variable,), copy, values)
        else:
            table = np.stack([copy + 1, np.zeros_like(copy)])
            yield Transform(name, (gate, variable), table, ("null", *values))


def reduced_decomposition(tree: Decomposition, sizes: Sequence[int]) -> Decomposition:
    """A much smaller tree, in which each node keeps only its first derived variable.

    `sizes` are the events in each node's slice. Siblings may end up with the same state; an
    event then descends into each of them.
    """
    nodes: list[Node] = []
    placed: dict[int | None, int] = {}
    fuds = [node.fud.dependents(node.fud.derived[:1]) for node in tree]
    largest: dict[tuple[int | None, tuple[int, ...], Fud], int] = {}
    for position in sorted(range(len(tree)), key=lambda at: -sizes[at]):
        node = tree[position]
        largest.setdefault((node.parent, node.state[:1], fuds[position]), position)
    for position in sorted(largest.values()):
        parent = tree[position].parent
        if parent is None or (parent in placed and sizes[parent]):
            placed[position] = len(nodes)
            nodes.append(Node(fuds[position], placed.get(parent), tree[position].state[:1]))
    return Decomposition(nodes)
