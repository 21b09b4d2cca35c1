"""The kinds of measurement. Each rests on its own landmarks alone, so none depends on a pose or on a fitted frame.

Points are (..., n_dimensions). Where a direction is undefined, because two points coincide, the value is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from analytics.arrays import FloatArray, lengths

MAX_POINTS = 24


@dataclass(frozen=True)
class Kind:
    """power: of length in the value, so 0 for what needs no scale. is_open: takes further points, up to MAX_POINTS."""

    compute: Callable[..., FloatArray]
    n_points: int
    power: int
    meaning: str
    is_angle: bool = False
    is_signed: bool = False
    is_open: bool = False
    needs_3d: bool = False


def _dot(u: FloatArray, v: FloatArray) -> FloatArray:
    return np.einsum("...d,...d->...", u, v)


def _positive(values: FloatArray) -> FloatArray:
    return np.where(values > 0, values, np.nan)


def _unit(u: FloatArray) -> FloatArray:
    return u / _positive(lengths(u))[..., None]


def _across(u: FloatArray, axis: FloatArray) -> FloatArray:
    """What is left of u at right angles to a unit axis."""
    return u - _dot(u, axis)[..., None] * axis


def _cross(u: FloatArray, v: FloatArray) -> FloatArray:
    if u.shape[-1] == 3:
        return np.cross(u, v)
    return (u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0])[..., None]


def path(*points: FloatArray) -> FloatArray:
    return np.sum([lengths(end - start) for start, end in pairwise(points)], axis=0)


def ratio(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray) -> FloatArray:
    return lengths(b - a) / _positive(lengths(d - c))


def along(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray) -> FloatArray:
    return _dot(b - a, _unit(d - c))


def line_distance(a: FloatArray, b: FloatArray, c: FloatArray) -> FloatArray:
    return lengths(_across(a - b, _unit(c - b)))


def offset(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray, e: FloatArray) -> FloatArray:
    return _dot(a - b, _unit(_across(e - d, _unit(c - b))))


def depth(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray, e: FloatArray) -> FloatArray:
    return _dot(a - b, _unit(np.cross(c - b, e - d)))


def line_angle(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray) -> FloatArray:
    u, v = _unit(b - a), _unit(d - c)
    return np.degrees(2 * np.arctan2(lengths(u - v), lengths(u + v)))


def angle(a: FloatArray, b: FloatArray, c: FloatArray) -> FloatArray:
    return line_angle(b, a, b, c)


def angle_difference(*points: FloatArray) -> FloatArray:
    return angle(*points[:3]) - angle(*points[3:])


def convex_angle(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray, e: FloatArray) -> FloatArray:
    return 180 - np.sign(offset(b, a, c, d, e)) * (180 - angle(a, b, c))


def profile_angle(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray, e: FloatArray) -> FloatArray:
    axis = _unit(e - d)
    u, v = _unit(_across(a - b, axis)), _unit(_across(c - b, axis))
    return np.degrees(np.arctan2(_dot(np.cross(u, v), axis), _dot(u, v))) % 360


def inclination(a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray, e: FloatArray, f: FloatArray) -> FloatArray:
    line, level = _unit(b - a), _unit(d - c)
    return np.degrees(np.arctan2(_dot(line, _unit(_across(f - e, level))), _dot(line, level)))


def inclination_sum(*points: FloatArray) -> FloatArray:
    return inclination(*points[:6]) + inclination(*points[6:])


def area(*points: FloatArray) -> FloatArray:
    spokes = [point - points[0] for point in points[1:]]
    return lengths(np.sum([_cross(u, v) for u, v in pairwise(spokes)], axis=0)) / 2


KINDS = {
    "distance": Kind(path, 2, 1, "The straight distance from a to b."),
    "path": Kind(path, 3, 1, "The length of straight lines through the points, in order.", is_open=True),
    "along": Kind(along, 4, 1, "How far b lies beyond a, in the direction from c to d.", is_signed=True),
    "line_distance": Kind(line_distance, 3, 1, "The distance of a from the line through b and c."),
    "offset": Kind(
        offset,
        5,
        1,
        "How far a lies in front of the line b-c, where d to e points forward.",
        is_signed=True,
    ),
    "depth": Kind(
        depth,
        5,
        1,
        "How far a lies in front of the line b-c, seen along d-e. Run b to c from the subject's right to left and "
        "d to e upwards, or b to c downwards and d to e from right to left.",
        is_signed=True,
        needs_3d=True,
    ),
    "angle": Kind(angle, 3, 0, "The angle a-b-c at b, up to 180°.", is_angle=True),
    "line_angle": Kind(line_angle, 4, 0, "The angle between the directions a to b and c to d.", is_angle=True),
    "convex_angle": Kind(
        convex_angle,
        5,
        0,
        "The angle a-b-c at b, which passes 180° once b lies behind the line a-c, where d to e points forward.",
        is_angle=True,
    ),
    "profile_angle": Kind(
        profile_angle,
        5,
        0,
        "The angle at b from a anticlockwise to c, up to 360°, as seen looking from e towards d.",
        is_angle=True,
        needs_3d=True,
    ),
    "inclination": Kind(
        inclination,
        6,
        0,
        "How steeply a to b rises, where c to d is level and e to f points up.",
        is_angle=True,
        is_signed=True,
    ),
    "inclination_sum": Kind(
        inclination_sum, 12, 0, "The inclination of a to f, plus that of g to l.", is_angle=True, is_signed=True
    ),
    "angle_difference": Kind(
        angle_difference, 6, 0, "The angle a-b-c less the angle d-e-f.", is_angle=True, is_signed=True
    ),
    "ratio": Kind(ratio, 4, 0, "The distance a-b over the distance c-d."),
    "area": Kind(area, 3, 2, "The area inside an outline, seen from where it looks largest.", is_open=True),
}
