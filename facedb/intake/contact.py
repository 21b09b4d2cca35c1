"""Whether points were placed on a given scan, told from how near they lie to it."""

import numpy as np

from analytics.arrays import FloatArray
from analytics.geometry.surface import Surface
from facedb.models import Scan, ScanKind
from facedb.queries.scans import dense_arrays, stored_mesh
from landmarking.mesh import Mesh

# The median gap, as a share of the points' own extent: about 2.5 mm and 10 mm on an adult's face.
TOUCHING, NEAR = 0.02, 0.08


def gap_to_mesh(points: FloatArray, mesh: Mesh) -> float:
    """NaN, which is neither near nor far, where there are too few points to have an extent."""
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) < 3 or not (extent := np.linalg.norm(np.ptp(points, axis=0))):
        return np.nan
    nearest, _ = Surface(mesh.vertices, mesh.triangles).closest(points)
    return float(np.median(np.linalg.norm(nearest - points, axis=1)) / extent)


def gap_to_image(points: FloatArray, width: int, height: int) -> float:
    """All that can be told is whether they are inside it."""
    points = points[np.isfinite(points).all(axis=1)]
    return 0.0 if np.mean(((points >= -1) & (points <= (width, height))).all(axis=1)) > 0.5 else np.inf


def gap_to_scan(points: FloatArray, scan: Scan) -> float:
    if scan.kind != ScanKind.MESH:
        return gap_to_image(points, scan.width_px or 0, scan.height_px or 0)
    # The dense fit is much quicker to load, but it covers only the face, so it can say yes and never no.
    if fit := scan.dense_fits.first():
        vertices, _, triangles = dense_arrays(fit)
        if not (gap := gap_to_mesh(points, Mesh(vertices, triangles))) >= TOUCHING:
            return gap
    return gap_to_mesh(points, stored_mesh(scan))
