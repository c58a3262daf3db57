"""The summation tree, for people to read."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from rich.console import Console

from alignflow.cli.text import plain
from alignflow.encoding import Column
from alignflow.model import Decomposition, Node
from alignflow.pipeline.summation import Summation

_MOST_ROWS, _MOST_LINES = 12, 3
_GAP = 2


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    total: str = ""
    justify: Literal["left", "right"] = "right"

    @property
    def width(self) -> int:
        return max(
            plain(text).cell_len for text in (*self.heading.split("\n"), *self.cells, self.total)
        )

    def padded(self, height: int) -> Iterator[str]:
        """Every line of the column, under a heading of this many lines."""
        width, heading = self.width, ([""] * height + self.heading.split("\n"))[-height:]
        for text in map(plain, (*heading, *self.cells, self.total)):
            text.align(self.justify, width)
            yield text.plain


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
    inputs = [_inputs(summation, position) for position in branches]
    listed = _Column("reads", [", ".join(names) for names in inputs], justify="left")
    beside = sum(column.width + _GAP for column in columns) + listed.width <= console.width
    headings, rows, total = _lines([*columns, listed] if beside else columns)
    lines = [(heading, "dim") for heading in headings]
    for row, (_, stem), names in zip(rows, branches.values(), inputs, strict=True):
        lines.append((row, ""))
        if not (beside or summation.model.encoding.pixels):  # A mere count is not worth a line.
            wrapped = _wrapped(names, console.width - len(stem), None if every_fud else _MOST_LINES)
            lines += [(stem + line, "dim") for line in wrapped]
    if len(branches) < len(tree):
        lines.append((f"+{len(tree) - len(branches):,} more; `summation --all` shows them", "dim"))
    for line, style in (*lines, (total, "bold")):
        console.print(plain(line), style=style, soft_wrap=True)
    for scored, kind in ((summation, "events"), (test, "held-out events")):
        if scored and scored.unseen:
            console.print(
                f"{scored.unseen:,} of {scored.events:,} {kind} have a value that the model has "
                "not seen. Each stopped, unscored, at the first fud that reads that column.",
                style="yellow",
            )


def _columns(
    summation: Summation, test: Summation | None, branches: dict[int, tuple[str, str]]
) -> Iterator[_Column]:
    def figures(heading: str, scored: Summation, name: str) -> _Column:
        cells = [f"{getattr(scored.nodes[position], name):,.1f}" for position in branches]
        return _Column(heading, cells, f"{getattr(scored, name):,.1f}")

    model, scores = summation.model, summation.nodes
    nodes = [model.decomposition[position] for position in branches]
    yield _Column(
        "fud", [f"{line}{scores[at].fud}" for at, (line, _) in branches.items()], "sum", "left"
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
    if model.label and any(node.label_counts for node in nodes):
        label = model.encoding[model.label]
        heading = f"{'median' if label.edges else 'commonest'}\n{label.name}"
        yield _Column(heading, [_typical(label, node) for node in nodes], justify="left")


def _lines(columns: Sequence[_Column]) -> tuple[list[str], list[str], str]:
    """The lines of the headings, of the rows and of the totals. No figure is ever cut short."""
    height = 1 + max(column.heading.count("\n") for column in columns)
    padded = (column.padded(height) for column in columns)
    *lines, total = ((" " * _GAP).join(cells).rstrip() for cells in zip(*padded, strict=True))
    return lines[:height], lines[height:], total


def _branches(tree: Decomposition, shown: int) -> dict[int, tuple[str, str]]:
    """The first `shown` positions, depth first, with the lines that lead to each and past it."""
    branches, waiting = {}, [(0, "", "")]
    while waiting:
        position, lead, indent = waiting.pop()
        children = [child for child in tree.children[position] if child < shown]
        branches[position] = lead, indent + ("│ " if children else "  ")
        for child in reversed(children):
            twig, stem = ("└ ", "  ") if child == children[-1] else ("├ ", "│ ")
            waiting.append((child, indent + twig, indent + stem))
    return branches


def _typical(label: Column, node: Node) -> str:
    """The bucket that holds the label's median, or its commonest value."""
    counts = [sum(column) for column in zip(*node.label_counts.values(), strict=True)]
    if not sum(counts):
        return ""
    if label.edges and (below := [*accumulate(counts[code] for code in label.interval_codes)])[-1]:
        return label.values[label.interval_codes[bisect_left(below, below[-1] / 2)]]
    return f"{max(counts) / sum(counts):4.0%} {label.values[counts.index(max(counts))]}"


def _inputs(summation: Summation, position: int) -> Sequence[str]:
    columns = summation.nodes[position].columns
    return [f"{len(columns):,} pixels"] if summation.model.encoding.pixels else columns


def _wrapped(names: Sequence[str], room: int, most: int | None) -> list[str]:
    """A list on at most so many lines, with each name whole."""
    lines = [f"reads {names[0]}"]
    for count, name in enumerate(names[1:], 1):
        rest = f" and {len(names) - count:,} more" * (len(lines) == most and count + 1 < len(names))
        if plain(f"{lines[-1]}, {name},{rest}").cell_len <= room:
            lines[-1] += f", {name}"
        elif len(lines) == most:
            lines[-1] += f" and {len(names) - count:,} more"
            break
        else:
            lines[-1:] = f"{lines[-1]},", name
    return lines
