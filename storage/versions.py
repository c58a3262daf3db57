"""A job's output folder: numbered runs that never change, and a pointer to the latest.

    latest.json                     names the newest version
    versions/000002/                a run directory
    versions/000002/version.json    written last: only with this is the run a version
    draft/                          what an unfinished run needs to carry on

Readers need no lock. A writer holds `storage.lease` on the folder.
"""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from alignflow.errors import InputError, StorageError
from alignflow.storage import files

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Version:
    """A finished run. `inputs` is all that it depends on, and `summary` its headline figures."""

    number: int
    created: str
    inputs: dict[str, Any]
    summary: dict[str, Any]


class Versions:
    """The versions in one output folder."""

    def __init__(self, url: files.Location) -> None:
        self.url = files.absolute(url)
        self.scratch = files.join(self.url, "draft")
        self._marker = files.join(self.scratch, "draft.json")
        self._pointer = files.join(self.url, "latest.json")

    def run(self, number: int) -> str:
        """The run directory of a version."""
        return files.join(self.url, "versions", f"{number:06}")

    def all(self) -> list[Version]:
        """Every version, oldest first."""
        return [version for number in self._numbers() if (version := self.get(number))]

    def get(self, number: int) -> Version | None:
        return read_version(self.run(number))

    def newest(self) -> Version | None:
        return next(filter(None, map(self.get, reversed(self._numbers()))), None)

    def describe(self, version: Version) -> dict[str, Any]:
        run = files.redact(self.run(version.number))
        return {"run": run, "version": version.number, "created": version.created} | version.summary

    def latest_run(self) -> str | None:
        """The run directory that the pointer names."""
        pointer = _read(self._pointer, "latest", "number")
        return pointer and self.run(pointer["number"])

    def begin(self, inputs: dict[str, Any]) -> int:
        """Number the next version. Unfinished work is kept only if it had the same inputs."""
        newest = self.newest()
        number = newest.number + 1 if newest else 1
        wanted = {"number": number, "inputs": inputs}
        if (found := _read(self._marker, "draft", *wanted)) == wanted:
            return number
        if found:
            self.abandon(number)
        for url in (self.run(number), self.scratch):
            if any(not name.startswith(".") for name in files.list_names(url)):
                raise InputError(
                    f"{files.redact(url)} holds files that no job wrote. "
                    "Move them, or choose another `out`."
                )
        files.write_bytes(self._marker, _document("draft", wanted))
        return number

    def abandon(self, number: int) -> None:
        """Remove the draft of a version."""
        if not self.get(number):
            files.remove(self.run(number))
        self._clear_scratch()

    def commit(self, version: Version) -> None:
        """Make a finished run a version. `settle` then makes it the latest."""
        record = files.join(self.run(version.number), "version.json")
        content = _document("version", asdict(version))
        if not files.create_bytes(record, content) and files.read_bytes(record) != content:
            raise StorageError(f"Another run has just written {files.redact(record)}.")

    def settle(self, keep: int | None = None) -> None:
        """Point at the newest version, then remove scratch files and all but `keep` versions.

        This also completes a run that was killed after its commit.
        """
        if not (newest := self.newest()):
            return
        if self.latest_run() != self.run(newest.number):
            pointer = {"number": newest.number, "run": f"versions/{newest.number:06}"}
            files.write_bytes(self._pointer, _document("latest", pointer))
        if (draft := _read(self._marker, "draft", "number")) and draft["number"] <= newest.number:
            self._clear_scratch()
        if keep:
            for number in [n for n in self._numbers() if n <= newest.number][:-keep]:
                files.remove(files.join(self.run(number), "version.json"))
                files.remove(self.run(number))

    def _clear_scratch(self) -> None:
        for name in files.list_names(self.scratch):
            if name != "draft.json":  # Last to go, or the rest would look like a stranger's.
                files.remove(files.join(self.scratch, name))
        files.remove(self.scratch)

    def _numbers(self) -> list[int]:
        names = files.list_names(files.join(self.url, "versions"))
        return sorted(int(name) for name in names if re.fullmatch("[0-9]{6,}", name))


def resolve(url: files.Location) -> files.Location:
    """The latest run directory of a job's output folder. Any other location is itself."""
    return Versions(url).latest_run() or url


def read_version(run: files.Location) -> Version | None:
    """The record of a run directory, if a job made it."""
    record = _read(files.join(run, "version.json"), "version", *Version.__annotations__)
    return record and Version(**record)


def _document(kind: str, fields: dict[str, Any]) -> bytes:
    header = {"format": f"alignflow-{kind}", "version": FORMAT_VERSION}
    return json.dumps(header | fields, indent=1).encode()


def _read(url: str, kind: str, *fields: str) -> Any:
    if not files.exists(url):
        return None
    document = files.read_json(url)
    if not isinstance(document, dict) or document.get("format") != f"alignflow-{kind}":
        raise InputError(f"{files.redact(url)} was not written by a job. Use another folder.")
    files.check_version(url, document.get("version"), FORMAT_VERSION)
    if not all(field in document for field in fields) or type(document["number"]) is not int:
        raise InputError(f"{files.redact(url)} is damaged. Restore it, or remove it and run again.")
    return {field: document[field] for field in fields}
