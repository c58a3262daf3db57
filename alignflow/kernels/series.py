"""The independent term of an alignment, at a cost that does not grow with the volume.

    lnGamma(1 + x) = x ln x - x + Re sum over r of c[r] x^s[r]
    s[r] = 1/2 + i (r + 1/2) d,   d = 2 pi / period
    c[r] = -d zeta(s[r]) / (s[r] cosh(pi Im s[r]))

The sum is a Mellin integral by the midpoint rule. A cell of an independent table is a product of
marginal fractions, so the sum over all cells factorises into each axis's *moments*: the sums of
p^s[r] over its fractions p. Arrays of complex terms hold all real parts, then all imaginary parts.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import zeta

from alignflow.kernels.jit import inlined, kernel, routine, view
from alignflow.kernels.simd import aligned_zeros, length_of, load, repeat, store, total, usually

Floats = NDArray[np.float64]

TERMS, _PERIOD = 48, 50.0
"""The series for scores: good to about 1e-8 of the slice's size at the search's volumes."""
ROUGH_TERMS, _ROUGH_PERIOD = 16, 32.0
"""The series for screening, in single precision: one vector of real parts, one of imaginary."""
ROUGH_ERROR = 1e-3
"""Times the square root of the slice's size, about the largest error of a screening score."""

UNIT = 2.0**20
"""Observed terms are whole multiples of 1 / UNIT, so that they add exactly in any order."""

_TABLED_POWERS, _TABLED_ROUGH_POWERS, _TABLED_COUNTS = 2**11, 2**13, 2**16


def _series(period: float, terms: int) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    step = 2 * math.pi / period
    exponents: NDArray[Any] = 0.5 + 1j * step * (np.arange(terms) + 0.5)
    return exponents, -step * zeta(exponents) / (exponents * np.cosh(math.pi * exponents.imag))


def independent_term(marginals: Sequence[ArrayLike], scale: float = 1.0) -> float:
    """The sum of lnGamma(1 + x) over the independent of a table, given its marginal counts.

    Every count is first multiplied by `scale`. The error is below 1e-9 of the size at any volume.
    """
    axes = [counts[counts > 0] for counts in (np.asarray(axis, float) for axis in marginals)]
    if not axes or not len(axes[0]):
        return 0.0
    size = axes[0].sum() * scale
    # Each cell adds an error of about exp(-period / 2), so the period grows with the volume.
    log_volume = sum(math.log(len(axis)) for axis in axes)
    exponents, coefficients = _series_for(10 * math.ceil((2 * log_volume + 60) / 10))
    # On the line Re s = 1/2 terms reach sqrt(size x volume), and cancel beyond double precision.
    if log_volume > 36:
        raise OverflowError("the volume is too large for an accurate alignment")
    terms, entropy = coefficients * size**exponents, 0.0
    for axis in axes:
        counts, repeats = np.unique(axis, return_counts=True)
        fractions = counts / axis.sum()
        entropy -= float((repeats * fractions * np.log(fractions)).sum())
        terms = terms * (repeats[:, None] * np.exp(np.log(fractions)[:, None] * exponents)).sum(0)
    return float(size * (math.log(size) - 1 - entropy) + terms.real.sum())


@cache
def _series_for(period: int) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    return _series(period, math.ceil(period * 9 / (2 * math.pi)))


class Series(NamedTuple):
    """One series, set up for a slice. Side 0 is the sample and side 1 its shuffle."""

    step: float
    powers: NDArray[Any]
    """(counts, terms): count^s for small counts."""
    weights: NDArray[Any]
    """(terms): c z^s, for a slice of z events."""
    units: NDArray[Any]
    """(sides, terms): events^-s, which turns sums of count^s into moments."""


class Scoring(NamedTuple):
    """Everything that kernels need to turn a slice's counts into scores."""

    size: int
    copies: int
    observed: NDArray[np.int64]
    """(sides, counts): `observed_term` of small counts."""
    count_logs: Floats
    """count ln count for small counts."""
    offset: float
    """What the linear part, left out of `observed_term`, adds to every content."""
    exact: Series
    rough: Series

    @classmethod
    def of(cls, size: int, copies: int) -> "Scoring":
        offset = -size * copies * math.lgamma(1 + 1 / copies)
        exact = _set_up(_PERIOD, TERMS, _TABLED_POWERS, np.float64, size, copies)
        rough = _set_up(_ROUGH_PERIOD, ROUGH_TERMS, _TABLED_ROUGH_POWERS, np.float32, size, copies)
        return cls(size, copies, *count_tables(copies), offset, exact, rough)


@lru_cache(maxsize=8)
def count_tables(copies: int) -> tuple[NDArray[np.int64], Floats]:
    observed, count_logs = np.empty((2, _TABLED_COUNTS), np.int64), np.empty(_TABLED_COUNTS)
    _fill_count_tables(copies, observed, count_logs)
    return observed, count_logs


def _set_up(period: float, terms: int, tabled: int, dtype: type, size: int, copies: int) -> Series:
    exponents, coefficients, powers = _power_table(period, terms, tabled, dtype)
    rows = np.array([size, 1 / size, 1 / (size * copies)])[:, None] ** exponents
    rows[0] *= coefficients
    parts = aligned_zeros((3, 2 * terms), dtype)
    parts[:, :terms], parts[:, terms:] = rows.real, rows.imag
    return Series(2 * math.pi / period, powers, parts[0], parts[1:])


@cache
def _power_table(period: float, terms: int, tabled: int, dtype: type) -> tuple[Any, Any, Any]:
    exact = np.zeros((tabled, 2 * terms))
    _fill_powers(2 * math.pi / period, exact)
    powers = aligned_zeros(exact.shape, dtype)
    powers[:] = exact
    return *_series(period, terms), powers


@kernel
def _fill_count_tables(copies: int, observed: NDArray[np.int64], count_logs: Floats) -> None:
    for count in range(len(count_logs)):
        observed[0, count] = _compute_observed(count, copies // copies)
        observed[1, count] = _compute_observed(count, copies)
        count_logs[count] = count * math.log(count) if count else 0.0


@kernel
def _fill_powers(step: float, powers: Floats) -> None:
    for count in range(1, len(powers)):
        compute_power(step, count, powers[count])


@routine
def _compute_observed(count: int, copies: int) -> int:
    term = math.lgamma(1 + count / copies) - count * math.lgamma(1 + 1 / copies)
    return int(term * UNIT + 0.5)


@inlined
def observed_term(table: NDArray[np.int64], copies: int, count: int) -> int:
    """lnGamma(1 + count / copies) in units, less a linear part so that a count of 1 adds nothing.

    `table` is one side's row of `Scoring.observed`.
    """
    if usually(count < _TABLED_COUNTS):
        return table[np.uint64(count)]  # type: ignore[no-any-return]
    return _compute_observed(count, copies)


@inlined
def count_log(count_logs: Floats, count: int) -> float:
    if usually(count < _TABLED_COUNTS):
        return count_logs[np.uint64(count)]  # type: ignore[no-any-return]
    return count * math.log(count)


@routine
def compute_power(step: float, count: int, power: NDArray[Any]) -> None:
    """Write count^s. Each term is the one before, turned through a fixed angle."""
    terms = len(power) // 2
    angle = 0.5 * step * math.log(count)
    cosine, sine = math.cos(angle), math.sin(angle)
    real, imaginary = math.sqrt(count) * cosine, math.sqrt(count) * sine
    cosine, sine = cosine * cosine - sine * sine, 2 * cosine * sine
    vector = length_of(load(power, 0))
    for term in range(vector):
        power[term], power[terms + term] = real, imaginary
        real, imaginary = times(real, imaginary, cosine, sine)
    for _ in range(3):  # Only the exact series outruns a vector, which holds 2^3 of its terms.
        cosine, sine = times(cosine, sine, cosine, sine)
    turn = repeat(power.dtype.type(cosine)), repeat(power.dtype.type(sine))
    reals, imaginaries = load(power, 0), load(power, terms)
    for term in range(vector, terms, vector):
        reals, imaginaries = times(reals, imaginaries, turn[0], turn[1])
        store(power, term, reals)
        store(power, terms + term, imaginaries)


@view
def power_of(series: Series, count: int, spare: NDArray[Any]) -> NDArray[Any]:
    """count^s, from the table or else computed into `spare`."""
    if usually(count < len(series.powers)):
        return series.powers[np.uint64(count)]  # type: ignore[no-any-return]
    compute_power(series.step, count, spare)
    return spare


@inlined
def times(real: Any, imaginary: Any, other_real: Any, other_imaginary: Any) -> tuple[Any, Any]:
    """The product of two vectors of complex numbers."""
    return (
        real * other_real - imaginary * other_imaginary,
        real * other_imaginary + imaginary * other_real,
    )


@routine
def multiply(left: Floats, right: Floats, product: Floats) -> None:
    """Multiply the exact series' terms, one by one. `product` may be either factor."""
    for term in range(0, TERMS, 8):
        real, imaginary = times(
            load(left, term), load(left, TERMS + term), load(right, term), load(right, TERMS + term)
        )
        store(product, term, real)
        store(product, TERMS + term, imaginary)


@inlined
def real_sum(left: Floats, right: Floats) -> float:
    """The real part of the sum of the products of the exact series' terms."""
    real = imaginary = repeat(0.0)
    for term in range(0, TERMS, 8):
        real = real + load(left, term) * load(right, term)
        imaginary = imaginary + load(left, TERMS + term) * load(right, TERMS + term)
    return total(real - imaginary)  # type: ignore[no-any-return]


@routine
def fill_moments(
    scoring: Scoring, side: int, counts: NDArray[np.int64], moments: Floats, spare: Floats
) -> float:
    """Write the exact moments of one side's marginal counts; return size times their entropy."""
    for term in range(2 * TERMS):
        moments[term] = 0.0
    logs = 0.0
    for value in range(len(counts)):
        if counts[value]:
            power = power_of(scoring.exact, counts[value], spare)
            for term in range(0, 2 * TERMS, 8):
                store(moments, term, load(moments, term) + load(power, term))
            logs += count_log(scoring.count_logs, counts[value])
    multiply(moments, scoring.exact.units[side], moments)
    copies = scoring.copies if side else 1
    return (count_log(scoring.count_logs, scoring.size * copies) - logs) / copies
