"""Folders of picture files."""

import io
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from alignflow.encoding.cells import to_texts
from alignflow.encoding.images import IMAGES, Images, image_table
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
