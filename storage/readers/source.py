"""What every reader returns: the shape of some data, and pieces that can be read apart."""

import bz2
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from alignflow.encoding.images import IMAGES
from alignflow.errors import InputError
from alignflow.reading import MAX_COLUMNS
from alignflow.storage import files

Piece = Callable[[Sequence[str]], Iterable[pa.Table]]
"""Given the columns wanted, yields consecutive batches of rows. It can be sent to a worker."""

BATCH_BYTES = 16 << 20
PIECE_BYTES = 64 << 20
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zip")

_DAMAGE: tuple[Any, ...] = (
    OSError,
    EOFError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowInvalid,
)


@dataclass(frozen=True)
class Source:
    name: str
    """What messages call the data."""
    columns: tuple[str, ...]
    """The columns, among which `IMAGES` stands for all the pixels of `image_shape`."""
    pieces: tuple[Piece, ...]
    nbytes: int
    """A rough size in memory."""
    image_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    """What was assumed about the layout."""
    semicolons: bool = False

    def __post_init__(self) -> None:
        height, width = self.image_shape or (0, 0)
        check_width(self.name, len(self.columns) + height * width)
        seen: set[str] = set()
        for name in self.columns:
            if name in seen or (name == IMAGES and not self.image_shape):
                raise InputError(
                    f"{self.name}: the column name {name!r} is taken. Give each column its own "
                    "name, or pass --no-header if the first row is data."
                )
            seen.add(name)


class SplitInsideQuotes(InputError):
    """A piece of a text file ended within a quoted cell, so the file must be read in one piece."""


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Rows must be events, and columns variables."
        )


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def suffixes(url: str) -> tuple[str, str]:
    """Return the suffixes of a file's format and of its compression, in lower case."""
    path = PurePosixPath(files.redact(url).lower())
    return (
        (path.with_suffix("").suffix, path.suffix)
        if path.suffix in COMPRESSIONS
        else (path.suffix, "")
    )


def is_compressed(url: str) -> bool:
    return bool(suffixes(url)[1])


@contextmanager
def open_data(url: str) -> Iterator[BinaryIO]:
    """Open a file, unpacking it if its name says so, and report damage met while reading."""
    with files.open_file(url) as file, ExitStack() as stack:
        try:
            yield stack.enter_context(_unpacked(url, file))
        except _DAMAGE as error:
            if getattr(error, "errno", None):  # The system's fault, not the content's.
                raise
            raise damaged(url, str(error)) from None


def damaged(url: str, detail: str) -> InputError:
    return InputError(
        files.redact(
            f"{url} is truncated or damaged ({detail.strip().rstrip('.')}). Copy or save it again."
        )
    )


def _unpacked(url: str, file: BinaryIO) -> Any:
    match suffixes(url)[1]:
        case ".gz":
            return igzip.IGzipFile(fileobj=file)  # type: ignore[no-untyped-call]
        case ".bz2":
            return bz2.BZ2File(file)
        case ".xz":
            return lzma.LZMAFile(file)
        case ".zst":
            return pa.CompressedInputStream(file, "zstd")
        case ".zip":
            archive = zipfile.ZipFile(file)
            names = [
                name
                for name in archive.namelist()
                if not name.endswith("/") and "/." not in f"/{name}"
            ]
            if len(names) != 1:
                raise InputError(
                    f"{files.redact(url)} holds {len(names)} files. Unpack it, and name one."
                )
            return archive.open(names[0])
    return file
