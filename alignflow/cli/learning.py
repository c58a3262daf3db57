"""The `train` and `predict` commands."""

from typing import Any

import click

from alignflow.cli.options import Sectioned, cluster_options, json_option, limit_options, print_json
from alignflow.cli.progress import show_progress
from alignflow.cli.reading import reading_options
from alignflow.learning.recipe import BUCKETS, METHODS, TASKS, Recipe
from alignflow.reading import Reading

_FORMATS = {
    "accuracy": "accuracy {:.2%}",
    "log_loss": "log loss {:.4f}",
    "rmse": "RMSE {:,.6g}",
    "mae": "MAE {:,.6g}",
}


@click.command(cls=Sectioned, context_settings={"default_map": {"buckets": BUCKETS}})
@click.argument("data")
@click.option("--out", required=True, metavar="RUN", help="The run directory to write.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is there.")
@click.option("--test", metavar="DATA", help="Held-out data to score the model on.")
@click.option("--test-labels", metavar="FILE", help="Its labels, as for --labels.")
@click.option("--task", type=click.Choice(TASKS), help="[default: chosen from the label]")
@click.option(
    "--method",
    type=click.Choice(METHODS),
    default=Recipe.method,
    show_default=True,
    help="A sum of many terms, or one readable tree.",
)
@click.option("--log", is_flag=True, help="Fit the logarithm of the label, as suits prices.")
@click.option(
    "--decompositions",
    default=Recipe.decompositions,
    show_default=True,
    metavar="N",
    help="Induced trees to take features from; 0 for none.",
)
@click.option(
    "--max-trees",
    default=Recipe.max_trees,
    show_default=True,
    metavar="N",
    help="Most boosted trees, for a table.",
)
@click.option(
    "--distortions",
    type=int,
    metavar="N",
    help="Distorted copies of each image to learn from. [default: by the number of images]",
)
@click.option("--var", multiple=True, metavar="COLUMN", help="Predict from only these. Repeatable.")
@reading_options
@limit_options
@cluster_options
@json_option
def train(data: str, out: str, as_json: bool, **options: Any) -> None:
    """Train a model to predict the label of DATA, and write it to a run directory.

    Trees are induced without the label. A read-out of their slices and of the columns is then
    fitted to it.
    """
    from alignflow.cli.text import printable
    from alignflow.learning.outline import outline
    from alignflow.learning.train import train

    with show_progress() as progress:
        result = train(data, out, progress=progress, **options)
    if as_json:
        print_json(result.to_json())
        return
    if options["method"] == "tree":
        for line in outline(result.model):
            click.echo(printable(line))
    for name, figures in (("Cross-validated", result.validation), ("Held out", result.test)):
        if figures:
            listed = (form.format(figures[key]) for key, form in _FORMATS.items() if key in figures)
            click.echo(f"{name}, on {figures['events']:,} rows: {', '.join(listed)}")
    seconds = sum(result.seconds.values())
    click.echo(f"Model {result.model.fingerprint[:12]}, in {seconds:.1f} s: {result.run}")


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option("--out", required=True, metavar="FILE", help="CSV, TSV or Parquet, by its name.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--probabilities", is_flag=True, help="Add a column for each class's probability.")
@click.option(
    "--carry", multiple=True, metavar="COLUMN", help="Copy a column, such as an id. Repeatable."
)
@reading_options
@cluster_options
@json_option
def predict(
    model: str,
    data: str,
    *,
    out: str,
    overwrite: bool,
    probabilities: bool,
    carry: tuple[str, ...],
    reading: Reading,
    as_json: bool,
    **workers: Any,
) -> None:
    """Write MODEL's prediction and slice for each row of DATA, in order.

    MODEL may be trained or only induced. DATA may be larger than memory.
    """
    from alignflow.cluster import Cluster
    from alignflow.pipeline.predict import Predictor, predictions
    from alignflow.storage.files import redact
    from alignflow.storage.model_file import load_model
    from alignflow.storage.table_file import write_table

    predictor = Predictor(load_model(model), probabilities)
    with Cluster(**workers) as cluster, show_progress() as progress:
        batches = predictions(predictor, data, reading, cluster, carry, progress)
        events = write_table(out, batches, overwrite=overwrite)
    if as_json:
        print_json({"events": events, "out": redact(out)})
    else:
        click.echo(f"Wrote {events:,} rows to {redact(out)}.")
