"""One step of a beam search: plan what to count, screen every extension, keep the best.

Screening uses the rough series. The few survivors are then scored with the exact one, in an order
that depends only on their kinds, so that equal candidates tie exactly.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.columns import Tuples, mix
from alignflow.kernels.jit import inlined, kernel, routine
from alignflow.kernels.kinds import Integers, Kinds
from alignflow.kernels.lanes import WORD
from alignflow.kernels.series import (
    ROUGH_TERMS,
    TERMS,
    UNIT,
    Floats,
    Scoring,
    multiply,
    real_sum,
    times,
)
from alignflow.kernels.simd import load, repeat, store

_SPARE_SURVIVORS = 8


class Extensions(NamedTuple):
    """Tuples of kinds, each extended by the kinds from `first` up to its own stop."""

    parents: Tuples
    first: int
    stops: Integers
    observed: Integers
    """(parents, kinds from `first`), in units."""
    contents: Floats
    """The same shape; rough, and minus infinity where the volume is too large."""


class Beam(NamedTuple):
    """The rules of one beam search."""

    width: int
    limit: int
    """Of a tuple's volume."""
    derived: bool
    """Whether to rank by density, and keep a variable apart from its ancestors."""
    first_variable: int
    """Where the pool starts."""
    kind_of: Integers
    is_start: NDArray[np.bool_]
    """Every tuple must hold a start."""
    lineage: NDArray[np.uint64]
    """(variables, words): each variable's ancestors, as bits."""


@kernel
def distinct_kinds(tuples: Tuples, kind_of: Integers) -> tuple[Tuples, Integers]:
    """The distinct sorted tuples of kinds among some tuples, and the row of each tuple there."""
    count, length = tuples.shape
    distinct, rows = np.empty((count, length), np.int64), np.empty(count, np.int64)
    found = 0
    for index in range(count):
        for position in range(length):
            _insert(distinct[found], position, kind_of[tuples[index, position]])
        rows[index] = 0
        while _compare(distinct[rows[index]], distinct[found]):
            rows[index] += 1
        found += rows[index] == found
    return distinct[:found], rows


@kernel
def plan(
    kinds: Kinds,
    least_valency: Integers,
    step: Extensions,
    limit: int,
    columns: Tuples,
    wanted: NDArray[np.bool_],
) -> None:
    """Write the parents as the slice's columns, and which words of lanes each one needs."""
    for parent in range(len(step.parents)):
        volume = 1
        for position in range(step.parents.shape[1]):
            columns[parent, position] = kinds.columns[step.parents[parent, position]]
            volume *= kinds.valencies[step.parents[parent, position]]
        first_lane, last_lane = kinds.lanes[step.first, 0], kinds.lanes[step.stops[parent] - 1, 1]
        for word in range(first_lane // WORD, (last_lane - 1) // WORD + 1):
            wanted[parent, word] = volume * least_valency[word] <= limit


@kernel
def screen(
    scoring: Scoring,
    kinds: Kinds,
    even: int,
    lane_scores: Integers,
    limit: int,
    step: Extensions,
) -> None:
    """Fill in `step.observed` and `step.contents`.

    The first `even` kinds have the same marginals on both sides.
    """
    weights = np.empty(8 * ROUGH_TERMS, np.float32)
    terms = np.empty(len(kinds.valencies), np.float32)
    for parent in range(len(step.parents)):
        members, stop = step.parents[parent], step.stops[parent]
        volume, base = 1, scoring.offset
        for position in range(len(members)):
            volume *= kinds.valencies[members[position]]
            base += kinds.gaps[members[position]]
        _weigh(scoring, kinds, members, weights)
        for vector in range(step.first // 16, (stop + 15) // 16):
            _sum_terms(kinds.rough[vector], weights, 16 * vector + 16 <= even, terms, vector)
        scores, observed = lane_scores[parent], step.observed[parent]
        contents, most = step.contents[parent], limit // volume
        for index in range(stop - step.first):
            kind = np.uint64(step.first + index)
            if kinds.valencies[kind] > most:
                contents[index] = -math.inf
                continue
            lane = np.uint64(kinds.lanes[kind, 0])
            term = scores[lane]
            while lane + np.uint64(1) < np.uint64(kinds.lanes[kind, 1]):
                lane += np.uint64(1)
                term += scores[lane]
            observed[index] = term
            contents[index] = term / UNIT + base + kinds.gaps[kind] + terms[kind]


@routine
def _weigh(scoring: Scoring, kinds: Kinds, members: Integers, weights: NDArray[np.float32]) -> None:
    """Write the signed factors of a candidate's moments: for each side, then for both at once."""
    for side in range(2):
        real, imaginary = load(scoring.rough.weights, 0), load(scoring.rough.weights, ROUGH_TERMS)
        for position in range(len(members)):
            vectors, place = kinds.rough[members[position] // 16], members[position] % 16
            for term in range(2 * ROUGH_TERMS):
                weights[6 * ROUGH_TERMS + term] = vectors[2 * ROUGH_TERMS * side + term, place]
            factor = load(weights, 6 * ROUGH_TERMS), load(weights, 7 * ROUGH_TERMS)
            real, imaginary = times(real, imaginary, factor[0], factor[1])
        sign = np.float32(2 * side - 1)
        store(weights, 2 * ROUGH_TERMS * side, real * repeat(sign))
        store(weights, 2 * ROUGH_TERMS * side + ROUGH_TERMS, imaginary * repeat(-sign))
    for term in range(2 * ROUGH_TERMS):
        weights[4 * ROUGH_TERMS + term] = weights[term] + weights[2 * ROUGH_TERMS + term]


@inlined
def _sum_terms(
    vectors: NDArray[np.float32],
    weights: NDArray[np.float32],
    one_side: bool,
    terms: NDArray[np.float32],
    vector: int,
) -> None:
    """Write the shuffle's sum of terms less the sample's, for 16 kinds."""
    factors = weights[4 * ROUGH_TERMS :] if one_side else weights
    even = odd = repeat(np.float32(0))
    for term in range(ROUGH_TERMS if one_side else 2 * ROUGH_TERMS):
        even = even + repeat(factors[2 * term]) * load(vectors, 32 * term)
        odd = odd + repeat(factors[2 * term + 1]) * load(vectors, 32 * term + 16)
    store(terms, 16 * vector, even + odd)


@kernel
def select(
    scoring: Scoring, kinds: Kinds, beam: Beam, tuples: Tuples, rows: Integers, step: Extensions
) -> tuple[Tuples, Floats]:
    """The best distinct extensions of `tuples`, whose kinds are the `rows` of `step`, and scores.

    They come best first; ties go by variable order.
    """
    room, length = beam.width + _SPARE_SURVIVORS, tuples.shape[1] + 1
    survivors, scores = np.empty((3, room), np.int64), np.empty(room)
    roots = np.empty(step.contents.shape[1])
    for index in range(len(roots)):
        valency = kinds.valencies[step.first + index]
        if index and valency == kinds.valencies[step.first + index - 1]:
            roots[index] = roots[index - 1]
        else:
            roots[index] = math.pow(valency, -1.0 / length) if beam.derived else 1.0
    found = _survive(kinds, beam, tuples, rows, step, roots, survivors, scores)

    best, members = np.empty((found + 1, length), np.int64), np.empty(length, np.int64)
    work = np.empty(4 * TERMS)
    for index in range(found):
        parent, variable = survivors[1, index], survivors[2, index]
        for position in range(length - 1):
            best[found, position] = tuples[parent, position]
            members[position] = step.parents[rows[parent], position]
        _insert(best[found], length - 1, variable)
        _insert(members, length - 1, beam.kind_of[variable])
        observed = step.observed[rows[parent], beam.kind_of[variable] - step.first]
        score = _exact_score(scoring, kinds, members, observed, beam.derived, work)
        place = index
        while place and (
            scores[place - 1] < score
            or (scores[place - 1] == score and _compare(best[place - 1], best[found]) > 0)
        ):
            scores[place] = scores[place - 1]
            _copy(best[place - 1], best[place])
            place -= 1
        scores[place] = score
        _copy(best[found], best[place])
    kept = found if found < beam.width else beam.width
    return best[:kept], scores[:kept]


@routine
def _survive(
    kinds: Kinds,
    beam: Beam,
    tuples: Tuples,
    rows: Integers,
    step: Extensions,
    roots: Floats,
    survivors: Integers,
    scores: Floats,
) -> int:
    """Keep the best by rough score as (set's hash, parent, variable); return how many."""
    found, threshold = 0, -math.inf
    pool = beam.kind_of[beam.first_variable :]
    for parent in range(len(tuples)):
        members, contents = tuples[parent], step.contents[rows[parent]]
        reach = np.uint64(step.stops[rows[parent]] - step.first)
        volume, key, has_start = 1, np.uint64(0), False
        for position in range(len(members)):
            volume *= kinds.valencies[beam.kind_of[members[position]]]
            key += mix(members[position])
            has_start |= beam.is_start[members[position]]
        root = math.pow(volume, -1.0 / (len(members) + 1)) if beam.derived else 1.0
        for index in range(len(pool)):
            kind = np.uint64(pool[index] - step.first)
            if kind >= reach or contents[kind] * roots[kind] * root <= threshold:
                continue
            variable = beam.first_variable + index
            if volume * kinds.valencies[pool[index]] > beam.limit:
                continue
            if not (has_start or beam.is_start[variable]) or _clashes(beam, members, variable):
                continue
            candidate, seen = np.int64(key + mix(variable)), False
            for place in range(found):
                seen |= survivors[0, place] == candidate
            if seen:
                continue
            score = contents[kind] * roots[kind] * root
            found += found < len(scores)
            place = found - 1
            while place and scores[place - 1] < score:
                scores[place] = scores[place - 1]
                for field in range(3):
                    survivors[field, place] = survivors[field, place - 1]
                place -= 1
            scores[place], survivors[0, place] = score, candidate
            survivors[1, place], survivors[2, place] = parent, variable
            if found == len(scores):
                threshold = scores[found - 1]
    return found


@inlined
def _clashes(beam: Beam, members: Integers, variable: int) -> bool:
    for position in range(len(members)):
        member = members[position]
        low, high = (member, variable) if member < variable else (variable, member)
        if low == high or (
            beam.derived and beam.lineage[high, low // 64] >> np.uint64(low % 64) & np.uint64(1)
        ):
            return True
    return False


@routine
def _exact_score(
    scoring: Scoring, kinds: Kinds, members: Integers, observed: int, density: bool, work: Floats
) -> float:
    content, volume = observed / UNIT + scoring.offset, 1
    for side in range(2):
        product = scoring.exact.weights
        for position in range(len(members) - 1):
            multiply(product, kinds.moments[members[position], side], work)
            product = work
        content += (2 * side - 1) * real_sum(product, kinds.moments[members[-1], side])
    for position in range(len(members)):
        content += kinds.gaps[members[position]]
        volume *= kinds.valencies[members[position]]
    score = content * math.pow(volume, -1.0 / len(members)) if density else content
    return math.floor(score * UNIT + 0.5) / UNIT


@routine
def _insert(ordered: Integers, length: int, item: int) -> None:
    """Insert into the first `length` items, which are sorted."""
    while length and ordered[length - 1] > item:
        ordered[length] = ordered[length - 1]
        length -= 1
    ordered[length] = item


@inlined
def _compare(left: Integers, right: Integers) -> int:
    for position in range(len(left)):
        if left[position] != right[position]:
            return int(left[position] - right[position])
    return 0


@inlined
def _copy(source: Integers, target: Integers) -> None:
    for position in range(len(source)):
        target[position] = source[position]
