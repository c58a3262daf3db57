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
    texts = _repetitive_texts(metadata, schema)
    narrow = len(texts) + sum(pa.types.is_integer(field.type) for field in schema)
    row_bytes = max(8 * len(schema) - 6 * narrow, 1)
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


def _repetitive_texts(metadata: pq.FileMetaData, schema: pa.Schema) -> list[str]:
    """Name the columns of text that are stored as a small dictionary, and best read as one."""
    texts = {field.name for field in schema if field.type in (pa.string(), pa.large_string())}
    if not texts or not metadata.num_row_groups:
        return []
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.path_in_schema in texts and chunk.total_uncompressed_size < 3 * chunk.num_values
    ]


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
