import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import as_if_large, cells, decided, load

from alignflow.encoding import Encoding
from alignflow.errors import InputError

ROWS = np.arange(400)


def column(values, **options):
    return load({"x": values}, keep=("x",), **options).encoding["x"]


def naive_edges(numbers, buckets):
    ordered = sorted(numbers)
    picks = [ordered[math.ceil(i * len(ordered) / buckets) - 1] for i in range(1, buckets + 1)]
    below = [max((n for n in ordered if n < p), default=p) for p in picks if picks.count(p) > 1]
    return sorted({*picks, *below} - {ordered[-1]})


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([0, 0.3, 0.9]), st.booleans())
def test_edges_are_exact_ranks_however_coarse_the_tallies(seed, buckets, heavy, clustered):
    random = np.random.default_rng(seed)
    numbers = random.standard_cauchy(600)
    numbers[20:] = 1e9 + numbers[20:] / 1e3 if clustered else numbers[20:]
    numbers[random.random(600) < heavy] = numbers[-1]
    with as_if_large(512):
        fitted = column(np.append(numbers, [np.nan] * 50), buckets=buckets)
    assert list(fitted.edges) == naive_edges(numbers.tolist(), buckets)
    assert len(fitted.edges) < buckets
    assert fitted.values[-1] == "null"


@pytest.mark.parametrize("common", [-500, 0, 500])
def test_a_common_number_has_a_bucket_to_itself(common):
    numbers = np.append(np.arange(-150, 150) + 0.5, [common] * 100)
    codes = load({"x": numbers}).read_all()[0]
    assert set(numbers[codes == codes[-1]]) == {common}


def test_intervals_are_open_at_both_ends():
    encoding = load({"x": ROWS / 2}, buckets=4).encoding
    assert encoding["x"].values == ("(-inf, 49.5]", "(49.5, 99.5]", "(99.5, 149.5]", "(149.5, inf)")
    assert encoding.encode(pa.table({"x": [-1e9, 49.5, 49.6, np.inf]})).tolist() == [[0, 0, 1, 3]]


def test_few_numbers_stay_and_sort_by_size():
    assert column(["10", "9", "NA", "9.0", "-0", "0", "2.5"]).values == (
        "null",
        "0",
        "9",
        "10",
        "2.5",
    )


def test_na_and_none_are_values_of_text():
    assert column(["NA", "None", "", "N/A", " a", "a"]).values == ("NA", "None", "a", "null")


@pytest.mark.parametrize("batch_bytes", [128, 10**6])
def test_rare_texts_are_pooled(batch_bytes):
    texts = np.array(["a"] * 150 + ["b"] * 40 + [f"rare {n // 2}" for n in range(100)])
    with as_if_large(batch_bytes):
        history = load({"x": np.random.default_rng(0).permutation(texts)})
    assert history.encoding["x"].values == ("(other)", "a", "b")
    assert history.counts[0].tolist() == [100, 150, 40]
    assert cells(load({"x": ["new", "b"]}, history.encoding)) == {"x": ["(other)", "b"]}


def test_constants_and_identifiers_are_set_aside():
    random = np.random.default_rng(0)
    useless = {
        "same": ["a"] * 400,
        "empty": [None] * 400,
        "row": random.permutation(500)[:400],
        "parcel_id": random.integers(0, 10**9, 400),
        "name": [f"n{row}" for row in ROWS],
        "card": ROWS + 2**60,
    }
    useful = {"price": random.integers(0, 10**9, 400), "score": random.integers(0, 400, 400)}
    history = load(useless | useful)
    assert history.encoding.names == tuple(useful)
    assert decided(history, "set aside").keys() == useless.keys()
    with pytest.raises(InputError, match=r"set aside.*constant.*--keep"):
        history.encoding.index("same")


@pytest.mark.parametrize(
    ("values", "valency"),
    [(["a"] * 400, 1), ([f"n{row}" for row in ROWS], 400), (ROWS % 100, 100), (ROWS * 1.5, 11)],
)
def test_a_label_is_neither_set_aside_nor_pooled(values, valency):
    assert load({"y": values}, label="y").encoding["y"].valency == valency


def test_as_is_keeps_every_spelling_and_never_wraps_around():
    texts = ["7", "007", " 7", "", "NA", *map(str, range(10, 400))]
    history = load({"x": texts, "same": ["a"] * len(texts)}, as_is=True)
    assert cells(history) == {"x": texts, "same": ["a"] * len(texts)}
    assert not history.encoding.decisions


def test_an_unseen_value_has_room_after_256_others():
    encoding = load({"x": ROWS[:256]}, as_is=True).encoding
    assert encoding.encode(pa.table({"x": [255, 256]})).tolist() == [[255, 256]]


def test_long_integers_stay_distinct():
    for values in ([2**53, 2**53 + 1], [str(2**53), str(2**53 + 1)]):
        assert column(values).values == ("9007199254740992", "9007199254740993")


def test_a_stray_among_many_numbers_is_reported_and_one_among_few_is_a_category():
    history = load({"many": ["ca. 5", *map(str, ROWS / 2)], "few": ["4+", *map(str, ROWS % 4)]})
    assert "'ca. 5'" in decided(history, "pooled")["many"]
    assert history.encoding["many"].edges
    assert [values[0] for values in cells(history).values()] == ["(other)", "4+"]


def test_two_currencies_are_not_one_scale():
    assert column(["$5", "€5"]).valency == 2


def test_declared_types():
    table = {"code": ROWS % 50, "row": ROWS, "day": 20240101 + ROWS % 3}
    types = ("code=category", "row=number", "day=date")
    encoding = load(table, types=types, date_format="%Y%m%d").encoding
    assert encoding.valencies == (50, 11, 3)
    assert encoding["day"].values[0] == "2024-01-01"
    with pytest.raises(InputError, match="no cell that reads as a date"):
        load(table, types=types)


def test_values_match_by_spelling_whatever_their_type():
    fitted = load({"n": ["1", "2.50", ""], "b": ["True", "false", "TRUE"], "t": list("abc")})
    met = {"t": ["c", "z", None], "b": [True, False, None], "n": [2.5, 7, None], "extra": [0] * 3}
    assert cells(load(met, fitted.encoding)) == {
        "n": ["2.5", None, "null"],
        "b": ["true", "false", None],
        "t": ["c", None, None],
    }
    assert fitted.encoding.select(["n"]).encode(pa.table({"n": ["1.0", "x"]})).tolist() == [[1, 3]]
    with pytest.raises(InputError, match="no column 'b'"):
        load({"n": [1], "t": ["a"]}, fitted.encoding)


def test_an_encoding_survives_json_and_bare_spellings():
    table = {
        "number": [None, *(ROWS[1:] / 7)],
        "few": [None, *(ROWS[1:] % 3)],
        "date": np.datetime64("2024-01-01T10:00:00") + ROWS * 5000,
        "text": [f"r{row}" if row % 4 == 0 else "ab"[row % 2] for row in ROWS],
    }
    history = load(table)
    assert Encoding.from_json(history.encoding.to_json()) == history.encoding
    bare = Encoding.from_spellings({c.name: sorted(c.values) for c in history.encoding.columns})
    assert cells(load(table, bare)) == cells(load(history, bare)) == cells(history)


def test_a_history_is_recoded_only_where_it_kept_the_detail():
    model = load({"x": ROWS / 2}, buckets=3).encoding
    few = {"x": [0.5, 150.0, 0.5]}
    for history in (load(few), load(few, as_is=True)):
        recoded = load(history, model)
        assert cells(recoded) == cells(load(few, model))
        assert recoded.counts[0].tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="bucketed in one way"):
        load(load({"x": ROWS / 2}), model)


def test_too_many_values_are_refused():
    with pytest.raises(InputError, match="more than 65,535 values"):
        load({"x": np.arange(70_000)}, as_is=True)
