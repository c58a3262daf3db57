"""What the stages say while they work."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """A stage has done `done` units of its work, out of `total` if that is known."""

    stage: str
    done: int = 0
    total: int | None = None


@dataclass(frozen=True)
class Note:
    """Something that the user should know, as plain text."""

    text: str


Progress = Callable[[Step | Note], None]


def quiet(event: Step | Note) -> None:
    """Report nothing."""
