from itertools import product

import numpy as np
import pytest
from models import derived_states
from strokes import CLASSIC, region_model, strokes, two_levels

import alignflow
from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.model import Fud, frames
from alignflow.model.frames import Level, offset_grid, route_frames
from alignflow.model.routing import route
from alignflow.pipeline.ingest import load_history
from alignflow.reading import Reading
from alignflow.search.slices import Lift, ResidentSlice

OFFSETS = [(1, 1), (2, 4), (5, 3)]


def encoded(images, values=2):
    history = load_history(images, Reading(pixel_values=values))
    return history.read_all(), {name: row for row, name in enumerate(history.encoding.names)}


@pytest.mark.parametrize("values", [2, 3])
def test_frames_see_what_the_region_model_sees_in_each_window(values, monkeypatch):
    monkeypatch.setattr(frames, "_WINDOWS", 70)
    monkeypatch.setattr(frames, "_BLOCK_CELLS", 2000)
    images, model = strokes(50, seed=1)[0], region_model(values)
    codes, rows = encoded(images, values)
    level = Level.outputs_of(model, OFFSETS)
    outputs = level.apply(codes, rows).reshape(-1, len(OFFSETS), len(images))
    routes = route_frames(model.decomposition, codes.reshape(8, 8, -1), OFFSETS)
    assert len(outputs) == len(model.decomposition) > 2
    for frame, (row, column) in enumerate(OFFSETS):
        window = encoded(images[:, row - 1 : row + 3, column - 1 : column + 3], values)
        assert np.array_equal(np.array(routes)[:, frame], route(model.decomposition, *window))
        nullable = model.reduced().fud
        for name, found in zip(nullable.derived, outputs[:, frame], strict=True):
            assert np.array_equal(found, derived_states(nullable.dependents([name]), *window))


def test_the_transforms_beneath_a_variable_compute_it_from_the_pixels():
    codes, rows = encoded(strokes(50)[0])
    level = Level.outputs_of(region_model(), OFFSETS)
    assert level.names[4] == "<<<<<1,2>,0>,n>,1>,(2;4)>"
    for position, expected in enumerate(level.apply(codes, rows)):
        fud = Fud(level.beneath([position]))
        assert fud.derived == (level.names[position],)
        assert np.array_equal(derived_states(fud, codes, rows), expected)


def test_a_slice_is_shuffled_before_it_is_lifted():
    codes = np.random.default_rng(0).integers(2, size=(2, 400), dtype=np.uint8)
    twice = Lift(lambda codes: np.stack([codes[0] & codes[1]] * 2), np.array([2, 2]))
    lifted = ResidentSlice(codes, "ab", [2, 2], key=1, copies=3, lift=twice)
    for each in (lifted, lifted.noise(0)):
        sample, shuffle = each.tables(np.array([[0, 1]]))[:, :, 0]
        assert not sample[1:3].any()
        assert not shuffle[1:3].any()
        assert each.counts.tolist() == [sample[0], sample[3]] * 2
        assert each.shuffle_counts.tolist() == [shuffle[0], shuffle[3]] * 2


def test_overlapping_windows_are_not_mistaken_for_structure():
    unrelated = np.random.default_rng(0).permuted(strokes(3000)[0], axis=0)
    lifted = alignflow.induce(
        unrelated, region_model=region_model(), offsets=[1, 2], classic=CLASSIC
    )
    outputs = Level.outputs_of(region_model(), product([1, 2], repeat=2)).apply(*encoded(unrelated))
    assert lifted.density < alignflow.induce(outputs.T, classic=CLASSIC).density / 10


def test_a_model_of_two_levels_is_an_ordinary_model_of_pixels(tmp_path):
    model = two_levels()
    assert [node.id for node in model.decomposition] == ["1", "2", "3", "4"]
    alignflow.export(model, tmp_path / "model.json")
    loaded = alignflow.load(tmp_path / "model.json")
    assert loaded.fud.defined == model.fud.defined
    scores = [alignflow.score(each, strokes(seed=1)[0]).density for each in (model, loaded)]
    assert scores[0] == pytest.approx(scores[1])
    assert scores[0] > 100
    above = alignflow.induce(strokes(side=9)[0], region_model=model, classic=CLASSIC)
    assert above.model.fud.derived


@pytest.mark.parametrize("resident", [None, 200, 0])
@pytest.mark.parametrize("effort", [0, 2])
def test_the_model_is_the_same_however_the_work_is_divided(resident, effort):
    images = strokes()[0]
    options = {"region_model": region_model(), "classic": CLASSIC, "effort": effort}
    expected = alignflow.induce(images, workers=1, **options)
    with Cluster(3) as cluster:
        options |= {"cluster": cluster, "shard_events": 70, "max_resident_events": resident}
        found = alignflow.induce(images[::-1], **options)
    assert expected.fuds
    assert found.fingerprint == expected.fingerprint


def test_a_run_belongs_to_its_region_model_and_offsets(tmp_path):
    options = {"region_model": region_model(), "classic": CLASSIC, "max_fuds": 1}
    alignflow.induce(strokes()[0], tmp_path, offsets=[1, 5], **options)
    with pytest.raises(InputError, match="differs in its offsets"):
        alignflow.induce(strokes()[0], tmp_path, offsets=[1, 4], **options)


def test_both_levels_are_bounded_unless_told_otherwise():
    images = strokes(200)[0]
    model = alignflow.induce(images, region_model=region_model(), region_fuds=2, effort=0).model
    beneath = {name[:9] for name in model.decomposition.union.defined if frames.frame_of(name)}
    assert beneath == {"<<<<<1,1>", "<<<<<1,2>"}
    assert model.limits["max_fuds"] == 127


def test_a_centred_model_searches_below_a_root_that_reads_the_middle():
    result = alignflow.induce(strokes()[0], region="5x5", centred=True, classic=CLASSIC)
    tree = result.model.decomposition
    assert [node.id for node in tree] == ["0", "1", "2", "3", "4"]
    assert (tree[0].fud.underlying, tree.children[0], tree[1].state) == (("<3,3>",), [1], (1,))
    assert tree[0].events == result.events
    middle = load_history(strokes()[0], Reading(region="5x5")).counts[12]
    assert tree[1].events == middle[1]


def test_offsets_are_spread_evenly():
    assert offset_grid((28, 4), (10, 4), 4) == [(row, 1) for row in (2, 6, 10, 14, 18)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offsets": [1, 6]}, "from 1 to 5"),
        ({"offsets": [0]}, "from 1 to 5"),
        ({"region": "3x8"}, "Use smaller regions"),
        ({"pixel_values": 3}, "3 values in the data and 2 in the lower model"),
        ({"ignore": ["<4,4>"]}, "reads '<4,4>', which is left out"),
        ({"region_model": None, "offsets": [1]}, "Add --region-model"),
    ],
)
def test_frames_that_do_not_fit_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        alignflow.induce(strokes()[0], **{"region_model": region_model()} | options)
