"""Sparse tables, and the local search that improves one lookup table of a fud.

A table here has a row for each state of a transform's inputs and a column for each state of the
fud's other derived variables. Moving a row to another value changes only its own cells.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Planes, Tuples, fill_states
from alignflow.kernels.jit import ONE, ZERO, kernel, routine
from alignflow.kernels.kinds import Integers
from alignflow.kernels.series import (
    UNIT,
    Floats,
    Scoring,
    count_log,
    fill_moments,
    multiply,
    observed_term,
    power_of,
    real_sum,
)

_SWEEPS = 4
_LEAST_GAIN = int(1e-3 * UNIT)


class Climb(NamedTuple):
    """Scratch arrays for one derived variable."""

    marginals: Integers
    """(other derived variables, sides, values): their counts, padded with zeros."""
    terms: Floats
    """(4, terms): each side's weights, and two spare rows."""
    joint: Integers
    """(sides, values, columns): the derived table."""
    totals: Integers
    """(sides, values)."""
    ends: Integers
    """(sides x rows + 1): where each row's cells start in `cells`."""
    cells: Integers
    """(cells, 2): column and count."""


@kernel
def count_occupied(
    planes: Planes,
    tuples: Tuples,
    states: NDArray[np.uint32],
    dense: NDArray[np.uint32],
    starts: Integers,
    cells: Integers,
) -> None:
    """Write each tuple's states that have events, and their counts, into `cells` (2, most).

    `dense` has room for any of the volumes; it is zero before and after.
    """
    found, counts, filled = cells[0], cells[1], 0
    for index in range(len(tuples)):
        fill_states(planes, tuples[index], ZERO, states)
        for event in range(len(states)):
            found[np.uint64(filled)] = state = states[event]
            filled += dense[state] == 0
            dense[state] += 1
        for cell in range(starts[index], filled):
            state = np.uint32(found[cell])
            counts[cell], dense[state] = dense[state], 0
        starts[index + 1] = filled


@kernel
def climb(
    scoring: Scoring, states: Integers, counts: Integers, sample: int, lookup: Integers, work: Climb
) -> float:
    """Move rows between values while the content rises; change `lookup`, and return the rise.

    The first `sample` of the occupied cells are the sample's, and the rest the shuffle's.
    """
    _sort(states, counts, sample, len(lookup), work)
    for side in range(2):
        weights, moments = work.terms[side], work.terms[2]
        multiply(scoring.exact.weights, scoring.exact.units[side], weights)
        for other in range(len(work.marginals)):
            fill_moments(scoring, side, work.marginals[other, side], moments, work.terms[3])
            multiply(weights, moments, weights)
    for row in range(len(lookup)):
        _move(work, row, lookup[row], ONE)
    rise = 0
    for _ in range(_SWEEPS):
        before = rise
        for row in range(len(lookup)):
            if work.ends[2 * row] == work.ends[2 * row + 2]:
                continue
            _move(work, row, lookup[row], -ONE)
            kept, best = _worth(scoring, work, row, lookup[row]), _LEAST_GAIN
            chosen = lookup[row]
            for value in range(work.joint.shape[1]):
                gain = 0 if value == lookup[row] else _worth(scoring, work, row, value) - kept
                if gain > best:
                    chosen, best = value, gain
            rise += best if chosen != lookup[row] else 0
            lookup[row] = chosen
            _move(work, row, chosen, ONE)
        if rise == before:
            break
    return rise / UNIT


@routine
def _sort(states: Integers, counts: Integers, sample: int, rows: int, work: Climb) -> None:
    """Order the cells by row, then side."""
    ends, columns = work.ends, np.uint32(work.joint.shape[2])
    for run in range(2 * rows + 1):
        ends[run] = 0
    for cell in range(len(states)):
        ends[2 * (np.uint32(states[cell]) // columns) + (cell >= sample)] += 1
    for run in range(2 * rows):
        ends[run + 1] += ends[run]
    for cell in range(len(states)):
        row = np.uint32(states[cell]) // columns
        place = ends[2 * row + (cell >= sample)] = ends[2 * row + (cell >= sample)] - 1
        work.cells[place, 0], work.cells[place, 1] = (
            states[cell] - row * columns,
            counts[cell],
        )


@routine
def _move(work: Climb, row: int, value: int, sign: int) -> None:
    for side in range(2):
        joint, total = work.joint[side, value], 0
        for cell in range(
            np.uint64(work.ends[2 * row + side]), np.uint64(work.ends[2 * row + side + 1])
        ):
            joint[np.uint64(work.cells[cell, 0])] += sign * work.cells[cell, 1]
            total += work.cells[cell, 1]
        work.totals[side, value] += sign * total


@routine
def _worth(scoring: Scoring, work: Climb, row: int, value: int) -> int:
    """The content that a row adds to a value that lacks it, up to a constant."""
    worth = 0
    for side in range(2):
        joint, table, copies = (
            work.joint[side, value],
            scoring.observed[side],
            scoring.copies if side else 1,
        )
        term = total = 0
        for cell in range(
            np.uint64(work.ends[2 * row + side]), np.uint64(work.ends[2 * row + side + 1])
        ):
            held, count = joint[np.uint64(work.cells[cell, 0])], work.cells[cell, 1]
            term += observed_term(table, copies, held + count) - observed_term(table, copies, held)
            total += count
        for after in range(2 if total else 0):
            count = work.totals[side, value] + after * total
            power = power_of(scoring.exact, count, work.terms[3])
            independent = count_log(scoring.count_logs, count) / copies + real_sum(
                work.terms[side], power
            )
            term += (1 - 2 * after) * int(independent * UNIT)
        worth += -term if side else term
    return worth
