"""Telling states apart exactly, however large the volume."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def rank_states(
    columns: Iterable[NDArray[Any]], valencies: Sequence[int], events: int
) -> tuple[Numbers, Numbers]:
    """Number the states that occur 0, 1, 2, ... in order of their codes.

    Returns each event's number, and for each number one event that has it.
    """
    numbers, bound = np.zeros(events, np.int64), 1
    for column, valency in zip(columns, valencies, strict=True):
        if bound * valency >= 1 << 63:
            numbers, bound = _close_gaps(numbers, bound)
        numbers *= valency
        numbers += column
        bound *= valency
    numbers, bound = _close_gaps(numbers, bound)
    examples = np.empty(bound, np.int64)
    examples[numbers] = np.arange(events)
    return numbers, examples


def _close_gaps(numbers: Numbers, bound: int) -> tuple[Numbers, int]:
    if bound > 8 * len(numbers):
        found, ranks = np.unique(numbers, return_inverse=True)
        return ranks, len(found)
    occurs = np.zeros(bound, np.bool_)
    occurs[numbers] = True
    return (np.cumsum(occurs) - 1)[numbers], int(np.count_nonzero(occurs))
