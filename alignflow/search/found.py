"""A fud as the search finds it: in a slice's indexes, before it has names."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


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
    """How many tuples the beams considered on the way."""
    evidence: dict[str, float] = field(default_factory=dict)
