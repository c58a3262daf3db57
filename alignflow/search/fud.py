"""The search for one slice's fud."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.kinds import Integers
from alignflow.search.beams import Beams
from alignflow.search.layers import make_layer
from alignflow.search.limits import Limits
from alignflow.search.slices import Slice
from alignflow.search.variables import Variables, effective_substrate

_LEAST_GAIN = 1e-6


class FoundTransform(NamedTuple):
    underlying: tuple[int, ...]
    """Indexes into the slice's substrate and, past its end, into the fud's transforms."""
    table: NDArray[np.uint16]
    """One axis for each underlying variable."""
    valency: int
    layer: int
    index: int  # type: ignore[assignment]
    """Within the layer; both count from 1."""


@dataclass(frozen=True)
class FoundFud:
    transforms: list[FoundTransform]
    derived: tuple[int, ...]
    density: float
    candidates: int
    """How many distinct tuples were scored on the way."""
    evidence: dict[str, float] = field(default_factory=dict)


def find_fud(source: Slice, limits: Limits) -> FoundFud | None:
    """Search a slice. The result depends only on its events, its key and the limits."""
    return _grow(source, effective_substrate(source, limits.max_tuple_volume), limits)


def _grow(source: Slice, substrate: Integers, limits: Limits) -> FoundFud | None:
    """Add layers while they raise the density of the best derived tuple."""
    if len(substrate) < 2:
        return None
    variables = Variables(source, substrate)
    beams = Beams(variables, limits)
    best, density = None, 0.0
    for _ in range(limits.max_layers):
        tuples = beams.tuples(limits.tuples_per_layer)
        if not len(tuples.scores):
            break
        transforms, tallies = make_layer(variables, tuples, limits)
        if not len(transforms.valencies):
            break
        variables.add_layer(transforms, tallies)
        derived, scores = beams.derived()
        if not len(scores) or (best is not None and scores[0] <= density + _LEAST_GAIN):
            break
        best, density = derived[0][derived[0] >= 0], float(scores[0])
    if best is None or density <= _LEAST_GAIN:
        return None
    return _extract(variables, best, density)


def _extract(variables: Variables, derived: Integers, density: float) -> FoundFud:
    """Keep only the transforms that the derived tuple depends on."""
    lineage = np.bitwise_or.reduce(variables.lineage[derived])
    needed = np.flatnonzero(np.unpackbits(lineage.view(np.uint8), bitorder="little"))
    renumbered = variables.columns.copy()
    renumbered[needed] = len(variables.slice.valencies) + np.arange(len(needed))
    transforms = []
    for layer, (first, (underlying, starts, lookups, valencies)) in enumerate(variables.layers, 1):
        for index in (needed[(first <= needed) & (needed < first + len(starts))] - first).tolist():
            inputs = underlying[index][underlying[index] >= 0]
            shape = variables.valencies[inputs]
            table = lookups[starts[index] :][: shape.prod()].reshape(shape).copy()
            inputs = tuple(renumbered[inputs].tolist())
            transforms.append(
                FoundTransform(inputs, table, int(valencies[index]), layer, index + 1)
            )
    return FoundFud(transforms, tuple(renumbered[derived].tolist()), density, variables.candidates)
