"""Write a table of results a batch at a time, as CSV, TSV or Parquet."""

import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from alignflow.encoding.cells import to_texts
from alignflow.errors import InputError
from alignflow.storage import files

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
# What a spreadsheet would run. A bare sign or a signed number is harmless, and a common label.
_FORMULA = r"^[-+=@\t\r]"
_HARMLESS = r"^[-+]+$|^[-+][0-9.,]+([eE][-+]?[0-9]+)?$"


def write_table(url: files.Location, batches: Iterable[pa.Table], *, overwrite: bool) -> int:
    """Return the number of rows. The file appears only when it is complete.

    `batches` is not started unless `url` can take it.
    """
    name, rows, writer = files.redact(url).lower(), 0, None
    if not name.endswith(_SUFFIXES):
        raise InputError(f"The name {files.redact(url)} must end in one of {', '.join(_SUFFIXES)}.")
    with files.whole_file(url, overwrite=overwrite) as file, ExitStack() as stack:
        sink: Any = file
        if name.endswith(".gz"):
            sink = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0))
        for batch in batches if name.endswith(".parquet") else map(_inert_table, batches):
            writer = writer or stack.enter_context(_writer(name, sink, batch.schema))
            writer.write_table(batch)
            rows += batch.num_rows
    return rows


def _writer(name: str, file: BinaryIO, schema: pa.Schema) -> Any:
    from pyarrow import csv, parquet

    if name.endswith(".parquet"):
        return parquet.ParquetWriter(file, schema, compression="zstd")
    delimiter = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
    return csv.CSVWriter(file, schema, write_options=csv.WriteOptions(delimiter=delimiter))


def _inert_table(batch: pa.Table) -> pa.Table:
    names = _inert(to_texts(batch.column_names)).to_pylist()
    columns = [_inert(each) if each.type == pa.string() else each for each in batch.columns]
    return pa.Table.from_arrays(columns, names)


def _inert(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before each text that would be taken for a formula."""
    distinct = texts.unique()
    suspect = pc.match_substring_regex(distinct, _FORMULA)
    runs = pc.and_not(suspect, pc.match_substring_regex(distinct, _HARMLESS))
    if not runs.true_count:
        return texts
    marked = pc.if_else(runs, pc.utf8_replace_slice(distinct, 0, 0, "'"), distinct)
    return marked.take(pc.index_in(texts, distinct))
