"""How numbers, dates, intervals and pixels are spelled as values and names."""

import math
import unicodedata
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Literal

MISSING = "null"
OTHER = "(other)"
NO_TEXT = ("", "null", "NULL", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "<NA>", "\\N")
"""Spellings of missing in any column. `NA` and `None` are often real values, so not those."""
NO_NUMBER = (
    *NO_TEXT,
    *("NA", "na", "N.A.", "n.a.", "NAN", "Null", "None", "none", "missing", "?", "-", "--", "."),
    *("\N{EN DASH}", "\N{EM DASH}", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"),
)
LOUD_BOOLEANS = ("True", "TRUE", "False", "FALSE")
QUANTITIES: tuple[Literal["number", "date"], ...] = ("number", "date")

_EPOCH = datetime(1970, 1, 1)


def spell(number: float, kind: str = "number") -> str:
    """Give the shortest spelling that reads back as the same number or date."""
    if kind == "date" and math.isfinite(number):
        moment = _EPOCH + timedelta(seconds=number)
        return moment.isoformat(" ").removesuffix(" 00:00:00")
    return repr(number + 0.0).removesuffix(".0")


def parse(text: str, kind: str = "number") -> float:
    """Undo `spell`. Give NaN for a text that is not of this kind."""
    try:
        return (
            (datetime.fromisoformat(text) - _EPOCH).total_seconds()
            if kind == "date"
            else float(text)
        )
    except (ValueError, TypeError):
        return math.nan


def spell_intervals(edges: Sequence[float], kind: str) -> tuple[str, ...]:
    bounds = ["-inf", *(spell(edge, kind) for edge in edges)]
    return (*(f"({low}, {high}]" for low, high in pairwise(bounds)), f"({bounds[-1]}, inf)")


def parse_intervals(
    values: Sequence[str],
) -> tuple[Literal["number", "date"], tuple[float, ...]] | None:
    """Return the kind and edges that `spell_intervals` turns into these values, in any order."""
    highs = [value[:-1].partition(", ")[2] for value in values if value.endswith("]")]
    for kind in QUANTITIES if highs else ():
        edges = tuple(sorted(parse(high, kind) for high in highs))
        if all(map(math.isfinite, edges)) and set(spell_intervals(edges, kind)) == set(values):
            return kind, edges
    return None


def is_tidy(text: str) -> bool:
    """Say whether a cell of text would keep this spelling as its value."""
    respelled = text in NO_TEXT or text in LOUD_BOOLEANS or "\N{NO-BREAK SPACE}" in text
    return not respelled and text == unicodedata.normalize("NFC", text.strip())


def value_order(value: str) -> tuple[int, float, str]:
    """Sort texts by code point, then integers by size, then decimals by size."""
    digits = value.removeprefix("-")
    if digits.isascii() and digits.replace(".", "", 1).isdigit():
        return (2 if "." in digits else 1), float(value), value
    return 0, 0.0, value


@lru_cache(maxsize=4)
def pixel_names(height: int, width: int) -> tuple[str, ...]:
    """Name pixels `<row,column>`, counted from 1, row by row."""
    return tuple(f"<{row + 1},{column + 1}>" for row in range(height) for column in range(width))
