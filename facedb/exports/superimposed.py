"""A dataset's coordinates in the head and Procrustes frames. Only the fits are kept: points move a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray, slices
from analytics.cohort import in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.common_frame import find_motion
from analytics.geometry.procrustes import Consensus, centroid_size, consensus_of, fit
from analytics.population.sample import often_missing
from analytics.selection import placed_landmarks
from facedb.queries.analyses_cohort import cohort_of
from facedb.queries.records import Records, Rows
from landmarking.cohorts import PIXELS


class Superimposed:
    """The dashboards' own superimposition, of all that they take, so that their numbers can be reproduced.

    Rows count among the `shown` placements. What a reader must know is added to `notes`.
    """

    def __init__(self, records: Records, shown: BoolArray, unit: str, notes: list[str]) -> None:
        cohort = placed_landmarks(cohort_of(records, unit).cohort, {"without": ()})
        self._records, self._rows, self._notes = records, np.flatnonzero(shown), notes
        self._motion, self._is_used = find_motion(cohort), records.is_used[shown]
        self._scale = records.scans["mm_per_unit"].to_numpy(dtype=float) if unit == "mm" else None
        self._guide = np.full((len(records.protocol.names), len(cohort.axes)), np.nan)
        self._guide[np.isin(records.protocol.names, cohort.landmarks)] = self._motion.frame.mean
        is_fitted = np.isfinite(self._motion.shift[records.scan, 0])
        self._placed = (records.is_placed & is_fitted[:, None])[shown]
        is_placed = np.any(self._placed, axis=0)
        self.landmarks: BoolArray = is_placed & ~often_missing(~self._placed[self._is_used])
        self._rare = np.array(records.protocol.names)[is_placed & ~self.landmarks].tolist()
        notes += [*(f"Left out of the superimposition. {each}" for each in cohort.dropped), *self._motion.cautions]
        is_lost = ~is_fitted & records.is_placed.any(axis=1)
        if self._scale is None:
            notes.append(f"Most images have no scale. {PIXELS}")
        else:
            is_lost &= np.isfinite(self._scale[records.scan])
        if n_lost := int(is_lost[shown].sum()):
            notes.append(f"Without coordinates: {plural(n_lost, 'placement')} with too few landmarks to superimpose.")

    def in_head_frame(self, rows: Rows) -> FloatArray:
        points, scan = self._records.points(self._rows[rows]), self._records.scan[self._rows[rows]]
        return self._motion.apply(points if self._scale is None else points * self._scale[scan, None, None], scan)

    def have(self, landmarks: BoolArray) -> BoolArray:
        """Which placements are trusted, and have all of these landmarks."""
        return np.asarray(self._placed[:, landmarks].all(axis=1) & self._is_used)

    def complete(self, landmarks: BoolArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """Yield the rows that `have` the landmarks, with those points in the head frame, a block at a time."""
        if landmarks.sum() < 3:
            raise NotEstimable("Too few landmarks are placed on most of the scans.")
        if self._rare:
            names, self._rare = in_words(self._rare, 40), []
            self._notes.append(
                f"Left out of Procrustes coordinates, and with any twins of asymmetry scores: the landmarks {names}, "
                "often missing."
            )
        if not len(rows := np.flatnonzero(self.have(landmarks))):
            raise NotEstimable("No placement has every landmark.")
        for part in (rows[some] for some in slices(len(rows), 2000)):
            yield part, self.in_head_frame(part)[:, landmarks]

    @cached_property
    def _is_complete(self) -> BoolArray:
        return self.have(self.landmarks)

    @cached_property
    def _consensus(self) -> Consensus:
        found = consensus_of(lambda: (points for _, points in self.complete(self.landmarks)))
        if n_lacking := int((~self._is_complete).sum()):
            lacking = plural(n_lacking, "placement")
            self._notes.append(f"Without Procrustes coordinates: {lacking} with gaps or doubts.")
        return replace(found, mean=found.mean @ fit(found.mean, self._guide[self.landmarks]).rotation)

    def shapes(self, rows: Rows) -> FloatArray:
        points, consensus = self.in_head_frame(rows), self._consensus
        shapes, index = np.full(points.shape, np.nan), np.ix_(self._is_complete[rows], self.landmarks)
        if self._is_complete[rows].any():
            shapes[index] = consensus.place(points[index]).coordinates
        return shapes

    def centroid_sizes(self, rows: Rows) -> FloatArray:
        return np.where(self._is_complete[rows], centroid_size(self.in_head_frame(rows)[:, self.landmarks]), np.nan)
