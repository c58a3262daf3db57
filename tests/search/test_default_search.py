"""The default search finds what was planted, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slices import SMALL, Pair, resident

from alignflow.search.dependence import dependent_columns
from alignflow.search.fud import LEAST_EVIDENCE, find_fud
from alignflow.search.limits import Limits
from alignflow.search.refine import refine

import oracle

EVENTS = 3000


def search(columns, **given):
    codes = np.array(columns, np.uint8)
    valencies = (codes.max(axis=1) + 1).tolist()
    limits = Limits.choose(codes.shape[1], valencies, **given)
    return find_fud(resident(codes, valencies, limits.shuffles), limits)


def columns_of(found, count):
    return {index for each in found.transforms for index in each.underlying if index < count}


def test_noise_gives_the_classic_search_a_fud_but_not_the_default():
    codes = np.random.default_rng(0).integers(0, 3, (30, EVENTS))
    assert search(codes, effort=0).density > 100
    assert search(codes) is None


def test_independent_tables_of_many_shapes_give_no_fud():
    def table(rng):
        events, most = int(10 ** rng.uniform(1.3, 3.7)), rng.choice([3, 6, 20])
        valencies = rng.integers(2, most, rng.integers(2, 40))
        return [rng.choice(each, events, p=rng.dirichlet(np.ones(each))) for each in valencies]

    assert sum(search(table(np.random.default_rng(seed))) is not None for seed in range(100)) <= 2


def test_evidence_alone_refuses_noise(monkeypatch):
    monkeypatch.setattr("alignflow.search.fud.dependent_columns", lambda _, columns, __: columns)
    assert search(np.random.default_rng(1).integers(0, 3, (12, 800)), effort=2) is None


def test_parity_is_found_among_200_columns():
    codes = np.random.default_rng(2).integers(0, 2, (200, EVENTS))
    codes[150] = codes[3] ^ codes[77]
    found = search(codes)
    assert columns_of(found, 200) == {3, 77, 150}
    assert found.evidence["evidence"] > LEAST_EVIDENCE


@pytest.mark.parametrize(("copies", "valency"), [(2, 2), (2, 3), (4, 3)])
def test_noisy_copies_are_found_without_bystanders(copies, valency):
    rng = np.random.default_rng(3)
    codes = rng.integers(0, valency, (25, EVENTS))
    codes[:copies] = np.where(rng.random((copies, EVENTS)) < 0.8, codes[0], codes[:copies])
    assert columns_of(search(codes), 25) == set(range(copies))


def test_a_dependence_that_reverses_between_segments_counts():
    rng = np.random.default_rng(4)
    codes = rng.integers(0, 3, (12, EVENTS)).astype(np.uint8)
    codes[9] = np.where(rng.random(EVENTS) < 0.4, (codes[2] + codes[5]) % 3, codes[9])
    assert dependent_columns(resident(codes, [3] * 12), np.arange(12), 64).tolist() == [2, 5, 9]


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_refining_raises_the_density_by_what_it_says(seed, copies):
    pair = Pair.random(seed, [3, 4, 2, 3, 5], 400, copies)
    found = find_fud(pair.slice, SMALL)
    refined = refine(pair.slice, found, replace(SMALL, max_block_volume=40))
    for transform in refined.transforms:
        pair.oracle.derive(transform.underlying, transform.table, transform.valency)
    assert refined.density == pytest.approx(
        oracle.density(*pair.oracle.tables(refined.derived)), abs=1e-3
    )
    assert refined.density >= found.density
