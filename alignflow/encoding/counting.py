"""Loops over cells, without Numba, which takes longer to load than most files to ingest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def count_values(codes: NDArray[Any], size: int) -> NDArray[np.int64]:
    """Count the codes below `size`."""
    # A comparison takes a fiftieth of the time of `bincount` for each cell, but needs a call.
    if size <= min(24, len(codes) >> 10):
        return np.array([np.count_nonzero(codes == code) for code in range(size)], np.int64)
    return np.bincount(codes, minlength=size)[:size]


def look_up(table: NDArray[Any], index: NDArray[Any] | None, out: NDArray[Any]) -> None:
    """Write `table[index]` to `out`, or the table itself if there is no index."""
    table = table.astype(out.dtype, copy=False)
    if index is None:
        out[:] = table
    elif np.array_equal(table, np.arange(len(table))):
        out[:] = index
    elif index.itemsize == out.itemsize == 1:  # Thrice as fast as `take`.
        out[:] = np.frombuffer(
            index.tobytes().translate(table.tobytes()[:256].ljust(256)), np.uint8
        )
    else:
        table.take(index, out=out, mode="clip")
