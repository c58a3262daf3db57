from functools import partial

import pytest
from models import random_codes, random_model, spelled

import alignflow
from alignflow.errors import InputError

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
