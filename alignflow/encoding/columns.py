"""The encoding: which values each column has, and what was decided to arrive at them."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding.spelling import (
    MISSING,
    OTHER,
    QUANTITIES,
    is_tidy,
    parse,
    parse_intervals,
    pixel_names,
    spell,
    spell_intervals,
)
from alignflow.errors import InputError
from alignflow.reading import MAX_VALUES

if TYPE_CHECKING:
    import pyarrow as pa

Codes = NDArray[np.uint8] | NDArray[np.uint16]
"""Value indexes, C-contiguous, of shape (variables, events)."""

Kind = Literal["spelling", "text", "number", "date"]
Action = Literal["bucketed", "pooled", "missing", "set aside", "ignored", "scaled", "read"]

_ROUTINE = {"bucketed": "intervals of about equal count", "missing": "a value of its own"}
_LISTED = 40
_KINDS = get_args(Kind)


@dataclass(frozen=True)
class Column:
    """A variable of the substrate. A cell's code is the position of its value in `values`.

    Cells of the kind `spelling` match letter for letter. The others are tidied first, and may
    have the values `MISSING` and `OTHER`. With `edges`, the values are the
    intervals between them, each including its upper edge; dates count seconds from 1970.
    """

    name: str
    values: tuple[str, ...]
    kind: Kind = "spelling"
    edges: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.valency > MAX_VALUES:
            raise too_many_values(self.name)
        if self.kind not in _KINDS or len(set(self.values)) != self.valency:
            raise InputError(f"Column {self.name!r} has an unknown kind or a repeated value.")
        if self.edges and not set(spell_intervals(self.edges, self.kind)) <= set(self.values):
            raise InputError(f"The bucket edges of column {self.name!r} do not fit its values.")

    @classmethod
    def from_spellings(cls, name: str, values: Sequence[str]) -> Self:
        """Make a column of bare values, recognising the ones that we spell ourselves."""
        proper = [value for value in values if value not in (MISSING, OTHER)]
        if intervals := parse_intervals(proper):
            return cls(name, tuple(values), *intervals)
        for kind in QUANTITIES:
            if proper and all(
                spell(parse(value, kind), kind) == value != "nan" for value in proper
            ):
                return cls(name, tuple(values), kind)
        return cls(name, tuple(values), "text" if all(map(is_tidy, proper)) else "spelling")

    @property
    def valency(self) -> int:
        return len(self.values)

    @cached_property
    def positions(self) -> dict[str, int]:
        """The code of each value."""
        return {value: code for code, value in enumerate(self.values)}

    @cached_property
    def interval_codes(self) -> tuple[int, ...]:
        """The code of each interval, from the lowest up."""
        return tuple(self.positions[text] for text in spell_intervals(self.edges, self.kind))

    def quantities(self, kind: str) -> NDArray[np.float64]:
        """Read the values as numbers or as dates, with NaN for those that are not."""
        return np.array([parse(value, kind) for value in self.values], np.float64)


@dataclass(frozen=True)
class Decision:
    """Something that fitting did to a column, to be told to the user."""

    column: str
    action: Action
    detail: str

    def __str__(self) -> str:
        return f"{self.column}: {self.action} ({self.detail})"


@dataclass(frozen=True)
class Pixels:
    """How the bytes of images of `shape` become values: floor(byte * values / levels).

    With `cells`, a pixel is the mean of a block of bytes: there are that many blocks a side,
    starting `margin` bytes in.
    """

    values: int = 2
    levels: int = 256
    shape: tuple[int, ...] = ()
    cells: int | None = None
    margin: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))

    def names(self, shape: tuple[int, ...]) -> tuple[str, ...]:
        """The pixels of images of this shape, which must be one that these rules apply to."""
        size, own = ("x".join(map(str, each)) for each in (shape, self.shape))
        if own and own != size:
            raise InputError(
                f"The model is of {own} images, and these are {size}. Resize them; or, for a "
                f"model of regions, add --region {own}."
            )
        if not self.cells:
            return pixel_names(*shape)
        if any(side < self.cells or side % self.cells < self.margin for side in shape):
            raise InputError(
                f"{self.cells} cells and a margin of {self.margin} do not fit in images of {size}. "
                "Lower --cells or --margin."
            )
        return pixel_names(self.cells, self.cells)


@dataclass(frozen=True)
class Encoding:
    """The columns of a history or a model, in order."""

    columns: tuple[Column, ...]
    pixels: Pixels | None = None
    decisions: tuple[Decision, ...] = field(default=(), compare=False)

    @classmethod
    def from_spellings(cls, values: Mapping[str, Sequence[str]]) -> Self:
        """Make the encoding of a model that lists only its variables' values."""
        return cls(tuple(Column.from_spellings(*item) for item in values.items()))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def valencies(self) -> tuple[int, ...]:
        return tuple(column.valency for column in self.columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The narrowest type that holds every code, that of an unseen value included."""
        return np.dtype(np.uint8 if max(self.valencies, default=0) < 256 else np.uint16)

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of the codes that holds each column."""
        return {name: position for position, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name in self.rows

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.index(name)]

    def index(self, name: str) -> int:
        """Return a column's position, or raise an InputError that says why it has none."""
        if name in self:
            return self.rows[name]
        for decision in self.decisions:
            if decision.column == name and decision.action == "ignored":
                raise InputError(f"Column {name!r} was left out with --ignore.")
            if decision.column == name and decision.action == "set aside":
                raise InputError(
                    f"Column {name!r} was set aside when the data was read ({decision.detail}). "
                    f"Read the data again with --keep {name!r}."
                )
        raise unknown_column(name, self.names)

    def select(self, names: Iterable[str]) -> Self:
        """Keep the named columns, in the order given."""
        return replace(self, columns=tuple(self[name] for name in names))

    def report(self) -> list[str]:
        """Tell the decisions, with the columns that share one on one line."""
        shared: dict[tuple[str, str], list[str]] = {}
        for decision in self.decisions:
            routine = _ROUTINE.get(decision.action)
            shared.setdefault((decision.action, routine or decision.detail), []).append(
                decision.column
            )
        return [
            f"{action.capitalize()} ({detail}): {', '.join(names[:_LISTED])}"
            + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")
            for (action, detail), names in shared.items()
        ]

    def encode(self, table: "pa.Table | pa.RecordBatch") -> Codes:
        """Match columns by name and values by spelling. An unseen value gets the code `valency`."""
        from alignflow.encoding.encode import encode

        return encode(self, table)

    def to_json(self, *, decisions: bool = True) -> dict[str, Any]:
        """Return plain data. Without the decisions, it is just what determines the codes."""
        record: dict[str, Any] = {"columns": [_column_json(column) for column in self.columns]}
        if self.pixels:
            record["pixels"] = {name: value for name, value in vars(self.pixels).items() if value}
        if decisions:
            record["decisions"] = [dict(vars(decision)) for decision in self.decisions]
        return record

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        try:
            if len({column["name"] for column in record["columns"]}) < len(record["columns"]):
                raise ValueError("two columns have the same name")
            return cls(
                tuple(_column_from_json(column) for column in record["columns"]),
                Pixels(**record["pixels"]) if "pixels" in record else None,
                tuple(Decision(**decision) for decision in record.get("decisions", ())),
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The stored encoding is damaged: {error}") from None


def unknown_column(name: str, known: Sequence[str]) -> InputError:
    close = difflib.get_close_matches(name, known, n=1)
    listed = ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else ".")
    hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed}"
    return InputError(f"There is no column {name!r}. {hint}")


def too_many_values(name: str) -> InputError:
    return InputError(
        f"Column {name!r} has more than {MAX_VALUES:,} values, the limit for one variable. "
        f"Leave it out with --ignore, or let it be bucketed or pooled."
    )


def _column_json(column: Column) -> dict[str, Any]:
    record = {"name": column.name, "kind": column.kind, "values": list(column.values)}
    return record | ({"edges": list(column.edges)} if column.edges else {})


def _column_from_json(record: Mapping[str, Any]) -> Column:
    edges = tuple(map(float, record.get("edges", ())))
    return Column(str(record["name"]), tuple(map(str, record["values"])), record["kind"], edges)
