"""A turned, scaled and perhaps mirrored window on an image, and the pixels inside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from analytics.arrays import ByteArray, FloatArray
from landmarking.protocols import load_protocol

# A face's window is this high, and is centred on the template of the built-in protocol for its kind of photograph.
FACE_MM = 190.0
FACE_PROTOCOLS = {"frontal_photo": "multipie68", "lateral_photo": "profile"}


@dataclass(frozen=True)
class Region:
    """In the window's own coordinates the centre is (0, 0), y points down, and the height is 1."""

    x: float
    y: float
    size: float  # the height, in pixels of the image
    angle: float = 0.0  # radians, clockwise as the image is seen
    mirrored: bool = False  # a profile that faces left is mirrored, so that it faces right in its window

    @classmethod
    def whole(cls, image: ByteArray) -> Self:
        height, width = image.shape[:2]
        return cls((width - 1) / 2, (height - 1) / 2, height)

    @classmethod
    def fitting(cls, layout: FloatArray, points: FloatArray, *, mirrored: bool | None = False) -> Self:
        """The window in which the points lie closest to the layout. With `mirrored=None`, whichever way fits better."""
        known = np.isfinite(layout + points).all(axis=1)
        target = points[known] @ [1, 1j]
        if known.sum() < 2 or np.ptp(np.abs(target - target[0])) == 0:
            raise ValueError("A scan needs at least two different points.")
        fits = []
        for is_mirrored in (False, True) if mirrored is None else (mirrored,):
            source = layout[known] @ [-1 if is_mirrored else 1, 1j]
            centred = source - source.mean()
            axis = np.vdot(centred, target) / np.vdot(centred, centred)
            centre = target.mean() - axis * source.mean()
            fits.append(cls(centre.real, centre.imag, abs(axis), float(np.angle(axis)), is_mirrored))
        # Two points, or points on a line, fit both ways alike.
        return fits[-1] if fits[-1].size > fits[0].size * 1.001 else fits[0]

    @property
    def _matrix(self) -> FloatArray:
        cos, sin, sign = np.cos(self.angle), np.sin(self.angle), -1 if self.mirrored else 1
        return self.size * np.array([[sign * cos, sign * sin], [-sin, cos]])

    def to_image(self, points: FloatArray) -> FloatArray:
        return points @ self._matrix + [self.x, self.y]

    def from_image(self, points: FloatArray) -> FloatArray:
        return (points - [self.x, self.y]) @ self._matrix.T / self.size**2

    def moved(self, dx: float = 0, dy: float = 0, zoom: float = 1, turn: float = 0) -> Self:
        """Shift it in its own coordinates, multiply its size, and turn it by radians."""
        x, y = self.to_image(np.array([dx, dy]))
        return replace(self, x=float(x), y=float(y), size=self.size * zoom, angle=self.angle + turn)

    def crop(self, image: ByteArray, height: int, width: int | None = None) -> ByteArray:
        """The window's pixels, smoothed where it shrinks them, and black beyond the image."""
        return crops(image, [self], height, width or height)[0]


def crops(image: ByteArray, windows: Sequence[Region], height: int, width: int) -> list[ByteArray]:
    """The pixels of windows of much the same place and size. They share the shrinking, which is most of the work."""
    outline = to_window(np.array([[0, 0], [width, 0], [0, height], [width, height]]) - 0.5, height, width)
    corners = np.array([window.to_image(outline) for window in windows])
    step = max(windows[0].size / height, 1)
    low = np.clip(np.floor(corners.min(axis=(0, 1)) - 2 * step), 0, image.shape[1::-1]).astype(int)
    high = np.clip(np.ceil(corners.max(axis=(0, 1)) + 2 * step + 1), 0, image.shape[1::-1]).astype(int)
    if (high <= low).any():
        return [np.zeros((height, width, *image.shape[2:]), np.uint8) for _ in windows]
    part = Image.fromarray(image[low[1] : high[1], low[0] : high[0]])
    if step > 1.25:
        reduced = np.maximum(np.rint((high - low) / step), 1).astype(int)
        part = part.resize((reduced[0], reduced[1]), Image.Resampling.HAMMING, reducing_gap=2)
    cut = []
    # Pillow puts (0, 0) at the corner of the first pixel, and we at its centre.
    for origin, right, down, _ in (corners + 0.5 - low) * part.size / (high - low):
        affine = np.column_stack([(right - origin) / width, (down - origin) / height, origin]).ravel().tolist()
        turned = part.transform((width, height), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR)
        cut.append(np.asarray(turned))
    return cut


def in_colour(pixels: ByteArray) -> ByteArray:
    """(height, width, 3), from a grey or a colour image."""
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3))


def to_window(pixels: FloatArray, height: int, width: int | None = None) -> FloatArray:
    """From the pixels of a crop to its window's coordinates."""
    return (pixels - [((width or height) - 1) / 2, (height - 1) / 2]) / height


def to_crop(points: FloatArray, height: int, width: int | None = None) -> FloatArray:
    return points * height + [((width or height) - 1) / 2, (height - 1) / 2]


def face_layout(scan_kind: str) -> FloatArray:
    """Where the points of the kind's built-in protocol lie in the window of a typical face."""
    template = load_protocol(FACE_PROTOCOLS[scan_kind]).template
    return (template - (template.min(axis=0) + template.max(axis=0)) / 2) / FACE_MM


def face_region(points: FloatArray, scan_kind: str) -> Region:
    """The window that the face finder aims for, from the points of the kind's built-in protocol."""
    return Region.fitting(face_layout(scan_kind), points, mirrored=None if scan_kind == "lateral_photo" else False)
