"""Arrays in memory, in `.npy` files and in IDX files: tables of numbers, or images."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from alignflow.encoding.cells import to_arrow
from alignflow.encoding.images import IMAGES, image_table
from alignflow.encoding.spelling import pixel_names
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.readers import source
from alignflow.storage.readers.source import (
    Source,
    check_width,
    damaged,
    default_names,
    is_compressed,
    open_data,
)

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGE_BATCH_BYTES = 4 << 20


@dataclass(frozen=True)
class _Form:
    """How the rows of an array become the rows of a table."""

    name: str
    columns: tuple[str, ...]
    image_shape: tuple[int, int] | None = None

    @classmethod
    def of(
        cls, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], reading: Reading
    ) -> "_Form":
        if not shape or (len(shape) > 3 and shape[3:] != (1,)) or 0 in shape[1:]:
            raise InputError(
                f"{name} has the shape {shape}. Give (events, columns), or grey images as "
                "(events, height, width)."
            )
        width = math.prod(shape[1:])
        check_width(name, width)
        if dtype.names:
            return cls(name, dtype.names)
        if len(shape) > 2 and (dtype == np.uint8 or reading.pixel_values):
            return cls(name, (IMAGES,), (shape[1], shape[2]))
        if len(shape) == 2 and reading.pixel_values:
            side = math.isqrt(width)
            return cls(name, (IMAGES,), (side, side) if side * side == width else (1, width))
        return cls(name, pixel_names(*shape[1:3]) if len(shape) > 2 else default_names(width))

    def source(self, pieces: Sequence[source.Piece], nbytes: int) -> Source:
        return Source(self.name, self.columns, tuple(pieces), nbytes, self.image_shape)

    def table(self, rows: NDArray[Any], columns: Sequence[str]) -> pa.Table:
        if self.image_shape:
            return image_table(self._bytes(rows).reshape(-1, *self.image_shape))
        if rows.dtype.names:
            return pa.table({name: to_column(rows[name]) for name in columns})
        transposed = np.ascontiguousarray(rows.reshape(len(rows), -1).T)
        cells = dict(zip(self.columns, transposed, strict=True))
        return pa.table({name: to_column(cells[name]) for name in columns})

    def _bytes(self, rows: NDArray[Any]) -> NDArray[np.uint8]:
        if rows.dtype == np.uint8:
            return rows
        if rows.dtype.kind not in "biuf" or not np.array_equal(rows, np.rint(rows.clip(0, 255))):
            raise InputError(
                f"{self.name}: --pixel-values needs whole numbers from 0 to 255. Scale the "
                "images, or leave the option out to have each pixel bucketed."
            )
        return rows.astype(np.uint8)


def to_column(values: Any) -> pa.Array:
    """Convert a NumPy or pandas column. Mixed types, periods and intervals become text."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return to_arrow(values.astype(values.dtype.newbyteorder("="), copy=False))
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.BaseExtensionType):
            return column
    import pandas

    texts = [None if pandas.isna(cell) is True else str(cell) for cell in values]
    return pa.array(texts, pa.string())


def open_array(name: str, array: NDArray[Any], reading: Reading) -> Source:
    form = _Form.of(name, array.shape, array.dtype, reading)

    def read(columns: Sequence[str]) -> Iterator[pa.Table]:
        step = max(4 * source.BATCH_BYTES // max(array[:1].nbytes, 1), 1)
        for start in range(0, len(array), step):
            yield form.table(array[start : start + step], columns)

    return form.source([read], array.nbytes)


def open_array_file(url: str, size: int, reading: Reading) -> Source:
    with open_data(url) as file:
        shape, by_column, dtype = _read_header(url, file)
        offset = file.tell()
    form = _Form.of(files.redact(url), shape, dtype, reading)
    stored = _Stored(url, offset, shape, dtype, by_column and len(shape) > 1, form)
    nbytes = shape[0] * stored.row_bytes
    if is_compressed(url):
        return form.source([partial(stored.read, 0, shape[0])], nbytes)
    if size != offset + nbytes:
        raise damaged(url, f"its header promises {offset + nbytes:,} bytes, and it has {size:,}")
    step = max(source.PIECE_BYTES // stored.row_bytes, 1)
    starts = range(0, shape[0], step)
    return form.source([partial(stored.read, n, min(n + step, shape[0])) for n in starts], nbytes)


@dataclass(frozen=True)
class _Stored:
    url: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_column: bool
    form: _Form

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def read(self, start: int, stop: int, columns: Sequence[str]) -> Iterator[pa.Table]:
        batch_bytes = _IMAGE_BATCH_BYTES if self.form.image_shape else source.BATCH_BYTES
        step = max(stop - start if self.by_column else batch_bytes // self.row_bytes, 1)
        with open_data(self.url) as file:
            if is_compressed(self.url):
                file.read(self.offset)
            for first in range(start, stop, step):
                yield self.form.table(self._rows(file, first, min(step, stop - first)), columns)
            if is_compressed(self.url) and file.read(1):  # Reading on also verifies the checksum.
                raise damaged(self.url, "it is longer than its header says")

    def _rows(self, file: BinaryIO, first: int, count: int) -> NDArray[Any]:
        width = math.prod(self.shape[1:])
        if not self.by_column:
            return self._items(file, first * width, count * width).reshape(count, *self.shape[1:])
        runs = [self._items(file, n * self.shape[0] + first, count) for n in range(width)]
        return np.concatenate(runs).reshape((count, *self.shape[1:]), order="F")

    def _items(self, file: BinaryIO, position: int, count: int) -> NDArray[Any]:
        if not is_compressed(self.url):  # A compressed file is only ever read in order.
            file.seek(self.offset + position * self.dtype.itemsize)
        content = file.read(count * self.dtype.itemsize)
        if len(content) < count * self.dtype.itemsize:
            raise damaged(self.url, "it is shorter than its header says")
        return np.frombuffer(content, self.dtype)


def _read_header(url: str, file: BinaryIO) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, whether the order is Fortran's, and the type."""
    try:
        magic = file.read(4)
        if magic.startswith(b"\0\0"):
            shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
            return shape, False, np.dtype(IDX_TYPES[magic[2]])
        magic += file.read(4)
        if not magic.startswith(npy.MAGIC_PREFIX):
            raise ValueError("it does not start as an array file does")
        read = npy.read_array_header_1_0 if magic[6] == 1 else npy.read_array_header_2_0
        header = read(file)
    except (ValueError, LookupError, struct.error) as error:
        raise damaged(url, f"its header cannot be read: {error}") from None
    if header[2].hasobject:
        raise InputError(f"{files.redact(url)} holds pickled objects. Save it as Parquet instead.")
    return header
