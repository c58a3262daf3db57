"""The hand-built case and the Ames cases, against PyXAI's answers and exhaustive enumeration."""

import math
import re

import numpy as np
import pandas as pd
import pytest

import alignflow
from alignflow.errors import InputError
from alignflow.flows.studies.figures import Place
from alignflow.flows.studies.reasons import boosted_trees
from alignflow.reasons import (
    BoostedTrees,
    Goal,
    Predicate,
    Split,
    Theory,
    TreeExplainer,
    load_trees,
)

FEATURES = ["income", "f2", "f3", "f4", "married"]


def tree_of(node):
    if not isinstance(node, dict):
        return node
    test = Predicate(FEATURES[node["feature"] - 1], node["op"], node["threshold"])
    return Split(test, tree_of(node["if_false"]), tree_of(node["if_true"]))


@pytest.fixture(scope="module")
def by_hand(reference):
    record = reference["hand_built"]
    levels = dict(zip(FEATURES[1:4], record["attributes"][1]["levels"], strict=True))
    model = BoostedTrees(FEATURES, [*map(tree_of, record["trees"])])
    explainer = TreeExplainer(model, Theory({"status": levels}, ["married"]))
    rows = pd.DataFrame([case["instance"] for case in record["cases"]], columns=FEATURES)
    return record, explainer, explainer.encode(rows)


def test_hand_built_variables_and_direct_reasons(by_hand):
    record, explainer, cells = by_hand
    variables = [(FEATURES[v["feature"] - 1], v["op"], v["threshold"]) for v in record["variables"]]
    assert [test[:3] for test in explainer.tests] == variables
    for case, row, reason in zip(record["cases"], cells, explainer.direct(cells), strict=True):
        assert reason.prediction == case["prediction"]
        assert [*explainer.representation(row)] == case["binary_representation"]
        assert [*reason.literals] == case["direct_reason"]
        assert explainer.conditions(reason.literals) == reason.conditions
    assert [*map(str, explainer.direct(cells))] == [
        "2000 < income <= 3000 and status = self-employed and married = 1",
        "income = 2000 and status = employed",
        "income <= 1000 and status not in {employed, self-employed}",
        "income > 3000 and status = employed",
    ]


@pytest.mark.parametrize("tries", [1, 4])
def test_hand_built_shorter_reasons_are_minimal(by_hand, tries):
    record, explainer, cells = by_hand
    for case, row in zip(record["cases"], cells, strict=True):
        for each in case["tree_specific"]:
            [reason] = explainer.shorter(row[None], Goal(between=each["interval"]), tries=tries)
            assert [*reason.literals] in each["all_minimal_with_theory"]


def test_the_check_answers_in_three_ways(by_hand):
    record, explainer, cells = by_hand
    for each in record["ranges"]:
        row = next(row for row in cells if {*each["literals"]} <= {*explainer.representation(row)})
        given = explainer.conditions(each["literals"])
        verdict = explainer.check(row, given, Goal(between=each["exact"]))
        assert (verdict.status, [*verdict.bound]) == ("proved", each["bound"])
    given = explainer.conditions([2])
    assert (
        explainer.check(cells[0], given, Goal(between=(1650, 2500)), samples=3).status == "unknown"
    )
    verdict = explainer.check(cells[0], given, Goal(between=(1700, 2500)))
    assert (verdict.status, verdict.prediction) == ("refuted", 1650)
    example = verdict.counterexample | {"married": int(verdict.counterexample["married"])}
    assert example["income"] > 2000
    assert explainer.predict(explainer.encode([example])) == [1650]
    with pytest.raises(InputError, match="not true of the row"):
        explainer.check(cells[0], explainer.conditions([3]))
    with pytest.raises(InputError, match="2000 is not between"):
        explainer.shorter(cells[:1], Goal(between=(0, 1)))


@pytest.fixture(scope="module")
def ames(shared, reference):
    record = reference["ames"]
    houses = pd.read_csv(shared / record["data"]).set_index("Id")
    houses = houses.loc[[case["Id"] for case in record["cases"]]]
    flags = {each["name"]: each["one_when"] for each in record["attributes"] if "one_when" in each}
    houses = houses.assign(**{name: houses[name] == level for name, level in flags.items()})
    model = load_trees(shared / record["model"])
    explainer = TreeExplainer(model, Theory.infer(model, houses.columns, binary=flags))
    return record, explainer, explainer.encode(houses), houses, model


def as_pyxai(condition):
    name = condition.attribute
    if not condition.ranges:
        sign, levels = ("!=", condition.excluded) if condition.other else ("=", condition.levels)
        return f"{name} {sign} {','.join(sorted(levels))}"
    [(low, high, low_closed, high_closed)] = condition.ranges
    assert not high_closed
    assert low_closed or math.isinf(low)
    if math.isinf(low) or math.isinf(high):
        return f"{name} < {high}" if math.isinf(low) else f"{name} >= {low}"
    return f"{name} in [{low}, {high}["


def with_sorted_levels(text):
    return re.sub(r"\{(.*)\}", lambda found: ",".join(sorted(found[1].split(","))), text)


def test_ames_direct_reasons_match(ames):
    record, explainer, cells, *_ = ames
    assert len(explainer.tests) == record["variables"]
    assert len(explainer.scales) == record["attributes_tested_by_the_model"]
    for case, reason in zip(record["cases"], explainer.direct(cells), strict=True):
        assert reason.prediction == pytest.approx(case["prediction"], abs=1e-5)
        assert [*reason.literals] == case["direct_reason"]
        assert [*map(as_pyxai, reason.conditions)] == [*map(with_sorted_levels, case["conditions"])]


def test_ames_bounds_match_and_our_reasons_are_shorter(ames):
    record, explainer, cells, *_ = ames
    goal = Goal(within=0.1)
    ours = explainer.shorter(cells, goal)
    for case, row, reason in zip(record["cases"], cells, ours, strict=True):
        theirs = case["tree_specific"]
        verdict = explainer.check(row, explainer.conditions(theirs["literals"]), goal)
        assert (verdict.status, verdict.bound) == ("proved", pytest.approx(theirs["bound"]))
        assert explainer.check(row, reason.conditions, goal).bound == reason.bound
        assert explainer.conditions(reason.literals) == reason.conditions
        assert len(reason.conditions) < theirs["n_conditions"]
    greedy = [case["whole_attribute_greedy"]["n_attributes"] for case in record["cases"]]
    assert np.mean([len(reason.conditions) for reason in ours]) < np.mean(greedy) + 0.5


def test_an_interval_of_no_width_loses_nothing_to_rounding(ames):
    _, explainer, cells, *_ = ames
    for direct, shorter in zip(explainer.direct(cells), explainer.shorter(cells), strict=True):
        assert shorter.bound == (direct.prediction, direct.prediction)
        assert len(shorter.literals) < 100


def test_the_raw_file_needs_only_its_binary_levels_named(ames, shared):
    record, *_ = ames
    files, flags = (
        (shared / record["model"], shared / record["data"]),
        ["Street=Pave", "CentralAir=Y"],
    )
    reason = alignflow.explain(*files, row=3, binary=flags)
    assert [*reason.literals] == record["cases"][0]["direct_reason"]
    assert "Street = Pave" in str(reason)


def test_one_hot_columns_give_the_reasons_of_the_raw_ones(ames):
    record, explainer, cells, houses, model = ames
    groups = [each["name"] for each in record["attributes"] if each["kind"] == "categorical"]
    coded = pd.get_dummies(houses, columns=groups).reindex(columns=model.features, fill_value=0)
    reasons = alignflow.explain(model, coded, one_hot=groups, binary=["Street", "CentralAir"])
    assert reasons == explainer.direct(cells)


def test_the_study_gives_the_published_figures(shared, tmp_path):
    pytest.importorskip("xgboost")
    figures = [*boosted_trees(Place(shared / "data" / "ames", str(tmp_path), "trees", False))]
    exact = [each for each in figures if each.kind == "exact"]
    assert [round(each.ours, 2) for each in exact] == [each.published for each in exact]
