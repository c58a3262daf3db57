"""Steven Wilson's regression study of Ames house prices, and our models measured against it."""

from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from alignflow.flows.studies import cleaning
from alignflow.flows.studies.cleaning import ID, LABEL
from alignflow.flows.studies.figures import Figure, Figures, Place, StagedStudy
from alignflow.regression.accuracy import Difference, Losses
from alignflow.regression.design import Floats
from alignflow.regression.regress import regress
from alignflow.regression.result import Regression
from alignflow.storage import files

OTHER_SPLITS = 10
BASELINE = "baseline"
_OURS = "AlignmentRegressor"
_OPTIONS: dict[str, Any] = {"label": LABEL, "log": True, "id": ID, "workers": 1}
_GAP = "{:+,.0f} ({:+,.0f} to {:+,.0f})"
_TYPES = ("MS_SubClass=category",)
_BOOSTING = {"learning_rate": 0.03, "max_depth": 4, "subsample": 0.8, "colsample_bytree": 0.5}


@lru_cache(maxsize=1)
def _houses(folder: Path) -> pd.DataFrame:
    return cleaning.clean(cleaning.read(folder))


def baseline(train: pd.DataFrame, test: pd.DataFrame, **options: Any) -> Regression:
    return regress(train, test=test, types=_TYPES, **_OPTIONS, **options)


def cleaned(place: Place) -> Figures:
    houses = _houses(place.data)
    train, test = cleaning.split(houses)
    yield Figure("sales", 2930, len(cleaning.read(place.data)))
    yield Figure("sales after cleaning", 2728, len(houses))
    yield Figure("predictors", 77, len(houses.columns) - 2)
    yield Figure("training rows", 2182, len(train))
    yield Figure("test rows", 546, len(test))
    for name, rows in (("train", train), ("test", test)):
        files.write_bytes(files.join(place.out, f"{name}.csv"), rows.to_csv(index=False).encode())


def selection(place: Place) -> Figures:
    train, test = cleaning.split(_houses(place.data))
    run = files.join(place.out, "run")
    result = baseline(train, test, out=run, overwrite=place.overwrite, group="Sale_Condition")
    for model, columns in (("lasso", 62), ("aic", 59), ("bic", 45)):
        yield Figure(f"columns after {model.upper()}", columns, len(result.columns(model)))
    for measure, figure in (("rmse", 21134), ("mae", 12901), ("mape", 7.7)):
        yield Figure(f"test {measure.upper()}", figure, result.errors()[measure])
    gap = result.evaluation.losses.difference("bic", "lasso")["rmse"]
    for name, figure, ours in zip(("", ", 2.5%", ", 97.5%"), (694, -232, 1760), gap, strict=True):
        yield Figure(f"RMSE of BIC less LASSO{name}", figure, ours)
    found = result.diagnostics
    yield Figure("rows with leverage 1", 2, len(found.leverage_one))
    yield Figure("largest other leverage", 0.32, found.largest_other_leverage)
    yield Figure("largest finite Cook's distance", 0.22, found.influential[0]["cook"])
    yield Figure("Breusch-Pagan statistic", None, found.breusch_pagan["statistic"])
    pair = regress(train[[ID, "Overall_Qual", "Gr_Liv_Area", LABEL]], test=test, **_OPTIONS)
    yield Figure("two-variable test RMSE", 35519, pair.errors("all")["rmse"])
    yield Figure("two-variable test MAPE", 14.9, pair.errors("all")["mape"])


def rankings(place: Place) -> Figures:
    """Here the study takes its levels from all the sales, in source order and ignoring case."""
    sales, houses = cleaning.read(place.data), _houses(place.data)
    parts = []
    for name, cells in houses.items():
        if name in cleaning.nominal(houses):
            levels = sorted(sales[name].dropna().unique(), key=_ignoring_case)
            coded = cells.astype(pd.CategoricalDtype(levels))
            cells = pd.get_dummies(coded, prefix=name, drop_first=True, dtype=int)
        parts.append(cells)
    train, test = cleaning.split(pd.concat(parts, axis=1))
    result = regress(train, test=test, keep=[*train], **_OPTIONS)
    yield Figure("design columns", 221, len(result.design.names))
    yield Figure("dependent columns", 9, len(result.choice.unusable["dependent"]))
    yield Figure("independent columns", 207, len(result.columns("all")))
    errors = {name: result.errors(f"top by {name}")["rmse"] for name in result.choice.rankings}
    for name, error in errors.items():
        yield Figure(f"test RMSE of the top 20 by {name}", None, error)
    least, middle, most = sorted(errors.values())
    yield Figure("span of the three RMSEs", 4048, most - least)
    yield Figure("gap between the closest two", 941, middle - least)
    shared = result.to_json()["shared_by_rankings"]
    yield Figure("columns that the closest two share", 13, shared["correlation and lasso entry"])
    yield Figure("columns that the furthest two share", 5, shared["correlation and coefficient"])


def _ignoring_case(level: str) -> str:
    return level.zfill(3) if level.isdecimal() else level.lower()


def contenders(houses: pd.DataFrame, seed: int | None) -> dict[str, Floats]:
    """Each model's prices for the test rows of one split. Nothing is tuned on those rows."""
    from alignflow.estimators import AlignmentRegressor

    train, test = cleaning.split(houses, seed)
    linear, target = baseline(train, test, induce=True), np.log(train[LABEL])
    prices = {
        BASELINE: linear.predict(test, model="bic, source only"),
        "baseline with induced features": linear.predict(test),
        "induced features alone": linear.predict(test, model="bic, induced only"),
    }
    predictors = houses.drop(columns=[ID, LABEL])
    for name, regressor in (
        (_OURS, AlignmentRegressor()),
        (f"{_OURS}, no induction", AlignmentRegressor(decompositions=0)),
    ):
        regressor.fit(predictors.loc[train.index], target)
        prices[name] = np.exp(regressor.predict(predictors.loc[test.index]))
    prices[f"{_OURS} and baseline"] = np.sqrt(prices[_OURS] * prices[BASELINE])
    if find_spec("xgboost"):
        from xgboost import XGBRegressor

        coded = pd.get_dummies(predictors, drop_first=True, dtype=float)
        trees = XGBRegressor(n_estimators=1000, n_jobs=1, random_state=0, **_BOOSTING)
        trees.fit(coded.loc[train.index], target)
        prices["boosted trees (XGBoost)"] = np.exp(trees.predict(coded.loc[test.index]))
    return prices


def comparison(place: Place) -> Figures:
    houses, losses = _houses(place.data), []
    for seed in (None, *range(OTHER_SPLITS)):
        losses.append(Losses.of(cleaning.split(houses, seed)[1][LABEL], contenders(houses, seed)))
    own, *others = losses
    lines = [
        "| Test RMSE, $ | Study's split | Less baseline | Mean of the others | Less baseline |",
        "|---|--:|--:|--:|--:|",
    ]
    for model in own.models:
        errors = np.array([[each.errors(m)["rmse"] for m in (model, BASELINE)] for each in others])
        results = {
            "study's split": (own.errors(model)["rmse"], own.difference(model, BASELINE)["rmse"]),
            f"{len(others)} others": (errors[:, 0].mean(), _mean_gap(errors[:, 0] - errors[:, 1])),
        }
        cells = [model]
        for splits, (error, gap) in results.items():
            yield Figure(f"{model}: RMSE, {splits}", None, error)
            if model != BASELINE:
                yield Figure(f"{model}: less baseline, {splits}", None, gap[0], interval=gap[1:])
            cells += [f"{error:,.0f}", _GAP.format(*gap) * (model != BASELINE)]
        lines.append(f"| {' | '.join(cells)} |")
    files.write_bytes(files.join(place.out, "comparison.md"), "\n".join([*lines, ""]).encode())


def _mean_gap(gaps: Floats) -> Difference:
    """The splits share rows, so the variance has Nadeau and Bengio's correction for 4 to 1."""
    spread = np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + 1 / 4))
    margin = special.stdtrit(len(gaps) - 1, 0.975) * spread
    return Difference(gaps.mean(), gaps.mean() - margin, gaps.mean() + margin)


STUDY = StagedStudy(
    cleaning.DATA,
    {"Cleaning": cleaned, "Selection": selection, "Rankings": rankings, "Comparison": comparison},
)
