"""Rays and closest points on a triangle mesh."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray, lengths
from analytics.lazy import igl, sparse


@dataclass(frozen=True)
class Hits:
    """Where rays first meet a surface. Each array has the rays' shape in front."""

    distance: FloatArray  # NaN for a miss
    triangle: IntArray  # -1 for a miss
    weights: FloatArray  # of the triangle's three corners

    @property
    def found(self) -> BoolArray:
        return self.triangle >= 0


class Surface:
    """A mesh with a search tree. Its indices must be valid: the native code does not check them."""

    def __init__(self, vertices: FloatArray, triangles: IntArray) -> None:
        self.vertices = np.ascontiguousarray(vertices, dtype=np.float64)
        self.triangles = np.ascontiguousarray(triangles, dtype=np.int64)
        # libigl's rays pass through triangles below an absolute size, as a fine scan's are in metres.
        # A power of two enlarges the mesh without rounding it. Going by a typical triangle ignores a stray vertex.
        sample = self.vertices[self.triangles[:: len(self.triangles) // 500 + 1]]
        self._zoom = 2.0 ** (12 - np.frexp(np.median(np.ptp(sample, axis=1).max(axis=1)))[1])
        self._zoomed = self.vertices * self._zoom
        self._tree = igl.AABB()
        self._tree.init(self._zoomed, self.triangles)

    def cast(self, origins: FloatArray, directions: FloatArray) -> Hits:
        """origins: (..., 3); directions: unit vectors that broadcast to them."""
        shape = origins.shape[:-1]
        triangle, distance, uv = self._tree.intersect_ray_first(
            self._zoomed, self.triangles, _rows(origins) * self._zoom, _rows(np.broadcast_to(directions, origins.shape))
        )
        uv[triangle < 0] = 0
        weights = np.column_stack([1 - uv[:, 0] - uv[:, 1], uv])
        return Hits(distance.reshape(shape) / self._zoom, triangle.reshape(shape), weights.reshape(*shape, 3))

    def closest(self, points: FloatArray) -> tuple[FloatArray, IntArray]:
        """Return the nearest surface point to each of (n, 3) finite points, and its triangle."""
        _, triangle, nearest = self._tree.squared_distance(self._zoomed, self.triangles, _rows(points) * self._zoom)
        return nearest / self._zoom, triangle

    def weights_at(self, points: FloatArray, triangle: IntArray) -> FloatArray:
        """Return the barycentric coordinates of points that lie in the given triangles."""
        corners = self.vertices[self.triangles[triangle]]
        weights: FloatArray = igl.barycentric_coordinates(_rows(points), *(_rows(corners[:, k]) for k in range(3)))
        return weights


def interpolate(values: FloatArray | IntArray, corners: IntArray, weights: FloatArray) -> FloatArray:
    """Blend (n_vertices, k) values at places given by (..., 3) vertex indices and their weights."""
    blended: FloatArray = np.einsum("...c,...ck->...k", weights, values[corners])
    return blended


def unit(vectors: FloatArray) -> FloatArray:
    """Scale (..., 3) vectors to length 1. Zero vectors stay zero."""
    return vectors / np.maximum(lengths(vectors), 1e-300)[..., None]


def area_vectors(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """Return each triangle's normal, as long as its area."""
    first = vertices[triangles[:, 0]]
    return np.cross(vertices[triangles[:, 1]] - first, vertices[triangles[:, 2]] - first) / 2


def vertex_normals(vertices: FloatArray, triangles: IntArray) -> FloatArray:
    """Return unit normals, weighted by the area of the triangles around each vertex."""
    vectors = area_vectors(vertices, triangles)
    sums = [np.bincount(triangles.ravel(), np.repeat(axis, 3), len(vertices)) for axis in vectors.T]
    return unit(np.column_stack(sums))


def neighbour_average(triangles: IntArray) -> sparse.csr_array:
    """Return the matrix that replaces each vertex's value by the mean of its neighbours'. Every vertex must be used."""
    starts, ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    edges = sparse.csr_array((np.ones(len(starts)), (starts, ends)))
    linked = (edges + edges.T).sign()
    return sparse.csr_array(sparse.diags_array(1 / linked.sum(axis=1)) @ linked)


def _rows(points: FloatArray) -> FloatArray:
    return np.ascontiguousarray(points, dtype=np.float64).reshape(-1, 3)
