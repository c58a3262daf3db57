"""The `report` command."""

from typing import Any

import click

from alignflow.cli.options import cluster_options, json_option, print_json
from alignflow.cli.text import printable


@click.command()
@click.argument("run")
@click.option("--data", metavar="DATA", help="The rows to describe. [default: the run's own]")
@click.option("--labels", metavar="FILE", help="The labels of DATA, if they are kept apart.")
@click.option("--out", metavar="FILE", help="Where to write. [default: RUN/report.html]")
@click.option("--overwrite", is_flag=True, help="Replace the file that is there.")
@cluster_options
@json_option
def report(
    run: str,
    data: str | None,
    labels: str | None,
    out: str | None,
    overwrite: bool,
    as_json: bool,
    **cluster: Any,
) -> None:
    """Write one self-contained web page about a RUN, a job's latest version or a model file."""
    from alignflow.cluster import Cluster
    from alignflow.report.page import Report

    with Cluster(**cluster) as workers:
        page = Report(run, data, labels=labels, cluster=workers)
    kept = page.superseded and not (out or overwrite)
    place = page.save(out, overwrite=overwrite)
    if page.unreadable:
        click.echo(printable(f"The run's data cannot be read. {page.unreadable}"), err=True)
    if not page.has_rows:
        outcome = "The earlier report was kept" if kept else "The report lacks what needs the data"
        click.echo(f"{outcome}. For a new, full one, add --data DATA.", err=True)
    if as_json:
        print_json({"report": place, "data_read": page.has_rows})
    else:
        click.echo(place)
