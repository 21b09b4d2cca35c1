"""A surface against its mirror image, by closest points and with no correspondence."""

import igl
import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.asymmetry.planes import Plane, improve, settle
from analytics.errors import NotEstimable
from analytics.geometry.surface import Surface, area_vectors, unit

LEAST_MATCHES = 20


class MirroredSurface:
    """An open surface whose triangles all face outwards."""

    def __init__(self, vertices: FloatArray, triangles: IntArray) -> None:
        self._surface = Surface(vertices, triangles)
        self._normals = unit(area_vectors(vertices, triangles))
        self._on_edge = np.zeros(len(vertices))
        self._on_edge[igl.boundary_facets(self._surface.triangles)[0]] = 1

    def distances(self, points: FloatArray, plane: Plane) -> FloatArray:
        """From (n, 3) points to the mirror image: positive outside it, and NaN where they lie past its edge."""
        mirrored = plane.reflect(points)
        nearest, normals, overlaps = self._match(mirrored)
        gaps = mirrored - nearest
        signed = np.copysign(np.linalg.norm(gaps, axis=1), np.einsum("nk,nk->n", gaps, normals))
        return np.where(overlaps, signed, np.nan)

    def icp_plane(self, points: FloatArray, weights: FloatArray, start: Plane) -> Plane:
        """Return the plane that mirrors points of the surface closest to it, by point-to-plane ICP."""

        def refit(plane: Plane) -> Plane:
            nearest, normals, overlaps = self._match(plane.reflect(points))
            if overlaps.sum() < LEAST_MATCHES:
                raise NotEstimable("The scan shows too little of that region on both sides.")
            return improve(plane, nearest, points, normals, weights * overlaps)

        # The first fit refuses a region with no points, whose size `settle` could not take.
        return settle(refit, refit(start), points)

    def _match(self, points: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
        nearest, triangle = self._surface.closest(points)
        corners = self._on_edge[self._surface.triangles[triangle]]
        on_edge = np.einsum("nc,nc->n", self._surface.weights_at(nearest, triangle), corners) > 0.999
        return nearest, self._normals[triangle], ~on_edge
