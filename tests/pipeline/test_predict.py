import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from segmented import CLASSIC, segmented_table

import alignflow
from alignflow import Fud, Model, Transform
from alignflow.cli import main
from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.model import Decomposition, Node
from alignflow.pipeline import ingest
from alignflow.pipeline import predict as stage
from alignflow.storage import files
from alignflow.storage.table_file import write_table


@pytest.fixture
def model():
    """The root copies `a`. Under its state 1 a fud copies `b`, and never met b = z."""
    encoding = Encoding.from_spellings({"a": "xy", "b": "xyz", "label": ["no", "yes"]})
    root, child = (
        Fud([Transform.numbered(f"<<{id_},1>,1>", [name], np.arange(size), size)])
        for id_, name, size in ((1, "a", 2), (2, "b", 3))
    )
    nodes = [
        Node(root, label_counts={0: (9, 1), 1: (2, 6)}),
        Node(child, 0, (1,), label_counts={0: (2, 1), 1: (0, 5)}),
    ]
    return Model(encoding, Decomposition(nodes), label="label")


@pytest.fixture(scope="module")
def trained():
    return alignflow.train(segmented_table(), label="outcome", max_trees=30).model


def test_a_row_stops_at_the_deepest_slice_that_can_be_decided(model):
    rows = {"b": [*"xxyz", "new", "new", "x"], "extra": range(7), "a": [*"xyyyy", "new", None]}
    assert [tuple(row.values()) for row in alignflow.predict(model, rows).to_pylist()] == [
        ("no", "f1s0", 9 / 10, None),
        ("no", "f2s0", 2 / 3, None),
        ("yes", "f2s1", 1, None),
        ("yes", "f1s1", 6 / 8, "unseen state"),
        ("yes", "f1s1", 6 / 8, "unseen value in b"),
        ("no", "all", 11 / 18, "unseen value in a, b"),
        ("no", "all", 11 / 18, "unseen value in a"),
    ]


def test_a_model_without_a_label_or_a_tree_still_gives_slices(model):
    unlabelled = alignflow.induce(segmented_table(), classic=CLASSIC)
    found = alignflow.predict(unlabelled.model, segmented_table()).to_pandas()
    assert found.prediction.isna().all()
    assert found.slice.str.startswith("f4s").sum() == unlabelled.summation.nodes[3].events
    empty = replace(model, decomposition=Decomposition())
    assert alignflow.predict(empty, {"c": [1, 2]})["slice"].to_pylist() == ["all", "all"]
    with pytest.raises(InputError, match="no classes"):
        alignflow.predict(empty, {"c": [1, 2]}, probabilities=True)


def test_a_read_out_answers_for_gaps_and_new_values_but_not_for_a_missing_column(trained):
    frame = segmented_table(200, seed=1).to_pandas()
    clean = alignflow.predict(trained, frame, probabilities=True).to_pandas()
    assert np.allclose(clean.probability_v0 + clean.probability_v1, 1)
    for cell in (None, "new"):
        found = alignflow.predict(
            trained, frame.assign(noise=cell)[frame.columns[::-1]]
        ).to_pandas()
        assert set(found.note) == {"unseen value in noise"}
        assert np.mean(found.prediction == clean.prediction) > 0.9
    with pytest.raises(InputError, match="no column 'first'"):
        alignflow.predict(trained, frame.drop(columns="first"))


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet"])
def test_a_large_file_streams_to_the_same_rows(trained, name, tmp_path, monkeypatch):
    frame = segmented_table(1000, seed=2).to_pandas().assign(id=lambda f: "r" + f.index.astype(str))
    expected = alignflow.predict(trained, frame, carry="id").to_pandas()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ingest, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(stage, "_BATCH_EVENTS", 300)
    frame.to_parquet("data.parquet", row_group_size=70)
    alignflow.save(trained, "model.json")
    command = ["predict", "model.json", "data.parquet", "--out", name, "--carry", "id"]
    assert CliRunner().invoke(main, command).exit_code == 0
    if name.endswith(".parquet"):
        written = pd.read_parquet(name)
    else:
        written = pd.read_csv(name, sep="\t" if ".tsv" in name else ",")
    pd.testing.assert_frame_equal(written.drop(columns="note"), expected.drop(columns="note"))
    assert "--overwrite" in CliRunner().invoke(main, command).stderr


def test_a_failure_leaves_the_earlier_file_and_no_other(tmp_path):
    def batches():
        yield pa.table({"a": [1]})
        raise InputError("bad row")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match="bad row"):
        write_table(tmp_path / "out.csv", batches(), overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_texts_reach_a_spreadsheet_as_texts(bucket):
    texts = ["=1+1", "@SUM(A1)", "-A1", "+", "-1.5", "<=50K"]
    write_table(f"{bucket}/out.csv", [pa.table({"text": texts})], overwrite=False)
    written = pd.read_csv(io.BytesIO(files.read_bytes(f"{bucket}/out.csv")))
    assert written.text.tolist() == [f"'{text}" for text in texts[:3]] + texts[3:]


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
def test_a_row_with_every_cell_missing_keeps_its_place(trained, name, tmp_path):
    frame = segmented_table().to_pandas().head(30)
    frame.iloc[4] = None
    (frame.to_csv if name.endswith("csv") else frame.to_excel)(tmp_path / name, index=False)
    expected = alignflow.predict(trained, frame, carry="kind")
    found = alignflow.predict(trained, tmp_path / name, carry="kind")
    assert len(found) == 30
    assert found["probability"] == expected["probability"]
    assert found["kind"][5:] == expected["kind"][5:]
