"""Stored histories: a Zarr array with one chunk for each shard, committed by a manifest.

Chunks are read and written directly. The Zarr library takes a missing chunk for zeros, which are
legal codes, and would decode a damaged one before we could check it.
"""

import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alignflow.encoding import Codes, Encoding
from alignflow.errors import InputError, StorageError
from alignflow.storage import files
from alignflow.storage.history import History, digest_of, split_counts

FORMAT, VERSION = "alignflow history", 1
MANIFEST = "manifest.json"
MAX_SHARD_BYTES = 1 << 30

# Each attempt writes under a name of its own, so that two at once cannot mix their chunks.
ARRAY_NAME = re.compile(r"codes-[0-9a-f]{12}")
_BLOSC = {"cname": "lz4", "clevel": 5, "shuffle": "bitshuffle", "blocksize": 0}


class HistoryExists(InputError):
    """The place for a new history holds one already."""


class ShardRecord(NamedTuple):
    events: int
    digest: str
    """Of the codes."""
    checksum: str
    """Of the stored bytes."""


@dataclass(frozen=True)
class StoredShard:
    url: str
    variables: int
    dtype: np.dtype[Any]
    events: int
    digest: str
    checksum: str

    def read(self) -> Codes:
        from numcodecs import blosc

        try:
            content = files.read_bytes(self.url)
        except InputError:
            raise self._fault("is missing, or out of this machine's reach") from None
        if digest_of(content) != self.checksum:
            raise self._fault("is truncated or altered")
        if not self.variables:
            return np.empty((0, self.events), self.dtype)
        codes = np.frombuffer(blosc.decompress(content), self.dtype).reshape(self.variables, -1)
        return np.ascontiguousarray(codes[:, : self.events])

    def _fault(self, problem: str) -> StorageError:
        return StorageError(
            f"The shard {files.redact(self.url)} {problem}. Restore it, or ingest the data again."
        )


@dataclass(frozen=True)
class Draft:
    """A history that is being written. Nothing can read it until `commit`."""

    url: str
    array: str
    replaces: str | None
    """The array of the history that is there now."""

    def path(self, *names: str) -> str:
        return files.join(self.url, self.array, *names)

    def write_shard(self, number: int, codes: Codes, chunk_events: int) -> ShardRecord:
        from numcodecs import blosc

        chunk = np.ascontiguousarray(codes)
        digest = digest_of(chunk.ravel().data)
        if codes.shape[1] < chunk_events:  # Zarr stores the last chunk at full size.
            chunk = np.zeros((len(codes), chunk_events), codes.dtype)
            chunk[:, : codes.shape[1]] = codes
        content = (
            blosc.compress(chunk, b"lz4", _BLOSC["clevel"], blosc.BITSHUFFLE) if len(codes) else b""
        )
        files.write_bytes(self.path("c", "0", str(number)), content, durable=False)
        return ShardRecord(codes.shape[1], digest, digest_of(content))

    def commit(
        self, encoding: Encoding, shards: Sequence[ShardRecord], counts: NDArray[np.int64]
    ) -> History:
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "array": self.array,
            "encoding": encoding.to_json(),
            "counts": counts.tolist(),
            "shards": [shard._asdict() for shard in shards],
        }
        manifest["checksum"] = _checksum(manifest)
        group = {"zarr_format": 3, "node_type": "group"}
        files.write_bytes(
            self.path("zarr.json"), _dumps(_array_metadata(encoding, shards)), durable=False
        )
        files.write_bytes(files.join(self.url, "zarr.json"), _dumps(group), durable=False)
        if self.replaces:
            files.write_bytes(files.join(self.url, MANIFEST), _dumps(manifest))
        elif not files.create_bytes(files.join(self.url, MANIFEST), _dumps(manifest)):
            raise _exists(self.url)
        # Once there is a manifest, no earlier attempt can commit: what they left is litter.
        for name in [self.replaces] if self.replaces else files.list_names(self.url):
            if name != self.array and ARRAY_NAME.fullmatch(name):
                with suppress(StorageError):
                    files.remove(files.join(self.url, name))
        return _history(self.url, manifest)


def is_history(url: files.Location) -> bool:
    if not (files.may_be_folder(url) and files.exists(manifest := files.join(url, MANIFEST))):
        return False
    return FORMAT.encode() in files.read_bytes(manifest)[:100] or any(
        map(ARRAY_NAME.fullmatch, files.list_names(url))
    )


def open_history(url: files.Location) -> History:
    where = files.join(url, MANIFEST)
    manifest = files.read_json(where)
    files.check_version(
        where, manifest.get("version") if isinstance(manifest, dict) else None, VERSION
    )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise InputError(
            f"{files.redact(where)} was altered. Restore it, or ingest the data again."
        )
    return _history(files.absolute(url), manifest)


@contextmanager
def drafting(url: files.Location, overwrite: bool) -> Iterator[Draft]:
    """Begin a history, and remove every trace of it unless it is committed."""
    url, existed = files.absolute(url), files.exists(url)
    draft = Draft(
        url,
        f"codes-{uuid.uuid4().hex[:12]}",
        _array_to_replace(url, overwrite) if existed else None,
    )
    try:
        yield draft
    except BaseException as error:
        with suppress(StorageError, InputError, OSError):
            committed = is_history(url)
            if not committed or _committed_array(url) != draft.array:
                files.remove(draft.path())
            if not existed and not committed and files.is_local(url):
                files.remove(files.join(url, "zarr.json"))
                os.rmdir(url)
        if isinstance(error, StorageError) and not draft.replaces and is_history(url):
            raise _exists(url) from None  # Another ingest won, and cleared this one's files away.
        raise


def _array_to_replace(url: str, overwrite: bool) -> str | None:
    if is_history(url):
        if not overwrite:
            raise _exists(url)
        return _committed_array(url)
    names = {name for name in files.list_names(url) if not name.startswith(".")}
    litter = set(filter(ARRAY_NAME.fullmatch, names))
    if names - litter - ({"zarr.json"} if litter else set()):
        raise InputError(f"{files.redact(url)} exists and is not a history. Choose another --out.")
    return None


def _committed_array(url: str) -> str:
    """Find the array's name even in a damaged manifest, which must be replaceable too."""
    found = ARRAY_NAME.search(files.read_bytes(files.join(url, MANIFEST)).decode(errors="replace"))
    return found[0] if found else "unknown"


def _exists(url: str) -> HistoryExists:
    return HistoryExists(
        f"{files.redact(url)} already holds a history. Choose another --out, or pass --overwrite."
    )


def _history(url: str, manifest: dict[str, Any]) -> History:
    encoding = Encoding.from_json(manifest["encoding"])
    chunks = files.join(url, manifest["array"], "c", "0")
    shards = tuple(
        StoredShard(files.join(chunks, str(number)), len(encoding.columns), encoding.dtype, **shard)
        for number, shard in enumerate(manifest["shards"])
    )
    return History(
        encoding, shards, split_counts(encoding, np.array(manifest["counts"], np.int64)), url
    )


def _array_metadata(encoding: Encoding, shards: Sequence[ShardRecord]) -> dict[str, Any]:
    variables = len(encoding.columns)
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [variables, sum(shard.events for shard in shards)],
        "dimension_names": ["variable", "event"],
        "data_type": encoding.dtype.name,
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [max(variables, 1), shards[0].events]},
        },
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": _BLOSC | {"typesize": encoding.dtype.itemsize}},
        ],
    }


def _dumps(record: dict[str, Any]) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()


def _checksum(manifest: dict[str, Any]) -> str:
    return digest_of(_dumps(manifest))
