"""The settings of a job, the same for the command line, Python and job files."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.options import check_known, check_whole, several
from alignflow.reading import Reading
from alignflow.search.limits import Limits

if TYPE_CHECKING:
    from alignflow.model import Model

PRIORITIES = ("size", "label-entropy", "label-modal")
_UPPER_FUDS = 127  # Thousands of framed variables make even the smallest slice costly to search.


@dataclass(frozen=True, kw_only=True)
class Settings:
    reading: Reading = field(default_factory=Reading)
    var: tuple[str, ...] = ()
    """The only columns to search over; by default all but the label."""
    priority: str = "size"
    classic: str | None = None
    limits: Mapping[str, int] = field(default_factory=dict)
    """Those given by name. They override `classic`; the rest are chosen from the data."""
    test: Any = None
    """Held-out data to score beside the training data."""
    region_model: Any = None
    """A model of regions, whose outputs in each window are searched in place of the pixels."""
    region_fuds: int | None = None
    offsets: Sequence[int] = ()
    centred: bool = False
    """Search only the images whose middle pixel has ink."""

    # None of these changes the result.
    overwrite: bool = False
    workers: int | None = None
    worker_memory: int | str | None = None
    scheduler: str | None = None
    processes: bool | None = None
    shard_events: int | None = None
    max_resident_events: int | None = None

    def __post_init__(self) -> None:
        label = self.reading.label_column
        if self.priority not in PRIORITIES:
            raise InputError(f"--priority is {self.priority!r}: give {', '.join(PRIORITIES)}.")
        if self.priority != "size" and label is None:
            raise InputError(f"--priority {self.priority} needs a label. Add --label COLUMN.")
        if label in self.var:
            raise InputError(
                f"{label!r} is the label, which is never searched. Drop it from --var."
            )
        if both := [name for name in self.var if name in self.reading.ignore]:
            raise InputError(f"{both[0]!r} is given to both --var and --ignore. Choose one.")
        if self.offsets and self.region_model is None:
            raise InputError("--offsets places a model of regions. Add --region-model MODEL.")
        check_whole("shard_events", self.shard_events, 1)
        check_whole("max_resident_events", self.max_resident_events, 0)
        # Faults in these would otherwise show only after the data has been read.
        self.choose_limits(1, [2])
        self.cluster()

    @staticmethod
    def keys() -> list[str]:
        """The names that `of` takes: the long options, with underscores."""
        own = [name for name in _names(Settings) if name not in ("reading", "limits")]
        return [*_names(Reading), *_names(Limits), *own]

    @classmethod
    def of(cls, reading: Reading | None = None, **options: Any) -> Self:
        """Gather long options. None stands for one that is not given."""
        check_known(options, cls.keys())
        given = {name: value for name, value in options.items() if value is not None}
        given["var"] = several(given.get("var", ()))
        if isinstance(given.get("classic"), list | tuple):
            given["classic"] = ",".join(map(str, given["classic"]))
        limits = {name: given.pop(name) for name in _names(Limits) if name in given}
        read = {name: given.pop(name) for name in _names(Reading) if name in given}
        return cls(reading=Reading.of(reading, **read), limits=limits, **given)

    def choose_limits(self, events: int, valencies: Any) -> Limits:
        if self.classic is None:
            given = {} if self.region_model is None else {"max_fuds": _UPPER_FUDS}
            return Limits.choose(events, valencies, **{**given, **self.limits})
        return replace(Limits.classic(self.classic), **self.limits)

    def cluster(self) -> Cluster:
        return Cluster(self.workers, self.worker_memory, self.scheduler, self.processes)

    def identity(self) -> dict[str, Any]:
        """What decides the result besides the content of the data, as plain JSON."""
        decisive = {"var": self.var, "priority": self.priority, "classic": self.classic}
        decisive |= self.image_identity()
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in {**asdict(self.reading), **decisive, **self.limits}.items()
            if name != "labels"
        }

    def image_identity(self) -> dict[str, Any]:
        """The part of `identity` that only some models of images have."""
        found = {
            "region_model": self.lower and self.lower.fingerprint,
            "offsets": list(self.offsets),
            "centred": self.centred,
        }
        return {name: value for name, value in found.items() if value}

    @cached_property
    def lower(self) -> "Model | None":
        if self.region_model is None:
            return None
        from alignflow.pipeline.levels import first_fuds
        from alignflow.storage.model_file import as_model

        return first_fuds(as_model(self.region_model), self.region_fuds)


def _names(record: type) -> list[str]:
    return [entry.name for entry in fields(record)]
