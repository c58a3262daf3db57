"""Stochastic gradient descent for a score that is a sum of table rows and slopes."""

import numpy as np
from numpy.typing import NDArray

from alignflow.kernels.jit import kernel, routine
from alignflow.kernels.terms import Scores


@kernel
def descend(
    codes: NDArray[np.uint16],
    starts: NDArray[np.int64],
    numbers: Scores,
    targets: Scores,
    classifies: bool,
    order: NDArray[np.int64],
    rates: tuple[float, float],
    dropout: float,
    weights: Scores,
) -> None:
    """Take one step for each event in `order`, at a rate that goes from `rates[0]` to `rates[1]`.

    `codes` (events, variables) picks the rows `starts[variable] + code` of `weights`; each is left
    out of a step with the chance `dropout`. `numbers` (events, n) multiplies the last n rows.
    """
    outputs, slopes = weights.shape[1], len(weights) - numbers.shape[1]
    rows, error = np.empty(codes.shape[1], np.int64), np.empty(outputs, np.float32)
    boost, threshold = np.float32(1 / (1 - dropout)), np.uint64(dropout * 2**32)
    random = np.uint64(order[0])
    for step, event in enumerate(order):
        kept = 0
        for variable in range(len(rows)):
            random = random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            rows[kept] = starts[variable] + codes[event, variable]
            kept += bool(random >> np.uint64(32) >= threshold)
        for output in range(outputs):
            error[output] = 0
        for each in range(kept):
            _add(error, weights[rows[each]], boost)
        for each in range(numbers.shape[1]):
            _add(error, weights[slopes + each], numbers[event, each])
        _to_error(error, targets[event], classifies)
        rate = np.float32(rates[0] + (rates[1] - rates[0]) * step / len(order))
        for each in range(kept):
            _add(weights[rows[each]], error, -rate)
        for each in range(numbers.shape[1]):
            _add(weights[slopes + each], error, -rate * numbers[event, each])


@routine
def _add(total: Scores, part: Scores, factor: np.float32) -> None:
    for output in range(len(total)):
        total[output] += factor * part[output]


@routine
def _to_error(scores: Scores, target: np.float32, classifies: bool) -> None:
    """Replace scores by the gradient of the squared error or of the log loss."""
    if len(scores) == 1:
        scores[0] = (1 / (1 + np.exp(-scores[0])) if classifies else scores[0]) - target
        return
    highest, total = scores[0], 0.0
    for score in scores:
        highest = max(highest, score)
    for output in range(len(scores)):
        scores[output] = np.exp(scores[output] - highest)
        total += scores[output]
    for output in range(len(scores)):
        scores[output] = scores[output] / total - (output == target)
