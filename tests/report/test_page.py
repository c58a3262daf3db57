"""The command, and the page as a browser shows it."""

import json
import pickle
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from customers import customers
from models import random_codes, random_model, spelled
from strokes import CLASSIC, strokes

import alignflow
from alignflow.cli import main
from alignflow.model import Decomposition, Fud, Model, Node, Transform, induced_name

QUICK = {"max_fuds": 3, "effort": 1}


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)])


@pytest.fixture
def run(tmp_path):
    customers().to_csv(data := tmp_path / "customers.csv", index=False, sep=";")
    alignflow.induce(data, tmp_path / "run", label="status", test=customers(1500, 1), **QUICK)
    return tmp_path / "run"


def test_a_run_gets_every_section_and_a_tree_that_opens(run, show):
    outcome = report(run, "--json")
    assert json.loads(outcome.stdout) == {"report": str(run / "report.html"), "data_read": True}
    page = show((run / "report.html").read_text())
    assert page.locator(".notice").count() == 0
    assert page.locator(".heat rect").count() == 9 * 9
    assert "chance" in page.locator(".badge").first.inner_text()
    assert "1,500" in page.inner_text("#held-out")
    assert "identifier" in page.inner_text("#reading")
    assert "left" in page.inner_text("#label")
    branch = page.locator(".inside details:has(> .line)").first
    assert not branch.locator(".split").first.is_visible()
    branch.locator("summary").first.click()
    assert branch.locator(".split").first.is_visible()
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_lost_data_is_reported_and_costs_no_earlier_report(run, tmp_path, show):
    full = alignflow.Report(run).html
    moved = shutil.move(tmp_path / "customers.csv", tmp_path / "moved.csv")
    assert "cannot be read" in report(run).stderr
    page = show((run / "report.html").read_text())
    assert "customers.csv" in page.inner_text("#missing")
    assert page.locator(".trait").count() == 0 < page.locator(".mix").count()
    assert report(run, "--data", moved).exit_code == 0
    assert "kept" in report(run).stderr
    assert (run / "report.html").read_text() == full
    assert report(run, "--data", tmp_path / "absent.csv").exit_code == 2


def test_changed_data_is_reported(run, tmp_path):
    customers(seed=5).assign(plan="new", status="new").to_csv(
        tmp_path / "customers.csv", index=False
    )
    assert 'id="other-rows"' in alignflow.Report(run).html


def test_a_new_result_removes_the_old_report(run):
    report(run)
    alignflow.induce(customers(500), run, overwrite=True, **QUICK)
    assert not (run / "report.html").exists()
    assert "given in memory" in report(run).stderr


def test_a_model_file_needs_a_place_and_no_other_page_is_overwritten(run, tmp_path):
    model, out = run / "model.json", tmp_path / "page.html"
    assert "--out" in report(model).stderr
    assert [report(model, "--out", out).exit_code for _ in range(2)] == [0, 2]
    assert report(tmp_path).exit_code == 2
    (run / "report.html").write_text("mine")
    assert (report(run).exit_code, (run / "report.html").read_text()) == (2, "mine")


def test_names_and_values_stay_text_in_a_notebook_too(show):
    markup = "\"'></title></svg></iframe><u>{{ 7 * 7 }}&amp;"
    frame = customers().replace({"prepaid": markup, "left": markup}).add_prefix(markup)
    result = alignflow.induce(frame, label=f"{markup}status", **QUICK)
    notebook = show(result._repr_html_())
    page = notebook.frames[1]
    assert notebook.locator("u").count() == page.locator("u").count() == 0
    assert f"{markup}plan is " in page.locator(".tree").text_content()
    assert markup in page.locator(".legend span").first.inner_text()
    page.click("nav a[href='#label']")
    page.wait_for_selector("#label:target")


def test_models_alone_and_pickled_results_hold_no_data():
    result = alignflow.induce(customers(), **QUICK)
    assert "without the data" not in result._repr_html_()
    assert "without the data" in result.model._repr_html_()
    assert pickle.loads(pickle.dumps(result)).history is None


@pytest.mark.parametrize("rows", [1, 300])
def test_an_empty_model_says_why(rows):
    result = alignflow.induce(customers(rows)[["region", "newsletter"]], as_is=True)
    assert result.notes[-1] in alignflow.Report(result).html


@pytest.mark.parametrize(("label", "figure"), [("status", "Accuracy"), ("bill", "Mean absolute")])
def test_trained_runs(label, figure, tmp_path, show):
    customers(600).to_parquet(data := tmp_path / "data.parquet")
    trained = alignflow.train(data, tmp_path / "run", label=label, test=customers(321, 1))
    page = show(alignflow.Report(tmp_path / "run").html)
    assert figure in page.inner_text("#held-out")
    assert "321" in page.inner_text("#held-out")
    assert page.locator(".notice").count() == 0 < page.locator(".trait").count()
    assert figure in trained._repr_html_()


def test_the_model_in_a_regression_folder(tmp_path):
    customers(600).to_csv(data := tmp_path / "data.csv", index=False)
    arguments = ["regress", data, "--label", "bill", "--induce", "--out", tmp_path / "fit"]
    assert CliRunner().invoke(main, [*map(str, arguments)]).exit_code == 0
    assert report(tmp_path / "fit", "--data", data).exit_code == 0
    assert 'class="trait"' in (tmp_path / "fit/report.html").read_text()


def test_images_get_path_stacks(tmp_path, show):
    images, labels = strokes()
    np.save(data := tmp_path / "images.npy", images)
    np.save(answers := tmp_path / "labels.npy", labels)
    alignflow.induce(data, tmp_path / "run", labels=str(answers), classic=CLASSIC)
    for given in (None, images):
        page = show(alignflow.Report(tmp_path / "run", given).html)
        assert page.locator(".stacks img").count() == 2
        assert page.locator(".notice").count() == 0 < page.locator("#label .portrait").count()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_a_thousand_fuds_in_one_chain_can_all_be_reached(show):
    encoding, nodes = random_model(0, 1).encoding, []
    for at in range(1000):
        copy = Transform.numbered(induced_name(at + 1, 1, 1), ["x0"], np.arange(2), 2)
        nodes.append(Node(Fud([copy]), *((at - 1, (0,)) if at else ())))
    frame = spelled(encoding, random_codes(encoding, 200, 0))
    page = show(alignflow.Report(Model(encoding, Decomposition(nodes)), frame).html)
    assert page.locator(".split").count() == 1000
    page.evaluate("location.hash = 'f999s0'")
    page.wait_for_selector("#f999s0", state="visible")
