"""Data in memory: pandas, Polars, Arrow and NumPy, or a mapping of columns."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage.readers import source
from alignflow.storage.readers.arrays import open_array, to_column
from alignflow.storage.readers.source import Source, default_names

_NAME = "The data"


def open_frame(data: Any, reading: Reading) -> Source:
    if isinstance(data, np.ma.MaskedArray):
        data = np.array(data.tolist(), object)
    if isinstance(data, np.ndarray):
        return open_array(_NAME, np.asarray(data), reading)
    try:
        if isinstance(data, list | tuple) and not (data and isinstance(data[0], Mapping)):
            return open_array(_NAME, np.array(data, object if np.ndim(data) < 3 else None), reading)
        table = _to_table(data)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Cannot read a {type(data).__name__} as data ({error}). Give a path, a NumPy array, "
            "or a pandas, Polars or Arrow table."
        ) from None

    def read(columns: Sequence[str]) -> Iterator[pa.Table]:
        step = max(4 * source.BATCH_BYTES // (8 * max(len(columns), 1)), 1)
        for start in range(0, table.num_rows, step):
            yield table.select(columns).slice(start, step)

    return Source(_NAME, tuple(table.column_names), (read,), table.get_total_buffer_size())


def _to_table(data: Any) -> pa.Table:
    if hasattr(type(data), "collect"):
        data = data.collect()
    if hasattr(type(data), "to_frame"):
        data = data.to_frame()
    if isinstance(data, list | tuple):
        names = dict.fromkeys(name for record in data for name in record)
        data = {name: [record.get(name) for record in data] for name in names}
    if not hasattr(data, "items"):
        return pa.table(data)
    # Not Arrow's own conversion of pandas, which adds the index and fails on mixed columns.
    labels = [label for label, _ in data.items()]
    numbered = labels == list(range(len(labels)))
    columns = [to_column(column) for _, column in data.items()]
    return pa.Table.from_arrays(
        columns, default_names(len(labels)) if numbered else [*map(str, labels)]
    )
