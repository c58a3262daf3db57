"""What the training rows say about a fit: leverage, influence and the spread of its residuals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import special

from alignflow.cluster import Cluster
from alignflow.encoding.cells import Cells
from alignflow.encoding.spelling import MISSING
from alignflow.regression.design import Design, Floats, Shard
from alignflow.regression.fit import Fit
from alignflow.regression.moments import deal

SAMPLE_ROWS = 100_000
_EXACT = 1 - 1e-8
_INFLUENTIAL = 5

Points = Mapping[str, NDArray[Any]]
"""Some rows: `row`, `group`, `fitted`, `residual`, `leverage`, `standardised` and `cook`."""


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """Everything is exact but `points`, and the figures drawn from it, past `SAMPLE_ROWS` rows.

    Attributes:
        points: every row, or a random sample. A row of leverage 1 has NaN for the last two fields.
        leverage_one: the rows that are fitted exactly, whatever their label.
        influential: the other rows with the largest Cook's distances.
        breusch_pagan: the studentised statistic, its degrees of freedom and its p-value.
        smearing: under `log`, the factor that turns a predicted median into a mean.
    """

    points: Points
    leverage_one: list[Any]
    influential: list[dict[str, Any]]
    largest_other_leverage: float
    breusch_pagan: dict[str, float]
    smearing: float | None

    def quantiles(self) -> tuple[Floats, Floats]:
        """Those of the normal distribution, and the standardised residuals in order."""
        ordered = np.sort(self.points["standardised"][self.points["leverage"] <= _EXACT])
        return special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered)), ordered

    def by_group(self) -> dict[str, Floats]:
        """The residuals of each group, if a column was named for that."""
        groups = self.points.get("group", np.empty(0))
        return {name: self.points["residual"][groups == name] for name in sorted({*groups})}

    def to_json(self) -> dict[str, Any]:
        ordered = self.quantiles()[1]
        shares = {"min": 0, "q01": 0.01, "median": 0.5, "q99": 0.99, "max": 1}
        return {name: value for name, value in vars(self).items() if name != "points"} | {
            "sampled_rows": len(self.points["row"]),
            "standardised_residuals": {k: np.quantile(ordered, q) for k, q in shares.items()},
            "spread_by_group": {name: _spread(each) for name, each in self.by_group().items()},
        }


class _Part(NamedTuple):
    sample: Points
    notable: Points
    sums: Floats
    """Of squared residuals times each scaled column, of fourth powers, and of exponentials."""


def diagnose(
    design: Design,
    fit: Fit,
    shards: Sequence[Shard],
    cluster: Cluster,
    tags: Mapping[str, str],
    seed: int,
) -> Diagnostics:
    """One pass over the training rows. `tags` may name columns to use as `row` and `group`."""
    parts = cluster.map(partial(_inspect, design, fit, tags, seed), shards)
    sample, notable = joined([p.sample for p in parts]), joined([p.notable for p in parts])
    means = np.sum([part.sums for part in parts], axis=0) / fit.rows
    shared, spread = means[:-2], means[-2] - (fit.rss / fit.rows) ** 2
    statistic = fit.rows * shared @ fit.inverse @ shared / spread if spread > 0 else 0.0
    exact, freedom = notable["leverage"] > _EXACT, len(fit.columns)
    worst = np.argsort(-notable["cook"], kind="stable")[: min(_INFLUENTIAL, np.sum(~exact))]
    fields = ("row", "cook", "leverage", "standardised")
    return Diagnostics(
        sample,
        notable["row"][exact].tolist(),
        [{field: notable[field].item(row) for field in fields} for row in worst],
        float(notable["leverage"][~exact].max()),
        {"statistic": statistic, "df": freedom, "p": special.chdtrc(freedom, statistic)},
        float(means[-1]) if design.log else None,
    )


def sampled(first: int, count: int, total: int, seed: int) -> NDArray[np.bool_]:
    """Which of some consecutive rows are in a random sample of at most about `SAMPLE_ROWS`."""
    return np.asarray(deal(first, count, math.ceil(total / SAMPLE_ROWS), seed + 1) == 0)


def joined(parts: Sequence[Points]) -> Points:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _inspect(design: Design, fit: Fit, tags: Mapping[str, str], seed: int, shard: Shard) -> _Part:
    batch = shard.rows.load()
    matrix, target = design.matrix(batch), design.target(batch)
    scores, fitted = fit.standardise(matrix), fit.predict(matrix)
    residual = target - fitted
    leverage = (1 + np.einsum("ij,ij->j", scores, fit.inverse @ scores)) / fit.rows
    rest = np.where(leverage > _EXACT, np.nan, 1 - leverage)
    standardised = residual / (fit.residual_se * np.sqrt(rest))
    points = {
        "row": shard.first + np.arange(len(batch)),
        "fitted": fitted,
        "residual": residual,
        "leverage": leverage,
        "standardised": standardised,
        "cook": standardised**2 * leverage / (rest * (len(fit.columns) + 1)),
    }
    labelled = ~np.isnan(target)
    rows, own = np.flatnonzero(labelled), residual[labelled]
    notable = np.concatenate(
        [
            rows[leverage[rows] > _EXACT],
            rows[np.argsort(-points["cook"][rows])[:_INFLUENTIAL]],
            rows[np.argsort(rest[rows])[:1]],
        ]
    )
    points |= {tag: _texts(batch, name) for tag, name in tags.items()}
    kept = labelled & sampled(shard.first, len(batch), fit.rows, seed), np.unique(notable)
    sample, top = ({name: values[each] for name, values in points.items()} for each in kept)
    powers = np.sum(own**4), np.exp(own).sum() if design.log else 0
    return _Part(sample, top, np.append(scores[:, rows] @ own**2, powers))


def _texts(batch: pa.Table, name: str) -> NDArray[Any]:
    cells = Cells.of(name, batch[name]).spelled()
    texts = np.array([text or MISSING for text in cells.entries.to_pylist()], object)
    return cells.expand(texts)


def _spread(residuals: Floats) -> dict[str, float]:
    low, median, high = np.quantile(residuals, [0.25, 0.5, 0.75])
    deviation = residuals.std(ddof=1) if len(residuals) > 1 else math.nan
    return {"rows": len(residuals), "median": median, "iqr": high - low, "sd": deviation}
