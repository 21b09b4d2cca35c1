"""How far apart placements on the same scan lie, within and between annotators."""

from dataclasses import dataclass

import numpy as np

from analytics import groups, inference
from analytics.arrays import FloatArray, IntArray, lengths
from analytics.cohort import Cohort

_CHUNK = 50_000


@dataclass(frozen=True)
class PairDistances:
    """The first six have an entry per pair of placements, with `first` <= `second` as the annotators' codes.

    within, between: (n_subjects, n_landmarks), each subject's mean over the pairs by one and by two annotators.
    """

    scan: IntArray
    first: IntArray
    second: IntArray
    mean: FloatArray
    worst_landmark: IntArray
    worst: FloatArray
    within: FloatArray
    between: FloatArray


def annotator_distances(cohort: Cohort) -> PairDistances:
    rows = cohort.is_person
    return pair_distances(cohort.points[rows], cohort.scan[rows], cohort.source[rows], cohort.scans.subject)


def pair_distances(points: FloatArray, scan: IntArray, annotator: IntArray, subject: IntArray) -> PairDistances:
    """Measure every pair of (n_placements, n_landmarks, n_dimensions) points that share a scan.

    scan, annotator: of each placement. subject: of each scan.
    """
    a, b = groups.matches(scan, scan)
    a, b = a[a < b], b[a < b]
    n_subjects = int(subject.max(initial=0)) + 1
    group = subject[scan[a]] + n_subjects * (annotator[a] != annotator[b])
    total, count = np.zeros((2, 2 * n_subjects, points.shape[1]))
    mean, worst, worst_landmark = np.zeros(len(a)), np.zeros(len(a)), np.zeros(len(a), dtype=int)
    for start in range(0, len(a), _CHUNK):
        rows = slice(start, start + _CHUNK)
        distance = lengths(points[a[rows]] - points[b[rows]])
        sums, counts = groups.sums_and_counts(distance, group[rows], len(total))
        total += sums
        count += counts
        mean[rows] = inference.mean(distance.T)
        known = np.nan_to_num(distance)
        worst[rows], worst_landmark[rows] = known.max(axis=1), known.argmax(axis=1)
    first, second = np.sort([annotator[a], annotator[b]], axis=0)
    within, between = np.split(groups.ratio(total, count), 2)
    return PairDistances(scan[a], first, second, mean, worst_landmark, worst, within, between)
