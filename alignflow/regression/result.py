"""All that a regression found, as records, as JSON and as a run directory."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alignflow.pipeline.rows import open_rows
from alignflow.reading import Reading
from alignflow.regression.design import Design, Floats
from alignflow.regression.diagnostics import Diagnostics
from alignflow.regression.evaluation import Evaluation
from alignflow.regression.fit import Fit
from alignflow.regression.moments import Columns
from alignflow.regression.selection import Screening
from alignflow.storage import model_file
from alignflow.storage.files import Location
from alignflow.storage.run import Run

LITTLE_SUPPORT = 10
_VERSION = 1
_PLAIN = Reading()


@dataclass(frozen=True, eq=False)
class Choice:
    """Which columns each model has, and how they were chosen.

    Attributes:
        removed: by each backward search, in order.
        frequencies: how often the LASSO kept each column, over random halves of the rows.
        false_selections: Meinshausen and Buehlmann's bound on how many stable columns are noise.
        support: for each column, the rows that differ from its commonest value.
        unusable: columns that are `constant`, `below_min_support` or `dependent` on earlier ones.
    """

    models: Mapping[str, Columns]
    screening: Screening
    removed: Mapping[str, list[int]]
    rankings: Mapping[str, Columns]
    frequencies: Floats
    false_selections: float
    support: NDArray[np.int64]
    unusable: Mapping[str, Columns]


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    """Several fits of one design. The final one, which is examined and predicts, is `bic`.

    Attributes:
        factor: what the final model's predictions are multiplied by; 1 without smearing.
        skipped: the training rows that have no label.
    """

    design: Design
    choice: Choice
    fits: Mapping[str, Fit]
    factor: float
    diagnostics: Diagnostics
    evaluation: Evaluation
    skipped: int

    @property
    def final(self) -> Fit:
        return self.fits["bic"]

    def columns(self, model: str = "bic") -> list[str]:
        return self._named(self.fits[model].columns)

    def errors(self, model: str = "bic") -> dict[str, float]:
        """RMSE, MAE and MAPE, on the held-out rows if there were any."""
        return self.evaluation.losses.errors(model)

    def predict(self, data: Any, reading: Reading = _PLAIN, *, model: str = "bic") -> Floats:
        """The label of each row of any data. Only the final model's is ever smeared."""
        design, fit = self.design, self.fits[model]
        inputs = design.encoding.select(n for n in design.encoding.names if n != design.label)
        with open_rows(data, reading, encoding=inputs) as rows:
            parts = [fit.predict(design.matrix(shard.rows.load())) for shard in design.shards(rows)]
        return design.respond(np.concatenate(parts)) * (self.factor if model == "bic" else 1)

    def effect(self, column: str, step: float = 1) -> float:
        """What a step in a column adds to the prediction: in percent under `log`."""
        change = step * float(self.final.slopes[self.columns().index(column)])
        return 100 * math.expm1(min(change, 700)) if self.design.log else change

    def coefficients(self) -> list[dict[str, Any]]:
        """The final model's columns, the weightiest first."""
        own, names = self.final.columns, self.columns()
        fields: dict[str, Any] = {"column": names, "effect": map(self.effect, names)}
        fields |= self.final.coefficients()
        fields |= {"support": self.choice.support[own], "stability": self.choice.frequencies[own]}
        rows = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
        return sorted(rows, key=lambda row: -abs(row["standardised"]))

    def little_support(self) -> dict[str, int]:
        """The final model's columns whose coefficients rest on very few rows."""
        pairs = zip(self.columns(), self.choice.support[self.final.columns].tolist(), strict=True)
        return {name: rows for name, rows in pairs if rows < LITTLE_SUPPORT}

    def to_json(self) -> dict[str, Any]:
        choice, evaluation = self.choice, self.evaluation
        record = {
            "version": _VERSION,
            "label": self.design.label,
            "log": self.design.log,
            "columns": len(self.final.columns),
            **self.errors(),
            "errors_on": "held-out rows" if evaluation.held_out else "training rows",
            "rows": {"training": self.final.rows, "unlabelled": self.skipped},
            "scored_rows": evaluation.losses.rows,
            "unseen": evaluation.unseen,
            "mape_by_third": evaluation.mape_by_third(),
            "models": {name: self._model_json(name) for name in self.fits},
            "intercept": self.final.intercept,
            "factor": self.factor,
            "coefficients": self.coefficients(),
            "little_support": self.little_support(),
            "diagnostics": self.diagnostics.to_json(),
            "design": {
                "columns": len(self.design.names),
                "reference_levels": self.design.references,
                "gaps_filled_with": self.design.means,
                **{fault: self._named(own) for fault, own in choice.unusable.items()},
            },
            "penalty": choice.screening.penalty,
            "removed": {name: self._named(own) for name, own in choice.removed.items()},
            "shared_by_rankings": {
                f"{left} and {right}": len({*choice.rankings[left]} & {*choice.rankings[right]})
                for left, right in combinations(choice.rankings, 2)
            },
            "stability": {
                "frequencies": dict(zip(self.design.names, choice.frequencies, strict=True)),
                "false_selections_at_most": choice.false_selections,
            },
        }
        # Through text, so that NumPy's numbers become Python's, and undefined ones None.
        text = json.dumps(record, default=lambda number: number.item())
        return dict(json.loads(text, parse_constant=lambda _: None))

    def save(self, out: Location, *, overwrite: bool = False) -> None:
        """Write a run directory: `regression.json`, the plots, and any induced model."""
        from alignflow.regression.plots import draw

        results = {"regression.json": json.dumps(self.to_json(), indent=2).encode()}
        run, job = Run(out), {"figures": hashlib.sha256(results["regression.json"]).hexdigest()}
        if overwrite or not run.holds(job):
            results |= draw(self)
            if self.design.induced:
                results[model_file.MODEL_FILE] = model_file.dumps(self.design.induced.model)
            run.write({"job": job}, results, overwrite)

    def _model_json(self, name: str) -> dict[str, Any]:
        record = self.fits[name].to_json() | self.errors(name) | {"selected": self.columns(name)}
        if self.evaluation.held_out and name != "bic":
            gaps = self.evaluation.losses.difference(name, "bic")
            record["less_bic"] = {measure: gap._asdict() for measure, gap in gaps.items()}
        return record

    def _named(self, columns: Iterable[Any]) -> list[str]:
        return [self.design.names[column] for column in columns]

    def __repr__(self) -> str:
        rows = "held-out" if self.evaluation.held_out else "training"
        error = self.errors()["rmse"]
        return f"Regression({len(self.final.columns)} columns, {rows} RMSE {error:.6g})"
