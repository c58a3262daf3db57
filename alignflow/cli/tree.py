"""The summation tree, for people to read."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from alignflow.cli.text import plain
from alignflow.model import Decomposition, Model, Node
from alignflow.pipeline.summation import Summation

_MOST_ROWS = 31


def print_tree(
    summation: Summation, console: Console | None = None, *, every_fud: bool = False
) -> None:
    """Print the totals and each fud beneath its parent; of a large tree, only the first made."""
    console = console or Console()
    model, tree = summation.model, summation.model.decomposition
    if not tree:
        console.print("The model has no fuds.")
        return
    shown = len(tree) if every_fud else min(len(tree), _MOST_ROWS)
    branches = _branches(tree, shown)
    labelled = any(node.label_counts for node in tree)
    rows = [["fud", "events", "alignment", "density", f"commonest {model.label}" * labelled]]
    for position, branch in branches:
        score = summation.nodes[position]
        figures = f"{score.events:,}", f"{score.alignment:,.1f}", f"{score.density:,.1f}"
        rows.append([f"{branch}{score.fud}", *figures, _commonest(model, tree[position])])
    totals = ["sum", "", f"{summation.alignment:,.1f}", f"{summation.density:,.1f}"]
    cells = [[plain(cell) for cell in row[: 4 + labelled]] for row in rows]
    # One line for each fud keeps the branches whole, so its columns get only the room left over.
    room = console.width - sum(max(map(len, column)) + 2 for column in zip(*cells, strict=True))
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(cells[0]):
        table.add_column(heading, justify="right" if 0 < index < 4 else "left", no_wrap=True)
    table.add_column("reads")
    for row, (position, _) in zip(cells[1:], branches, strict=True):
        table.add_row(*row, _listed(summation.nodes[position].columns, room - 2))
    if shown < len(tree):
        table.add_row(f"+{len(tree) - shown:,} more", style="dim")
    table.add_row(*totals, style="bold")
    console.print(table)
    if summation.unseen:
        console.print(
            f"{summation.unseen:,} of {summation.events:,} events have a value that the model has "
            "not seen. Each stopped, unscored, at the first fud that reads that column.",
            style="yellow",
        )


def _branches(tree: Decomposition, shown: int) -> list[tuple[int, str]]:
    """The first `shown` positions, depth first, each with the lines that lead to it."""
    rows, waiting = [], [(0, "", "")]
    while waiting:
        position, branch, indent = waiting.pop()
        rows.append((position, branch))
        children = [child for child in tree.children[position] if child < shown]
        for child in reversed(children):
            last = child == children[-1]
            waiting.append(
                (child, indent + ("└ " if last else "├ "), indent + ("  " if last else "│ "))
            )
    return rows


def _commonest(model: Model, node: Node) -> str:
    counts = [sum(column) for column in zip(*node.label_counts.values(), strict=True)]
    if not (model.label and sum(counts)):
        return ""
    value = model.encoding[model.label].values[counts.index(max(counts))]
    return f"{max(counts) / sum(counts):4.0%} {value}"


def _listed(columns: tuple[str, ...], room: int) -> Text:
    for count in range(min(len(columns), max(room, 1)), 0, -1):
        rest = f" +{len(columns) - count}" if count < len(columns) else ""
        if len(text := ", ".join(columns[:count]) + rest) <= room:
            break
    return plain(text)
