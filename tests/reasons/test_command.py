import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from models import random_codes, random_model, spelled

import alignflow
from alignflow.cli import main

lightgbm = pytest.importorskip("lightgbm")


def run(*arguments):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model trained on indicators, and the raw rows."""
    folder, random = tmp_path_factory.mktemp("explain"), np.random.default_rng(0)
    rows = pd.DataFrame(
        {"@size": random.integers(9, size=200), "town": random.choice([*"pqr"], 200)}
    )
    price = 100 + 10 * rows["@size"] + 5 * (rows["town"] == "q")
    rows = rows.replace("q", "q\x1b")
    model = lightgbm.LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1)
    model.fit(pd.get_dummies(rows), price).booster_.save_model(folder / "model.txt")
    rows.to_csv(folder / "rows.csv", index=False)
    return folder / "model.txt", folder / "rows.csv", rows, model.predict(pd.get_dummies(rows))


def test_one_row_as_json_and_as_text(saved):
    *files, rows, predicted = saved
    row = rows["town"].tolist().index("q\x1b")
    found = json.loads(run(*files, "--row", row, "--json").stdout)
    assert found["prediction"] == pytest.approx(predicted[row])
    size, town = found["conditions"]
    assert (size["low"] or -1) < rows["@size"][row] <= (size["high"] or 9)
    assert town["levels"] == ["q\x1b"]
    assert "town = q\\x1b\n" in run(*files, "--row", row).stdout
    shorter = json.loads(run(*files, "--row", row, "--within", 0.1, "--json").stdout)
    assert [each["attribute"] for each in shorter["conditions"]] == ["@size"]


def test_the_batch_file_has_every_row_whatever_the_workers(saved, tmp_path):
    *files, _, predicted = saved
    for workers in (1, 3):
        done = run(
            *files, "--within", 0.1, "--workers", workers, "--out", tmp_path / f"{workers}.csv"
        )
        assert done.exit_code == 0
    table = pd.read_csv(tmp_path / "3.csv")
    assert table.equals(pd.read_csv(tmp_path / "1.csv"))
    assert table["row"].tolist() == [*range(200)]
    assert table["prediction"].to_numpy() == pytest.approx(predicted)
    assert (table["low"] >= 0.9 * predicted).all()
    assert not table["reason"].str.startswith("@").any()
    assert run(*files, "--out", tmp_path / "1.csv").exit_code == 2
    run(*files, "--without", "@size", "--out", tmp_path / "none.parquet")
    assert pd.read_parquet(tmp_path / "none.parquet")["reason"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Give --row N"),
        (["--row", 200], "from 0 to 199"),
        (["--row", 0, "--within", -1], "give a share"),
        (["--row", 0, "--between", 0, 1], "is not between 0 and 1"),
        (["--row", 0, "--without", "@size"], "No reason for row 0"),
        (["--row", 0, "--without", "tow"], "Did you mean 'town'"),
        (["--row", 0, "--one-hot", "colour"], "no features for 'colour'"),
        (["--row", 0, "--slice"], "no slices"),
    ],
)
def test_bad_questions_are_refused(saved, options, message):
    done = run(*saved[:2], *options)
    assert done.exit_code == 2
    assert message in done.stderr


def test_a_slice_is_explained_with_its_route(tmp_path):
    model = random_model(1)
    alignflow.save(model, tmp_path / "model.json")
    rows = spelled(model.encoding, random_codes(model.encoding, 20, 1))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    row = np.argmax([len(reason.route) for reason in alignflow.explain(model, rows)])
    found = json.loads(
        run(tmp_path / "model.json", tmp_path / "rows.csv", "--row", row, "--json").stdout
    )
    first, *_, last = found["route"]
    assert [*first["state"]] == [*model.decomposition[0].fud.derived]
    assert found["prediction"].startswith(f"f{last['fud']}s")
    assert all(each["levels"] == [rows[each["attribute"]][row]] for each in found["conditions"])


def test_a_trained_run_is_explained_as_it_predicts(saved, tmp_path):
    _, data, rows, price = saved
    alignflow.train(
        rows.assign(price=price), tmp_path / "run", label="price", max_trees=30, workers=1
    )
    assert run(tmp_path / "run", data, "--within", 0.05, "--out", tmp_path / "r.csv").exit_code == 0
    found = pd.read_csv(tmp_path / "r.csv")
    predicted = alignflow.predict(tmp_path / "run", data)["prediction"].to_numpy()
    assert found["prediction"].to_numpy() == pytest.approx(predicted)
    assert (found["high"] <= 1.05 * predicted).all()
    assert found["conditions"].min() == 1
