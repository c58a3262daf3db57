"""Finding the table in rows as people lay them out: titles, headers, blank rows and totals."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from alignflow.encoding.cells import to_arrow, to_numpy, to_texts
from alignflow.encoding.notations import is_quantity, read_numbers, tidy
from alignflow.encoding.spelling import NO_NUMBER
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage.readers.source import check_width, default_names

Row = Sequence[str]

HEAD_ROWS = 50
"""The layout is judged from this many rows."""


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    first_row: int
    """Where the data starts."""
    notes: tuple[str, ...]
    header: Row = ()
    """The header as it is written, if no row of data could look like it."""


def find_layout(name: str, rows: Sequence[Row], reading: Reading) -> Layout:
    """Find the column names, and the first row of data, among the first rows of a file."""
    stripped = ([cell.strip() for cell in row] for row in rows)
    filled = {
        n: row for n, row in enumerate(stripped) if any(row) and n >= (reading.skip_rows or 0)
    }
    if not filled:
        raise InputError(f"{name} is empty. Check that it was saved completely.")
    numbers, table = list(filled), list(filled.values())
    check_width(name, max(map(len, table)))
    titles = 0 if reading.skip_rows is not None else _count_titles(table, reading)
    first, *body = table[titles:]
    if len(widths := set(map(len, body))) == 1:
        first = _without_odd_separator(first, body, *widths)
    body = [row for row in body if len(row) == len(first)]
    notes = [f"the table starts at line {numbers[titles] + 1}"] if titles else []
    names = default_names(len(first))
    if not (_is_header(first, body) if reading.header is None else reading.header):
        if reading.header is None:
            notes.append("the first row looks like data, so columns are x0, x1, ...; see --header")
        return Layout(names, numbers[titles], tuple(notes))
    if reading.header is None and body and _is_units(body[0], body[1:]):
        raise InputError(
            f"{name}, line {numbers[titles + 1] + 1}: this looks like units or a second row of "
            "names. Delete it, or pass --header if it is data."
        )
    names = tuple(
        unicodedata.normalize("NFC", cell) or x for cell, x in zip(first, names, strict=True)
    )
    unmistakable = any(map(_is_numeric, zip(*body, strict=True))) and not any(
        map(is_quantity, first)
    )
    header = rows[numbers[titles]] if unmistakable else ()
    return Layout(names, numbers[titles] + 1, tuple(notes), header)


def without_rows_like(table: pa.Table, row: Row) -> pa.Table:
    """Drop the rows of a table of texts that hold just these cells: blanks, or the header again."""
    same = np.ones(table.num_rows, bool)
    for column, cell in zip(table.itercolumns(), row, strict=False):
        same &= to_numpy(pc.equal(column, to_texts([cell])[0]).combine_chunks())
        if not same.any():
            return table
    return table.filter(to_arrow(~same)) if row else table


def without_totals(table: pa.Table) -> pa.Table:
    """Drop a last row that calls itself a total, and holds the sum of some column."""
    last = (column[-1].as_py().strip() for column in table.itercolumns() if len(column))
    if not re.fullmatch(r"(grand )?(totals?|sum):?", next(filter(None, last), ""), re.IGNORECASE):
        return table
    for column in table.itercolumns():
        for numbers in read_numbers(tidy(column.combine_chunks()), exact=False).values():
            if numbers[-1] and np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3):
                return table.slice(0, table.num_rows - 1)
    return table


def _without_odd_separator(first: list[str], body: Sequence[Row], width: int) -> list[str]:
    """Mend a header where either it or every other row ends with a separator."""
    if width == len(first) + 1 and not any(row[-1] for row in body):
        return [*first, ""]
    return first[:-1] if width == len(first) - 1 and not first[-1] else first


def _count_titles(table: Sequence[Row], reading: Reading) -> int:
    """Count the leading rows that are comments, or that fill at most half of the table."""
    width = median_high(map(len, table))
    usual = median_high(sum(map(bool, row)) for row in table)

    def is_title(row: Row) -> bool:
        comment = row[0].startswith(("#", "sep=")) and len(row) != width
        return comment or (bool(row[0]) and 2 * sum(map(bool, row)) <= usual)

    titles = next((n for n, row in enumerate(table) if not is_title(row)), 0)
    first, *body = table[titles:]
    # Without a header below them, such rows may be data. Only comments are then safe to skip.
    if reading.header or (
        reading.header is None
        and _is_header(first, [row for row in body if len(row) == len(first)])
    ):
        return titles
    return (
        next((n for n, row in enumerate(table) if not row[0].startswith("#")), 0) if titles else 0
    )


def _is_header(first: Row, body: Sequence[Row]) -> bool:
    """Say whether a row differs in kind from those below it. In doubt, it is a header."""
    if not body:
        return not all(map(is_quantity, first))
    numeric, recurring = [], []
    for cell, column in zip(first, zip(*body, strict=True), strict=True):
        if not _is_numeric(column):
            if cell in column or len(set(column)) <= len(column) // 2:
                recurring.append(cell in column)
        elif cell in NO_NUMBER or is_quantity(cell):
            numeric.append((cell, cell in column))
        else:
            return True
    if _counts_up([cell for cell, _ in numeric]) and not all(recurs for _, recurs in numeric):
        return True
    if any(cell not in NO_NUMBER for cell, _ in numeric):
        return len(recurring) - sum(recurring) > sum(recurring) + len(numeric)
    letters = "".join(first).lower()
    in_alphabetical_order = len(letters) == len(first) and letters in "abcdefghijklmnopqrstuvwxyz"
    return in_alphabetical_order or 2 * sum(recurring) <= len(recurring)


def _is_units(first: Row, body: Sequence[Row]) -> bool:
    """Say whether a row has words in every column of numbers or dates."""
    words = 0
    for cell, column in zip(first, zip(*body, strict=True), strict=False):
        if _is_numeric(column):
            if is_quantity(cell):
                return False
            words += cell not in NO_NUMBER
    return words > 1 or (words == 1 and not first[0])


def _is_numeric(column: Row) -> bool:
    present = [cell for cell in column[:10] if cell not in NO_NUMBER]
    return bool(present) and sum(map(is_quantity, present)) >= 0.8 * len(present)


def _counts_up(cells: Row) -> bool:
    """Say whether some cells are successive years, or positions as pandas names columns."""
    if len(cells) < 2 or not re.fullmatch(r"0|(19|20)\d\d", cells[0]):
        return False
    return list(cells) == [str(int(cells[0]) + step) for step in range(len(cells))]
