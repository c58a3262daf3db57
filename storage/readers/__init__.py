"""Readers: any data that a user may give, as batches of Arrow columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from alignflow.encoding.cells import Cells, to_arrow, to_texts
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.readers.arrays import IDX_TYPES, open_array_file
from alignflow.storage.readers.delimited import open_delimited
from alignflow.storage.readers.frames import open_frame
from alignflow.storage.readers.listing import PARQUET, PICTURES, WORKBOOKS, DataFile, list_files
from alignflow.storage.readers.pictures import open_pictures
from alignflow.storage.readers.resampling import resampled
from alignflow.storage.readers.source import Piece, Source, open_data, suffixes

__all__ = ["Piece", "Source", "list_files", "open_source"]


def open_source(data: Any, reading: Reading, *, split: bool = True) -> Source:
    """Find the columns of some data. Without `split`, each text file is one piece."""
    if files.is_location(data):
        source = _open_files(files.redact(data), list_files(data), reading, split)
    else:
        source = open_frame(data, reading)
    if reading.labels is not None:
        piece = partial(_labelled, source, reading, _read_labels(reading.labels, reading))
        columns = str(reading.label_column), *source.columns
        source = replace(source, columns=columns, pieces=(piece,))
    if reading.region or reading.augment:
        source = resampled(source, reading)
    if reading.every > 1:
        piece = partial(_thinned, source, reading.every)
        source = replace(source, pieces=(piece,), nbytes=source.nbytes // reading.every)
    return source


def _open_files(name: str, found: Sequence[DataFile], reading: Reading, split: bool) -> Source:
    if all(suffixes(file.url)[0] in PICTURES for file in found):
        return open_pictures(name, [file.url for file in found], reading)
    return _concatenated(name, [_open_partition(file, reading, split) for file in found])


def _open_file(file: DataFile, reading: Reading, split: bool) -> Source:
    url, suffix = file.url, suffixes(file.url)[0]
    with open_data(url) as stream:
        magic = stream.read(4)
    if not magic:
        raise InputError(f"{files.redact(url)} is empty. Check that it was saved completely.")
    if suffix in WORKBOOKS:
        from alignflow.storage.readers.excel import open_workbook

        return open_workbook(url, file.size, reading)
    if magic == b"PAR1" or suffix in PARQUET:
        from alignflow.storage.readers.parquet import open_parquet

        return open_parquet(url, file.size)
    is_idx = len(magic) == 4 and magic.startswith(b"\0\0") and magic[2] in IDX_TYPES
    if is_idx or magic == b"\x93NUM" or suffix in (".npy", ".idx"):
        return open_array_file(url, file.size, reading)
    if suffix in (".json", ".jsonl", ".ndjson", ".npz", ".pkl", ".feather", ".arrow", ".xml"):
        raise InputError(f"{files.redact(url)}: data must be CSV, Parquet, Excel, .npy or IDX.")
    return open_delimited(url, file.size, reading, split)


def _open_partition(file: DataFile, reading: Reading, split: bool) -> Source:
    source = _open_file(file, reading, split)
    constants = {name: value for name, value in file.partitions if name not in source.columns}
    if not constants:
        return source
    pieces = tuple(
        partial(_with_constants, piece, constants, source.columns[0]) for piece in source.pieces
    )
    return replace(source, columns=(*source.columns, *constants), pieces=pieces)


def _with_constants(
    piece: Piece, constants: dict[str, str], any_column: str, columns: Sequence[str]
) -> Iterator[pa.Table]:
    for batch in piece([name for name in columns if name not in constants] or [any_column]):
        for name, value in constants.items():
            cells = Cells("text", to_texts([value]), np.zeros(batch.num_rows, np.uint8))
            batch = batch.append_column(name, cells.to_arrow())
        yield batch.select(columns)


def _concatenated(name: str, parts: Sequence[Source]) -> Source:
    first = parts[0]
    for part in parts[1:]:
        if odd := sorted(set(part.columns) ^ set(first.columns)):
            raise InputError(
                f"{part.name} and {first.name} must have the same columns, but only one has "
                f"{odd[0]!r}. Name just the files that belong together, with a glob."
            )
        if part.image_shape != first.image_shape:
            raise InputError(f"{part.name} and {first.name} hold images of different sizes.")
    return replace(
        first,
        name=name,
        pieces=tuple(piece for part in parts for piece in part.pieces),
        nbytes=sum(part.nbytes for part in parts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def _read_labels(url: str, reading: Reading) -> pa.Table:
    source = open_source(url, Reading(encoding=reading.encoding), split=False)
    if len(source.columns) != 1 or source.image_shape:
        raise InputError(f"{source.name} must hold just one label for each event, for --labels.")
    batches = [batch for piece in source.pieces for batch in piece(source.columns)]
    return pa.concat_tables(
        batches or [pa.table({"label": pa.nulls(0)})], promote_options="permissive"
    )


def _thinned(source: Source, every: int, columns: Sequence[str]) -> Iterator[pa.Table]:
    position = 0
    for batch in (batch for piece in source.pieces for batch in piece(columns)):
        # Arrow cannot take rows from the string views that Polars makes.
        fields = [
            f.with_type(pa.string()) if f.type == pa.string_view() else f for f in batch.schema
        ]
        rows = np.arange(-position % every, batch.num_rows, every)
        yield batch.cast(pa.schema(fields)).take(to_arrow(rows))
        position += batch.num_rows


def _labelled(
    source: Source, reading: Reading, labels: pa.Table, columns: Sequence[str]
) -> Iterator[pa.Table]:
    own = [name for name in columns if name != reading.label_column] or source.columns[:1]
    position = 0
    for batch in (batch for piece in source.pieces for batch in piece(own)):
        start, position = position, position + batch.num_rows
        if position <= labels.num_rows:
            batch = batch.append_column(str(reading.label_column), labels[0][start:position])
            yield batch.select(columns)
    if position != labels.num_rows:
        raise InputError(
            f"{source.name} has {position:,} events, but {files.redact(str(reading.labels))} has "
            f"{labels.num_rows:,} labels. Check that the two belong together."
        )
