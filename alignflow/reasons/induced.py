"""Reasons for our own models: why a row is in its slice, or gets its prediction."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby, pairwise
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from alignflow.cluster import Cluster
from alignflow.encoding import Column, Encoding
from alignflow.encoding.spelling import MISSING, OTHER
from alignflow.errors import InputError
from alignflow.kernels.reasons import Indexes
from alignflow.model import Decomposition, Fud, Model
from alignflow.model.frames import Offset, pixel_in_window
from alignflow.model.readout import Readout
from alignflow.model.routing import UNDECIDED
from alignflow.pipeline.predict import WHOLE, Predictor
from alignflow.reading import Reading
from alignflow.reasons.circuit import Builder
from alignflow.reasons.conditions import Range, Scale
from alignflow.reasons.explainer import Explainer
from alignflow.reasons.goal import Outputs
from alignflow.storage.history import Shard

MAX_SLICES = 1 << 21

End = tuple[int, int]
"""Where a row stops: a node's position, and its derived state there or `UNDECIDED`."""


class ModelExplainer(Explainer):
    """Explains what `predict` gives: the prediction, or the slice if there is none or if asked.

    A free attribute ranges over the values that it had in training.
    """

    def __init__(self, model: Model, *, slices: bool = False) -> None:
        self._predictor = predictor = Predictor(model)
        self._ends: list[End] = []
        self._routes: dict[End, tuple[Mapping[str, Any], ...]] = {}
        readout = None if slices else model.readout
        classes = [] if slices or not predictor.classes else predictor.classes.to_pylist()
        wiring = _Wiring(predictor.encoding, readout.base if readout else [0])
        if readout:
            wiring.add_readout(readout)
            outputs = Outputs(readout.link, classes)
        else:
            outputs = self._add_choice(wiring, classes)
        self._cells_of = wiring.cells_of
        super().__init__(wiring.scales, wiring.builder, outputs)

    def open(
        self, data: Any, reading: Reading, cluster: Cluster
    ) -> AbstractContextManager[Sequence[Shard]]:
        return nullcontext(self._predictor.read(data, reading, cluster).shards)

    def cells(self, shard: Shard) -> Indexes:
        cells = np.empty((shard.events, len(self.scales)), np.int32)
        for position, (own, codes) in enumerate(zip(self._cells_of, shard.read(), strict=True)):
            cells[:, position] = own[codes]
        return cells

    def _add_choice(self, wiring: "_Wiring", classes: Sequence[Any]) -> Outputs:
        """The one score is the number of the slice, or of its commonest class."""
        tree = self._predictor.model.decomposition
        if not tree:
            return Outputs("choice", [WHOLE])
        counted = self._predictor.counted
        states = [sorted(node.label_counts) if counted else range(node.fud.volume) for node in tree]
        if sum(map(len, states)) > MAX_SLICES:
            raise InputError(f"The model has over {MAX_SLICES:,} slices, too many to explain.")
        self._ends = [(at, state) for at, own in enumerate(states) for state in (UNDECIDED, *own)]
        names, counts, _ = zip(*(self._predictor.slice_at(*end) for end in self._ends), strict=True)
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        chosen = np.argmax(counts, axis=1) if classes else np.array([numbers[n] for n in names])
        self._end = wiring.slicing(tree, self._ends)
        wiring.add_table(self._end, chosen[:, None])
        return Outputs("choice", classes or [*numbers])

    def _trace(self, values: Indexes) -> dict[str, Any]:
        if not self._ends:
            return {}
        if (end := self._ends[values[self._end]]) not in self._routes:  # Many rows share each.
            self._routes[end] = self._route(*end)
        return {"route": self._routes[end]}

    def _route(self, last: int, state: int) -> tuple[Mapping[str, Any], ...]:
        tree = self._predictor.model.decomposition
        states = [tree.condition(position) for position in tree.path(last)[1:]]
        if state != UNDECIDED:
            fud = tree[last].fud
            codes = zip(fud.derived, np.unravel_index(state, fud.shape), strict=True)
            states.append({name: fud[name].values[code] for name, code in codes})
        steps = zip(tree.path(last), states, strict=False)
        return tuple({"fud": tree[at].id, "state": own} for at, own in steps)


class _Wiring:
    """Adds a model's parts to a circuit whose attributes are its columns."""

    def __init__(self, encoding: Encoding, base: ArrayLike) -> None:
        self._encoding = encoding
        laid_out = [*map(_scale, encoding.columns)]
        self.scales = [scale for scale, _ in laid_out]
        self._codes_of = [np.array(codes) for _, codes in laid_out]
        self.cells_of = [*map(np.argsort, self._codes_of)]
        self.builder = Builder([*map(len, self.scales)], base)
        self._tables: dict[tuple[tuple[int, ...], bytes, int], int] = {}

    def add_readout(self, readout: Readout) -> None:
        variables: list[str | int] = [*readout.columns]
        for each in readout.slicings:
            variables += [self.slicing(each.tree, each.slices, at) for at in each.offsets or [None]]
        for variable, weights in zip(variables, readout.tables, strict=True):
            if weights.any():
                self.add_table(variable, weights)
        forest = readout.forest
        leaves, nodes = self.builder.leaves(forest.leaves), [0] * len(forest.variables)

        def made(reference: int) -> int:
            return nodes[reference] if reference >= 0 else leaves[~reference]

        for split in reversed(range(len(nodes))):
            test = self._view(variables[forest.variables[split]], readout.tests[split], 2)
            nodes[split] = self.builder.node(test, [*map(made, forest.children[split].tolist())])
        for root in forest.roots.tolist():
            self.builder.term(made(root))

    def add_table(self, variable: str | int, scores: Any) -> None:
        """A term with some scores for each code of a column or of a slicing."""
        if isinstance(variable, str):
            scores, groups = np.unique(scores, axis=0, return_inverse=True)
            variable = self._view(variable, groups.ravel(), len(scores))
        self.builder.term(self.builder.node(variable, self.builder.leaves(scores)))

    def slicing(
        self, tree: Decomposition, ends: Sequence[End], offset: Offset | None = None
    ) -> int:
        """The variable that says at which of the `ends` a row, or a window of an image, stops."""
        targets: list[dict[int, int]] = [{} for _ in tree]
        for number, (position, state) in enumerate(ends):
            targets[position][state] = ~number
        entry = 0
        for position in reversed(range(len(tree))):
            entry = self._fud(tree[position].fud, targets[position], offset)
            if (parent := tree[position].parent) is not None:
                targets[parent][tree.state_number(position)] = entry
        return self.builder.tree(entry, len(ends))

    def _fud(self, fud: Fud, targets: Mapping[int, int], offset: Offset | None) -> int:
        """Nodes that send each derived state to its target, testing one derived variable each."""
        columns = {name: pixel_in_window(name, offset) for name in fud.underlying}
        variables, gates, stop = {}, [], targets[UNDECIDED]
        for name in fud.underlying:
            codes = np.arange((valency := fud.valencies[name]) + 1)
            variables[name] = self._view(columns[name], codes % valency, valency)
            gates.append(self._view(columns[name], codes == valency, 2))
        for each in fud:
            if each.underlying[0] in fud or len(each.underlying) > 1:
                inputs = [variables[name] for name in each.underlying]
                variables[each.name] = self._table(inputs, each.table, each.valency)
            else:  # Read the column itself, so that a direct reason allows all that is merged here.
                table = np.append(each.table, each.table[0])
                variables[each.name] = self._view(columns[each.underlying[0]], table, each.valency)
        level = {state: targets[state] for state in sorted(targets) if state != UNDECIDED}
        for name, valency in zip(fud.derived[::-1], fud.shape[::-1], strict=True):
            prefixes = [key for key, _ in groupby(state // valency for state in level)]
            level = {
                prefix: self.builder.node(
                    variables[name], [level.get(prefix * valency + v, stop) for v in range(valency)]
                )
                for prefix in prefixes
            }
        entry = level.get(0, stop)
        for gate in gates:  # An unseen value in any input stops the row.
            entry = self.builder.node(gate, [entry, stop])
        return entry

    def _view(self, variable: str | int, by_code: Any, valency: int) -> int:
        """A function of one column's codes, or of one slicing's."""
        if isinstance(variable, str):
            variable = self._encoding.index(variable)
            by_code = by_code[self._codes_of[variable]]
        return self._table([variable], by_code, valency)

    def _table(self, inputs: Sequence[int], table: Any, valency: int) -> int:
        key = tuple(inputs), table.astype(np.uint16).tobytes(), valency
        if key not in self._tables:
            self._tables[key] = self.builder.table(inputs, table, valency)
        return self._tables[key]


def _scale(column: Column) -> tuple[Scale, list[int]]:
    """A column's cells, and the code of each."""
    special = () if column.kind == "spelling" else (OTHER, MISSING)
    extras = [column.positions[value] for value in special if value in column.positions]
    codes = [code for code in range(column.valency) if code not in extras]
    ranges, levels = [], []
    if column.edges:
        codes, edges = [*column.interval_codes], pairwise([-inf, *column.edges, inf])
        ranges = [Range(low, high, False, high < inf) for low, high in edges]
    elif column.kind in ("number", "date"):
        numbers = column.quantities(column.kind).tolist()
        codes.sort(key=numbers.__getitem__)
        ranges = [Range(numbers[code], numbers[code], True, True) for code in codes]
    else:
        levels = [column.values[code] for code in codes]
    other, missing = (each in special and each in column.positions for each in (OTHER, MISSING))
    kind = "date" if column.kind == "date" else "number"
    scale = Scale(column.name, ranges, levels, other, missing, kind, unseen=True)
    return scale, [*codes, *extras, column.valency]
