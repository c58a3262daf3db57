"""The files that a path, folder, glob or URL stands for."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

from alignflow.errors import InputError
from alignflow.storage import files
from alignflow.storage.readers.source import suffixes
from alignflow.storage.zarr_history import ARRAY_NAME

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".parq", ".pq")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
_DATA = (".csv", ".tsv", ".tab", ".npy", ".idx", *PARQUET, *WORKBOOKS)


class DataFile(NamedTuple):
    url: str
    size: int
    partitions: tuple[tuple[str, str], ...] = ()
    """The columns that folders named `column=value` stand for."""


def list_files(data: files.Location) -> list[DataFile]:
    """List the files in the order of their rows: by name, with numbers in order of size."""
    if not os.fspath(data):
        raise InputError("The path of the data is empty.")
    url = files.absolute(data)
    if files.is_local(url) and os.path.isfile(url):
        return [DataFile(url, os.path.getsize(url))]
    system, path = files.locate(url)
    with files.storage_errors(url, "list"):
        info = system.info(path) if files.exists(url) else None
        if info and info["type"] == "other":
            raise InputError(f"{files.redact(data)} is a pipe or a device. Save it as a file.")
        if info and info["type"] != "directory":
            return [DataFile(url, info["size"] or 0)]
        if info:
            root, found = path, system.find(path, detail=True)
        else:
            root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
            found = system.glob(path, detail=True)
    inside = {
        name.removeprefix(root): name
        for name, entry in found.items()
        if entry["type"] != "directory"
    }
    names = [name for name in inside if not re.search(r"/([._]|~\$)[^/=]*(/|$)", name)]
    if any(ARRAY_NAME.fullmatch(name.split("/")[1]) for name in inside):
        raise InputError(
            f"{files.redact(data)} is a history with a missing or damaged manifest, perhaps from "
            "an ingest that did not finish. Ingest the data again."
        )
    if info:  # A folder may hold notes and plots beside its tables, or lists beside its pictures.
        tables, pictures = (
            [name for name in names if suffixes(name)[0] in kind] for kind in (_DATA, PICTURES)
        )
        names = (pictures if len(pictures) > 20 * len(tables) else tables) or names
    if not names:
        problem = "the folder holds no data files" if info else "no such file"
        raise InputError(f"{files.redact(data)}: {problem}. Check the path.")
    base = url.removesuffix(path.removeprefix(root))
    return [
        DataFile(base + name, found[inside[name]]["size"] or 0, _partitions(name))
        for name in sorted(names, key=_natural_order)
    ]


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), name


def _partitions(name: str) -> tuple[tuple[str, str], ...]:
    pairs = re.findall(r"([^/=]+)=([^/]*)/", name.replace("__HIVE_DEFAULT_PARTITION__", ""))
    return tuple((unquote(column), unquote(value)) for column, value in pairs)
