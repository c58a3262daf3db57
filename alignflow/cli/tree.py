"""The summation tree, for people to read."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from alignflow.cli.text import plain
from alignflow.model import Decomposition, Model, Node
from alignflow.pipeline.summation import Summation

_MOST_ROWS = 31
_GAP = 2


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    total: str = ""
    justify: JustifyMethod = "right"

    @property
    def width(self) -> int:
        return max(
            len(plain(text)) for text in (*self.heading.split("\n"), *self.cells, self.total)
        )


def print_tree(
    summation: Summation,
    console: Console | None = None,
    *,
    test: Summation | None = None,
    every_fud: bool = False,
) -> None:
    """Print the totals and each fud beneath its parent; of a large tree, only the first made.

    `test` holds the same model's scores on held-out events.
    """
    console, tree = console or Console(), summation.model.decomposition
    if not tree:
        console.print("The model has no fuds.")
        return
    branches = _branches(tree, len(tree) if every_fud else _MOST_ROWS)
    columns = list(_columns(summation, test, branches))
    # One line for each fud keeps the branches whole, so its inputs get only the room left over.
    room = console.width - sum(column.width + _GAP for column in columns)
    if room >= 12:
        inputs = [_listed(summation.nodes[position].columns, room) for position in branches]
        columns.append(_Column("reads", inputs, justify="left"))
    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        heading = Text("\n").join(map(plain, column.heading.split("\n")))
        table.add_column(heading, justify=column.justify, no_wrap=True)
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(plain, row))
    if len(branches) < len(tree):
        table.add_row(f"+{len(tree) - len(branches):,} more", style="dim")
    table.add_row(*(column.total for column in columns), style="bold")
    console.print(table)
    for scored, kind in ((summation, "events"), (test, "held-out events")):
        if scored and scored.unseen:
            console.print(
                f"{scored.unseen:,} of {scored.events:,} {kind} have a value that the model has "
                "not seen. Each stopped, unscored, at the first fud that reads that column.",
                style="yellow",
            )


def _columns(
    summation: Summation, test: Summation | None, branches: dict[int, str]
) -> Iterator[_Column]:
    def figures(heading: str, scored: Summation, name: str) -> _Column:
        cells = [f"{getattr(scored.nodes[position], name):,.1f}" for position in branches]
        return _Column(heading, cells, f"{getattr(scored, name):,.1f}")

    model, scores = summation.model, summation.nodes
    nodes = [model.decomposition[position] for position in branches]
    yield _Column(
        "fud", [f"{line}{scores[at].fud}" for at, line in branches.items()], "sum", "left"
    )
    yield _Column("events", [f"{scores[position].events:,}" for position in branches])
    training = "training\n" if test else ""
    yield figures(f"{training}alignment", summation, "alignment")
    yield figures(f"{training}density", summation, "density")
    if test:
        yield figures("held-out\ndensity", test, "density")
    if name := next(iter(nodes[0].evidence), None):
        cells = [f"{node.evidence[name]:,.1f}" if name in node.evidence else "" for node in nodes]
        yield _Column(name.replace("_", "\n"), cells)
    if any(node.label_counts for node in nodes):
        cells = [_commonest(model, node) for node in nodes]
        yield _Column(f"commonest\n{model.label}", cells, justify="left")


def _branches(tree: Decomposition, shown: int) -> dict[int, str]:
    """The first `shown` positions, depth first, each with the lines that lead to it."""
    branches, waiting = {}, [(0, "", "")]
    while waiting:
        position, branches[position], indent = waiting.pop()
        children = [child for child in tree.children[position] if child < shown]
        for child in reversed(children):
            twig, stem = ("└ ", "  ") if child == children[-1] else ("├ ", "│ ")
            waiting.append((child, indent + twig, indent + stem))
    return branches


def _commonest(model: Model, node: Node) -> str:
    counts = [sum(column) for column in zip(*node.label_counts.values(), strict=True)]
    if not (model.label and sum(counts)):
        return ""
    value = model.encoding[model.label].values[counts.index(max(counts))]
    return f"{max(counts) / sum(counts):4.0%} {value}"


def _listed(columns: Sequence[str], room: int) -> str:
    for count in range(min(len(columns), room), 0, -1):
        rest = f" +{len(columns) - count}" if count < len(columns) else ""
        if len(text := ", ".join(columns[:count]) + rest) <= room:
            return text
    return f"{len(columns)} columns"
