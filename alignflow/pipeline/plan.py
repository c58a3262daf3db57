"""What a job will search and with which limits, settled once its data is encoded."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np

from alignflow.cluster.search import Search
from alignflow.errors import InputError
from alignflow.model.frames import Level
from alignflow.model.fud import MAX_TABLE
from alignflow.pipeline.levels import framed, middle_pixel, reading_for
from alignflow.pipeline.settings import Settings
from alignflow.reading import Reading
from alignflow.search.decomposer import free_fud_id
from alignflow.search.limits import Limits
from alignflow.storage.files import is_location
from alignflow.storage.history import History
from alignflow.storage.zarr_history import is_history

_TRAINING_ONLY = ("label", "labels", "every", "augment", "ignore", "keep", "types")


@dataclass(frozen=True)
class Plan:
    settings: Settings
    history: History
    """The columns in `names`, and any label."""
    test: History | None
    names: tuple[str, ...]
    level: Level | None
    limits: Limits

    @classmethod
    def of(cls, data: Any, settings: Settings, load: Callable[..., History]) -> Self:
        """`load` is `load_history`, with its workers and scratch chosen."""
        reading = replace(settings.reading, keep=(*settings.reading.keep, *settings.var))
        label, lower = reading.label_column, settings.lower
        history = load(data, reading_for(lower, reading) if lower else reading)
        for name in settings.var:
            history.encoding.index(name)
        wanted = {*(settings.var or history.encoding.names), label}
        history = history.select(name for name in history.encoding.names if name in wanted)
        substrate = history.encoding.select(n for n in history.encoding.names if n != label)
        level = framed(lower, substrate, settings.offsets) if lower else None
        if settings.centred:
            substrate.index(middle_pixel(substrate))
        limits = settings.choose_limits(history.events, (level or substrate).valencies)
        test = None
        if settings.test is not None:
            test = load(settings.test, held_out_reading(settings), encoding=substrate)
        return cls(settings, history, test, substrate.names, level, limits)

    def __post_init__(self) -> None:
        events, limits, label = self.history.events, self.limits, self._ordering_label
        if label and self._label_valency * limits.max_derived_volume > MAX_TABLE:
            raise InputError(
                f"The label {label!r} has {self._label_valency:,} values, too many for "
                f"--priority {self.settings.priority}. Leave out --as-is, or use --priority size."
            )
        if events * limits.shuffles >= 1 << 32:
            raise InputError(
                f"{events:,} events times {limits.shuffles} shuffles is more than can be counted "
                "(4.29 billion). Lower --shuffles, or sample with --every."
            )

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the result."""
        return {
            "data": self.history.digest,
            "test_data": self.test and self.test.digest,
            "label": self.settings.reading.label_column,
            "priority": self.settings.priority,
            **self.settings.image_identity(),
            **asdict(self.limits),
            "release": version("alignflow"),
        }

    @cached_property
    def search(self) -> Search:
        encoding = self.history.encoding
        return Search(
            names=self.names,
            valencies=np.array(encoding.select(self.names).valencies, np.int64),
            limits=self.limits,
            priority=self.settings.priority,
            label_valency=self._label_valency,
            fud_id=free_fud_id(encoding.names),
            level=self.level,
        )

    @property
    def searched_history(self) -> History:
        """The history with the rows that `search` expects."""
        label = self._ordering_label
        return self.history.select([*self.names, label] if label else self.names)

    def why_empty(self) -> str:
        """The plainest reason why a search of this data would find no fud."""
        if self.history.events < 2:
            return "the data has fewer than two rows"
        counts = self.history.select(self.names).counts
        varying = sorted(len(each) for each in counts if np.count_nonzero(each) > 1)
        if len(varying) < 2:
            return "fewer than two of the columns searched have more than one value"
        if (least := math.prod(varying[:2])) > self.limits.max_tuple_volume:
            return f"no two columns fit in a tuple unless --max-tuple-volume is at least {least:,}"
        if self.limits.effort:
            return "nothing found clearly beats noise; `alignflow tuples` lists the nearest groups"
        return "the search found no dependence between the columns"

    @property
    def _ordering_label(self) -> str | None:
        return None if self.settings.priority == "size" else self.settings.reading.label_column

    @property
    def _label_valency(self) -> int:
        label = self._ordering_label
        return self.history.encoding[label].valency if label else 1


def held_out_reading(settings: Settings) -> Reading:
    """Held-out data is parsed as the training data is, but neither sampled nor labelled."""
    test = settings.test
    if isinstance(test, History) or (is_location(test) and is_history(test)):
        return Reading()
    return replace(settings.reading, **{name: getattr(Reading, name) for name in _TRAINING_ONLY})
