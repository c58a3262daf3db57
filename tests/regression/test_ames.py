"""The Ames study, against the published and reproduced figures."""

import json

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from alignflow.flows.studies import cleaning, regression
from alignflow.flows.studies.figures import Place


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference" / "regression.json").read_text())


@pytest.fixture(scope="module")
def halves(shared):
    return cleaning.split(cleaning.clean(cleaning.read(shared / "data" / "ames")))


@pytest.fixture(scope="module")
def result(halves):
    return regression.baseline(*halves, group="Sale_Condition")


def test_the_split_is_the_studys(halves, reference):
    for rows, name in zip(halves, ("train", "test"), strict=True):
        assert rows["Order"].tolist() == reference["split"][name]


def test_selection_and_errors(result, reference):
    expected, record = reference["reproduced"], result.to_json()
    lasso = result.choice.screening
    assert (lasso.errors.argmin(), lasso.chosen) == (81, 61)
    assert lasso.penalty == approx(expected["lasso"]["lambda_1se"])
    for ours, theirs in (("lasso", "lasso_ols"), ("aic", "aic"), ("bic", "bic")):
        model, wanted = record["models"][ours], expected["models"][theirs]
        assert model["selected"] == wanted["selected"]
        assert record["removed"].get(ours) == wanted.get("removed_in_order")
        assert [model[key] for key in ("aic", "bic")] == approx([wanted["aic"], wanted["bic"]])
        assert model["adjusted_r2"] == approx(wanted["adj_r2"], abs=1e-6)
        for measure, error in result.errors(ours).items():
            assert error == approx(wanted["test"][measure], rel=1e-5)
    slopes = {row["column"]: row["coefficient"] for row in record["coefficients"]}
    assert slopes | {"const": record["intercept"]} == approx(wanted["coefficients"])
    for measure, gap in result.evaluation.losses.difference("bic", "aic").items():
        assert gap == approx(expected["paired_bootstrap"]["bic - aic"][measure], abs=1e-3)


def test_diagnostics(result, reference):
    expected, record = reference["reproduced"]["diagnostics"]["bic"], result.to_json()
    found = record["diagnostics"]
    assert sorted(map(int, found["leverage_one"])) == expected["leverage_one_orders"]
    assert found["influential"][0]["row"] == str(expected["max_cook_order"])
    assert found["influential"][0]["cook"] == approx(expected["max_finite_cook"], rel=1e-5)
    assert found["breusch_pagan"] == approx(expected["breusch_pagan"], rel=1e-5)
    for key, value in found["standardised_residuals"].items():
        assert value == approx(expected["standardised_residuals"][key], rel=1e-5)
    for name, spread in expected["by_sale_condition"].items():
        assert [*found["spread_by_group"][name].values()] == approx([*spread.values()], rel=1e-5)
    rows = {row["column"]: row for row in record["coefficients"]}
    assert record["little_support"].keys() == expected["support_below_10"].keys()
    for name, wanted in expected["support_below_10"].items():
        ours = [rows[name][key] for key in ("support", "effect", "naive_p")]
        assert ours == approx([*wanted.values()], rel=1e-5)
    assert record["mape_by_third"] == approx(expected["test_mape_by_price_third"], abs=1e-4)
    assert result.effect("Gr_Liv_Area", 100) == approx(
        expected["effects_pct"]["Gr_Liv_Area +100"], 1e-5
    )


def test_smearing_and_a_minimum_of_support(halves):
    smeared = regression.baseline(*halves, smear=True)
    assert smeared.errors()["rmse"] == approx(21263.86)
    errors = smeared.predict(halves[1]) - halves[1]["SalePrice"]
    assert np.sqrt(np.mean(errors**2)) == approx(21263.86)
    supported = regression.baseline(*halves, min_support=10)
    assert (len(supported.columns()), supported.errors()["rmse"]) == (38, approx(22285.59))


@pytest.mark.parametrize("stage", ["Cleaning", "Rankings"])
def test_the_studys_figures_are_the_published_ones(shared, tmp_path, stage):
    place = Place(shared / "data" / "ames", str(tmp_path), stage, False)
    figures = [each for each in regression.STUDY.stages[stage](place) if each.published]
    assert [round(each.ours) for each in figures] == [each.published for each in figures]


def test_the_comparison_pairs_each_model_with_the_baseline(shared, tmp_path, monkeypatch):
    def contenders(houses, seed):
        prices = cleaning.split(houses, seed)[1]["SalePrice"]
        return {"baseline": prices + 300, "nearer": prices + 100 + (seed or 0)}

    monkeypatch.setattr(regression, "contenders", contenders)
    [*regression.comparison(Place(shared / "data" / "ames", str(tmp_path), "table", False))]
    # The gaps are -200 to -191, with a deviation of 3.03: 2.26 * 3.03 * sqrt(0.35) = 4.05.
    assert (tmp_path / "table" / "comparison.md").read_text().splitlines()[-1] == (
        "| nearer | 100 | -200 (-200 to -200) | 104 | -196 (-200 to -191) |"
    )
