"""The JSON format of the reference implementation (github.com/caiks), as plain data.

A file holds a list of transforms, which is a fud, or the `nodes` and `paths` of a decomposition.
Variables and values are matched by spelling. Values are put in value order, both ways.
"""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Column, Encoding
from alignflow.encoding.spelling import MISSING, spell, value_order
from alignflow.errors import InputError
from alignflow.model import Decomposition, Fud, Model, Node, Transform
from alignflow.model.names import halves, name_order

Values = tuple[str, ...]


def from_json(record: Any) -> Model:
    system: dict[str, Values] = {}
    if isinstance(record, list):
        tree = Decomposition([Node(_read_fud(record, system))])
    elif isinstance(record, dict) and {"nodes", "paths"} <= record.keys():
        tree = _read_tree(record["nodes"], record["paths"], system)
    else:
        raise InputError("it holds neither a list of transforms nor `nodes` and `paths`")
    encoding = Encoding(tuple(_column(name, system[name]) for name in tree.union.underlying))
    return Model(encoding, tree, bare=isinstance(record, list))


def _column(name: str, values: Values) -> Column:
    """Values that are all plain numbers match by size, so that a cell `7.0` still finds `7`."""
    numbers = [value for value in values if value != MISSING]
    is_plain = (value_order(value)[0] and spell(float(value)) == value for value in numbers)
    if numbers and all(is_plain) and not halves(name):  # Pairs name pixels.
        return Column(name, values, "number")
    return Column.from_spellings(name, values)


def _read_history(
    history: Mapping[str, Any], place: str
) -> tuple[dict[str, Values], NDArray[np.int64]]:
    """The variables' values as listed, and the indexes into them, one row for each variable."""
    listed = {entry["var"]: tuple(entry["values"]) for entry in history["hsystem"]}
    if len(listed) != len(history["hsystem"]):
        raise InputError(f"{place} lists a variable twice")
    for name, values in listed.items():
        if not {type(name), *map(type, values)} <= {str} or len(set(values)) != len(values):
            raise InputError(f"in {place}, the values of {name} are not distinct texts")
        "".join((name, *values)).encode()  # JSON can spell half a character, which Arrow refuses.
    rows = history["hstates"]
    if set(map(len, rows)) != {len(listed)}:
        raise InputError(f"{place} needs rows with one entry for each variable")
    indexes = np.array(rows).T
    valencies = np.array([len(values) for values in listed.values()])
    if listed and not (
        indexes.dtype.kind == "i"
        and indexes.ndim == 2
        and np.all((indexes >= 0) & (indexes < valencies[:, None]))
    ):
        raise InputError(f"{place} has an index that is out of range or not a whole number")
    return listed, indexes


def _read_fud(records: Iterable[Mapping[str, Any]], system: dict[str, Values]) -> Fud:
    return Fud([_read_transform(record, system) for record in records])


def _read_transform(record: Mapping[str, Any], system: dict[str, Values]) -> Transform:
    """Read one transform, and note its variables' values in `system`."""
    if not isinstance(record["derived"], list) or len(record["derived"]) != 1:
        raise InputError(f"a transform must derive exactly one variable, not {record['derived']}")
    derived = record["derived"][0]
    place = f"the transform of {derived}"
    listed, indexes = _read_history(record["history"], place)
    if derived not in listed or len(listed) < 2:
        raise InputError(f"{place} needs a column for that variable and at least one other")
    codes = {}
    for (name, values), row in zip(listed.items(), indexes, strict=True):
        if system.get(name) != values:
            ordered, ranks = _in_order(values)
            if system.setdefault(name, ordered) != ordered:
                raise InputError(f"{place} gives {name} other values than it has elsewhere")
            row = ranks[row]
        codes[name] = row
    underlying = tuple(sorted(listed.keys() - {derived}, key=name_order))
    shape = [len(system[name]) for name in underlying]
    if math.prod(shape) > indexes.shape[1]:
        raise InputError(f"{place} lacks a row for some state of its underlying variables")
    cells = tuple(codes[name] for name in underlying)
    table = np.full(shape, -1)
    table[cells] = codes[derived]
    if np.any(table[cells] != codes[derived]):
        raise InputError(f"{place} has conflicting rows")
    if table.min() < 0:
        raise InputError(f"{place} lacks a row for some state of its underlying variables")
    return Transform(derived, underlying, table, system[derived])


def _read_tree(
    pairs: Sequence[Any], paths: Sequence[Sequence[int]], system: dict[str, Values]
) -> Decomposition:
    nodes = [Node(_read_fud(fud, system)) for _, fud in pairs]
    if empty := [position for position, node in enumerate(nodes) if not node.fud]:
        raise InputError(f"node {empty[0]} has no transforms")
    children = _read_paths(paths, len(nodes))
    placed: list[Node] = []
    # Taking the lowest fud id first restores the order in which the fuds were made.
    waiting: list[tuple[Any, int, int | None]] = [((), children[None][0], None)]
    while waiting:
        _, position, parent = heapq.heappop(waiting)
        above = Fud() if parent is None else placed[parent].fud
        state = _read_state(pairs[position][0], above, f"the state of node {position}")
        for child in children.get(position, ()):
            heapq.heappush(waiting, (name_order(nodes[child].id), child, len(placed)))
        placed.append(Node(nodes[position].fud, parent, state))
    return Decomposition(placed)


def _read_paths(paths: Sequence[Sequence[int]], nodes: int) -> dict[int | None, list[int]]:
    """The children of each position. The root is the child of None."""
    parents: dict[int, int | None] = {}
    children: dict[int | None, list[int]] = {}
    for path in paths:
        steps: list[Any] = [None, *path]
        for parent, child in pairwise(steps):
            if type(child) is not int or not 0 <= child < nodes:
                raise InputError(f"a path holds {child!r}, which is not the position of a node")
            if child not in parents:
                children.setdefault(parent, []).append(child)
            if parents.setdefault(child, parent) != parent:
                raise InputError(f"the paths reach node {child} in two ways")
    if len(children.get(None, ())) != 1 or len(parents) != nodes:
        raise InputError("the paths must reach every node from exactly one root")
    return children


def _read_state(history: Mapping[str, Any], parent: Fud, place: str) -> tuple[int, ...]:
    listed, indexes = _read_history(history, place)
    state = {name: listed[name][row[0]] for name, row in zip(listed, indexes, strict=True)}
    if (
        indexes.shape[1] != 1
        or state.keys() != set(parent.derived)
        or any(value not in parent[name].values for name, value in state.items())
    ):
        raise InputError(f"{place} is not a state of its parent's derived variables")
    return tuple(parent[name].values.index(state[name]) for name in parent.derived)


def to_json(model: Model) -> Any:
    tree = model.decomposition
    if not tree:
        raise InputError("The model has no fuds, and the reference format needs at least one.")
    if model.bare:
        return _write_fud(model, tree[0].fud)
    # A node's children take consecutive positions, then each child's descendants in turn.
    order, waiting = [0], [0]
    while waiting:
        children = sorted(tree.children[waiting.pop()], key=lambda child: tree[child].state)
        order += children
        waiting += reversed(children)
    written = {position: place for place, position in enumerate(order)}
    leaves = [position for position in order if not tree.children[position]]
    return {
        "nodes": [
            [_write_state(tree.condition(position)), _write_fud(model, tree[position].fud)]
            for position in order
        ],
        "paths": sorted([written[position] for position in tree.path(leaf)] for leaf in leaves),
    }


def _write_state(state: Mapping[str, str]) -> dict[str, Any]:
    system = [{"var": name, "values": [value]} for name, value in state.items()]
    return {"hsystem": system, "hstates": [[0] * len(state)]}


def _write_fud(model: Model, fud: Fud) -> list[dict[str, Any]]:
    system = {name: _in_order(model.values(name)) for name in fud.variables}
    records = []
    for transform in fud:
        cells = np.indices(transform.table.shape).reshape(transform.table.ndim, -1)
        codes = dict(zip(transform.underlying, cells, strict=True))
        codes[transform.name] = transform.table.ravel()
        names = sorted(codes, key=name_order)
        rows = np.array([system[name][1][codes[name]] for name in names])
        history = {
            "hsystem": [{"var": name, "values": system[name][0]} for name in names],
            "hstates": rows.T[np.lexsort(rows[::-1])].tolist(),
        }
        records.append({"derived": [transform.name], "history": history})
    return records


def _in_order(values: Values) -> tuple[Values, NDArray[np.int64]]:
    """The values in value order, and the place there of each as given."""
    order = sorted(range(len(values)), key=lambda code: value_order(values[code]))
    return tuple(values[code] for code in order), np.argsort(order)
