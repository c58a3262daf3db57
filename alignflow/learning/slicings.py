"""The decompositions that a read-out draws on. None of them sees the label."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Column, Encoding
from alignflow.learning.features import grouped
from alignflow.model import Decomposition, Fud, Transform
from alignflow.model.readout import Slicing
from alignflow.model.routing import UNDECIDED, route
from alignflow.pipeline.job import Job
from alignflow.pipeline.settings import Settings
from alignflow.storage.history import History

LIMITS = {
    "max_fuds": 3,
    "max_derived_volume": 32,
    "max_tuple_volume": 256,
    "max_layers": 3,
    "effort": 0,
}
"""Small fuds keep slices large enough to learn from, and a read-out can ignore a poor one."""

_SEARCHED_EVENTS, _LEAST_EVENTS = 20_000, 20
INTERVALS, CATEGORIES = 5, 12
_MOST_SLICES = 1 << 14

Groupings = Mapping[str, Transform]


def table_slicings(
    encoding: Encoding, codes: Codes, count: int, limits: Mapping[str, int], cluster: Cluster
) -> tuple[Slicing, ...]:
    """Induce one tree over all the columns, and each of the others over a random half."""
    random, (columns, events) = np.random.default_rng(limits["seed"]), codes.shape
    if events > _SEARCHED_EVENTS:
        codes = codes.take(random.choice(events, _SEARCHED_EVENTS, replace=False), axis=1)
    # Half of a few columns would seldom hold a dependence.
    halves = [np.sort(random.permutation(columns)[: max(columns // 2, 3)]) for _ in range(count)]
    chosen = dict.fromkeys(tuple(rows) for rows in [range(columns), *halves][:count])
    return tuple(
        filter(None, cluster.map(partial(_table_slicing, encoding, codes, limits), chosen))
    )


def _table_slicing(
    encoding: Encoding, codes: Codes, limits: Mapping[str, int], rows: tuple[int, ...]
) -> Slicing | None:
    encoding, codes = encoding.select(encoding.names[row] for row in rows), codes[list(rows)]
    tree = induce_tree(encoding, codes, limits)
    return slicing_of(tree, encoding, codes, _LEAST_EVENTS) if tree else None


def induce_tree(encoding: Encoding, codes: Codes, limits: Mapping[str, int]) -> Decomposition:
    """Induce on one worker, since the trees of a read-out are small and are found side by side."""
    coarse, groupings = coarsened(encoding, codes)
    with Cluster(1) as cluster:
        job = Job(coarse, None, Settings(limits=limits), cluster)
        job.ingest()
        return over_columns(job.induce().decomposition, groupings)


def coarsened(encoding: Encoding, codes: Codes) -> tuple[History, Groupings]:
    """A history with few values in each column, and the transforms that made it so, by name.

    A read-out wants numbers cut finely, but a search can only join columns that have few values.
    """
    columns, groupings, codes = list(encoding.columns), {}, codes.copy()
    for row, column in enumerate(encoding.columns):
        if column.valency > (most := INTERVALS if column.edges else CATEGORIES):
            lookup = grouped(column, np.bincount(codes[row], minlength=column.valency), most)[:-1]
            name = f"<{column.name},grouped>"
            groupings[name] = Transform.numbered(name, [column.name], lookup, int(lookup.max()) + 1)
            columns[row], codes[row] = Column(name, groupings[name].values), lookup[codes[row]]
    return History.of(Encoding(tuple(columns)), codes), groupings


def over_columns(tree: Decomposition, groupings: Groupings) -> Decomposition:
    """Complete each fud with the groupings that it reads."""

    def completed(fud: Fud) -> Fud:
        return fud | Fud(groupings[name] for name in fud.underlying if name in groupings)

    return Decomposition(replace(node, fud=completed(node.fud)) for node in tree)


def slicing_of(tree: Decomposition, encoding: Encoding, codes: Codes, least: int) -> Slicing:
    """List the slices in which at least `least` of these events end."""
    nodes, states = route(tree, codes, encoding.rows)
    volume = max(node.fud.volume for node in tree)
    found, counts = np.unique(nodes.astype(np.int64) * volume + states, return_counts=True)
    largest = np.argsort(-counts, kind="stable")[: min(np.sum(counts >= least), _MOST_SLICES)]
    listed = [divmod(each, volume) for each in found[largest].tolist()]
    rest = [(node, UNDECIDED) for node in range(len(tree))]
    return Slicing(tree, tuple(sorted(listed + rest)))
