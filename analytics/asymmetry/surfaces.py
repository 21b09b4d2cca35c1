"""A surface against its mirror image, by closest points and with no correspondence."""

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.asymmetry.planes import Plane, improve, settle
from analytics.errors import NotEstimable
from analytics.geometry.surface import Surface, area_vectors, unit
from analytics.lazy import igl

LEAST_MATCHES = 20


class MirroredSurface:
    """An open surface whose triangles all face outwards."""

    def __init__(self, vertices: FloatArray, triangles: IntArray) -> None:
        self._surface = Surface(vertices, triangles)
        self._normals = unit(area_vectors(vertices, triangles))
        self._least = 1e-10 * np.ptp(vertices)
        rim, triangle, corner = igl.boundary_facets(self._surface.triangles)
        self._corner_on_rim = np.isin(triangles, rim)
        self._corner_faces_rim = np.zeros(triangles.shape, dtype=bool)
        self._corner_faces_rim[triangle, corner] = True

    def distances(self, points: FloatArray, plane: Plane) -> FloatArray:
        """From (n, 3) points to the mirror image: positive outside it, and NaN where they lie past its rim."""
        mirrored = plane.reflect(points)
        nearest, normals, overlaps = self._match(mirrored)
        return np.where(overlaps, np.einsum("nk,nk->n", mirrored - nearest, normals), np.nan)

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
        weights = self._surface.weights_at(nearest, triangle)
        on_rim = (self._corner_faces_rim[triangle] & (weights < 1e-6)) | (
            self._corner_on_rim[triangle] & (weights > 1 - 1e-6)
        )
        # Where triangles meet, either may be found. The way to the point is the normal that they agree on.
        gaps, normals = points - nearest, self._normals[triangle]
        side = np.sign(np.einsum("nk,nk->n", gaps, normals))
        return nearest, unit(side[:, None] * gaps + self._least * normals), np.asarray(~on_rim.any(axis=1))
