"""Choosing columns, from moments alone. Columns are given and returned by their numbers."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from alignflow.regression.design import Floats
from alignflow.regression.moments import BLOCKS, FOLDS, Columns, Moments, Sums

PENALTIES = 100
HALVES = 100
_DEPENDENT = 1e-10
"""The share of its variance that a column must keep once earlier ones are projected out.
Cross-products resolve no finer."""
LEAST_UNEXPLAINED = 1e-14


@dataclass(frozen=True, eq=False)
class Screening:
    """The cross-validated LASSO: mean squared errors by penalty, and what the chosen one keeps."""

    penalties: Floats
    errors: Floats
    standard_errors: Floats
    chosen: int
    columns: Columns

    @property
    def penalty(self) -> float:
        return float(self.penalties[self.chosen])


def independent(moments: Moments, columns: Columns) -> Columns:
    """Scan from the left, and keep each column that the earlier ones do not determine.

    One degree of freedom is always left for the residuals.
    """
    gram = moments.select(columns).standardised()[0]
    factor = np.zeros_like(gram)
    kept: list[int] = []
    for column in range(len(gram)):
        rest = gram[column] - factor[: len(kept), column] @ factor[: len(kept)]
        if rest[column] > _DEPENDENT and len(kept) < moments.rows - 2:
            factor[len(kept)] = rest / math.sqrt(rest[column])
            kept.append(column)
    return columns[kept]


def screen(sums: Sums, columns: Columns) -> Screening:
    """Choose the largest penalty whose error is within one standard error of the least."""
    total = sums.total.select(columns)
    penalties, errors = _penalties(total, 1e-3), np.empty((FOLDS, PENALTIES))
    for fold in range(FOLDS):
        held = sums.of_blocks([2 * fold, 2 * fold + 1], columns)
        rest = Moments(total.products - held.products)
        slopes = _path(rest, penalties, total.scales) / total.scales[:-1, None]
        intercepts = rest.means[-1] - rest.means[:-1] @ slopes
        residual = np.vstack([-slopes, np.ones(PENALTIES), -intercepts])
        errors[fold] = np.sum(residual * (held.products @ residual), axis=0) / held.rows
    means, spreads = errors.mean(axis=0), errors.std(axis=0, ddof=1) / math.sqrt(FOLDS)
    chosen = int(np.argmax(means <= (means + spreads)[means.argmin()]))
    kept = columns[_path(total, penalties[: chosen + 1])[:, -1] != 0]
    return Screening(penalties, means, spreads, chosen, independent(sums.total, kept))


def backward(moments: Moments, columns: Columns, cost: float) -> tuple[Columns, list[int]]:
    """Remove columns while that lowers n ln(RSS) + `cost` p. Return those kept and those removed.

    Nothing is refitted: each removal is an update of rank one to the inverse of the Gram matrix.
    """
    gram, shared, variance = moments.select(columns).standardised()
    inverse = np.linalg.inv(gram)
    slopes, kept = inverse @ shared, np.ones(len(columns), bool)
    unexplained = max(variance - slopes @ shared, LEAST_UNEXPLAINED * variance)
    removed = []
    while kept.any():
        rises = np.divide(slopes**2, inverse.diagonal(), out=np.full(len(kept), np.inf), where=kept)
        worst = rises.argmin()
        if moments.rows * math.log1p(rises[worst] / unexplained) >= cost:
            break
        direction = inverse[worst] / inverse[worst, worst]
        slopes = slopes - direction * slopes[worst]
        inverse = inverse - np.outer(direction, inverse[worst])
        unexplained += rises[worst]
        kept[worst] = False
        removed.append(int(columns[worst]))
    return columns[kept], removed


def rankings(moments: Moments, columns: Columns) -> dict[str, Columns]:
    """Three orders of some independent columns, best first."""
    own = moments.select(columns)
    gram, shared, _ = own.standardised()
    path = np.abs(_path(own, _penalties(own, 1e-4)))
    entries = np.where(path.any(axis=1), (path > 0).argmax(axis=1), PENALTIES - 1)
    orders = {
        "correlation": np.argsort(-np.abs(shared), kind="stable"),
        "lasso entry": np.lexsort((-path[np.arange(len(path)), entries], entries)),
        "coefficient": np.argsort(-np.abs(np.linalg.solve(gram, shared)), kind="stable"),
    }
    return {name: columns[order] for name, order in orders.items()}


def stability(sums: Sums, columns: Columns, penalty: float, seed: int) -> Floats:
    """How often the LASSO keeps each column, over random halves of the rows."""
    random, counts = np.random.default_rng(seed), np.zeros(len(columns))
    for _ in range(HALVES):
        half = sums.of_blocks(random.permutation(BLOCKS)[: BLOCKS // 2].tolist(), columns)
        counts += _path(half, np.array([penalty]))[:, 0] != 0
    return counts / HALVES


def _penalties(moments: Moments, least: float) -> Floats:
    """From the smallest penalty that keeps no column, down to a share of it."""
    largest = np.abs(moments.standardised()[1]).max(initial=1e-12 * moments.scales[-1])
    return np.asarray(largest * np.geomspace(1, least, PENALTIES))


def _path(moments: Moments, penalties: Floats, scales: Floats | None = None) -> Floats:
    """The LASSO's coefficients of the scaled columns: shape (columns, penalties)."""
    gram, shared, variance = moments.standardised(scales)
    if not len(gram) or variance <= 0:
        return np.zeros((len(gram), len(penalties)))
    # Given the products, the solver takes from the data only their length and the target's norm.
    row, target = np.zeros((1, len(gram))), np.array([math.sqrt(variance)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, slopes, _ = lasso_path(
            row, target, alphas=penalties, precompute=gram, Xy=shared, check_input=False
        )
    return np.where(np.abs(slopes) > 1e-12 * target, slopes, 0)
