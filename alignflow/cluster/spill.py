"""Objects whose large arrays live in a scratch file, and are mapped only while they are used.

The operating system's page cache then decides what stays in memory. The file has no name, so it
goes when its process does, however that ends.
"""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from alignflow.storage.files import storage_errors

_LEAST_SPILLED = 1 << 12


class ScratchFile:
    def __init__(self) -> None:
        with _errors():
            self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0
        weakref.finalize(self, self.file.raw.close)  # Without flushing, which a full disk refuses.

    def append(self, content: memoryview) -> "_Extent":
        """Written, not mapped and filled: on a full disk that would kill the process."""
        extent = _Extent(self, self._end, content.nbytes)
        with _errors():
            self.file.seek(self._end)
            self.file.write(content)
            self.file.flush()
        self._end += content.nbytes + -content.nbytes % mmap.ALLOCATIONGRANULARITY
        return extent


class _Extent(NamedTuple):
    scratch: ScratchFile
    offset: int
    length: int

    def map(self) -> memoryview:
        return memoryview(mmap.mmap(self.scratch.file.fileno(), self.length, offset=self.offset))


class Stored(NamedTuple):
    """A value in memory, or its pickle with the large arrays left out and where those are."""

    value: Any
    extents: list[_Extent] | None = None

    def load(self) -> Any:
        if self.extents is None:
            return self.value
        return pickle.loads(self.value, buffers=[extent.map() for extent in self.extents])

    def update(self, change: Callable[[Any], Any], scratch: ScratchFile | None) -> "Stored":
        """Store `change(value)`. Arrays that it keeps, or alters in place, are not copied."""
        if self.extents is None:
            return store(change(self.value), scratch)
        views = [extent.map() for extent in self.extents]
        value = change(pickle.loads(self.value, buffers=views))
        return store(value, scratch, dict(zip(map(_place, views), self.extents, strict=True)))


def store(
    value: Any, scratch: ScratchFile | None, mapped: dict[tuple[int, int], _Extent] | None = None
) -> Stored:
    """Keep a value in a scratch file or, without one, in memory."""
    if scratch is None:
        return Stored(value)
    extents = []

    def stays_inline(buffer: pickle.PickleBuffer) -> bool:
        if (view := buffer.raw()).nbytes < _LEAST_SPILLED:
            return True
        extents.append((mapped or {}).get(_place(view)) or scratch.append(view))
        return False

    return Stored(pickle.dumps(value, 5, buffer_callback=stays_inline), extents)


def _place(view: memoryview) -> tuple[int, int]:
    return np.frombuffer(view, np.uint8).ctypes.data, view.nbytes


def _errors() -> AbstractContextManager[None]:
    return storage_errors(tempfile.gettempdir(), "write scratch files in")
