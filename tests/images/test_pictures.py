import io
import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from segmented import segmented_table
from strokes import CLASSIC, region_model, strokes, two_levels

import alignflow
from alignflow.cli import main
from alignflow.errors import InputError
from alignflow.images.query import windows


def tiles(picture, side=8):
    """Of a picture at zoom 1, as (rows, places, height, width)."""
    grid = picture.grey.reshape(-1, side + 2, picture.grey.shape[1] // (side + 2), side + 2)
    return grid.swapaxes(1, 2)[:, :, 1:-1, 1:-1]


def test_a_tile_is_the_average_of_its_slice_and_an_empty_one_is_black():
    images = strokes(side=4)[0]
    root = tiles(alignflow.draw(region_model(3), images, zoom=1), 4)[0, 0]
    assert np.array_equal(root, 255 * (images.astype(int) * 3 // 256).sum(axis=0) // 1200)
    white = tiles(alignflow.draw(region_model(3), np.full((1, 4, 4), 255, np.uint8), zoom=1), 4)
    assert {*white.sum(axis=(2, 3)).ravel()} == {0, 255 * 16}


def test_a_notebook_gets_the_same_bytes_as_a_png():
    picture = alignflow.draw(two_levels(), strokes()[0], overlay=True)
    assert np.array_equal(Image.open(io.BytesIO(picture._repr_png_())), picture.grey)


@pytest.mark.parametrize("reduced", [False, True])
def test_a_query_agrees_with_the_nullable_fud(reduced):
    model, images = two_levels().reduced() if reduced else two_levels(), strokes()[0]
    table = alignflow.Table.read(images, model)
    found = alignflow.query(model, images, 1, images=images[2:], zoom=1)
    assert found == alignflow.query(model, images, 3)
    route = {step.variable: step.value for step in found.route}
    state = tuple(route.get(name, "null") for name in model.fud.derived)
    assert found.events == dict(table.histogram(model.fud.derived).items())[state]
    for step in found.route:
        assert step.events == dict(table.histogram([step.variable]).items())[(step.value,)]
    assert np.array_equal(tiles(found.picture)[0, 0], 255 * (images[3] > 127))
    assert np.count_nonzero(tiles(found.picture)[3, 0]) == len(found.route[0].pixels)


def test_a_window_masks_all_that_lies_outside_it():
    model, images = two_levels(), strokes()[0]
    asked = (
        (window, alignflow.query(model, images, row, window=window, zoom=1))
        for window in windows(model)
        for row in range(5)
    )
    (row, column), found = next(pair for pair in asked if pair[1].window)
    average, read, masked = tiles(found.picture)[-3:, 0]
    inside = np.s_[row - 1 : row + 3, column - 1 : column + 3]
    assert np.array_equal(masked & read, average & read)
    assert masked.sum() == masked[inside].sum() > 0
    assert all(step.variable.endswith(f",({row};{column})>") for step in found.window)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"row": 600}, "0 to 599"), ({"window": (2, 2)}, "Choose from"), ({"zoom": 0}, "--zoom")],
)
def test_bad_queries_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        alignflow.query(two_levels(), strokes()[0], **options)


def test_a_model_of_a_table_is_not_drawn():
    with pytest.raises(InputError, match="needs a model of images"):
        alignflow.draw(alignflow.induce(segmented_table(), classic=CLASSIC).model, strokes()[0])


def test_from_a_folder_of_pictures_to_a_tested_tree(tmp_path, monkeypatch):
    def run(line, status=0):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == status, (result.output, result.exception)
        return json.loads(result.stdout) if "--json" in line else result.output

    monkeypatch.chdir(tmp_path)
    for number, (image, label) in enumerate(zip(*strokes(), strict=True)):
        place = tmp_path / ("test" if number % 6 == 0 else "train") / f"kind-{label}"
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(place / f"{number}.png")
    options = f"train --label kind --classic {CLASSIC}"
    run(f"induce {options} --region 4x4 --augment 1 --out regions")
    assert run(f"induce {options} --region-model regions --offsets 1,5 --out two --json")["fuds"]
    size = run("draw two train --overlay --out two.png --json")
    assert Image.open("two.png").size == (size["width"], size["height"])
    assert "exists" in run("draw two train --out two.png", status=2)
    found = run("query two train --label kind --images test --row 2 --out query.png --json")
    assert sum(found["labels"].values()) == found["events"] > 0
    assert f"{found['prediction']}: " in run("query two train --label kind --images test --row 2")
    run("tree train --label kind --region-model regions --out tree.json")
    assert run("evaluate tree.json train --test test --json")["accuracy"] > 0.9
    assert "of 100 right" in run("evaluate two train --test test")
