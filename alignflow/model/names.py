"""Names of variables, and the order that decides ties and numbering.

A name is a text, an integer or a pair `<a,b>` of names. Induced variables are called
`<<fud,layer>,index>`.
"""

import re
from functools import lru_cache
from typing import Any

from alignflow.errors import InputError

MAX_NESTING = 64
_INTEGER = re.compile(r"-?[0-9]{1,4000}")


def induced_name(fud: int | str, layer: int | str, index: int) -> str:
    return f"<<{fud},{layer}>,{index}>"


def halves(name: str) -> tuple[str, str] | None:
    """The two names of a pair, or None for any other name."""
    if name.startswith("<") and name.endswith(">") and "," in name:
        left, _, right = name[1:-1].rpartition(",")
        return left, right
    return None


def fud_and_layer(name: str) -> tuple[str, str] | None:
    """Where an induced variable was made, or None for any other variable."""
    pair = halves(name)
    return halves(pair[0]) if pair else None


@lru_cache(maxsize=1 << 16)
def name_order(name: str, depth: int = 0) -> tuple[Any, ...]:
    """Sort key: texts, then integers, then pairs."""
    if pair := halves(name):
        if depth == MAX_NESTING:
            raise InputError(f"a variable's name nests more than {MAX_NESTING} pairs; rename it")
        return 2, name_order(pair[0], depth + 1), name_order(pair[1], depth + 1)
    return (1, int(name), name) if _INTEGER.fullmatch(name) else (0, name)
