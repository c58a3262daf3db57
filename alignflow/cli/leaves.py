"""Commands that grow a tree for a label, and test any model's leaves against one."""

from typing import Any

import click

from alignflow.cli.options import (
    Sectioned,
    cluster_options,
    frame_options,
    json_option,
    print_json,
)
from alignflow.cli.reading import reading_options
from alignflow.cluster import Cluster
from alignflow.pipeline import evaluation
from alignflow.pipeline.entropy_tree import entropy_tree
from alignflow.storage.files import redact
from alignflow.storage.model_file import load_model, save_model


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--out", required=True, metavar="FILE", help="The model file to write.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--model", metavar="MODEL", help="Also split on this model's variables.")
@click.option(
    "--region-model",
    "region_models",
    multiple=True,
    metavar="MODEL",
    help="Also split on this model's variables in each window. Repeatable.",
)
@frame_options
@click.option("--max-size", default=1, metavar="N", help="Most variables in a split. [default: 1]")
@click.option("--beam-width", default=5, metavar="N", help="Tuples kept at each step. [default: 5]")
@click.option("--max-fuds", default=127, metavar="N", help="Most splits; 0 is all. [default: 127]")
@reading_options
@json_option
def tree(data: str, out: str, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Grow a tree on DATA, each split being the one that most reduces the label's entropy."""
    model = entropy_tree(data, **options)
    save_model(model, out, overwrite=overwrite)
    fuds, columns = len(model.decomposition), len(model.columns)
    if as_json:
        print_json({"fuds": fuds, "columns": columns, "fingerprint": model.fingerprint})
    else:
        click.echo(f"Wrote {redact(out)}: splits {fuds:,}, columns read {columns:,}.")


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option("--test", required=True, metavar="DATA", help="The held-out events.")
@click.option("--test-labels", metavar="FILE", help="A file with one label for each of them.")
@click.option("--test-every", default=1, metavar="N", help="Take every Nth of them.")
@click.option(
    "--ties",
    type=click.Choice(evaluation.TIES),
    default="smallest",
    show_default=True,
    help="Which of the commonest labels a leaf takes.",
)
@click.option("--shuffles", default=1, metavar="N", help="Shuffled copies for the proxy.")
@click.option("--seed", default=0, metavar="N", help="Seed of the shuffles.")
@reading_options
@cluster_options
@json_option
def evaluate(model: str, data: str, as_json: bool, **options: Any) -> None:
    """Label the leaves of MODEL from DATA, and count the held-out events that they get right."""
    workers = {n: options.pop(n) for n in ("workers", "worker_memory", "processes", "scheduler")}
    with Cluster(**workers) as cluster:
        found = evaluation.evaluate(load_model(model), data, cluster=cluster, **options)
    if as_json:
        print_json(found.to_json())
        return
    click.echo(
        f"Held out: {found.matches:,} of {found.events:,} right ({found.accuracy:.2%}); "
        f"{found.events - found.effective:,} fell in leaves with no label.\n"
        f"Labelling events: label entropy {found.label_entropy:.4f}"
        + ("." if found.proxy is None else f", likelihood proxy {found.proxy:,.0f}.")
    )
