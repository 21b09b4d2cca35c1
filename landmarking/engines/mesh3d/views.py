"""Orthographic range and colour images of a scan."""

from dataclasses import dataclass
from functools import cached_property
from io import BytesIO

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from analytics.arrays import ByteArray, FloatArray
from analytics.geometry.procrustes import Transform
from analytics.geometry.surface import Hits, Surface, area_vectors, interpolate, unit
from landmarking.mask import BRIDGE_MM
from landmarking.mesh import Mesh

# A face needs no more, and a JPEG decodes several times faster at a fraction of its size.
TEXTURE_PIXELS = 1500
OFF_SURFACE_MM = 2.5


@dataclass(frozen=True)
class Cameras:
    """A batch of square views."""

    centres: FloatArray  # (n, 3)
    axes: FloatArray  # (n, 3, 3); rows point right, up and towards the viewer
    widths: FloatArray  # (n,)
    reach: float = 0.6  # rays start this share of the width in front of the centre, so nothing further can hide it

    def __len__(self) -> int:
        return len(self.axes)

    def take(self, indices: np.ndarray) -> "Cameras":
        return Cameras(self.centres[indices], self.axes[indices], self.widths[indices], self.reach)

    def moved(self, pose: Transform) -> "Cameras":
        return Cameras(pose.apply(self.centres), self.axes @ pose.rotation, self.widths * pose.scale, self.reach)

    def to_world(self, local: FloatArray) -> FloatArray:
        """local: (n, k, 3) along each camera's axes from its centre, in widths."""
        return self.centres[:, None] + self.widths[:, None, None] * (local @ self.axes)

    def to_local(self, points: FloatArray) -> FloatArray:
        return (points - self.centres[:, None]) @ self.axes.swapaxes(1, 2) / self.widths[:, None, None]


def turned(yaw_pitch_roll: FloatArray) -> FloatArray:
    """Return camera axes, for (n, 3) degrees to the subject's left, downwards and about the line of sight."""
    axes: FloatArray = Rotation.from_euler("YXZ", yaw_pitch_roll, degrees=True).as_matrix().swapaxes(1, 2)
    return axes


def pixel_places(n_pixels: int) -> FloatArray:
    """Return the (1, n_pixels², 2) centres of a view's pixels, in widths from its middle."""
    steps = (np.arange(n_pixels) + 0.5) / n_pixels - 0.5
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(1, -1, 2)


class Subject:
    """A scan made ready to be looked at. Nothing here depends on its winding or on whether it is welded."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.surface = Surface(mesh.vertices, mesh.triangles)

    def cast(self, cameras: Cameras, places: FloatArray) -> Hits:
        """places: (n or 1, k, 2) in each camera's image, in widths from its centre."""
        starts = np.concatenate([places, np.full((*places.shape[:2], 1), cameras.reach)], axis=-1)
        return self.surface.cast(cameras.to_world(starts), -cameras.axes[:, None, 2])

    def lift(self, cameras: Cameras, places: FloatArray) -> FloatArray:
        """Return the surface points seen at (n, k, 2) places; NaN where there is none."""
        height = cameras.reach - self.cast(cameras, places).distance / cameras.widths[:, None]
        return cameras.to_world(np.concatenate([places, height[..., None]], axis=-1))

    def render(self, cameras: Cameras, n_pixels: int, *, colour: bool = False) -> FloatArray:
        """Return (n, channels, n_pixels, n_pixels), rows upwards and NaN off the scan.

        The first channel is height towards the viewer, in pixels. With colour, log brightness and redness follow.
        """
        hits = self.cast(cameras, pixel_places(n_pixels))
        channels = [(cameras.reach - hits.distance / cameras.widths[:, None]) * n_pixels]
        if colour:
            red, green, blue = np.moveaxis(np.log(self.colours(hits) + 8), -1, 0)
            channels += [(red + green + blue) / 3, red - green]
        return np.stack(channels, axis=1).reshape(len(cameras), -1, n_pixels, n_pixels).astype(np.float32)

    def nearest(self, points: FloatArray, pose: Transform) -> tuple[FloatArray, FloatArray]:
        """Return the closest surface points and their unsigned normals, all in the frame that the pose starts from."""
        found, triangle = self.surface.closest(pose.apply(points))
        normals = unit(area_vectors(self.surface.vertices, self.surface.triangles[triangle]))
        return pose.undo(found), normals @ pose.rotation.T

    def onto(self, points: FloatArray, pose: Transform) -> FloatArray:
        """Bring points to the surface. One over a small hole stays where it is, and one far from any is lost."""
        nearest = self.nearest(np.nan_to_num(points), pose)[0]
        gaps = np.linalg.norm(nearest - points, axis=1, keepdims=True)
        return np.where(gaps < BRIDGE_MM / 2, nearest, np.where(gaps < 2 * BRIDGE_MM, points, np.nan))

    def bears(self, points: FloatArray, pose: Transform) -> bool:
        """Say whether an annotation, in the scan's own frame, lies on this surface rather than another scan's."""
        placed = points[np.isfinite(points).all(axis=1)]
        return bool(
            np.median(np.linalg.norm(self.surface.closest(placed)[0] - placed, axis=1)) < OFF_SURFACE_MM * pose.scale
        )

    @cached_property
    def _pictures(self) -> list[ByteArray]:
        pictures = []
        for encoded in self.mesh.texture.images if self.mesh.texture else ():
            with Image.open(BytesIO(encoded)) as image:
                image.draft("RGB", (TEXTURE_PIXELS, TEXTURE_PIXELS))
                pictures.append(np.asarray(image.convert("RGB")))
        return pictures

    def colours(self, hits: Hits) -> FloatArray:
        """Return the sRGB colour at each hit; NaN where there is none."""
        colours = np.full((*hits.triangle.shape, 3), np.nan)
        if texture := self.mesh.texture:
            for index, picture in enumerate(self._pictures):
                here = hits.found & (texture.triangle_image[hits.triangle] == index)
                u, v = interpolate(texture.uv, texture.triangle_uv[hits.triangle[here]], hits.weights[here]).T % 1
                place = [(1 - v) * picture.shape[0] - 0.5, u * picture.shape[1] - 0.5]
                planes = [ndimage.map_coordinates(picture[..., k], place, order=1, mode="nearest") for k in range(3)]
                colours[here] = np.column_stack(planes)
        elif self.mesh.colours is not None:
            corners = self.mesh.triangles[hits.triangle[hits.found]]
            colours[hits.found] = interpolate(self.mesh.colours, corners, hits.weights[hits.found])
        return colours
