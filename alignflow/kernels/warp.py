"""Resample images under affine maps."""

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import kernel


@kernel
def warp(images: NDArray[np.uint8], maps: NDArray[np.float64], out: NDArray[np.uint8]) -> None:
    """Read each byte of `out` from its image, bilinearly and with 0 outside.

    `maps` has shape (events, 2, 3), and takes (row, column, 1) in `out` to a place in the image.
    """
    events, height, width = images.shape
    # A blank margin, one wide before and two after, spares the loop every test of bounds.
    stride = width + 3
    padded = np.zeros((height + 3) * stride)
    for event in range(events):
        for row in range(height):
            for column in range(width):
                padded[(row + 1) * stride + column + 1] = images[event, row, column]
        down, across = maps[event, 0], maps[event, 1]
        for row in range(height):
            y0, x0 = down[0] * row + down[2] + 1, across[0] * row + across[2] + 1
            for column in range(width):
                y = min(max(y0 + down[1] * column, 0.0), height + 1.0)
                x = min(max(x0 + across[1] * column, 0.0), width + 1.0)
                top, left = int(y), int(x)
                at = np.uint64(top * stride + left)
                below, one = at + np.uint64(stride), np.uint64(1)
                upper = padded[at] + (x - left) * (padded[at + one] - padded[at])
                lower = padded[below] + (x - left) * (padded[below + one] - padded[below])
                out[event, row, column] = int(upper + (y - top) * (lower - upper))
