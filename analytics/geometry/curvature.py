"""Principal curvatures of the skin around chosen vertices, on meshes that share their triangles."""

import numpy as np

from analytics.arrays import FloatArray, IntArray
from analytics.geometry.surface import area_vectors, vertex_normals
from analytics.lazy import igl, sparse, spatial

RADIUS_MM = 6.0


class Curvatures:
    """Mean and Gaussian curvature (Meyer et al. 2003) are averaged over a patch, as one vertex's is mostly noise.

    A patch is the same vertices on every mesh: those within the radius on the template, less the rim.
    """

    def __init__(self, template: FloatArray, triangles: IntArray, sites: IntArray, radius: float = RADIUS_MM) -> None:
        self._triangles = np.ascontiguousarray(triangles, dtype=np.int64)
        inner = np.setdiff1d(np.arange(len(template)), igl.boundary_facets(self._triangles)[0])
        tree = spatial.KDTree(template[inner])
        patches = tree.query_ball_point(template[sites], np.maximum(radius, 1.01 * tree.query(template[sites])[0]))
        rows, columns = np.repeat(np.arange(len(sites)), list(map(len, patches))), inner[np.concatenate(patches)]
        self._patches = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(sites), len(template)))

    def of(self, vertices: FloatArray) -> FloatArray:
        """Return (n_sites, 2): the larger and the smaller curvature, per unit of length. A bulge is positive."""
        vertices, triangles = np.ascontiguousarray(vertices, dtype=np.float64), self._triangles
        thirds = np.repeat(np.linalg.norm(area_vectors(vertices, triangles), axis=1) / 3, 3)
        area = self._patches @ np.bincount(triangles.ravel(), thirds, len(vertices))
        pull = np.einsum("vk,vk->v", igl.cotmatrix(vertices, triangles) @ vertices, vertex_normals(vertices, triangles))
        mean = self._patches @ np.nan_to_num(pull) / (-2 * area)
        gaussian = self._patches @ np.nan_to_num(igl.gaussian_curvature(vertices, triangles).ravel()) / area
        half = np.sqrt(np.maximum(mean**2 - gaussian, 0))
        return np.column_stack([mean + half, mean - half])
