"""Whatever a file holds, reading and using it gives a result or a message.

Set ALIGNFLOW_FUZZ to a number to make that many times more cases.
"""

import copy
import gzip
import io
import json
import math
import os
import random
import struct
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from models import random_codes, random_model, spelled
from rich.console import Console
from tables import load

import alignflow
from alignflow.cli.tree import print_tree
from alignflow.encoding import Column, Encoding
from alignflow.encoding.columns import Pixels
from alignflow.encoding.spelling import pixel_names
from alignflow.errors import AlignflowError, InputError
from alignflow.flows.job_file import _key_types, read_job
from alignflow.model import Decomposition, Fud, Model, Node, Transform
from alignflow.model.readout import Readout, Slicing
from alignflow.storage import reference
from alignflow.storage.model_file import dumps, loads

from servers import ROOT

# A term may be finite and still too large to be a logarithm.
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")

EFFORT = int(os.environ.get("ALIGNFLOW_FUZZ", 1))
NUMBERS = [-1, 0, 1, 2, 300, 10**6, 2**40, 10**30, 10**400, 0.5, 1e308, math.nan, math.inf]
TEXTS = ["", " ", "x0", "AAAA", "<1,1>", "<<1,1>,1>", "\0", "\ud800", "é" * 300, "-1"]
ODD = [None, True, [], {}, [[]], [0], [-1, 10**9], ["x0"], {"0": []}, {"-5": [1]}, *NUMBERS, *TEXTS]


def places(record, path=()):
    if isinstance(record, dict | list):
        for key in record if isinstance(record, dict) else range(len(record)):
            yield (*path, key)
            yield from places(record[key], (*path, key))


def mutants(record, each):
    """Copies with one change, `each` for every kind of place, so that rare fields get their due."""
    rng, kinds = random.Random(0), defaultdict(list)
    for path in places(record):
        kinds[tuple(key for key in path if not str(key).isdigit()), len(path)].append(path)
    for paths in [*kinds.values()] * each:
        *above, key = rng.choice(paths)
        holder = reduce(getitem, above, mutant := copy.deepcopy(record))
        twin = reduce(getitem, rng.choice(paths), record)
        match rng.randrange(8), holder[key]:
            case 0, _:
                holder.pop(key)
                change = "removed"
            case 1, _:
                change = holder[key] = twin
            case 2, str() | list() as old:
                change = holder[key] = rng.choice([old[1:], old[::-1], old * 2])
            case 2 | 3 | 4, int() | float():
                change = holder[key] = rng.choice(NUMBERS)
            case 3 | 4, str():
                change = holder[key] = rng.choice(TEXTS)
            case _:
                change = holder[key] = rng.choice(ODD)
        yield f"{[*above, key]}: {change!r:.40}", mutant


def check(cases, use):
    """Fail with every case that raises another error, or if none or all are refused."""
    faults, outcomes = [], set()
    for name, case in cases:
        try:
            use(case)
            outcomes.add("used")
        except AlignflowError:
            outcomes.add("refused")
        except Exception as error:
            faults.append(f"{name} -> {error!r:.120}")
    assert not faults, "\n".join(faults)
    assert outcomes == {"used", "refused"}


def induced():
    model = random_model(0, fuds=2)
    data = spelled(model.encoding, random_codes(model.encoding, 30, 0))
    model = alignflow.score(replace(model, label="x1"), data).model
    nodes = (replace(node, evidence={"margin": 1.5}) for node in model.decomposition)
    return replace(model, decomposition=Decomposition(nodes)), data


def trained():
    model = alignflow.load(ROOT / "tests/learning/samples/trained-1.json")
    data = {"size": [50, 190], "town": ["old", "new"], "rooms": [1, 7], "price": [1e5, 4e5]}
    return model, pa.table(data)


def trained_on_images():
    both = Transform.numbered("<<1,1>,1>", ["<1,1>", "<2,2>"], np.eye(2, dtype=int), 2)
    tree = Decomposition([Node(Fud([both]))])
    slicing = Slicing(tree, ((0, -1), (0, 1)), ((1, 1), (2, 2)), (3, 3))
    columns = (Column(name, ("0", "1")) for name in (*pixel_names(3, 3), "label"))
    encoding = Encoding(tuple(columns), Pixels(shape=(3, 3)))
    readout = Readout.blank("logit", {}, (slicing,), 1)
    images = np.random.default_rng(0).integers(256, size=(5, 3, 3), dtype=np.uint8)
    return Model(encoding, tree, label="label", readout=readout), images


def use_model(content, data):
    model = loads(content, "m.json")
    console = Console(file=io.TextIOWrapper(io.BytesIO(), "utf-8"))
    for use in (
        lambda: loads(dumps(model), "again.json"),
        lambda: reference.to_json(model),
        lambda: model.fud,
        lambda: alignflow.predict(model, data),
        lambda: print_tree(alignflow.score(model, data), console),
        lambda: str(alignflow.explain(model, data, row=0)),
    ):
        with suppress(InputError):
            use()


class Anything(str):
    def __ne__(self, other):
        return False


@pytest.mark.parametrize("example", [induced, trained, trained_on_images])
def test_our_model_file(example):
    model, data = example()
    # Other programs may write the format, and then their mistakes have the right fingerprint.
    digest = Model.fingerprint.func
    with mock.patch.object(Model, "fingerprint", property(lambda self: Anything(digest(self)))):
        cases = mutants(json.loads(dumps(model)), 2 * EFFORT)
        check(cases, lambda record: use_model(json.dumps(record).encode(), data))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["nodes", 0, "events"], "9", "the field nodes.0.events should be a valid integer"),
        (["nodes", 0, "label_counts", "0"], [1], "label counts of node 0"),
        (["nodes", 0, "derived", 0], "x", "no transform defines x"),
        (["encoding", "columns", 1, "name"], "size", "two columns have the same name"),
        (["readout", "weights"], "AADAfw==", "not a number"),
        (["readout", "slicings", 0, "offsets"], [[9, 9]], "windows"),
    ],
)
def test_a_message_names_the_fault(path, value, message):
    record = json.loads(dumps(trained()[0]))
    reduce(getitem, path[:-1], record)[path[-1]] = value
    with pytest.raises(InputError, match=message):
        loads(json.dumps(record).encode(), "m.json")


def test_the_reference_format():
    model, data = induced()
    cases = mutants(json.loads(json.dumps(reference.to_json(model))), 8 * EFFORT)
    check(cases, lambda record: use_model(json.dumps(record).encode(), data))


def damaged(content, count, reach=None):
    """The bytes, and copies with one of the first `reach` changed, dropped or made the last."""
    rng = random.Random(0)
    yield "whole", content
    for _ in range(count):
        at = rng.randrange(reach or len(content))
        byte = bytes([rng.choice([0, 1, 2, 3, 4, 9, 11, 12, 13, 14, 255, rng.randrange(256)])])
        yield f"{byte} at {at}", content[:at] + byte + content[at + 1 :]
        yield f"without {at}", content[:at] + content[at + 1 :]
        yield f"cut at {at}", content[:at]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damaged_bytes_of_a_model(pack):
    check(damaged(pack(dumps(trained()[0])), 50 * EFFORT), lambda case: loads(case, "m.json"))


def idx_files():
    rng = random.Random(0)
    yield from damaged(struct.pack(">4I", 0x803, 4, 2, 3) + rng.randbytes(24), 15 * EFFORT, 16)
    for _ in range(60 * EFFORT):
        kind, width = rng.choice([(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)])
        shape = rng.choices([0, 1, 2, 4, 2**31, 2**32 - 1], [1, 6, 6, 6, 1, 1], k=rng.randrange(5))
        header = struct.pack(f">xxBB{len(shape)}I", kind, len(shape), *shape)
        yield f"{kind} {shape}", header + rng.randbytes(min(width * math.prod(shape), 2048))


@pytest.mark.parametrize(("name", "pack"), [("a.idx", bytes), ("a-ubyte.gz", gzip.compress)])
def test_idx_as_data_and_as_labels(name, pack, tmp_path):
    def use(content):
        (tmp_path / name).write_bytes(pack(content))
        with suppress(InputError):
            load(np.zeros((4, 2, 2), np.uint8), labels=str(tmp_path / name))
        load(tmp_path / name).read_all()

    check(idx_files(), use)


def job_files():
    rng = random.Random(0)
    values = [
        *map(str, NUMBERS),
        *map(json.dumps, [*TEXTS, *map(str, NUMBERS), True, [], [[]], [0], [-1], ["x0"], [""]]),
        *map(json.dumps, ["1e999s", "9" * 5000, "* * * * *", "0 0 31 2 *", "@x", "x://y", "~x"]),
        *map(json.dumps, ["utf-16", "hex", "undefined", "1" * 30 + "GB", "nanGB", "a::b", "["]),
        *["9" * 5000, "0x" + "f" * 5000, "{a = 1}", "2027-01-01", "[" * 5000],
    ]
    for key in sorted(_key_types()):
        for value in rng.sample(values, min(5 * EFFORT, len(values))):
            job = {"data": '"a.csv"', "out": '"models"', key: value}
            yield f"{key} = {value:.40}", "\n".join(map(" = ".join, job.items())).encode()
    yield from damaged(b'data = "a.csv"\nout = "b"\nschedule = "0 2 * * *"\n', 30 * EFFORT)


def test_job_files(tmp_path):
    def use(content):
        (tmp_path / "job.toml").write_bytes(content)
        json.dumps(read_job(tmp_path / "job.toml").settings.identity())

    check(job_files(), use)
