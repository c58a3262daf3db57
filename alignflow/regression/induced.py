"""A decomposition's slices and derived variables, as columns of a regression."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alignflow.encoding.encode import encode_compact
from alignflow.model import Model
from alignflow.model.routing import descend

MOST_INDUCED = 500


@dataclass(frozen=True)
class InducedColumns:
    """An indicator of each fud's slice, and within it of each derived value but the first.

    Fuds are taken in the order in which they were found, until there are `MOST_INDUCED` columns.
    """

    model: Model

    @cached_property
    def names(self) -> list[str]:
        return [name for names in self._by_fud for name in names]

    def write(self, batch: pa.Table, out: NDArray[np.float64]) -> None:
        """Set the ones in `out`, which has shape (names, rows) and holds zeros."""
        encoding, tree = self.model.encoding.select(self.model.columns), self.model.decomposition
        codes = encode_compact(encoding, [batch], len(batch))
        firsts = np.cumsum([0, *map(len, self._by_fud)])
        for position, found in descend(tree, codes, encoding.rows):
            if position < len(self._by_fud):
                row, shape = firsts[position], tree[position].fud.shape
                if position:
                    out[row, np.append(found.events, found.undecided)] = 1
                    row += 1
                for values, valency in zip(
                    np.unravel_index(found.states, shape), shape, strict=True
                ):
                    out[row - 1 + values[values > 0], found.events[values > 0]] = 1
                    row += valency - 1

    @cached_property
    def _by_fud(self) -> list[list[str]]:
        groups: list[list[str]] = []
        for node in self.model.decomposition:
            if sum(map(len, groups)) >= MOST_INDUCED:
                break
            values = [f"{n}={value}" for n in node.fud.derived for value in node.fud[n].values[1:]]
            groups.append(values if node.parent is None else [f"slice of fud {node.id}", *values])
        return groups
