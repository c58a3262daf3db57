"""The type of each field of our model file. How the fields fit together is the model's to check.

This uses Pydantic's core directly, since importing Pydantic takes longer than loading most models.
"""

from typing import Any

from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema

from alignflow.errors import InputError
from alignflow.reading import MAX_COLUMNS


def _record(optional: tuple[str, ...] = (), **fields: CoreSchema) -> CoreSchema:
    return core_schema.typed_dict_schema(
        {
            name: core_schema.typed_dict_field(schema, required=name not in optional)
            for name, schema in fields.items()
        }
    )


def _whole(least: int = 0, most: int = 2**53) -> CoreSchema:
    return core_schema.int_schema(ge=least, le=most, strict=True)


def _list(item: CoreSchema) -> CoreSchema:
    return core_schema.list_schema(item, fail_fast=True)


def _pairs(first: CoreSchema, second: CoreSchema) -> CoreSchema:
    return _list(core_schema.tuple_schema([first, second]))


_or_null = core_schema.nullable_schema
_TEXT = core_schema.str_schema(min_length=0)  # Any constraint refuses half a surrogate pair.
_BASE64 = core_schema.str_schema()
_NUMBER = core_schema.float_schema(allow_inf_nan=False, strict=True)
_EDGE = core_schema.float_schema(strict=True)
_SIDE = _whole(1, MAX_COLUMNS)

_ENCODING = _record(
    ("pixels", "decisions"),
    columns=_list(
        _record(("edges",), name=_TEXT, kind=_TEXT, values=_list(_TEXT), edges=_list(_EDGE))
    ),
    pixels=_record(
        ("values", "levels", "shape", "cells", "margin"),
        values=_whole(2, 256),
        levels=_whole(1, 256),
        shape=_list(_SIDE),
        cells=_SIDE,
        margin=_SIDE,
    ),
    decisions=_list(_record(column=_TEXT, action=_TEXT, detail=_TEXT)),
)
_NODES = _list(
    _record(
        parent=_or_null(_whole()),
        state=_list(_whole()),
        derived=_list(_TEXT),
        events=_or_null(_whole()),
        label_counts=core_schema.dict_schema(_TEXT, _list(_whole())),
        evidence=core_schema.dict_schema(_TEXT, _NUMBER),
    )
)
_TRANSFORMS = _list(
    _record(
        name=_TEXT,
        values=_list(_TEXT),
        underlying=_list(_TEXT),
        shape=_list(_whole()),
        table=_BASE64,
    )
)
_READOUT = _record(
    link=_TEXT,
    columns=_pairs(_TEXT, _whole()),
    slicings=_list(
        _record(
            nodes=_NODES,
            transforms=_TRANSFORMS,
            slices=_pairs(_whole(), _whole(-1)),
            offsets=_pairs(_SIDE, _SIDE),
            image_shape=_list(_SIDE),
        )
    ),
    base=_list(_NUMBER),
    weights=_BASE64,
    forest=_record(
        codes=_whole(),
        roots=_BASE64,
        variables=_BASE64,
        children=_BASE64,
        passes=_BASE64,
        leaves=_BASE64,
    ),
)
_MODEL = SchemaValidator(
    _record(
        ("readout",),
        fingerprint=_TEXT,
        limits=_record(("shuffles",), shuffles=_whole(1)),
        label=_or_null(_TEXT),
        bare=core_schema.bool_schema(strict=True),
        encoding=_ENCODING,
        nodes=_NODES,
        transforms=_TRANSFORMS,
        readout=_READOUT,
    )
)


def check_types(record: Any) -> None:
    """Refuse a record with a field that is absent or of the wrong type, and say where that is."""
    try:
        _MODEL.validate_python(record)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = ".".join(map(str, fault["loc"]))
        problem = "is missing" if fault["type"] == "missing" else fault["msg"].lower()
        raise InputError(f"the field {place} {problem.removeprefix('input ')}") from None
