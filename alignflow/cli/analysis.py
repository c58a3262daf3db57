"""Commands that measure a table without inducing anything."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from decimal import Decimal
from typing import Any

import click
from rich.console import Console

from alignflow.cli.options import (
    Sectioned,
    cluster_options,
    json_option,
    print_json,
    together,
    worker_option,
)
from alignflow.cli.reading import reading_options
from alignflow.cli.text import grid, plain
from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.table import Table
from alignflow.reading import Reading
from alignflow.storage.model_file import load_model

_SUBMODEL_HEADINGS = {
    "label_entropy": "label\nentropy",
    "modal_fraction": "modal\nfraction",
    "content_alignment": "content\nalignment",
    "relative_entropy": "relative\nentropy",
    "unshuffled": "not in\nshuffle",
    "query_effectiveness": "queries\nanswered",
}
_FLATTERED = (
    "These figures are of the rows given, so they flatter tuples with many states. On few rows, "
    "lower --max-size or --buckets. `train` cross-validates."
)
_table_options = together(
    click.option("--model", metavar="MODEL", help="Add the variables that this model defines."),
    click.option("--shuffles", type=int, default=1, metavar="N", help="Shuffled copies to pool."),
    click.option("--seed", type=int, default=0, metavar="N", help="Seed of the shuffles."),
    reading_options,
    cluster_options,
    worker_option(
        "--max-resident-events", type=int, metavar="N", help="Keep larger histories in shards."
    ),
    json_option,
)


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--var", multiple=True, required=True, metavar="NAME", help="A variable. Repeatable.")
@click.option("--describe", is_flag=True, help="Also show the rules of a model's variables.")
@_table_options
def measure(
    var: tuple[str, ...], describe: bool, shuffles: int, seed: int, as_json: bool, **source: Any
) -> None:
    """Measure one tuple of DATA's variables, and how well it predicts any --label."""
    with _open(var, **source) as table:
        figures = table.measure(var, table.reading.label_column, shuffles=shuffles, seed=seed)
        _print_decisions(table, [*var, table.reading.label_column or ""])
        rules = [str(table.describe(name)) for name in var if describe and name in table.fud]
    if as_json:
        print_json(figures | ({"descriptions": rules} if describe else {}))
        return
    given = [key for key, figure in figures.items() if figure is not None]
    _print_rows(
        ("measure", "value"), ((key.replace("_", " "), _spelled(figures, key)) for key in given)
    )
    for line in (line for text in rules for line in ["", *text.split("\n")]):
        Console().print(plain(line), soft_wrap=True)


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--var", multiple=True, metavar="NAME", help="Search only these. Repeatable.")
@click.option("--top", type=int, default=10, metavar="N", help="Tuples to list. [default: 10]")
@click.option("--beam-width", type=int, metavar="N", help="Tuples kept at each step. [default: 10]")
@click.option(
    "--max-size", type=int, metavar="N", help="With a label: most variables. [default: 3]"
)
@click.option("--test", metavar="DATA", help="With a label: count the rows each tuple can answer.")
@click.option("--max-tuple-volume", type=int, metavar="N", help="With no label: most states.")
@click.option("--groups", is_flag=True, help="With no label: split the variables into groups.")
@_table_options
def tuples(
    *,
    var: tuple[str, ...],
    top: int,
    beam_width: int | None,
    max_size: int | None,
    test: str | None,
    max_tuple_volume: int | None,
    groups: bool,
    shuffles: int,
    seed: int,
    as_json: bool,
    **source: Any,
) -> None:
    """List DATA's most aligned tuples or, with --label, the most predictive.

    The score is the content alignment, highest first; with a label, the label entropy, lowest
    first.
    """
    label = source["reading"].label_column
    if label and (groups or max_tuple_volume is not None):
        raise InputError("--groups and --max-tuple-volume have no use with --label. Try --ignore.")
    if not label and (test or max_size is not None):
        raise InputError("--test and --max-size need a label. Add --label COLUMN.")
    given = {"beam_width": beam_width, "max_size": max_size, "max_tuple_volume": max_tuple_volume}
    limits: dict[str, Any] = {name: each for name, each in given.items() if each is not None}
    limits |= {"shuffles": shuffles, "seed": seed}
    with _open(var, **source) as table:
        if label:
            found = table.submodels(label, var or None, queries=test, top=top, **limits)
            rows = [{"score": each.label_entropy, **asdict(each)} for each in found]
        else:
            search = table.groups if groups else table.aligned_tuples
            rows = [each._asdict() for each in search(var or None, top=top, **limits)]
        _print_decisions(table, [label or "", *(name for row in rows for name in row["variables"])])
    if as_json:
        print_json(rows)
    else:
        _print_tuples(rows, bool(label))
        if label and rows:
            click.echo(_FLATTERED, err=True)


@contextmanager
def _open(
    var: tuple[str, ...],
    data: str,
    model: str | None,
    reading: Reading,
    max_resident_events: int | None,
    **workers: Any,
) -> Iterator[Table]:
    loaded = None if model is None else load_model(model)
    # A column that is asked for by name is never set aside.
    columns = [name for name in var if not (loaded and name in loaded.fud)]
    options: dict[str, Any] = vars(reading) | {"keep": (*reading.keep, *columns)}
    with Cluster(**workers) as cluster:
        yield Table.read(
            data, loaded, cluster=cluster, max_resident_events=max_resident_events, **options
        )


def _print_decisions(table: Table, variables: Iterable[str]) -> None:
    """Tell how the columns beneath these variables were encoded: the figures depend on it."""
    columns = table.fud.underlying_of(variables)
    encoding = table.history.encoding
    decisions = tuple(each for each in encoding.decisions if each.column in columns)
    for line in replace(encoding, decisions=decisions).report():
        Console(stderr=True).print(plain(line), style="dim", soft_wrap=True)


def _print_tuples(rows: Sequence[dict[str, Any]], labelled: bool) -> None:
    if not rows:
        click.echo("No two variables that vary fit within --max-tuple-volume.")
        return
    shown = (
        [key for key in _SUBMODEL_HEADINGS if rows[0].get(key) is not None]
        if labelled
        else ["score"]
    )
    headings = [_SUBMODEL_HEADINGS[key] if labelled else "content alignment" for key in shown]
    cells = [[", ".join(row["variables"]), *(_spelled(row, key) for key in shown)] for row in rows]
    _print_rows(["variables", *headings], cells)


def _print_rows(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    Console().print(grid(headings, rows))


def _spelled(figures: dict[str, Any], key: str) -> str:
    if key == "volume":
        volume = Decimal(figures[key])
        return f"{volume:,}" if volume < 1e18 else f"{volume:.3e}"
    decimals = 6 if key in ("entropy", "label_entropy") else 3 if key == "modal_fraction" else 1
    return f"{figures[key]:z,.{decimals if isinstance(figures[key], float) else 0}f}"
