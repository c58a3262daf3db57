"""Regressions on made-up tables, against slow and obvious calculations."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow.cli import main
from alignflow.errors import InputError
from alignflow.pipeline import ingest
from alignflow.regression import accuracy, design, diagnostics, moments
from alignflow.regression.accuracy import Losses
from alignflow.regression.moments import Moments
from alignflow.regression.selection import backward, independent


def table(rows=300, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": 1e9 + random.normal(size=rows),
            "age": random.normal(size=rows),
            "noise": random.normal(size=rows),
            "$town$": random.choice(["a", "b", "[red]c"], rows),
            "sold": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=rows), "D"),
        }
    )
    days = (frame["sold"] - pd.Timestamp("2020-01-01")).dt.days
    signal = 2 * (frame["size"] - 1e9) - frame["age"] + 3 * (frame["$town$"] == "b") + days / 300
    return frame.assign(price=20 + signal + random.normal(0, 0.3, rows))


def regress(data, **options):
    return alignflow.regress(data, **{"label": "price", "workers": 1} | options)


@given(st.integers(0, 10**6), st.sampled_from([2, 5]))
def test_backward_search_removes_what_refitting_would(seed, cost):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(40, 6)) @ random.normal(size=(6, 6))
    target = columns[:, :2].sum(axis=1) + random.normal(0, 2, 40)

    def score(kept):
        [rss] = np.linalg.lstsq(np.column_stack([columns[:, kept], np.ones(40)]), target)[1]
        return 40 * math.log(rss) + cost * len(kept)

    kept, removed = [*range(6)], []
    while kept and (best := min((score([c for c in kept if c != o]), o) for o in kept))[0] < score(
        kept
    ):
        kept.remove(best[1])
        removed.append(best[1])
    matrix = np.column_stack([columns, columns[:, 1] - columns[:, 4], target, np.ones(40)])
    sums = Moments(matrix.T @ matrix)
    assert independent(sums, np.arange(7)).tolist() == [*range(6)]
    assert backward(sums, np.arange(6), cost)[1] == removed


def test_the_true_columns_are_found_in_their_own_units():
    result = regress(table(), test=table(seed=1))
    assert result.columns() == ["size", "age", "sold", "$town$_b"]
    assert result.final.slopes == approx([2, -1, 1 / 300, 3], rel=0.06)
    assert result.errors()["rmse"] == approx(0.3, rel=0.1)
    assert result.columns("stable") == result.columns()


def leaves(record):
    if not isinstance(record, dict | list):
        return [record]
    parts = record.values() if isinstance(record, dict) else record
    return [leaf for part in parts for leaf in leaves(part)]


@pytest.mark.parametrize("large", [False, True])
def test_shards_files_and_workers_change_nothing(tmp_path, monkeypatch, large):
    frame = table().assign(size=lambda rows: rows["size"] - 1e9)
    frame.loc[::17, "price"] = frame.loc[::11, "age"] = np.nan
    if large:
        monkeypatch.setattr(moments, "_PERMUTED_ROWS", 10)
        monkeypatch.setattr(accuracy, "_GROUPS", 50)
        monkeypatch.setattr(diagnostics, "SAMPLE_ROWS", 100)
    whole = regress(frame, test=frame).to_json()
    for start in range(0, 300, 100):
        frame[start : start + 100].to_parquet(tmp_path / f"{start:03}.parquet", index=False)
    monkeypatch.setattr(ingest, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(design, "_SHARD_CELLS", 400)
    parts = regress(tmp_path, test=tmp_path, workers=2).to_json()
    for record in (whole, parts):  # Without a commonest value, the support is nearly every row.
        assert min(row.pop("support") for row in record["coefficients"]) > 20
    assert leaves(parts) == [
        approx(x, 1e-6, 1e-9) if type(x) is float else x for x in leaves(whole)
    ]
    assert whole["rows"] == {"training": 282, "unlabelled": 18}


def test_gaps_and_new_levels_are_filled_and_counted():
    train, test = table(), table(40, 1)
    train.loc[:59, "age"], train.loc[:59, "price"] = np.nan, train["price"] + 9
    test.loc[:2, "$town$"], test.loc[:1, "size"] = "new", np.nan
    result = regress(train, test=test)
    assert "age_missing" in result.columns()
    assert result.evaluation.unseen == {"$town$": 3, "size": 2}
    usual = test.fillna({"size": train["size"].mean()}).replace("new", "[red]c")
    assert result.predict(test) == approx(result.predict(usual), rel=1e-5)


def test_a_row_that_decides_its_own_coefficient_is_named():
    frame = table().assign(rare=0, twin=lambda rows: rows["age"] * 2)
    frame.loc[7, ["rare", "price"]] = 1, frame["price"][7] + 8
    record = regress(frame).to_json()
    assert record["diagnostics"]["leverage_one"] == [7]
    assert record["little_support"] == {"rare": 1}
    assert record["design"]["dependent"] == ["twin"]
    assert record["errors_on"] == "training rows"


@pytest.mark.parametrize(
    ("frame", "columns"),
    [
        (table()[["noise", "price"]], 0),
        (table()[["price"]], 0),
        (table().assign(price=lambda rows: 3 * rows["age"]), 1),
        (table().assign(price=lambda rows: (rows["$town$"] == "b") * 1), 1),
    ],
)
def test_no_signal_and_no_noise(frame, columns):
    assert regress(frame, test=frame).to_json()["columns"] == columns


def test_more_columns_than_rows():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(25, 60))).add_prefix("x")
    result = regress(frame.assign(price=5 * frame["x3"] + frame["x59"] / 10))
    assert result.coefficients()[0]["column"] == "x3"
    assert result.fits["all"].freedom == 1


def test_induced_columns_find_what_no_sum_of_columns_can():
    frames = [segmented_table(seed=seed).to_pandas() for seed in (0, 1)]
    train, test = (rows.assign(price=(rows["kind"] == rows["echo"]) * 5.0) for rows in frames)
    result = regress(train, test=test, induce=True, classic=CLASSIC)
    assert "price" not in result.design.induced.model.columns
    assert result.evaluation.losses.difference("bic", "bic, source only")["rmse"].high < 0


def test_pooling_rows_keeps_the_bootstraps_interval(monkeypatch):
    noise = np.sort(np.random.default_rng(0).normal(size=(3, 900)))
    predictions = {"a": 9 + noise[0], "b": 9 + noise[1] ** 3}
    exact = Losses.of(9 + noise[2], predictions).difference("a", "b")["mae"]
    monkeypatch.setattr(accuracy, "_GROUPS", 300)
    assert Losses.of(9 + noise[2], predictions).difference("a", "b")["mae"] == approx(
        exact, rel=0.06
    )


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (table(), {"label": None}, "--label"),
        (table(), {"label": "$town$"}, "must hold numbers"),
        (table(), {"label": "age", "log": True}, "positive label"),
        (table(), {"smear": True}, "Add --log"),
        (table(), {"group": "twon"}, "no column 'twon'"),
        (table(), {"test": table().drop(columns="age")}, "no column 'age'"),
        (table(), {"test": table().assign(price=np.nan)}, "no row has a value"),
        (table(19), {}, "needs 20 rows"),
        (table().assign(price=0.1), {}, "constant"),
        (table().assign(age=[np.inf, *range(299)]), {}, "infinite"),
        (table(2100).assign(k=range(2100)), {"types": "k=category"}, "such as 'k'"),
    ],
)
def test_bad_input_is_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        regress(frame, **options)


def test_the_command_prints_and_writes_a_run(tmp_path):
    table().to_csv(data := tmp_path / "rows.csv", index=False)
    command = ["regress", str(data), "--label", "price", "--group", "$town$"]
    out = ["--out", str(tmp_path / "run")]
    text = CliRunner().invoke(main, [*command, *out]).stdout
    assert "Errors on 300 training rows" in text
    assert "[red]c" in text
    record = json.loads(CliRunner().invoke(main, [*command, *out, "--json"]).stdout)
    assert record == json.loads((tmp_path / "run" / "regression.json").read_text())
    assert len([*tmp_path.glob("run/*.png")]) == 10
    refused = CliRunner().invoke(main, [*command, *out, "--log"])
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)


def test_var_names_the_only_predictors():
    columns = dict(zip("abc", np.random.default_rng(0).random((3, 60)), strict=True))
    columns["y"] = sum(columns.values())
    assert alignflow.regress(columns, label="y", var=["a", "c"]).design.names == ["a", "c"]
