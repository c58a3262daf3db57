"""The figures behind the page, against plain counting."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from customers import customers
from tables import load

import alignflow
from alignflow.cluster import Cluster
from alignflow.encoding import Encoding
from alignflow.model import Decomposition, Model
from alignflow.report import subject, words
from alignflow.report.associations import Associations
from alignflow.report.segments import Segments
from alignflow.report.traits import Traits


@pytest.fixture(scope="module")
def result():
    return alignflow.induce(customers(), label="status", max_fuds=3, effort=1)


def segments_of(source, data=None):
    found = subject.Subject.of(source, data, None, Cluster(1))
    return Segments(found, found.sample and Traits(found.sample, "status"))


def leaves(segment):
    if not segment.split:
        return [segment]
    return [leaf for each in segment.split.segments for leaf in leaves(each)]


def contrast(frame, inside):
    traits = Traits(load(frame), None)
    sides = (np.flatnonzero(side).astype(np.uint32) for side in (inside, ~inside))
    return traits.contrast(*map(traits.tally, sides))


def associations(frame):
    return Associations.of(load(frame), Model(Encoding(()), Decomposition()), Cluster(1))


def test_segments_have_the_names_sizes_and_labels_that_predict_gives(result):
    frame, segments = customers(), segments_of(result)
    slices = np.array(alignflow.predict(result.model, frame)["slice"])
    counts = pd.crosstab(slices, frame.status)
    assert segments.leaves == len(counts)
    assert segments.agreement == pytest.approx(counts.max(axis=1).sum() / len(frame))
    assert len(leaves(segments.root)) > 3
    for leaf in leaves(segments.root):
        assert (leaf.size, *leaf.mix) == (counts.loc[leaf.name].sum(), *counts.loc[leaf.name])


def test_a_label_is_placed_where_it_was_planted(result):
    left, stayed = segments_of(result).strongholds()
    assert left.share > 0.6
    assert stayed.share > 0.9
    assert left.within[0].column in ("plan", "bill")
    assert {trait.column for trait in left.segment.contrast} == {"video", "music", "data use"}


def test_traits_give_true_shares_in_plain_words():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"size": np.arange(2000) % 100 * 1000, "dice": random.integers(6, size=2000)}
    )
    inside = frame["size"].between(20_000, 39_000).to_numpy()
    frame["colour"] = np.where(inside, "red", random.choice(["red", "blue", "grey", "tan"], 2000))
    frame["note"] = np.where(inside == (random.random(2000) < 0.7), None, "some")
    size, colour, note = contrast(frame, inside)
    assert size == ("size", "is over 19,000, up to 39,000", 1, 0)
    assert colour == ("colour", "is red", 1, pytest.approx((frame.colour[~inside] == "red").mean()))
    assert note[:3] == ("note", "is missing", pytest.approx(frame.note[inside].isna().mean()))


@pytest.mark.parametrize("size", [1, 4, 20, 500])
def test_rows_picked_at_random_have_no_traits(size):
    frame = pd.DataFrame(np.random.default_rng(size).integers(8, size=(1000, 30))).add_prefix("c")
    assert contrast(frame, np.arange(1000) < size) == []


def test_the_heat_map_clusters_and_the_groups_see_what_no_pair_shows():
    a, b, c, d, e = np.random.default_rng(0).integers(2, size=(5, 4000))
    found = associations(
        pd.DataFrame({"a": a, "d": d, "b": b, "e": e, "xor": a ^ b, "copy": d, "c": c})
    )
    assert abs(found.names.index("d") - found.names.index("copy")) == 1
    assert found.strongest.strength == pytest.approx(1, abs=0.01)
    assert (found.strengths > 0.01).sum() == 2
    members = [{*group.variables} for group in found.groups]
    assert set.union(*members) == {"a", "b", "xor", "d", "copy"}


def test_noise_shows_no_pair_or_group():
    frame = pd.DataFrame(np.random.default_rng(0).integers(4, size=(3000, 12))).add_prefix("c")
    assert (associations(frame).strongest, associations(frame).groups) == (None, [])


def test_sizes_from_a_sample_are_marked_as_estimates(result, monkeypatch):
    unlabelled = replace(result.model, label=None)
    exact = {leaf.name: leaf.size for leaf in leaves(segments_of(unlabelled, customers()).root)}
    monkeypatch.setattr(subject, "_SAMPLE_EVENTS", 1000)
    largest = max(leaves(segments_of(unlabelled, customers()).root), key=lambda leaf: leaf.size)
    assert largest.estimated
    assert largest.size == pytest.approx(exact[largest.name], rel=0.2)
    assert not any(leaf.estimated for leaf in leaves(segments_of(result).root))


def test_only_all_and_none_round_to_the_ends():
    assert [*map(words.percent, (0, 0.001, 0.5, 0.999, 1))] == ["0%", "<1%", "50%", ">99%", "100%"]
