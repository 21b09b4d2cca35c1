"""A triangle mesh, as every reader returns it."""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import ByteArray, FloatArray, IntArray
from landmarking.errors import UnreadableFile

MAX_COORDINATE = 10**12  # single precision must hold its square


@dataclass(frozen=True)
class Texture:
    """The images of a mesh, still encoded, and where each triangle lies in them."""

    images: tuple[bytes, ...]
    uv: FloatArray  # (n_uv, 2), with v upwards
    triangle_uv: IntArray  # (n_triangles, 3), into uv
    triangle_image: IntArray  # (n_triangles,), into images; -1 where there is none


@dataclass(frozen=True)
class Mesh:
    """Vertices in the file's own frame and unit.

    Construction validates, because one bad index crashes the native code downstream.
    """

    vertices: FloatArray  # (n_vertices, 3)
    triangles: IntArray  # (n_triangles, 3)
    colours: ByteArray | None = None  # (n_vertices, 3), sRGB
    texture: Texture | None = None

    def __post_init__(self) -> None:
        if len(self.triangles) == 0:
            raise UnreadableFile("It holds no triangles.")
        if self.vertices.shape[1:] != (3,) or self.triangles.shape[1:] != (3,):
            raise UnreadableFile("Its vertices or triangles do not come in threes.")
        if not np.isfinite(self.vertices).all():
            raise UnreadableFile("A vertex has a coordinate that is not a finite number.")
        if max(self.vertices.max(initial=0), -self.vertices.min(initial=0)) > MAX_COORDINATE:
            raise UnreadableFile(f"A vertex has a coordinate beyond {MAX_COORDINATE:,}.")
        if self.triangles.min() < 0 or self.triangles.max() >= len(self.vertices):
            raise UnreadableFile(
                f"A triangle refers to a vertex that is not among the {len(self.vertices)} in the file."
            )
