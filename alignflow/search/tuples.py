"""The aligned tuple builder: the first step of a fud's search, on its own."""

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from alignflow.kernels.columns import Transforms
from alignflow.search.beams import Beams, affords_triples
from alignflow.search.limits import Limits
from alignflow.search.slices import Slice
from alignflow.search.variables import Variables, effective_substrate

_TRIPLES_BUDGET = 5e9  # A few seconds, which one search can spare.


def aligned_tuples(
    source: Slice,
    limits: Limits,
    count: int,
    transforms: Transforms | None = None,
    candidates: Collection[int] | None = None,
) -> list[tuple[tuple[int, ...], float]]:
    """The tuples of highest content alignment, best first, as the slice's indexes.

    The variables that `transforms` define are searched too; `candidates` narrows the choice.
    """
    if transforms is not None and len(transforms.valencies):
        source = cast(Slice, _Extended(source, transforms))
    substrate = effective_substrate(source, limits.max_tuple_volume)
    if candidates is not None:
        substrate = substrate[np.isin(substrate, list(candidates))]
    if len(substrate) < 2:
        return []
    all_triples = limits.effort > 0 and affords_triples(source, len(substrate), _TRIPLES_BUDGET)
    tuples, scores = Beams(Variables(source, substrate), limits).tuples(count, all_triples)
    return [
        (tuple(substrate[members[members >= 0]].tolist()), float(score))
        for members, score in zip(tuples, scores, strict=True)
    ]


class _Extended:
    """A slice whose substrate includes a model's variables, computed after shuffling."""

    def __init__(self, source: Slice, transforms: Transforms) -> None:
        self._source, self._transforms = source, transforms
        self.valencies = np.concatenate((source.valencies, transforms.valencies))
        self.reset()
        tables = source.tables(np.arange(len(self.valencies)).reshape(-1, 1))
        self.counts, self.shuffle_counts = tables[:, :, 0].astype(np.int64)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def reset(self) -> None:
        self._source.reset()
        self._source.derive(self._transforms)
