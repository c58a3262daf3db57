"""The path stack: a model's whole tree as one picture."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from alignflow.images.tiles import Gallery, Picture
from alignflow.kernels.gather import gather
from alignflow.model import Decomposition, Model
from alignflow.model.routing import descend
from alignflow.reading import Reading
from alignflow.storage.files import Location
from alignflow.storage.model_file import as_model


def draw(
    model: Model | Location,
    data: Any,
    reading: Reading | None = None,
    *,
    overlay: bool = False,
    zoom: int | None = None,
    **options: Any,
) -> Picture:
    """One row for each path from the root, with the average of the images that enter each fud.

    With `overlay`, the pixels that each fud reads are white. `options` amend `reading`.
    """
    model = as_model(model)
    gallery = Gallery(model, data, Reading.of(reading, **options))
    tree, pixels = model.decomposition, np.arange(len(gallery.rows))
    totals = np.zeros((len(tree), len(pixels) + 1), np.int64)
    for codes in gallery.blocks():
        for position, visit in descend(tree, codes, gallery.rows):
            totals[position] += gallery.totals(gather(codes, pixels, visit.events))
    tiles = [
        gallery.tile(total) | gallery.marks(node.fud.underlying if overlay else ())
        for node, total in zip(tree, totals, strict=True)
    ]
    rows = [[tiles[position] for position in path] for path in paths(tree, range(len(tree)))]
    return Picture.of_tiles(rows, zoom)


def paths(tree: Decomposition, among: Collection[int]) -> Iterator[list[int]]:
    """The longest paths from the root that keep among these nodes; siblings go by state."""
    waiting = [0]
    while waiting:
        position = waiting.pop()
        children = [child for child in tree.children[position] if child in among]
        waiting += sorted(children, key=lambda child: (tree[child].state, child), reverse=True)
        if not children:
            yield tree.path(position)
