"""The linear part of a read-out: a weight for each code, and a slope for each number."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from alignflow.kernels.columns import starts_of
from alignflow.kernels.descent import descend
from alignflow.kernels.terms import Scores, add_rows
from alignflow.learning.target import Target

_STEPS_AT_ONCE = 1 << 20


class Design(NamedTuple):
    codes: NDArray[np.uint16]
    """(events, variables)"""
    sizes: ArrayLike
    """The number of codes of each variable."""
    numbers: Scores
    """(events, numbers)"""

    def take(self, events: NDArray[np.int64]) -> "Design":
        return Design(self.codes[events], self.sizes, self.numbers[events])

    def scores(self, weights: Scores) -> NDArray[np.float64]:
        starts = starts_of(self.sizes)
        scores = (self.numbers @ weights[starts[-1] :]).astype(np.float64)
        add_rows(np.ascontiguousarray(self.codes.T), starts, weights, scores)
        return scores


def fit_linear(
    design: Design, target: Target, passes: int, seed: int, *, pace: float, dropout: float = 0.0
) -> Scores:
    """Return a row of weights for each code, and then for each number.

    Nothing is penalised: the number of passes decides how closely the events are fitted. The first
    steps move a typical event's score by `pace` times its gradient, and the last by nothing.
    """
    codes, sizes, numbers = design
    starts, random = starts_of(sizes), np.random.default_rng(seed)
    weights = np.zeros((starts[-1] + numbers.shape[1], target.outputs), np.float32)
    rate = pace / (codes.shape[1] + float(np.square(numbers).sum(axis=1).mean()))
    together = max(_STEPS_AT_ONCE // len(target), 1)
    for done in range(0, passes, together):
        now = min(together, passes - done)
        order = random.permuted(np.tile(np.arange(len(target)), (now, 1)), axis=1).ravel()
        rates = rate * (1 - done / passes), rate * (1 - (done + now) / passes)
        arguments = target.values, target.classifies, order, rates, dropout
        descend(codes, starts, numbers, *arguments, weights)
    return weights
