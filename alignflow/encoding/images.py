"""Images of bytes, which travel through a table as one column and become many variables."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alignflow.encoding.columns import Pixels

IMAGES = "<image>"
Images = NDArray[np.uint8]

_TILE_BYTES = 1 << 17


def image_table(images: Images) -> pa.Table:
    """Make a table of an array of shape (events, height, width)."""
    events, height, width = images.shape
    field = pa.field(IMAGES, pa.binary(height * width), metadata={"width": str(width)})
    buffers = [None, pa.py_buffer(np.ascontiguousarray(images))]
    column = pa.Array.from_buffers(field.type, events, buffers)
    return pa.Table.from_arrays([column], schema=pa.schema([field]))


def images_of(table: pa.Table) -> Images:
    column = table[IMAGES]
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    size, width = array.type.byte_width, int(table.field(IMAGES).metadata[b"width"])
    data = np.frombuffer(array.buffers()[1], np.uint8, len(array) * size, array.offset * size)
    return data.reshape(len(array), size // width, width)


def write_pixel_values(images: Images, pixels: Pixels, out: NDArray[Any]) -> None:
    """Fill `out`, of shape (pixels, events), a tile at a time so as to transpose in the cache."""
    if pixels.cells:
        out[:] = _averaged_values(images, pixels, pixels.cells).reshape(len(images), -1).T
        return
    flat = images.reshape(len(images), -1)
    step = max(_TILE_BYTES // flat.shape[1], 16)
    for start in range(0, len(flat), step):
        tile = flat[start : start + step]
        if pixels.values == 2:
            values = (tile >= -(-pixels.levels // 2)).view(np.uint8)
        else:
            scaled = tile * np.uint16(pixels.values) // np.uint16(pixels.levels)
            values = np.minimum(scaled, pixels.values - 1).astype(np.uint8)
        out[:, start : start + step] = values.T


def _averaged_values(images: Images, pixels: Pixels, cells: int) -> NDArray[np.int64]:
    height, width = (side // cells for side in images.shape[1:])
    inner = images[:, pixels.margin :, pixels.margin :][:, : cells * height, : cells * width]
    # NumPy adds a few strided arrays much faster than it reduces a short axis.
    bands = np.zeros((len(images), cells, cells * width), np.uint32)
    sums = np.zeros((len(images), cells, cells), np.int64)
    for row in range(height):
        bands += inner[:, row::height]
    for column in range(width):
        sums += bands[:, :, column::width]
    values = sums * pixels.values // (pixels.levels * height * width)
    return np.asarray(values.clip(0, pixels.values - 1))
