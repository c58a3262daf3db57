"""The read-out for images: a linear model of the slices that windows of each image fall in.

Trees are induced from random regions of a few sizes, and each is applied at a grid of places.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Column, Encoding
from alignflow.encoding.columns import Pixels
from alignflow.encoding.images import Images, write_pixel_values
from alignflow.encoding.spelling import pixel_names
from alignflow.encoding.substrates import distorted, random_regions
from alignflow.learning.features import in_intervals
from alignflow.learning.linear import Design, fit_linear
from alignflow.learning.recipe import Recipe
from alignflow.learning.slicings import CATEGORIES, LIMITS, induce_tree, slicing_of
from alignflow.learning.target import Target
from alignflow.model.frames import offset_grid
from alignflow.model.readout import Readout, Slicing
from alignflow.pipeline.progress import Progress, Step

_REGION_LIMITS = {**LIMITS, "max_derived_volume": 16, "shuffles": 1, "effort": 0}
_FUDS, _FUDS_TIMES_OUTPUTS = 127, 10_000  # The second keeps a model of many classes small.
_REGIONS, _REGIONS_AN_IMAGE, _LEAST_REGIONS = 50_000, 20, 5
_SMALLEST, _LARGEST, _MOST_SIDE = 1 / 7, 5 / 14, 16  # A region's side, as a share of the image's.
_WINDOWS_A_SIDE = 14
_EVENTS, _MOST_VERSIONS, _SPREAD = 180_000, 10, 0.15
_BATCH_PIXELS = 1 << 23
_STEPS, _FEWEST_PASSES, _MOST_PASSES = 750_000, 5, 20
_DROPOUT, _PACE = 0.6, {False: 0.3, True: 4.0}


def fit_images(
    encoding: Encoding,
    images: Images,
    target: Target,
    recipe: Recipe,
    cluster: Cluster,
    progress: Progress,
) -> Readout:
    """Fit a read-out to images whose pixels are the columns of `encoding`."""
    slicings = _region_slicings(
        encoding.pixels or Pixels(), images, target.outputs, recipe, cluster
    )
    # Slices say all that single pixels would, so pixels are terms only where there are none.
    columns = {} if slicings else {each.name: each.valency + 1 for each in encoding.columns}
    blank = Readout.blank(target.link, columns, slicings, target.outputs)

    events, step = len(images), max(_BATCH_PIXELS // images[0].size, 1)
    versions = min(max(_EVENTS // events, 1), _MOST_VERSIONS)
    if recipe.distortions is not None:
        versions = 1 + recipe.distortions
    starts = range(0, events, step)
    batches = ((images[at : at + step], at, copy) for copy in range(versions) for at in starts)
    codes, done = np.empty((versions * events, len(blank.sizes)), np.uint16), 0
    for part in cluster.stream(partial(_variables, blank, encoding, recipe.seed), batches):
        codes[done : (done := done + part.shape[1])] = part.T
        progress(Step("slice", done, len(codes)))

    progress(Step("fit"))
    weights = np.float32(target.scale) * fit_linear(
        Design(codes, blank.sizes, np.ones((len(codes), 1), np.float32)),
        target[np.tile(np.arange(events), versions)],
        min(max(_STEPS // len(codes), _FEWEST_PASSES), _MOST_PASSES),
        recipe.seed,
        pace=_PACE[target.classifies],
        dropout=_DROPOUT if slicings else 0.0,
    )
    return replace(blank, base=weights[-1].astype(float) + target.centre, weights=weights[:-1])


def _region_slicings(
    pixels: Pixels, images: Images, outputs: int, recipe: Recipe, cluster: Cluster
) -> tuple[Slicing, ...]:
    shape, shares = images.shape[1:], np.linspace(_LARGEST, _SMALLEST, recipe.decompositions)
    sides = [min(max(round(share * max(shape)), 2), _MOST_SIDE) for share in shares]
    fuds = min(_FUDS, _FUDS_TIMES_OUTPUTS // outputs)
    limits = {**_REGION_LIMITS, "max_fuds": fuds, **recipe.limits}
    drawn = (_regions(images, side, seed) for seed, side in enumerate(sides, recipe.seed))
    return tuple(filter(None, cluster.map(partial(_region_slicing, pixels, shape, limits), drawn)))


def _regions(images: Images, side: int, seed: int) -> tuple[Images, int]:
    shape = min(side, images.shape[1]), min(side, images.shape[2])
    wanted = min(_REGIONS, _REGIONS_AN_IMAGE * len(images))
    some = images[:: max(len(images) // wanted, 1)]
    firsts = range(0, wanted, len(some))
    return np.concatenate([random_regions(some, shape, seed, first) for first in firsts]), seed


def _region_slicing(
    pixels: Pixels, shape: tuple[int, ...], limits: Mapping[str, int], drawn: tuple[Images, int]
) -> Slicing | None:
    regions, seed = drawn
    size, values = (regions.shape[1], regions.shape[2]), tuple(map(str, range(pixels.values)))
    columns = (Column(name, values, "number") for name in pixel_names(*size))
    # Many shades are grouped for the search, and as intervals they stay with their neighbours.
    encoding = Encoding(tuple(map(in_intervals, columns) if len(values) > CATEGORIES else columns))
    codes = _encode(regions, pixels, encoding)
    if not (tree := induce_tree(encoding, codes, {**limits, "seed": seed})):
        return None
    offsets = offset_grid((shape[0], shape[1]), size, math.ceil(max(shape) / _WINDOWS_A_SIDE))
    slicing = slicing_of(tree, encoding, codes, _LEAST_REGIONS)
    return replace(slicing, offsets=tuple(offsets), image_shape=shape)


def _variables(
    readout: Readout, encoding: Encoding, seed: int, batch: tuple[Images, int, int]
) -> NDArray[np.uint16]:
    images, first, copy = batch
    if copy:
        images = distorted(images, seed + copy, first, spread=_SPREAD)
    return readout.codes(_encode(images, encoding.pixels or Pixels(), encoding), encoding.rows)


def _encode(images: Images, pixels: Pixels, encoding: Encoding) -> Codes:
    codes: Codes = np.empty((len(encoding.columns), len(images)), encoding.dtype)
    write_pixel_values(images, pixels, codes)
    return codes
