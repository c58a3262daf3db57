"""Checks of options, worded alike whether they come from Python, a job file or a command."""

import difflib
from collections.abc import Collection, Iterable

from alignflow.errors import InputError


def flag(name: str) -> str:
    """The long option that a keyword stands for."""
    return "--" + ("type" if name == "types" else name.replace("_", "-"))


def check_whole(name: str, value: int | None, least: int, most: int | None = None) -> None:
    """Refuse all but a whole number in range, or None for an option that is not given."""
    if value is None:
        return
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{flag(name)} must be a whole number, not {value!r}.")
    if value < least or (most is not None and value > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{flag(name)} must be {allowed}, not {value}.")


def check_known(names: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted({*names} - {*known}):
        close = difflib.get_close_matches(unknown[0], known, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"There is no option {unknown[0]!r}.{hint}")


def several(names: str | Iterable[str]) -> tuple[str, ...]:
    """A repeatable option may be given one name alone."""
    return (names,) if isinstance(names, str) else tuple(names)
