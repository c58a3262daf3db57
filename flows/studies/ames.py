"""Cliff McCartney's analysis of Dean De Cock's Ames house prices (greenlake.co.uk).

It uses Kaggle's split into training and test houses, and a bucketing of its own. That bucketing is
kept here, faults and all, because the published figures depend on it.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from alignflow.encoding.spelling import MISSING, value_order
from alignflow.flows.studies import figures
from alignflow.flows.studies.downloads import DataSet
from alignflow.flows.studies.figures import Figure, Figures, Study, listed
from alignflow.model import Model
from alignflow.pipeline.result import Result
from alignflow.pipeline.table import Table

DATA = DataSet(
    "ames",
    {
        "train.csv": "1e18addf81e5e4d347cc17ee6075bbe4a42b7fa26b9e5b063e8f692a5f929d41",
        "test.csv": "8fdd3d829d4d986b58f845c9553b225e67dd8383624d90fb6ca1d4bed5798c1e",
    },
    advice="With a Kaggle account, download train.csv and test.csv from https://www.kaggle.com/c/"
    "house-prices-advanced-regression-techniques/data into DIR/ames, and pass --data DIR.",
)
LABEL = "SalePriceB"
_BUCKETS, _FEW_VALUES, _MANY_ZEROS = 20, 16, 100


class Houses(NamedTuple):
    """All houses, the training ones first, and the prices of those. Every cell is text."""

    joint: pd.DataFrame
    prices: pd.Series

    @property
    def train(self) -> pd.DataFrame:
        return self.joint[: len(self.prices)].join(self.prices)

    @property
    def test(self) -> pd.DataFrame:
        return self.joint[len(self.prices) :]

    def table(self, events: pd.DataFrame, model: Model | None = None) -> Table:
        """Some of the houses, whose columns keep all the values that they have in any."""
        values = {name: sorted(set(cells), key=value_order) for name, cells in self.joint.items()}
        return Table.read(events, model, values=values, as_is=True)


def read(folder: Path) -> Houses:
    """The Kaggle files. Only in a column of numbers does `NA` mean missing."""
    train, test = (
        pd.read_csv(folder / name, dtype=str, keep_default_na=False).drop(columns="Id")
        for name in DATA.digests
    )
    prices = train.pop("SalePrice")
    joint = pd.concat([train, test], ignore_index=True)
    numeric = [name for name in joint if _is_numeric(joint[name].replace("NA", MISSING))]
    joint[numeric] = joint[numeric].replace("NA", MISSING)
    return Houses(joint, prices)


def bucketed(houses: Houses) -> Houses:
    """Bucket every numeric column that has many values, adding B to its name."""
    columns = [_bucket(cells, len(houses.prices)) for _, cells in houses.joint.items()]
    return Houses(pd.concat(columns, axis=1), _bucket(houses.prices, len(houses.prices)))


def _bucket(cells: pd.Series, training: int) -> pd.Series:
    """Replace each number by the largest of its bucket. Missing counts as the least number."""
    if not _is_numeric(cells) or cells.nunique() <= _FEW_VALUES:
        return cells
    numbers = cells.replace(MISSING, "-1").astype(int).to_numpy()
    apart = (numbers == 0) & (np.count_nonzero(numbers[:training] == 0) > _MANY_ZEROS)
    ordered = np.sort(numbers[~apart])
    step = len(ordered) // _BUCKETS
    edges = np.append(ordered[step - 1 :: step], ordered[-1])
    tops = np.where(apart, 0, edges[np.searchsorted(edges, numbers)])
    return pd.Series(tops, name=f"{cells.name}B").astype(str).replace("-1", MISSING)


def _is_numeric(cells: pd.Series) -> bool:
    return all(cell.isdigit() or cell == MISSING for cell in cells.unique())


def _joint(folder: Path) -> Any:
    return bucketed(read(folder)).joint


def _sample(folder: Path) -> Figures:
    raw = read(folder)
    houses = bucketed(raw)
    train, joint = houses.table(houses.train), houses.table(houses.joint)
    yield Figure("training events", 1460, len(train))
    yield Figure("distinct prices", 663, raw.prices.nunique())
    yield Figure("distinct houses after bucketing", 2916, len(joint.histogram(joint.columns)))
    yield Figure("mean valency", 8.421853, train.volume(train.columns) ** (1 / len(train.columns)))
    yield Figure(f"entropy of {LABEL}", 2.994807, train.histogram(LABEL).entropy())
    yield from figures.alignments(
        train,
        {
            "GarageYrBltB YearBuiltB": 2465.5153,
            "YearBuiltB YearRemodAddB": 1978.2350,
            "Foundation Neighborhood": 633.2999,
        },
    )
    yield from figures.content_alignments(
        train,
        {
            "GarageYrBltB YearBuiltB": 2316.3,
            "ExterQual Exterior1st Exterior2nd": 2183.8,
            "1stFlrSFB TotalBsmtSFB Utilities": 1669.6,
            "BsmtQual FireplaceQu Fireplaces Foundation": 1480.6,
            "MasVnrAreaB MasVnrType OverallQual": 1014.1,
        },
    )
    [best] = train.aligned_tuples(joint.columns, top=1, max_tuple_volume=1460, shuffles=1)
    yield Figure("the highest of these, beside our search's", 2316.3, best.score, "shuffle")


def _prices(folder: Path) -> Figures:
    houses = bucketed(read(folder))
    train = houses.table(houses.train)
    published = {1: 2.368809, 3: 0.158390, 4: 0.017264, 5: 0.003798, 7: 0}
    yield from figures.least_label_entropies(train, LABEL, published, 60)
    for names, answered, relative in (
        ("GrLivAreaB", 1459, 0),
        ("BsmtUnfSFB GrLivAreaB", 1395, 202.1),
        ("BsmtUnfSFB GrLivAreaB LotAreaB", 369, 3816.4),
        ("BsmtUnfSFB GarageAreaB GrLivAreaB LotAreaB", 65, 8604.0),
    ):
        effectiveness = train.query_effectiveness(names.split(), houses.test)
        yield Figure(f"query effectiveness of {listed(names)}", answered, effectiveness)
        ours = train.relative_entropy(names.split())
        yield Figure(f"relative entropy of {listed(names)}", relative, ours, "shuffle")


def _model(folder: Path, result: Result) -> Figures:
    houses = bucketed(read(folder))
    published = {
        "summed alignment": 26139.0,
        "summed density": 11161.1,
        "fuds": 20,
        "columns read": 54,
        "induced variables": 524,
        "outputs of the nullable fud": 198,
        "classes": 244,
        "derived entropy": 4.673620,
    }
    yield from figures.model_figures(result, houses.table(houses.joint, result.model), published)
    entropies = [2.637230, 2.228412, 1.689515, 1.205609, 0.799606, 0.526577, 0.349484]
    train = houses.table(houses.train, result.model)
    yield from figures.least_label_entropies(train, LABEL, dict(enumerate(entropies, 1)), 20)


STUDY = Study(
    DATA,
    {"The sample": _sample, "Prices without a model": _prices},
    _joint,
    {"classic": "2919,8,2919,50,250,5,2919,1,20,10,5", "as_is": True},
    _model,
)
