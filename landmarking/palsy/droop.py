"""A one-sided droop planted in a frontal photograph, with the points that go with it. The truth is known exactly."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from analytics.lazy import ndimage
from analytics.palsy.face import LOWER_LIDS, SIDES, UPPER_LIDS

Part = Literal["mouth", "upper_lid", "lower_lid", "brow"]
PARTS: tuple[Part, ...] = ("mouth", "upper_lid", "lower_lid", "brow")
# A photograph has no scale, so sizes here are millimetres on a face whose outer eye corners are this far apart.
EYE_WIDTH_MM = 90.0
EDGE_MM = 0.2  # over which a lid's margin blends into the eye
# The points that a droop moves furthest, zero-based, by which to judge how much of it a model recovers.
MOVED = {
    "right": {"mouth": [48], "upper_lid": [37, 38], "lower_lid": [40, 41], "brow": [18, 19, 20]},
    "left": {"mouth": [54], "upper_lid": [43, 44], "lower_lid": [46, 47], "brow": [23, 24, 25]},
}
LIDS = dict(zip(SIDES, zip(UPPER_LIDS, LOWER_LIDS, strict=True), strict=True))


def plant_droop(image: ByteArray, points: FloatArray, part: Part, side: str, mm: float) -> tuple[ByteArray, FloatArray]:
    """Lower one part on the subject's "left" or "right" by `mm`, along the face's own vertical. Less than 0 raises it.

    image: (height, width) or (height, width, 3).
    points: (68 or more, 2) in pixels, in Multi-PIE order. Rows after the 68th are the irises, which stay where they
    are: an upper lid slides over the eye, and stops at the lower lid.
    """
    if abs(mm) < 1e-3:
        return image, points
    across = points[45] - points[36]
    origin = (points[45] + points[36]) / 2
    # Rows are a millimetre to the subject's left and a millimetre down, in pixels.
    axes = np.array([across, [-across[1], across[0]]]) / EYE_WIDTH_MM
    to_face = np.linalg.inv(axes)
    face = (points - origin) @ to_face
    slide = _slide(face, part, side, mm)

    moved = points.astype(float)
    moved[:68] += np.outer(slide.forward(*face[:68].T), axes[1])

    corners = slide.corners() @ axes + origin
    left, top = np.maximum(np.floor(corners.min(axis=0)).astype(int), 0)
    right, bottom = np.minimum(np.ceil(corners.max(axis=0)).astype(int) + 1, image.shape[1::-1])
    rows, columns = np.mgrid[top : max(top, bottom), left : max(left, right)].reshape(2, -1)
    shift = slide.backward(*((np.column_stack([columns, rows]) - origin) @ to_face).T)
    rows, columns, shift = rows[shift != 0], columns[shift != 0], shift[shift != 0]
    source = [rows - shift * axes[1, 1], columns - shift * axes[1, 0]]
    warped = np.atleast_3d(image).copy()
    for channel in range(warped.shape[2]):
        plane = np.atleast_3d(image)[..., channel]
        warped[rows, columns, channel] = ndimage.map_coordinates(plane, source, order=1, mode="nearest")
    return warped.reshape(image.shape), moved


@dataclass(frozen=True)
class _Slide:
    """The skin along a curve slides down, and drags the skin above and below it less and less."""

    x: FloatArray  # rising
    y: FloatArray  # the curve before
    drop: FloatArray  # how far it slides at each x; 0 at both ends
    above: FloatArray | float  # how far from the curve's new place the skin is still dragged
    below: FloatArray | float

    def backward(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """How far the skin that is now at (x, y) has come down."""
        curve, drop, above, below = (
            np.interp(x, self.x, np.broadcast_to(values, self.x.shape))
            for values in (self.y, self.drop, self.above, self.below)
        )
        offset = y - curve - drop
        far = np.minimum(np.abs(offset) / np.where(offset < 0, above, below), 1)
        shift: FloatArray = drop * (1 - far**2 * (3 - 2 * far))
        return shift

    def forward(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """How far the skin that was at (x, y) goes down. The warp never folds, so bisection inverts it."""
        low, high = np.full(len(x), min(self.drop.min(), 0)), np.full(len(x), max(self.drop.max(), 0))
        for _ in range(30):
            middle = (low + high) / 2
            short = self.backward(x, y + middle) > middle
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.round((low + high) / 2, 6)

    def corners(self) -> FloatArray:
        top, bottom = (self.y + self.drop - self.above).min(), (self.y + self.drop + self.below).max()
        return np.array([(x, y) for x in self.x[[0, -1]] for y in (top, bottom)])


def _slide(face: FloatArray, part: Part, side: str, mm: float) -> _Slide:
    # Skin is stretched on the side that the curve leaves, and needs room there or it would fold.
    room_above, room_below = 2 * max(mm, 0), 2 * max(-mm, 0)
    steps = np.linspace(-1, 1, 201)
    x_peak, y_peak = face[MOVED[side][part]].mean(axis=0)
    if part == "mouth":
        reach = 0.8 * abs(face[54, 0] - face[48, 0])
        drop = mm * (1 - steps**2) ** 3
        return _Slide(x_peak + reach * steps, np.full_like(steps, y_peak), drop, 24 + room_above, 26 + room_below)
    upper, lower = (face[lid] for lid in LIDS[side])
    if part == "brow":
        to_lid = max(upper[:, 1].min() - y_peak - mm, 1, room_below)
        drop = mm * (1 - steps**6) ** 2
        return _Slide(x_peak + 34 * steps, np.full_like(steps, y_peak), drop, 30 + room_above, to_lid)
    x = np.union1d(np.linspace(upper[0, 0], upper[-1, 0], 101), np.r_[upper[:, 0], lower[:, 0]])
    top, bottom = (np.polynomial.Polynomial.fit(lid[:, 0], lid[:, 1], 3)(x) for lid in (upper, lower))
    if part == "upper_lid":
        gap = np.maximum(bottom - top - EDGE_MM, 0)
        drop = gap * min(mm / max(np.interp(upper[1:3, 0], x, gap).mean(), 1e-6), 1)
        return _Slide(x, top, drop, 7 + 1.5 * np.maximum(drop, 0), EDGE_MM + 2 * np.maximum(-drop, 0))
    arch = (x - x[0]) * (x[-1] - x)
    drop = mm * arch / np.interp(lower[1:3, 0], x, arch).mean()
    return _Slide(x, bottom, drop, EDGE_MM + 1.6 * np.maximum(drop, 0), 12 + room_below)
