"""Recorded runs of a literal implementation, stage by stage, each fed the recorded input."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
from slices import Pair

from alignflow.search.beams import Beams
from alignflow.search.fud import find_fud
from alignflow.search.limits import Limits

import oracle

CASES = ["mushroom", "ames", "adult", "pixels", "grey"]


def load(shared, name):
    folder = shared / "reference" / "induction"
    record, arrays = (
        json.loads((folder / f"{name}.json").read_text()),
        np.load(folder / f"{name}.npz"),
    )
    pair = Pair(
        *(arrays[side].T.astype(np.uint8) for side in ("sample", "shuffle")), arrays["valency"]
    )
    limits = Limits.classic(",".join(map(str, [*record["limits"].values(), 1, 1, 0])))
    return pair, limits, record["layers"], 1e-6 * pair.slice.size


def add_recorded(pair, layer):
    pair.add_layer([(each["underlying"], each["lookup"]) for each in layer["transforms"]])


def oracle_derived(pair, limits, ties):
    variables = pair.variables
    starts, pool = (
        pair.theirs(np.flatnonzero(variables.is_top)),
        pair.indexes[variables.substrate :],
    )
    limit, width = limits.max_derived_volume, limits.beam_width
    return pair.oracle.beam(starts, pool, limit, width, derived=True, ties=ties)[0][0]


def scrambler(seed):
    return lambda tuples: random.Random(seed).sample(sorted(tuples), len(tuples))


@pytest.mark.parametrize("name", CASES)
def test_beams(shared, name):
    pair, limits, layers, tolerance = load(shared, name)
    beams = Beams(pair.variables, limits)
    for layer in layers:
        expected = [each["content"] for each in layer["tuples"]]
        assert beams.tuples(limits.tuples_per_layer).scores == pytest.approx(
            expected, abs=tolerance
        )
        add_recorded(pair, layer)
        (ours,), recorded = beams.derived().scores, layer["derived"]["density"]
        if ours != pytest.approx(recorded, abs=tolerance):
            # Only ties differ: the oracle gives ours in variable order, and theirs in some other.
            assert ours == pytest.approx(oracle_derived(pair, limits, sorted), abs=tolerance)
            others = (oracle_derived(pair, limits, scrambler(seed)) for seed in range(30))
            assert pytest.approx(recorded, abs=tolerance) in others


@pytest.mark.parametrize("name", CASES)
def test_partitions_and_rolls(shared, name):
    pair, limits, layers, tolerance = load(shared, name)
    for layer in layers:
        ours = list(pair.rolls([each["variables"] for each in layer["tuples"]], limits))
        assert len(ours) == len(layer["partitions"])
        for (_, blocks, lookups), expected in zip(ours, layer["partitions"], strict=True):
            tables = pair.oracle.blocked(blocks)
            assert oracle.density(*tables) == pytest.approx(expected["density"], abs=tolerance)
            rolled = [oracle.grouped(each, lookups) for each in tables]
            if expected.get("rolled_density") is None:
                assert rolled[0].shape == tables[0].shape
            else:
                assert oracle.density(*rolled) == pytest.approx(
                    expected["rolled_density"], abs=tolerance
                )
        add_recorded(pair, layer)


@pytest.mark.parametrize(("depth", "density"), [(1, 9936.426), (2, 14402.253), (8, 15339.264)])
def test_mushroom_end_to_end(shared, depth, density):
    pair, limits, _, _ = load(shared, "mushroom")
    found = find_fud(pair.slice, replace(limits, max_layers=depth))
    assert found.density == pytest.approx(density, abs=1e-3)
    assert max(transform.layer for transform in found.transforms) == min(depth, 3)
