"""Means, shares and slopes with their intervals, for many variables at once.

Rows are independent, so pass one row per subject. NaN is a gap, and an estimate from too few rows is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.groups import ratio
from analytics.lazy import special

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Interval:
    estimate: FloatArray
    lower: FloatArray
    upper: FloatArray

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(*(np.asarray(part)[index] for part in (self.estimate, self.lower, self.upper)))

    def times(self, factor: float) -> "Interval":
        return Interval(self.estimate * factor, self.lower * factor, self.upper * factor)

    @staticmethod
    def stack(intervals: "list[Interval]", axis: int = 0) -> "Interval":
        return Interval(
            np.stack([each.estimate for each in intervals], axis),
            np.stack([each.lower for each in intervals], axis),
            np.stack([each.upper for each in intervals], axis),
        )


NO_INTERVAL = Interval(*np.full(3, np.nan))


@dataclass(frozen=True)
class TTest:
    """An estimate with its standard error, tested against zero."""

    estimate: FloatArray
    se: FloatArray
    df: FloatArray
    n: IntArray

    @property
    def t(self) -> FloatArray:
        return ratio(self.estimate, self.se)

    @property
    def p(self) -> FloatArray:
        return 2 * special.stdtr(self.df, -np.abs(self.t))

    def p_below(self, margin: float) -> FloatArray:
        """Return the one-sided p-value for the true value lying below the margin."""
        return special.stdtr(self.df, ratio(self.estimate - margin, self.se))

    @property
    def interval(self) -> Interval:
        half = t_quantile(self.df) * self.se
        return Interval(self.estimate, self.estimate - half, self.estimate + half)


Estimates = TypeVar("Estimates", Interval, TTest)


def interleaved(parts: Sequence[Estimates]) -> Estimates:
    """Join estimates of the same variables into one, with each variable's in turn, as the rows of a table."""
    return type(parts[0])(**{key: np.stack([vars(each)[key] for each in parts], -1).ravel() for key in vars(parts[0])})


def t_quantile(df: FloatArray | IntArray) -> FloatArray:
    return special.stdtrit(np.where(df > 0, df, np.nan), (1 + CONFIDENCE) / 2)


def count(values: FloatArray) -> IntArray:
    return np.asarray((~np.isnan(values)).sum(axis=0))


def mean(values: FloatArray) -> FloatArray:
    return ratio(np.nansum(values, axis=0), count(values))


def with_overall(values: FloatArray, shown: BoolArray | slice = slice(None)) -> FloatArray:
    """Return the columns to show, and after them each row's mean of all."""
    return np.column_stack([values[:, shown], mean(values.T)])


def sd(values: FloatArray) -> FloatArray:
    return np.sqrt(ratio(np.nansum((values - mean(values)) ** 2, axis=0), np.maximum(count(values) - 1, 0)))


def mean_test(values: FloatArray, blocks: IntArray | None = None) -> TTest:
    """Student's one-sample t-test of each column.

    blocks: codes from 0 for rows that are not independent. The standard error is then CR2 (Bell & McCaffrey 2002).
    """
    n = count(values)
    if blocks is None or groups.n_distinct(blocks) == len(values):
        return TTest(mean(values), ratio(sd(values), np.sqrt(n)), np.where(n > 1, n - 1, np.nan), n)
    sums, sizes = groups.sums_and_counts(values - mean(values), blocks)
    variance = ratio(ratio(sums**2, n - sizes).sum(axis=0), n)
    n_effective = ratio(n**2, (sizes**2).sum(axis=0))
    return TTest(mean(values), np.sqrt(variance), np.where(n_effective > 1, np.maximum(n_effective - 1, 1), np.nan), n)


def welch_test(first: FloatArray, second: FloatArray) -> TTest:
    """Welch's test of the first group's mean less the second's. `n` is the smaller group's."""
    a, b = mean_test(first), mean_test(second)
    variance = a.se**2 + b.se**2
    df = ratio(variance**2, a.se**4 / a.df + b.se**4 / b.df)
    return TTest(a.estimate - b.estimate, np.sqrt(variance), df, np.minimum(a.n, b.n))


def slope_test(x: FloatArray, y: FloatArray, *, robust: bool = False) -> TTest:
    """Test the least-squares slope of y on x.

    robust: take the larger of the usual standard error and HC3 (MacKinnon & White 1985), for uneven scatter.
    """
    dx, dy = _centred_pairs(x, y)
    n = count(dx)
    df = np.where(n > 2, n - 2, np.nan)
    sxx = np.nansum(dx**2, axis=0)
    slope = ratio(np.nansum(dx * dy, axis=0), sxx)
    residual = dy - slope * dx
    variance = ratio(np.nansum(residual**2, axis=0), df * sxx)
    if robust:
        leverage = ratio(np.ones(1), n) + ratio(dx**2, sxx)
        variance = np.maximum(variance, ratio(np.nansum(ratio(dx * residual, 1 - leverage) ** 2, axis=0), sxx**2))
    return TTest(slope, np.sqrt(variance), df, n)


def correlation(x: FloatArray, y: FloatArray) -> Interval:
    """Pearson's r of matching columns, with Fisher's interval."""
    dx, dy = _centred_pairs(x, y)
    n = count(dx)
    r = ratio(np.nansum(dx * dy, axis=0), np.sqrt(np.nansum(dx**2, axis=0) * np.nansum(dy**2, axis=0)))
    return fisher_interval(np.where(n > 2, r, np.nan), np.sqrt(1 / np.where(n > 3, n - 3, np.nan)))


def fisher_interval(r: FloatArray, se_of_z: FloatArray) -> Interval:
    r = np.clip(r, -1, 1)
    shift = np.tanh(Z * se_of_z)
    return Interval(r, ratio(r - shift, 1 - r * shift), ratio(r + shift, 1 + r * shift))


def share(hits: FloatArray, subject: IntArray) -> Interval:
    """Return the share of hits in each column, subjects weighing equally, with Wilson's interval.

    hits: (n_rows, n_columns) from 0 to 1. The interval uses the effective sample size that the scatter between subjects
    shows (Kish 1965), and never less than their number.
    """
    test = mean_test(groups.means(hits, subject))
    rate = test.estimate
    effective = ratio(rate * (1 - rate), test.se**2)
    effective = np.where(np.isfinite(effective), np.maximum(effective, test.n), test.n)
    z = t_quantile(test.df)
    pull = ratio(z**2, effective)
    half = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    bounds = np.clip([(rate + pull / 2 + side * half) / (1 + pull) for side in (-1, 1)], 0, 1)
    return Interval(rate, bounds[0], bounds[1])


def bonferroni(p: FloatArray, n_tests: int | None = None) -> FloatArray:
    return np.minimum(p * (np.count_nonzero(~np.isnan(p)) if n_tests is None else n_tests), 1)


def with_ties(values: FloatArray) -> FloatArray:
    """Return the values with near neighbours made equal: equal errors come out of a rotation a few bits apart."""
    order = np.argsort(values)
    ordered, tied = values[order], np.empty(len(values))
    starts = np.append(True, ~np.isclose(ordered[1:], ordered[:-1], rtol=0, atol=1e-9))[: len(values)]
    tied[order] = ordered[starts][np.cumsum(starts) - 1]
    return tied


def _centred_pairs(x: FloatArray, y: FloatArray) -> tuple[FloatArray, FloatArray]:
    gap = np.isnan(x) | np.isnan(y)
    x, y = np.where(gap, np.nan, x), np.where(gap, np.nan, y)
    return x - mean(x), y - mean(y)
