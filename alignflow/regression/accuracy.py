"""Errors of several models on the same rows, and the paired bootstrap of their differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from alignflow.regression.design import Floats
from alignflow.regression.moments import deal

MEASURES = ("rmse", "mae", "mape")
DRAWS = 10_000
_GROUPS = 4_096
_DRAWS_AT_ONCE = 250


class Difference(NamedTuple):
    """One model's error less another's, with a 95% interval."""

    observed: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Losses:
    """Summed losses, with shape (groups, models, measures + 1). The last entry counts rows.

    Each row is a group of its own, unless there are very many. Then they are pooled at random,
    which leaves the groups independent and bounds the work.
    """

    models: Sequence[str]
    sums: Floats
    seed: int = 42

    @classmethod
    def of(
        cls,
        actual: ArrayLike,
        predictions: Mapping[str, ArrayLike],
        *,
        seed: int = 42,
        first: int = 0,
        total: int | None = None,
    ) -> Self:
        """Score some rows, which are those from `first` on out of `total`. NaN skips a row."""
        truth = np.asarray(actual, float)
        total = total or len(truth)
        own = np.arange(first, first + len(truth))
        groups = own if total <= _GROUPS else deal(first, len(truth), _GROUPS, seed)
        known, size = ~np.isnan(truth), min(total, _GROUPS)
        sums = np.empty((size, len(predictions), len(MEASURES) + 1))
        for model, predicted in enumerate(predictions.values()):
            errors = np.abs(truth - predicted)[known]
            shares = 100 * errors / np.abs(np.where(truth == 0, np.nan, truth)[known])
            for measure, losses in enumerate((errors**2, errors, shares, None)):
                sums[:, model, measure] = np.bincount(groups[known], losses, size)
        return cls(tuple(predictions), sums, seed)

    def __add__(self, other: Self) -> "Losses":
        return Losses(self.models, self.sums + other.sums, self.seed)

    @property
    def rows(self) -> int:
        return int(self.sums[:, 0, -1].sum())

    def errors(self, model: str) -> dict[str, float]:
        """MAPE is NaN if an actual value is 0."""
        measures = _measures(self.sums.sum(axis=0))[self.models.index(model)]
        return dict(zip(MEASURES, measures.tolist(), strict=True))

    def difference(self, model: str, other: str) -> dict[str, Difference]:
        """The models are held fixed, so this shows only the noise of sampling these rows."""
        left, right = self.models.index(model), self.models.index(other)
        observed = _measures(self.sums.sum(axis=0))
        ends = np.percentile(self._draws[:, left] - self._draws[:, right], [2.5, 97.5], axis=0)
        figures = np.column_stack([observed[left] - observed[right], *ends]).tolist()
        return dict(zip(MEASURES, map(Difference._make, figures), strict=True))

    @cached_property
    def _draws(self) -> Floats:
        """Every model's measures on each of the same resamples."""
        sums = self.sums[self.sums[:, 0, -1] > 0]
        random, size, totals = np.random.default_rng(self.seed), len(sums), []
        offsets = size * np.arange(_DRAWS_AT_ONCE)[:, None]
        for _ in range(DRAWS // _DRAWS_AT_ONCE):
            picks = random.integers(0, size, (_DRAWS_AT_ONCE, size)) + offsets
            weights = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
            totals.append(np.tensordot(weights.astype(float), sums, 1))
        return _measures(np.concatenate(totals))


def _measures(sums: Floats) -> Floats:
    means = sums[..., :-1] / sums[..., -1:]
    means[..., 0] **= 0.5
    return means
