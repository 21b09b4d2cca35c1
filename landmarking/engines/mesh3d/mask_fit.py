"""Stage 2: fit the mask to a registered scan, first within its shape model and then freely.

Everything here is in the template's frame and millimetres.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cho_solve, cholesky, solve_triangular
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.geometry.procrustes import Transform
from analytics.geometry.surface import neighbour_average, vertex_normals
from landmarking.engines.mesh3d.views import Subject
from landmarking.mask import Mask

# How far the shape model is expected to miss a face's landmarks, and over what distance that miss changes.
MISFIT_SD_MM, MISFIT_REACH_MM = 0.3, 5
ROUGH_SHARE = 0.5  # of its roughness, by which it also misses a landmark in a crease
# Neighbouring points share their error, so each counts as off by about twice the usual residual.
ROUGHNESS_FACTOR, LEAST_ROUGHNESS_MM = 0.9, 0.15
USUAL_RESIDUAL = 0.4  # on synthetic faces, in those roughnesses
N_PAIRS, N_ROUGH_PAIRS, ROUGH_MM = 1150, 350, 2  # of vertices that are matched; the fewer from this tolerance up
N_BROAD_MODES = 40  # of the variation; the rest are its fine detail
LEAST_SPREAD, MOST_SPREAD = 0.5, 2.5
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
    # How badly the shape model suits this face; under 1 for most synthetic faces, and up to 2 for people.
    strain: float
    spreads: FloatArray  # of each mode in faces like this one, against the usual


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
        self._modes = np.concatenate([mask.identity, mask.variation, mask.scanning, np.array(moves, dtype=np.float32)])
        ends = len(mask.identity) + np.array([0, N_BROAD_MODES, len(mask.variation)])
        self._families = np.split(np.arange(ends[-1]), ends[:-1])
        self._average = neighbour_average(mask.triangles)
        self._index = KDTree(mask.vertices)
        # The template's vertices are ordered so that any leading run of them is evenly spread.
        half = np.flatnonzero(mask.vertices[:, 0] > 0)[:N_PAIRS]
        midline = np.flatnonzero(mask.vertices[:, 0] == 0)
        self._sample = np.concatenate([midline, np.column_stack([half, mask.mirror[half]]).ravel()])
        self._n_rough = len(midline) + 2 * N_ROUGH_PAIRS
        self._sample_modes = np.ascontiguousarray(self._modes[:, self._sample].transpose(1, 2, 0))
        self._roughness_mm = np.hypot(mask.roughness_mm, LEAST_ROUGHNESS_MM)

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
        strain, spreads = (start.strain, start.spreads) if start else (1.0, np.ones(len(self._modes)))
        misfit = self.misfit_mm(anchors.vertices, strain, spreads)[:, None, None] ** 2 * np.eye(3)
        whiten = np.linalg.inv(np.linalg.cholesky(anchors.covariance + misfit))
        anchor_rows = whiten @ self._modes[:, anchors.vertices].transpose(1, 2, 0)
        anchor_goal = np.einsum("nij,nj->ni", whiten, anchors.points - self.mask.vertices[anchors.vertices])

        def solve(matrix: FloatArray | float, goal: FloatArray | float, trust: FloatArray) -> tuple[FloatArray, ...]:
            rows = (anchor_rows * trust[:, None, None]).reshape(-1, len(spreads))
            root = cholesky(np.diag(spreads**-2) + rows.T @ rows + matrix, check_finite=False)
            weights = cho_solve((root, False), (anchor_goal * trust[:, None]).ravel() @ rows + goal)
            return weights, self.mask.vertices + np.tensordot(weights.astype(np.float32), self._modes, 1), root

        weights, points = (start.weights, start.points) if start else solve(0, 0, np.ones(len(whiten)))[:2]
        for tolerance_mm in tolerances_mm:
            sample = self._sample[: self._n_rough if tolerance_mm >= ROUGH_MM else None]
            # The planes are the mask's. The scan's are noisy, and would hold each point where it is along the skin.
            facing = vertex_normals(points, self.mask.triangles)[sample]
            found, normals = subject.nearest(points[sample], pose)
            gaps = found - points[sample]
            inliers = _inliers(gaps, normals, facing, tolerance_mm) + 1e-12
            # Where the model cannot match the surface, forcing it to would slide the landmarks along the skin.
            residuals = np.abs(np.einsum("nk,nk->n", facing, gaps)) / self._roughness_mm[sample]
            strain = float(np.clip(np.average(residuals, weights=inliers) / USUAL_RESIDUAL, 0.6, 3))
            planes = facing * (np.sqrt(inliers) / (strain * ROUGHNESS_FACTOR * self._roughness_mm[sample]))[:, None]
            rows = (planes.astype(np.float32)[:, None] @ self._sample_modes[: len(sample)])[:, 0]
            goal = np.einsum("nk,nk->n", planes, found - self.mask.vertices[sample]).astype(np.float32)
            miss = np.linalg.norm(anchor_rows @ weights - anchor_goal, axis=1)
            weights, points, root = solve(rows.T @ rows, goal @ rows, (1 + (miss / 4) ** 2) ** -0.5)
        return ShapeFit(weights, points, strain, self._spreads(weights, root, spreads))

    def _spreads(self, weights: FloatArray, root: FloatArray, before: FloatArray) -> FloatArray:
        """Let each family of modes vary as widely as this face shows it to (MacKay 1992).

        root: the Cholesky factor of the weights' precision. A plain adult is then held closer to the model, and an
        unusual face less close.
        """
        measured = 1 - (solve_triangular(root, np.eye(len(root)), check_finite=False) ** 2).sum(axis=1) / before**2
        spreads = before.copy()
        for family in self._families:
            spreads[family] = np.sqrt(((weights[family] ** 2).sum() + 2) / (measured[family].sum() + 2))
        return spreads.clip(LEAST_SPREAD, MOST_SPREAD)

    def misfit_mm(self, vertices: IntArray, strain: float, spreads: FloatArray) -> FloatArray:
        """How far the model may miss them. A face that needs much of the finest modes has more that no mode holds."""
        usual_mm = MISFIT_SD_MM * strain * spreads[self._families[-1][0]]
        misfit_mm: FloatArray = np.hypot(usual_mm, ROUGH_SHARE * self.mask.roughness_mm[vertices])
        return misfit_mm

    def pull(self, shape: ShapeFit, anchors: Anchors) -> FloatArray:
        """Bend a fitted shape towards the anchors, by a Gaussian process on what the shape model missed."""
        points = shape.points
        miss = anchors.points - points[anchors.vertices]
        distance = cdist(self.mask.vertices, self.mask.vertices[anchors.vertices]) / MISFIT_REACH_MM
        kernel = (1 + distance) * np.exp(-distance)
        between = kernel[anchors.vertices]
        # A miss well beyond an anchor's own error means an unusual face, so it is followed nearly all the way.
        excess = np.maximum((miss**2).sum(axis=1) - 2 * np.einsum("nkk->n", anchors.covariance), 0)
        misfit_mm = self.misfit_mm(anchors.vertices, shape.strain, shape.spreads)
        prior = np.kron(np.outer(misfit_mm, misfit_mm) * between + np.diag(excess), np.eye(3))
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
