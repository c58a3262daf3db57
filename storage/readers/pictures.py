"""Folders of picture files, and the new images that can be made from any source of images."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from alignflow.encoding.cells import to_texts
from alignflow.encoding.images import IMAGES, Images, image_table, images_of
from alignflow.encoding.substrates import distorted, random_regions
from alignflow.errors import InputError
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.readers.source import Source, damaged

_PIECE_FILES = 1024
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "PPM", "WEBP")


def open_pictures(name: str, urls: Sequence[str], reading: Reading) -> Source:
    """One event for each file. A label, if one is asked for, is the name of the file's folder."""
    height, width = _read_picture(urls[0]).shape
    label = reading.label if reading.labels is None else None
    pieces = (
        partial(_read_pictures, urls[start : start + _PIECE_FILES], (height, width), label)
        for start in range(0, len(urls), _PIECE_FILES)
    )
    columns = (label, IMAGES) if label else (IMAGES,)
    return Source(name, columns, tuple(pieces), len(urls) * height * width, (height, width))


def _read_pictures(
    urls: Sequence[str], shape: tuple[int, int], label: str | None, columns: Sequence[str]
) -> Iterator[pa.Table]:
    images = np.empty((len(urls), *shape), np.uint8)
    for image, url in zip(images, urls, strict=True):
        if (picture := _read_picture(url)).shape != shape:
            raise InputError(
                f"{files.redact(url)} is {picture.shape[0]}x{picture.shape[1]}, but the first "
                f"picture is {shape[0]}x{shape[1]}. Make them all one size."
            )
        image[:] = picture
    table = image_table(images)
    if label:
        table = table.append_column(label, to_texts([url.split("/")[-2] for url in urls]))
    yield table.select(columns)


def _read_picture(url: str) -> Images:
    """The grey bytes that a viewer shows: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    content = io.BytesIO(files.read_bytes(url))
    try:
        picture: Image.Image = Image.open(content, formats=_FORMATS)
        ImageOps.exif_transpose(picture, in_place=True)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise damaged(url, "it cannot be read as a picture") from None
    if picture.mode == "F":
        raise InputError(f"{files.redact(url)} holds fractions. Save it with 8 or 16 bits a pixel.")
    if picture.mode.startswith("I"):  # Pillow's own conversion would clip 16 bits, not scale them.
        return np.asarray(np.clip(np.asarray(picture), 0, 65535) >> 8, np.uint8)
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return np.asarray(picture.convert("L"))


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
