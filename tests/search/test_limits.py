import pytest

from alignflow.errors import InputError
from alignflow.search.limits import Limits


def test_the_classic_list_is_read_in_its_order():
    limits = Limits.classic("811,8,812,40,160,4,813,1,20,7,5")
    assert list(vars(limits).values()) == [811, 8, 812, 40, 40, 4, 813, 1, 20, 7, 5, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3", "eleven whole numbers"),
        ("810,8,810,40,160,4,810,1,20,7,x", "eleven whole numbers"),
        ("810,8,810,40,3,4,810,1,20,7,5", "--tuples-per-layer is 0"),
        ("810,8,99999999,40,160,4,810,1,20,7,5", "--max-tuple-volume is 99999999"),
    ],
)
def test_impossible_limits_are_named(text, message):
    with pytest.raises(InputError, match=message):
        Limits.classic(text)


def test_given_limits_stand_and_the_rest_grow_with_the_data():
    small, large = (Limits.choose(events, [2] * 9, seed=3, max_fuds=None) for events in (50, 10**5))
    assert small.seed == large.seed == 3
    assert small.max_tuple_volume < large.max_tuple_volume
    assert small.shuffles > large.shuffles
