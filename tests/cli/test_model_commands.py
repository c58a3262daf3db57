import json

import pandas as pd
import pytest
from click.testing import CliRunner
from models import random_codes, random_model, spelled
from pytest import approx  # noqa: PT013

import alignflow
from alignflow.cli import main

MODEL = random_model(0)
FRAME = spelled(MODEL.encoding, random_codes(MODEL.encoding, 500, 0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)
    alignflow.save(MODEL, "model.json")


def run(command, status=0):
    words = command.split() if isinstance(command, str) else command
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in words else result.output


def test_summation_is_the_same_after_export():
    ours = run("summation model.json data.csv --shuffles 3 --json")
    assert ours["alignment"] == approx(sum(node["alignment"] for node in ours["nodes"]))
    assert (ours["nodes"][0]["fud"], ours["nodes"][0]["events"]) == (1, 500)
    run("export model.json --out theirs.json.gz")
    assert run("summation theirs.json.gz data.csv --shuffles 3 --json") == ours


def test_a_run_with_buckets_scores_the_same_after_export():
    numbers = pd.Series(range(3000)) % 500 / 7
    pd.DataFrame({"a": numbers, "b": -numbers, "c": numbers // 9}).to_csv(
        "numbers.csv", index=False
    )
    trained = run("induce numbers.csv --out run --classic 64,2,400,5,10,2,64,1,2,2,0 --json")
    ours = run("summation run numbers.csv --json")
    assert ours["alignment"] == trained["alignment"] > 1000
    run("export run --out theirs.json")
    theirs = run("summation theirs.json numbers.csv --shuffles 2 --json")
    assert [node["events"] for node in theirs["nodes"]] == [
        node["events"] for node in ours["nodes"]
    ]
    assert (theirs["unseen"], theirs["alignment"]) == (0, approx(ours["alignment"], rel=0.05))


def test_the_tree_shows_every_fud_and_tells_of_unseen_values():
    column = MODEL.decomposition[0].fud.underlying[0]
    FRAME.assign(**{column: ["new"] * 4 + [*FRAME[column][4:]]}).to_csv("new.csv", index=False)
    lines = run("summation model.json new.csv").splitlines()
    assert sorted(line.strip("│├└ ")[0] for line in lines[1:6]) == [*"12345"]
    assert lines[7].startswith("4 of 500 events have a value that the model has not seen")


def test_measure():
    figures = run("measure data.csv --var x0 --var <<1,n>,1> --label x1 --model model.json --json")
    joint = alignflow.Table.read(FRAME, MODEL).histogram(["x0", "<<1,n>,1>", "x1"])
    sample = joint.reduce(["x0", "<<1,n>,1>"])
    assert figures["volume"] == str(sample.volume)
    assert (figures["effective_states"], figures["entropy"]) == (len(sample), sample.entropy())
    assert figures["alignment"] == sample.alignment()
    assert figures["label_entropy"] == joint.label_entropy("x1")
    assert figures["label_modal_size"] == joint.label_modal_size("x1")
    assert "<<1,n>,1> = 0 if" in run(
        "measure data.csv --var <<1,n>,1> --model model.json --describe"
    )


def test_tuples():
    FRAME.assign(y=FRAME.x2 + FRAME.x4).to_csv("labelled.csv", index=False)
    predictive = run("tuples labelled.csv --label y --max-size 2 --test data.csv --json")[0]
    assert (predictive["variables"], predictive["score"]) == (["x2", "x4"], 0)
    assert predictive["query_effectiveness"] == 500
    aligned = run("tuples labelled.csv --var x2 --var x1 --var y --max-tuple-volume 80 --json")
    assert aligned[0]["variables"] == ["x2", "y"]
    assert [row["score"] for row in aligned] == sorted(
        (row["score"] for row in aligned), reverse=True
    )
    assert "x2, y" in run("tuples labelled.csv --groups --ignore x4 --max-tuple-volume 80")


def test_names_are_shown_as_text():
    FRAME.rename(columns={"x0": "[bold]a", "x1": "b\x1b[2J"}).to_csv("odd.csv", index=False)
    shown = run("tuples odd.csv --label x2 --max-size 1")
    assert "[bold]a" in shown
    assert r"b\x1b[2J" in shown


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("summation absent.json data.csv", "absent.json: no such file"),
        ("summation data.csv data.csv", "data.csv is not a model"),
        ("summation model.json data.csv --shuffles 0", "--shuffles must be from 1"),
        ("export model.json --out data.csv", "data.csv exists"),
        ("measure data.csv --var x9", "no column 'x9'"),
        ("tuples data.csv --max-size 2", "need a label"),
        ("tuples data.csv --label x0 --top 0", "at least 1"),
        ("study ames --out out", "Kaggle"),
        ("study mushroom --data . --out out", "agaricus-lepiota.data: no such file"),
    ],
)
def test_bad_input_gets_one_message(command, message):
    assert message in run(command, status=2)
