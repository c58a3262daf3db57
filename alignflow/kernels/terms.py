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
    """Add the leaf that each event reaches in each tree."""
    for first in range(0, len(scores), _BLOCK):
        for root in roots:
            for event in range(first, min(first + _BLOCK, len(scores))):
                node = root
                while node >= 0:
                    passed = passes[starts[node] + codes[variables[node], event]]
                    node = children[node, np.uint8(passed)]
                for output in range(scores.shape[1]):
                    scores[event, output] += leaves[~node, output]
