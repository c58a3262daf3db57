"""A table of events to analyse, with the variables that a model or some rules add to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from alignflow.cluster import Cluster
from alignflow.encoding import Encoding
from alignflow.encoding.columns import unknown_column
from alignflow.errors import InputError
from alignflow.measures.histogram import Histogram, Names, as_names
from alignflow.model import Fud, Model, Transform
from alignflow.model.descriptions import Description, describe
from alignflow.model.names import name_order
from alignflow.pipeline import tuples
from alignflow.pipeline.counting import View
from alignflow.pipeline.ingest import load_history
from alignflow.pipeline.queries import answer
from alignflow.pipeline.summation import check_shuffles
from alignflow.pipeline.tuples import Scored
from alignflow.pipeline.unseen import name_unseen
from alignflow.reading import Reading
from alignflow.storage.files import Location
from alignflow.storage.history import History
from alignflow.storage.model_file import as_model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Submodel:
    """A few variables as a predictor of a label. All figures but the last are on training events.

    Attributes:
        modal_fraction: the share of events that have the commonest label of their slice.
        unshuffled: the events whose state the shuffle missed. Each adds about ln(volume / events)
            to `relative_entropy`, which is unsteady when they are many.
        query_effectiveness: the queries whose state occurs in the table, if any were given.
    """

    variables: tuple[str, ...]
    label_entropy: float
    modal_fraction: float
    content_alignment: float
    relative_entropy: float
    unshuffled: int
    query_effectiveness: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Events, in memory or in shards, whose variables are their columns and those of a fud.

    Wherever `variables` is asked for, give one name or several.

    Attributes:
        max_resident_events: with more events than this, searches work shard by shard. By default
            the workers' memory decides.
    """

    history: History
    fud: Fud = field(default_factory=Fud)
    cluster: Cluster = field(default_factory=lambda: Cluster(1))
    reading: Reading = field(default_factory=Reading)
    max_resident_events: int | None = None

    @classmethod
    def read(
        cls,
        data: Any,
        model: Model | Location | None = None,
        *,
        values: Mapping[str, Iterable[str]] | None = None,
        cluster: Cluster | None = None,
        max_resident_events: int | None = None,
        **options: Any,
    ) -> Table:
        """Read a file, a stored history or a data frame, with the `options` of `Reading`.

        A `model` adds the variables of its nullable fud, and fixes the encoding of its columns.
        `values` fixes the values of other columns, for a table that is part of a larger one.
        """
        reading, cluster = Reading.of(**options), cluster or Cluster(1)
        fixed = Encoding.from_spellings({name: [*each] for name, each in (values or {}).items()})
        fud = Fud()
        if model is not None:
            model = as_model(model)
            fud, own = model.fud, model.encoding.select(model.columns)
            others = (column for column in fixed.columns if column.name not in own)
            fixed = replace(own, columns=(*own.columns, *others))
        history = load_history(data, reading, cluster=cluster, fixed=fixed)
        return cls(*name_unseen(history, fud), cluster, reading, max_resident_events)

    def __post_init__(self) -> None:
        if clash := [name for name in self.fud.defined if name in self.history.encoding]:
            raise InputError(f"{clash[0]} is already a column. Rename or ignore that column.")

    def __len__(self) -> int:
        return self.history.events

    def __repr__(self) -> str:
        return f"Table({len(self):,} events, {len(self.columns)} columns, {len(self.fud)} defined)"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.history.encoding.names

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns, then what the fud defines."""
        return self.columns + self.fud.defined

    def values(self, variable: str) -> tuple[str, ...]:
        self._names(variable)
        return (self.fud if variable in self.fud else self.history.encoding)[variable].values

    def volume(self, variables: Names) -> int:
        """The product of the valencies."""
        return math.prod(len(self.values(name)) for name in as_names(variables))

    def define(self, name: str, variables: Names, rule: Callable[..., object]) -> Table:
        """Add a variable: `rule` takes one value, as text, of each of `variables`."""
        if name in self.variables:
            raise InputError(f"{name} is already a variable. Choose another name.")
        system = {each: self.values(each) for each in self._names(variables)}
        return replace(self, fud=self.fud | Fud([Transform.from_rule(name, system, rule)]))

    def to_model(self) -> Model:
        """The defined variables as a bare fud, to save or to apply to other data."""
        if not self.fud:
            raise InputError("No variable has been defined. Call `define` first.")
        return Model.of_fud(self.history.encoding.select(self.fud.underlying), self.fud)

    def describe(self, variable: str) -> Description:
        """Say which columns a variable reads, and which of their values give each of its own."""
        self._names(variable)
        return describe(variable, self.fud, self.history.encoding)

    def histogram(self, variables: Names) -> Histogram:
        return self._count(self._view(variables))

    def shuffle_histogram(self, variables: Names, *, shuffles: int = 1, seed: int = 0) -> Histogram:
        """Shuffle each column on its own, then apply the fud; pooled, and resized to the table."""
        check_shuffles(shuffles)
        return self._count(self._view(variables).shuffled(shuffles, seed)).resize(len(self))

    def cartesian_histogram(self, variables: Names) -> Histogram:
        """The states of the columns beneath these variables that give each of their own states."""
        return self._count(self._view(variables).cartesian())

    def content_alignment(self, variables: Names, *, shuffles: int = 1, seed: int = 0) -> float:
        """The alignment, less the part that sparseness and shared inputs give a shuffle too."""
        names = self._names(variables)
        shuffle = self.shuffle_histogram(names, shuffles=shuffles, seed=seed)
        return self.histogram(names).alignment() - shuffle.alignment()

    def relative_entropy(self, variables: Names, *, shuffles: int = 1, seed: int = 0) -> float:
        """Against a shuffle resized to the volume of the columns beneath the variables."""
        names = self._names(variables)
        shuffle = self.shuffle_histogram(names, shuffles=shuffles, seed=seed)
        volume = self.volume(self.fud.underlying_of(names))
        return self.histogram(names).relative_entropy(shuffle, volume)

    def measure(
        self, variables: Names, label: Names | None = None, *, shuffles: int = 1, seed: int = 0
    ) -> dict[str, Any]:
        """The main measures of one tuple, as plain data. The volume is text: it may be huge."""
        labels = () if label is None else self._names(label)
        names = self._names(variables)
        if both := [name for name in names if name in labels]:
            raise InputError(f"{both[0]!r} is the label, so it cannot be in the tuple too.")
        joint = self.histogram(names + labels)
        sample = joint.reduce(names) if labels else joint
        alignment = sample.alignment()
        noise = self.shuffle_histogram(names, shuffles=shuffles, seed=seed).alignment()
        return {
            "events": len(self),
            "volume": f"{Decimal(sample.volume):f}",  # `str` refuses very long integers.
            "effective_states": len(sample),
            "entropy": sample.entropy(),
            "alignment": alignment,
            "content_alignment": alignment - noise,
            "label_entropy": joint.label_entropy(labels) if labels else None,
            "label_modal_size": joint.label_modal_size(labels) if labels else None,
        }

    def alignments(self, variables: Names | None = None) -> pd.DataFrame:
        """The alignment of every pair of variables, by default the columns, as a square frame."""
        import pandas as pd

        view = self._view(self.columns if variables is None else variables)
        names = list(view.system)
        return pd.DataFrame(tuples.pairwise_alignments(view, self.cluster), names, names)

    def aligned_tuples(
        self, variables: Names | None = None, *, top: int = 10, **limits: int | None
    ) -> list[Scored]:
        """The tuples of highest content alignment, best first.

        The limits that matter are `max_tuple_volume`, `beam_width`, `shuffles` and `seed`.
        """
        view = self._candidates(variables, self.reading.label_column or ())
        return tuples.aligned(view, self.cluster, top, limits, self.max_resident_events)

    def groups(
        self, variables: Names | None = None, *, top: int | None = None, **limits: int | None
    ) -> list[Scored]:
        """Take out the most aligned tuple, then the most aligned of the rest, and so on."""
        rest = list(self._candidates(variables, self.reading.label_column or ()).system)
        groups: list[Scored] = []
        while len(rest) > 1 and len(groups) != top:
            found = self.aligned_tuples(rest, top=1, **limits)
            if not found or found[0].score <= 0:
                break
            groups += found
            rest = [name for name in rest if name not in found[0].variables]
        return groups

    def conditional_tuples(
        self,
        label: Names,
        variables: Names | None = None,
        *,
        max_size: int = 3,
        beam_width: int = 10,
        top: int = 10,
    ) -> list[Scored]:
        """The tuples of at most `max_size` variables with the lowest label entropy, best first."""
        labels = self._names(label)
        candidates = list(self._candidates(variables, labels).system)
        search = tuples.Conditional(self._view([*candidates, *labels]), candidates, labels)
        return search.run(self.cluster, max_size, beam_width, top, self.max_resident_events)

    def submodels(
        self,
        label: Names,
        variables: Names | None = None,
        *,
        queries: Any = None,
        shuffles: int = 1,
        seed: int = 0,
        **limits: int,
    ) -> list[Submodel]:
        """The `conditional_tuples`, each with the figures that say whether it would generalise.

        `queries` is other data, which needs no label.
        """
        check_shuffles(shuffles)
        labels = self._names(label)
        found = [each.variables for each in self.conditional_tuples(labels, variables, **limits)]
        view = self._view([*(name for each in found for name in each)])
        joints = self._view([*view.system, *labels]).histograms(
            [each + labels for each in found], self.cluster
        )
        noises = view.shuffled(shuffles, seed).histograms(found, self.cluster)
        asked: list[Any] = [None] * len(found)
        if queries is not None:
            asked = self._view_of(queries, view.system).histograms(found, self.cluster)
        return [self._submodel(labels, *each) for each in zip(joints, noises, asked, strict=True)]

    def query_effectiveness(self, variables: Names, queries: Any) -> int:
        """The events of other data whose state of these variables occurs in this table."""
        names = self._names(variables)
        return _covered(self._count(self._view_of(queries, names)), self.histogram(names))

    def query(self, label: str, variables: Names, queries: Any) -> pd.DataFrame:
        """Answer each event of other data with the commonest label of its slice in this table.

        Where a state has not been seen, variables are dropped from the end until it has. The
        frame has the `prediction`, the number of variables `used`, and the slice's `events` and
        the `share` of them with that label.
        """
        names = self._names(variables)
        if label in names:
            raise InputError(f"{label} is the label, so it cannot also be asked about.")
        return answer(self.histogram([*names, label]), self._view_of(queries, names))

    def _submodel(
        self, labels: tuple[str, ...], joint: Histogram, noise: Histogram, asked: Histogram | None
    ) -> Submodel:
        sample, noise = joint.reduce(noise.variables), noise.resize(len(self))
        volume = self.volume(self.fud.underlying_of(sample.variables))
        return Submodel(
            variables=sample.variables,
            label_entropy=joint.label_entropy(labels),
            modal_fraction=joint.label_modal_size(labels) / len(self),
            content_alignment=sample.alignment() - noise.alignment(),
            relative_entropy=sample.relative_entropy(noise, volume),
            unshuffled=len(self) - _covered(sample, noise),
            query_effectiveness=None if asked is None else _covered(asked, sample),
        )

    def _names(self, variables: Names) -> tuple[str, ...]:
        encoding = self.history.encoding
        if not (names := as_names(variables)):
            raise InputError("Name at least one variable.")
        for name in names:
            if name not in self.fud and name not in encoding:
                if any(decision.column == name for decision in encoding.decisions):
                    encoding.index(name)  # Raises, saying why the column was left out.
                raise unknown_column(name, self.variables)
        return names

    def _view(self, variables: Names) -> View:
        return View.of(self.history, self.fud, self._names(variables))

    def _candidates(self, variables: Names | None, label: Names) -> View:
        names = {*self._names(self.variables if variables is None else variables)}
        if not (names := names.difference(as_names(label))):
            raise InputError("There is no variable to search apart from the label.")
        return self._view(sorted(names, key=name_order))

    def _view_of(self, data: Any, variables: Names) -> View:
        """Some variables of other data, encoded and derived as they are here."""
        fud = self.fud.dependents(variables)
        encoding = self.history.encoding.select(self.fud.underlying_of(variables))
        reading = replace(self.reading, label=None, labels=None, ignore=(), keep=(), every=1)
        history = load_history(data, reading, cluster=self.cluster, encoding=encoding)
        return View.of(*name_unseen(history, fud), variables)

    def _count(self, view: View) -> Histogram:
        return view.histograms([list(view.system)], self.cluster)[0]


def _covered(histogram: Histogram, by: Histogram) -> int:
    return round((histogram * by.effective()).size)
