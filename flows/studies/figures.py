"""What a study is made of."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from alignflow.errors import InputError
from alignflow.flows.studies.downloads import DataSet
from alignflow.pipeline.result import Result
from alignflow.pipeline.table import Table
from alignflow.storage import files

Kind = Literal["exact", "shuffle", "induced", "search"]


@dataclass(frozen=True)
class Figure:
    """A published figure beside ours.

    An `exact` one should agree to the digits shown. A `shuffle` one depends on a random shuffle.
    An `induced` one comes from our own model, which is not the published model. A `search` one
    is the length of what our own search found. A figure that only we give has no `published`.
    """

    figure: str
    published: float | None
    ours: float
    kind: Kind = "exact"
    interval: tuple[float, float] | None = None
    """Around ours, at 95%."""


Figures = Iterator[Figure]


@dataclass(frozen=True)
class Study:
    """`training` gives the events to induce from; `options` are those of `alignflow.induce`."""

    data: DataSet
    sections: Mapping[str, Callable[[Path], Figures]]
    training: Callable[[Path], Any]
    options: Mapping[str, Any]
    model_section: Callable[[Path, Result], Figures]


@dataclass(frozen=True)
class Place:
    """Where one stage of a study finds its data, and keeps what it makes."""

    data: Path
    root: str
    stage: str
    overwrite: bool

    @property
    def out(self) -> str:
        return self.of(self.stage)

    def claim(self) -> None:
        """Mark the stage's folder as the study's own, in which it may replace any file."""
        marker = files.join(self.out, ".study")
        theirs = [name for name in files.list_names(self.out) if not name.startswith(".")]
        if theirs and not (self.overwrite or files.exists(marker)):
            raise InputError(
                f"{files.redact(self.out)} holds files that no study wrote. "
                "Choose another --out, or pass --overwrite."
            )
        files.write_bytes(marker, b"")

    def of(self, stage: str) -> str:
        """A stage's folder, which is named after its title up to any colon."""
        return files.join(self.root, stage.partition(":")[0].lower().replace(" ", "-"))


@dataclass(frozen=True)
class StagedStudy:
    """A long study. Its stages run in order, and those that have finished are not run again."""

    data: DataSet
    stages: Mapping[str, Callable[[Place], Figures]]


def content_alignments(table: Table, published: Mapping[str, float]) -> Figures:
    """Each key names a tuple's variables, with spaces between."""
    for names, figure in published.items():
        ours = table.content_alignment(names.split())
        yield Figure(f"content alignment of {listed(names)}", figure, ours, "shuffle")


def alignments(table: Table, published: Mapping[str, float]) -> Figures:
    matrix = table.alignments()
    for names, figure in published.items():
        yield Figure(f"alignment of {listed(names)}", figure, matrix.loc[*names.split()].item())


def least_label_entropies(
    table: Table, label: str, published: Mapping[int, float], width: int, without: str = ""
) -> Figures:
    """The conditional tuple builder's best score for each number of variables.

    The candidates are the model's variables if there are any, or else all columns but `without`.
    """
    variables = table.fud.defined or [name for name in table.columns if name not in without.split()]
    induced, barring = "induced " * bool(table.fud), f" without {listed(without)}" * bool(without)
    for size, figure in published.items():
        [best] = table.conditional_tuples(label, variables, max_size=size, beam_width=width, top=1)
        name = f"{label} entropy, best {induced}{size}-tuple{barring}"
        yield Figure(name, figure, best.score, "induced" if table.fud else "exact")


def model_figures(result: Result, table: Table, published: Mapping[str, float]) -> Figures:
    """`table` holds the training events, with the model's variables."""
    derived = table.histogram(table.fud.derived)
    ours = {
        "summed alignment": result.alignment,
        "summed density": result.density,
        "fuds": result.fuds,
        "columns read": len(result.model.columns),
        "induced variables": len(result.model.decomposition.union),
        "outputs of the nullable fud": len(table.fud.derived),
        "classes": len(derived),
        "derived entropy": derived.entropy(),
    }
    for name, figure in published.items():
        yield Figure(name, figure, ours[name], "induced")


def listed(names: str) -> str:
    return ", ".join(names.split())
