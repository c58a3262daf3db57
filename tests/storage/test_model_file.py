import copy
import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import random_codes, random_model, rows_of, walk

from alignflow.errors import InputError
from alignflow.model import Decomposition
from alignflow.storage import model_file, reference
from alignflow.storage.model_file import dumps, export_model, load_model, loads, save_model

SAMPLE = Path(__file__).parent / "samples" / "model-1.json"


def exported(model):
    return json.loads(json.dumps(reference.to_json(model)))


def read(record):
    return loads(json.dumps(record).encode(), "m.json")


def test_the_first_version_still_opens():
    model = load_model(SAMPLE)
    assert model.fingerprint == json.loads(SAMPLE.read_text())["fingerprint"]
    assert (model.label, model.limits, len(model.decomposition)) == ("x2", {"shuffles": 2}, 2)
    root = model.decomposition[0]
    assert sum(map(sum, root.label_counts.values())) == root.events == 30


@given(st.integers(0, 10**6))
def test_our_format_keeps_everything(seed):
    model = random_model(seed, valencies=(300, 2, 3))
    nodes = [
        replace(node, events=7, label_counts={1: (3, 4)}, evidence={"margin": 0.5})
        for node in model.decomposition
    ]
    model = replace(model, decomposition=Decomposition(nodes), label="x1")
    again = loads(dumps(model), "m.json")
    assert again.decomposition.nodes == model.decomposition.nodes
    assert (again.encoding, again.limits, again.label) == (model.encoding, model.limits, "x1")


@given(st.integers(0, 10**6))
def test_an_exported_model_sends_rows_the_same_way(seed):
    model = random_model(seed)
    again = read(exported(model))
    for row in rows_of(model.encoding, random_codes(model.encoding, 20, seed)):
        assert walk(again, row) == walk(model, row)


def test_values_are_matched_by_spelling_not_position():
    record = exported(random_model(1))
    shuffled = copy.deepcopy(record)
    for transform in shuffled["nodes"][0][1][::2]:
        system, rows = transform["history"]["hsystem"], transform["history"]["hstates"]
        for column, variable in enumerate(system):
            variable["values"].reverse()
            for row in rows:
                row[column] = len(variable["values"]) - 1 - row[column]
    assert read(shuffled).fingerprint == read(record).fingerprint


def test_the_fingerprint_ignores_counts_but_not_tables():
    model = random_model(0)
    counted = Decomposition(replace(node, events=1) for node in model.decomposition)
    assert replace(model, decomposition=counted, limits={}).fingerprint == model.fingerprint
    record = json.loads(dumps(model))
    table = record["transforms"][0]["table"]
    record["transforms"][0]["table"] = "A" + ("Q" if table[1] == "A" else "A") + table[2:]
    with pytest.raises(InputError, match="does not match its fingerprint"):
        read(record)


def test_unknown_fields_pass_but_a_newer_version_does_not():
    record = json.loads(SAMPLE.read_text())
    assert read(record | {"readouts": []}).fingerprint == record["fingerprint"]
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        read(record | {"version": 2})


def table(record):
    return record["nodes"][0][1][0]["history"]


def conflict(record):
    first = table(record)["hstates"][0]
    table(record)["hstates"].append([*first[:-1], int(not first[-1])])


def redefine(record):
    twin = copy.deepcopy(record["nodes"][0][1][0])
    twin["history"]["hstates"][0][-1] = int(not twin["history"]["hstates"][0][-1])
    record["nodes"][1][1].append(twin)


def loop(record):
    twin = {"derived": ["a"], "history": {"hstates": [[0, 0]]}}
    twin["history"]["hsystem"] = [{"var": name, "values": ["0"]} for name in "ab"]
    record["nodes"][0][1] += [twin, twin | {"derived": ["b"]}]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: table(r)["hstates"][0].__setitem__(0, 99), "out of range"),
        (lambda r: table(r)["hstates"][0].__setitem__(0, -1), "out of range"),
        (lambda r: table(r)["hstates"][0].__setitem__(0, 0.5), "out of range"),
        (lambda r: table(r)["hstates"][0].pop(), "one entry for each variable"),
        (lambda r: table(r)["hstates"].pop(), "lacks a row"),
        (lambda r: table(r)["hsystem"][0]["values"].append(3), "distinct texts"),
        (lambda r: table(r).pop("hsystem"), "missing or malformed"),
        (conflict, "conflicting rows"),
        (lambda r: r["nodes"][0][1][0]["derived"].append("x0"), "exactly one variable"),
        (redefine, "two different definitions|not a state"),
        (loop, "depends on itself"),
        (lambda r: r["paths"].clear(), "exactly one root"),
        (lambda r: r["paths"].append([1]), "two ways"),
        (lambda r: r["paths"][0].append(0), "two ways"),
        (lambda r: r["paths"][0].append(9), "not the position of a node"),
        (
            lambda r: r["nodes"][1][0]["hsystem"][0].update(values=["7"]),
            "not a state of its parent",
        ),
        (lambda r: r["nodes"][1][0]["hsystem"][0].update(var="x0"), "not a state of its parent"),
        (lambda r: r.pop("nodes"), "neither a list of transforms nor"),
    ],
)
def test_a_faulty_reference_file_is_refused(damage, message):
    record = exported(random_model(0))
    damage(record)
    with pytest.raises(InputError, match=f"m.json is not a usable model: .*({message})"):
        read(record)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cut short"),
        (SAMPLE.read_bytes()[:-9], "cut short"),
        (gzip.compress(SAMPLE.read_bytes())[:-9], "cut short"),
        (b"\xff\xfe\x00", "not JSON"),
        (b"[" * 10**6, "nested"),
        (b"[]", "no transforms"),
        (gzip.compress(b" " * (1 << 25), 1), "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused(content, message, monkeypatch):
    monkeypatch.setattr(model_file, "MAX_MODEL_BYTES", 1 << 24)
    with pytest.raises(InputError, match=message):
        loads(content, "m.json")


@pytest.mark.parametrize("write", [save_model, export_model])
def test_a_file_is_replaced_only_on_request(write, tmp_path):
    path = tmp_path / "m.json.gz"
    write(random_model(0), path)
    with pytest.raises(InputError, match="--overwrite"):
        write(random_model(0, fuds=2), path)
    assert len(load_model(path).decomposition) == 5
    write(random_model(0, fuds=2), path, overwrite=True)
    assert len(load_model(path).decomposition) == 2


def test_a_folder_without_a_finished_run_is_refused(tmp_path):
    save_model(random_model(0), tmp_path / "model.json")
    with pytest.raises(InputError, match="no finished run"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    "name", ["MUSH_model16", "AMES_model1", "NIST_model2", "MUSH_model_manual"]
)
def test_published_models_are_written_back_as_they_were(shared, name):
    def canonical(record):
        if isinstance(record, list):
            return sorted(record, key=lambda transform: transform["derived"])
        return [(state, canonical(fud)) for state, fud in record["nodes"]], record["paths"]

    path = shared / "reference" / "models" / f"{name}.json.gz"
    model = load_model(path)
    assert canonical(exported(model)) == canonical(json.loads(gzip.decompress(path.read_bytes())))
    assert loads(dumps(model), name).fingerprint == model.fingerprint
