"""How asymmetric each scan is, and where that puts it among the subjects of a reference cohort."""

from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.inference import Interval
from analytics.lazy import special

FEWEST_REPLICATED = 5


@dataclass(frozen=True)
class Scores:
    """Root mean square displacements: from symmetry; from the reference's mean asymmetry; and that, less the error.

    deviation: (n_scans, n_landmarks, d), from the reference's mean. percentile: from 0 to 100.
    """

    total: FloatArray
    fluctuating: FloatArray
    corrected: FloatArray
    deviation: FloatArray
    percentile: Interval


def mean_square(displacements: FloatArray) -> FloatArray:
    return np.asarray((displacements**2).sum(axis=-1).mean(axis=-1))


@dataclass(frozen=True)
class Error:
    """of_scan: what measurement error adds to each scan's mean square; NaN where no scan has replicates.

    doubt: sums to 0 in each group. Added to `of_scan`, it gives the group's mean the uncertainty of a pooled error.
    is_borrowed: the groups whose scans without replicates took the error of all groups, having too few of their own.
    """

    of_scan: FloatArray
    doubt: FloatArray
    is_borrowed: BoolArray

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.of_scan).any())


def measurement_error(replicates: FloatArray, scan: IntArray, group: IntArray) -> Error:
    """Some faces and annotators are noisier than others, so a scan has its own error, or else that of its group.

    replicates: (n_replicates, n_landmarks, d). scan: each one's code from 0. group: each scan's code from 0.
    """
    n = np.bincount(scan)
    squares = np.bincount(scan, mean_square(replicates - groups.means(replicates, scan)[scan]))
    own = squares / np.where(n > 1, n - 1, np.nan)
    n_replicated, n_single = np.bincount(group, n > 1), np.bincount(group, n == 1)
    has_enough = n_replicated >= FEWEST_REPLICATED
    pooled = np.where(has_enough, groups.means(own, group), inference.mean(own))[group]
    weight = has_enough * n_single / np.sqrt(np.maximum(n_replicated * (n_replicated - 1), 1))
    # It rests on few scans, while a test counts them all.
    weight *= inference.t_quantile(np.maximum(n_replicated - 1, 1)) / inference.Z
    doubt = np.nan_to_num(own - pooled) * weight[group] * (groups.n_distinct(group) > 1)
    return Error(np.where(n > 1, own / n, pooled), doubt, ~has_enough & (n_single > 0) & (n > 1).any())


def comparable(squares: FloatArray, error: Error, group: IntArray) -> FloatArray:
    """Return an amount for each scan, whose mean in a group is that group's root mean square less error.

    The root of each scan's own is lower the noisier it is. So with replicates, this is the root's tangent at the group.
    """
    if not error.is_known:
        return np.sqrt(squares)
    net = squares - error.of_scan - error.doubt
    mean = groups.means(net, group)[group]
    se = np.sqrt(groups.means((net - mean) ** 2, group) / np.bincount(group))[group]
    # Where a group cannot be told from symmetric, the tangent would be upright.
    slope = 0.5 / np.sqrt(np.maximum(np.maximum(mean, se), 1e-20))
    return np.asarray(np.sqrt(np.maximum(mean, 0)) + slope * (net - mean))


def less_error(squares: FloatArray, error: FloatArray) -> FloatArray:
    return np.sqrt(np.maximum(squares - np.nan_to_num(error), 0))


def scores(asymmetry: FloatArray, error: FloatArray, subject: IntArray, reference: IntArray) -> Scores:
    """asymmetry: (n_scans, n_landmarks, d). error: its part in each mean square. reference: one scan of each subject.

    A member of the reference is held against the other members, so that members and outsiders are ranked alike.
    """
    own = np.full(subject.max() + 1, -1)
    own[subject[reference]] = reference
    own = own[subject]
    is_member = own >= 0
    n_others = len(reference) - is_member
    others = asymmetry[reference].sum(axis=0) - asymmetry[own] * is_member[:, None, None]
    deviation = asymmetry - others / n_others[:, None, None]
    squares = mean_square(deviation)
    # Ranked before the cut at zero, which would tie the most symmetric faces.
    net = inference.with_ties(np.sign(net := squares - np.nan_to_num(error)) * np.sqrt(np.abs(net)))
    ordered = np.sort(net[reference])
    below = (np.searchsorted(ordered, net, "left") + np.searchsorted(ordered, net, "right")) / 2
    below -= is_member * (np.sign(net - net[own]) + 1) / 2
    # Clopper and Pearson's interval: how far the percentile could be off, from the size of the reference alone.
    tail, above = (1 - inference.CONFIDENCE) / 2, n_others - below
    lower = np.where(below > 0, special.betaincinv(np.maximum(below, 0.5), above + 1, tail), 0)
    upper = np.where(above > 0, special.betaincinv(below + 1, np.maximum(above, 0.5), 1 - tail), 1)
    percentile = Interval(below / n_others, lower, upper).times(100)
    return Scores(np.sqrt(mean_square(asymmetry)), np.sqrt(squares), less_error(squares, error), deviation, percentile)
