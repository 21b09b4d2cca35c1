"""How asymmetric each scan is, and where that puts it among the subjects of a reference cohort."""

from dataclasses import dataclass

import numpy as np

from analytics import inference
from analytics.arrays import FloatArray, IntArray
from analytics.inference import Interval
from analytics.lazy import special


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
