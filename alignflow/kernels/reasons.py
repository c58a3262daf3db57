"""Push sets of values through a model, to bound its scores and to find short reasons.

A model is a circuit. Its first variables are attributes, whose values are called cells. Each later
one is defined by a lookup table or by a tree. A tree either gives its variable the numbers of the
leaves that it can reach, or is a term: the scores are sums of one leaf of each term.

A box says which cells of each attribute are allowed, as one flag for each cell, end to end.
Variables are worked out on demand, and kept until an attribute that they looked at changes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import ONE, ZERO, inlined, kernel, routine

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indexes = NDArray[np.int32]


class Circuit(NamedTuple):
    attributes: int
    starts: NDArray[np.int64]
    """Where each variable's values start, when all lie end to end. A term has none."""
    inputs: NDArray[np.int64]
    """(variables, most inputs): those of each table, padded with -1."""
    tables: NDArray[np.int64]
    """Where each variable's table starts in `lookups`."""
    lookups: NDArray[np.uint16]
    trees: Indexes
    """The variables that trees define, each after those that it reads."""
    roots: Indexes
    tested: Indexes
    """The variable at each node."""
    firsts: Indexes
    """Where each node's `edges` start. It has one for each value of its variable."""
    edges: Indexes
    """A node, or `~number` of a leaf."""


class Work(NamedTuple):
    """What is known under the current box, and scratch space."""

    members: Indexes
    """The possible values of each variable, from its start."""
    counts: Indexes
    listed: Flags
    valid: Flags
    watched: NDArray[np.uint64]
    """(words, variables): a bit for each attribute that the variable's values rest on."""
    margins: Floats
    """(leaves, margins): the quantities to bound from below."""
    least: Floats
    """(trees, margins)"""
    totals: Floats
    nodes: Indexes
    pending: Indexes
    digits: Indexes

    @classmethod
    def of(cls, circuit: Circuit, margins: Floats) -> "Work":
        variables, values = len(circuit.inputs), circuit.starts[-1]
        watched = np.zeros((circuit.attributes // 64 + 1, variables), np.uint64)
        own = np.arange(circuit.attributes, dtype=np.uint64)
        watched[own // 64, own] = np.uint64(1) << own % 64
        return cls(
            members=np.zeros(values, np.int32),
            counts=np.zeros(variables, np.int32),
            listed=np.zeros(values, bool),
            valid=np.zeros(variables, bool),
            watched=watched,
            margins=np.array(margins, np.float64, order="C"),
            least=np.zeros((len(circuit.trees), margins.shape[1])),
            totals=np.zeros(margins.shape[1]),
            nodes=np.zeros(len(circuit.edges) + 1, np.int32),
            pending=np.zeros(variables, np.int32),
            digits=np.zeros(circuit.inputs.shape[1], np.int32),
        )


class Search(NamedTuple):
    """How to look for short reasons."""

    domain: Flags
    """The box in which every attribute is free."""
    ordered: Indexes
    """How many of each attribute's first cells lie in a row, to be kept as one range."""
    barred: Flags
    """The attributes that must be free."""
    handicaps: Floats
    """Factors on what freeing each attribute costs. They vary the order of the search."""
    losses: Floats
    """Scratch, for each attribute."""


@kernel
def bound_boxes(circuit: Circuit, work: Work, boxes: Flags, lows: Floats, values: Indexes) -> None:
    """Write each box's lower bounds, and a value of each variable that was needed (or else -1)."""
    for row in range(len(boxes)):
        for variable in range(len(work.valid)):
            work.valid[variable] = False
        for attribute in range(circuit.attributes):
            _list_cells(circuit, work, boxes[row], attribute)
        _refresh(circuit, work)
        for margin in range(len(work.totals)):
            lows[row, margin] = work.totals[margin]
        for variable in range(len(work.valid)):
            known = work.valid[variable] and circuit.starts[variable] < circuit.starts[variable + 1]
            values[row, variable] = work.members[circuit.starts[variable]] if known else -1


@kernel
def keep_values(circuit: Circuit, values: Indexes, boxes: Flags) -> None:
    """Narrow each box to the cells at which the tables that read an attribute keep their values."""
    for row in range(len(boxes)):
        for variable in range(circuit.attributes, len(circuit.inputs)):
            value, source = values[row, variable], circuit.inputs[variable, 0]
            if value >= 0 and 0 <= source < circuit.attributes:
                cells = boxes[row, circuit.starts[source] : circuit.starts[source + 1]]
                table = circuit.lookups[circuit.tables[variable] :]
                for cell in range(len(cells)):
                    cells[cell] &= table[cell] == value


@kernel
def shorten(
    circuit: Circuit,
    work: Work,
    search: Search,
    cells: Indexes,
    floors: Floats,
    boxes: Flags,
    lows: Floats,
) -> None:
    """Grow a box around each row's `cells` for as long as its bounds stay at or above `floors`.

    `lows` gets the bounds. They fall short only if freeing the barred attributes was too much.
    """
    for row in range(len(cells)):
        box, own, floor = boxes[row], cells[row], floors[row]
        for attribute in range(circuit.attributes):
            free = ONE if search.barred[attribute] else ZERO
            _reset(circuit, work, search, box, attribute, own[attribute], free)
        if _level(circuit, work, floor) > -np.inf:
            _free_attributes(circuit, work, search, box, own, floor)
            for attribute in range(circuit.attributes):
                _widen(circuit, work, search, box, floor, attribute, own[attribute])
        _refresh(circuit, work)
        for margin in range(len(floor)):
            lows[row, margin] = work.totals[margin]


@routine
def _free_attributes(
    circuit: Circuit, work: Work, search: Search, box: Flags, own: Indexes, floor: Floats
) -> None:
    """Free the attribute that loosens the bounds least, again and again, until none can be.

    Losses seldom shrink as the box grows, so only the least of the old ones is measured anew.
    """
    losses, level = search.losses, _level(circuit, work, floor)
    for attribute in range(len(losses)):
        losses[attribute] = np.inf if search.barred[attribute] else -search.handicaps[attribute]
    while len(losses):
        best, runner_up = ZERO, np.inf
        for attribute in range(1, len(losses)):
            runner_up = min(runner_up, max(losses[attribute], losses[best]))
            best = attribute if losses[attribute] < losses[best] else best
        if losses[best] == np.inf:
            return
        _reset(circuit, work, search, box, best, own[best], ONE)
        freed = _level(circuit, work, floor)
        losses[best] = (level - freed) * search.handicaps[best]
        if freed > -np.inf and losses[best] <= max(runner_up, 0.0):
            losses[best], level = np.inf, freed
        else:
            _reset(circuit, work, search, box, best, own[best], ZERO)


@routine
def _widen(
    circuit: Circuit,
    work: Work,
    search: Search,
    box: Flags,
    floor: Floats,
    attribute: int,
    own: int,
) -> None:
    """Let an attribute take every further cell that it can, keeping its ordered ones in a row."""
    start, stop = circuit.starts[attribute], circuit.starts[attribute + 1]
    end, anchor = start + search.ordered[attribute], start + own
    for cell in range(start, end):  # A missing value has no neighbours to grow from.
        if anchor >= end and _allow(circuit, work, box, floor, attribute, cell, cell):
            anchor = cell
    for barrier in (start - 1, end):
        reached = anchor if anchor < end else barrier
        while abs(barrier - reached) > 1:
            middle = (reached + barrier) // 2
            step = 1 if barrier > reached else -1
            if _allow(circuit, work, box, floor, attribute, reached + step, middle):
                reached = middle
            else:
                barrier = middle
    for cell in range(end, stop):
        if search.domain[cell]:
            _allow(circuit, work, box, floor, attribute, cell, cell)


@routine
def _allow(
    circuit: Circuit, work: Work, box: Flags, floor: Floats, attribute: int, first: int, last: int
) -> bool:
    """Add a run of cells, all in the box or all outside it, unless the bounds would fall short."""
    if box[first]:
        return True
    for allowed in (True, False):
        for cell in range(min(first, last), max(first, last) + 1):
            box[cell] = allowed
        _change(circuit, work, box, attribute)
        if allowed and _level(circuit, work, floor) > -np.inf:
            return True
    return False


@routine
def _reset(
    circuit: Circuit, work: Work, search: Search, box: Flags, attribute: int, own: int, free: int
) -> None:
    """Free an attribute, or pin it to the row's own cell."""
    for cell in range(circuit.starts[attribute], circuit.starts[attribute + 1]):
        box[cell] = free != 0 and search.domain[cell]
    box[circuit.starts[attribute] + own] = True
    _change(circuit, work, box, attribute)


@routine
def _change(circuit: Circuit, work: Work, box: Flags, attribute: int) -> None:
    watched, bit = work.watched[attribute // 64], np.uint64(1) << np.uint64(attribute % 64)
    for variable in range(len(watched)):
        work.valid[variable] &= watched[variable] & bit == 0
    _list_cells(circuit, work, box, attribute)


@inlined
def _list_cells(circuit: Circuit, work: Work, box: Flags, attribute: int) -> None:
    start, count = circuit.starts[attribute], 0
    for cell in range(start, circuit.starts[attribute + 1]):
        work.members[start + count] = cell - start
        count += box[cell]
    work.counts[attribute], work.valid[attribute] = count, True


@routine
def _level(circuit: Circuit, work: Work, floor: Floats) -> float:
    """The sum of the bounds that have a floor, or minus infinity if one falls short of it."""
    _refresh(circuit, work)
    level = 0.0
    for margin in range(len(floor)):
        if work.totals[margin] < floor[margin]:
            return -np.inf
        level += work.totals[margin] if floor[margin] > -np.inf else 0.0
    return level


@routine
def _refresh(circuit: Circuit, work: Work) -> None:
    """Bring `totals` up to date. Predictions and bounds are both summed here, to round alike."""
    for tree in range(len(circuit.trees)):
        if not work.valid[circuit.trees[tree]]:
            _walk(circuit, work, tree)
    for margin in range(len(work.totals)):
        total = 0.0
        for tree in range(len(circuit.trees)):
            total += work.least[tree, margin]
        work.totals[margin] = total


@inlined
def _walk(circuit: Circuit, work: Work, tree: int) -> None:
    """Visit every leaf of a tree that the box does not rule out."""
    variable = circuit.trees[tree]
    is_term = circuit.starts[variable] == circuit.starts[variable + 1]
    _begin(circuit, work, variable)
    for margin in range(len(work.totals)):
        work.least[tree, margin] = np.inf if is_term else 0.0
    work.nodes[0], waiting = circuit.roots[tree], 1
    while waiting:
        waiting -= 1
        node = work.nodes[waiting]
        if node >= 0:
            tested = circuit.tested[node]
            if not work.valid[tested]:
                _derive(circuit, work, tested)
            _watch(work, variable, tested)
            start, first = circuit.starts[tested], circuit.firsts[node]
            for member in range(start, start + work.counts[tested]):
                work.nodes[waiting] = circuit.edges[first + work.members[member]]
                waiting += 1
        elif is_term:
            for margin in range(len(work.totals)):
                work.least[tree, margin] = min(
                    work.least[tree, margin], work.margins[~node, margin]
                )
        else:
            _add(circuit, work, variable, ~node)


@inlined
def _derive(circuit: Circuit, work: Work, wanted: int) -> None:
    """Work out a table's variable, and first whichever of its inputs need it."""
    work.pending[0], waiting = wanted, 1
    while waiting:
        variable, arity, ready = work.pending[waiting - 1], 0, True
        while ready and arity < len(work.digits) and circuit.inputs[variable, arity] >= 0:
            ready = work.valid[circuit.inputs[variable, arity]]
            arity += 1
        if ready:
            _look_up(circuit, work, variable, arity)
            waiting -= 1
        else:
            work.pending[waiting] = circuit.inputs[variable, arity - 1]
            waiting += 1


@inlined
def _look_up(circuit: Circuit, work: Work, variable: int, arity: int) -> None:
    """List a table's values over every combination of its inputs' possible values."""
    starts, inputs, digits = circuit.starts, circuit.inputs[variable], work.digits
    _begin(circuit, work, variable)
    for axis in range(arity):
        _watch(work, variable, inputs[axis])
        digits[axis] = 0
    last, axis = inputs[arity - 1], 0
    while axis >= 0:
        index = 0
        for axis in range(arity - 1):
            index += work.members[starts[inputs[axis]] + digits[axis]]
            index *= starts[inputs[axis + 1] + 1] - starts[inputs[axis + 1]]
        index += circuit.tables[variable]
        for member in range(starts[last], starts[last] + work.counts[last]):
            if _add(circuit, work, variable, circuit.lookups[index + work.members[member]]):
                return
        axis = arity - 2
        while axis >= 0 and digits[axis] + 1 == work.counts[inputs[axis]]:
            digits[axis] = 0
            axis -= 1
        digits[axis] += 1  # Past the first axis, this lands on the last digit, which is unused.


@inlined
def _begin(circuit: Circuit, work: Work, variable: int) -> None:
    start = circuit.starts[variable]
    for member in range(start, start + work.counts[variable]):
        work.listed[start + work.members[member]] = False
    for word in range(len(work.watched)):
        work.watched[word, variable] = 0
    work.counts[variable], work.valid[variable] = 0, True


@inlined
def _watch(work: Work, variable: int, source: int) -> None:
    for word in range(len(work.watched)):
        work.watched[word, variable] |= work.watched[word, source]


@inlined
def _add(circuit: Circuit, work: Work, variable: int, value: int) -> bool:
    """List a possible value, and say whether it was the last that the variable lacked."""
    start = circuit.starts[variable]
    if work.listed[start + value]:
        return False
    work.listed[start + value] = True
    work.members[start + work.counts[variable]] = value
    work.counts[variable] += 1
    return bool(start + work.counts[variable] == circuit.starts[variable + 1])
