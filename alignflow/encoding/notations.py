"""Texts to numbers and dates, in the notations that people use."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from alignflow.encoding.cells import (
    CALENDAR,
    EXACT_INTEGERS,
    Numbers,
    blank,
    seconds,
    to_arrow,
    to_numpy,
    to_texts,
)
from alignflow.encoding.spelling import LOUD_BOOLEANS, NO_NUMBER, NO_TEXT

POINT, COMMA, DAY_FIRST, MONTH_FIRST, TEXT = "point", "comma", "day first", "month first", "text"
NUMBERS = (POINT, COMMA)
DATES = (DAY_FIRST, MONTH_FIRST)
UNITS = "$€£¥%"

_NO_TEXT, _NO_NUMBER = to_texts(NO_TEXT), to_texts(NO_NUMBER)
_BOOLEANS = to_texts(LOUD_BOOLEANS)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def _number_pattern(point: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+)"
    size = rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"
    before, after = rf"(?:[{UNITS}] ?)?", rf"(?: ?[{UNITS}])?"
    signed = rf"[-+]?{before}{size}{after}|{before}-{size}|{before}{size}-"
    return rf"^(?:{signed}|\({before}{size}{after}\)|[-+]?(?i:inf|infinity))$"


# These patterns serve both Python and Arrow, so they keep to what `re` and RE2 share.
_NUMBER = {POINT: _number_pattern(".", ","), COMMA: _number_pattern(",", ".")}
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?$"
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[A-Za-z]{{0,6}}"
_TIME = r"(?:,? (\d\d?):(\d\d)(?::(\d\d))? ?([AaPp][Mm])?)?$"
_DATE_LAYOUTS = {
    rf"^(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}": "ymd",
    rf"^(\d\d?)\.(\d\d?)\.(\d{{4}}){_TIME}": "dmy",
    rf"^(\d\d?)[- ]({_MONTH})[- ](\d{{4}}|\d\d){_TIME}": "dmy",
    rf"^({_MONTH}) (\d\d?),? (\d{{4}}){_TIME}": "mdy",
    rf"^(\d\d?)/(\d\d?)/(\d{{4}}|\d\d){_TIME}": None,
    rf"^(\d\d?)-(\d\d?)-(\d{{4}}){_TIME}": None,
}
_ANY_NUMBER = "|".join(_NUMBER.values())
_ANY_DATE = "|".join([_ISO, *_DATE_LAYOUTS])
_QUANTITY = re.compile(f"{_ANY_NUMBER}|{_ANY_DATE}", re.ASCII)


def is_quantity(text: str) -> bool:
    """Say whether a text looks like a number or a date."""
    return _QUANTITY.match(text) is not None


def tidy(texts: pa.Array) -> pa.Array:
    """Give one spelling to texts that differ only in how they were saved."""
    texts = pc.utf8_trim_whitespace(texts)
    if not _is_ascii(texts):
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFC"), "\N{NO-BREAK SPACE}", " ")
    if (booleans := pc.is_in(texts, _BOOLEANS)).true_count:
        texts = pc.if_else(booleans, pc.ascii_lower(texts), texts)
    return blank(texts, pc.is_in(texts, _NO_TEXT))


def without_missing_numbers(texts: pa.Array) -> pa.Array:
    return blank(texts, pc.is_in(texts, _NO_NUMBER))


def least(texts: pa.Array, where: NDArray[np.bool_]) -> str | None:
    """Pick one of the chosen texts, whatever their order."""
    return str(pc.min(texts.filter(to_arrow(where))).as_py()) if where.any() else None


def units_in(texts: pa.Array, where: NDArray[np.bool_]) -> frozenset[str]:
    content = _content(texts.filter(to_arrow(where))) if where.any() else b""
    return frozenset(unit for unit in UNITS if unit.encode() in content)


def read_plain(texts: pa.Array, exact: bool) -> dict[str, Numbers] | None:
    """Read texts quickly if all are numbers as programs write them. See `read_numbers`."""
    try:
        texts[:16].cast(pa.float64())  # A failing cast is slow, so try a few first.
        numbers = to_numpy(texts.cast(pa.float64()), np.nan)
    except pa.ArrowInvalid:
        return None
    unusual = len(texts) - np.count_nonzero(np.abs(numbers) < (EXACT_INTEGERS if exact else np.inf))
    if unusual > texts.null_count:
        return None
    if not _matches(texts[:16].drop_null(), _NUMBER[COMMA]).all():
        return {POINT: numbers}
    if b"." not in _content(texts):
        return {POINT: numbers, COMMA: numbers}
    return {POINT: numbers, COMMA: _read_number(texts, COMMA)}


def read_numbers(texts: pa.Array, exact: bool) -> dict[str, Numbers]:
    """Read texts in each notation, with NaN for those that it cannot read.

    If `exact`, that includes integers too long for a float, such as card numbers.
    """
    if not _is_ascii(texts):
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "\N{MINUS SIGN}", "-")
    if not _matches(texts, _ANY_NUMBER).any():
        return {}
    readings = {notation: _read_number(texts, notation) for notation in NUMBERS}
    if exact:
        long = _matches(texts, r"^[-+]?\d{16,}$")
        for numbers in readings.values():
            numbers[long & (np.abs(numbers) >= EXACT_INTEGERS)] = np.nan
    return readings


def read_dates(texts: pa.Array, date_format: str | None) -> dict[str, Numbers]:
    """Read texts in each notation, as seconds from 1970. Times with no zone are taken as UTC."""
    likely = _matches(texts, r"\d" if date_format else _ANY_DATE)
    if not likely.any():
        return {}
    candidates = blank(texts, to_arrow(~likely))
    if not date_format and np.array_equal(_matches(candidates, _ISO), likely):
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):
                candidates.drop_null()[:16].cast(kind)
                return dict.fromkeys(DATES, seconds(candidates.cast(kind), kind))
    encoded = candidates.dictionary_encode()
    distinct, index = encoded.dictionary.to_pylist(), to_numpy(encoded.indices, -1)
    readings = {}
    for notation, order in zip(DATES, ("dmy", "mdy"), strict=True):
        read = partial(_read_date, order=order, date_format=date_format)
        readings[notation] = np.array([*(_or_nan(read, text) for text in distinct), np.nan])[index]
    return readings


def _matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    if len(texts) > 256:
        return to_numpy(pc.match_substring_regex(texts, pattern))
    search = re.compile(pattern, re.ASCII).search  # Arrow would compile it anew for every call.
    return np.array([bool(text and search(text)) for text in texts.to_pylist()], bool)


def _content(texts: pa.Array) -> bytes:
    """Return the bytes of all the texts, and perhaps of some that were dropped."""
    return bytes(texts.buffers()[2] or b"")


def _is_ascii(texts: pa.Array) -> bool:
    return _content(texts).isascii()


def _read_number(texts: pa.Array, notation: str) -> Numbers:
    texts = blank(texts, to_arrow(~_matches(texts, _NUMBER[notation])))
    content = _content(texts)
    for mark in f"{UNITS} '{',' if notation == POINT else '.'}":
        if mark.encode() in content:
            texts = pc.replace_substring(texts, mark, "")
    if notation == COMMA:
        texts = pc.replace_substring(texts, ",", ".")
    if b"(" in content or pc.ends_with(texts, "-").true_count:
        texts = pc.replace_substring_regex(texts, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    return to_numpy(texts.cast(pa.float64()), np.nan).copy()


def _or_nan(read: Callable[[str], datetime], text: str) -> float:
    try:
        moment = read(text)
    except (ValueError, re.error):
        return np.nan
    return min(
        max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), CALENDAR[0]), CALENDAR[1]
    )


def _read_date(text: str, order: str, date_format: str | None) -> datetime:
    if date_format:
        with suppress(ValueError):
            return datetime.strptime(text, date_format)
    if re.match(_ISO, text):
        return datetime.fromisoformat(text)
    for pattern, fixed_order in _DATE_LAYOUTS.items():
        if match := re.match(pattern, text):
            *date, hour, minute, second, half = match.groups("")
            year, month, day = (date[(fixed_order or order).index(part)] for part in "ymd")
            return datetime(
                int(year) + (0 if len(year) == 4 else 2000 if year < "69" else 1900),
                int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1,
                int(day),
                int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour or 0),
                int(minute or 0),
                int(second or 0),
            )
    raise ValueError(text)
