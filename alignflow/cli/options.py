"""Options that several commands share."""

import json
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any, TypeVar

import click

from alignflow.search.limits import Limits

Command = TypeVar("Command", bound=Callable[..., Any])


class _Shared(click.Option):
    """An option that --help lists under a heading, after the command's own."""

    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


class Sectioned(click.Command):
    """A command whose --help has a section for each kind of shared option."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def under(heading: str) -> Callable[..., Callable[[Any], Any]]:
    """Like `click.option`, for the options of one section."""
    return partial(click.option, cls=_Shared, heading=heading)


limit_option = under("Limits of the search (by default, chosen from the data)")
image_option, worker_option = under("Images"), under("Workers")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Make one decorator of several, keeping their order in --help."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON value on standard output."
)

limit_options = together(
    *(
        limit_option(f"--{name.replace('_', '-')}", type=int, metavar="N", help=metadata["help"])
        for name, metadata in ((limit.name, limit.metadata) for limit in fields(Limits))
    )
)


cluster_options = together(
    worker_option(
        "--workers", type=int, metavar="N", help="Workers on this machine. [default: one a core]"
    ),
    worker_option(
        "--worker-memory", metavar="SIZE", help="Memory limit of each worker, such as 4GB."
    ),
    worker_option(
        "--processes/--threads",
        default=None,
        help="Work on a local Dask cluster, or in this process. [default: by the size of the job]",
    ),
    worker_option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster instead."),
)


def whole_numbers(_context: object, _option: object, text: str | None) -> tuple[int, ...]:
    """Read an option's list of numbers, such as 2,6,10."""
    try:
        return tuple(map(int, text.split(","))) if text else ()
    except ValueError:
        raise click.BadParameter("give whole numbers with commas between them.") from None


frame_options = together(
    image_option(
        "--region-fuds",
        type=int,
        metavar="N",
        help="Use the region model's first N fuds. [default: 128]",
    ),
    image_option(
        "--offsets",
        metavar="LIST",
        callback=whole_numbers,
        help="Rows and columns, from 1, where the windows start. [default: about five]",
    ),
)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))
