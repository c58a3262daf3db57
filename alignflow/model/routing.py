"""Applying fuds to codes, and sending events down a tree.

`codes` has shape (variables, events), and `rows` says which row holds each variable. A code equal
to the variable's valency stands for a value that the model has never seen.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from alignflow.errors import InputError
from alignflow.kernels.columns import MAX_VOLUME, Codes, Columns, Transforms
from alignflow.kernels.gather import gather
from alignflow.model.decomposition import Decomposition
from alignflow.model.fud import Fud

Indexes = NDArray[np.uint32]
UNDECIDED = -1


class Program(NamedTuple):
    """A fud as the kernels take it. Its inputs are numbered first, then what it defines."""

    valencies: NDArray[np.int64]
    """Of the inputs."""
    transforms: Transforms
    derived: list[int]

    @classmethod
    def over(cls, fud: Fud, inputs: Sequence[str], valencies: Sequence[int]) -> "Program":
        """Compile a fud for inputs that include its underlying variables."""
        index = {name: row for row, name in enumerate((*inputs, *fud.defined))}.__getitem__
        transforms = Transforms.of(([*map(index, t.underlying)], t.table, t.valency) for t in fud)
        return cls(np.array(valencies, np.int64), transforms, [*map(index, fud.derived)])

    @classmethod
    def of(cls, fud: Fud) -> "Program":
        """Compile a fud for just its underlying variables, once."""
        if (program := _programs.get(fud)) is None:
            valencies = [fud.valencies[name] for name in fud.underlying]
            program = _programs[fud] = cls.over(fud, fud.underlying, valencies)
        return program

    def apply(self, underlying: Codes) -> Columns:
        """Every variable of the fud, given inputs with no unseen values."""
        columns = Columns(underlying, self.valencies)
        columns.derive(self.transforms)
        return columns

    def states(self, underlying: Codes) -> Indexes:
        return self.apply(underlying).states(self.derived)


_programs: WeakKeyDictionary[Fud, Program] = WeakKeyDictionary()


class Visit(NamedTuple):
    """The events that reach one fud."""

    events: Indexes
    """Those whose derived state is known."""
    undecided: Indexes
    """Those with an unseen value in a column that the fud reads."""
    underlying: Codes
    """The fud's inputs, for `events`."""
    states: Indexes
    """The derived state of `events`, row-major in the fud's shape."""


class Routes(NamedTuple):
    """Where each event stops. The pairs (node, state) are the model's classes."""

    node: NDArray[np.int32]
    """The position of the last node reached; `UNDECIDED` if the tree is empty."""
    state: NDArray[np.int64]
    """The derived state there; `UNDECIDED` if an unseen value stopped the event."""


def visit(fud: Fud, codes: Codes, rows: Mapping[str, int], events: Indexes) -> Visit:
    """Apply a fud to some of the events."""
    if fud.volume > MAX_VOLUME:
        raise InputError(f"The fud that defines {fud.derived[0]} has too many derived states.")
    program = Program.of(fud)
    wanted = [rows[name] for name in fud.underlying]
    block = codes[wanted] if len(events) == codes.shape[1] else gather(codes, wanted, events)
    undecided = events[:0]
    if np.any(block.max(axis=1, initial=0) >= program.valencies):
        known = np.all(block < program.valencies[:, None], axis=0)
        events, undecided, block = events[known], events[~known], block.compress(known, axis=1)
    return Visit(events, undecided, block, program.states(block))


def descend(
    tree: Decomposition, codes: Codes, rows: Mapping[str, int]
) -> Iterator[tuple[int, Visit]]:
    """Visit each node that some event reaches, parents first. Events keep their order."""
    waiting = [(0, np.arange(codes.shape[1], dtype=np.uint32))] if tree else []
    while waiting:
        position, events = waiting.pop()
        found = visit(tree[position].fud, codes, rows, events)
        yield position, found
        for child in tree.children[position]:
            if len(reached := found.events[found.states == tree.state_number(child)]):
                waiting.append((child, reached))


def route(tree: Decomposition, codes: Codes, rows: Mapping[str, int]) -> Routes:
    """Send each event as deep as it can go. Of several paths, the first is reported."""
    size = codes.shape[1]
    routes = Routes(np.full(size, UNDECIDED, np.int32), np.full(size, UNDECIDED, np.int64))
    for position, found in descend(tree, codes, rows):
        routes.node[found.events], routes.state[found.events] = position, found.states
        if len(found.undecided):
            routes.node[found.undecided], routes.state[found.undecided] = position, UNDECIDED
    return routes
