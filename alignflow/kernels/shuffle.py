"""Deal value counts to blocks and arrange each block, so that any block can be made alone."""

import math

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Codes, mix
from alignflow.kernels.jit import kernel, routine

MAX_BLOCK_EVENTS = 2**16


@kernel
def shuffle_blocks(
    counts: NDArray[np.int64],
    starts: NDArray[np.int64],
    keys: NDArray[np.uint64],
    block_events: int,
    copies: NDArray[np.int64],
    blocks: NDArray[np.int64],
    codes: Codes,
) -> None:
    """Write block `blocks[i]` of copy `copies[i]`, for each i, end to end into `codes`.

    `counts` holds each column's value counts from `starts[column]`; `keys` has one key a column.
    """
    share = np.empty(len(counts), np.int64)
    for column in range(len(keys)):
        values = share[: starts[column + 1] - starts[column]]
        position = 0
        for index in range(len(blocks)):
            for value in range(len(values)):
                values[value] = counts[starts[column] + value]
            key = mix(keys[column] + np.uint64(copies[index]))
            key = _deal(values, key, block_events, blocks[index])
            position += _arrange(values, key, codes[column][position:])


@routine
def _deal(values: NDArray[np.int64], key: np.uint64, block_events: int, block: int) -> np.uint64:
    """Narrow a column's counts to one block's by halving the range of blocks; return its key."""
    events = 0
    for value in range(len(values)):
        events += values[value]
    while events > block_events:
        left_blocks = ((events - 1) // block_events + 1) // 2
        left_events = left_blocks * block_events
        goes_left = block < left_blocks
        pool, places = events, left_events
        for value in range(len(values)):
            drawn = _hypergeometric(values[value], pool, places, mix(key + np.uint64(value + 2)))
            pool -= values[value]
            places -= drawn
            values[value] = drawn if goes_left else values[value] - drawn
        events = left_events if goes_left else events - left_events
        block = block if goes_left else block - left_blocks
        key = mix(key + np.uint64(goes_left))
    return key


@routine
def _hypergeometric(marked: int, pool: int, draws: int, key: np.uint64) -> int:
    """How many marked items are among `draws` of a pool: inversion, outwards from the mode."""
    spare = pool - marked - draws
    least = -spare if spare < 0 else 0
    most = marked if marked < draws else draws
    if least == most:
        return least
    mode = int((draws + 1.0) * (marked + 1.0) / (pool + 2.0))
    peak = math.exp(
        _log_choose(marked, mode)
        + _log_choose(pool - marked, draws - mode)
        - _log_choose(pool, draws)
    )
    while True:  # Again only if rounding left the probabilities a hair short of 1.
        key = mix(key)
        left = float(key >> np.uint64(11)) * 2.0**-53 - peak
        low, high, below, above = mode, mode, peak, peak
        if left < 0:
            return mode
        while below + above > 1e-30:
            above *= float(marked - high) * (draws - high) / ((high + 1.0) * (spare + high + 1.0))
            high += 1
            left -= above
            if left < 0:
                return high
            below *= float(low) * (spare + low) / ((marked - low + 1.0) * (draws - low + 1.0))
            low -= 1
            left -= below
            if left < 0:
                return low


@routine
def _log_choose(items: int, chosen: int) -> float:
    return math.lgamma(items + 1.0) - math.lgamma(chosen + 1.0) - math.lgamma(items - chosen + 1.0)


@routine
def _arrange(values: NDArray[np.int64], key: np.uint64, codes: NDArray[np.uint8]) -> int:
    """An inside-out Fisher-Yates shuffle. The commonest value goes first and needs no draws."""
    commonest = 0
    for value in range(len(values)):
        if values[value] > values[commonest]:
            commonest = value
    filled = values[commonest]
    for event in range(filled):
        codes[event] = commonest
    for value in range(len(values)):
        if value != commonest:
            for event in range(filled, filled + values[value]):
                draw = mix(key + np.uint64(event)) >> np.uint64(16)
                place = (draw * np.uint64(event + 1)) >> np.uint64(48)
                codes[np.uint64(event)] = codes[place]
                codes[place] = value
            filled += values[value]
    return int(filled)
