"""The points of a frontal face: which is which, the frame that the irises give, and the curves through them.

A face is (..., 70, 2): the Multi-PIE points, then the centres of the right and the left iris. NaN is unplaced.
Whatever has one value for each side has the subject's right first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.procrustes import Transform, fit, mean_shape

SIDES = ("right", "left")
NAMES = (*(str(number) for number in range(1, 69)), "iris_r", "iris_l")
IRISES = [68, 69]
BROWS = [[17, 18, 19, 20, 21], [22, 23, 24, 25, 26]]
UPPER_LIDS = [[36, 37, 38, 39], [42, 43, 44, 45]]
LOWER_LIDS = [[36, 41, 40, 39], [42, 47, 46, 45]]
COMMISSURES = [48, 54]
UPPER_LIP, LOWER_LIP = [48, 49, 50, 51, 52, 53, 54], [48, 59, 58, 57, 56, 55, 54]
INNER_UPPER_LIP, INNER_LOWER_LIP = [60, 61, 62, 63, 64], [60, 67, 66, 65, 64]
CURVES = (*BROWS, *UPPER_LIDS, *LOWER_LIDS, UPPER_LIP, LOWER_LIP, INNER_UPPER_LIP, INNER_LOWER_LIP)
# The eye corners and the root of the nose move least with expression. The rest of the nose swings as the head turns.
STABLE = [27, 36, 39, 42, 45]
BRIDGE, EARS = [28, 29], [[0, 16], [1, 15]]
# An eye that is open by less than this share of its width shows too little of its iris to place it.
LEAST_OPENING = 0.14
# How far the bridge of the nose lies in front of the outline at the ears, in outer eye widths, on a mean adult head.
NOSE_TO_EARS = 0.91
# Where points crowd together, a cubic swings far from them. This much, as a share of its width, is too far.
MOST_SWING = 0.12
# Of the head: from straight ahead, and from where it was at rest. Six degrees pass for 1 to 2 mm of one-sided smile.
MOST_TURN_DEGREES, MOST_TURN_FROM_REST_DEGREES = 8.0, 6.0


def eye_frame(irises: FloatArray) -> Transform:
    """From an image to the face's frame, at the image's scale. The origin is half way between the (..., 2, 2) irises.

    x runs through them to the subject's left, and y down, as in an upright image.
    """
    across = irises[..., 1, :] - irises[..., 0, :]
    length = np.linalg.norm(across, axis=-1, keepdims=True)
    across = across / np.where(length > 0, length, np.nan)
    rotation = np.stack([across, across[..., ::-1] * [-1, 1]], axis=-1)
    shift = -(irises.mean(axis=-2, keepdims=True) @ rotation)[..., 0, :]
    return Transform(rotation, shift, np.ones(shift.shape[:-1]))


def onto(faces: FloatArray, reference: FloatArray) -> Transform:
    """The shift, turn and change of size that lay each face on another picture of the same head."""
    return fit(faces[..., STABLE, :], reference[..., STABLE, :], scale=True)


def with_both_irises(faces: FloatArray) -> FloatArray:
    """Where one iris is hidden, put it at the mirror image of the other, as the corners of the eyes give it."""
    to_level = eye_frame(np.stack([faces[..., eye, :].mean(axis=-2) for eye in ([36, 39], [42, 45])], axis=-2))
    mirrored = to_level.undo(to_level.apply(faces[..., IRISES[::-1], :]) * [-1, 1])
    faces = faces.copy()
    faces[..., IRISES, :] = np.where(np.isnan(faces[..., IRISES, :]), mirrored, faces[..., IRISES, :])
    return faces


def without_hidden_irises(faces: FloatArray, radii: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Drop the iris of each closed eye, which a model can only have guessed. radii: (..., 2)."""
    upper, lower = faces[..., UPPER_LIDS, :], faces[..., LOWER_LIDS, :]
    opening = np.linalg.norm((lower - upper)[..., 1:3, :].mean(axis=-2), axis=-1)
    is_closed = opening < LEAST_OPENING * np.linalg.norm(upper[..., 3, :] - upper[..., 0, :], axis=-1)
    faces = faces.copy()
    faces[..., IRISES, :] = np.where(is_closed[..., None], np.nan, faces[..., IRISES, :])
    return faces, np.where(np.isnan(faces[..., IRISES, 0]) | ~(radii > 0), np.nan, radii)


def turn_degrees(faces: FloatArray) -> FloatArray:
    """Roughly how far the head is turned towards the subject's left.

    It is told from the bridge of the nose against the outline at the ears, which a palsy leaves in place. One
    point of the bridge and one pair of the outline will do. Without them it is NaN.
    """
    level = eye_frame(faces[..., [36, 45], :]).apply(faces)[..., 0]
    offset = mean_shape(level[..., BRIDGE], axis=-1) - mean_shape(level[..., EARS].mean(axis=-1), axis=-1)
    return np.degrees(np.arctan2(offset, NOSE_TO_EARS * (level[..., 45] - level[..., 36])))


@dataclass(frozen=True)
class Curve:
    """Many curves y(x) at once: cubic splines through their points, with de Boor's not-a-knot ends.

    Beyond its ends a curve stays level. One whose points crowd together, as in a pucker, is straight between them.
    """

    x: FloatArray  # (..., n_points), rising
    y: FloatArray
    coefficients: FloatArray  # NaN for a curve that is straight between its points

    @classmethod
    def through(cls, faces: FloatArray, indices: Sequence[int] | Sequence[Sequence[int]]) -> "Curve":
        points = faces[..., indices, :]
        points = np.where(np.isfinite(points).all(axis=(-2, -1), keepdims=True), points, np.nan)
        x, y = np.moveaxis(np.take_along_axis(points, np.argsort(points[..., :1], axis=-2), axis=-2), -1, 0)
        knots = _share(x, x)
        is_smooth = np.diff(knots).min(axis=-1, keepdims=True) > 0.005
        knots = np.where(is_smooth, knots, np.linspace(0, 1, x.shape[-1]))
        solved = np.linalg.solve(_basis(knots, knots[..., None, :]), np.nan_to_num(y)[..., None])[..., 0]
        between = (_basis((knots[..., 1:] + knots[..., :-1]) / 2, knots[..., None, :]) @ solved[..., None])[..., 0]
        swing = np.abs(between - (y[..., 1:] + y[..., :-1]) / 2).max(axis=-1, keepdims=True)
        is_smooth &= swing <= MOST_SWING * (x[..., -1:] - x[..., :1])
        return cls(x, y, np.where(is_smooth, solved, np.nan))

    def at(self, x: FloatArray) -> FloatArray:
        """x: (..., n), several places on each curve."""
        x = np.clip(x, self.x[..., :1], self.x[..., -1:])
        knots = _share(self.x, self.x)[..., None, :]
        cubic = (_basis(_share(x, self.x), knots) * self.coefficients[..., None, :]).sum(axis=-1)
        if not (np.isnan(cubic) & np.isfinite(x)).any():
            return cubic
        passed = (x[..., None] - self.x[..., None, :-1]) / np.maximum(np.diff(self.x), 1e-9)[..., None, :]
        straight = self.y[..., :1] + (passed.clip(0, 1) * np.diff(self.y)[..., None, :]).sum(axis=-1)
        return np.where(np.isnan(cubic), straight, cubic)


def _share(x: FloatArray, knots: FloatArray) -> FloatArray:
    """From 0 at a curve's first point to 1 at its last."""
    return (x - knots[..., :1]) / np.maximum(knots[..., -1:] - knots[..., :1], 1e-9)


def _basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """Truncated powers. The second knot and the last but one have none, which is the not-a-knot condition."""
    x = x[..., None]
    past = np.maximum(x - knots[..., 2:-2], 0)
    return np.concatenate([np.ones_like(x), x, x * x, x * x * x, past * past * past], axis=-1)
