"""Reduce each fitted face to three numbers at each vertex of one half of the mask.

The other half is its mirror image, and no face is kept whole, so thousands fit in memory.
"""

from dataclasses import dataclass

import numpy as np

from analytics.arrays import BoolArray, FloatArray, IntArray
from analytics.cohort import Surfaces, plural
from analytics.errors import NotEstimable
from analytics.geometry.anatomy import mirror
from analytics.geometry.procrustes import fit
from analytics.geometry.surface import vertex_normals

MAX_FACES = 15_000
N_ANCHORS = 700


@dataclass(frozen=True)
class Faces:
    """Values are (n_scans, n_half), in mm, and NaN unless the scan showed the vertex and its twin.

    shape: the symmetric part's departure from the template, along the direction.
    asymmetry: the vertex less its mirrored twin, along the direction. amount: the whole length of that difference.
    mean: the (n_vertices, 3) symmetric average of the scans that were asked to be in it.
    """

    scans: IntArray
    shape: FloatArray
    asymmetry: FloatArray
    amount: FloatArray
    mean: FloatArray
    n_in_mean: int


def left_half(surfaces: Surfaces) -> IntArray:
    """The vertices on the subject's left and on the midline."""
    return np.flatnonzero(surfaces.vertices[:, 0] >= surfaces.vertices[surfaces.twins, 0])


def read_faces(
    surfaces: Surfaces, source: int, scans: IntArray, in_mean: BoolArray, *, direction: str, scale: bool
) -> Faces:
    """direction: "normal", "x", "y" or "z". Scans that show too little of the face are left out."""
    if len(scans) > MAX_FACES:
        raise NotEstimable(f"A map takes at most {plural(MAX_FACES, 'face')}. Choose a centre, visit or subgroup.")
    half = left_half(surfaces)
    twins, template = surfaces.twins[half], surfaces.vertices[half]
    along = vertex_normals(surfaces.vertices, surfaces.triangles)[half]
    if direction != "normal":
        along[:] = np.eye(3)["xyz".index(direction)]
    # The mask is finer round the eyes and lips, which must not count for more in the fit.
    anchors = np.arange(len(half))[:: max(len(half) // N_ANCHORS, 1)]
    target, weights = _with_mirror(template[anchors]), np.tile(surfaces.areas[half][anchors], 2)
    values: FloatArray = np.empty((3, len(scans), len(half)), dtype=np.float32)
    total, n_in_mean = np.zeros_like(template), 0
    read: list[int] = []
    for n_done, (scan, counts) in enumerate(zip(scans.tolist(), in_mean.tolist(), strict=True)):
        surfaces.progress(n_done, len(scans))
        try:
            points, seen = surfaces.fits[scan, source]()
        except NotEstimable:
            continue
        own, other = points[half], mirror(points[twins])
        symmetric: FloatArray = (own + other) / 2
        # Both are symmetric, so this only slides and nods the face within its plane.
        pose = fit(_with_mirror(symmetric[anchors]), target, weights=weights, scale=scale)
        symmetric, difference = pose.apply(symmetric), (own - other) @ (pose.scale * pose.rotation)
        row = values[:, len(read)]
        row[0] = np.einsum("vk,vk->v", symmetric - template, along)
        row[1] = np.einsum("vk,vk->v", difference, along)
        row[2] = np.sqrt(np.einsum("vk,vk->v", difference, difference))
        row[np.abs(row) < 1e-4] = 0  # fits are stored in single precision
        row[:, ~(seen[half] & seen[twins])] = np.nan
        total, n_in_mean = total + counts * symmetric, n_in_mean + counts
        read.append(scan)
    mean = np.empty_like(surfaces.vertices)
    mean[half] = total / n_in_mean if n_in_mean else template
    mean[twins] = mirror(mean[half])
    shape, asymmetry, amount = values[:, : len(read)]
    return Faces(np.array(read, dtype=int), shape, asymmetry, amount, mean, n_in_mean)


def _with_mirror(points: FloatArray) -> FloatArray:
    return np.concatenate([points, mirror(points)])
