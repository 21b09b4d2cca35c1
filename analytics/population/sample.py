"""The complete sets of landmarks on which a population is analysed, and their symmetric and asymmetric parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analytics import groups
from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.asymmetry.procrustes_anova import components
from analytics.cohort import Cohort, in_words, plural
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror, swapped_order
from analytics.geometry.procrustes import centroid_size
from analytics.population.design import Chosen
from analytics.population.source import chosen_source

# A landmark that more placements than this lack is dropped, so that the placements need not be.
MOST_GAPS = 0.2


@dataclass(frozen=True)
class Sample:
    """points: (n_replicates, n_landmarks, d). scan: each replicate's position among the chosen scans."""

    points: FloatArray
    scan: IntArray
    source: IntArray
    pairs: list[tuple[int, int]]
    upright: FloatArray
    used: str

    @cached_property
    def components(self) -> tuple[FloatArray, FloatArray]:
        """The symmetric and the asymmetric part of each replicate, at unit centroid size."""
        return components(self.points, self.pairs, upright=self.upright)

    @cached_property
    def size(self) -> FloatArray:
        """Each scan's centroid size."""
        return groups.means(centroid_size(self.points), self.scan)

    @cached_property
    def replicates(self) -> FloatArray:
        """Each replicate's displacements from symmetry, at the mean size."""
        asymmetric = self.components[1]
        return np.asarray(np.where(np.abs(asymmetric) < 1e-10, 0, asymmetric) * self.size.mean())

    @cached_property
    def asymmetry(self) -> FloatArray:
        """Each scan's displacements from symmetry."""
        return groups.means(self.replicates, self.scan)

    @property
    def shown(self) -> IntArray:
        """A pair's right landmark mirrors its left, and so says nothing more."""
        return np.setdiff1d(np.arange(self.points.shape[1]), [right for _, right in self.pairs])

    @property
    def is_paired(self) -> BoolArray:
        """(n_shown, 1). The others lie on the midline."""
        return np.isin(self.shown, self.pairs)[:, None]

    @property
    def can_be_asymmetric(self) -> BoolArray:
        """(n_shown, d). A midline landmark can be so only sideways, and symmetric only along the other axes."""
        return np.asarray(self.is_paired | (np.arange(self.points.shape[2]) == 0))


@dataclass(frozen=True)
class Pool:
    """One source's placements that have all of `landmarks`."""

    cohort: Cohort
    source_name: str
    rows: IntArray
    landmarks: IntArray
    dropped: list[str]

    @property
    def scans(self) -> IntArray:
        return np.unique(self.cohort.scan[self.rows])

    def sample(self, chosen: Chosen) -> Sample:
        cohort = self.cohort
        assert cohort.frame
        rows = self.rows[np.isin(cohort.scan[self.rows], chosen.scans)]
        position = {int(old): new for new, old in enumerate(self.landmarks)}
        pairs = [(position[a], position[b]) for a, b in cohort.pairs if a in position and b in position]
        points, source = cohort.points[np.ix_(rows, self.landmarks)], cohort.source[rows]
        scan = np.searchsorted(chosen.scans, cohort.scan[rows])
        turned = chosen.mirrored[scan]
        points[turned] = mirror(points[turned])[:, swapped_order(len(position), pairs)]
        used = f"Used {cohort.describe(rows)}, by {self.source_name}.{dropped_words([*self.dropped, *chosen.words])}"
        cell, first = groups.codes(scan, source)
        # One annotator's repeats share that annotator's reading of the face, which would pass for real asymmetry.
        if len(first) < len(rows) and 2 * (np.bincount(scan[first]) > 1).sum() >= len(chosen.scans):
            points, scan, source = groups.means(points, cell), scan[first], source[first]
            used += " The replicates are the annotators, each as the mean of their own repeats."
        return Sample(points, scan, source, pairs, cohort.frame.mean[self.landmarks], used)


def pool(cohort: Cohort, source: str, *, in_pairs: bool = True) -> Pool:
    """in_pairs: a landmark is of use only with its twin."""
    taken = chosen_source(cohort, source)
    name, own = taken.name, taken.rows
    gaps = np.isnan(cohort.points[own][..., 0])
    if in_pairs and not cohort.pairs:
        raise NotEstimable("Asymmetry needs placements with pairs of landmarks, whose names end in _l and _r.")
    if gaps.all():
        raise NotEstimable(f"There are no usable placements by {name}.")
    rare = often_missing(gaps)
    if in_pairs:
        rare |= rare[swapped_order(len(rare), cohort.pairs)] | np.isin(np.arange(len(rare)), cohort.unpaired)
    rows = np.flatnonzero(own)[~gaps[:, ~rare].any(axis=1)]
    if not len(rows) or (~rare).sum() < 3:
        raise NotEstimable(f"Too few landmarks are placed on most of the scans, by {name}.")
    n_gappy = int(own.sum()) - len(rows)
    dropped = taken.dropped + [f"{plural(n_gappy, 'placement')} with gaps"] * bool(n_gappy)
    if rare.any():
        names = in_words(np.array(cohort.landmarks)[rare].tolist(), 40)
        dropped.append(f"the landmarks {names}, often missing{' or without a twin' * in_pairs}")
    return Pool(cohort, name, rows, np.flatnonzero(~rare), dropped)


def often_missing(gaps: BoolArray) -> BoolArray:
    """The landmarks to drop, from (n_placements, n_landmarks) gaps. A placement without points does not count."""
    gaps = gaps[~gaps.all(axis=1)]
    return np.asarray(gaps.sum(axis=0) > MOST_GAPS * len(gaps))


def dropped_words(dropped: list[str]) -> str:
    return f" Dropped {'; '.join(dropped)}." * bool(dropped)
