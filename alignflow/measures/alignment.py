"""Alignment: the sum of lnGamma(1 + count) over a table, less the same sum over its independent."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, zeta

from alignflow.errors import InputError
from alignflow.kernels.series import independent_term

_FEW_CELLS = 1 << 14
_MAX_LARGE_CELLS = 1 << 24
_SMALL, _TERMS = 0.25, 20  # The power series is good to _SMALL ** _TERMS of the size.


def alignment(counts: NDArray[Any], margins: Sequence[NDArray[Any]]) -> float:
    """The alignment of a table, from the counts of its states and of each variable's values."""
    margins = [margin for margin in (each[each > 0] for each in margins) if len(margin) > 1]
    if len(margins) < 2:
        return 0.0
    size = float(counts.sum())
    if math.prod(map(len, margins)) <= _FEW_CELLS:
        cells = reduce(lambda cells, margin: np.outer(margin / size, cells), margins)
        independent = gammaln(1 + cells).sum()
    else:
        try:
            independent = independent_term(margins)
        except OverflowError:
            independent = _sparse_independent_term(margins, size)
    return float(gammaln(1 + counts).sum() - independent)


def table_alignment(table: NDArray[Any], shape: Sequence[int]) -> float:
    """The alignment of a dense table, laid out row-major in `shape`."""
    states = np.flatnonzero(table)
    counts = table[states].astype(float)
    margins = [np.bincount(codes, counts) for codes in np.unravel_index(states, shape)]
    return alignment(counts, margins)


def _sparse_independent_term(margins: Sequence[NDArray[Any]], size: float) -> float:
    """The independent's term at any volume, by visiting only its few large cells.

    Below 1, lnGamma(1 + x) is a power series, and the sum of x^k over a box of cells is a product
    of sums along its axes. So a branch whose largest cell is small is summed without a visit.
    """
    powers = np.arange(1, _TERMS + 1)
    coefficients = np.append(-np.euler_gamma, (-1.0) ** powers[1:] * zeta(powers[1:]) / powers[1:])
    axes = [np.sort(margin / margin.max()) for margin in margins]
    # tails[axis][k, n] is the sum of the k-th powers of the axis's n smallest ratios.
    tails = [np.cumsum(np.append(0, axis) ** powers[:, None], axis=1) for axis in axes]
    peaks = np.array([size * math.prod(margin.max() / size for margin in margins)])
    total = 0.0
    for index, (axis, tail) in enumerate(zip(axes, tails, strict=True)):
        weights = coefficients * math.prod(later[:, -1] for later in tails[index + 1 :])
        small = np.searchsorted(axis, _SMALL / peaks)
        for power, weight, sums in zip(powers, weights, tail, strict=True):
            total += weight * np.sum(peaks**power * sums[small])
        large = len(axis) - small
        if large.sum() > _MAX_LARGE_CELLS:
            raise InputError("The alignment of so many variables and events is out of reach.")
        within = np.arange(large.sum()) - np.repeat(np.cumsum(large), large)
        peaks = np.repeat(peaks, large) * axis[within]
    return float(total + gammaln(1 + peaks).sum())
