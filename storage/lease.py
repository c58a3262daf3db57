"""One writer at a time in a folder. A writer that is killed leaves nothing to clean up by hand."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import locket

from alignflow.errors import InputError, StorageError
from alignflow.storage import files

BEAT_SECONDS = 5.0
_MISSED_BEATS = 12
_RELEASED = b"released"

Check = Callable[[], None]


def lease(url: files.Location, waiting: Callable[[], None]) -> AbstractContextManager[Check]:
    """Hold a folder, calling `waiting` once if another process has it first.

    Gives a function that raises if the folder has been taken over since. Call it before a write
    that must not be made twice.
    """
    hold = _lock if files.is_local(url) else _heartbeat
    return hold(files.join(files.absolute(url), ".lease"), waiting)


@contextmanager
def _lock(path: str, waiting: Callable[[], None]) -> Iterator[Check]:
    """The operating system drops a file lock with its process, and never before."""
    with files.storage_errors(path, "lock"):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            lock = locket.lock_file(path, timeout=0)
            lock.acquire()
        except locket.LockError:
            waiting()
            lock = locket.lock_file(path)
            lock.acquire()
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _heartbeat(folder: str, waiting: Callable[[], None]) -> Iterator[Check]:
    """Object stores have no locks. The holder of the highest-numbered file keeps rewriting it."""
    turn = _take_turn(folder, waiting)
    url, finished = files.join(folder, str(turn)), threading.Event()

    def beat() -> None:
        while not finished.wait(BEAT_SECONDS):
            with suppress(StorageError):
                files.write_bytes(url, uuid.uuid4().hex.encode())

    def check() -> None:
        if max(_turns(folder), default=0) != turn:
            raise StorageError(f"This run stalled, and another took over {files.redact(folder)}.")

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        finished.set()
        heart.join()
        with suppress(StorageError):  # The lease then lapses by itself.
            files.write_bytes(url, _RELEASED)


def _take_turn(folder: str, waiting: Callable[[], None]) -> int:
    """Wait until the last turn is released or stops changing. No clocks are compared."""
    seen, silent = None, 0
    while True:
        last = max(_turns(folder), default=0)
        try:
            beat = files.read_bytes(files.join(folder, str(last))) if last else _RELEASED
        except InputError:  # Its successor has just removed it.
            continue
        silent = silent + 1 if (last, beat) == seen else 0
        if beat == _RELEASED or silent >= _MISSED_BEATS:
            won = files.create_bytes(files.join(folder, str(last + 1)), b"")
            if won and max(turns := _turns(folder)) == last + 1:
                for turn in turns - {last + 1}:
                    files.remove(files.join(folder, str(turn)))
                return last + 1
            continue
        if seen is None:
            waiting()
        seen = last, beat
        time.sleep(BEAT_SECONDS)


def _turns(folder: str) -> set[int]:
    return {int(name) for name in files.list_names(folder) if name.isdecimal()}
