"""Files by path or fsspec URL: atomic writes, and errors that keep credentials to themselves."""

import errno
import glob
import io
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from alignflow.errors import AlignflowError, InputError, StorageError

Location = str | os.PathLike[str]

_READ_AHEAD_BYTES = 1 << 18
_DOWNLOAD_BYTES = 64 << 20
# A secret key may hold slashes. Digits before the first of them are a port.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^/\s]*|[^/\s:\[]+:(?!\d*/)[^\s@]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*=[^\s'\"]*")


def redact(text: Location) -> str:
    """Remove passwords and signed queries from a URL, or from a message that quotes one."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", os.fspath(text)))


def is_location(given: object) -> bool:
    """Whether this names a file or folder, as opposed to being data or a model itself."""
    return isinstance(given, str | os.PathLike)


def is_local(url: Location) -> bool:
    return "://" not in os.fspath(url) or os.fspath(url).startswith("file://")


def may_be_folder(url: Location) -> bool:
    """Whether names can be joined to a location. They would spoil an address with a query."""
    return os.path.isdir(absolute(url)) if is_local(url) else "?" not in os.fspath(url)


def absolute(url: Location) -> str:
    """Spell a location so that a process with another working folder finds it too."""
    if not is_local(url):
        return os.fspath(url).rstrip("/")
    return os.path.abspath(os.path.expanduser(os.fspath(url).removeprefix("file://")))


def join(url: Location, *names: str) -> str:
    return "/".join([os.fspath(url).rstrip("/"), *names])


def locate(url: Location) -> tuple[Any, str]:
    """Return the fsspec file system that holds a location, and the path within it."""
    import fsspec

    try:
        # Other processes write where we read, so a remembered listing would mislead.
        system, path = fsspec.core.url_to_fs(absolute(url), use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = " Install alignflow[s3]." if os.fspath(url).startswith("s3") else ""
        raise InputError(redact(f"Cannot use this address: {error}.{remedy}")) from None
    return system, path


@contextmanager
def storage_errors(url: Location, action: str) -> Iterator[None]:
    """Report a store's failure to `action` (a verb) as a StorageError."""
    try:
        yield
    except AlignflowError:
        raise
    except Exception as error:
        # The clients of remote stores raise errors of their own, with no common base.
        if is_local(url) and not isinstance(error, OSError):
            raise
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            reason = "the disk is full. Free some space or write elsewhere"
        raise StorageError(redact(f"Cannot {action} {url}: {reason.rstrip('.')}.")) from None


def exists(url: Location) -> bool:
    if is_local(url):
        return os.path.exists(absolute(url))
    system, path = locate(url)
    with storage_errors(url, "reach"):
        try:
            system.info(path)  # Unlike `exists`, this does not take a failure for a no.
        except FileNotFoundError:
            return False
    return True


def list_names(url: Location) -> list[str]:
    """Return the sorted names in a folder; none if it does not exist."""
    with storage_errors(url, "list"), suppress(FileNotFoundError):
        if is_local(url) and os.path.isdir(absolute(url)):
            return sorted(os.listdir(absolute(url)))
        system, path = locate(url)
        entries = system.ls(path, detail=False)
        return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries)
    return []


@contextmanager
def open_file(url: Location) -> Iterator[BinaryIO]:
    """Open a file to read its bytes. One that is absent is the user's mistake: an InputError."""
    with _reading(url):
        if is_local(url):
            file: BinaryIO = open(absolute(url), "rb")  # noqa: SIM115
        else:
            system, path = locate(url)
            # Not every web server sends parts of a file, so take a small one whole.
            whole = path.startswith("http") and (system.size(path) or 0) < _DOWNLOAD_BYTES
            file = (
                io.BytesIO(system.cat_file(path))
                if whole
                else system.open(path, "rb", block_size=_READ_AHEAD_BYTES)
            )
        with file:
            yield file


def read_bytes(url: Location) -> bytes:
    if is_local(url):
        with open_file(url) as file:
            return file.read()
    system, path = locate(url)
    with _reading(url):
        return bytes(system.cat_file(path))  # One request, so it cannot meet two versions.


def write_bytes(url: Location, content: bytes | memoryview, *, durable: bool = True) -> None:
    """Write or replace a file. Readers see the old content or the new, never a part.

    Only `durable` content is flushed to the disk, to outlast a power cut.
    """
    with storage_errors(url, "write"):
        if is_local(url):
            with _draft(absolute(url), content, durable) as draft:
                _replace(draft, absolute(url))
        else:
            system, path = locate(url)
            system.pipe_file(path, bytes(content))


@contextmanager
def create_file(url: Location) -> Iterator[BinaryIO]:
    """Write a scratch file piece by piece. A failure may leave part of it."""
    system, path = locate(url)
    with storage_errors(url, "write"), system.open(path, "wb") as file:
        yield file


@contextmanager
def whole_file(url: Location, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Write a result piece by piece. It appears complete or not at all."""
    if not overwrite and exists(url):
        raise _taken(url)
    path = absolute(url) if is_local(url) else join(tempfile.gettempdir(), "result")
    with storage_errors(url, "write"), _draft(path, b"", durable=False) as draft:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not is_local(url):
            system, remote = locate(url)
            if not overwrite and exists(url):  # It may have come while we worked.
                raise _taken(url)
            system.put_file(draft, remote)
        elif overwrite:
            _replace(draft, path)
        elif not _claim(draft, path):
            raise _taken(url)


def write_result(url: Location, content: bytes, *, overwrite: bool) -> None:
    """Write a file that a user named. One that is there already is replaced only if asked."""
    if overwrite:
        write_bytes(url, content)
    elif not create_bytes(url, content):
        raise _taken(url)


def create_bytes(url: Location, content: bytes) -> bool:
    """Write a file unless it exists, and say whether we did. Of several racers, one wins."""
    with storage_errors(url, "write"):
        if is_local(url):
            with _draft(absolute(url), content, durable=True) as draft:
                return _claim(draft, absolute(url))
        system, path = locate(url)
        try:
            system.pipe_file(path, content, mode="create")
        except OSError as error:  # Stores differ in how they refuse a name that is taken.
            if isinstance(error, FileExistsError) or exists(url):
                return False
            raise
    return True


def remove(url: Location) -> None:
    """Remove a file, or a folder with all it holds, if it exists."""
    with storage_errors(url, "remove"), suppress(FileNotFoundError):
        if not is_local(url):
            system, path = locate(url)
            if glob.has_magic(path):  # `rm` would take it for a pattern, and remove what matches.
                for name in system.find(path):
                    system.rm_file(name)
            else:
                system.rm(path, recursive=True)
        elif os.path.isdir(absolute(url)):  # Not through fsspec, which would expand a `*`.
            shutil.rmtree(absolute(url))
        else:
            os.unlink(absolute(url))


def read_json(url: Location) -> Any:
    content = read_bytes(url)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{redact(url)} is damaged or is not JSON: {error}.") from None


def check_version(url: Location, found: object, supported: int) -> None:
    """Refuse a stored format that this release does not know."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{redact(url)} is damaged: it has no format version.")
    if found > supported:
        raise InputError(
            f"{redact(url)} has format version {found}, but this release reads up to "
            f"{supported}. Upgrade alignflow."
        )


def _taken(url: Location) -> InputError:
    return InputError(f"{redact(url)} exists. Choose another name, or pass --overwrite.")


@contextmanager
def _reading(url: Location) -> Iterator[None]:
    with storage_errors(url, "read"):
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{redact(url)}: no such file. Check the path.") from None
        except IsADirectoryError:
            raise InputError(f"{redact(url)} is a folder. Name a file.") from None


@contextmanager
def _draft(path: str, content: bytes | memoryview, durable: bool) -> Iterator[str]:
    """Hold `content` in a hidden file beside `path`."""
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.partial")
    try:
        with open(draft, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _replace(draft: str, path: str) -> None:
    """A file that was private stays so."""
    with suppress(OSError):  # There is no such file yet, or the file system has no modes.
        shutil.copymode(path, draft)
    os.replace(draft, path)


def _claim(draft: str, path: str) -> bool:
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    except OSError:  # No hard links here: reserve the name, then fill it.
        try:
            open(path, "xb").close()
        except FileExistsError:
            return False
        os.replace(draft, path)
    return True
