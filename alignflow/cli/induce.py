"""The `induce` command."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from alignflow.cli.options import (
    Sectioned,
    cluster_options,
    frame_options,
    image_option,
    json_option,
    limit_option,
    limit_options,
    print_json,
    worker_option,
)
from alignflow.cli.progress import show_progress
from alignflow.cli.reading import reading_options
from alignflow.pipeline.settings import PRIORITIES

if TYPE_CHECKING:
    from alignflow.pipeline.result import Result


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--out", required=True, metavar="RUN", help="The run directory to write.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is there.")
@click.option("--test", metavar="DATA", help="Held-out data to score beside the training data.")
@click.option("--var", multiple=True, metavar="COLUMN", help="Search only these. Repeatable.")
@click.option(
    "--priority",
    type=click.Choice(PRIORITIES),
    default="size",
    show_default=True,
    help="Which open slice is searched next.",
)
@reading_options
@image_option(
    "--region-model",
    metavar="MODEL",
    help="Add a second level: search this model's outputs in each window of the images.",
)
@frame_options
@image_option("--centred", is_flag=True, help="Search only images with ink in the middle pixel.")
@limit_options
@limit_option("--classic", metavar="LIST", help="Run the classic search with its eleven limits.")
@cluster_options
@worker_option(
    "--shard-events",
    type=int,
    metavar="N",
    help="Events in a shard. [default: up to 16 MB of codes]",
)
@worker_option(
    "--max-resident-events",
    type=int,
    metavar="N",
    help="Larger slices stay sharded. [default: what fits in a worker]",
)
@json_option
def induce(data: str, out: str, as_json: bool, **options: Any) -> None:
    """Find a model of DATA, score it, and write both to a run directory.

    Limits that are not given are chosen from the data and printed. If the run is interrupted, the
    same command carries on from its finished fuds.
    """
    from alignflow.pipeline.induce import induce
    from alignflow.storage.files import redact

    with show_progress() as progress:
        result = induce(data, out, progress=progress, **options)
    if as_json:
        print_json(result.to_json())
    else:
        _print_result(result, redact(out))


def _print_result(result: "Result", out: str) -> None:
    from rich.console import Console

    from alignflow.cli.text import plain
    from alignflow.cli.tree import print_tree

    console = Console(highlight=False)
    if result.fuds:
        print_tree(result.summation, console, test=result.test)
    lines = []
    if result.fuds and result.history and not result.model.encoding.pixels:
        from alignflow.cli.segments import first_segments

        lines = ["", *first_segments(result.model, result.history), ""]
    seconds = sum(result.seconds.values())
    lines.append(f"Model {result.fingerprint[:12]}, in {seconds:.1f} s: {result.run}")
    if result.fuds:
        lines.append(f"For a page on every segment: alignflow report {shlex.quote(out)}")
    for line in lines:
        console.print(plain(line), soft_wrap=True)
