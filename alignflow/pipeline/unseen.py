"""For analysis, a value that a model has not seen becomes one more value, so no event is lost."""

from dataclasses import replace

import numpy as np

from alignflow.model import Fud, Transform
from alignflow.storage.history import History


def name_unseen(history: History, fud: Fud) -> tuple[History, Fud]:
    """Add the value `(unseen)` to the columns where it occurs, and to all that depends on them."""
    columns, counts = list(history.encoding.columns), list(history.counts)
    widened = set()
    for index, column in enumerate(columns):
        if unseen := history.events - int(counts[index].sum()):
            columns[index] = replace(column, values=_widen(column.values))
            counts[index] = np.append(counts[index], unseen)
            widened.add(column.name)
    if not widened:
        return history, fud
    transforms = list(fud)
    for index, old in enumerate(transforms):
        if widened.intersection(old.underlying):
            edges = [(0, int(name in widened)) for name in old.underlying]
            table = np.pad(old.table.astype(np.uint16), edges, constant_values=old.valency)
            transforms[index] = Transform(old.name, old.underlying, table, _widen(old.values))
            widened.add(old.name)
    encoding = replace(history.encoding, columns=tuple(columns))
    return replace(history, encoding=encoding, counts=tuple(counts)), Fud(transforms)


def _widen(values: tuple[str, ...]) -> tuple[str, ...]:
    spelling = "(unseen)"
    while spelling in values:
        spelling = f"({spelling})"
    return *values, spelling
