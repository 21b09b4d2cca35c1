"""The ACE model and its submodels by full-information maximum likelihood, as OpenMx fits them (Neale & Cardon 1992).

A pair's sum and difference are independent, so the data reduce to five cells. Given the shares of the variance, the
mean and the total variance have closed forms, which leaves at most two numbers to search for in each trait.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from analytics import inference
from analytics.arrays import FloatArray, IntArray
from analytics.inference import Interval
from analytics.lazy import special

MODELS = ("ACE", "AE", "CE", "E")
CRITICAL = inference.Z**2  # of chi-square with one degree of freedom
GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class TwinFit:
    """shares: (3, n_traits) of the variance, for additive genes, shared environment, and all else with error."""

    model: str
    shares: FloatArray
    mean: FloatArray
    variance: FloatArray
    deviance: FloatArray  # minus twice the log likelihood, with its constant


class TwinData:
    """values: (n, n_traits). mz, dz: (n_pairs, 2) rows. lone: twins without their co-twin, who inform the variance."""

    def __init__(self, values: FloatArray, mz: IntArray, dz: IntArray, lone: IntArray) -> None:
        self._origin = np.nan_to_num(inference.mean(values[np.concatenate([mz.ravel(), dz.ravel(), lone])]))
        cells, singles = [], [values[lone] - self._origin]
        for pairs in (mz, dz):
            first, second = (values[rows].astype(float) - self._origin for rows in pairs.T)
            cells += [(first + second) / np.sqrt(2), (first - second) / np.sqrt(2)]
            singles.append(np.where(np.isnan(first + second), np.fmax(first, second), np.nan))
        cells.append(np.concatenate(singles))
        self._n = np.array([inference.count(cell) for cell in cells])
        self._sums, self._squares = (np.array([np.nansum(cell**power, axis=0) for cell in cells]) for power in (1, 2))
        self.n_mz, self.n_dz, self.n_lone = self._n[::2]

    def correlations(self) -> FloatArray:
        """Return the (2, n_traits) intraclass correlations of complete MZ and DZ pairs."""
        n = self._n[[0, 2]]
        with np.errstate(divide="ignore", invalid="ignore"):
            between, within = (self._squares[[0, 2]] - self._sums[[0, 2]] ** 2 / n) / (n - 1), self._squares[[1, 3]] / n
            return np.asarray((between - within) / (between + within))

    def fit(self, model: str) -> TwinFit:
        none = np.zeros(self._n.shape[1])
        a = _least(lambda share: self._profile(model, 0, share), none) if "A" in model else none
        c = (1 - a) * (_least(lambda split: self._deviance(a, (1 - a) * split)[0], none) if "C" in model else none)
        deviance, mean, variance = self._deviance(a, c)
        # Without pairs of both kinds A and C cannot be told apart.
        n_pairs = np.minimum(self.n_mz, self.n_dz) if model == "ACE" else self.n_mz + self.n_dz
        known = np.where((n_pairs >= 2) & (variance > 1e-20 * self._origin**2), 1, np.nan)
        shares = np.array([a, c, 1 - a - c]) * known
        return TwinFit(model, shares, (mean + self._origin) * known, variance * known, deviance * known)

    def interval(self, fit: TwinFit, index: int) -> Interval:
        """Return the profile-likelihood interval of one share (Neale & Miller 1997)."""
        share = fit.shares[index]
        if "ACE"[index] not in fit.model or len(fit.model) == 1:
            return Interval(share, share * np.nan, share * np.nan)
        inner, outer = np.array([share, share]), np.array([0 * share, 0 * share + 1])
        for _ in range(22):
            middle = (inner + outer) / 2
            is_inside = self._profile(fit.model, index, middle) <= fit.deviance + CRITICAL
            inner, outer = np.where(is_inside, middle, inner), np.where(is_inside, outer, middle)
        return Interval(share, *outer)

    def standard_error(self, fit: TwinFit) -> FloatArray:
        """Return Wald's standard error of the heritability, from the curvature of its profile; NaN at a bound."""
        h2, step = fit.shares[0], 1e-4
        h2 = np.where((h2 > step) & (h2 < 1 - step), h2, np.nan)
        low, middle, high = self._profile(fit.model, 0, h2 + step * np.array([[-1], [0], [1]]))
        curvature = (low - 2 * middle + high) / step**2
        return np.sqrt(2 / np.where(curvature > 0, curvature, np.nan))

    def _profile(self, model: str, index: int, share: FloatArray) -> FloatArray:
        """Return the least deviance with one share fixed. The other two split the rest, if the model has both."""

        def at(split: FloatArray | float) -> FloatArray:
            first, second = (1 - share) * split, (1 - share) * (1 - split)
            return self._deviance(*((share, first), (first, share), (first, second))[index])[0]

        if model != "ACE":
            return at(float(model == "AE" and index == 2))
        return at(_least(at, 0 * share))

    def _deviance(self, a: FloatArray, c: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        n, sums, squares = self._n, self._sums, self._squares
        mz, dz = np.minimum(a + c, 1 - 1e-12), np.minimum(a / 2 + c, 1 - 1e-12)
        with np.errstate(divide="ignore", invalid="ignore"):
            weight = 2 * (n[0] / (1 + mz) + n[2] / (1 + dz)) + n[4]
            mean = (np.sqrt(2) * (sums[0] / (1 + mz) + sums[2] / (1 + dz)) + sums[4]) / weight
            total = squares[0] / (1 + mz) + squares[1] / (1 - mz) + squares[2] / (1 + dz) + squares[3] / (1 - dz)
            n_values = n.sum(axis=0)
            variance = (total + squares[4] - weight * mean**2) / n_values
            spread = n[0] * np.log(1 - mz**2) + n[2] * np.log(1 - dz**2)
            return n_values * (np.log(2 * np.pi * variance) + 1) + spread, mean, variance


def p_of_dropping(larger: TwinFit, smaller: TwinFit) -> FloatArray:
    """Test one variance component. Its null value is on the boundary, which halves the chi-square's p."""
    statistic = np.maximum(smaller.deviance - larger.deviance, 0)
    return np.where(statistic < 1e-7, 1, special.chdtrc(1, statistic) / 2)


def _least(function: Callable[[FloatArray], FloatArray], zeros: FloatArray) -> FloatArray:
    """Return where in [0, 1] each element of a function is least, by golden sections of all of them at once."""
    low, high = zeros, zeros + 1
    best = low + GOLDEN
    least = function(best)
    for _ in range(34):
        tried = np.where(best - low > high - best, high - GOLDEN * (high - low), low + GOLDEN * (high - low))
        value = function(tried)
        is_better, is_below = value < least, tried < best
        worse = np.where(is_better, best, tried)
        low, high = np.where(is_better != is_below, worse, low), np.where(is_better == is_below, worse, high)
        best, least = np.where(is_better, tried, best), np.fmin(value, least)
    return np.where(best < 1e-6, 0, best)
