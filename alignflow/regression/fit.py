"""Least squares on chosen columns, and what its coefficients mean."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from alignflow.regression.design import Floats
from alignflow.regression.moments import Columns, Moments
from alignflow.regression.selection import LEAST_UNEXPLAINED


@dataclass(frozen=True, eq=False)
class Fit:
    """A linear model of the target, in the columns' own units.

    Attributes:
        means, scales: of its columns and then of the target, over the training rows.
        inverse: of the correlation matrix of its columns.
    """

    columns: Columns
    slopes: Floats
    rows: int
    rss: float
    means: Floats
    scales: Floats
    inverse: Floats

    @classmethod
    def of(cls, moments: Moments, origin: Floats, columns: Columns) -> Self:
        own = moments.select(columns)
        gram, shared, variance = own.standardised()
        slopes = np.linalg.solve(gram, shared)
        rss = own.rows * max(variance - float(slopes @ shared), LEAST_UNEXPLAINED * variance)
        means = own.means + origin[np.append(columns, -1)]
        inverse = np.asarray(np.linalg.inv(gram), float)
        return cls(columns, slopes / own.scales[:-1], own.rows, rss, means, own.scales, inverse)

    @property
    def intercept(self) -> float:
        return float(self.means[-1] - self.means[:-1] @ self.slopes)

    @property
    def freedom(self) -> int:
        return self.rows - len(self.columns) - 1

    @property
    def residual_se(self) -> float:
        return math.sqrt(self.rss / self.freedom)

    @property
    def adjusted_r2(self) -> float:
        variance = self.scales[-1] ** 2 * self.rows / (self.rows - 1)
        return float(1 - self.residual_se**2 / variance)

    def criterion(self, cost: float) -> float:
        """AIC for a cost of 2, and BIC for the logarithm of the number of rows."""
        fit = self.rows * (math.log(2 * math.pi * self.rss / self.rows) + 1)
        return fit + cost * (len(self.columns) + 1)

    def predict(self, matrix: Floats) -> Floats:
        """The target at each row of a design matrix."""
        return np.asarray(self.intercept + self.slopes @ matrix[self.columns])

    def standardise(self, matrix: Floats) -> Floats:
        return np.asarray((matrix[self.columns] - self.means[:-1, None]) / self.scales[:-1, None])

    def coefficients(self) -> dict[str, Floats]:
        """The intervals (95%) and p-values take no account of how the columns were chosen."""
        spread = self.residual_se * np.sqrt(self.inverse.diagonal() / self.rows) / self.scales[:-1]
        margin = special.stdtrit(self.freedom, 0.975) * spread
        return {
            "coefficient": self.slopes,
            "standardised": self.slopes * self.scales[:-1] / self.scales[-1],
            "naive_low": self.slopes - margin,
            "naive_high": self.slopes + margin,
            "naive_p": 2 * special.stdtr(self.freedom, -np.abs(self.slopes / spread)),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": len(self.columns),
            "adjusted_r2": self.adjusted_r2,
            "residual_se": self.residual_se,
            "aic": self.criterion(2),
            "bic": self.criterion(math.log(self.rows)),
        }
