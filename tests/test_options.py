from functools import partial

import numpy as np
import pytest
from models import random_codes, random_model, spelled

import alignflow
from alignflow.errors import InputError
from alignflow.storage.run import Run

MODEL = random_model(0)
FRAME = spelled(MODEL.encoding, random_codes(MODEL.encoding, 50, 0))


def test_one_name_is_not_taken_for_its_letters():
    frame = {name: [0, 1] * 10 for name in ("a", "b", "ab", "y")}
    assert alignflow.entropy_tree(frame, label="y", ignore="ab").encoding.names == ("a", "b", "y")


@pytest.mark.parametrize(
    "call",
    [
        alignflow.induce,
        alignflow.entropy_tree,
        alignflow.Table.read,
        partial(alignflow.score, MODEL),
        partial(alignflow.predict, MODEL),
        partial(alignflow.explain, MODEL),
        partial(alignflow.draw, MODEL),
        partial(alignflow.query, MODEL),
        partial(alignflow.evaluate, MODEL, FRAME),
    ],
)
def test_a_wrong_option_gets_the_same_message_everywhere(call):
    with pytest.raises(InputError, match="Did you mean 'delimiter'"):
        call(FRAME, delimeter=";")
    with pytest.raises(InputError, match="--every must be a whole number, not '2'"):
        call(FRAME, every="2")


def test_a_model_may_be_given_by_its_path(tmp_path):
    alignflow.save(MODEL, path := tmp_path / "model.json")
    assert alignflow.score(path, FRAME).nodes == alignflow.score(MODEL, FRAME).nodes
    frame = FRAME.assign(label=["a", "b"] * 25)
    by_path, direct = (alignflow.evaluate(m, frame, frame, label="label") for m in (path, MODEL))
    assert by_path == direct
    for call in (alignflow.draw, alignflow.query):
        with pytest.raises(InputError, match="needs a model of images"):
            call(path, FRAME)


def test_a_run_records_numpy_integers(tmp_path):
    alignflow.induce(FRAME, tmp_path, buckets=np.int64(5), effort=0, max_fuds=1)
    assert Run(tmp_path).record()["settings"]["buckets"] == 5
