import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln
from slices import dependent_codes, resident

from alignflow.kernels.columns import Columns, Transforms, pad, value_counts
from alignflow.kernels.lanes import Lanes, score_extensions
from alignflow.kernels.series import UNIT, independent_term
from alignflow.search.slices import Events

import oracle

seeds = st.integers(0, 2**32)
valency_lists = st.lists(st.sampled_from([2, 3, 7, 20, 257]), min_size=3, max_size=4)


@given(seeds, valency_lists, st.sampled_from([2, 257, 700]))
def test_columns_derive_and_count(seed, valencies, valency):
    rng = np.random.default_rng(seed)
    codes = dependent_codes(rng, valencies, 333)
    first, second = (
        rng.integers(0, valency, valencies[:2]),
        rng.integers(0, 3, (valency, valencies[2])),
    )
    columns, count = Columns(codes, valencies), len(codes)
    columns.derive(Transforms.of([([0, 1], first, valency), ([count, 2], second, 3)]))
    expected = [*codes, first[codes[0], codes[1]], second[first[codes[0], codes[1]], codes[2]]]
    np.testing.assert_equal([columns.codes(index) for index in range(count + 2)], expected)
    table = oracle.table(expected, columns.valencies, [count, count + 1])
    np.testing.assert_equal(columns.tables([[count, count + 1]])[0], table)
    np.testing.assert_equal(
        columns.marked_tables(pad([[count, count + 1]]), 1)[:, 0], table.ravel()
    )
    singles = [oracle.table(codes, valencies, [index]) for index in range(count)]
    np.testing.assert_equal(value_counts(codes, valencies), np.concatenate(singles))


@given(seeds, st.sampled_from([5, 90, 1500, 40_000]), st.integers(1, 3), st.integers(1, 4))
def test_lanes_score_alike_in_one_go_and_summed_over_blocks(seed, events, copies, length):
    rng, valencies = np.random.default_rng(seed), [2, 2, 3, 4, 9]
    sample = dependent_codes(rng, valencies, events)
    shuffle = np.hstack([rng.permuted(sample, axis=1) for _ in range(copies)])
    paired = np.arange(11) < 2
    variables = np.where(
        paired[:, None], rng.integers(0, 2, (11, 64)), rng.integers(0, 5, (11, 64))
    )
    lanes = Lanes(variables, rng.integers(0, np.take(valencies, variables)), paired)
    parent, wanted = rng.permutation(5)[None, :length].copy(), rng.random((1, 11)) < 0.8

    whole = resident(sample, valencies, copies, shuffle=shuffle)
    whole.pack(lanes)
    scores = whole.observe(parent, wanted)

    sums = []
    for side in (sample, shuffle):
        blocks = [Events(block.copy(), valencies, 0) for block in np.array_split(side, 3, axis=1)]
        for block in blocks:
            block.pack(lanes)
        sums.append(sum(block.count(parent, wanted) for block in blocks))
    volume = np.take(valencies, parent).prod(axis=1)
    np.testing.assert_equal(score_extensions(tuple(sums), volume, wanted, paired, copies), scores)

    for word in range(11):
        expected, lane = 0, rng.integers(64)
        for sign, scale, side in ((1, 1, sample), (-1, copies, shuffle)):
            codes = [*side, (side[variables[word, lane]] == lanes.values[word, lane]).astype(int)]
            counts = oracle.table(codes, [*valencies, 2], [*parent[0], 5])[
                ..., int(not paired[word]) :
            ]
            expected += sign * (
                oracle.observed(counts / scale) - counts.sum() * gammaln(1 + 1 / scale)
            )
        assert scores[0, 64 * word + lane] / UNIT == pytest.approx(
            expected * wanted[0, word], abs=3e-4
        )


@given(
    seeds,
    st.lists(st.integers(1, 9), min_size=1, max_size=5),
    st.sampled_from([3, 50, 10**5, 10**9]),
)
def test_the_independent_term_equals_the_sum_over_cells(seed, shape, size):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(size, rng.dirichlet(np.full(np.prod(shape), 0.3))).reshape(shape)
    marginals = [
        np.moveaxis(counts, axis, 0).reshape(length, -1).sum(1) for axis, length in enumerate(shape)
    ]
    expected = oracle.observed(oracle.independent(counts / 7))
    assert independent_term(marginals, 1 / 7) == pytest.approx(expected, abs=1e-9 * size)


def test_a_huge_independent_is_right_or_refused():
    cell = 1000 / 10**14
    expected = 10**14 * (-np.euler_gamma * cell + np.pi**2 / 12 * cell**2)
    assert independent_term([[100] * 10] * 14) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(OverflowError):
        independent_term([[100] * 10] * 20)
