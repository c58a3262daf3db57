"""Each stage of the search against the oracle, on random slices."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slices import SMALL, Pair, dependent_codes, resident

from alignflow.kernels.columns import Transforms
from alignflow.search.beams import Beams
from alignflow.search.fud import find_fud
from alignflow.search.layers import make_layer
from alignflow.search.tuples import aligned_tuples

import oracle

# The sizes reach each way of counting: bytes, words, subtraction, and counts past the tables.
pairs = st.builds(
    Pair.random,
    seed=st.integers(0, 2**32),
    valencies=st.lists(st.integers(2, 5), min_size=3, max_size=6),
    events=st.sampled_from([7, 60, 700, 9000]),
    copies=st.integers(1, 3),
)
pairs_with_few_ties = pairs.filter(lambda pair: pair.slice.size > 7)


def close(expected, pair):
    return pytest.approx(expected, abs=1e-6 * pair.slice.size + 3e-5)


def add_our_layer(pair, ranked):
    transforms, tallies = make_layer(pair.variables, ranked, SMALL)
    for inputs, start, valency in zip(*transforms[:2], transforms.valencies, strict=True):
        inputs = pair.theirs(inputs)
        pair.indexes.append(len(pair.oracle.valencies))
        pair.oracle.derive(
            inputs, transforms.lookups[start:][: pair.oracle.volume(inputs)], valency
        )
    if len(transforms.valencies):
        pair.variables.add_layer(transforms, tallies)
    return len(transforms.valencies)


@given(pairs_with_few_ties)
def test_beams_keep_what_the_oracle_keeps(pair):
    variables, beams = pair.variables, Beams(pair.variables, SMALL)
    starts = list(pair.indexes)
    for _ in range(2):
        ranked = beams.tuples(4)
        expected = pair.oracle.beam(starts, pair.indexes, 48, 4)[:4]
        assert ranked.scores == close([score for score, _ in expected], pair)
        for members, score in zip(*ranked, strict=True):
            assert score == close(oracle.content(*pair.oracle.tables(pair.theirs(members))), pair)
        if not add_our_layer(pair, ranked):
            break
        starts, derived = (
            pair.theirs(np.flatnonzero(variables.is_top)),
            pair.indexes[variables.substrate :],
        )
        expected = pair.oracle.beam(starts, derived, 48, 4, derived=True)[:1]
        assert beams.derived().scores == close([score for score, _ in expected], pair)


@given(pairs, st.integers(2, 5), st.integers(4, 30))
def test_partitions_are_the_densest(pair, max_blocks, max_volume):
    members = pair.indexes[:5]
    limits = replace(SMALL, max_blocks=max_blocks, max_block_volume=max_volume)
    found = [blocks for _, blocks, _ in pair.rolls([members], limits)]
    for count in range(2, max_blocks + 1):
        every = oracle.partitions(members, count)
        allowed = [blocks for blocks in every if max(map(pair.oracle.volume, blocks)) <= max_volume]
        ours = [blocks for blocks in found if len(blocks) == count]
        densities = [
            [oracle.density(*pair.oracle.blocked(blocks)) for blocks in some]
            for some in (allowed, ours)
        ]
        assert densities[1] == close(sorted(densities[0], reverse=True)[:2], pair)


@given(pairs_with_few_ties)
def test_rolls_end_where_a_greedy_path_does(pair):
    members = pair.indexes[:3]
    for _, blocks, lookups in pair.rolls([members], replace(SMALL, max_block_volume=10)):
        tables = pair.oracle.blocked(blocks)
        rolled = [oracle.grouped(each, lookups) for each in tables]
        ours = oracle.density(*rolled) if rolled[0].shape != tables[0].shape else -np.inf
        assert close(ours, pair) in list(oracle.roll(*tables))
        for lookup in lookups:
            assert list(dict.fromkeys(lookup.tolist())) == list(range(max(lookup) + 1))


def test_copies_of_a_tuple_roll_to_the_same_groups_of_events():
    rng = np.random.default_rng(3)
    sample = dependent_codes(rng, [5, 4, 6], 400)
    sides = [np.vstack([side, 4 - side[0]]) for side in (sample, rng.permuted(sample, axis=1))]
    pair = Pair(*sides, [5, 4, 6, 5])
    groups = {0: [], 1: []}
    for owner, blocks, lookups in pair.rolls(
        [[0, 1, 2], [1, 2, 3]], replace(SMALL, max_block_volume=30)
    ):
        groups[owner].append(sorted(oracle.grouped(pair.oracle.blocked(blocks)[0], lookups).flat))
    assert groups[0] == groups[1] != []


@pytest.mark.parametrize(("events", "effort"), [(300, 0), (150_000, 0), (3000, 2)])
def test_a_fud_has_the_density_it_claims_with_wide_and_many_variables(events, effort):
    valencies = [300, 3, 2, *[4] * (200 if events < 1000 else 2)]
    pair = Pair.random(1, valencies, events, 2)
    limits = replace(SMALL, max_tuple_volume=1800, max_block_volume=900, max_derived_volume=900)
    found = find_fud(pair.slice, replace(limits, effort=effort))
    for transform in found.transforms:
        pair.oracle.derive(transform.underlying, transform.table, transform.valency)
    assert found.density == close(oracle.density(*pair.oracle.tables(found.derived)), pair)


@pytest.mark.parametrize("effort", [0, 2])
def test_sharing_the_work_changes_nothing(effort):
    codes = dependent_codes(np.random.default_rng(0), [3, 4, 2, 5, 3, 3], 900)
    codes = np.vstack([codes, codes[:2]])
    alone, shared = (resident(codes, [3, 4, 2, 5, 3, 3, 3, 4]) for _ in range(2))
    shared.share = lambda work, items, cost: [work(range(item, item + 1)) for item in range(items)]
    limits = replace(SMALL, effort=effort)
    np.testing.assert_equal(vars(find_fud(alone, limits)), vars(find_fud(shared, limits)))


@given(pairs)
def test_every_triple_is_scored(pair):
    limits = replace(SMALL, effort=1, max_tuple_volume=125)
    found = aligned_tuples(pair.slice, limits, 100)
    every = itertools.combinations(pair.indexes, 3)
    expected = sorted((oracle.content(*pair.oracle.tables(each)) for each in every), reverse=True)
    assert [score for members, score in found if len(members) == 3] == close(expected[:4], pair)


def test_a_models_variables_are_computed_after_shuffling():
    pair, lookup = Pair.random(5, [3, 3, 4], 500, 2), [0, 1, 1, 0, 1, 1, 0, 0, 0]
    pair.oracle.derive([0, 1], lookup, 2)
    found = aligned_tuples(pair.slice, SMALL, 3, Transforms.of([([0, 1], lookup, 2)]), [0, 2, 3])
    expected = pair.oracle.beam([0, 2, 3], [0, 2, 3], 48, 4)[:3]
    assert found == [(members, close(score, pair)) for score, members in expected]
