"""What an induction gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from alignflow.model import Model
from alignflow.pipeline.summation import Summation
from alignflow.storage.history import History

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Result:
    """A model and its scores. `to_pandas` gives the tree as a table.

    Attributes:
        summation: the scores on the training events, which flatter the model.
        test: the scores on held-out events, if there were any.
        run: the run directory, if one was asked for.
        notes: what was decided about the columns and limits, and why a model is empty.
        seconds: the wall time of each stage.
        candidates: the tuples scored in finding the model's fuds.
        history: the encoded training data, if it was held in memory. A report describes it.
    """

    summation: Summation
    test: Summation | None
    run: str | None
    notes: tuple[str, ...]
    seconds: Mapping[str, float]
    candidates: int
    history: History | None = None

    @property
    def model(self) -> Model:
        return self.summation.model

    @property
    def fingerprint(self) -> str:
        return self.model.fingerprint

    @property
    def events(self) -> int:
        return self.summation.events

    @property
    def fuds(self) -> int:
        return len(self.model.decomposition)

    @property
    def alignment(self) -> float:
        """Summed over the tree, on the training events."""
        return self.summation.alignment

    @property
    def density(self) -> float:
        """Summed over the tree, on the training events."""
        return self.summation.density

    def to_json(self) -> dict[str, Any]:
        totals = ("events", "unseen", "alignment", "density")
        return {
            **{name: getattr(self, name) for name in ("events", "fuds", "alignment", "density")},
            "scored_on": "training",
            "test": self.test and {name: getattr(self.test, name) for name in totals},
            "fingerprint": self.fingerprint,
            "limits": dict(self.model.limits),
            "candidates": self.candidates,
            "seconds": dict(self.seconds),
            "run": self.run,
            "notes": list(self.notes),
        }

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each fud: its training scores, its evidence and any held-out scores."""
        import pandas as pd

        frame = self.summation.to_arrow().to_pandas().astype({"parent": "Int64"})
        frame = frame.join(pd.DataFrame([node.evidence for node in self.model.decomposition]))
        if self.test:
            scores = self.test.to_arrow().select(["events", "alignment", "density"]).to_pandas()
            frame = frame.join(scores.add_prefix("test_"))
        return frame.set_index("fud")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, such as a fitted estimator's, must not carry the training data."""
        return vars(self) | {"history": None}

    def _repr_html_(self) -> str:
        from alignflow.report.page import Report

        return Report(self)._repr_html_()

    def __repr__(self) -> str:
        test = f", held-out density {self.test.density:,.1f}" if self.test else ""
        return (
            f"Result({self.fuds} fuds from {self.events:,} events, "
            f"training density {self.density:,.1f}{test})"
        )
