"""Progress on standard error: a bar in a terminal, and notes anywhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from alignflow.cli.text import plain, printable
from alignflow.pipeline.progress import Note, Progress, Step


@contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield _print_note
        return

    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
    )
    stages: dict[str, bars.TaskID] = {}

    def show(event: Step | Note) -> None:
        if isinstance(event, Note):
            display.console.print(plain(event.text))
            return
        if event.stage not in stages:
            for finished in stages.values():
                display.update(finished, visible=False)
            stages[event.stage] = display.add_task(event.stage, total=event.total)
        display.update(stages[event.stage], completed=event.done, total=event.total)

    with display:
        yield show


def _print_note(event: Step | Note) -> None:
    if isinstance(event, Note):
        click.echo(printable(event.text), err=True)
