"""The domain theory: which of a boosted model's features make up each of the user's columns."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from alignflow.encoding import Column, Encoding
from alignflow.encoding.cells import Cells, to_texts
from alignflow.encoding.encode import encode_compact
from alignflow.encoding.notations import tidy
from alignflow.encoding.spelling import MISSING
from alignflow.errors import InputError
from alignflow.kernels.reasons import Floats, Indexes
from alignflow.reasons.boosted import BoostedTrees, Predicate
from alignflow.reasons.conditions import Range, Scale

_TRUTH = {"true": 1.0, "false": 0.0, None: math.nan}


@dataclass(frozen=True)
class Theory:
    """What the features stand for. Those that are not named here are numbers.

    Attributes:
        one_hot: for each categorical attribute, its 0/1 features and the level of each.
            At most one of them is 1.
        binary: the features that are 0 or 1.
        missing: the columns that may have gaps.
        columns: the data's name for each feature that it calls something else.
    """

    one_hot: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    binary: Collection[str] = ()
    missing: Collection[str] = ()
    columns: Mapping[str, str] = field(default_factory=dict)

    def column(self, feature: str) -> str:
        return self.columns.get(feature, feature)

    @classmethod
    def infer(
        cls,
        model: BoostedTrees,
        columns: Sequence[str],
        one_hot: Collection[str] = (),
        binary: Collection[str] = (),
    ) -> Self:
        """Match features to the data's columns.

        A feature `COLUMN_LEVEL` stands for a level if the data has `COLUMN` in its place, or if
        `COLUMN` is among `one_hot`. An entry of `binary` is `COLUMN`, or `COLUMN=LEVEL` if the data
        has that level for 1. Underscores match spaces, which LightGBM replaces.
        """
        if not model.named and len(columns) != len(model.features):
            raise InputError(
                f"The model's {len(model.features)} features have no names, and the data has "
                f"{len(columns)} columns. Leave out the others with --ignore or --label."
            )
        spelled = {name.replace(" ", "_"): name for name in columns} | {n: n for n in columns}
        found = spelled if model.named else dict(zip(model.features, columns, strict=True))
        # A feature that is cut anywhere but between 0 and 1 is no indicator, whatever its name.
        others = {t.feature for t in model.tests if t.op == "in" or not 0 <= t.operand <= 1}
        declared = {name: name for name in one_hot}
        groups: dict[str, dict[str, str]] = {}
        for feature in (name for name in model.features if name not in others):
            name = found.get(feature, feature)
            owners = declared if feature in found else spelled
            cuts = [at for at, mark in enumerate(name) if mark == "_" and name[:at] in owners]
            if cuts:
                groups.setdefault(owners[name[: cuts[-1]]], {})[feature] = name[cuts[-1] + 1 :]
        renamed = {feature: found[feature] for feature in model.features if feature in found}
        features, flags = {column: feature for feature, column in renamed.items()}, {*binary}
        for entry in flags - {*features}:
            if (pair := entry.partition("="))[0] in features:
                groups[pair[0]] = {features[pair[0]]: pair[2]}
                flags.remove(entry)
        if unmatched := sorted({*one_hot} - {*groups} | flags - {*features}):
            raise InputError(f"The model has no features for {unmatched[0]!r}. Check the name.")
        return cls(groups, [features[column] for column in flags], columns=renamed)


@dataclass(frozen=True)
class Attribute:
    """One of the user's columns, as the model sees it.

    Attributes:
        values: for each of its features, a value that it has in each cell.
        indicators: for a one-hot attribute, the column of each level.
    """

    scale: Scale
    values: Mapping[str, Floats]
    indicators: Sequence[str] = ()
    tiny: float = 0.0

    def cells(self, batch: pa.Table, present: Collection[str]) -> Indexes:
        """Each row's cell. A one-hot attribute may come as its own column, or as its indicators."""
        scale = self.scale
        is_coded = any(name in present for name in self.indicators if name != scale.name)
        for name in self.indicators if is_coded else [scale.name]:
            if name not in present:
                raise InputError(f"The model reads the column {name!r}, which the data lacks.")
        if is_coded:
            flags = np.array([_numbers(batch, name) for name in self.indicators])
            if not np.all((flags == 0) | (flags == 1)) or flags.sum(axis=0).max() > 1:
                raise InputError(
                    f"The columns of {scale.name!r} must be 0 or 1, with at most one 1."
                )
            return np.where(flags.any(axis=0), flags.argmax(axis=0), len(flags)).astype(np.int32)
        cells, gaps = self._levels(batch) if scale.other else self._numbers(batch)
        if not self.indicators and gaps.any():
            if not scale.missing:
                raise InputError(
                    f"Column {scale.name!r} has gaps. List it in the theory's `missing`."
                )
            cells[gaps] = len(scale) - 1
        return np.asarray(cells, np.int32)

    def _numbers(self, batch: pa.Table) -> tuple[Any, Any]:
        [values], numbers = self.values.values(), _numbers(batch, self.scale.name)
        gaps = np.isnan(numbers)
        if self.scale.levels and not np.all(gaps | (numbers == 0) | (numbers == 1)):
            raise InputError(f"Column {self.scale.name!r} is binary, so it must hold 0 or 1.")
        with np.errstate(over="ignore"):
            numbers = np.where(np.abs(numbers) <= self.tiny, 0, numbers).astype(values.dtype)
        return values.searchsorted(numbers, "right") - 1, gaps

    def _levels(self, batch: pa.Table) -> tuple[Any, Any]:
        """Match levels as the readers tidy them. What pandas reads as a gap is one here too."""
        name, count = self.scale.name, len(self.scale.levels)
        spellings = [text or MISSING for text in tidy(to_texts(self.scale.levels)).to_pylist()]
        if len(set(spellings)) < count:
            raise InputError(
                f"Two levels of {name!r} differ only in spaces or capitals. Merge them."
            )
        values = tuple(dict.fromkeys([*spellings, MISSING, "NA", "None"]))
        encoding = Encoding((Column(name, values, "text"),))
        [codes] = encode_compact(encoding, [batch.select([name])], len(batch))
        gaps = (codes >= count) & (codes < len(values))
        gap_cell = spellings.index(MISSING) if MISSING in spellings else count
        return np.where(gaps, gap_cell, np.minimum(codes, count)), gaps


def attributes_of(
    model: BoostedTrees, theory: Theory, tests: Sequence[Predicate]
) -> list[Attribute]:
    """The attributes that some of these tests read, in the order of the model's features."""
    owners = {feature: name for name, group in theory.one_hot.items() for feature in group}
    by_feature: dict[str, list[Predicate]] = {feature: [] for feature in model.features}
    for test in tests:
        by_feature[test.feature].append(test)
    found: dict[str, Attribute] = {}
    for feature in filter(by_feature.get, model.features):
        name = owners.get(feature) or theory.column(feature)
        missing = name in theory.missing
        gap = [math.nan] * missing
        if feature in owners:
            group = theory.one_hot[name]
            values = dict(zip(group, np.eye(len(group), len(group) + 1), strict=True))
            scale = Scale(name, levels=[*group.values()], other=True)
            found[name] = Attribute(scale, values, [*map(theory.column, group)])
        elif levels := model.categories.get(feature):
            scale = Scale(name, levels=[*levels.values()], other=True, missing=missing)
            found[name] = Attribute(scale, {feature: np.array([*levels, -1.0, *gap])})
        elif feature in theory.binary or feature in model.binary:
            scale = Scale(name, levels=["0", "1"], missing=missing)
            found[name] = Attribute(scale, {feature: np.array([0.0, 1.0, *gap])})
        else:
            found[name] = _numerical(name, by_feature[feature], model, missing)
    return [*found.values()]


def _numerical(
    name: str, tests: Sequence[Predicate], model: BoostedTrees, missing: bool
) -> Attribute:
    """Cut the line at every threshold. Each cell is known by the least number in it."""
    precision = np.float32 if model.single else np.float64
    points = [(test.operand, test.op) for test in tests]
    points += [(0.0, "==") for test in tests if test.zero is not None]
    cuts = {precision(-math.inf): (-math.inf, False)}
    for threshold, op in points:
        at = precision(threshold)
        if op in (">=", "<", "=="):
            cuts.setdefault(at, (float(threshold), True))
        if op in (">", "<=", "==") and at < math.inf:
            cuts.setdefault(np.nextafter(at, precision(math.inf)), (float(threshold), False))
    starts = sorted(cuts)
    lows = [cuts[start] for start in starts]
    ranges = [
        Range(low, high, closed, not next_closed)
        for (low, closed), (high, next_closed) in zip(
            lows, [*lows[1:], (math.inf, True)], strict=True
        )
    ]
    scale = Scale(name, ranges, missing=missing, ordered=all(op != "==" for _, op in points))
    values: Any = np.array(starts + [math.nan] * missing, precision)
    return Attribute(scale, {tests[0].feature: values}, tiny=model.tiny)


def _numbers(batch: pa.Table, name: str) -> Floats:
    cells = Cells.of(name, batch[name])
    entries = cells.entries
    if cells.strays is not None and cells.weights[cells.strays].any():
        raise InputError(f"Column {name!r} has text among its numbers. Correct or blank it.")
    if cells.kind != "number":
        cells = cells.spelled()
        texts = cells.entries.to_pylist()
        if odd := next((text for text in texts if text not in _TRUTH), None):
            raise InputError(
                f"Column {name!r} holds {odd!r}, but the model takes a number there. "
                f"Code it as for training, or name the level that is 1: --binary '{name}=LEVEL'."
            )
        entries = np.array([_TRUTH[text] for text in texts])
    return cells.expand(entries)
