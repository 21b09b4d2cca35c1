"""Pair each placement of a source with its reference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics import groups, inference
from analytics.arrays import BoolArray, FloatArray, IntArray, lengths
from analytics.cohort import Cohort
from analytics.geometry.procrustes import align

# The outer corners of the eyes: on meshes, and in the Multi-PIE scheme.
OUTER_CANTHI = (("ex_l", "ex_r"), ("46", "37"))
# Typed coordinates often differ by exactly a threshold, and rounding must not decide which side that falls on.
_SLACK = 2e-5


@dataclass(frozen=True)
class Errors:
    """A row per comparison. `placed` and `reference` are (n_rows, n_landmarks, n_dimensions), in the common frame.

    failed: (n_rows, n_landmarks), where the reference has a point and the source gave none.
    """

    scan: IntArray
    subject: IntArray
    source: IntArray
    placed: FloatArray
    reference: FloatArray
    failed: BoolArray

    def __len__(self) -> int:
        return len(self.scan)

    @property
    def offset(self) -> FloatArray:
        return self.placed - self.reference

    @cached_property
    def distance(self) -> FloatArray:
        return lengths(self.offset)

    @property
    def scored(self) -> BoolArray:
        """The points that count: those with a distance, and the failures."""
        return self.failed | ~np.isnan(self.distance)

    def by_subject(self, values: FloatArray) -> FloatArray:
        """Average (n_rows, ...) values within each subject, who then counts once however many scans they have."""
        return groups.means_of_each(values, self.subject)

    def overall(self, values: FloatArray) -> FloatArray:
        """Return each subject's mean of (n_rows, n_landmarks) values."""
        return self.by_subject(inference.mean(values.T))

    def penalised(self, worst: float = 0) -> FloatArray:
        """Return the distances, with each failure counted as the largest error seen, or `worst` if that is larger."""
        return np.where(self.failed, np.nanmax(self.distance, initial=worst), self.distance)

    def hits(self, threshold: float) -> FloatArray:
        """Return 1 within the threshold, 0 beyond it or for a failure, and NaN where there is no reference."""
        return np.where(self.scored, self.distance <= threshold + _SLACK, np.nan)

    def share_within(self, distances: FloatArray) -> FloatArray:
        """Return the cumulative error curve at these distances. Subjects weigh equally, and failures never count."""
        scored, subject = self.scored, groups.codes(self.subject)[0]
        weight = scored / (scored.sum(axis=1) * np.bincount(subject)[subject] * (subject.max() + 1))[:, None]
        step = np.searchsorted(distances + _SLACK, self.distance.ravel())
        return np.bincount(step, weight.ravel(), minlength=len(distances) + 1).cumsum()[:-1]

    def reach(self) -> float:
        """Return a distance that nearly all the points lie within."""
        known = self.distance[~np.isnan(self.distance)]
        return float(np.quantile(known, 0.99)) if len(known) else 0.0

    def nrmse(self, landmarks: tuple[str, ...]) -> FloatArray | None:
        """Return each row's root mean square error as a share of the reference's outer eye width."""
        width = outer_eye_width(self.reference, landmarks)
        return None if width is None else np.sqrt(inference.mean(self.distance.T**2)) / width


def same_score_errors(found: Errors) -> FloatArray:
    """Return each subject's error had every scored scan been given one rating: their median, which none betters."""
    ratings = np.where(np.isnan(found.distance), np.nan, found.reference[..., 0])[:, 0]
    if not (known := np.isfinite(ratings)).any():
        return found.by_subject(ratings)
    weights = 1 / np.bincount(found.subject[known])[found.subject[known]]  # subjects weigh equally
    return found.by_subject(np.abs(ratings - np.quantile(ratings[known], 0.5, weights=weights, method="inverted_cdf")))


def outer_eye_width(points: FloatArray, landmarks: tuple[str, ...]) -> FloatArray | None:
    """Return that of each of (n, n_landmarks, n_dimensions) points, or None if the landmarks lack the eyes' corners."""
    for left, right in OUTER_CANTHI:
        if left in landmarks and right in landmarks:
            width = lengths(points[:, landmarks.index(left)] - points[:, landmarks.index(right)])
            return np.where(width > 0, width, np.nan)
    return None


@dataclass(frozen=True)
class Consensus:
    """The mean of the annotators' own means, so that each weighs the same. A cell is one of them on one scan."""

    n_sources: int
    cell_scan: IntArray
    cell_source: IntArray
    cell_mean: FloatArray
    total: FloatArray
    count: FloatArray

    def without(self, scan: IntArray, source: IntArray) -> FloatArray:
        """Return the consensus on each scan, with that row's source left out of it."""
        total, count = self.total[scan], self.count[scan]
        row, cell = groups.matches(scan * self.n_sources + source, self.cell_scan * self.n_sources + self.cell_source)
        own = self.cell_mean[cell]
        count[row] -= ~np.isnan(own[..., :1])
        total[row] -= np.nan_to_num(own, copy=False)
        total /= np.where(count > 0, count, np.nan)
        return total


def consensus(cohort: Cohort) -> Consensus:
    scan, source = cohort.scan[cohort.is_person], cohort.source[cohort.is_person]
    cell, first = groups.codes(scan, source)
    cell_mean = groups.means(cohort.points[cohort.is_person], cell)
    total, count = groups.sums_and_counts(cell_mean, scan[first], len(cohort.scans.subject))
    return Consensus(len(cohort.sources), scan[first], source[first], cell_mean, total, count[..., :1].copy())


def errors(cohort: Cohort, source: int | None, reference: int | None, absent_fails: bool = True) -> Errors:
    """Score every placement of a source. None stands for the independent annotators.

    As the reference they give their consensus, always without the source. A named reference gives each of its
    placements in turn, so repeats are never averaged; a source against itself meets its own repeats.
    absent_fails: an imported tool has failed on the scans that have a reference and nothing from it. Tools leave their
    failures out of their files, whereas a model's failures are on record and a person does only what is assigned.
    """
    rows = np.flatnonzero(cohort.is_person if source is None else cohort.source == source)
    if source is None and reference is not None:
        rows = rows[cohort.source[rows] != reference]
    scan, by, placed = cohort.scan[rows], cohort.source[rows], cohort.points[rows]
    missing = np.isnan(placed[..., 0])
    # A landmark that the source gives on no scan at all is not in its repertoire, which is no failure.
    repertoire = ~missing.all(axis=0) | missing.all()
    if cohort.asked is not None:
        missing &= cohort.asked[rows]
    if source is not None and source != reference and absent_fails and cohort.sources[source].kind == "tool":
        absent = np.setdiff1d(cohort.scan, scan)
        scan, by = np.append(scan, absent), np.append(by, np.full(len(absent), source))
        placed = np.concatenate([placed, np.full((len(absent), *placed.shape[1:]), np.nan)])
        missing = np.concatenate([missing, np.ones((len(absent), missing.shape[1]), dtype=bool)])
    if reference is None:
        truth = cohort.once(consensus).without(scan, by)
    else:
        others = np.flatnonzero(cohort.source == reference)
        mine, theirs = groups.matches(scan, cohort.scan[others])
        if source == reference:
            mine, theirs = mine[mine > theirs], theirs[mine > theirs]
        scan, by, placed, truth = scan[mine], by[mine], placed[mine], cohort.points[others[theirs]]
        missing = missing[mine]
    if cohort.frame and cohort.frame.each_placement:
        placed = align(placed, truth, weights=cohort.frame.weights)
    failed = missing & repertoire & ~np.isnan(truth[..., 0])
    scored = (failed | ~np.isnan(placed[..., 0] + truth[..., 0])).any(axis=1)
    keep = slice(None) if scored.all() else scored
    return Errors(scan[keep], cohort.scans.subject[scan[keep]], by[keep], placed[keep], truth[keep], failed[keep])
