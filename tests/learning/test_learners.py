"""The kernels against slow, obvious twins."""

from itertools import combinations, islice

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from alignflow.encoding import Column
from alignflow.kernels.boosting import PENALTY, Candidates, Tree, grow
from alignflow.kernels.columns import starts_of
from alignflow.learning.features import Feature, grouped, in_intervals, look_up
from alignflow.learning.linear import Design, fit_linear
from alignflow.learning.target import Target
from alignflow.learning.trees import boost, to_forest
from alignflow.model.readout import Readout

SIZE, LEAST = 6, 5


def random_problem(seed, outputs):
    random = np.random.default_rng(seed)
    codes = random.integers(SIZE, size=(3, 300)).astype(np.uint16)
    effects = random.normal(size=(3, SIZE, outputs))
    gradients = sum(effects[row][codes[row]] for row in range(3)) + random.normal(size=(300, 1))
    derivatives = np.hstack([gradients, random.random((300, outputs)), np.ones((300, 1))])
    return codes, derivatives.astype(np.float32)


def grown(codes, derivatives, leaves, ordered=True):
    tree, rows = Tree.blank(leaves, derivatives.shape[1] // 2), np.arange(len(codes))
    candidates = Candidates(rows, starts_of([SIZE] * len(rows)), np.full(len(rows), ordered))
    scratch = np.empty((leaves, SIZE * len(rows), derivatives.shape[1]))
    events, by_event = np.arange(codes.shape[1]), codes.T.astype(np.uint8, order="C")
    splits = grow(codes, by_event, events, derivatives, candidates, LEAST, 0.0, scratch, tree)
    assert splits == leaves - 1
    return tree


def leaf_of(tree, event):
    node = 0
    while node >= 0:
        node = tree.children[node, int(tree.passes[node, event[tree.variables[node]]])]
    return ~node


def worth(sums):
    outputs = sums.shape[-1] // 2
    return np.sum(sums[..., :outputs] ** 2 / (sums[..., outputs:-1] + PENALTY))


@pytest.mark.parametrize(("seed", "outputs"), [(0, 1), (1, 1), (2, 3), (3, 3)])
def test_a_tree_is_the_one_that_exhaustive_greedy_search_grows(seed, outputs):
    codes, derivatives = random_problem(seed, outputs)
    tests = [
        np.where(row == SIZE - 1, missing, row > cut)
        for row in codes
        for cut in range(SIZE - 1)
        for missing in (False, True)
    ]

    def sums(leaves):
        return np.array([derivatives[leaf].sum(axis=0, dtype=float) for leaf in leaves])

    leaves = [np.ones(300, bool)]
    for _ in range(6):
        choices = [
            [*leaves[:at], *leaves[at + 1 :], leaf & test, leaf & ~test]
            for at, leaf in enumerate(leaves)
            for test in tests
            if min((leaf & test).sum(), (leaf & ~test).sum()) >= LEAST
        ]
        leaves = max(choices, key=lambda choice: worth(sums(choice)))

    tree = grown(codes, derivatives, 7)
    reached = np.array([leaf_of(tree, event) for event in codes.T])
    assert {(reached == leaf).tobytes() for leaf in range(7)} == {*map(np.ndarray.tobytes, leaves)}
    np.testing.assert_allclose(tree.sums, sums(reached == leaf for leaf in range(7)), atol=1e-6)


@pytest.mark.parametrize("passing", list(combinations(range(SIZE), 2)))
def test_categories_split_whatever_their_order(passing):
    codes = np.tile(np.arange(SIZE, dtype=np.uint16), (1, 20))
    derivatives = np.ones((120, 3), np.float32)
    derivatives[:, 0] = np.where(np.isin(codes[0], passing), 2, -1)
    assert tuple(np.flatnonzero(grown(codes, derivatives, 2, False).passes[0, :SIZE])) == passing


def test_a_forest_over_variables_scores_as_its_trees_did_over_features():
    variables, derivatives = random_problem(4, 3)
    lookup = np.array([2, 0, 1, 1, 0, 3])
    features = [Feature(2, lookup), Feature(0, np.arange(SIZE), True), Feature(2, lookup % 2)]
    codes = look_up(features, variables, np.uint16)
    target = Target.of_classes(derivatives[:, :3].argmax(axis=1), 3)
    trees, expected = [*islice(boost(codes, features, target, 5, 0), 8)], np.zeros((300, 3))
    for tree in trees:
        tree.add(codes, expected)
    weights, forest = np.zeros((3 * SIZE, 3), np.float32), to_forest(trees, features, 0.5)
    readout = Readout("softmax", dict.fromkeys("abc", SIZE), (), np.zeros(3), weights, forest)
    assert expected.std() > 0.1
    np.testing.assert_allclose(readout.scores(variables), expected / 2, atol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_descent_reaches_the_exact_fit(classes):
    codes, derivatives = random_problem(5, 1)
    numbers, values = derivatives[:, 1:], derivatives[:, 0].astype(float)
    design = Design(np.ascontiguousarray(codes[:2].T), [SIZE] * 2, np.ascontiguousarray(numbers))
    matrix = np.hstack([*np.eye(SIZE)[codes[:2]], numbers])
    if classes:
        target = Target.of_classes(values.argsort().argsort() * classes // 300, classes)
        exact = LogisticRegression(C=1e6, max_iter=1000).fit(matrix, target.values)
        best = exact.decision_function(matrix).reshape(300, -1)
    else:
        target = Target.of_quantities(values, log=False)
        best = matrix @ np.linalg.lstsq(matrix, target.values[:, None])[0]
    weights = fit_linear(design, target, 500, seed=0, pace=0.3)
    assert target.loss(design.scores(weights)) == pytest.approx(target.loss(best), rel=0.01)


def test_listed_numbers_become_intervals_that_keep_them_apart():
    column = in_intervals(Column("x", ("null", "7", "0.1", "0.2", "0.20000000000000004"), "number"))
    assert column.edges == (0.15, 0.2, 3.6)
    assert column.values[-1] == "null"
    assert grouped(column, np.array([5, 5, 5, 5, 9]), 3).tolist() == [0, 0, 1, 1, 2, 2]
