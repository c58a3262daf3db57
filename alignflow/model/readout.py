"""A fitted read-out: scores that are sums of terms over columns and slices.

    score = base + one row of each variable's table + one leaf of each tree

Its variables are some columns, then the slice that an event ends in under each of some
decompositions. Terms see only codes, so the record is arrays and nothing else.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Codes, Encoding
from alignflow.encoding.spelling import pixel_names
from alignflow.errors import InputError
from alignflow.kernels.columns import starts_of
from alignflow.kernels.terms import Scores, add_leaves, add_rows
from alignflow.model.decomposition import Decomposition
from alignflow.model.frames import Offset, pixel_place, route_frames
from alignflow.model.routing import UNDECIDED, route
from alignflow.reading import MAX_COLUMNS

Link = Literal["identity", "log", "logit", "softmax"]
"""A score is the prediction, its logarithm, the log odds of the second of two classes, or one of
several classes' log probabilities less a constant."""


@dataclass(frozen=True, eq=False)
class Slicing:
    """A decomposition as a variable, whose code is the position of an event's slice in `slices`.

    Attributes:
        slices: pairs (last node, derived state there). The state `UNDECIDED` stands for every
            state of that node that is not listed, and for an unseen value there.
        offsets: for a tree of image regions, the windows' top left pixels, counted from 1. Each
            makes a variable.
        image_shape: that of the images in which the windows lie.
    """

    tree: Decomposition
    slices: tuple[tuple[int, int], ...]
    offsets: tuple[Offset, ...] = ()
    image_shape: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        volumes = dict(enumerate(node.fud.volume for node in self.tree))
        listed = all(UNDECIDED <= state < volumes.get(node, -1) for node, state in self.slices)
        if not (listed and volumes and {(node, UNDECIDED) for node in volumes} <= {*self.slices}):
            raise InputError("the slices of the read-out do not fit their tree")
        if self.offsets and not self._windows_fit():
            raise InputError("the windows of the read-out do not fit in its images")

    def _windows_fit(self) -> bool:
        if len(self.image_shape) != 2 or math.prod(self.image_shape) > MAX_COLUMNS:
            return False
        pixels = np.array([*map(pixel_place, self.tree.union.underlying)])
        last = pixels.max(axis=0) + np.max(self.offsets, axis=0) - 1
        return bool(pixels.min() > 0 and np.all(last <= self.image_shape))

    @property
    def variables(self) -> int:
        return len(self.offsets) or 1

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that `codes` reads."""
        return pixel_names(*self.image_shape) if self.offsets else self.tree.union.underlying

    def codes(self, codes: Codes, rows: Mapping[str, int]) -> NDArray[np.uint16]:
        """The slice of each event, with shape (variables, events)."""
        starts, positions = self._positions
        if self.offsets:
            pixels = codes[[rows[name] for name in self.columns]]
            node, state = route_frames(
                self.tree, pixels.reshape(*self.image_shape, -1), self.offsets
            )
        else:
            node, state = route(self.tree, codes, rows)
        return np.atleast_2d(positions[starts[node] + state])

    @cached_property
    def _positions(self) -> tuple[NDArray[np.int64], NDArray[np.uint16]]:
        """Where each node's state 0 lies in a table of every (node, state), and that table."""
        widths = [node.fud.volume + 1 for node in self.tree]
        starts, (node, state) = starts_of(widths) + 1, np.transpose(self.slices)
        rest = [self.slices.index((each, UNDECIDED)) for each in range(len(widths))]
        positions = np.repeat(np.array(rest, np.uint16), widths)
        positions[starts[node] + state] = np.arange(len(node))
        return starts, positions


class Forest(NamedTuple):
    """Binary trees. A reference to a node is a split's position, or `~position` of a leaf."""

    roots: NDArray[np.int32]
    variables: NDArray[np.int32]
    """The variable that each split tests."""
    children: NDArray[np.int32]
    """(splits, 2): the nodes for events that fail and that pass. Later splits, or leaves."""
    passes: NDArray[np.bool_]
    """Whether each code of its variable passes, for one split after another."""
    leaves: Scores
    """(leaves, outputs)"""

    @classmethod
    def empty(cls, outputs: int) -> Forest:
        none = np.zeros(0, np.int32)
        leaves = np.zeros((0, outputs), np.float32)
        return cls(none, none, none.reshape(0, 2), np.zeros(0, bool), leaves)


@dataclass(frozen=True, eq=False, repr=False)
class Readout:
    """Terms that add up to a score for each output.

    Attributes:
        columns: the name of each column that is a variable, and its number of codes: its
            valency, and one more for an unseen value.
        base: (outputs,)
        weights: (all codes, outputs): the variables' tables, one below the other.
    """

    link: Link
    columns: Mapping[str, int]
    slicings: tuple[Slicing, ...]
    base: NDArray[np.float64]
    weights: Scores
    forest: Forest

    def __post_init__(self) -> None:
        """Kernels follow these arrays unchecked."""
        roots, variables, children, passes, leaves = self.forest
        splits, references = len(variables), np.append(roots, children)
        if not (
            self.link in get_args(Link)
            and self.base.ndim == 1
            and (self.link == "softmax" or self.outputs == 1)
            and self.weights.shape == (self.sizes.sum(), self.outputs)
            and leaves.shape[1:] == self.base.shape
            and roots.ndim == 1
            and children.shape == (*variables.shape, 2)
            and np.all((variables >= 0) & (variables < len(self.sizes)))
            and passes.shape == (self.sizes[variables].sum(),)
            and np.all((references >= -len(leaves)) & (references < splits))
            and np.all((children < 0) | (children > np.arange(splits)[:, None]))
        ):
            raise InputError("the terms of the read-out do not fit its variables")

    @classmethod
    def blank(
        cls, link: Link, columns: Mapping[str, int], slicings: tuple[Slicing, ...], outputs: int
    ) -> Readout:
        """The read-out of these variables whose every score is 0."""
        codes = sum(columns.values()) + sum(each.variables * len(each.slices) for each in slicings)
        weights = np.zeros((codes, outputs), np.float32)
        return cls(link, columns, slicings, np.zeros(outputs), weights, Forest.empty(outputs))

    def check(self, encoding: Encoding, label: str | None) -> None:
        """Refuse columns or classes other than those that the terms were fitted to."""
        classes = max(self.outputs, 2 * (self.link == "logit"))
        if label is None or (self.classifies and encoding[label].valency != classes):
            raise InputError("the read-out does not fit the label")
        for name, size in self.columns.items():
            if size != encoding[name].valency + 1:
                raise InputError(f"the read-out does not fit the values of column {name}")
        for slicing in self.slicings:
            if slicing.offsets:  # Each pixel passes through every input of the tree in turn.
                read = {encoding[name].valency for name in slicing.columns}
                union = slicing.tree.union
                if len(read | {union.valencies[name] for name in union.underlying}) > 1:
                    raise InputError("the read-out does not fit the values of the pixels")

    @property
    def outputs(self) -> int:
        return len(self.base)

    @property
    def classifies(self) -> bool:
        return self.link in ("logit", "softmax")

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The number of codes of each variable."""
        slices = (len(each.slices) for each in self.slicings for _ in range(each.variables))
        return np.array([*self.columns.values(), *slices], np.int64)

    @cached_property
    def tables(self) -> list[Scores]:
        """For each variable, what each of its codes adds: (codes, outputs)."""
        return np.split(self.weights, np.cumsum(self.sizes))[:-1]

    @cached_property
    def tests(self) -> list[NDArray[np.bool_]]:
        """For each split of the forest, which codes of its variable pass."""
        return np.split(self.forest.passes, np.cumsum(self.sizes[self.forest.variables]))[:-1]

    def codes(self, codes: Codes, rows: Mapping[str, int]) -> NDArray[np.uint16]:
        """The read-out's variables, with shape (variables, events), from those of the columns."""
        sliced = (slicing.codes(codes, rows) for slicing in self.slicings)
        return np.vstack([codes[[rows[name] for name in self.columns]], *sliced], dtype=np.uint16)

    def scores(self, variables: NDArray[np.uint16]) -> NDArray[np.float64]:
        """Add up the terms, given `codes`. The shape is (events, outputs)."""
        roots, tested, children, passes, leaves = self.forest
        scores = np.tile(self.base, (variables.shape[1], 1))
        add_rows(variables, starts_of(self.sizes), self.weights, scores)
        if len(roots):
            starts = starts_of(self.sizes[tested])
            add_leaves(variables, roots, tested, children, starts, passes, leaves, scores)
        return scores

    def respond(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Turn scores into predictions (events,), or into probabilities (events, classes)."""
        if not self.classifies:
            return np.exp(scores[:, 0]) if self.link == "log" else scores[:, 0]
        return np.asarray(np.exp(log_probabilities(scores, self.link)))

    def content(self) -> Iterator[Any]:
        """All that decides the scores, as buffers to digest. The slicings' trees are left out."""
        slicings = [(each.slices, each.offsets, each.image_shape) for each in self.slicings]
        yield repr((self.link, [*self.columns.values()], slicings)).encode()
        yield from (name.encode() + b"\0" for name in self.columns)
        yield from map(np.ascontiguousarray, (self.base, self.weights, *self.forest))

    def __repr__(self) -> str:
        return (
            f"Readout({self.link} of {len(self.columns)} columns, {len(self.slicings)} "
            f"decompositions and {len(self.forest.roots)} trees)"
        )


def log_probabilities(scores: NDArray[Any], link: Link) -> NDArray[np.float64]:
    if link == "logit":
        scores = np.column_stack([np.zeros(len(scores)), scores])
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
