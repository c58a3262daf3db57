"""What a column holds, decided from all its cells although they are met a batch at a time.

Each batch is read in the likeliest notation, and leaves evidence that adds up. Should the
total favour a notation under which some batch would have read differently, all are read again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from alignflow.encoding import notations
from alignflow.encoding.cells import Cells, Numbers, blank, to_arrow, to_numpy
from alignflow.encoding.notations import COMMA, DATES, MONTH_FIRST, NUMBERS, POINT, TEXT
from alignflow.errors import InputError
from alignflow.reading import Reading

Mask = NDArray[np.bool_]

STRAY_SHARE = 0.02
"""A column of numbers or dates may have one other cell, or this share of them."""


@dataclass(frozen=True)
class Rule:
    """How a column may be read: in which notations, best first. With none, letter for letter."""

    notations: tuple[str, ...]
    date_format: str | None = None
    declared: bool = False

    @classmethod
    def of(cls, kind: str | None, reading: Reading) -> Self:
        """Make the rule for a declared type or a fitted kind, or for a column of unknown type."""
        numbers = {None: NUMBERS, ".": (POINT,), ",": (COMMA,)}[reading.decimal]
        allowed = {None: (*numbers, *DATES, TEXT), "number": numbers, "date": DATES, "spelling": ()}
        return cls(allowed.get(kind, (TEXT,)), reading.date_format, declared=kind is not None)

    @property
    def kind(self) -> Literal["spelling", "text", "number", "date"]:
        """The kind of column that the first notation gives."""
        return _kind_of(self.notations[0]) if self.notations else "spelling"


@dataclass(frozen=True)
class Evidence:
    """What some cells of a column say about its notation."""

    viable: frozenset[str]
    """The notations that read every quantity: each cell that is a number or a date in any."""
    agreeing: frozenset[str]
    """The notations that give just what the cells were read as."""
    quantities: int = 0
    strays: int = 0
    """The cells that are neither quantities nor missing."""
    stray: str | None = None
    doubt: str | None = None
    """A cell on which the viable notations differ."""
    units: frozenset[str] = frozenset()

    def __add__(self, other: Self) -> "Evidence":
        return Evidence(
            self.viable & other.viable,
            self.agreeing & other.agreeing,
            self.quantities + other.quantities,
            self.strays + other.strays,
            min(filter(None, (self.stray, other.stray)), default=None),
            self.doubt or other.doubt,
            self.units | other.units,
        )

    def narrow(self, rule: Rule) -> Rule:
        """Keep those of a rule's notations that are still possible, all of one kind."""
        viable = tuple(name for name in rule.notations if name in self.viable and name != TEXT)
        few_strays = self.strays <= max(1, STRAY_SHARE * (self.quantities + self.strays))
        likely = viable and self.quantities and few_strays and len(self.units) <= 1
        if TEXT in rule.notations and not likely:
            return replace(rule, notations=(TEXT,))
        return replace(rule, notations=viable)


def interpret(cells: Cells, rule: Rule) -> tuple[Cells, Evidence]:
    """Read one batch of a column in the best notation that its own cells allow."""
    everything = frozenset(rule.notations)
    if not rule.notations:
        return cells, Evidence(everything, everything)
    if cells.kind != "text":
        if own := frozenset(name for name in everything if _kind_of(name) == cells.kind):
            present = cells.count(~np.isnan(cells.entries))
            possible = own if present else everything
            return cells, Evidence(possible, possible, present)
        cells = cells.spelled()
    if rule.notations == (TEXT,):
        return _tidied(cells), Evidence(everything, everything)
    readings, strays, evidence = _read_quantities(cells, rule)
    if not evidence.quantities and not evidence.strays:
        all_missing = _tidied(cells).entries.null_count == len(cells.entries)
        agreeing = everything if all_missing else everything - {TEXT}
        return _unread(cells, None), replace(evidence, agreeing=agreeing)
    best = next(iter(evidence.narrow(rule).notations), None)
    if best == TEXT:
        return _tidied(cells), replace(evidence, agreeing=frozenset([TEXT]))
    if best is None or best not in readings:
        return _unread(cells, strays), evidence
    read = cells.holding(_kind_of(best), readings[best], strays)
    return read, _compared(cells, readings, best, evidence)


def settle(rules: Mapping[str, Rule], evidence: Mapping[str, Evidence]) -> dict[str, Rule]:
    """Narrow the rules by the evidence of all the cells.

    A column that reads well in two notations follows the columns that read in only one of them.
    """
    narrowed = {name: evidence[name].narrow(rule) for name, rule in rules.items()}
    attested = {rule.notations[0] for rule in narrowed.values() if len(rule.notations) == 1}
    for name, rule in narrowed.items():
        if rules[name].notations and not rule.notations:
            raise InputError(
                f"Column {name!r} mixes two ways to write a {rules[name].kind}. "
                "Say which to read with --decimal or --date-format."
            )
        followed = tuple(notation for notation in rule.notations if notation in attested)
        if len(followed) == 1:
            narrowed[name] = replace(rule, notations=followed)
    return narrowed


def is_settled(rule: Rule, evidence: Evidence) -> bool:
    """Say whether every batch was read as the narrowed rule asks."""
    return not rule.notations or rule.notations[0] in evidence.agreeing


def in_doubt(rule: Rule, evidence: Evidence) -> bool:
    """Say whether a settled column could mean two things."""
    return evidence.doubt is not None and not evidence.agreeing.issuperset(rule.notations)


def refuse_doubt(name: str, rule: Rule, evidence: Evidence, semicolons: bool = False) -> None:
    """Raise an InputError for a column in doubt.

    A point is read as programs mean it, except among the `semicolons` that go with decimal commas.
    """
    if not evidence.doubt or not in_doubt(rule, evidence):
        return
    if MONTH_FIRST in rule.notations:
        mark = "/" if "/" in evidence.doubt else "-"
        raise InputError(
            f"Column {name!r} has dates such as {evidence.doubt!r}, where the day or the month "
            f"may come first. Say which, for example with --date-format %d{mark}%m{mark}%Y."
        )
    if "," in evidence.doubt or semicolons:
        raise InputError(
            f"Column {name!r} has numbers such as {evidence.doubt!r}, where the mark may be for "
            "decimals or for thousands. Name the decimal mark with --decimal ',' or --decimal '.'."
        )


def _kind_of(notation: str) -> Literal["text", "number", "date"]:
    return "number" if notation in NUMBERS else "date" if notation in DATES else "text"


def _tidied(cells: Cells) -> Cells:
    return cells.holding("text", notations.tidy(_used_entries(cells)))


def _unread(cells: Cells, strays: Mask | None) -> Cells:
    return cells.holding("number", np.full(len(cells.entries), np.nan), strays)


def _used_entries(cells: Cells) -> pa.Array:
    return (
        cells.entries if cells.index is None else blank(cells.entries, to_arrow(cells.weights == 0))
    )


def _read_quantities(cells: Cells, rule: Rule) -> tuple[dict[str, Numbers], Mask | None, Evidence]:
    """Return what each notation reads, which entries none can read, and the evidence."""
    texts, exact = _used_entries(cells), not rule.declared
    plain = notations.read_plain(texts, exact) if POINT in rule.notations else None
    if plain is None:
        texts = notations.without_missing_numbers(notations.tidy(texts))
        plain = notations.read_plain(texts, exact) if POINT in rule.notations else None
    readings = plain or (notations.read_numbers(texts, exact) if rule.kind == "number" else {})
    if not plain and not set(DATES).isdisjoint(rule.notations):
        readings |= notations.read_dates(texts, rule.date_format)
    readings = {name: readings[name] for name in rule.notations if name in readings}

    unread = {name: np.isnan(values) for name, values in readings.items()}
    unreadable = np.logical_and.reduce([np.ones(len(texts), bool), *unread.values()])
    strays = unreadable & to_numpy(texts.is_valid())
    viable = [name for name in readings if np.array_equal(unread[name], unreadable)]
    evidence = Evidence(
        frozenset(rule.notations if unreadable.all() else viable),
        frozenset(rule.notations) - {TEXT},
        quantities=cells.count(~unreadable),
        strays=cells.count(strays),
        stray=notations.least(texts, strays),
        units=frozenset() if plain else notations.units_in(texts, ~unreadable),
    )
    return readings, strays if evidence.strays else None, evidence


def _compared(
    cells: Cells, readings: Mapping[str, Numbers], best: str, evidence: Evidence
) -> Evidence:
    """Record which notations give the same values as the best, and a cell where one does not."""
    if not evidence.quantities:
        return evidence
    agreeing, doubt = {best}, None
    for name in evidence.viable - {best}:
        differing = (readings[name] != readings[best]) & ~np.isnan(readings[best])
        if differing.any():
            doubt = cells.entries[int(differing.argmax())].as_py()
        else:
            agreeing.add(name)
    return replace(evidence, agreeing=frozenset(agreeing), doubt=doubt)
