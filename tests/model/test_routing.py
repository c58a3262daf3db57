import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import evaluate, random_codes, random_model, rows_of, walk

from alignflow.errors import InputError
from alignflow.model import Decomposition, Node
from alignflow.model.conversions import nullable_fud, reduced_decomposition
from alignflow.model.descriptions import describe
from alignflow.model.routing import UNDECIDED, route

seeds = st.integers(0, 10**6)


@given(seeds, st.sampled_from([(2, 3, 4, 2, 5, 3), (300, 2, 256, 3)]))
def test_events_stop_where_a_plain_walk_stops(seed, valencies):
    model = random_model(seed, valencies=valencies)
    codes = random_codes(model.encoding, 100, seed)
    for row in range(len(codes)):
        codes[row, row::17] = valencies[row]  # Unseen values.
    rows = {name: row for row, name in enumerate(model.encoding.names)}
    expected = []
    for row in rows_of(model.encoding, codes):
        position, state = walk(model, row)[-1]
        shape = model.decomposition[position].fud.shape
        expected.append((position, np.ravel_multi_index(state, shape) if state else UNDECIDED))
    assert list(zip(*route(model.decomposition, codes, rows), strict=True)) == expected


def test_an_empty_tree_decides_nothing():
    routes = route(Decomposition(), np.zeros((1, 2), np.uint8), {"a": 0})
    assert routes.node.tolist() == routes.state.tolist() == [UNDECIDED] * 2


@given(seeds)
def test_the_nullable_fud_is_null_exactly_off_an_events_path(seed):
    model = random_model(seed)
    fud = model.fud
    for row in rows_of(model.encoding, random_codes(model.encoding, 20, seed)):
        expected = dict.fromkeys(fud.derived, "null")
        for position, state in walk(model, row):
            expected |= {f"<<{position + 1},n>,{i}>": str(v) for i, v in enumerate(state, 1)}
        assert {name: fud[name].values[evaluate(fud, row, name)] for name in expected} == expected


def test_a_nullable_fud_is_converted_again_only_at_a_higher_level():
    tree = Decomposition([Node(random_model(0).fud)])
    with pytest.raises(InputError, match="layer other than s, c and n"):
        nullable_fud(tree)
    assert nullable_fud(tree, level=2).derived[0] == "<<1,n2>,1>"


def test_reduction_drops_twins_and_what_lies_below_an_empty_slice():
    root, fud, other, *_ = (node.fud for node in random_model(0).decomposition)
    zeros, below = (0,) * len(root.shape), (0,) * len(fud.shape)
    nodes = [Node(root), Node(fud, 0, zeros), Node(fud, 0, (*zeros[1:], 1)), Node(other, 1, below)]
    tree = Decomposition(nodes)
    assert [node.parent for node in reduced_decomposition(tree, [9, 5, 4, 1])] == [None, 0, 1]
    assert [node.parent for node in reduced_decomposition(tree, [9, 4, 5, 1])] == [None, 0]
    assert [node.parent for node in reduced_decomposition(tree, [0, 0, 0, 0])] == [None]


@given(seeds, st.sampled_from([(2, 3, 2, 2), (9, 8, 7, 9)]))
def test_exactly_one_described_rule_gives_each_rows_value(seed, valencies):
    model = random_model(seed, valencies=valencies)
    fud = model.fud
    description = describe(fud.derived[-1], fud, model.encoding)
    assert description.columns == fud.underlying_of(fud.derived[-1:])
    for row in rows_of(model.encoding, random_codes(model.encoding, 5, seed)):
        value = {
            name: (fud if name in fud else model.encoding)[name].values[evaluate(fud, row, name)]
            for name in fud.variables
        }
        met = [
            (rule.variable, rule.value)
            for rule in description.rules
            if all(value[name] in allowed for name, allowed in rule.conditions.items())
        ]
        described = dict.fromkeys(rule.variable for rule in description.rules)
        assert met == [(name, value[name]) for name in described]
