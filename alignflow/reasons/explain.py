"""Reasons for any model and any data: for one row, for all, or as a file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from alignflow.cluster import Cluster
from alignflow.encoding.columns import Column, unknown_column
from alignflow.encoding.spelling import MISSING
from alignflow.errors import InputError
from alignflow.kernels.reasons import Indexes
from alignflow.model import Model
from alignflow.options import several
from alignflow.pipeline.progress import Progress, Step, quiet
from alignflow.pipeline.rows import raw_columns
from alignflow.pipeline.staging import naming
from alignflow.reading import Reading
from alignflow.reasons.boosted import BoostedTrees
from alignflow.reasons.explainer import Explainer, Reason
from alignflow.reasons.goal import Goal
from alignflow.reasons.importers import holds_trees, load_trees
from alignflow.reasons.induced import ModelExplainer
from alignflow.reasons.theory import Theory
from alignflow.reasons.trees import TreeExplainer, open_features
from alignflow.storage import files
from alignflow.storage.model_file import as_model

_TASK_ROWS = 8_192


@dataclass(frozen=True, kw_only=True)
class Question:
    """Which reasons to give. Each field is named after its command-line option.

    Any of `shorter`, `within`, `between` and `without` asks for a shorter reason.
    """

    shorter: bool = False
    within: float | None = None
    between: tuple[float, float] | None = None
    without: Sequence[str] = ()
    tries: int = 1
    seed: int = 0
    slice: bool = False
    one_hot: Sequence[str] = ()
    binary: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("without", "one_hot", "binary"):
            object.__setattr__(self, name, several(getattr(self, name)))
        if self.goal is None and self.tries != 1:
            raise InputError("There is only one direct reason. Use --tries with --shorter.")

    @property
    def goal(self) -> Goal | None:
        goal = Goal(self.within, self.between)
        return goal if self.shorter or self.without or goal != Goal() else None

    def answer(self, explainer: Explainer, cells: Indexes) -> Sequence[Reason | None]:
        if self.goal is None:
            return explainer.direct(cells)
        return explainer.shorter(
            cells, self.goal, without=self.without, tries=self.tries, seed=self.seed
        )


class Case(NamedTuple):
    """A model that is ready to be asked about some data."""

    explainer: Explainer
    shards: Sequence[Any]
    name: str

    def cells(self, shard: Any) -> Indexes:
        with naming(self.name):
            return self.explainer.cells(shard)

    def reason(self, row: int, question: Question) -> Reason:
        firsts = np.cumsum([0, *(shard.events for shard in self.shards)])
        if not 0 <= row < firsts[-1]:
            raise InputError(
                f"{self.name} has no row {row}: give --row from 0 to {firsts[-1] - 1}."
            )
        shard = int(firsts.searchsorted(row, "right")) - 1
        [found] = question.answer(
            self.explainer, self.cells(self.shards[shard])[[row - firsts[shard]]]
        )
        if found is None:
            raise InputError(
                f"No reason for row {row} can be proved without {', '.join(question.without)}. "
                "Leave out fewer columns, or allow a wider interval."
            )
        return found

    def tables(
        self, question: Question, cluster: Cluster, progress: Progress = quiet
    ) -> Iterator[pa.Table]:
        """Every row's reason in order, a batch at a time."""
        total, done = sum(shard.events for shard in self.shards), 0
        step = min(_TASK_ROWS, total // (4 * cluster.workers) + 1) if question.goal else _TASK_ROWS
        blocks = (
            cells[start : start + step]
            for cells in map(self.cells, self.shards)
            for start in range(0, len(cells), step)
        )
        for table in cluster.stream(partial(_table, self.explainer, question), blocks):
            yield table.add_column(0, "row", [done + np.arange(len(table))])
            done += len(table)
            progress(Step("explain", done, total))


def explain(model: Any, data: Any, row: int | None = None, **options: Any) -> Any:
    """Give the `Reason` for one row, counted from 0, or a list with that of every row.

    Args:
        model: one of ours, `BoostedTrees`, a model of XGBoost or LightGBM, or a file with any.
        data: a path or URL, or a pandas, Polars, Arrow or NumPy table.
        options: the fields of `Question`, such as `within=0.1`, and how to read the data.
    """
    question = Question(**{key: options.pop(key) for key in vars(Question()) if key in options})
    with open_case(model, data, question, Reading.of(**options), Cluster(1)) as case:
        if row is not None:
            return case.reason(row, question)
        return [r for s in case.shards for r in question.answer(case.explainer, case.cells(s))]


@contextmanager
def open_case(
    model: Any, data: Any, question: Question, reading: Reading, cluster: Cluster
) -> Iterator[Case]:
    """Load a model and read the data. For boosted trees, the data shows which columns have gaps."""
    if isinstance(model, Model) or (files.is_location(model) and not holds_trees(model)):
        if question.one_hot or question.binary:
            raise InputError("--one-hot and --binary describe the features of boosted trees.")
        loaded = as_model(model)
        _check_names(question.without, loaded.encoding.names)
        explainer = ModelExplainer(loaded, slices=question.slice)
        with explainer.open(data, reading, cluster) as shards:
            yield Case(
                explainer, shards, files.redact(data) if files.is_location(data) else "The data"
            )
        return
    if question.slice:
        raise InputError("Boosted trees have no slices. Leave out --slice.")
    trees = model if isinstance(model, BoostedTrees) else load_trees(model)
    others = {*reading.ignore, reading.label_column}
    columns = [name for name in raw_columns(data, reading) if name not in others]
    theory = Theory.infer(trees, columns, question.one_hot, question.binary)
    _check_names(question.without, [*columns, *theory.one_hot])
    with open_features(trees, theory, data, reading, cluster) as rows:
        gappy = [each.name for each in rows.encoding.columns if _has_gaps(each)]
        yield Case(TreeExplainer(trees, replace(theory, missing=gappy)), rows.batches, rows.name)


def _has_gaps(column: Column) -> bool:
    return not column.positions.keys().isdisjoint([MISSING, "NA", "None"])


def _check_names(names: Sequence[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown_column(name, known)


def _table(explainer: Explainer, question: Question, cells: Indexes) -> pa.Table:
    reasons = question.answer(explainer, cells)
    columns = {"prediction": pa.array(explainer.predict(cells))}
    if question.goal and not explainer.outputs.classes:
        for end, name in enumerate(("low", "high")):
            ends = [each and each.bound and each.bound[end] for each in reasons]
            columns[name] = pa.array(ends, pa.float64())
    columns["conditions"] = pa.array(
        [each and len(each.conditions) for each in reasons], pa.int32()
    )
    columns["reason"] = pa.array([each and str(each) for each in reasons], pa.string())
    return pa.table(columns)
