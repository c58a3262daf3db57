"""Grow a tree that predicts a label from columns, a model's variables and framed variables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.cluster import Cluster
from alignflow.encoding import Codes, Encoding
from alignflow.errors import InputError
from alignflow.kernels.gather import gather
from alignflow.model import Fud, Model, Transform, induced_name
from alignflow.model.frames import Level, Offset
from alignflow.options import check_whole
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.levels import checked, first_fuds, frame_offsets, reading_for
from alignflow.reading import Reading
from alignflow.search.decomposer import free_fud_id
from alignflow.search.entropy_tree import WORD, Candidates, Positions, grow_entropy_tree
from alignflow.storage.history import History
from alignflow.storage.model_file import as_model

_BLOCK_CELLS = 1 << 25
_RANGES = {"max_size": (1, 16), "beam_width": (1, 1000), "max_fuds": (0, 10**6)}


def entropy_tree(
    data: Any,
    reading: Reading | None = None,
    *,
    model: Any = None,
    region_models: Sequence[Any] = (),
    region_fuds: int | None = None,
    offsets: Sequence[int] = (),
    max_size: int = 1,
    beam_width: int = 5,
    max_fuds: int = 127,
    **options: Any,
) -> Model:
    """Grow a tree whose every split is the one that most reduces the entropy of the label.

    The result is an ordinary model of the columns, with label counts. `options` amend `reading`,
    and must name a label.

    Args:
        model: also split on every variable of this model's nullable fud.
        region_models: and on those of their first `region_fuds` fuds, in windows at `offsets`.
        max_size: the most variables in one split, found by a beam of `beam_width`.
        max_fuds: the most splits; 0 goes on while any helps.
    """
    limits = {"max_size": max_size, "beam_width": beam_width, "max_fuds": max_fuds}
    for name, (least, most) in _RANGES.items():
        check_whole(name, limits[name], least, most)
    reading = Reading.of(reading, **options)
    if (label := reading.label_column) is None:
        raise InputError("A tree needs a label. Add --label COLUMN, or --labels FILE.")
    regions = [first_fuds(as_model(region), region_fuds) for region in region_models]
    history, levels = _load(data, reading, model, regions, offsets)
    encoding = history.encoding
    pool = _Pool(encoding.select(n for n in encoding.names if n != label), levels)
    tree = grow_entropy_tree(pool.candidates(history, label), pool.fud, pool.fud_id, **limits)
    return Model(encoding, tree, limits | {"candidates": len(pool.names)}, label)


def _load(
    data: Any, reading: Reading, model: Any, regions: list[Model], offsets: Sequence[int]
) -> tuple[History, list[Level]]:
    if offsets and not regions:
        raise InputError("--offsets places a model of regions. Add --region-model MODEL.")
    for region in regions:
        reading = reading_for(region, reading)
    whole = None if model is None else as_model(model)
    fixed = whole.encoding.select(whole.columns) if whole else None
    history = load_history(data, reading, fixed=fixed)
    encoding = history.encoding
    inputs = encoding.select(name for name in encoding.names if name != reading.label_column)
    placed: list[tuple[Model, Sequence[Offset | None]]] = []
    if whole and whole.decomposition:
        placed.append((whole, [None]))
    placed += [(region, frame_offsets(region, inputs, offsets)) for region in regions]
    for name, counts in zip(encoding.names, history.counts, strict=True):
        if counts.sum() < history.events:
            raise InputError(
                f"Column {name!r} has values that the model has not seen. Grow the tree on the "
                "data that the model was induced from."
            )
    return history, [
        checked(Level.all_of(lower, places, number), lower, inputs)
        for number, (lower, places) in enumerate(placed, 3)
    ]


@dataclass(frozen=True)
class _Pool:
    """What a tree may split on: the columns, then each level's variables."""

    columns: Encoding
    levels: list[Level]

    @cached_property
    def names(self) -> list[str]:
        return [*self.columns.names, *(name for level in self.levels for name in level.names)]

    @cached_property
    def valencies(self) -> Positions:
        return np.concatenate([self.columns.valencies, *(each.valencies for each in self.levels)])

    @cached_property
    def fud_id(self) -> int:
        return free_fud_id(self.columns.names)

    def candidates(self, history: History, label: str) -> Candidates:
        if not self.names:
            raise InputError(f"There is no column to predict {label!r} from.")
        lanes = int(self.valencies.sum()) - len(self.valencies)
        if (needed := history.nbytes + lanes * history.events // 8) > Cluster(1).memory:
            raise InputError(
                f"{len(self.names):,} candidates and {history.events:,} events need "
                f"{needed / 1e9:,.1f} GB. Take fewer events with --every, or fewer --offsets."
            )
        codes, row = history.read_all(), history.encoding.index(label)
        order = np.argsort(codes[row], kind="stable")
        step = WORD * max(_BLOCK_CELLS // (WORD * (lanes + len(self.names))), 1)
        rows = [*map(history.encoding.index, self.columns.names)]
        blocks = (gather(codes, rows, order[at : at + step]) for at in range(0, len(order), step))
        labels, valency = codes[row][order].astype(np.int64), history.encoding[label].valency
        return Candidates(map(self._codes, blocks), self.valencies, labels, valency)

    def fud(self, variables: tuple[int, ...]) -> Fud:
        """One transform that numbers the tuple's states from 1, and all that it depends on."""
        shape = self.valencies[list(variables)]
        volume = math.prod(shape)
        split = Transform(
            induced_name(self.fud_id, 1, 1),
            tuple(self.names[variable] for variable in variables),
            np.arange(volume).reshape(shape),
            tuple(map(str, range(1, volume + 1))),
        )
        return Fud([split, *self._beneath(variables)])

    def _codes(self, codes: Codes) -> Codes:
        rows = self.columns.rows
        parts: list[NDArray[Any]] = [codes, *(level.apply(codes, rows) for level in self.levels)]
        return np.concatenate(parts)

    def _beneath(self, variables: tuple[int, ...]) -> Iterator[Transform]:
        first = len(self.columns.names)
        for level in self.levels:
            own = range(first, first := first + len(level.names))
            yield from level.beneath(own.index(each) for each in variables if each in own)
