import math
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import derived_states
from segmented import CLASSIC, segmented_table
from strokes import region_model, strokes, two_levels

import alignflow
from alignflow.errors import InputError
from alignflow.pipeline import entropy_tree as stage
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.summation import summation
from alignflow.reading import Reading


def sized_entropy(*columns):
    counts = Counter(zip(*columns, strict=True)).values()
    return sum(count * math.log(len(columns[0]) / count) for count in counts)


def label_cost(frame, names):
    columns = [frame[name] for name in names]
    return sized_entropy(frame.y, *columns) - sized_entropy(*columns)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    images, labels = strokes()
    np.save(file := tmp_path_factory.mktemp("labels") / "labels.npy", labels)
    return load_history(images, Reading(labels=str(file)))


@given(st.integers(0, 1000), st.integers(20, 300), st.integers(1, 2))
def test_each_split_is_the_best_for_the_most_mixed_slice(seed, events, size):
    codes = np.random.default_rng(seed).integers([2, 3, 5, 30, 3], size=(events, 5))
    frame = pd.DataFrame(codes, columns=[*"abcdy"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stage, "_BLOCK_CELLS", 1)
        tree = alignflow.entropy_tree(frame, label="y", as_is=True, max_size=size, max_fuds=4)
    tree, slices, mixed = tree.decomposition, [], []
    for node in tree:
        part = frame
        if node.parent is not None:
            names, part = tree[node.parent].fud.underlying, slices[node.parent]
            ranks = [np.searchsorted(np.unique(frame[name]), part[name]) for name in names]
            part = part[np.ravel_multi_index(ranks, frame[[*names]].nunique()) == node.state[0]]
        slices.append(part)
        mixed.append(round(sized_entropy(part.y), 9))
        least = min(label_cost(part, names) for names in combinations("abcd", size))
        assert node.events == len(part)
        assert label_cost(part, node.fud.underlying) == pytest.approx(least, abs=1e-7)
        assert node.evidence["gain"] == pytest.approx(mixed[-1] - least)
    assert mixed == sorted(mixed, reverse=True)
    assert mixed


def test_pairs_find_what_no_column_tells_and_useless_splits_are_not_made():
    frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [0, 1, 1, 0]})
    assert not alignflow.entropy_tree(frame, label="y").decomposition
    [root] = alignflow.entropy_tree(frame, label="y", max_size=2).decomposition
    assert root.fud["<<1,1>,1>"].values == ("1", "2", "3", "4")
    assert root.label_counts == {0: (1, 0), 1: (0, 1), 2: (0, 1), 3: (1, 0)}


def test_a_slice_that_cannot_be_split_does_not_count():
    frame = pd.DataFrame(
        {"a": [0] * 8 + [1] * 4, "b": [0] * 11 + [1], "y": [0, 1] * 4 + [2, 2, 2, 0]}
    )
    tree = alignflow.entropy_tree(frame, label="y", max_fuds=2).decomposition
    assert [(node.fud.underlying, node.events) for node in tree] == [(("a",), 12), (("b",), 4)]


@pytest.mark.parametrize("lower", ["model", "region_models"])
def test_a_tree_on_induced_variables_stands_alone(labelled, tmp_path, lower):
    options = {"model": two_levels()} if lower == "model" else {"region_models": [region_model()]}
    model = alignflow.entropy_tree(labelled, label="label", max_fuds=20, **options)
    assert max(len(node.fud) for node in model.decomposition) > 1
    alignflow.save(model, tmp_path / "tree.json")
    recounted = summation(alignflow.load(tmp_path / "tree.json"), labelled).model
    assert recounted.decomposition.nodes == model.decomposition.nodes


def test_a_tree_can_be_grown_on_a_tree_that_reads_nullable_variables(labelled):
    first = alignflow.entropy_tree(labelled, label="label", model=two_levels(), max_fuds=20)
    assert any(",n3>" in name for name in first.decomposition.union.defined)
    second = alignflow.entropy_tree(labelled, label="label", model=first, max_fuds=1)
    assert second.decomposition[0].evidence["gain"] >= first.decomposition[0].evidence["gain"]


def leaves_of(model, history):
    """Each event's values of all the nullable outputs, which is what defines its leaf."""
    codes, rows = history.read_all(), {name: n for n, name in enumerate(history.encoding.names)}
    outputs = (model.fud.dependents([name]) for name in model.fud.derived)
    return [*zip(*(derived_states(fud, codes, rows) for fud in outputs), strict=True)]


@pytest.mark.parametrize("ties", [min, max])
@pytest.mark.parametrize("reduced", [False, True])
def test_evaluation_follows_its_definition(reduced, ties):
    model = alignflow.induce(segmented_table(), label="outcome", classic=CLASSIC, max_fuds=12).model
    model = model.reduced() if reduced else model
    known, asked = (
        load_history(segmented_table(60, seed), encoding=model.encoding, shard_events=25)
        for seed in (1, 2)
    )
    leaves, labels = leaves_of(model, known), known.read_all()[-1].tolist()
    counts = Counter(zip(leaves, labels, strict=True))
    modes = {leaf: max(ties([0, 1], [1, 0]), key=lambda y: counts[leaf, y]) for leaf in leaves}
    answers = [modes.get(leaf) for leaf in leaves_of(model, asked)]
    rule = "smallest" if ties is min else "largest"
    found = alignflow.evaluate(model, known, asked, label="outcome", ties=rule)
    assert found.effective == 60 - answers.count(None) < 60
    assert found.matches == sum(answers == asked.read_all()[-1])
    entropy = sized_entropy(leaves, labels) - sized_entropy(leaves)
    assert found.label_entropy == pytest.approx(entropy / 60)


def test_the_proxy_is_the_information_that_leaves_give_about_shuffling():
    frame = pd.DataFrame({"a": [0, 1] * 10_000, "b": [0, 1] * 10_000, "y": 0})
    same = alignflow.Transform.from_rule("same", {"a": "01", "b": "01"}, str.__eq__)
    model = alignflow.Model.of_fud(load_history(frame).encoding, alignflow.Fud([same]))
    # Half of a shuffle lands where no event does, and the rest is a third of its leaves.
    expected = 40_000 * math.log(2) - 10_000 * sized_entropy([0, 0, 1])
    found = alignflow.evaluate(model, frame, frame, label="y")
    assert found.proxy == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": None}, "needs a label"),
        ({"max_size": 0}, "--max-size must be from 1"),
        ({"offsets": [1]}, "Add --region-model"),
        ({"ignore": ("a",)}, "no column to predict"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        alignflow.entropy_tree(pd.DataFrame({"a": [0, 1], "y": [0, 1]}), **{"label": "y"} | options)
