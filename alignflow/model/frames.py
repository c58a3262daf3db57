"""A model of small regions, copied to many places on larger images."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from alignflow.encoding import Codes
from alignflow.errors import InputError
from alignflow.model.decomposition import Decomposition
from alignflow.model.names import halves
from alignflow.model.routing import Routes, route

Offset = tuple[int, int]
"""The row and column, counted from 1, of the image's pixel at a window's top left."""

_WINDOWS = 1 << 17  # Routed at once: enough to hide the cost of each call, and few for the cache.


def pixel_place(name: str) -> tuple[int, int]:
    """The row and column, counted from 1, of the pixel with this name."""
    pair = halves(name)
    if not pair or not all(half.isdecimal() and len(half) < 9 and int(half) for half in pair):
        raise InputError(f"This needs a model of images, but it reads the column {name!r}.")
    return int(pair[0]), int(pair[1])


def offset_grid(image: tuple[int, int], region: tuple[int, int], step: int) -> list[Offset]:
    """Windows `step` pixels apart, with any spare margin shared between the two sides."""
    spare = (whole - part for whole, part in zip(image, region, strict=True))
    rows, columns = (range(1 + room % step // 2, room + 2, step) for room in spare)
    return list(product(rows, columns))


def route_frames(tree: Decomposition, pixels: Codes, offsets: Sequence[Offset]) -> Routes:
    """Send every window of every image down a region model. Results are (offsets, events).

    `pixels` has the shape (height, width, events): the codes of whole images, reshaped.
    """
    height, width, events = pixels.shape
    names = tree.union.underlying
    sources = _sources(names, offsets, (height, width))
    flat = pixels.reshape(height * width, events)
    rows = {name: row for row, name in enumerate(names)}
    shape = len(offsets), events
    routes = Routes(np.empty(shape, np.int32), np.empty(shape, np.int64))
    step = max(_WINDOWS // len(offsets), 1)
    for start in range(0, events, step):
        windows = flat[:, start : start + step][sources]
        found = route(tree, windows.reshape(len(names), len(offsets) * windows.shape[2]), rows)
        for whole, part in zip(routes, found, strict=True):
            whole[:, start : start + step] = part.reshape(len(offsets), -1)
    return routes


def _sources(
    names: Iterable[str], offsets: Sequence[Offset], shape: tuple[int, int]
) -> np.typing.NDArray[np.intp]:
    """The flat position in the image of each pixel of the region, at each offset."""
    places = np.array([*map(pixel_place, names)], np.intp).reshape(-1, 1, 2) + offsets - 2
    outside = np.any((places < 0) | (places >= shape), axis=(0, 2))
    if outside.any():
        row, column = offsets[outside.argmax()]
        raise InputError(
            f"A region at row {row}, column {column} does not fit in images of "
            f"{shape[0]}x{shape[1]}."
        )
    return places[..., 0] * shape[1] + places[..., 1]
