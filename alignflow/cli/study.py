"""The command that reproduces a published analysis."""

from itertools import groupby
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from alignflow.cli.options import json_option, print_json
from alignflow.cli.progress import show_progress
from alignflow.flows.studies import STUDIES, run_study

_MARKS = {"exact": "", "shuffle": "~", "induced": "*", "search": "*"}
_ALLOW = {"mnist": "five minutes; if stopped, it carries on", "regression": "four minutes"}
_LEGEND = (
    "~ depends on a random shuffle\n* comes from our own model or search, not the published one"
)


@click.command()
@click.argument("name", type=click.Choice(STUDIES))
@click.option("--data", metavar="DIR", help="Read DIR/NAME. [default: download to a cache]")
@click.option("--out", required=True, metavar="DIR", help="For the figures and the model's run.")
@click.option("--overwrite", is_flag=True, help="Replace other results in --out.")
@json_option
def study(name: str, data: str | None, out: str, overwrite: bool, as_json: bool) -> None:
    """Walk a published analysis, induce its model anew, and show its figures beside ours."""
    click.echo(f"Running the {name} study. Allow {_ALLOW.get(name, 'half a minute')}.", err=True)
    with show_progress() as progress:
        rows = run_study(name, out, data, overwrite=overwrite, progress=progress)
    if as_json:
        print_json(rows)
        return
    table = Table("figure", box=None, pad_edge=False, header_style="dim")
    for heading in ("published", "ours", ""):
        table.add_column(heading, justify="right", no_wrap=True)
    for section, figures in groupby(rows, key=lambda row: row["section"]):
        table.add_row(f"\n{section}", style="bold")
        for row in figures:
            table.add_row(row["figure"], *_spelled(row), _MARKS[row["kind"]])
    Console(highlight=False).print(table, f"\n{_LEGEND}")


def _spelled(row: dict[str, Any]) -> list[str]:
    """Both figures, to as many decimals as were published."""
    pair = row["published"], row["ours"]
    if pair[0] is None:
        interval = " ({:,.0f} to {:,.0f})".format(*row["interval"]) if row["interval"] else ""
        return ["", f"{pair[1]:,.{0 if abs(pair[1]) >= 100 else 1}f}{interval}"]
    decimals = len(str(pair[0]).partition(".")[2]) if pair[0] else 6 * bool(round(pair[1], 6))
    return [f"{figure:,.{decimals}f}" for figure in pair]
