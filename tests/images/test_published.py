"""Every published MNIST figure that does not need a fresh induction."""

import gzip
import hashlib
import json
from functools import cache

import numpy as np
import pytest

import alignflow
from alignflow.encoding.substrates import random_regions
from alignflow.images.paths import paths
from alignflow.pipeline.ingest import load_history
from alignflow.reading import Reading


@pytest.fixture(scope="module")
def mnist(shared, tmp_path_factory):
    """Reads a part of the data, from files that are unpacked once."""
    folder = tmp_path_factory.mktemp("mnist")
    for file in (shared / "data" / "mnist").iterdir():
        (folder / file.stem).write_bytes(gzip.decompress(file.read_bytes()))

    @cache
    def read(part="train", **options):
        images, labels = folder / f"{part}-images-idx3-ubyte", folder / f"{part}-labels-idx1-ubyte"
        return load_history(images, Reading(labels=str(labels), label="digit", **options))

    return read


@pytest.fixture(scope="module")
def published(shared):
    """Finds a figure's expected value, with its tolerance."""
    figures = json.loads((shared / "reference" / "mnist.json").read_text())["figures"]
    by_id = {figure["id"]: figure for figure in figures}

    def expected(name):
        value, tolerance = by_id[name]["expected"], by_id[name]["tolerance"]
        bounds = {kind[:3]: bound for kind, bound in (tolerance or {}).items()}
        return pytest.approx(value, **bounds) if bounds else value

    return expected


@pytest.fixture(scope="module")
def models(shared):
    names = {"model2": "2", "model3": "3", "rows": "18_rows"}
    folder = shared / "reference" / "models"
    return {name: alignflow.load(folder / f"NIST_model{n}.json.gz") for name, n in names.items()}


def counts(history, name):
    return history.counts[history.encoding.index(name)].tolist()


def leaf_figures(model, labelling, test, ties):
    found = alignflow.evaluate(model, labelling, test, label="digit", ties=ties)
    return {name: getattr(found, name) for name in ("label_entropy", "effective", "matches")}


def sampled_test(model, mnist):
    return leaf_figures(model, mnist(every=8), mnist("t10k", every=10), "largest")


def test_substrates(mnist, published):
    parts = {"train": mnist(), "train_every_8th": mnist(every=8), "test": mnist("t10k")}
    ink = {name: sum(pixel[1] for pixel in part.counts[1:]) for name, part in parts.items()}
    assert ink == published("bucketed")
    assert counts(mnist(every=8), "digit") == published("sample_labels")
    for pixel, events in published("pixel_counts").items():
        assert counts(mnist(every=8), pixel)[1] == events
    assert sum(mnist(cells=9, pixel_values=8).counts[1:]).tolist() == published("averaged")
    assert counts(mnist(region="11x11"), "<6,6>")[1] == published("centred_size")
    assert counts(mnist(region="11x11", image_seed=1), "<6,6>")[1] == published("centred_size_any")


def test_region_corners(published):
    places = (np.indices((28, 28), np.uint8) + 1)[:, None].repeat(5, axis=1)
    top, left = (random_regions(each, (10, 10), 17)[:, 0, 0].tolist() for each in places)
    assert {"top": top, "left": left} == published("region_corners")


@pytest.mark.parametrize("name", ["model2", "model3", "rows"])
def test_sizes(models, published, name):
    model = models[name]
    sizes = {
        "fuds": len(model.decomposition),
        "underlying": len(model.columns),
        "variables": len(model.decomposition.union.variables),
        "nullable_variables": len(model.fud.variables),
        "nullable_outputs": len(model.fud.derived),
    }
    assert published(f"{name}_counts").items() <= sizes.items()


@pytest.mark.parametrize(
    ("figure", "shuffles", "reading"),
    [
        ("model2_summation", 3, {}),
        ("model3_summation", 1, {}),
        ("rows_summation", 1, {"region": "1x28"}),
        ("rows_summation_any", 1, {"region": "1x28", "image_seed": 1}),
    ],
)
def test_summations(mnist, models, published, figure, shuffles, reading):
    model = models[figure.partition("_")[0]]
    found = alignflow.score(model, mnist(every=8, **reading), shuffles=shuffles)
    assert {"alignment": found.alignment, "density": found.density} == published(figure)


def test_paths(mnist, models, published):
    tree = alignflow.score(models["model2"], mnist(every=8)).model.decomposition
    rows = [[tree[position] for position in path] for path in paths(tree, range(len(tree)))]
    assert [[node.events for node in row] for row in rows] == published("model2_slices")
    assert [list(node.fud.underlying) for node in rows[0]] == published("model2_tuples")


def test_protocols(mnist, models, published):
    assert sampled_test(models["model2"], mnist) == published("model2_test")
    assert sampled_test(models["model3"], mnist) == published("model3_test")
    full = leaf_figures(models["model2"], mnist(), mnist("t10k"), "smallest")
    assert full == published("model2_test_full")


@pytest.mark.parametrize("row", [0, 1])
def test_queries(mnist, models, published, row):
    found = alignflow.query(models["model2"], mnist(every=8), row, label="digit")
    assert published(f"model2_query_{row}") == {
        "size": found.events,
        "labels": [found.labels.get(str(digit), 0) for digit in range(10)],
        "fuds": [*map(int, found.fuds)],
    }


@pytest.mark.parametrize(
    ("figure", "zoom", "overlay"),
    [
        ("model2_picture", 2, True),
        ("model3_picture", 1, False),
        ("model3_picture_overlay", 1, True),
    ],
)
def test_pictures(mnist, models, published, figure, zoom, overlay):
    model = models[figure.partition("_")[0]]
    grey = alignflow.draw(model, mnist(every=8), zoom=zoom, overlay=overlay).grey
    assert published(figure) == {
        "height": grey.shape[0],
        "width": grey.shape[1],
        "grey_sum": grey.sum(),
        "sha256": hashlib.sha256(grey).hexdigest(),
    }


def test_a_tree_on_an_induced_model(mnist, models, published):
    model = alignflow.entropy_tree(mnist(), label="digit", model=models["model2"], max_fuds=15)
    tree = model.decomposition
    assert sampled_test(model, mnist) == published("conditional36_test")
    assert published("conditional36_tree") == {
        "candidates": model.limits["candidates"],
        "leaves": sum(len(node.label_counts) for node in tree) - (len(tree) - 1),
        "slices": [node.events for node in tree],
    }


def test_a_tree_of_pixels(mnist, published):
    model = alignflow.entropy_tree(mnist(), label="digit")
    found = alignflow.evaluate(model, mnist(), mnist("t10k"))
    assert published("conditional108_test") == {
        "underlying": len(model.columns),
        "effective": found.effective,
        "matches": found.matches,
    }
    splits = [[*node.fud.underlying, node.events] for node in model.decomposition]
    assert splits[:5] == published("conditional108_tree")
    assert found.proxy == published("conditional108_proxy")
