"""Add up the terms of a read-out. Codes have shape (variables, events), and are not checked."""

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import kernel

Scores = NDArray[np.float32]
_BLOCK = 512  # Events whose codes and scores stay in the cache while every term is added.


@kernel
def add_rows(
    codes: NDArray[np.uint16],
    starts: NDArray[np.int64],
    weights: Scores,
    scores: NDArray[np.float64],
) -> None:
    """Add `weights[starts[variable] + code]` for every variable."""
    for first in range(0, len(scores), _BLOCK):
        for variable in range(len(codes)):
            for event in range(first, min(first + _BLOCK, len(scores))):
                row = starts[variable] + codes[variable, event]
                for output in range(scores.shape[1]):
                    scores[event, output] += weights[row, output]


@kernel
def add_leaves(
    codes: NDArray[np.uint16],
    roots: NDArray[np.int32],
    variables: NDArray[np.int32],
    children: NDArray[np.int32],
    starts: NDArray[np.int64],
    passes: NDArray[np.bool_],
    leaves: Scores,
    scores: NDArray[np.float64],
) -> None:
    """Add the leaf that each event reaches in each tree.

    A block's events go down a level at a time. Their steps then overlap and need no branch, which
    is several times faster than walking one event to its leaf. Unsigned indexes are not wrapped.
    """
    nodes, moving = np.empty(_BLOCK, np.int32), np.empty(_BLOCK, np.uint32)
    for first in range(0, len(scores), _BLOCK):
        block = scores[first : first + _BLOCK]
        for root in roots:
            for event in range(len(block)):
                nodes[event], moving[event] = root, event
            count = len(block) if root >= 0 else 0
            while count:
                before, count = count, 0
                for place in range(before):
                    at = moving[place]
                    node = np.uint32(nodes[at])
                    code = codes[np.uint32(variables[node]), np.uint64(first + at)]
                    child = children[node, np.uint8(passes[np.uint64(starts[node] + code)])]
                    nodes[at], moving[np.uint32(count)] = child, at
                    count += bool(child >= 0)
            for output in range(block.shape[1]):
                for event in range(len(block)):
                    block[event, output] += leaves[np.uint32(~nodes[event]), output]
