"""Applying an encoding to cells, to images, and to the codes of another encoding."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alignflow.encoding import notations
from alignflow.encoding.cells import Cells, to_numpy, to_texts
from alignflow.encoding.columns import Codes, Column, Encoding, Pixels, unknown_column
from alignflow.encoding.images import IMAGES, Images, images_of, write_pixel_values
from alignflow.encoding.inference import Rule, interpret, refuse_doubt, settle
from alignflow.encoding.spelling import MISSING, OTHER, pixel_names
from alignflow.errors import InputError
from alignflow.reading import Reading


def encode(encoding: Encoding, table: pa.Table | pa.RecordBatch) -> Codes:
    """Encode a table of raw cells."""
    names = set(table.schema.names)
    columns = [column for column in encoding.columns if column.name in names]
    read = {c.name: _interpreted(c, Cells.of(c.name, table[c.name])).to_arrow() for c in columns}
    compact = pa.table(table).select([IMAGES] if IMAGES in names else [])
    for name, array in read.items():
        compact = compact.append_column(name, array)
    return encode_compact(encoding, [compact])


def encode_compact(encoding: Encoding, batches: Iterable[pa.Table], events: int = -1) -> Codes:
    """Encode batches whose cells have been interpreted. Given `events`, hold one at a time."""
    if events < 0:
        batches = list(batches)
        events = sum(batch.num_rows for batch in batches)
    codes = np.empty((len(encoding.columns), events), encoding.dtype)
    start = 0
    for batch in batches:
        out = codes[:, start : start + batch.num_rows]
        start += batch.num_rows
        names = set(batch.schema.names)
        pixels = [row for row, name in enumerate(encoding.names) if name not in names]
        if pixels and IMAGES not in names:
            raise unknown_column(encoding.names[pixels[0]], batch.schema.names)
        if pixels:
            _encode_images(encoding, pixels, images_of(batch), out)
        for column, row in zip(encoding.columns, out, strict=True):
            if column.name in names:
                cells = Cells.of(column.name, batch[column.name])
                cells.look_up(_codes(column, cells), row)
    return codes


def translation(source: Column, target: Column) -> NDArray[Any]:
    """Return the code under `target` for each code under `source`, and for an unseen value."""
    if source == target:
        return np.arange(target.valency + 1)
    if source.edges and not target.edges and set(source.values).isdisjoint(target.values):
        raise _lost_detail(source.name, "bucketed")
    if source.edges and target.edges and source.edges != target.edges:
        raise _lost_detail(source.name, "bucketed")
    if source.kind == "text" and OTHER in source.positions and {*target.values} - {*source.values}:
        raise _lost_detail(source.name, "pooled")
    cells = Cells("text", to_texts(source.values))
    if source.edges or (source.kind == "text" and target.kind == "spelling"):
        codes = _match_texts(target, cells.entries)
    else:
        if source.kind in ("number", "date"):
            cells = _interpreted(source, cells)
        codes = _codes(target, _interpreted(target, cells))
    if source.kind != "spelling" and MISSING in source.positions:
        codes[source.positions[MISSING]] = _missing_code(target)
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
    if column.edges:
        codes = _bucket(column, cells.entries)
    else:
        codes = _match_numbers(column, cells)
    codes[np.isnan(cells.entries)] = _missing_code(column)
    return codes


def _missing_code(column: Column) -> int:
    spellings = ("", MISSING, *notations.NO_TEXT, "NA") if column.kind == "spelling" else (MISSING,)
    return next(
        (column.positions[text] for text in spellings if text in column.positions), column.valency
    )


def _match_texts(column: Column, texts: pa.Array) -> NDArray[Any]:
    unseen = (
        column.positions.get(OTHER, column.valency) if column.kind == "text" else column.valency
    )
    codes = np.array(to_numpy(pc.index_in(texts, to_texts(column.values)), unseen))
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


def _encode_images(encoding: Encoding, rows: Sequence[int], images: Images, out: Codes) -> None:
    names, pixels = pixel_names(*images.shape[1:]), encoding.pixels or Pixels()
    spellings = tuple(map(str, range(pixels.values)))
    columns = [encoding.columns[row] for row in rows]
    block = slice(rows[0], rows[0] + len(names))
    if encoding.names[block] == names and all(column.values == spellings for column in columns):
        write_pixel_values(images, pixels, out[block])
        return
    values = np.empty((len(names), len(images)), np.uint8)
    write_pixel_values(images, pixels, values)
    positions = {name: position for position, name in enumerate(names)}
    for row, column in zip(rows, columns, strict=True):
        if column.name not in positions:
            raise unknown_column(column.name, names)
        codes = np.array([column.positions.get(text, column.valency) for text in spellings])
        Cells("text", None, values[positions[column.name]]).look_up(codes, out[row])
