"""The asymmetry of one configuration of landmarks. `pairs` and `midline` hold positions in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from analytics.arrays import BoolArray, FloatArray
from analytics.geometry.anatomy import mirror

SYMMETRIC_RATIOS = (0.95, 1.05)


@dataclass(frozen=True)
class PlaneDistances:
    """A row for each pair, then for each midline landmark. NaN where a landmark is missing."""

    differences: FloatArray  # (n, 3): left less right, from the sagittal, horizontal and coronal planes
    rate: FloatArray  # (larger - smaller) / larger distance from the sagittal plane; NaN on the midline

    @property
    def index(self) -> FloatArray:
        return np.asarray(np.linalg.norm(self.differences, axis=1))


@dataclass(frozen=True)
class FormDifference:
    """The cells of EDMA's form difference matrix. `lines` names each by its ends on the left half."""

    lines: list[tuple[int, int]]
    left: FloatArray
    right: FloatArray

    @property
    def ratios(self) -> FloatArray:
        return self.left / self.right

    @property
    def is_outside(self) -> BoolArray:
        return (self.ratios < SYMMETRIC_RATIOS[0]) | (self.ratios > SYMMETRIC_RATIOS[1])

    @property
    def share_outside(self) -> float:
        return float(self.is_outside.mean()) if self.lines else np.nan


def plane_distances(points: FloatArray, pairs: Sequence[tuple[int, int]], midline: Sequence[int]) -> PlaneDistances:
    """Return the asymmetry index and rate of (n, 3) points in a frame whose planes are the reference planes.

    Distances keep their sign, so a pair on either side of a plane does not pass for a symmetric one.
    """
    left, right = (points[[pair[side] for pair in pairs]] for side in (0, 1))
    differences = np.concatenate([left - mirror(right), points[list(midline)] * [1, 0, 0]])
    rate = np.abs(left[:, 0] + right[:, 0]) / np.maximum(left[:, 0], -right[:, 0])
    return PlaneDistances(differences, np.concatenate([rate, np.full(len(midline), np.nan)]))


def form_difference(points: FloatArray, pairs: Sequence[tuple[int, int]], midline: Sequence[int]) -> FormDifference:
    """Compare each line within the left half, midline included, with the same line in the right half.

    Lines along the midline belong to both halves and would only dilute the share. Missing lines are left out too.
    """
    lines = [*combinations(pairs, 2), *product(pairs, [(each, each) for each in midline])]
    ends = np.array(lines, dtype=int).reshape(-1, 2, 2)  # line, end, side
    lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=-1)
    known = (lengths > 0).all(axis=1)
    return FormDifference([(start, end) for start, end in ends[known, :, 0].tolist()], *lengths[known].T)
