"""The `regress` command."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from alignflow.cli.options import Sectioned, cluster_options, json_option, print_json
from alignflow.cli.progress import show_progress
from alignflow.cli.reading import reading_options
from alignflow.cli.text import grid, plain

_SHOWN = 15


@click.command(cls=Sectioned)
@click.argument("data")
@click.option("--log", is_flag=True, help="Fit the label's logarithm. Errors stay in its units.")
@click.option("--test", metavar="DATA", help="Held-out rows on which to measure errors.")
@click.option("--out", metavar="RUN", help="A run directory for all figures and the plots.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is there.")
@click.option("--induce", is_flag=True, help="Also offer induced slices and variables as columns.")
@click.option("--smear", is_flag=True, help="With --log, predict means rather than medians.")
@click.option("--min-support", type=int, metavar="N", help="Drop columns set in fewer rows.")
@click.option("--top", type=int, metavar="N", help="Columns from each ranking. [default: 20]")
@click.option(
    "--stable", type=float, metavar="SHARE", help="Stability selection's threshold. [default: 0.8]"
)
@click.option("--id", metavar="COLUMN", help="Name rows by this column, not by their number.")
@click.option("--group", metavar="COLUMN", help="Compare the residuals' spread by this column.")
@click.option("--seed", type=int, metavar="N", help="Seed of folds and resamples. [default: 42]")
@reading_options
@cluster_options
@json_option
def regress(data: str, out: str | None, as_json: bool, **options: Any) -> None:
    """Fit a linear baseline for --label, and examine it.

    The LASSO screens the columns, least squares refits them, and a backward search by BIC gives
    the final model.
    """
    from alignflow.regression.regress import regress

    given = {key: value for key, value in options.items() if value is not None}
    with show_progress() as progress:
        record = regress(data, out, progress=progress, **given).to_json()
    if as_json:
        print_json(record)
        return
    console = Console(highlight=False)
    for part in (*_models(record), *_coefficients(record), *_findings(record)):
        console.print(plain(part) if isinstance(part, str) else part)


def _models(record: dict[str, Any]) -> Iterator[str | Table]:
    yield (
        f"{record['rows']['training']:,} training rows, {record['design']['columns']:,} columns. "
        f"Errors on {record['scored_rows']:,} {record['errors_on']}:"
    )
    rows = [
        [name, *(model[key] for key in ("columns", "rmse", "mae", "mape")), _gap(model)]
        for name, model in record["models"].items()
    ]
    last = "RMSE - bic (95%)" * any(row[-1] for row in rows)
    yield _table(["model", "columns", "RMSE", "MAE", "MAPE %", last], rows)
    yield ""


def _coefficients(record: dict[str, Any]) -> Iterator[str | Table]:
    rows = record["coefficients"]
    yield f"The final model, bic: its {min(len(rows), _SHOWN)} weightiest of {len(rows)} columns."
    keys = ("column", "effect", "standardised", "support", "stability", "naive_p")
    headings = ["column", "% a unit" if record["log"] else "a unit", *keys[2:-1], "p*"]
    yield _table(headings, ([row[key] for key in keys] for row in rows[:_SHOWN]))
    yield "* Too optimistic, since the columns were chosen on the same rows."
    yield ""


def _findings(record: dict[str, Any]) -> Iterator[str | Table]:
    found, design = record["diagnostics"], record["design"]
    lists = {
        "Rows with leverage 1, fitted exactly whatever their label": found["leverage_one"],
        "Columns with little support (rows)": _counted(record["little_support"]),
        "Largest Cook's distances": [f"{r['row']} ({r['cook']:.2g})" for r in found["influential"]],
        "Constant columns": design["constant"],
        "Columns below --min-support": design["below_min_support"],
        "Columns that earlier ones determine": design["dependent"],
        "Levels or gaps not met in training (rows)": _counted(record["unseen"]),
    }
    for title, entries in lists.items():
        if entries:
            yield f"{title}: {', '.join(map(str, entries))}"
    if skipped := record["rows"]["unlabelled"]:
        yield f"Rows left out for having no label: {skipped:,}"
    test, tails = found["breusch_pagan"], found["standardised_residuals"]
    yield "Breusch-Pagan: {} on {} degrees of freedom, p = {}".format(*map(_cell, test.values()))
    yield f"Standardised residuals: from {tails['min']:.1f} to {tails['max']:.1f}"
    if groups := found["spread_by_group"]:
        yield ""
        rows = ([name, *spread.values()] for name, spread in groups.items())
        yield _table(["residuals by group", "rows", "median", "IQR", "sd"], rows)


def _counted(counts: dict[str, int]) -> list[str]:
    return [f"{name} ({count:,})" for name, count in counts.items()]


def _gap(model: dict[str, Any]) -> str:
    if "less_bic" not in model:
        return ""
    return "{} ({}, {})".format(*map(_cell, model["less_bic"]["rmse"].values()))


def _cell(value: Any) -> str:
    if isinstance(value, int) or (isinstance(value, float) and 100 <= abs(value) < 1e12):
        return f"{value:,.0f}"
    return f"{value:.3g}" if isinstance(value, float) else "-" if value is None else str(value)


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    return grid(headings, ([*map(_cell, row)] for row in rows), padding=(0, 0, 0, 2))
