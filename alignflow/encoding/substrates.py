"""New images from old: random regions and affine distortions.

Every draw depends only on the seed and the image's position, which `first` gives for the first
image of a batch. So a file gives the same images however it is cut into batches.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from alignflow.encoding.images import Images
from alignflow.errors import InputError

_GENERATORS = (40014, 2147483563), (40692, 2147483399)
_SECOND_STREAM = 1234567


def random_regions(images: Images, shape: tuple[int, int], seed: int, first: int = 0) -> Images:
    """One window of each image, at a place drawn uniformly."""
    events, height, width = images.shape
    if shape[0] > height or shape[1] > width:
        raise InputError(
            f"A region of {shape[0]}x{shape[1]} does not fit in images of {height}x{width}."
        )
    tops = _draws(seed, first, events) % (height - shape[0] + 1)
    lefts = _draws(seed + _SECOND_STREAM, first, events) % (width - shape[1] + 1)
    regions: Images = sliding_window_view(images, shape, (1, 2))[np.arange(events), tops, lefts]
    return regions


def distorted(
    images: Images, seed: int, first: int = 0, *, spread: float = 0.2, shift: float = 0
) -> Images:
    """Stretch and shear each image about its centre, and move it by up to `shift` pixels.

    Each entry of an image's matrix differs from the identity's by up to `spread`.
    """
    from alignflow.kernels.warp import warp

    generator = np.random.Generator(np.random.PCG64(seed).advance(6 * first))
    maps = generator.uniform(-1, 1, (len(images), 2, 3)) * (spread, spread, shift)
    maps[:, :, 2] -= (maps[:, :, :2] * images.shape[1:]).sum(axis=2) / 2
    source, out = np.ascontiguousarray(images).view(), np.empty(images.shape, np.uint8)
    source.flags.writeable = False  # Either kind of array then meets one compiled signature.
    warp(source, maps + np.eye(2, 3), out)
    return out


def _draws(seed: int, first: int, count: int) -> NDArray[np.int64]:
    """L'Ecuyer's combined generator of 1988, which cut the regions of the published models."""
    period = _GENERATORS[0][1] - 1
    streams = []
    for start, (factor, modulus) in zip((seed % period + 1, 1), _GENERATORS, strict=True):
        states = np.array([start * pow(factor, first + 1, modulus) % modulus], np.int64)
        while len(states) < count:
            states = np.append(states, states * pow(factor, len(states), modulus) % modulus)
        streams.append(states[:count])
    return (streams[0] - streams[1] - 1) % period
