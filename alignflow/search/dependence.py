"""Which columns of a slice depend on any other.

Left in the search, an independent column serves as a die: it scatters the shuffle over more
states, and so raises a fud's score although it belongs to no group.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainccinv

from alignflow.kernels.beam import Extensions
from alignflow.kernels.kinds import Integers
from alignflow.kernels.series import Floats
from alignflow.search.beams import affords_triples, score_pairs, score_triples
from alignflow.search.slices import Slice
from alignflow.search.variables import Variables, occurring_values

_FALSE_ALARM = 0.005
"""The chance that any pair of independent columns passes, and again for triples."""


def dependent_columns(source: Slice, substrate: Integers, max_volume: int) -> Integers:
    """The columns that add more content to some other column, or pair, than chance would."""
    count = len(substrate)
    if count < 2:
        return substrate[:0]
    variables = Variables(source, substrate)
    by_kind = substrate[np.argsort(variables.kind_of)]
    values = occurring_values(source)[by_kind]
    with_triples = count > 2 and affords_triples(source, count)
    pairs = np.zeros((count, count) if with_triples else (0, 0))
    passed = np.zeros(count, np.bool_)

    def test(gains: Floats, left: Integers, right: Integers, tests: int) -> NDArray[np.bool_]:
        return gains > _thresholds(left - 1, right - 1, source.copies, _FALSE_ALARM / tests)

    for block in score_pairs(variables, 0, max_volume):
        kinds = block.parents[:, 0]
        contents, width = _contents(block, kinds), block.contents.shape[1]
        found = test(contents, values[kinds], values[:width], count * (count - 1) // 2)
        passed[kinds] |= found.any(axis=1)
        passed[:width] |= found.any(axis=0)
        if with_triples:
            pairs[kinds, :width] = np.maximum(contents, -1e300)

    if with_triples and not passed.all():
        tests = count * (count - 1) * (count - 2) // 2
        for block in score_triples(variables, max_volume):
            first, second = block.parents.T
            contents, width = _contents(block, first), block.contents.shape[1]
            gains = contents - pairs[second, first, None]
            found = test(gains, values[first] * values[second], values[:width], tests)
            passed[:width] |= found.any(axis=0)
            for added, other in ((first, second), (second, first)):
                for size in np.unique(values[other]):
                    rows = values[other] == size
                    gains = contents[rows] - pairs[other[rows], :width]
                    found = test(gains, values[added[rows]], size * values[:width], tests)
                    passed[added[rows][found.any(axis=1)]] = True
    return np.sort(by_kind[passed])


def _contents(block: Extensions, stops: Integers) -> Floats:
    return np.where(np.arange(block.contents.shape[1]) < stops[:, None], block.contents, -np.inf)


def _thresholds(rows: Integers, columns: Integers, copies: int, chance: float) -> Floats:
    """The content that independence exceeds only by `chance`, for each product of freedoms.

    The sample's alignment is then about half a chi-square, and less in a sparse table. The
    shuffle's, which is taken from it, lowers the mean and widens the spread.
    """
    (rows, row_of), (columns, column_of) = (
        np.unique(each, return_inverse=True) for each in (rows, columns)
    )
    mean = np.maximum(np.outer(rows, columns), 1) / 2
    alone = gammainccinv(mean, chance)
    less_shuffle = mean * (1 - 1 / copies) + (alone - mean) * np.hypot(1, 1 / copies)
    thresholds: Floats = np.minimum(alone, less_shuffle)[row_of][:, column_of]
    return thresholds
