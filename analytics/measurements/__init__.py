"""Distances, angles and ratios derived from landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray

N_LANDMARKS = {"distance": 2, "angle": 3, "ratio": 4, "angle_difference": 6}


@dataclass(frozen=True)
class Measurement:
    """A distance a-b, the angle a-b-c at b, the ratio of a-b to c-d, or angle a-b-c less angle d-e-f."""

    name: str
    kind: str
    landmarks: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.kind not in N_LANDMARKS:
            raise ValueError(f"The kind of measurement '{self.name}' must be one of {', '.join(N_LANDMARKS)}.")
        if len(self.landmarks) != N_LANDMARKS[self.kind]:
            raise ValueError(f"Measurement '{self.name}' needs {N_LANDMARKS[self.kind]} landmarks.")

    def unit(self, length_unit: str) -> str:
        return {"distance": length_unit, "ratio": ""}.get(self.kind, "°")

    def of(self, points: FloatArray, landmarks: Sequence[str]) -> FloatArray:
        """Return the value for (..., n_landmarks, n_dimensions) configurations; NaN where one lacks a point."""
        at = [np.asarray(points[..., landmarks.index(name), :], dtype=float) for name in self.landmarks]
        match self.kind:
            case "distance":
                return _distance(*at)
            case "angle":
                return _angle(*at)
            case "ratio":
                below = _distance(*at[2:])
                return _distance(*at[:2]) / np.where(below > 0, below, np.nan)
        return _angle(*at[:3]) - _angle(*at[3:])


def _distance(start: FloatArray, end: FloatArray) -> FloatArray:
    return np.linalg.norm(end - start, axis=-1)


def _angle(first: FloatArray, vertex: FloatArray, second: FloatArray) -> FloatArray:
    lengths = _distance(vertex, first) * _distance(vertex, second)
    cosine = ((first - vertex) * (second - vertex)).sum(axis=-1) / np.where(lengths > 0, lengths, np.nan)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))


USUAL = (
    Measurement("Outer eye width", "distance", ("ex_l", "ex_r")),
    Measurement("Inner eye width", "distance", ("en_l", "en_r")),
    Measurement("Subalar width", "distance", ("sbal_l", "sbal_r")),
    Measurement("Philtrum width", "distance", ("cph_l", "cph_r")),
    Measurement("Mouth width", "distance", ("ch_l", "ch_r")),
    Measurement("Nose height", "distance", ("n", "sn")),
    Measurement("Subnasale to pogonion", "distance", ("sn", "pg")),
    Measurement("Nasofrontal angle", "angle", ("g", "n", "prn")),
    Measurement("Nasolabial angle", "angle", ("cm", "sn", "ls")),
    Measurement("Mentolabial angle", "angle", ("li", "sl", "pg")),
    Measurement("Facial convexity", "angle", ("g", "sn", "pg")),
    Measurement("SNA", "angle", ("S", "N", "A")),
    Measurement("SNB", "angle", ("S", "N", "B")),
    Measurement("ANB", "angle_difference", ("S", "N", "A", "S", "N", "B")),
    Measurement("Facial height index", "ratio", ("S", "Go", "N", "Me")),
)
"""What is measured where a protocol or a table defines nothing itself."""
