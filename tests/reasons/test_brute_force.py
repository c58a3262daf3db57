"""On small models, try every possible row against every reason."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import random_codes, random_model, spelled

import alignflow
from alignflow.encoding import Column, Encoding
from alignflow.encoding.spelling import MISSING, OTHER, pixel_names, spell_intervals
from alignflow.model import Decomposition, Fud, Model, Node, Transform
from alignflow.model.readout import Forest, Readout, Slicing
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.predict import predict
from alignflow.pipeline.summation import summation
from alignflow.reasons import (
    BoostedTrees,
    Goal,
    ModelExplainer,
    Predicate,
    Split,
    Theory,
    TreeExplainer,
)

COMPARE = {
    ">": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
}
NUMBERS = [*np.arange(-0.5, 4, 0.5), np.nan]


def grid(**values):
    return pd.DataFrame(product(*values.values()), columns=[*values])


def meeting(frame, conditions):
    """Read conditions from their JSON, as a user would."""
    met = np.ones(len(frame), bool)
    for record in (each.to_json() for each in conditions):
        cells = frame[record["attribute"]]
        holds = cells.isin(record.get("levels", ())) | (cells.isna() & record["missing"])
        if record.get("other"):
            holds |= cells.notna() & ~cells.isin(record["excluded"])
        for span in record.get("ranges", [record] if "low" in record else []):
            low = -np.inf if span["low"] is None else span["low"]
            high = np.inf if span["high"] is None else span["high"]
            above = cells >= low if span["low_closed"] else cells > low
            holds |= above & (cells <= high if span["high_closed"] else cells < high)
        met &= holds.to_numpy()
    return met


def assert_guarantee(frame, predicted, row, reason):
    met = meeting(frame, reason.conditions)
    assert met[row]
    assert reason.prediction == pytest.approx(predicted[row])
    if reason.bound:
        assert reason.bound[0] - 1e-9 <= predicted[met].min()
        assert predicted[met].max() <= reason.bound[1] + 1e-9
    else:
        assert predicted[met].tolist() == pytest.approx([predicted[row]] * met.sum())


def random_tree(random, depth):
    if not depth or random.random() < 0.15:
        return float(random.integers(-9, 10))
    feature = str(random.choice(["x", "y", "c_a", "c_b", "c_c"]))
    test = Predicate(feature, ">=", 0.5)
    if feature in "xy":
        op = str(random.choice([*COMPARE], p=[0.24] * 4 + [0.04]))
        test = Predicate(feature, op, int(random.integers(4)), bool(random.integers(2)))
    return Split(test, random_tree(random, depth - 1), random_tree(random, depth - 1))


def leaves_reached(tree, frame):
    if not isinstance(tree, Split):
        return np.full(len(frame), tree)
    feature, op, operand, missing, _ = tree.test
    values = frame[feature] if feature in frame else (frame["c"] == feature[-1]) * 1.0
    passed = np.where(values.isna(), missing, COMPARE[op](values, operand))
    return np.where(
        passed, leaves_reached(tree.if_true, frame), leaves_reached(tree.if_false, frame)
    )


@given(st.integers(0, 10**6))
def test_reasons_for_trees_hold_and_no_literal_can_go(seed):
    random = np.random.default_rng(seed)
    model = BoostedTrees(
        ["x", "y", "c_a", "c_b", "c_c"], [random_tree(random, 3) for _ in range(4)], 5
    )
    frame = grid(x=NUMBERS, y=NUMBERS, c=[*"abcd"])
    predicted = 5 + sum(leaves_reached(tree, frame) for tree in model.trees)
    explainer = TreeExplainer(
        model, Theory({"c": {f"c_{v}": v for v in "abc"}}, missing=["x", "y"])
    )
    cells = explainer.encode(frame)
    for row in random.integers(len(frame), size=3):
        low, high = predicted[row] + random.integers(8, size=2) * [-1, 1]
        goal = Goal(between=(low, high))
        assert_guarantee(frame, predicted, row, *explainer.direct(cells[[row]]))
        [reason] = explainer.shorter(cells[[row]], goal)
        assert_guarantee(frame, predicted, row, reason)
        assert low <= reason.bound[0] <= reason.bound[1] <= high
        assert {*reason.literals} <= {*explainer.representation(cells[row])}
        assert explainer.conditions(reason.literals) == reason.conditions
        for literal in reason.literals:
            rest = explainer.conditions({*reason.literals} - {literal})
            verdict, reached = (
                explainer.check(cells[row], rest, goal),
                predicted[meeting(frame, rest)],
            )
            assert verdict.bound[0] < low or verdict.bound[1] > high
            holds = low <= reached.min() and reached.max() <= high
            assert verdict.status == ("proved" if holds else "refuted")


def assert_reasons_hold(model, frame, column="prediction", goal=Goal(), **options):  # noqa: B008
    predicted = predict(model, frame)[column].to_numpy()
    explainer = ModelExplainer(model, **options)
    cells = explainer.encode(frame)
    assert explainer.predict(cells) == pytest.approx(predicted.tolist())
    rows = np.random.default_rng(0).integers(len(frame), size=6)
    found = explainer.direct(cells[rows]), explainer.shorter(cells[rows], goal)
    for row, direct, shorter in zip(rows, *found, strict=True):
        assert_guarantee(frame, predicted, row, direct)
        assert_guarantee(frame, predicted, row, shorter)
        assert explainer.check(cells[row], shorter.conditions, goal).status == "proved"
    return [sum(len(reason.conditions) for reason in reasons) for reasons in found]


@pytest.mark.parametrize("seed", range(4))
def test_reasons_for_slices_and_their_commonest_labels_hold(seed):
    model = random_model(seed)
    frame = grid(**{column.name: column.values for column in model.encoding.columns})
    direct, shorter = assert_reasons_hold(model, frame, "slice")
    assert shorter <= direct
    met = spelled(model.encoding, random_codes(model.encoding, 60, seed))
    encoding = Encoding((*model.encoding.columns, Column("y", ("v000", "v001"))))
    history = load_history(met.assign(y=met["x0"]), encoding=encoding)
    labelled = summation(replace(model, encoding=encoding, label="y"), history)
    assert_reasons_hold(labelled.model, frame)
    assert_reasons_hold(labelled.model, frame, "slice", slices=True)


def test_an_unseen_value_is_the_reason_for_stopping():
    model = random_model(0)
    name = model.decomposition[0].fud.underlying[0]
    frame = spelled(model.encoding, random_codes(model.encoding, 1, 0)).assign(**{name: "new"})
    reason = alignflow.explain(model, frame, 0, shorter=True)
    assert (reason.prediction, str(reason)) == ("all", f"{name} has a value unseen in training")


def random_readout(random, link, columns, tree, *windows):
    ends = [(at, s) for at, node in enumerate(tree) for s in range(-1, node.fud.volume - 1)]
    slicing, outputs = Slicing(tree, tuple(ends), *windows), 3 if link == "softmax" else 1
    sizes = np.array([*(c.valency + 1 for c in columns), *[len(ends)] * slicing.variables])
    tested = np.array([0, len(sizes) - 1, 1], np.int32)
    forest = Forest(
        np.array([0, 2], np.int32),
        tested,
        np.array([[~0, 1], [~1, ~2], [~3, ~4]], np.int32),
        random.random(sizes[tested].sum()) < 0.5,
        random.normal(size=(5, outputs)).astype(np.float32),
    )
    weights = random.normal(0, 0.3, (sizes.sum(), outputs)).astype(np.float32)
    names = {column.name: column.valency + 1 for column in columns}
    label = Column("y", tuple("abc"[: max(outputs, 2)]))
    readout = Readout(link, names, (slicing,), np.full(outputs, 0.5), weights, forest)
    return Encoding((*columns, label)), Decomposition(), {}, "y", False, readout


@pytest.mark.parametrize("link", ["identity", "log", "logit", "softmax"])
def test_reasons_for_trained_models_hold_in_every_kind_of_column(link):
    columns = (
        Column("x0", ("a", OTHER), "text"),
        Column("x1", (MISSING, "10", "2"), "number"),
        Column("x2", (*spell_intervals([0, 1.5], "number"), MISSING), "number", (0.0, 1.5)),
        Column("x3", ("no", "yes")),
    )
    frame = grid(
        x0=["a", "rare"], x1=[np.nan, 2, 10], x2=[-1, 0, 1, 1.5, 2, np.nan], x3=["no", "yes"]
    )
    for seed in range(3):
        tree = random_model(seed, 3, (2, 3, 4, 2)).decomposition
        model = Model(*random_readout(np.random.default_rng(seed), link, columns, tree))
        direct, shorter = assert_reasons_hold(model, frame, goal=Goal(within=0.9))
        assert shorter <= direct


def test_reasons_follow_a_region_model_to_each_window():
    random, names = np.random.default_rng(0), pixel_names(2, 3)
    parity = Transform.numbered("<<1,1>,1>", ["<1,1>", "<1,2>"], np.array([[0, 1], [2, 0]]), 3)
    columns = [Column(name, ("0", "1")) for name in names]
    tree, offsets = Decomposition([Node(Fud([parity]))]), ((1, 1), (2, 2))
    model = Model(*random_readout(random, "softmax", columns, tree, offsets, (2, 3)))
    assert_reasons_hold(model, grid(**dict.fromkeys(names, ("0", "1"))))
