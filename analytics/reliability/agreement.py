"""Agreement between two methods that each measured every subject once."""

from dataclasses import dataclass

import numpy as np

from analytics import inference
from analytics.arrays import FloatArray, IntArray
from analytics.errors import NotEstimable
from analytics.groups import ratio
from analytics.inference import CONFIDENCE, Interval, TTest
from analytics.lazy import special


@dataclass(frozen=True)
class Agreement:
    """Differences are the first method less the second. Every array has an entry per variable."""

    n: IntArray
    bias: TTest
    sd: FloatArray
    lower_limit: Interval
    upper_limit: Interval
    slope: TTest
    intercept: FloatArray
    concordance: Interval
    correlation: Interval
    dahlberg: Interval


def agreement(first: FloatArray, second: FloatArray, *, rounded_se: bool = False) -> Agreement:
    """Return Bland & Altman's (1999) analysis, Lin's (1989, 2000) concordance and Dahlberg's (1940) error.

    first, second: (n_subjects, n_variables). A subject with NaN in either is left out for that variable.
    rounded_se: take a limit's standard error as SD √(3/n), as Bland & Altman did in 1986.
    """
    gap = np.isnan(first + second)
    n = (~gap).sum(axis=0)
    if n.max(initial=0) < 3:
        raise NotEstimable(f"Agreement needs 3 subjects measured by both methods; there are {n.max(initial=0)}.")
    gap |= n < 3
    first, second = np.where(gap, np.nan, first), np.where(gap, np.nan, second)
    difference, level = first - second, (first + second) / 2
    size = np.where(n < 3, np.nan, n)
    bias, sd = inference.mean_test(difference), inference.sd(difference)
    variance = 3 / size if rounded_se else 1 / size + inference.Z**2 / (2 * (size - 1))
    half = inference.t_quantile(size - 1) * sd * np.sqrt(variance)
    lower, upper = (Interval(at, at - half, at + half) for at in (bias.estimate - 1.96 * sd, bias.estimate + 1.96 * sd))
    slope = inference.slope_test(level, difference)
    correlation = inference.correlation(first, second)
    squares = np.nansum(difference**2, axis=0) / 2
    quantiles = special.chdtri(size, (1 - CONFIDENCE) / 2), special.chdtri(size, (1 + CONFIDENCE) / 2)
    return Agreement(
        n=n,
        bias=bias,
        sd=sd,
        lower_limit=lower,
        upper_limit=upper,
        slope=slope,
        intercept=bias.estimate - slope.estimate * inference.mean(level),
        concordance=_concordance(first, second, correlation.estimate, size),
        correlation=correlation,
        dahlberg=Interval(*(np.sqrt(squares / divisor) for divisor in (size, *quantiles))),
    )


def _concordance(first: FloatArray, second: FloatArray, r: FloatArray, n: FloatArray) -> Interval:
    sd_first, sd_second = (inference.sd(values) * np.sqrt((n - 1) / n) for values in (first, second))
    shift = inference.mean(first - second) ** 2
    accuracy = ratio(2 * sd_first * sd_second, sd_first**2 + sd_second**2 + shift)
    u2, ccc = ratio(shift, sd_first * sd_second), r * accuracy
    with np.errstate(invalid="ignore"):
        variance = (
            (1 - r**2) * accuracy**2 * (1 - ccc**2)
            + 2 * ccc**2 * accuracy * (1 - ccc) * u2
            - ccc**2 * accuracy**2 * u2**2 / 2
        ) / (n - 2)
    return inference.fisher_interval(ccc, ratio(np.sqrt(np.maximum(variance, 0)), 1 - ccc**2))


def correlation_matrix(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return Pearson's r of every column of the first with every column of the second, on the rows that have both."""
    a_known, b_known = (~np.isnan(first)).astype(float), (~np.isnan(second)).astype(float)
    a, b = np.nan_to_num(first - inference.mean(first)), np.nan_to_num(second - inference.mean(second))
    n = a_known.T @ b_known
    n[n < 3] = np.nan
    a_sum, b_sum = a.T @ b_known, a_known.T @ b
    squares = ((a**2).T @ b_known - a_sum**2 / n) * (a_known.T @ b**2 - b_sum**2 / n)
    return ratio(a.T @ b - a_sum * b_sum / n, np.sqrt(np.where(squares > 0, squares, np.nan)))
