"""What a user can say about how a model is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from alignflow.errors import InputError
from alignflow.search.limits import Limits

TASKS = ("classify", "regress")
METHODS = ("accurate", "tree")
BUCKETS = 250
"""A read-out gains from far finer numbers than a search can use."""

_RANGES = {"decompositions": 100, "max_trees": 100_000, "distortions": 100, "seed": 2**32 - 1}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Each field is named after its command-line option."""

    task: str | None = None
    """One of `TASKS`. By default it is chosen from the label."""
    method: str = "accurate"
    log: bool = False
    """Fit the logarithm of the label."""
    decompositions: int = 3
    """The induced trees to take features from."""
    max_trees: int = 2000
    distortions: int | None = None
    """Distorted copies of each image to learn from as well."""
    seed: int = 0
    limits: Mapping[str, int] = field(default_factory=dict)
    """Those of the searches, where they are to differ from ours."""

    def __post_init__(self) -> None:
        for name, allowed in (("task", (None, *TASKS)), ("method", METHODS)):
            if (value := getattr(self, name)) not in allowed:
                raise InputError(f"--{name} is {value!r}: give {' or '.join(allowed[-2:])}.")
        for name, most in _RANGES.items():
            value = (self.distortions or 0) if name == "distortions" else getattr(self, name)
            if type(value) is not int or not 0 <= value <= most:
                raise InputError(
                    f"--{name.replace('_', '-')} is {value!r}: "
                    f"give a whole number from 0 to {most:,}."
                )
        if self.log and self.task == "classify":
            raise InputError("--log is for a label that is a quantity. Leave it out to classify.")
        Limits.choose(1, [2], **self.limits)
