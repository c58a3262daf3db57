"""From a layer's tuples to its transforms: partition each tuple, and roll each partition."""

from functools import partial

import numpy as np

from alignflow.kernels.columns import Transforms, Tuples, starts_of
from alignflow.kernels.kinds import Integers, Tallies
from alignflow.kernels.partitions import Tables, best_partitions
from alignflow.kernels.rolls import Partitions, Rolled, roll
from alignflow.kernels.series import Scoring
from alignflow.search.beams import Ranked
from alignflow.search.limits import Limits
from alignflow.search.variables import Variables

_SECONDS_PER_CELL = 2e-7


def make_layer(variables: Variables, ranked: Ranked, limits: Limits) -> tuple[Transforms, Tallies]:
    """The distinct transforms that the tuples give, and the tallies of their variables."""
    tuples, source = ranked.tuples, variables.slice
    tables = variables.tables(tuples)
    # Tuples that tie are often copies of each other. Such a family is never split among workers.
    families = np.cumsum(np.diff(ranked.scores, prepend=ranked.scores[0]) != 0)
    work = partial(partition_and_roll, source.size, source.copies, tables, families, limits)
    parts = source.share(work, int(families[-1]) + 1, _SECONDS_PER_CELL * tables.starts[-1])

    fields = (
        (cut.owners, cut.masks, cut.volumes, rolled.valencies, rolled.lookups)
        for cut, rolled in parts
    )
    owners, masks, volumes, valencies, lookups = map(np.concatenate, zip(*fields, strict=True))
    partition, block = np.nonzero(valencies)
    starts = starts_of(volumes.ravel())[:-1].reshape(volumes.shape)[partition, block]
    underlying = _members(tuples[owners[partition]], masks[partition, block])
    new = _distinct(underlying, starts, starts + volumes[partition, block], lookups)
    starts, valencies = starts[new], valencies[partition, block][new]
    values = np.concatenate([rolled.tallies for _, rolled in parts], axis=1)
    return Transforms(underlying[new], starts, lookups, valencies), Tallies(
        values, starts, valencies
    )


def partition_and_roll(
    size: int, copies: int, tables: Tables, families: Integers, limits: Limits, some: range
) -> tuple[Partitions, Rolled]:
    """Do the work for a range of the families of tuples."""
    scoring = Scoring.of(size, copies)
    first, stop = np.searchsorted(families, (some.start, some.stop))
    shapes = tables.shapes[first:stop]
    tables = Tables(shapes, tables.starts[first : stop + 1], tables.cells)
    masks = best_partitions(
        scoring, tables, limits.max_blocks, limits.max_block_volume, limits.partitions_per_size
    )
    owners, masks = np.nonzero(masks[..., 0])[0], masks[masks[..., 0] > 0]
    inside = masks[:, :, None] >> np.arange(shapes.shape[1]) & 1
    volumes = np.where(inside, shapes[owners, None], 1).prod(axis=2) * (masks > 0)
    partitions = Partitions(owners.copy(), families[first + owners], masks, volumes)
    return partitions._replace(owners=first + owners), roll(
        scoring, tables, partitions, not limits.effort
    )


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
