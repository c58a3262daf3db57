"""The `induce` command."""

from typing import TYPE_CHECKING, Any

import click

from alignflow.cli.data import reading_options
from alignflow.cli.options import (
    cluster_options,
    json_option,
    limit_options,
    offsets_option,
    print_json,
)
from alignflow.cli.progress import show_progress
from alignflow.pipeline.settings import PRIORITIES

if TYPE_CHECKING:
    from alignflow.pipeline.result import Result


@click.command()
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
@click.option(
    "--region-model",
    metavar="MODEL",
    help="Add a second level: search this model's outputs in each window of the images.",
)
@offsets_option
@click.option("--centred", is_flag=True, help="Search only images with ink in the middle pixel.")
@limit_options
@click.option("--classic", metavar="LIST", help="Run the classic search with its eleven limits.")
@cluster_options
@click.option("--shard-events", type=int, metavar="N", help="Events in each shard of the data.")
@click.option(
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

    with show_progress() as progress:
        result = induce(data, out, progress=progress, **options)
    if as_json:
        print_json(result.to_json())
    else:
        _print_result(result)


def _print_result(result: "Result") -> None:
    from rich.console import Console

    from alignflow.cli.text import plain
    from alignflow.cli.tree import print_tree

    console = Console(highlight=False)
    if result.fuds:
        print_tree(result.summation, console, test=result.test)
    summary = f"Model {result.fingerprint[:12]}, in {sum(result.seconds.values()):.1f} s"
    console.print(plain(f"{summary}: {result.run}"), soft_wrap=True)
