"""Where one image lands in a model, what else is there, and how it got there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Codes
from alignflow.errors import InputError
from alignflow.images.paths import paths
from alignflow.images.tiles import WHITE, Gallery, Grey, Picture
from alignflow.kernels.gather import gather
from alignflow.model import Fud, Model
from alignflow.model.frames import Offset, frame_of, pixel_place
from alignflow.model.names import name_order
from alignflow.model.routing import Program, descend
from alignflow.reading import Reading
from alignflow.storage.files import Location
from alignflow.storage.model_file import as_model

_STRIP = 20


@dataclass(frozen=True)
class Step:
    """One of the image's values, the events that share it, and the pixels that decide it."""

    variable: str
    value: str
    events: int
    pixels: tuple[str, ...]


@dataclass(frozen=True)
class Query:
    """An image's leaf slice: the events that agree with it at every fud. A notebook shows it.

    Attributes:
        labels: the slice's events with each label, commonest first.
        fuds: the ids of those that the image reaches.
        route: each of the model's outputs that is not null.
        window: the same for the region model in the window that was asked about.
    """

    events: int
    labels: Mapping[str, int]
    fuds: tuple[str, ...]
    route: tuple[Step, ...] = field(repr=False)
    window: tuple[Step, ...] = field(repr=False)
    picture: Picture = field(repr=False, compare=False)

    @property
    def prediction(self) -> str | None:
        return next(iter(self.labels), None)

    def to_json(self) -> dict[str, Any]:
        record = {name: getattr(self, name) for name in ("events", "prediction", "labels", "fuds")}
        return record | {name: [*map(asdict, getattr(self, name))] for name in ("route", "window")}

    def _repr_png_(self) -> bytes:
        return self.picture.png()


def query(
    model: Model | Location,
    data: Any,
    row: int = 0,
    reading: Reading | None = None,
    *,
    images: Any = None,
    window: Offset | None = None,
    zoom: int | None = None,
    **options: Any,
) -> Query:
    """Find the slice of `data` that one image falls in. `options` amend `reading`.

    The image is number `row`, from 0, of `images`, or else of `data` itself. In a model of two
    levels, `window` names the top left pixel of one window to look into.
    """
    model, reading = as_model(model), Reading.of(reading, **options)
    gallery = Gallery(model, data, reading)
    asked = gallery if images is None else Gallery(model, images, Reading(region=reading.region))
    image = _event(asked, row)
    tree = model.decomposition
    route = _Conditions(gallery, model.fud, model.fud.derived, image)
    inside = _Conditions(
        gallery, model.fud, _window_outputs(model, window) if window else [], image
    )
    leaf = _Leaf(gallery)
    for codes in gallery.blocks():
        inside.count(codes)
        leaf.add(codes.compress(route.count(codes), axis=1))

    reached = {position for position, _ in descend(tree, image, gallery.rows)}
    rows = [[gallery.tile(gallery.totals(image)), gallery.tile(leaf.totals)], leaf.examples]
    rows += route.strips()
    if len(followed := list(paths(tree, reached))) > 1:
        rows += [route.tiles_of([tree[at].id for at in path]) for path in followed]
    if window:
        rows += inside.strips(_window_mask(gallery, model, window))
    fuds = tuple(tree[position].id for position in sorted(reached))
    picture = Picture.of_tiles([row for row in rows if row], zoom)
    return Query(int(leaf.totals[-1]), leaf.labels(), fuds, route.steps(), inside.steps(), picture)


def _event(gallery: Gallery, row: int) -> Codes:
    first = 0
    for shard in gallery.history.shards:
        if first <= row < first + shard.events:
            return shard.read()[:, [row - first]]
        first += shard.events
    raise InputError(f"There is no row {row:,}: the rows are numbered from 0 to {first - 1:,}.")


def windows(model: Model) -> dict[Offset, list[str]]:
    """For each window, those of its variables that the model's upper level reads."""
    upper = (each for each in model.decomposition.union if not frame_of(each.name))
    found: dict[Offset, list[str]] = {}
    for name in sorted({name for each in upper for name in each.underlying}, key=name_order):
        if place := frame_of(name):
            found.setdefault(place, []).append(name)
    return found


def _window_outputs(model: Model, window: Offset) -> list[str]:
    if window in (found := windows(model)):
        return found[window]
    places = " ".join(f"{row},{column}" for row, column in sorted(found))
    remedy = f"Choose from {places}" if places else "Leave out --window"
    raise InputError(f"The model has no window at {window[0]},{window[1]}. {remedy}.")


def _window_mask(gallery: Gallery, model: Model, window: Offset) -> Grey:
    """White inside the window, whose size is the farthest that any of the windows reads."""
    reaches = (
        np.subtract(pixel_place(name), place) + 1
        for each in model.decomposition.union
        if (place := frame_of(each.name))
        for name in each.underlying
    )
    height, width = np.max([*reaches], axis=0)
    mask = np.zeros(gallery.shape, np.uint8)
    mask[window[0] - 1 :, window[1] - 1 :][:height, :width] = WHITE
    return mask


class _Conditions:
    """Some variables' values in one image, null apart, and the events that share each."""

    def __init__(self, gallery: Gallery, fud: Fud, names: Sequence[str], image: Codes) -> None:
        self._gallery, self._fud = gallery, fud.dependents(names)
        values = zip(names, self._codes(names, image), strict=True)
        self._values = {name: code for name, [code] in values if fud[name].values[code] != "null"}
        self._fud = fud.dependents(self._values)
        self._totals = np.zeros((len(self._values), len(gallery.rows) + 1), np.int64)

    def count(self, codes: Codes) -> NDArray[np.bool_]:
        """Add these events to the totals, and say which of them meet every condition."""
        meet_all = np.ones(codes.shape[1], np.bool_)
        found = zip(self._values.values(), self._codes(self._values, codes), strict=True)
        for totals, (wanted, column) in zip(self._totals, found, strict=True):
            meet_all &= (meet := column == wanted)
            totals += self._gallery.totals(gather(codes, range(len(codes)), np.flatnonzero(meet)))
        return meet_all

    def steps(self) -> tuple[Step, ...]:
        return tuple(
            Step(
                name, self._fud[name].values[code], int(totals[-1]), self._fud.underlying_of([name])
            )
            for (name, code), totals in zip(self._values.items(), self._totals, strict=True)
        )

    def strips(self, mask: Grey | None = None) -> Iterator[list[Grey]]:
        """Each condition's average image, its pixels below, and below those the masked average."""
        averages = [*map(self._gallery.tile, self._totals)]
        pixels = [self._gallery.marks(step.pixels) for step in self.steps()]
        masked = [] if mask is None else [average & mask for average in averages]
        for start in range(0, len(averages), _STRIP):
            yield from (tiles[start : start + _STRIP] for tiles in (averages, pixels, masked))

    def tiles_of(self, fuds: Sequence[str]) -> list[Grey]:
        """The average image of each condition that one of these fuds sets."""
        prefixes = tuple(f"<<{fud},n>," for fud in fuds)
        pairs = zip(self._values, self._totals, strict=True)
        return [self._gallery.tile(totals) for name, totals in pairs if name.startswith(prefixes)]

    def _codes(self, names: Iterable[str], codes: Codes) -> list[NDArray[np.uint16]]:
        fud = self._fud
        columns = Program.of(fud).apply(codes[[self._gallery.rows[n] for n in fud.underlying]])
        index = {name: row for row, name in enumerate(fud.variables)}
        return [columns.codes(index[name]) for name in names]


class _Leaf:
    """What the events of the leaf slice add up to."""

    def __init__(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._values = gallery.history.encoding[gallery.label].values if gallery.label else ()
        self._labels = np.zeros(len(self._values), np.int64)
        self.totals = np.zeros(len(gallery.rows) + 1, np.int64)
        self.examples: list[Grey] = []

    def add(self, codes: Codes) -> None:
        gallery = self._gallery
        self.totals += gallery.totals(codes)
        shown = range(min(codes.shape[1], _STRIP - len(self.examples)))
        self.examples += [gallery.tile(gallery.totals(codes[:, [event]])) for event in shown]
        if self._values:
            self._labels += np.bincount(codes[-1], minlength=len(self._values))

    def labels(self) -> dict[str, int]:
        order = np.argsort(-self._labels, kind="stable")[: np.count_nonzero(self._labels)]
        return {self._values[code]: int(self._labels[code]) for code in order}
