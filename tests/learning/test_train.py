import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from strokes import strokes

import alignflow
from alignflow.cli import main
from alignflow.errors import InputError
from alignflow.learning import examples
from alignflow.pipeline.ingest import ingest
from alignflow.storage import model_file

SAMPLE = Path(__file__).parent / "samples/trained-1.json"
QUICK = {"max_trees": 60, "workers": 1}


def houses(events=400, seed=0):
    random = np.random.default_rng(seed)
    size, town = random.uniform(30, 200, events), random.choice(["east", "west", "old"], events)
    frame = pd.DataFrame({"id": range(events), "size": size, "town": town})
    frame["rooms"] = np.round(size / 30 + random.normal(0, 0.4, events))
    frame["price"] = size * np.where(town == "old", 3000, 1500) * random.normal(1, 0.03, events)
    return frame


def graded(events=400, seed=0):
    frame = houses(events, seed)
    return frame.assign(price=np.where(frame.price > 250_000, "dear", "cheap"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    return CliRunner().invoke(main, command.split())


def test_the_commands_agree_on_the_held_out_error():
    test = houses(seed=1)
    houses().to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    command = "train train.csv --label price --log --test test.csv --out run --json"
    first, again = run(command), run(command)
    result = json.loads(first.stdout)
    assert "price as a quantity" in first.stderr
    assert "already finished" in again.stderr
    assert {**json.loads(again.stdout), "seconds": 0} == {**result, "seconds": 0}
    assert "differs in its max trees" in run(f"{command} --max-trees 5").stderr

    assert run("predict run test.csv --out out.csv --carry id").exit_code == 0
    out = pd.read_csv("out.csv")
    rmse = np.sqrt(np.mean((out.prediction - test.price) ** 2))
    assert out.id.tolist() == test.id.tolist()
    assert rmse == pytest.approx(result["test"]["rmse"])
    assert rmse < 0.05 * test.price.mean()
    assert run("summation run test.csv").exit_code == 0


@pytest.mark.parametrize("method", ["accurate", "tree"])
def test_both_methods_learn_both_tasks_and_survive_their_file(method):
    for make, figure, low, high in ((houses, "rmse", 0, 45_000), (graded, "accuracy", 0.88, 1)):
        trained = alignflow.train(make(), label="price", method=method, test=make(seed=1), **QUICK)
        loaded = model_file.loads(model_file.dumps(trained.model), "file")
        assert low <= trained.test[figure] <= high
        assert alignflow.predict(loaded, make()) == alignflow.predict(trained.model, make())


def test_one_tree_is_printed_as_conditions():
    rows = ["a,p,no"] * 3 + ["a,q,yes"] * 3 + ["b,p,yes", "b,q,yes"] * 6
    Path("data.csv").write_text("\n".join(["first,second,y", *rows]))
    printed = run("train data.csv --label y --method tree --decompositions 0 --out run").stdout
    assert printed.splitlines()[:4] == [
        "first = a [6]",
        "  second = p [3]: no (86%)",
        "  second = q [3]: yes (89%)",
        "first = b [12]: yes (99%)",
    ]


def test_induction_lets_a_linear_model_learn_a_parity():
    """Two pairs of columns share a parity, which is the label. No single column shows it."""
    bits = np.random.default_rng(0).integers(2, size=(3000, 12))
    frame = pd.DataFrame(bits).add_prefix("b").assign(label=bits[:, 0] ^ bits[:, 1])
    frame = frame.assign(b2=frame.b0 ^ frame.b1 ^ frame.b3)
    accuracy = [
        alignflow.train(frame[:2000], label="label", test=frame[2000:], **options).test["accuracy"]
        for options in ({"max_trees": 0, "decompositions": 0}, {"max_trees": 0})
    ]
    assert accuracy[0] < 0.6 < 0.95 < accuracy[1]


def test_the_model_depends_on_the_seed_and_not_on_the_workers():
    one, two, other = (
        alignflow.train(graded(), label="price", **QUICK | options).model.fingerprint
        for options in ({}, {"workers": 2, "shard_events": 50}, {"seed": 1})
    )
    assert one == two != other


def test_a_row_number_is_not_learned_from_even_in_a_short_sorted_file():
    frame = graded(100).sort_values("price").assign(id=range(100))
    assert "id" not in alignflow.train(frame, label="price", **QUICK).model.predictors


@pytest.mark.parametrize(
    ("label", "options", "link"),
    [
        (np.arange(60) % 3, {}, "softmax"),
        (np.arange(60) % 3, {"task": "regress"}, "identity"),
        (np.arange(60) % 3 / 2, {}, "identity"),
        (np.arange(60) % 2 == 0, {}, "logit"),
        (np.arange(60) % 30 * 7, {}, "identity"),
        (np.arange(60) % 30 * 7, {"task": "classify", "buckets": 5}, "softmax"),
    ],
)
def test_the_task_follows_the_label(label, options, link):
    trained = alignflow.train(houses(60).assign(y=label), label="y", max_trees=2, **options)
    assert trained.model.readout.link == link


@pytest.mark.parametrize("make", [houses, graded])
def test_rows_without_a_label_are_left_out(make):
    frame, notes = make(), []
    frame.loc[::4, "price"] = None
    trained = alignflow.train(frame, label="price", test=frame, progress=notes.append, **QUICK)
    assert trained.events == trained.test["events"] == 300
    assert "want of a label: 100" in str(notes)
    assert "null" not in alignflow.predict(trained.model, frame)["prediction"].to_pylist()


def test_data_too_large_to_hold_is_sampled_with_its_labels(monkeypatch):
    monkeypatch.setattr(examples, "MAX_EVENTS", 200)
    trained = alignflow.train(houses(), label="price", test=houses(), shard_events=64, **QUICK)
    assert trained.events == 200
    assert trained.test["rmse"] < 30_000


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"label": None}, "needs a label"),
        ({}, {"label": "prize"}, "Did you mean 'price'"),
        ({}, {"label": "town", "task": "regress"}, "Regression needs numbers"),
        ({}, {"ignore": ["size", "town", "rooms"]}, "no column to predict"),
        ({}, {"max_trees": -1}, "--max-trees is -1"),
        ({}, {"classic": "1"}, "is for induce"),
        ({}, {"test": houses().drop(columns="town")}, "no column 'town'"),
        ({"price": np.arange(400) * 1e40}, {}, "Rescale"),
        ({"price": pd.date_range("2020", periods=400)}, {}, "holds dates"),
        ({"price": "same"}, {}, "one class"),
        ({"price": np.arange(400) - 0.5}, {"log": True}, "above 0"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(change, options, message):
    with pytest.raises(InputError, match=message):
        alignflow.train(houses().assign(**change), "run", **{"label": "price", **options})
    assert not Path("run").exists()


def test_a_history_trains_a_classifier_but_has_lost_a_quantity():
    ingest(houses(), "history")
    assert run("train history --label town --max-trees 5 --out run").exit_code == 0
    assert alignflow.predict("run", "history") == alignflow.predict("run", houses())
    assert "original data" in run("train history --label price --out other").stderr


@pytest.mark.parametrize("values", [2, 16])
def test_images_gain_from_induced_regions(values):
    for name, (images, labels) in (("train", strokes(300)), ("test", strokes(300, seed=1))):
        np.save(name, images)
        np.save(f"{name}-labels", labels % 2 if values > 2 else labels)
    options = {"labels": "train-labels.npy", "test": "test.npy", "test_labels": "test-labels.npy"}
    options |= {"pixel_values": values, "max_fuds": 10, "distortions": 1}
    plain = alignflow.train("train.npy", decompositions=0, **options)
    induced = alignflow.train("train.npy", "run", **options)
    guesses = alignflow.predict("run", "test.npy")["prediction"].to_numpy()
    assert np.mean(guesses == np.load("test-labels.npy")) == induced.test["accuracy"] > 0.95
    assert induced.test["log_loss"] < plain.test["log_loss"]


def test_the_first_format_still_opens():
    model = alignflow.load(SAMPLE)
    rows = {"size": [50, 150], "town": ["east", "old"], "rooms": [2, 5]}
    assert alignflow.predict(model, rows)["prediction"].to_pylist() == pytest.approx(
        [108690.14, 333325.43]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda readout: readout.update(version=2), "Upgrade"),
        (lambda readout: readout.update(base=[1.0]), "fingerprint"),
        (lambda readout: readout.update(weights=""), "do not fit"),
        (lambda readout: readout["forest"].update(leaves=""), "do not fit"),
        (lambda readout: readout["forest"].update(codes=3), "do not fit"),
        (lambda readout: readout["slicings"][0]["slices"].append([0, 10**6]), "do not fit"),
        (lambda readout: readout["columns"].reverse(), "not a usable model"),
    ],
)
def test_a_damaged_read_out_is_refused(change, message):
    record = json.loads(SAMPLE.read_text())
    change(record["readout"])
    with pytest.raises(InputError, match=message):
        model_file.loads(json.dumps(record).encode(), "file")
