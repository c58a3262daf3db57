import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy.special import gammaln

from alignflow.errors import InputError
from alignflow.measures.alignment import _sparse_independent_term
from alignflow.measures.histogram import Histogram

rows = st.lists(st.tuples(*[st.sampled_from("abcd")] * 3), min_size=1, max_size=40)


def histogram(events, names="xyz"):
    return Histogram.from_frame(pd.DataFrame(events, columns=list(names)))


def entropy(counts):
    return -sum(n / counts.total() * math.log(n / counts.total()) for n in counts.values())


def independent(events):
    margins = [Counter(column) for column in zip(*events, strict=True)]
    return {
        state: len(events)
        * math.prod(m[v] / len(events) for m, v in zip(margins, state, strict=True))
        for state in product(*margins)
    }


@given(rows, rows)
def test_operations_match_their_definitions(first, second):
    a, b = histogram(first), histogram(second)
    assert dict(a.items()) == Counter(first)
    assert dict((a + b).items()) == Counter(first + second)
    assert dict(a.reduce(["z", "x"]).items()) == Counter((z, x) for x, _, z in first)
    assert dict(a.reduce([]).items()) == {(): len(first)}
    assert a.effective().size == len(a) == len(set(first))
    assert a.resize(2.5).size == approx(2.5)
    assert dict(a.independent().items()) == approx(independent(first))
    joined = Counter(
        (x, y, z, w) for x, y, z in first for w, y2, x2 in second if (x, y) == (x2, y2)
    )
    assert dict((a * histogram(second, "wyx")).items()) == joined
    assert dict(Histogram.from_frame(a.to_frame(), "count").items()) == Counter(first)


@given(rows, rows)
def test_measures_match_their_definitions(first, second):
    a, counts, slices = histogram(first), Counter(first), defaultdict(Counter)
    for x, y, z in first:
        slices[x, y][z] += 1
    assert a.entropy() == approx(entropy(counts))
    observed = sum(math.lgamma(1 + n) for n in counts.values())
    expected = sum(math.lgamma(1 + n) for n in independent(first).values())
    assert a.alignment() == approx(observed - expected, abs=1e-9)
    given_rest = entropy(counts) - entropy(Counter(row[:2] for row in first))
    assert a.label_entropy("z") == approx(given_rest, abs=1e-12)
    assert a.label_modal_size("z") == sum(max(each.values()) for each in slices.values())
    assert a.ambiguous("z").size == sum(each.total() for each in slices.values() if len(each) > 1)
    assert (a.label_entropy("z") == 0) == (not a.ambiguous("z"))
    mixed, other = Counter(first + second), Counter(second)
    gain = (
        mixed.total() * entropy(mixed) - len(first) * entropy(counts) - len(second) * entropy(other)
    )
    assert a.relative_entropy(histogram(second)) == approx(gain, abs=1e-9)


@pytest.mark.parametrize(
    ("counts", "expected"), [([3, 0, 0, 3], 2.444787), ([0, 1, 1, 6], -0.0799)]
)
def test_known_alignments(counts, expected):
    table = Histogram.from_array({"a": "01", "b": "01"}, np.reshape(counts, (2, 2)))
    assert table.alignment() == approx(expected, abs=5e-5)


@pytest.mark.parametrize("events", [50, 20_000])
def test_large_volumes_agree_with_the_sum_over_every_cell(events):
    codes = np.random.default_rng(0).geometric(0.25, (5, events)).clip(0, 13)
    counted = Histogram({name: map(str, range(14)) for name in "abcde"}, codes)
    cells = gammaln(1 + counted.independent().counts).sum()
    assert counted.alignment() == approx(gammaln(1 + counted.counts).sum() - cells, abs=1e-5)
    margins = [counted.reduce(name).counts for name in "abcde"]
    assert _sparse_independent_term(margins, events) == approx(cells, abs=1e-7)


def test_a_huge_volume_stays_exact():
    # Equal columns with shares 0.99 and 0.01: the independent's cells are binomial.
    width, size = 200, 1000
    codes = np.repeat([[0] * 990 + [1] * 10], width, axis=0)
    counted = Histogram({str(at): "01" for at in range(width)}, codes)
    assert (counted.volume, len(counted)) == (2**width, 2)
    cells = [size * 0.99 ** (width - k) * 0.01**k for k in range(width + 1)]
    terms = [math.lgamma(1 + x) if x > 1e-6 else -np.euler_gamma * x for x in cells]
    expected = sum(math.comb(width, k) * term for k, term in enumerate(terms))
    assert counted.alignment() == approx(math.lgamma(991) + math.lgamma(11) - expected, abs=1e-3)
    with pytest.raises(InputError, match="more than 16,777,216 states"):
        counted.independent()


def test_an_empty_histogram_measures_zero():
    empty = histogram([("a", "b", "c")]) * histogram([("d",)], "x")
    assert (empty.size, empty.entropy(), empty.alignment(), empty.label_entropy("z")) == (0,) * 4
    with pytest.raises(InputError, match="resized"):
        empty.resize(1)


def test_faults_are_refused():
    with pytest.raises(InputError, match="same variables"):
        histogram(["abc"], "x") + histogram(["abc"], "y")
    with pytest.raises(InputError, match="w is not among"):
        histogram(["abc"], "x").reduce("w")
    with pytest.raises(InputError, match="none below 0"):
        Histogram.from_frame(pd.DataFrame({"x": ["a"], "n": [-1]}), "n")
