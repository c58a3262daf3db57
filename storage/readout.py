"""A read-out as JSON, with its arrays in base64. It is a field of the model file."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from alignflow.errors import InputError
from alignflow.model import Decomposition
from alignflow.model.readout import Forest, Readout, Slicing

VERSION = 1
Record = Mapping[str, Any]


def to_json(readout: Readout, tree_to_json: Callable[[Decomposition], Record]) -> Record:
    roots, variables, children, passes, leaves = readout.forest
    return {
        "version": VERSION,
        "link": readout.link,
        "columns": [*readout.columns.items()],
        "slicings": [
            {
                **tree_to_json(each.tree),
                "slices": each.slices,
                "offsets": each.offsets,
                "image_shape": each.image_shape,
            }
            for each in readout.slicings
        ],
        "base": readout.base.tolist(),
        "weights": _pack(readout.weights, "<f4"),
        "forest": {
            "roots": _pack(roots, "<i4"),
            "variables": _pack(variables, "<i4"),
            "children": _pack(children, "<i4"),
            "codes": len(passes),
            "passes": _pack(np.packbits(passes), "u1"),
            "leaves": _pack(leaves, "<f4"),
        },
    }


def from_json(record: Record, tree_from_json: Callable[[Record], Decomposition]) -> Readout:
    forest, outputs = record["forest"], len(record["base"])
    return Readout(
        record["link"],
        dict(record["columns"]),
        tuple(
            Slicing(
                tree_from_json(each),
                _pairs(each["slices"]),
                _pairs(each["offsets"]),
                tuple(each["image_shape"]),
            )
            for each in record["slicings"]
        ),
        np.array(record["base"], np.float64),
        _unpack(record["weights"], "<f4").reshape(-1, outputs),
        Forest(
            _unpack(forest["roots"], "<i4"),
            _unpack(forest["variables"], "<i4"),
            _unpack(forest["children"], "<i4").reshape(-1, 2),
            np.unpackbits(_unpack(forest["passes"], "u1"))[: forest["codes"]].view(bool),
            _unpack(forest["leaves"], "<f4").reshape(-1, outputs),
        ),
    )


def _pairs(pairs: list[list[int]]) -> tuple[tuple[int, int], ...]:
    return tuple((int(first), int(second)) for first, second in pairs)


def _pack(array: Any, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).data).decode()


def _unpack(text: str, dtype: str) -> Any:
    array = np.frombuffer(bytearray(base64.b64decode(text)), dtype)
    if not np.isfinite(array).all():
        raise InputError("the read-out has a term that is not a number")
    return array
