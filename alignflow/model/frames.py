"""A model of small regions, copied to many places on larger images."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Codes, Encoding
from alignflow.errors import InputError
from alignflow.kernels.columns import Columns
from alignflow.model.conversions import nullable_fud, reduced_decomposition
from alignflow.model.decomposition import Decomposition
from alignflow.model.fud import Fud, Transform, entry_type
from alignflow.model.model import Model
from alignflow.model.names import fud_and_layer, halves
from alignflow.model.routing import Program, Routes, route

Offset = tuple[int, int]
"""The row and column, counted from 1, of the image's pixel at a window's top left."""

_WINDOWS = 1 << 17  # Routed at once: enough to hide the cost of each call, and few for the cache.
_BLOCK_CELLS = 1 << 23


def pixel_place(name: str) -> tuple[int, int]:
    """The row and column, counted from 1, of the pixel with this name, or else (0, 0)."""
    pair = halves(name)
    if pair and all(half.isdecimal() and len(half) < 9 for half in pair):
        return int(pair[0]), int(pair[1])
    return 0, 0


def pixel_in_window(name: str, offset: Offset | None) -> str:
    """The image's pixel that a region's pixel stands for in one window."""
    if offset is None:
        return name
    row, column = pixel_place(name)
    return f"<{row + offset[0] - 1},{column + offset[1] - 1}>"


def image_shape(encoding: Encoding) -> tuple[int, int]:
    """The height and width that the pixels among these columns span."""
    height, width = np.max([(0, 0), *map(pixel_place, encoding.names)], axis=0).tolist()
    if not height * width:
        raise InputError("This needs images, and the data is a table. Give IDX, .npy or pictures.")
    return height, width


def offset_grid(image: tuple[int, int], region: tuple[int, int], step: int) -> list[Offset]:
    """Windows `step` pixels apart, with any spare margin shared between the two sides."""
    spare = (whole - part for whole, part in zip(image, region, strict=True))
    rows, columns = (range(1 + room % step // 2, room + 2, step) for room in spare)
    return list(product(rows, columns))


def frame_of(name: str) -> Offset | None:
    """The offset of the window that a variable belongs to, if any."""
    place = re.search(r",\((\d{1,9});(\d{1,9})\)>$", name)
    return (int(place[1]), int(place[2])) if place else None


@dataclass(frozen=True, eq=False)
class Level:
    """Variables of a lower model, for another model to be built on.

    There is one copy of each of `variables` for each offset. The offset None leaves the fud where
    it is. The copies of `fud` are never made: all windows go through the one fud side by side.
    """

    fud: Fud
    variables: tuple[str, ...]
    offsets: tuple[Offset | None, ...] = (None,)

    @classmethod
    def outputs_of(cls, model: Model, offsets: Iterable[Offset]) -> "Level":
        """One variable for each fud: its first derived variable, or `null` outside its slice."""
        tree = model.decomposition
        sizes = [1 if node.events is None else node.events for node in tree]
        fud = _tagged(nullable_fud(reduced_decomposition(tree, sizes)), 1)
        return cls(fud, fud.derived, tuple(offsets))

    @classmethod
    def all_of(cls, model: Model, offsets: Iterable[Offset | None], number: int) -> "Level":
        """Every variable of the nullable fud. Levels that are used together differ in `number`."""
        tree = model.decomposition
        layers = {made[1] for made in map(fud_and_layer, tree.union.defined) if made}
        free = next(n for n in count(3) if layers.isdisjoint(f"{letter}{n}" for letter in "scn"))
        fud = _tagged(model.fud if model.bare else nullable_fud(tree, free), number)
        return cls(fud, fud.defined, tuple(offsets))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self._framed(*pair) for pair in product(self.variables, self.offsets))

    @cached_property
    def valencies(self) -> NDArray[np.int64]:
        return np.repeat([self.fud.valencies[name] for name in self.variables], len(self.offsets))

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """For each input of the fud, the column that it stands for at each offset."""
        return {
            name: [self._framed(name, offset) for offset in self.offsets]
            for name in self.fud.underlying
        }

    def apply(self, codes: Codes, rows: Mapping[str, int]) -> Codes:
        """The codes of `names`, given those of the columns, which have no unseen values."""
        program, events = Program.of(self.fud), codes.shape[1]
        sources = np.array([[rows[name] for name in each] for each in self.columns.values()])
        index = {name: row for row, name in enumerate(self.fud.variables)}
        wanted = [index[name] for name in self.variables]
        shape = len(self.variables), len(self.offsets), events
        result = np.empty(shape, entry_type(self.valencies.max()))
        for block, windows in _windows(codes, sources, _BLOCK_CELLS // len(index)):
            result[:, :, block] = _derived(program.apply(windows), wanted).reshape(*shape[:2], -1)
        return result.reshape(len(self.names), events)

    def beneath(self, positions: Iterable[int]) -> Iterator[Transform]:
        """The transforms that define some of `names`, down to the columns."""
        wanted: dict[int, list[str]] = {}
        for position in positions:
            variable, frame = divmod(position, len(self.offsets))
            wanted.setdefault(frame, []).append(self.variables[variable])
        for frame, variables in wanted.items():
            for each in self.fud.dependents(variables):
                names = (
                    self._framed(n, self.offsets[frame]) for n in (each.name, *each.underlying)
                )
                yield replace(each, name=next(names), underlying=tuple(names))

    def _framed(self, name: str, offset: Offset | None) -> str:
        if offset and name in self.fud:
            return f"<{name},({offset[0]};{offset[1]})>"
        return pixel_in_window(name, offset)


def _derived(columns: Columns, variables: list[int]) -> Codes:
    given, derived, first, valencies = columns.planes
    if valencies[variables].max() > 256:
        return np.stack([*map(columns.codes, variables)])
    return derived[first[variables] - len(given)]


def _tagged(fud: Fud, number: int) -> Fud:
    """Turn each `<<f,l>,i>` into `<<<<number,f>,0>,l>,i>`, which no new fud's name can equal."""

    def tag(name: str) -> str:
        pair = halves(name) if name in fud else None
        made = pair and halves(pair[0])
        return f"<<<<{number},{made[0]}>,0>,{made[1]}>,{pair[1]}>" if pair and made else name

    return Fud(
        replace(each, name=tag(each.name), underlying=tuple(map(tag, each.underlying)))
        for each in fud
    )


def route_frames(tree: Decomposition, pixels: Codes, offsets: Sequence[Offset]) -> Routes:
    """Send every window of every image down a region model. Results are (offsets, events).

    `pixels` has the shape (height, width, events): the codes of whole images, reshaped.
    """
    height, width, events = pixels.shape
    rows = {name: row for row, name in enumerate(tree.union.underlying)}
    places = np.array([*map(pixel_place, rows)], np.intp).reshape(-1, 1, 2) + offsets - 2
    sources = np.ravel_multi_index((places[..., 0], places[..., 1]), (height, width))
    shape = len(offsets), events
    routes = Routes(np.empty(shape, np.int32), np.empty(shape, np.int64))
    for block, windows in _windows(pixels.reshape(height * width, events), sources, _WINDOWS):
        found = route(tree, windows, rows)
        routes.node[:, block] = found.node.reshape(len(offsets), -1)
        routes.state[:, block] = found.state.reshape(len(offsets), -1)
    return routes


def _windows(codes: Codes, sources: NDArray[np.intp], most: int) -> Iterator[tuple[slice, Codes]]:
    """Blocks of events, each with the codes of all its windows, one offset after another.

    `sources` has the shape (pixels of a region, offsets), and holds rows of `codes`.
    """
    step = max(most // sources.shape[1], 1)
    for start in range(0, codes.shape[1], step):
        windows = codes[:, start : start + step][sources]
        yield slice(start, start + step), windows.reshape(len(windows), np.prod(windows.shape[1:]))
