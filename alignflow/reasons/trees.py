"""Reasons for boosted trees. Each distinct test is a variable, and a table over cells."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from operator import or_
from typing import Any

import numpy as np

from alignflow.cluster import Cluster
from alignflow.encoding.notations import is_quantity
from alignflow.errors import InputError
from alignflow.kernels.reasons import Flags, Floats, Indexes
from alignflow.pipeline.rows import Rows, open_rows, raw_columns
from alignflow.pipeline.staging import Staged
from alignflow.reading import Reading
from alignflow.reasons.boosted import COMPARISONS, BoostedTrees, Predicate, Split, Tree, splits_of
from alignflow.reasons.circuit import Builder
from alignflow.reasons.conditions import Condition
from alignflow.reasons.explainer import Explainer
from alignflow.reasons.goal import Outputs
from alignflow.reasons.theory import Theory, attributes_of

_NUMBERS = Theory()


class TreeExplainer(Explainer):
    """`tests` are the model's variables in order of first sight: literal 1 is `tests[0]`."""

    def __init__(self, model: BoostedTrees, theory: Theory = _NUMBERS) -> None:
        self._model, self._theory = model, theory
        # Where no value can be missing, tests that differ only in their default are the same.
        gappy = {name for name in model.features if theory.column(name) in theory.missing}
        plain = {t: t if t.feature in gappy else t._replace(missing=False) for t in model.tests}
        self.tests = tuple(dict.fromkeys(plain.values()))
        for test in self.tests:
            _check(model, test)
        self._attributes = attributes_of(model, theory, self.tests)
        owners = {name: at for at, each in enumerate(self._attributes) for name in each.values}
        self._owners = np.array([owners[test.feature] for test in self.tests], int)
        self._answers = [
            test.answers(self._attributes[owners[test.feature]].values[test.feature])
            for test in self.tests
        ]
        scales, base = [each.scale for each in self._attributes], np.atleast_1d(model.base)
        builder = Builder([*map(len, scales)], base)
        numbers = {
            test: builder.table([owners[test.feature]], answers, 2)
            for test, answers in zip(self.tests, self._answers, strict=True)
        }
        self._variables = np.array([*numbers.values()], int)
        variables = {test: numbers[plain[test]] for test in plain}
        units = np.eye(len(base))[[*model.outputs] or [0] * len(model.trees)]
        for tree, unit in zip(model.trees, units, strict=True):
            _add_tree(builder, tree, variables, unit)
        classes = range(len(base) if model.link == "softmax" else 0)
        super().__init__(scales, builder, Outputs(model.link, classes))

    @contextmanager
    def open(self, data: Any, reading: Reading, cluster: Cluster) -> Iterator[Sequence[Staged]]:
        with open_features(self._model, self._theory, data, reading, cluster) as rows:
            yield rows.batches

    def cells(self, shard: Staged) -> Indexes:
        batch = shard.load()
        present = dict.fromkeys(batch.column_names)
        cells = np.empty((shard.events, len(self.scales)), np.int32)
        for position, attribute in enumerate(self._attributes):
            cells[:, position] = attribute.cells(batch, present)
        return cells

    def representation(self, row: Indexes) -> tuple[int, ...]:
        """The literal that one row of cells has for every variable."""
        passed = (each[row[at]] for each, at in zip(self._answers, self._owners, strict=True))
        return tuple(number if holds else -number for number, holds in enumerate(passed, 1))

    def conditions(self, literals: Iterable[int]) -> tuple[Condition, ...]:
        """Literals in words, with one condition for each attribute that they test."""
        allowed = [scale.domain for scale in self.scales]
        for literal in literals:
            if not 1 <= abs(literal) <= len(self.tests):
                raise InputError(f"The model has no variable {abs(literal)}.")
            allowed[self._owners[abs(literal) - 1]] &= self._allowed_by(literal)
        if not all(map(np.any, allowed)):
            raise InputError("These literals contradict each other.")
        return self._conditions(np.concatenate([self._domain[:0], *allowed])[None])[0]

    def _trace(self, values: Indexes) -> dict[str, Any]:
        answers = values[self._variables]
        met = np.flatnonzero(answers >= 0)
        return {"literals": tuple(((met + 1) * (2 * answers[met] - 1)).tolist())}

    def _literals(self, box: Flags) -> tuple[int, ...]:
        """The literals that a box implies, less each that follows from the rest."""
        outside = _bits(~box)
        implied = [(literal, bars) for literal, bars in self._barring if bars & outside == bars]
        tighter = [*accumulate((bars for _, bars in implied), or_, initial=0)]
        kept, looser = [], 0
        for (literal, bars), before in zip(implied[::-1], tighter[-2::-1], strict=True):
            if bars & ~(before | looser):
                kept.append(literal)
                looser |= bars
        return tuple(sorted(kept, key=abs))

    def _allowed_by(self, literal: int) -> Flags:
        return np.asarray(self._answers[abs(literal) - 1] == (literal > 0))

    @cached_property
    def _barring(self) -> list[tuple[int, int]]:
        """Every literal, tightest first, with a bit for each cell of a box that it rules out."""
        pairs = (
            (literal, _bits(~self._allowed_by(literal)) << start)
            for number, start in enumerate(self._starts[self._owners].tolist(), 1)
            for literal in (number, -number)
        )
        return sorted(pairs, key=lambda pair: -pair[1].bit_count())


def open_features(
    model: BoostedTrees, theory: Theory, data: Any, reading: Reading, cluster: Cluster
) -> AbstractContextManager[Rows]:
    """Read the columns that the model may need. Levels that are not numbers stay as spelled."""
    levels = {theory.column(name): codes.values() for name, codes in model.categories.items()}
    levels |= {name: group.values() for name, group in theory.one_hot.items()}
    wanted = {*theory.one_hot, *map(theory.column, model.features)}
    columns = raw_columns(data, reading)
    keep = tuple(name for name in columns if name in wanted)
    texts = (name for name in keep if not all(map(is_quantity, levels.get(name, ()))))
    narrowed = replace(
        reading,
        label=None,
        labels=None,
        as_is=False,
        blank_rows=True,
        keep=keep,
        ignore=tuple(name for name in columns if name not in wanted),
        types=(*(f"{name}=text" for name in texts), *reading.types),
    )
    return open_rows(data, narrowed, cluster=cluster)


def _bits(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def _check(model: BoostedTrees, test: Predicate) -> None:
    is_categorical = test.feature in model.categories
    if test.feature not in model.features:
        raise InputError(f"A tree tests {test.feature!r}, which is not among the features.")
    if test.op not in COMPARISONS and not (test.op == "in" and is_categorical):
        raise InputError(f"Test {test.feature!r} with one of {' '.join(COMPARISONS)}.")


def _add_tree(builder: Builder, tree: Tree, variables: dict[Predicate, int], unit: Floats) -> None:
    nodes: dict[Split, int] = {}

    def made(node: Tree) -> int:
        return nodes[node] if isinstance(node, Split) else builder.leaf(unit * node)

    for split in reversed([*splits_of(tree)]):
        children = made(split.if_false), made(split.if_true)
        nodes[split] = builder.node(variables[split.test], children)
    builder.term(made(tree))
