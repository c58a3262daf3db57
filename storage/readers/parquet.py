"""Parquet files, a run of row groups at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from alignflow.storage import files
from alignflow.storage.readers import source
from alignflow.storage.readers.source import Source, is_compressed, open_data

_BUFFER_BYTES = 1 << 18


def open_parquet(url: str, size: int) -> Source:
    with _open(url) as file:
        metadata, schema = file.metadata, file.schema_arrow
    names = tuple(name for name in schema.names if not name.startswith("__index_level_"))
    texts = [field.name for field in schema if field.type in (pa.string(), pa.large_string())]
    row_bytes = sum(8 if pa.types.is_floating(field.type) else 2 for field in schema) or 1
    runs: list[list[int]] = []
    rows = source.PIECE_BYTES
    for group in range(metadata.num_row_groups):
        if rows * row_bytes >= source.PIECE_BYTES:
            runs.append([])
            rows = 0
        runs[-1].append(group)
        rows += metadata.row_group(group).num_rows
    # Integers arrive eight bytes wide, and shrink only once they are read.
    batch_rows = max(4 * source.BATCH_BYTES // (8 * max(len(names), 1)), 1)
    pieces = tuple(partial(_read, url, run, batch_rows, texts) for run in runs)
    return Source(files.redact(url), names, pieces, max(size, metadata.num_rows * row_bytes))


def _read(
    url: str, groups: list[int], rows: int, texts: list[str], columns: Sequence[str]
) -> Iterator[pa.Table]:
    with _open(url, read_dictionary=texts) as file:
        for batch in file.iter_batches(rows, groups, list(columns), use_threads=False):
            yield pa.Table.from_batches([batch])


@contextmanager
def _open(url: str, **options: Any) -> Iterator[pq.ParquetFile]:
    with open_data(url) as file:
        if is_compressed(url):
            file = pa.BufferReader(file.read())
        elif files.is_local(url):
            file = pa.OSFile(files.absolute(url))
        # Reading through a buffer, and not ahead, keeps a huge row group out of memory.
        with file:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False, **options)
