from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import evaluate, random_codes, random_model, rows_of, spelled
from pytest import approx  # noqa: PT013

import alignflow
from alignflow import Cluster, Table
from alignflow.errors import InputError
from alignflow.model.names import name_order
from alignflow.pipeline.ingest import ingest
from alignflow.reading import Reading

MODEL = random_model(0, fuds=2)
CODES = random_codes(MODEL.encoding, 600, 0)
FRAME = spelled(MODEL.encoding, CODES)


@pytest.fixture(scope="module")
def table():
    return Table.read(FRAME, MODEL, as_is=True)


@pytest.fixture(scope="module")
def planted():
    """A group that no pair reveals, a pair, and noise."""
    a, b, p, noise = np.random.default_rng(0).integers(3, size=(4, 3000))
    return pd.DataFrame({"a": a, "b": b, "c": (a + b) % 3, "p": p, "q": p // 2, "noise": noise})


def plain_conditional_tuples(frame, label, max_size, width):
    def score(names):
        sizes = Counter(map(tuple, frame[list(names)].to_numpy()))
        cells = Counter(map(tuple, frame[[*names, label]].to_numpy()))
        return sum(n * np.log(sizes[cell[:-1]] / n) for cell, n in cells.items()) / len(frame)

    found, parents = [], [()]
    for _ in range(max_size):
        pool = {tuple(sorted({*old, new})) for old in parents for new in {*frame} - {label, *old}}
        beam = sorted((round(score(names), 10), names) for names in pool)[:width]
        found, parents = found + beam, [names for entropy, names in beam if entropy > 0]
    return sorted(found, key=lambda each: (each[0], len(each[1]), each[1]))


@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 6), st.integers(1, 4))
@settings(max_examples=15)
def test_conditional_tuples_match_a_plain_search(seed, events, max_size, width):
    codes = np.random.default_rng(seed).integers([2, 3, 1, 30, 3], size=(events, 5))
    frame = pd.DataFrame(codes, columns=list("abcdy")).assign(twin=codes[:, 0])
    expected = plain_conditional_tuples(frame, "y", max_size, width)
    for resident in (None, 0):
        table = Table.read(frame, as_is=True, max_resident_events=resident)
        found = table.conditional_tuples("y", max_size=max_size, beam_width=width, top=99)
        assert [each.variables for each in found] == [names for _, names in expected]
        assert [each.score for each in found] == approx([each for each, _ in expected], abs=1e-9)


def test_variables_with_many_values_do_not_wrap_around():
    frame = pd.DataFrame({"wide": np.arange(1200) % 600, "y": np.arange(1200) % 600 // 256})
    table = Table.read(frame, as_is=True).define("copy", "wide", lambda value: value)
    assert len(table.histogram(["wide", "copy"])) == 600
    assert [each.score for each in table.conditional_tuples("y")] == [0, 0]


def test_a_models_variables_are_counted_as_they_evaluate(table):
    fud, names = MODEL.fud, ["x0", *MODEL.fud.derived]
    rows = rows_of(MODEL.encoding, CODES)
    states = (tuple(table.values(n)[evaluate(fud, row, n)] for n in names) for row in rows)
    assert dict(table.histogram(names).items()) == Counter(states)


def test_shards_on_worker_processes_give_the_same_answers(table, tmp_path):
    def answers(table):
        pair = MODEL.fud.derived[:2]
        return (
            dict(table.histogram(table.variables).items()),
            table.measure(pair, "x0", shuffles=2),
            table.alignments().to_dict(),
            table.aligned_tuples(top=3),
            [
                (names, round(score, 9))
                for names, score in table.conditional_tuples("x0", max_size=2)
            ],
        )

    ingest(FRAME, tmp_path / "history", Reading(as_is=True), shard_events=250)
    with Cluster(2, processes=True) as cluster:
        sharded = Table.read(tmp_path / "history", MODEL, cluster=cluster, max_resident_events=0)
        assert answers(sharded) == answers(table)


def test_the_matrix_holds_each_pairs_alignment(table):
    names = [*table.columns, *MODEL.fud.derived[-2:]]
    matrix = table.alignments(names)
    for pair in combinations(names, 2):
        assert matrix.loc[pair] == matrix.loc[pair[::-1]]
        assert matrix.loc[pair] == approx(table.histogram(pair).alignment(), abs=1e-8)


def test_shuffling_keeps_margins_and_comes_before_the_fud(planted):
    table = Table.read(planted).define("twin", "a", lambda a: a)
    assert dict(table.shuffle_histogram("q", shuffles=3).items()) == approx(
        dict(table.histogram("q").items())
    )
    assert table.histogram(["a", "twin"]).alignment() > 3000
    assert table.content_alignment(["a", "twin"]) == approx(0, abs=1e-6)


def test_groups_are_found_one_after_another(planted):
    table = Table.read(planted)
    first, second, *_ = table.groups(max_tuple_volume=27)
    assert (first.variables, second.variables[-2:]) == (("a", "b", "c"), ("p", "q"))
    assert first.score == approx(table.content_alignment(first.variables), abs=30)


def test_aligned_tuples_of_a_models_variables_have_their_content_alignment(table):
    for names, score in table.aligned_tuples(MODEL.fud.defined, top=3, shuffles=100):
        assert names == tuple(sorted(set(names) & set(MODEL.fud.defined), key=name_order))
        assert score == approx(table.content_alignment(names, shuffles=100), abs=8)


def test_an_unseen_value_stays_apart_in_all_that_depends_on_it():
    column = MODEL.decomposition[0].fud.underlying[0]
    frame = FRAME.copy()
    frame.loc[:6, column] = "new"
    table = Table.read(frame, MODEL, as_is=True)
    for name in table.variables:
        reads = column in table.fud.underlying_of([name])
        assert dict(table.histogram(name).items()).get(("(unseen)",)) == (7 if reads else None)
    assert table.query_effectiveness(column, frame) == len(frame) - 7


def test_queries_fall_back_to_fewer_variables():
    table = Table.read(
        pd.DataFrame({"a": [*"xxxyy"], "b": [*"uuvuu"], "y": [*"10011"]}), as_is=True
    )
    queries = pd.DataFrame({"b": [*"uvv?u"], "a": [*"xxyx?"]})
    assert table.query_effectiveness(["a", "b"], queries) == 2
    assert table.query("y", ["a", "b"], queries).to_dict("list") == {
        "prediction": [*"00101"],
        "used": [2, 2, 1, 1, 0],
        "events": [2, 1, 2, 3, 5],
        "share": approx([1 / 2, 1, 1, 2 / 3, 3 / 5]),
    }


def test_submodels_carry_the_measures_of_their_tuples(table):
    queries = FRAME[:50].drop(columns="x5")
    pool = [name for name in table.variables if "x5" not in table.fud.underlying_of([name])]
    for each in table.submodels("x5", pool, queries=queries, top=3):
        figures = table.measure(each.variables, "x5")
        assert each.label_entropy == approx(figures["label_entropy"])
        assert each.modal_fraction == figures["label_modal_size"] / 600
        assert each.content_alignment == approx(figures["content_alignment"])
        assert each.relative_entropy == approx(table.relative_entropy(each.variables))
        assert each.query_effectiveness == 50


def test_a_description_speaks_of_ranges():
    frame = pd.DataFrame({"age": np.arange(1000) % 100 + 1, "town": ["A", "B", "C", "C"] * 250})
    table = Table.read(frame, buckets=4)
    young = table.values("age")[:2]
    table = table.define("rule", ["age", "town"], lambda age, town: age in young and town != "B")
    assert str(table.describe("rule")).splitlines() == [
        "rule reads age, town",
        "  rule = 0 if age in (-inf, 50] and town = B",
        "  rule = 0 if age in (50, inf)",
        "  rule = 1 if age in (-inf, 50] and town in {A, C}",
    ]


@pytest.mark.parametrize("write", [alignflow.save, alignflow.export])
def test_rules_over_buckets_apply_to_other_data(write, tmp_path):
    table = Table.read(pd.DataFrame({"n": np.arange(2000) % 200 - 100}))
    low = table.values("n")[:3]
    write(table.define("low", "n", lambda n: n in low).to_model(), tmp_path / "rules.json")
    other = Table.read(pd.DataFrame({"n": [-999, -80, -50, 5, 999.5]}), tmp_path / "rules.json")
    assert dict(other.histogram("low").items()) == {("0",): 3, ("1",): 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: table.histogram("x00"), "Did you mean 'x0'"),
        (lambda table: table.histogram([]), "at least one"),
        (lambda table: table.measure("x0", "x0"), "is the label"),
        (lambda table: table.define("x0", "x1", str), "already a variable"),
        (lambda table: table.conditional_tuples("x0", "x0"), "no variable to search"),
        (lambda table: table.conditional_tuples("x0", max_size=0), "at least 1"),
        (lambda table: table.content_alignment("x0", shuffles=0), "--shuffles"),
    ],
)
def test_faults_are_refused(table, call, message):
    with pytest.raises(InputError, match=message):
        call(table)


def test_volumes_past_the_limits_are_refused():
    table = Table.read(pd.DataFrame(dict.fromkeys("abc", range(3000))), as_is=True)
    with pytest.raises(InputError, match="too many to list"):
        table.cartesian_histogram(table.columns)
    with pytest.raises(InputError, match="limit for a matrix"):
        table.alignments()
