"""The `ingest` command."""

from typing import Any

import click

from alignflow.cli.options import Sectioned, cluster_options, json_option, print_json
from alignflow.cli.reading import reading_options
from alignflow.reading import Reading


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--out", required=True, metavar="HISTORY", help="Folder or URL for the history.")
@click.option(
    "--shard-events",
    type=int,
    metavar="N",
    help="Events in a shard. [default: up to 16 MB of codes]",
)
@click.option("--overwrite", is_flag=True, help="Replace a history that is already at --out.")
@reading_options
@cluster_options
@json_option
def ingest(
    data: str,
    out: str,
    shard_events: int | None,
    overwrite: bool,
    reading: Reading,
    as_json: bool,
    **workers: Any,
) -> None:
    """Encode DATA and store it as a sharded Zarr history."""
    from alignflow.cli.progress import show_progress
    from alignflow.cluster import Cluster
    from alignflow.pipeline import ingest as stage
    from alignflow.pipeline.progress import Note
    from alignflow.storage.files import redact

    with Cluster(**workers) as cluster, show_progress() as progress:
        history = stage.ingest(
            data,
            out,
            reading,
            cluster=cluster,
            shard_events=shard_events,
            overwrite=overwrite,
            progress=progress,
        )
        for line in history.encoding.report():
            progress(Note(line))
    events, variables, shards = history.events, len(history.encoding.columns), len(history.shards)
    if as_json:
        decisions = history.encoding.to_json()["decisions"]
        print_json(
            {
                "events": events,
                "variables": variables,
                "shards": shards,
                "digest": history.digest,
                "decisions": decisions,
            }
        )
    else:
        click.echo(
            f"Wrote {redact(out)}: events {events:,}, variables {variables:,}, shards {shards:,}."
        )
