"""Grey pictures that are built from tiles, each the average of some images."""

import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Codes
from alignflow.encoding.spelling import pixel_names
from alignflow.errors import InputError
from alignflow.model import Model
from alignflow.model.frames import image_shape, pixel_place
from alignflow.pipeline.ingest import load_history
from alignflow.reading import Reading
from alignflow.storage import files
from alignflow.storage.history import History

Grey = NDArray[np.uint8]
WHITE = 255
MAX_PIXELS = 1 << 28
_TILE_SIDE = 56


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    """Grey bytes, row by row from the top. A notebook shows it."""

    grey: Grey

    @classmethod
    def of_tiles(cls, rows: Sequence[Sequence[Grey]], zoom: int | None = None) -> Self:
        """Enlarge each tile, give it a white border, and pad short rows with black."""
        shape = next(tile.shape for row in rows for tile in row)
        zoom = max(_TILE_SIDE // max(shape), 1) if zoom is None else zoom
        height, width = (side * zoom + 2 for side in shape)
        size = len(rows), height, max(map(len, rows)), width
        if zoom < 1 or size[0] * height * size[2] * width > MAX_PIXELS:
            raise InputError(
                f"--zoom must be at least 1, and keep the picture within {MAX_PIXELS:,} pixels."
            )
        grey = np.zeros(size, np.uint8)
        for band, row in zip(grey, rows, strict=True):
            band[:, : len(row)] = WHITE
            for place, tile in enumerate(row):
                band[1:-1, place, 1:-1] = tile.repeat(zoom, axis=0).repeat(zoom, axis=1)
        return cls(grey.reshape(len(rows) * height, -1))

    def png(self) -> bytes:
        from PIL import Image

        Image.fromarray(self.grey).save(content := io.BytesIO(), "PNG")
        return content.getvalue()

    def save(self, url: files.Location, *, overwrite: bool = False) -> None:
        """Write a PNG file."""
        files.write_result(url, self.png(), overwrite=overwrite)

    _repr_png_ = png

    def __repr__(self) -> str:
        return f"Picture({self.grey.shape[0]} x {self.grey.shape[1]})"


class Gallery:
    """Images as a model sees them. Their codes have a row for each pixel, and then any label."""

    def __init__(self, model: Model, data: Any, reading: Reading) -> None:
        if not model.decomposition:
            raise InputError("The model has no fuds, so there is nothing to show.")
        if other := [name for name in model.columns if not all(pixel_place(name))]:
            raise InputError(f"This needs a model of images, and this one reads {other[0]!r}.")
        fixed = model.encoding.select(model.columns)
        history = load_history(data, replace(reading, ignore=()), fixed=fixed)
        self.shape = image_shape(history.encoding)
        self.label = reading.label_column or model.label
        self.label = self.label if self.label and self.label in history.encoding else None
        pixels = pixel_names(*self.shape)
        self.history: History = history.select([*pixels, *filter(None, [self.label])])
        self.rows = {name: row for row, name in enumerate(pixels)}
        if any(counts.sum() < history.events for counts in self.history.counts):
            raise InputError("The images have pixel values that the model has not seen.")

    def blocks(self) -> Iterator[Codes]:
        return (shard.read() for shard in self.history.shards)

    def totals(self, codes: Codes) -> NDArray[np.int64]:
        """The sum of each pixel's values, and last the number of events. These add up."""
        return np.append(codes[: len(self.rows)].sum(axis=1, dtype=np.int64), codes.shape[1])

    def tile(self, totals: NDArray[np.int64]) -> Grey:
        """The average image. That of no events is black."""
        full_ink = np.array(self.history.encoding.valencies[: len(self.rows)]) - 1
        grey = WHITE * totals[:-1] // np.maximum(full_ink * totals[-1], 1)
        return np.reshape(grey.astype(np.uint8), self.shape)

    def marks(self, pixels: Collection[str]) -> Grey:
        """These pixels, white on black."""
        grey = np.zeros(self.shape, np.uint8)
        grey.flat[[self.rows[name] for name in pixels]] = WHITE
        return grey
