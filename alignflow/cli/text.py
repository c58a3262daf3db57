"""Users' text on a terminal: never read as markup or as control codes."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Rich is slow to import, and an error or a note needs none of it.
    from rich.table import Table
    from rich.text import Text


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def plain(text: str) -> "Text":
    from rich.text import Text

    return Text(printable(text))


def grid(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    left: Collection[int] = (0,),
    **style: Any,
) -> "Table":
    """A table of texts. Columns other than those `left` hold figures, and align to the right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="dim", **style)
    for position, heading in enumerate(headings):
        table.add_column(heading, justify="left" if position in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table
