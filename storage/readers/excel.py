"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial

import pyarrow as pa
import python_calamine

from alignflow.encoding.cells import to_texts
from alignflow.encoding.spelling import spell
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.readers.layout import (
    HEAD_ROWS,
    find_layout,
    without_rows_like,
    without_totals,
)
from alignflow.storage.readers.source import Source, damaged, open_data


def open_workbook(url: str, size: int, reading: Reading) -> Source:
    with open_data(url) as file:
        content = io.BytesIO(file.read())
    try:
        book = python_calamine.load_workbook(content)
        sheet = _choose_sheet(files.redact(url), book, reading)
        cells = sheet.to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise damaged(url, str(error)) from None
    first_column = sheet.start[1] if sheet.start else 0
    rows = [[_text(cell) for cell in row[first_column:]] for row in cells]
    layout = find_layout(files.redact(url), rows[: HEAD_ROWS + (reading.skip_rows or 0)], reading)
    body = rows[layout.first_row :]
    columns = [to_texts([row[n] for row in body]) for n in range(len(layout.names))]
    table = pa.Table.from_arrays(columns, layout.names)
    if not reading.blank_rows:
        table = without_rows_like(table, [""] * len(columns))
    table = without_totals(without_rows_like(table, layout.header))
    notes = (*layout.notes, f"sheet {sheet.name!r}") if len(book.sheet_names) > 1 else layout.notes
    return Source(files.redact(url), layout.names, (partial(_select, table),), size, notes=notes)


def _select(table: pa.Table, columns: Sequence[str]) -> list[pa.Table]:
    return [table.select(columns)]


def _choose_sheet(
    name: str, book: python_calamine.CalamineWorkbook, reading: Reading
) -> python_calamine.CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if reading.sheet in book.sheet_names:
        return load(str(reading.sheet))
    visible = python_calamine.SheetVisibleEnum.Visible
    sheets = [load(s.name) for s in book.sheets_metadata if s.visible == visible]
    tables = [sheet for sheet in sheets if min(sheet.height, sheet.width) > 1]  # Not notes.
    used = tables or [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if reading.sheet is None and len(used) == 1:
        return used[0]
    listed = ", ".join(repr(sheet.name) for sheet in used)
    raise InputError(f"{name} has the sheets {listed}. Name one of them with --sheet.")


def _text(cell: object) -> str:
    """Spell a cell as a CSV file would, so that both are read by the same rules."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return spell(cell)
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else str(cell)
