"""Commands that take a finished model."""

from typing import Any

import click

from alignflow.cli.options import Sectioned, cluster_options, json_option, print_json
from alignflow.cli.reading import reading_options
from alignflow.cli.tree import print_tree
from alignflow.cluster import Cluster
from alignflow.pipeline.summation import score
from alignflow.reading import Reading
from alignflow.storage.files import redact
from alignflow.storage.model_file import export_model, load_model


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option(
    "--shuffles",
    type=int,
    metavar="N",
    help="Shuffled copies of each slice. [default: as many as the model's search used, or 1]",
)
@click.option("--seed", type=int, default=0, metavar="N", help="Seed of the shuffles.")
@click.option("--all", "every_fud", is_flag=True, help="Show every fud of a large tree.")
@reading_options
@cluster_options
@json_option
def summation(
    model: str,
    data: str,
    *,
    shuffles: int | None,
    seed: int,
    every_fud: bool,
    reading: Reading,
    as_json: bool,
    **workers: Any,
) -> None:
    """Score MODEL on DATA.

    MODEL is a run directory, a model file or a file in the reference JSON format. Scores rise with
    the number of events and of shuffles, so compare models on the same data with the same
    --shuffles.
    """
    loaded = load_model(model)
    with Cluster(**workers) as cluster:
        result = score(loaded, data, reading, cluster, shuffles=shuffles, seed=seed)
    if as_json:
        print_json(result.to_json())
    else:
        print_tree(result, every_fud=every_fud)


@click.command(cls=Sectioned)
@click.argument("model")
@click.option("--out", required=True, metavar="FILE", help="Gzipped if it ends in .gz.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@json_option
def export(model: str, out: str, overwrite: bool, as_json: bool) -> None:
    """Write MODEL in the JSON format of the reference implementation.

    A bucket is spelled as its interval. Counts, labels and limits have no place in that format.
    """
    loaded = load_model(model)
    export_model(loaded, out, overwrite=overwrite)
    if as_json:
        print_json({"fuds": len(loaded.decomposition), "out": redact(out)})
    else:
        click.echo(f"Wrote {len(loaded.decomposition):,} fuds to {redact(out)}.")
