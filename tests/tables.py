"""Helpers for tests of reading and encoding."""

from contextlib import contextmanager
from unittest import mock

from alignflow.encoding import survey
from alignflow.pipeline import fitting, ingest
from alignflow.reading import Reading
from alignflow.storage.readers import source


def load(data, encoding=None, **options):
    reading = Reading(**{key.removeprefix("text_"): value for key, value in options.items()})
    return ingest.load_history(data, reading, encoding=encoding)


def cells(history):
    """Spell out a history, column by column. An unseen value is None."""
    return {
        column.name: [(*column.values, None)[code] for code in row]
        for column, row in zip(history.encoding.columns, history.read_all(), strict=True)
    }


def decided(history, action):
    return {d.column: d.detail for d in history.encoding.decisions if d.action == action}


@contextmanager
def as_if_large(batch_bytes=256):
    """Shrink every budget, so that a small table takes the path of one larger than memory."""
    with (
        mock.patch.multiple(source, BATCH_BYTES=batch_bytes, PIECE_BYTES=3 * batch_bytes),
        mock.patch.object(ingest, "IN_MEMORY_BYTES", 0),
        mock.patch.object(fitting.Fitting, "_bins", lambda self, *_: 3 * self._buckets),
        mock.patch.object(survey, "TEXT_LIMIT", 40),
    ):
        yield
