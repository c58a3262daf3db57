"""The new images that can be made from any source of images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from alignflow.encoding.images import IMAGES, image_table, images_of
from alignflow.encoding.substrates import distorted, random_regions
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage.readers.source import Source


def resampled(source: Source, reading: Reading) -> Source:
    """Follow the images with their distorted copies, and cut a region from each."""
    if not source.image_shape:
        option = "--region" if reading.region else "--augment"
        raise InputError(f"{source.name} holds no images. Leave out {option}.")
    (height, width), shape = source.image_shape, reading.region_shape or source.image_shape
    nbytes = source.nbytes * (1 + reading.augment) * shape[0] * shape[1] // (height * width)
    piece = partial(_resample, source, reading)
    return replace(source, pieces=(piece,), nbytes=nbytes, image_shape=shape)


def _resample(source: Source, reading: Reading, columns: Sequence[str]) -> Iterator[pa.Table]:
    position, seed = 0, reading.image_seed
    for copy in range(1 + reading.augment):
        for batch in (batch for piece in source.pieces for batch in piece(columns)):
            if IMAGES in columns and batch.num_rows:
                images = distorted(images_of(batch), seed, position) if copy else images_of(batch)
                if reading.region_shape:
                    images = random_regions(images, reading.region_shape, seed, position)
                made = image_table(images)
                batch = batch.set_column(columns.index(IMAGES), made.field(0), made[0])
            position += batch.num_rows
            yield batch
