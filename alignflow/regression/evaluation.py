"""Scoring every fit on the same rows, shard by shard."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from alignflow.cluster import Cluster
from alignflow.errors import InputError
from alignflow.pipeline.rows import Rows
from alignflow.regression.accuracy import Losses
from alignflow.regression.design import Design, Shard, numbers_of
from alignflow.regression.diagnostics import Points, joined, sampled
from alignflow.regression.fit import Fit


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The errors on held-out rows, or else on the training rows.

    Attributes:
        unseen: for each column, the rows with a level or a gap that training never met.
        points: the `actual` and the final model's `predicted` label, for a sample of rows.
    """

    held_out: bool
    losses: Losses
    unseen: Mapping[str, int]
    points: Points

    def mape_by_third(self) -> list[float]:
        """The final model's error on the lowest, middle and highest third of the actual values."""
        actual, predicted = self.points["actual"], self.points["predicted"]
        thirds = np.searchsorted(np.quantile(actual, [1 / 3, 2 / 3]), actual)
        parts = (thirds == third for third in np.unique(thirds))
        return [Losses.of(actual[p], {"": predicted[p]}).errors("")["mape"] for p in parts]


def evaluate(
    design: Design,
    fits: Mapping[str, Fit],
    factors: Mapping[str, float],
    rows: Rows,
    held_out: bool,
    seed: int,
) -> Evaluation:
    task = partial(_score, design, fits, factors, rows.events, seed)
    total, unseen, samples = None, Counter[str](), []
    for losses, counts, sample in rows.cluster.stream(task, design.shards(rows)):
        total = total + losses if total else losses
        unseen.update(counts)
        samples.append(sample)
    if not total or not total.rows:
        raise InputError(f"no row has a value of {design.label!r} to score.")
    return Evaluation(held_out, total, dict(+unseen), joined(samples))


def smearing_factors(
    design: Design, fits: Mapping[str, Fit], shards: Sequence[Shard], cluster: Cluster
) -> dict[str, float]:
    """Each fit's mean exponential of its training residuals."""
    totals = cluster.sum(partial(_exponentials, design, fits), shards)
    return {name: totals[name] / fit.rows for name, fit in fits.items()}


def _exponentials(design: Design, fits: Mapping[str, Fit], shard: Shard) -> dict[str, float]:
    batch = shard.rows.load()
    matrix, target = design.matrix(batch), design.target(batch)
    return {name: np.nansum(np.exp(target - fit.predict(matrix))) for name, fit in fits.items()}


def _score(
    design: Design,
    fits: Mapping[str, Fit],
    factors: Mapping[str, float],
    total: int,
    seed: int,
    shard: Shard,
) -> tuple[Losses, dict[str, int], Points]:
    batch = shard.rows.load()
    matrix, actual = design.matrix(batch), numbers_of(batch, design.label)
    predicted = {name: factors[name] * design.respond(fits[name].predict(matrix)) for name in fits}
    losses = Losses.of(actual, predicted, seed=seed, first=shard.first, total=total)
    kept = ~np.isnan(actual) & sampled(shard.first, len(batch), total, seed)
    sample = {"actual": actual[kept], "predicted": predicted["bic"][kept]}
    return losses, design.unseen(batch), sample
