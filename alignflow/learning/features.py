"""Features: the views of a read-out's variables that the learners work on.

Each is a lookup by one variable's code, so whatever is learned about a feature can be written as
a table or a test of that variable, and the read-out needs no record of features.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Column
from alignflow.encoding.spelling import MISSING, OTHER, spell_intervals
from alignflow.model.readout import Slicing
from alignflow.model.routing import UNDECIDED

_FARTHEST = 4.0  # Standard deviations, beyond which a number has no more effect.


class Feature(NamedTuple):
    variable: int
    lookup: NDArray[Any]
    ordered: bool = False
    """Whether the feature's codes are in order, save the last, which is for a missing value."""

    @property
    def size(self) -> int:
        return int(self.lookup.max()) + 1


def look_up(features: Sequence[Feature], variables: NDArray[np.uint16], dtype: Any) -> NDArray[Any]:
    """The features' values, with shape (features, events)."""
    values = np.empty((len(features), variables.shape[1]), dtype)
    for row, feature in zip(values, features, strict=True):
        row[:] = feature.lookup[variables[feature.variable]]
    return values


def grouped(column: Column, counts: NDArray[np.int64], most: int) -> NDArray[np.uint16]:
    """Put a column's codes, the unseen one included, into at most `most` groups.

    Intervals join their neighbours into groups of about equal count, and rare categories join each
    other. The last group takes an unseen value, and a missing number.
    """
    lookup = np.full(column.valency + 1, most - 1)
    if column.edges:
        counts = counts[: len(column.edges) + 1]
        middles = (np.cumsum(counts) - counts / 2) / (counts.sum() + 1)
        lookup[: len(counts)] = (
            np.arange(len(counts)) if len(counts) < most else middles * (most - 1)
        )
    else:
        common = np.sort(np.argsort(-counts[: column.valency], kind="stable")[: most - 1])
        lookup[common] = np.arange(len(common))
    return np.unique(lookup, return_inverse=True)[1].astype(np.uint16)


def standardised(column: Column, counts: NDArray[np.int64]) -> NDArray[np.float32]:
    """Each interval's middle as a standard score, with 0 for a missing or unseen value."""
    edges, weights = np.array(column.edges), counts[: len(column.edges) + 1] + 1e-9
    edges = edges / (np.abs(edges).max() or 1)  # Squares of huge numbers would overflow.
    gaps = np.diff(edges) if len(edges) > 1 else np.ones(1)
    middles = np.append(edges[0] - gaps[0] / 2, edges + np.append(np.diff(edges), gaps[-1]) / 2)
    middles -= np.average(middles, weights=weights)
    scores = middles / np.sqrt(np.average(middles**2, weights=weights))
    padding = 0, column.valency + 1 - len(scores)
    return np.pad(scores.clip(-_FARTHEST, _FARTHEST), padding).astype(np.float32)


def derived_features(variable: int, slicing: Slicing) -> Iterator[Feature]:
    """Each fud's derived variables, with one more code for events that do not get an answer."""
    tree = slicing.tree
    states = np.full((len(tree), len(slicing.slices)), UNDECIDED)
    for code, (last, state) in enumerate(slicing.slices):
        path = tree.path(last)
        states[path, code] = [*map(tree.state_number, path[1:]), state]
    for node, own in zip(tree, states, strict=True):
        values = np.unravel_index(own.clip(0), node.fud.shape)
        for value, valency in zip(values, node.fud.shape, strict=True):
            yield Feature(variable, np.where(own == UNDECIDED, valency, value))


def in_intervals(column: Column) -> Column:
    """Give a column that lists its numbers an interval around each, so that none is unseen."""
    if column.edges or column.kind not in ("number", "date"):
        return column
    numbers = np.unique(np.nan_to_num(column.quantities(column.kind), nan=np.nan))
    edges = tuple(starmap(_between, pairwise(numbers[~np.isnan(numbers)].tolist())))
    if not edges:
        return column
    missing = [value for value in (MISSING, OTHER) if value in column.positions]
    return Column(column.name, (*spell_intervals(edges, column.kind), *missing), column.kind, edges)


def _between(low: float, high: float) -> float:
    """An edge near the middle that is short to spell."""
    middle = float(f"{low / 2 + high / 2:.12g}")
    return middle if low <= middle < high else low
