"""The commands that run flows, and those that look at what a job has made."""

from collections.abc import Sequence
from typing import Any

import click

from alignflow.cli.options import cluster_options, json_option, print_json
from alignflow.cli.progress import show_progress
from alignflow.cli.text import grid, printable
from alignflow.errors import InputError
from alignflow.storage import files
from alignflow.storage.versions import Versions, resolve


@click.command()
@click.option("--out", default="demo-run", show_default=True, metavar="RUN", help="Where to write.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is there.")
@json_option
def demo(out: str, overwrite: bool, as_json: bool) -> None:
    """Run the whole Prefect flow on a local Dask cluster, on bundled images of digits."""
    from alignflow.cli.tree import print_tree
    from alignflow.flows.launch import run_demo
    from alignflow.storage.run import REPORT

    with show_progress() as progress:
        result = run_demo(out, overwrite, progress)
    if as_json:
        print_json(result.to_json())
    else:
        click.echo("Segments of 8 x 8 images of digits, found without their labels:\n")
        print_tree(result.summation, test=result.test)
        click.echo(f"\nThe run is in {result.run}")
        click.echo(f"Open its report in a browser: {result.run}/{REPORT}")
        click.echo("For your own data: alignflow induce data.csv --out my-run")


@click.command()
@click.argument("job", metavar="JOB.toml")
@json_option
def run(job: str, as_json: bool) -> None:
    """Run a job file once, making a new version if the data or the settings have changed.

    The file holds `data`, `out` and any long option of `induce`, such as `max_fuds = 15`.
    """
    from alignflow.flows.launch import run_job

    with show_progress() as progress:
        outcome = run_job(job, progress)
    if as_json:
        print_json(outcome)
    else:
        click.echo(
            "{status}: version {version}, {fuds:,} fuds from {events:,} events, "
            "training density {density:,.1f}\n{run}".format(**outcome)
        )


@click.command()
@click.argument("job", metavar="JOB.toml")
@json_option
def schedule(job: str, as_json: bool) -> None:
    """Serve a job file as a Prefect deployment, running it on its `schedule` until interrupted.

    The schedule is a cron expression such as "0 2 * * *", or an interval such as "6h".
    """
    from alignflow.flows.launch import serve_job

    with show_progress() as progress:
        outcome = serve_job(job, progress)
    if as_json:
        print_json(outcome)


@click.command()
@click.argument("job", metavar="JOB")
@json_option
def runs(job: str, as_json: bool) -> None:
    """List the versions of a JOB, which is a job file or its output folder."""
    versions = _versions(job)
    listed = [versions.describe(version) for version in versions.all()]
    if as_json:
        print_json(listed)
    elif not listed:
        click.echo("The job has made no version yet.")
    else:
        forms = {"version": "", "created": ".19", "events": ",", "fuds": ",", "density": ",.1f"}
        forms["fingerprint"] = ".12"
        rows = [[format(each[key], form) for key, form in forms.items()] for each in listed]
        _print_table([["version", "created (UTC)", *[*forms][2:]], *rows])


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="JOB [OLD [NEW]] | RUN RUN")
@click.option("--data", metavar="DATA", help="Score both on this. [default: the new run's data]")
@cluster_options
@json_option
def compare(runs: tuple[str, ...], data: str | None, as_json: bool, **cluster: Any) -> None:
    """Compare two versions of a JOB, given by number, or any two run directories.

    NEW is by default the latest version, and OLD the one before it.
    """
    from alignflow.cluster import Cluster
    from alignflow.pipeline.compare import compare, tabulate

    with Cluster(**cluster) as workers:
        comparison = compare(*_two_runs(*runs), data, workers)
    if as_json:
        print_json(comparison)
        return
    for side in ("old", "new"):
        click.echo("{}: {run} ({fuds:,} fuds, {fingerprint:.12})".format(side, **comparison[side]))
    for title, rows in tabulate(comparison).items():
        click.secho(f"\n{title}", bold=True)
        _print_table(rows)
    if comparison["note"]:
        click.echo(f"\n{printable(comparison['note'])}")


def _versions(job: str) -> Versions:
    if job.endswith(".toml"):
        from alignflow.flows.job_file import read_job

        return Versions(read_job(job).out)
    if not files.exists(files.join(job, ".lease")) and not Versions(job).newest():
        raise InputError(f"{files.redact(job)} is neither a job file nor a job's output folder.")
    return Versions(job)


def _two_runs(first: str, *rest: str) -> tuple[files.Location, files.Location]:
    if len(rest) == 1 and not rest[0].isdecimal():
        return resolve(first), resolve(rest[0])
    if len(rest) > 2 or not all(map(str.isdecimal, rest)):
        raise click.UsageError("Give two run directories, or a job and up to two version numbers.")
    versions = _versions(first)
    kept = [version.number for version in versions.all()]
    if len(kept) < 2:
        raise InputError(f"{files.redact(first)} has fewer than two versions to compare.")
    old, new = *map(int, rest), *kept[len(kept) - 2 + len(rest) :]
    if absent := {old, new} - {*kept}:
        raise InputError(f"There is no version {min(absent)}. `alignflow runs` lists those kept.")
    return versions.run(old), versions.run(new)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    from rich.console import Console

    left = [at for at, cell in enumerate(rows[1]) if cell[-1:] not in [*"0123456789%"]]
    Console().print(grid(rows[0], rows[1:], left))
