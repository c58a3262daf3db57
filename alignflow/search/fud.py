"""The search for one slice's fud."""

import math
from dataclasses import replace

import numpy as np

from alignflow.kernels.kinds import Integers
from alignflow.measures.shuffle import shuffle_key
from alignflow.search.beams import Beams, affords_triples
from alignflow.search.dependence import dependent_columns
from alignflow.search.found import FoundFud, FoundTransform
from alignflow.search.layers import make_layer
from alignflow.search.limits import Limits
from alignflow.search.refine import refine
from alignflow.search.slices import Slice
from alignflow.search.variables import Variables, effective_substrate

LEAST_EVIDENCE = 1.25
"""How many times the density found in noise a fud must reach. On its own this refuses nine in ten
tables of independent columns; few get this far, since their columns show no dependence."""

_CLEAR_EVIDENCE = 4.0
_LEAST_GAIN = 1e-6
_HIDDEN_SHARE = 0.3


def find_fud(source: Slice, limits: Limits) -> FoundFud | None:
    """Search a slice. The result depends only on its events, its key and the limits."""
    substrate = effective_substrate(source, limits.max_tuple_volume)
    if not limits.effort:
        return _grow(source, substrate, limits, all_triples=False)
    substrate = dependent_columns(source, substrate, limits.max_tuple_volume)
    found = best_of_tries(source, substrate, limits)
    if found is None:
        return None
    # One try on noise settles most slices. A close call gets the whole search, on a new draw.
    noise = 0.0
    for draw, effort in enumerate((1, limits.effort)):
        rival = best_of_tries(source.noise(draw), substrate, replace(limits, effort=effort))
        noise = max(noise, rival.density if rival else 0.0)
        # One draw may yield next to nothing; the usual spread grows with the root of the size.
        evidence = found.density / (noise + math.sqrt(source.size) / 2)
        if evidence < LEAST_EVIDENCE:
            return None
        if evidence >= _CLEAR_EVIDENCE:
            break
    return refine(source, replace(found, evidence={"evidence": evidence, "noise": noise}), limits)


def best_of_tries(source: Slice, substrate: Integers, limits: Limits) -> FoundFud | None:
    """Search on all of `substrate`, then on random parts of it, and keep the densest fud."""
    tries = [_grow(source, substrate, limits, affords_triples(source, len(substrate)))]
    # Few columns leave few different parts worth a try.
    hidden = int(_HIDDEN_SHARE * len(substrate))
    for attempt in range(1, min(limits.effort, hidden)):
        draws = np.random.PCG64(shuffle_key(source.key, [attempt], "hide")).random_raw(
            len(substrate)
        )
        shown = substrate[np.sort(np.argsort(draws)[hidden:])]
        tries.append(_grow(source, shown, limits, all_triples=False))
    fuds = [found for found in tries if found]
    if not fuds:
        return None
    best = max(fuds, key=lambda found: found.density)
    return replace(best, candidates=sum(fud.candidates for fud in fuds))


def _grow(source: Slice, substrate: Integers, limits: Limits, all_triples: bool) -> FoundFud | None:
    """Add layers while they raise the density of the best derived tuple."""
    if len(substrate) < 2:
        return None
    variables = Variables(source, substrate)
    beams = Beams(variables, limits)
    best, density, misses = None, 0.0, 0
    for _ in range(limits.max_layers):
        tuples = beams.tuples(limits.tuples_per_layer, all_triples)
        if not len(tuples.scores):
            break
        transforms, tallies = make_layer(variables, tuples, limits)
        if not len(transforms.valencies):
            break
        variables.add_layer(transforms, tallies)
        derived, scores = beams.derived()
        if len(scores) and (best is None or scores[0] > density + _LEAST_GAIN):
            best, density, misses = derived[0][derived[0] >= 0], float(scores[0]), 0
        elif (misses := misses + 1) > min(limits.effort, 1):  # The classic search forgives none.
            break
    if best is None or density <= _LEAST_GAIN:
        return None
    return _extract(variables, best, density, beams.candidates)


def _extract(variables: Variables, derived: Integers, density: float, candidates: int) -> FoundFud:
    """Keep only the transforms that the derived tuple depends on."""
    lineage = np.bitwise_or.reduce(variables.lineage[derived])
    needed = np.flatnonzero(np.unpackbits(lineage.view(np.uint8), bitorder="little"))
    renumbered = variables.columns.copy()
    renumbered[needed] = len(variables.slice.valencies) + np.arange(len(needed))
    transforms = []
    for layer, (first, (underlying, starts, lookups, valencies)) in enumerate(variables.layers, 1):
        for index in (needed[(first <= needed) & (needed < first + len(starts))] - first).tolist():
            inputs = underlying[index][underlying[index] >= 0]
            shape = variables.valencies[inputs]
            table = lookups[starts[index] :][: shape.prod()].reshape(shape).copy()
            inputs = tuple(renumbered[inputs].tolist())
            transforms.append(
                FoundTransform(inputs, table, int(valencies[index]), layer, index + 1)
            )
    return FoundFud(transforms, tuple(renumbered[derived].tolist()), density, candidates)
