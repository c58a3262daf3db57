"""The `explain` command."""

from functools import cache
from typing import TYPE_CHECKING, Any

import click

from alignflow.cli.options import Sectioned, cluster_options, json_option, print_json
from alignflow.cli.progress import show_progress
from alignflow.cli.reading import reading_options
from alignflow.reading import Reading

if TYPE_CHECKING:
    from alignflow.reasons import Reason


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option("--row", type=int, metavar="N", help="The row to explain, counted from 0.")
@click.option("--out", metavar="FILE", help="Explain every row, to a CSV, TSV or Parquet file.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--shorter", is_flag=True, help="A shorter reason for the same prediction or class.")
@click.option("--within", type=float, metavar="SHARE", help="A shorter reason; 0.1 allows 10%.")
@click.option(
    "--between", type=float, nargs=2, metavar="LOW HIGH", help="A shorter reason for this interval."
)
@click.option("--without", multiple=True, metavar="COLUMN", help="A reason that omits this column.")
@click.option("--tries", default=1, metavar="N", help="Search N times, and keep the shortest.")
@click.option("--seed", default=0, metavar="N", help="Seed of the later tries.")
@click.option("--slice", is_flag=True, help="Explain the row's slice, not its prediction.")
@click.option(
    "--one-hot", multiple=True, metavar="NAME", help="Columns NAME_LEVEL are one attribute."
)
@click.option(
    "--binary", multiple=True, metavar="COLUMN[=LEVEL]", help="0 or 1, or 1 at that level."
)
@reading_options
@cluster_options
@json_option
def explain(
    model: str,
    data: str,
    *,
    row: int | None,
    out: str | None,
    overwrite: bool,
    reading: Reading,
    as_json: bool,
    **options: Any,
) -> None:
    """Give conditions, true of a row of DATA, that guarantee what MODEL predicts for it.

    MODEL is one of ours, or a file saved by XGBoost (JSON) or LightGBM. By default the reason is
    the direct one: all that the model looked at. Give either --row or --out.
    """
    from alignflow.cluster import Cluster
    from alignflow.kernels.jit import on_compile
    from alignflow.pipeline.job import COMPILING
    from alignflow.reasons.explain import Question, open_case
    from alignflow.storage.files import redact
    from alignflow.storage.table_file import write_table

    if (row is None) == (out is None):
        raise click.UsageError("Give --row N for one row, or --out FILE for all of them.")
    question = Question(**{key: options.pop(key) for key in vars(Question())})
    with (
        Cluster(**options) as cluster,
        show_progress() as progress,
        on_compile(cache(lambda: progress(COMPILING))),
        open_case(model, data, question, reading, cluster) as case,
    ):
        if out is not None:
            rows = write_table(out, case.tables(question, cluster, progress), overwrite=overwrite)
        else:
            reason = case.reason(row or 0, question)
    if as_json:
        print_json({"events": rows, "out": redact(out)} if out is not None else reason.to_json())
    elif out is not None:
        click.echo(f"Wrote the reasons for {rows:,} rows to {redact(out)}.")
    else:
        _print_reason(row or 0, reason, any(scale.unseen for scale in case.explainer.scales))
        if question.goal is None and len(reason.conditions) > 1:
            wider = "--within 0.1" if isinstance(reason.prediction, float) else "--shorter"
            click.echo(f"For fewer and wider conditions, add {wider}.", err=True)


def _print_reason(row: int, reason: "Reason", seen_only: bool) -> None:
    from rich.console import Console

    from alignflow.cli.text import plain

    def spelled(value: object) -> str:
        return f"{value:,.7g}" if isinstance(value, float) else str(value)

    outcome = "the same"
    if reason.bound and reason.bound[0] < reason.bound[1]:
        outcome = "from {} to {}".format(*map(spelled, reason.bound))
    length = f"{len(reason.conditions)} condition{'s' * (len(reason.conditions) != 1)}"
    length += f", {len(reason.literals)} literals" if reason.literals else ""
    lines = [
        f"Row {row} gets {spelled(reason.prediction)}.",
        f"Every row gets {outcome}" + (f" if ({length}):" if reason.conditions else "."),
        *(f"  {condition}" for condition in reason.conditions),
    ]
    if seen_only:
        lines.append("This holds for all values that were seen in training.")
    if reason.route:
        lines.append(f"It passes through fud {', then '.join(s['fud'] for s in reason.route)}.")
    console = Console(highlight=False, soft_wrap=True)
    for line in lines:
        console.print(plain(line))
