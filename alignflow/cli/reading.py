"""The options of every command that reads data."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from alignflow.cli.options import image_option, together, under
from alignflow.reading import COLUMN_TYPES, Reading

_column_option, _file_option = under("Columns and rows"), under("Text files and workbooks")
_OPTIONS = together(
    _column_option(
        "--label", metavar="COLUMN", help="The column to predict. It is never searched over."
    ),
    _column_option(
        "--ignore", metavar="COLUMN", multiple=True, help="Leave out a column. Repeatable."
    ),
    _column_option(
        "--keep", metavar="COLUMN", multiple=True, help="Never set it aside. Repeatable."
    ),
    _column_option(
        "--as-is",
        is_flag=True,
        help="Take each spelling as a value: bucket, pool and set aside nothing.",
    ),
    _column_option(
        "--type",
        "types",
        metavar="COLUMN=TYPE",
        multiple=True,
        help=f"Declare a column's type: {', '.join(COLUMN_TYPES)}. Repeatable.",
    ),
    _column_option(
        "--buckets",
        type=int,
        metavar="N",
        help="Most intervals for a column of numbers or dates. "
        "[default: 20, or fewer for few rows; train uses more]",
    ),
    _column_option("--every", default=1, metavar="N", help="Take every Nth row, from the first."),
    _column_option("--labels", metavar="FILE", help="A file with one label for each event."),
    image_option("--pixel-values", type=int, metavar="N", help="Values of a pixel. [default: 2]"),
    image_option("--cells", type=int, metavar="N", help="Average each image down to N x N pixels."),
    image_option("--margin", default=0, metavar="N", help="Start the cells N pixels in."),
    image_option("--region", metavar="HxW", help="Cut one random window from each image."),
    image_option("--augment", default=0, metavar="N", help="Add N distorted copies of each image."),
    image_option(
        "--image-seed",
        default=Reading.image_seed,
        metavar="N",
        show_default=True,
        help="Seed of the regions and distortions.",
    ),
    _file_option(
        "--encoding",
        default=Reading.encoding,
        metavar="NAME",
        show_default=True,
        help="Character encoding of a text file.",
    ),
    _file_option(
        "--delimiter",
        metavar="CHAR",
        help="Separator of cells. [default: detected]",
        callback=lambda _context, _option, mark: "\t" if mark in ("\\t", "tab") else mark,
    ),
    _file_option(
        "--header/--no-header",
        default=None,
        help="Whether the first row names the columns. [default: detected]",
    ),
    _file_option(
        "--skip-rows", type=int, metavar="N", help="Rows above the table. [default: detected]"
    ),
    _file_option("--decimal", metavar="MARK", help="Decimal mark, '.' or ','. [default: detected]"),
    _file_option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y. [default: detected]"),
    _file_option("--sheet", metavar="NAME", help="The sheet of a workbook that has several."),
    _file_option("--blank-rows", is_flag=True, help="Keep rows of empty cells, as predict does."),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options about reading data, and pass them to the command as one `reading`."""

    @functools.wraps(command)
    def with_reading(**options: Any) -> Any:
        given = {field.name: options.pop(field.name) for field in dataclasses.fields(Reading)}
        return command(reading=Reading(**given), **options)

    return _OPTIONS(with_reading)
