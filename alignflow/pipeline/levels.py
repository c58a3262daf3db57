"""Fit a lower model to the data that another model is to be built on."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.model import Decomposition, Fud, Model, Transform, induced_name
from alignflow.model.frames import Level, Offset, image_shape, offset_grid, pixel_place
from alignflow.options import check_whole
from alignflow.reading import Reading
from alignflow.search.decomposer import Child, Finding
from alignflow.storage.history import History

_FRAMES_A_SIDE = 5
_REGION_FUDS = 128


def first_fuds(model: Model, most: int | None) -> Model:
    """A region model's first and largest slices. A search costs the square of their number."""
    most = _REGION_FUDS if most is None else most
    check_whole("region_fuds", most, 1)
    return Model(model.encoding, Decomposition(model.decomposition.nodes[:most]))


def reading_for(region: Model, reading: Reading) -> Reading:
    """Read whole images with the region model's pixel values, unless told otherwise."""
    if not region.decomposition:
        raise InputError("The region model has no fuds, so there is nothing to build on.")
    if other := [name for name in region.columns if not all(pixel_place(name))]:
        raise InputError(f"A region model reads only pixels, and this one reads {other[0]!r}.")
    values = region.encoding[region.columns[0]].valency
    return replace(reading, pixel_values=reading.pixel_values or values)


def frame_offsets(region: Model, images: Encoding, offsets: Sequence[int]) -> list[Offset]:
    """Take `offsets` for rows and columns alike; without any, spread about five along each side.

    A region as long as the image has just one place along that side.
    """
    whole, part = image_shape(images), image_shape(region.encoding)
    last = [1 + outer - inner for outer, inner in zip(whole, part, strict=True)]
    if min(last) < 1 or not all(1 <= at <= max(last) for at in offsets):
        remedy = f"Give --offsets from 1 to {max(last)}" if min(last) > 0 else "Use smaller regions"
        raise InputError(
            f"Regions of {part[0]}x{part[1]} would not lie inside images of {whole[0]}x{whole[1]}. "
            f"{remedy}."
        )
    if not offsets:
        return offset_grid(whole, part, max((max(last) - 1) // (_FRAMES_A_SIDE - 1), 1))
    rows, columns = (sorted({at for at in offsets if at <= end}) or [1] for end in last)
    return list(product(rows, columns))


def framed(region: Model, images: Encoding, offsets: Sequence[int]) -> Level:
    """The lower level of a model with two."""
    return checked(Level.outputs_of(region, frame_offsets(region, images, offsets)), region, images)


def checked(level: Level, lower: Model, encoding: Encoding) -> Level:
    """Refuse a level that reads a column which is absent, or encoded in another way."""
    pairs = ((name, column) for name, columns in level.columns.items() for column in columns)
    for name, column in pairs:
        if column not in encoding:
            raise InputError(f"The lower model reads {column!r}, which is left out of the search.")
        if encoding[column].values != lower.encoding[name].values:
            raise InputError(
                f"{column!r} has {encoding[column].valency} values in the data and "
                f"{lower.encoding[name].valency} in the lower model. Leave out --pixel-values."
            )
    return level


def middle_pixel(images: Encoding) -> str:
    height, width = image_shape(images)
    return f"<{height // 2 + 1},{width // 2 + 1}>"


def centred_root(history: History, fud_id: int) -> Finding:
    """A root that opens one slice: the images whose middle pixel has ink."""
    middle = middle_pixel(history.encoding)
    counts = history.counts[history.encoding.index(middle)]
    has_ink = Transform.numbered(
        induced_name(fud_id, 1, 1), [middle], np.arange(len(counts)) > 0, 2
    )
    events = int(counts[1:].sum())
    return Finding(Fud([has_ink]), [Child(1, events, events)] if events > 1 else [])
