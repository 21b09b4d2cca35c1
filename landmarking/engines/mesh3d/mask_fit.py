"""Stage 2: fit the mask to a registered scan, first within its shape model and then freely.

Everything here is in the template's frame and millimetres.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.geometry.procrustes import Transform
from analytics.geometry.surface import neighbour_average, vertex_normals
from landmarking.engines.mesh3d.views import Subject
from landmarking.mask import Mask

# How far the shape model is expected to miss a face's landmarks, and over what distance that miss changes.
MISFIT_SD_MM, MISFIT_REACH_MM = 0.35, 5
# Neighbouring points share their error, so each counts as rougher than it is.
ROUGHNESS_FACTOR, LEAST_ROUGHNESS_MM = 1.4, 0.2
USUAL_RESIDUAL = 0.28  # on synthetic faces, in those enlarged roughnesses
# Each round of the free fit: the distance at which a match counts half, and the passes of smoothing. The first are
# wide, so that a swelling or a dent that the shape model rejected is still followed.
FREE_ROUNDS = ((14, 20), (10, 10), (7, 6), (5, 3), (3, 2))
ON_SURFACE_MM = 2.0


@dataclass(frozen=True)
class Anchors:
    """Where some of the mask's vertices were seen on the scan."""

    vertices: IntArray
    points: FloatArray
    covariance: FloatArray  # (n, 3, 3)


@dataclass(frozen=True)
class ShapeFit:
    weights: FloatArray  # of the modes
    points: FloatArray
    # How badly the shape model suits this face; 1 is usual for synthetic faces, about 2 for people.
    strain: float


@dataclass(frozen=True)
class DenseFit:
    points: FloatArray
    seen: BoolArray


class MaskFitter:
    def __init__(self, mask: Mask) -> None:
        self.mask = mask
        centred = mask.vertices - mask.vertices.mean(axis=0)
        # The pose is nearly right already, so a small turn, shift and growth can be modes like any other.
        moves = [0.1 * np.cross(axis, centred) for axis in np.eye(3)] + [0.1 * centred]
        moves += [np.broadcast_to(10 * axis, centred.shape) for axis in np.eye(3)]
        self._modes = np.concatenate([mask.identity, mask.variation, np.array(moves, dtype=np.float32)])
        self._average = neighbour_average(mask.triangles)
        self._index = KDTree(mask.vertices)
        # The template's vertices are ordered so that any leading run of them is evenly spread.
        half = np.flatnonzero(mask.vertices[:, 0] > 0)[150:850]
        self._sample = np.concatenate([half, mask.mirror[half], np.flatnonzero(mask.vertices[:, 0] == 0)[::2]])
        self._sample_modes = np.ascontiguousarray(self._modes[:, self._sample].transpose(1, 2, 0))
        self._sample_sd_mm = ROUGHNESS_FACTOR * mask.roughness_mm[self._sample].clip(min=LEAST_ROUGHNESS_MM)
        self._sample_normals = vertex_normals(mask.vertices, mask.triangles)[self._sample]

    def vertices_at(self, template_points: FloatArray) -> IntArray:
        return np.asarray(self._index.query(template_points)[1])

    def fit_shape(
        self,
        subject: Subject,
        pose: Transform,
        anchors: Anchors,
        tolerances_mm: tuple[float, ...],
        start: ShapeFit | None = None,
    ) -> ShapeFit:
        """Return the most probable shape, by point-to-plane ICP with one round per tolerance."""
        strain = start.strain if start else 1.0
        whiten = np.linalg.inv(np.linalg.cholesky(anchors.covariance + (strain * MISFIT_SD_MM) ** 2 * np.eye(3)))
        anchor_rows = whiten @ self._modes[:, anchors.vertices].transpose(1, 2, 0)
        anchor_goal = np.einsum("nij,nj->ni", whiten, anchors.points - self.mask.vertices[anchors.vertices])
        prior = np.eye(len(self._modes))

        def solve(matrix: FloatArray | float, goal: FloatArray | float, trust: FloatArray) -> FloatArray:
            rows = (anchor_rows * trust[:, None, None]).reshape(-1, len(prior))
            return np.linalg.solve(prior + rows.T @ rows + matrix, (anchor_goal * trust[:, None]).ravel() @ rows + goal)

        weights = start.weights if start else solve(0, 0, np.ones(len(whiten)))
        rest = self.mask.vertices[self._sample]
        for tolerance_mm in tolerances_mm:
            points = rest + self._sample_modes @ weights.astype(np.float32)
            found, normals = subject.nearest(points, pose)
            inliers = _inliers(found - points, normals, self._sample_normals, tolerance_mm) + 1e-12
            # Where the model cannot match the surface, forcing it to would slide the landmarks along the skin.
            residuals = np.abs(np.einsum("nk,nk->n", normals, found - points)) / self._sample_sd_mm
            strain = float(np.clip(np.average(residuals, weights=inliers) / USUAL_RESIDUAL, 0.8, 2.5))
            root = np.sqrt(inliers) / (strain * self._sample_sd_mm)
            rows = ((normals * root[:, None]).astype(np.float32)[:, None] @ self._sample_modes)[:, 0]
            goal = np.einsum("nk,nk->n", normals, found - rest) * root
            miss = np.linalg.norm(anchor_rows @ weights - anchor_goal, axis=1)
            weights = solve(rows.T @ rows, goal @ rows, (1 + (miss / 4) ** 2) ** -0.5)
        return ShapeFit(weights, self.mask.vertices + np.tensordot(weights.astype(np.float32), self._modes, 1), strain)

    def pull(self, shape: ShapeFit, anchors: Anchors) -> FloatArray:
        """Bend a fitted shape towards the anchors, by a Gaussian process on what the shape model missed."""
        points = shape.points
        miss = anchors.points - points[anchors.vertices]
        distance = cdist(self.mask.vertices, self.mask.vertices[anchors.vertices]) / MISFIT_REACH_MM
        kernel = (1 + distance) * np.exp(-distance)
        between = kernel[anchors.vertices]
        # A miss well beyond an anchor's own error means an unusual face, so it is followed nearly all the way.
        excess = np.maximum((miss**2).sum(axis=1) - 2 * np.einsum("nkk->n", anchors.covariance), 0)
        prior = np.kron((shape.strain * MISFIT_SD_MM) ** 2 * between + np.diag(excess), np.eye(3))
        shift = prior @ np.linalg.solve(prior + block_diag(*anchors.covariance), miss.ravel())
        bent: FloatArray = points + kernel @ np.linalg.solve(between + 1e-6 * np.eye(len(miss)), shift.reshape(-1, 3))
        return bent

    def conform(self, subject: Subject, pose: Transform, start: FloatArray, pinned: IntArray) -> DenseFit:
        """Bring a shape onto the surface, free of the shape model. Pinned vertices go straight to it."""
        points, facing = start, vertex_normals(start, self.mask.triangles)
        found, normals = subject.nearest(points, pose)
        for tolerance_mm, n_passes in FREE_ROUNDS:
            # Close to its last match, a vertex can take that match's plane for the surface.
            far = np.linalg.norm(found - points, axis=1) > 1
            if points is not start:
                found[far], normals[far] = subject.nearest(points[far], pose)
            weights = _inliers(found - points, normals, facing, tolerance_mm)[:, None]
            # Each vertex moves along its own normal. Going to its closest point would slide it off a swelling's top.
            slope = np.einsum("nk,nk->n", normals, facing)
            step = np.einsum("nk,nk->n", normals, found - points) * slope / (slope**2 + 0.05)
            field = weights * np.column_stack([step[:, None] * facing, np.ones(len(step))])
            for _ in range(n_passes):
                field = self._average @ field
            points = points + field[:, :3] / (field[:, 3:] + 0.02)
        points[pinned] = start[pinned]
        found, normals = subject.nearest(points, pose)
        seen = (np.linalg.norm(found - points, axis=1) < ON_SURFACE_MM) & (_within_edge(found - points, normals) > 0.3)
        return DenseFit(np.where(seen[:, None], found, points), seen)


def _inliers(gap: FloatArray, normals: FloatArray, facing: FloatArray, tolerance_mm: float) -> FloatArray:
    """Weigh each match from 0 to 1, by its distance, its slope, and whether it fell on the scan's edge."""
    agreement = np.einsum("nk,nk->n", normals, facing) ** 2
    weights: FloatArray = (
        agreement * _within_edge(gap, normals) / (1 + (np.linalg.norm(gap, axis=1) / tolerance_mm) ** 4)
    )
    return weights


def _within_edge(gap: FloatArray, normals: FloatArray) -> FloatArray:
    # Above the surface the way to it runs along its normal; past an edge it runs sideways. This needs no topology.
    square = np.einsum("nk,nk->n", gap, gap)
    sideways = square - np.einsum("nk,nk->n", gap, normals) ** 2
    within: FloatArray = np.exp(-sideways / (0.4 + 0.25 * square))
    return within
