from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import derived_state, random_codes, random_model, rows_of, spelled, walk
from pytest import approx  # noqa: PT013

import alignflow
from alignflow import Cluster, Histogram
from alignflow.errors import InputError
from alignflow.model import Decomposition
from alignflow.pipeline import summation as module
from alignflow.pipeline.summation import summation
from alignflow.storage.history import History


@given(st.integers(0, 10**6), st.integers(1, 90))
@settings(max_examples=10)
def test_counts_match_a_plain_walk_whatever_the_layout(seed, shard_events):
    model = replace(random_model(seed), label="x1")
    codes = random_codes(model.encoding, 200, seed)
    codes[0, ::23], codes[1, ::31] = 2, 3  # Unseen values, in a column and in the label.
    scored = summation(model, History.of(model.encoding, codes))
    rows = rows_of(model.encoding, codes)
    steps = [(*step, row["x1"]) for row in rows for step in walk(model, row)]
    for position, (node, score) in enumerate(
        zip(scored.model.decomposition, scored.nodes, strict=True)
    ):
        here = [step[1:] for step in steps if step[0] == position]
        assert node.events == score.events == len(here)
        assert score.unseen == sum(state is None for state, _ in here)
        labels = {
            (np.unravel_index(state, node.fud.shape), label): count
            for state, counts in node.label_counts.items()
            for label, count in enumerate(counts)
            if count
        }
        assert labels == Counter(each for each in here if each[0] and each[1] < 3)
    mixed = History.of(model.encoding, np.random.default_rng(0).permutation(codes, 1), shard_events)
    with Cluster(2) as cluster:
        assert summation(model, mixed, cluster).nodes == scored.nodes


def test_the_root_scores_its_alignment_less_that_of_a_plain_shuffle():
    model = random_model(3, fuds=1)
    fud, codes = model.decomposition[0].fud, random_codes(model.encoding, 2000, 3)

    def alignment(events):
        states = [derived_state(fud, row) for row in rows_of(model.encoding, events)]
        system = {name: fud[name].values for name in fud.derived}
        return Histogram(system, np.array(states).T).resize(2000).alignment()

    shuffle = np.random.default_rng(0).permuted(np.tile(codes, 10), axis=1)
    scored = summation(model, History.of(model.encoding, codes), shuffles=50)
    expected = alignment(codes) - alignment(shuffle)
    assert abs(expected) > 30
    assert scored.alignment == approx(expected, abs=8)
    assert scored.density == approx(scored.alignment / fud.volume ** (1 / len(fud.derived)))


def test_cutting_a_shuffle_into_tasks_changes_nothing(monkeypatch):
    model = random_model(0)
    history = History.of(model.encoding, random_codes(model.encoding, 70_000, 0))
    whole = summation(model, history)
    monkeypatch.setattr(module, "_TASK_CELLS", 1000)
    assert summation(model, history).nodes == whole.nodes
    assert summation(model, history, seed=1).alignment != whole.alignment


def test_raw_rows_are_matched_by_name_and_spelling():
    model = random_model(0)
    codes = random_codes(model.encoding, 300, 0)
    frame = spelled(model.encoding, codes).iloc[::-1, ::-1].assign(extra="x")
    assert (
        alignflow.score(model, frame).nodes
        == summation(model, History.of(model.encoding, codes)).nodes
    )
    with pytest.raises(InputError, match=model.columns[0]):
        alignflow.score(model, frame.drop(columns=model.columns[0]))


def test_an_empty_model_scores_nothing():
    model = replace(random_model(0), decomposition=Decomposition())
    scored = alignflow.score(model, spelled(model.encoding, random_codes(model.encoding, 9, 0)))
    assert (scored.alignment, scored.density, scored.events) == (0, 0, 9)
    assert scored.to_arrow().num_rows == 0
