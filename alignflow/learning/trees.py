"""The part of a read-out that is gradient-boosted trees."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.boosting import MAX_CODES, PENALTY, Candidates, Tree, grow
from alignflow.kernels.columns import starts_of
from alignflow.kernels.terms import Scores, add_leaves
from alignflow.learning.features import Feature
from alignflow.learning.target import Target
from alignflow.model.readout import Forest

_ROOT = np.zeros(1, np.int32)
_EVENT_SHARE, _FEWEST_FEATURES = 0.7, 6
_LARGE, _FASTEST = 10_000, 0.25
_LEAST_GAIN = 0.1  # It keeps trees small once the classes are told apart.


class Grown(NamedTuple):
    """A tree whose splits test features."""

    features: NDArray[np.int32]
    children: NDArray[np.int32]
    passes: NDArray[np.bool_]
    leaves: Scores

    def add(self, codes: NDArray[np.uint16], scores: NDArray[np.float64]) -> None:
        features, children, passes, leaves = self
        if len(features):
            starts = np.arange(0, passes.size, MAX_CODES)
            add_leaves(codes, _ROOT, features, children, starts, passes.ravel(), leaves, scores)


def boost(
    codes: NDArray[np.uint16], features: Sequence[Feature], target: Target, leaves: int, seed: int
) -> Iterator[Grown]:
    """Yield trees without end. Each corrects the sum of `target.constant()` and those before it.

    `codes` has the shape (features, events). Each tree sees some of the events and features.
    """
    random, events, outputs = np.random.default_rng(seed), len(target), target.outputs
    sizes = np.array([feature.size for feature in features])
    ordered = np.array([feature.ordered for feature in features])
    # A large tree is for interactions, which it can only find if it sees all their features.
    share = min(0.15 + leaves / 40, 0.9)
    seen = min(max(math.ceil(share * len(sizes)), _FEWEST_FEATURES), len(sizes))
    histograms = np.empty((leaves, np.sort(sizes)[-seen:].sum(), 2 * outputs + 1))
    least = min(max(events // 200, 1), 20)
    # One tree serves every output, so it corrects each of them less.
    rate = min((0.1 if events > _LARGE else 0.05) * math.sqrt(outputs), _FASTEST)
    least_gain = _LEAST_GAIN if target.classifies else 0.0
    scores = np.tile(target.constant(), (events, 1))
    by_event = codes.T.astype(np.uint8, order="C")
    while True:
        rows, tree = random.permutation(len(sizes))[:seen], Tree.blank(leaves, outputs)
        candidates = Candidates(rows, starts_of(sizes[rows]), ordered[rows])
        sample = np.flatnonzero(random.random(events, np.float32) < _EVENT_SHARE)
        derivatives = target.derivatives(scores)
        splits = grow(
            codes, by_event, sample, derivatives, candidates, least, least_gain, histograms, tree
        )
        sums = tree.sums[: splits + 1]
        steps = (-rate * sums[:, :outputs] / (sums[:, outputs:-1] + PENALTY)).astype(np.float32)
        grown = Grown(tree.variables[:splits], tree.children[:splits], tree.passes[:splits], steps)
        grown.add(codes, scores)
        yield grown


def to_forest(trees: Sequence[Grown], features: Sequence[Feature], factor: float) -> Forest:
    """Join trees, test the variables beneath their features, and multiply their leaves."""
    splits = starts_of([len(tree.features) for tree in trees])
    children = [  # Each earlier tree has one leaf more than it has splits.
        np.where(tree.children < 0, tree.children - first - position, tree.children + first)
        for position, (tree, first) in enumerate(zip(trees, splits, strict=False))
    ]
    tested = [features[each] for tree in trees for each in tree.features]
    passes = np.concatenate([tree.passes for tree in trees])
    return Forest(
        splits[:-1].astype(np.int32),
        np.array([feature.variable for feature in tested], np.int32),
        np.concatenate(children, dtype=np.int32),
        np.concatenate([row[each.lookup] for row, each in zip(passes, tested, strict=True)]),
        np.concatenate([tree.leaves for tree in trees]) * np.float32(factor),
    )
