"""A model: everything that is needed to apply a decomposition to raw rows."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from alignflow.encoding import Encoding
from alignflow.errors import InputError
from alignflow.model.conversions import nullable_fud, reduced_decomposition
from alignflow.model.decomposition import Decomposition, Node
from alignflow.model.fud import Fud

if TYPE_CHECKING:
    from alignflow.model.readout import Readout


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A decomposition with the encoding of the columns beneath it.

    Attributes:
        limits: those of the search that found it.
        label: the column that the nodes' `label_counts` count.
        bare: whether this is a single fud, such as a hand-written one, rather than a tree.
        readout: what predicts the label, if the model was trained to.
    """

    encoding: Encoding
    decomposition: Decomposition
    limits: Mapping[str, Any] = field(default_factory=dict)
    label: str | None = None
    bare: bool = False
    readout: Readout | None = None

    def __post_init__(self) -> None:
        for node in chain(*self._trees):
            if clash := next((name for name in node.fud.defined if name in self.encoding), None):
                raise InputError(f"{clash} is both a column and a variable that the model defines")
            for name in node.fud.underlying:
                if node.fud.valencies[name] != self.encoding[name].valency:
                    raise InputError(f"fud {node.id} does not fit the values of column {name}")
        if self.label is not None:
            self.encoding.index(self.label)
        if self.bare and len(self.decomposition) != 1:
            raise InputError("a bare fud must be the only node")
        if self.readout:
            self.readout.check(self.encoding, self.label)

    @property
    def _trees(self) -> list[Decomposition]:
        slicings = self.readout.slicings if self.readout else ()
        return [self.decomposition, *(slicing.tree for slicing in slicings)]

    @classmethod
    def of_fud(cls, encoding: Encoding, fud: Fud) -> Model:
        return cls(encoding, Decomposition([Node(fud)]), bare=True)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the model reads. Data needs no others."""
        read = {name for node in self.decomposition for name in node.fud.underlying}
        return tuple(name for name in self.encoding.names if name in read)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction reads."""
        if not self.readout:
            return self.columns
        sliced = (slicing.columns for slicing in self.readout.slicings)
        read = set(chain(self.columns, self.readout.columns, *sliced))
        return tuple(name for name in self.encoding.names if name in read)

    @cached_property
    def fud(self) -> Fud:
        """The model as one fud: the nullable fud of a tree, or a bare fud itself."""
        return self.decomposition[0].fud if self.bare else nullable_fud(self.decomposition)

    def reduced(self) -> Model:
        """A much smaller model, in which each fud keeps only its first derived variable.

        This needs the nodes' events, which induction and summation record.
        """
        sizes = [node.events for node in self.decomposition if node.events is not None]
        if len(sizes) < len(self.decomposition):
            raise InputError("This model has no counts. Reduce `score(model, data).model` instead.")
        return Model(self.encoding, reduced_decomposition(self.decomposition, sizes), self.limits)

    def values(self, variable: str) -> tuple[str, ...]:
        """The values of a column, or of a variable that a node defines."""
        union = self.decomposition.union
        return (union[variable] if variable in union else self.encoding[variable]).values

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the encoding, the transforms, the tree and any read-out; not of counts.

        Model files are checked against it, so its recipe is part of their format.
        """
        encoding = json.dumps(self.encoding.to_json(decisions=False), sort_keys=True)
        digest = hashlib.sha256(encoding.encode())
        for node in chain(*self._trees):
            heads = [(each.name, each.underlying, each.values) for each in node.fud]
            digest.update(json.dumps([node.parent, node.state, heads]).encode())
            for transform in node.fud:
                digest.update(transform.table.tobytes())
        for part in self.readout.content() if self.readout else ():
            digest.update(part)
        return digest.hexdigest()

    def _repr_html_(self) -> str:
        from alignflow.report.page import Report

        return Report(self)._repr_html_()

    def __repr__(self) -> str:
        return (
            f"Model({len(self.decomposition)} fuds over {len(self.columns)} columns, "
            f"{self.fingerprint[:12]})"
        )
