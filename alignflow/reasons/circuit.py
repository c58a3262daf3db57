"""Putting a model together as tables and trees, the one form that reasons are found in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.errors import InputError
from alignflow.kernels.columns import Transforms, starts_of
from alignflow.kernels.reasons import Circuit, Floats

MAX_TABLE_CELLS = 1 << 28


class Builder:
    """Variables are numbered as they are made, after the attributes. Nodes are made bottom up.

    A node must not test an attribute, and a table that reads one must read nothing else. A direct
    reason then follows from the values of those tables.
    """

    def __init__(self, sizes: Sequence[int], base: ArrayLike) -> None:
        self.attributes = len(sizes)
        self._variables: list[tuple[Sequence[int], NDArray[Any], int]] = [
            ((), np.empty(0), size) for size in sizes
        ]
        self._table_cells = 0
        self._roots: dict[int, int] = {}
        self._tested: list[int] = []
        self._edges: list[Sequence[int]] = []
        self._leaves: list[ArrayLike] = []
        self.term(self.leaf(base))

    def table(self, inputs: Sequence[int], lookup: ArrayLike, valency: int) -> int:
        """A variable defined by a row-major table."""
        table = np.asarray(lookup, np.uint16)
        self._table_cells += table.size
        if self._table_cells > MAX_TABLE_CELLS:
            raise InputError(
                f"The model is too large to explain: its tests fill over {MAX_TABLE_CELLS:,} "
                "cells of tables. Train it with fewer distinct thresholds."
            )
        self._variables.append((inputs, table, valency))
        return len(self._variables) - 1

    def leaf(self, scores: ArrayLike) -> int:
        return self.leaves([scores])[0]

    def leaves(self, scores: Any) -> range:
        """A leaf for each row of scores."""
        self._leaves.extend(scores)
        return range(len(scores) - len(self._leaves) - 1, -len(self._leaves) - 1, -1)

    def node(self, variable: int, children: Sequence[int]) -> int:
        """A node with one child for each value of the variable."""
        self._tested.append(variable)
        self._edges.append(children)
        return len(self._tested) - 1

    def tree(self, root: int, valency: int) -> int:
        """A variable defined by a tree, in which `~value` stands for a leaf."""
        self._roots[len(self._variables)] = root
        self._variables.append(((), np.empty(0), valency))
        return len(self._variables) - 1

    def term(self, root: int) -> None:
        """Add a tree's `leaf` to the scores."""
        self.tree(root, 0)

    def finish(self) -> tuple[Circuit, Floats]:
        """The circuit, and the scores at its leaves."""
        tables = Transforms.of(self._variables)
        circuit = Circuit(
            self.attributes,
            starts_of(tables.valencies),
            tables.underlying,
            tables.starts,
            tables.lookups,
            np.array([*self._roots], np.int32),
            np.array([*self._roots.values()], np.int32),
            np.array(self._tested, np.int32),
            starts_of([*map(len, self._edges)]).astype(np.int32),
            np.array([child for children in self._edges for child in children], np.int32),
        )
        if not circuit.inputs.size:
            circuit = circuit._replace(inputs=np.full((len(circuit.inputs), 1), -1))
        return circuit, np.array(self._leaves, np.float64)
