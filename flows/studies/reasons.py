"""Reasons for boosted trees on Ames house prices, beside the figures of PyXAI 2.0.1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from alignflow.errors import InputError
from alignflow.flows.studies import ames
from alignflow.flows.studies.figures import Figure, Figures, Kind, Place, StagedStudy
from alignflow.reasons import Goal, Reason, Theory, TreeExplainer, load_trees
from alignflow.reasons.explain import explain
from alignflow.storage import files

CASES = 20
GOAL = Goal(within=0.1)
BINARY = {"Street": "Pave", "CentralAir": "Y"}
_NUMBERED_LEVELS = ("MSSubClass", "OverallQual", "OverallCond")


class Houses(NamedTuple):
    """The columns that have no NA in either Kaggle file. Every fourth house is held out."""

    attributes: pd.DataFrame
    prices: pd.Series

    @classmethod
    def read(cls, folder: Path) -> "Houses":
        train, test = (pd.read_csv(folder / name, index_col="Id") for name in ames.DATA.digests)
        whole = [name for name in test if train[name].notna().all() and test[name].notna().all()]
        flags = {name: (train[name] == level).astype(int) for name, level in BINARY.items()}
        return cls(train[whole].assign(**flags), train["SalePrice"])

    @property
    def held_out(self) -> Any:
        return self.prices.index % 4 == 0

    @property
    def cases(self) -> pd.DataFrame:
        return self.attributes[self.held_out][:CASES]

    @property
    def categorical(self) -> list[str]:
        return [*self.attributes.select_dtypes(exclude="number"), *_NUMBERED_LEVELS]

    @property
    def coded(self) -> pd.DataFrame:
        """Each categorical column replaced, where it stands, by an indicator for each level."""
        parts = (
            pd.get_dummies(cells, prefix=name) if name in self.categorical else cells
            for name, cells in self.attributes.items()
        )
        return pd.concat(parts, axis=1).astype(float)

    def boosted(self) -> Any:
        """XGBoost with its default settings."""
        try:
            from xgboost import XGBRegressor
        except ImportError:
            raise InputError("This study trains XGBoost. Install alignflow[xgboost].") from None
        return XGBRegressor(n_jobs=1).fit(self.coded[~self.held_out], self.prices[~self.held_out])

    def explainer(self, model: Any) -> TreeExplainer:
        trees = load_trees(model)
        return TreeExplainer(trees, Theory.infer(trees, [*self.attributes], binary=BINARY))


def boosted_trees(place: Place) -> Figures:
    houses = Houses.read(place.data)
    model = houses.boosted()
    explainer = houses.explainer(model)
    cells = explainer.encode(houses.cases)
    direct, shorter = explainer.direct(cells), [*filter(None, explainer.shorter(cells, GOAL))]
    yield Figure("variables", 978, len(explainer.tests))
    yield Figure("attributes tested", 44, len(explainer.scales))
    yield Figure("prediction for the first case", 158241.68, direct[0].prediction)
    yield from _lengths("direct", direct, (311, 328.5, 344), (40, 42, 43))
    yield from _lengths("within 10%", shorter, (42, 46, 48), (33, 37, 40), "search")
    checks = (
        explainer.check(row, r.conditions, GOAL) for row, r in zip(cells, shorter, strict=True)
    )
    yield Figure("shorter reasons proved", CASES, sum(each.status == "proved" for each in checks))
    files.write_bytes(files.join(place.out, "xgboost.json"), model.get_booster().save_raw("json"))
    files.write_bytes(files.join(place.out, "cases.csv"), houses.cases.to_csv().encode())
    _write(place, houses, shorter)


def trained_model(place: Place) -> Figures:
    from alignflow.learning.train import train

    houses = Houses.read(place.data)
    rows = houses.attributes.join(houses.prices)[~houses.held_out]
    run = files.join(place.out, "run")
    model = train(rows, run, label="SalePrice", log=True, overwrite=place.overwrite).model
    shorter = explain(model, houses.cases, within=GOAL.within)
    for name, reasons in (
        ("direct", explain(model, houses.cases)),
        ("within 10%", shorter),
        ("for the slice", explain(model, houses.cases, slice=True, shorter=True)),
    ):
        median = np.median([len(reason.conditions) for reason in reasons])
        yield Figure(f"{name}: median conditions", None, median, "induced")
    _write(place, houses, shorter)


def _lengths(
    name: str,
    reasons: Sequence[Reason],
    literals: Sequence[float],
    conditions: Sequence[int],
    kind: Kind = "exact",
) -> Figures:
    for part, published in (("literals", literals), ("conditions", conditions)):
        ours = np.quantile([len(getattr(reason, part)) for reason in reasons], [0, 0.5, 1])
        for which, *figures in zip(("fewest", "median", "most"), published, ours, strict=True):
            yield Figure(f"{name}: {which} {part}", figures[0], figures[1], kind)


def _write(place: Place, houses: Houses, reasons: Sequence[Reason]) -> None:
    pairs = zip(houses.cases.index, reasons, strict=True)
    text = "".join(f"House {name}, ${r.prediction:,.0f} within 10%: {r}\n\n" for name, r in pairs)
    files.write_bytes(files.join(place.out, "reasons.txt"), text.encode())


STUDY = StagedStudy(ames.DATA, {"Boosted trees": boosted_trees, "Trained model": trained_model})
