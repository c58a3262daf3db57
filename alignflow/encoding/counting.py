"""Counting codes without Numba, which takes longer to load than most files take to ingest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def count_values(codes: NDArray[Any], size: int) -> NDArray[np.int64]:
    """Count the codes below `size`."""
    # A comparison takes a fiftieth of the time of `bincount` for each cell, but needs a call.
    if size <= min(24, len(codes) >> 10):
        return np.array([np.count_nonzero(codes == code) for code in range(size)], np.int64)
    return np.bincount(codes, minlength=size)[:size]
