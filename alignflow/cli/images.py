"""Commands that draw a model of images, and follow one image through it."""

from typing import Any

import click

from alignflow.cli.options import Sectioned, json_option, print_json, together, whole_numbers
from alignflow.cli.reading import reading_options
from alignflow.images import paths
from alignflow.images import query as queries
from alignflow.reading import Reading
from alignflow.storage.files import redact
from alignflow.storage.model_file import load_model

_picture_options = together(
    click.option("--zoom", type=int, metavar="N", help="Enlarge each image N times."),
    click.option("--overwrite", is_flag=True, help="Replace FILE if it exists."),
    reading_options,
    json_option,
)


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option("--out", required=True, metavar="FILE", help="The PNG file to write.")
@click.option("--overlay", is_flag=True, help="Whiten the pixels that each fud reads.")
@_picture_options
def draw(model: str, data: str, out: str, overwrite: bool, as_json: bool, **options: Any) -> None:
    """Draw MODEL: a row for each path, with the average of the images of DATA at each fud."""
    picture = paths.draw(load_model(model), data, **options)
    picture.save(out, overwrite=overwrite)
    height, width = picture.grey.shape
    if as_json:
        print_json({"height": height, "width": width})
    else:
        click.echo(f"Wrote {redact(out)}: {width:,} by {height:,} pixels.", err=True)


@click.command(cls=Sectioned)
@click.argument("model")
@click.argument("data")
@click.option("--row", default=0, metavar="N", help="The image's number, from 0.")
@click.option("--images", metavar="DATA", help="Take the image from here. [default: from DATA]")
@click.option(
    "--window",
    metavar="ROW,COLUMN",
    callback=whole_numbers,
    help="Look into this window of a model with two levels.",
)
@click.option("--out", metavar="FILE", help="Draw the slice and the route in a PNG file.")
@_picture_options
def query(
    model: str,
    data: str,
    *,
    window: tuple[int, ...],
    out: str | None,
    overwrite: bool,
    reading: Reading,
    as_json: bool,
    **options: Any,
) -> None:
    """Show the slice of DATA that MODEL puts one image in, its labels, and the route there."""
    if len(window) not in (0, 2):
        raise click.BadParameter("give a row and a column, such as 6,10.", param_hint="--window")
    place = (window[0], window[1]) if window else None
    found = queries.query(load_model(model), data, reading=reading, window=place, **options)
    if out:
        found.picture.save(out, overwrite=overwrite)
    if as_json:
        print_json(found.to_json())
    else:
        _print_query(found)


def _print_query(found: queries.Query) -> None:
    from rich.console import Console

    from alignflow.cli.text import grid, plain

    console = Console(highlight=False)
    console.print(plain(f"The slice has {found.events:,} events. Fuds: {', '.join(found.fuds)}."))
    if found.labels:
        counts = (f"{label}: {events:,}" for label, events in found.labels.items())
        console.print(plain(f"Labels   {'   '.join(counts)}"))
    steps = (*found.route, *found.window)
    rows = (
        (each.variable, each.value, f"{each.events:,}", f"{len(each.pixels)}") for each in steps
    )
    console.print("", grid(("variable", "value", "events", "pixels"), rows))
