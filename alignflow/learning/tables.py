"""The read-out for tables: a linear model and boosted trees, averaged.

How long each is fitted, the size of the trees and their share in the average are chosen by
cross-validation on the training events. Then both are fitted to all of them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Encoding
from alignflow.kernels.boosting import MAX_CODES
from alignflow.kernels.columns import starts_of
from alignflow.kernels.terms import Scores
from alignflow.learning.features import Feature, derived_features, grouped, look_up, standardised
from alignflow.learning.linear import Design, fit_linear
from alignflow.learning.recipe import Recipe
from alignflow.learning.target import Figures, Target
from alignflow.learning.trees import boost, to_forest
from alignflow.model.readout import Forest, Readout, Slicing

_FOLDS, _ENOUGH_HELD_OUT, _PATIENCE = 5, 2000, 40
_NEGLIGIBLE = 1e-4  # A fall in the loss.
_PASSES, _MOST_STEPS = (1, 3, 10, 30, 100), 2_000_000
_LEAVES = {5: 10_000, 12: 50_000, 32: math.inf}  # Each size of tree, and the most events it suits.
_EVENTS_A_WEIGHT = 20
_SHARES = np.linspace(0, 1, 11)
_STEPS = 9  # Of the staircase that lets a number's effect bend.
_NUMBER_SCALE = 0.7
_PACE = {False: 0.3, True: 1.5}

Fold = tuple[NDArray[np.int64], NDArray[np.int64]]
"""The events to fit to, and those held out."""


class _Trial(NamedTuple):
    """How one setting did on the held-out events."""

    loss: float
    setting: int
    scores: NDArray[np.float64]
    rounds: int


@dataclass(frozen=True)
class _Problem:
    """The features of both learners."""

    tested: list[Feature]
    codes: NDArray[np.uint16]
    weighted: list[Feature]
    sloped: list[Feature]
    design: Design
    target: Target
    seed: int

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        slicings: Sequence[Slicing],
        variables: NDArray[np.uint16],
        target: Target,
        seed: int,
    ) -> Self:
        tested, weighted, sloped = [], [], []
        cuts = min(max(2 * math.isqrt(len(target)), 32), MAX_CODES)  # More only cost time.
        for row, column in enumerate(encoding.columns):
            counts = np.bincount(variables[row], minlength=column.valency)
            most = cuts if column.edges else MAX_CODES
            tested.append(Feature(row, grouped(column, counts, most), bool(column.edges)))
            most = _STEPS if column.edges else column.valency + 1
            weighted.append(Feature(row, grouped(column, counts, most)))
            if column.edges:
                sloped.append(Feature(row, _NUMBER_SCALE * standardised(column, counts)))
        for row, slicing in enumerate(slicings, len(encoding.columns)):
            tested += [each for each in derived_features(row, slicing) if each.size <= MAX_CODES]
            weighted.append(Feature(row, np.arange(len(slicing.slices))))
        weighted.append(Feature(0, np.zeros_like(weighted[0].lookup)))  # The intercept.
        design = Design(
            np.ascontiguousarray(look_up(weighted, variables, np.uint16).T),
            [feature.size for feature in weighted],
            np.ascontiguousarray(look_up(sloped, variables, np.float32).T),
        )
        codes = look_up(tested, variables, np.uint16)
        return cls(tested, codes, weighted, sloped, design, target, seed)

    def try_linear(self, passes: int, fold: Fold) -> tuple[NDArray[np.float64], int]:
        fitted, held = fold
        weights = self._fit_linear(self.design.take(fitted), self.target[fitted], passes)
        return self.design.take(held).scores(weights), passes

    def try_trees(self, most: int, leaves: int, fold: Fold) -> tuple[NDArray[np.float64], int]:
        """The held-out scores after the best number of trees, and that number."""
        codes, held_codes = (self.codes.take(events, axis=1) for events in fold)
        target, held = (self.target[events] for events in fold)
        scores = np.tile(target.constant(), (len(held), 1))
        lowest, best, rounds = held.loss(scores), scores.copy(), 0
        trees = islice(boost(codes, self.tested, target, leaves, self.seed), most)
        for done, tree in enumerate(trees, 1):
            tree.add(held_codes, scores)
            if (loss := held.loss(scores)) < 0.999 * lowest - _NEGLIGIBLE:
                lowest, best, rounds = loss, scores.copy(), done
            elif done > 1.1 * rounds + _PATIENCE:
                break
        return best, rounds

    def tables(self, blank: Readout, variables: NDArray[np.uint16], passes: int) -> Scores:
        """The linear model of all the events, as the variables' tables."""
        weights = self._fit_linear(self.design, self.target, passes)
        *rows, slopes = np.split(weights, starts_of(self.design.sizes)[1:])
        tables = [table.copy() for table in blank.tables]
        for feature, own in zip(self.weighted, rows, strict=True):
            tables[feature.variable] += own[feature.lookup]
        for feature, slope in zip(self.sloped, slopes, strict=True):
            tables[feature.variable] += np.outer(feature.lookup, slope)
        for table, codes in zip(tables[: len(blank.columns)], variables, strict=False):
            table[-1] = np.bincount(codes, minlength=len(table)) @ table / len(codes)  # Unseen.
        return np.concatenate(tables)

    def forest(self, leaves: int, rounds: int, factor: float) -> Forest:
        grown = islice(boost(self.codes, self.tested, self.target, leaves, self.seed), rounds)
        trees = [tree for tree in grown if len(tree.features)] if factor else []
        return to_forest(trees, self.tested, factor) if trees else Forest.empty(self.target.outputs)

    def _fit_linear(self, design: Design, target: Target, passes: int) -> Scores:
        return fit_linear(design, target, passes, self.seed, pace=_PACE[target.classifies])


def fit_table(
    encoding: Encoding,
    codes: Codes,
    target: Target,
    slicings: tuple[Slicing, ...],
    recipe: Recipe,
    cluster: Cluster,
) -> tuple[Readout, Figures]:
    """Return the read-out of these columns and slicings, and how it did in cross-validation."""
    columns = {column.name: column.valency + 1 for column in encoding.columns}
    blank = Readout.blank(target.link, columns, slicings, target.outputs)
    variables = blank.codes(codes, encoding.rows)
    problem = _Problem.of(encoding, slicings, variables, target, recipe.seed)

    folds = _folds(target, recipe.seed)
    held = target[np.concatenate([events for _, events in folds])]
    passes = [each for each in _PASSES if each * len(target) <= _MOST_STEPS] or _PASSES[:1]
    linear = _best(problem.try_linear, passes, folds, held, cluster)
    trees = _best(
        partial(problem.try_trees, recipe.max_trees), _leaves(target), folds, held, cluster
    )
    averages = ((share, share * trees.scores + (1 - share) * linear.scores) for share in _SHARES)
    share, scores = min(averages, key=lambda average: held.loss(average[1]))

    rounds = min(round(1.15 * trees.rounds), recipe.max_trees)  # More events bear more trees.
    readout = replace(
        blank,
        base=target.centre + share * target.scale * target.constant(),
        weights=np.float32((1 - share) * target.scale)
        * problem.tables(blank, variables, linear.setting),
        forest=problem.forest(trees.setting, rounds, share * target.scale),
    )
    return readout, held.figures(scores)


def _leaves(target: Target) -> list[int]:
    """The sizes of tree that are worth trying."""
    first, *larger = (leaves for leaves, most in _LEAVES.items() if len(target) <= most)
    return [first, *(n for n in larger if n * target.outputs * _EVENTS_A_WEIGHT <= len(target))]


def _folds(target: Target, seed: int) -> list[Fold]:
    """As many folds as hold enough events, each with its share of every class or range."""
    shuffled = np.random.default_rng(seed).permutation(len(target))
    ranks = np.empty_like(shuffled)
    ranks[shuffled[np.argsort(target.values[shuffled], kind="stable")]] = np.arange(len(target))
    used = min(math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(target)), _FOLDS, len(target))
    held = (ranks % _FOLDS == fold for fold in range(used))
    return [(np.flatnonzero(~each), np.flatnonzero(each)) for each in held]


def _best(
    attempt: Callable[[int, Fold], tuple[NDArray[np.float64], int]],
    settings: Iterable[int],
    folds: Sequence[Fold],
    held: Target,
    cluster: Cluster,
) -> _Trial:
    """Try ever more flexible settings for as long as they help."""
    trials: list[_Trial] = []
    for setting in settings:
        parts, rounds = zip(*cluster.map(partial(attempt, setting), folds), strict=True)
        scores = np.concatenate(parts)
        trial = _Trial(held.loss(scores), setting, scores, math.ceil(np.mean(rounds)))
        if trials and trial.loss > 0.995 * trials[-1].loss - _NEGLIGIBLE:
            break
        trials.append(trial)
    return trials[-1]
