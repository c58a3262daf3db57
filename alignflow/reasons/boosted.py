"""Boosted trees as plain records, which can be written by hand or imported."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from alignflow.kernels.reasons import Flags, Floats
from alignflow.reasons.goal import Link

COMPARISONS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
}


class Predicate(NamedTuple):
    """A comparison of a feature with a threshold, or `in` with a set of category codes.

    `missing` is the answer for a missing value. `zero`, if given, is the answer for 0.
    """

    feature: str
    op: str
    operand: Any
    missing: bool = False
    zero: bool | None = None

    def answers(self, values: Floats) -> Flags:
        """Thresholds are rounded to the precision of the values."""
        if self.op == "in":
            passed = np.isin(values, [*self.operand])
        else:
            passed = COMPARISONS[self.op](values, values.dtype.type(self.operand))
        if self.zero is not None:
            passed[values == 0] = self.zero
        passed[np.isnan(values)] = self.missing
        return passed


Tree: TypeAlias = "Split | float"


@dataclass(frozen=True, eq=False)
class Split:
    test: Predicate
    if_false: Tree
    if_true: Tree


@dataclass(frozen=True)
class BoostedTrees:
    """A score is `base` plus the leaf that a row reaches in each tree.

    Attributes:
        features: in the order of the model's columns.
        base: one number, or under softmax one for each class.
        outputs: under softmax, the class that each tree adds to.
        categories: the features that are tested with `in`, and the level that each code stands for.
        binary: the features that the model knows to be 0 or 1.
        single: whether values and thresholds are compared in single precision.
        tiny: values this near to 0 count as 0.
        named: False if the features have no names of their own, and go by position.
    """

    features: Sequence[str]
    trees: Sequence[Tree]
    base: float | Sequence[float] = 0.0
    link: Link = "identity"
    outputs: Sequence[int] = ()
    categories: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    binary: Sequence[str] = ()
    single: bool = False
    tiny: float = 0.0
    named: bool = True

    @cached_property
    def tests(self) -> tuple[Predicate, ...]:
        """The distinct tests, in order of first sight."""
        return tuple({split.test: None for tree in self.trees for split in splits_of(tree)})

    def __repr__(self) -> str:
        return f"BoostedTrees({len(self.trees)} trees over {len(self.features)} features)"


def splits_of(tree: Tree) -> Iterator[Split]:
    """Depth first: a split, then its false side, then its true side."""
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), Split):
            yield node
            waiting += [node.if_true, node.if_false]
