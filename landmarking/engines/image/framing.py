"""Where in an image a model looks: around the face where the finder sees one in its examples, else at all of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from analytics.arrays import ByteArray, FloatArray
from analytics.geometry.procrustes import mean_shape
from landmarking.engines.base import Example
from landmarking.engines.image.finder import find_face
from landmarking.engines.image.regions import FACE_PROTOCOLS, Region, face_layout
from landmarking.errors import NoFace
from landmarking.protocols import Protocol

MARGIN = 0.16  # of the landmarks' extent, on each side
FOUND_SHARE = 0.8


@dataclass(frozen=True)
class Framing:
    scan_kind: str
    by_face: bool
    box: tuple[float, float, float]  # the window's centre and height within the face's window, or the image's
    aspect: float  # width over height
    layout: FloatArray  # (n_landmarks, 2); the mean shape in the window

    @classmethod
    def of_face(cls, scan_kind: str) -> Self:
        """The finder's own window, for the kind's built-in protocol."""
        return cls(scan_kind, True, (0.0, 0.0, 1.0), 1.0, face_layout(scan_kind))

    @classmethod
    def learn(cls, scan_kind: str, examples: Sequence[Example]) -> tuple[Self, list[Region]]:
        """Also returns where to look first in each example, mirrored where that one faces the other way."""
        faces: list[Region | None] = [None] * len(examples)
        wholes = []
        for index, example in enumerate(examples):
            image = example.load()
            assert isinstance(image, np.ndarray)
            wholes.append(Region.whole(image))
            if scan_kind in FACE_PROTOCOLS:
                with suppress(NoFace):
                    faces[index] = find_face(image, scan_kind)
        by_face = sum(face is not None for face in faces) >= FOUND_SHARE * len(examples)
        seen = [(r, e.points) for r, e in zip(faces if by_face else wholes, examples, strict=True) if r]
        shapes = np.array([region.from_image(points) for region, points in seen])
        if scan_kind != "frontal_photo":
            shapes = _facing_one_way(shapes)
        layout = mean_shape(shapes)
        # The mean of scattered faces is smaller than a face, and a window that fits them all is larger.
        low, high = np.nanquantile(np.nanmin(shapes, 1), 0.1, axis=0), np.nanquantile(np.nanmax(shapes, 1), 0.9, axis=0)
        extent = high - low + 2 * MARGIN * np.ptp(layout[np.isfinite(layout[:, 0])], axis=0).max()
        if not extent.min() > 0:
            raise ValueError("The examples' landmarks all lie at one place.")
        centre = (low + high) / 2
        box = (float(centre[0]), float(centre[1]), float(extent[1]))
        framing = cls(
            scan_kind, by_face, box, float(np.clip(extent[0] / extent[1], 0.25, 4)), (layout - centre) / box[2]
        )

        regions = []
        for example, outer in zip(examples, faces if by_face else wholes, strict=True):
            fitted = framing.around(example.points)
            regions.append(replace(outer, mirrored=fitted.mirrored).moved(*box) if outer else fitted)
        return framing, regions

    def candidates(self, image: ByteArray) -> list[Region]:
        """The likeliest window first, then the mirrored one where nothing says which way the face looks."""
        if self.by_face:
            return [find_face(image, self.scan_kind).moved(*self.box)]
        ways = (False,) if self.scan_kind == "frontal_photo" else (False, True)
        return [replace(Region.whole(image), mirrored=way).moved(*self.box) for way in ways]

    def around(self, points: FloatArray) -> Region:
        """The window that lays these points on the mean shape."""
        return Region.fitting(self.layout, points, mirrored=False if self.scan_kind == "frontal_photo" else None)

    def mirror_order(self, protocol: Protocol) -> list[int] | None:
        """None unless a mirrored picture has the same landmarks: every one off the midline needs a twin."""
        order, layout = protocol.mirror_order, self.layout
        has_radius = np.array([each.has_radius for each in protocol.landmarks])
        if not protocol.pairs or (has_radius != has_radius[order]).any():
            return None
        misfit = Region.fitting(layout, layout[order], mirrored=True).from_image(layout[order]) - layout
        return order if np.abs(misfit).max() < 0.02 else None

    def to_dict(self) -> dict[str, Any]:
        layout = [[None if np.isnan(value) else value for value in point] for point in self.layout.tolist()]
        return vars(self) | {"layout": layout}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        x, y, size = map(float, data["box"])
        layout = np.array(data["layout"], dtype=float)
        return cls(data["scan_kind"], bool(data["by_face"]), (x, y, size), float(data["aspect"]), layout)


def _facing_one_way(shapes: FloatArray) -> FloatArray:
    """Mirror the shapes that face against the majority."""
    fullest = shapes[np.isfinite(shapes[..., 0]).sum(axis=1).argmax()]
    against = np.array([Region.fitting(fullest, shape, mirrored=None).mirrored for shape in shapes])
    if against.mean() > 0.5:
        against = ~against
    return np.where(against[:, None, None], shapes * [-1, 1], shapes)
