"""Summaries for Prefect's UI. They are never read back: the run directory is the record."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact

from alignflow.storage import files

_MOST_ROWS = 1000


def key(*words: str) -> str:
    """Join words into a key, which may hold only lower case, digits and dashes."""
    return "-".join(re.findall("[a-z0-9]+", " ".join(words).lower()))


def escape(text: str) -> str:
    """Make text, such as a column's name, show in Markdown as it is."""
    return re.sub(r"[^\w ,.%'-]|_", lambda match: f"&#{ord(match[0])};", text)


def markdown(name: str, text: str) -> None:
    create_markdown_artifact(text, key=key(name))


def link(name: str, url: str, description: str) -> None:
    address = Path(url).as_uri() if files.is_local(url) else url
    create_link_artifact(address, escape(url), key=key(name), description=description)


def table(name: str, rows: Iterable[Mapping[str, Any]], description: str) -> None:
    """Publish the first rows of a table. Cells may be NumPy's numbers."""
    shown = [dict(row) for row in islice(rows, _MOST_ROWS + 1)]
    if len(shown) > _MOST_ROWS:
        description += f" (first {_MOST_ROWS} rows)"
    plain = json.loads(json.dumps(shown[:_MOST_ROWS], default=lambda number: number.item()))
    create_table_artifact(plain, key=key(name), description=description)
