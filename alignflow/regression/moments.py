"""Counts, sums and cross-products. They add over shards, and are all that fitting needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.regression.design import Design, Floats, Shard

FOLDS = 10
BLOCKS = 2 * FOLDS
"""Rows are dealt to blocks at random. Two blocks make a fold, and any ten make a random half."""

_PERMUTED_ROWS = 1 << 20

Columns = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Moments:
    """`products` holds those of the columns, the target and a column of ones, in that order."""

    products: Floats

    @property
    def rows(self) -> int:
        return int(self.products[-1, -1])

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self.products[-1, :-1] / self.rows)

    @cached_property
    def covariance(self) -> Floats:
        """With the number of rows as divisor."""
        return self.products[:-1, :-1] / self.rows - np.outer(self.means, self.means)

    @cached_property
    def scales(self) -> Floats:
        """Standard deviations. A constant column's is infinite, so that it standardises to 0."""
        variances = self.covariance.diagonal()
        varies = variances > 1e-12 * self.means**2
        return np.sqrt(np.where(varies, variances, np.inf))

    def standardised(self, scales: Floats | None = None) -> tuple[Floats, Floats, float]:
        """The scaled columns' covariances, those with the target, and the target's variance."""
        scales = (self.scales if scales is None else scales)[:-1]
        gram = self.covariance[:-1, :-1] / np.outer(scales, scales)
        return gram, self.covariance[-1, :-1] / scales, float(self.covariance[-1, -1])

    def select(self, columns: Columns) -> "Moments":
        kept = np.append(columns, [-2, -1]).astype(np.intp)
        return Moments(self.products[np.ix_(kept, kept)])


@dataclass(frozen=True, eq=False)
class Sums:
    """The training rows' moments about the design's origin, block by block.

    Attributes:
        support: for each column, the rows that differ from its commonest value.
    """

    blocks: Floats
    support: NDArray[np.int64]

    @cached_property
    def total(self) -> Moments:
        return Moments(self.blocks.sum(axis=0))

    def of_blocks(self, blocks: Sequence[int], columns: Columns) -> Moments:
        return Moments(reduce(np.add, (self.blocks[block] for block in blocks))).select(columns)


def add_up(design: Design, shards: Sequence[Shard], cluster: Cluster, seed: int) -> Sums:
    """One pass over the labelled rows. Blocks depend on their order, but not on the shards."""
    firsts = np.cumsum([0, *cluster.map(partial(_count_labelled, design), shards)]).tolist()
    if (rows := firsts[-1]) < BLOCKS:
        raise InputError(f"A regression needs {BLOCKS} rows with a label, and there are {rows}.")
    task = partial(_add_shard, design, rows, seed)
    blocks, differing = cluster.sum(task, zip(shards, firsts, strict=False))
    indicators = np.arange(len(differing)) >= len(design.means)
    sums = Sums(blocks, np.where(indicators, np.minimum(differing, rows - differing), differing))
    if np.isinf(sums.total.scales[-1]):
        raise InputError(f"The label {design.label!r} is constant, so there is nothing to predict.")
    return sums


def deal(first: int, count: int, hands: int, seed: int) -> Columns:
    """Give each of some consecutive rows one of `hands` at random, by its position alone."""
    draws = np.random.Generator(np.random.PCG64(seed).advance(first)).random(count)
    return (draws * hands).astype(np.intp)


def _blocks(first: int, count: int, rows: int, seed: int) -> Columns:
    if rows > _PERMUTED_ROWS:
        return deal(first, count, BLOCKS, seed)
    # The folds of scikit-learn's KFold(10, shuffle=True, random_state=seed).
    blocks = np.empty(rows, np.intp)
    folds = np.array_split(np.random.RandomState(seed).permutation(rows), FOLDS)
    for number, fold in enumerate(folds):
        blocks[fold] = 2 * number + np.arange(len(fold)) % 2
    return blocks[first : first + count]


def _count_labelled(design: Design, shard: Shard) -> int:
    return int(np.count_nonzero(~np.isnan(design.target(shard.rows.load()))))


def _add_shard(
    design: Design, rows: int, seed: int, item: tuple[Shard, int]
) -> tuple[Floats, NDArray[np.int64]]:
    batch = item[0].rows.load()
    target = design.target(batch)
    labelled = np.flatnonzero(~np.isnan(target))
    blocks = _blocks(item[1], len(labelled), rows, seed)
    matrix = np.vstack([design.matrix(batch), target, np.ones(len(batch))])
    matrix[:-1] -= design.origin[:, None]
    matrix = matrix.take(labelled[np.argsort(blocks, kind="stable")], axis=1)
    parts = np.split(matrix, np.cumsum(np.bincount(blocks, minlength=BLOCKS))[:-1], axis=1)
    return np.array([part @ part.T for part in parts]), np.count_nonzero(matrix[:-2], axis=1)
