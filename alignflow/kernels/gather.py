"""Copy some variables of some events."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.kernels.columns import Codes
from alignflow.kernels.jit import kernel


def gather(codes: Codes, rows: ArrayLike, events: ArrayLike) -> Codes:
    """`codes[rows][:, events]`, without copying whole rows first. Indexes are not checked."""
    source: NDArray[Any] = np.ascontiguousarray(codes).view()
    source.flags.writeable = False  # Either kind of array then meets one compiled signature.
    rows, events = np.asarray(rows, np.int64), np.asarray(events, np.uint32)
    block: NDArray[Any] = np.empty((len(rows), len(events)), codes.dtype)
    _gather(source, rows, events, block)
    return block


@kernel
def _gather(
    codes: Codes, rows: NDArray[np.int64], events: NDArray[np.uint32], block: Codes
) -> None:
    for row in range(len(rows)):
        source, target = codes[rows[row]], block[row]
        for event in range(len(events)):
            target[event] = source[events[event]]
