"""Distances, angles, depths, ratios and areas derived from landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.anatomy import handedness, pairs_by_suffix, swapped_order
from analytics.measurements.kinds import KINDS, MAX_POINTS, Kind


@dataclass(frozen=True)
class Measurement:
    """One of `KINDS`, taken on landmarks in order. `region` is the heading that pages list it under."""

    name: str
    kind: str
    landmarks: tuple[str, ...]
    region: str = ""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"The kind of measurement '{self.name}' must be one of {', '.join(KINDS)}.")
        least, is_open = self.rule.n_points, self.rule.is_open
        if not least <= len(self.landmarks) <= (MAX_POINTS if is_open else least):
            raise ValueError(f"Measurement '{self.name}' needs {least}{f' to {MAX_POINTS}' * is_open} landmarks.")

    @property
    def rule(self) -> Kind:
        return KINDS[self.kind]

    @property
    def digits(self) -> int:
        """The decimals worth showing."""
        return {"ratio": 3, "area": 0}.get(self.kind, 1)

    def unit(self, length_unit: str) -> str:
        return ("°" * self.rule.is_angle, length_unit, length_unit and f"{length_unit}²")[self.rule.power]

    def of(self, points: FloatArray, landmarks: Sequence[str]) -> FloatArray:
        """Return the value for (..., n_landmarks, n_dimensions) configurations; NaN where one lacks a point."""
        return self.rule.compute(*(np.asarray(points[..., landmarks.index(name), :], float) for name in self.landmarks))


def measure(
    measurements: Sequence[Measurement],
    points: FloatArray,
    landmarks: Sequence[str],
    mm_per_unit: FloatArray,
    pairs: Sequence[tuple[int, int]] = (),
) -> FloatArray:
    """Return (n, n_measurements) values for (n, n_landmarks, n_dimensions) points, with lengths in millimetres.

    mm_per_unit: (n,). Where it is NaN so are lengths and areas, while angles and ratios stand.
    A mirror-handed face has either its labels or its coordinates swapped, so whatever depends on which is NaN.
    pairs: the (left, right) positions; by default those named `_l` and `_r`.
    """
    values = _values(measurements, points, landmarks, mm_per_unit)
    if len(rows := np.flatnonzero(handedness(points, landmarks) < 0)):
        order = swapped_order(len(landmarks), pairs or pairs_by_suffix(landmarks))
        relabelled = _values(measurements, points[rows][:, order], landmarks, mm_per_unit[rows])
        is_reversed = np.array([each.rule.needs_3d for each in measurements], dtype=bool)
        values[rows] = np.where(np.isclose(values[rows], relabelled) & ~is_reversed, values[rows], np.nan)
    return values


def _values(
    measurements: Sequence[Measurement], points: FloatArray, landmarks: Sequence[str], mm_per_unit: FloatArray
) -> FloatArray:
    # With each landmark's coordinates together in memory, large cohorts take half the time.
    by_landmark = np.ascontiguousarray(points.swapaxes(0, 1)).swapaxes(0, 1)
    values = np.empty((len(measurements), len(points)))
    for row, each in zip(values, measurements, strict=True):
        row[:] = each.of(by_landmark, landmarks) * mm_per_unit**each.rule.power
    return values.T
