"""Applying an encoding to cells, to images, and to the codes of another encoding."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alignflow.encoding.cells import Cells, to_numpy, to_texts
from alignflow.encoding.columns import Codes, Column, Encoding, Pixels, unknown_column
from alignflow.encoding.counting import look_up
from alignflow.encoding.images import IMAGES, images_of, write_pixel_values
from alignflow.encoding.inference import Rule, interpret, refuse_doubt, settle
from alignflow.encoding.spelling import MISSING, NO_TEXT, OTHER, QUANTITIES
from alignflow.errors import InputError
from alignflow.reading import Reading


def encode(encoding: Encoding, table: pa.Table | pa.RecordBatch) -> Codes:
    """Encode a table of raw cells."""
    compact = pa.table(table)
    for position, name in enumerate(compact.column_names):
        if name in encoding:
            cells = _interpreted(encoding[name], Cells.of(name, compact[position]))
            compact = compact.set_column(position, name, cells.to_arrow())
    return encode_compact(encoding, [compact], compact.num_rows)


def encode_compact(encoding: Encoding, batches: Iterable[pa.Table], events: int) -> Codes:
    """Encode batches whose cells have been interpreted, holding one at a time."""
    codes = np.empty((len(encoding.columns), events), encoding.dtype)
    start, pixels = 0, None
    for batch in batches:
        out = codes[:, start : start + batch.num_rows]
        start += batch.num_rows
        pixels = pixels or _PixelWriter(encoding, batch)
        pixels.write(batch, out)
        for name in filter(encoding.__contains__, batch.column_names):
            cells = Cells.of(name, batch[name])
            look_up(_codes(encoding[name], cells), cells.index, out[encoding.index(name)])
    return codes


def translation(source: Column, target: Column) -> NDArray[Any] | None:
    """Return the code under `target` for each code under `source`, and for an unseen value.

    Return None if the codes need no change.
    """
    if source.values == target.values:
        return None
    if source.edges and source.edges != target.edges:
        raise _lost_detail(source.name, "bucketed")
    pooled = source.kind == "text" and OTHER in source.positions
    if pooled and set(target.values) - {MISSING, *source.values}:
        raise _lost_detail(source.name, "pooled")
    cells = Cells("text", to_texts(source.values))
    if not source.edges:
        cells = _interpreted(source, cells) if source.kind in QUANTITIES else cells
        cells = _interpreted(target, cells)
    codes = _codes(target, cells)
    for value, code in ((MISSING, _missing_code(target)), (OTHER, _other_code(target))):
        if source.kind != "spelling" and value in source.positions:
            codes[source.positions[value]] = code
    return np.append(codes, target.valency)


def _lost_detail(name: str, action: str) -> InputError:
    return InputError(
        f"Column {name!r} was {action} in one way for the history and in another for the model. "
        "Give the original data in place of the history."
    )


def _interpreted(column: Column, cells: Cells) -> Cells:
    rule = Rule.of(column.kind, Reading())
    cells, evidence = interpret(cells, rule)
    settled = settle({column.name: rule}, {column.name: evidence})[column.name]
    refuse_doubt(column.name, settled, evidence)
    return cells


def _codes(column: Column, cells: Cells) -> NDArray[Any]:
    """Return the code of each entry."""
    if cells.kind == "text":
        return _match_texts(column, cells.entries)
    codes = _bucket(column, cells.entries) if column.edges else _match_numbers(column, cells)
    codes[np.isnan(cells.entries)] = _missing_code(column)
    if cells.strays is not None:
        codes[cells.strays] = _other_code(column)
    return codes


def _missing_code(column: Column) -> int:
    spellings = (*NO_TEXT, "NA") if column.kind == "spelling" else (MISSING,)
    known = (column.positions[text] for text in spellings if text in column.positions)
    return next(known, column.valency)


def _other_code(column: Column) -> int:
    pooled = column.kind != "spelling" and OTHER in column.positions
    return column.positions[OTHER] if pooled else column.valency


def _match_texts(column: Column, texts: pa.Array) -> NDArray[Any]:
    codes = np.array(to_numpy(pc.index_in(texts, to_texts(column.values)), _other_code(column)))
    if texts.null_count:
        codes[to_numpy(texts.is_null())] = _missing_code(column)
    return codes


def _match_numbers(column: Column, cells: Cells) -> NDArray[Any]:
    """Match by size, so that the number 7 finds a value spelled `7.0`."""
    known = column.quantities(cells.kind)
    order = np.argsort(known, kind="stable")
    nearest = np.append(order, column.valency)[known[order].searchsorted(cells.entries)]
    return np.where(np.append(known, np.nan)[nearest] == cells.entries, nearest, column.valency)


def _bucket(column: Column, numbers: NDArray[np.float64]) -> NDArray[Any]:
    if len(column.edges) > 64 or len(numbers) < 1024:
        intervals = np.searchsorted(column.edges, numbers)
    else:  # Comparisons run as vectors, and never mispredict as a binary search does.
        intervals = np.zeros(len(numbers), np.uint8)
        for edge in column.edges:
            intervals += (numbers > edge).view(np.uint8)
    if column.interval_codes == tuple(range(len(column.edges) + 1)):
        return intervals
    return np.array(column.interval_codes)[intervals]


class _PixelWriter:
    """Encodes the columns that a batch lacks, which must be the pixels of its images."""

    def __init__(self, encoding: Encoding, batch: pa.Table) -> None:
        present = set(batch.column_names)
        self._pixels = encoding.pixels or Pixels()
        names = self._pixels.names(images_of(batch).shape[1:]) if IMAGES in present else ()
        positions = {name: position for position, name in enumerate(names)}
        self._size = len(names)
        self._columns = {row: c for row, c in enumerate(encoding.columns) if c.name not in present}
        for column in self._columns.values():
            if column.name not in positions:
                raise unknown_column(column.name, [*batch.column_names, *names])
        self._positions = positions
        self._spellings = tuple(map(str, range(self._pixels.values)))
        first = min(self._columns, default=0)
        block = slice(first, first + len(names))
        as_is = all(column.values == self._spellings for column in self._columns.values())
        self._block = block if as_is and encoding.names[block] == names else None

    def write(self, batch: pa.Table, out: Codes) -> None:
        if not self._columns:
            return
        values = out[self._block] if self._block else np.empty((self._size, len(batch)), np.uint8)
        write_pixel_values(images_of(batch), self._pixels, values)
        for row, column in () if self._block else self._columns.items():
            codes = np.array([column.positions.get(x, column.valency) for x in self._spellings])
            look_up(codes, values[self._positions[column.name]], out[row])
