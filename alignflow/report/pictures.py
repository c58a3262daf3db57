"""What a report shows of images, as PNG data addresses."""

import base64
import io
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from alignflow.images.paths import draw
from alignflow.images.tiles import Gallery
from alignflow.kernels.gather import gather
from alignflow.model import Decomposition, Model
from alignflow.model.routing import Indexes
from alignflow.reading import Reading
from alignflow.report.traits import Tally
from alignflow.storage.history import History

STACKED_FUDS = 40
_THUMBNAIL = 56, 56
_GREYS = np.linspace([0] * 3, [255] * 3, 16)
_BLUE_TO_RED = np.vstack(
    [np.linspace([33, 102, 172], [255] * 3, 8), np.linspace([255] * 3, [200, 40, 30], 8)[1:]]
)


class Portrait(NamedTuple):
    """The average of some images, and where it has more or less ink than that of others."""

    average: str
    difference: str


class Portraits:
    """Compares sets of a sample's images."""

    def __init__(self, sample: History, model: Model) -> None:
        self._model, self._gallery = model, Gallery(model, sample, Reading())
        self._codes = self._gallery.history.read_all()

    def tally(self, events: Indexes) -> Tally:
        return self._gallery.totals(gather(self._codes, range(len(self._gallery.rows)), events))

    def contrast(self, inside: Tally, outside: Tally) -> Portrait | None:
        if not inside[-1]:
            return None
        own, others = (self._gallery.tile(totals) / 255 for totals in (inside, outside))
        difference = (own - others) * 1.5 * bool(outside[-1])
        return Portrait(_thumbnail(own, _GREYS), _thumbnail((difference + 1) / 2, _BLUE_TO_RED))

    def marked(self, pixels: Collection[str]) -> str:
        """These pixels in red, over a faint average of all the images."""
        average = self._gallery.tile(self._gallery.totals(self._codes)) / 255
        shades = np.where(self._gallery.marks(pixels), 1, (1 - average) / 2)
        return _thumbnail(shades, _BLUE_TO_RED)

    def stacks(self) -> list[str]:
        """The path stack of the first fuds, without and with the pixels that each reads."""
        top = Decomposition(self._model.decomposition.nodes[:STACKED_FUDS])
        model, history = replace(self._model, decomposition=top), self._gallery.history
        return [_address(draw(model, history, overlay=overlay).png()) for overlay in (False, True)]


def _thumbnail(shades: NDArray[Any], palette: NDArray[np.float64]) -> str:
    image = Image.fromarray(np.rint(shades.clip(0, 1) * (len(palette) - 1)).astype(np.uint8))
    image.thumbnail(_THUMBNAIL)
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(content := io.BytesIO(), "PNG")
    return _address(content.getvalue())


def _address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
