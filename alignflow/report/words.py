"""Values and figures as people say them."""

from collections.abc import Sequence

from alignflow.encoding import Column
from alignflow.encoding.spelling import MISSING, spell


def value(column: Column, code: int) -> str:
    if code == column.valency:
        return "a new value"
    text = column.values[code]
    return "missing" if text == MISSING and column.kind != "spelling" else text or "blank"


def span(column: Column, first: int, last: int) -> str:
    """A run of a bucketed column's intervals, counted from the lowest."""
    above, up_to = ("after", "until") if column.kind == "date" else ("over", "up to")
    low = [f"{above} {_edge(edge, column)}" for edge in column.edges[:first][-1:]]
    high = [f"{up_to} {_edge(edge, column)}" for edge in column.edges[last:][:1]]
    return ", ".join(low + high) or "any number"


def _edge(edge: float, column: Column) -> str:
    """Four digits stay ungrouped, since they may be a year."""
    large = column.kind == "number" and 1e4 <= abs(edge) < 1e15
    return f"{edge:,}".removesuffix(".0") if large else spell(edge, column.kind)


def either(texts: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def figure(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
