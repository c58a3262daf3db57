import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import affine_transform
from strokes import CLASSIC, region_model, strokes

import alignflow
from alignflow.encoding.substrates import distorted, random_regions
from alignflow.errors import InputError
from alignflow.kernels.warp import warp
from alignflow.pipeline.ingest import load_history
from alignflow.reading import Reading


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def read(data, **options):
    """Each event's codes, which are its bytes unless the options say otherwise."""
    return load_history(data, Reading(**{"pixel_values": 256} | options)).read_all().T


@given(st.integers(1, 4), st.integers(2, 11), st.data())
def test_an_averaged_pixel_buckets_the_sum_of_its_block(cells, values, data):
    images, margin = noise(5, 11, 14), data.draw(st.integers(0, min(11 % cells, 14 % cells)))
    height, width = 11 // cells, 14 // cells
    sums = [
        images[:, margin + i * height :, margin + j * width :][:, :height, :width].sum(axis=(1, 2))
        for i in range(cells)
        for j in range(cells)
    ]
    found = read(images, cells=cells, margin=margin, pixel_values=values)
    assert np.array_equal(found.T, np.array(sums) * values // (256 * height * width))


def test_a_saved_model_averages_raw_images_itself(tmp_path):
    result = alignflow.induce(strokes()[0], tmp_path, cells=4, pixel_values=3, classic=CLASSIC)
    again = alignflow.score(alignflow.load(tmp_path), strokes()[0], seed=5)
    assert result.fuds
    assert again.nodes == result.summation.nodes


def test_regions_take_every_place_equally_often():
    places = np.arange(30, dtype=np.uint8).reshape(1, 5, 6)
    regions = random_regions(places.repeat(12_000, axis=0), (3, 3), seed=4)
    assert np.all(regions - regions[:, :1, :1] == places[:, :3, :3])
    corners, counts = np.unique_counts(regions[:, 0, 0])
    assert corners.tolist() == places[0, :3, :4].ravel().tolist()
    assert counts == pytest.approx(1000, abs=120)


@given(st.integers(0, 2**64), st.integers(0, 9))
def test_draws_do_not_depend_on_batches(seed, first):
    images = noise(9, 6, 7)
    later = images[first:]
    whole = random_regions(images, (2, 3), seed), distorted(images, seed, shift=1)
    assert np.array_equal(random_regions(later, (2, 3), seed, first), whole[0][first:])
    assert np.array_equal(distorted(later, seed, first, shift=1), whole[1][first:])


def test_warping_is_bilinear_with_nothing_outside():
    images, out = noise(20, 6, 9), np.empty((20, 6, 9), np.uint8)
    images.flags.writeable = False
    maps = np.eye(2, 3) + np.random.default_rng(0).uniform(-1, 1, (20, 2, 3)) * (0.4, 0.4, 3)
    warp(images, maps, out)
    for image, matrix, found in zip(images, maps, out, strict=True):
        expected = affine_transform(image, matrix, order=1, mode="grid-constant", output=float)
        assert np.all((found <= expected + 1e-9) & (expected - 1e-9 < found + 1.0))


def test_distortion_keeps_the_centre_still():
    images = noise(50, 8, 6)
    assert np.array_equal(distorted(images, 1, spread=0), images)
    assert distorted(images, 1)[:, 4, 3].astype(int) == pytest.approx(images[:, 4, 3], abs=1)
    assert np.mean(distorted(images, 1) != images) > 0.9


def test_copies_keep_their_labels_and_regions_are_cut_before_thinning(tmp_path):
    images, labels = strokes(10)
    np.save(file := tmp_path / "labels.npy", labels)
    copies = np.concatenate([images, distorted(images, 17, 10), distorted(images, 17, 20)])
    expected = np.column_stack([[*labels] * 3, random_regions(copies, (2, 5), 17).reshape(30, 10)])
    found = read(images, labels=str(file), augment=2, region="2x5", every=4)
    assert np.array_equal(found, expected[::4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": "9x2"}, "9x2 does not fit in images of 8x8"),
        ({"region": "3"}, "HEIGHTxWIDTH"),
        ({"cells": 9}, "9 cells .* do not fit"),
        ({"cells": 3, "margin": 3}, "margin of 3 do not fit"),
        ({"margin": 1}, "Add --cells"),
    ],
)
def test_impossible_substrates_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(noise(3, 8, 8), **options)


@pytest.mark.parametrize("option", [{"region": "2x2"}, {"augment": 1}, {"cells": 2}])
def test_a_table_has_no_substrates(option):
    with pytest.raises(InputError, match=f"no images. Leave out --{next(iter(option))}"):
        load_history(noise(3, 5), Reading(**option))


def test_a_region_model_is_not_applied_to_a_corner_of_whole_images():
    with pytest.raises(InputError, match=r"4x4 images, and these are 8x8.*--region 4x4"):
        alignflow.score(region_model(), strokes()[0])


@pytest.fixture
def folder(tmp_path):
    for number, image in enumerate(noise(24, 3, 4)):
        (place := tmp_path / ("cat", "dög")[number // 12]).mkdir(exist_ok=True)
        Image.fromarray(image).save(place / f"{number}.{('png', 'BMP', 'tif')[number % 3]}")
    for clutter in ("README.txt", "index.csv", "cat/Thumbs.db", "cat/._0.png"):
        (tmp_path / clutter).write_text("notes")
    return tmp_path


def test_folders_name_the_label_only_if_one_is_asked_for(folder):
    assert np.array_equal(read(folder), noise(24, 12))
    history = load_history(folder, Reading(label="animal"))
    assert history.encoding["animal"].values == ("cat", "dög")
    assert history.read_all()[0].tolist() == [0] * 12 + [1] * 12


def test_pictures_are_read_as_they_look(tmp_path):
    grey = noise(3, 4)
    picture, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    picture.convert("RGB").save(tmp_path / "colour.png")
    picture.convert("P").save(tmp_path / "palette.gif")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([0 * grey, 255 - grey])).save(tmp_path / "ink.png")
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=turned)
    assert read(tmp_path).tolist() == [grey.ravel().tolist()] * 5


def test_a_bad_picture_is_named(folder):
    Image.fromarray(noise(4, 3)).save(file := folder / "cat" / "3.png")
    with pytest.raises(InputError, match=r"3\.png is 4x3, but the first picture is 3x4"):
        read(folder)
    file.write_bytes(file.read_bytes()[:45])
    with pytest.raises(InputError, match=r"3\.png is truncated"):
        read(folder)
