"""A run directory. It holds a result once its manifest, which is written last, exists.

Until then the work lies in a hidden folder, which the first run to arrive claims for its data
and settings. Checkpoints depend on nothing else, so equal runs may write them side by side, and
a run that is killed leaves no lock behind.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from alignflow.errors import InputError, StorageError
from alignflow.search.decomposer import Child, Finding, Path
from alignflow.storage import files
from alignflow.storage.lease import lease
from alignflow.storage.model_file import MODEL_FILE, fud_from_json, fud_to_json

VERSION = 1
MANIFEST = "run.json"
REPORT = "report.html"  # Made from the result afterwards, so the manifest does not list it.
SUMMATION, TEST_SUMMATION = "summation", "test-summation"
_RESULTS = (
    MODEL_FILE,
    *(f"{name}.{kind}" for name in (SUMMATION, TEST_SUMMATION) for kind in ("json", "parquet")),
)
_WORK, _CLAIM = ".unfinished", "claim.json"

Identity = Mapping[str, Any]
"""All that decides a run's result, as flat JSON."""


class Run:
    def __init__(self, url: files.Location) -> None:
        self.url = files.absolute(url)
        self._name = files.redact(url)
        self._work = files.join(self.url, _WORK)
        if files.is_local(url) and os.path.isfile(self.url):
            raise InputError(f"{self._name} is a file. Give --out a folder.")
        self._scratch: list[str] = []

    @property
    def finished(self) -> bool:
        return files.exists(files.join(self.url, MANIFEST))

    def record(self) -> dict[str, Any]:
        """The manifest: input, settings, versions, time per stage and each file's digest."""
        return _read(files.join(self.url, MANIFEST))

    def read(self, name: str) -> bytes:
        """One file of the result, checked against the manifest."""
        content = files.read_bytes(files.join(self.url, name))
        if _digest(content) != self.record().get("files", {}).get(name):
            raise InputError(
                f"{files.join(self._name, name)} has changed since the run wrote it. "
                "Restore it, or run again with --overwrite."
            )
        return content

    def holds(self, job: Identity) -> bool:
        """Whether this job's result is here. Another job's is an error."""
        if not self.finished:
            return False
        self._refuse_other(self.record()["job"], job, "a finished")
        return True

    def claim(self, job: Identity, overwrite: bool, names: Iterable[str] = ()) -> "Checkpoints":
        """Start this job here, or join it. An earlier result stays until `publish`.

        `names` are the files that it will write besides a model and its scores.
        """
        url, claim = files.join(self._work, _CLAIM), _dump({"job": job})
        if overwrite:
            files.write_bytes(url, claim)
        elif not files.exists(url) and (taken := self._present([*_RESULTS, REPORT, *names])):
            raise InputError(
                f"{self._name} already has a {taken[0]}. Choose another --out, or add --overwrite."
            )
        elif not files.create_bytes(url, claim):
            self._refuse_other(_read(url)["job"], job, "an unfinished")
        return Checkpoints(files.join(self._work, _digest(claim)[:16]))

    def publish(
        self, record: Mapping[str, Any], results: Mapping[str, bytes], overwrite: bool
    ) -> None:
        """Write the results and then the manifest, unless an equal run has done so meanwhile."""
        with lease(self.url, waiting=lambda: None):
            if overwrite or not self.holds(record["job"]):
                if self.finished:
                    for name in (MANIFEST, REPORT, *sorted({*self._published()} - {*results})):
                        files.remove(files.join(self.url, name))
                for name, content in results.items():
                    files.write_bytes(files.join(self.url, name), content)
                digests = {name: _digest(content) for name, content in results.items()}
                files.write_bytes(
                    files.join(self.url, MANIFEST), _dump({**record, "files": digests})
                )
            with suppress(StorageError):  # An equal run is still writing, and will clear up.
                files.remove(self._work)

    def write(
        self, record: Mapping[str, Any], results: Mapping[str, bytes], overwrite: bool
    ) -> None:
        """Claim and publish at once, for a job that has nothing to resume from."""
        self.claim(record["job"], overwrite, results)
        self.publish(record, results, overwrite)

    def new_scratch(self) -> str:
        """A place for this process alone."""
        self._scratch.append(files.join(self._work, f"scratch-{uuid.uuid4().hex}"))
        return self._scratch[-1]

    def drop_scratch(self) -> None:
        """Remove this process's scratch, and the folders above it if it was all they held."""
        for url in filter(files.exists, self._scratch):
            files.remove(url)
        if files.is_local(self.url):
            with suppress(OSError):
                os.rmdir(self._work)
                os.rmdir(self.url)

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if files.exists(files.join(self.url, name))]

    def _published(self) -> Iterable[str]:
        """The files here that the manifest lists or, if it is damaged, that most runs have."""
        try:
            return {*self.record()["files"]} & {*files.list_names(self.url)}
        except (InputError, KeyError, TypeError):
            return _RESULTS

    def _refuse_other(self, theirs: Identity, ours: Identity, kind: str) -> None:
        if differing := sorted(key for key in {*theirs, *ours} if theirs.get(key) != ours.get(key)):
            # Other data changes the limits that are chosen from it too.
            what = "data" if "data" in differing else ", ".join(differing).replace("_", " ")
            raise InputError(
                f"{self._name} holds {kind} run that differs in its {what}. "
                "Choose another --out, or add --overwrite to replace it."
            )


class Checkpoints:
    """One file for each slice that has been searched."""

    def __init__(self, url: str) -> None:
        self._url = url

    def save(self, path: Path, finding: Finding | None) -> None:
        body = finding and {**vars(finding), "fud": fud_to_json(finding.fud)}
        content = json.dumps({"version": VERSION, "path": path, "finding": body}).encode()
        files.write_bytes(files.join(self._url, f"{_digest(content)}.json"), content, durable=False)

    def load(self) -> Iterator[tuple[Path, Finding | None]]:
        """Each file is named by its digest. One that is damaged or gone is searched for again."""
        for name in files.list_names(self._url) if files.exists(self._url) else ():
            url = files.join(self._url, name)
            try:
                content = files.read_bytes(url)
            except InputError:
                continue
            if name == f"{_digest(content)}.json":
                saved = json.loads(content)
                files.check_version(url, saved["version"], VERSION)
                yield tuple(saved["path"]), saved["finding"] and _finding(saved["finding"])


def _finding(saved: dict[str, Any]) -> Finding:
    children = [Child(*child) for child in saved["children"]]
    return Finding(fud_from_json(saved["fud"]), children, saved["evidence"], saved["candidates"])


def _dump(content: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, **content}, indent=2).encode() + b"\n"


def _read(url: str) -> dict[str, Any]:
    content = files.read_json(url)
    files.check_version(url, content.get("version") if isinstance(content, dict) else None, VERSION)
    if not isinstance(content.get("job"), dict):
        raise InputError(f"{files.redact(url)} is not a run's record. Choose another --out.")
    return dict(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
