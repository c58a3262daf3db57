"""One column of a batch, as its distinct entries and an index, so that each is handled once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alignflow.encoding.counting import count_values
from alignflow.encoding.spelling import spell
from alignflow.errors import InputError

Numbers = NDArray[np.float64]

EXACT_INTEGERS = 2**53
"""From here up, a float cannot tell neighbouring integers apart."""
CALENDAR = -62_135_596_800, 253_402_300_799
"""The first and last second of the years 1 to 9999."""

_SAMPLE = 1024
_WITH_STRAYS = ["<entry>", "<stray>"]


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell i holds `entries[index[i]]`, or `entries[i]` if there is no index.

    Texts are an Arrow array, null where missing. Numbers and dates (seconds from 1970) are
    floats, NaN where missing. Entries may repeat, and may be unused. `strays` marks the entries
    that are NaN because their text was no number or date.
    """

    kind: Literal["text", "number", "date"]
    entries: Any
    index: NDArray[Any] | None = None
    strays: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, name: str, column: pa.Array | pa.ChunkedArray) -> "Cells":
        try:
            return _cells(_contiguous(column))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
            raise InputError(
                f"Column {name!r} holds {column.type}, which is not text, numbers or dates. "
                "Leave it out with --ignore."
            ) from None

    def to_arrow(self) -> pa.Array:
        entries = self.entries if self.kind == "text" else to_arrow(self.entries)
        if self.kind == "date":
            missing = np.isnan(self.entries)
            ticks = np.rint(np.where(missing, 0, self.entries) * 1e6).astype(np.int64)
            entries = blank(to_arrow(ticks).view(pa.timestamp("us")), to_arrow(missing))
        if self.strays is not None:
            entries = pa.StructArray.from_arrays([entries, to_arrow(self.strays)], _WITH_STRAYS)
        if self.index is None:
            return entries
        return pa.DictionaryArray.from_arrays(to_arrow(self.index), entries, safe=False)

    @cached_property
    def weights(self) -> NDArray[np.int64]:
        """How many cells hold each entry."""
        if self.index is None:
            return np.broadcast_to(np.int64(1), len(self.entries))
        return count_values(self.index, len(self.entries))

    def expand(self, by_entry: NDArray[Any] | None = None) -> NDArray[Any]:
        """Give each cell its own number or date, or its entry's item of `by_entry`."""
        items: NDArray[Any] = self.entries if by_entry is None else by_entry
        return items if self.index is None else items[self.index]

    def count(self, where: NDArray[np.bool_]) -> int:
        """Count the cells that hold the chosen entries."""
        return int(np.count_nonzero(where) if self.index is None else self.weights[where].sum())

    def holding(
        self,
        kind: Literal["text", "number", "date"],
        entries: Any,
        strays: NDArray[np.bool_] | None = None,
    ) -> Self:
        """Return the same cells with each entry replaced."""
        cells = type(self)(kind, entries, self.index, strays)
        if "weights" in vars(self):  # They still hold, and cost a pass over the cells.
            vars(cells)["weights"] = self.weights
        return cells

    def distinct(self) -> "Cells":
        """Return these numbers or dates with no entry repeated."""
        if self.index is not None:
            return self
        encoded = to_arrow(self.entries).dictionary_encode()
        return Cells(self.kind, to_numpy(encoded.dictionary), to_numpy(encoded.indices))

    def spelled(self) -> "Cells":
        """Return these cells as texts."""
        if self.kind == "text":
            return self
        cells = self.distinct()
        spellings = to_texts([spell(number, self.kind) for number in cells.entries.tolist()])
        return cells.holding("text", blank(spellings, to_arrow(np.isnan(cells.entries))))


# `pyarrow.array` and `pyarrow.scalar` import pandas, which takes longer than most ingests.


def to_arrow(array: NDArray[Any]) -> pa.Array:
    data = np.packbits(array, bitorder="little") if array.dtype == bool else array
    buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), buffers)


def to_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def to_numpy(array: pa.Array, null: Any = 0) -> NDArray[Any]:
    """Convert numbers or booleans, without copying numbers that have no nulls."""
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8()), null).view(bool)
    dtype = np.dtype(array.type.to_pandas_dtype())
    data = array.buffers()[1] or b""
    values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    return np.where(to_numpy(array.is_null()), null, values) if array.null_count else values


def blank(array: pa.Array, where: pa.Array) -> pa.Array:
    return pc.if_else(where, pa.nulls(len(array), array.type), array) if where.true_count else array


def _contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _cells(array: pa.Array) -> Cells:
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _indexed(array)
    if pa.types.is_struct(kind) and kind.names == _WITH_STRAYS:
        return replace(_cells(array.field(0)), strays=to_numpy(array.field(1)))
    if pa.types.is_integer(kind) and (cells := _integers(array)):
        return cells
    if pa.types.is_floating(kind):
        return Cells("number", to_numpy(array.cast(pa.float64()), np.nan))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Cells("date", seconds(array, pa.timestamp("us", getattr(kind, "tz", None))))
    if pa.types.is_duration(kind):
        return Cells("number", seconds(array, pa.duration("us")))
    texts = array.cast(pa.string())
    if len(texts) > 4 * _SAMPLE and len(texts[:_SAMPLE].unique()) > 0.9 * _SAMPLE:
        return Cells("text", texts)
    return _indexed(texts.dictionary_encode())


def seconds(array: pa.Array, microseconds: pa.DataType) -> Numbers:
    ticks = array.cast(microseconds, safe=False).view(pa.int64())
    return np.asarray(to_numpy(ticks, np.nan) / 1e6).clip(*CALENDAR)


def _indexed(array: pa.DictionaryArray) -> Cells:
    entries = array.dictionary
    if array.indices.null_count:
        index = to_numpy(array.indices.cast(pa.int32()), len(entries))
        entries = pa.concat_arrays([entries, pa.nulls(1, entries.type)])
    else:
        index = to_numpy(array.indices)
    inner = Cells("text", entries) if entries.type == pa.string() else _cells(entries)
    if inner.index is not None:
        index = inner.index[index]
    return replace(inner, index=_narrow(index, len(inner.entries)))


def _integers(array: pa.Array) -> Cells | None:
    """Index integers by their distance from the least. Give up on those too long for a float."""
    if array.null_count == len(array):
        return Cells("number", np.full(len(array), np.nan))
    values = to_numpy(array.drop_null() if array.null_count else array)
    low, high = int(values.min()), int(values.max())
    if max(-low, high) >= EXACT_INTEGERS:
        return None
    if array.null_count or high - low >= min(len(array), 2**16):
        return Cells("number", to_numpy(array.cast(pa.float64()), np.nan))
    index = _narrow(values, high - low + 1)
    if low:  # Both the narrowing and the subtraction wrap around, which cancels.
        index = index - np.array(low).astype(index.dtype)
    return Cells("number", np.arange(low, high + 1, dtype=np.float64), index)


def _narrow(index: NDArray[Any], entries: int) -> NDArray[Any]:
    return index.astype(np.min_scalar_type(max(entries - 1, 0)), copy=False)
