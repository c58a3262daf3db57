"""Rolls: merge the values of a partition's blocks greedily, and keep the densest state met.

Ties go to the first axis, and on it to an empty value, whose merge gains exactly nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import mix
from alignflow.kernels.jit import ONE, inlined, kernel, routine
from alignflow.kernels.kinds import Integers
from alignflow.kernels.merges import (
    EMPTY,
    GAIN,
    GONE,
    KEPT,
    LIVE,
    WIDTH,
    Merges,
    begin,
    is_open,
    merge_best,
)
from alignflow.kernels.partitions import Tables, reduce_to_block
from alignflow.kernels.series import UNIT, Floats, Scoring, observed_term


class Partitions(NamedTuple):
    owners: Integers
    """The tuple that each partition is of."""
    families: Integers
    """Neighbours of one family whose blocks group the events alike are rolled only once."""
    masks: Integers
    """(partitions, blocks): the positions of the owner's variables in each block, as bits."""
    volumes: Integers
    """(partitions, blocks), and 0 past the last block."""


class Rolled(NamedTuple):
    valencies: Integers
    """(partitions, blocks): after rolling, or 0 for a block that gives no variable."""
    starts: Integers
    """(partitions, blocks): where the block's part of `lookups` and of `tallies` starts."""
    lookups: NDArray[np.uint16]
    tallies: Integers
    """(3, values): as in `Tallies`."""


class _Scratch(NamedTuple):
    signatures: NDArray[np.uint64]
    """(partitions, blocks + 1): of each block, then of the whole partition."""
    marks: Integers
    """Of each block's states, laid out like the lookups."""
    marginals: Integers
    """(axes, 3, states): as in `Tallies`, before any merge."""
    states: Integers
    """(axes, cells): each cell's state of the block."""
    live: Integers
    """(axes, states): each state's number among those that have events."""
    steps: Integers
    """(merges, 3): axis, value kept, and value merged into it or -1 for an empty one."""
    groups: Integers
    """(3, values): each live value's group, and each group's number and size."""
    shrinks: Floats


def roll(scoring: Scoring, tables: Tables, partitions: Partitions, classic: bool) -> Rolled:
    """The classic roll must merge something, and gives no variable for a block left whole."""
    volumes = partitions.volumes
    (count, axes), width, states = volumes.shape, int(volumes.max(initial=1)), int(volumes.sum())
    cells, starts = (
        int(np.diff(tables.starts).max()),
        np.cumsum(volumes).reshape(count, axes) - volumes,
    )
    rolled = Rolled(
        np.zeros_like(volumes), starts, np.zeros(states, np.uint16), np.zeros((3, states), np.int64)
    )
    scratch = _Scratch(
        np.zeros((count, axes + 1), np.uint64),
        np.empty(states, np.int64),
        np.empty((axes, 3, width), np.int64),
        np.empty((axes, cells), np.int64),
        np.empty((axes, width), np.int64),
        np.empty((axes * width, 3), np.int64),
        np.empty((3, width), np.int64),
        np.empty(axes),
    )
    merges = Merges.with_room(axes, width, cells, int((volumes**2).sum(axis=1).max(initial=0)))
    _roll_all(scoring, tables, partitions, classic, merges, scratch, rolled)
    return rolled


@kernel
def _roll_all(
    scoring: Scoring,
    tables: Tables,
    partitions: Partitions,
    classic: bool,
    merges: Merges,
    scratch: _Scratch,
    rolled: Rolled,
) -> None:
    signatures = scratch.signatures
    for index in range(len(partitions.masks)):
        axes = _reduce(tables, partitions, index, rolled.starts[index], merges, scratch)
        twin = index - 1
        while twin >= 0 and signatures[twin, -1] != signatures[index, -1]:
            twin = twin - 1 if partitions.families[twin] == partitions.families[index] else -1
        if twin < 0:
            observed = _fill_fibres(
                scoring, tables, partitions.owners[index], axes, merges, scratch
            )
            content = observed / UNIT + scoring.offset + begin(scoring, merges, axes)
            steps = _descend(scoring, axes, content, classic, merges, scratch)
        else:
            steps = _replay(partitions.volumes[index][:axes], index, twin, scratch, rolled)
        for axis in range(axes):
            volume, start = partitions.volumes[index, axis], rolled.starts[index, axis]
            valency = _number(axis, volume, steps, start, scratch, rolled)
            rolled.valencies[index, axis] = 0 if classic and valency == volume else valency


@routine
def _reduce(
    tables: Tables,
    partitions: Partitions,
    index: int,
    starts: Integers,
    merges: Merges,
    scratch: _Scratch,
) -> int:
    """Find each block's marginal, live values and signature; return the number of blocks."""
    masks, signatures, axis = partitions.masks[index], scratch.signatures[index], 0
    signatures[-1] = mix(partitions.families[index])
    while axis < len(masks) and masks[axis]:
        marginal, values, live = scratch.marginals[axis], merges.values[axis], 0
        volume = reduce_to_block(
            tables, partitions.owners[index], masks[axis], scratch.states[axis], marginal
        )
        for state in range(volume):
            scratch.live[axis, state], scratch.marks[starts[axis] + state] = (
                live,
                marginal[2, state],
            )
            values[0, live], values[1, live] = marginal[0, state], marginal[1, state]
            live += marginal[0, state] | marginal[1, state] > 0
            signatures[axis] += mix(marginal[2, state])
        signatures[-1] += mix(np.int64(signatures[axis]))
        merges.axes[axis, WIDTH], merges.axes[axis, EMPTY] = live, volume - live
        axis += 1
    return axis


@routine
def _fill_fibres(
    scoring: Scoring, tables: Tables, owner: int, axes: int, merges: Merges, scratch: _Scratch
) -> int:
    """Copy the table over live values once for each axis; return its observed term."""
    start, observed, size = tables.starts[owner], 0, 1
    samples, shuffles = tables.cells[0][start:], tables.cells[1][start:]
    for axis in range(axes):
        size *= merges.axes[axis, WIDTH]
    for axis in range(axes):
        fibres = merges.fibres[axis]
        for cell in range(2 * size):
            fibres[cell] = 0
    for cell in range(tables.starts[owner + 1] - start):
        if not samples[cell] | shuffles[cell]:
            continue
        observed += observed_term(scoring.observed[0], ONE, samples[cell])
        observed -= observed_term(scoring.observed[1], scoring.copies, shuffles[cell])
        for axis in range(axes):
            scratch.states[axis, cell] = scratch.live[axis, np.uint64(scratch.states[axis, cell])]
        for last in range(axes):
            place = 0
            for axis in range(axes):
                if axis != last:
                    place = place * merges.axes[axis, WIDTH] + scratch.states[axis, cell]
            place = place * merges.axes[last, WIDTH] + scratch.states[last, cell]
            merges.fibres[last, np.uint64(place)] = samples[cell]
            merges.fibres[last, np.uint64(size + place)] = shuffles[cell]
    return observed


@routine
def _descend(
    scoring: Scoring, axes: int, content: float, classic: bool, merges: Merges, scratch: _Scratch
) -> int:
    """Merge until every axis has two values; return the number of steps to the densest state."""
    shrinks, scale, densest = scratch.shrinks, 1.0, -math.inf if classic else content
    for axis in range(axes):
        shrinks[axis] = _shrink(merges, axes, axis)
    steps = best_steps = 0
    while True:
        chosen, best, best_gain = -1, -math.inf, 0
        for axis in range(axes):
            if is_open(merges, axis):
                gain = merges.axes[axis, GAIN]
                gain = 0 if merges.axes[axis, EMPTY] and gain < 0 else gain
                if (content + gain / UNIT) * shrinks[axis] > best:
                    chosen, best, best_gain = axis, (content + gain / UNIT) * shrinks[axis], gain
        if chosen < 0:
            return best_steps
        fields, step = merges.axes[chosen], scratch.steps[steps]
        step[0], step[1], step[2] = chosen, fields[KEPT], fields[GONE]
        if fields[EMPTY] and best_gain == 0:
            fields[EMPTY], step[2] = fields[EMPTY] - 1, -1
        else:
            merge_best(scoring, merges, axes, chosen)
        content, scale, steps = content + best_gain / UNIT, scale * shrinks[chosen], steps + 1
        shrinks[chosen] = _shrink(merges, axes, chosen)
        if content * scale > densest:
            densest, best_steps = content * scale, steps


@inlined
def _shrink(merges: Merges, axes: int, axis: int) -> float:
    """The factor by which one more merge on this axis raises the density of the same content."""
    valency = merges.axes[axis, LIVE] + merges.axes[axis, EMPTY]
    return math.pow(valency / (valency - 1), 1.0 / axes)


@routine
def _replay(volumes: Integers, index: int, twin: int, scratch: _Scratch, rolled: Rolled) -> int:
    """Write the steps that group the events as an earlier roll did; return how many."""
    steps = taken = 0
    for axis in range(len(volumes)):
        match, volume, before = 0, volumes[axis], steps
        while (
            taken >> match & 1 or scratch.signatures[twin, match] != scratch.signatures[index, axis]
        ):
            match += 1
        taken |= 1 << match
        valency, start = rolled.valencies[twin, match], rolled.starts[twin, match]
        marginal, marks, first_of = (
            scratch.marginals[axis],
            scratch.marks[start:],
            scratch.groups[0],
        )
        for number in range(valency):
            first_of[number] = -1
        for state in range(volume if valency else 0):
            if marginal[0, state] | marginal[1, state]:
                same = state
                while marks[same] != marginal[2, state]:
                    same = same + 1 if same + 1 < volume else 0
                number, value = rolled.lookups[start + same], scratch.live[axis, state]
                step = scratch.steps[steps]
                step[0], step[1], step[2] = axis, first_of[number], value
                if first_of[number] < 0:
                    first_of[number] = value
                else:
                    steps += 1
        while valency and steps - before < volume - valency:
            scratch.steps[steps, 0], scratch.steps[steps, 2] = axis, -1
            steps += 1
    return steps


@routine
def _number(
    axis: int, volume: int, steps: int, start: int, scratch: _Scratch, rolled: Rolled
) -> int:
    """Write a block's lookup and tallies after some steps; return its valency.

    Empty values that were merged join the group with most events: the best guess for new data.
    """
    marginal, live = scratch.marginals[axis], scratch.live[axis]
    groups, numbers, sizes = scratch.groups[0], scratch.groups[1], scratch.groups[2]
    for value in range(volume):
        groups[value], numbers[value], sizes[value] = value, -1, 0
    empties = 0
    for step in range(steps):
        if scratch.steps[step, 0] == axis:
            if scratch.steps[step, 2] < 0:
                empties += 1
            else:
                groups[scratch.steps[step, 2]] = scratch.steps[step, 1]
    largest = valency = 0
    for value in range(volume):  # A value merges into a lower one, whose group is settled by now.
        groups[value] = groups[groups[value]]
    for state in range(volume):
        group = groups[live[state]]
        sizes[group] += marginal[0, state]
        largest = group if sizes[group] > sizes[largest] else largest
    for state in range(volume):
        is_live, number = marginal[0, state] | marginal[1, state] > 0, valency
        if is_live or empties:
            group = groups[live[state]] if is_live else largest
            empties -= not is_live
            number = numbers[group] = valency if numbers[group] < 0 else numbers[group]
        valency += number == valency
        rolled.lookups[start + state] = number
        for field in range(3):
            rolled.tallies[field, start + number] += marginal[field, state]
    return valency
