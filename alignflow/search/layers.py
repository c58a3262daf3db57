"""From a layer's tuples to its transforms: partition each tuple, and roll each partition."""

from functools import partial
from typing import NamedTuple

import numpy as np

from alignflow.kernels.columns import Transforms, Tuples, starts_of
from alignflow.kernels.kinds import Integers, Tallies
from alignflow.kernels.partitions import Tables, best_partitions
from alignflow.kernels.rolls import Rolled, roll
from alignflow.kernels.series import Scoring
from alignflow.search.limits import Limits
from alignflow.search.variables import Variables

_SECONDS_PER_CELL = 2e-7


class Partitions(NamedTuple):
    """Rolled partitions, by tuple, then by number of blocks, then best first."""

    owners: Integers
    masks: Integers
    """(partitions, blocks): the positions of the owner's variables in each block, as bits."""
    volumes: Integers
    rolled: Rolled


def make_layer(variables: Variables, tuples: Tuples, limits: Limits) -> tuple[Transforms, Tallies]:
    """The distinct transforms that the tuples give, and the tallies of their variables."""
    tables, source = variables.tables(tuples), variables.slice
    work = partial(partition_and_roll, source.size, source.copies, tables, limits)
    parts = source.share(work, len(tuples), _SECONDS_PER_CELL * tables.starts[-1])

    owners, masks, volumes, valencies, lookups = map(
        np.concatenate,
        zip(
            *((*part[:3], part.rolled.valencies, part.rolled.lookups) for part in parts),
            strict=True,
        ),
    )
    partition, block = np.nonzero(valencies)
    starts = starts_of(volumes.ravel())[:-1].reshape(volumes.shape)[partition, block]
    underlying = _members(tuples[owners[partition]], masks[partition, block])
    new = _distinct(underlying, starts, starts + volumes[partition, block], lookups)
    starts, valencies = starts[new], valencies[partition, block][new]
    values = np.concatenate([part.rolled.tallies for part in parts], axis=1)
    return Transforms(underlying[new], starts, lookups, valencies), Tallies(
        values, starts, valencies
    )


def partition_and_roll(
    size: int, copies: int, tables: Tables, limits: Limits, some: range
) -> Partitions:
    """Do the work for a range of the tuples."""
    scoring = Scoring.of(size, copies)
    shapes = tables.shapes[some.start : some.stop]
    tables = Tables(shapes, tables.starts[some.start : some.stop + 1], tables.cells)
    masks = best_partitions(
        scoring, tables, limits.max_blocks, limits.max_block_volume, limits.partitions_per_size
    )
    owners, masks = np.nonzero(masks[..., 0])[0], masks[masks[..., 0] > 0]
    inside = masks[:, :, None] >> np.arange(shapes.shape[1]) & 1
    volumes = np.where(inside, shapes[owners, None], 1).prod(axis=2) * (masks > 0)
    rolled = roll(scoring, tables, owners.copy(), masks, volumes)
    return Partitions(owners + some.start, masks, volumes, rolled)


def _members(tuples: Tuples, masks: Integers) -> Tuples:
    outside = ~masks[:, None] >> np.arange(tuples.shape[1]) & 1
    order = np.argsort(outside, axis=1, kind="stable")
    return np.take_along_axis(np.where(outside, -1, tuples), order, axis=1)


def _distinct(
    underlying: Tuples, starts: Integers, stops: Integers, lookups: np.ndarray
) -> list[int]:
    """The first of each set of equal transforms."""
    tables, inputs, width = lookups.tobytes(), underlying.tobytes(), 8 * underlying.shape[1]
    first: dict[tuple[bytes, bytes], int] = {}
    for index, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        first.setdefault(
            (inputs[index * width : (index + 1) * width], tables[2 * start : 2 * stop]), index
        )
    return list(first.values())
