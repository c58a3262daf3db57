"""CSV and its relatives. Every cell is read as text, since types come from whole columns."""

import codecs
import csv
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv

from alignflow.encoding.notations import is_quantity
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.readers import source
from alignflow.storage.readers.layout import (
    HEAD_ROWS,
    find_layout,
    without_rows_like,
    without_totals,
)
from alignflow.storage.readers.source import Source, SplitInsideQuotes, is_compressed, open_data

_DELIMITERS = ",\t;|"
_LINE_END = re.compile(rb"\r\n?|\n")
_HEAD_BYTES = 1 << 16
_MAX_ROW_BYTES = 32 << 20


def open_delimited(url: str, size: int, reading: Reading, split: bool) -> Source:
    name = files.redact(url)
    lines = _head_lines(url, reading.encoding)
    texts = [line.decode(errors="replace").removeprefix("\ufeff") for line in lines]
    if any(text.count("\0") > len(text) // 3 for text in texts[:2]):
        raise _not_text(url, reading.encoding)
    delimiter = reading.delimiter or _find_delimiter(texts[reading.skip_rows or 0 :])
    rows, ends = _split_rows(texts, delimiter, HEAD_ROWS + (reading.skip_rows or 0))
    layout = find_layout(name, rows, reading)
    head = b"".join(lines[: ends[layout.first_row]])
    _decode(url, head, reading.encoding)
    start = len(head) or (len(codecs.BOM_UTF8) if lines[0].startswith(codecs.BOM_UTF8) else 0)

    text = _Text(url, reading.encoding, delimiter, layout.names, layout.header, reading.blank_rows)
    starts = [start]
    if split and text.is_seekable and ends[-1] == len(rows):
        starts = list(range(start, size, source.PIECE_BYTES)) or starts
    pieces = (
        partial(text.read, low, high, low > start)
        for low, high in zip(starts, [*starts[1:], None], strict=True)
    )
    nbytes = size * (8 if is_compressed(url) else 1)
    return Source(
        name, layout.names, tuple(pieces), nbytes, notes=layout.notes, semicolons=delimiter == ";"
    )


@dataclass(frozen=True)
class _Text:
    url: str
    encoding: str
    delimiter: str
    names: tuple[str, ...]
    header: Sequence[str]
    blank_rows: bool

    @property
    def is_seekable(self) -> bool:
        return _is_utf8(self.encoding) and not is_compressed(self.url)

    def read(
        self, start: int, stop: int | None, mid_line: bool, columns: Sequence[str]
    ) -> Iterator[pa.Table]:
        """Read the lines that begin after `start` (or at it, unless `mid_line`), up to `stop`."""
        with _open_utf8(self.url, self.encoding) as file:
            if self.is_seekable:
                stop = None if stop is None else _next_line(file, stop)
                start = file.seek(_next_line(file, start) if mid_line else start)
            else:
                file.read(start)
            for table, alone in self._tables(file, start, stop):
                # With one column, a blank row cannot be told from a missing value.
                if self.names[1:] and not self.blank_rows:
                    table = without_rows_like(table, [""] * len(self.names))
                table = without_rows_like(table, self.header)
                whole_file = alone and stop is None and not mid_line
                yield (without_totals(table) if whole_file else table).select(columns)

    def _tables(
        self, file: BinaryIO, start: int, stop: int | None
    ) -> Iterator[tuple[pa.Table, bool]]:
        """Parse a block at a time, and say of each whether it is the only one."""
        position, pending, last = start, b"", False
        while not last:
            wanted = len(pending) + source.BATCH_BYTES
            if self.is_seekable:  # Reading the unfinished row again spares a copy of the block.
                file.seek(position)
                block = file.read(wanted if stop is None else min(wanted, stop - position))
            else:
                block = pending + file.read(source.BATCH_BYTES)
            last = len(block) < wanted
            used = len(block) if last else _last_line_start(block)
            if used:
                table, used = self._parse(block, used, position)
                if last and used < len(block):
                    kind = InputError if stop is None else SplitInsideQuotes
                    raise self._fault(position + used, "a quote is never closed", kind)
                yield table, last and position == start
            position, pending = position + used, block[used:]
            if len(pending) > _MAX_ROW_BYTES:
                raise self._fault(position, "a quote is never closed, or a row is over 32 MB")

    def _parse(self, block: bytes, end: int, position: int) -> tuple[pa.Table, int]:
        """Parse `block[:end]`, less a last row that ends within quotes. Return the bytes used."""
        content = memoryview(block)[:end]
        if not block.isascii():
            _decode(self.url, content, self.encoding)
        # Arrow closes an open quote silently. So we add a line that closes it and has too many
        # cells: Arrow reports it either by itself or as the end of the unfinished row.
        probe = f'probe"{self.delimiter * len(self.names)}' if b'"' in block else ""
        if probe:
            content = memoryview(b"".join([content, f"\n{probe}\n".encode()]))
        step = len(content) + 1 if probe else _cache_sized_step(block, len(self.names))
        invalid: list[pyarrow.csv.InvalidRow] = []

        def note(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f" \t\x1a{self.delimiter}") and not invalid:
                invalid.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=step, column_names=self.names),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=bool(probe), invalid_row_handler=note
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(self.names, pa.string())
            ),
        )
        if not invalid or invalid[0].text == probe:
            return table, end
        text = invalid[0].text.encode()
        if probe and invalid[0].text.endswith(f"\n{probe}"):
            return table, len(content) - len(text) - 1
        found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(text), block)
        raise self._fault(
            position + (found.start() if found else 0),
            f"expected {len(self.names)} cells but found {invalid[0].actual_columns}. The file "
            "may be ragged or truncated, or need --delimiter or --skip-rows",
        )

    def _fault(
        self, position: int, problem: str, kind: type[InputError] = InputError
    ) -> InputError:
        line = 1
        with _open_utf8(self.url, self.encoding) as file:
            while position and (block := file.read(min(position, source.BATCH_BYTES))):
                line += block.count(b"\n") or block.count(b"\r")
                position -= len(block)
        return kind(
            f"{files.redact(self.url)}, line {line:,}: {problem}. Correct it and try again."
        )


@contextmanager
def _open_utf8(url: str, encoding: str) -> Iterator[BinaryIO]:
    with open_data(url) as file:
        try:
            yield (
                file
                if _is_utf8(encoding)
                else pa.transcoding_input_stream(pa.PythonFile(file, "r"), encoding, "utf-8")
            )
        except UnicodeError:
            raise _not_text(url, encoding) from None


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _decode(url: str, content: bytes | memoryview, encoding: str) -> None:
    try:
        str(content, "utf-8")
    except UnicodeDecodeError:
        raise _not_text(url, encoding) from None


def _not_text(url: str, encoding: str) -> InputError:
    return InputError(
        f"{files.redact(url)} is not {encoding} text. If it is a table of text, name its encoding, "
        "such as --encoding cp1252 or --encoding utf-16."
    )


def _cache_sized_step(block: bytes, columns: int) -> int:
    """Choose how much Arrow parses at a time: little enough for the cache, but more than a row."""
    half = max(1 << 20, columns << 13)
    windows = range(0, len(block) - half, half)
    short_rows = all(block.find(b"\n", start, start + half) >= 0 for start in windows)
    return 2 * half if short_rows else len(block) + 1


def _last_line_start(block: bytes) -> int:
    newline = block.rfind(b"\n") + 1
    return max(newline, block.rfind(b"\r", newline) + 1)


def _next_line(file: BinaryIO, position: int) -> int:
    file.seek(position)
    while block := file.read(_HEAD_BYTES):
        if found := _LINE_END.search(block):
            return position + found.end()
        position += len(block)
    return position


def _head_lines(url: str, encoding: str) -> list[bytes]:
    """Return the first whole lines, with their ends."""
    with _open_utf8(url, encoding) as file:
        head = b""
        while more := file.read(max(len(head), _HEAD_BYTES)):
            head += more
            lines = head.splitlines(keepends=True)[:-1]
            if len(lines) > HEAD_ROWS or (len(lines) > 2 and len(head) > 1 << 20):
                return lines
            if len(head) > 2 * _MAX_ROW_BYTES:
                raise InputError(f"{files.redact(url)} has rows of over 32 MB, which is the limit.")
    return head.splitlines(keepends=True)


def _split_rows(
    lines: Sequence[str], delimiter: str, count: int
) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and how many lines come before each and after the last."""
    reader, rows, ends = csv.reader(lines, delimiter=delimiter), [], [0]
    try:
        for row in islice(reader, count):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # A cell too long for this module. The rows before it must do.
        pass
    return rows, ends


def _find_delimiter(lines: Sequence[str]) -> str:
    lines = [line for line in lines[:HEAD_ROWS] if line.strip()]
    found = [mark for mark in _DELIMITERS if lines and mark in lines[0]]
    if (
        len(found) == 1
        and len({len(row) for row in _split_rows(lines, found[0], HEAD_ROWS)[0]}) == 1
    ):
        return found[0]
    found = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in lines) >= len(lines)]
    if not found and _is_spaced(lines):
        return " "
    return _sniff(lines, found) if lines and len(found) > 1 else next(iter(found), ",")


def _is_spaced(lines: Sequence[str]) -> bool:
    """Say whether these are numbers between spaces, as `numpy.savetxt` writes them."""
    rows = [line.rstrip("\r\n").split(" ") for line in lines]
    regular = len(rows) > 1 and len(set(map(len, rows))) == 1
    return regular and all(is_quantity(cell) for row in rows[1:] for cell in row)


def _sniff(lines: Sequence[str], candidates: Sequence[str]) -> str:
    """Ask DuckDB, which is slow to load, which of several marks separates the cells."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        path = os.path.join(folder, "head.csv")
        files.write_bytes(
            path, "".join(line.rstrip("\r\n") + "\n" for line in lines).encode(), durable=False
        )
        try:
            [(mark,)] = database.execute("SELECT Delimiter FROM sniff_csv(?)", [path]).fetchall()
        except duckdb.Error:
            mark = None
    return str(mark) if mark in candidates else candidates[0]
