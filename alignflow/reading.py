"""What a user can say about how data is read and encoded."""

import codecs
import re
from dataclasses import dataclass, replace
from typing import Any

from alignflow.errors import InputError
from alignflow.options import check_known, check_whole, several

MAX_COLUMNS = 100_000
MAX_VALUES = 65_535
MAX_BUCKETS = 1_000
USUAL_BUCKETS = 20
MAX_COPIES = 1_000
COLUMN_TYPES = ("number", "date", "text", "category")
_RANGES = {
    "buckets": (2, MAX_BUCKETS),
    "every": (1, None),
    "pixel_values": (2, 256),
    "cells": (1, None),
    "margin": (0, None),
    "augment": (0, MAX_COPIES),
    "image_seed": (0, None),
    "skip_rows": (0, None),
}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read and encode data. Each field is named after its command-line option."""

    label: str | None = None
    """A column that is neither set aside nor pooled. With `labels`, the name that they get."""
    ignore: tuple[str, ...] = ()
    """Columns to leave out."""
    keep: tuple[str, ...] = ()
    """Columns that are never set aside."""
    as_is: bool = False
    """Take every distinct spelling as a value."""
    types: tuple[str, ...] = ()
    """Declared types, each `COLUMN=TYPE` with one of `COLUMN_TYPES`."""
    buckets: int | None = None
    """Most intervals for a column of numbers; by default `USUAL_BUCKETS`, or fewer for few rows."""
    every: int = 1
    labels: str | None = None
    """A file with one label for each event."""
    pixel_values: int | None = None
    cells: int | None = None
    """Average each image down to this many pixels a side, starting `margin` pixels in."""
    margin: int = 0
    region: str | None = None
    """Cut one window of `HEIGHTxWIDTH` from each image, at a random place."""
    augment: int = 0
    """Follow the images with this many distorted copies of each."""
    image_seed: int = 17
    encoding: str = "utf-8"
    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    blank_rows: bool = False
    """Keep rows whose cells are all empty, as answers that are matched by position must."""

    @classmethod
    def of(cls, base: "Reading | None" = None, /, **options: Any) -> "Reading":
        """Amend a reading, or else the default one, with options from a user's call."""
        check_known(options, vars(base := base or cls()))
        return replace(base, **options)

    def __post_init__(self) -> None:
        for name in ("ignore", "keep", "types"):
            object.__setattr__(self, name, several(getattr(self, name)))
        for name, (least, most) in _RANGES.items():
            if (value := getattr(self, name)) is not None:
                check_whole(name, value, least, most)
                object.__setattr__(self, name, int(value))  # A run cannot record NumPy's integers.
        if self.margin and not self.cells:
            raise InputError("--margin says where the averaged cells start. Add --cells.")
        if self.region is not None and not self.region_shape:
            raise InputError(f"--region takes HEIGHTxWIDTH, such as 10x10, not {self.region!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and not _is_delimiter(self.delimiter):
            raise InputError(f"--delimiter must be one ASCII character, not {self.delimiter!r}.")
        if self.label_column in self.ignore:
            raise InputError(f"{self.label_column!r} is both the label and ignored. Choose one.")
        for name, kind in self.declared.items():
            if not name or kind not in COLUMN_TYPES:
                raise InputError(
                    f"--type takes COLUMN=TYPE, where TYPE is one of {', '.join(COLUMN_TYPES)}; "
                    f"got {kind!r}."
                )
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try cp1252.") from None

    @property
    def label_column(self) -> str | None:
        """The label's name in the history, whether it is a column or comes from `labels`."""
        return self.label or ("label" if self.labels is not None else None)

    @property
    def region_shape(self) -> tuple[int, int] | None:
        sides = re.fullmatch("([1-9][0-9]{0,8})x([1-9][0-9]{0,8})", str(self.region))
        return (int(sides[1]), int(sides[2])) if sides else None

    @property
    def declared(self) -> dict[str, str]:
        """The declared type of each column that has one."""
        return {name: kind for name, _, kind in (entry.rpartition("=") for entry in self.types)}


def _is_delimiter(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in '"\r\n'
