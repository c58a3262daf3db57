"""Our model file, which is JSON with the lookup tables in base64, and the loading of any model.

Transforms are listed once, apart from the nodes, so that nodes may share the ones beneath them.
Readers pass over fields that they do not know; the version rises only when that would be wrong.
"""

import base64
import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.model import Decomposition, Fud, Model, Node, Transform
from alignflow.model.fud import entry_type
from alignflow.storage import files, readout, reference
from alignflow.storage.files import Location
from alignflow.storage.versions import resolve

MODEL_FILE = "model.json"
MAX_MODEL_BYTES = 1 << 29
_PIECE = 1 << 24
_FORMAT, _VERSION = "alignflow-model", 1


def load_model(url: Location) -> Model:
    """Read a run directory, a job's folder, a model file or a file in the reference format."""
    from alignflow.storage.run import Run  # Runs are written with this module.

    if files.may_be_folder(url) and (run := Run(resolve(url))).finished:
        return loads(run.read(MODEL_FILE), files.join(run.url, MODEL_FILE))
    if os.path.isdir(files.absolute(url)):
        raise InputError(
            f"{files.redact(url)} holds no finished run. Name a model file or a run directory; "
            "if a run was interrupted, repeat its command to finish it."
        )
    with files.open_file(url) as file:
        return loads(_read_limited(file), url)


def as_model(model: Model | Location) -> Model:
    """Calls take a model, or where to load one from."""
    return model if isinstance(model, Model) else load_model(model)


def save_model(model: Model, url: Location, *, overwrite: bool = False) -> None:
    """Write our model file, gzipped if its name ends in `.gz`."""
    _write(url, dumps(model), overwrite)


def export_model(model: Model | Location, url: Location, *, overwrite: bool = False) -> None:
    """Write the reference JSON format, gzipped if the file's name ends in `.gz`."""
    _write(url, _encode(reference.to_json(as_model(model))), overwrite)


def dumps(model: Model) -> bytes:
    record = {
        "format": _FORMAT,
        "version": _VERSION,
        "fingerprint": model.fingerprint,
        "limits": dict(model.limits),
        "label": model.label,
        "bare": model.bare,
        "encoding": model.encoding.to_json(),
        **_tree_to_json(model.decomposition),
    }
    if model.readout:
        record["readout"] = readout.to_json(model.readout, _tree_to_json)
    return _encode(record)


def loads(content: bytes, url: Location) -> Model:
    """Read either format, plain or gzipped. `url` is for messages."""
    record = _decode(content, files.redact(url))
    ours = isinstance(record, dict) and record.get("format") == _FORMAT
    if ours:
        files.check_version(url, record.get("version"), _VERSION)
        if isinstance(record.get("readout"), dict):
            files.check_version(url, record["readout"].get("version"), readout.VERSION)
    try:
        return _from_json(record) if ours else reference.from_json(record)
    except InputError as error:
        fault = str(error).rstrip(".")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        fault = f"a field is missing or malformed ({error})"
    raise InputError(
        f"{files.redact(url)} is not a usable model: {fault}. Check or remake the file."
    )


def fud_to_json(fud: Iterable[Transform]) -> list[dict[str, Any]]:
    return [
        {
            "name": transform.name,
            "values": transform.values,
            "underlying": transform.underlying,
            "shape": transform.table.shape,
            "table": base64.b64encode(transform.table.tobytes()).decode(),
        }
        for transform in fud
    ]


def fud_from_json(records: Iterable[Mapping[str, Any]]) -> Fud:
    return Fud(map(_transform_from_json, records))


def _transform_from_json(record: Mapping[str, Any]) -> Transform:
    values = tuple(record["values"])
    table = np.frombuffer(base64.b64decode(record["table"]), entry_type(len(values)))
    return Transform(
        record["name"], tuple(record["underlying"]), table.reshape(record["shape"]), values
    )


def _node_to_json(node: Node) -> dict[str, Any]:
    return {
        "parent": node.parent,
        "state": node.state,
        "derived": node.fud.derived,
        "events": node.events,
        "label_counts": dict(node.label_counts),
        "evidence": dict(node.evidence),
    }


def _tree_to_json(tree: Decomposition) -> dict[str, Any]:
    transforms = dict.fromkeys(each for node in tree for each in node.fud)
    return {"nodes": [_node_to_json(node) for node in tree], "transforms": fud_to_json(transforms)}


def _tree_from_json(record: Mapping[str, Any]) -> Decomposition:
    union = fud_from_json(record["transforms"])
    for name in (name for node in record["nodes"] for name in node["derived"]):
        if name not in union:
            raise InputError(f"no transform defines {name}")
    nodes = [
        Node(
            union.dependents(node["derived"]),
            node["parent"],
            tuple(node["state"]),
            node["events"],
            {int(state): tuple(counts) for state, counts in node["label_counts"].items()},
            node["evidence"],
        )
        for node in record["nodes"]
    ]
    return Decomposition(nodes)


def _from_json(record: Mapping[str, Any]) -> Model:
    from alignflow.storage.model_schema import check_types  # A job that only writes is spared it.

    check_types(record)
    encoding, tree = Encoding.from_json(record["encoding"]), _tree_from_json(record)
    terms = readout.from_json(record["readout"], _tree_from_json) if "readout" in record else None
    model = Model(encoding, tree, record["limits"], record["label"], record["bare"], terms)
    if model.fingerprint != record["fingerprint"]:
        raise InputError("its content does not match its fingerprint")
    _check_label_counts(model)
    return model


def _check_label_counts(model: Model) -> None:
    """The fingerprint does not cover them."""
    widths = set() if model.label is None else {model.encoding[model.label].valency}
    for position, node in enumerate(model.decomposition):
        for state, counts in node.label_counts.items():
            widths.add(len(counts))
            if not 0 <= state < node.fud.volume or len(widths) > 1:
                raise InputError(f"the label counts of node {position} do not fit its states")


def _read_limited(file: BinaryIO | gzip.GzipFile) -> bytes:
    """Read in pieces, so as to stop soon after the limit without reserving all of it."""
    return b"".join(islice(iter(partial(file.read, _PIECE), b""), MAX_MODEL_BYTES // _PIECE + 1))


def _encode(record: object) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode()


def _decode(content: bytes, name: str) -> Any:
    try:
        if content.startswith(b"\x1f\x8b"):
            content = _read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)))
        if len(content) <= MAX_MODEL_BYTES:
            return json.loads(content)
        fault = f"it is larger than the limit of {MAX_MODEL_BYTES >> 20:,} MiB"
    except RecursionError:
        fault = "its JSON is nested far deeper than any model's"
    except (ValueError, OSError, EOFError, zlib.error) as error:
        fault = f"it is cut short or is not JSON ({error})"
    raise InputError(f"{name} is not a model: {fault}. Name a model file or a run directory.")


def _write(url: Location, content: bytes, overwrite: bool) -> None:
    if os.fspath(url).endswith(".gz"):
        content = gzip.compress(content, 6, mtime=0)
    files.write_result(url, content, overwrite=overwrite)
