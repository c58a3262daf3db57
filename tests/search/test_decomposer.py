import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from alignflow.model import Fud, Transform
from alignflow.search.decomposer import Decomposer, Finding, free_fud_id, open_children

FUD = Fud(
    [
        Transform.numbered("<<1,1>,1>", ["a"], np.arange(2), 2),
        Transform.numbered("<<1,2>,1>", ["<<1,1>,1>"], np.arange(2), 2),
        Transform.numbered("<<1,1>,2>", ["b"], np.arange(2), 2),
    ]
)


def search(seed, path, events, most=0):
    """A stand-in for the search: an arbitrary split that depends only on the slice."""
    draw = np.random.default_rng([seed, len(path), *path])
    if path and draw.random() < 0.2:
        return None
    counts = draw.multinomial(events, [0.25] * 4).reshape(4, 1)
    return Finding(FUD, open_children(counts, "size", most))


def one_at_a_time(seed, events, max_fuds):
    waiting, found, searched = [(-events, ())], [], 0
    while waiting and (not max_fuds or searched < max_fuds):
        waiting.sort()
        size, path = waiting.pop(0)
        searched += 1
        if finding := search(seed, path, -size):
            found.append((path, -size))
            waiting += [(-child.events, (*path, child.state)) for child in finding.children]
    return found


def slices_of(tree):
    return [
        (tuple(tree.state_number(above) for above in tree.path(position)[1:]), node.events)
        for position, node in enumerate(tree)
    ]


@given(st.integers(0, 10**6), st.sampled_from([0, 1, 2, 7, 20]), st.integers(1, 6))
def test_the_tree_is_the_same_however_far_ahead_slices_are_searched(seed, max_fuds, ahead):
    decomposer, order, running, searches = Decomposer(60, max_fuds), random.Random(seed), [], 0
    while not decomposer.finished:
        running += [each for each in decomposer.wanted() if each not in running]
        del running[ahead:]
        done = running.pop(order.randrange(len(running)))
        decomposer.record(done, search(seed, done.path, done.events, max_fuds))
        searches += 1
    assert slices_of(decomposer.tree) == one_at_a_time(seed, 60, max_fuds)
    assert ahead > 1 or searches == decomposer.searched


def test_fuds_are_numbered_as_they_are_committed():
    decomposer = Decomposer(400, 3, first_id=8)
    while not decomposer.finished:
        wanted = next(decomposer.wanted())
        children = open_children(np.full((4, 1), wanted.events // 4), "size", 0)
        decomposer.record(wanted, Finding(FUD, children))
    assert [node.id for node in decomposer.tree] == ["8", "9", "10"]
    assert [node.state for node in decomposer.tree] == [(), (0, 0), (0, 1)]
    assert decomposer.tree[2].fud["<<10,2>,1>"].underlying == ("<<10,1>,1>",)


@pytest.mark.parametrize(
    ("priority", "expected"),
    [
        ("size", [(0, 50), (3, 24), (1, 10), (4, 8)]),
        ("label-modal", [(3, 4), (4, 4), (1, 1)]),
        (
            "label-entropy",
            [
                (3, 20 * math.log(24 / 20) + 4 * math.log(6)),
                (4, 8 * math.log(2)),
                (1, 9 * math.log(10 / 9) + math.log(10)),
            ],
        ),
    ],
)
def test_priorities_skip_what_is_pure_or_single_and_prefer_the_larger(priority, expected):
    counts = np.array([[50, 0], [9, 1], [0, 1], [20, 4], [4, 4], [0, 0]])
    found = [(child.state, child.priority) for child in open_children(counts, priority, 0)]
    assert found == [(state, pytest.approx(value)) for state, value in expected]


def test_fud_ids_avoid_columns_that_an_earlier_model_made():
    assert free_fud_id(("a", "<3,4>")) == 1
    assert free_fud_id(("<<2,1>,1>", "<<11,n>,3>", "<<x,1>,1>")) == 12
