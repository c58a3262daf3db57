from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from alignflow.measures.shuffle import Shuffle


@given(
    st.lists(st.integers(0, 90), min_size=1, max_size=300).filter(sum),
    st.integers(7, 500),
    st.integers(1, 3),
)
def test_each_copy_keeps_the_counts_and_any_block_can_be_made_alone(counts, block_events, copies):
    shuffle = Shuffle(["a"], [len(counts)], counts, 9, copies, block_events)
    whole = shuffle.codes()
    for copy in np.split(whole[0], copies):
        assert np.bincount(copy, minlength=len(counts)).tolist() == counts
    blocks = [shuffle.codes(block, block + 1) for block in range(shuffle.blocks)]
    np.testing.assert_equal(np.hstack(blocks), whole)


@pytest.mark.parametrize("block_events", [1, 2, 4, 6])
def test_every_arrangement_is_equally_likely(block_events):
    copies = Shuffle(["a"], [3], [1, 3, 2], 4, 30_000, block_events).codes().reshape(-1, 6)
    seen = Counter(map(bytes, copies))
    assert len(seen) == 60
    assert stats.chisquare(list(seen.values())).pvalue > 1e-3


def test_columns_are_independent_and_keyed_by_name():
    both = Shuffle(["a", "b"], [2, 2], [5000] * 4, 1, 1).codes()
    assert abs(np.corrcoef(both)[0, 1]) < 0.04
    np.testing.assert_equal(Shuffle(["b"], [2], [5000] * 2, 1, 1).codes()[0], both[1])


def test_a_block_of_billions_of_events_has_the_right_spread():
    counts = [10**9, 2 * 10**9]
    ones = [Shuffle(["a"], [2], counts, key, 1).codes(777, 778).sum() for key in range(200)]
    expected = stats.binom(2**16, 2 / 3)
    assert stats.kstest(ones, expected.cdf).pvalue > 1e-3
